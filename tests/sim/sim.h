/* A whole cluster in one process: real nodes, each on a machine of the simulated world, and AMQP
 * clients on a machine of their own. Nodes are numbered from 1. Move time only through this header,
 * as it also does what an operating system and a service manager would do for the nodes. */
#pragma once

#include "sim/world.h"
#include "warren/amqp_method.h"
#include "warren/amqp_properties.h"
#include "warren/node.h"

#define SIM_NODES_MAX 7
#define SIM_DATA_PATH "/data"

struct sim_node {
    uint32_t id;
    struct machine *machine;
    struct node *node; /* NULL while it is not running. */
    struct node_options options;
    bool is_ending;
    enum cluster_end end;
    unsigned failures;      /* Times that it would not start, or stopped by itself. */
    struct problem problem; /* Why it last would not start. */
    unsigned recoveries;    /* Times that it started with data set aside. */
};

struct sim_options {
    uint64_t seed;
    uint32_t founders;
    struct store_tuning store_tuning;
    uint64_t trailing_bytes;
};

struct sim {
    struct sim_options options;
    struct world *world;
    struct machine *client_machine;
    struct sim_node nodes[SIM_NODES_MAX + 1];
    uint32_t node_count;
    struct client *clients;
};

struct sim *sim_create(struct sim_options options); /* With the founders started. */
void sim_destroy(struct sim *sim);                  /* And its clients. */

/* ---- Time ---- */

uint64_t sim_now_ms(const struct sim *sim);
bool sim_step_until(struct sim *sim, uint64_t limit_ms); /* One event; false at the limit. */
void sim_advance_ms(struct sim *sim, uint64_t duration_ms);

/* Runs until the condition holds, or for this long. Its value is whether the condition holds. */
#define SIM_UNTIL(sim, duration_ms, condition)                                                     \
    __extension__({                                                                                \
        uint64_t limit_ms_ = sim_now_ms(sim) + (duration_ms);                                      \
        while (!(condition) && sim_step_until(sim, limit_ms_)) continue;                           \
        (condition);                                                                               \
    })

/* ---- Nodes ---- */

bool sim_start(struct sim *sim, uint32_t id); /* False if it would not. Fine if it runs already. */
void sim_stop(struct sim *sim, uint32_t id);  /* As SIGTERM: it ends a little later. */
void sim_crash(struct sim *sim, uint32_t id, enum crash crash);
uint32_t sim_add_node(struct sim *sim);           /* Starts a new one that asks to join. */
void sim_set_joins(struct sim *sim, uint32_t id); /* Its next start lists all nodes, and joins. */
void sim_isolate(struct sim *sim, uint32_t id);   /* From the other nodes, until world_heal. */

bool sim_is_serving(const struct sim *sim, uint32_t id);
uint32_t sim_leader(const struct sim *sim); /* The running one with the highest term, or 0. */
/* Every node serves, as a voter, under one leader. */
bool sim_is_whole(const struct sim *sim);
/* Every running node has applied as much as the others. */
bool sim_is_level(const struct sim *sim);

/* ---- Clients: one connection with one channel. What is sent early waits for the handshake ---- */

struct client_delivery {
    uint64_t tag;
    bool is_redelivered;
    char consumer_tag[256]; /* Empty for the answer to a basic.get. */
    struct amqp_properties properties;
    struct bytes body;
};

/* Any may be NULL. None may destroy the client. */
struct client_handlers {
    void (*on_method)(void *context, const struct amqp_method *method); /* On its channel. */
    void (*on_delivery)(void *context, const struct client_delivery *delivery);
};

struct client {
    struct sim *sim;
    bool is_open, is_closed;
    uint16_t reply_code; /* Of the broker's close, whether of the channel or the connection. */
    char reply_text[256];

    struct client_handlers handlers;
    void *context;
    struct io_stream *stream;
    struct buffer early, properties, body;
    struct client_delivery delivery;
    uint64_t body_size;
    struct client *prev, *next;
};

struct client *client_create(struct sim *sim, uint32_t node_id, struct client_handlers handlers,
                             void *context);
void client_destroy(struct client *client); /* Drops the connection. Accepts NULL. */
void client_send(struct client *client, struct amqp_method method);
void client_publish(struct client *client, const char *exchange, const char *routing_key,
                    const struct amqp_properties *properties, struct bytes body);
