/* The commit path: all that has been appended since the last write goes out as one group, with one
 * write and one sync. The next segment is made ready on another thread. */
#include "state.h"

#define GROUP_BYTES_ENOUGH (2 * MIB)
#define MARK_AFTER_MS 200
/* Segments double from this size, so that a node with little traffic takes little disk. */
#define FIRST_SEGMENT_BYTES (2 * MIB)
/* Entries leave room in each segment for a mark, and then for the group that ends it. */
#define RESERVED_BYTES ((size_t)2 * IO_BLOCK_BYTES)
/* With groups this small, the wait for each sync matters and bandwidth is to spare. */
#define SMALL_GROUP_BYTES (8 * KIB)

static void writer_advance(struct store *store);

/* ---- The next segment ---- */

struct preparation {
    struct store *store;
    struct segment_plan plan;
    struct failure failure;
};

static struct file *new_segment(struct store *store, struct file_id id, uint64_t size) {
    struct file *segment = file_create(id);
    segment->size = min_u64(size, store->tuning.segment_bytes);
    io_random(store->directory.io, &segment->salt, sizeof segment->salt);
    return segment;
}

struct segment_plan writer_plan_first_segment(struct store *store, uint64_t generation) {
    struct file_id id = {FILE_SEGMENT, generation, 1};
    return (struct segment_plan){new_segment(store, id, FIRST_SEGMENT_BYTES),
                                 .fills_with_zeros = true};
}

static void run_preparation(void *context) {
    struct preparation *job = context;
    segment_prepare(&job->store->directory, job->plan, &job->failure);
}

static void on_prepared(void *context) {
    struct preparation *job = context;
    struct store *store = job->store;
    store->writer.is_preparing = false;
    if (job->failure.has_failed) store_report(store, &job->failure);
    if (job->plan.file->id.generation == store->catalog->generation)
        store->writer.spare = job->plan.file;
    else
        file_release(&store->reaper, job->plan.file);
    free(job);
    writer_advance(store);
}

static void prepare_spare(struct store *store) {
    struct writer *writer = &store->writer;
    if (writer->spare != NULL || writer->is_preparing) return;
    const struct file *tail = log_tail(&store->log);
    struct file_id id = {FILE_SEGMENT, tail->id.generation, tail->id.number + 1};
    struct preparation *job = NEW(struct preparation);
    job->store = store;
    job->plan.recycled = reaper_take_segment(&store->reaper);
    job->plan.file = new_segment(store, id, job->plan.recycled.kind ? UINT64_MAX : 2 * tail->size);
    job->plan.fills_with_zeros =
        store->log.tail_offset < writer->groups_in_segment * SMALL_GROUP_BYTES;
    writer->is_preparing = true;
    /* Not in the background, where it could wait for seconds behind a snapshot. */
    io_work(store->directory.io, IO_LANE_READ, run_preparation, on_prepared, job);
}

/* ---- Groups ---- */

static void run_write(void *context) {
    struct store *store = context;
    struct writer *writer = &store->writer;
    struct io *io = store->directory.io;
    int descriptor = writer->segment->descriptor;
    writer->encoded = aligned_within(&writer->room, writer->group.size);
    group_encode(writer->encoded, writer->group, writer->segment->salt, writer->entries);
    uint64_t started_us = io_now_us(io);
    writer->status = io_file_write(
        io, descriptor, (struct bytes){writer->encoded, writer->group.size}, writer->group.offset);
    if (writer->status == 0) writer->status = io_file_sync(io, descriptor);
    writer->duration_us = io_now_us(io) - started_us;
}

static void note_persisted_entries(struct store *store) {
    struct writer *writer = &store->writer;
    struct group group = writer->group;
    uint64_t offset = group.offset + GROUP_HEAD_BYTES + group.count * GROUP_ROW_BYTES;
    for (uint64_t index = group.first_index; index <= writer->reported_index; index++) {
        struct slot *slot = log_slot(store, index);
        slot->segment = writer->segment;
        slot->offset = (uint32_t)offset;
        slot->checksum = group_row_at(writer->encoded, index - group.first_index).checksum;
        offset += slot->size;
        store->log.unpersisted_bytes -= slot->size;
        store->log.persisted_index = index;
    }
}

static void note_written_group(struct store *store) {
    struct writer *writer = &store->writer;
    struct log *log = &store->log;
    struct group group = writer->group;
    note_persisted_entries(store);
    log->needs_mark = group.count > 0 || group.first_index != log->disk_next_index;
    log->disk_next_index = group.first_index + group.count;
    log->tail_offset += group.size;
    writer->groups_in_segment++;
    if (group.ends_segment) {
        file_stop_writing(&store->directory, writer->segment);
        log_add_segment(log, writer->spare);
        writer->spare = NULL;
        writer->groups_in_segment = 0;
    }
    store->stats.written_bytes += group.size;
    histogram_add(&store->stats.sync_us, writer->duration_us);
    if (log->needs_mark && !io_timer_is_running(writer->mark_timer))
        io_timer_start(writer->mark_timer, MARK_AFTER_MS);
}

