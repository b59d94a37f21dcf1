#include "workload.h"

#include <inttypes.h>

/* More would only wait in our own memory. */
#define UNSENT_BYTES_MAX (4 * MIB)

static struct bench_publisher *publisher_of(struct bench_client *client) {
    return CONTAINER_OF(client, struct bench_publisher, client);
}

static uint64_t *sent_us_of(struct bench_publisher *publisher, uint64_t sequence) {
    return &publisher->sent_us[sequence & (publisher->ring_size - 1)];
}

/* Confirms may come out of order, so the ring can have to span more than the window. */
static void grow_ring(struct bench_publisher *publisher) {
    size_t half_bytes = publisher->ring_size * sizeof(uint64_t);
    publisher->sent_us = memory_resize(publisher->sent_us, 2 * half_bytes);
    memcpy(publisher->sent_us + publisher->ring_size, publisher->sent_us, half_bytes);
    publisher->ring_size *= 2;
}

static uint64_t pick(struct range range, uint64_t random) {
    return range.least + random % (range.most - range.least + 1);
}

/* Returns how long the broker is to hold the message back, in milliseconds. */
static uint64_t write_envelope(struct workload *workload, struct stamp stamp, struct buffer *to) {
    const struct bench_options *options = workload->options;
    const struct route *route = &workload->topology.routes[workload_queue_of(workload, stamp)];
    if (!options->priorities && !options->ttl_ms.most && !options->delay_ms.most) {
        buffer_add(to, route->publish_frame);
        buffer_add(to, route->header_frame);
        return 0;
    }
    uint64_t random = scramble(stamp.sequence << 16 | stamp.publisher);
    struct message_extras extras = {(uint8_t)((random >> 48) % (options->priorities + 1))};
    if (options->delay_ms.most > 0 && (options->ttl_ms.most == 0 || random >> 47 & 1))
        extras.delay_ms = pick(options->delay_ms, random);
    else
        extras.ttl_ms = pick(options->ttl_ms, random);
    buffer_add(to, extras.delay_ms > 0 ? route->delayed_publish_frame : route->publish_frame);
    topology_write_header(&workload->topology, route, extras, to);
    return extras.delay_ms + (options->dead_lettering == DEAD_LETTER_EXPIRED ? extras.ttl_ms : 0);
}

static void write_body(struct bench_publisher *publisher, struct stamp stamp, struct buffer *to) {
    const struct noise *noise = &publisher->workload->noise;
    size_t size = publisher->workload->options->size, frame_max = publisher->client.frame_max;
    if (size + AMQP_FRAME_OVERHEAD_BYTES <= frame_max) {
        body_write(noise, stamp, amqp_frame_add(to, AMQP_FRAME_BODY, CLIENT_CHANNEL, size), size);
        return;
    }
    publisher->large_body.size = 0;
    body_write(noise, stamp, buffer_extend(&publisher->large_body, size), size);
    amqp_write_body(to, CLIENT_CHANNEL, buffer_bytes(&publisher->large_body), frame_max);
}

/* At a fixed rate, latency counts from when a message should have gone. Otherwise a broker that
 * stalls would hold back the very messages that could show it. */
static uint64_t scheduled_us(const struct bench_publisher *publisher, uint64_t sequence) {
    const struct bench_options *options = publisher->workload->options;
    uint64_t number = sequence * options->publishers + publisher->index;
    return publisher->workload->started_us + number * 1000000 / options->rate;
}

static void publish(struct bench_publisher *publisher, uint64_t now_us, struct buffer *to) {
    struct workload *workload = publisher->workload;
    if (publisher->sent - publisher->oldest == publisher->ring_size) grow_ring(publisher);
    if (publisher->unconfirmed++ == 0) publisher->waiting_since_us = now_us;
    struct stamp stamp = {publisher->index, publisher->sent++, now_us};
    if (workload->options->rate > 0) stamp.due_us = scheduled_us(publisher, stamp.sequence);
    *sent_us_of(publisher, stamp.sequence) = stamp.due_us;
    stamp.due_us += write_envelope(workload, stamp, to) * 1000;
    write_body(publisher, stamp, to);
    publisher->unanswered += workload->options->replies;
    workload->published++;
}

static uint64_t count_allowed(const struct bench_publisher *publisher, uint64_t now_us) {
    const struct bench_options *options = publisher->workload->options;
    uint64_t count = publisher->quota - publisher->sent;
    if (options->transaction > 0) {
        count = publisher->unconfirmed > 0 ? 0 : min_u64(count, options->transaction);
        bool is_due = count == 0 || options->rate == 0 ||
                      scheduled_us(publisher, publisher->sent + count - 1) <= now_us;
        return is_due ? count : 0;
    }
    uint64_t waiting = options->replies ? publisher->unanswered : publisher->unconfirmed;
    count = min_u64(count, options->window - waiting);
    size_t unsent_bytes = io_stream_unsent_bytes(publisher->client.stream);
    if (unsent_bytes >= UNSENT_BYTES_MAX) return 0;
    count = min_u64(count, (UNSENT_BYTES_MAX - unsent_bytes) / options->size + 1);
    if (options->rate == 0) return count;
    uint64_t due = 0;
    while (due < count && scheduled_us(publisher, publisher->sent + due) <= now_us) due++;
    return due;
}

