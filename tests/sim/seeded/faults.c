/* What goes wrong in a run. Each seed draws its own mix, as a rare fault matters most when the
 * common ones leave it room. Only one node at a time is ever without its data. */
#include "run.h"

#include <errno.h>
#include <stdio.h>

#define KINDS_MAX 24
#define NODES_GROWN_MAX 5

/* How a node stands with us. */
struct ordeal {
    uint64_t mend_at_ms; /* When it is started again, thawed and given its disk back; or 0. */
    bool may_fail, may_recover, is_being_replaced;
    unsigned failures_seen;
};

struct faults {
    struct run *run;
    struct sim *sim;
    struct world *world;
    uint32_t weights[KINDS_MAX], weight_total;
    uint64_t next_ms, gap_ms_max, heal_network_at_ms;
    struct ordeal ordeals[SIM_NODES_MAX + 1];
    bool is_replacing, has_jumped_clock, has_lost_majority;
};

static struct machine *machine_of(const struct faults *faults, uint32_t id) {
    return faults->sim->nodes[id].machine;
}

static uint32_t any_node(struct faults *faults) {
    return (uint32_t)world_random(faults->world, 1, faults->sim->node_count);
}

/* Mostly short, but often longer than an election, and sometimes than a lease. */
static uint64_t some_time_ahead(struct faults *faults) {
    static const uint64_t limits_ms[] = {50, 500, 2000, 2000, 7000};
    uint64_t limit_ms = limits_ms[world_random(faults->world, 0, COUNT_OF(limits_ms) - 1)];
    return sim_now_ms(faults->sim) + world_random(faults->world, 1, limit_ms);
}

static void mend_later(struct faults *faults, uint32_t id) {
    if (faults->ordeals[id].mend_at_ms == 0)
        faults->ordeals[id].mend_at_ms = some_time_ahead(faults);
}

static void heal_later(struct faults *faults) {
    if (faults->heal_network_at_ms == 0) faults->heal_network_at_ms = some_time_ahead(faults);
}

static enum crash any_crash(struct faults *faults) {
    return world_chance(faults->world, 40) ? CRASH_KILL : CRASH_POWER_CUT;
}

/* ---- Processes and disks. Each fault returns whether it could strike ---- */

static bool crash(struct faults *faults, uint32_t id) {
    sim_crash(faults->sim, id, any_crash(faults));
    return true;
}

static bool crash_all(struct faults *faults, uint32_t id) {
    for (id = 1; id <= faults->sim->node_count; id++) crash(faults, id);
    return true;
}

static bool crash_inside_a_job(struct faults *faults, uint32_t id) {
    enum crash kind = any_crash(faults);
    machine_crash_after_changes(machine_of(faults, id), world_random(faults->world, 0, 30), kind);
    return true;
}

static bool stop(struct faults *faults, uint32_t id) {
    machine_thaw(machine_of(faults, id));
    sim_stop(faults->sim, id);
    return true;
}

static bool freeze(struct faults *faults, uint32_t id) {
    machine_freeze(machine_of(faults, id));
    mend_later(faults, id);
    return true;
}

static bool slow_disk(struct faults *faults, uint32_t id) {
    machine_settings(machine_of(faults, id))->disk_delay_us =
        world_random(faults->world, 5000, 700000);
    mend_later(faults, id);
    return true;
}

static bool fill_disk(struct faults *faults, uint32_t id) {
    struct machine *machine = machine_of(faults, id);
    machine_settings(machine)->disk_bytes = machine_disk_used_bytes(machine);
    faults->ordeals[id].may_fail = true;
    mend_later(faults, id);
    return true;
}

static bool fail_disk(struct faults *faults, uint32_t id) {
    machine_fail_after_changes(machine_of(faults, id), world_random(faults->world, 0, 30), -EIO);
    faults->ordeals[id].may_fail = true;
    return true;
}

static bool jump_wall_clock(struct faults *faults, uint32_t id) {
    int64_t hour_ms = 3600000;
    machine_settings(machine_of(faults, id))->wall_offset_ms =
        (int64_t)world_random(faults->world, 0, 2 * (uint64_t)hour_ms) - hour_ms;
    return faults->has_jumped_clock = true;
}

/* ---- The network ---- */

static bool isolate(struct faults *faults, uint32_t id) {
    sim_isolate(faults->sim, id);
    heal_later(faults);
    return true;
}

static bool cut_some_links(struct faults *faults, uint32_t id) {
    bool is_one_way = world_chance(faults->world, 50);
    do {
        struct machine *from = machine_of(faults, id), *to = machine_of(faults, any_node(faults));
        world_block_link(from, to, true);
        if (!is_one_way) world_block_link(to, from, true);
        id = any_node(faults);
    } while (world_chance(faults->world, 60));
    heal_later(faults);
    return true;
}

static bool delay_link(struct faults *faults, uint32_t id) {
    struct machine *to = machine_of(faults, any_node(faults));
    world_delay_link(machine_of(faults, id), to, world_random(faults->world, 1000, 900000));
    heal_later(faults);
    return true;
}

