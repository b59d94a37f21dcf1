/* What a publish counts for against its connection's allowance, and so how many share a commit.
 *
 * A consumer gets at most one prefetch window for each commit. A flood makes commits large and
 * slow, so it would starve the very consumers that it is meant for. While a queue grows behind a
 * consumer that waits for us, all nodes therefore take publishes in smaller batches. A consumer
 * that is slow by itself gains nothing from that, and holds up nobody. */
#include "parts.h"
#include "warren/broker_view.h"

#define MESSAGE_COST_BYTES_MIN (2 * KIB) /* So the allowance holds about 2,000 messages. */
#define COPY_COST_BYTES 64               /* For each further queue that a message reaches. */
#define SAMPLE_PERIOD 61 /* A prime, so as not to keep step with a client's own pattern. */

/* With arrears of twice this, batches are half as large, and so on. */
#define ARREARS_TOLERATED 1000
#define ARREARS_MAX 64000 /* More is forgiven, so that pacing ends soon once a queue shrinks. */
/* No connection is slowed below this: on a slow disk, small commits are no quicker. */
#define PACED_BYTES_PER_US_MIN 150

/* ---- Consumers ---- */

/* How far the queue has grown since it was shortest. Its length would not do: a consumer that is
 * working off a deep queue needs nobody slowed. */
static uint32_t note_length(struct channel *channel, const struct effect_delivery *delivery) {
    uint32_t length = delivery->messages_left;
    if (delivery->delivery_tag == 1 || length < channel->shortest_length)
        channel->shortest_length = length;
    if (length - channel->shortest_length > ARREARS_MAX)
        channel->shortest_length = length - ARREARS_MAX;
    return length - channel->shortest_length;
}

void pacing_on_delivery(struct channel *channel, enum effect_kind kind,
                        const struct effect_delivery *delivery) {
    uint32_t arrears = note_length(channel, delivery);
    bool is_rationed = kind == EFFECT_GET_OK || delivery->credit_is_low;
    if (channel->probe.tag != 0 || !is_rationed || arrears <= ARREARS_TOLERATED) return;
    channel->probe = (struct probe){delivery->delivery_tag,
                                    io_now_us(channel->connection->frontend->io), arrears};
}

/* A consumer that holds a message no longer than a commit or two is mostly waiting for credit. */
void pacing_on_demand(struct channel *channel, uint64_t last_tag) {
    struct frontend *frontend = channel->connection->frontend;
    struct probe probe = channel->probe;
    if (probe.tag == 0 || last_tag < probe.tag) return;
    channel->probe.tag = 0;
    uint64_t held_us = io_now_us(frontend->io) - probe.sent_us;
    if (held_us <= 2 * proposer_usual_commit_us(frontend->proposer))
        proposer_report_arrears(frontend->proposer, probe.arrears);
}

/* ---- Publishers ---- */

/* An entry of small messages for a thousand queues each would hold every loop for seconds. */
static size_t cost_of_copies(struct channel *channel, const struct message *message) {
    const struct connection *connection = channel->connection;
    if (channel->publish_count++ % SAMPLE_PERIOD == 0)
        channel->sampled_copies = broker_count_copies(cluster_broker(connection->frontend->cluster),
                                                      connection->vhost, message);
    return (max_u64(channel->sampled_copies, 1) - 1) * COPY_COST_BYTES;
}

/* Raising the cost shrinks the batch that the allowance holds, but never below the least that a
 * connection may send in the time of one commit. */
static size_t paced_cost(const struct proposer *proposer, size_t cost_bytes) {
    uint64_t arrears = proposer_arrears(proposer);
    if (arrears == 0) return cost_bytes;
    uint64_t batch_bytes_least = PACED_BYTES_PER_US_MIN * proposer_usual_commit_us(proposer) + 1;
    uint64_t raised_bytes = cost_bytes * arrears / ARREARS_TOLERATED;
    uint64_t ceiling_bytes = cost_bytes * UNAPPLIED_BYTES_MAX / batch_bytes_least;
    return max_u64(cost_bytes, min_u64(raised_bytes, ceiling_bytes));
}

void pacing_on_publish(struct channel *channel, const struct message *message) {
    struct connection *connection = channel->connection;
    size_t size = message_blob_size(message);
    size_t cost_bytes =
        paced_cost(connection->frontend->proposer, max_u64(size, MESSAGE_COST_BYTES_MIN));
    connection->extra_cost_bytes += cost_bytes - size + cost_of_copies(channel, message);
}
