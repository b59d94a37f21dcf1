/* Reading the replicated state. Nothing here changes it, and whatever a view points to is borrowed
 * until the next apply. Loop thread only.
 *
 * Each `next` call takes O(log n) and gives the first item after a name or id, whether or not that
 * one still exists, so a long list can be read in slices between applies. Names come in byte order
 * and a NULL `after` means the start; ids rise from 1. Times ending in _wall_ms are wall times, and
 * the others are log times, to be compared with broker_stamp. */
#pragma once

#include "commands.pb-c.h"
#include "warren/amqp_table.h"
#include "warren/broker.h"
#include "warren/broker_counters.h"

/* ---- Vhosts, limits, users, permissions, policies and parameters, as they were put ---- */

/* They are ordered by these fields, of which a kind leaves empty those that it does not have. */
struct definition_key {
    Pb__Change__WhatCase kind;
    struct bytes vhost;    /* Also the name of a Vhost. */
    struct bytes name;     /* The user of a permission or topic permission. */
    struct bytes exchange; /* Of a topic permission. */
};

struct definition_key definition_key_of(const Pb__Change *change);
const Pb__Change *broker_definition(const struct broker *broker, struct definition_key key);
/* These stay within the key's kind. `first` gives the one at the key or else the next. */
const Pb__Change *broker_first_definition(const struct broker *broker, struct definition_key from);
const Pb__Change *broker_next_definition(const struct broker *broker, struct definition_key after);
const Pb__User *broker_user(const struct broker *broker, struct bytes name); /* Or NULL. */

enum access { ACCESS_CONFIGURE, ACCESS_WRITE, ACCESS_READ };

/* For requests that do not go through a channel. */
bool broker_permits(const struct broker *broker, struct bytes user, struct bytes vhost,
                    enum access access, struct bytes resource);

enum policy_key_use { POLICY_KEY_UNKNOWN, POLICY_KEY_IGNORED, POLICY_KEY_EFFECTIVE };

/* Keys about storage and placement are ignored. "ha-mode" and its like are unknown. */
enum policy_key_use broker_policy_key_use(struct bytes key, bool in_operator_policy);

/* ---- Totals ---- */

struct totals_view {
    uint64_t queues, exchanges, connections, channels, consumers;
    uint64_t messages_ready, messages_unacked;
    uint64_t messages_delayed; /* In delayed exchanges, or waiting for a retry. */
    struct message_counters counters;
};

struct cluster_view {
    struct totals_view totals; /* Its counters include those of deleted vhosts. */
    struct churn_counters churn;
    uint64_t messages_parked;
    uint64_t message_sizes[MESSAGE_SIZE_BUCKETS]; /* Publishes in each bucket; not cumulative. */
    uint64_t message_bytes;                       /* The sum of their body sizes. */
    bool definitions_were_loaded;
};

struct cluster_view broker_view_cluster(const struct broker *broker);
bool broker_view_vhost(const struct broker *broker, struct bytes vhost, struct totals_view *view);

/* ---- Queues and exchanges ---- */

struct queue_view {
    uint64_t id; /* A queue that is declared again after its deletion has a new one. */
    struct bytes vhost, name, arguments;
    bool durable, auto_delete, is_quorum;
    uint64_t owner_connection;                  /* 0 unless it is exclusive. */
    const Pb__Policy *policy, *operator_policy; /* Or NULL. */
    uint64_t messages_ready, messages_unacked, messages_retrying;
    uint64_t bytes_ready, bytes_unacked; /* Of bodies. */
    uint64_t oldest_enqueued_ms;         /* Of the ready messages, if there are any. */
    uint32_t consumers;
    bool has_idle_consumer;
    struct bytes exclusive_consumer_tag, active_consumer_tag; /* Or empty. */
    int64_t delivery_limit;                                   /* Negative for none. */
    const struct message_counters *counters;
};

bool broker_view_queue(const struct broker *broker, struct bytes vhost, struct bytes name,
                       struct queue_view *view);
bool broker_next_queue(const struct broker *broker, struct bytes vhost, const struct bytes *after,
                       struct queue_view *view);

struct exchange_view {
    uint64_t id;
    struct bytes vhost, name, type, arguments;
    bool durable, auto_delete, internal;
    const Pb__Policy *policy; /* Or NULL. */
    uint64_t bindings, messages_delayed;
    uint64_t next_due_ms; /* Of the delayed messages, if there are any. */
    uint64_t publish_in, publish_out, unroutable;
};

