/* Each method on an open channel becomes one command, and each answer becomes its reply. */
#include "parts.h"

#define RANDOM_NAME_BYTES 22 /* Of six bits each. */

struct made_name {
    uint8_t data[sizeof AMQP_REPLY_QUEUE + RANDOM_NAME_BYTES];
};

static struct bytes make_name(struct channel *channel, struct bytes prefix,
                              struct made_name *name) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
    uint8_t *random = bytes_store(name->data, prefix);
    io_random(channel->connection->frontend->io, random, RANDOM_NAME_BYTES);
    for (size_t i = 0; i < RANDOM_NAME_BYTES; i++) random[i] = (uint8_t)digits[random[i] % 64];
    return (struct bytes){name->data, prefix.size + RANDOM_NAME_BYTES};
}

static void propose(struct channel *channel, const struct amqp_method *method,
                    Pb__Command *command) {
    command->no_wait = method->no_wait || method->id == AMQP_BASIC_RECOVER_ASYNC;
    channel_propose(channel, command, PROPOSE_NOW);
}

/* ---- Channels ---- */

static void on_channel_open(struct channel *channel, const struct amqp_method *method) {
    connection_fail(channel->connection, AMQP_CHANNEL_ERROR, "second '%s' seen",
                    amqp_method_name(method->id));
}

static void on_channel_close(struct channel *channel, const struct amqp_method *method) {
    (void)method;
    channel_on_close(channel);
}

/* It changes nothing, but its reply must not pass those to the methods before it. */
static void on_channel_flow(struct channel *channel, const struct amqp_method *method) {
    if (method->active)
        propose(channel, method, EMPTY_COMMAND(SYNC, sync));
    else
        connection_fail(channel->connection, AMQP_NOT_IMPLEMENTED, "active=false");
}

static void on_access_request(struct channel *channel, const struct amqp_method *method) {
    (void)method;
    output_reply(channel, &(struct amqp_method){AMQP_ACCESS_REQUEST_OK, .ticket = 1});
}

/* ---- Exchanges, queues and bindings ---- */

static void on_exchange_declare(struct channel *channel, const struct amqp_method *method) {
    Pb__ExchangeDeclare declare = PB__EXCHANGE_DECLARE__INIT;
    declare.name = field_of_bytes(method->exchange);
    declare.type = field_of_bytes(method->type);
    declare.passive = method->passive;
    declare.durable = method->durable;
    declare.auto_delete = method->auto_delete;
    declare.internal = method->internal;
    declare.arguments = field_of_bytes(method->arguments);
    propose(channel, method, COMMAND_OF(EXCHANGE_DECLARE, exchange_declare, &declare));
}

static void on_exchange_delete(struct channel *channel, const struct amqp_method *method) {
    Pb__ExchangeDelete delete = PB__EXCHANGE_DELETE__INIT;
    delete.name = field_of_bytes(method->exchange);
    delete.if_unused = method->if_unused;
    propose(channel, method, COMMAND_OF(EXCHANGE_DELETE, exchange_delete, &delete));
}

static void on_queue_declare(struct channel *channel, const struct amqp_method *method) {
    struct made_name name;
    Pb__QueueDeclare declare = PB__QUEUE_DECLARE__INIT;
    declare.server_named = method->queue.size == 0 && !method->passive;
    declare.name = field_of_bytes(
        declare.server_named ? make_name(channel, BYTES("amq.gen-"), &name) : method->queue);
    declare.passive = method->passive;
    declare.durable = method->durable;
    declare.exclusive = method->exclusive;
    declare.auto_delete = method->auto_delete;
    declare.arguments = field_of_bytes(method->arguments);
    propose(channel, method, COMMAND_OF(QUEUE_DECLARE, queue_declare, &declare));
}

static void on_queue_delete(struct channel *channel, const struct amqp_method *method) {
    Pb__QueueDelete delete = PB__QUEUE_DELETE__INIT;
    delete.name = field_of_bytes(method->queue);
    delete.if_unused = method->if_unused;
    delete.if_empty = method->if_empty;
    propose(channel, method, COMMAND_OF(QUEUE_DELETE, queue_delete, &delete));
}

static void on_queue_purge(struct channel *channel, const struct amqp_method *method) {
    Pb__QueuePurge purge = PB__QUEUE_PURGE__INIT;
    purge.name = field_of_bytes(method->queue);
    propose(channel, method, COMMAND_OF(QUEUE_PURGE, queue_purge, &purge));
}

static Pb__Command__ActionCase action_of_method(uint32_t id);

