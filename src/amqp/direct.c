/* The methods that every message passes through, coded without the table. */
#include "warren/amqp_method.h"

static struct reader arguments_of(struct bytes payload) {
    struct reader reader = reader_of(payload);
    reader_bytes(&reader, 4);
    return reader;
}

static uint8_t *method_add(struct buffer *to, uint16_t channel, uint32_t id, size_t size) {
    return uint_store(amqp_frame_add(to, AMQP_FRAME_METHOD, channel, 4 + size), id, 4);
}

static uint8_t *string_store(uint8_t *to, struct bytes string) {
    return bytes_store(uint_store(to, string.size, 1), string);
}

bool amqp_decode_publish(struct bytes payload, struct amqp_publish *publish) {
    struct reader reader = arguments_of(payload);
    reader_bytes(&reader, 2);
    publish->exchange = reader_sized(&reader, 1);
    publish->routing_key = reader_sized(&reader, 1);
    uint64_t bits = reader_uint(&reader, 1);
    publish->mandatory = bits & 1;
    publish->immediate = bits & 2;
    return reader_is_done(&reader);
}

void amqp_write_publish(struct buffer *to, uint16_t channel, const struct amqp_publish *publish) {
    size_t size = 5 + publish->exchange.size + publish->routing_key.size;
    uint8_t *next = uint_store(method_add(to, channel, AMQP_BASIC_PUBLISH, size), 0, 2);
    next = string_store(string_store(next, publish->exchange), publish->routing_key);
    *next = (uint8_t)(publish->mandatory | publish->immediate << 1);
}

bool amqp_decode_deliver(struct bytes payload, struct amqp_deliver *deliver) {
    struct reader reader = arguments_of(payload);
    deliver->consumer_tag = reader_sized(&reader, 1);
    deliver->delivery_tag = reader_uint(&reader, 8);
    deliver->redelivered = reader_uint(&reader, 1) & 1;
    deliver->exchange = reader_sized(&reader, 1);
    deliver->routing_key = reader_sized(&reader, 1);
    return reader_is_done(&reader);
}

void amqp_write_deliver(struct buffer *to, uint16_t channel, const struct amqp_deliver *deliver) {
    size_t size =
        12 + deliver->consumer_tag.size + deliver->exchange.size + deliver->routing_key.size;
    uint8_t *next = method_add(to, channel, AMQP_BASIC_DELIVER, size);
    next = uint_store(string_store(next, deliver->consumer_tag), deliver->delivery_tag, 8);
    next = uint_store(next, deliver->redelivered, 1);
    string_store(string_store(next, deliver->exchange), deliver->routing_key);
}

bool amqp_decode_ack(struct bytes payload, struct amqp_ack *ack) {
    struct reader reader = arguments_of(payload);
    ack->delivery_tag = reader_uint(&reader, 8);
    ack->multiple = reader_uint(&reader, 1) & 1;
    return reader_is_done(&reader);
}

void amqp_write_ack(struct buffer *to, uint16_t channel, struct amqp_ack ack) {
    *uint_store(method_add(to, channel, AMQP_BASIC_ACK, 9), ack.delivery_tag, 8) = ack.multiple;
}
