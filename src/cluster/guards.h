/* raft_step, made safe. libraft 0.22.1 can lose committed entries or stall when it is driven as its
 * header suggests, so every event goes through guarded_step. Each guard has a test of its number.
 *
 * Most are in guards.c. These four are properties of its callers:
 *   3. A CHANGE must be first in its message: a message holds one entry at most, asserted here.
 *   6. A write overtaken by a truncation must not be reported: see store_handlers.on_persisted.
 *   7. A log that an interrupted install left behind is dropped: see store_open.
 *  14. libraft bounds entries in flight, not bytes: see the window in replication.c. */
#pragma once

#include "warren/base.h"

#include <raft.h>

#define ELECTION_TIMEOUT_MS 500
#define TICK_MS 100

struct guarded_raft {
    struct raft raft;
    uint64_t (*term_at)(void *log, uint64_t index); /* 0 if the log does not have it. */
    void *log;
    uint64_t appended_ms;    /* When an AppendEntries of a current term last came. */
    bool leader_link_closed; /* Since then. The caller sets it. */
};

void guarded_init(struct guarded_raft *guarded, uint64_t id, unsigned seed);
void guarded_deinit(struct guarded_raft *guarded);

/* As raft_step, but the entry of an AppendEntries stays the caller's. It may change the event's
 * message. A message that must be ignored gives success and an empty update. */
int guarded_step(struct guarded_raft *guarded, struct raft_event *event,
                 struct raft_update *update);

/* Whether a node with this latest configuration must store a new term, with a vote for itself,
 * before RAFT_START. */
bool guard_needs_new_term(const struct raft_configuration *latest, uint64_t own_id);

/* libraft's flags are macros without parentheses. */
static inline bool update_has(const struct raft_update *update, unsigned flag) {
    return (update->flags & flag) != 0;
}
