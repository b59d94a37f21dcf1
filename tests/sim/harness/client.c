/* A small AMQP client. It asserts that the broker keeps to the protocol. */
#include "sim/sim.h"

#include <stdio.h>

#define CHANNEL 1
#define FRAME_MAX (128 * KIB)

static void send_now(struct client *client, uint16_t channel, struct amqp_method method) {
    amqp_write_method(io_stream_output(client->stream), channel, &method);
}

static void hang_up(struct client *client) {
    if (client->stream != NULL) io_stream_abort(client->stream);
    client->stream = NULL;
    client->is_open = false;
    client->is_closed = true;
}

static void on_method(struct client *client, const struct amqp_method *method) {
    switch (method->id) {
    case AMQP_CONNECTION_START:
        send_now(client, 0,
                 (struct amqp_method){AMQP_CONNECTION_START_OK, .mechanism = BYTES("PLAIN"),
                                      .secret = BYTES("\0guest\0guest"), .locale = BYTES("en_US")});
        break;
    case AMQP_CONNECTION_TUNE:
        send_now(client, 0,
                 (struct amqp_method){AMQP_CONNECTION_TUNE_OK, .channel_max = CHANNEL,
                                      .frame_max = FRAME_MAX});
        send_now(client, 0, (struct amqp_method){AMQP_CONNECTION_OPEN, .vhost = BYTES("/")});
        break;
    case AMQP_CONNECTION_OPEN_OK:
        send_now(client, CHANNEL, (struct amqp_method){AMQP_CHANNEL_OPEN});
        break;
    case AMQP_CHANNEL_OPEN_OK:
        client->is_open = true;
        io_stream_write(client->stream, buffer_bytes(&client->early));
        break;
    case AMQP_CONNECTION_CLOSE:
    case AMQP_CHANNEL_CLOSE:
        client->reply_code = method->reply_code;
        (void)snprintf(client->reply_text, sizeof client->reply_text, "%.*s",
                       BYTES_PRINTED(method->text));
        hang_up(client);
        break;
    case AMQP_BASIC_DELIVER:
    case AMQP_BASIC_GET_OK:
        (void)snprintf(client->delivery.consumer_tag, sizeof client->delivery.consumer_tag, "%.*s",
                       BYTES_PRINTED(method->consumer_tag));
        ASSERT(method->delivery_tag == client->delivery.tag + 1);
        client->delivery.tag = method->delivery_tag;
        client->delivery.is_redelivered = method->redelivered;
        break;
    default:
        if (client->handlers.on_method != NULL) client->handlers.on_method(client->context, method);
    }
}

static void on_content(struct client *client, const struct amqp_frame *frame) {
    if (frame->type == AMQP_FRAME_HEADER) {
        struct amqp_content_header header;
        ASSERT(amqp_content_header_decode(frame->payload, &header));
        ASSERT(client->body.size == client->body_size);
        client->properties.size = client->body.size = 0;
        client->body_size = header.body_size;
        buffer_add(&client->properties, header.properties);
    } else {
        buffer_add(&client->body, frame->payload);
    }
    ASSERT(client->body.size <= client->body_size);
    if (client->body.size < client->body_size) return;
    ASSERT(amqp_properties_decode(buffer_bytes(&client->properties), &client->delivery.properties));
    client->delivery.body = buffer_bytes(&client->body);
    if (client->handlers.on_delivery != NULL)
        client->handlers.on_delivery(client->context, &client->delivery);
}

static size_t on_data(void *context, struct bytes data) {
    struct client *client = context;
    struct bytes rest = data;
    while (!client->is_closed) {
        struct amqp_frame frame;
        struct amqp_method method;
        enum amqp_frame_status status = amqp_frame_read(&rest, FRAME_MAX, &frame);
        if (status == AMQP_FRAME_PARTIAL) break;
        ASSERT(status == AMQP_FRAME_WHOLE);
        if (frame.type == AMQP_FRAME_METHOD) {
            ASSERT(amqp_method_decode(frame.payload, &method));
            on_method(client, &method);
        } else if (frame.type != AMQP_FRAME_HEARTBEAT) {
            on_content(client, &frame);
        }
    }
    return data.size - rest.size;
}

static void on_closed(void *context, int status) {
    (void)status;
    struct client *client = context;
    client->stream = NULL;
    hang_up(client);
}

struct client *client_create(struct sim *sim, uint32_t node_id, struct client_handlers handlers,
                             void *context) {
    static const struct io_stream_handlers stream_handlers = {.on_data = on_data,
                                                              .on_closed = on_closed};
    struct client *client = NEW(struct client);
    *client = (struct client){.sim = sim, .handlers = handlers, .context = context};
    char address[32];
    (void)snprintf(address, sizeof address, "node%u:5672", node_id);
    client->stream =
        io_connect(machine_io(sim->client_machine), address, NULL, &stream_handlers, client);
    io_stream_write(client->stream, BYTES(AMQP_PROTOCOL_HEADER));
    DL_APPEND(sim->clients, client);
    return client;
}

void client_destroy(struct client *client) {
    if (client == NULL) return;
    hang_up(client);
    DL_DELETE(client->sim->clients, client);
    buffer_deinit(&client->early);
    buffer_deinit(&client->properties);
    buffer_deinit(&client->body);
    free(client);
}

static struct buffer *output(struct client *client) {
    return client->is_open ? io_stream_output(client->stream) : &client->early;
}

void client_send(struct client *client, struct amqp_method method) {
    amqp_write_method(output(client), CHANNEL, &method);
}

void client_publish(struct client *client, const char *exchange, const char *routing_key,
                    const struct amqp_properties *properties, struct bytes body) {
    struct buffer encoded = {0}, *to = output(client);
    amqp_properties_encode(&encoded, properties);
    amqp_write_publish(to, CHANNEL,
                       &(struct amqp_publish){bytes_of_text(exchange), bytes_of_text(routing_key)});
    amqp_write_content_header(to, CHANNEL, body.size, buffer_bytes(&encoded));
    amqp_write_body(to, CHANNEL, body, FRAME_MAX);
    buffer_deinit(&encoded);
}