void bench_publisher_pump(struct bench_publisher *publisher) {
    if (!publisher->workload->is_loading || publisher->client.stream == NULL) return;
    uint64_t now_us = io_now_us(publisher->workload->pool.io);
    uint64_t count = count_allowed(publisher, now_us);
    if (count == 0) return;
    struct buffer *to = io_stream_output(publisher->client.stream);
    while (count-- > 0) publish(publisher, now_us, to);
    if (publisher->workload->options->transaction > 0)
        bench_client_send(&publisher->client, &(struct amqp_method){AMQP_TX_COMMIT});
}

static void settle_one(struct bench_publisher *publisher, uint64_t sequence, bool is_accepted) {
    struct workload *workload = publisher->workload;
    uint64_t *sent_us = sent_us_of(publisher, sequence), now_us = publisher->client.now_us;
    if (*sent_us == 0) return;
    if (is_accepted) {
        meter_add(&workload->confirms, now_us, now_us - *sent_us);
        ledger_confirm(&workload->ledger, publisher->index, sequence);
    } else {
        workload->nacked++;
        publisher->unanswered -= publisher->unanswered > 0;
    }
    *sent_us = 0;
    publisher->unconfirmed--;
}

static void settle(struct bench_publisher *publisher, struct amqp_ack ack, bool is_accepted) {
    struct workload *workload = publisher->workload;
    uint64_t tag = ack.delivery_tag, now_us = publisher->client.now_us;
    if (tag > publisher->sent || (!ack.multiple && tag <= publisher->oldest)) {
        bench_client_fail(&publisher->client,
                          "it confirmed message %" PRIu64 ", which awaited no confirm", tag);
        return;
    }
    for (uint64_t next = ack.multiple ? publisher->oldest : tag - 1; next < tag; next++)
        settle_one(publisher, next, is_accepted);
    while (publisher->oldest < publisher->sent && *sent_us_of(publisher, publisher->oldest) == 0)
        publisher->oldest++;
    if (now_us >= workload->confirms.from_us)
        workload->longest_gap_us =
            max_u64(workload->longest_gap_us, now_us - publisher->waiting_since_us);
    publisher->waiting_since_us = now_us;
}

static void on_confirm(struct bench_client *client, struct amqp_ack ack) {
    settle(publisher_of(client), ack, true);
}

static void on_method(struct bench_client *client, const struct amqp_method *method) {
    struct bench_publisher *publisher = publisher_of(client);
    if (method->id == AMQP_BASIC_NACK)
        settle(publisher, (struct amqp_ack){method->delivery_tag, method->multiple}, false);
    if (method->id == AMQP_TX_COMMIT_OK)
        settle(publisher, (struct amqp_ack){publisher->sent, true}, true);
}

static void on_answer(struct bench_client *client, const struct incoming_message *message) {
    struct bench_publisher *publisher = publisher_of(client);
    struct workload *workload = publisher->workload;
    struct stamp stamp;
    if (publisher->unanswered == 0 || !body_read(&workload->noise, message->body, &stamp) ||
        stamp.publisher != publisher->index) {
        workload->damaged++;
        return;
    }
    publisher->unanswered--;
    int64_t latency_us = stamp_lateness_us(stamp, client->now_us);
    meter_add(&workload->replies, client->now_us, latency_us > 0 ? (uint64_t)latency_us : 0);
}

static void on_open(struct bench_client *client) {
    const struct bench_options *options = publisher_of(client)->workload->options;
    bench_client_request(
        client, &(struct amqp_method){options->transaction ? AMQP_TX_SELECT : AMQP_CONFIRM_SELECT});
    if (options->replies)
        bench_client_request(client, &(struct amqp_method){AMQP_BASIC_CONSUME, .no_ack = true,
                                                           .queue = DIRECT_REPLY_TO});
}

static void on_writable(struct bench_client *client) {
    bench_publisher_pump(publisher_of(client));
}

void bench_publisher_start(struct bench_publisher *publisher, struct workload *workload,
                           uint32_t index, const struct endpoint *endpoint) {
    static const struct client_handlers handlers = {on_open, on_method, on_confirm, on_answer,
                                                    on_writable};
    uint64_t count = workload->options->count, publishers = workload->options->publishers;
    *publisher = (struct bench_publisher){
        .workload = workload,
        .index = index,
        .quota = count > 0 ? count / publishers + (index < count % publishers) : UINT64_MAX,
        .sent_us = NEW(uint64_t),
        .ring_size = 1,
    };
    bench_client_connect(&publisher->client, &workload->pool, endpoint, &handlers);
}

void bench_publisher_deinit(struct bench_publisher *publisher) {
    bench_client_abort(&publisher->client);
    free(publisher->sent_us);
    buffer_deinit(&publisher->large_body);
}
