/* The loop and its turns: clocks, tasks, timers, signals and watched descriptors. */
#include "loop.h"

#include "warren/log.h"

#include <openssl/rand.h>
#include <sched.h>
#include <unistd.h>

struct signal_watch {
    uv_signal_t handle;
    io_callback *on_signal;
    void *context;
    struct signal_watch *next;
};

static void free_owner(uv_handle_t *handle) {
    free(handle->data);
}

/* ---- Turns ---- */

static void task_add(struct io_task **list, struct io_task *task) {
    if (task->scheduled) return;
    task->scheduled = true;
    DL_APPEND(*list, task);
}

static void task_remove(struct io_task **list, struct io_task *task) {
    if (!task->scheduled) return;
    task->scheduled = false;
    DL_DELETE(*list, task);
}

static void run_first_task(struct io_task **list) {
    struct io_task *task = *list;
    task_remove(list, task);
    task->run(task->context);
}

void io_task_schedule(struct io *io, struct io_task *task) {
    task_add(&io->tasks, task);
}

void io_task_cancel(struct io *io, struct io_task *task) {
    task_remove(&io->tasks, task);
}

void io_stay_awake(struct io *io, uint64_t duration_us) {
    io->awake_until_us = io_now_us(io) + duration_us;
}

static void on_hurry(uv_idle_t *handle) {
    (void)handle;
}

static void on_turn_end(uv_prepare_t *handle) {
    struct io *io = handle->data;
    const struct io_task *task;
    size_t yielded_count = 0;
    DL_COUNT(io->yielded, task, yielded_count);
    while (yielded_count-- > 0 && io->yielded != NULL) run_first_task(&io->yielded);
    while (io->tasks != NULL) run_first_task(&io->tasks);
    streams_end_turn(io);

    /* What the streams' handlers asked for comes after a look at the sockets, without a wait. */
    bool has_work = io->tasks != NULL || io->yielded != NULL || io->unflushed != NULL;
    bool stays_awake = !has_work && io_now_us(io) < io->awake_until_us;
    if (stays_awake) sched_yield();
    if (has_work || stays_awake)
        uv_idle_start(&io->hurry, on_hurry);
    else
        uv_idle_stop(&io->hurry);
    uv_update_time(&io->loop);
}

struct io *io_create(void) {
    struct io *io = NEW(struct io);
    int status = uv_loop_init(&io->loop);
    if (status < 0) {
        log_error("cannot create an event loop: %s", uv_strerror(status));
        abort();
    }
    io->loop.data = io->turn_end.data = io;
    process_prepare(io);
    uv_idle_init(&io->loop, &io->hurry);
    uv_prepare_init(&io->loop, &io->turn_end);
    uv_prepare_start(&io->turn_end, on_turn_end);
    io->workers = workers_create(io);
    return io;
}

void io_destroy(struct io *io) {
    if (io == NULL) return;
    workers_destroy(io->workers);
    streams_deinit(io);
    for (struct signal_watch *watch = io->signals; watch != NULL; watch = watch->next)
        uv_close((uv_handle_t *)&watch->handle, free_owner);
    uv_close((uv_handle_t *)&io->turn_end, NULL);
    uv_close((uv_handle_t *)&io->hurry, NULL);
    do uv_run(&io->loop, UV_RUN_NOWAIT); /* A stop that is still pending spends the first round. */
    while (io->loop.closing_handles != NULL);
    /* Only a name lookup that has not returned keeps the loop busy, and its thread still needs it.
     */
    if (uv_loop_close(&io->loop) == 0) free(io);
}

void io_run(struct io *io) {
    io->is_running = true;
    uv_run(&io->loop, UV_RUN_DEFAULT);
    io->is_running = false;
}

void io_stop(struct io *io) {
    uv_stop(&io->loop);
}

static void on_signal_caught(uv_signal_t *handle, int signal_number) {
    (void)signal_number;
    const struct signal_watch *watch = handle->data;
    watch->on_signal(watch->context);
}

