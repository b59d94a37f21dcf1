/* A stored message as the frames of a delivery, a get-ok or a return. */
#include "parts.h"

/* The properties as a client may see them: without BCC, and with the count of deliveries. */
static struct bytes shown_properties(struct frontend *frontend, const struct message *message,
                                     uint32_t delivery_count) {
    struct amqp_properties properties;
    if ((delivery_count == 0 && !(message->flags & MESSAGE_HAS_BCC)) ||
        !amqp_properties_decode(message->properties, &properties))
        return message->properties;
    struct bytes count_name = BYTES("x-delivery-count");
    struct buffer *headers = &frontend->headers;
    headers->size = frontend->properties.size = 0;
    struct reader reader = reader_of(properties.headers);
    for (struct amqp_field field; amqp_table_next(&reader, &field);) {
        if (bytes_equal(field.name, BYTES("BCC"))) continue;
        if (delivery_count > 0 && bytes_equal(field.name, count_name)) continue;
        amqp_put_field(headers, field);
    }
    if (delivery_count > 0) {
        amqp_put_name(headers, count_name);
        amqp_put_integer(headers, delivery_count);
    }
    properties.present |= AMQP_HEADERS;
    properties.headers = buffer_bytes(headers);
    amqp_properties_encode(&frontend->properties, &properties);
    return buffer_bytes(&frontend->properties);
}

static void encode_method(struct buffer *to, uint16_t number, enum effect_kind kind,
                          const struct effect_delivery *delivery, const struct message *message) {
    if (kind == EFFECT_DELIVER) {
        amqp_write_deliver(to, number,
                           &(struct amqp_deliver){.consumer_tag = delivery->consumer_tag,
                                                  .exchange = message->exchange,
                                                  .routing_key = message->routing_key,
                                                  .delivery_tag = delivery->delivery_tag,
                                                  .redelivered = delivery->redelivered});
        return;
    }
    amqp_write_method(
        to, number,
        &(struct amqp_method){kind == EFFECT_GET_OK ? AMQP_BASIC_GET_OK : AMQP_BASIC_RETURN,
                              .exchange = message->exchange, .routing_key = message->routing_key,
                              .delivery_tag = delivery->delivery_tag,
                              .redelivered = delivery->redelivered,
                              .message_count = delivery->messages_left, .reply_code = AMQP_NO_ROUTE,
                              .text = BYTES("NO_ROUTE")});
}

bool encode_message(struct buffer *to, const struct channel *channel, enum effect_kind kind,
                    const struct effect_delivery *delivery, struct bytes blob) {
    struct connection *connection = channel->connection;
    struct message message;
    if (!message_decode(blob, &message)) return false;
    encode_method(to, channel->number, kind, delivery, &message);
    amqp_write_content_header(
        to, channel->number, message.body_size,
        shown_properties(connection->frontend, &message, delivery->delivery_count));
    amqp_write_body(to, channel->number, message.body, connection->frame_max);
    return true;
}
