/* A client that opens and closes one thing over and over, each time waiting for both answers. */
#include "workload.h"

#include <stdio.h>

static struct bench_churner *churner_of(struct bench_client *client) {
    return CONTAINER_OF(client, struct bench_churner, client);
}

void bench_churner_begin_cycle(struct bench_churner *churner) {
    struct workload *workload = churner->workload;
    struct bench_client *client = &churner->client;
    churner->began_us = io_now_us(workload->pool.io);
    if (workload->options->churn == CHURN_CONNECTIONS)
        bench_client_close(client);
    else if (workload->options->churn == CHURN_CHANNELS)
        bench_client_send(client, &(struct amqp_method){AMQP_CHANNEL_CLOSE, .reply_code = 200});
    else
        topology_declare_queue(&workload->topology, client, bytes_of_text(churner->queue),
                               BYTES(""));
}

static void end_cycle(struct bench_client *client) {
    struct bench_churner *churner = churner_of(client);
    if (churner->began_us == 0) return;
    meter_add(&churner->workload->churn, client->now_us, client->now_us - churner->began_us);
    churner->began_us = 0;
    if (churner->workload->is_loading) bench_churner_begin_cycle(churner);
}

static void on_method(struct bench_client *client, const struct amqp_method *method) {
    struct bytes queue = bytes_of_text(churner_of(client)->queue);
    if (method->id == AMQP_CHANNEL_CLOSE_OK)
        bench_client_send(client, &(struct amqp_method){AMQP_CHANNEL_OPEN});
    if (method->id == AMQP_QUEUE_DECLARE_OK)
        bench_client_send(client, &(struct amqp_method){AMQP_QUEUE_DELETE, .queue = queue});
    if (method->id == AMQP_QUEUE_DELETE_OK) end_cycle(client);
}

static void on_closed(struct bench_client *client) {
    if (churner_of(client)->began_us != 0)
        bench_client_connect(client, client->pool, client->endpoint, client->handlers);
}

void bench_churner_start(struct bench_churner *churner, struct workload *workload, size_t index,
                         const struct endpoint *endpoint) {
    static const struct client_handlers handlers = {end_cycle, on_method, .on_closed = on_closed};
    churner->workload = workload;
    snprintf(churner->queue, sizeof churner->queue, "%.*s.churn.%zu",
             BYTES_PRINTED(workload->topology.name), index);
    bench_client_connect(&churner->client, &workload->pool, endpoint, &handlers);
}
