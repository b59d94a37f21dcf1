/* One run of the simulator: clients work and faults strike as the seed says, then all is healed and
 * drained. The first broken promise ends the process. */
#pragma once

#include "sim/sim.h"

#include <inttypes.h>

enum queue {
    QUEUE_PLAIN, /* Its consumers also reject, into QUEUE_DEAD. */
    QUEUE_LEFT,  /* These two are bound to one fanout exchange. */
    QUEUE_RIGHT,
    QUEUE_RANKED,  /* With priorities. */
    QUEUE_EXPIRED, /* Dead letters of a queue that nobody consumes. */
    QUEUE_DELAYED, /* Behind a delayed-message exchange. */
    QUEUE_HELD,    /* Not consumed until the end, so that its bodies outlive many snapshots. */
    QUEUE_DEAD,
    QUEUES
};

#define PRIORITIES 3

struct run_totals {
    uint64_t seeds, simulated_ms, confirmed, delivered, redelivered, faults, terms, recoveries;
    uint64_t no_ack_delivered, gets, cancels;
};

struct run {
    uint64_t seed;
    bool is_verbose;
    struct sim *sim;
    struct world *world;
    struct ledger *ledger;
    struct actor *actors;
    struct faults *faults;
    bool is_healed;
    /* Only the wall clock can tell a majority how long it was down, and that may have jumped. */
    bool log_time_may_jump;
    bool has_damage;        /* It may lie unnoticed, so no other node may lose its data after it. */
    uint64_t pause_ms;      /* Between two deeds of a client, at most. */
    uint32_t large_percent; /* Of ten messages, how often one is larger than a log entry. */
    enum queue polled;      /* Until all is healed, only basic.get reads it. */
    struct run_totals *totals;
};

/* Adds to the totals, and returns a digest of all that happened. */
uint64_t run_seed(uint64_t seed, bool is_verbose, struct run_totals *totals);
PRINTF_LIKE(2) void run_note(const struct run *run, const char *format, ...); /* If verbose. */
PRINTF_LIKE(2) _Noreturn void run_fail(const struct run *run, const char *format, ...);

/* ---- topology.c ---- */

const char *queue_name(enum queue queue);
void topology_declare(struct run *run);
/* Sends a message of the ledger on its way to its queue. */
void topology_publish(struct run *run, struct client *client, uint32_t id);

/* ---- ledger.c: what became of each message, checked against the promises ---- */

struct message_plan {
    enum queue queue;  /* QUEUE_LEFT stands for both of the fanout's. */
    uint32_t previous; /* The last message of its channel that was not rolled back, or 0. */
    uint32_t size, delay_ms;
    uint8_t priority;
    bool is_transactional;
};

/* What one consumer has seen, from its connection on. */
struct reading {
    enum queue queue;
    uint64_t started_us;
    uint32_t (*last_ids)[PRIORITIES]; /* By publishing channel. */
    size_t channel_count;
    bool is_watched;
};

struct ledger *ledger_create(struct run *run);
void ledger_destroy(struct ledger *ledger);
uint32_t ledger_add(struct ledger *ledger, struct message_plan plan); /* Ids count from 1. */
struct message_plan ledger_plan(const struct ledger *ledger, uint32_t id);
struct bytes ledger_label(struct ledger *ledger, uint32_t id); /* These last until the next call. */
struct bytes ledger_body(struct ledger *ledger, uint32_t id);
void ledger_watch_disk(struct ledger *ledger, uint32_t node_id);

void ledger_commit_sent(struct ledger *ledger, uint32_t first_id, uint32_t last_id);
void ledger_confirmed(struct ledger *ledger, uint32_t id); /* Or its transaction was. */
uint32_t ledger_delivered(struct ledger *ledger, struct reading *reading,
                          const struct client_delivery *delivery);
/* A connection that may use no-ack can lose what was written to it, and nothing else. */
void ledger_watch_socket(struct ledger *ledger, struct reading *reading, struct io_stream *stream);
/* Gets on the polled queue whose connection ended first. Each may have taken a message. */
void ledger_gets_lost(struct ledger *ledger, uint64_t count);
void ledger_found_empty(const struct ledger *ledger, uint64_t asked_us); /* The polled queue. */
void ledger_acked(struct ledger *ledger, uint32_t id, enum queue queue);
void ledger_ack_applied(struct ledger *ledger, uint32_t id, enum queue queue);
void ledger_rejected(struct ledger *ledger, uint32_t id);
/* Whether every message that the cluster is known to have taken was consumed, or else which not. */
bool ledger_is_settled(const struct ledger *ledger, struct problem *problem);

/* ---- actors.c: publishers and consumers that reconnect to any node ---- */

void actors_start(struct run *run);
void actors_drain(struct run *run); /* Publishers stop; consumers take and acknowledge all. */
void actors_destroy(struct run *run);
void actors_prove_progress(struct run *run, uint32_t node_id); /* That node confirms a message. */

/* ---- faults.c ---- */

struct faults *faults_create(struct run *run);
void faults_tick(struct faults *faults); /* Strikes, mends, and checks how the nodes fare. */
void faults_heal(struct faults *faults);
