/* Writes to a client. Frames go straight to the socket while it has room and their bodies are in
 * memory; otherwise they wait in the backlog. Each channel's frames keep their order, but a reply
 * may pass another channel's deliveries, and a confirm its own channel's. */
#include "parts.h"

#include <errno.h>

#define WINDOW_BYTES (256 * KIB) /* Unsent, before messages wait in the backlog. */
#define FETCH_BYTES (512 * KIB)  /* Read from disk at once, while less than that is unsent. */
#define FLUSHES_PER_BREATH 8
#define FETCH_COUNT_MAX 4096
#define PILE_BYTES_MAX (4 * MIB) /* Of replies, before the client is no longer read. */

/* A read of the blobs that come next in the backlog. */
struct fetch {
    struct store_fetch *request;
    const struct bytes *blobs; /* Only while they are being written. */
    size_t count, used;
    struct blob_ref refs[FETCH_COUNT_MAX];
};

/* ---- The socket ---- */

void output_on_drained(void *context) {
    struct connection *connection = context;
    connection->output.is_congested = false;
    if (connection->output.backlog.records.size > 0 || connection->owing != NULL ||
        connection->hold == HOLD_UNREAD_REPLIES)
        connection_wake(connection);
}

/* A client that reads as fast as we write would otherwise keep the loop to itself. */
static void take_a_breath(struct connection *connection) {
    struct output *output = &connection->output;
    if (output->breather == NULL)
        output->breather = io_timer_create(connection->frontend->io, output_on_drained, connection);
    io_timer_start(output->breather, 0);
    output->is_congested = true;
}

bool output_has_room(struct connection *connection) {
    struct output *output = &connection->output;
    if (io_stream_unsent_bytes(connection->stream) < WINDOW_BYTES) return true;
    if (output->is_congested) return false;
    if (++output->flushes % FLUSHES_PER_BREATH == 0) {
        take_a_breath(connection);
        return false;
    }
    io_stream_flush(connection->stream);
    output->is_congested = io_stream_unsent_bytes(connection->stream) >= WINDOW_BYTES;
    return !output->is_congested;
}

bool output_is_piled_up(const struct connection *connection) {
    return connection->output.reply_bytes + connection->output.recovered_bytes +
               io_stream_unsent_bytes(connection->stream) >
           PILE_BYTES_MAX;
}

/* Whatever is written between these two is counted. */
static struct buffer *begin_write(struct connection *connection) {
    struct buffer *to = io_stream_output(connection->stream);
    connection->frontend->stats.sent_bytes -= to->size;
    return to;
}

static void end_write(struct connection *connection, const struct buffer *to) {
    connection->frontend->stats.sent_bytes += to->size;
    connection->has_sent = true;
}

static void write_method(struct connection *connection, uint16_t number,
                         const struct amqp_method *method) {
    struct buffer *to = begin_write(connection);
    amqp_write_method(to, number, method);
    end_write(connection, to);
}

void output_method(struct connection *connection, const struct amqp_method *method) {
    write_method(connection, 0, method);
}

void output_heartbeat(struct connection *connection) {
    if (io_stream_unsent_bytes(connection->stream) > 0) return;
    struct buffer *to = begin_write(connection);
    amqp_write_heartbeat(to);
    end_write(connection, to);
}

/* ---- Joining and leaving the backlog ---- */

static void note_queued(struct channel *channel, struct record *record) {
    record->channel = channel;
    channel->queued_records++;
    if (record->kind != EFFECT_DELIVER) {
        channel->queued_replies++;
        channel->connection->output.reply_bytes += record->size;
    }
    connection_wake(channel->connection);
}

static void drop_first(struct output *output) {
    const struct record *record = backlog_first(&output->backlog);
    struct channel *channel = record->channel;
    channel->queued_records--;
    if (record->kind != EFFECT_DELIVER) {
        channel->queued_replies--;
        output->reply_bytes -= record->size;
    }
    output->recovered_bytes -= min_u64(output->recovered_bytes, record->size);
    output->streaming = NULL;
    backlog_drop_first(&output->backlog);
    channel_release(channel);
}

void output_note_recover(struct channel *channel) {
    struct output *output = &channel->connection->output;
    if (channel->queued_records > 0)
        output->recovered_bytes = output->backlog.records.size - output->backlog.start;
}

