/* The commands by which clients change the topology. */
#include "clients.h"

/* As RabbitMQ does, for names that were pasted with the end of their line. */
static struct bytes without_line_ends(struct broker *broker, ProtobufCBinaryData field) {
    uint8_t *name = arena_alloc(&broker->turn.arena, field.len);
    size_t size = 0;
    for (size_t i = 0; i < field.len; i++)
        if (field.data[i] != '\n' && field.data[i] != '\r') name[size++] = field.data[i];
    return (struct bytes){name, size};
}

static bool queue_name(struct broker *broker, const struct channel *channel,
                       ProtobufCBinaryData field, struct bytes *name) {
    *name = field.len > 0 ? without_line_ends(broker, field) : channel->last_queue;
    return field.len > 0 || name->size > 0 ||
           refuse(broker, AMQP_NOT_FOUND, "no previously declared queue");
}

static bool refuse_locked(struct broker *broker, const struct queue *queue) {
    return refuse(broker, AMQP_RESOURCE_LOCKED,
                  "cannot obtain exclusive access to locked " NAMED ". It could be originally "
                  "declared on another connection or the exclusive property value does not match "
                  "that of the original declaration.",
                  NAMED_AS(&queue->base));
}

/* Accepts NULL. */
static bool is_unlocked(struct broker *broker, const struct channel *channel,
                        const struct queue *queue) {
    return queue == NULL || queue->owner == NULL || queue->owner == channel->connection ||
           refuse_locked(broker, queue);
}

struct queue *queue_for_reading(struct broker *broker, struct channel *channel,
                                ProtobufCBinaryData field) {
    struct bytes name;
    if (!queue_name(broker, channel, field, &name)) return NULL;
    struct queue *queue = queue_find(channel->vhost, name);
    if (queue == NULL) {
        if (access_check(broker, channel, ACCESS_READ, false, name))
            refuse_missing(broker, false, name, channel->vhost->name);
        return NULL;
    }
    bool may_read = access_check_use(broker, channel, ACCESS_READ, &queue->base) &&
                    is_unlocked(broker, channel, queue);
    return may_read ? queue : NULL;
}

/* Naming a dead-letter or alternate exchange moves messages as a binding does. */
static bool may_forward(struct broker *broker, const struct channel *channel,
                        const struct declaration *wanted) {
    enum setting forward = wanted->is_exchange ? ALTERNATE_EXCHANGE : DEAD_LETTER_EXCHANGE;
    struct settings settings;
    settings_resolve((struct setting_sources){wanted->is_exchange, wanted->arguments}, &settings,
                     NULL);
    return settings.number[forward] == UNSET ||
           (access_check(broker, channel, ACCESS_READ, wanted->is_exchange, wanted->name) &&
            access_check(broker, channel, ACCESS_WRITE, true, settings.text[forward]));
}

static bool is_reserved(struct bytes name) {
    return bytes_start_with(name, BYTES("amq."));
}

/* `existing` may be NULL. */
static bool may_declare(struct broker *broker, const struct channel *channel,
                        const struct declaration *wanted, const struct destination *existing,
                        bool is_server_named) {
    if (existing == NULL && !is_server_named && is_reserved(wanted->name))
        return refuse_reserved(broker, wanted->is_exchange, wanted->name);
    if (!declaration_is_valid(broker, wanted)) return false;
    if (existing == NULL) return may_forward(broker, channel, wanted);
    struct declaration current = declaration_of(existing);
    if (!existing->is_exchange && ((const struct queue *)existing)->owner != NULL)
        current.durable = wanted->durable; /* It ends with its connection either way. */
    return declaration_is_equivalent(broker, wanted, &current);
}

/* As in RabbitMQ 4.2.5 it needs no right to the name, which monitors such as KEDA rely on. */
static struct destination *find_passively(struct broker *broker, const struct channel *channel,
                                          bool is_exchange, struct bytes name) {
    struct destination *found = destination_find(channel->vhost, is_exchange, name);
    if (found == NULL) refuse_missing(broker, is_exchange, name, channel->vhost->name);
    return found;
}

