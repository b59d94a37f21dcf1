/* Growing memory: a byte buffer, and an arena that is freed all at once. Both start zeroed. */
#pragma once

#include "warren/bytes.h"

struct buffer {
    uint8_t *data;
    size_t size;
    size_t capacity;
};

void buffer_deinit(struct buffer *buffer); /* Leaves it empty and usable. */
void buffer_reserve(struct buffer *buffer, size_t more_bytes);

/* Adds `size` bytes for the caller to fill. The pointer lasts until the buffer next grows. */
static inline uint8_t *buffer_extend(struct buffer *buffer, size_t size) {
    if (buffer->data == NULL || buffer->capacity - buffer->size < size)
        buffer_reserve(buffer, size);
    buffer->size += size;
    return buffer->data + buffer->size - size;
}

static inline void buffer_add(struct buffer *buffer, struct bytes bytes) {
    bytes_store(buffer_extend(buffer, bytes.size), bytes);
}

static inline void buffer_add_uint(struct buffer *buffer, uint64_t value, size_t width_bytes) {
    uint_store(buffer_extend(buffer, width_bytes), value, width_bytes);
}

static inline void buffer_add_sized(struct buffer *buffer, struct bytes bytes, size_t width_bytes) {
    buffer_add_uint(buffer, bytes.size, width_bytes);
    buffer_add(buffer, bytes);
}

static inline struct bytes buffer_bytes(const struct buffer *buffer) {
    return (struct bytes){buffer->data, buffer->size};
}

PRINTF_LIKE(2) void buffer_printf(struct buffer *buffer, const char *format, ...);
void buffer_drop_front(struct buffer *buffer, size_t size);

struct arena {
    struct arena_block *blocks;
    size_t used; /* Of the newest block. */
};

void *arena_alloc(struct arena *arena, size_t size); /* Aligned for any type; not zeroed. */
struct bytes arena_copy(struct arena *arena, struct bytes bytes);
void arena_reset(struct arena *arena); /* Frees every allocation, keeping one block for reuse. */
void arena_deinit(struct arena *arena);
