/* Opening and closing a data directory, and what concerns it as a whole. */
#include "state.h"

#include "warren/log.h"

#define DEFAULT_SEGMENT_BYTES (16 * MIB)
#define DEFAULT_CACHE_BYTES (32 * MIB)
#define DEFAULT_SNAPSHOT_AFTER_BYTES (64 * MIB)
#define SEGMENT_BYTES_MIN ((size_t)4 * IO_BLOCK_BYTES)
#define PATH_BYTES_MAX (PATH_MAX - 128) /* Leaves room for the names of its files. */

static void on_report_due(void *context) {
    struct store *store = context;
    struct failure failure = store->unreported;
    store->unreported.has_failed = false;
    store->handlers->on_fault(store->context, failure.fault, failure.problem.text);
}

void store_report(struct store *store, const struct failure *failure) {
    if (store->is_stopped) return;
    if (failure->fault == STORE_UNUSABLE) {
        store->is_stopped = true;
        store->reaper.is_enabled = false;
        snapshot_abandon(store);
    } else {
        store->is_damaged = true;
        if (store->unreported.has_failed) return;
    }
    store->unreported = *failure;
    io_task_schedule(store->directory.io, &store->report_task);
}

static struct store_tuning with_defaults(struct store_tuning tuning) {
    if (tuning.segment_bytes == 0) tuning.segment_bytes = DEFAULT_SEGMENT_BYTES;
    if (tuning.cache_bytes == 0) tuning.cache_bytes = DEFAULT_CACHE_BYTES;
    if (tuning.snapshot_after_bytes == 0)
        tuning.snapshot_after_bytes = DEFAULT_SNAPSHOT_AFTER_BYTES;
    tuning.segment_bytes =
        whole_blocks(min_u64(max_u64(tuning.segment_bytes, SEGMENT_BYTES_MIN), SEGMENT_BYTES_MAX));
    return tuning;
}

struct store *store_create(struct io *io, const char *path, struct store_tuning tuning) {
    struct store *store = NEW(struct store);
    store->directory = (struct directory){io, memory_copy_text(path)};
    store->tuning = with_defaults(tuning);
    store->lock = store->metadata.descriptor = -1;
    store->report_task = (struct io_task){.run = on_report_due, .context = store};
    reaper_init(&store->reaper, &store->directory, store->tuning.segment_bytes);
    log_init(store);
    writer_init(store);
    return store;
}

void store_destroy(struct store *store) {
    struct io *io = store->directory.io;
    log_clear(store);
    store->cache.unborrowed_count = store->cache.leaving_count;
    cache_free_unborrowed(store);
    free(store->cache.leaving);
    io_task_cancel(io, &store->cache.end_of_turn);
    io_task_cancel(io, &store->report_task);
    writer_deinit(store);
    catalog_release(&store->reaper, store->catalog);
    reaper_deinit(&store->reaper);
    buffer_deinit(&store->metadata.content);
    if (store->metadata.descriptor >= 0) io_file_close(io, store->metadata.descriptor);
    if (store->lock >= 0) io_file_close(io, store->lock);
    free(store->directory.path);
    free(store);
}

/* ---- Opening ---- */

static bool remove_file(struct store *store, struct file_id id, struct failure *failure) {
    struct path path = path_of_file(&store->directory, id);
    return call_succeeded(failure, io_path_remove(store->directory.io, path.text), "remove", path);
}

static bool write_first_generation(struct store *store, struct failure *failure) {
    struct segment_plan plan = writer_plan_first_segment(store, 1);
    struct catalog *catalog = catalog_create(1, (struct snapshot_head){0});
    bool was_written = segment_prepare(&store->directory, plan, failure) &&
                       manifest_write(&store->directory, catalog, failure);
    catalog_release(&store->reaper, catalog);
    file_stop_writing(&store->directory, plan.file);
    free(plan.file);
    return was_written;
}

/* The metadata's draft comes first and gets its name last. That tells a first start that was cut
 * short from a directory that has lost its metadata. */
