/* Declaring and deleting queues and exchanges. */
#include "../queues/queues.h"
#include "topology.h"

#define DELAYED_TYPE_NAME "x-delayed-message"

struct destination *destination_find(const struct vhost *vhost, bool is_exchange,
                                     struct bytes name) {
    if (name.size == 0) return is_exchange ? vhost->exchanges : NULL;
    struct destination *table = is_exchange ? vhost->exchanges : vhost->queues, *found = NULL;
    HASH_FIND(hh, table, name.data, name.size, found);
    return found;
}

struct destination *destination_with_id(const struct broker *broker, uint64_t id) {
    return OWNER(tree_find_id(&broker->destinations, id), struct destination, by_id);
}

/* ---- Checking ---- */

bool refuse_missing(struct broker *broker, bool is_exchange, struct bytes name,
                    struct bytes vhost) {
    return refuse(broker, AMQP_NOT_FOUND, "no " NAMED,
                  NAMED_IN(kind_word(is_exchange), name, vhost));
}

bool refuse_reserved(struct broker *broker, bool is_exchange, struct bytes name) {
    return refuse(broker, AMQP_ACCESS_REFUSED, "%s name '%.*s' contains reserved prefix 'amq.*'",
                  kind_word(is_exchange), BYTES_PRINTED(name));
}

bool refuse_default_exchange(struct broker *broker) {
    return refuse(broker, AMQP_ACCESS_REFUSED, "operation not permitted on the default exchange");
}

bool queue_limit_allows(struct broker *broker, const struct declaration *declaration,
                        uint64_t queue_count, uint64_t limit) {
    return queue_count < limit ||
           refuse(broker, AMQP_PRECONDITION_FAILED,
                  "cannot declare queue '%.*s': queue limit in vhost '%.*s' (%" PRIu64
                  ") is reached",
                  BYTES_PRINTED(declaration->name), BYTES_PRINTED(declaration->vhost), limit);
}

struct declaration declaration_of(const struct destination *destination) {
    const struct exchange *exchange = as_exchange((struct destination *)destination);
    return (struct declaration){
        .is_exchange = destination->is_exchange,
        .durable = destination->durable,
        .auto_delete = destination->auto_delete,
        .internal = exchange != NULL && exchange->internal,
        .is_quorum = destination->is_quorum,
        .vhost = destination->vhost->name,
        .name = destination->name,
        .type = exchange != NULL ? exchange->type : NO_NAME,
        .arguments = destination->arguments,
    };
}

static uint64_t declared_setting(const struct declaration *declaration, enum setting setting) {
    struct settings settings;
    settings_resolve((struct setting_sources){declaration->is_exchange, declaration->arguments},
                     &settings, NULL);
    return settings.number[setting];
}

uint64_t declaration_router_kind(const struct declaration *declaration) {
    return bytes_equal(declaration->type, BYTES(DELAYED_TYPE_NAME))
               ? declared_setting(declaration, DELAYED_TYPE)
               : router_kind_named(declaration->type);
}

static struct problem describe(const struct declaration *declaration) {
    struct problem subject;
    problem_set(
        &subject, NAMED,
        NAMED_IN(kind_word(declaration->is_exchange), declaration->name, declaration->vhost));
    return subject;
}

bool declaration_is_valid(struct broker *broker, const struct declaration *declaration) {
    struct problem *problem = &broker->turn.problem;
    broker->turn.refusal = AMQP_PRECONDITION_FAILED;
    if (declaration->name.size > NAME_BYTES_MAX ||
        (declaration->name.size == 0 && !declaration->is_exchange))
        return problem_set(problem, "a name must have from 1 to %d bytes", NAME_BYTES_MAX);
    if (declaration->arguments.size > 0 &&
        !arguments_are_valid(declaration->arguments, declaration->is_exchange,
                             describe(declaration).text, problem))
        return false;
    if (!declaration->is_exchange || declaration_router_kind(declaration) != UNSET) return true;
    if (bytes_equal(declaration->type, BYTES(DELAYED_TYPE_NAME)))
        return problem_set(problem,
                           "Invalid argument, 'x-delayed-type' must be an existing exchange type");
    return problem_set(problem, "unknown exchange type '%.*s'", BYTES_PRINTED(declaration->type));
}

static struct bytes word_of(bool flag) {
    return flag ? BYTES("true") : BYTES("false");
}

bool declaration_is_equivalent(struct broker *broker, const struct declaration *received,
                               const struct declaration *current) {
    const struct {
        const char *name;
        struct bytes received, current;
    } fields[] = {
        {"type", received->type, current->type},
        {"durable", word_of(received->durable), word_of(current->durable)},
        {"auto_delete", word_of(received->auto_delete), word_of(current->auto_delete)},
        {"internal", word_of(received->internal), word_of(current->internal)},
    };
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        if (!bytes_equal(fields[i].received, fields[i].current))
            return refuse(broker, AMQP_PRECONDITION_FAILED,
                          "inequivalent arg '%s' for %s: received '%.*s' but current is '%.*s'",
                          fields[i].name, describe(current).text, BYTES_PRINTED(fields[i].received),
                          BYTES_PRINTED(fields[i].current));
    broker->turn.refusal = AMQP_PRECONDITION_FAILED;
    return arguments_are_equivalent(received->arguments, current->arguments, current->is_exchange,
                                    describe(current).text, &broker->turn.problem);
}

/* ---- Creating ---- */

