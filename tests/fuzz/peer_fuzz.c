/* One simulated node of three, fed what a peer that knows the secret might send. It may refuse,
 * step down or stop, but must neither crash nor leak. The input is a run of steps:
 *
 *     u8 kind | u8 size | content | u8 size | tail
 *
 * For a kind of PeerMessage, each byte of the content is the value of its next field. */
#include "peer.pb-c.h"
#include "sim/world.h"
#include "warren/cluster.h"
#include "warren/log.h"
#include "warren/protobuf.h"

#define ADDRESS "node:1"

enum { STEP_WAIT = 0, STEP_RAW_MESSAGE = 13, STEP_RAW_BYTES, STEP_DIAL, STEP_KINDS };

struct impostor {
    struct io *io;
    struct io_stream *stream;
};

static void on_connected(void *context) {
    (void)context;
}

static size_t on_data(void *context, struct bytes data) {
    (void)context;
    return data.size;
}

static void on_closed(void *context, int status) {
    (void)status;
    ((struct impostor *)context)->stream = NULL;
}

static void on_end(void *context, enum cluster_end end) {
    (void)context, (void)end;
}

static void send_message(struct impostor *impostor, struct bytes message, struct bytes tail) {
    struct buffer *to = io_stream_output(impostor->stream);
    buffer_add_uint(to, message.size, 4);
    buffer_add_uint(to, tail.size, 4);
    buffer_add(to, message);
    buffer_add(to, tail);
}

static void send_terse(struct impostor *impostor, uint8_t kind, struct bytes values,
                       struct bytes tail) {
    uint8_t message[2 + 2 * 15] = {(uint8_t)(kind << 3 | 2)};
    size_t count = min_u64(values.size, 15);
    message[1] = (uint8_t)(2 * count);
    for (size_t i = 0; i < count; i++) {
        message[2 + 2 * i] = (uint8_t)((i + 1) << 3);
        message[3 + 2 * i] = values.data[i] % 16;
    }
    send_message(impostor, (struct bytes){message, 2 + 2 * count}, tail);
}

static void dial(struct world *world, struct impostor *impostor, uint8_t choice) {
    static const struct io_stream_handlers handlers = {on_connected, on_data, NULL, on_closed};
    if (impostor->stream != NULL) io_stream_abort(impostor->stream);
    impostor->stream = io_connect(impostor->io, ADDRESS, NULL, &handlers, impostor);
    world_run_ms(world, 20);
    if (impostor->stream == NULL) return;

    Pb__Hello hello = PB__HELLO__INIT;
    hello.wire_version = 1;
    hello.raft_id = 2 + choice % 4;
    hello.carries_snapshot = choice & 4;
    Pb__PeerMessage message = PB__PEER_MESSAGE__INIT;
    message.kind_case = PB__PEER_MESSAGE__KIND_HELLO;
    message.hello = &hello;
    struct buffer packed = {0};
    protobuf_pack(&packed, &message.base);
    send_message(impostor, buffer_bytes(&packed), (struct bytes){0});
    buffer_deinit(&packed);
}

static void take_step(struct world *world, struct impostor *impostor, struct reader *input) {
    uint8_t head = (uint8_t)reader_uint(input, 1), kind = head % STEP_KINDS;
    struct bytes content = reader_sized(input, 1), tail = reader_sized(input, 1);
    if (kind == STEP_WAIT)
        world_run_ms(world, 1 + (uint64_t)head * 4);
    else if (kind == STEP_DIAL || impostor->stream == NULL)
        dial(world, impostor, head / STEP_KINDS);
    else if (kind == STEP_RAW_BYTES)
        io_stream_write(impostor->stream, content);
    else if (kind == STEP_RAW_MESSAGE)
        send_message(impostor, content, tail);
    else
        send_terse(impostor, kind, content, tail);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    log_set_level(LOG_NOTHING);
    struct world *world = world_create(1);
    struct machine *server = world_add_machine(world, "node");
    struct impostor impostor = {machine_io(world_add_machine(world, "peer"))};
    struct cluster_options options = {.node_id = 1,
                                      .data_path = "/data",
                                      .peers = {{1, ADDRESS}, {2, "peer:2"}, {3, "peer:3"}},
                                      .peer_count = 3,
                                      .store_tuning.segment_bytes = 64 * KIB};
    struct problem problem;
    struct cluster *cluster = cluster_create(machine_io(server), &options, on_end, NULL, &problem);
    ASSERT(cluster != NULL);

    dial(world, &impostor, 0);
    struct reader input = reader_of((struct bytes){data, size});
    while (input.bytes_left > 0 && !input.failed) take_step(world, &impostor, &input);
    world_run_ms(world, 300);

    if (impostor.stream != NULL) io_stream_abort(impostor.stream);
    cluster_destroy(cluster);
    world_destroy(world);
    return 0;
}
