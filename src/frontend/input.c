/* Cuts what a client sends into frames, hands each on, and decides when to stop reading. */
#include "parts.h"

/* A full node still takes a little from each client, so that floods do not shut out the others. */
#define UNAPPLIED_BYTES_MAX_WHEN_FULL (4 * KIB)
#define UNFINISHED_BYTES_KEPT (8 * MIB) /* Through any alarm. */
/* Applying a declare costs far more than its size suggests. */
#define METHOD_COST_BYTES (2 * KIB)

/* ---- Back-pressure ---- */

static void unapplied_add(struct unapplied *unapplied, uint64_t batch, size_t bytes) {
    size_t count = unapplied->share_count;
    if (count == 0 ||
        (count < COUNT_OF(unapplied->shares) && unapplied->shares[count - 1].batch != batch))
        unapplied->shares[unapplied->share_count++].bytes = 0;
    unapplied->shares[unapplied->share_count - 1].batch = batch;
    unapplied->shares[unapplied->share_count - 1].bytes += bytes;
    unapplied->bytes += bytes;
}

/* How many more bytes the connection may turn into commands now. */
static size_t allowance(struct connection *connection) {
    const struct proposer *proposer = connection->frontend->proposer;
    struct unapplied *unapplied = &connection->unapplied;
    while (unapplied->share_count > 0 &&
           unapplied->shares[0].batch <= proposer_applied_batch(proposer)) {
        unapplied->bytes -= unapplied->shares[0].bytes;
        memmove(unapplied->shares, unapplied->shares + 1,
                --unapplied->share_count * sizeof *unapplied->shares);
    }
    size_t most = proposer_is_full(proposer) ? UNAPPLIED_BYTES_MAX_WHEN_FULL : UNAPPLIED_BYTES_MAX;
    return most - min_u64(most, unapplied->bytes);
}

/* Reading again for the first free byte would cut a flood into slivers, each with a commit of its
 * own for other clients' commands to wait behind. */
static bool throttle_is_over(struct connection *connection) {
    return allowance(connection) > 0 && connection->unapplied.bytes <= UNAPPLIED_BYTES_MAX / 2;
}

static void hold(struct connection *connection, enum hold why) {
    struct frontend *frontend = connection->frontend;
    if (connection->hold != HOLD_NONE) return;
    connection->hold = why;
    io_stream_pause(connection->stream);
    if (why == HOLD_THROTTLE)
        DL_APPEND2(frontend->throttled, connection, throttled_prev, throttled_next);
    if (why == HOLD_ALARM && connection->wants_blocked) {
        struct bytes reason = bytes_of_text(proposer_alarm(frontend->proposer));
        output_method(connection, &(struct amqp_method){AMQP_CONNECTION_BLOCKED, .text = reason});
    }
}

/* Consumers cannot free what a publisher has not finished. If that is most of what is stored, it
 * would wait for good, and every other publisher with it. False if it was refused instead. */
static bool hold_for_alarm(struct connection *connection, const struct channel *channel) {
    const struct frontend *frontend = connection->frontend;
    uint64_t unfinished_bytes = connection->staged_bytes + channel->uncommitted_bytes;
    if (unfinished_bytes <= UNFINISHED_BYTES_KEPT ||
        unfinished_bytes <= broker_live_bytes(cluster_broker(frontend->cluster)) / 2) {
        hold(connection, HOLD_ALARM);
        return true;
    }
    connection_fail(connection, AMQP_RESOURCE_ERROR,
                    "no room to finish this message or transaction: %s",
                    proposer_alarm(frontend->proposer));
    return false;
}

void input_release(struct connection *connection) {
    if (connection->hold == HOLD_NONE) return;
    if (connection->hold == HOLD_THROTTLE)
        DL_DELETE2(connection->frontend->throttled, connection, throttled_prev, throttled_next);
    connection->hold = HOLD_NONE;
    if (connection->stream != NULL) io_stream_resume(connection->stream);
}

static bool hold_is_over(struct connection *connection) {
    switch (connection->hold) {
    case HOLD_NONE: return false;
    case HOLD_HANDSHAKE: return !handshake_must_wait(connection);
    case HOLD_THROTTLE: return throttle_is_over(connection);
    case HOLD_ALARM: return proposer_alarm(connection->frontend->proposer) == NULL;
    case HOLD_UNREAD_REPLIES: return !output_is_piled_up(connection);
    }
    return false;
}

