/* Between libraft's messages and ours. */
#include "parts.h"
#include "warren/entry.h"

/* The versions that libraft 0.22.1 gives its messages. Our wire version stands for them. */
#define RAFT_MESSAGE_VERSION 2

static void send_append_result(struct link *link, const struct raft_append_entries_result *from) {
    Pb__AppendResult to = PB__APPEND_RESULT__INIT;
    to.term = from->term;
    to.rejected = from->rejected;
    to.last_index = from->last_log_index;
    link_send(link, PEER_MESSAGE(APPEND_RESULT, append_result, &to), NO_TAIL);
}

static void send_request_vote(struct link *link, const struct raft_request_vote *from) {
    Pb__RequestVote to = PB__REQUEST_VOTE__INIT;
    to.term = from->term;
    to.last_index = from->last_log_index;
    to.last_term = from->last_log_term;
    to.disrupt_leader = from->disrupt_leader;
    to.pre_vote = from->pre_vote;
    link_send(link, PEER_MESSAGE(REQUEST_VOTE, request_vote, &to), NO_TAIL);
}

static void send_vote_result(struct peer *peer, const struct raft_request_vote_result *from) {
    Pb__VoteResult to = PB__VOTE_RESULT__INIT;
    to.term = from->term;
    to.granted = from->vote_granted;
    to.pre_vote = from->pre_vote;
    link_send(peer->link, PEER_MESSAGE(VOTE_RESULT, vote_result, &to), NO_TAIL);
    if (to.granted) peer->cluster->election.voted_ms = cluster_awake_ms(peer->cluster);
}

static void send_timeout_now(struct link *link, const struct raft_timeout_now *from) {
    Pb__TimeoutNow to = PB__TIMEOUT_NOW__INIT;
    to.term = from->term;
    to.last_index = from->last_log_index;
    to.last_term = from->last_log_term;
    link_send(link, PEER_MESSAGE(TIMEOUT_NOW, timeout_now, &to), NO_TAIL);
}

void messages_send(struct cluster *cluster, const struct raft_message *message, bool is_tick) {
    struct peer *peer = peers_linked(cluster, message->server_id);
    if (peer == NULL) return;
    switch (message->type) {
    case RAFT_APPEND_ENTRIES: replication_offer(peer, &message->append_entries, is_tick); break;
    case RAFT_APPEND_ENTRIES_RESULT:
        send_append_result(peer->link, &message->append_entries_result);
        break;
    case RAFT_REQUEST_VOTE: send_request_vote(peer->link, &message->request_vote); break;
    case RAFT_REQUEST_VOTE_RESULT: send_vote_result(peer, &message->request_vote_result); break;
    case RAFT_INSTALL_SNAPSHOT: stream_start(peer); break;
    case RAFT_TIMEOUT_NOW: send_timeout_now(peer->link, &message->timeout_now); break;
    }
}

static void step(struct peer *peer, struct raft_message message, struct log_entry *entry) {
    message.server_id = peer->raft_id;
    message.server_address = "";
    struct raft_event event = {.type = RAFT_RECEIVE, .receive.message = &message};
    consensus_step(peer->cluster, &event, entry);
}

static bool is_valid_entry(uint32_t type, const struct log_entry *entry) {
    if (entry == NULL || type < RAFT_COMMAND || type > RAFT_CHANGE) return false;
    if (type != RAFT_CHANGE) return true;
    struct raft_configuration members;
    bool is_valid = configuration_decode(buffer_bytes(&entry->content), &members);
    raft_configuration_close(&members);
    return is_valid;
}

/* libraft aborts or corrupts its state on a second leader in its own term. */
static bool may_lead(const struct peer *peer, uint64_t term) {
    const struct raft *raft = peer->cluster->raft;
    return term != 0 && (raft->state != RAFT_LEADER || term != raft->current_term);
}

static void on_append_entry(struct peer *peer, const Pb__AppendEntry *from,
                            struct log_entry *entry) {
    struct raft_entry described = {0};
    if (!may_lead(peer, from->term)) return;
    if (from->entry_type != 0) {
        if (from->entry_term == 0 || !is_valid_entry(from->entry_type, entry)) return;
        described.term = entry->term = from->entry_term;
        described.type = entry->type = (uint8_t)from->entry_type;
        described.buf = (struct raft_buffer){entry->content.data, entry->content.size};
    }
    step(peer,
         (struct raft_message){.type = RAFT_APPEND_ENTRIES,
                               .append_entries = {.term = from->term,
                                                  .prev_log_index = from->previous_index,
                                                  .prev_log_term = from->previous_term,
                                                  .leader_commit = from->commit_index,
                                                  .entries = &described,
                                                  .n_entries = from->entry_type != 0}},
         entry);
}

/* It is an AppendEntries without entries, to which the leader wants no reply. */
static void on_commit_notice(struct peer *peer, const Pb__CommitNotice *from) {
    if (!may_lead(peer, from->term)) return;
    struct raft_message message = {.type = RAFT_APPEND_ENTRIES,
                                   .server_id = peer->raft_id,
                                   .server_address = "",
                                   .append_entries = {.term = from->term,
                                                      .prev_log_index = from->index,
                                                      .prev_log_term = from->index_term,
                                                      .leader_commit = from->index}};
    struct raft_event event = {.type = RAFT_RECEIVE, .receive.message = &message};
    consensus_step_unanswered(peer->cluster, &event);
}

