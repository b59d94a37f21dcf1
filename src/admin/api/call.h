/* What the handlers of the API share: the node they speak for, and one admitted request. */
#pragma once

#include "api/rates.h"
#include "http/bridge.h"
#include "http/json.h"
#include "http/request.h"
#include "warren/admin.h"
#include "warren/broker_view.h"
#include "warren/node.h"
#include "warren/protobuf.h"

#include <pthread.h>

#define COMPATIBLE_VERSION "4.2.5" /* Of RabbitMQ. Tools choose what to ask for by it. */
#define COMMIT_TIMEOUT_MS 15000

struct api {
    struct io *io;
    struct node *node;
    uint32_t node_id;
    const struct admin_options *options;
    struct bridge *bridge;
    struct barrier *barrier;
    struct rates *rates;
    pthread_mutex_t hashing; /* New passwords take turns, as each hash needs 32 MiB. */
};

/* Each tag grants itself and those that it implies. */
enum tag {
    TAG_MANAGEMENT = 1,
    TAG_POLICYMAKER = 2,
    TAG_MONITORING = 4,
    TAG_ADMINISTRATOR = 8,
    TAG_IMPERSONATOR = 16,
};

#define CALL_NAMES_MAX 4

struct call {
    struct api *api;
    struct request *request;
    const struct route *route;

    struct bytes user;
    uint64_t fingerprint;
    unsigned tags;

    bool has_vhost;
    struct bytes vhost;
    struct bytes names[CALL_NAMES_MAX]; /* The path's other open segments, in order. */
    size_t name_count;
    struct span lengths; /* Of the depths that it asks for. */
};

enum route_flags {
    ON_LOOP = 1,    /* The handler is quick and only reads, so all of it runs on the loop. */
    UNSYNCED = 2,   /* It answers from this node as it is, and writes nothing to the log. */
    LARGE_BODY = 4, /* For definitions and messages. */
    ANY_VHOST = 8, /* The monitoring tag opens even the vhosts where the user has no permissions. */
};

/* In a path, "V" is a vhost that must exist and be open to the user, "X" an exchange, in which
 * "amq.default" is the nameless one, and "*" any other name. */
struct route {
    const char *method, *path;
    enum tag needs; /* Zero if it needs no credentials. */
    void (*handle)(struct call *call);
    unsigned flags;
    Pb__Change__WhatCase kind; /* For the handlers that serve several kinds of definition. */
};

static inline const struct broker *call_broker(const struct call *call) {
    return cluster_broker(call->api->node->cluster); /* On the loop. */
}

static inline uint64_t call_age_ms(const struct call *call, uint64_t log_time_ms) {
    return max_u64(cluster_time_ms(call->api->node->cluster), log_time_ms) - log_time_ms;
}

/* Always false. */
static inline bool respond_unavailable(struct call *call) {
    return respond_error(call->request, HTTP_UNAVAILABLE, "unavailable",
                         "this node cannot reach a majority of the cluster, and a change may or "
                         "may not have been made; try another node");
}

/* Answers with what the broker said of a command that it refused. Always false. */
bool respond_refusal(struct call *call, enum amqp_reply reply, struct bytes text);
