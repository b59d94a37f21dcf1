/* What the clients of one run share, and the three parts that a client can play. */
#pragma once

#include "ledger.h"
#include "meter.h"
#include "topology.h"

struct workload {
    const struct bench_options *options;
    struct client_pool pool;
    struct topology topology;
    struct noise noise;
    struct ledger ledger;
    bool is_loading; /* Publishers and churners may go on. */
    uint64_t started_us;
    uint64_t published, nacked, damaged, early;
    uint64_t longest_gap_us; /* That a publisher waited without any confirm. */
    struct meter confirms, deliveries, replies, churn;
};

/* Each publisher goes round the queues, starting from a different one. */
static inline size_t workload_queue_of(const struct workload *workload, struct stamp stamp) {
    uint64_t queues = workload->options->queues;
    return queues == 1 ? 0 : (stamp.publisher + stamp.sequence) % queues;
}

/* All three start zeroed. */

struct bench_publisher {
    struct bench_client client;
    struct workload *workload;
    uint32_t index;
    uint64_t quota;
    uint64_t sent, unconfirmed, unanswered;
    uint64_t oldest;   /* The first sequence that is unconfirmed. */
    uint64_t *sent_us; /* A ring by sequence, from `oldest` on. Zero once confirmed. */
    uint64_t ring_size;
    uint64_t waiting_since_us;
    struct buffer large_body;
};

void bench_publisher_start(struct bench_publisher *publisher, struct workload *workload,
                           uint32_t index, const struct endpoint *endpoint);
void bench_publisher_deinit(struct bench_publisher *publisher);
void bench_publisher_pump(struct bench_publisher *publisher); /* Sends all that it may now. */

struct bench_consumer {
    struct bench_client client;
    struct workload *workload;
    size_t index;
    size_t polled_tag; /* Stands for the queue that the pending get asks. */
    uint64_t *unacked; /* Delivery tags. */
    size_t unacked_count;
};

void bench_consumer_start(struct bench_consumer *consumer, struct workload *workload, size_t index,
                          const struct endpoint *endpoint);
void bench_consumer_deinit(struct bench_consumer *consumer);
void bench_consumer_ack(struct bench_consumer *consumer); /* All that it holds. */

struct bench_churner {
    struct bench_client client;
    struct workload *workload;
    char queue[AMQP_SHORT_STRING_MAX];
    uint64_t began_us; /* Zero between cycles. */
};

void bench_churner_start(struct bench_churner *churner, struct workload *workload, size_t index,
                         const struct endpoint *endpoint);
void bench_churner_begin_cycle(struct bench_churner *churner); /* Goes on while `is_loading`. */
