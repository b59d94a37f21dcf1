/* Subscriptions are numbered from zero, as many as there are queues or consumers, whichever is
 * more. Each belongs to consumer (number mod consumers) and reads queue (number mod queues). Its
 * consumer tag is twice its number, plus one on the queue whose messages are to be rejected. */
#include "workload.h"

#include "warren/amqp_properties.h"

#include <stdio.h>

/* A broker that counts in whole milliseconds may round a delay down by up to one. */
#define EARLY_TOLERANCE_US 1000

static struct bench_consumer *consumer_of(struct bench_client *client) {
    return CONTAINER_OF(client, struct bench_consumer, client);
}

static size_t tag_count(const struct bench_options *options) {
    return 2 * max_u64(options->queues, options->consumers);
}

/* The consumer's next tag. After its last comes its first. */
static size_t tag_after(const struct bench_consumer *consumer, size_t tag) {
    const struct bench_options *options = consumer->workload->options;
    if (options->dead_lettering == DEAD_LETTER_REJECTED && tag % 2 == 0) return tag + 1;
    size_t next = tag - tag % 2 + 2 * options->consumers;
    return next < tag_count(options) ? next : 2 * consumer->index;
}

static struct bytes queue_of(const struct workload *workload, size_t tag) {
    const struct route *route = &workload->topology.routes[tag / 2 % workload->options->queues];
    return tag % 2 ? route->entry_queue : route->queue;
}

static void poll_next(struct bench_consumer *consumer) {
    consumer->polled_tag = tag_after(consumer, consumer->polled_tag);
    struct bytes queue = queue_of(consumer->workload, consumer->polled_tag);
    bench_client_send(&consumer->client, &(struct amqp_method){AMQP_BASIC_GET, .queue = queue});
}

void bench_consumer_ack(struct bench_consumer *consumer) {
    size_t count = consumer->unacked_count;
    consumer->unacked_count = 0;
    if (count == 0 || consumer->client.stream == NULL || consumer->client.is_closing) return;
    struct buffer *to = io_stream_output(consumer->client.stream);
    uint64_t *tags = consumer->unacked;
    if (!consumer->workload->options->shuffles_acks) {
        amqp_write_ack(to, CLIENT_CHANNEL, (struct amqp_ack){tags[count - 1], count > 1});
        return;
    }
    for (; count > 0; count--) {
        size_t chosen = scramble(tags[count - 1] + count) % count;
        amqp_write_ack(to, CLIENT_CHANNEL, (struct amqp_ack){tags[chosen]});
        tags[chosen] = tags[count - 1];
    }
}

static void nack(struct bench_client *client, const struct incoming_message *message,
                 bool requeue) {
    bench_client_send(client, &(struct amqp_method){AMQP_BASIC_NACK, .requeue = requeue,
                                                    .delivery_tag = message->delivery_tag});
}

static void answer(struct bench_client *client, const struct incoming_message *request) {
    struct amqp_properties properties;
    if (client->is_closing || !amqp_properties_decode(request->properties, &properties)) return;
    struct buffer *to = io_stream_output(client->stream);
    amqp_write_publish(to, CLIENT_CHANNEL,
                       &(struct amqp_publish){.routing_key = properties.reply_to});
    amqp_write_content_header(to, CLIENT_CHANNEL, request->body.size, BYTES("\0\0"));
    amqp_write_body(to, CLIENT_CHANNEL, request->body, client->frame_max);
}

static bool keeps_order(const struct bench_options *options) {
    return !options->priorities && !options->delay_ms.most && !options->dead_lettering;
}

static void record(struct workload *workload, struct stamp stamp, size_t subscription,
                   bool redelivered, uint64_t now_us) {
    const struct bench_options *options = workload->options;
    size_t queue = subscription < options->queues ? subscription : subscription % options->queues;
    bool is_fanout = options->routing == ROUTING_FANOUT;
    if (!is_fanout && queue != workload_queue_of(workload, stamp)) {
        workload->damaged++;
        return;
    }
    if (!ledger_receive(&workload->ledger, stamp, is_fanout ? queue : 0)) return;
    if (!redelivered && keeps_order(options))
        ledger_check_order(&workload->ledger, stamp, subscription);
    /* The times in what another run published may come from another clock. */
    int64_t lateness_us = options->publishers > 0 ? stamp_lateness_us(stamp, now_us) : 0;
    workload->early += lateness_us < -EARLY_TOLERANCE_US;
    meter_add(&workload->deliveries, now_us, lateness_us > 0 ? (uint64_t)lateness_us : 0);
}