static void queue_method(struct channel *channel, const struct amqp_method *method) {
    struct buffer *frame = &channel->connection->frontend->headers;
    frame->size = 0;
    amqp_write_method(frame, channel->number, method);
    note_queued(channel,
                backlog_add_reply(&channel->connection->output.backlog, buffer_bytes(frame)));
}

void output_confirm(struct channel *channel) {
    struct connection *connection = channel->connection;
    struct effect_confirm confirm = channel->confirm;
    channel->confirm.last = 0;
    if (confirm.last == 0 || connection->output.has_failed) return;
    struct amqp_method method = {confirm.accepted ? AMQP_BASIC_ACK : AMQP_BASIC_NACK,
                                 .delivery_tag = confirm.last,
                                 .multiple = confirm.last > confirm.first};
    if (channel->queued_replies > 0 || connection->output.streaming == channel)
        queue_method(channel, &method);
    else
        write_method(connection, channel->number, &method);
}

/* A channel that is ending drops its get-oks. A later get-empty would pass for the answer to one of
 * those gets, and say that a queue with messages has none. */
static bool reply_is_wanted(const struct channel *channel, uint64_t method_id) {
    return method_id != AMQP_BASIC_GET_EMPTY || channel_takes_deliveries(channel);
}

void output_reply(struct channel *channel, const struct amqp_method *method) {
    output_confirm(channel);
    if (channel->connection->output.has_failed || !reply_is_wanted(channel, method->id)) return;
    if (channel->queued_records > 0)
        queue_method(channel, method);
    else
        write_method(channel->connection, channel->number, method);
}

/* ---- Messages ---- */

/* A return is owed even to a channel that is closing, and a message once begun must be finished. */
static bool is_wanted(const struct channel *channel, enum effect_kind kind) {
    return kind == EFFECT_RETURN || channel_takes_deliveries(channel);
}

static bool record_is_wanted(const struct record *record) {
    if (record->kind == EFFECT_DONE)
        return reply_is_wanted(record->channel,
                               uint_load(record_frames(record).data + AMQP_FRAME_HEAD_BYTES, 4));
    return record->pieces_written > 0 || is_wanted(record->channel, record->kind);
}

static void fail_to_read(struct connection *connection, int status) {
    output_discard(connection);
    connection->output.has_failed = true;
    connection_fail(connection, AMQP_INTERNAL_ERROR, "cannot read a message on this node: %s",
                    status == -EBADMSG ? "it is damaged on disk; try another node"
                                       : strerror(-status));
}

static bool write_head(struct channel *channel, enum effect_kind kind,
                       const struct effect_delivery *delivery, struct bytes blob) {
    struct buffer *to = begin_write(channel->connection);
    bool is_message = encode_message(to, channel, kind, delivery, blob);
    end_write(channel->connection, to);
    return is_message;
}

static void note_written(struct channel *channel, enum effect_kind kind,
                         const struct effect_delivery *delivery) {
    if (kind == EFFECT_RETURN) {
        channel->unreported_returns++;
        channel_owe(channel);
        return;
    }
    channel->sent_tag = delivery->delivery_tag;
    pacing_on_delivery(channel, kind, delivery);
    if (!delivery->needs_written) return;
    channel->unreported_tag = delivery->delivery_tag;
    channel_owe(channel);
}

void output_message(struct channel *channel, const struct effect *effect) {
    struct connection *connection = channel->connection;
    const struct effect_delivery *delivery = &effect->delivery;
    struct effect_delivery returned;
    if (!is_wanted(channel, effect->kind) || connection->output.has_failed) return;
    if (effect->kind == EFFECT_RETURN) {
        returned = (struct effect_delivery){.place = delivery->place};
        delivery = &returned;
    }
    if (delivery->credit_is_low) channel->low_credit_tag = delivery->delivery_tag;
    if (connection->output.backlog.records.size == 0 && delivery->place.chunk_count == 0 &&
        output_has_room(connection)) {
        struct bytes blob = store_blob(connection->frontend->store, delivery->place.ref);
        if (blob.data != NULL && write_head(channel, effect->kind, delivery, blob)) {
            note_written(channel, effect->kind, delivery);
            return;
        }
    }
    note_queued(channel, backlog_add_message(&connection->output.backlog, effect->kind, delivery));
}

/* ---- Reading ahead ---- */

static bool refs_equal(struct blob_ref a, struct blob_ref b) {
    return a.index == b.index && a.position == b.position;
}

static void on_fetched(void *context, int status, const struct bytes *blobs, size_t count);

