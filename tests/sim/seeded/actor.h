/* One client of a run, as actors.c and consumers.c share it. */
#pragma once

#include "run.h"

enum role { PUBLISHER, TRANSACTOR, CONSUMER };

/* A message that this connection published or was given, in the order of their tags. */
struct tagged {
    uint32_t id;
    bool is_answered;
    uint64_t acked_before; /* The number of the barrier that follows its ack, or 0. */
    uint64_t subscription; /* The number of the one that brought it, or 0. */
};

enum subscription_state { UNSUBSCRIBED, SUBSCRIBING, SUBSCRIBED, CANCELLING };

/* How a consumer reads on one connection. */
struct consuming {
    bool may_skip_acks, may_cancel;
    uint16_t prefetch;
    struct {
        enum subscription_state state;
        uint64_t number; /* From 1. It is also the consumer tag. */
        bool no_ack;
    } subscription;
    struct {
        uint64_t unanswered_count, asked_us;
        bool no_ack;
    } gets;
    uint64_t barriers_sent, barriers_passed;
    bool has_new_acks; /* Since the last barrier. */
};

struct actor {
    struct run *run;
    enum role role;
    struct io_timer *timer;
    uint64_t pause_ms_max, heard_ms, patience_ms;
    struct client *client;
    struct tagged *tags;
    size_t tag_count, tag_capacity, answered_count;
    uint32_t previous_id;
    struct reading reading;
    struct consuming consuming;
    struct actor *prev, *next;
};

struct tagged *actor_add_tag(struct actor *actor, uint32_t id);

/* ---- consumers.c ---- */

void consumer_begin(struct actor *actor); /* On a new connection. */
void consumer_end(struct actor *actor);
void consumer_take_turn(struct actor *actor);
void consumer_on_method(struct actor *actor, const struct amqp_method *method);
void consumer_on_delivery(struct actor *actor, const struct client_delivery *delivery);
