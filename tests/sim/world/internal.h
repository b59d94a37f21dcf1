/* What the parts of the simulated world share. */
#pragma once

#include "sim/world.h"
#include "warren/containers.h"

#define MACHINES_MAX 24
#define NEVER UINT64_MAX

/* Something that happens at a time. One that belongs to a process waits while that is frozen, and
 * is dropped once it has crashed; the others are the kernel's or the network's. */
struct event {
    io_callback *run;
    void *context;
    struct io *process;
    size_t place;   /* In the world's heap, from 1; 0 if it is not there. */
    bool is_parked; /* On its frozen process's list. */
    struct event *prev, *next;
};

struct due_event {
    uint64_t due_us, order;
    struct event *event;
};

struct world {
    struct world_settings settings;
    uint64_t now_us, random_state, digest, events_scheduled;
    struct due_event *heap;
    size_t heap_count, heap_capacity;
    struct machine *machines[MACHINES_MAX];
    size_t machine_count;
    struct connection *connections;
};

struct io {
    struct world *world;
    struct machine *machine;
    bool is_up, is_frozen;
    struct event *parked;
    struct event turn_end;
    struct io_task *tasks;
    struct job *jobs[IO_LANES];
    struct io_listener *listeners;
    struct io_stream *unflushed;
    size_t timer_count, stream_count;
};

struct link {
    bool is_blocked;
    uint64_t delay_us;
};

struct machine {
    struct io io;
    char name[32];
    size_t number;
    struct machine_settings settings;
    bool has_power;
    uint64_t clock_offset_us;
    struct link links[MACHINES_MAX]; /* To each machine, by its number. */
    struct disk *disk;
};

void event_schedule(struct world *world, struct event *event, uint64_t delay_us); /* Replaces. */
void event_cancel(struct world *world, struct event *event);
bool event_is_pending(const struct event *event);
void world_mix(struct world *world, uint64_t value); /* Into the digest. */

void process_init(struct machine *machine);
void process_end_turn_soon(struct io *io);

void network_flush(struct io *io);
void network_on_crash(struct machine *machine);
void network_retry(struct world *world); /* Some link or machine has come back. */
void network_deinit(struct world *world);

struct disk *disk_create(struct world *world);
void disk_destroy(struct disk *disk);
void disk_cut_power(struct disk *disk, bool drops_all);
size_t disk_open_files(const struct disk *disk);
