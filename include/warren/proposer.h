/* How a node's clients change the replicated state. Commands are gathered into numbered batches
 * under the node's lease, and each is applied exactly once and in order, whatever happens to the
 * leader, for as long as the lease lasts. Loop thread only. */
#pragma once

#include "commands.pb-c.h"
#include "warren/containers.h"
#include "warren/effect.h"
#include "warren/entry.h"

struct proposer;

/* A connection, channel or request: something that commands speak for and effects come back to.
 * Embed it in the owner. The effect is borrowed for the call, in which the handler may propose,
 * and may add and remove subjects. */
struct subject {
    void (*on_effect)(struct subject *subject, const struct effect *effect);
    uint64_t id; /* Set by proposer_add_subject, and never used again. */
    UT_hash_handle hh;
};

void proposer_add_subject(struct proposer *proposer, struct subject *subject);
/* Its commands still go ahead, and their effects are dropped. */
void proposer_remove_subject(struct proposer *proposer, struct subject *subject);

/* Any handler may be NULL. */
struct proposer_watcher {
    /* The node has a lease and may propose. */
    void (*on_serving)(struct proposer_watcher *watcher);
    /* The lease is lost, with all its connections and channels. Unanswered commands may or may not
     * have been applied, and no effect will come for them. */
    void (*on_lease_lost)(struct proposer_watcher *watcher, const char *reason);
    /* Some of this node's batches were applied, so there is room for more. */
    void (*on_progress)(struct proposer_watcher *watcher);
    /* Some node is short of disk or memory, so publishers must wait; or, with NULL, none is. */
    void (*on_alarm)(struct proposer_watcher *watcher, const char *reason);
    struct proposer_watcher *prev, *next;
};

void proposer_watch(struct proposer *proposer, struct proposer_watcher *watcher);
void proposer_unwatch(struct proposer *proposer, struct proposer_watcher *watcher);

/* True from on_serving to on_lease_lost, elections included. While it is false, commands are
 * dropped. */
bool proposer_is_serving(const struct proposer *proposer);
uint64_t proposer_lease(const struct proposer *proposer);    /* 0 while not serving. */
const char *proposer_alarm(const struct proposer *proposer); /* As on_alarm last said. */

enum urgency {
    PROPOSE_NOW,
    /* Nobody waits for it, so it need not start a disk write that the next publish would queue
     * behind. It goes with the next urgent command, or after a few milliseconds. */
    PROPOSE_SOON,
};

/* Copies the command, which must pack to less than ENTRY_FULL_BYTES. */
void proposer_propose(struct proposer *proposer, const Pb__Command *command, enum urgency urgency);

/* Copies a message into the batch. A run of them from one channel shares one Publish command. */
void proposer_publish(struct proposer *proposer, uint64_t channel, const struct message *message);

/* Copies the next chunk, at most CHUNK_BYTES_MAX, of the body of the channel's next message. */
void proposer_stage(struct proposer *proposer, uint64_t channel, struct bytes chunk);

/* For back-pressure. Commands are never refused: callers stop reading their sockets instead. */
bool proposer_is_full(const struct proposer *proposer);
uint64_t proposer_latest_batch(const struct proposer *proposer); /* Holds the last command given. */
uint64_t proposer_applied_batch(const struct proposer *proposer);
uint64_t proposer_usual_commit_us(const struct proposer *proposer); /* From sealed to applied. */

/* The next batch tells every node that a consumer which waits for commits has fallen so many
 * messages behind. proposer_arrears is what any node said last, or 0 if none has lately. */
void proposer_report_arrears(struct proposer *proposer, uint32_t message_count);
uint32_t proposer_arrears(const struct proposer *proposer);