static bool create_if_new(struct store *store, struct file_list *files, struct failure *failure) {
    const struct directory *directory = &store->directory;
    if (directory_has(directory, METADATA_NAME) ||
        (files->count > 0 && !directory_has(directory, METADATA_DRAFT_NAME)))
        return true;
    for (; files->count > 0; files->count--)
        if (!remove_file(store, files->ids[files->count - 1], failure)) return false;
    struct path draft = path_of_name(directory, METADATA_DRAFT_NAME);
    struct path path = path_of_name(directory, METADATA_NAME);
    return set_aside_seal(directory, failure) && metadata_write_draft(directory, failure) &&
           sync_directory(directory, failure) && write_first_generation(store, failure) &&
           call_succeeded(failure, io_path_rename(directory->io, draft.text, path.text), "create",
                          path);
}

static bool check_catalog_files(const struct store *store, struct failure *failure) {
    const struct catalog *catalog = store->catalog;
    for (size_t i = 0; i < catalog->file_count; i++)
        if (!recovery_check_file(&store->directory, catalog->files[i].file, failure)) return false;
    return catalog->snapshot == NULL ||
           recovery_check_file(&store->directory, catalog->snapshot, failure);
}

/* A killed process may have left writes that can be read but are not synced. */
static bool make_durable(struct store *store, struct failure *failure) {
    const struct log *log = &store->log;
    if (log->segment_count > 1) {
        struct file *previous = log->segments[log->segment_count - 2];
        if (!segment_open_for_writing(&store->directory, previous, failure)) return false;
        file_stop_writing(&store->directory, previous);
    }
    return segment_open_for_writing(&store->directory, log_tail(log), failure) &&
           sync_directory(&store->directory, failure) &&
           metadata_open_for_writing(&store->metadata, &store->directory, failure);
}

static bool is_in_use(const struct store *store, struct file_id id) {
    const struct catalog *catalog = store->catalog;
    if (id.generation != catalog->generation) return false;
    if (id.kind == FILE_MANIFEST) return true;
    if (id.kind == FILE_SEGMENT && id.number >= catalog->first_segment)
        return id.number <= log_tail(&store->log)->id.number;
    for (size_t i = catalog->file_count; i > 0; i--)
        if (file_id_equal(catalog->files[i - 1].file->id, id)) return true;
    return catalog->snapshot != NULL && file_id_equal(catalog->snapshot->id, id);
}

/* Not left to the reaper: these may be what has filled the disk. */
static bool remove_strays(struct store *store, const struct file_list *files,
                          struct failure *failure) {
    store->next_generation = store->catalog->generation + 1;
    store->next_file_number = 1;
    for (size_t i = 0; i < files->count; i++) {
        struct file_id id = files->ids[i];
        if (id.kind != FILE_SEGMENT)
            store->next_file_number = max_u64(store->next_file_number, id.number + 1);
        if (!is_in_use(store, id) && !remove_file(store, id, failure)) return false;
    }
    return sync_directory(&store->directory, failure);
}

static bool open_directory(struct store *store, struct file_list *files, struct failure *failure) {
    const struct directory *directory = &store->directory;
    if (strlen(directory->path) > PATH_BYTES_MAX)
        return fail_with(failure, STORE_UNUSABLE, "the path of the data directory is too long");
    if (!call_succeeded(failure, io_directory_create(directory->io, directory->path),
                        "create data directory", path_of_name(directory, "")))
        return false;
    store->lock = lock_directory(directory, IO_OPEN_WRITE | IO_OPEN_CREATE, failure);
    return store->lock >= 0 && list_directory(directory, files, failure) &&
           create_if_new(store, files, failure) &&
           metadata_read(&store->metadata, directory, failure) &&
           manifest_read(directory, store->metadata.generation, &store->catalog, failure) &&
           check_catalog_files(store, failure) &&
           recovery_scan_log(store, files, NULL, NULL, failure) && make_durable(store, failure) &&
           remove_strays(store, files, failure);
}

