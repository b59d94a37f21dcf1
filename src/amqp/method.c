#include "warren/amqp_method.h"

#define FIELDS_MAX 9
#define NOWHERE UINT16_MAX

enum field_kind { FIELD_NONE, FIELD_INTEGER, FIELD_BYTES, FIELD_BIT };

struct field {
    uint8_t kind;
    uint8_t width_bytes; /* Of an integer, or of the length before bytes. */
    uint16_t offset;     /* In struct amqp_method, or NOWHERE. */
};

struct layout {
    uint32_t id;
    const char *name;
    struct field fields[FIELDS_MAX + 1];
};

/* clang-format off */
#define FIELD(kind, width_bytes, member) {kind, width_bytes, offsetof(struct amqp_method, member)}
#define BIT(member) FIELD(FIELD_BIT, 0, member)
#define OCTET(member) FIELD(FIELD_INTEGER, 1, member)
#define SHORT(member) FIELD(FIELD_INTEGER, 2, member)
#define LONG(member) FIELD(FIELD_INTEGER, 4, member)
#define LONG_LONG(member) FIELD(FIELD_INTEGER, 8, member)
#define STRING(member) FIELD(FIELD_BYTES, 1, member)
#define LONG_STRING(member) FIELD(FIELD_BYTES, 4, member)
#define TABLE(member) FIELD(FIELD_BYTES, 4, member)
#define RESERVED_OCTET {FIELD_INTEGER, 1, NOWHERE}
#define RESERVED_STRING {FIELD_BYTES, 1, NOWHERE}
#define RESERVED_LONG_STRING {FIELD_BYTES, 4, NOWHERE}
/* clang-format on */

