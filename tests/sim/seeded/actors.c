/* The clients of a run. Each acts at random moments, and after any trouble connects to any node. */
#include "actor.h"
#include "warren/amqp_reply.h"

#define WINDOW 24 /* Unconfirmed messages of one publisher. */

struct tagged *actor_add_tag(struct actor *actor, uint32_t id) {
    actor->tags =
        memory_grow(actor->tags, &actor->tag_capacity, actor->tag_count + 1, sizeof *actor->tags);
    actor->tags[actor->tag_count] = (struct tagged){id};
    return &actor->tags[actor->tag_count++];
}

/* ---- Publishing ---- */

static uint32_t choose_size(const struct run *run) {
    struct world *world = run->world;
    if (world_chance(world, 10) && world_chance(world, run->large_percent))
        return (uint32_t)world_random(world, 200 * KIB, 1500 * KIB);
    return (uint32_t)world_random(world, 0, world_chance(world, 3) ? 20 * KIB : 400);
}

static uint32_t publish_one(struct actor *actor) {
    static const enum queue targets[] = {QUEUE_PLAIN,   QUEUE_PLAIN,   QUEUE_LEFT, QUEUE_RANKED,
                                         QUEUE_EXPIRED, QUEUE_DELAYED, QUEUE_HELD};
    struct run *run = actor->run;
    struct message_plan plan = {.queue =
                                    targets[world_random(run->world, 0, COUNT_OF(targets) - 1)],
                                .previous = actor->previous_id,
                                .is_transactional = actor->role == TRANSACTOR};
    plan.size = choose_size(run);
    if (plan.queue == QUEUE_RANKED)
        plan.priority = (uint8_t)world_random(run->world, 0, PRIORITIES - 1);
    if (plan.queue == QUEUE_EXPIRED || plan.queue == QUEUE_DELAYED)
        plan.delay_ms = (uint32_t)world_random(run->world, 1, 1500);
    actor->previous_id = ledger_add(run->ledger, plan);
    topology_publish(run, actor->client, actor->previous_id);
    return actor->previous_id;
}

static void publish_burst(struct actor *actor) {
    for (uint64_t left = world_random(actor->run->world, 1, 6);
         left > 0 && actor->tag_count - actor->answered_count < WINDOW; left--)
        actor_add_tag(actor, publish_one(actor));
}

static void publish_transaction(struct actor *actor) {
    struct world *world = actor->run->world;
    if (actor->answered_count < actor->tag_count) return;
    uint32_t id_before = actor->previous_id, first_id = publish_one(actor);
    while (world_chance(world, 70)) publish_one(actor);
    if (world_chance(world, 20)) {
        client_send(actor->client, (struct amqp_method){AMQP_TX_ROLLBACK});
        actor->previous_id = id_before;
        return;
    }
    client_send(actor->client, (struct amqp_method){AMQP_TX_COMMIT});
    ledger_commit_sent(actor->run->ledger, first_id, actor->previous_id);
    actor_add_tag(actor, actor->previous_id);
}

static void on_confirm(struct actor *actor, uint64_t tag, bool is_multiple) {
    if (tag == 0 || tag > actor->tag_count || actor->tags[tag - 1].is_answered)
        run_fail(actor->run, "tag %" PRIu64 " was confirmed twice, or never used", tag);
    for (size_t i = is_multiple ? 0 : tag - 1; i < tag; i++) {
        if (actor->tags[i].is_answered) continue;
        actor->tags[i].is_answered = true;
        actor->answered_count++;
        ledger_confirmed(actor->run->ledger, actor->tags[i].id);
    }
}

/* ---- Connections ---- */

static void on_delivery(void *context, const struct client_delivery *delivery) {
    struct actor *actor = context;
    actor->heard_ms = sim_now_ms(actor->run->sim);
    consumer_on_delivery(actor, delivery);
}

static void on_method(void *context, const struct amqp_method *method) {
    struct actor *actor = context;
    actor->heard_ms = sim_now_ms(actor->run->sim);
    switch (method->id) {
    case AMQP_BASIC_ACK: on_confirm(actor, method->delivery_tag, method->multiple); break;
    case AMQP_TX_COMMIT_OK: on_confirm(actor, actor->tag_count, false); break;
    case AMQP_BASIC_NACK:
    case AMQP_BASIC_CANCEL: run_fail(actor->run, "a client got %s", amqp_method_name(method->id));
    default: consumer_on_method(actor, method);
    }
}