void input_reconsider(struct connection *connection) {
    if (!hold_is_over(connection)) return;
    if (connection->hold == HOLD_ALARM && connection->wants_blocked)
        output_method(connection, &(struct amqp_method){AMQP_CONNECTION_UNBLOCKED});
    input_release(connection);
}

/* ---- Frames ---- */

void input_refuse_malformed(struct connection *connection) {
    const char *name = amqp_method_name(connection->method);
    if (name != NULL)
        connection_fail(connection, AMQP_FRAME_ERROR, "cannot decode %s", name);
    else
        connection_fail(connection, AMQP_NOT_IMPLEMENTED, "unknown method %u of class %u",
                        connection->method & UINT16_MAX, connection->method >> 16);
}

static bool decode(struct connection *connection, struct bytes payload,
                   struct amqp_method *method) {
    if (!amqp_method_decode(payload, method)) {
        input_refuse_malformed(connection);
        return false;
    }
    if (amqp_table_is_valid(method->arguments)) return true;
    connection_fail(connection, AMQP_FRAME_ERROR,
                    "the table in %s is malformed or nested deeper than %d",
                    amqp_method_name(method->id), AMQP_TABLE_DEPTH_MAX);
    return false;
}

static void on_frame_without_channel(struct connection *connection,
                                     const struct amqp_frame *frame) {
    struct amqp_method method;
    if (frame->type == AMQP_FRAME_HEARTBEAT && frame->channel == 0) return;
    if (frame->type != AMQP_FRAME_METHOD) {
        connection_fail(connection, AMQP_UNEXPECTED_FRAME,
                        "expected a method on channel %u, got a frame of type %u", frame->channel,
                        frame->type);
    } else if (!decode(connection, frame->payload, &method)) {
        return;
    } else if (frame->channel == 0) {
        connection_on_method(connection, &method);
    } else if (connection->state != CONNECTION_OPEN) {
        connection_fail(connection, AMQP_CHANNEL_ERROR, "unexpected %s during the handshake",
                        amqp_method_name(method.id));
    } else if (method.id == AMQP_CHANNEL_OPEN) {
        channel_open(connection, frame->channel);
    } else if (method.id != AMQP_CHANNEL_CLOSE_OK) { /* Late, after two closes crossed. */
        connection_fail(connection, AMQP_CHANNEL_ERROR, "expected 'channel.open'");
    }
}

/* One pass over the bytes that the socket offers. */
struct pass {
    struct connection *connection;
    struct bytes rest;
    bool has_alarm;
};

/* False if the frame must be offered again later. */
static bool on_channel_frame(struct pass *pass, struct channel *channel,
                             const struct amqp_frame *frame) {
    struct connection *connection = pass->connection;
    uint32_t id = connection->method;
    if (channel->state != CHANNEL_OPEN) {
        if (id == AMQP_CHANNEL_CLOSE) channel_on_close(channel);
        if (id == AMQP_CHANNEL_CLOSE_OK) channel_on_close_ok(channel);
        return true;
    }
    if (pass->has_alarm && (id == AMQP_BASIC_PUBLISH || frame->type == AMQP_FRAME_BODY))
        return !hold_for_alarm(connection, channel);
    struct amqp_method method;
    if (channel->incoming != NULL || frame->type != AMQP_FRAME_METHOD) {
        content_on_frame(channel, frame);
    } else if (id == AMQP_BASIC_PUBLISH) {
        return content_on_publish(channel, frame->payload, &pass->rest);
    } else if (id == AMQP_BASIC_ACK) {
        settle_on_ack(channel, frame->payload);
    } else if (decode(connection, frame->payload, &method)) {
        connection->extra_cost_bytes += METHOD_COST_BYTES;
        methods_dispatch(channel, &method);
    }
    return true;
}

