/* The log in memory: where each whole entry lies, and the newest entries themselves. */
#include "state.h"

struct log_entry *log_entry_create(void) {
    return log_entry_retain(NEW(struct log_entry));
}

struct log_entry *log_entry_retain(struct log_entry *entry) {
    entry->references++;
    return entry;
}

void log_entry_release(struct log_entry *entry) {
    if (entry == NULL || --entry->references > 0) return;
    buffer_deinit(&entry->content);
    free(entry);
}

/* ---- The cache ---- */

static size_t memory_of(const struct log_entry *entry) {
    return sizeof *entry + entry->content.capacity;
}

/* An entry is lent until the end of the turn, other tasks included. So this task only notes which
 * entries have left, and a later turn frees them. */
static void on_end_of_turn(void *context) {
    struct cache *cache = context;
    cache->unborrowed_count = cache->leaving_count;
}

void cache_free_unborrowed(struct store *store) {
    struct cache *cache = &store->cache;
    if (cache->unborrowed_count == 0) return;
    for (size_t i = 0; i < cache->unborrowed_count; i++) log_entry_release(cache->leaving[i]);
    cache->leaving_count -= cache->unborrowed_count;
    memmove(cache->leaving, cache->leaving + cache->unborrowed_count,
            cache->leaving_count * sizeof(struct log_entry *));
    cache->unborrowed_count = 0;
}

static void evict(struct store *store, struct slot *slot) {
    struct cache *cache = &store->cache;
    if (slot->entry == NULL) return;
    store->stats.cache_bytes -= memory_of(slot->entry);
    cache->leaving = memory_grow(cache->leaving, &cache->leaving_capacity, cache->leaving_count + 1,
                                 sizeof(struct log_entry *));
    cache->leaving[cache->leaving_count++] = slot->entry;
    slot->entry = NULL;
    io_task_schedule(store->directory.io, &cache->end_of_turn);
}

void cache_shrink(struct store *store, uint64_t bytes_max) {
    uint64_t index = max_u64(store->cache.oldest_index, store->log.first_index);
    while (store->stats.cache_bytes > bytes_max && index <= store->log.persisted_index)
        evict(store, log_slot(store, index++));
    store->cache.oldest_index = index;
}

/* ---- Slots and segments ---- */

void log_init(struct store *store) {
    store->cache.end_of_turn = (struct io_task){.run = on_end_of_turn, .context = &store->cache};
}

struct slot *log_slot(const struct store *store, uint64_t index) {
    uint64_t position = index - store->log.first_index;
    return position < store->log.count ? &store->log.slots[position] : NULL;
}

struct slot *log_add_slot(struct log *log) {
    if (log->count == log->capacity)
        log->slots = memory_grow(log->slots, &log->capacity, log->count + 1, sizeof *log->slots);
    return &log->slots[log->count++];
}

struct file *log_tail(const struct log *log) {
    return log->segments[log->segment_count - 1];
}

uint64_t log_end_bytes(const struct log *log) {
    return log->segment_count == 0 ? 0 : log_tail(log)->log_offset + log->tail_offset;
}

void log_add_segment(struct log *log, struct file *segment) {
    if (log->segment_count > 0) log_tail(log)->has_grown = log->tail_offset > log_tail(log)->size;
    segment->log_offset = log_end_bytes(log);
    log->segments = memory_grow(log->segments, &log->segment_capacity, log->segment_count + 1,
                                sizeof(struct file *));
    log->segments[log->segment_count++] = segment;
    log->tail_offset = IO_BLOCK_BYTES;
}

uint64_t log_bytes_before(const struct store *store, uint64_t index) {
    if (index > store->log.persisted_index) return log_end_bytes(&store->log);
    const struct slot *slot = log_slot(store, index);
    return slot->segment->log_offset + slot->offset;
}

void log_drop_front(struct store *store) {
    struct log *log = &store->log;
    size_t dropped = store->catalog->first_index - log->first_index;
    for (size_t i = 0; i < dropped; i++) evict(store, &log->slots[i]);
    log->first_index += dropped;
    log->count -= dropped;
    if (dropped > 0) memmove(log->slots, log->slots + dropped, log->count * sizeof *log->slots);
    if (log->capacity > 4 * log->count) {
        log->capacity = 2 * log->count;
        log->slots = memory_resize(log->slots, log->capacity * sizeof *log->slots);
    }

    dropped = store->catalog->first_segment - log->segments[0]->id.number;
    for (size_t i = 0; i < dropped; i++) file_release(&store->reaper, log->segments[i]);
    log->segment_count -= dropped;
    memmove(log->segments, log->segments + dropped, log->segment_count * sizeof(struct file *));
}

