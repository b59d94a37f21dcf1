#include "rig.h"

#include <inttypes.h>

/* ---- Images ---- */

static void on_record(void *image, struct bytes record) {
    assert_in_range(record.size, 1, 2 * MIB);
    buffer_add_sized(image, record, 4);
}

static bool next_record(void *context, struct bytes *record) {
    struct reader *reader = context;
    *record = reader_sized(reader, 4);
    return !reader->failed;
}

static struct buffer write_and_destroy(struct broker_image *image) {
    struct buffer records = {0};
    broker_image_write(image, on_record, &records);
    broker_image_destroy(image);
    return records;
}

struct buffer rig_image(struct broker *broker) {
    return write_and_destroy(broker_image_create(broker));
}

struct broker *rig_load(struct bytes image, struct problem *problem) {
    struct reader reader = reader_of(image);
    return broker_load(next_record, &reader, problem);
}

static void assert_same_and_free(struct buffer one, struct buffer other) {
    assert_true(bytes_equal(buffer_bytes(&one), buffer_bytes(&other)));
    buffer_deinit(&one);
    buffer_deinit(&other);
}

/* ---- Effects ---- */

static struct bytes blob_at(const struct rig *rig, struct blob_ref ref) {
    struct bytes blob = {rig->log[ref.index].data + ref.position, ref.size};
    assert_true(blob_is_intact(blob));
    return blob;
}

static void describe_message(const struct rig *rig, struct buffer *to,
                             const struct effect_delivery *delivery) {
    struct message message = {0};
    struct amqp_properties properties;
    struct amqp_value reason;
    assert_true(message_decode(blob_at(rig, delivery->place.ref), &message));
    assert_true(amqp_properties_decode(message.properties, &properties));
    buffer_add(to, message.body);
    for (size_t i = 0; i < delivery->place.chunk_count; i++)
        buffer_add(to, blob_content(blob_at(rig, delivery->place.chunks[i])));
    if (delivery->redelivered) buffer_add(to, BYTES("*"));
    if (amqp_table_find(properties.headers, BYTES("x-last-death-reason"), &reason))
        buffer_printf(to, "/%.*s", BYTES_PRINTED(reason.content));
}

static void describe(const struct rig *rig, struct buffer *to, const struct effect *effect) {
    if (effect->kind == EFFECT_DONE || effect->kind == EFFECT_GET_EMPTY) return;
    if (to->size > 0) buffer_add(to, BYTES(" "));
    if (effect->kind == EFFECT_RETURN) buffer_add(to, BYTES("return:"));
    if (effect->kind == EFFECT_REFUSED)
        buffer_printf(to, "%d", effect->refused.reply);
    else if (effect->kind == EFFECT_CANCEL)
        buffer_printf(to, "cancel:%.*s", BYTES_PRINTED(effect->cancelled_tag));
    else if (effect->kind == EFFECT_CONFIRM)
        buffer_printf(to, "%s:%" PRIu64 "-%" PRIu64, effect->confirm.accepted ? "ack" : "nack",
                      effect->confirm.first, effect->confirm.last);
    else
        describe_message(rig, to, &effect->delivery);
}

static struct buffer describe_all(const struct rig *rig, const struct applied *applied) {
    struct buffer text = {0};
    for (size_t i = 0; i < applied->effect_count; i++) {
        buffer_printf(&text, "\n%d %" PRIu64, applied->effects[i].kind,
                      applied->effects[i].subject);
        describe(rig, &text, &applied->effects[i]);
    }
    return text;
}

const char *rig_seen(struct rig *rig, uint64_t subject) {
    rig->said.size = 0;
    buffer_add(&rig->said, buffer_bytes(&rig->seen[subject]));
    buffer_add_uint(&rig->said, 0, 1);
    rig->seen[subject].size = 0;
    return (const char *)rig->said.data;
}

/* ---- Entries ---- */

static const struct applied *apply_with_twin(struct rig *rig, uint64_t index, struct bytes entry) {
    struct problem problem;
    struct buffer before = rig_image(rig->broker);
    struct broker *twin = rig_load(buffer_bytes(&before), &problem);
    assert_non_null(twin);
    struct broker_image *held = broker_image_create(rig->broker);
    const struct applied *applied = broker_apply(rig->broker, index, entry, rig->lease);
    assert_same_and_free(before, write_and_destroy(held));

    /* Every other twin is another node, to which the effects do not go. */
    if (index % 2 == 0)
        assert_same_and_free(describe_all(rig, applied),
                             describe_all(rig, broker_apply(twin, index, entry, rig->lease)));
    else
        assert_int_equal(broker_apply(twin, index, entry, 0)->effect_count, 0);
    assert_int_equal(broker_digest(rig->broker), broker_digest(twin));
    assert_int_equal(broker_live_bytes(rig->broker), broker_live_bytes(twin));
    struct cluster_view ours = broker_view_cluster(rig->broker), its = broker_view_cluster(twin);
    assert_memory_equal(&ours.totals, &its.totals, sizeof ours.totals);
    assert_same_and_free(rig_image(rig->broker), rig_image(twin));
    broker_destroy(twin);
    return applied;
}

