#include "api/commands.h"

#define STAGED_CHUNKS_AT_ONCE 4

/* Proposes something, and ends when an effect says so or the lease is lost. */
struct commit_errand {
    struct errand errand;
    struct proposer *proposer;
    struct proposer_watcher watcher;
    void (*propose)(struct commit_errand *commit);
    uint64_t lease; /* Of the first command. Later ones mean nothing under another. */
    bool is_lost;
};

static void end_commit(struct commit_errand *commit) {
    if (commit->errand.ticket == NULL) return;
    proposer_unwatch(commit->proposer, &commit->watcher);
    errand_finish(&commit->errand);
}

static void on_lease_lost(struct proposer_watcher *watcher, const char *reason) {
    (void)reason;
    struct commit_errand *commit = CONTAINER_OF(watcher, struct commit_errand, watcher);
    commit->is_lost = true;
    end_commit(commit);
}

static void start_commit(struct errand *errand) {
    struct commit_errand *commit = CONTAINER_OF(errand, struct commit_errand, errand);
    uint64_t lease = proposer_lease(commit->proposer);
    commit->is_lost = lease == 0 || (commit->lease != 0 && commit->lease != lease);
    if (commit->is_lost) {
        errand_finish(errand);
        return;
    }
    commit->lease = lease;
    proposer_watch(commit->proposer, &commit->watcher);
    commit->propose(commit);
}

static void abandon_commit(struct errand *errand) {
    struct commit_errand *commit = CONTAINER_OF(errand, struct commit_errand, errand);
    proposer_unwatch(commit->proposer, &commit->watcher);
}

static struct commit_errand commit_errand_of(struct call *call) {
    return (struct commit_errand){{start_commit, abandon_commit},
                                  cluster_proposer(call->api->node->cluster),
                                  {.on_lease_lost = on_lease_lost}};
}

static bool await_commit(struct call *call, struct commit_errand *commit,
                         void (*propose)(struct commit_errand *commit)) {
    commit->propose = propose;
    return (bridge_await(call->api->bridge, &commit->errand, COMMIT_TIMEOUT_MS) &&
            !commit->is_lost) ||
           respond_unavailable(call);
}

/* Every member of a command's union is a pointer to a message. */
static void propose(const struct commit_errand *commit, const struct subject *subject,
                    Pb__Command__ActionCase action, void *message) {
    if (proposer_lease(commit->proposer) != commit->lease) return;
    Pb__Empty empty = PB__EMPTY__INIT;
    Pb__Command command = PB__COMMAND__INIT;
    command.subject = subject->id;
    command.action_case = action;
    command.sync = message != NULL ? message : &empty;
    proposer_propose(commit->proposer, &command, PROPOSE_NOW);
}

/* ---- Manage ---- */

struct manage {
    struct commit_errand commit;
    struct subject subject;
    struct call *call;
    struct changes *changes;
    Pb__Manage part;
    struct manage_outcome *outcome;
    bool is_answered; /* To the end, so the broker holds no parts of it. */
};

static void destroy_changes(void *changes) {
    changes_destroy(changes);
}

struct changes *manage_begin(struct call *call) {
    struct changes *changes = changes_create();
    request_defer(call->request, destroy_changes, changes);
    return changes;
}

bool manage_check(struct call *call, const struct changes *changes) {
    const char *problem = json_string_value(json_array_get(changes->problems, 0));
    return problem == NULL || respond_bad_request(call->request, "%s", problem);
}

static void on_managed(struct subject *subject, const struct effect *effect) {
    struct manage *manage = CONTAINER_OF(subject, struct manage, subject);
    if (effect->kind != EFFECT_DONE || manage->commit.errand.ticket == NULL) return;
    const struct effect_done *done = &effect->done;
    struct manage_outcome *outcome = manage->outcome;
    outcome->is_applied = done->is_applied;
    outcome->message_count = done->message_count;
    for (size_t i = 0; i < min_u64(done->result_count, manage->changes->count); i++) {
        outcome->results[i] = done->results[i];
        outcome->results[i].text = arena_copy(&manage->call->request->arena, done->results[i].text);
    }
    manage->is_answered = !manage->part.more;
    end_commit(&manage->commit);
}

static void propose_part(struct commit_errand *commit) {
    struct manage *manage = CONTAINER_OF(commit, struct manage, commit);
    if (manage->subject.id == 0) proposer_add_subject(commit->proposer, &manage->subject);
    propose(commit, &manage->subject, PB__COMMAND__ACTION_MANAGE, &manage->part);
}

static void close_manage(void *context) {
    struct manage *manage = context;
    if (manage->subject.id == 0) return;
    Pb__Manage abandon = PB__MANAGE__INIT;
    abandon.abandon = true;
    if (!manage->is_answered)
        propose(&manage->commit, &manage->subject, PB__COMMAND__ACTION_MANAGE, &abandon);
    proposer_remove_subject(manage->commit.proposer, &manage->subject);
}

