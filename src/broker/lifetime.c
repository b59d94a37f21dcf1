#include "lifetime.h"

#include "clients/clients.h"

/* RabbitMQ's form: base64 of a salt and the SHA-256 of that salt and "guest". */
#define GUEST_PASSWORD_HASH "V2Fybn68xp8glqamwAeMqKrWEbXoU+M8Nhl1lpWNOiLVoX/u"

struct broker *broker_create_empty(void) {
    struct broker *broker = NEW(struct broker);
    broker->plan = NEW(struct plan);
    broker->access_epoch = 1;
    sorted_init(&broker->parked, sizeof(struct parked));
    settings_unset_all(&broker->no_settings);
    return broker;
}

static void put(struct broker *broker, Pb__Change__WhatCase kind, void *definition) {
    Pb__Change change = PB__CHANGE__INIT;
    change.what_case = kind;
    change.vhost = definition;
    definition_put(broker, definition_create(&change, &broker->turn.problem));
}

struct broker *broker_create(void) {
    struct broker *broker = broker_create_empty();
    ProtobufCBinaryData administrator = field_of_bytes(BYTES("administrator"));

    Pb__Vhost vhost = PB__VHOST__INIT;
    vhost.name = field_of_bytes(BYTES("/"));
    vhost.description = field_of_bytes(BYTES("Default virtual host"));
    put(broker, PB__CHANGE__WHAT_VHOST, &vhost);
    vhost_add_standard_exchanges(broker, vhost_create(broker, BYTES("/")));

    Pb__User user = PB__USER__INIT;
    user.name = field_of_bytes(BYTES("guest"));
    user.password_hash = field_of_bytes(BYTES(GUEST_PASSWORD_HASH));
    user.hashing_algorithm = field_of_bytes(BYTES("rabbit_password_hashing_sha256"));
    user.tags = &administrator;
    user.n_tags = 1;
    put(broker, PB__CHANGE__WHAT_USER, &user);

    Pb__Permission permission = PB__PERMISSION__INIT;
    permission.vhost = vhost.name;
    permission.user = user.name;
    permission.configure = permission.write = permission.read = field_of_bytes(BYTES(".*"));
    put(broker, PB__CHANGE__WHAT_PERMISSION, &permission);
    return broker;
}

void broker_destroy(struct broker *broker) {
    if (broker == NULL) return;
    broker->turn.observed_lease = NEVER;
    for (size_t i = 0; i < broker->lease_count; i++) lease_end(broker, broker->leases[i]);
    for (size_t i = 0; i < broker->lease_count; i++) free(broker->leases[i]);
    TREE_EACH (&broker->vhosts, node) vhost_destroy(broker, OWNER(node, struct vhost, node));
    TREE_EACH (&broker->definitions, node)
        definition_remove(broker, OWNER(node, struct definition, node));
    TREE_EACH (&broker->origins, node) origin_destroy(broker, OWNER(node, struct origin, by_id));
    TREE_EACH (&broker->staged_bodies, node) {
        struct staged_body *body = OWNER(node, struct staged_body, node);
        body->references = 1;
        staged_body_release(broker, body);
    }
    sorted_clear(&broker->parked);
    chunk_list_release(&broker->garbage, SIZE_MAX);
    arena_deinit(&broker->turn.arena);
    free(broker->turn.effects);
    free(broker->turn.unbound_ids);
    free(broker->plan->targets);
    free(broker->plan->pending);
    free(broker->plan->matches.routes);
    free(broker->plan);
    free(broker->leases);
    free(broker);
}

struct entry_stamp broker_stamp(const struct broker *broker) {
    return broker->stamp;
}

uint64_t broker_digest(const struct broker *broker) {
    return broker->digest;
}

uint64_t broker_live_bytes(const struct broker *broker) {
    return broker->live_bytes;
}