static bool reset_streams(struct faults *faults, uint32_t id) {
    uint32_t other = any_node(faults);
    world_reset_streams(machine_of(faults, id),
                        other == id ? faults->sim->client_machine : machine_of(faults, other));
    return true;
}

/* ---- What operators do ---- */

static struct cluster *cluster_of(const struct faults *faults, uint32_t id) {
    const struct node *node = faults->sim->nodes[id].node;
    return node != NULL ? node->cluster : NULL;
}

static bool take_snapshot(struct faults *faults, uint32_t id) {
    return cluster_of(faults, id) != NULL && cluster_request_snapshot(cluster_of(faults, id)) > 0;
}

static bool transfer_leadership(struct faults *faults, uint32_t id) {
    return cluster_of(faults, id) != NULL &&
           cluster_transfer_leadership(cluster_of(faults, id), any_node(faults),
                                       &(struct problem){0});
}

static bool may_change_members(const struct faults *faults) {
    return !faults->run->has_damage && !faults->is_replacing && sim_is_whole(faults->sim);
}

static bool may_lose_data(const struct faults *faults) {
    return faults->sim->node_count >= 3 && may_change_members(faults);
}

static bool add_node(struct faults *faults, uint32_t id) {
    if (faults->sim->node_count >= NODES_GROWN_MAX || !may_change_members(faults)) return false;
    id = sim_add_node(faults->sim);
    ledger_watch_disk(faults->run->ledger, id);
    return true;
}

static void take_data_away(struct faults *faults, uint32_t id) {
    crash(faults, id);
    faults->ordeals[id].may_recover = true;
    /* A sole founder's own flags would have it found another cluster. */
    if (faults->sim->options.founders == 1) sim_set_joins(faults->sim, id);
}

static bool wipe(struct faults *faults, uint32_t id) {
    if (!may_lose_data(faults)) return false;
    take_data_away(faults, id);
    machine_wipe(machine_of(faults, id));
    return true;
}

/* It is asked to leave now, and comes back empty when it is mended. */
static bool replace(struct faults *faults, uint32_t id) {
    if (!may_lose_data(faults) ||
        !cluster_remove_node(cluster_of(faults, any_node(faults)), id, &(struct problem){0}))
        return false;
    faults->is_replacing = faults->ordeals[id].is_being_replaced = faults->ordeals[id].may_fail =
        true;
    mend_later(faults, id);
    return true;
}

struct file_choice {
    struct world *world;
    uint64_t seen;
    char path[256];
};

static void consider_file(void *context, const char *path) {
    struct file_choice *choice = context;
    if (world_random(choice->world, 0, choice->seen++) == 0)
        (void)snprintf(choice->path, sizeof choice->path, "%s", path);
}

/* Much of a file is padding, so this looks for a byte that says something. */
static void flip_a_bit(struct faults *faults, uint8_t *bytes, size_t size) {
    uint64_t offset = world_random(faults->world, 0, size - 1);
    for (int tries = 0; tries < 100 && bytes[offset] == 0; tries++)
        offset = world_random(faults->world, 0, size - 1);
    bytes[offset] ^= 0x10;
    run_note(faults->run, "its byte %" PRIu64 " is changed", offset);
}

static void cut_or_remove(struct faults *faults, struct machine *machine, const char *path,
                          size_t size) {
    struct io *io = machine_io(machine);
    machine_boot(machine);
    if (world_chance(faults->world, 50)) {
        int file = io_file_open(io, path, IO_OPEN_WRITE);
        io_file_truncate(io, file, world_random(faults->world, 0, size - 1));
        io_file_close(io, file);
        run_note(faults->run, "it is cut short");
    } else {
        io_path_remove(io, path);
        run_note(faults->run, "it is removed");
    }
    machine_crash(machine, CRASH_KILL);
}

static bool damage(struct faults *faults, uint32_t id) {
    if (!may_lose_data(faults)) return false;
    faults->run->has_damage = true;
    take_data_away(faults, id);
    struct file_choice choice = {faults->world};
    machine_list_files(machine_of(faults, id), consider_file, &choice);
    run_note(faults->run, "%s is chosen for damage", choice.path);
    size_t size = 0;
    uint8_t *bytes = machine_file(machine_of(faults, id), choice.path, &size);
    if (size > 0 && world_chance(faults->world, 70))
        flip_a_bit(faults, bytes, size);
    else if (size > 0)
        cut_or_remove(faults, machine_of(faults, id), choice.path, size);
    return true;
}

