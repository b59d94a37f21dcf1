/* Saving and loading snapshots. A snapshot file is a FRAME_HEAD and then the caller's records. One
 * job writes it, compacts, and commits both by replacing the manifest. */
#include "compaction.h"
#include "frames.h"
#include "state.h"

struct snapshot_job {
    struct store *store;
    struct catalog *previous, *catalog;
    struct compaction compaction;
    struct file_writer output;
    uint64_t chain;
    struct failure failure;
    atomic_bool is_abandoned;
    io_callback *on_saved;
    void *context;
};

static void on_record(void *context, struct bytes record) {
    struct snapshot_job *job = context;
    if (job->is_abandoned) return;
    frame_add(&job->output.pending, (struct frame){FRAME_RECORD, record}, &job->chain);
    file_writer_pace(&job->output);
}

static void run_job(void *context) {
    struct snapshot_job *job = context;
    const struct directory *directory = &job->store->directory;
    struct snapshot_source source = job->compaction.source;
    if (job->is_abandoned) return;
    file_writer_open(&job->output, directory, job->catalog->snapshot->id, &job->failure);
    frame_add_head(&job->output.pending, job->catalog->head, &job->chain);
    source.write(source.state, on_record, job);
    frame_add(&job->output.pending, (struct frame){.tag = FRAME_END}, &job->chain);
    job->catalog->snapshot->size = file_writer_finish(&job->output);
    if (!job->is_abandoned && !job->failure.has_failed) compaction_run(&job->compaction);
    if (!job->is_abandoned && !job->failure.has_failed)
        manifest_write(directory, job->catalog, &job->failure);
}

static void on_job_done(void *context) {
    struct snapshot_job job = *(struct snapshot_job *)context;
    struct store *store = job.store;
    free(context);
    store->next_file_number = max_u64(store->next_file_number, job.compaction.packs.next_number);
    if (!job.is_abandoned) store->snapshot_job = NULL;
    if (!job.is_abandoned && job.failure.has_failed) store_report(store, &job.failure);
    bool is_saved = !job.is_abandoned && !job.failure.has_failed && !store->is_stopped;
    if (is_saved) {
        catalog_release(&store->reaper, store->catalog);
        store->catalog = catalog_retain(job.catalog);
        log_drop_front(store);
        store->stats.snapshots_taken++;
    }
    catalog_release(&store->reaper, job.compaction.candidates);
    catalog_release(&store->reaper, job.previous);
    catalog_release(&store->reaper, job.catalog);
    store_count_disk(store);
    job.compaction.source.release(job.compaction.source.state);
    if (is_saved) job.on_saved(job.context);
}

static struct catalog *list_candidates(const struct store *store, struct snapshot_head head) {
    const struct log *log = &store->log;
    struct catalog *candidates = catalog_create(store->catalog->generation, head);
    for (size_t i = 0; i < log->segment_count; i++)
        catalog_add_file(candidates, file_retain(log->segments[i]));
    for (uint64_t index = store->catalog->head.index + 1; index <= head.index; index++) {
        const struct slot *slot = log_slot(store, index);
        uint32_t file = (uint32_t)(slot->segment->id.number - store->catalog->first_segment);
        catalog_add_extent(
            candidates, (struct extent){index, 0, slot->size, file, slot->offset, slot->checksum});
    }
    return candidates;
}

static struct catalog *begin_catalog(struct store *store, struct snapshot_head head,
                                     uint64_t keep_from_index) {
    uint64_t generation = store->catalog->generation;
    struct catalog *catalog = catalog_create(generation, head);
    catalog->snapshot =
        file_create((struct file_id){FILE_SNAPSHOT, generation, store->next_file_number++});
    catalog->first_index = max_u64(keep_from_index, store->log.first_index);
    /* An entry after the head may not be written yet, or may be replaced in another segment. */
    const struct slot *first = log_slot(store, min_u64(catalog->first_index, head.index));
    catalog->first_segment = first ? first->segment->id.number : store->catalog->first_segment;
    return catalog;
}

void store_snapshot(struct store *store, struct snapshot_head head, struct snapshot_source source,
                    uint64_t keep_from_index, io_callback *on_saved, void *context) {
    ASSERT(store->snapshot_job == NULL && keep_from_index <= head.index + 1);
    ASSERT(head.index >= store->catalog->head.index && head.index <= store->log.persisted_index);
    struct snapshot_job *job = NEW(struct snapshot_job);
    job->store = store;
    job->previous = catalog_retain(store->catalog);
    job->catalog = begin_catalog(store, head, keep_from_index);
    job->compaction = (struct compaction){
        .directory = &store->directory,
        .previous = job->previous,
        .candidates = list_candidates(store, head),
        .source = source,
        .segment_bytes = store->tuning.segment_bytes,
        .is_quiet = store->tending.is_quiet,
        .may_rewrite = !store->is_damaged,
        .is_cancelled = &job->is_abandoned,
        .packs = {&store->directory, job->catalog, &job->failure, store->tuning.segment_bytes,
                  store->next_file_number},
    };
    job->on_saved = on_saved;
    job->context = context;
    store->snapshot_job = job;
    if (store->is_stopped) snapshot_abandon(store);
    tending_on_snapshot(store);
    io_work(store->directory.io, IO_LANE_BACKGROUND, run_job, on_job_done, job);
}

void snapshot_abandon(struct store *store) {
    if (store->snapshot_job != NULL) store->snapshot_job->is_abandoned = true;
    store->snapshot_job = NULL;
}

bool store_is_snapshotting(const struct store *store) {
    return store->snapshot_job != NULL;
}

struct snapshot_head store_snapshot_head(const struct store *store) {
    return store->catalog->head;
}

/* ---- Loading ---- */

struct record_reader {
    struct frame_reader frames;
    const atomic_bool *is_cancelled;
};

static bool next_record(void *context, struct bytes *record) {
    struct record_reader *reader = context;
    struct frame frame;
    if (reader->is_cancelled != NULL && *reader->is_cancelled) return false;
    do {
        if (!frame_reader_next(&reader->frames, &frame)) return false;
    } while (frame.tag != FRAME_RECORD);
    *record = frame.content;
    return true;
}

bool snapshot_read(const struct directory *directory, const struct catalog *catalog,
                   snapshot_loader *load, void *context, const atomic_bool *is_cancelled,
                   struct failure *failure) {
    struct record_reader reader = {.is_cancelled = is_cancelled};
    if (frame_reader_open(&reader.frames, directory, catalog->snapshot->id, failure)) {
        struct problem problem = {0};
        bool was_liked = load == NULL || load(context, next_record, &reader, &problem);
        struct bytes unread;
        while (next_record(&reader, &unread)) continue;
        /* If every checksum holds it is as it was written, perhaps by a later release. */
        if (!was_liked)
            fail_with(failure, STORE_UNUSABLE, "cannot load %s: %s",
                      file_reader_path(&reader.frames.file).text, problem.text);
    }
    frame_reader_close(&reader.frames);
    return !failure->has_failed;
}

bool store_load_snapshot(struct store *store, snapshot_loader *load, void *context,
                         enum store_fault *fault, struct problem *problem) {
    struct failure failure = {0};
    ASSERT(store->catalog->snapshot != NULL);
    if (snapshot_read(&store->directory, store->catalog, load, context, NULL, &failure))
        return true;
    *fault = failure.fault;
    *problem = failure.problem;
    return false;
}