static bool is_explained(const struct run *run, uint16_t reply_code) {
    return reply_code == 0 || reply_code == AMQP_CONNECTION_FORCED ||
           (reply_code == AMQP_PRECONDITION_FAILED && run->log_time_may_jump) || /* A timeout. */
           (reply_code == AMQP_INTERNAL_ERROR && run->has_damage);
}

static void disconnect(struct actor *actor) {
    const struct client *client = actor->client;
    if (client != NULL && !is_explained(actor->run, client->reply_code))
        run_fail(actor->run, "a client was closed with %u: %s", client->reply_code,
                 client->reply_text);
    client_destroy(actor->client);
    consumer_end(actor);
    actor->client = NULL;
    actor->tag_count = actor->answered_count = 0;
    actor->previous_id = 0;
}

static void connect_to(struct actor *actor, uint32_t node_id) {
    struct run *run = actor->run;
    disconnect(actor);
    actor->client =
        client_create(run->sim, node_id, (struct client_handlers){on_method, on_delivery}, actor);
    actor->heard_ms = sim_now_ms(run->sim);
    actor->patience_ms = world_random(run->world, 500, 12000);
    actor->reading.started_us = world_now_us(run->world);
    if (actor->role == CONSUMER)
        consumer_begin(actor);
    else
        client_send(
            actor->client,
            (struct amqp_method){actor->role == PUBLISHER ? AMQP_CONFIRM_SELECT : AMQP_TX_SELECT});
}

static bool must_reconnect(const struct actor *actor) {
    struct run *run = actor->run;
    if (actor->client == NULL || actor->client->is_closed) return true;
    if (run->is_healed) return false;
    return sim_now_ms(run->sim) - actor->heard_ms > actor->patience_ms ||
           world_random(run->world, 0, 20000) < actor->pause_ms_max;
}

static void on_turn(void *context) {
    struct actor *actor = context;
    struct run *run = actor->run;
    io_timer_start(actor->timer, world_random(run->world, 1, actor->pause_ms_max));
    if (must_reconnect(actor))
        connect_to(actor, (uint32_t)world_random(run->world, 1, run->sim->node_count));
    if (!actor->client->is_open) return;
    switch (actor->role) {
    case PUBLISHER: publish_burst(actor); break;
    case TRANSACTOR: publish_transaction(actor); break;
    case CONSUMER: consumer_take_turn(actor); break;
    }
}

static struct actor *add_actor(struct run *run, enum role role, enum queue queue) {
    struct actor *actor = NEW(struct actor);
    *actor = (struct actor){.run = run, .role = role, .reading.queue = queue};
    actor->pause_ms_max = world_random(run->world, run->pause_ms / 10, run->pause_ms);
    actor->timer = io_timer_create(machine_io(run->sim->client_machine), on_turn, actor);
    io_timer_start(actor->timer, 0);
    DL_APPEND(run->actors, actor);
    return actor;
}

void actors_start(struct run *run) {
    for (uint64_t left = world_random(run->world, 2, 4); left > 0; left--)
        add_actor(run, PUBLISHER, 0);
    add_actor(run, TRANSACTOR, 0);
    add_actor(run, CONSUMER, QUEUE_PLAIN);
    for (enum queue queue = 0; queue < QUEUES; queue++)
        if (queue != QUEUE_HELD && world_chance(run->world, 70)) add_actor(run, CONSUMER, queue);
}

void actors_destroy(struct run *run) {
    while (run->actors != NULL) {
        struct actor *actor = run->actors;
        DL_DELETE(run->actors, actor);
        disconnect(actor);
        io_timer_destroy(actor->timer);
        free(actor->tags);
        free(actor);
    }
}

void actors_drain(struct run *run) {
    actors_destroy(run);
    for (enum queue queue = 0; queue < QUEUES; queue++)
        add_actor(run, CONSUMER, queue)->pause_ms_max = 100;
}

void actors_prove_progress(struct run *run, uint32_t node_id) {
    struct actor *actor = add_actor(run, PUBLISHER, 0);
    io_timer_stop(actor->timer);
    for (int tries = 0; tries < 3 && actor->answered_count == 0; tries++) {
        connect_to(actor, node_id); /* Again if the node finds damage only now, and starts anew. */
        actor_add_tag(actor, publish_one(actor));
        if (!SIM_UNTIL(run->sim, 15000, actor->answered_count > 0 || actor->client->is_closed))
            break;
        if (actor->client->is_closed) sim_advance_ms(run->sim, 1000);
    }
    if (actor->answered_count == 0)
        run_fail(run, "node %u confirms nothing after all was healed", node_id);
}
