/* Puts a message together from its method, header and body frames. Nearly always they follow one
 * another in the read buffer and are used where they lie. Otherwise they are gathered here, and a
 * large body is passed on to the log in chunks as it comes. */
#include "parts.h"

#define CHUNK_BYTES_LEAST (64 * KIB)
#define ASSEMBLING_BYTES_MAX (16 * MIB) /* For one connection, over all its channels. */
#define STAGED_MESSAGES_MAX 4           /* Likewise, in messages of the largest size. */

struct incoming {
    struct message message; /* It owns the names and the properties. */
    bool has_header;
    uint32_t received_bytes, staged_bytes;
    struct buffer body; /* What is not staged yet. */
    size_t held_bytes;
};

/* Parts the message from its channel and from the connection's accounts. */
static struct incoming *incoming_take(struct channel *channel) {
    struct incoming *incoming = channel->incoming;
    channel->incoming = NULL;
    channel->connection->assembling_bytes -= incoming->held_bytes;
    channel->connection->staged_bytes -= incoming->staged_bytes;
    return incoming;
}

static void incoming_destroy(struct incoming *incoming) {
    bytes_free(incoming->message.exchange);
    bytes_free(incoming->message.routing_key);
    bytes_free(incoming->message.properties);
    buffer_deinit(&incoming->body);
    free(incoming);
}

void content_discard(struct channel *channel) {
    if (channel->incoming != NULL) incoming_destroy(incoming_take(channel));
}

/* ---- Frame by frame ---- */

static void stage(struct channel *channel, struct bytes part) {
    struct connection *connection = channel->connection;
    channel->is_used = true;
    channel->incoming->staged_bytes += (uint32_t)part.size;
    connection->staged_bytes += part.size;
    for (struct reader rest = reader_of(part); rest.bytes_left > 0;)
        proposer_stage(connection->frontend->proposer, channel->subject.id,
                       reader_bytes(&rest, min_u64(rest.bytes_left, CHUNK_BYTES_MAX)));
}

static void keep_body(struct channel *channel, struct bytes part) {
    struct incoming *incoming = channel->incoming;
    bool is_last = incoming->received_bytes == incoming->message.body_size;
    bool makes_chunk = incoming->message.flags & MESSAGE_STAGED &&
                       (is_last || incoming->body.size + part.size >= CHUNK_BYTES_LEAST);
    if (makes_chunk && incoming->body.size == 0) {
        stage(channel, part);
        return;
    }
    buffer_add(&incoming->body, part);
    if (!makes_chunk) return;
    stage(channel, buffer_bytes(&incoming->body));
    incoming->body.size = 0;
}

static void check_half_sent(struct channel *channel) {
    struct connection *connection = channel->connection;
    struct incoming *incoming = channel->incoming;
    size_t held_bytes = incoming->message.properties.size + incoming->body.capacity;
    connection->assembling_bytes += held_bytes - incoming->held_bytes;
    incoming->held_bytes = held_bytes;
    uint64_t staged_max = STAGED_MESSAGES_MAX * connection->frontend->options.message_bytes_max;
    if (connection->assembling_bytes > ASSEMBLING_BYTES_MAX ||
        connection->staged_bytes > staged_max)
        connection_fail(connection, AMQP_RESOURCE_ERROR,
                        "too many half-sent messages on this connection: finish some before "
                        "starting others");
}

static void finish_if_whole(struct channel *channel) {
    if (channel->incoming->received_bytes < channel->incoming->message.body_size) {
        check_half_sent(channel);
        return;
    }
    struct incoming *incoming = incoming_take(channel);
    struct message message = incoming->message;
    message.body = buffer_bytes(&incoming->body);
    publish_message(channel, &message);
    incoming_destroy(incoming);
}

static void on_header(struct channel *channel, struct bytes payload) {
    struct connection *connection = channel->connection;
    struct incoming *incoming = channel->incoming;
    unsigned long long size_max = connection->frontend->options.message_bytes_max;
    struct amqp_content_header header;
    if (!amqp_content_header_decode(payload, &header)) {
        connection_fail(connection, AMQP_FRAME_ERROR, "cannot decode a content header");
    } else if (header.class_id != AMQP_CLASS_BASIC) {
        connection_fail(connection, AMQP_UNEXPECTED_FRAME,
                        "expected content header for class 60, got one for class %u instead",
                        header.class_id);
    } else if (header.body_size > size_max) {
        channel_fail(channel, AMQP_PRECONDITION_FAILED,
                     "message size %llu is larger than configured max size %llu",
                     (unsigned long long)header.body_size, size_max);
    } else {
        incoming->has_header = true;
        incoming->message.body_size = (uint32_t)header.body_size;
        incoming->message.properties = bytes_copy(header.properties);
        if (header.body_size > CHUNK_BYTES_MAX) incoming->message.flags |= MESSAGE_STAGED;
        finish_if_whole(channel);
    }
}

