/* The member's life: its start, the order of work in a turn and a tick, and its end. */
#include "parts.h"

#include <stdarg.h>
#include <stdio.h>

#define STALL_MS (TICK_MS + 50) /* A longer gap between two looks at the clock counts as this. */
#define STOP_MS 1000

/* ---- Clocks ---- */

uint64_t cluster_awake_ms(struct cluster *cluster) {
    uint64_t now_ms = io_now_ms(cluster->io);
    cluster->awake_ms += min_u64(now_ms - cluster->awake_read_ms, STALL_MS);
    cluster->awake_read_ms = now_ms;
    return cluster->awake_ms;
}

/* Read afresh, as a stamp from the start of the turn could make a timer fire early. */
static int64_t monotonic_ms(const struct cluster *cluster) {
    return (int64_t)(io_now_us(cluster->io) / 1000);
}

uint64_t cluster_time_ms(const struct cluster *cluster) {
    if (cluster->knows_log_time)
        return (uint64_t)(monotonic_ms(cluster) + cluster->log_time_offset_ms);
    struct entry_stamp last = broker_stamp(cluster->broker);
    return last.time_ms + (max_u64(io_wall_ms(cluster->io), last.wall_ms) - last.wall_ms);
}

void cluster_set_time_ms(struct cluster *cluster, uint64_t log_time_ms) {
    cluster->log_time_offset_ms = (int64_t)log_time_ms - monotonic_ms(cluster);
    cluster->knows_log_time = true;
}

/* ---- Ending ---- */

void cluster_end(struct cluster *cluster, enum cluster_end end) {
    if (cluster->has_ended) return;
    cluster->has_ended = true;
    cluster->end = end;
    cluster_wake(cluster);
}

void cluster_fail_as(struct cluster *cluster, enum cluster_end end, const char *format, ...) {
    struct problem problem;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(problem.text, sizeof problem.text, format, arguments);
    va_end(arguments);
    if (!cluster->has_ended) log_error("%s", problem.text);
    cluster_end(cluster, end);
}

bool cluster_save_identity(struct cluster *cluster) {
    if (identity_save(&cluster->identity, cluster->store)) return true;
    cluster_fail(cluster, "cannot save this node's term and vote in %s",
                 cluster->options.data_path);
    return false;
}

void cluster_rejoin(struct cluster *cluster, const char *cause) {
    if (cluster->has_ended) return;
    log_warning("%s: starting again, to join the cluster as a new member", cause);
    cluster->identity.must_rejoin = true;
    if (cluster_save_identity(cluster)) cluster_end(cluster, CLUSTER_RESTART);
}

static void report_end(struct cluster *cluster) {
    if (cluster->has_reported_end) return;
    cluster->has_reported_end = true;
    proposer_lose_lease(cluster->proposer, cluster->end == CLUSTER_RESTART
                                               ? "this node is recovering from its peers"
                                               : "this node is stopping");
    cluster->on_end(cluster->context, cluster->end);
}

/* An old leader stays until it has heard its successor, who may need its vote. */
static void go_on_stopping(struct cluster *cluster) {
    bool has_way_to_leader = cluster->leader.term != 0 || peers_linked(cluster, cluster->leader_id);
    bool is_late = cluster_awake_ms(cluster) >= cluster->stop_by_ms;
    if (!proposer_retire(cluster->proposer) && has_way_to_leader && !is_late) return;
    leader_hand_over(cluster, 0);
    if (cluster->leader.successor != 0) cluster->is_handing_over = true;
    bool has_successor = cluster->leader_id != 0 && cluster->leader_id != cluster->raft->id;
    if (!cluster->is_handing_over || has_successor || is_late)
        cluster_end(cluster, CLUSTER_STOPPED);
}

void cluster_stop(struct cluster *cluster) {
    if (cluster->stop_by_ms == 0) cluster->stop_by_ms = cluster_awake_ms(cluster) + STOP_MS;
    cluster_wake(cluster);
}

/* ---- Turns and ticks ---- */

static void follow_leader(struct cluster *cluster) {
    uint64_t leader_id = consensus_leader(cluster), term = raft_current_term(cluster->raft);
    leader_follow_role(cluster);
    if (leader_id == cluster->leader_id && (leader_id == 0 || term == cluster->leader_term)) return;
    cluster->leader_id = leader_id;
    if (leader_id == 0) return;
    /* A follower that campaigned in vain finds the same leader, who still has all that it sent. */
    if (term == cluster->leader_term) return;
    cluster->last_leader_id = leader_id;
    cluster->leader_term = term;
    cluster->elections++;
    log_info("node %u%s leads term %" PRIu64, node_id_of(leader_id),
             leader_id == cluster->raft->id ? " (this node)" : "", term);
    proposer_resend(cluster->proposer);
}

