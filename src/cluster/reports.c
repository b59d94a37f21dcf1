/* What each node tells the others of itself at every tick, and what comes of it: alarms, the
 * renewal of leases, the log clock, a check for divergence, and the status that operators see. */
#include "parts.h"
#include "warren/broker_view.h"

#include <stdio.h>

#define BUSY_SAMPLE_MS 200
#define IDLE_SAMPLE_MS 1000
#define IDLE_SAMPLES_BEFORE_RELEASE 4
#define SNAPSHOT_BYTES_PER_MESSAGE 16 /* A generous guess. */
#define DIVERGENCE_EVERY_MS 10000

static uint64_t memory_max_bytes(const struct cluster *cluster) {
    uint64_t given = cluster->options.memory_max_bytes;
    return given != 0 ? given : cluster->health.resources.memory_total_bytes / 10 * 6;
}

/* Only a snapshot frees disk, so a node without room for its next one could never be drained. */
static uint64_t snapshot_room_bytes(const struct cluster *cluster) {
    struct totals_view totals = broker_view_cluster(cluster->broker).totals;
    uint64_t messages = totals.messages_ready + totals.messages_unacked + totals.messages_delayed;
    return max_u64(store_stats(cluster->store)->snapshot_bytes,
                   messages * SNAPSHOT_BYTES_PER_MESSAGE);
}

/* An alarm ends only a twentieth past its limit, so that it does not flap. */
static uint32_t own_alarms(const struct cluster *cluster) {
    const struct health *health = &cluster->health;
    uint64_t disk_min = cluster->options.disk_free_min_bytes + snapshot_room_bytes(cluster);
    uint64_t memory_max = memory_max_bytes(cluster);
    if (health->alarms & ALARM_DISK) disk_min += disk_min / 20;
    if (health->alarms & ALARM_MEMORY) memory_max -= memory_max / 20;
    return (health->resources.disk_free_bytes < disk_min ? ALARM_DISK : 0) |
           (health->resources.memory_used_bytes > memory_max ? ALARM_MEMORY : 0);
}

static void sample(struct cluster *cluster) {
    struct health *health = &cluster->health;
    bool is_idle = health->sampled_index == cluster->applier.index;
    uint64_t now_ms = cluster_awake_ms(cluster);
    if (now_ms - health->sampled_ms < (is_idle ? IDLE_SAMPLE_MS : BUSY_SAMPLE_MS)) return;
    health->idle_samples = is_idle ? health->idle_samples + 1 : 0;
    if (health->idle_samples % IDLE_SAMPLES_BEFORE_RELEASE == IDLE_SAMPLES_BEFORE_RELEASE - 1 ||
        health->alarms & ALARM_MEMORY)
        io_release_memory(cluster->io);
    health->sampled_ms = now_ms;
    health->sampled_index = cluster->applier.index;
    io_resources(cluster->io, cluster->options.data_path, &health->resources);
    health->alarms = own_alarms(cluster);
}

/* Every node stores every message, so one node's shortage blocks the publishers of all. */
static void raise_alarm(struct cluster *cluster) {
    uint32_t node_id = cluster->options.node_id, alarms = cluster->health.alarms;
    FOR_EACH_PEER (peer, cluster) {
        if (alarms != 0 || !peer->has_reported ||
            !configuration_find(&cluster->raft->configuration, peer->raft_id))
            continue;
        node_id = peer->node_id;
        alarms = peer->status.alarms;
    }
    char reason[64] = "";
    if (alarms != 0)
        (void)snprintf(reason, sizeof reason, "low on %s on node %u",
                       alarms & ALARM_DISK ? "disk" : "memory", node_id);
    proposer_set_alarm(cluster->proposer, reason);
}

