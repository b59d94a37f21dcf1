/* The process on a machine: its life, clocks, timers, tasks and jobs. */
#include "internal.h"

#define WALL_START_MS 1800000000000
#define TURN_US_MAX 20 /* Events that fall this close together may share a turn. */

/* ---- Life ---- */

static void on_turn_end(void *context) {
    struct io *io = context;
    while (io->tasks != NULL && io->is_up) {
        struct io_task *task = io->tasks;
        io_task_cancel(io, task);
        task->run(task->context);
    }
    network_flush(io);
}

void process_init(struct machine *machine) {
    struct io *io = &machine->io;
    io->machine = machine;
    io->turn_end = (struct event){.run = on_turn_end, .context = io, .process = io};
    machine_boot(machine);
}

void process_end_turn_soon(struct io *io) {
    if (!event_is_pending(&io->turn_end))
        event_schedule(io->world, &io->turn_end, world_random(io->world, 1, TURN_US_MAX));
}

struct io *machine_io(struct machine *machine) {
    return &machine->io;
}

struct machine_settings *machine_settings(struct machine *machine) {
    return &machine->settings;
}

bool machine_is_up(const struct machine *machine) {
    return machine->io.is_up;
}

void machine_crash(struct machine *machine, enum crash crash) {
    machine_thaw(machine);
    machine_disarm(machine);
    machine->io.is_up = false;
    if (crash != CRASH_KILL) {
        machine->has_power = false;
        disk_cut_power(machine->disk, crash == CRASH_POWER_CUT_CLEAN);
    }
    network_on_crash(machine);
}

void machine_boot(struct machine *machine) {
    struct io *io = &machine->io;
    ASSERT(io->timer_count == 0);
    ASSERT(io->tasks == NULL);
    ASSERT(io->listeners == NULL);
    ASSERT(io->stream_count == 0);
    ASSERT(disk_open_files(machine->disk) == 0);
    for (int lane = 0; lane < IO_LANES; lane++) ASSERT(io->jobs[lane] == NULL);
    io->is_up = true;
    if (machine->has_power) return;
    machine->has_power = true;
    machine->clock_offset_us = world_random(io->world, 1000, 100000000) * 1000;
    network_retry(io->world);
}

void machine_freeze(struct machine *machine) {
    machine->io.is_frozen = machine->io.is_up;
}

void machine_thaw(struct machine *machine) {
    struct io *io = &machine->io;
    io->is_frozen = false;
    while (io->parked != NULL)
        event_schedule(io->world, io->parked, world_random(io->world, 0, 50));
}

/* ---- Time and chance ---- */

uint64_t io_now_us(struct io *io) {
    return io->world->now_us + io->machine->clock_offset_us;
}

uint64_t io_now_ms(struct io *io) {
    return io_now_us(io) / 1000;
}

uint64_t io_wall_ms(struct io *io) {
    return WALL_START_MS + world_now_ms(io->world) + (uint64_t)io->machine->settings.wall_offset_ms;
}

void io_random(struct io *io, void *to, size_t size) {
    for (size_t i = 0; i < size; i++) ((uint8_t *)to)[i] = (uint8_t)world_random(io->world, 0, 255);
}

struct io_timer {
    struct event due;
};

struct io_timer *io_timer_create(struct io *io, io_callback *on_due, void *context) {
    struct io_timer *timer = NEW(struct io_timer);
    timer->due = (struct event){.run = on_due, .context = context, .process = io};
    io->timer_count++;
    return timer;
}

void io_timer_destroy(struct io_timer *timer) {
    if (timer == NULL) return;
    io_timer_stop(timer);
    timer->due.process->timer_count--;
    free(timer);
}

void io_timer_start(struct io_timer *timer, uint64_t delay_ms) {
    struct world *world = timer->due.process->world;
    uint64_t delay_us = min_u64(delay_ms, NEVER / 4000) * 1000;
    event_schedule(world, &timer->due, delay_us + world_random(world, 1, 100));
}

void io_timer_stop(struct io_timer *timer) {
    event_cancel(timer->due.process->world, &timer->due);
}

