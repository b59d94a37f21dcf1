/* The parts of a cluster member, one file each, and what they ask of each other.
 *
 * Messages, timers and the disk step Raft as they come, and then call cluster_wake. Everything that
 * follows from a step (applying, proposing, leading) runs once, at the end of the turn, so no part
 * is ever re-entered through raft_step. */
#pragma once

#include "configuration.h"
#include "guards.h"
#include "identity.h"
#include "link.h"
#include "warren/log.h"

#include <inttypes.h>

#define LEASE_MS 5000
#define PEERS_MAX (2 * CLUSTER_NODES_MAX) /* Members, and nodes that ask to be. */

/* ---- replication.c: the leader's entries on their way to one follower ---- */

#define WINDOW_MARKS 8

struct outbox {
    uint64_t term;              /* 0 while it is empty. */
    uint64_t first, next, last; /* Entries from first to before next were sent on this link. */
    uint64_t previous_term;     /* Of the entry before next. */
    uint64_t told_commit_index;
    uint64_t marks[WINDOW_MARKS]; /* The last index of each recent step of the window. */
    size_t mark_at, bytes_since_mark;
    struct store_load *load;
};

struct peer;
void replication_offer(struct peer *peer, const struct raft_append_entries *request, bool is_tick);
void replication_pump(struct peer *peer);
void replication_reset(struct peer *peer);
void replication_tell_commit(struct cluster *cluster);

/* ---- peers.c and handshake.c: one link to each other node ---- */

struct peer {
    struct cluster *cluster;
    uint32_t node_id; /* 0 for a free slot. */
    char address[ADDRESS_BYTES];
    bool address_is_given; /* By the operator, so that nothing overrides it. */

    struct link *link; /* NULL while it is down. What follows is from the latest one. */
    uint64_t raft_id, run_id;
    uint32_t rules_version;
    bool link_is_preferred; /* The node with the higher id dialled it. */
    uint64_t linked_ms, heard_ms;
    struct member_status status;
    bool has_reported, is_joining, is_damaged;

    bool is_gone; /* Nothing listens at its address, so its process has ended. */
    uint64_t dial_at_ms, failed_dials, next_complaint_ms, next_dismissal_ms;
    uint64_t lease_heard_ms;
    bool is_unattended; /* As its NodeReport has it. */

    struct outbox outbox;
    struct snapshot_sender *sender;
    uint64_t streamed_index, stream_again_ms;
    bool streams_to_own_address; /* To the one in its hello, as `address` did not answer. */
};

struct peers {
    struct peer slots[PEERS_MAX];
    struct io_listener *listener;
    struct handshake *handshakes;
    struct io_timer *dial_timer;
    uint64_t run_id, next_complaint_ms;
};

/* NOLINTBEGIN(bugprone-macro-parentheses): `peer` is a name to declare. */
#define FOR_EACH_PEER(peer, cluster)                                                               \
    for (struct peer *peer = (struct peer *)(cluster)->peers.slots;                                \
         peer < (cluster)->peers.slots + PEERS_MAX && peer->cluster != NULL; peer++)
/* NOLINTEND(bugprone-macro-parentheses) */

bool peers_start(struct cluster *cluster, struct problem *problem);
void peers_stop(struct cluster *cluster);
void peers_tick(struct cluster *cluster);
struct peer *peers_find(const struct cluster *cluster, uint32_t node_id);
struct peer *peers_linked(const struct cluster *cluster, uint64_t raft_id); /* Or NULL. */
void peers_adopt(struct cluster *cluster, struct link *link, const Pb__Hello *hello, bool dialled);
void peers_meet(struct cluster *cluster, uint32_t node_id, const char *address); /* If unknown. */
void peer_on_dial_failed(struct peer *peer, int status);
/* How many voters are up, as far as this node sees, leaving out one node. */
size_t peers_reachable_voters(const struct cluster *cluster, uint32_t except_node_id);
const char *peers_own_address(const struct cluster *cluster);
/* It was founded as a cluster of one, and still is one. */
bool peers_is_alone(const struct cluster *cluster);

void handshake_accept(void *cluster, struct io_stream *stream);
void handshake_dial(struct peer *peer);
void handshake_expire(struct cluster *cluster, bool all);
void handshake_send_hello(struct cluster *cluster, struct link *link, bool carries_snapshot);
/* False, and the cluster is ending, if a peer's pins show that this directory replaced another. */
bool handshake_share_pins(struct cluster *cluster, Pb__Pin *const *pins, size_t count);

