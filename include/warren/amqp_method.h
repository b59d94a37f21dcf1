/* AMQP 0-9-1 methods with RabbitMQ's extensions, for either side of a connection. One structure
 * holds any method, and one table says which fields each has. The methods that every message
 * passes through also have direct coders, at the end.
 *
 *     amqp_write_method(to, 1, &(struct amqp_method){AMQP_QUEUE_PURGE, .queue = BYTES("jobs")});
 */
#pragma once

#include "warren/amqp_frame.h"

#define AMQP_METHOD_ID(class, method) ((class) << 16 | (method))
#define AMQP_SHORT_STRING_MAX 255

enum amqp_method_id {
    AMQP_CONNECTION_START = AMQP_METHOD_ID(10, 10),
    AMQP_CONNECTION_START_OK = AMQP_METHOD_ID(10, 11),
    AMQP_CONNECTION_SECURE = AMQP_METHOD_ID(10, 20),
    AMQP_CONNECTION_SECURE_OK = AMQP_METHOD_ID(10, 21),
    AMQP_CONNECTION_TUNE = AMQP_METHOD_ID(10, 30),
    AMQP_CONNECTION_TUNE_OK = AMQP_METHOD_ID(10, 31),
    AMQP_CONNECTION_OPEN = AMQP_METHOD_ID(10, 40),
    AMQP_CONNECTION_OPEN_OK = AMQP_METHOD_ID(10, 41),
    AMQP_CONNECTION_CLOSE = AMQP_METHOD_ID(10, 50),
    AMQP_CONNECTION_CLOSE_OK = AMQP_METHOD_ID(10, 51),
    AMQP_CONNECTION_BLOCKED = AMQP_METHOD_ID(10, 60),
    AMQP_CONNECTION_UNBLOCKED = AMQP_METHOD_ID(10, 61),
    AMQP_CONNECTION_UPDATE_SECRET = AMQP_METHOD_ID(10, 70),
    AMQP_CONNECTION_UPDATE_SECRET_OK = AMQP_METHOD_ID(10, 71),
    AMQP_CHANNEL_OPEN = AMQP_METHOD_ID(20, 10),
    AMQP_CHANNEL_OPEN_OK = AMQP_METHOD_ID(20, 11),
    AMQP_CHANNEL_FLOW = AMQP_METHOD_ID(20, 20),
    AMQP_CHANNEL_FLOW_OK = AMQP_METHOD_ID(20, 21),
    AMQP_CHANNEL_CLOSE = AMQP_METHOD_ID(20, 40),
    AMQP_CHANNEL_CLOSE_OK = AMQP_METHOD_ID(20, 41),
    AMQP_ACCESS_REQUEST = AMQP_METHOD_ID(30, 10),
    AMQP_ACCESS_REQUEST_OK = AMQP_METHOD_ID(30, 11),
    AMQP_EXCHANGE_DECLARE = AMQP_METHOD_ID(40, 10),
    AMQP_EXCHANGE_DECLARE_OK = AMQP_METHOD_ID(40, 11),
    AMQP_EXCHANGE_DELETE = AMQP_METHOD_ID(40, 20),
    AMQP_EXCHANGE_DELETE_OK = AMQP_METHOD_ID(40, 21),
    AMQP_EXCHANGE_BIND = AMQP_METHOD_ID(40, 30),
    AMQP_EXCHANGE_BIND_OK = AMQP_METHOD_ID(40, 31),
    AMQP_EXCHANGE_UNBIND = AMQP_METHOD_ID(40, 40),
    AMQP_EXCHANGE_UNBIND_OK = AMQP_METHOD_ID(40, 51),
    AMQP_QUEUE_DECLARE = AMQP_METHOD_ID(50, 10),
    AMQP_QUEUE_DECLARE_OK = AMQP_METHOD_ID(50, 11),
    AMQP_QUEUE_BIND = AMQP_METHOD_ID(50, 20),
    AMQP_QUEUE_BIND_OK = AMQP_METHOD_ID(50, 21),
    AMQP_QUEUE_PURGE = AMQP_METHOD_ID(50, 30),
    AMQP_QUEUE_PURGE_OK = AMQP_METHOD_ID(50, 31),
    AMQP_QUEUE_DELETE = AMQP_METHOD_ID(50, 40),
    AMQP_QUEUE_DELETE_OK = AMQP_METHOD_ID(50, 41),
    AMQP_QUEUE_UNBIND = AMQP_METHOD_ID(50, 50),
    AMQP_QUEUE_UNBIND_OK = AMQP_METHOD_ID(50, 51),
    AMQP_BASIC_QOS = AMQP_METHOD_ID(60, 10),
    AMQP_BASIC_QOS_OK = AMQP_METHOD_ID(60, 11),
    AMQP_BASIC_CONSUME = AMQP_METHOD_ID(60, 20),
    AMQP_BASIC_CONSUME_OK = AMQP_METHOD_ID(60, 21),
    AMQP_BASIC_CANCEL = AMQP_METHOD_ID(60, 30),
    AMQP_BASIC_CANCEL_OK = AMQP_METHOD_ID(60, 31),
    AMQP_BASIC_PUBLISH = AMQP_METHOD_ID(60, 40),
    AMQP_BASIC_RETURN = AMQP_METHOD_ID(60, 50),
    AMQP_BASIC_DELIVER = AMQP_METHOD_ID(60, 60),
    AMQP_BASIC_GET = AMQP_METHOD_ID(60, 70),
    AMQP_BASIC_GET_OK = AMQP_METHOD_ID(60, 71),
    AMQP_BASIC_GET_EMPTY = AMQP_METHOD_ID(60, 72),
    AMQP_BASIC_ACK = AMQP_METHOD_ID(60, 80),
    AMQP_BASIC_REJECT = AMQP_METHOD_ID(60, 90),
    AMQP_BASIC_RECOVER_ASYNC = AMQP_METHOD_ID(60, 100),
    AMQP_BASIC_RECOVER = AMQP_METHOD_ID(60, 110),
    AMQP_BASIC_RECOVER_OK = AMQP_METHOD_ID(60, 111),
    AMQP_BASIC_NACK = AMQP_METHOD_ID(60, 120),
    AMQP_CONFIRM_SELECT = AMQP_METHOD_ID(85, 10),
    AMQP_CONFIRM_SELECT_OK = AMQP_METHOD_ID(85, 11),
    AMQP_TX_SELECT = AMQP_METHOD_ID(90, 10),
    AMQP_TX_SELECT_OK = AMQP_METHOD_ID(90, 11),
    AMQP_TX_COMMIT = AMQP_METHOD_ID(90, 20),
    AMQP_TX_COMMIT_OK = AMQP_METHOD_ID(90, 21),
    AMQP_TX_ROLLBACK = AMQP_METHOD_ID(90, 30),
    AMQP_TX_ROLLBACK_OK = AMQP_METHOD_ID(90, 31),
};

