/* What the broker counts. Counters are replicated, so every node reports the same totals. */
#pragma once

#include "warren/base.h"

/* Kept for each queue, channel and vhost. Snapshots store them by position: add only at the end. */
enum message_counter {
    COUNT_PUBLISH, /* For a queue, the messages that entered it. */
    COUNT_PUBLISH_CONFIRMING,
    COUNT_CONFIRM,
    COUNT_ROUTED, /* Once for each queue reached. */
    COUNT_RETURN,
    COUNT_DELIVER,
    COUNT_DELIVER_NO_ACK,
    COUNT_GET,
    COUNT_GET_NO_ACK,
    COUNT_GET_EMPTY,
    COUNT_REDELIVER,
    COUNT_ACK,

    /* Messages that left a queue for its dead-letter exchange. */
    COUNT_DEAD_REJECTED,
    COUNT_DEAD_EXPIRED,
    COUNT_DEAD_MAXLEN,
    COUNT_DEAD_DELIVERY_LIMIT,

    /* Messages that are gone, by reason. The first four had no dead-letter exchange set. */
    COUNT_DROP_REJECTED,
    COUNT_DROP_EXPIRED,
    COUNT_DROP_MAXLEN,
    COUNT_DROP_DELIVERY_LIMIT,
    COUNT_DROP_UNROUTABLE,
    COUNT_DROP_NO_DEAD_LETTER_EXCHANGE,
    COUNT_DROP_DEAD_LETTER_UNROUTABLE,
    COUNT_DROP_DEAD_LETTER_CYCLE,
    COUNT_DROP_REFUSED, /* By reject-publish. */
    COUNT_DROP_DUPLICATE,
    COUNT_DROP_PURGED, /* Also with a deleted queue or exchange, or by cancelling a delay. */

    MESSAGE_COUNTERS,
    COUNT_DROP_FIRST = COUNT_DROP_REJECTED,
};

struct message_counters {
    uint64_t of[MESSAGE_COUNTERS];
};

/* "rejected", "unroutable" and so on, for a counter from COUNT_DROP_FIRST on. */
const char *drop_reason_name(enum message_counter counter);

struct churn_counters {
    uint64_t connections_opened, connections_closed, channels_opened, channels_closed;
    uint64_t queues_declared, queues_created, queues_deleted;
};

#define MESSAGE_SIZE_BUCKETS 8

/* The largest body in a bucket: 100 bytes, 1,000 and so on. The last bucket has no bound. */
static inline uint64_t message_size_bound(size_t bucket) {
    uint64_t bound = 100;
    for (size_t i = 0; i < bucket; i++) bound *= 10;
    return bound;
}