void rig_apply(struct rig *rig, Pb__Command *command, struct bytes blobs) {
    rig->log = memory_grow(rig->log, &rig->log_capacity, rig->log_count + 2, sizeof *rig->log);
    uint64_t index = ++rig->log_count;
    struct buffer *entry = &rig->log[index];
    *entry = (struct buffer){0};
    entry_set_stamp(buffer_extend(entry, ENTRY_HEAD_BYTES),
                    (struct entry_stamp){rig->now_ms, rig->now_ms, 1});
    buffer_add(entry, blobs);
    entry_set_batch_position(entry->data, entry->size);
    protobuf_pack(entry, &MESSAGE(Batch, batch, .lease = rig->lease, .number = ++rig->batch,
                                  .n_commands = command != NULL, .commands = &command)
                              ->base);
    const struct applied *applied =
        rig->has_twin ? apply_with_twin(rig, index, buffer_bytes(entry))
                      : broker_apply(rig->broker, index, buffer_bytes(entry), rig->lease);
    for (size_t i = 0; i < applied->effect_count; i++) {
        const struct effect *effect = &applied->effects[i];
        describe(rig, &rig->seen[effect->subject], effect);
        if (effect->kind == EFFECT_DONE) rig->done = effect->done;
        rig->last_kind = effect->kind;
    }
    for (size_t i = 0; i < applied->warning_count; i++)
        buffer_add(&rig->warnings, applied->warnings[i]);
}

static bool replace_parked(struct rig *rig) {
    struct parked_view parked[256];
    uint64_t ids[COUNT_OF(parked)];
    struct buffer blobs = {0};
    size_t count = broker_parked(rig->broker, 0, parked, COUNT_OF(parked));
    if (count == 0) return false;
    for (size_t i = 0; i < count; i++) {
        ids[i] = parked[i].id;
        assert_true(broker_rewrite_parked(rig->broker, ids[i], blob_at(rig, parked[i].ref),
                                          rig->now_ms, &blobs));
    }
    for (int sent = 0; sent < 2; sent++) /* A new leader may send it again. */
        rig_apply(rig,
                  COMMAND(0, REPLACE,
                          .replace = MESSAGE(Replace, replace, .position = ENTRY_HEAD_BYTES,
                                             .n_parked_ids = count, .parked_ids = ids)),
                  buffer_bytes(&blobs));
    buffer_deinit(&blobs);
    return true;
}

void rig_advance_ms(struct rig *rig, uint64_t ms) {
    rig->now_ms += ms;
    do {
        while (broker_next_due_ms(rig->broker) <= rig->now_ms) rig_apply(rig, NULL, BYTES(""));
    } while (replace_parked(rig));
}

void rig_connect(struct rig *rig, uint64_t subject, const char *user, const char *vhost) {
    const Pb__User *stored = broker_user(rig->broker, bytes_of_text(user));
    SEND(subject, CONNECTION_OPEN,
         .connection_open = MESSAGE(
             ConnectionOpen, connection_open, .vhost = text_field(vhost), .user = stored->name,
             .fingerprint = bytes_hash(bytes_of_field(stored->password_hash))));
    for (uint32_t number = 1; number <= 3; number++)
        SEND(subject + number, CHANNEL_OPEN,
             .channel_open =
                 MESSAGE(ChannelOpen, channel_open, .connection = subject, .number = number));
}

void rig_new_lease(struct rig *rig) {
    SEND(0, OPEN_LEASE,
         .open_lease = MESSAGE(OpenLease, open_lease, .node_id = 1, .replaces = rig->lease));
    rig->lease = rig->log_count;
    rig->batch = 0;
    rig_connect(rig, CONNECTION, "guest", "/");
}

struct rig *rig_create(void) {
    struct rig *rig = NEW(struct rig);
    *rig = (struct rig){.broker = broker_create(), .now_ms = 1000000};
    rig_new_lease(rig);
    rig->has_twin = true;
    return rig;
}

void rig_destroy(struct rig *rig) {
    broker_destroy(rig->broker);
    for (size_t i = 1; i <= rig->log_count; i++) buffer_deinit(&rig->log[i]);
    for (size_t i = 0; i < SUBJECTS; i++) buffer_deinit(&rig->seen[i]);
    buffer_deinit(&rig->said);
    buffer_deinit(&rig->warnings);
    arena_deinit(&rig->arena);
    free(rig->log);
    free(rig);
}

int rig_set_up(void **state) {
    *state = rig_create();
    return 0;
}

int rig_tear_down(void **state) {
    rig_destroy(*state);
    return 0;
}

/* ---- What clients do ---- */

static void put_array_of_one(struct buffer *to, const char *text) {
    size_t array = amqp_put_begin(to, 'A');
    amqp_put_string(to, bytes_of_text(text));
    amqp_put_end(to, array);
}

