/* Clients that read a queue: by subscribing, cancelling and basic.get, with acks or without. */
#include "actor.h"

#include <stdio.h>

#define GETS_MAX 16 /* Unanswered at once. */

static bool polls(const struct actor *actor) {
    return actor->reading.queue == actor->run->polled && !actor->run->is_healed;
}

static bool choose_no_ack(const struct actor *actor) {
    return actor->consuming.may_skip_acks && world_chance(actor->run->world, 70);
}

/* ---- Answering ---- */

static void note_ack(struct actor *actor, struct tagged *tagged) {
    tagged->is_answered = true;
    tagged->acked_before = actor->consuming.barriers_sent + 1;
    actor->consuming.has_new_acks = true;
    ledger_acked(actor->run->ledger, tagged->id, actor->reading.queue);
}

static void answer_one(struct actor *actor, uint64_t tag) {
    struct run *run = actor->run;
    struct tagged *tagged = &actor->tags[tag - 1];
    struct amqp_method answer = {AMQP_BASIC_ACK, .delivery_tag = tag};
    tagged->is_answered = true;
    if (world_chance(run->world, 10)) {
        answer.id = AMQP_BASIC_NACK;
        answer.requeue = true;
    } else if (actor->reading.queue == QUEUE_PLAIN && world_chance(run->world, 30)) {
        answer.id = AMQP_BASIC_REJECT;
        ledger_rejected(run->ledger, tagged->id);
    } else {
        note_ack(actor, tagged);
    }
    client_send(actor->client, answer);
}

static void answer_deliveries(struct actor *actor) {
    struct run *run = actor->run;
    bool acks_all = run->is_healed || world_chance(run->world, 20);
    uint64_t last_tag = 0;
    for (size_t i = actor->answered_count; i < actor->tag_count; i++) {
        if (actor->tags[i].is_answered) continue;
        last_tag = i + 1;
        if (acks_all)
            note_ack(actor, &actor->tags[i]);
        else if (world_chance(run->world, 80))
            answer_one(actor, last_tag);
    }
    if (acks_all && last_tag > 0)
        client_send(actor->client, (struct amqp_method){AMQP_BASIC_ACK, .multiple = true,
                                                        .delivery_tag = last_tag});
    while (actor->answered_count < actor->tag_count &&
           actor->tags[actor->answered_count].is_answered)
        actor->answered_count++;
}

/* Its reply shows that the acks before it were applied, and the no-ack deliveries settled. */
static void send_barrier(struct actor *actor) {
    actor->consuming.barriers_sent++;
    actor->consuming.has_new_acks = false;
    client_send(actor->client,
                (struct amqp_method){AMQP_QUEUE_DECLARE, .queue = BYTES("held"), .passive = true});
}

static void on_barrier_passed(struct actor *actor) {
    actor->consuming.barriers_passed++;
    for (size_t i = 0; i < actor->tag_count; i++)
        if (actor->tags[i].acked_before == actor->consuming.barriers_passed)
            ledger_ack_applied(actor->run->ledger, actor->tags[i].id, actor->reading.queue);
}

/* ---- Subscribing ---- */

static void change_subscription(struct actor *actor, uint32_t method) {
    char tag[24];
    (void)snprintf(tag, sizeof tag, "%" PRIu64, actor->consuming.subscription.number);
    client_send(actor->client,
                (struct amqp_method){method, .consumer_tag = bytes_of_text(tag),
                                     .queue = bytes_of_text(queue_name(actor->reading.queue)),
                                     .no_ack = actor->consuming.subscription.no_ack});
}

static void subscribe(struct actor *actor) {
    actor->consuming.subscription.state = SUBSCRIBING;
    actor->consuming.subscription.number++;
    actor->consuming.subscription.no_ack = choose_no_ack(actor);
    change_subscription(actor, AMQP_BASIC_CONSUME);
}

static void cancel(struct actor *actor) {
    actor->consuming.subscription.state = CANCELLING;
    actor->run->totals->cancels++;
    change_subscription(actor, AMQP_BASIC_CANCEL);
}

static void move_on(struct actor *actor, enum subscription_state from, enum subscription_state to) {
    if (actor->consuming.subscription.state != from)
        run_fail(actor->run, "a consume or cancel was answered that nobody sent");
    actor->consuming.subscription.state = to;
}