/* In order of id. */
static const struct layout layouts[] = {
    {AMQP_CONNECTION_START,
     "connection.start",
     {OCTET(version_major), OCTET(version_minor), TABLE(arguments), LONG_STRING(mechanism),
      LONG_STRING(locale)}},
    {AMQP_CONNECTION_START_OK,
     "connection.start-ok",
     {TABLE(arguments), STRING(mechanism), LONG_STRING(secret), STRING(locale)}},
    {AMQP_CONNECTION_SECURE, "connection.secure", {LONG_STRING(secret)}},
    {AMQP_CONNECTION_SECURE_OK, "connection.secure-ok", {LONG_STRING(secret)}},
    {AMQP_CONNECTION_TUNE,
     "connection.tune",
     {SHORT(channel_max), LONG(frame_max), SHORT(heartbeat_s)}},
    {AMQP_CONNECTION_TUNE_OK,
     "connection.tune-ok",
     {SHORT(channel_max), LONG(frame_max), SHORT(heartbeat_s)}},
    {AMQP_CONNECTION_OPEN, "connection.open", {STRING(vhost), RESERVED_STRING, RESERVED_OCTET}},
    {AMQP_CONNECTION_OPEN_OK, "connection.open-ok", {RESERVED_STRING}},
    {AMQP_CONNECTION_CLOSE,
     "connection.close",
     {SHORT(reply_code), STRING(text), LONG(failed_method)}},
    {AMQP_CONNECTION_CLOSE_OK, "connection.close-ok"},
    {AMQP_CONNECTION_BLOCKED, "connection.blocked", {STRING(text)}},
    {AMQP_CONNECTION_UNBLOCKED, "connection.unblocked"},
    {AMQP_CONNECTION_UPDATE_SECRET,
     "connection.update-secret",
     {LONG_STRING(secret), STRING(text)}},
    {AMQP_CONNECTION_UPDATE_SECRET_OK, "connection.update-secret-ok"},
    {AMQP_CHANNEL_OPEN, "channel.open", {RESERVED_STRING}},
    {AMQP_CHANNEL_OPEN_OK, "channel.open-ok", {RESERVED_LONG_STRING}},
    {AMQP_CHANNEL_FLOW, "channel.flow", {BIT(active)}},
    {AMQP_CHANNEL_FLOW_OK, "channel.flow-ok", {BIT(active)}},
    {AMQP_CHANNEL_CLOSE, "channel.close", {SHORT(reply_code), STRING(text), LONG(failed_method)}},
    {AMQP_CHANNEL_CLOSE_OK, "channel.close-ok"},
    {AMQP_ACCESS_REQUEST, "access.request", {RESERVED_STRING, RESERVED_OCTET}},
    {AMQP_ACCESS_REQUEST_OK, "access.request-ok", {SHORT(ticket)}},
    {AMQP_EXCHANGE_DECLARE,
     "exchange.declare",
     {SHORT(ticket), STRING(exchange), STRING(type), BIT(passive), BIT(durable), BIT(auto_delete),
      BIT(internal), BIT(no_wait), TABLE(arguments)}},
    {AMQP_EXCHANGE_DECLARE_OK, "exchange.declare-ok"},
    {AMQP_EXCHANGE_DELETE,
     "exchange.delete",
     {SHORT(ticket), STRING(exchange), BIT(if_unused), BIT(no_wait)}},
    {AMQP_EXCHANGE_DELETE_OK, "exchange.delete-ok"},
    {AMQP_EXCHANGE_BIND,
     "exchange.bind",
     {SHORT(ticket), STRING(destination), STRING(exchange), STRING(routing_key), BIT(no_wait),
      TABLE(arguments)}},
    {AMQP_EXCHANGE_BIND_OK, "exchange.bind-ok"},
    {AMQP_EXCHANGE_UNBIND,
     "exchange.unbind",
     {SHORT(ticket), STRING(destination), STRING(exchange), STRING(routing_key), BIT(no_wait),
      TABLE(arguments)}},
    {AMQP_EXCHANGE_UNBIND_OK, "exchange.unbind-ok"},
    {AMQP_QUEUE_DECLARE,
     "queue.declare",
     {SHORT(ticket), STRING(queue), BIT(passive), BIT(durable), BIT(exclusive), BIT(auto_delete),
      BIT(no_wait), TABLE(arguments)}},
    {AMQP_QUEUE_DECLARE_OK,
     "queue.declare-ok",
     {STRING(queue), LONG(message_count), LONG(consumer_count)}},
    {AMQP_QUEUE_BIND,
     "queue.bind",
     {SHORT(ticket), STRING(queue), STRING(exchange), STRING(routing_key), BIT(no_wait),
      TABLE(arguments)}},
    {AMQP_QUEUE_BIND_OK, "queue.bind-ok"},
    {AMQP_QUEUE_PURGE, "queue.purge", {SHORT(ticket), STRING(queue), BIT(no_wait)}},
    {AMQP_QUEUE_PURGE_OK, "queue.purge-ok", {LONG(message_count)}},
    {AMQP_QUEUE_DELETE,
     "queue.delete",
     {SHORT(ticket), STRING(queue), BIT(if_unused), BIT(if_empty), BIT(no_wait)}},
    {AMQP_QUEUE_DELETE_OK, "queue.delete-ok", {LONG(message_count)}},
    {AMQP_QUEUE_UNBIND,
     "queue.unbind",
     {SHORT(ticket), STRING(queue), STRING(exchange), STRING(routing_key), TABLE(arguments)}},
    {AMQP_QUEUE_UNBIND_OK, "queue.unbind-ok"},
    {AMQP_BASIC_QOS, "basic.qos", {LONG(prefetch_size), SHORT(prefetch_count), BIT(global)}},
    {AMQP_BASIC_QOS_OK, "basic.qos-ok"},
    {AMQP_BASIC_CONSUME,
     "basic.consume",
     {SHORT(ticket), STRING(queue), STRING(consumer_tag), BIT(no_local), BIT(no_ack),
      BIT(exclusive), BIT(no_wait), TABLE(arguments)}},
    {AMQP_BASIC_CONSUME_OK, "basic.consume-ok", {STRING(consumer_tag)}},
    {AMQP_BASIC_CANCEL, "basic.cancel", {STRING(consumer_tag), BIT(no_wait)}},
    {AMQP_BASIC_CANCEL_OK, "basic.cancel-ok", {STRING(consumer_tag)}},
    {AMQP_BASIC_PUBLISH,
     "basic.publish",
     {SHORT(ticket), STRING(exchange), STRING(routing_key), BIT(mandatory), BIT(immediate)}},
    {AMQP_BASIC_RETURN,
     "basic.return",
     {SHORT(reply_code), STRING(text), STRING(exchange), STRING(routing_key)}},
    {AMQP_BASIC_DELIVER,
     "basic.deliver",
     {STRING(consumer_tag), LONG_LONG(delivery_tag), BIT(redelivered), STRING(exchange),
      STRING(routing_key)}},
    {AMQP_BASIC_GET, "basic.get", {SHORT(ticket), STRING(queue), BIT(no_ack)}},
    {AMQP_BASIC_GET_OK,
     "basic.get-ok",
     {LONG_LONG(delivery_tag), BIT(redelivered), STRING(exchange), STRING(routing_key),
      LONG(message_count)}},
    {AMQP_BASIC_GET_EMPTY, "basic.get-empty", {RESERVED_STRING}},
    {AMQP_BASIC_ACK, "basic.ack", {LONG_LONG(delivery_tag), BIT(multiple)}},
    {AMQP_BASIC_REJECT, "basic.reject", {LONG_LONG(delivery_tag), BIT(requeue)}},
    {AMQP_BASIC_RECOVER_ASYNC, "basic.recover-async", {BIT(requeue)}},
    {AMQP_BASIC_RECOVER, "basic.recover", {BIT(requeue)}},
    {AMQP_BASIC_RECOVER_OK, "basic.recover-ok"},
    {AMQP_BASIC_NACK, "basic.nack", {LONG_LONG(delivery_tag), BIT(multiple), BIT(requeue)}},
    {AMQP_CONFIRM_SELECT, "confirm.select", {BIT(no_wait)}},
    {AMQP_CONFIRM_SELECT_OK, "confirm.select-ok"},
    {AMQP_TX_SELECT, "tx.select"},
    {AMQP_TX_SELECT_OK, "tx.select-ok"},
    {AMQP_TX_COMMIT, "tx.commit"},
    {AMQP_TX_COMMIT_OK, "tx.commit-ok"},
    {AMQP_TX_ROLLBACK, "tx.rollback"},
    {AMQP_TX_ROLLBACK_OK, "tx.rollback-ok"},
};

