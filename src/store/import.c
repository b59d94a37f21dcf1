/* Turns a stream into a whole new generation of files beside the one in use, so that installing it
 * is one write of the metadata, and a crash before that leaves only strays. */
#include "frames.h"
#include "state.h"

#include <pthread.h>

enum import_stage { WANTS_HEADER, WANTS_HEAD, WANTS_RECORDS, WANTS_BLOBS, HAS_ENDED, IS_FINISHED };

struct store_import {
    struct store *store;
    uint64_t generation;
    enum import_stage stage;
    struct buffer input;
    uint64_t input_chain, snapshot_chain;
    struct catalog *catalog; /* From the head on. */
    struct file_writer snapshot;
    struct pack_writer packs;
    struct segment_plan first_segment;
    struct failure failure;

    bool is_working;
    atomic_bool is_abandoned;
    pthread_mutex_t loading; /* Held while `load` runs, as it uses the caller's context. */
    snapshot_loader *load;
    store_on_imported *on_done;
    void *context;
};

static const struct path stream_name = {"the stream"};

static bool take_head(struct store_import *import, struct frame frame) {
    const struct directory *directory = &import->store->directory;
    struct snapshot_head head;
    if (!frame_decode_head(frame, &head)) return false;
    struct catalog *catalog = catalog_create(import->generation, head);
    catalog->snapshot = file_create((struct file_id){FILE_SNAPSHOT, import->generation, 1});
    import->catalog = catalog;
    import->packs = (struct pack_writer){directory, catalog, &import->failure,
                                         import->store->tuning.segment_bytes, .next_number = 2};
    file_writer_open(&import->snapshot, directory, catalog->snapshot->id, &import->failure);
    frame_add(&import->snapshot.pending, frame, &import->snapshot_chain);
    import->stage = WANTS_RECORDS;
    return true;
}

static bool take_blobs(struct store_import *import, struct frame frame) {
    struct reader reader = reader_of(frame.content);
    struct extent extent = {.index = reader_uint(&reader, 8)};
    extent.position = (uint32_t)reader_uint(&reader, 4);
    extent.size = (uint32_t)reader.bytes_left;
    if (reader.failed || !catalog_accepts(import->catalog, extent)) return false;
    pack_writer_add(&import->packs, extent.index, extent.position,
                    reader_bytes(&reader, extent.size));
    import->stage = WANTS_BLOBS;
    return true;
}

static bool take_frame(struct store_import *import, struct frame frame) {
    if (import->stage == WANTS_HEAD) return take_head(import, frame);
    if (frame.tag == FRAME_BLOBS) return take_blobs(import, frame);
    if (frame.tag == FRAME_END) {
        import->stage = HAS_ENDED;
        return true;
    }
    if (frame.tag != FRAME_RECORD || import->stage != WANTS_RECORDS) return false;
    frame_add(&import->snapshot.pending, frame, &import->snapshot_chain);
    file_writer_pace(&import->snapshot);
    return true;
}

/* Returns how many bytes it used: none if it needs more. */
static size_t take_next(struct store_import *import, struct bytes input) {
    struct failure *failure = &import->failure;
    if (import->stage == HAS_ENDED)
        return fail_damaged(failure, stream_name, "it goes on after its end");
    if (import->stage == WANTS_HEADER) {
        if (input.size < FILE_HEADER_BYTES) return 0;
        struct file_header header;
        file_header_decode(input.data, (struct file_id){FILE_STREAM}, stream_name, &header,
                           failure);
        import->stage = WANTS_HEAD;
        return FILE_HEADER_BYTES;
    }
    if (input.size < FRAME_HEAD_BYTES) return 0;
    size_t size = frame_size(input.data);
    struct frame frame;
    if (size > input.size) return 0;
    if (size == 0 || !frame_decode(input.data, &import->input_chain, &frame))
        fail_damaged(failure, stream_name, "a frame fails its checksum");
    else if (!take_frame(import, frame))
        fail_damaged(failure, stream_name, "a frame is malformed or out of place");
    return size;
}