bool apply_exchange_declare(struct broker *broker, struct channel *channel,
                            const Pb__Command *command) {
    const Pb__ExchangeDeclare *declare = command->exchange_declare;
    struct declaration wanted = {
        .is_exchange = true,
        .durable = declare->durable,
        .auto_delete = declare->auto_delete,
        .internal = declare->internal,
        .vhost = channel->vhost->name,
        .name = without_line_ends(broker, declare->name),
        .type = bytes_of_field(declare->type),
        .arguments = bytes_of_field(declare->arguments),
    };
    if (wanted.name.size == 0) return refuse_default_exchange(broker);
    if (declare->passive) return find_passively(broker, channel, true, wanted.name) != NULL;
    const struct destination *existing = destination_find(channel->vhost, true, wanted.name);
    if (!access_check(broker, channel, ACCESS_CONFIGURE, true, wanted.name) ||
        !may_declare(broker, channel, &wanted, existing, false))
        return false;
    if (existing == NULL) destination_declare(broker, channel->vhost, wanted);
    return true;
}

bool apply_exchange_delete(struct broker *broker, struct channel *channel,
                           const Pb__Command *command) {
    struct bytes name = without_line_ends(broker, command->exchange_delete->name);
    if (name.size == 0) return refuse_default_exchange(broker);
    if (is_reserved(name))
        return refuse(broker, AMQP_ACCESS_REFUSED, "deletion of system " NAMED " not allowed",
                      NAMED_IN("exchange", name, channel->vhost->name));
    if (!access_check(broker, channel, ACCESS_CONFIGURE, true, name)) return false;
    struct exchange *exchange = exchange_find(channel->vhost, name);
    if (exchange == NULL) return true;
    if (command->exchange_delete->if_unused && exchange->bindings.count > 0)
        return refuse(broker, AMQP_PRECONDITION_FAILED, NAMED " in use", NAMED_AS(&exchange->base));
    destination_delete(broker, &exchange->base);
    return true;
}

/* Servers declare a reply address to learn whether its client is still there. */
static bool declare_reply_address(struct broker *broker, const struct vhost *vhost,
                                  struct bytes name) {
    if (!bytes_equal(name, BYTES(AMQP_REPLY_QUEUE)) && !tree_find(&vhost->reply_consumers, 0, name))
        return refuse_missing(broker, false, name, vhost->name);
    broker->turn.done.name = name;
    broker->turn.done.consumer_count = 1;
    return true;
}

static struct queue *declare_queue(struct broker *broker, struct channel *channel,
                                   const Pb__QueueDeclare *declare, struct bytes name) {
    struct vhost *vhost = channel->vhost;
    struct declaration wanted = {.durable = declare->durable,
                                 .auto_delete = declare->auto_delete,
                                 .vhost = vhost->name,
                                 .name = name,
                                 .arguments = bytes_of_field(declare->arguments)};
    struct queue *queue = queue_find(vhost, name);
    if (!access_check(broker, channel, ACCESS_CONFIGURE, false, name)) return NULL;
    if (queue != NULL && queue->owner != (declare->exclusive ? channel->connection : NULL)) {
        refuse_locked(broker, queue);
        return NULL;
    }
    if (!may_declare(broker, channel, &wanted, queue != NULL ? &queue->base : NULL,
                     declare->server_named))
        return NULL;
    if (queue != NULL) return queue;
    if (!queue_limit_allows(broker, &wanted, vhost->totals.queues,
                            vhost_limit(broker, vhost->name, BYTES("max-queues"))))
        return NULL;
    queue = as_queue(destination_declare(broker, vhost, wanted));
    if (declare->exclusive) client_connection_own(channel->connection, queue);
    return queue;
}

bool apply_queue_declare(struct broker *broker, struct channel *channel,
                         const Pb__Command *command) {
    const Pb__QueueDeclare *declare = command->queue_declare;
    struct bytes name;
    if (!queue_name(broker, channel, declare->name, &name)) return false;
    if (bytes_start_with(name, BYTES(AMQP_REPLY_QUEUE)))
        return declare_reply_address(broker, channel->vhost, name);
    struct queue *queue = declare->passive ? as_queue(find_passively(broker, channel, false, name))
                                           : declare_queue(broker, channel, declare, name);
    if (queue == NULL || !is_unlocked(broker, channel, queue)) return false;
    queue_touch(broker, queue);
    broker->churn.queues_declared += !declare->passive;
    bytes_free(channel->last_queue);
    channel->last_queue = bytes_copy(queue->base.name);
    broker->turn.done.name = turn_copy(broker, queue->base.name);
    broker->turn.done.message_count = queue->ready.records.count;
    broker->turn.done.consumer_count = queue->consumer_count;
    return true;
}