static Pb__NodeReport own_report(const struct cluster *cluster) {
    const struct io_resources *resources = &cluster->health.resources;
    Pb__NodeReport report = PB__NODE_REPORT__INIT;
    report.applied_index = cluster->applier.index;
    report.digest = broker_digest(cluster->broker);
    report.lease_nonce = proposer_nonce(cluster->proposer);
    report.is_serving = proposer_is_serving(cluster->proposer);
    report.is_unattended = proposer_is_unattended(cluster->proposer);
    report.is_joining = cluster->identity.is_joining;
    report.is_damaged = damage_is_known(cluster);
    report.log_time_ms = cluster->knows_log_time ? cluster_time_ms(cluster) : 0;
    report.pins = (Pb__Pin **)cluster->identity.pin_list;
    report.n_pins = cluster->identity.pin_count;
    report.alarms = cluster->health.alarms;
    report.uptime_ms = cluster->awake_ms - cluster->health.started_ms;
    report.disk_used_bytes = store_stats(cluster->store)->disk_bytes;
    report.disk_free_bytes = resources->disk_free_bytes;
    report.disk_free_min_bytes = cluster->options.disk_free_min_bytes;
    report.memory_used_bytes = resources->memory_used_bytes;
    report.memory_total_bytes = resources->memory_total_bytes;
    report.memory_max_bytes = memory_max_bytes(cluster);
    report.files_open = resources->files_open;
    report.files_max = resources->files_max;
    report.process_id = resources->process_id;
    report.processors = resources->processors;
    return report;
}

static void note_report(struct member_status *status, const Pb__NodeReport *report) {
    status->applied_index = report->applied_index;
    status->digest = report->digest;
    status->is_serving = report->is_serving;
    status->alarms = report->alarms;
    status->uptime_ms = report->uptime_ms;
    status->disk_used_bytes = report->disk_used_bytes;
    status->disk_free_min_bytes = report->disk_free_min_bytes;
    status->memory_max_bytes = report->memory_max_bytes;
    status->resources = (struct io_resources){.disk_free_bytes = report->disk_free_bytes,
                                              .memory_used_bytes = report->memory_used_bytes,
                                              .memory_total_bytes = report->memory_total_bytes,
                                              .files_open = report->files_open,
                                              .files_max = report->files_max,
                                              .process_id = report->process_id,
                                              .processors = report->processors};
}

void reports_send(struct peer *peer) {
    Pb__NodeReport report = own_report(peer->cluster);
    struct peer *leader = peers_linked(peer->cluster, peer->cluster->leader_id);
    if (peer->is_joining && leader != NULL) {
        report.leader_node_id = leader->node_id;
        report.leader_address = leader->address;
    }
    link_send(peer->link, PEER_MESSAGE(REPORT, report, &report), NO_TAIL);
}

void reports_send_to_all(struct cluster *cluster) {
    FOR_EACH_PEER (peer, cluster)
        if (peer->link != NULL) reports_send(peer);
}

void reports_tick(struct cluster *cluster) {
    sample(cluster);
    raise_alarm(cluster);
    reports_send_to_all(cluster);
}

static void compare_digests(const struct peer *peer, const Pb__NodeReport *report) {
    struct cluster *cluster = peer->cluster;
    uint64_t index = report->applied_index;
    if (index == 0 || cluster->applier.recent[index % RECENT_DIGESTS].index != index) return;
    if (cluster->applier.recent[index % RECENT_DIGESTS].digest == report->digest) return;
    if (log_is_due(&cluster->health.next_divergence_ms, cluster_awake_ms(cluster),
                   DIVERGENCE_EVERY_MS))
        log_error("this node's state differs from node %u's at log index %" PRIu64
                  "; take a backup, then replace the node that differs from the others",
                  peer->node_id, index);
}

/* A node that has started again reports another nonce, so it does not keep its old lease alive. */
static void renew_lease(struct peer *peer, uint64_t nonce) {
    struct cluster *cluster = peer->cluster;
    for (size_t i = 0; i < broker_lease_count(cluster->broker); i++) {
        struct lease_view lease = broker_lease_at(cluster->broker, i);
        if (lease.node_id == peer->node_id && lease.is_open && lease.nonce != nonce) return;
    }
    peer->lease_heard_ms = cluster_awake_ms(cluster);
}

static uint64_t entries_behind(const struct cluster *cluster, uint64_t applied_index) {
    uint64_t commit_index = raft_commit_index(cluster->raft);
    return commit_index - min_u64(commit_index, applied_index);
}

/* After a start any peer's word beats our wall clock, as we may lead before we hear a leader. */
static void follow_log_time(const struct peer *peer, uint64_t reported_ms) {
    struct cluster *cluster = peer->cluster;
    bool is_from_leader = peer->raft_id == consensus_leader(cluster);
    if (cluster->knows_log_time && !is_from_leader) return;
    /* Less the millisecond that rounding may add, so that no timer fires early if we lead next. */
    uint64_t time_ms = reported_ms - 1, term = raft_current_term(cluster->raft);
    /* A report can be seconds late. So a leader sets our time back only once, and from then on a
     * millisecond a tick, which is more than two clocks drift. */
    if (is_from_leader && cluster->log_time_term == term) {
        bool may_set_back =
            log_is_due(&cluster->next_set_back_ms, cluster_awake_ms(cluster), TICK_MS);
        time_ms = max_u64(time_ms, cluster_time_ms(cluster) - may_set_back);
    }
    if (is_from_leader) cluster->log_time_term = term;
    cluster_set_time_ms(cluster, time_ms);
}

