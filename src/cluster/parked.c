/* Gives dead letters and delayed messages their new headers. The leader reads the parked messages,
 * several runs at a time as they may lie anywhere on disk, and replaces them in order. */
#include "batch.h"
#include "parts.h"

#define RUN_COUNT_MAX 1024
#define RUN_BYTES_MAX (512 * KIB)
#define RUNS_MAX 6

struct parked_run {
    struct cluster *cluster;
    struct store_fetch *fetch; /* NULL once it is read. */
    bool has_failed;
    struct buffer blobs;
    struct reader unreplaced;
    size_t count, replaced_count;
    struct parked_run *prev, *next;
    struct parked_view views[RUN_COUNT_MAX];
};

static void drop_oldest_run(struct parked *parked) {
    struct parked_run *run = parked->runs;
    DL_DELETE(parked->runs, run);
    parked->run_count--;
    store_fetch_cancel(run->fetch);
    buffer_deinit(&run->blobs);
    free(run);
}

void parked_stop(struct cluster *cluster) {
    while (cluster->leader.parked.runs != NULL) drop_oldest_run(&cluster->leader.parked);
}

static void on_fetched(void *context, int status, const struct bytes *blobs, size_t count) {
    struct parked_run *run = context;
    run->fetch = NULL;
    run->has_failed = status != 0;
    for (size_t i = 0; i < count; i++) buffer_add(&run->blobs, blobs[i]);
    run->unreplaced = reader_of(buffer_bytes(&run->blobs));
    cluster_wake(run->cluster);
}

/* Without the detour through a reading thread, the replacement is in the log before any client has
 * heard of what parked it, so a get that follows a nack finds the dead letter. */
static void read_run(struct parked_run *run) {
    struct store *store = run->cluster->store;
    struct blob_ref refs[RUN_COUNT_MAX];
    struct bytes blobs[RUN_COUNT_MAX];
    bool is_in_memory = true;
    for (size_t i = 0; i < run->count; i++) {
        refs[i] = run->views[i].ref;
        blobs[i] = store_blob(store, refs[i]);
        is_in_memory &= blobs[i].data != NULL;
    }
    if (is_in_memory)
        on_fetched(run, 0, blobs, run->count);
    else
        run->fetch = store_fetch(store, refs, run->count, on_fetched, run);
}

static bool start_run(struct cluster *cluster) {
    struct parked *parked = &cluster->leader.parked;
    struct parked_view first;
    /* While the log is the bottleneck, messages gather into a longer run instead. */
    bool must_wait =
        parked->run_count == RUNS_MAX || (parked->runs != NULL && parked->runs->fetch == NULL);
    if (must_wait || broker_parked(cluster->broker, parked->listed_id, &first, 1) == 0)
        return false;

    struct parked_run *run = memory_resize(NULL, sizeof *run);
    memset(run, 0, offsetof(struct parked_run, views));
    run->cluster = cluster;
    size_t listed = broker_parked(cluster->broker, parked->listed_id, run->views,
                                  first.id <= parked->careful_until_id ? 1 : RUN_COUNT_MAX);
    for (size_t bytes = 0; run->count < listed && bytes < RUN_BYTES_MAX; run->count++)
        bytes += run->views[run->count].ref.size;
    parked->listed_id = run->views[run->count - 1].id;
    DL_APPEND(parked->runs, run);
    parked->run_count++;
    read_run(run);
    return true;
}

/* The messages of a failed run go again one at a time. One that cannot be read stays parked, and
 * the others go ahead. */
static void retry_carefully(struct cluster *cluster, const struct parked_run *run) {
    struct parked *parked = &cluster->leader.parked;
    parked->listed_id = run->views[0].id - (run->count > 1);
    parked->careful_until_id = max_u64(parked->careful_until_id, run->views[run->count - 1].id);
    parked_stop(cluster);
}

static void replace_some(struct cluster *cluster, struct parked_run *run) {
    struct parked *parked = &cluster->leader.parked;
    struct batch batch = {.expected_bytes = 2 * run->unreplaced.bytes_left};
    uint64_t ids[RUN_COUNT_MAX], wall_ms = io_wall_ms(cluster->io);
    Pb__Replace replace = PB__REPLACE__INIT;
    replace.position = (uint32_t)batch_blobs(&batch)->size;
    replace.parked_ids = ids;
    while (run->replaced_count < run->count && batch_size(&batch) < ENTRY_FULL_BYTES) {
        struct parked_view view = run->views[run->replaced_count++];
        struct bytes blob = reader_bytes(&run->unreplaced, view.ref.size);
        if (broker_rewrite_parked(cluster->broker, view.id, blob, wall_ms, batch_blobs(&batch)))
            ids[replace.n_parked_ids++] = view.id;
    }
    batch_add(&batch, &COMMAND(REPLACE, replace, &replace));
    parked->indexes[parked->submitted++ % COUNT_OF(parked->indexes)] =
        leader_submit(cluster, batch_seal(&batch, 0, 0));
    batch_deinit(&batch);
    if (run->replaced_count == run->count) drop_oldest_run(parked);
}

static bool finish_run(struct cluster *cluster) {
    struct parked *parked = &cluster->leader.parked;
    struct parked_run *run = parked->runs;
    if (run == NULL || run->fetch != NULL) return false;
    if (cluster->applier.index < parked->indexes[parked->submitted % COUNT_OF(parked->indexes)])
        return false;
    if (run->has_failed)
        retry_carefully(cluster, run);
    else
        replace_some(cluster, run);
    return true;
}

void parked_run(struct cluster *cluster) {
    while (leader_is_open(cluster) && (finish_run(cluster) || start_run(cluster))) continue;
}