void io_on_signal(struct io *io, int signal_number, io_callback *on_signal, void *context) {
    struct signal_watch *watch = NEW(struct signal_watch);
    *watch =
        (struct signal_watch){.handle.data = watch, .on_signal = on_signal, .context = context};
    LL_PREPEND(io->signals, watch);
    ASSERT(uv_signal_init(&io->loop, &watch->handle) == 0);
    ASSERT(uv_signal_start(&watch->handle, on_signal_caught, signal_number) == 0);
}

/* ---- Time and chance ---- */

uint64_t io_now_ms(struct io *io) {
    if (!io->is_running) uv_update_time(&io->loop);
    return uv_now(&io->loop);
}

uint64_t io_now_us(struct io *io) {
    (void)io;
    return uv_hrtime() / 1000;
}

uint64_t io_wall_ms(struct io *io) {
    (void)io;
    uv_timeval64_t now;
    uv_gettimeofday(&now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_usec / 1000;
}

void io_random(struct io *io, void *to, size_t size) {
    (void)io;
    ASSERT(RAND_bytes_ex(NULL, to, size, 0) == 1);
}

struct io_timer {
    uv_timer_t handle;
    struct io *io;
    struct io_task due;
};

struct io_timer *io_timer_create(struct io *io, io_callback *on_due, void *context) {
    struct io_timer *timer = NEW(struct io_timer);
    *timer = (struct io_timer){.handle.data = timer, .io = io, .due = {on_due, context}};
    uv_timer_init(&io->loop, &timer->handle);
    return timer;
}

void io_timer_destroy(struct io_timer *timer) {
    if (timer == NULL) return;
    io_timer_stop(timer);
    uv_close((uv_handle_t *)&timer->handle, free_owner);
}

static void on_timer(uv_timer_t *handle) {
    const struct io_timer *timer = handle->data;
    timer->due.run(timer->due.context);
}

void io_timer_start(struct io_timer *timer, uint64_t delay_ms) {
    io_timer_stop(timer);
    if (!timer->io->is_running) uv_update_time(&timer->io->loop);
    /* libuv 1.44 would run a timer that restarts itself without a delay for ever, and never poll.
     */
    if (delay_ms == 0)
        task_add(&timer->io->yielded, &timer->due);
    else
        uv_timer_start(&timer->handle, on_timer, delay_ms, 0);
}

void io_timer_stop(struct io_timer *timer) {
    task_remove(&timer->io->yielded, &timer->due);
    uv_timer_stop(&timer->handle);
}

bool io_timer_is_running(const struct io_timer *timer) {
    return timer->due.scheduled || uv_is_active((const uv_handle_t *)&timer->handle);
}

/* ---- Watched descriptors ---- */

struct watch *watch_create(struct io *io, int descriptor,
                           void (*on_ready)(void *context, int events), void *context) {
    struct watch *watch = NEW(struct watch);
    *watch = (struct watch){
        .poll.data = watch, .descriptor = descriptor, .on_ready = on_ready, .context = context};
    ASSERT(uv_poll_init(&io->loop, &watch->poll, descriptor) == 0);
    io->files_open++;
    return watch;
}

static void on_poll(uv_poll_t *handle, int status, int events) {
    struct watch *watch = handle->data;
    if (status < 0) watch->events = 0; /* libuv has stopped it. */
    watch->on_ready(watch->context, status < 0 ? UV_READABLE | UV_WRITABLE : events);
}

void watch_for(struct watch *watch, int events) {
    if (events != watch->events) uv_poll_start(&watch->poll, events, on_poll);
    watch->events = events;
}

void watch_destroy(struct watch *watch) {
    if (watch == NULL) return;
    struct io *io = watch->poll.loop->data;
    uv_close((uv_handle_t *)&watch->poll, free_owner);
    close(watch->descriptor);
    io->files_open--;
}