void log_clear(struct store *store) {
    struct log *log = &store->log;
    for (size_t i = 0; i < log->count; i++) evict(store, &log->slots[i]);
    for (size_t i = 0; i < log->segment_count; i++) file_release(&store->reaper, log->segments[i]);
    free(log->slots);
    free(log->segments);
    *log = (struct log){0};
    store->cache.oldest_index = 0;
    store->writer.reported_index = 0;
    loads_forget_from(store, 0);
}

/* ---- The contract ---- */

uint64_t store_first_index(const struct store *store) {
    return store->log.first_index;
}

uint64_t store_last_index(const struct store *store) {
    return store->log.first_index + store->log.count - 1;
}

uint64_t store_persisted_index(const struct store *store) {
    return store->log.persisted_index;
}

uint64_t store_term(const struct store *store, uint64_t index) {
    const struct slot *slot = log_slot(store, index);
    if (slot != NULL) return slot->term;
    return index == store->catalog->head.index ? store->catalog->head.term : 0;
}

uint8_t store_type(const struct store *store, uint64_t index) {
    const struct slot *slot = log_slot(store, index);
    return slot == NULL ? 0 : slot->type;
}

void store_append(struct store *store, struct log_entry *entry) {
    ASSERT(entry->type != 0 && entry->content.size <= STORE_ENTRY_BYTES_MAX);
    *log_add_slot(&store->log) = (struct slot){.term = entry->term,
                                               .entry = log_entry_retain(entry),
                                               .size = (uint32_t)entry->content.size,
                                               .type = entry->type};
    store->log.unpersisted_bytes += entry->content.size;
    store->stats.cache_bytes += memory_of(entry);
    io_task_schedule(store->directory.io, &store->writer.task);
}

void store_truncate(struct store *store, uint64_t first_dropped_index) {
    struct log *log = &store->log;
    if (first_dropped_index > store_last_index(store)) return;
    ASSERT(first_dropped_index > store->catalog->head.index);
    for (uint64_t index = store_last_index(store); index >= first_dropped_index; index--) {
        struct slot *slot = log_slot(store, index);
        if (index > log->persisted_index) log->unpersisted_bytes -= slot->size;
        evict(store, slot);
        log->count--;
    }
    log->persisted_index = min_u64(log->persisted_index, first_dropped_index - 1);
    /* Comparing terms when the write ends would not do: an entry can be replaced and come back. */
    store->writer.reported_index = min_u64(store->writer.reported_index, first_dropped_index - 1);
    store->cache.oldest_index = min_u64(store->cache.oldest_index, first_dropped_index);
    loads_forget_from(store, first_dropped_index);
    io_task_schedule(store->directory.io, &store->writer.task);
}

size_t store_unpersisted_bytes(const struct store *store) {
    return store->log.unpersisted_bytes;
}

struct log_entry *store_entry(struct store *store, uint64_t index) {
    const struct slot *slot = log_slot(store, index);
    return slot == NULL ? NULL : slot->entry;
}

struct bytes store_blob(struct store *store, struct blob_ref ref) {
    const struct slot *slot = log_slot(store, ref.index);
    if (slot == NULL || slot->entry == NULL || (uint64_t)ref.position + ref.size > slot->size)
        return (struct bytes){0};
    return (struct bytes){slot->entry->content.data + ref.position, ref.size};
}

/* Counts bytes of disk, padding included: small entries can take many times their own size. */
uint64_t store_index_within(const struct store *store, uint64_t bytes) {
    uint64_t high = store_last_index(store) + 1;
    for (; high > store->log.persisted_index + 1; high--) {
        uint32_t size = log_slot(store, high - 1)->size;
        if (size > bytes) return high;
        bytes -= size;
    }
    uint64_t low = store->log.first_index, end_bytes = log_end_bytes(&store->log);
    while (low < high) {
        uint64_t middle = low + (high - low) / 2;
        if (end_bytes - log_bytes_before(store, middle) > bytes)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}