static void take(struct bench_consumer *consumer, const struct incoming_message *message,
                 size_t subscription) {
    struct workload *workload = consumer->workload;
    const struct bench_options *options = workload->options;
    struct stamp stamp;
    if (!body_read(&workload->noise, message->body, &stamp)) {
        /* Put back, as it may be somebody else's message in a queue of that name. */
        workload->damaged++;
        nack(&consumer->client, message, true);
        bench_client_fail(&consumer->client, "it delivered a damaged or foreign message");
        bench_client_close(&consumer->client);
        return;
    }
    if (options->requeue_every && !message->redelivered &&
        stamp.sequence % options->requeue_every == 0) {
        nack(&consumer->client, message, true);
        return;
    }
    record(workload, stamp, subscription, message->redelivered, consumer->client.now_us);
    if (options->replies) answer(&consumer->client, message);
    consumer->unacked[consumer->unacked_count++] = message->delivery_tag;
    if (consumer->unacked_count == options->ack_every) bench_consumer_ack(consumer);
}

/* A run that drains part of a backlog leaves the rest, which closing puts back. */
static bool has_enough(const struct workload *workload) {
    const struct bench_options *options = workload->options;
    return options->stalls ||
           (options->publishers == 0 &&
            workload->deliveries.total >= options->count * bench_copies(options));
}

static void on_message(struct bench_client *client, const struct incoming_message *message) {
    struct bench_consumer *consumer = consumer_of(client);
    struct workload *workload = consumer->workload;
    size_t tag = workload->options->gets ? consumer->polled_tag : message->consumer_tag;
    if (has_enough(workload) || workload->damaged > 0) return;
    if (tag >= tag_count(workload->options))
        bench_client_fail(client, "it delivered to a consumer that does not exist");
    else if (tag % 2)
        nack(client, message, false);
    else
        take(consumer, message, tag / 2);
    if (workload->options->gets) poll_next(consumer);
}

static void on_method(struct bench_client *client, const struct amqp_method *method) {
    struct bench_consumer *consumer = consumer_of(client);
    if (method->id == AMQP_BASIC_GET_EMPTY) poll_next(consumer);
    if (consumer->workload->options->stalls && client->replies_awaited == 0)
        io_stream_pause(client->stream);
}

static void on_open(struct bench_client *client) {
    struct bench_consumer *consumer = consumer_of(client);
    const struct bench_options *options = consumer->workload->options;
    size_t tag = consumer->polled_tag = 2 * consumer->index;
    if (options->gets) {
        poll_next(consumer);
        return;
    }
    bench_client_request(
        client,
        &(struct amqp_method){AMQP_BASIC_QOS, .prefetch_count = (uint16_t)options->prefetch});
    do {
        char text[24];
        snprintf(text, sizeof text, "%zu", tag);
        bench_client_request(client,
                             &(struct amqp_method){AMQP_BASIC_CONSUME,
                                                   .queue = queue_of(consumer->workload, tag),
                                                   .consumer_tag = bytes_of_text(text)});
        tag = tag_after(consumer, tag);
    } while (tag != 2 * consumer->index);
}

void bench_consumer_start(struct bench_consumer *consumer, struct workload *workload, size_t index,
                          const struct endpoint *endpoint) {
    static const struct client_handlers handlers = {on_open, on_method, .on_message = on_message};
    *consumer = (struct bench_consumer){
        .workload = workload,
        .index = index,
        .unacked = memory_alloc(workload->options->ack_every * sizeof(uint64_t)),
    };
    bench_client_connect(&consumer->client, &workload->pool, endpoint, &handlers);
}

void bench_consumer_deinit(struct bench_consumer *consumer) {
    bench_client_abort(&consumer->client);
    free(consumer->unacked);
}