static bool on_frame(struct pass *pass, const struct amqp_frame *frame) {
    struct connection *connection = pass->connection;
    connection->method = frame->type == AMQP_FRAME_METHOD ? amqp_method_id(frame->payload) : 0;
    bool is_content = frame->type == AMQP_FRAME_HEADER || frame->type == AMQP_FRAME_BODY;
    if (frame->type != AMQP_FRAME_METHOD && frame->type != AMQP_FRAME_HEARTBEAT && !is_content) {
        connection_fail(connection, AMQP_FRAME_ERROR, "unknown frame type %u", frame->type);
        return true;
    }
    struct channel *channel = channel_find(connection, frame->channel);
    if (channel != NULL && connection->state == CONNECTION_OPEN)
        return on_channel_frame(pass, channel, frame);
    if (handshake_must_wait(connection)) {
        hold(connection, HOLD_HANDSHAKE);
        return false;
    }
    connection->extra_cost_bytes += METHOD_COST_BYTES;
    on_frame_without_channel(connection, frame);
    return true;
}

/* The frame is skipped rather than the socket closed, as a reset could overtake the reason. */
static void on_broken_frame(struct connection *connection, enum amqp_frame_status status,
                            const struct amqp_frame *frame) {
    size_t size = frame->payload.size + AMQP_FRAME_OVERHEAD_BYTES;
    connection->skip_bytes = size;
    connection->method = 0;
    if (status == AMQP_FRAME_TOO_LARGE)
        connection_fail(connection, AMQP_FRAME_ERROR, "frame of %zu bytes exceeds frame_max (%u)",
                        size, connection->frame_max);
    else
        connection_fail(connection, AMQP_FRAME_ERROR, "frame of type %u has no end marker",
                        frame->type);
}

/* False when the pass can go no further. */
static bool step(struct pass *pass) {
    struct connection *connection = pass->connection;
    struct bytes before = pass->rest;
    if (connection->skip_bytes > 0) {
        size_t skipped = min_u64(connection->skip_bytes, before.size);
        connection->skip_bytes -= skipped;
        pass->rest = (struct bytes){before.data + skipped, before.size - skipped};
        return true;
    }
    struct amqp_frame frame;
    enum amqp_frame_status status = input_read_frame(connection, &pass->rest, &frame);
    if (status == AMQP_FRAME_PARTIAL) return false;
    if (status != AMQP_FRAME_WHOLE) {
        on_broken_frame(connection, status, &frame);
        return true;
    }
    if (on_frame(pass, &frame)) return true;
    pass->rest = before;
    return false;
}

static size_t read_frames(struct connection *connection, struct bytes data) {
    struct proposer *proposer = connection->frontend->proposer;
    struct pass pass = {connection, data, .has_alarm = proposer_alarm(proposer) != NULL};
    bool was_open = connection->state == CONNECTION_OPEN;
    size_t allowed_bytes = allowance(connection), cost_bytes = 0;
    connection->extra_cost_bytes = 0;
    while (pass.rest.size > 0 && connection->state != CONNECTION_GONE) {
        if (cost_bytes >= allowed_bytes && connection->state == CONNECTION_OPEN) break;
        if (!step(&pass)) break;
        cost_bytes = data.size - pass.rest.size + connection->extra_cost_bytes;
    }
    settle_flush(connection);
    connection->method = 0;
    if (was_open && connection->state == CONNECTION_OPEN) {
        unapplied_add(&connection->unapplied, proposer_latest_batch(proposer), cost_bytes);
        if (cost_bytes >= allowed_bytes) {
            hold(connection, HOLD_THROTTLE);
            /* No progress is reported if those bytes made no command. */
            if (connection->hold == HOLD_THROTTLE) input_reconsider(connection);
        }
    }
    return data.size - pass.rest.size;
}

size_t input_on_data(void *context, struct bytes data) {
    struct connection *connection = context;
    connection->silent_ticks = 0;
    if (connection->state == CONNECTION_OPEN && output_is_piled_up(connection)) {
        hold(connection, HOLD_UNREAD_REPLIES);
        return 0;
    }
    size_t used = connection->state == AWAITS_HEADER ? handshake_on_header(connection, data) : 0;
    if (connection->state != AWAITS_HEADER && used < data.size)
        used += read_frames(connection, (struct bytes){data.data + used, data.size - used});
    connection->frontend->stats.received_bytes += used;
    return used;
}
