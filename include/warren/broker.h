/* The replicated state machine: committed entries in, effects out. It touches no clock, disk or
 * socket, so one log yields the same state on every node and at every replay. Loop thread only,
 * except for images. broker_view.h has the calls that read queues, users and the rest. */
#pragma once

#include "warren/buffer.h"
#include "warren/effect.h"
#include "warren/entry.h"

/* The newest rules that this release can apply. The caller stops at an entry with newer ones. */
#define BROKER_RULES_VERSION 1

/* Holds the virtual host "/" and the user "guest". Never NULL. */
struct broker *broker_create(void);
void broker_destroy(struct broker *broker); /* Accepts NULL. Images may outlive it. */

/* All of it belongs to the broker and lasts until the next apply. */
struct applied {
    const struct effect *effects;
    size_t effect_count;
    const struct bytes *warnings; /* For the operator: a mistyped argument, a lost dead letter. */
    size_t warning_count;
    uint32_t arrears; /* As the Batch has it. */
};

/* Applies a command entry, which is borrowed for this call, and then a bounded step of whatever is
 * due at its time. Cannot fail: a wrong command is refused and a malformed entry changes nothing.
 * Only the effects for `observed_lease` are produced; the state does not depend on that choice. */
const struct applied *broker_apply(struct broker *broker, uint64_t index, struct bytes entry,
                                   uint64_t observed_lease);

struct entry_stamp broker_stamp(const struct broker *broker); /* The latest; zero times at first. */

/* The log time from which an entry, even an empty one, has work to do. UINT64_MAX if never. */
uint64_t broker_next_due_ms(const struct broker *broker);

/* A digest of everything applied so far and of what came of it. It is cheap, survives a snapshot,
 * and is equal on nodes that applied the same entries unless one of them has diverged. */
uint64_t broker_digest(const struct broker *broker);

/* The size of the blobs referred to. One that is in several queues may count several times. */
uint64_t broker_live_bytes(const struct broker *broker);

/* ---- Leases ---- */

struct lease_view {
    uint32_t node_id;
    uint64_t id;            /* The index of the entry that opened it. */
    uint64_t nonce;         /* From its OpenLease. */
    uint64_t applied_batch; /* Batches count from 1. */
    bool is_open;
};

/* That of the first lease ever, or 0: a random number that all members share for good. */
uint64_t broker_first_nonce(const struct broker *broker);

/* The latest lease, open or ended, of each node that ever had one. */
size_t broker_lease_count(const struct broker *broker);
struct lease_view broker_lease_at(const struct broker *broker, size_t position);

/* ---- Parked messages: dead letters and delayed messages that wait for new headers ---- */

struct parked_view {
    uint64_t id; /* Rises in the order of parking, from 1. */
    struct blob_ref ref;
};

/* Lists the oldest parked messages with ids above `after_id`, and returns how many. */
size_t broker_parked(const struct broker *broker, uint64_t after_id, struct parked_view *views,
                     size_t count_max);

/* Given the blob of a parked message, adds to `to` the sealed blob that a Replace command should
 * put in its place. False, with nothing added, if that message is no longer parked. */
bool broker_rewrite_parked(const struct broker *broker, uint64_t id, struct bytes blob,
                           uint64_t wall_ms, struct buffer *to);

/* ---- Snapshots ---- */

/* The state at one moment. Taking it is quick, as queues share their chunks with it until they
 * next change them. Create and destroy it on the loop; one other thread may read it meanwhile. */
struct broker_image *broker_image_create(struct broker *broker);
void broker_image_destroy(struct broker_image *image);

/* Hands out the state as records of about 1 MiB at most, each borrowed for its call. Equal states
 * give equal records. */
void broker_image_write(const struct broker_image *image,
                        void (*on_record)(void *context, struct bytes record), void *context);

/* Names every blob that the state refers to, in any order and perhaps more than once. */
void broker_image_visit(const struct broker_image *image,
                        void (*on_ref)(void *context, struct blob_ref ref), void *context);

/* Rebuilds a broker from the records that `next` yields until it returns false. Each is borrowed
 * until the next call. NULL if they are malformed or of an unknown version. Any thread. */
struct broker *broker_load(bool (*next)(void *context, struct bytes *record), void *context,
                           struct problem *problem);
