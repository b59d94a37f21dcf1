/* A simulated world behind warren/io.h: one clock, machines with disks, and a network between them.
 * All chance comes from the seed, so a run repeats exactly. Nothing sleeps, and there is one
 * thread.
 *
 * A machine runs one process at a time, and its io is that process's. To crash and restart it:
 *
 *     machine_crash(machine, CRASH_POWER_CUT);   the disk and the network stop hearing from it
 *     store_close(store);                        the owner frees what it had, in the usual way
 *     machine_boot(machine);                     the same io serves the next process
 */
#pragma once

#include "warren/io.h"

/* ---- The world ---- */

struct world *world_create(uint64_t seed);
void world_destroy(struct world *world); /* After all that used its machines was destroyed. */

/* These may be changed at any time. */
struct world_settings {
    uint64_t latency_us_max; /* Of the network, one way. */
    uint64_t job_us_max;     /* From the start of a job to its work. */
    size_t socket_bytes;     /* Sent but not yet read, at most, in each direction of a stream. */
    uint32_t cut_percent;    /* How often bytes that were sent together arrive apart. */
};

struct world_settings *world_settings(struct world *world);

uint64_t world_now_us(const struct world *world);
uint64_t world_now_ms(const struct world *world);
uint64_t world_random(struct world *world, uint64_t lowest, uint64_t highest); /* Both included. */
bool world_chance(struct world *world, uint32_t percent);
uint64_t world_digest(const struct world *world); /* Of every event and every byte sent so far. */

/* Runs the next event. If none is due by `limit_us`, moves the clock there and returns false. */
bool world_step_until(struct world *world, uint64_t limit_us);
bool world_step(struct world *world); /* False if nothing is left to happen. */
void world_run(struct world *world);  /* Until nothing is left: not with a timer that repeats. */
void world_run_ms(struct world *world, uint64_t duration_ms);

/* ---- Machines ---- */

/* It starts booted, with an empty disk. Others reach it at "NAME:PORT". */
struct machine *world_add_machine(struct world *world, const char *name);
struct io *machine_io(struct machine *machine);

/* These may be changed at any time, and outlive crashes. */
struct machine_settings {
    int64_t wall_offset_ms;
    uint64_t disk_delay_us; /* Added to every job on the log and background lanes. */
    uint64_t disk_bytes;    /* Files cannot grow past this in all: -ENOSPC. */
    uint64_t memory_used_bytes;
    bool refuses_direct; /* IO_OPEN_DIRECT gives -EINVAL, as on some file systems. */
    bool seems_loopback; /* To the machines that it dials. */
};

struct machine_settings *machine_settings(struct machine *machine);

enum crash {
    CRASH_KILL,            /* The page cache lives on, and peers see the sockets close. */
    CRASH_POWER_CUT,       /* What is unsynced is dropped, kept or torn. Peers hear nothing. */
    CRASH_POWER_CUT_CLEAN, /* The same, but all that is unsynced is dropped. */
};

/* From now on the process gets no callback, except from io_drain; its file calls fail with -EIO and
 * what it sends goes nowhere. A machine that was killed can still have its power cut. */
void machine_crash(struct machine *machine, enum crash crash);
bool machine_is_up(const struct machine *machine);
/* Asserts that the last process left no timer, task, job, listener, stream or open file. */
void machine_boot(struct machine *machine);

void machine_freeze(struct machine *machine); /* As SIGSTOP: its kernel still takes bytes. */
void machine_thaw(struct machine *machine);

/* ---- Disks ---- */

/* A "change" is a file call that alters the disk or syncs it. */
uint64_t machine_changes(const struct machine *machine); /* How many there were so far. */
/* Lets `count` more changes through and crashes in the next, even in the middle of a job. */
void machine_crash_after_changes(struct machine *machine, uint64_t count, enum crash crash);
/* Lets `count` more changes through and fails the next one, alone, with this negative errno. */
void machine_fail_after_changes(struct machine *machine, uint64_t count, int status);
void machine_disarm(struct machine *machine); /* Takes back both. So does a crash. */

/* A file's bytes, to read or to damage in place; NULL if there is no such file. */
uint8_t *machine_file(struct machine *machine, const char *path, size_t *size);
/* Calls back with the path of every file, in every directory. It must not add or remove any. */
void machine_list_files(struct machine *machine, void (*on_path)(void *context, const char *path),
                        void *context);
uint64_t machine_disk_used_bytes(const struct machine *machine);
void machine_wipe(struct machine *machine); /* While no file is open. */

/* Shows each written range of a file, with a little of what surrounds it, as it becomes durable. */
void machine_watch_disk(struct machine *machine,
                        void (*on_durable)(void *context, struct bytes bytes), void *context);

/* ---- The network ---- */

/* Shows all that the other end writes from now on, even what never arrives or outlasts this end. */
void stream_watch_peer(struct io_stream *stream,
                       void (*on_written)(void *context, struct bytes bytes), void *context);

/* One direction. What is sent over a blocked link waits, as TCP would send it again. */
void world_block_link(struct machine *from, struct machine *to, bool blocked);
void world_delay_link(struct machine *from, struct machine *to, uint64_t delay_us);
void world_heal(struct world *world); /* Unblocks every link and takes its delay away. */
/* Both ends of each stream between the two get -ECONNRESET, and bytes on their way are lost. */
void world_reset_streams(struct machine *one, struct machine *other);
