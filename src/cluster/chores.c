/* The entries that the leader makes itself, because apply has no clock or network: ticks for
 * timers, and the end of a silent node's lease. */
#include "batch.h"
#include "parts.h"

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

void chores_run(struct cluster *cluster) {
    if (leader_is_open(cluster)) end_a_dead_lease(cluster);
    if (leader_is_open(cluster)) tick_if_due(cluster);
}
