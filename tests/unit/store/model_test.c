/* Random appends, truncations, snapshots, streams and crashes, against a model of what was
 * promised. Each entry gets a term of its own, so a term names one entry and the log that led to
 * it. Set WARREN_STORE_SEEDS to run more seeds. */
#include "rig.h"

#include <errno.h>
#include <inttypes.h>

#define SEEDS 150
#define STEPS 250
#define TERMS_MAX 20000

struct model {
    struct rig *rig;
    struct {
        uint64_t index, previous_term;
    } terms[TERMS_MAX];
    uint64_t term_count;
    uint64_t applied_index;
    uint64_t durable_index, durable_term; /* What a crash must not take. */
    struct buffer stream;
    struct snapshot_head installing; /* A crash may leave this instead. */
    bool is_armed;
};

static uint64_t pick(struct model *model, uint64_t lowest, uint64_t highest) {
    return world_random(model->rig->world, lowest, highest);
}

static void note_durable(struct model *model) {
    model->durable_index = store_persisted_index(model->rig->store);
    model->durable_term = store_term(model->rig->store, model->durable_index);
}

static void append(struct model *model) {
    struct store *store = model->rig->store;
    for (uint64_t count = pick(model, 1, pick(model, 1, 30)); count > 0; count--) {
        uint64_t term = ++model->term_count, last_index = store_last_index(store);
        assert_true(term < TERMS_MAX);
        model->terms[term].index = last_index + 1;
        model->terms[term].previous_term = store_term(store, last_index);
        rig_append(model->rig, term, 1);
    }
}

static void truncate_log(struct model *model) {
    uint64_t last_index = store_last_index(model->rig->store);
    store_truncate(model->rig->store, pick(model, model->applied_index + 1, last_index + 1));
}

static void apply(struct model *model) {
    struct rig *rig = model->rig;
    uint32_t keep_percent = (uint32_t)pick(model, 0, pick(model, 0, 100));
    uint64_t goal = pick(model, model->applied_index, store_persisted_index(rig->store));
    for (; model->applied_index < goal; model->applied_index++)
        for (size_t i = 0; i < (size_t)2 * BLOBS_PER_ENTRY; i++)
            if (world_chance(rig->world, keep_percent))
                rig_keep(rig, rig_ref(rig, model->applied_index + 1, i % BLOBS_PER_ENTRY));
}

static void consume(struct model *model) {
    struct refs *live = &model->rig->live;
    for (uint64_t count = pick(model, 0, live->count); count > 0; count--) {
        size_t position = pick(model, 0, live->count - 1);
        live->items[position] = live->items[--live->count];
    }
}

static void snapshot(struct model *model) {
    struct rig *rig = model->rig;
    uint64_t index = model->applied_index;
    if (index == 0 || store_is_snapshotting(rig->store)) return;
    rig_start_snapshot(rig, index, index + 1 - pick(model, 0, pick(model, 0, min_u64(index, 60))));
}

static void run_a_little(struct model *model) {
    for (uint64_t count = pick(model, 1, 12); count > 0; count--) world_step(model->rig->world);
}

static void idle(struct model *model) {
    for (size_t i = 0; i < 2; i++) {
        world_run_ms(model->rig->world, 2100);
        store_tend(model->rig->store, 0);
    }
}

static bool is_healthy(const struct model *model) {
    return machine_is_up(model->rig->machine) && !model->is_armed;
}

static void read_all(struct model *model) {
    if (is_healthy(model)) rig_expect_readable(model->rig);
}

static void export_stream(struct model *model) {
    struct rig *rig = model->rig;
    if (store_snapshot_head(rig->store).index == 0) return;
    struct store_export *export = store_export_open(rig->store);
    snapshot(model);
    run_a_little(model);
    model->stream.size = 0;
    if (rig_export(rig, export, &model->stream) == 0) return;
    assert_true(model->is_armed);
    model->stream.size = 0;
}

static void install_stream(struct model *model) {
    struct rig *rig = model->rig;
    if (model->stream.size == 0) return;
    struct refs kept = rig->live;
    rig->live = (struct refs){0};
    struct store_import *import =
        rig_import(rig, buffer_bytes(&model->stream), pick(model, 999, MIB));
    assert_true(import != NULL || model->is_armed);
    if (import != NULL) {
        note_durable(model);
        model->installing = store_import_head(import);
        if (store_import_install(import)) {
            model->applied_index = rig->saved_index = model->installing.index;
            model->installing.index = 0;
            free(kept.items);
            return;
        }
    }
    free(rig->live.items);
    rig->live = kept;
}

