/* Everything that the broker has millions of: small records, kept in order in chunks. Adding at the
 * end and taking from the front take constant time, and anything else a binary search and a move
 * within one chunk. A snapshot shares the chunks, and a shared chunk is copied before it changes.
 *
 * A record is two or more 64-bit words without pointers or padding, ordered by its first two. */
#pragma once

#include "warren/base.h"

#define RECORD_WORDS_MAX 12

struct chunk {
    uint32_t references; /* Counted on the loop thread alone. */
    uint16_t start, count, capacity, record_words;
    uint64_t words[];
};

struct sorted {
    struct chunk **chunks; /* None is empty. Those in use begin at `first`. */
    struct chunk *spare;   /* Saves an allocation where a record or two come and go. */
    uint64_t count;
    uint32_t first, chunk_count, capacity;
    uint32_t latest; /* Where the last search for room ended: a guess at the next. */
    uint16_t record_words;
};

struct chunk_list {
    struct chunk **chunks;
    size_t count, capacity;
};

/* A place among the records, good until they next change. */
struct sorted_cursor {
    const struct sorted *sorted;
    uint32_t chunk, slot;
};

void sorted_init(struct sorted *sorted, size_t record_bytes);
void sorted_clear(struct sorted *sorted); /* Also releases all its memory. */

/* Empties it at once, and leaves its chunks on the list to be released at leisure. */
void sorted_discard(struct sorted *sorted, struct chunk_list *garbage);
void sorted_share(const struct sorted *sorted, struct chunk_list *with);
void chunk_list_release(struct chunk_list *list, size_t count_max);

void sorted_insert(struct sorted *sorted, const void *record);
void sorted_remove(struct sorted *sorted, struct sorted_cursor at);

/* The first record whose first two words are these or come after them. */
struct sorted_cursor sorted_seek(const struct sorted *sorted, uint64_t major, uint64_t minor);

static inline const uint64_t *chunk_record(const struct chunk *chunk, size_t slot) {
    return chunk->words + (chunk->start + slot) * chunk->record_words;
}

static inline struct sorted_cursor sorted_start(const struct sorted *sorted) {
    return (struct sorted_cursor){.sorted = sorted};
}

/* NULL at the end. */
static inline const void *sorted_record(struct sorted_cursor at) {
    const struct sorted *sorted = at.sorted;
    if (at.chunk == sorted->chunk_count) return NULL;
    return chunk_record(sorted->chunks[sorted->first + at.chunk], at.slot);
}

static inline void sorted_advance(struct sorted_cursor *at) {
    if (++at->slot < at->sorted->chunks[at->sorted->first + at->chunk]->count) return;
    at->chunk++;
    at->slot = 0;
}

static inline const void *sorted_first(const struct sorted *sorted) {
    return sorted_record(sorted_start(sorted));
}

/* The records at the front that lie side by side in memory: one at least, unless there is none. */
static inline size_t sorted_front_count(const struct sorted *sorted) {
    return sorted->count > 0 ? sorted->chunks[sorted->first]->count : 0;
}

void sorted_remove_front(struct sorted *sorted, size_t count); /* Of those, and not 0. */

/* Removes the first record and copies it out, unless there is none. */
bool sorted_pop(struct sorted *sorted, void *record);
