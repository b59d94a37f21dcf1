#include "sorted.h"

#define CHUNK_RECORDS_MIN 2
#define CHUNK_RECORDS_MAX 128
#define SLOTS_KEPT 4 /* An emptied list of chunks is kept if it has no more slots than this. */

/* ---- One chunk ---- */

static struct chunk *chunk_create(size_t record_words, size_t capacity) {
    struct chunk *chunk = memory_resize(NULL, sizeof *chunk + capacity * record_words * 8);
    *chunk = (struct chunk){
        .references = 1, .capacity = (uint16_t)capacity, .record_words = (uint16_t)record_words};
    return chunk;
}

static void chunk_release(struct chunk *chunk) {
    if (--chunk->references == 0) free(chunk);
}

static uint64_t *chunk_slot(struct chunk *chunk, size_t slot) {
    return chunk->words + (chunk->start + slot) * chunk->record_words;
}

static size_t size_of_records(const struct chunk *chunk, size_t count) {
    return count * chunk->record_words * 8;
}

static void chunk_append(struct chunk *to, const struct chunk *from, size_t first_slot,
                         size_t count) {
    memcpy(chunk_slot(to, to->count), chunk_record(from, first_slot), size_of_records(to, count));
    to->count = (uint16_t)(to->count + count);
}

static void chunk_reallocate(struct chunk **link, size_t capacity) {
    struct chunk *copy = chunk_create((*link)->record_words, capacity);
    chunk_append(copy, *link, 0, (*link)->count);
    chunk_release(*link);
    *link = copy;
}

static struct chunk *chunk_own(struct chunk **link) {
    if ((*link)->references > 1) chunk_reallocate(link, (*link)->capacity);
    return *link;
}

static void chunk_insert(struct chunk **link, size_t slot, const void *record) {
    if ((*link)->count == (*link)->capacity) chunk_reallocate(link, (size_t)(*link)->capacity * 2);
    struct chunk *chunk = chunk_own(link);
    if (chunk->start > 0 && slot <= chunk->count / 2U) {
        chunk->start--;
        memmove(chunk_slot(chunk, 0), chunk_slot(chunk, 1), size_of_records(chunk, slot));
    } else {
        if (chunk->start + chunk->count == chunk->capacity) {
            memmove(chunk->words, chunk_slot(chunk, 0), size_of_records(chunk, chunk->count));
            chunk->start = 0;
        }
        memmove(chunk_slot(chunk, slot + 1), chunk_slot(chunk, slot),
                size_of_records(chunk, chunk->count - slot));
    }
    memcpy(chunk_slot(chunk, slot), record, size_of_records(chunk, 1));
    chunk->count++;
}

static void chunk_remove_front(struct chunk *chunk, size_t count) {
    chunk->start = (uint16_t)(chunk->start + count);
    chunk->count = (uint16_t)(chunk->count - count);
}

static void chunk_remove(struct chunk *chunk, size_t slot) {
    chunk->count--;
    if (slot <= chunk->count / 2U) {
        memmove(chunk_slot(chunk, 1), chunk_slot(chunk, 0), size_of_records(chunk, slot));
        chunk->start++;
    } else {
        memmove(chunk_slot(chunk, slot), chunk_slot(chunk, slot + 1),
                size_of_records(chunk, chunk->count - slot));
    }
}

/* ---- The list of chunks ---- */

static struct chunk **link_at(const struct sorted *sorted, size_t position) {
    return sorted->chunks + sorted->first + position;
}

static void move_links(struct chunk **to, struct chunk **from, size_t count) {
    memmove((void *)to, (void *)from, count * sizeof(struct chunk *));
}

static void make_room_at_end(struct sorted *sorted) {
    if (sorted->first + sorted->chunk_count < sorted->capacity) return;
    if (sorted->first > sorted->chunk_count) {
        move_links(sorted->chunks, link_at(sorted, 0), sorted->chunk_count);
        sorted->first = 0;
        return;
    }
    sorted->capacity = sorted->capacity > 0 ? sorted->capacity * 2 : 1;
    sorted->chunks = memory_resize(sorted->chunks, sorted->capacity * sizeof(struct chunk *));
}

static struct chunk *add_chunk(struct sorted *sorted, size_t position) {
    if (sorted->first > 0 && position <= sorted->chunk_count / 2) {
        sorted->first--;
        move_links(link_at(sorted, 0), link_at(sorted, 1), position);
    } else {
        make_room_at_end(sorted);
        move_links(link_at(sorted, position + 1), link_at(sorted, position),
                   sorted->chunk_count - position);
    }
    struct chunk *chunk = sorted->spare;
    sorted->spare = NULL;
    if (chunk == NULL)
        chunk = chunk_create(sorted->record_words,
                             sorted->chunk_count > 0 ? CHUNK_RECORDS_MAX : CHUNK_RECORDS_MIN);
    sorted->chunk_count++;
    return *link_at(sorted, position) = chunk;
}