static void check_subscription(const struct actor *actor, const char *tag) {
    const struct consuming *consuming = &actor->consuming;
    if (consuming->subscription.state < SUBSCRIBED ||
        strtoull(tag, NULL, 10) != consuming->subscription.number)
        run_fail(actor->run, "consumer %s got a message before consume-ok or after cancel-ok", tag);
    size_t held_count = 0;
    for (size_t i = actor->answered_count; i < actor->tag_count; i++)
        held_count += !actor->tags[i].is_answered &&
                      actor->tags[i].subscription == consuming->subscription.number;
    if (consuming->prefetch > 0 && held_count >= consuming->prefetch)
        run_fail(actor->run, "a consumer got more than its prefetch of %u", consuming->prefetch);
}

/* ---- Getting ---- */

static void send_gets(struct actor *actor) {
    struct consuming *consuming = &actor->consuming;
    if (consuming->gets.unanswered_count > 0) return;
    consuming->gets.unanswered_count = world_random(actor->run->world, 1, GETS_MAX);
    consuming->gets.asked_us = world_now_us(actor->run->world);
    consuming->gets.no_ack = choose_no_ack(actor);
    for (uint64_t i = 0; i < consuming->gets.unanswered_count; i++)
        client_send(actor->client,
                    (struct amqp_method){AMQP_BASIC_GET, .no_ack = consuming->gets.no_ack,
                                         .queue = bytes_of_text(queue_name(actor->reading.queue))});
}

static void on_get_answered(struct actor *actor) {
    if (actor->consuming.gets.unanswered_count-- == 0)
        run_fail(actor->run, "a get was answered that nobody sent");
    actor->run->totals->gets++;
}

/* ---- A connection ---- */

void consumer_begin(struct actor *actor) {
    struct run *run = actor->run;
    struct consuming *consuming = &actor->consuming;
    consuming->prefetch = run->is_healed ? 200 : (uint16_t)world_random(run->world, 0, 20);
    consuming->may_skip_acks = !run->is_healed && world_chance(run->world, 30);
    consuming->may_cancel = !run->is_healed && world_chance(run->world, 40);
    if (consuming->may_skip_acks)
        ledger_watch_socket(run->ledger, &actor->reading, actor->client->stream);
    client_send(actor->client,
                (struct amqp_method){AMQP_BASIC_QOS, .prefetch_count = consuming->prefetch});
    if (!polls(actor)) subscribe(actor);
}

void consumer_end(struct actor *actor) {
    if (actor->reading.queue == actor->run->polled)
        ledger_gets_lost(actor->run->ledger, actor->consuming.gets.unanswered_count);
    free(actor->reading.last_ids);
    actor->reading = (struct reading){actor->reading.queue};
    actor->consuming = (struct consuming){0};
}

void consumer_take_turn(struct actor *actor) {
    struct world *world = actor->run->world;
    const struct consuming *consuming = &actor->consuming;
    answer_deliveries(actor);
    if (consuming->has_new_acks && world_chance(world, 30)) send_barrier(actor);
    if (polls(actor) || (consuming->may_cancel && world_chance(world, 10)))
        send_gets(actor);
    else if (consuming->subscription.state == UNSUBSCRIBED && world_chance(world, 60))
        subscribe(actor);
    else if (consuming->subscription.state == SUBSCRIBED && consuming->may_cancel &&
             world_chance(world, 30))
        cancel(actor);
}

void consumer_on_method(struct actor *actor, const struct amqp_method *method) {
    switch (method->id) {
    case AMQP_QUEUE_DECLARE_OK: on_barrier_passed(actor); break;
    case AMQP_BASIC_CONSUME_OK: move_on(actor, SUBSCRIBING, SUBSCRIBED); break;
    case AMQP_BASIC_CANCEL_OK: move_on(actor, CANCELLING, UNSUBSCRIBED); break;
    case AMQP_BASIC_GET_EMPTY:
        on_get_answered(actor);
        if (polls(actor)) ledger_found_empty(actor->run->ledger, actor->consuming.gets.asked_us);
        break;
    default: break;
    }
}

void consumer_on_delivery(struct actor *actor, const struct client_delivery *delivery) {
    const struct consuming *consuming = &actor->consuming;
    bool is_get = delivery->consumer_tag[0] == '\0';
    if (is_get)
        on_get_answered(actor);
    else
        check_subscription(actor, delivery->consumer_tag);
    struct tagged *tagged =
        actor_add_tag(actor, ledger_delivered(actor->run->ledger, &actor->reading, delivery));
    tagged->subscription = is_get ? 0 : consuming->subscription.number;
    if (!(is_get ? consuming->gets.no_ack : consuming->subscription.no_ack)) return;
    actor->run->totals->no_ack_delivered++;
    note_ack(actor, tagged);
}