/* ---- consensus.c, messages.c and election.c: libraft ---- */

struct election {
    struct io_timer *timer;
    unsigned tries_left;
    uint64_t voted_ms;
};

bool consensus_start(struct cluster *cluster, enum store_fault *fault, struct problem *problem);
/* `entry` is the one in the event, if any. False if Raft refused the event. */
bool consensus_step(struct cluster *cluster, struct raft_event *event, struct log_entry *entry);
void consensus_step_unanswered(struct cluster *cluster, struct raft_event *event);
bool consensus_submit(struct cluster *cluster, struct log_entry *entry);
uint64_t consensus_leader(const struct cluster *cluster); /* A Raft id, or 0. */
uint64_t consensus_match_index(const struct cluster *cluster, uint64_t raft_id);

void messages_send(struct cluster *cluster, const struct raft_message *message, bool is_tick);
void messages_receive(struct peer *peer, const Pb__PeerMessage *message, struct log_entry *tail);

void election_on_timer(void *context);
void election_on_leader_closed(struct cluster *cluster);
void election_arm(struct cluster *cluster);

/* ---- applier.c: committed entries into the broker ---- */

#define RECENT_DIGESTS 4096

struct applier {
    uint64_t index;
    struct raft_configuration members; /* As of the last CHANGE applied. */
    uint64_t members_index;
    struct store_load *load;
    struct io_timer *resume_timer;
    struct {
        uint64_t index, digest;
    } recent[RECENT_DIGESTS];
};

void applier_run(struct cluster *cluster);
void applier_set_members(struct cluster *cluster, struct raft_configuration members,
                         uint64_t index);

/* ---- proposer.c and batch.c: this node's commands ---- */

struct proposer *proposer_create(struct cluster *cluster);
void proposer_destroy(struct proposer *proposer);
void proposer_on_applied(struct proposer *proposer, const struct applied *applied);
void proposer_flush(struct proposer *proposer);
void proposer_resend(struct proposer *proposer); /* The leader, or the link to it, is new. */
void proposer_lose_lease(struct proposer *proposer, const char *reason);
bool proposer_retire(struct proposer *proposer); /* Call until true: its lease has then ended. */
void proposer_set_alarm(struct proposer *proposer, const char *reason);
bool proposer_is_unattended(const struct proposer *proposer); /* It serves, but nobody. */
uint64_t proposer_nonce(const struct proposer *proposer);

/* ---- leader.c, chores.c, parked.c and membership.c: what only the leader does ---- */

struct parked {
    struct parked_run *runs;
    size_t run_count;
    uint64_t listed_id, careful_until_id;
    uint64_t indexes[4], submitted; /* Of the latest Replace entries: no more may be unapplied. */
};

struct leader {
    uint64_t term; /* 0 while this node does not lead. */
    uint64_t since_ms, barrier_index;
    bool is_ready; /* Its barrier is applied, so its broker is up to date. */
    struct waiting_entry *waiting;
    uint64_t stamped_ms;
    uint64_t persisted_index, unblocked_ms; /* When its disk last moved, or held nothing up. */

    uint64_t timer_due_ms;
    struct parked parked;
    uint64_t lease_ended_index;

    uint64_t removing_id;
    uint64_t successor, hand_over_by_ms;
};

void leader_follow_role(struct cluster *cluster); /* Takes or leaves office as Raft says. */
void leader_run(struct cluster *cluster);
void leader_tick(struct cluster *cluster);
void leader_resign(struct cluster *cluster);
void leader_accept(struct cluster *cluster, struct log_entry *entry);     /* Takes a reference. */
uint64_t leader_submit(struct cluster *cluster, struct log_entry *entry); /* Releases it. */
bool leader_is_open(const struct cluster *cluster); /* May leader_submit be called? */
void leader_hand_over(struct cluster *cluster, uint64_t successor); /* 0 for the best placed. */

void chores_run(struct cluster *cluster);
void parked_run(struct cluster *cluster);
void parked_stop(struct cluster *cluster);

void membership_run(struct cluster *cluster);
void membership_dismiss(struct peer *peer, bool has_forgotten);
void membership_on_request(struct cluster *cluster, const Pb__MemberRequest *request);