static struct destination *exchange_allocate(const struct declaration *declaration) {
    struct exchange *exchange = NEW(struct exchange);
    exchange->type = bytes_copy(declaration->type);
    exchange->internal = declaration->internal;
    exchange->is_delayed = bytes_equal(declaration->type, BYTES(DELAYED_TYPE_NAME));
    exchange->kind = (enum router_kind)declaration_router_kind(declaration);
    exchange->router = router_create(exchange->kind);
    shelf_init(&exchange->delayed, sizeof(struct timed_item));
    return &exchange->base;
}

static struct destination *queue_allocate(void) {
    struct queue *queue = NEW(struct queue);
    shelf_init(&queue->ready, sizeof(struct item));
    shelf_init(&queue->retrying, sizeof(struct timed_item));
    sorted_init(&queue->expiries, sizeof(struct expiry));
    return &queue->base;
}

struct destination *destination_create(struct broker *broker, struct vhost *vhost, uint64_t id,
                                       const struct declaration *declaration) {
    bool is_exchange = declaration->is_exchange;
    struct destination *made = is_exchange ? exchange_allocate(declaration) : queue_allocate();
    *made = (struct destination){
        .id = id,
        .vhost = vhost,
        .name = bytes_copy(declaration->name),
        .arguments = declaration->arguments.size > 0 ? bytes_copy(declaration->arguments) : NO_NAME,
        .is_exchange = is_exchange,
        .durable = declaration->durable,
        .auto_delete = declaration->auto_delete,
        .is_quorum = declaration->is_quorum,
    };
    timer_init(&made->timer, id, is_exchange ? delays_on_due : queue_on_due);
    tree_add(&broker->destinations, &made->by_id, id, NO_NAME);
    tree_add(is_exchange ? &vhost->exchange_names : &vhost->queue_names, &made->by_name, 0,
             made->name);
    struct destination **table = is_exchange ? &vhost->exchanges : &vhost->queues;
    HASH_ADD_KEYPTR(hh, *table, made->name.data, made->name.size, made);
    ++*(is_exchange ? &vhost->totals.exchanges : &vhost->totals.queues);
    policies_choose(broker, made);
    return made;
}

static bool counts_as_quorum(const struct broker *broker, const struct declaration *declaration) {
    uint64_t type = declared_setting(declaration, QUEUE_TYPE);
    if (type != UNSET && type != TYPE_UNDEFINED) return type == TYPE_QUORUM;
    const Pb__Change *change = broker_definition(
        broker, (struct definition_key){PB__CHANGE__WHAT_VHOST, declaration->vhost});
    return change != NULL &&
           bytes_equal(bytes_of_field(change->vhost->default_queue_type), BYTES("quorum"));
}

static void warn_of_near_misses(struct broker *broker, const struct destination *destination) {
    struct reader fields = reader_of(destination->arguments);
    for (struct amqp_field field; amqp_table_next(&fields, &field);) {
        const char *meant = broker_argument_hint(field.name, destination->is_exchange);
        if (meant != NULL)
            turn_warn(broker, NAMED ": the argument '%.*s' has no effect; did you mean '%s'?",
                      NAMED_AS(destination), BYTES_PRINTED(field.name), meant);
    }
}

struct destination *destination_declare(struct broker *broker, struct vhost *vhost,
                                        struct declaration declaration) {
    declaration.is_quorum = !declaration.is_exchange && counts_as_quorum(broker, &declaration);
    struct destination *made = destination_create(broker, vhost, ++broker->last_id, &declaration);
    warn_of_near_misses(broker, made);
    if (!made->is_exchange) {
        broker->churn.queues_created++;
        queue_touch(broker, as_queue(made));
    }
    return made;
}

/* ---- Deleting ---- */

static void exchange_empty(struct broker *broker, struct exchange *exchange) {
    TREE_EACH (&exchange->bindings, node)
        binding_delete(broker, OWNER(node, struct binding, at_source));
    delays_cancel_all(broker, exchange);
    router_destroy(exchange->router);
    bytes_free(exchange->type);
}

void destination_delete(struct broker *broker, struct destination *destination) {
    struct vhost *vhost = destination->vhost;
    bool is_exchange = destination->is_exchange;
    TREE_EACH (&destination->bindings_in, node)
        binding_delete(broker, OWNER(node, struct binding, at_destination));
    if (is_exchange)
        exchange_empty(broker, as_exchange(destination));
    else
        queue_empty(broker, as_queue(destination));
    dedupe_destroy(broker, destination->dedupe);
    timer_set(broker, &destination->timer, NEVER);
    tree_remove(&broker->destinations, &destination->by_id);
    tree_remove(is_exchange ? &vhost->exchange_names : &vhost->queue_names, &destination->by_name);
    struct destination **table = is_exchange ? &vhost->exchanges : &vhost->queues;
    HASH_DELETE(hh, *table, destination);
    --*(is_exchange ? &vhost->totals.exchanges : &vhost->totals.queues);
    if (destination->settings != &broker->no_settings) free((void *)destination->settings);
    bytes_free(destination->name);
    bytes_free(destination->arguments);
    free(destination);
}

/* From a list and not by recursion, as each deletion may unbind the next in a long chain. */
void delete_unbound_exchanges(struct broker *broker) {
    struct turn *turn = &broker->turn;
    while (turn->unbound_count > 0) {
        struct exchange *exchange =
            as_exchange(destination_with_id(broker, turn->unbound_ids[--turn->unbound_count]));
        if (exchange != NULL && exchange->bindings.count == 0)
            destination_delete(broker, &exchange->base);
    }
}