static void run_write(void *context) {
    struct store_import *import = context;
    struct buffer *input = &import->input;
    size_t used = 0, taken = 1;
    for (; used < input->size && taken > 0 && !import->failure.has_failed; used += taken)
        taken = take_next(import, (struct bytes){input->data + used, input->size - used});
    buffer_drop_front(input, import->failure.has_failed ? input->size : used);
}

static void finish_files(struct store_import *import) {
    if (import->snapshot.directory == NULL) return;
    frame_add(&import->snapshot.pending, (struct frame){.tag = FRAME_END}, &import->snapshot_chain);
    import->catalog->snapshot->size = file_writer_finish(&import->snapshot);
    pack_writer_finish(&import->packs);
}

static void run_finish(void *context) {
    struct store_import *import = context;
    const struct directory *directory = &import->store->directory;
    struct failure *failure = &import->failure;
    if (import->stage != HAS_ENDED) fail_damaged(failure, stream_name, "it is cut short");
    finish_files(import);
    if (failure->has_failed || !segment_prepare(directory, import->first_segment, failure) ||
        !manifest_write(directory, import->catalog, failure))
        return;
    pthread_mutex_lock(&import->loading);
    if (!import->is_abandoned && snapshot_read(directory, import->catalog, import->load,
                                               import->context, &import->is_abandoned, failure))
        import->stage = IS_FINISHED;
    pthread_mutex_unlock(&import->loading);
}

static void free_import(struct store_import *import) {
    pthread_mutex_destroy(&import->loading);
    buffer_deinit(&import->input);
    free(import);
}

static void discard(struct store_import *import) {
    struct reaper *reaper = &import->store->reaper;
    fail_with(&import->failure, STORE_UNUSABLE, "abandoned"); /* So that nothing more is written. */
    finish_files(import);
    catalog_release(reaper, import->catalog);
    file_release(reaper, import->first_segment.file);
    file_release(reaper, file_create((struct file_id){FILE_MANIFEST, import->generation, 0}));
    free_import(import);
}

static void on_worked(void *context) {
    struct store_import *import = context;
    import->is_working = false;
    if (import->is_abandoned) {
        discard(import);
        return;
    }
    struct failure failure = import->failure; /* The callback may abandon the import. */
    import->on_done(import->context, failure.has_failed ? failure.problem.text : NULL);
}

static void start_work(struct store_import *import, io_callback *work, store_on_imported *on_done,
                       void *context) {
    if (import->store->is_stopped)
        fail_with(&import->failure, STORE_UNUSABLE, "the store has stopped");
    import->is_working = true;
    import->on_done = on_done;
    import->context = context;
    io_work(import->store->directory.io, IO_LANE_BACKGROUND, work, on_worked, import);
}

struct store_import *store_import_open(struct store *store) {
    struct store_import *import = NEW(struct store_import);
    import->store = store;
    import->generation = store->next_generation++;
    pthread_mutex_init(&import->loading, NULL);
    return import;
}

void store_import_write(struct store_import *import, struct bytes bytes, store_on_imported *on_done,
                        void *context) {
    ASSERT(!import->is_working && import->first_segment.file == NULL);
    buffer_add(&import->input, bytes);
    start_work(import, run_write, on_done, context);
}

void store_import_finish(struct store_import *import, snapshot_loader *load,
                         store_on_imported *on_done, void *context) {
    ASSERT(!import->is_working && import->first_segment.file == NULL);
    import->load = load;
    import->first_segment = writer_plan_first_segment(import->store, import->generation);
    start_work(import, run_finish, on_done, context);
}

struct snapshot_head store_import_head(const struct store_import *import) {
    ASSERT(!import->is_working && import->stage == IS_FINISHED);
    return import->catalog->head;
}

bool store_import_install(struct store_import *import) {
    ASSERT(!import->is_working && import->stage == IS_FINISHED);
    struct store *store = import->store;
    store->next_file_number = max_u64(store->next_file_number, import->packs.next_number);
    bool is_installed = store_switch_generation(store, import->catalog, import->first_segment.file);
    free_import(import);
    return is_installed;
}

void store_import_abandon(struct store_import *import) {
    if (import == NULL) return;
    import->is_abandoned = true;
    pthread_mutex_lock(&import->loading);
    pthread_mutex_unlock(&import->loading);
    if (!import->is_working) discard(import);
}
