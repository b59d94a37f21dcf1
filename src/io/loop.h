/* The event loop as the other files of this folder see it. */
#pragma once

#include "warren/containers.h"
#include "warren/io_system.h"

#include <stdatomic.h>
#include <uv.h>

#define SPARE_BUFFERS_MAX 64

struct io {
    uv_loop_t loop;
    uv_prepare_t turn_end; /* libuv runs it just before it polls, after every other phase. */
    uv_idle_t hurry;       /* While it is active, the poll does not block. */
    uint64_t awake_until_us;
    bool is_running;
    struct io_task *tasks;
    struct io_task *yielded; /* Timers without a delay, for the start of the next turn's end. */
    struct signal_watch *signals;
    struct workers *workers;

    struct io_stream *unflushed, *lingering, *finished;
    struct buffer plain_input, cipher_input; /* Shared by all streams, one read at a time. */
    struct buffer spare_buffers[SPARE_BUFFERS_MAX];
    size_t spare_count, spare_bytes;

    atomic_uint_fast64_t files_open;
    uint64_t files_max, memory_total_bytes;
};

/* A descriptor that the loop watches, and owns. `events` are UV_READABLE and UV_WRITABLE; an error
 * shows as both, so that the next system call finds its cause. */
struct watch {
    uv_poll_t poll;
    int descriptor, events;
    void (*on_ready)(void *context, int events);
    void *context;
};

struct watch *watch_create(struct io *io, int descriptor,
                           void (*on_ready)(void *context, int events), void *context);
void watch_for(struct watch *watch, int events);
void watch_destroy(struct watch *watch); /* Accepts NULL. */

/* Busy streams borrow their buffers, so that idle ones hold none and busy ones allocate none. */
void spare_buffer_take(struct io *io, struct buffer *buffer); /* Unless it has memory already. */
void spare_buffer_return(struct io *io, struct buffer *buffer);
void spare_buffers_free(struct io *io);

void process_prepare(struct io *io);

struct workers *workers_create(struct io *io);
void workers_destroy(struct workers *workers);

void streams_end_turn(struct io *io);
void streams_deinit(struct io *io);
