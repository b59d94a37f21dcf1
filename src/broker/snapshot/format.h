/* A snapshot is a stream of numbers (LEB128) and strings (a length and bytes), cut into records
 * only between objects. image.c writes it and load.c reads it, in the same order:
 *
 *     version, clocks and counters; staged bodies; origins; parked messages; definitions
 *     each vhost: exchanges, queues, bindings
 *     each lease: requests, and connections with their channels and consumers
 *
 * A list starts with its length. Each word of a sorted record is stored as its difference from the
 * same word of the record before, so a queued message takes about seven bytes. */
#pragma once

#include "../manage/manage.h"

#define SNAPSHOT_VERSION 1

enum destination_bits { BIT_DURABLE = 1, BIT_AUTO_DELETE = 2, BIT_INTERNAL = 4, BIT_QUORUM = 8 };
enum consumer_bits {
    BIT_NO_ACK = 1,
    BIT_EXCLUSIVE = 2,
    BIT_GET = 4,
    BIT_CANCELLED = 8,
    BIT_SINGLE_ACTIVE = 16,
};

/* The offsets of the plain numbers in an object, in the order in which they are stored. */
struct number_fields {
    size_t count;
    size_t offsets[16];
};

#define FIELDS(...)                                                                                \
    {                                                                                              \
        sizeof((size_t[]){__VA_ARGS__}) / sizeof(size_t), {                                        \
            __VA_ARGS__                                                                            \
        }                                                                                          \
    }
#define OF_BROKER(member) offsetof(struct broker, member)
#define OF_EXCHANGE(member) offsetof(struct exchange, member)
#define OF_CHANNEL(member) offsetof(struct channel, member)

static const struct number_fields broker_fields = FIELDS(
    OF_BROKER(stamp.time_ms), OF_BROKER(stamp.wall_ms), OF_BROKER(digest), OF_BROKER(last_id),
    OF_BROKER(last_turn), OF_BROKER(last_parked_id), OF_BROKER(message_bytes),
    OF_BROKER(churn.connections_opened), OF_BROKER(churn.connections_closed),
    OF_BROKER(churn.channels_opened), OF_BROKER(churn.channels_closed),
    OF_BROKER(churn.queues_declared), OF_BROKER(churn.queues_created),
    OF_BROKER(churn.queues_deleted), OF_BROKER(first_nonce));

static const struct number_fields exchange_fields =
    FIELDS(OF_EXCHANGE(publish_in), OF_EXCHANGE(publish_out), OF_EXCHANGE(unroutable),
           OF_EXCHANGE(released_sequence));

static const struct number_fields channel_fields =
    FIELDS(OF_CHANNEL(number), OF_CHANNEL(mode), OF_CHANNEL(prefetch), OF_CHANNEL(global_prefetch),
           OF_CHANNEL(last_tag), OF_CHANNEL(written_tag), OF_CHANNEL(last_confirm),
           OF_CHANNEL(last_sequence));

static inline uint64_t zigzag(uint64_t difference) {
    return difference << 1 ^ (0 - (difference >> 63));
}

static inline uint64_t unzigzag(uint64_t number) {
    return number >> 1 ^ (0 - (number & 1));
}
