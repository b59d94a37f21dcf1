/* Who is in the cluster. The leader changes one member at a time. A node that knows the secret and
 * asks to join is added as a standby and promoted once it has caught up; if an earlier incarnation
 * of it is still a member, that one is removed first. */
#include "parts.h"

/* A standby is promoted when it has all but this much of the log. */
#define CAUGHT_UP_BYTES (16 * MIB)

static void submit_change(struct cluster *cluster, struct raft_configuration members) {
    struct log_entry *entry = log_entry_create();
    entry->type = RAFT_CHANGE;
    configuration_encode(&entry->content, &members);
    raft_configuration_close(&members);
    leader_submit(cluster, entry);
}

static void remove_member(struct cluster *cluster, uint64_t raft_id, const char *why) {
    log_info("removing node %u from the cluster, %s", node_id_of(raft_id), why);
    submit_change(cluster, configuration_without(&cluster->raft->configuration, raft_id));
}

static bool has_caught_up(const struct cluster *cluster, const struct peer *peer) {
    uint64_t match_index = consensus_match_index(cluster, peer->raft_id);
    return match_index >= cluster->applier.members_index &&
           match_index + 1 >= store_index_within(cluster->store, CAUGHT_UP_BYTES);
}

/* True if it submitted a change. */
static bool admit(struct cluster *cluster, const struct peer *peer) {
    const struct raft_configuration *current = &cluster->raft->configuration;
    const struct raft_server *server = configuration_find_node(current, peer->node_id);
    if (server != NULL && server->id != peer->raft_id) {
        remove_member(cluster, server->id, "as it has come back without its data");
        return true;
    }
    if (server == NULL ? current->n == CLUSTER_NODES_MAX
                       : server->role == RAFT_VOTER || !has_caught_up(cluster, peer))
        return false;

    struct raft_configuration members = configuration_copy(current);
    if (server == NULL) {
        log_info("adding node %u, which gets a vote once it has caught up", peer->node_id);
        configuration_add(&members, peer->raft_id, peer->status.address, RAFT_STANDBY);
    } else {
        log_info("node %u has caught up: making it a voter", peer->node_id);
        configuration_find(&members, peer->raft_id)->role = RAFT_VOTER;
    }
    submit_change(cluster, members);
    return true;
}

static bool carry_out_removal(struct cluster *cluster) {
    const struct raft_server *server =
        configuration_find(&cluster->raft->configuration, cluster->leader.removing_id);
    cluster->leader.removing_id = 0;
    if (server == NULL) return false;
    /* A leader that removed itself could share its term with another. The request comes again. */
    if (server->id == cluster->raft->id)
        leader_hand_over(cluster, 0);
    else
        remove_member(cluster, server->id, "as an operator asked");
    return true;
}

/* Raft does not tell a node that it was removed, or that it has lost entries. */
void membership_dismiss(struct peer *peer, bool has_forgotten) {
    struct cluster *cluster = peer->cluster;
    if (!log_is_due(&peer->next_dismissal_ms, cluster_awake_ms(cluster), TICK_MS)) return;
    Pb__Dismissal dismissal = PB__DISMISSAL__INIT;
    dismissal.term = raft_current_term(cluster->raft);
    dismissal.has_forgotten = has_forgotten;
    link_send(peer->link, PEER_MESSAGE(DISMISSAL, dismissal, &dismissal), NO_TAIL);
}

void membership_run(struct cluster *cluster) {
    const struct raft *raft = cluster->raft;
    if (!leader_is_open(cluster) || raft->configuration_uncommitted_index != 0) return;
    if (cluster->leader.removing_id != 0 && carry_out_removal(cluster)) return;
    FOR_EACH_PEER (peer, cluster) {
        if (peer->link == NULL || !peer->has_reported) continue;
        if (peer->is_joining && admit(cluster, peer)) return;
        if (!peer->is_joining && !configuration_find(&raft->configuration, peer->raft_id))
            membership_dismiss(peer, false);
    }
}

void membership_on_request(struct cluster *cluster, const Pb__MemberRequest *request) {
    if (cluster->leader.term == 0) return;
    const struct raft_server *successor =
        configuration_find_node(&cluster->raft->configuration, request->lead);
    if (successor != NULL && successor->role == RAFT_VOTER && successor->id != cluster->raft->id)
        leader_hand_over(cluster, successor->id);
    if (request->remove != 0) cluster->leader.removing_id = request->remove;
    cluster_wake(cluster);
}

/* ---- An operator's requests, on any node ---- */

static bool ask_leader(struct cluster *cluster, Pb__MemberRequest *request,
                       struct problem *problem) {
    const struct peer *leader = peers_linked(cluster, cluster->leader_id);
    if (cluster->leader.term != 0)
        membership_on_request(cluster, request);
    else if (leader != NULL)
        link_send(leader->link, PEER_MESSAGE(MEMBER_REQUEST, member_request, request), NO_TAIL);
    else
        return problem_set(problem, "the cluster has no leader; start a majority of its nodes");
    return true;
}

bool cluster_remove_node(struct cluster *cluster, uint32_t node_id, struct problem *problem) {
    const struct raft_configuration *members = &cluster->raft->configuration;
    const struct raft_server *server = configuration_find_node(members, node_id);
    if (server == NULL)
        return problem_set(problem, "node %u is not a member of the cluster", node_id);
    size_t voters = configuration_voter_count(members) - (server->role == RAFT_VOTER);
    size_t reachable = peers_reachable_voters(cluster, node_id);
    if (voters == 0) return problem_set(problem, "node %u is the only voter", node_id);
    if (reachable <= voters / 2)
        return problem_set(problem,
                           "without node %u only %zu of %zu voters would be up, which is no "
                           "majority; start or remove the stopped ones first",
                           node_id, reachable, voters);
    Pb__MemberRequest request = PB__MEMBER_REQUEST__INIT;
    request.remove = server->id;
    return ask_leader(cluster, &request, problem);
}

bool cluster_transfer_leadership(struct cluster *cluster, uint32_t node_id,
                                 struct problem *problem) {
    const struct raft_server *server =
        configuration_find_node(&cluster->raft->configuration, node_id);
    if (server == NULL)
        return problem_set(problem, "node %u is not a member of the cluster", node_id);
    if (server->role != RAFT_VOTER)
        return problem_set(problem, "node %u is still catching up", node_id);
    if (server->id != cluster->raft->id && peers_linked(cluster, server->id) == NULL)
        return problem_set(problem, "node %u cannot be reached", node_id);
    Pb__MemberRequest request = PB__MEMBER_REQUEST__INIT;
    request.lead = node_id;
    return ask_leader(cluster, &request, problem);
}
