/* Message bodies that do not compress, and in which every byte can be checked.
 *
 *     u16 publisher | u40 sequence | u40 due time in microseconds | u32 check | noise
 *
 * The check and the noise follow from the first three fields and the size, so one run can verify
 * what another published. */
#pragma once

#include "warren/bytes.h"

#define BODY_BYTES_MIN 16
#define BODY_BLOCK_BYTES 4096

struct stamp {
    uint32_t publisher;
    uint64_t sequence; /* From zero, for each publisher. */
    uint64_t due_us;   /* When it was published, plus any delay. */
};

struct noise {
    uint8_t block[BODY_BLOCK_BYTES];
};

/* SplitMix64's finaliser: a cheap, repeatable stand-in for a random number. */
static inline uint64_t scramble(uint64_t value) {
    value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9;
    value = (value ^ (value >> 27)) * 0x94d049bb133111eb;
    return value ^ (value >> 31);
}

void noise_init(struct noise *noise);
void body_write(const struct noise *noise, struct stamp stamp, uint8_t *to, size_t size);
bool body_read(const struct noise *noise, struct bytes body, struct stamp *stamp); /* If intact. */

/* Negative if it is early. */
int64_t stamp_lateness_us(struct stamp stamp, uint64_t now_us);
