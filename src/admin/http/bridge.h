/* How a request's thread has work done on the loop. The thread blocks meanwhile, so a handler reads
 * from top to bottom, and what it passes may live on its stack and needs no lock. */
#pragma once

#include "warren/io_system.h"

struct bridge;

/* Work that may take several turns of the loop. Embed it, zeroed but for the handlers. */
struct errand {
    void (*start)(struct errand *errand);
    void (*abandon)(struct errand *errand); /* Undoes `start` when time is up. May be NULL. */
    struct ticket *ticket;                  /* The bridge's. */
};

/* ---- On a request's thread ---- */

void bridge_call(struct bridge *bridge, io_callback *run, void *context);
/* Returns once errand_finish is called; or, with false, when time is up or the bridge closes. */
bool bridge_await(struct bridge *bridge, struct errand *errand, uint64_t timeout_ms);
bool bridge_pause(struct bridge *bridge, uint64_t duration_ms); /* False if the bridge closes. */

/* ---- On the loop ---- */

/* Wakes the thread, so the errand and what holds it may be gone when this returns. */
void errand_finish(struct errand *errand);

struct bridge *bridge_create(struct io *io);
/* Abandons every errand and runs `join_threads` on another thread, serving calls until it ends. */
void bridge_destroy(struct bridge *bridge, io_callback *join_threads, void *context);
