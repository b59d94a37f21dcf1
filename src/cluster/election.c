/* When a follower or candidate campaigns: at Raft's own timeout, or within milliseconds when the
 * leader's link closes, as it does when its process dies. A campaign starts with a pre-vote, so one
 * broken link deposes nobody. */
#include "parts.h"

#define FAST_TRIES 5
#define FAST_DELAY_MS 10
#define FAST_STAGGER_MS 20
#define FAST_RETRY_MS 50
#define AFTER_VOTE_MS 100

/* Voters campaign in the order of their ids, so that they do not split the vote. */
static unsigned own_rank(const struct cluster *cluster) {
    const struct raft_configuration *members = &cluster->raft->configuration;
    unsigned rank = 0;
    for (unsigned i = 0; i < members->n; i++) {
        const struct raft_server *server = &members->servers[i];
        rank += server->role == RAFT_VOTER && server->id != consensus_leader(cluster) &&
                node_id_of(server->id) < cluster->options.node_id;
    }
    return rank;
}

void election_on_leader_closed(struct cluster *cluster) {
    cluster->guarded.leader_link_closed = true;
    cluster->election.tries_left = FAST_TRIES;
    io_timer_start(cluster->election.timer, FAST_DELAY_MS + FAST_STAGGER_MS * own_rank(cluster));
}

static bool is_hurrying(const struct cluster *cluster) {
    return cluster->election.tries_left > 0 && cluster->guarded.leader_link_closed &&
           cluster->raft->state != RAFT_LEADER;
}

static void step_timeout(struct cluster *cluster) {
    consensus_step(cluster, &(struct raft_event){.type = RAFT_TIMEOUT}, NULL);
}

/* Returns the time until the next try. */
static uint64_t campaign_early(struct cluster *cluster) {
    struct election *election = &cluster->election;
    uint64_t since_vote_ms = cluster_awake_ms(cluster) - election->voted_ms;
    /* Those who voted together would otherwise campaign together. */
    uint64_t wait_ms = AFTER_VOTE_MS + FAST_STAGGER_MS * own_rank(cluster);
    if (since_vote_ms < wait_ms) return wait_ms - since_vote_ms;
    if (cluster->raft->last_stored < raft_last_index(cluster->raft)) return 2;
    election->tries_left--;
    raft_set_election_timeout(cluster->raft, 1); /* 0 would divide by zero. */
    step_timeout(cluster);
    raft_set_election_timeout(cluster->raft, ELECTION_TIMEOUT_MS);
    return FAST_RETRY_MS + random_id(cluster->io) % FAST_RETRY_MS;
}

void election_on_timer(void *context) {
    struct cluster *cluster = context;
    if (cluster->has_ended || cluster->stop_by_ms != 0) return;
    if (is_hurrying(cluster)) {
        io_timer_start(cluster->election.timer, campaign_early(cluster));
        return;
    }
    cluster->election.tries_left = 0;
    if (cluster->raft->state == RAFT_LEADER) return;
    if (cluster_awake_ms(cluster) >= raft_timeout(cluster->raft)) step_timeout(cluster);
    election_arm(cluster);
}

/* Each AppendEntries moves the deadline on. The timer is not moved with it: it fires early, finds
 * nothing due, and is set again. */
void election_arm(struct cluster *cluster) {
    if (cluster->raft->state == RAFT_LEADER || io_timer_is_running(cluster->election.timer)) return;
    uint64_t now_ms = cluster_awake_ms(cluster), due_ms = raft_timeout(cluster->raft);
    uint64_t delay_ms = due_ms > now_ms ? due_ms - now_ms : 1;
    io_timer_start(cluster->election.timer, min_u64(delay_ms, ELECTION_TIMEOUT_MS));
}