/* Binds and unbinds of either kind, which share their place in a command. */
static void on_binding(struct channel *channel, const struct amqp_method *method) {
    bool is_of_queue = method->id == AMQP_QUEUE_BIND || method->id == AMQP_QUEUE_UNBIND;
    Pb__Binding binding = PB__BINDING__INIT;
    binding.source = field_of_bytes(method->exchange);
    binding.destination = field_of_bytes(is_of_queue ? method->queue : method->destination);
    binding.routing_key = field_of_bytes(method->routing_key);
    binding.arguments = field_of_bytes(method->arguments);
    Pb__Command *command = COMMAND_OF(QUEUE_BIND, queue_bind, &binding);
    command->action_case = action_of_method(method->id);
    propose(channel, method, command);
}

/* ---- Consuming ---- */

static void on_qos(struct channel *channel, const struct amqp_method *method) {
    if (method->prefetch_size != 0) {
        connection_fail(channel->connection, AMQP_NOT_IMPLEMENTED, "prefetch_size!=0 (%u)",
                        method->prefetch_size);
        return;
    }
    Pb__Qos qos = PB__QOS__INIT;
    qos.prefetch_count = method->prefetch_count;
    qos.global = method->global;
    propose(channel, method, COMMAND_OF(QOS, qos, &qos));
}

static void on_consume(struct channel *channel, const struct amqp_method *method) {
    struct made_name made_tag, address;
    struct bytes tag = method->consumer_tag;
    if (tag.size == 0) tag = make_name(channel, BYTES("amq.ctag-"), &made_tag);
    Pb__Consume consume = PB__CONSUME__INIT;
    consume.queue = field_of_bytes(method->queue);
    consume.tag = field_of_bytes(tag);
    consume.no_ack = method->no_ack;
    consume.exclusive = method->exclusive;
    consume.arguments = field_of_bytes(method->arguments);
    if (bytes_equal(method->queue, BYTES(AMQP_REPLY_QUEUE))) {
        if (channel->reply_address.size > 0) {
            channel_fail(channel, AMQP_PRECONDITION_FAILED, "reply consumer already set");
            return;
        }
        channel->reply_address =
            bytes_copy(make_name(channel, BYTES(AMQP_REPLY_QUEUE "."), &address));
        channel->reply_tag = bytes_copy(tag);
        consume.reply_address = field_of_bytes(channel->reply_address);
    }
    propose(channel, method, COMMAND_OF(CONSUME, consume, &consume));
}

static void on_cancel(struct channel *channel, const struct amqp_method *method) {
    if (bytes_equal(method->consumer_tag, channel->reply_tag)) {
        bytes_free(channel->reply_address);
        bytes_free(channel->reply_tag);
        channel->reply_address = channel->reply_tag = (struct bytes){0};
    }
    Pb__Cancel cancel = PB__CANCEL__INIT;
    cancel.tag = field_of_bytes(method->consumer_tag);
    propose(channel, method, COMMAND_OF(CANCEL, cancel, &cancel));
}

static void on_get(struct channel *channel, const struct amqp_method *method) {
    Pb__Get get = PB__GET__INIT;
    get.queue = field_of_bytes(method->queue);
    get.no_ack = method->no_ack;
    pacing_on_demand(channel, channel->sent_tag);
    propose(channel, method, COMMAND_OF(GET, get, &get));
}

static void on_plain_method(struct channel *channel, const struct amqp_method *method) {
    Pb__Command *command = EMPTY_COMMAND(SYNC, sync);
    command->action_case = action_of_method(method->id);
    propose(channel, method, command);
}

static void on_tx_method(struct channel *channel, const struct amqp_method *method) {
    if (method->id == AMQP_TX_SELECT)
        channel->is_transactional = true;
    else
        channel->uncommitted_bytes = 0;
    on_plain_method(channel, method);
}

static void on_recover(struct channel *channel, const struct amqp_method *method) {
    if (method->requeue)
        on_plain_method(channel, method);
    else
        connection_fail(channel->connection, AMQP_NOT_IMPLEMENTED, "requeue=false");
}

/* ---- The table ---- */

#define ACTION(name) PB__COMMAND__ACTION_##name