static void on_written(void *context) {
    struct store *store = context;
    struct writer *writer = &store->writer;
    uint64_t persisted_before = store->log.persisted_index;
    /* No retry: a failed sync can leave the unwritten pages marked clean, so a second one could
     * succeed and we would confirm messages that never reached the disk. */
    if (writer->status < 0) {
        struct failure failure = {0};
        call_succeeded(&failure, writer->status, "write and sync",
                       path_of_file(&store->directory, writer->segment->id));
        store_report(store, &failure);
    }
    if (!store->is_stopped && writer->segment == log_tail(&store->log)) note_written_group(store);
    for (size_t i = 0; i < writer->group.count; i++) log_entry_release(writer->entries[i]);
    file_release(&store->reaper, writer->segment);
    writer->is_writing = false;

    writer_advance(store);
    cache_free_unborrowed(store);
    cache_shrink(store, store->tuning.cache_bytes);
    if (store->log.persisted_index > persisted_before && !store->is_closing)
        store->handlers->on_persisted(store->context, store->log.persisted_index);
}

static void start_write(struct store *store, struct group group) {
    struct writer *writer = &store->writer;
    writer->entries = memory_grow(writer->entries, &writer->entry_capacity, group.count,
                                  sizeof(struct log_entry *));
    for (size_t i = 0; i < group.count; i++)
        writer->entries[i] = log_entry_retain(log_slot(store, group.first_index + i)->entry);
    writer->is_writing = true;
    writer->is_mark_due = false;
    writer->group = group;
    writer->segment = file_retain(log_tail(&store->log));
    writer->reported_index = group.first_index + group.count - 1;
    io_work(store->directory.io, IO_LANE_LOG, run_write, on_written, store);
}

static struct group empty_group(const struct log *log) {
    return (struct group){log->tail_offset, IO_BLOCK_BYTES, log->persisted_index + 1};
}

/* Takes the waiting entries that fit. `ends_segment` says that more room is needed. */
static struct group plan_group(const struct store *store) {
    const struct file *tail = log_tail(&store->log);
    struct group group = empty_group(&store->log);
    uint64_t room = tail->size - min_u64(tail->size, group.offset + RESERVED_BYTES);
    /* An entry that no segment could hold gets one to itself, and makes it grow. */
    bool may_grow = group.offset == IO_BLOCK_BYTES && tail->size >= store->tuning.segment_bytes;
    uint64_t size = GROUP_HEAD_BYTES;
    group.ends_segment = room == 0;
    const struct slot *slot;
    while (size < GROUP_BYTES_ENOUGH &&
           (slot = log_slot(store, group.first_index + group.count)) != NULL) {
        uint64_t with_it = size + GROUP_ROW_BYTES + slot->size;
        group.ends_segment = with_it > room && !(may_grow && group.count == 0);
        if (group.ends_segment) break;
        size = with_it;
        group.count++;
    }
    group.size = whole_blocks(size);
    return group;
}

static void write_changes(struct store *store) {
    struct group group = plan_group(store);
    if (group.ends_segment && store->writer.spare == NULL) {
        prepare_spare(store);
        if (group.count == 0) return;
        group.ends_segment = false;
    }
    store->writer.appended_ms = io_now_ms(store->directory.io);
    start_write(store, group);
    if (!store->is_closing && group.offset > log_tail(&store->log)->size / 8) prepare_spare(store);
}

static void writer_advance(struct store *store) {
    const struct log *log = &store->log;
    if (store->is_stopped || store->writer.is_writing) return;
    if (store_last_index(store) > log->persisted_index ||
        log->disk_next_index > log->persisted_index + 1)
        write_changes(store);
    else if (log->needs_mark && (store->writer.is_mark_due || store->is_closing))
        start_write(store, empty_group(log));
}

bool store_flush(struct store *store) {
    writer_advance(store);
    io_drain(store->directory.io);
    return !store->is_stopped;
}

static void on_end_of_turn(void *context) {
    writer_advance(context);
}

/* Damage to the last group would pass for a torn write, so an idle log ends in an empty one. */
static void on_mark_timer(void *context) {
    struct store *store = context;
    uint64_t idle_ms = io_now_ms(store->directory.io) - store->writer.appended_ms;
    if (idle_ms < MARK_AFTER_MS) {
        io_timer_start(store->writer.mark_timer, MARK_AFTER_MS - idle_ms);
        return;
    }
    store->writer.is_mark_due = true;
    writer_advance(store);
}

void writer_init(struct store *store) {
    store->writer.task = (struct io_task){.run = on_end_of_turn, .context = store};
    store->writer.mark_timer = io_timer_create(store->directory.io, on_mark_timer, store);
}

void writer_start(struct store *store) {
    struct writer *writer = &store->writer;
    store->log.persisted_index = store_last_index(store);
    store->log.disk_next_index = store->log.persisted_index + 1;
    file_release(&store->reaper, writer->spare);
    writer->spare = NULL;
    writer->groups_in_segment = 0;
    writer->appended_ms = io_now_ms(store->directory.io);
    if (store->log.needs_mark) io_timer_start(writer->mark_timer, MARK_AFTER_MS);
}

void writer_free_memory(struct store *store) {
    if (!store->writer.is_writing) buffer_deinit(&store->writer.room);
}

void writer_deinit(struct store *store) {
    io_task_cancel(store->directory.io, &store->writer.task);
    io_timer_destroy(store->writer.mark_timer);
    file_release(&store->reaper, store->writer.spare);
    writer_free_memory(store);
    free(store->writer.entries);
}
