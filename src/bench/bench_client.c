#include "bench_client.h"

#include "warren/amqp_table.h"

#include <stdarg.h>
#include <stdio.h>

#define FRAME_MAX (128 * KIB)

static void set_ready(struct bench_client *client, bool is_ready) {
    client->pool->ready_count += (size_t)is_ready - (size_t)client->is_ready;
    client->is_ready = is_ready;
}

static void forget_stream(struct bench_client *client) {
    client->stream = NULL;
    client->pool->live_count--;
    client->pool->steps++;
    set_ready(client, false);
}

void bench_client_abort(struct bench_client *client) {
    if (client->stream != NULL) {
        io_stream_abort(client->stream);
        forget_stream(client);
    }
    buffer_deinit(&client->properties);
    buffer_deinit(&client->body);
}

void bench_client_fail(struct bench_client *client, const char *format, ...) {
    if (client->pool->failure.text[0] != '\0') return;
    char cause[sizeof(struct problem)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    problem_set(&client->pool->failure, "%s: %s", client->endpoint->address, cause);
}

static void send_on(struct bench_client *client, uint16_t channel,
                    const struct amqp_method *method) {
    if (client->stream != NULL && !client->is_closing)
        amqp_write_method(io_stream_output(client->stream), channel, method);
}

void bench_client_send(struct bench_client *client, const struct amqp_method *method) {
    send_on(client, CLIENT_CHANNEL, method);
}

void bench_client_request(struct bench_client *client, const struct amqp_method *method) {
    client->replies_awaited++;
    set_ready(client, false);
    bench_client_send(client, method);
}

void bench_client_close(struct bench_client *client) {
    send_on(client, 0, &(struct amqp_method){AMQP_CONNECTION_CLOSE, .reply_code = 200});
    client->is_closing = true;
}

static void log_in(struct bench_client *client) {
    struct buffer properties = {0};
    amqp_put_name(&properties, BYTES("product"));
    amqp_put_string(&properties, BYTES("warren bench"));
    amqp_put_name(&properties, BYTES("capabilities"));
    size_t capabilities = amqp_put_begin(&properties, 'F');
    amqp_put_name(&properties, BYTES("authentication_failure_close"));
    amqp_put_boolean(&properties, true);
    amqp_put_name(&properties, BYTES("consumer_cancel_notify"));
    amqp_put_boolean(&properties, true);
    amqp_put_end(&properties, capabilities);
    send_on(client, 0,
            &(struct amqp_method){AMQP_CONNECTION_START_OK, .arguments = buffer_bytes(&properties),
                                  .mechanism = BYTES("PLAIN"), .locale = BYTES("en_US"),
                                  .secret = buffer_bytes(&client->endpoint->login)});
    buffer_deinit(&properties);
}

static void tune(struct bench_client *client, const struct amqp_method *offer) {
    if (offer->frame_max >= AMQP_FRAME_MAX_LEAST)
        client->frame_max = min_u64(offer->frame_max, FRAME_MAX);
    send_on(client, 0,
            &(struct amqp_method){AMQP_CONNECTION_TUNE_OK, .channel_max = offer->channel_max,
                                  .frame_max = (uint32_t)client->frame_max});
    send_on(client, 0,
            &(struct amqp_method){AMQP_CONNECTION_OPEN,
                                  .vhost = buffer_bytes(&client->endpoint->vhost)});
}

static void on_close_ok(struct bench_client *client) {
    bench_client_abort(client);
    if (client->handlers->on_closed != NULL) client->handlers->on_closed(client);
}

static void expect_content(struct bench_client *client, struct bytes consumer_tag,
                           uint64_t delivery_tag, bool redelivered) {
    client->message = (struct incoming_message){0, delivery_tag, redelivered};
    for (size_t i = 0; i < consumer_tag.size; i++)
        client->message.consumer_tag =
            client->message.consumer_tag * 10 + consumer_tag.data[i] - '0';
    client->expected = AMQP_FRAME_HEADER;
}

static void on_reply(struct bench_client *client, const struct amqp_method *method) {
    if (client->replies_awaited > 0) {
        client->replies_awaited--;
        client->pool->steps++;
    }
    if (method->id == AMQP_CHANNEL_OPEN_OK && client->handlers->on_open != NULL)
        client->handlers->on_open(client);
    else if (client->handlers->on_method != NULL)
        client->handlers->on_method(client, method);
    set_ready(client, client->replies_awaited == 0);
}

static void on_rare_method(struct bench_client *client, const struct amqp_method *method) {
    switch (method->id) {
    case AMQP_CONNECTION_START: log_in(client); break;
    case AMQP_CONNECTION_TUNE: tune(client, method); break;
    case AMQP_CONNECTION_OPEN_OK:
        bench_client_request(client, &(struct amqp_method){AMQP_CHANNEL_OPEN});
        break;
    case AMQP_CONNECTION_CLOSE_OK: on_close_ok(client); break;
    case AMQP_CONNECTION_CLOSE:
    case AMQP_CHANNEL_CLOSE:
        bench_client_fail(client, "%u %.*s", method->reply_code, BYTES_PRINTED(method->text));
        break;
    case AMQP_BASIC_CANCEL: bench_client_fail(client, "the broker cancelled a consumer"); break;
    case AMQP_BASIC_GET_OK:
        expect_content(client, BYTES(""), method->delivery_tag, method->redelivered);
        break;
    default: on_reply(client, method);
    }
}

static bool on_method_frame(struct bench_client *client, struct bytes payload) {
    uint32_t id = amqp_method_id(payload);
    if (id == AMQP_BASIC_DELIVER) {
        struct amqp_deliver deliver;
        if (!amqp_decode_deliver(payload, &deliver)) return false;
        expect_content(client, deliver.consumer_tag, deliver.delivery_tag, deliver.redelivered);
    } else if (id == AMQP_BASIC_ACK && client->handlers->on_confirm != NULL) {
        struct amqp_ack ack;
        if (!amqp_decode_ack(payload, &ack)) return false;
        client->handlers->on_confirm(client, ack);
    } else {
        struct amqp_method method;
        if (!amqp_method_decode(payload, &method)) return false;
        on_rare_method(client, &method);
    }
    return true;
}

static bool on_body_frame(struct bench_client *client, struct bytes body) {
    if (body.size != client->body_size || client->body.size > 0) {
        buffer_add(&client->body, body);
        if (client->body.size != client->body_size) return client->body.size < client->body_size;
        body = buffer_bytes(&client->body);
    }
    client->expected = AMQP_FRAME_METHOD;
    client->message.properties = buffer_bytes(&client->properties);
    client->message.body = body;
    if (client->handlers->on_message == NULL) return false;
    client->handlers->on_message(client, &client->message);
    return true;
}

static bool on_header_frame(struct bench_client *client, struct bytes payload) {
    struct amqp_content_header header;
    if (!amqp_content_header_decode(payload, &header)) return false;
    client->expected = AMQP_FRAME_BODY;
    client->body_size = header.body_size;
    client->body.size = client->properties.size = 0;
    buffer_add(&client->properties, header.properties);
    return header.body_size > 0 || on_body_frame(client, BYTES(""));
}

static bool on_frame(struct bench_client *client, const struct amqp_frame *frame) {
    if (frame->type == AMQP_FRAME_METHOD &&
        (client->expected == AMQP_FRAME_METHOD || frame->channel == 0))
        return on_method_frame(client, frame->payload);
    if (frame->type != client->expected) return frame->type == AMQP_FRAME_HEARTBEAT;
    return frame->type == AMQP_FRAME_BODY ? on_body_frame(client, frame->payload)
                                          : on_header_frame(client, frame->payload);
}

static void on_drained(void *context) {
    struct bench_client *client = context;
    if (client->handlers->on_writable != NULL && client->is_ready && !client->is_closing)
        client->handlers->on_writable(client);
}

static size_t on_data(void *context, struct bytes data) {
    struct bench_client *client = context;
    const struct io_stream *stream = client->stream;
    client->now_us = io_now_us(client->pool->io);
    struct bytes rest = data;
    while (client->stream == stream) {
        struct amqp_frame frame;
        enum amqp_frame_status status = amqp_frame_read(&rest, client->frame_max, &frame);
        if (status == AMQP_FRAME_PARTIAL) {
            on_drained(client);
            break;
        }
        if (status != AMQP_FRAME_WHOLE || !on_frame(client, &frame)) {
            bench_client_fail(client, "what it sent is not AMQP 0-9-1");
            bench_client_abort(client);
        }
    }
    return data.size - rest.size;
}

static void on_connected(void *context) {
    struct bench_client *client = context;
    io_stream_write(client->stream, BYTES(AMQP_PROTOCOL_HEADER));
}

static void on_closed(void *context, int status) {
    struct bench_client *client = context;
    forget_stream(client);
    bench_client_fail(client, "%s", status == 0 ? "it closed the connection" : strerror(-status));
}

void bench_client_connect(struct bench_client *client, struct client_pool *pool,
                          const struct endpoint *endpoint, const struct client_handlers *handlers) {
    static const struct io_stream_handlers stream_handlers = {on_connected, on_data, on_drained,
                                                              on_closed};
    bench_client_abort(client);
    *client = (struct bench_client){pool, endpoint, handlers, .frame_max = FRAME_MAX,
                                    .expected = AMQP_FRAME_METHOD};
    client->stream = io_connect(pool->io, endpoint->address, endpoint->is_tls ? pool->tls : NULL,
                                &stream_handlers, client);
    pool->live_count++;
}
