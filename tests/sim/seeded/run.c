#include "run.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#define HEALING_MS 40000
#define STOPPING_MS                                                                                \
    1200 /* A node that was told to stop has gone by then, and is started again.                   \
          */

/* What nodes said of each index and each term, so that a second opinion must agree. */
struct opinions {
    uint64_t *values;
    size_t capacity;
};

struct watch {
    struct opinions digests, leaders;
    uint64_t term;
};

static void print_line(const struct run *run, const char *format, va_list arguments) {
    (void)fprintf(stderr, "seed %" PRIu64 " at %" PRIu64 " ms: ", run->seed, sim_now_ms(run->sim));
    (void)vfprintf(stderr, format, arguments);
    (void)fputc('\n', stderr);
}

void run_note(const struct run *run, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    if (run->is_verbose) print_line(run, format, arguments);
    va_end(arguments);
}

static void describe_nodes(const struct run *run) {
    for (uint32_t id = 1; id <= run->sim->node_count; id++) {
        if (run->sim->nodes[id].node == NULL) continue;
        struct cluster_status status;
        cluster_status(run->sim->nodes[id].node->cluster, &status);
        run_note(run,
                 "node %u: %s of %zu members, %s, leader %u, term %" PRIu64 ", snapshot %" PRIu64
                 ", applied %" PRIu64 ", committed %" PRIu64 ", last %" PRIu64,
                 id, status.role, status.member_count,
                 sim_is_serving(run->sim, id) ? "serving" : "not serving", status.leader_id,
                 status.term, status.snapshot_index, status.applied_index, status.commit_index,
                 status.last_index);
    }
}

void run_fail(const struct run *run, const char *format, ...) {
    describe_nodes(run);
    va_list arguments;
    va_start(arguments, format);
    print_line(run, format, arguments);
    va_end(arguments);
    _exit(EXIT_FAILURE);
}

static bool agrees(struct opinions *opinions, uint64_t key, uint64_t value) {
    size_t known = opinions->capacity;
    opinions->values = memory_grow(opinions->values, &opinions->capacity, key + 1, sizeof value);
    memset(opinions->values + known, 0, (opinions->capacity - known) * sizeof value);
    if (opinions->values[key] == 0) opinions->values[key] = value;
    return opinions->values[key] == value;
}

static void compare_nodes(const struct run *run, struct watch *watch) {
    for (uint32_t id = 1; id <= run->sim->node_count; id++) {
        if (run->sim->nodes[id].node == NULL) continue;
        struct cluster_status status;
        cluster_status(run->sim->nodes[id].node->cluster, &status);
        if (!agrees(&watch->digests, status.applied_index, status.digest))
            run_fail(run, "node %u has another digest at index %" PRIu64, id, status.applied_index);
        if (strcmp(status.role, "leader") == 0 && !agrees(&watch->leaders, status.term, id))
            run_fail(run, "term %" PRIu64 " has a second leader, node %u", status.term, id);
        watch->term = max_u64(watch->term, status.term);
    }
}

static void advance(struct run *run, struct watch *watch) {
    sim_advance_ms(run->sim, world_random(run->world, 1, world_chance(run->world, 50) ? 8 : 80));
    compare_nodes(run, watch);
    faults_tick(run->faults);
}

static void advance_until(struct run *run, struct watch *watch, uint64_t end_ms) {
    while (sim_now_ms(run->sim) < end_ms) advance(run, watch);
}

static bool is_whole(const struct run *run, struct problem *problem) {
    return sim_is_whole(run->sim) || problem_set(problem, "not every node serves and votes");
}

static bool is_drained(const struct run *run, struct problem *problem) {
    if (!ledger_is_settled(run->ledger, problem) || !is_whole(run, problem)) return false;
    for (uint32_t id = 1; id <= run->sim->node_count; id++)
        if (broker_live_bytes(cluster_broker(run->sim->nodes[id].node->cluster)) > 0)
            return problem_set(problem, "node %u still holds messages", id);
    return sim_is_level(run->sim) || problem_set(problem, "some node stays behind");
}

static void await(struct run *run, struct watch *watch,
                  bool (*holds)(const struct run *run, struct problem *problem)) {
    struct problem problem;
    for (uint64_t end_ms = sim_now_ms(run->sim) + HEALING_MS; !holds(run, &problem);
         advance(run, watch))
        if (sim_now_ms(run->sim) > end_ms) run_fail(run, "long after healing, %s", problem.text);
    compare_nodes(run, watch);
}

static struct sim *create_cluster(uint64_t seed) {
    static const uint32_t sizes[] = {1, 3, 3, 3, 5};
    struct world *dice = world_create(~seed);
    struct sim_options options = {seed, sizes[seed % COUNT_OF(sizes)]};
    options.store_tuning.segment_bytes = 16 * KIB << world_random(dice, 0, 3);
    options.store_tuning.cache_bytes = KIB << world_random(dice, 0, 10);
    options.store_tuning.snapshot_after_bytes = 4 * KIB << world_random(dice, 0, 6);
    options.trailing_bytes = KIB << world_random(dice, 0, 9);
    world_destroy(dice);

    struct sim *sim = sim_create(options);
    struct world_settings *settings = world_settings(sim->world);
    settings->latency_us_max = 100 << world_random(sim->world, 0, 6);
    settings->job_us_max = 200 << world_random(sim->world, 0, 7);
    settings->socket_bytes = 16 * KIB << world_random(sim->world, 0, 6);
    settings->cut_percent = (uint32_t)world_random(sim->world, 0, 30);
    return sim;
}

uint64_t run_seed(uint64_t seed, bool is_verbose, struct run_totals *totals) {
    struct sim *sim = create_cluster(seed);
    struct run run = {seed, is_verbose, sim, sim->world, .totals = totals};
    struct watch watch = {0};
    bool is_busy = world_chance(run.world, 10);
    run.pause_ms = is_busy ? 60 : 600;
    run.large_percent = !is_busy && world_chance(run.world, 15) ? 5 : 0;
    run.polled = world_chance(run.world, 50) ? QUEUE_LEFT : QUEUE_RANKED;
    run.ledger = ledger_create(&run);
    run.faults = faults_create(&run);
    for (uint32_t id = 1; id <= sim->node_count; id++) ledger_watch_disk(run.ledger, id);
    topology_declare(&run);

    actors_start(&run);
    advance_until(&run, &watch, world_random(run.world, 3000, is_busy ? 6000 : 14000));
    run_note(&run, "all is healed");
    faults_heal(run.faults);
    actors_drain(&run);
    advance_until(&run, &watch, sim_now_ms(sim) + STOPPING_MS);
    await(&run, &watch, is_whole);
    for (uint32_t id = 1; id <= sim->node_count; id++) actors_prove_progress(&run, id);
    await(&run, &watch, is_drained);
    describe_nodes(&run);

    uint64_t digest = world_digest(run.world);
    totals->seeds++;
    totals->simulated_ms += sim_now_ms(sim);
    totals->terms += watch.term;
    for (uint32_t id = 1; id <= sim->node_count; id++)
        totals->recoveries += sim->nodes[id].recoveries;
    actors_destroy(&run);
    sim_destroy(sim);
    ledger_destroy(run.ledger);
    free(run.faults);
    free(watch.digests.values);
    free(watch.leaders.values);
    return digest;
}
