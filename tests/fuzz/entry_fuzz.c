/* Entries into apply, under an open lease with a connection and two channels. The input is tried as
 * an entry, and then read as steps: a wait, a command, and its message if it has one.
 *
 * Random bytes rarely make a command that names a queue that exists, so each field of one is drawn
 * from a few small numbers, known words or tables of known arguments, as well as from raw bytes. */
#include "broker_round_trip.h"
#include "warren/amqp_properties.h"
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

static const char *const words[] = {"",
                                    "q",
                                    "r",
                                    "x",
                                    "/",
                                    "guest",
                                    "#",
                                    "*.q",
                                    "1",
                                    ".*",
                                    "direct",
                                    "fanout",
                                    "topic",
                                    "headers",
                                    "x-consistent-hash",
                                    "x-delayed-message",
                                    "amq.fanout",
                                    "quorum",
                                    "reject-publish",
                                    "reject-publish-dlx",
                                    "all",
                                    "any",
                                    "amq.rabbitmq.reply-to"};

static const char *const keys[] = {"x-message-ttl",
                                   "x-expires",
                                   "x-max-length",
                                   "x-max-length-bytes",
                                   "x-overflow",
                                   "x-max-priority",
                                   "x-dead-letter-exchange",
                                   "x-dead-letter-routing-key",
                                   "x-queue-type",
                                   "x-delivery-limit",
                                   "x-single-active-consumer",
                                   "x-delayed-retry-type",
                                   "x-delayed-retry-min",
                                   "x-message-deduplication",
                                   "x-deduplication-header",
                                   "x-cache-size",
                                   "x-cache-ttl",
                                   "x-delay",
                                   "x-delayed-type",
                                   "alternate-exchange",
                                   "x-match",
                                   "x-priority",
                                   "x-consumer-timeout",
                                   "x-death",
                                   "CC",
                                   "message-ttl",
                                   "max-length",
                                   "dead-letter-exchange"};

static struct bytes draw_word(struct reader *input) {
    uint64_t choice = reader_uint(input, 1) % (COUNT_OF(words) + 1);
    return choice < COUNT_OF(words) ? bytes_of_text(words[choice]) : reader_sized(input, 1);
}

static struct bytes draw_table(struct reader *input, struct arena *arena) {
    struct buffer table = {0};
    for (uint64_t count = reader_uint(input, 1) % 4; count > 0; count--) {
        amqp_put_name(&table, bytes_of_text(keys[reader_uint(input, 1) % COUNT_OF(keys)]));
        uint64_t choice = reader_uint(input, 1);
        switch (choice % 4) {
        case 0: amqp_put_integer(&table, (int64_t)choice / 4); break;
        case 1: amqp_put_string(&table, draw_word(input)); break;
        case 2: amqp_put_boolean(&table, true); break;
        default: buffer_add(&table, reader_sized(input, 1));
        }
    }
    struct bytes drawn = arena_copy(arena, buffer_bytes(&table));
    buffer_deinit(&table);
    return drawn;
}

static void draw_fields(struct buffer *to, const ProtobufCMessageDescriptor *type,
                        struct reader *input, struct arena *arena);

static void add_varint(struct buffer *to, uint64_t value) {
    for (; value >= 0x80; value >>= 7) buffer_add_uint(to, value | 0x80, 1);
    buffer_add_uint(to, value, 1);
}

static void draw_field(struct buffer *to, const ProtobufCFieldDescriptor *field,
                       struct reader *input, struct arena *arena) {
    struct buffer content = {0};
    if (field->type == PROTOBUF_C_TYPE_MESSAGE) {
        draw_fields(&content, field->descriptor, input, arena);
    } else if (field->type == PROTOBUF_C_TYPE_BYTES || field->type == PROTOBUF_C_TYPE_STRING) {
        bool is_table =
            strcmp(field->name, "arguments") == 0 || strcmp(field->name, "definition") == 0;
        buffer_add(&content, is_table ? draw_table(input, arena) : draw_word(input));
    } else {
        uint64_t value = reader_uint(input, 1);
        if (strcmp(field->name, "position") == 0 && value < 250)
            value = ENTRY_HEAD_BYTES;
        else
            value = value < 128 ? 0 : value == 255 ? UINT64_MAX : value % 4;
        add_varint(to, field->id << 3);
        add_varint(to, value);
        return;
    }
    add_varint(to, field->id << 3 | 2);
    add_varint(to, content.size);
    buffer_add(to, buffer_bytes(&content));
    buffer_deinit(&content);
}

/* Every plain field, and one of those that exclude each other. */
static void draw_fields(struct buffer *to, const ProtobufCMessageDescriptor *type,
                        struct reader *input, struct arena *arena) {
    uint64_t chosen = type->n_fields > 0 ? reader_uint(input, 1) % type->n_fields : 0;
    for (unsigned i = 0; i < type->n_fields && !input->failed; i++)
        if (i == chosen || !(type->fields[i].flags & PROTOBUF_C_FIELD_FLAG_ONEOF))
            draw_field(to, &type->fields[i], input, arena);
}

static Pb__Command *draw_command(struct reader *input, struct arena *arena) {
    struct buffer packed = {0};
    draw_fields(&packed, &pb__command__descriptor, input, arena);
    Pb__Command *command = protobuf_unpack(arena, &pb__command__descriptor, buffer_bytes(&packed));
    buffer_deinit(&packed);
    return command;
}

static struct bytes draw_message(struct reader *input, struct arena *arena) {
    struct amqp_properties properties = {.priority = (uint8_t)reader_uint(input, 1)};
    properties.present =
        (uint16_t)(properties.priority << 8) & (AMQP_HEADERS | AMQP_PRIORITY | AMQP_EXPIRATION);
    properties.headers = draw_table(input, arena);
    properties.expiration = BYTES("100");
    struct buffer encoded = {0};
    amqp_properties_encode(&encoded, &properties);

    struct message message = {.flags = (uint8_t)reader_uint(input, 1),
                              .properties = buffer_bytes(&encoded)};
    message.exchange = draw_word(input);
    message.routing_key = draw_word(input);
    struct bytes blob = {NULL, message_blob_size(&message)};
    blob.data = arena_alloc(arena, blob.size);
    message_encode((uint8_t *)blob.data, &message);
    buffer_deinit(&encoded);
    return blob_content(blob);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct log log = {broker_create()};
    struct arena arena = {0};
    open_channels(&log);
    broker_apply(log.broker, ++log.index, (struct bytes){data, size}, LEASE);
    for (struct reader steps = reader_of((struct bytes){data, size}); !steps.failed;) {
        log.now_ms += reader_uint(&steps, 1);
        Pb__Command *command = draw_command(&steps, &arena);
        bool has_blob = command != NULL && (command->action_case == PB__COMMAND__ACTION_PUBLISH ||
                                            command->action_case == PB__COMMAND__ACTION_STAGE ||
                                            command->action_case == PB__COMMAND__ACTION_REPLACE);
        apply(&log, command, has_blob ? draw_message(&steps, &arena) : BYTES(""));
    }
    assert_survives_a_snapshot(log.broker);
    arena_deinit(&arena);
    broker_destroy(log.broker);
    return 0;
}
