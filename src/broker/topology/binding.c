#include "topology.h"

bool binding_is_valid(struct broker *broker, enum router_kind kind, struct bytes key,
                      struct bytes arguments) {
    if (!amqp_table_is_valid(arguments))
        return refuse(broker, AMQP_PRECONDITION_FAILED, "the arguments are malformed");
    broker->turn.refusal = AMQP_PRECONDITION_FAILED;
    return router_accepts(kind, key, arguments, &broker->turn.problem);
}

void binding_identity(struct buffer *to, struct bytes key, struct bytes arguments) {
    struct amqp_sorted_table sorted = {0};
    amqp_table_sort(arguments, &sorted);
    buffer_add_sized(to, key, 4);
    for (size_t i = 0; i < sorted.count; i++) {
        int64_t integer;
        amqp_put_name(to, sorted.fields[i].name);
        if (amqp_value_integer(sorted.fields[i].value, &integer))
            amqp_put_integer(to, integer);
        else
            amqp_put_value(to, sorted.fields[i].value);
    }
    free(sorted.fields);
}

static struct buffer identity_of(struct binding_request request) {
    struct buffer identity = {0};
    buffer_add_uint(&identity, request.destination->id, 8);
    binding_identity(&identity, request.key, request.arguments);
    return identity;
}

struct binding *binding_find(const struct broker *broker, struct binding_request request) {
    struct buffer identity = identity_of(request);
    struct tree_node *node =
        tree_find(&broker->bindings, request.source->base.id, buffer_bytes(&identity));
    buffer_deinit(&identity);
    return OWNER(node, struct binding, by_identity);
}

void binding_create(struct broker *broker, uint64_t id, struct binding_request request) {
    struct buffer identity = identity_of(request);
    struct binding *binding =
        memory_alloc(sizeof *binding + request.key.size + request.arguments.size + identity.size);
    uint8_t *space = (uint8_t *)(binding + 1);
    binding->route.id = id;
    binding->route.key = bytes_copy_to(&space, request.key);
    binding->route.arguments = bytes_copy_to(&space, request.arguments);
    binding->source = request.source;
    binding->destination = request.destination;
    tree_add(&broker->bindings, &binding->by_identity, request.source->base.id,
             bytes_copy_to(&space, buffer_bytes(&identity)));
    tree_add(&request.source->bindings, &binding->at_source, id, NO_NAME);
    tree_add(&request.destination->bindings_in, &binding->at_destination, id, NO_NAME);
    router_add(request.source->router, &binding->route);
    buffer_deinit(&identity);
}

void binding_delete(struct broker *broker, struct binding *binding) {
    struct exchange *source = binding->source;
    struct turn *turn = &broker->turn;
    router_remove(source->router, &binding->route);
    tree_remove(&broker->bindings, &binding->by_identity);
    tree_remove(&source->bindings, &binding->at_source);
    tree_remove(&binding->destination->bindings_in, &binding->at_destination);
    free(binding);
    if (!source->base.auto_delete || source->bindings.count > 0) return;
    turn->unbound_ids = memory_grow(turn->unbound_ids, &turn->unbound_capacity,
                                    turn->unbound_count + 1, sizeof *turn->unbound_ids);
    turn->unbound_ids[turn->unbound_count++] = source->base.id;
}

struct binding_view binding_view_of(const struct binding *binding) {
    return (struct binding_view){
        .id = binding->route.id,
        .source = binding->source->base.name,
        .destination = binding->destination->name,
        .routing_key = binding->route.key,
        .arguments = binding->route.arguments,
        .to_exchange = binding->destination->is_exchange,
    };
}