/* A link keeps its order, so no rejection is older than an acknowledgement that came before it.
 * libraft never lowers a match index, and would leave such a follower behind for the whole term. */
static bool has_forgotten(const struct peer *peer, const Pb__AppendResult *from) {
    return from->rejected != 0 && from->term == raft_current_term(peer->cluster->raft) &&
           from->last_index < consensus_match_index(peer->cluster, peer->raft_id);
}

static void on_append_result(struct peer *peer, const Pb__AppendResult *from) {
    if (has_forgotten(peer, from)) membership_dismiss(peer, true);
    if (from->rejected != 0) replication_reset(peer);
    step(peer,
         (struct raft_message){.type = RAFT_APPEND_ENTRIES_RESULT,
                               .append_entries_result = {.version = RAFT_MESSAGE_VERSION,
                                                         .term = from->term,
                                                         .rejected = from->rejected,
                                                         .last_log_index = from->last_index}},
         NULL);
    replication_pump(peer);
}

static void on_request_vote(struct peer *peer, const Pb__RequestVote *from) {
    step(peer,
         (struct raft_message){.type = RAFT_REQUEST_VOTE,
                               .request_vote = {.version = RAFT_MESSAGE_VERSION,
                                                .term = from->term,
                                                .candidate_id = peer->raft_id,
                                                .last_log_index = from->last_index,
                                                .last_log_term = from->last_term,
                                                .disrupt_leader = from->disrupt_leader,
                                                .pre_vote = from->pre_vote}},
         NULL);
}

static void on_vote_result(struct peer *peer, const Pb__VoteResult *from) {
    step(peer,
         (struct raft_message){.type = RAFT_REQUEST_VOTE_RESULT,
                               .request_vote_result = {.version = RAFT_MESSAGE_VERSION,
                                                       .term = from->term,
                                                       .vote_granted = from->granted,
                                                       .pre_vote = from->pre_vote}},
         NULL);
}

static void on_timeout_now(struct peer *peer, const Pb__TimeoutNow *from) {
    step(peer,
         (struct raft_message){.type = RAFT_TIMEOUT_NOW,
                               .timeout_now = {.term = from->term,
                                               .last_log_index = from->last_index,
                                               .last_log_term = from->last_term}},
         NULL);
}

/* One sent for another term is dropped: its sender will learn of the new term and send it again. */
static void on_forward(struct peer *peer, const Pb__Forward *forward, struct log_entry *entry) {
    struct cluster *cluster = peer->cluster;
    peer->is_unattended = false;
    if (entry == NULL || entry->content.size < ENTRY_HEAD_BYTES) return;
    if (cluster->leader.term != 0 && forward->term == cluster->leader.term)
        leader_accept(cluster, entry);
}

/* A leader that has been deposed may not know of a later member, whose term is then higher. */
static void on_dismissal(struct cluster *cluster, const Pb__Dismissal *dismissal) {
    if (dismissal->term < raft_current_term(cluster->raft)) return;
    if (dismissal->has_forgotten)
        damage_note(cluster,
                    "the log lacks entries that this node had synced, so its disk has lost "
                    "writes or its data directory is an older copy");
    else if (!cluster->identity.is_joining)
        cluster_fail_as(cluster, CLUSTER_UNWANTED,
                        "this node was removed from the cluster; to add it again, delete %s and "
                        "start it with --join",
                        cluster->options.data_path);
}

void messages_receive(struct peer *peer, const Pb__PeerMessage *message, struct log_entry *tail) {
    struct cluster *cluster = peer->cluster;
    if (cluster->has_ended) return;
    switch (message->kind_case) {
    case PB__PEER_MESSAGE__KIND_APPEND_ENTRY:
        on_append_entry(peer, message->append_entry, tail);
        break;
    case PB__PEER_MESSAGE__KIND_APPEND_RESULT:
        on_append_result(peer, message->append_result);
        break;
    case PB__PEER_MESSAGE__KIND_COMMIT_NOTICE:
        on_commit_notice(peer, message->commit_notice);
        break;
    case PB__PEER_MESSAGE__KIND_FORWARD: on_forward(peer, message->forward, tail); break;
    case PB__PEER_MESSAGE__KIND_REPORT: reports_receive(peer, message->report); break;
    case PB__PEER_MESSAGE__KIND_REQUEST_VOTE: on_request_vote(peer, message->request_vote); break;
    case PB__PEER_MESSAGE__KIND_VOTE_RESULT: on_vote_result(peer, message->vote_result); break;
    case PB__PEER_MESSAGE__KIND_TIMEOUT_NOW: on_timeout_now(peer, message->timeout_now); break;
    case PB__PEER_MESSAGE__KIND_MEMBER_REQUEST:
        membership_on_request(cluster, message->member_request);
        break;
    case PB__PEER_MESSAGE__KIND_DISMISSAL: on_dismissal(cluster, message->dismissal); break;
    default: break; /* From a later release, which must not depend on our understanding it. */
    }
}