/* So that giving a user the password that it has changes nothing. */
static void recall_hashes(void *context) {
    struct manage *manage = context;
    for (struct plain_password *plain = manage->changes->passwords; plain; plain = plain->next) {
        const Pb__User *user =
            broker_user(call_broker(manage->call), bytes_of_field(plain->user->name));
        if (user == NULL) continue;
        plain->user->password_hash = field_of_bytes(
            arena_copy(&manage->changes->arena, bytes_of_field(user->password_hash)));
    }
}

/* A node that is stopping waits for this thread, so it must not sit through a long list. */
static bool hash_passwords(struct manage *manage) {
    struct api *api = manage->call->api;
    bridge_call(api->bridge, recall_hashes, manage);
    bool is_open = true;
    while (is_open && manage->changes->passwords != NULL) {
        pthread_mutex_lock(&api->hashing);
        is_open = bridge_pause(api->bridge, 0);
        if (is_open) changes_hash_next_password(manage->changes);
        pthread_mutex_unlock(&api->hashing);
    }
    return is_open || respond_unavailable(manage->call);
}

static bool send_parts(struct manage *manage) {
    size_t position = 0;
    do {
        changes_next_part(manage->changes, &position, &manage->part);
        if (pb__manage__get_packed_size(&manage->part) > ENTRY_FULL_BYTES - KIB)
            return respond_bad_request(manage->call->request,
                                       "that is too much for one change; ask for less at a time");
        if (!await_commit(manage->call, &manage->commit, propose_part)) return false;
    } while (manage->part.more);
    return true;
}

bool manage_send(struct call *call, struct changes *changes, bool is_dry_run,
                 struct manage_outcome *outcome) {
    *outcome = (struct manage_outcome){
        .results = request_alloc(call->request, (changes->count + 1) * sizeof *outcome->results)};
    struct manage manage = {commit_errand_of(call), {on_managed}, call, changes,
                            PB__MANAGE__INIT,       outcome};
    manage.part.dry_run = is_dry_run;
    manage.part.is_import = changes->is_import;
    if (changes->passwords != NULL && json_array_size(changes->problems) == 0 &&
        !hash_passwords(&manage))
        return false;
    bool is_sent = send_parts(&manage);
    bridge_call(call->api->bridge, close_manage, &manage);
    return is_sent;
}

bool manage_commit(struct call *call, struct changes *changes, struct manage_outcome *outcome) {
    if (!manage_check(call, changes) || !manage_send(call, changes, false, outcome)) return false;
    for (size_t i = 0; i < changes->count; i++)
        if (outcome->results[i].outcome == CHANGE_REFUSED)
            return respond_refusal(call, outcome->results[i].reply, outcome->results[i].text);
    return true;
}

/* ---- Sessions ---- */

struct session {
    struct commit_errand commit;
    struct subject connection, channel;
    struct call *call;

    Pb__Command__ActionCase action; /* Whose answer ends the wait. */
    void *message;
    struct message publish;
    struct bytes unstaged; /* Of its body. */

    struct session_reply reply;
    enum amqp_reply refusal;
    char refusal_text[1024];
    size_t refusal_size;
};

struct message_place place_copy(struct request *request, struct message_place place) {
    struct bytes chunks = {(const uint8_t *)place.chunks, place.chunk_count * sizeof *place.chunks};
    place.chunks = (const void *)arena_copy(&request->arena, chunks).data;
    return place;
}

/* An effect can come while the thread runs, as when a vhost is deleted. Only the loop touches the
 * refusal until a wait has ended with it, and after that it never changes. */
static void on_refused(struct session *session, const struct effect_refused *refused) {
    if (session->refusal_size == 0) {
        session->refusal_size = 1 + min_u64(refused->text.size, sizeof session->refusal_text - 1);
        bytes_store((uint8_t *)session->refusal_text,
                    (struct bytes){refused->text.data, session->refusal_size - 1});
    }
    if (session->commit.errand.ticket == NULL) return;
    session->refusal = refused->reply;
    end_commit(&session->commit);
}

static void on_connection_effect(struct subject *subject, const struct effect *effect) {
    if (effect->kind == EFFECT_REFUSED)
        on_refused(CONTAINER_OF(subject, struct session, connection), &effect->refused);
}