static void drop_chunk(struct sorted *sorted, size_t position) {
    struct chunk *chunk = *link_at(sorted, position);
    if (position <= --sorted->chunk_count / 2) {
        move_links(link_at(sorted, 1), link_at(sorted, 0), position);
        sorted->first++;
    } else {
        move_links(link_at(sorted, position), link_at(sorted, position + 1),
                   sorted->chunk_count - position);
    }
    bool is_small = sorted->capacity <= SLOTS_KEPT && chunk->capacity == CHUNK_RECORDS_MIN;
    if (sorted->chunk_count == 0 && is_small && chunk->references == 1) {
        chunk->start = chunk->count = 0;
        sorted->spare = chunk;
        return;
    }
    chunk_release(chunk);
    if (sorted->chunk_count == 0) sorted_clear(sorted);
}

/* ---- Records ---- */

void sorted_init(struct sorted *sorted, size_t record_bytes) {
    ASSERT(record_bytes % 8 == 0 && record_bytes >= 16 && record_bytes / 8 <= RECORD_WORDS_MAX);
    *sorted = (struct sorted){.record_words = (uint16_t)(record_bytes / 8)};
}

void sorted_clear(struct sorted *sorted) {
    for (size_t i = 0; i < sorted->chunk_count; i++) chunk_release(*link_at(sorted, i));
    free(sorted->chunks);
    free(sorted->spare);
    *sorted = (struct sorted){.record_words = sorted->record_words};
}

static void list_chunks(const struct sorted *sorted, struct chunk_list *list) {
    if (sorted->chunk_count == 0) return;
    list->chunks = memory_grow(list->chunks, &list->capacity, list->count + sorted->chunk_count,
                               sizeof(struct chunk *));
    move_links(list->chunks + list->count, link_at(sorted, 0), sorted->chunk_count);
    list->count += sorted->chunk_count;
}

void sorted_discard(struct sorted *sorted, struct chunk_list *garbage) {
    if (sorted->chunk_count > SLOTS_KEPT) {
        list_chunks(sorted, garbage);
        sorted->chunk_count = 0;
    }
    sorted_clear(sorted);
}

void sorted_share(const struct sorted *sorted, struct chunk_list *with) {
    list_chunks(sorted, with);
    for (size_t i = 0; i < sorted->chunk_count; i++) (*link_at(sorted, i))->references++;
}

void chunk_list_release(struct chunk_list *list, size_t count_max) {
    for (; count_max > 0 && list->count > 0; count_max--)
        chunk_release(list->chunks[--list->count]);
    if (list->count > 0) return;
    free(list->chunks);
    *list = (struct chunk_list){0};
}

static bool is_before(const uint64_t *record, uint64_t major, uint64_t minor) {
    return record[0] < major || (record[0] == major && record[1] < minor);
}

static bool chunk_starts_before(const struct sorted *sorted, uint32_t position, uint64_t major,
                                uint64_t minor) {
    return position < sorted->chunk_count &&
           is_before(chunk_record(*link_at(sorted, position), 0), major, minor);
}

/* The last that starts before the key, or else the first. A requeue puts many records in a row
 * back into the same one. */
static uint32_t locate_chunk(const struct sorted *sorted, uint64_t major, uint64_t minor) {
    if (chunk_starts_before(sorted, sorted->latest, major, minor) &&
        !chunk_starts_before(sorted, sorted->latest + 1, major, minor))
        return sorted->latest;
    uint32_t low = 0, high = sorted->chunk_count;
    while (high - low > 1) {
        uint32_t middle = low + (high - low) / 2;
        *(chunk_starts_before(sorted, middle, major, minor) ? &low : &high) = middle;
    }
    return low;
}

static bool chunk_ends_before(const struct chunk *chunk, uint64_t major, uint64_t minor) {
    return is_before(chunk_record(chunk, chunk->count - 1U), major, minor);
}

/* Like a seek, but between two chunks it gives the end of the earlier one. */
static struct sorted_cursor locate(const struct sorted *sorted, uint64_t major, uint64_t minor) {
    struct sorted_cursor at = {sorted, locate_chunk(sorted, major, minor), 0};
    const struct chunk *chunk = *link_at(sorted, at.chunk);
    if (chunk_ends_before(chunk, major, minor)) at.slot = chunk->count;
    for (uint32_t high = chunk->count; at.slot < high;) {
        uint32_t middle = (at.slot + high) / 2;
        if (is_before(chunk_record(chunk, middle), major, minor))
            at.slot = middle + 1;
        else
            high = middle;
    }
    return at;
}

struct sorted_cursor sorted_seek(const struct sorted *sorted, uint64_t major, uint64_t minor) {
    if (sorted->count == 0 || !is_before(sorted_first(sorted), major, minor))
        return sorted_start(sorted);
    struct sorted_cursor at = locate(sorted, major, minor);
    if (at.slot < (*link_at(sorted, at.chunk))->count) return at;
    return (struct sorted_cursor){sorted, at.chunk + 1, 0};
}