static void on_body(struct channel *channel, struct bytes part) {
    struct incoming *incoming = channel->incoming;
    if (part.size > incoming->message.body_size - incoming->received_bytes) {
        connection_fail(channel->connection, AMQP_FRAME_ERROR,
                        "a body is longer than the %u bytes that its header announced",
                        incoming->message.body_size);
        return;
    }
    incoming->received_bytes += (uint32_t)part.size;
    keep_body(channel, part);
    finish_if_whole(channel);
}

void content_on_frame(struct channel *channel, const struct amqp_frame *frame) {
    const struct incoming *incoming = channel->incoming;
    bool wants_header = incoming != NULL && !incoming->has_header;
    if (incoming != NULL) channel->connection->method = AMQP_BASIC_PUBLISH;
    if (wants_header && frame->type == AMQP_FRAME_HEADER)
        on_header(channel, frame->payload);
    else if (incoming != NULL && !wants_header && frame->type == AMQP_FRAME_BODY)
        on_body(channel, frame->payload);
    else
        connection_fail(channel->connection, AMQP_UNEXPECTED_FRAME,
                        "expected %s on channel %u, got a frame of type %u",
                        incoming == NULL ? "a method"
                        : wants_header   ? "a content header"
                                         : "a content body",
                        channel->number, frame->type);
}

/* ---- In place ---- */

enum sighting { SEEN_WHOLE, SEEN_TOO_LITTLE, SEEN_OTHERWISE };

static inline enum sighting look_for(const struct channel *channel, enum amqp_frame_type type,
                                     struct bytes *input, struct bytes *payload) {
    struct amqp_frame frame = {0};
    enum amqp_frame_status status = input_read_frame(channel->connection, input, &frame);
    if (status == AMQP_FRAME_PARTIAL) return SEEN_TOO_LITTLE;
    *payload = frame.payload;
    bool fits =
        status == AMQP_FRAME_WHOLE && frame.type == type && frame.channel == channel->number;
    return fits ? SEEN_WHOLE : SEEN_OTHERWISE;
}

/* Finds no fault: whatever is unusual is left to be taken frame by frame. */
static enum sighting look_for_content(const struct channel *channel, struct bytes *input,
                                      struct message *message) {
    const struct connection *connection = channel->connection;
    struct bytes payload;
    struct amqp_content_header header;
    enum sighting sighting = look_for(channel, AMQP_FRAME_HEADER, input, &payload);
    if (sighting != SEEN_WHOLE) return sighting;
    uint64_t size_max = min_u64(min_u64(connection->frame_max, CHUNK_BYTES_MAX),
                                connection->frontend->options.message_bytes_max);
    if (!amqp_content_header_decode(payload, &header) || header.class_id != AMQP_CLASS_BASIC ||
        header.body_size > size_max)
        return SEEN_OTHERWISE;
    message->properties = header.properties;
    message->body_size = (uint32_t)header.body_size;
    if (header.body_size == 0) return SEEN_WHOLE;
    sighting = look_for(channel, AMQP_FRAME_BODY, input, &message->body);
    return sighting == SEEN_WHOLE && message->body.size != header.body_size ? SEEN_OTHERWISE
                                                                            : sighting;
}

bool content_on_publish(struct channel *channel, struct bytes payload, struct bytes *rest) {
    struct amqp_publish publish;
    if (!amqp_decode_publish(payload, &publish)) {
        input_refuse_malformed(channel->connection);
        return true;
    }
    if (publish.immediate) {
        connection_fail(channel->connection, AMQP_NOT_IMPLEMENTED, "immediate=true");
        return true;
    }
    struct message message = {.flags = publish.mandatory ? MESSAGE_MANDATORY : 0,
                              .exchange = publish.exchange,
                              .routing_key = publish.routing_key};
    struct bytes input = *rest;
    enum sighting sighting = look_for_content(channel, &input, &message);
    if (sighting == SEEN_WHOLE) {
        *rest = input;
        publish_message(channel, &message);
    } else if (sighting == SEEN_OTHERWISE) {
        channel->incoming = NEW(struct incoming);
        channel->incoming->message =
            (struct message){.flags = message.flags,
                             .exchange = bytes_copy(publish.exchange),
                             .routing_key = bytes_copy(publish.routing_key)};
    }
    return sighting != SEEN_TOO_LITTLE;
}