/* The default exchange is among them, with an empty name. */
bool broker_view_exchange(const struct broker *broker, struct bytes vhost, struct bytes name,
                          struct exchange_view *view);
bool broker_next_exchange(const struct broker *broker, struct bytes vhost,
                          const struct bytes *after, struct exchange_view *view);

enum setting_source { FROM_DEFAULT, FROM_ARGUMENT, FROM_POLICY, FROM_OPERATOR_POLICY };

struct setting_view {
    const char *name; /* As a policy spells it: "message-ttl". */
    enum setting_source source;
    struct amqp_value value;
};

#define SETTING_VIEWS_MAX 24

/* The settings in force on a queue or exchange. Returns how many. */
size_t broker_view_settings(const struct broker *broker, struct bytes vhost, struct bytes name,
                            bool of_exchange, struct setting_view views[SETTING_VIEWS_MAX]);

/* The argument that an unknown one was probably meant to be. NULL if it is known, or like none. */
const char *broker_argument_hint(struct bytes argument, bool of_exchange);

/* ---- Bindings, without the default exchange's, which are implied ---- */

enum binding_end { BINDINGS_FROM_EXCHANGE, BINDINGS_TO_EXCHANGE, BINDINGS_TO_QUEUE };

struct binding_view {
    uint64_t id;
    struct bytes source, destination, routing_key, arguments;
    bool to_exchange;
};

bool broker_next_binding(const struct broker *broker, struct bytes vhost, enum binding_end end,
                         struct bytes name, uint64_t after_id, struct binding_view *view);

/* One step of a route. `binding.id` is 0 for the default exchange and for an alternate one. */
struct route_step {
    struct binding_view binding;
    bool is_alternate;
};

/* Says where a message would go, delays aside. False if there is no such exchange. */
bool broker_explain_route(const struct broker *broker, struct bytes vhost, struct bytes exchange,
                          struct bytes routing_key, struct bytes headers,
                          void (*on_step)(void *context, const struct route_step *step),
                          void *context);

/* How many queues it would enter if it were published now. */
size_t broker_count_copies(const struct broker *broker, struct bytes vhost,
                           const struct message *message);

/* ---- Connections, channels and consumers, without those that stand for HTTP requests ---- */

struct connection_view {
    uint64_t id, connected_wall_ms;
    uint32_t node_id, channels;
    const Pb__ConnectionOpen *open;
};

/* To find one by its id, ask for the next after id - 1. */
bool broker_next_connection(const struct broker *broker, uint64_t after_id,
                            struct connection_view *view);

struct channel_view {
    uint64_t id;
    struct connection_view connection;
    uint32_t number, consumers, prefetch, global_prefetch;
    bool confirms, transactional, has_published;
    uint64_t messages_unacked, messages_uncommitted, acks_uncommitted;
    const struct message_counters *counters;
};

/* Of one connection, or of all with 0. */
bool broker_next_channel(const struct broker *broker, uint64_t connection_id, uint64_t after_id,
                         struct channel_view *view);

struct consumer_view {
    uint64_t id, channel_id;
    struct connection_view connection;
    uint32_t channel_number, prefetch;
    struct bytes queue, tag, arguments;
    bool no_ack, exclusive;
    bool is_active; /* False while it waits behind a single active consumer. */
    uint64_t messages_unacked, timeout_ms;
};

/* Of the queue or channel with that id, or of all with 0. */
bool broker_next_consumer(const struct broker *broker, uint64_t owner_id, uint64_t after_id,
                          struct consumer_view *view);

/* ---- Messages, left where they are. Their blobs come from the store ---- */

struct message_view {
    uint64_t id;     /* Unique in its queue or exchange, never 0, and perhaps above 2^53. */
    uint64_t due_ms; /* When its delay ends; 0 for a ready message. */
    struct message_place place;
    uint32_t body_size, deliveries;
    uint64_t enqueued_ms;
    uint64_t expires_ms; /* UINT64_MAX if never. */
};

/* Ready messages in the order of delivery. Returns how many. */
size_t broker_peek_queue(const struct broker *broker, struct bytes vhost, struct bytes queue,
                         uint64_t after_id, struct message_view *views, size_t count_max);

/* Delayed messages in the order of their time and id. */
size_t broker_peek_delayed(const struct broker *broker, struct bytes vhost, struct bytes exchange,
                           uint64_t after_due_ms, uint64_t after_id, struct message_view *views,
                           size_t count_max);
