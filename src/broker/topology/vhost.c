#include "topology.h"

static const struct {
    const char *name, *type;
    bool internal;
} standard_exchanges[] = {
    {"", "direct"},           {"amq.direct", "direct"},
    {"amq.fanout", "fanout"}, {"amq.headers", "headers"},
    {"amq.match", "headers"}, {"amq.rabbitmq.trace", "topic", true},
    {"amq.topic", "topic"},
};

struct vhost *vhost_find(const struct broker *broker, struct bytes name) {
    return OWNER(tree_find(&broker->vhosts, 0, name), struct vhost, node);
}

struct vhost *vhost_create(struct broker *broker, struct bytes name) {
    struct vhost *vhost = NEW(struct vhost);
    vhost->name = bytes_copy(name);
    tree_add(&broker->vhosts, &vhost->node, 0, vhost->name);
    return vhost;
}

static struct declaration standard_declaration(struct bytes vhost, size_t position) {
    return (struct declaration){
        .is_exchange = true,
        .durable = true,
        .internal = standard_exchanges[position].internal,
        .vhost = vhost,
        .name = bytes_of_text(standard_exchanges[position].name),
        .type = bytes_of_text(standard_exchanges[position].type),
    };
}

void vhost_add_standard_exchanges(struct broker *broker, struct vhost *vhost) {
    for (size_t i = 0; i < COUNT_OF(standard_exchanges); i++)
        destination_declare(broker, vhost, standard_declaration(vhost->name, i));
}

bool standard_exchange(struct bytes vhost, struct bytes name, struct declaration *declaration) {
    for (size_t i = 0; i < COUNT_OF(standard_exchanges); i++) {
        *declaration = standard_declaration(vhost, i);
        if (bytes_equal(name, declaration->name)) return true;
    }
    return false;
}

/* That of its default exchange, which is made first and lasts as long as it does. */
uint64_t vhost_id(const struct vhost *vhost) {
    return vhost->exchanges->id;
}

void vhost_destroy(struct broker *broker, struct vhost *vhost) {
    while (vhost->queues != NULL) destination_delete(broker, vhost->queues);
    while (vhost->exchanges != NULL) destination_delete(broker, vhost->exchanges);
    for (size_t i = 0; i < MESSAGE_COUNTERS; i++)
        broker->retired.of[i] += vhost->totals.counters.of[i];
    tree_remove(&broker->vhosts, &vhost->node);
    free(vhost->policies);
    bytes_free(vhost->name);
    free(vhost);
}

uint64_t vhost_limit(const struct broker *broker, struct bytes vhost, struct bytes name) {
    const Pb__Change *change = broker_definition(
        broker, (struct definition_key){PB__CHANGE__WHAT_VHOST_LIMIT, vhost, name});
    return change != NULL ? (uint64_t)change->vhost_limit->value : UNSET;
}