/* ---- snapshots.c and snapshot_stream.c ---- */

struct snapshots {
    struct broker_image *image; /* Waiting for the log to be persisted up to `index`. */
    uint64_t index, term, keep_from_index, requested_index;
    uint64_t alarm_live_bytes; /* At the last one under this disk alarm, or UINT64_MAX. */
    struct buffer note;
    struct snapshot_receiver *receiver;
};

void snapshots_tick(struct cluster *cluster);
void snapshots_run(struct cluster *cluster);
void snapshots_abandon(struct cluster *cluster);
bool snapshot_metadata(struct snapshot_head head, struct raft_snapshot_metadata *metadata);
snapshot_loader snapshot_load_broker; /* Its context points to the broker pointer to set. */

void stream_start(struct peer *peer);
void stream_stop(struct peer *peer);
void stream_receive(struct cluster *cluster, struct link *link, uint64_t sender);
void stream_install(struct cluster *cluster, struct raft_snapshot_metadata metadata);
void stream_tick(struct cluster *cluster);
void stream_stop_receiving(struct cluster *cluster);

/* ---- reports.c: what nodes tell each other of themselves ---- */

struct health {
    struct io_resources resources;
    uint32_t alarms;
    uint64_t sampled_ms, sampled_index, started_ms, next_divergence_ms;
    unsigned idle_samples;
};

void reports_tick(struct cluster *cluster);
void reports_send(struct peer *peer);
void reports_send_to_all(struct cluster *cluster);
void reports_receive(struct peer *peer, const Pb__NodeReport *report);

/* ---- damage.c ---- */

struct damage {
    struct problem cause; /* Empty unless some was found. */
    uint64_t found_ms, applied_index;
};

void damage_note(struct cluster *cluster, const char *cause);
bool damage_is_known(const struct cluster *cluster);
void damage_tick(struct cluster *cluster);

/* ---- directory.c and cluster.c: the whole ---- */

struct cluster {
    struct io *io;
    struct cluster_options options;
    void (*on_end)(void *context, enum cluster_end end);
    void *context;

    struct store *store;
    struct broker *broker;
    struct proposer *proposer;
    struct identity identity;
    struct guarded_raft guarded;
    struct raft *raft; /* NULL until it is started. */
    struct election election;
    struct peers peers;
    struct applier applier;
    struct leader leader;
    struct snapshots snapshots;
    struct health health;
    struct damage damage;

    uint64_t leader_id; /* A Raft id, or 0 while there is none. */
    uint64_t last_leader_id, leader_term;
    uint64_t led_ms, elections;
    uint64_t followed_index, followed_ms; /* When it last applied an entry, or had none to. */
    struct histogram commit_us;
    int64_t log_time_offset_ms; /* Log time less this machine's monotonic time. */
    bool knows_log_time;
    uint64_t log_time_term, next_set_back_ms; /* The term is of the leader that last told it. */
    uint64_t awake_ms, awake_read_ms;

    struct io_task turn;
    struct io_timer *tick_timer, *chore_timer;
    uint64_t stop_by_ms; /* 0 unless it is stopping. */
    bool is_handing_over, has_ended, has_reported_end;
    enum cluster_end end;
};

bool directory_open(struct cluster *cluster, struct problem *problem);
void directory_close(struct cluster *cluster);
/* Makes a CHANGE durable at the end of a log that Raft is not running on, and closes `members`. */
bool directory_append_members(struct store *store, uint64_t term,
                              struct raft_configuration members);

void cluster_wake(void *context); /* The cluster. */
/* Nothing is stepped, sent or applied after this, and on_end follows. */
void cluster_end(struct cluster *cluster, enum cluster_end end);
PRINTF_LIKE(3)
void cluster_fail_as(struct cluster *cluster, enum cluster_end end, const char *format, ...);
#define cluster_fail(cluster, ...) cluster_fail_as(cluster, CLUSTER_FAILED, __VA_ARGS__)
void cluster_rejoin(struct cluster *cluster, const char *cause);
bool cluster_save_identity(struct cluster *cluster);
/* Monotonic time less any long stall of this process. Silence is measured on it, as a node that
 * was frozen has no reason to blame its peers. */
uint64_t cluster_awake_ms(struct cluster *cluster);
void cluster_set_time_ms(struct cluster *cluster, uint64_t log_time_ms);