static void on_turn(void *context) {
    struct cluster *cluster = context;
    if (!cluster->has_ended) follow_leader(cluster);
    if (!cluster->has_ended) applier_run(cluster);
    if (!cluster->has_ended && cluster->stop_by_ms != 0) go_on_stopping(cluster);
    if (cluster->has_ended) {
        report_end(cluster);
        return;
    }
    snapshots_run(cluster);
    proposer_flush(cluster->proposer);
    leader_run(cluster);
    replication_tell_commit(cluster);
    election_arm(cluster);
}

void cluster_wake(void *context) {
    struct cluster *cluster = context;
    io_task_schedule(cluster->io, &cluster->turn);
}

/* The others end this node's lease after the same time, so its clients had better go to them. */
static void give_up_if_cut_off(struct cluster *cluster) {
    uint64_t now_ms = cluster_awake_ms(cluster);
    if (cluster->leader.is_ready) cluster->led_ms = now_ms;
    if (proposer_is_serving(cluster->proposer) &&
        now_ms - max_u64(cluster->led_ms, cluster->guarded.appended_ms) >= LEASE_MS)
        proposer_lose_lease(cluster->proposer, "this node cannot reach a majority of the cluster");
}

/* Its reports would keep the lease alive, and with it the messages that its consumers hold. */
static void give_up_if_stuck(struct cluster *cluster) {
    const struct peer *leader = peers_linked(cluster, cluster->leader_id);
    uint64_t now_ms = cluster_awake_ms(cluster), index = cluster->applier.index;
    if (leader == NULL || leader->status.applied_index <= index || index != cluster->followed_index)
        cluster->followed_ms = now_ms;
    cluster->followed_index = index;
    if (proposer_is_serving(cluster->proposer) && now_ms - cluster->followed_ms >= LEASE_MS)
        proposer_lose_lease(cluster->proposer, "this node cannot keep up with the leader");
}

static void on_tick(void *context) {
    struct cluster *cluster = context;
    if (cluster->has_ended) return;
    io_timer_start(cluster->tick_timer, TICK_MS);
    if (cluster->raft->state == RAFT_LEADER)
        consensus_step(cluster, &(struct raft_event){.type = RAFT_TIMEOUT}, NULL);
    give_up_if_cut_off(cluster);
    give_up_if_stuck(cluster);
    leader_tick(cluster);
    peers_tick(cluster);
    reports_tick(cluster);
    stream_tick(cluster);
    snapshots_tick(cluster);
    damage_tick(cluster);
    cluster_wake(cluster);
}

struct cluster *cluster_create(struct io *io, const struct cluster_options *options,
                               void (*on_end)(void *context, enum cluster_end end), void *context,
                               struct problem *problem) {
    struct cluster *cluster = NEW(struct cluster);
    cluster->io = io;
    cluster->options = *options;
    cluster->on_end = on_end;
    cluster->context = context;
    cluster->turn = (struct io_task){.run = on_turn, .context = cluster};
    /* Times of zero must lie long in the past. */
    cluster->awake_ms = cluster->health.started_ms = 10 * (uint64_t)LEASE_MS;
    cluster->awake_read_ms = io_now_ms(io);
    cluster->snapshots.alarm_live_bytes = UINT64_MAX;
    cluster->tick_timer = io_timer_create(io, on_tick, cluster);
    cluster->chore_timer = io_timer_create(io, cluster_wake, cluster);
    cluster->applier.resume_timer = io_timer_create(io, cluster_wake, cluster);
    cluster->election.timer = io_timer_create(io, election_on_timer, cluster);
    cluster->proposer = proposer_create(cluster);
    if (!directory_open(cluster, problem) || !peers_start(cluster, problem)) {
        cluster_destroy(cluster);
        return NULL;
    }
    if (cluster->identity.is_joining)
        log_info("asking the other nodes to add node %u", options->node_id);
    io_timer_start(cluster->tick_timer, 0);
    return cluster;
}

void cluster_destroy(struct cluster *cluster) {
    if (cluster == NULL) return;
    cluster->has_ended = true;
    leader_resign(cluster);
    stream_stop_receiving(cluster);
    peers_stop(cluster);
    snapshots_abandon(cluster);
    store_load_cancel(cluster->applier.load);
    proposer_destroy(cluster->proposer);
    directory_close(cluster);
    if (cluster->raft != NULL) guarded_deinit(&cluster->guarded);
    io_timer_destroy(cluster->tick_timer);
    io_timer_destroy(cluster->chore_timer);
    io_timer_destroy(cluster->applier.resume_timer);
    io_timer_destroy(cluster->election.timer);
    io_task_cancel(cluster->io, &cluster->turn);
    free(cluster);
}

struct proposer *cluster_proposer(struct cluster *cluster) {
    return cluster->proposer;
}

struct store *cluster_store(struct cluster *cluster) {
    return cluster->store;
}

const struct broker *cluster_broker(const struct cluster *cluster) {
    return cluster->broker;
}