static void on_channel_effect(struct subject *subject, const struct effect *effect) {
    struct session *session = CONTAINER_OF(subject, struct session, channel);
    struct session_reply *reply = &session->reply;
    if (effect->kind == EFFECT_REFUSED)
        on_refused(session, &effect->refused);
    else if (session->commit.errand.ticket != NULL) {
        if (effect->kind == EFFECT_DONE && effect->done.action != (uint32_t)session->action) return;
        if (effect->kind == EFFECT_DONE) reply->message_count = effect->done.message_count;
        if (effect->kind == EFFECT_CONFIRM) reply->is_accepted = effect->confirm.accepted;
        if (effect->kind == EFFECT_RETURN) reply->is_returned = true;
        if (effect->kind == EFFECT_GET_OK) {
            reply->has_message = true;
            reply->delivery = effect->delivery;
            reply->delivery.place = place_copy(session->call->request, effect->delivery.place);
        }
        if (effect->kind != EFFECT_RETURN) end_commit(&session->commit);
    }
}

static void open_channel(struct session *session) {
    struct call *call = session->call;
    proposer_add_subject(session->commit.proposer, &session->connection);
    proposer_add_subject(session->commit.proposer, &session->channel);
    Pb__ConnectionOpen connection = PB__CONNECTION_OPEN__INIT;
    connection.vhost = field_of_bytes(call->vhost);
    connection.user = field_of_bytes(call->user);
    connection.fingerprint = call->fingerprint;
    connection.is_internal = true;
    propose(&session->commit, &session->connection, PB__COMMAND__ACTION_CONNECTION_OPEN,
            &connection);
    Pb__ChannelOpen channel = PB__CHANNEL_OPEN__INIT;
    channel.connection = session->connection.id;
    channel.number = 1;
    propose(&session->commit, &session->channel, PB__COMMAND__ACTION_CHANNEL_OPEN, &channel);
}

/* To wait for commands that have no answer of their own. */
static void propose_sync(struct session *session) {
    session->action = PB__COMMAND__ACTION_SYNC;
    propose(&session->commit, &session->channel, session->action, NULL);
}

static void propose_publish(struct session *session) {
    struct commit_errand *commit = &session->commit;
    struct reader body = reader_of(session->unstaged);
    for (int i = 0; i < STAGED_CHUNKS_AT_ONCE && body.bytes_left > 0; i++)
        proposer_stage(commit->proposer, session->channel.id,
                       reader_bytes(&body, min_u64(body.bytes_left, CHUNK_BYTES_MAX)));
    session->unstaged = (struct bytes){body.next, body.bytes_left};
    if (body.bytes_left > 0)
        propose_sync(session);
    else
        proposer_publish(commit->proposer, session->channel.id, &session->publish);
}

static void propose_on_channel(struct commit_errand *commit) {
    struct session *session = CONTAINER_OF(commit, struct session, commit);
    session->reply = (struct session_reply){0};
    if (session->connection.id == 0) open_channel(session);
    if (session->refusal_size > 0) {
        session->refusal = AMQP_CONNECTION_FORCED;
        end_commit(commit);
    } else if (session->action == PB__COMMAND__ACTION_PUBLISH) {
        propose_publish(session);
    } else {
        propose(commit, &session->channel, session->action, session->message);
        if (session->action == PB__COMMAND__ACTION_SETTLE) propose_sync(session);
    }
}

static void close_on_loop(void *context) {
    struct session *session = context;
    if (session->connection.id == 0) return;
    propose(&session->commit, &session->connection, PB__COMMAND__ACTION_CONNECTION_CLOSE, NULL);
    proposer_remove_subject(session->commit.proposer, &session->channel);
    proposer_remove_subject(session->commit.proposer, &session->connection);
}

static void close_session(void *context) {
    struct session *session = context;
    bridge_call(session->call->api->bridge, close_on_loop, session);
}

struct session *session_open(struct call *call) {
    struct session *session = request_alloc(call->request, sizeof *session);
    *session =
        (struct session){commit_errand_of(call), {on_connection_effect}, {on_channel_effect}, call};
    request_defer(call->request, close_session, session);
    return session;
}

const struct session_reply *session_send(struct session *session, Pb__Command__ActionCase action,
                                         void *message) {
    session->action = action;
    session->message = message;
    if (!await_commit(session->call, &session->commit, propose_on_channel)) return NULL;
    if (session->refusal == 0) return &session->reply;
    respond_refusal(session->call, session->refusal,
                    (struct bytes){(uint8_t *)session->refusal_text, session->refusal_size - 1});
    return NULL;
}

const struct session_reply *session_publish(struct session *session, struct message message) {
    if (message.body.size > CHUNK_BYTES_MAX) {
        session->unstaged = message.body;
        message.flags |= MESSAGE_STAGED;
        message.body = BYTES("");
    }
    session->publish = message;
    const struct session_reply *reply =
        session_send(session, PB__COMMAND__ACTION_CONFIRM_SELECT, NULL);
    do {
        if (reply != NULL) reply = session_send(session, PB__COMMAND__ACTION_PUBLISH, NULL);
    } while (reply != NULL && session->unstaged.size > 0);
    return reply;
}
