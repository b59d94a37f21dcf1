/* A whole simulated node, fed what a client might send. It must neither crash nor leak, and must
 * go on serving the next client. The first byte chooses how far the handshake is done for the
 * input, and whether the rest is raw bytes or terse frames, which reach the broker more often:
 *
 *     u8 kind and channel | u8 size | payload, which for a method starts with u8 class, u8 method
 */
#include "sim/world.h"
#include "warren/amqp_method.h"
#include "warren/log.h"
#include "warren/node.h"

#define ADDRESS "node:5672"

struct client {
    struct io_stream *stream;
    bool has_channel;
};

static size_t on_data(void *context, struct bytes data) {
    struct client *client = context;
    struct bytes rest = data;
    for (struct amqp_frame frame; amqp_frame_read(&rest, SIZE_MAX, &frame) == AMQP_FRAME_WHOLE;) {
        if (frame.type != AMQP_FRAME_METHOD) continue;
        struct amqp_method method;
        ASSERT(amqp_method_decode(frame.payload, &method));
        if (method.id == AMQP_CHANNEL_OPEN_OK) client->has_channel = true;
    }
    return data.size - rest.size;
}

static void on_connected(void *context) {
    (void)context;
}

static void on_closed(void *context, int status) {
    (void)status;
    ((struct client *)context)->stream = NULL;
}

static void on_end(void *context, enum cluster_end end) {
    (void)context;
    ASSERT(end == CLUSTER_STOPPED);
}

static void add_handshake(struct buffer *to, size_t step_count) {
    const struct amqp_method steps[] = {
        {AMQP_CONNECTION_START_OK, .mechanism = BYTES("PLAIN"), .secret = BYTES("\0guest\0guest")},
        {AMQP_CONNECTION_TUNE_OK, .frame_max = AMQP_FRAME_MAX_LEAST, .heartbeat_s = 1},
        {AMQP_CONNECTION_OPEN, .vhost = BYTES("/")},
        {AMQP_CHANNEL_OPEN},
        {AMQP_QUEUE_DECLARE, .queue = BYTES("q")},
        {AMQP_CONFIRM_SELECT},
    };
    if (step_count > 0) buffer_add(to, BYTES(AMQP_PROTOCOL_HEADER));
    for (size_t i = 0; i + 1 < step_count && i < COUNT_OF(steps); i++)
        amqp_write_method(to, steps[i].id >= AMQP_CHANNEL_OPEN, &steps[i]);
}

/* Adds the next frame, or a whole message. False for a pause, in which the node may answer. */
static bool add_terse_frame(struct buffer *to, struct reader *input) {
    uint64_t head = reader_uint(input, 1);
    uint16_t channel = (uint16_t)((head / 8 + 1) % 3);
    struct bytes payload = reader_sized(input, 1);
    switch (head % 8) {
    case 0: return false;
    case 1: bytes_store(amqp_frame_add(to, AMQP_FRAME_BODY, channel, payload.size), payload); break;
    case 2: amqp_write_content_header(to, channel, head / 32, payload); break;
    case 3:
        amqp_write_publish(to, channel,
                           &(struct amqp_publish){.routing_key = BYTES("q"), .mandatory = true});
        amqp_write_content_header(to, channel, 0, payload.size ? payload : BYTES("\0\0"));
        break;
    default:
        if (payload.size < 2) break;
        uint8_t *next = amqp_frame_add(to, AMQP_FRAME_METHOD, channel, payload.size + 2);
        next = uint_store(next, (uint64_t)AMQP_METHOD_ID(payload.data[0], payload.data[1]), 4);
        bytes_store(next, (struct bytes){payload.data + 2, payload.size - 2});
    }
    return true;
}

static void dial(struct world *world, struct machine *machine, struct client *client,
                 size_t step_count) {
    static const struct io_stream_handlers handlers = {
        .on_connected = on_connected, .on_data = on_data, .on_closed = on_closed};
    *client = (struct client){io_connect(machine_io(machine), ADDRESS, NULL, &handlers, client)};
    world_run_ms(world, 20);
    ASSERT(client->stream != NULL);
    add_handshake(io_stream_output(client->stream), step_count);
    world_run_ms(world, 500);
}

static void feed(struct world *world, struct client *client, struct reader input, bool is_terse) {
    if (!is_terse) io_stream_write(client->stream, reader_bytes(&input, input.bytes_left));
    while (client->stream != NULL && input.bytes_left > 0 && !input.failed)
        if (!add_terse_frame(io_stream_output(client->stream), &input)) world_run_ms(world, 20);
    world_run_ms(world, 200);
    if (client->stream != NULL) io_stream_abort(client->stream);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    log_set_level(LOG_NOTHING);
    struct world *world = world_create(1);
    struct machine *server = world_add_machine(world, "node");
    struct machine *outside = world_add_machine(world, "client");
    machine_settings(outside)->seems_loopback = true;
    struct node_options options = {
        .cluster = {.node_id = 1, .data_path = "/data", .store_tuning.segment_bytes = 64 * KIB},
        .amqp_address = ADDRESS};
    struct problem problem;
    struct node *node = node_create(machine_io(server), &options, on_end, NULL, &problem);
    ASSERT(node != NULL);

    struct reader input = reader_of((struct bytes){data, size});
    uint64_t choice = reader_uint(&input, 1);
    struct client client;
    dial(world, outside, &client, 7 - choice % 8);
    feed(world, &client, input, choice / 8 % 4 != 3);

    dial(world, outside, &client, 5);
    ASSERT(client.has_channel);
    io_stream_abort(client.stream);
    node_destroy(node);
    world_destroy(world);
    return 0;
}