ProtobufCBinaryData rig_table(struct rig *rig, const char *text) {
    struct buffer table = {0};
    char *copy = memory_copy_text(text != NULL ? text : ""), *rest = NULL;
    for (char *pair = strtok_r(copy, " ", &rest); pair != NULL; pair = strtok_r(NULL, " ", &rest)) {
        char *value = strchr(pair, '=') + 1, *end;
        int64_t integer = strtoll(value, &end, 10);
        amqp_put_name(&table, (struct bytes){(uint8_t *)pair, (size_t)(value - pair - 1)});
        if (strcmp(value, "true") == 0)
            amqp_put_boolean(&table, true);
        else if (value[0] == '[')
            put_array_of_one(&table, value + 1);
        else if (end != value && *end == '\0')
            amqp_put_integer(&table, integer);
        else
            amqp_put_string(&table, bytes_of_text(value));
    }
    struct bytes kept = arena_copy(&rig->arena, buffer_bytes(&table));
    buffer_deinit(&table);
    free(copy);
    return field_of_bytes(kept);
}

void rig_publish(struct rig *rig, uint64_t channel, struct publishing publishing) {
    struct amqp_properties properties = {
        .present =
            AMQP_PRIORITY | AMQP_HEADERS | (publishing.expiration != NULL ? AMQP_EXPIRATION : 0),
        .priority = publishing.priority,
        .headers = bytes_of_field(rig_table(rig, publishing.headers)),
        .expiration = bytes_of_field(text_field(publishing.expiration)),
    };
    struct buffer encoded = {0}, blobs = {0};
    amqp_properties_encode(&encoded, &properties);
    struct bytes body = bytes_of_field(text_field(publishing.body));
    struct message message = {publishing.flags,
                              (uint32_t)body.size + publishing.staged_bytes,
                              bytes_of_field(text_field(publishing.exchange)),
                              bytes_of_field(text_field(publishing.key)),
                              buffer_bytes(&encoded),
                              body};
    uint32_t count = publishing.copies > 0 ? publishing.copies : 1;
    for (size_t i = 0; i < count; i++)
        message_encode(buffer_extend(&blobs, message_blob_size(&message)), &message);
    rig_apply(
        rig,
        COMMAND(channel, PUBLISH,
                .publish = MESSAGE(Publish, publish, .position = ENTRY_HEAD_BYTES, .count = count)),
        buffer_bytes(&blobs));
    buffer_deinit(&encoded);
    buffer_deinit(&blobs);
}

void rig_put(struct rig *rig, const char *queue, const char *letters) {
    for (; *letters != '\0'; letters++)
        PUBLISH(ALICE, .key = queue, .body = (char[]){*letters, '\0'});
}

void rig_queue(struct rig *rig, const char *name, const char *arguments) {
    SEND(ALICE, QUEUE_DECLARE,
         .queue_declare = MESSAGE(QueueDeclare, queue_declare, .name = text_field(name),
                                  .arguments = rig_table(rig, arguments)));
}

void rig_exchange(struct rig *rig, const char *name, const char *type, const char *arguments) {
    SEND(ALICE, EXCHANGE_DECLARE,
         .exchange_declare =
             MESSAGE(ExchangeDeclare, exchange_declare, .name = text_field(name),
                     .type = text_field(type), .arguments = rig_table(rig, arguments)));
}

void rig_bind(struct rig *rig, const char *exchange, const char *queue, const char *key) {
    SEND(ALICE, QUEUE_BIND,
         .queue_bind = MESSAGE(Binding, binding, .source = text_field(exchange),
                               .destination = text_field(queue), .routing_key = text_field(key)));
}

void rig_consume(struct rig *rig, uint64_t channel, const char *queue, uint32_t prefetch) {
    SEND(channel, QOS, .qos = MESSAGE(Qos, qos, .prefetch_count = prefetch));
    SEND(channel, CONSUME,
         .consume =
             MESSAGE(Consume, consume, .queue = text_field(queue), .tag = text_field(queue)));
}

void rig_settle(struct rig *rig, uint64_t channel, Pb__Outcome outcome, uint64_t tag) {
    SEND(channel, SETTLE,
         .settle = MESSAGE(Settle, settle, .outcome = outcome, .first = tag, .last = tag));
}

struct queue_view rig_view(const struct rig *rig, const char *queue) {
    struct queue_view view = {0};
    assert_true(broker_view_queue(rig->broker, BYTES("/"), bytes_of_text(queue), &view));
    return view;
}

const char *rig_drain(struct rig *rig, const char *queue) {
    rig_advance_ms(rig, 0);
    while (rig_view(rig, queue).messages_ready > 0)
        SEND(CAROL, GET, .get = MESSAGE(Get, get, .queue = text_field(queue), .no_ack = true));
    SEND(CAROL, WRITTEN, .written = MESSAGE(Written, written, .delivery_tag = UINT64_MAX));
    return rig_seen(rig, CAROL);
}
