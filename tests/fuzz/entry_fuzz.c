/* Entries into apply, under an open lease with a connection and two channels. The input is tried as
 * an entry, and then read as steps: a wait, the content of a message, and a packed Command. */
#include "broker_round_trip.h"
#include "warren/broker_view.h"
#include "warren/protobuf.h"

#define LEASE 1

struct log {
    struct broker *broker;
    uint64_t index, now_ms;
};

static void apply(struct log *log, Pb__Command *command, struct bytes content) {
    Pb__Batch batch = PB__BATCH__INIT;
    if (log->index > 0) {
        batch.lease = LEASE;
        batch.number = broker_lease_at(log->broker, 0).applied_batch + 1;
    }
    batch.commands = &command;
    batch.n_commands = command != NULL;
    struct buffer entry = {0};
    entry_set_stamp(buffer_extend(&entry, ENTRY_HEAD_BYTES), (struct entry_stamp){log->now_ms});
    buffer_add_uint(&entry, 0, BLOB_HEAD_BYTES);
    buffer_add(&entry, content);
    blob_seal(entry.data + ENTRY_HEAD_BYTES, entry.size - ENTRY_HEAD_BYTES);
    entry_set_batch_position(entry.data, entry.size);
    protobuf_pack(&entry, &batch.base);
    broker_apply(log->broker, ++log->index, buffer_bytes(&entry), LEASE);
    buffer_deinit(&entry);
}

static void open_channels(struct log *log) {
    Pb__Command command = PB__COMMAND__INIT;
    Pb__OpenLease lease = PB__OPEN_LEASE__INIT;
    command.action_case = PB__COMMAND__ACTION_OPEN_LEASE;
    command.open_lease = &lease;
    apply(log, &command, BYTES(""));

    Pb__ConnectionOpen connection = PB__CONNECTION_OPEN__INIT;
    const Pb__User *guest = broker_user(log->broker, BYTES("guest"));
    connection.vhost = field_of_bytes(BYTES("/"));
    connection.user = guest->name;
    connection.fingerprint = bytes_hash(bytes_of_field(guest->password_hash));
    command.subject = 2;
    command.action_case = PB__COMMAND__ACTION_CONNECTION_OPEN;
    command.connection_open = &connection;
    apply(log, &command, BYTES(""));

    Pb__ChannelOpen channel = PB__CHANNEL_OPEN__INIT;
    channel.connection = command.subject;
    command.action_case = PB__COMMAND__ACTION_CHANNEL_OPEN;
    command.channel_open = &channel;
    for (command.subject = 0; command.subject < 2; command.subject++)
        apply(log, &command, BYTES(""));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct log log = {broker_create()};
    struct arena arena = {0};
    open_channels(&log);
    broker_apply(log.broker, ++log.index, (struct bytes){data, size}, LEASE);
    for (struct reader steps = reader_of((struct bytes){data, size}); !steps.failed;) {
        log.now_ms += reader_uint(&steps, 1);
        struct bytes content = reader_sized(&steps, 1);
        apply(&log, protobuf_unpack(&arena, &pb__command__descriptor, reader_sized(&steps, 1)),
              content);
    }
    assert_survives_a_snapshot(log.broker);
    arena_deinit(&arena);
    broker_destroy(log.broker);
    return 0;
}
