/* How a request changes things, from its own thread. Each call waits for the commit, and what is
 * false or NULL here has answered the request. */
#pragma once

#include "api/call.h"
#include "definitions/changes.h"

/* ---- Definitions and other Manage commands, whose rights the caller has checked ---- */

struct manage_outcome {
    bool is_applied;
    uint64_t message_count;
    struct change_result *results; /* One for each change. */
};

struct changes *manage_begin(struct call *call); /* Lasts as long as the request. */
/* Answers with the first of the changes' problems, if they have one. */
bool manage_check(struct call *call, const struct changes *changes);
/* Hashes plain passwords first. A refused change is no failure here. */
bool manage_send(struct call *call, struct changes *changes, bool is_dry_run,
                 struct manage_outcome *outcome);
/* Checks and sends them, and fails if one is refused. */
bool manage_commit(struct call *call, struct changes *changes, struct manage_outcome *outcome);

/* ---- A channel of the request's user in its vhost, where the broker checks permissions ---- */

/* What the last command came to. */
struct session_reply {
    uint64_t message_count;
    bool is_accepted, is_returned; /* A publish. */
    bool has_message;              /* A get. */
    struct effect_delivery delivery;
};

struct session *session_open(struct call *call); /* Never NULL. It closes with the request. */
const struct session_reply *session_send(struct session *session, Pb__Command__ActionCase action,
                                         void *message);
const struct session_reply *session_publish(struct session *session, struct message message);

/* Opens a session for one command. */
static inline bool session_run(struct call *call, Pb__Command__ActionCase action, void *message) {
    return session_send(session_open(call), action, message) != NULL;
}

/* A copy whose chunks last as long as the request. */
struct message_place place_copy(struct request *request, struct message_place place);