/* Splitting at the new record and not in the middle leaves full chunks behind a run that grows
 * anywhere, as each priority of a queue does. A run that is woven into another would leave slivers,
 * so what it has passed joins the chunk before if there is room. */
static struct sorted_cursor make_room_in_full_chunk(struct sorted *sorted,
                                                    struct sorted_cursor at) {
    if (at.slot == 0) {
        add_chunk(sorted, at.chunk);
        return at;
    }
    struct chunk **link = link_at(sorted, at.chunk);
    if (at.chunk > 0 && link[-1]->count + at.slot <= CHUNK_RECORDS_MAX) {
        if (link[-1]->start > 0 || link[-1]->capacity < CHUNK_RECORDS_MAX)
            chunk_reallocate(link - 1, CHUNK_RECORDS_MAX);
        chunk_append(chunk_own(link - 1), link[0], 0, at.slot);
        chunk_remove_front(chunk_own(link), at.slot);
        return (struct sorted_cursor){sorted, at.chunk, 0};
    }
    if (at.slot < CHUNK_RECORDS_MAX) {
        struct chunk *right = add_chunk(sorted, at.chunk + 1);
        struct chunk *left = chunk_own(link_at(sorted, at.chunk));
        chunk_append(right, left, at.slot, left->count - at.slot);
        left->count = (uint16_t)at.slot;
        return at;
    }
    at = (struct sorted_cursor){sorted, at.chunk + 1, 0};
    if (at.chunk == sorted->chunk_count || (*link_at(sorted, at.chunk))->count == CHUNK_RECORDS_MAX)
        add_chunk(sorted, at.chunk);
    return at;
}

/* Not inlined, so that adding at the end does not pay for its registers. */
__attribute__((noinline)) static void insert_anywhere(struct sorted *sorted, const void *record,
                                                      uint64_t major, uint64_t minor) {
    if (sorted->chunk_count == 0) {
        add_chunk(sorted, 0);
        chunk_insert(link_at(sorted, 0), 0, record);
        return;
    }
    struct sorted_cursor at = locate(sorted, major, minor);
    if ((*link_at(sorted, at.chunk))->count == CHUNK_RECORDS_MAX)
        at = make_room_in_full_chunk(sorted, at);
    chunk_insert(link_at(sorted, at.chunk), at.slot, record);
    sorted->latest = at.chunk;
}

void sorted_insert(struct sorted *sorted, const void *record) {
    uint64_t major, minor;
    memcpy(&major, record, sizeof major);
    memcpy(&minor, (const char *)record + sizeof major, sizeof minor);
    struct chunk *last = sorted->count++ > 0 ? *link_at(sorted, sorted->chunk_count - 1) : NULL;
    if (last != NULL && last->references == 1 && last->start + last->count < last->capacity &&
        chunk_ends_before(last, major, minor))
        memcpy(chunk_slot(last, last->count++), record, size_of_records(last, 1));
    else
        insert_anywhere(sorted, record, major, minor);
}

/* Without this, the survivors of a mass expiry could each pin a chunk. */
static void merge_if_sparse(struct sorted *sorted, size_t position) {
    if (position + 1 >= sorted->chunk_count) return;
    struct chunk **link = link_at(sorted, position);
    if (link[0]->count + link[1]->count > CHUNK_RECORDS_MAX * 3 / 4) return;
    chunk_reallocate(link, CHUNK_RECORDS_MAX);
    chunk_append(link[0], link[1], 0, link[1]->count);
    drop_chunk(sorted, position + 1);
}

void sorted_remove_front(struct sorted *sorted, size_t count) {
    struct chunk **link = link_at(sorted, 0);
    sorted->count -= count;
    if ((*link)->count == count)
        drop_chunk(sorted, 0);
    else
        chunk_remove_front(chunk_own(link), count);
}

static void remove_within(struct sorted *sorted, struct sorted_cursor at) {
    struct chunk **link = link_at(sorted, at.chunk);
    sorted->count--;
    if ((*link)->count == 1) {
        drop_chunk(sorted, at.chunk);
        return;
    }
    chunk_remove(chunk_own(link), at.slot);
    if (at.chunk == 0) return;
    merge_if_sparse(sorted, at.chunk);
    merge_if_sparse(sorted, at.chunk - 1);
}

void sorted_remove(struct sorted *sorted, struct sorted_cursor at) {
    if (at.chunk == 0 && at.slot == 0)
        sorted_remove_front(sorted, 1);
    else
        remove_within(sorted, at);
}

bool sorted_pop(struct sorted *sorted, void *record) {
    if (sorted->count == 0) return false;
    memcpy(record, sorted_first(sorted), (size_t)sorted->record_words * 8);
    sorted_remove_front(sorted, 1);
    return true;
}
