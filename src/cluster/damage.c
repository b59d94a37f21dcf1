/* A running node that has found damage. It serves what is sound until the others can do without it,
 * as it may hold one of only two copies of an entry. Then it gives up its data and its vote, and
 * recovers from them. */
#include "parts.h"

/* For reports to cross, so that two nodes that find damage together do not leave together. */
#define ANNOUNCE_MS (5 * (uint64_t)TICK_MS)

bool damage_is_known(const struct cluster *cluster) {
    return cluster->damage.cause.text[0] != '\0';
}

void damage_note(struct cluster *cluster, const char *cause) {
    if (damage_is_known(cluster)) return;
    problem_set(&cluster->damage.cause, "%s", cause);
    cluster->damage.found_ms = cluster_awake_ms(cluster);
    cluster->damage.applied_index = cluster->applier.index;
    log_error("%s; this node will recover from the others when they form a majority without it, "
              "and otherwise needs `warren restore`",
              cause);
}

/* Damaged nodes go in the order of their ids. One that waits its turn still counts for the
 * majority, but some node must have a sound copy of all that this one had. */
static bool can_be_spared(const struct cluster *cluster) {
    const struct raft_configuration *members = &cluster->raft->configuration;
    size_t sound = 0, waiting = 0;
    FOR_EACH_PEER (peer, cluster) {
        if (!peer->has_reported || !configuration_has_voter(members, peer->raft_id)) continue;
        if (peer->is_damaged && peer->node_id < cluster->options.node_id) return false;
        waiting += peer->is_damaged;
        sound += !peer->is_damaged && peer->status.applied_index >= cluster->damage.applied_index;
    }
    return sound > 0 && sound + waiting > configuration_voter_count(members) / 2;
}

void damage_tick(struct cluster *cluster) {
    if (damage_is_known(cluster) &&
        cluster_awake_ms(cluster) - cluster->damage.found_ms >= ANNOUNCE_MS &&
        can_be_spared(cluster))
        cluster_rejoin(cluster, cluster->damage.cause.text);
}