/* Fields that a method does not have are zero. Decoded bytes are borrowed from the frame. */
struct amqp_method {
    uint32_t id;
    struct bytes queue, exchange, routing_key, consumer_tag;
    struct bytes destination; /* Of a binding between exchanges, whose source is `exchange`. */
    struct bytes type;
    struct bytes arguments; /* A table, unchecked. In the handshake, the sender's properties. */
    struct bytes text;      /* A reply text or a reason. */
    struct bytes vhost, mechanism, secret, locale;
    uint64_t delivery_tag;
    uint32_t message_count, consumer_count, prefetch_size, frame_max;
    uint32_t failed_method; /* The id of the method that caused a close, or 0. */
    uint16_t reply_code, prefetch_count, channel_max, heartbeat_s, ticket;
    uint8_t version_major, version_minor;
    bool no_wait, passive, durable, exclusive, auto_delete, internal, if_unused, if_empty, global,
        no_local, no_ack, mandatory, immediate, redelivered, multiple, requeue, active;
};

/* "queue.declare", or NULL for an id that is no method. */
const char *amqp_method_name(uint32_t id);

/* The id at the start of a method frame's payload, or 0 if that is too short. */
static inline uint32_t amqp_method_id(struct bytes payload) {
    return payload.size < 4 ? 0 : (uint32_t)uint_load(payload.data, 4);
}

/* Safe on any payload. False if the method is unknown or malformed; `id` is set all the same. */
bool amqp_method_decode(struct bytes payload, struct amqp_method *method);

/* Adds a whole frame. Short strings are cut to AMQP_SHORT_STRING_MAX. */
void amqp_write_method(struct buffer *to, uint16_t channel, const struct amqp_method *method);

/* ---- Direct coders. A decoder takes a payload whose id the caller has looked at ---- */

struct amqp_publish {
    struct bytes exchange, routing_key;
    bool mandatory, immediate;
};

struct amqp_deliver {
    struct bytes consumer_tag, exchange, routing_key;
    uint64_t delivery_tag;
    bool redelivered;
};

struct amqp_ack {
    uint64_t delivery_tag;
    bool multiple;
};

bool amqp_decode_publish(struct bytes payload, struct amqp_publish *publish);
bool amqp_decode_deliver(struct bytes payload, struct amqp_deliver *deliver);
bool amqp_decode_ack(struct bytes payload, struct amqp_ack *ack);

/* Names must fit a short string. */
void amqp_write_publish(struct buffer *to, uint16_t channel, const struct amqp_publish *publish);
void amqp_write_deliver(struct buffer *to, uint16_t channel, const struct amqp_deliver *deliver);
void amqp_write_ack(struct buffer *to, uint16_t channel, struct amqp_ack ack);
