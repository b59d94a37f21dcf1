#include "warren/amqp_properties.h"

#define UNKNOWN_FLAGS 3 /* A fifteenth property, and more flags to follow. */

static struct bytes bytes_if(bool present, struct reader *reader, size_t width_bytes) {
    return present ? reader_sized(reader, width_bytes) : (struct bytes){0};
}

static uint64_t uint_if(bool present, struct reader *reader, size_t width_bytes) {
    return present ? reader_uint(reader, width_bytes) : 0;
}

bool amqp_properties_decode(struct bytes encoded, struct amqp_properties *properties) {
    struct reader reader = reader_of(encoded);
    uint16_t present = (uint16_t)reader_uint(&reader, 2);
    properties->present = present;
    properties->content_type = bytes_if(present & AMQP_CONTENT_TYPE, &reader, 1);
    properties->content_encoding = bytes_if(present & AMQP_CONTENT_ENCODING, &reader, 1);
    properties->headers = bytes_if(present & AMQP_HEADERS, &reader, 4);
    properties->delivery_mode = (uint8_t)uint_if(present & AMQP_DELIVERY_MODE, &reader, 1);
    properties->priority = (uint8_t)uint_if(present & AMQP_PRIORITY, &reader, 1);
    properties->correlation_id = bytes_if(present & AMQP_CORRELATION_ID, &reader, 1);
    properties->reply_to = bytes_if(present & AMQP_REPLY_TO, &reader, 1);
    properties->expiration = bytes_if(present & AMQP_EXPIRATION, &reader, 1);
    properties->message_id = bytes_if(present & AMQP_MESSAGE_ID, &reader, 1);
    properties->timestamp = uint_if(present & AMQP_TIMESTAMP, &reader, 8);
    properties->type = bytes_if(present & AMQP_TYPE, &reader, 1);
    properties->user_id = bytes_if(present & AMQP_USER_ID, &reader, 1);
    properties->app_id = bytes_if(present & AMQP_APP_ID, &reader, 1);
    properties->cluster_id = bytes_if(present & AMQP_CLUSTER_ID, &reader, 1);
    return reader_is_done(&reader) && !(present & UNKNOWN_FLAGS);
}

void amqp_properties_encode(struct buffer *to, const struct amqp_properties *properties) {
    uint16_t present = properties->present;
    buffer_add_uint(to, present, 2);
    if (present & AMQP_CONTENT_TYPE) buffer_add_sized(to, properties->content_type, 1);
    if (present & AMQP_CONTENT_ENCODING) buffer_add_sized(to, properties->content_encoding, 1);
    if (present & AMQP_HEADERS) buffer_add_sized(to, properties->headers, 4);
    if (present & AMQP_DELIVERY_MODE) buffer_add_uint(to, properties->delivery_mode, 1);
    if (present & AMQP_PRIORITY) buffer_add_uint(to, properties->priority, 1);
    if (present & AMQP_CORRELATION_ID) buffer_add_sized(to, properties->correlation_id, 1);
    if (present & AMQP_REPLY_TO) buffer_add_sized(to, properties->reply_to, 1);
    if (present & AMQP_EXPIRATION) buffer_add_sized(to, properties->expiration, 1);
    if (present & AMQP_MESSAGE_ID) buffer_add_sized(to, properties->message_id, 1);
    if (present & AMQP_TIMESTAMP) buffer_add_uint(to, properties->timestamp, 8);
    if (present & AMQP_TYPE) buffer_add_sized(to, properties->type, 1);
    if (present & AMQP_USER_ID) buffer_add_sized(to, properties->user_id, 1);
    if (present & AMQP_APP_ID) buffer_add_sized(to, properties->app_id, 1);
    if (present & AMQP_CLUSTER_ID) buffer_add_sized(to, properties->cluster_id, 1);
}

bool amqp_expiration_parse(struct bytes text, uint64_t *ttl_ms) {
    size_t first = text.size > 1 && text.data[0] == '+';
    uint64_t value = 0;
    for (size_t i = first; i < text.size; i++) {
        if (text.data[i] < '0' || text.data[i] > '9') return false;
        value = value * 10 + (uint64_t)(text.data[i] - '0');
        if (value > AMQP_TTL_MAX_MS) return false;
    }
    *ttl_ms = value;
    return text.size > 0;
}