static int compare_with_layout(const void *key, const void *layout) {
    uint32_t wanted = *(const uint32_t *)key, id = ((const struct layout *)layout)->id;
    return (wanted > id) - (wanted < id);
}

static const struct layout *layout_find(uint32_t id) {
    return bsearch(&id, layouts, COUNT_OF(layouts), sizeof *layouts, compare_with_layout);
}

const char *amqp_method_name(uint32_t id) {
    const struct layout *layout = layout_find(id);
    return layout ? layout->name : NULL;
}

static void field_set(struct amqp_method *method, const struct field *field, const void *value,
                      size_t size) {
    if (field->offset != NOWHERE) memcpy((char *)method + field->offset, value, size);
}

static void field_get(const struct amqp_method *method, const struct field *field, void *value,
                      size_t size) {
    if (field->offset != NOWHERE) memcpy(value, (const char *)method + field->offset, size);
}

/* Neighbouring bits share an octet, lowest first. These two return the field after those done. */
static const struct field *read_field(struct reader *reader, const struct field *field,
                                      struct amqp_method *method) {
    if (field->kind == FIELD_BIT) {
        for (uint64_t bits = reader_uint(reader, 1); field->kind == FIELD_BIT; field++, bits >>= 1)
            field_set(method, field, &(bool){bits & 1}, sizeof(bool));
        return field;
    }
    if (field->kind == FIELD_INTEGER) {
        uint64_t integer = reader_uint(reader, field->width_bytes);
        field_set(method, field, &integer, field->width_bytes);
    } else {
        struct bytes bytes = reader_sized(reader, field->width_bytes);
        field_set(method, field, &bytes, sizeof bytes);
    }
    return field + 1;
}

static const struct field *write_field(struct buffer *to, const struct field *field,
                                       const struct amqp_method *method) {
    uint64_t integer = 0;
    if (field->kind == FIELD_BIT) {
        for (unsigned place = 0; field->kind == FIELD_BIT; field++, place++) {
            bool bit = false;
            field_get(method, field, &bit, sizeof bit);
            integer |= (uint64_t)bit << place;
        }
        buffer_add_uint(to, integer, 1);
        return field;
    }
    if (field->kind == FIELD_INTEGER) {
        field_get(method, field, &integer, field->width_bytes);
        buffer_add_uint(to, integer, field->width_bytes);
    } else {
        struct bytes bytes = {0};
        field_get(method, field, &bytes, sizeof bytes);
        if (field->width_bytes == 1) bytes.size = min_u64(bytes.size, AMQP_SHORT_STRING_MAX);
        buffer_add_sized(to, bytes, field->width_bytes);
    }
    return field + 1;
}

bool amqp_method_decode(struct bytes payload, struct amqp_method *method) {
    struct reader reader = reader_of(payload);
    *method = (struct amqp_method){.id = (uint32_t)reader_uint(&reader, 4)};
    const struct layout *layout = layout_find(method->id);
    if (layout == NULL) return false;
    for (const struct field *field = layout->fields; field->kind != FIELD_NONE;)
        field = read_field(&reader, field, method);
    return reader_is_done(&reader);
}

void amqp_write_method(struct buffer *to, uint16_t channel, const struct amqp_method *method) {
    const struct layout *layout = layout_find(method->id);
    ASSERT(layout != NULL);
    buffer_add_uint(to, AMQP_FRAME_METHOD, 1);
    buffer_add_uint(to, channel, 2);
    buffer_extend(to, 4);
    size_t start = to->size;
    buffer_add_uint(to, method->id, 4);
    for (const struct field *field = layout->fields; field->kind != FIELD_NONE;)
        field = write_field(to, field, method);
    uint_store(to->data + start - 4, to->size - start, 4);
    buffer_add_uint(to, AMQP_FRAME_END, 1);
}
