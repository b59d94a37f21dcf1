/* The clock, chance, and the queue of events. */
#include "internal.h"

#include <stdio.h>

struct world *world_create(uint64_t seed) {
    struct world *world = NEW(struct world);
    world->random_state = seed;
    world->settings = (struct world_settings){
        .latency_us_max = 300, .job_us_max = 1000, .socket_bytes = 256 * KIB, .cut_percent = 10};
    return world;
}

void world_destroy(struct world *world) {
    network_deinit(world);
    for (size_t i = 0; i < world->machine_count; i++) {
        disk_destroy(world->machines[i]->disk);
        free(world->machines[i]);
    }
    free(world->heap);
    free(world);
}

struct machine *world_add_machine(struct world *world, const char *name) {
    ASSERT(world->machine_count < MACHINES_MAX);
    struct machine *machine = NEW(struct machine);
    (void)snprintf(machine->name, sizeof machine->name, "%s", name);
    machine->number = world->machine_count;
    machine->settings.disk_bytes = 1024 * (1024 * MIB);
    machine->settings.memory_used_bytes = 16 * MIB;
    machine->disk = disk_create(world);
    machine->io.world = world;
    world->machines[world->machine_count++] = machine;
    process_init(machine);
    return machine;
}

struct world_settings *world_settings(struct world *world) {
    return &world->settings;
}

uint64_t world_now_us(const struct world *world) {
    return world->now_us;
}

uint64_t world_now_ms(const struct world *world) {
    return world->now_us / 1000;
}

/* SplitMix64. */
static uint64_t next_random(struct world *world) {
    uint64_t value = world->random_state += 0x9e3779b97f4a7c15;
    value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9;
    value = (value ^ (value >> 27)) * 0x94d049bb133111eb;
    return value ^ (value >> 31);
}

uint64_t world_random(struct world *world, uint64_t lowest, uint64_t highest) {
    ASSERT(lowest <= highest);
    __uint128_t span = (__uint128_t)(highest - lowest) + 1;
    return lowest + (uint64_t)((next_random(world) * span) >> 64);
}

bool world_chance(struct world *world, uint32_t percent) {
    return world_random(world, 0, 99) < percent;
}

void world_mix(struct world *world, uint64_t value) {
    world->digest = ((world->digest << 5 | world->digest >> 59) ^ value) * 0x9e3779b97f4a7c15;
}

uint64_t world_digest(const struct world *world) {
    return world->digest;
}

/* ---- A binary heap, from place 1, in which events due together keep their order ---- */

static bool is_before(const struct due_event *one, const struct due_event *other) {
    return one->due_us != other->due_us ? one->due_us < other->due_us : one->order < other->order;
}

static void put(struct world *world, size_t place, struct due_event due) {
    world->heap[place] = due;
    due.event->place = place;
}

static void settle(struct world *world, size_t place, struct due_event due) {
    const struct due_event *heap = world->heap;
    for (; place > 1 && is_before(&due, &heap[place / 2]); place /= 2)
        put(world, place, heap[place / 2]);
    for (size_t child = place * 2; child <= world->heap_count; place = child, child *= 2) {
        if (child < world->heap_count && is_before(&heap[child + 1], &heap[child])) child++;
        if (!is_before(&heap[child], &due)) break;
        put(world, place, heap[child]);
    }
    put(world, place, due);
}

void event_cancel(struct world *world, struct event *event) {
    if (event->is_parked) DL_DELETE(event->process->parked, event);
    event->is_parked = false;
    if (event->place == 0) return;
    struct due_event last = world->heap[world->heap_count--];
    if (last.event != event) settle(world, event->place, last);
    event->place = 0;
}

void event_schedule(struct world *world, struct event *event, uint64_t delay_us) {
    event_cancel(world, event);
    world->heap_count++;
    world->heap =
        memory_grow(world->heap, &world->heap_capacity, world->heap_count + 1, sizeof *world->heap);
    settle(world, world->heap_count,
           (struct due_event){world->now_us + delay_us, world->events_scheduled++, event});
}

bool event_is_pending(const struct event *event) {
    return event->place != 0 || event->is_parked;
}

bool world_step(struct world *world) {
    if (world->heap_count == 0) return false;
    struct event *event = world->heap[1].event;
    world->now_us = world->heap[1].due_us;
    world_mix(world, world->now_us);
    event_cancel(world, event);
    struct io *process = event->process;
    if (process != NULL && process->is_frozen) {
        event->is_parked = true;
        DL_APPEND(process->parked, event);
    } else if (process == NULL || process->is_up) {
        event->run(event->context);
    }
    return true;
}

bool world_step_until(struct world *world, uint64_t limit_us) {
    if (world->heap_count > 0 && world->heap[1].due_us <= limit_us) return world_step(world);
    world->now_us = max_u64(world->now_us, limit_us);
    return false;
}

void world_run(struct world *world) {
    while (world_step(world)) continue;
}

void world_run_ms(struct world *world, uint64_t duration_ms) {
    uint64_t limit_us = world->now_us + duration_ms * 1000;
    while (world_step_until(world, limit_us)) continue;
}
