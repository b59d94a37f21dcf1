#include "guards.h"
#include "configuration.h"

#define INSTALL_RETRY_MS 1000

void guarded_init(struct guarded_raft *guarded, uint64_t id, unsigned seed) {
    struct raft *raft = &guarded->raft;
    ASSERT(raft_init(raft, NULL, NULL, id, "") == 0);
    raft->tracer = NULL; /* Otherwise every step formats traces that nobody reads. */
    raft_seed(raft, seed);
    raft_set_pre_vote(raft, true);
    raft_set_election_timeout(raft, ELECTION_TIMEOUT_MS);
    raft_set_heartbeat_timeout(raft, TICK_MS);
    raft_set_install_snapshot_timeout(raft, INSTALL_RETRY_MS);
    raft_set_capacity_threshold(raft, 0);
    raft_set_max_inflight_entries(raft, 1U << 30);
}

void guarded_deinit(struct guarded_raft *guarded) {
    raft_close(&guarded->raft, NULL);
}

/* Guard 1. The reply to a request of an older term has an uninitialised last_log_index, which the
 * sender, if it leads again by then, would count as an acknowledgement. */
static void blank_stale_replies(struct raft_update *update) {
    for (unsigned i = 0; i < update->messages.n; i++) {
        struct raft_message *reply = &update->messages.batch[i];
        if (reply->type != RAFT_APPEND_ENTRIES_RESULT) continue;
        reply->append_entries_result.rejected = 0;
        reply->append_entries_result.last_log_index = 0;
    }
}

/* Guard 2. libraft takes an entry that it has compacted for a new one and appends it again, and an
 * old message can move its commit index back. */
static void skip_committed(struct guarded_raft *guarded, struct raft_append_entries *request) {
    uint64_t commit_index = raft_commit_index(&guarded->raft);
    if (request->prev_log_index >= commit_index) return;
    request->n_entries = 0;
    request->prev_log_index = commit_index;
    request->prev_log_term = guarded->term_at(guarded->log, commit_index);
}

/* Guard 4. libraft remembers one uncommitted CHANGE, so dropping a second would undo the first too.
 * A leader submits a CHANGE only when the one before is committed, so we may say that it is. */
static void settle_pending_change(struct guarded_raft *guarded,
                                  const struct raft_append_entries *request, raft_time now) {
    struct raft *raft = &guarded->raft;
    uint64_t pending = raft->configuration_uncommitted_index;
    if (request->n_entries == 0 || request->entries[0].type != RAFT_CHANGE) return;
    if (pending == 0 || pending > request->prev_log_index) return;
    if (guarded->term_at(guarded->log, request->prev_log_index) != request->prev_log_term) return;
    struct raft_event event = {
        .time = now,
        .type = RAFT_CONFIGURATION,
        .configuration = {.index = pending, .conf = configuration_copy(&raft->configuration)}};
    struct raft_update update;
    ASSERT(raft_step(raft, &event, &update) == 0 && update.flags == 0);
}

/* Guard 5. A sole voter elects itself without raising its term, so after a crash it could give
 * another entry the index and term of one that a standby already has. */
bool guard_needs_new_term(const struct raft_configuration *latest, uint64_t own_id) {
    return configuration_voter_count(latest) == 1 && configuration_has_voter(latest, own_id);
}

static int step_append(struct guarded_raft *guarded, struct raft_event *event,
                       struct raft_update *update) {
    struct raft_append_entries *request = &event->receive.message->append_entries;
    ASSERT(request->n_entries <= 1);
    bool is_stale = request->term < raft_current_term(&guarded->raft);
    if (!is_stale) {
        guarded->appended_ms = event->time;
        guarded->leader_link_closed = false;
        skip_committed(guarded, request);
        settle_pending_change(guarded, request, event->time);
    }
    /* libraft frees the batch of an entry that it does not take. */
    void *token = request->n_entries > 0 ? raft_malloc(1) : NULL;
    if (token != NULL) request->entries[0].batch = token;
    int status = raft_step(&guarded->raft, event, update);
    if (status == 0 && update_has(update, RAFT_UPDATE_ENTRIES)) raft_free(token);
    if (is_stale) blank_stale_replies(update);
    return status;
}

static int step_install(struct raft *raft, struct raft_event *event, struct raft_update *update) {
    bool is_stale = event->receive.message->install_snapshot.term < raft_current_term(raft);
    int status = raft_step(raft, event, update);
    if (is_stale) blank_stale_replies(update);
    return status;
}

/* Guard 9. The reply to a pre-vote echoes the asker's term. A node with the longest log and a low
 * term would then never learn the real one, and no election would end. */
static void tell_own_term(const struct raft *raft, struct raft_update *update) {
    for (unsigned i = 0; i < update->messages.n; i++) {
        struct raft_message *reply = &update->messages.batch[i];
        if (reply->type != RAFT_REQUEST_VOTE_RESULT || !reply->request_vote_result.pre_vote)
            continue;
        reply->request_vote_result.term =
            max_u64(reply->request_vote_result.term, raft->current_term);
    }
}