static const struct {
    const char *name;
    bool (*strike)(struct faults *faults, uint32_t id);
    uint32_t weight_max;
} kinds[] = {
    {"crash", crash, 10},
    {"crash of all nodes", crash_all, 2},
    {"crash inside a job", crash_inside_a_job, 10},
    {"stop", stop, 3},
    {"freeze", freeze, 5},
    {"slow disk", slow_disk, 5},
    {"full disk", fill_disk, 1},
    {"failing disk", fail_disk, 2},
    {"wall clock jump", jump_wall_clock, 3},
    {"isolation", isolate, 10},
    {"cut links", cut_some_links, 10},
    {"slow link", delay_link, 5},
    {"reset", reset_streams, 10},
    {"snapshot", take_snapshot, 5},
    {"transfer", transfer_leadership, 5},
    {"new node", add_node, 5},
    {"wipe", wipe, 10},
    {"replacement", replace, 10},
    {"damage", damage, 6},
};

struct faults *faults_create(struct run *run) {
    _Static_assert(COUNT_OF(kinds) <= KINDS_MAX, "every kind has a weight");
    struct faults *faults = NEW(struct faults);
    *faults = (struct faults){.run = run, .sim = run->sim, .world = run->world};
    faults->gap_ms_max = world_random(run->world, 200, 2000);
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (i == 0 || world_chance(run->world, 60))
            faults->weights[i] = (uint32_t)world_random(run->world, 1, kinds[i].weight_max);
        faults->weight_total += faults->weights[i];
    }
    return faults;
}

static void strike(struct faults *faults) {
    size_t kind = 0;
    for (uint64_t ticket = world_random(faults->world, 1, faults->weight_total);
         ticket > faults->weights[kind]; kind++)
        ticket -= faults->weights[kind];
    uint32_t id = world_chance(faults->world, 40) ? sim_leader(faults->sim) : 0;
    if (id == 0) id = any_node(faults);
    if (!kinds[kind].strike(faults, id)) return;
    run_note(faults->run, "%s, node %u", kinds[kind].name, id);
    faults->run->totals->faults++;
    /* Often the next one falls in the middle of the recovery from this one. */
    uint64_t gap_ms_max = world_chance(faults->world, 30) ? 40 : faults->gap_ms_max;
    faults->next_ms = sim_now_ms(faults->sim) + world_random(faults->world, 0, gap_ms_max);
}

static void mend(struct faults *faults, uint32_t id) {
    struct ordeal *ordeal = &faults->ordeals[id];
    struct machine *machine = machine_of(faults, id);
    run_note(faults->run, "node %u is mended", id);
    ordeal->mend_at_ms = 0;
    machine_thaw(machine);
    machine_settings(machine)->disk_delay_us = 0;
    machine_settings(machine)->disk_bytes =
        machine_settings(faults->sim->client_machine)->disk_bytes;
    if (ordeal->is_being_replaced) {
        take_data_away(faults, id);
        machine_wipe(machine);
        sim_set_joins(faults->sim, id);
        faults->is_replacing = ordeal->is_being_replaced = false;
    }
    if (faults->sim->nodes[id].node != NULL) return;
    machine_disarm(machine);
    ordeal->may_fail = false;
    if (!faults->run->is_healed && world_chance(faults->world, 10)) crash_inside_a_job(faults, id);
    sim_start(faults->sim, id);
}

static void check_node(struct faults *faults, uint32_t id) {
    const struct sim_node *node = &faults->sim->nodes[id];
    struct ordeal *ordeal = &faults->ordeals[id];
    if (node->failures > ordeal->failures_seen && !ordeal->may_fail)
        run_fail(faults->run, "node %u gave up without cause. %s", id, node->problem.text);
    ordeal->failures_seen = node->failures;
    if (node->recoveries > 0 && !ordeal->may_recover)
        run_fail(faults->run, "node %u set sound data aside", id);
    if (node->node == NULL) mend_later(faults, id);
}

static void note_what_log_time_may_do(struct faults *faults) {
    uint32_t serving = 0;
    for (uint32_t id = 1; id <= faults->sim->node_count; id++)
        serving += sim_is_serving(faults->sim, id);
    faults->has_lost_majority |= serving <= faults->sim->node_count / 2;
    faults->run->log_time_may_jump = faults->has_jumped_clock && faults->has_lost_majority;
}

void faults_tick(struct faults *faults) {
    note_what_log_time_may_do(faults);
    uint64_t now_ms = faults->run->is_healed ? UINT64_MAX : sim_now_ms(faults->sim);
    for (uint32_t id = 1; id <= faults->sim->node_count; id++) {
        check_node(faults, id);
        uint64_t mend_at_ms = faults->ordeals[id].mend_at_ms;
        if (mend_at_ms != 0 && mend_at_ms <= now_ms) mend(faults, id);
    }
    if (faults->heal_network_at_ms != 0 && faults->heal_network_at_ms <= now_ms) {
        run_note(faults->run, "the network is healed");
        faults->heal_network_at_ms = 0;
        world_heal(faults->world);
    }
    if (!faults->run->is_healed && faults->next_ms <= now_ms) strike(faults);
    note_what_log_time_may_do(faults);
}

void faults_heal(struct faults *faults) {
    faults->run->is_healed = true;
    for (uint32_t id = 1; id <= faults->sim->node_count; id++)
        machine_disarm(machine_of(faults, id));
    faults_tick(faults);
}
