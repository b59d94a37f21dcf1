#include "manage.h"

static void expel_all(struct broker *broker, struct definition_key key) {
    bool of_vhost = key.kind == PB__CHANGE__WHAT_VHOST;
    struct bytes name = of_vhost ? key.vhost : key.name;
    (void)refuse(broker, AMQP_CONNECTION_FORCED, "%s '%.*s' is deleted",
                 of_vhost ? "vhost" : "user", BYTES_PRINTED(name));
    TREE_EACH (&broker->connections, node) {
        struct connection *connection = OWNER(node, struct connection, by_id);
        const Pb__ConnectionOpen *open = connection->open;
        if (bytes_equal(bytes_of_field(of_vhost ? open->vhost : open->user), name))
            client_connection_expel(broker, connection);
    }
}

static bool depends_on(struct definition_key key, struct definition_key owner) {
    if (owner.kind == PB__CHANGE__WHAT_VHOST) return bytes_equal(key.vhost, owner.vhost);
    return key.kind >= PB__CHANGE__WHAT_USER && key.kind <= PB__CHANGE__WHAT_TOPIC_PERMISSION &&
           bytes_equal(key.name, owner.name);
}

static void remove_definition(struct broker *broker, struct definition_key key) {
    struct definition *definition = definition_find(broker, key);
    if (definition == NULL) return;
    if (key.kind != PB__CHANGE__WHAT_VHOST && key.kind != PB__CHANGE__WHAT_USER) {
        definition_remove(broker, definition);
        return;
    }
    TREE_EACH (&broker->vhosts, node) policies_refresh(broker, OWNER(node, struct vhost, node));
    expel_all(broker, key);
    if (key.kind == PB__CHANGE__WHAT_VHOST) vhost_destroy(broker, vhost_find(broker, key.vhost));
    TREE_EACH (&broker->definitions, node) {
        struct definition *other = OWNER(node, struct definition, node);
        if (depends_on(definition_key_of(other->change), key)) definition_remove(broker, other);
    }
}

static void put_definition(struct broker *broker, const Pb__Change *change) {
    struct bytes vhost = definition_key_of(change).vhost;
    definition_put(broker, definition_create(change, &broker->turn.problem));
    if (change->what_case == PB__CHANGE__WHAT_VHOST && vhost_find(broker, vhost) == NULL)
        vhost_add_standard_exchanges(broker, vhost_create(broker, vhost));
}

/* Deleting a user deletes its exclusive queues, so these two look again at what is there. */

static void commit_destination(struct broker *broker, const Pb__Change *change) {
    struct declaration wanted = declaration_in(change);
    struct vhost *vhost = vhost_find(broker, wanted.vhost);
    if (vhost == NULL) return;
    struct destination *existing = destination_find(vhost, wanted.is_exchange, wanted.name);
    if (change->remove && existing != NULL) destination_delete(broker, existing);
    if (!change->remove && existing == NULL) destination_declare(broker, vhost, wanted);
}

static void commit_binding(struct broker *broker, const Pb__Change *change) {
    struct binding_request request = binding_request_in(broker, change);
    if (request.source == NULL || request.destination == NULL) return;
    struct binding *existing = binding_find(broker, request);
    if (change->remove && existing != NULL) binding_delete(broker, existing);
    if (!change->remove && existing == NULL) binding_create(broker, ++broker->last_id, request);
}

void change_commit(struct broker *broker, const Pb__Change *change) {
    if (change_is_action(change))
        action_commit(broker, change);
    else if (change->what_case == PB__CHANGE__WHAT_BINDING)
        commit_binding(broker, change);
    else if (!is_definition_kind(change->what_case))
        commit_destination(broker, change);
    else if (change->remove)
        remove_definition(broker, definition_key_of(change));
    else
        put_definition(broker, change);
}
