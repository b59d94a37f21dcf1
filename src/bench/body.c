#include "body.h"

#define TIME_BITS 40

typedef uint64_t words __attribute__((vector_size(16), aligned(1), may_alias));

void noise_init(struct noise *noise) {
    for (size_t at = 0; at < BODY_BLOCK_BYTES; at += 8)
        uint_store(noise->block + at, scramble(at + 1), 8);
}

static uint64_t key_of(const uint8_t *head, size_t size) {
    return scramble(scramble(uint_load(head, 8) + 1) ^ (uint_load(head + 8, 4) << 32 | size));
}

/* One block of noise under a fresh key costs what a copy does, yet no compressor finds a repeat. */
static void write_block(const struct noise *noise, uint64_t key, uint8_t *to, size_t size) {
    size_t at = 0;
#pragma GCC unroll 4
    for (; at < size - size % sizeof(words); at += sizeof(words))
        *(words *)(to + at) = *(const words *)(noise->block + at) ^ key;
    for (; at < size; at++) to[at] = noise->block[at] ^ (uint8_t)key;
}

void body_write(const struct noise *noise, struct stamp stamp, uint8_t *to, size_t size) {
    uint_store(uint_store(uint_store(to, stamp.publisher, 2), stamp.sequence, 5), stamp.due_us, 5);
    uint64_t key = key_of(to, size);
    uint_store(to + 12, key, 4);
    for (size_t at = BODY_BYTES_MIN; at < size; at += BODY_BLOCK_BYTES)
        write_block(noise, scramble(key + at), to + at, min_u64(size - at, BODY_BLOCK_BYTES));
}

bool body_read(const struct noise *noise, struct bytes body, struct stamp *stamp) {
    if (body.size < BODY_BYTES_MIN) return false;
    uint64_t key = key_of(body.data, body.size);
    if (uint_load(body.data + 12, 4) != (uint32_t)key) return false;
    for (size_t at = BODY_BYTES_MIN; at < body.size; at += BODY_BLOCK_BYTES) {
        uint8_t expected[BODY_BLOCK_BYTES];
        size_t size = min_u64(body.size - at, BODY_BLOCK_BYTES);
        write_block(noise, scramble(key + at), expected, size);
        if (memcmp(body.data + at, expected, size) != 0) return false;
    }
    *stamp = (struct stamp){(uint32_t)uint_load(body.data, 2), uint_load(body.data + 2, 5),
                            uint_load(body.data + 7, 5)};
    return true;
}

int64_t stamp_lateness_us(struct stamp stamp, uint64_t now_us) {
    return (int64_t)((now_us - stamp.due_us) << (64 - TIME_BITS)) >> (64 - TIME_BITS);
}
