/* The properties of a message: the part of a content header that starts with the flags. */
#pragma once

#include "warren/amqp_table.h"

#define AMQP_TTL_MAX_MS 315360000000ULL /* Ten years. */
#define AMQP_REPLY_QUEUE "amq.rabbitmq.reply-to"

enum amqp_property {
    AMQP_CONTENT_TYPE = 1 << 15,
    AMQP_CONTENT_ENCODING = 1 << 14,
    AMQP_HEADERS = 1 << 13,
    AMQP_DELIVERY_MODE = 1 << 12,
    AMQP_PRIORITY = 1 << 11,
    AMQP_CORRELATION_ID = 1 << 10,
    AMQP_REPLY_TO = 1 << 9,
    AMQP_EXPIRATION = 1 << 8,
    AMQP_MESSAGE_ID = 1 << 7,
    AMQP_TIMESTAMP = 1 << 6,
    AMQP_TYPE = 1 << 5,
    AMQP_USER_ID = 1 << 4,
    AMQP_APP_ID = 1 << 3,
    AMQP_CLUSTER_ID = 1 << 2,
};

/* Absent properties are zero or empty. The bytes are borrowed from what was decoded. */
struct amqp_properties {
    uint16_t present; /* Of enum amqp_property. */
    uint8_t delivery_mode, priority;
    uint64_t timestamp;
    struct bytes content_type, content_encoding, headers, correlation_id, reply_to, expiration,
        message_id, type, user_id, app_id, cluster_id;
};

/* Safe on any bytes. It does not look inside the headers: see amqp_table_is_valid. */
bool amqp_properties_decode(struct bytes encoded, struct amqp_properties *properties);
void amqp_properties_encode(struct buffer *to, const struct amqp_properties *properties);

/* False unless the text is a number of milliseconds that RabbitMQ would accept. */
bool amqp_expiration_parse(struct bytes text, uint64_t *ttl_ms);
