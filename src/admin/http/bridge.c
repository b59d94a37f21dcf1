#include "http/bridge.h"

#include "warren/containers.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>

/* A blocked thread, first in the queue and then, for an errand, among the running. */
struct ticket {
    struct bridge *bridge;
    io_callback *run;
    void *context;
    struct errand *errand; /* In place of `run`. */
    uint64_t timeout_ms;
    struct io_timer *timer;
    bool is_finished;
    sem_t released;
    struct ticket *prev, *next;
};

struct bridge {
    struct io *io;
    struct ticket *running;
    atomic_bool is_closing;
    io_callback *join_threads;
    void *context;

    pthread_mutex_t lock; /* Over what follows. */
    pthread_cond_t changed;
    struct ticket *queue;
    bool is_posted, are_threads_joined;
};

static void end_errand(struct ticket *ticket) {
    DL_DELETE(ticket->bridge->running, ticket);
    io_timer_destroy(ticket->timer);
    ticket->errand->ticket = NULL;
    sem_post(&ticket->released);
}

void errand_finish(struct errand *errand) {
    errand->ticket->is_finished = true;
    end_errand(errand->ticket);
}

static void abandon(void *context) {
    struct ticket *ticket = context;
    if (ticket->errand->abandon != NULL) ticket->errand->abandon(ticket->errand);
    end_errand(ticket);
}

static void serve(struct bridge *bridge, struct ticket *ticket) {
    if (ticket->errand == NULL) ticket->run(ticket->context);
    if (ticket->errand == NULL || bridge->is_closing) {
        sem_post(&ticket->released);
        return;
    }
    DL_APPEND(bridge->running, ticket);
    ticket->timer = io_timer_create(bridge->io, abandon, ticket);
    io_timer_start(ticket->timer, ticket->timeout_ms);
    ticket->errand->ticket = ticket;
    if (ticket->errand->start != NULL) ticket->errand->start(ticket->errand);
}

static void free_bridge(struct bridge *bridge) {
    pthread_cond_destroy(&bridge->changed);
    pthread_mutex_destroy(&bridge->lock);
    free(bridge);
}

/* Serves for a millisecond and then lets the loop go on, however many threads are waiting. */
static void on_posted(void *context) {
    struct bridge *bridge = context;
    if (bridge->is_closing) {
        free_bridge(bridge);
        return;
    }
    uint64_t until_us = io_now_us(bridge->io) + 1000;
    do {
        pthread_mutex_lock(&bridge->lock);
        struct ticket *ticket = bridge->queue;
        if (ticket != NULL) DL_DELETE(bridge->queue, ticket);
        bridge->is_posted = ticket != NULL;
        pthread_mutex_unlock(&bridge->lock);
        if (ticket == NULL) return;
        serve(bridge, ticket);
    } while (io_now_us(bridge->io) < until_us);
    io_post(bridge->io, on_posted, bridge);
}

static void submit(struct ticket *ticket) {
    struct bridge *bridge = ticket->bridge;
    sem_init(&ticket->released, 0, 0);
    pthread_mutex_lock(&bridge->lock);
    DL_APPEND(bridge->queue, ticket);
    if (!bridge->is_posted && !bridge->is_closing) {
        bridge->is_posted = true;
        io_post(bridge->io, on_posted, bridge);
    }
    pthread_cond_signal(&bridge->changed);
    pthread_mutex_unlock(&bridge->lock);
    while (sem_wait(&ticket->released) != 0) continue;
    sem_destroy(&ticket->released);
}

void bridge_call(struct bridge *bridge, io_callback *run, void *context) {
    submit(&(struct ticket){.bridge = bridge, .run = run, .context = context});
}

bool bridge_await(struct bridge *bridge, struct errand *errand, uint64_t timeout_ms) {
    struct ticket ticket = {.bridge = bridge, .errand = errand, .timeout_ms = timeout_ms};
    submit(&ticket);
    return ticket.is_finished;
}

bool bridge_pause(struct bridge *bridge, uint64_t duration_ms) {
    bridge_await(bridge, &(struct errand){0}, duration_ms);
    return !bridge->is_closing;
}

struct bridge *bridge_create(struct io *io) {
    struct bridge *bridge = NEW(struct bridge);
    bridge->io = io;
    pthread_mutex_init(&bridge->lock, NULL);
    pthread_cond_init(&bridge->changed, NULL);
    return bridge;
}

static void *join_and_tell(void *context) {
    struct bridge *bridge = context;
    bridge->join_threads(bridge->context);
    pthread_mutex_lock(&bridge->lock);
    bridge->are_threads_joined = true;
    pthread_cond_signal(&bridge->changed);
    pthread_mutex_unlock(&bridge->lock);
    return NULL;
}

/* NULL once no thread is left to queue one. */
static struct ticket *wait_for_ticket(struct bridge *bridge) {
    pthread_mutex_lock(&bridge->lock);
    while (bridge->queue == NULL && !bridge->are_threads_joined)
        pthread_cond_wait(&bridge->changed, &bridge->lock);
    struct ticket *ticket = bridge->queue;
    if (ticket != NULL) DL_DELETE(bridge->queue, ticket);
    pthread_mutex_unlock(&bridge->lock);
    return ticket;
}

void bridge_destroy(struct bridge *bridge, io_callback *join_threads, void *context) {
    bridge->is_closing = true;
    bridge->join_threads = join_threads;
    bridge->context = context;
    while (bridge->running != NULL) abandon(bridge->running);
    pthread_t joiner;
    int status = pthread_create(&joiner, NULL, join_and_tell, bridge);
    ASSERT(status == 0);
    for (struct ticket *ticket; (ticket = wait_for_ticket(bridge)) != NULL;) serve(bridge, ticket);
    pthread_join(joiner, NULL);
    if (!bridge->is_posted) free_bridge(bridge); /* A post cannot be taken back, so it does this. */
}
