/* What applying an entry asks of the node whose client it concerns. An effect is addressed to a
 * subject: the connection, channel or request that the proposing node named in its commands. */
#pragma once

#include "warren/amqp_reply.h"
#include "warren/blob.h"

enum effect_kind {
    /* The subject's oldest unanswered command succeeded. Every command is answered, `no_wait` or
     * not, except publish, stage, settle and written; a get is answered by GET_OK or GET_EMPTY. */
    EFFECT_DONE,
    /* A command failed or the broker ended the subject. A channel or connection is gone with it,
     * and its later commands are ignored, but for a close, which is still answered DONE. If the
     * code is one that ends a connection, the node must go on to close the channel's connection. */
    EFFECT_REFUSED,
    EFFECT_CONFIRM,
    EFFECT_RETURN, /* A mandatory message had no route. It stays readable until `written`. */
    EFFECT_DELIVER,
    EFFECT_GET_OK,
    EFFECT_GET_EMPTY,
    EFFECT_CANCEL, /* The broker ended a consumer. */
};

/* Where a message is in the log. `chunks` are the body of a staged one, in order. */
struct message_place {
    struct blob_ref ref;
    const struct blob_ref *chunks;
    uint32_t chunk_count;
};

/* What came of one change in a Manage command, or would have. */
enum change_outcome {
    CHANGE_CREATED,
    CHANGE_UPDATED,
    CHANGE_UNCHANGED,
    CHANGE_KEPT, /* One of that name exists and stays; `text` says why, or how it differs. */
    CHANGE_DELETED,
    CHANGE_ABSENT, /* There was nothing to delete, close or amend, which is no problem. */
    CHANGE_REFUSED,
};

struct change_result {
    enum change_outcome outcome;
    enum amqp_reply reply; /* For a refusal: NOT_FOUND, ACCESS_REFUSED or PRECONDITION_FAILED. */
    struct bytes text;
};

struct effect_done {
    uint32_t action;   /* The Pb__Command__ActionCase that is answered. */
    bool no_wait;      /* Copied from the command. */
    struct bytes name; /* The queue of a declare; the tag of a consume or cancel. */
    uint64_t message_count;
    uint32_t consumer_count;
    /* For a Manage, whose message_count is of the messages that it replayed or stopped delaying. */
    bool is_applied;
    const struct change_result *results; /* One for each change of every part, in order. */
    size_t result_count;
};

struct effect_refused {
    uint32_t action; /* The Pb__Command__ActionCase that failed, or 0 if none did. */
    enum amqp_reply reply;
    struct bytes text; /* Without the "NOT_FOUND - " that AMQP puts before it. */
};

/* Settles the publishes from `first` to `last`, numbered from 1 at confirm.select. Confirms come
 * in order and without gaps. */
struct effect_confirm {
    uint64_t first, last;
    bool accepted;
};

/* For DELIVER and GET_OK; a RETURN has only the place. The message stays readable until it is
 * settled or its channel ends, even if its queue is deleted. */
struct effect_delivery {
    struct message_place place;
    uint64_t delivery_tag; /* Per channel, from 1, without gaps. */
    struct bytes consumer_tag;
    uint32_t delivery_count; /* The x-delivery-count header to show, or 0 for none. */
    uint32_t messages_left;  /* For GET_OK. */
    bool redelivered;
    bool needs_written; /* No-ack, or without prefetch: the broker waits for a `written`. */
    bool credit_is_low; /* Half of the prefetch is in use, so acks should not wait for company. */
};

struct effect {
    enum effect_kind kind;
    uint64_t subject;
    union {
        struct effect_done done;
        struct effect_refused refused;
        struct effect_confirm confirm;
        struct effect_delivery delivery;
        struct bytes cancelled_tag;
    };
};
