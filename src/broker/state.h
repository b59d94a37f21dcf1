/* The replicated state. Fields below a "Derived" or "Scratch" comment are not in snapshots: the
 * first are worked out again on loading, and nothing that apply does depends on the second. */
#pragma once

#include "collections/sorted.h"
#include "collections/tree.h"
#include "records.h"
#include "topology/settings.h"
#include "warren/amqp_properties.h"
#include "warren/broker_view.h"
#include "warren/containers.h"
#include "warren/protobuf.h"
#include "warren/routing.h"

#include <inttypes.h>

#define NAME_BYTES_MAX 255

/* It may fire with nothing to do: bringing it forward is cheap, so nothing bothers to put it off.
 */
struct timer {
    uint64_t due_ms; /* NEVER while it is not set. */
    void (*on_due)(struct broker *broker, struct timer *timer);
    struct tree_node node;
    uint8_t owner_id[8]; /* Breaks ties. */
};

/* Records that hold messages, with the summaries that let all of them be dropped at once. */
struct shelf {
    struct sorted records;
    struct sorted staged; /* Of struct staged_head. */
    uint64_t blob_bytes;
};

/* ---- Topology ---- */

/* A vhost, limit, user, permission, policy or parameter, as it was put. */
struct definition {
    struct bytes packed;
    /* Derived */
    struct tree_node node;
    Pb__Change *change;
    bool is_settled;             /* Its vhost has chosen policies since it was put. */
    struct pattern *patterns[3]; /* By enum access; a policy has only the first. */
};

struct vhost {
    struct bytes name;
    struct totals_view totals; /* Derived, but for its counters. */
    struct destination *queues, *exchanges;
    /* Derived */
    struct tree_node node;
    struct tree queue_names, exchange_names, reply_consumers;
    struct definition **policies; /* Of both kinds, the highest priority first. */
    size_t policy_count;
    bool policies_are_stale;
};

struct dedupe {
    struct sorted by_hash;
    uint64_t last_sequence;
    /* Derived */
    struct sorted by_age;
};

/* What queues and exchanges have in common. */
struct destination {
    uint64_t id;
    struct vhost *vhost;
    struct bytes name, arguments;
    bool is_exchange, durable, auto_delete, is_quorum;
    struct timer timer;
    struct dedupe *dedupe;
    uint64_t last_sequence;
    /* Derived */
    const struct settings *settings;
    const Pb__Policy *policy, *operator_policy;
    bool has_seen_policies; /* False if it was made while its vhost's list was stale. */
    struct tree bindings_in;
    struct tree_node by_id, by_name;
    UT_hash_handle hh;
    /* Scratch */
    uint64_t mark;
};

struct exchange {
    struct destination base;
    struct bytes type;
    bool internal;
    struct tree bindings;
    struct shelf delayed;       /* Of struct timed_item. */
    uint64_t released_sequence; /* While not 0, delayed messages up to it are due at once. */
    uint64_t publish_in, publish_out, unroutable;
    /* Derived */
    bool is_delayed;
    enum router_kind kind;
    struct router *router;
};

struct binding {
    struct route route;
    struct exchange *source;
    struct destination *destination;
    /* Derived */
    struct tree_node at_source, at_destination, by_identity;
};

/* A queue's consumers of one priority. */
struct tier {
    int64_t priority;
    size_t consumer_count;
    struct consumer *ready; /* Those with credit, whose turn it is first. */
    struct tier *next;
};

struct queue {
    struct destination base;
    struct shelf ready;    /* Of struct item. */
    struct shelf retrying; /* Of struct timed_item. */
    struct connection *owner;
    struct consumer *single_active;
    uint64_t used_ms;
    struct message_counters counters;
    /* Derived */
    struct sorted expiries;
    uint64_t ready_bytes, unacked_count, unacked_bytes;
    struct tree consumers; /* With the cancelled ones that still hold messages. */
    uint32_t consumer_count;
    struct consumer *exclusive_consumer;
    struct tier *tiers;
    struct tree_node at_owner;
    /* Scratch */
    struct queue *prev, *next; /* In the broker's list of those awake. */
    uint64_t offered_count, offered_bytes;
    uint64_t expired_below_key; /* Spares a get from passing over the same messages again. */
};

/* ---- Clients ---- */

struct lease {
    struct lease_view view;
    struct tree speakers;
};

enum speaker_kind { SPEAKER_CONNECTION, SPEAKER_CHANNEL, SPEAKER_REQUEST };

/* What a subject stands for. */
struct speaker {
    enum speaker_kind kind;
    struct lease *lease;
    struct tree_node node; /* Its number is the subject. */
};

/* The parts so far of a long list of changes. */
struct request {
    struct speaker speaker;
    struct bytes *parts; /* Each a packed Manage. */
    size_t part_count, part_capacity, size;
};

/* What one user has open, for its limits. It lasts while any connection names it. */
struct usage {
    struct tree_node node;
    uint64_t references, connections, channels;
};

struct connection {
    struct speaker speaker;
    uint64_t id, connected_wall_ms;
    struct bytes packed;
    struct tree channels, exclusive_queues;
    /* Derived */
    Pb__ConnectionOpen *open;
    struct vhost *vhost;
    struct usage *usage;
    struct tree_node by_id;
};

enum channel_mode {
    CHANNEL_PLAIN,
    CHANNEL_CONFIRMING,
    CHANNEL_TRANSACTIONAL,
    CHANNEL_COMMITTING, /* A large commit is decided, and its timer carries it out in steps. */
};

struct chunk_refs {
    struct blob_ref *refs;
    size_t count, capacity;
};