/* The blobs that the backlog needs next, as many as one read should take. */
static struct fetch *plan_fetch(const struct backlog *backlog) {
    struct fetch *fetch = memory_resize(NULL, sizeof *fetch);
    memset(fetch, 0, offsetof(struct fetch, refs));
    size_t bytes = 0;
    for (struct record *record = backlog_first(backlog); record != NULL;
         record = backlog_next(backlog, record)) {
        uint32_t piece_count = record_is_wanted(record) ? record_piece_count(record) : 0;
        for (uint32_t i = record->pieces_written; i < piece_count; i++) {
            fetch->refs[fetch->count] = record_piece(record, i);
            bytes += fetch->refs[fetch->count++].size;
            if (bytes >= FETCH_BYTES || fetch->count == FETCH_COUNT_MAX) return fetch;
        }
    }
    return fetch;
}

static void start_fetch(struct connection *connection) {
    if (io_stream_unsent_bytes(connection->stream) >= FETCH_BYTES) return;
    struct fetch *fetch = plan_fetch(&connection->output.backlog);
    connection->output.fetch = fetch;
    fetch->request =
        store_fetch(connection->frontend->store, fetch->refs, fetch->count, on_fetched, connection);
}

/* The blob if it may be written now; else NULL data, and the pump is run again when it may. */
static struct bytes next_blob(struct connection *connection, struct blob_ref ref) {
    struct fetch *fetch = connection->output.fetch;
    if (fetch != NULL) {
        while (fetch->blobs != NULL && fetch->used < fetch->count)
            if (refs_equal(fetch->refs[fetch->used++], ref)) return fetch->blobs[fetch->used - 1];
        return (struct bytes){0};
    }
    bool has_room = output_has_room(connection);
    struct bytes blob = store_blob(connection->frontend->store, ref);
    if (blob.data == NULL) start_fetch(connection);
    return has_room ? blob : (struct bytes){0};
}

/* A blob may be gone because its channel closed during the read, which is no fault. */
static bool fetch_is_still_wanted(const struct output *output) {
    struct fetch *now = plan_fetch(&output->backlog);
    size_t count = output->fetch->count;
    bool is_wanted = now->count >= count &&
                     memcmp(now->refs, output->fetch->refs, count * sizeof *now->refs) == 0;
    free(now);
    return is_wanted;
}

static void on_fetched(void *context, int status, const struct bytes *blobs, size_t count) {
    struct connection *connection = context;
    struct fetch *fetch = connection->output.fetch;
    fetch->request = NULL;
    if (status == 0) {
        ASSERT(count == fetch->count);
        fetch->blobs = blobs;
        output_pump(connection);
    } else if (status != -ENOENT || fetch_is_still_wanted(&connection->output)) {
        fail_to_read(connection, status);
    }
    free(connection->output.fetch);
    connection->output.fetch = NULL;
    connection_wake(connection);
}

/* ---- The pump ---- */

/* True once all of the record is written. */
static bool write_record(struct connection *connection, struct record *record) {
    struct channel *channel = record->channel;
    if (record->kind == EFFECT_DONE) {
        struct buffer *to = begin_write(connection);
        buffer_add(to, record_frames(record));
        end_write(connection, to);
        return true;
    }
    for (; record->pieces_written < record_piece_count(record); record->pieces_written++) {
        struct bytes blob = next_blob(connection, record_piece(record, record->pieces_written));
        if (blob.data == NULL) return false;
        if (record->pieces_written > 0) {
            struct buffer *to = begin_write(connection);
            amqp_write_body(to, channel->number, blob_content(blob), connection->frame_max);
            end_write(connection, to);
        } else if (!write_head(channel, record->kind, record_delivery(record), blob)) {
            fail_to_read(connection, -EBADMSG);
            return false;
        }
        connection->output.streaming = channel;
    }
    note_written(channel, record->kind, &record->delivery);
    return true;
}

void output_pump(struct connection *connection) {
    struct output *output = &connection->output;
    for (struct record *record; (record = backlog_first(&output->backlog)) != NULL;) {
        if (record_is_wanted(record) && !write_record(connection, record)) return;
        drop_first(output);
    }
}

void output_discard(struct connection *connection) {
    struct output *output = &connection->output;
    if (output->fetch != NULL) store_fetch_cancel(output->fetch->request);
    free(output->fetch);
    output->fetch = NULL;
    io_timer_destroy(output->breather);
    output->breather = NULL;
    while (backlog_first(&output->backlog) != NULL) drop_first(output);
}
