/* Checking a directory offline: all that a start reads, and every live blob that it does not. */
#include "state.h"

struct verification {
    struct store *store;
    const struct store_verify_handlers *handlers;
    void *context;
    struct failure failure;
    size_t fault_count;
    uint64_t done_bytes, total_bytes;
};

/* Reports the failure if there is one, and clears it for the next check. */
static bool passed(struct verification *verification) {
    if (!verification->failure.has_failed) return true;
    verification->handlers->on_fault(verification->context, verification->failure.problem.text);
    verification->failure.has_failed = false;
    verification->fault_count++;
    return false;
}

static void advance(void *context, uint64_t bytes) {
    struct verification *verification = context;
    verification->done_bytes = min_u64(verification->done_bytes + bytes, verification->total_bytes);
    if (verification->handlers->on_progress != NULL)
        verification->handlers->on_progress(verification->context, verification->done_bytes,
                                            verification->total_bytes);
}

static uint64_t estimate_bytes(const struct store *store, const struct file_list *files) {
    const struct catalog *catalog = store->catalog;
    uint64_t bytes = catalog->snapshot ? catalog->snapshot->size : 0;
    for (size_t i = 0; i < catalog->extent_count; i++) bytes += catalog->extents[i].size;
    for (size_t i = 0; i < files->count; i++)
        if (files->ids[i].generation == catalog->generation &&
            catalog_has_in_log(catalog, &(struct file){.id = files->ids[i]}))
            bytes += store->tuning.segment_bytes;
    return bytes;
}

/* One fault a file is enough. Those of the log are left to its scan. */
static void verify_blobs(struct verification *verification) {
    const struct catalog *catalog = verification->store->catalog;
    struct extent_reader reader = {&verification->store->directory, catalog,
                                   &verification->failure};
    bool *is_skipped = memory_alloc(catalog->file_count * sizeof *is_skipped);
    for (size_t i = 0; i < catalog->file_count; i++) {
        is_skipped[i] = catalog_has_in_log(catalog, catalog->files[i].file);
        if (is_skipped[i]) continue;
        recovery_check_file(reader.directory, catalog->files[i].file, reader.failure);
        is_skipped[i] = !passed(verification);
    }
    for (size_t i = 0; i < catalog->extent_count; i++) {
        const struct extent *extent = &catalog->extents[i];
        struct bytes bytes;
        if (!is_skipped[extent->file]) extent_reader_read(&reader, extent, &bytes);
        if (!passed(verification)) is_skipped[extent->file] = true;
        advance(verification, extent->size);
    }
    extent_reader_close(&reader);
    free(is_skipped);
}

static void verify_generation(struct verification *verification, const struct file_list *files) {
    struct store *store = verification->store;
    verification->total_bytes = estimate_bytes(store, files);
    if (store->catalog->snapshot != NULL) {
        snapshot_read(&store->directory, store->catalog, verification->handlers->load,
                      verification->context, NULL, &verification->failure);
        passed(verification);
        advance(verification, store->catalog->snapshot->size);
    }
    verify_blobs(verification);
    recovery_scan_log(store, files, advance, verification, &verification->failure);
    advance(verification, verification->total_bytes);
}

static bool read_root(struct verification *verification, struct file_list *files) {
    struct store *store = verification->store;
    const struct directory *directory = &store->directory;
    struct failure *failure = &verification->failure;
    if (!list_directory(directory, files, failure)) return false;
    if (files->count == 0 && !directory_has(directory, METADATA_NAME))
        return fail_with(failure, STORE_UNUSABLE, "%s holds no Warren data", directory->path);
    if (directory_has(directory, "lock"))
        store->lock = lock_directory(directory, IO_OPEN_READ, failure);
    if (failure->has_failed || !metadata_read(&store->metadata, directory, failure)) return false;
    if (store->metadata.has_broken_copy)
        fail_damaged(failure, path_of_name(directory, METADATA_NAME),
                     "one of its two copies fails its checksum, which the next start will mend");
    passed(verification);
    return manifest_read(directory, store->metadata.generation, &store->catalog, failure);
}

size_t store_verify(struct io *io, const char *path, const struct store_verify_handlers *handlers,
                    void *context) {
    struct verification verification = {store_create(io, path, (struct store_tuning){0}), handlers,
                                        context};
    struct file_list files = {0};
    if (read_root(&verification, &files)) verify_generation(&verification, &files);
    passed(&verification);
    free(files.ids);
    store_destroy(verification.store);
    return verification.fault_count;
}