/* Guard 12. A follower refuses votes until it campaigns itself, however long its leader is gone. */
static bool has_lost_leader(const struct guarded_raft *guarded, raft_time now) {
    return guarded->raft.state == RAFT_FOLLOWER &&
           (guarded->leader_link_closed || now - guarded->appended_ms >= ELECTION_TIMEOUT_MS);
}

static int step_vote_request(struct guarded_raft *guarded, struct raft_event *event,
                             struct raft_update *update) {
    struct raft *raft = &guarded->raft;
    if (has_lost_leader(guarded, event->time))
        event->receive.message->request_vote.disrupt_leader = true;

    /* Guard 13. A standby that missed its promotion would refuse the vote that is needed. */
    struct raft_server *self = configuration_find(&raft->configuration, raft->id);
    bool is_standby = self != NULL && self->role == RAFT_STANDBY;
    if (is_standby) self->role = RAFT_VOTER;
    int status = raft_step(raft, event, update);
    if (is_standby) self->role = RAFT_STANDBY;

    tell_own_term(raft, update);
    return status;
}

/* Guard 10. A rejection that was overtaken by an acknowledgement would move the leader's next index
 * for that peer below its match index. False if the result must be dropped. */
static bool correct_rejection(const struct raft *raft, struct raft_message *message) {
    struct raft_append_entries_result *result = &message->append_entries_result;
    raft_index match_index;
    if (result->rejected == 0 || result->term != raft->current_term) return true;
    if (raft_match_index(raft, message->server_id, &match_index) != 0) return true;
    result->last_log_index = max_u64(result->last_log_index, match_index);
    return result->rejected > match_index;
}

static int step_message(struct guarded_raft *guarded, struct raft_event *event,
                        struct raft_update *update) {
    struct raft *raft = &guarded->raft;
    switch (event->receive.message->type) {
    case RAFT_APPEND_ENTRIES: return step_append(guarded, event, update);
    case RAFT_INSTALL_SNAPSHOT: return step_install(raft, event, update);
    case RAFT_REQUEST_VOTE: return step_vote_request(guarded, event, update);
    case RAFT_REQUEST_VOTE_RESULT:
        /* Guard 8. A late reply to a pre-vote would raise the term of a follower or leader. */
        if (raft->state != RAFT_CANDIDATE) return 0;
        break;
    case RAFT_APPEND_ENTRIES_RESULT:
        if (!correct_rejection(raft, event->receive.message)) return 0;
        break;
    case RAFT_TIMEOUT_NOW: break;
    }
    return raft_step(raft, event, update);
}

/* Guard 11. A leader stops pipelining to a follower that was silent between two TIMEOUTs, and then
 * sends to it only when a heartbeat is due. So the caller steps TIMEOUT on a steady tick, and a
 * heartbeat is made due at each tick and for an entry that nothing is ahead of. */
static bool must_reach_everyone(struct raft *raft, const struct raft_event *event) {
    if (raft->state != RAFT_LEADER) return false;
    return event->type == RAFT_TIMEOUT ||
           (event->type == RAFT_SUBMIT && raft_commit_index(raft) == raft_last_index(raft));
}

/* Guard 15. A follower that learns of a new term from a candidate goes on naming the old leader. */
static int step_receive(struct guarded_raft *guarded, struct raft_event *event,
                        struct raft_update *update) {
    struct raft *raft = &guarded->raft;
    raft_term term_before = raft->current_term;
    int status = step_message(guarded, event, update);
    enum raft_message_type type = event->receive.message->type;
    bool is_from_leader = type == RAFT_APPEND_ENTRIES || type == RAFT_INSTALL_SNAPSHOT;
    if (raft->state == RAFT_FOLLOWER && raft->current_term != term_before && !is_from_leader)
        raft->follower_state.current_leader.id = 0;
    return status;
}

/* Guard 16. A snapshot may be taken again at the same index, to free disk. If no entry is left to
 * drop by then, libraft divides by zero. */
static bool drops_nothing(const struct raft *raft, const struct raft_event *event) {
    return event->type == RAFT_SNAPSHOT && event->snapshot.metadata.index == raft->trail.offset;
}

int guarded_step(struct guarded_raft *guarded, struct raft_event *event,
                 struct raft_update *update) {
    struct raft *raft = &guarded->raft;
    *update = (struct raft_update){0};
    if (event->type == RAFT_RECEIVE) return step_receive(guarded, event, update);
    if (drops_nothing(raft, event)) {
        raft_configuration_close(&event->snapshot.metadata.configuration);
        return 0;
    }
    if (must_reach_everyone(raft, event)) raft_set_heartbeat_timeout(raft, 0);
    int status = raft_step(raft, event, update);
    raft_set_heartbeat_timeout(raft, TICK_MS);
    return status;
}