bool apply_queue_delete(struct broker *broker, struct channel *channel,
                        const Pb__Command *command) {
    const Pb__QueueDelete *delete = command->queue_delete;
    struct bytes name;
    if (!queue_name(broker, channel, delete->name, &name) ||
        !access_check(broker, channel, ACCESS_CONFIGURE, false, name))
        return false;
    struct queue *queue = queue_find(channel->vhost, name);
    if (queue == NULL) {
        turn_emit_done(broker, channel->speaker.lease, command);
        return true;
    }
    if (!is_unlocked(broker, channel, queue)) return false;
    uint64_t count = queue->ready.records.count + queue->retrying.records.count;
    if (delete->if_unused && queue->consumer_count > 0)
        return refuse(broker, AMQP_PRECONDITION_FAILED, NAMED " in use", NAMED_AS(&queue->base));
    if (delete->if_empty && count > 0)
        return refuse(broker, AMQP_PRECONDITION_FAILED, NAMED " not empty", NAMED_AS(&queue->base));
    broker->turn.done.message_count = count;
    /* Before the consumers are cancelled: some clients fail a call that a cancel interrupts. */
    turn_emit_done(broker, channel->speaker.lease, command);
    destination_delete(broker, &queue->base);
    return true;
}

bool apply_queue_purge(struct broker *broker, struct channel *channel, const Pb__Command *command) {
    struct queue *queue = queue_for_reading(broker, channel, command->queue_purge->name);
    if (queue == NULL) return false;
    broker->turn.done.message_count = queue_purge(broker, queue);
    return true;
}

static bool change_binding(struct broker *broker, struct binding_request request, bool binds) {
    struct binding *binding = binding_find(broker, request);
    if (!binds && binding != NULL) binding_delete(broker, binding);
    if (!binds || binding != NULL) return true;
    if (!binding_is_valid(broker, request.source->kind, request.key, request.arguments))
        return false;
    binding_create(broker, ++broker->last_id, request);
    return true;
}

bool apply_binding(struct broker *broker, struct channel *channel, const Pb__Command *command) {
    const Pb__Binding *binding = command->queue_bind;
    Pb__Command__ActionCase action = command->action_case;
    bool to_exchange = action == PB__COMMAND__ACTION_EXCHANGE_BIND ||
                       action == PB__COMMAND__ACTION_EXCHANGE_UNBIND;
    bool binds =
        action == PB__COMMAND__ACTION_EXCHANGE_BIND || action == PB__COMMAND__ACTION_QUEUE_BIND;
    struct vhost *vhost = channel->vhost;
    struct bytes source = without_line_ends(broker, binding->source);
    struct bytes destination = without_line_ends(broker, binding->destination);
    if (!to_exchange && !queue_name(broker, channel, binding->destination, &destination))
        return false;
    if (!access_check(broker, channel, ACCESS_WRITE, to_exchange, destination)) return false;
    if (source.size == 0 || (to_exchange && destination.size == 0))
        return refuse_default_exchange(broker);
    if (!access_check(broker, channel, ACCESS_READ, true, source)) return false;

    bool names_nothing = binding->destination.len == 0 && binding->routing_key.len == 0;
    struct binding_request request = {
        .source = exchange_find(vhost, source),
        .destination = destination_find(vhost, to_exchange, destination),
        .key = names_nothing ? destination : bytes_of_field(binding->routing_key),
        .arguments = bytes_of_field(binding->arguments),
    };
    if (!is_unlocked(broker, channel, as_queue(request.destination))) return false;
    if (request.source == NULL) return !binds || refuse_missing(broker, true, source, vhost->name);
    if (request.destination == NULL)
        return !binds || refuse_missing(broker, to_exchange, destination, vhost->name);
    return access_check_topic(broker, channel, ACCESS_READ, request.source, request.key, NO_NAME) &&
           change_binding(broker, request, binds);
}
