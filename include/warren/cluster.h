/* One member of a Warren cluster: it keeps the log in step with its peers through Raft, and applies
 * what is committed to its broker. It knows nothing of AMQP. Loop thread only. */
#pragma once

#include "warren/broker.h"
#include "warren/proposer.h"
#include "warren/store.h"

#define CLUSTER_NODES_MAX 16
#define NODE_ID_MAX 65535
#define ADDRESS_BYTES 264

struct peer_address {
    uint32_t node_id;
    char address[ADDRESS_BYTES];
};

struct cluster_options {
    uint32_t node_id;
    const char *data_path;
    /* With this node among them. None for a cluster of one that listens for no peer. */
    struct peer_address peers[CLUSTER_NODES_MAX];
    size_t peer_count;
    const char *listen_address; /* For peers. NULL for its own entry among them. */
    bool joins; /* With a new data directory, ask the peers to be added instead of founding. */
    struct io_tls *peer_tls;
    uint64_t disk_free_min_bytes; /* Below this, or above the next, publishers are blocked. */
    uint64_t memory_max_bytes;    /* Zero for 60% of the machine's. */
    const char *amqp_address, *http_address; /* Only shown to operators. May be NULL. */
    struct store_tuning store_tuning;
    uint64_t trailing_bytes; /* Log kept for a follower that is away. Zero for the default. */
};

enum cluster_end {
    CLUSTER_STOPPED,  /* As cluster_stop asked. */
    CLUSTER_FAILED,   /* It cannot go on, and has logged why. */
    CLUSTER_UNWANTED, /* The same, and no restart helps: the others will not have this data. */
    CLUSTER_RESTART,  /* Create it again: it will set its data aside and recover from its peers. */
};

/* Opens the data directory and starts. After `on_end`, which comes at most once, only
 * cluster_destroy is of use. The options are copied, but not what they point to. */
struct cluster *cluster_create(struct io *io, const struct cluster_options *options,
                               void (*on_end)(void *context, enum cluster_end end), void *context,
                               struct problem *problem);
/* Lets proposed commands commit, ends the lease and hands over leadership, within about a second.
 */
void cluster_stop(struct cluster *cluster);
void cluster_destroy(struct cluster *cluster); /* Accepts NULL. */

struct proposer *cluster_proposer(struct cluster *cluster);
struct store *cluster_store(struct cluster *cluster);
/* What this node has applied. An install replaces it, so keep nothing of it past the turn. */
const struct broker *cluster_broker(const struct cluster *cluster);
uint64_t cluster_time_ms(const struct cluster *cluster); /* Log time now, as near as it is known. */

/* ---- Status ---- */

enum node_alarm { ALARM_DISK = 1, ALARM_MEMORY = 2 };

/* What a member last said of itself. */
struct member_status {
    uint32_t node_id;
    char address[ADDRESS_BYTES], amqp_address[ADDRESS_BYTES], http_address[ADDRESS_BYTES];
    char version[32];
    bool is_voter; /* Otherwise it is still catching up. */
    bool is_reachable, is_serving;
    bool is_safe_to_stop; /* A majority of voters would still be up and up to date without it. */
    uint64_t applied_index, digest, lag_entries;
    uint64_t uptime_ms, disk_used_bytes, disk_free_min_bytes, memory_max_bytes;
    uint32_t alarms;
    struct io_resources resources;
};

struct cluster_status {
    uint32_t node_id;
    uint32_t leader_id; /* 0 while there is none. */
    const char *role;   /* "leader", "follower", "candidate" or "joining". */
    uint64_t cluster_id, term, last_index, commit_index, applied_index, snapshot_index, digest;
    uint64_t elections;         /* New leaders that this process has seen. */
    struct histogram commit_us; /* From sealing a batch of this node to applying it. */
    struct member_status members[CLUSTER_NODES_MAX];
    size_t member_count;
};

void cluster_status(const struct cluster *cluster, struct cluster_status *status);

/* ---- Administration ---- */

/* These ask the leader, or say why not. Watch cluster_status for the outcome; asking again is
 * harmless. */
bool cluster_remove_node(struct cluster *cluster, uint32_t node_id, struct problem *problem);
bool cluster_transfer_leadership(struct cluster *cluster, uint32_t node_id,
                                 struct problem *problem);

/* Asks for a snapshot of all that is applied now, as a backup wants. It is there once
 * store_snapshot_head has reached the index returned. */
uint64_t cluster_request_snapshot(struct cluster *cluster);

/* ---- Offline: these block, and the directory must not be in use ---- */

/* Makes the directory the only member of a new cluster, with all that its log holds. */
bool cluster_recover(struct io *io, const char *data_path, struct problem *problem);

/* Fills a new directory from a backup, which `next` yields in pieces until it returns false, and
 * makes it the only member of a new cluster. */
bool cluster_restore(struct io *io, const char *data_path, uint32_t node_id,
                     bool (*next)(void *context, struct bytes *piece), void *context,
                     struct problem *problem);
