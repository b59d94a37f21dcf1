#include "warren/buffer.h"

#include <stdalign.h>

#define BLOCK_BYTES (64 * KIB)

struct arena_block {
    struct arena_block *older;
    size_t capacity;
    alignas(max_align_t) uint8_t data[];
};

void *arena_alloc(struct arena *arena, size_t size) {
    size = (size + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
    if (arena->blocks == NULL || arena->blocks->capacity - arena->used < size) {
        size_t capacity = max_u64(size, BLOCK_BYTES);
        struct arena_block *block = memory_resize(NULL, sizeof *block + capacity);
        block->older = arena->blocks;
        block->capacity = capacity;
        *arena = (struct arena){.blocks = block};
    }
    arena->used += size;
    return arena->blocks->data + arena->used - size;
}

struct bytes arena_copy(struct arena *arena, struct bytes bytes) {
    uint8_t *copy = arena_alloc(arena, bytes.size);
    bytes_store(copy, bytes);
    return (struct bytes){copy, bytes.size};
}

static void free_newest_block(struct arena *arena) {
    struct arena_block *block = arena->blocks;
    arena->blocks = block->older;
    free(block);
}

void arena_reset(struct arena *arena) {
    while (arena->blocks != NULL && (arena->blocks->older || arena->blocks->capacity > BLOCK_BYTES))
        free_newest_block(arena);
    arena->used = 0;
}

void arena_deinit(struct arena *arena) {
    while (arena->blocks != NULL) free_newest_block(arena);
    arena->used = 0;
}
