/* The entries that the leader makes itself, because apply has no clock, disk or network: ticks for
 * timers, the end of a silent node's lease, and new headers for parked messages. */
#include "batch.h"
#include "parts.h"

#define PARKED_COUNT_MAX 1024
#define PARKED_BYTES_MAX (512 * KIB)

/* ---- Timers ---- */

static void tick_if_due(struct cluster *cluster) {
    struct leader *leader = &cluster->leader;
    uint64_t due_ms = broker_next_due_ms(cluster->broker);
    if (due_ms == UINT64_MAX) return;
    uint64_t now_ms = cluster_time_ms(cluster);
    if (due_ms > now_ms) {
        if (due_ms != leader->timer_due_ms || !io_timer_is_running(cluster->chore_timer))
            io_timer_start(cluster->chore_timer, min_u64(due_ms - now_ms, 60000));
        leader->timer_due_ms = due_ms;
        return;
    }
    /* Any entry serves as a tick, so one that is on its way with a late enough stamp will do. */
    bool is_covered =
        leader->stamped_ms >= due_ms && cluster->applier.index < raft_last_index(cluster->raft);
    if (!is_covered) leader_submit(cluster, batch_of_one(NULL));
}

/* ---- Leases ---- */

static const char *why_lease_is_over(struct cluster *cluster, struct lease_view lease) {
    if (!lease.is_open || lease.node_id == cluster->options.node_id) return NULL;
    if (!configuration_find_node(&cluster->raft->configuration, lease.node_id))
        return "is no longer a member";
    const struct peer *peer = peers_find(cluster, lease.node_id);
    if (peer != NULL && peer->is_gone) return "has stopped";
    uint64_t heard_ms = max_u64(cluster->leader.since_ms, peer != NULL ? peer->lease_heard_ms : 0);
    return cluster_awake_ms(cluster) - heard_ms >= LEASE_MS ? "is silent" : NULL;
}

static void end_a_dead_lease(struct cluster *cluster) {
    if (cluster->applier.index < cluster->leader.lease_ended_index) return;
    for (size_t i = 0; i < broker_lease_count(cluster->broker); i++) {
        struct lease_view lease = broker_lease_at(cluster->broker, i);
        const char *why = why_lease_is_over(cluster, lease);
        if (why == NULL) continue;
        log_info("node %u %s: ending its connections and requeueing what they held", lease.node_id,
                 why);
        Pb__EndLease end = PB__END_LEASE__INIT;
        end.lease = lease.id;
        cluster->leader.lease_ended_index =
            leader_submit(cluster, batch_of_one(&COMMAND(END_LEASE, end_lease, &end)));
        return;
    }
}

/* ---- Parked messages ---- */

struct parked_fetch {
    struct store_fetch *fetch;
    struct parked_view views[PARKED_COUNT_MAX];
};

static void replace(struct cluster *cluster, const struct parked_view *views,
                    const struct bytes *blobs, size_t count) {
    struct leader *leader = &cluster->leader;
    struct batch batch = {0};
    uint64_t ids[PARKED_COUNT_MAX], wall_ms = io_wall_ms(cluster->io);
    Pb__Replace replace = PB__REPLACE__INIT;
    replace.position = (uint32_t)batch_blobs(&batch)->size;
    replace.parked_ids = ids;
    for (size_t i = 0; i < count && batch_size(&batch) < ENTRY_FULL_BYTES; i++) {
        if (broker_rewrite_parked(cluster->broker, views[i].id, blobs[i], wall_ms,
                                  batch_blobs(&batch)))
            ids[replace.n_parked_ids++] = views[i].id;
        leader->parked_id = views[i].id;
    }
    batch_add(&batch, &COMMAND(REPLACE, replace, &replace));
    leader->replace_indexes[0] = leader->replace_indexes[1];
    leader->replace_indexes[1] = leader_submit(cluster, batch_seal(&batch, 0, 0));
    batch_deinit(&batch);
}

static void on_parked_fetched(void *context, int status, const struct bytes *blobs, size_t count) {
    struct cluster *cluster = context;
    struct leader *leader = &cluster->leader;
    struct parked_fetch *fetched = leader->parked_fetch;
    leader->parked_fetch = NULL;
    if (status == 0) {
        if (leader_is_open(cluster)) replace(cluster, fetched->views, blobs, count);
    } else if (fetched->views[0].id <= leader->careful_until_id) {
        leader->parked_id = fetched->views[0].id; /* It stays parked, and the others go ahead. */
    } else {
        leader->careful_until_id = fetched->views[0].id + PARKED_COUNT_MAX;
    }
    free(fetched);
    cluster_wake(cluster);
}

/* Without the detour through a reading thread, the replacement is in the log before any client has
 * heard of what parked it, so a get that follows a nack finds the dead letter. */
static bool replace_from_memory(struct cluster *cluster, const struct parked_view *views,
                                size_t count) {
    struct bytes blobs[PARKED_COUNT_MAX];
    for (size_t i = 0; i < count; i++) {
        blobs[i] = store_blob(cluster->store, views[i].ref);
        if (blobs[i].data == NULL) return false;
    }
    replace(cluster, views, blobs, count);
    cluster_wake(cluster);
    return true;
}

/* After a failed read the messages go one at a time, to find the one that cannot be read. */
static void fetch_parked(struct cluster *cluster) {
    struct leader *leader = &cluster->leader;
    struct parked_view first;
    if (leader->parked_fetch != NULL || cluster->applier.index < leader->replace_indexes[0]) return;
    if (broker_parked(cluster->broker, leader->parked_id, &first, 1) == 0) return;

    struct parked_fetch *parked = memory_resize(NULL, sizeof *parked);
    size_t listed = broker_parked(cluster->broker, leader->parked_id, parked->views,
                                  first.id <= leader->careful_until_id ? 1 : PARKED_COUNT_MAX);
    struct blob_ref refs[PARKED_COUNT_MAX];
    size_t count = 0;
    for (size_t bytes = 0; count < listed && bytes < PARKED_BYTES_MAX; count++) {
        refs[count] = parked->views[count].ref;
        bytes += refs[count].size;
    }
    if (replace_from_memory(cluster, parked->views, count)) {
        free(parked);
        return;
    }
    leader->parked_fetch = parked;
    parked->fetch = store_fetch(cluster->store, refs, count, on_parked_fetched, cluster);
}

void chores_run(struct cluster *cluster) {
    if (leader_is_open(cluster)) end_a_dead_lease(cluster);
    if (leader_is_open(cluster)) tick_if_due(cluster);
    if (leader_is_open(cluster)) fetch_parked(cluster);
}

void chores_stop(struct cluster *cluster) {
    struct leader *leader = &cluster->leader;
    io_timer_stop(cluster->chore_timer);
    if (leader->parked_fetch != NULL) store_fetch_cancel(leader->parked_fetch->fetch);
    free(leader->parked_fetch);
    leader->parked_fetch = NULL;
}
