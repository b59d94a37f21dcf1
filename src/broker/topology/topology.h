/* Virtual hosts and what is defined in them, and who may use it. A function that returns bool and
 * takes a broker that is not const has called `refuse` when it returns false. */
#pragma once

#include "../turn.h"

/* A queue or an exchange as someone asks for it. */
struct declaration {
    bool is_exchange, durable, auto_delete, internal, is_quorum;
    struct bytes vhost, name, type, arguments;
};

/* ---- pattern.c: regular expressions, with a bound on the work of a match ---- */

struct pattern *pattern_create(struct bytes text, struct problem *problem); /* NULL if invalid. */
void pattern_destroy(struct pattern *pattern);                              /* Accepts NULL. */
bool pattern_matches(const struct pattern *pattern, struct bytes subject);  /* False for NULL. */

/* ---- definitions.c ---- */

bool is_definition_kind(Pb__Change__WhatCase kind);
void definition_key_encode(struct buffer *to, struct definition_key key); /* Keeps their order. */
struct definition *definition_find(const struct broker *broker, struct definition_key key);
/* NULL if something in the change is invalid in itself. */
struct definition *definition_create(const Pb__Change *change, struct problem *problem);
void definition_destroy(struct definition *definition);
void definition_put(struct broker *broker, struct definition *definition); /* Takes it over. */
void definition_remove(struct broker *broker, struct definition *definition);

/* ---- access.c ---- */

bool access_check(struct broker *broker, const struct channel *channel, enum access access,
                  bool of_exchange, struct bytes name);
/* The same for something that exists, remembering a success. */
bool access_check_use(struct broker *broker, struct channel *channel, enum access access,
                      const struct destination *destination);
/* Of the key, and of those that the headers add to it. */
bool access_check_topic(struct broker *broker, const struct channel *channel, enum access access,
                        const struct exchange *exchange, struct bytes key, struct bytes headers);

/* ---- vhost.c ---- */

struct vhost *vhost_find(const struct broker *broker, struct bytes name);
struct vhost *vhost_create(struct broker *broker, struct bytes name); /* With nothing in it. */
void vhost_add_standard_exchanges(struct broker *broker, struct vhost *vhost);
bool standard_exchange(struct bytes vhost, struct bytes name, struct declaration *declaration);
void vhost_destroy(struct broker *broker, struct vhost *vhost); /* Once it has no connections. */
uint64_t vhost_id(const struct vhost *vhost); /* Tells it from an earlier one of its name. */
uint64_t vhost_limit(const struct broker *broker, struct bytes vhost, struct bytes name);

/* ---- policy.c ---- */

bool policy_is_valid(const Pb__Policy *policy, struct problem *problem);
/* Must follow a change to the vhost's policies before anything reads a setting there. */
void policies_refresh(struct broker *broker, struct vhost *vhost);
void policies_choose(struct broker *broker, struct destination *destination);
struct setting_sources setting_sources_of(const struct destination *destination);

/* ---- destination.c ---- */

struct destination *destination_find(const struct vhost *vhost, bool is_exchange,
                                     struct bytes name);
struct destination *destination_with_id(const struct broker *broker, uint64_t id);
struct declaration declaration_of(const struct destination *destination);
bool declaration_is_valid(struct broker *broker, const struct declaration *declaration);
bool declaration_is_equivalent(struct broker *broker, const struct declaration *received,
                               const struct declaration *current);
uint64_t declaration_router_kind(const struct declaration *declaration); /* UNSET if unknown. */
bool refuse_missing(struct broker *broker, bool is_exchange, struct bytes name, struct bytes vhost);
bool refuse_reserved(struct broker *broker, bool is_exchange, struct bytes name);
bool refuse_default_exchange(struct broker *broker);
bool queue_limit_allows(struct broker *broker, const struct declaration *declaration,
                        uint64_t queue_count, uint64_t limit);

/* These take a valid declaration of something that does not exist. */
struct destination *destination_create(struct broker *broker, struct vhost *vhost, uint64_t id,
                                       const struct declaration *declaration);
struct destination *destination_declare(struct broker *broker, struct vhost *vhost,
                                        struct declaration declaration);
void destination_delete(struct broker *broker, struct destination *destination);
void delete_unbound_exchanges(struct broker *broker);

static inline struct queue *queue_find(const struct vhost *vhost, struct bytes name) {
    return as_queue(destination_find(vhost, false, name));
}

static inline struct exchange *exchange_find(const struct vhost *vhost, struct bytes name) {
    return as_exchange(destination_find(vhost, true, name));
}

/* ---- binding.c ---- */

struct binding_request {
    struct exchange *source;
    struct destination *destination;
    struct bytes key, arguments;
};

bool binding_is_valid(struct broker *broker, enum router_kind kind, struct bytes key,
                      struct bytes arguments);
/* The same for bindings whose arguments differ only in order, or in the width of an integer. */
void binding_identity(struct buffer *to, struct bytes key, struct bytes arguments);
struct binding *binding_find(const struct broker *broker, struct binding_request request);
void binding_create(struct broker *broker, uint64_t id, struct binding_request request);
void binding_delete(struct broker *broker, struct binding *binding);

/* ---- plan.c: routing ---- */

struct routed_message {
    struct bytes key;
    const struct amqp_properties *properties;
    bool ignores_delay;
    void (*on_step)(void *context, const struct route_step *step); /* May be NULL. */
    void *context;
    bool ignores_copies;
};

/* The routing keys in a message's CC and BCC headers. */
struct copy_keys {
    struct reader cc, bcc;
};

struct copy_keys copy_keys_of(struct bytes headers);
bool copy_keys_next(struct copy_keys *keys, struct bytes *key);

/* Leaves the targets, each once, in the broker's plan. */
void plan_route(const struct broker *broker, struct exchange *exchange,
                const struct routed_message *message);
bool headers_name_more_keys(struct bytes headers);
uint32_t headers_delay_ms(struct bytes headers); /* 0 for none. */
struct binding_view binding_view_of(const struct binding *binding);