struct channel {
    struct speaker speaker;
    struct connection *connection;
    uint64_t id, number, mode;
    uint64_t prefetch, global_prefetch;
    uint64_t last_tag, written_tag, last_confirm, last_sequence;
    struct bytes last_queue;
    struct tree consumers; /* With the cancelled ones that still hold messages. */
    /* Of struct delivery: awaiting an ack, no-ack but not yet written, and awaiting a commit. */
    struct sorted unacked, unwritten, settled;
    struct sorted returns; /* Of struct item. */
    struct sorted offers;
    struct chunk_refs staged;
    struct timer timer;
    struct message_counters counters;
    /* Derived */
    struct vhost *vhost;
    struct tree tags;
    struct consumer *waiting; /* Consumers that only the global prefetch holds back. */
    struct consumer *reply_consumer;
    uint64_t credit_used, windowed_count;
    struct tree_node by_id, at_connection;
    struct {
        uint64_t epoch, destination_id;
    } granted[3]; /* The last success of each enum access. */
};

enum consumer_place { CONSUMER_IDLE, CONSUMER_READY, CONSUMER_WAITING };

/* A basic.get is one that is cancelled from the start. */
struct consumer {
    uint64_t id;
    struct channel *channel;
    struct queue *queue; /* NULL for direct reply-to, and once the queue is deleted. */
    struct bytes tag, arguments, reply_address;
    uint64_t prefetch;
    bool no_ack, exclusive, is_get, is_cancelled;
    uint64_t place, turn; /* The list that it is in, and when it joined that. */
    /* Derived */
    uint64_t timeout_ms; /* Its own, or UNSET. */
    uint64_t held_count, window_count, window_bytes;
    struct tier *tier;
    struct consumer *prev, *next;
    struct tree_node by_id, at_channel, at_queue, by_tag, by_address;
    /* Scratch */
    struct bytes effect_tag;
    uint64_t effect_tag_serial;
};

/* ---- The whole ---- */

/* The chunks of a large message, found by the place of the blob that heads it. */
struct staged_body {
    struct tree_node node;
    uint8_t position[4];
    struct chunk_refs chunks;
    /* Derived */
    uint64_t references;
};

/* Where parked messages came from and go to. Its node's name is these fields, encoded. */
struct origin {
    uint64_t vhost_id, source_id;
    struct bytes queue, exchange, routing_key;
    bool has_routing_key;
    /* Derived */
    uint64_t references;
    struct tree_node by_id, by_content;
};

struct target {
    enum offer_kind kind;
    union {
        struct queue *queue;
        struct exchange *exchange;
        struct consumer *consumer;
    };
};

/* Where the latest message was routed to. */
struct plan {
    struct target *targets;
    size_t count, capacity;
    uint32_t delay_ms;
    bool is_reusable; /* It holds for any message with the same exchange and key, and no CC. */
    /* For working it out. */
    uint64_t mark;
    struct exchange **pending;
    size_t pending_count, pending_capacity;
    struct route_list matches;
};

/* What one call of broker_apply works with and hands back. */
struct turn {
    uint64_t serial, index, observed_lease;
    struct bytes blobs; /* The entry up to its batch. */
    int64_t steps_left;
    struct arena arena;
    struct applied applied;
    struct effect *effects;
    size_t effect_capacity;
    struct bytes warnings[16];
    struct effect_done done; /* For the handler of a command to fill in. */
    enum amqp_reply refusal;
    struct problem problem;
    struct queue *awake;
    uint64_t *unbound_ids; /* Auto-delete exchanges that lost a binding. */
    size_t unbound_count, unbound_capacity;
};

struct broker {
    struct entry_stamp stamp;
    uint64_t digest, last_id, last_turn, last_parked_id;
    uint64_t first_nonce;
    bool definitions_were_loaded;
    struct churn_counters churn;
    struct message_counters retired; /* Of deleted vhosts. */
    uint64_t message_sizes[MESSAGE_SIZE_BUCKETS], message_bytes;
    struct lease **leases;
    size_t lease_count, lease_capacity;
    struct tree definitions, vhosts, connections, origins, staged_bodies;
    struct sorted parked;
    /* Derived */
    uint64_t live_bytes;
    struct tree destinations, bindings, channels, consumers, origin_contents, timers, usages;
    struct settings no_settings;
    uint64_t access_epoch; /* Raised when a permission may have changed. */
    /* Scratch */
    struct chunk_list garbage;
    uint64_t next_loss_warning_ms;
    struct plan *plan;
    struct turn turn;
};

/* For names that are allocated together with their owner. Moves `space` past the copy. */
static inline struct bytes bytes_copy_to(uint8_t **space, struct bytes bytes) {
    struct bytes copy = {*space, bytes.size};
    *space = bytes_store(*space, bytes);
    return copy;
}

static inline struct queue *as_queue(struct destination *destination) {
    return destination != NULL && !destination->is_exchange ? (struct queue *)destination : NULL;
}

static inline struct exchange *as_exchange(struct destination *destination) {
    return destination != NULL && destination->is_exchange ? (struct exchange *)destination : NULL;
}

static inline uint64_t setting_of(const struct destination *destination, enum setting setting) {
    return destination->settings->number[setting];
}

/* Counts in the vhost, and in the queue and the channel unless they are NULL. */
static inline void tally(struct vhost *vhost, struct queue *queue, struct channel *channel,
                         enum message_counter counter, uint64_t count) {
    vhost->totals.counters.of[counter] += count;
    if (queue != NULL) queue->counters.of[counter] += count;
    if (channel != NULL) channel->counters.of[counter] += count;
}