static void start_generation(struct store *store) {
    writer_start(store);
    tending_start(store);
    store_count_disk(store);
}

bool store_exists(struct io *io, const char *path) {
    return directory_has(&(struct directory){io, (char *)path}, METADATA_NAME);
}

struct store *store_open(struct io *io, const char *path, struct store_tuning tuning,
                         const struct store_handlers *handlers, void *context,
                         enum store_fault *fault, struct problem *problem) {
    struct store *store = store_create(io, path, tuning);
    struct failure failure = {0};
    struct file_list files = {0};
    bool is_open = open_directory(store, &files, &failure);
    free(files.ids);
    if (!is_open) {
        *fault = failure.fault;
        *problem = failure.problem;
        store_destroy(store);
        return NULL;
    }
    if (store->metadata.has_broken_copy)
        log_warning("%s/%s had a torn or damaged copy, and is mended from the other", path,
                    METADATA_NAME);
    store->handlers = handlers;
    store->context = context;
    store->has_set_aside = set_aside_exists(&store->directory);
    store->reaper.is_enabled = true;
    start_generation(store);
    return store;
}

/* ---- Metadata ---- */

static bool save_metadata(struct store *store) {
    struct failure failure = {0};
    if (store->is_stopped) return false;
    if (metadata_save(&store->metadata, &store->directory, &failure)) return true;
    store_report(store, &failure);
    return false;
}

static struct log_position synced_position(const struct log *log) {
    return (struct log_position){log_tail(log)->id.number, log->tail_offset};
}

struct bytes store_metadata(const struct store *store) {
    return buffer_bytes(&store->metadata.content);
}

bool store_save_metadata(struct store *store, struct bytes metadata) {
    struct buffer content = {0}; /* The new may be borrowed from the old. */
    buffer_add(&content, metadata);
    buffer_deinit(&store->metadata.content);
    store->metadata.content = content;
    store->metadata.synced = synced_position(&store->log);
    return save_metadata(store);
}

bool store_switch_generation(struct store *store, struct catalog *catalog, struct file *segment) {
    struct catalog *old = store->catalog;
    store->metadata.generation = catalog->generation;
    store->metadata.synced = (struct log_position){0};
    if (!save_metadata(store)) {
        catalog_release(&store->reaper, catalog);
        file_release(&store->reaper, segment);
        return false;
    }
    snapshot_abandon(store);
    log_clear(store);
    file_release(&store->reaper, file_create((struct file_id){FILE_MANIFEST, old->generation, 0}));
    catalog_release(&store->reaper, old);
    store->catalog = catalog;
    store->log.first_index = catalog->first_index;
    log_add_segment(&store->log, segment);
    store->is_damaged = false;
    start_generation(store);
    return true;
}

void store_close(struct store *store) {
    if (store == NULL) return;
    store->is_closing = true;
    store->reaper.is_enabled = false;
    snapshot_abandon(store);
    store_flush(store);
    store->metadata.synced = synced_position(&store->log);
    save_metadata(store);
    store_destroy(store);
}

/* ---- Looking on ---- */

void store_count_disk(struct store *store) {
    const struct catalog *catalog = store->catalog;
    store->stats.snapshot_bytes =
        catalog->manifest_bytes + (catalog->snapshot != NULL ? catalog->snapshot->size : 0);
    uint64_t bytes = store->reaper.held_bytes + store->stats.snapshot_bytes;
    if (store->writer.spare != NULL) bytes += store->writer.spare->size;
    for (size_t i = 0; i < store->log.segment_count; i++) bytes += store->log.segments[i]->size;
    for (size_t i = 0; i < catalog->file_count; i++)
        if (!catalog_has_in_log(catalog, catalog->files[i].file))
            bytes += catalog->files[i].file->size;
    store->stats.disk_bytes = bytes;
}

const struct store_stats *store_stats(const struct store *store) {
    return &store->stats;
}