bool io_timer_is_running(const struct io_timer *timer) {
    return event_is_pending(&timer->due);
}

void io_task_schedule(struct io *io, struct io_task *task) {
    if (task->scheduled) return;
    task->scheduled = true;
    DL_APPEND(io->tasks, task);
    process_end_turn_soon(io);
}

void io_task_cancel(struct io *io, struct io_task *task) {
    if (!task->scheduled) return;
    task->scheduled = false;
    DL_DELETE(io->tasks, task);
}

/* ---- Jobs: each works in one instant, some time after it starts, and reports some time later ----
 */

struct job {
    struct io *io;
    enum io_lane lane;
    io_callback *work, *done;
    void *context;
    bool has_worked;
    struct event event;
    struct job *prev, *next;
};

static bool is_ordered(const struct job *job) {
    return job->lane != IO_LANE_READ;
}

static void job_start(struct job *job) {
    struct world *world = job->io->world;
    uint64_t usual_us = world->settings.job_us_max;
    uint64_t delay_us = world_random(world, usual_us / 10, usual_us);
    if (job->lane == IO_LANE_LOG || job->lane == IO_LANE_BACKGROUND)
        delay_us += job->io->machine->settings.disk_delay_us;
    event_schedule(world, &job->event, delay_us);
}

static void job_work(struct job *job) {
    job->has_worked = true;
    job->work(job->context);
    if (is_ordered(job) && job->next != NULL) job_start(job->next);
}

static void job_finish(struct job *job) {
    struct job finished = *job;
    event_cancel(job->io->world, &job->event);
    DL_DELETE(job->io->jobs[job->lane], job);
    free(job);
    if (finished.done != NULL) finished.done(finished.context);
}

static void on_job_event(void *context) {
    struct job *job = context;
    struct world *world = job->io->world;
    if (!job->has_worked)
        job_work(job);
    else if (!is_ordered(job) || job == job->io->jobs[job->lane]) {
        job_finish(job);
        return;
    }
    event_schedule(world, &job->event, world_random(world, 1, 1 + world->settings.job_us_max / 10));
}

void io_work(struct io *io, enum io_lane lane, io_callback *work, io_callback *done,
             void *context) {
    struct job *job = NEW(struct job);
    *job = (struct job){.io = io, .lane = lane, .work = work, .done = done, .context = context};
    job->event = (struct event){.run = on_job_event, .context = job, .process = io};
    bool is_lane_free = io->jobs[lane] == NULL || io->jobs[lane]->prev->has_worked;
    DL_APPEND(io->jobs[lane], job);
    if (is_lane_free || !is_ordered(job)) job_start(job);
}

static struct job *any_first_job(struct io *io) {
    uint64_t start = world_random(io->world, 0, IO_LANES - 1);
    for (uint64_t i = 0; i < IO_LANES; i++)
        if (io->jobs[(start + i) % IO_LANES] != NULL) return io->jobs[(start + i) % IO_LANES];
    return NULL;
}

void io_drain(struct io *io) {
    for (struct job *job = any_first_job(io); job != NULL; job = any_first_job(io)) {
        if (job->has_worked)
            job_finish(job);
        else
            job_work(job);
    }
}

/* ---- What the machine has left ---- */

void io_resources(struct io *io, const char *data_path, struct io_resources *resources) {
    (void)data_path;
    const struct machine *machine = io->machine;
    uint64_t disk_bytes = machine->settings.disk_bytes;
    *resources = (struct io_resources){
        .disk_free_bytes = disk_bytes - min_u64(disk_bytes, machine_disk_used_bytes(machine)),
        .memory_used_bytes = machine->settings.memory_used_bytes,
        .memory_total_bytes = 4096 * MIB,
        .files_open = disk_open_files(machine->disk) + io->stream_count,
        .files_max = 65536,
        .process_id = (uint32_t)machine->number + 1,
        .processors = 2,
    };
}

void io_stay_awake(struct io *io, uint64_t duration_us) {
    (void)io, (void)duration_us;
}

void io_release_memory(struct io *io) {
    (void)io;
}
