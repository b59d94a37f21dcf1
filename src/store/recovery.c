/* Reading the log at start. Only the last write can be torn, as each begins after the one before
 * was synced. So a bad group is a torn tail if nothing was written after it, and damage otherwise.
 */
#include "state.h"

struct scan {
    struct store *store;
    struct buffer content; /* Of the segment in hand. */
    bool has_begun;
    struct failure *failure;
};

bool recovery_check_file(const struct directory *directory, const struct file *file,
                         struct failure *failure) {
    struct file_reader reader;
    bool is_whole = file_reader_open(&reader, directory, file->id, failure) &&
                    (reader.size >= file->size ||
                     fail_damaged(failure, file_reader_path(&reader),
                                  "it is cut short, to %" PRIu64 " bytes of %" PRIu64, reader.size,
                                  file->size));
    file_reader_close(&reader);
    return is_whole;
}

static struct path tail_path(const struct store *store) {
    return path_of_file(&store->directory, log_tail(&store->log)->id);
}

/* The catalog and the log must share one count of references for a segment that both use. */
static struct file *find_or_create_file(const struct catalog *catalog, struct file_id id) {
    for (size_t i = 0; i < catalog->file_count; i++)
        if (file_id_equal(catalog->files[i].file->id, id))
            return file_retain(catalog->files[i].file);
    return file_create(id);
}

static bool read_segment(struct scan *scan, uint64_t number) {
    struct store *store = scan->store;
    struct file_id id = {FILE_SEGMENT, store->catalog->generation, number};
    struct file_reader reader;
    bool was_read = file_reader_open(&reader, &store->directory, id, scan->failure);
    if (was_read && (reader.size > SEGMENT_BYTES_MAX + 2 * STORE_ENTRY_BYTES_MAX ||
                     reader.header.size < (size_t)4 * IO_BLOCK_BYTES))
        was_read = fail_damaged(scan->failure, file_reader_path(&reader), "its size is absurd");
    if (was_read) {
        struct file *segment = find_or_create_file(store->catalog, id);
        segment->size = reader.header.size;
        segment->salt = reader.header.salt;
        log_add_segment(&store->log, segment);
        scan->content.size = 0;
        was_read =
            file_reader_read(&reader, buffer_extend(&scan->content, reader.size), reader.size, 0);
    }
    file_reader_close(&reader);
    return was_read;
}

static bool has_head_at(const struct scan *scan, uint64_t offset, struct group *group) {
    return offset + GROUP_HEAD_BYTES <= scan->content.size &&
           group_decode_head(scan->content.data + offset, offset, log_tail(&scan->store->log)->salt,
                             group);
}

static bool replay_group(struct scan *scan, struct group group) {
    struct log *log = &scan->store->log;
    uint64_t next_index = log->first_index + log->count;
    log->needs_mark = group.count > 0 || group.first_index != next_index;
    /* The first segment may begin with entries that a later group replaces. */
    if (group.first_index > next_index)
        return !scan->has_begun || fail_damaged(scan->failure, tail_path(scan->store),
                                                "entry %" PRIu64 " is missing", next_index);
    scan->has_begun = true;
    log->count = max_u64(group.first_index, log->first_index) - log->first_index;
    uint64_t offset = group.offset + GROUP_HEAD_BYTES + group.count * GROUP_ROW_BYTES;
    for (size_t i = 0; i < group.count; i++) {
        struct group_row row = group_row_at(scan->content.data + group.offset, i);
        if (group.first_index + i >= log->first_index)
            *log_add_slot(log) = (struct slot){
                row.term, NULL, log_tail(log), (uint32_t)offset, row.size, row.checksum, row.type};
        offset += row.size;
    }
    return true;
}

/* True if the log goes on in the next segment. */
static bool replay_segment(struct scan *scan) {
    struct log *log = &scan->store->log;
    struct group group;
    while (has_head_at(scan, log->tail_offset, &group) &&
           group.offset + group.size <= scan->content.size &&
           group_is_intact(scan->content.data + group.offset, group) && replay_group(scan, group)) {
        log->tail_offset += group.size;
        if (group.ends_segment) return true;
    }
    return false;
}

/* A segment that was only being prepared may be in any state, but it holds no group. */
static bool holds_a_group(const struct directory *directory, struct file_id id,
                          struct failure *failure) {
    struct failure own = {0};
    struct file_reader reader;
    uint8_t head[GROUP_HEAD_BYTES];
    struct group group;
    bool holds = file_reader_open(&reader, directory, id, &own) &&
                 file_reader_read(&reader, head, sizeof head, IO_BLOCK_BYTES) &&
                 group_decode_head(head, IO_BLOCK_BYTES, reader.header.salt, &group);
    file_reader_close(&reader);
    if (own.has_failed && own.fault == STORE_UNUSABLE)
        fail_with(failure, own.fault, "%s", own.problem.text);
    return holds;
}

static bool was_synced_past_tail(const struct scan *scan, const struct file_list *files) {
    const struct store *store = scan->store;
    struct file_id tail = log_tail(&store->log)->id;
    struct log_position synced = store->metadata.synced;
    if (synced.segment > tail.number ||
        (synced.segment == tail.number && synced.offset > store->log.tail_offset))
        return true;
    struct group group;
    for (uint64_t offset = store->log.tail_offset + IO_BLOCK_BYTES; offset < scan->content.size;
         offset += IO_BLOCK_BYTES)
        if (has_head_at(scan, offset, &group)) return true;
    for (size_t i = 0; i < files->count; i++) {
        struct file_id id = files->ids[i];
        if (id.kind == FILE_SEGMENT && id.generation == tail.generation &&
            id.number > tail.number && holds_a_group(&store->directory, id, scan->failure))
            return true;
    }
    return false;
}

static void check_tail(const struct scan *scan, const struct file_list *files) {
    const struct store *store = scan->store;
    struct snapshot_head head = store->catalog->head;
    if (was_synced_past_tail(scan, files))
        fail_damaged(scan->failure, tail_path(store),
                     "what was synced at byte %" PRIu64 " fails its checksum",
                     store->log.tail_offset);
    /* An install replaces the snapshot and the log at once, so no crash can make them disagree. */
    if (store_last_index(store) < head.index || store_term(store, head.index) != head.term)
        fail_damaged(scan->failure, tail_path(store),
                     "the log lacks entry %" PRIu64 " of the snapshot", head.index);
}

bool recovery_scan_log(struct store *store, const struct file_list *files,
                       void (*on_segment)(void *context, uint64_t size), void *context,
                       struct failure *failure) {
    struct scan scan = {.store = store, .failure = failure};
    store->log.first_index = store->catalog->first_index;
    for (uint64_t number = store->catalog->first_segment; read_segment(&scan, number); number++) {
        if (on_segment != NULL) on_segment(context, scan.content.size);
        if (replay_segment(&scan)) continue;
        check_tail(&scan, files);
        break;
    }
    buffer_deinit(&scan.content);
    return !failure->has_failed;
}
