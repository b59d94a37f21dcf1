/* Checks a whole message and proposes it. Apply can then trust its properties. */
#include "parts.h"
#include "warren/broker_view.h"

static bool check_route_header(struct channel *channel, struct amqp_field field) {
    if (field.value.type == 'A') return true;
    channel_fail(channel, AMQP_PRECONDITION_FAILED,
                 "invalid message: the header '%.*s' must be an array", BYTES_PRINTED(field.name));
    return false;
}

static bool check_headers(struct channel *channel, struct bytes headers, struct message *message) {
    if (!amqp_table_is_valid(headers)) {
        connection_fail(channel->connection, AMQP_FRAME_ERROR,
                        "the headers of a message are malformed or nested deeper than %d",
                        AMQP_TABLE_DEPTH_MAX);
        return false;
    }
    struct reader reader = reader_of(headers);
    for (struct amqp_field field; amqp_table_next(&reader, &field);) {
        bool is_bcc = bytes_equal(field.name, BYTES("BCC"));
        if (is_bcc) message->flags |= MESSAGE_HAS_BCC;
        if ((is_bcc || bytes_equal(field.name, BYTES("CC"))) && !check_route_header(channel, field))
            return false;
    }
    return true;
}

static bool may_impersonate(const struct connection *connection) {
    const Pb__User *user =
        broker_user(cluster_broker(connection->frontend->cluster), connection->user);
    for (size_t i = 0; user != NULL && i < user->n_tags; i++)
        if (bytes_equal(bytes_of_field(user->tags[i]), BYTES("impersonator"))) return true;
    return false;
}

static bool check_user_id(struct channel *channel, struct bytes user_id) {
    const struct connection *connection = channel->connection;
    if (bytes_equal(user_id, connection->user) || may_impersonate(connection)) return true;
    channel_fail(channel, AMQP_PRECONDITION_FAILED,
                 "user_id property set to '%.*s' but authenticated user was '%.*s'",
                 BYTES_PRINTED(user_id), BYTES_PRINTED(connection->user));
    return false;
}

static bool check_expiration(struct channel *channel, struct bytes expiration) {
    uint64_t ttl_ms;
    if (amqp_expiration_parse(expiration, &ttl_ms)) return true;
    channel_fail(channel, AMQP_PRECONDITION_FAILED,
                 "invalid expiration '%.*s': expected milliseconds, up to ten years",
                 BYTES_PRINTED(expiration));
    return false;
}

static bool address_reply(struct channel *channel, struct amqp_properties *properties,
                          struct message *message) {
    if (channel->reply_address.size == 0) {
        channel_fail(channel, AMQP_PRECONDITION_FAILED, "fast reply consumer does not exist");
        return false;
    }
    struct buffer *encoded = &channel->connection->frontend->properties;
    encoded->size = 0;
    properties->reply_to = channel->reply_address;
    amqp_properties_encode(encoded, properties);
    message->properties = buffer_bytes(encoded);
    return true;
}

static bool prepare(struct channel *channel, struct message *message) {
    struct amqp_properties properties;
    if (!amqp_properties_decode(message->properties, &properties)) {
        connection_fail(channel->connection, AMQP_FRAME_ERROR,
                        "cannot decode the properties of a message");
        return false;
    }
    uint16_t present = properties.present;
    return (!(present & AMQP_HEADERS) || check_headers(channel, properties.headers, message)) &&
           (!(present & AMQP_USER_ID) || check_user_id(channel, properties.user_id)) &&
           (!(present & AMQP_EXPIRATION) || check_expiration(channel, properties.expiration)) &&
           (!bytes_equal(properties.reply_to, BYTES(AMQP_REPLY_QUEUE)) ||
            address_reply(channel, &properties, message));
}

void publish_message(struct channel *channel, struct message *message) {
    struct frontend *frontend = channel->connection->frontend;
    if (!prepare(channel, message)) return;
    settle_flush(channel->connection);
    pacing_on_publish(channel, message);
    channel->is_used = true;
    if (channel->is_transactional) channel->uncommitted_bytes += message->body_size;
    histogram_add(&frontend->stats.message_size_bytes, message->body_size);
    proposer_publish(frontend->proposer, channel->subject.id, message);
}
