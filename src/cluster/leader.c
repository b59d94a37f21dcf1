/* The leader's gate to the log: it stamps and submits batches in the order they come, and holds
 * them while it is new, handing over, or ahead of its own disk. */
#include "parts.h"

#define UNPERSISTED_BYTES_MAX (64 * MIB)
#define HAND_OVER_MS 500
#define BLOCKED_MS_MAX 1000

struct waiting_entry {
    struct log_entry *entry;
    struct waiting_entry *prev, *next;
};

void leader_accept(struct cluster *cluster, struct log_entry *entry) {
    struct waiting_entry *waiting = NEW(struct waiting_entry);
    if (entry->term == 0) {
        waiting->entry = log_entry_retain(entry);
    } else { /* An earlier term submitted it, and what is in the log must not be stamped again. */
        waiting->entry = log_entry_create();
        buffer_add(&waiting->entry->content, buffer_bytes(&entry->content));
    }
    DL_APPEND(cluster->leader.waiting, waiting);
    cluster_wake(cluster);
}

static struct log_entry *take_waiting(struct leader *leader) {
    struct waiting_entry *waiting = leader->waiting;
    struct log_entry *entry = waiting->entry;
    DL_DELETE(leader->waiting, waiting);
    free(waiting);
    return entry;
}

/* The rules move on only when every member is known to have the newer ones. */
static uint32_t agreed_rules_version(const struct cluster *cluster) {
    uint64_t current = max_u64(broker_stamp(cluster->broker).rules_version, 1);
    uint64_t known_to_all = BROKER_RULES_VERSION;
    const struct raft_configuration *members = &cluster->raft->configuration;
    for (unsigned i = 0; i < members->n && known_to_all > current; i++) {
        if (members->servers[i].id == cluster->raft->id) continue;
        const struct peer *peer = peers_linked(cluster, members->servers[i].id);
        known_to_all = min_u64(known_to_all, peer != NULL ? peer->rules_version : 0);
    }
    return (uint32_t)max_u64(current, known_to_all);
}

static bool waits_for_own_disk(const struct cluster *cluster) {
    return store_unpersisted_bytes(cluster->store) >= UNPERSISTED_BYTES_MAX;
}

bool leader_is_open(const struct cluster *cluster) {
    const struct leader *leader = &cluster->leader;
    const struct raft *raft = cluster->raft;
    return leader->is_ready && !cluster->has_ended && raft->state == RAFT_LEADER &&
           raft->current_term == leader->term && leader->successor == 0 &&
           raft->leader_state.transferee == 0 && !waits_for_own_disk(cluster);
}

uint64_t leader_submit(struct cluster *cluster, struct log_entry *entry) {
    if (entry->type != RAFT_CHANGE) {
        cluster->leader.stamped_ms = cluster_time_ms(cluster);
        entry->type = RAFT_COMMAND;
        entry_set_stamp(entry->content.data,
                        (struct entry_stamp){cluster->leader.stamped_ms, io_wall_ms(cluster->io),
                                             agreed_rules_version(cluster)});
    }
    /* Batches are sent again only in a new term, so one that was dropped here would be lost. */
    ASSERT(consensus_submit(cluster, entry));
    log_entry_release(entry);
    return raft_last_index(cluster->raft);
}

/* libraft adds a barrier only behind uncommitted entries. Ours also tells us when the broker has
 * everything of earlier terms, which the clock, the chores and membership changes all rely on. */
static void take_office(struct cluster *cluster) {
    struct log_entry *barrier = log_entry_create();
    barrier->type = RAFT_BARRIER;
    buffer_add_uint(&barrier->content, 0, 8);
    ASSERT(consensus_submit(cluster, barrier));
    log_entry_release(barrier);
    cluster->leader = (struct leader){.term = raft_current_term(cluster->raft),
                                      .since_ms = cluster_awake_ms(cluster),
                                      .barrier_index = raft_last_index(cluster->raft)};
}

/* Log time carries on from the last leader's. Only if no peer has told it since this process
 * started does the wall clock say how long the cluster was down. */
