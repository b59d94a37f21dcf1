/* The records of the broker's sorted lists. Snapshots store their words, so a change to any layout
 * here needs a new snapshot version. A record that holds a message ends with its item. */
#pragma once

#include "warren/blob.h"

#define LOG_TIME_MAX_MS ((1ULL << 44) - 1)
#define LOG_INDEX_MAX ((1ULL << 48) - 1)
#define DELIVERIES_MAX ((1U << 20) - 1)
#define NO_TTL ((1ULL << 41) - 1)
#define NEVER UINT64_MAX
#define RANK_SHIFT 56

enum item_flags {
    ITEM_STAGED = 1,
    ITEM_HAS_DIED = 2, /* Its x-death is the broker's own, not one that a client published. */
    ITEM_REKEYED = 4,  /* A dead-letter routing key has taken the place of its key and its CC. */
    ITEM_FLAGS = 7,
};

/* All that the broker knows of a message. The rest is in the blob that it refers to. */
struct item {
    uint64_t key; /* In a queue: levels below the top priority << RANK_SHIFT | order of arrival. */
    uint64_t index : 48, priority : 8, flags : 8;
    uint64_t enqueued_ms : 44, deliveries : 20;
    uint64_t position : 23, ttl_ms : 41;
    uint32_t size, body_size;
};

_Static_assert(sizeof(struct item) == 40, "the cost of a queued message");

static inline struct blob_ref item_ref(const struct item *item) {
    return (struct blob_ref){item->index, (uint32_t)item->position, item->size};
}

/* A message in a delayed exchange, or one that waits for a retry. */
struct timed_item {
    uint64_t due_ms;
    struct item item;
};

/* Where the blob is that heads a large message. */
struct staged_head {
    uint64_t index, position;
};

/* When a ready message that has a TTL of its own expires. */
struct expiry {
    uint64_t due_ms, key;
};

struct delivery {
    uint64_t tag, consumer_id;
    uint64_t deadline_ms;
    uint32_t is_windowed; /* It takes room in its consumer's window until it is written. */
    uint32_t outcome;     /* An enum settlement, while it waits for a commit. */
    struct item item;
};

enum settlement {
    SETTLE_ACK,
    SETTLE_DISCARD,
    SETTLE_RETURN, /* Requeued by basic.nack or basic.recover. */
    SETTLE_FAIL,   /* Requeued by basic.reject, or as its channel ended. */
};

enum death { DEATH_REJECTED, DEATH_EXPIRED, DEATH_MAXLEN, DEATH_DELIVERY_LIMIT, DEATHS };

#define PARKED_BY_DELAY DEATHS

struct parked {
    uint64_t id, origin_id;
    uint64_t reason; /* An enum death, or PARKED_BY_DELAY. */
    struct item item;
};

/* What a message is known by in one deduplication cache. All zero if it has no such header. */
struct dedupe_mark {
    uint64_t hash[2];
    uint64_t ttl_ms;
};

enum offer_kind {
    OFFER_BEGIN, /* To an exchange that deduplicates, before the message's other offers. */
    OFFER_QUEUE,
    OFFER_DELAY,
    OFFER_REPLY,
    OFFER_RETURN,
    OFFER_KINDS,
};

/* One thing that a commit will do with a message. */
struct offer {
    uint64_t sequence, target_id;
    uint32_t kind, delay_ms;
    struct dedupe_mark mark;
    struct item item;
};

struct dedupe_by_hash {
    uint64_t hash[2];
    uint64_t sequence, expires_ms;
};

struct dedupe_by_age {
    uint64_t sequence;
    uint64_t hash[2];
};
