/* Waits until this node has applied all that was committed anywhere before the wait began. Waits
 * that overlap share one command in the log. Loop thread only. */
#pragma once

#include "warren/cluster.h"

/* Embed it in the owner, zeroed but for the handler. */
struct barrier_wait {
    /* Never called from inside barrier_wait. It comes all the same, with the node perhaps behind,
     * if the node is not serving or nothing commits for a second. */
    void (*on_passed)(struct barrier_wait *wait);
    uint64_t round; /* This and the links are the barrier's. */
    struct barrier_wait *prev, *next;
};

struct barrier *barrier_create(struct io *io, struct cluster *cluster);
void barrier_destroy(struct barrier *barrier); /* After every wait ended. */

void barrier_wait(struct barrier *barrier, struct barrier_wait *wait);
void barrier_cancel(struct barrier *barrier, struct barrier_wait *wait); /* If it is waiting. */