static void resume_clock(struct cluster *cluster) {
    uint64_t last_ms = broker_stamp(cluster->broker).time_ms;
    cluster_set_time_ms(cluster, max_u64(cluster_time_ms(cluster), last_ms));
    cluster->leader.is_ready = true;
    reports_send_to_all(cluster); /* So that no node serves without knowing the log time. */
}

static uint64_t best_successor(const struct cluster *cluster, bool must_be_sound) {
    uint64_t best = 0;
    FOR_EACH_PEER (peer, cluster) {
        if (peer->link == NULL || (must_be_sound && peer->is_damaged) ||
            !configuration_has_voter(&cluster->raft->configuration, peer->raft_id))
            continue;
        if (best == 0 ||
            consensus_match_index(cluster, peer->raft_id) > consensus_match_index(cluster, best))
            best = peer->raft_id;
    }
    return best;
}

void leader_hand_over(struct cluster *cluster, uint64_t successor) {
    struct leader *leader = &cluster->leader;
    if (leader->term == 0 || leader->successor != 0 || raft_transferee(cluster->raft) != 0) return;
    leader->successor = successor != 0 ? successor : best_successor(cluster, false);
    leader->hand_over_by_ms = cluster_awake_ms(cluster) + HAND_OVER_MS;
    if (leader->successor != 0) cluster_wake(cluster);
}

/* libraft sends its TimeoutNow only once, so the successor must have the whole log by then. */
static void go_on_handing_over(struct cluster *cluster) {
    struct leader *leader = &cluster->leader;
    if (consensus_match_index(cluster, leader->successor) == raft_last_index(cluster->raft)) {
        log_info("handing leadership to node %u", node_id_of(leader->successor));
        struct raft_event event = {.type = RAFT_TRANSFER, .transfer.server_id = leader->successor};
        consensus_step(cluster, &event, NULL);
    } else if (cluster_awake_ms(cluster) < leader->hand_over_by_ms) {
        return;
    }
    leader->successor = 0;
}

/* A hung disk would stop the whole cluster, and a damaged one cannot bring a follower up to date.
 * Handing over holds up every client, so it is tried only with a successor that is close behind. */
void leader_tick(struct cluster *cluster) {
    struct leader *leader = &cluster->leader;
    if (leader->term == 0) return;
    uint64_t now_ms = cluster_awake_ms(cluster), persisted = store_persisted_index(cluster->store);
    if (!waits_for_own_disk(cluster) || persisted != leader->persisted_index)
        leader->unblocked_ms = now_ms;
    leader->persisted_index = persisted;
    if (now_ms - leader->unblocked_ms < BLOCKED_MS_MAX && !damage_is_known(cluster)) return;
    uint64_t successor = best_successor(cluster, true);
    if (successor != 0 &&
        consensus_match_index(cluster, successor) >= raft_commit_index(cluster->raft))
        leader_hand_over(cluster, successor);
}

void leader_resign(struct cluster *cluster) {
    while (cluster->leader.waiting != NULL) log_entry_release(take_waiting(&cluster->leader));
    io_timer_stop(cluster->chore_timer);
    parked_stop(cluster);
    FOR_EACH_PEER (peer, cluster) {
        stream_stop(peer);
        peer->streamed_index = 0;
    }
    cluster->leader = (struct leader){0};
}

void leader_follow_role(struct cluster *cluster) {
    bool leads = cluster->raft->state == RAFT_LEADER;
    if (cluster->leader.term == (leads ? raft_current_term(cluster->raft) : 0)) return;
    leader_resign(cluster);
    if (leads) take_office(cluster);
}

void leader_run(struct cluster *cluster) {
    struct leader *leader = &cluster->leader;
    if (leader->successor != 0) go_on_handing_over(cluster);
    if (leader->term == 0 || cluster->applier.index < leader->barrier_index) return;
    if (!leader->is_ready) resume_clock(cluster);
    while (leader->waiting != NULL && leader_is_open(cluster))
        leader_submit(cluster, take_waiting(leader));
    chores_run(cluster);
    parked_run(cluster);
    membership_run(cluster);
}