/* Of rows with the same action, the first is the one that a refusal names. */
static const struct route {
    uint32_t id;
    void (*handle)(struct channel *channel, const struct amqp_method *method); /* Or nothing. */
    Pb__Command__ActionCase action;
    uint32_t reply;
} routes[] = {
    {AMQP_BASIC_GET, on_get, ACTION(GET)},
    {AMQP_BASIC_ACK, NULL, ACTION(SETTLE)}, /* This and publish are taken before the table. */
    {AMQP_BASIC_PUBLISH, NULL, ACTION(PUBLISH)},
    {AMQP_BASIC_PUBLISH, NULL, ACTION(STAGE)},
    {AMQP_BASIC_NACK, settle_on_refusal, ACTION(SETTLE)},
    {AMQP_BASIC_REJECT, settle_on_refusal, ACTION(SETTLE)},
    {AMQP_TX_COMMIT, on_tx_method, ACTION(TX_COMMIT), AMQP_TX_COMMIT_OK},
    {AMQP_TX_ROLLBACK, on_tx_method, ACTION(TX_ROLLBACK), AMQP_TX_ROLLBACK_OK},
    {AMQP_TX_SELECT, on_tx_method, ACTION(TX_SELECT), AMQP_TX_SELECT_OK},
    {AMQP_CONFIRM_SELECT, on_plain_method, ACTION(CONFIRM_SELECT), AMQP_CONFIRM_SELECT_OK},
    {AMQP_BASIC_QOS, on_qos, ACTION(QOS), AMQP_BASIC_QOS_OK},
    {AMQP_BASIC_CONSUME, on_consume, ACTION(CONSUME), AMQP_BASIC_CONSUME_OK},
    {AMQP_BASIC_CANCEL, on_cancel, ACTION(CANCEL), AMQP_BASIC_CANCEL_OK},
    {AMQP_BASIC_CANCEL_OK},
    {AMQP_BASIC_RECOVER, on_recover, ACTION(RECOVER), AMQP_BASIC_RECOVER_OK},
    {AMQP_BASIC_RECOVER_ASYNC, on_recover, ACTION(RECOVER)},
    {AMQP_QUEUE_DECLARE, on_queue_declare, ACTION(QUEUE_DECLARE), AMQP_QUEUE_DECLARE_OK},
    {AMQP_QUEUE_DELETE, on_queue_delete, ACTION(QUEUE_DELETE), AMQP_QUEUE_DELETE_OK},
    {AMQP_QUEUE_PURGE, on_queue_purge, ACTION(QUEUE_PURGE), AMQP_QUEUE_PURGE_OK},
    {AMQP_QUEUE_BIND, on_binding, ACTION(QUEUE_BIND), AMQP_QUEUE_BIND_OK},
    {AMQP_QUEUE_UNBIND, on_binding, ACTION(QUEUE_UNBIND), AMQP_QUEUE_UNBIND_OK},
    {AMQP_EXCHANGE_DECLARE, on_exchange_declare, ACTION(EXCHANGE_DECLARE),
     AMQP_EXCHANGE_DECLARE_OK},
    {AMQP_EXCHANGE_DELETE, on_exchange_delete, ACTION(EXCHANGE_DELETE), AMQP_EXCHANGE_DELETE_OK},
    {AMQP_EXCHANGE_BIND, on_binding, ACTION(EXCHANGE_BIND), AMQP_EXCHANGE_BIND_OK},
    {AMQP_EXCHANGE_UNBIND, on_binding, ACTION(EXCHANGE_UNBIND), AMQP_EXCHANGE_UNBIND_OK},
    {AMQP_CHANNEL_OPEN, on_channel_open, ACTION(CHANNEL_OPEN), AMQP_CHANNEL_OPEN_OK},
    {AMQP_CHANNEL_CLOSE, on_channel_close, ACTION(CHANNEL_CLOSE), AMQP_CHANNEL_CLOSE_OK},
    {AMQP_CHANNEL_FLOW, on_channel_flow, ACTION(SYNC), AMQP_CHANNEL_FLOW_OK},
    {AMQP_CHANNEL_FLOW_OK},
    {AMQP_ACCESS_REQUEST, on_access_request},
};

static const struct route *route_of_method(uint32_t id) {
    for (size_t i = 0; i < COUNT_OF(routes); i++)
        if (routes[i].id == id) return &routes[i];
    return NULL;
}

static const struct route *route_of_action(uint32_t action) {
    for (size_t i = 0; i < COUNT_OF(routes) && action != 0; i++)
        if (routes[i].action == action) return &routes[i];
    return NULL;
}

static Pb__Command__ActionCase action_of_method(uint32_t id) {
    const struct route *route = route_of_method(id);
    ASSERT(route != NULL);
    return route->action;
}

uint32_t method_of_action(uint32_t action) {
    const struct route *route = route_of_action(action);
    return route ? route->id : 0;
}

void methods_dispatch(struct channel *channel, const struct amqp_method *method) {
    const struct route *route = route_of_method(method->id);
    if (route == NULL)
        connection_fail(channel->connection, AMQP_COMMAND_INVALID, "unexpected %s on channel %u",
                        amqp_method_name(method->id), channel->number);
    else if (route->handle != NULL)
        route->handle(channel, method);
}

void methods_answer(struct channel *channel, const struct effect_done *done) {
    const struct route *route = route_of_action(done->action);
    if (done->no_wait || route == NULL || route->reply == 0) return;
    uint32_t message_count = (uint32_t)min_u64(done->message_count, UINT32_MAX);
    output_reply(channel,
                 &(struct amqp_method){route->reply, .queue = done->name,
                                       .consumer_tag = done->name, .message_count = message_count,
                                       .consumer_count = done->consumer_count, .active = true});
}