static enum crash any_crash(struct model *model) {
    return (enum crash)pick(model, CRASH_KILL, CRASH_POWER_CUT_CLEAN);
}

static void arm(struct model *model) {
    model->is_armed = true;
    if (pick(model, 0, 3) > 0)
        machine_crash_after_changes(model->rig->machine, pick(model, 0, 40), any_crash(model));
    else
        machine_fail_after_changes(model->rig->machine, pick(model, 0, 40), -ENOSPC);
}

static void expect_promises_kept(struct model *model) {
    struct rig *rig = model->rig;
    struct snapshot_head head = store_snapshot_head(rig->store);
    uint64_t last_index = store_last_index(rig->store);
    bool was_installed = model->installing.index > 0 && head.term == model->installing.term &&
                         last_index == head.index;
    if (!was_installed) {
        assert_true(head.index >= rig->saved_index && last_index >= model->durable_index);
        if (model->durable_index >= head.index)
            assert_int_equal(store_term(rig->store, model->durable_index), model->durable_term);
    }
    assert_true(store_first_index(rig->store) <= head.index + 1);
    for (uint64_t index = last_index; index >= store_first_index(rig->store); index--) {
        uint64_t term = store_term(rig->store, index), before = store_term(rig->store, index - 1);
        assert_int_equal(model->terms[term].index, index);
        if (before != 0) assert_int_equal(model->terms[term].previous_term, before);
    }
    model->applied_index = rig->saved_index = head.index;
    model->installing.index = 0;
    note_durable(model);
    rig_expect_readable(rig);
}

static void restart(struct model *model) {
    struct rig *rig = model->rig;
    if (pick(model, 0, 4) == 0) rig_close(rig);
    rig_crash(rig, any_crash(model));
    if (pick(model, 0, 2) == 0) { /* And again, while it starts. */
        machine_crash_after_changes(rig->machine, pick(model, 0, 10), any_crash(model));
        rig_open(rig);
        rig_crash(rig, any_crash(model));
    }
    if (!rig_open(rig)) fail_msg("%s", rig->problem.text);
    model->is_armed = false;
    rig->faults = 0;
    expect_promises_kept(model);
}

static const struct {
    void (*act)(struct model *model);
    uint64_t weight;
} actions[] = {
    {append, 22},   {run_a_little, 27}, {apply, 14},        {consume, 6},
    {snapshot, 10}, {truncate_log, 6},  {idle, 3},          {read_all, 2},
    {arm, 4},       {restart, 2},       {export_stream, 2}, {install_stream, 2},
};

static void run_seed(uint64_t seed) {
    struct model *model = NEW(struct model);
    struct rig *rig = model->rig = rig_create(seed);
    rig->blob_bytes = (size_t)50 << pick(model, 0, 6);
    rig->tuning.segment_bytes = 16 * KIB << pick(model, 0, 2);
    rig->tuning.segment_bytes = max_u64(rig->tuning.segment_bytes, rig->blob_bytes * 8);
    assert_true(rig_open(rig));
    for (size_t step = 0; step < STEPS; step++) {
        size_t chosen = 0;
        for (uint64_t roll = pick(model, 0, 99); roll >= actions[chosen].weight; chosen++)
            roll -= actions[chosen].weight;
        actions[chosen].act(model);
        note_durable(model);
        if (rig->faults > 0 && !model->is_armed) fail_msg("%s", rig->problem.text);
        if (rig->faults > 0 || !machine_is_up(rig->machine) || model->installing.index > 0)
            restart(model);
    }
    restart(model);
    rig_close(rig);
    assert_int_equal(rig_verify(rig), 0);
    rig_destroy(rig);
    buffer_deinit(&model->stream);
    free(model);
}

static int name_seed(void **state) {
    if (*state != NULL) print_error("failed at seed %" PRIu64 "\n", *(uint64_t *)*state);
    return 0;
}

static void test_no_crash_breaks_a_promise(void **state) {
    const char *wanted = getenv("WARREN_STORE_SEEDS");
    static uint64_t seed;
    *state = &seed;
    for (seed = 1; seed <= (wanted ? strtoull(wanted, NULL, 10) : SEEDS); seed++) run_seed(seed);
    *state = NULL;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(test_no_crash_breaks_a_promise, name_seed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