void reports_receive(struct peer *peer, const Pb__NodeReport *report) {
    struct cluster *cluster = peer->cluster;
    if (cluster->identity.cluster_id != 0 &&
        !handshake_share_pins(cluster, report->pins, report->n_pins))
        return;
    if (report->is_joining || !peer->has_reported) cluster_wake(cluster);
    note_report(&peer->status, report);
    peer->status.lag_entries = entries_behind(cluster, report->applied_index);
    peer->has_reported = true;
    peer->is_unattended = report->is_unattended;
    peer->is_joining = report->is_joining;
    peer->is_damaged = report->is_damaged;
    renew_lease(peer, report->lease_nonce);
    compare_digests(peer, report);
    if (cluster->identity.is_joining)
        peers_meet(cluster, report->leader_node_id, report->leader_address);
    if (report->log_time_ms != 0) follow_log_time(peer, report->log_time_ms);
}

/* ---- Status ---- */

static void describe_self(const struct cluster *cluster, struct member_status *member) {
    const struct cluster_options *options = &cluster->options;
    Pb__NodeReport report = own_report(cluster);
    note_report(member, &report);
    member->is_reachable = true;
    (void)snprintf(member->address, ADDRESS_BYTES, "%s", peers_own_address(cluster));
    (void)snprintf(member->amqp_address, ADDRESS_BYTES, "%s",
                   options->amqp_address ? options->amqp_address : "");
    (void)snprintf(member->http_address, ADDRESS_BYTES, "%s",
                   options->http_address ? options->http_address : "");
    (void)snprintf(member->version, sizeof member->version, "%s", WARREN_VERSION);
}

static void describe(const struct cluster *cluster, const struct raft_server *server,
                     struct member_status *member) {
    const struct peer *peer = peers_find(cluster, node_id_of(server->id));
    if (server->id == cluster->raft->id) {
        describe_self(cluster, member);
    } else if (peer != NULL && peer->raft_id == server->id) {
        *member = peer->status;
        member->is_reachable = peer->link != NULL;
        member->is_serving &= member->is_reachable;
    } else {
        (void)snprintf(member->address, ADDRESS_BYTES, "%s", server_address(server));
    }
    member->node_id = node_id_of(server->id);
    member->is_voter = server->role == RAFT_VOTER;
    /* A linked peer's lag was taken when it reported, as the log has moved on since. */
    if (peers_linked(cluster, server->id) == NULL)
        member->lag_entries = entries_behind(cluster, member->applied_index);
}

static void judge_safe_to_stop(struct cluster_status *status, size_t voter_count) {
    size_t healthy = 0;
    for (size_t i = 0; i < status->member_count; i++)
        healthy += status->members[i].is_voter && status->members[i].is_serving;
    for (size_t i = 0; i < status->member_count; i++) {
        struct member_status *member = &status->members[i];
        member->is_safe_to_stop =
            healthy - (member->is_voter && member->is_serving) > voter_count / 2;
    }
}

void cluster_status(const struct cluster *cluster, struct cluster_status *status) {
    struct raft *raft = cluster->raft;
    *status = (struct cluster_status){
        .node_id = cluster->options.node_id,
        .leader_id = node_id_of(consensus_leader(cluster)),
        .role = cluster->identity.is_joining ? "joining" : raft_state_name(raft->state),
        /* Founders work their id out from their node ids, so many clusters have the same. */
        .cluster_id = cluster->identity.cluster_id ^ broker_first_nonce(cluster->broker),
        .term = raft_current_term(raft),
        .last_index = raft_last_index(raft),
        .commit_index = raft_commit_index(raft),
        .applied_index = cluster->applier.index,
        .snapshot_index = store_snapshot_head(cluster->store).index,
        .digest = broker_digest(cluster->broker),
        .elections = cluster->elections,
        .commit_us = cluster->commit_us,
        .member_count = raft->configuration.n};
    for (size_t i = 0; i < status->member_count; i++)
        describe(cluster, &raft->configuration.servers[i], &status->members[i]);
    judge_safe_to_stop(status, configuration_voter_count(&raft->configuration));
}
