/* Borrowed bytes, and a bounds-checked reader of them. Integers are big-endian throughout. */
#pragma once

#include "warren/base.h"

/* Names from clients are bytes, not C strings: they may hold NUL and need not be UTF-8. */
struct bytes {
    const uint8_t *data;
    size_t size;
};

#define BYTES(literal) ((struct bytes){(const uint8_t *)("" literal), sizeof(literal) - 1})
/* The two arguments of a "%.*s". */
#define BYTES_PRINTED(bytes) (int)(bytes).size, (bytes).size ? (const char *)(bytes).data : ""

static inline struct bytes bytes_of_text(const char *text) {
    return (struct bytes){(const uint8_t *)text, strlen(text)};
}

static inline bool bytes_equal(struct bytes a, struct bytes b) {
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

static inline bool bytes_start_with(struct bytes whole, struct bytes prefix) {
    return whole.size >= prefix.size &&
           bytes_equal((struct bytes){whole.data, prefix.size}, prefix);
}

int bytes_compare(struct bytes a, struct bytes b);
uint64_t bytes_hash(struct bytes bytes); /* The same on every node and in every release. */

/* The candidate that `word` most likely misspells, or NULL if none is within `edits_max` edits.
 * Letter case is ignored. */
const char *bytes_nearest(struct bytes word, const char *const *candidates, size_t count,
                          size_t edits_max);

/* An owned copy, with a NUL after its end. Release it with bytes_free. */
struct bytes bytes_copy(struct bytes bytes);
void bytes_free(struct bytes bytes);

static inline uint64_t uint_load(const uint8_t *from, size_t width_bytes) {
    uint64_t value = 0;
    memcpy((uint8_t *)&value + 8 - width_bytes, from, width_bytes);
    return __builtin_bswap64(value);
}

/* These two return the address after what they wrote. */
static inline uint8_t *uint_store(uint8_t *to, uint64_t value, size_t width_bytes) {
    value = __builtin_bswap64(value);
    memcpy(to, (uint8_t *)&value + 8 - width_bytes, width_bytes);
    return to + width_bytes;
}

static inline uint8_t *bytes_store(uint8_t *to, struct bytes bytes) {
    if (bytes.size > 0) memcpy(to, bytes.data, bytes.size);
    return to + bytes.size;
}

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "uint_load and uint_store swap bytes");

/* From the first overrun on, every read yields zero or nothing: check `failed` once, at the end. */
struct reader {
    const uint8_t *next;
    size_t bytes_left;
    bool failed;
};

static inline struct reader reader_of(struct bytes bytes) {
    return (struct reader){.next = bytes.data, .bytes_left = bytes.size};
}

static inline struct bytes reader_bytes(struct reader *reader, size_t size) {
    if (size > reader->bytes_left) reader->failed = true;
    if (reader->failed || size == 0) return (struct bytes){reader->next, 0};
    struct bytes bytes = {reader->next, size};
    reader->next += size;
    reader->bytes_left -= size;
    return bytes;
}

static inline uint64_t reader_uint(struct reader *reader, size_t width_bytes) {
    struct bytes bytes = reader_bytes(reader, width_bytes);
    return reader->failed ? 0 : uint_load(bytes.data, width_bytes);
}

/* Bytes that follow their own length: width 1 is AMQP's short string, 4 its long string. */
static inline struct bytes reader_sized(struct reader *reader, size_t width_bytes) {
    return reader_bytes(reader, reader_uint(reader, width_bytes));
}

static inline bool reader_is_done(const struct reader *reader) {
    return !reader->failed && reader->bytes_left == 0;
}
