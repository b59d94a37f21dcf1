#include "sim/sim.h"
#include "warren/log.h"

#include <stdio.h>

static void list_peers(struct cluster_options *options, uint32_t count) {
    options->peer_count = count;
    for (uint32_t id = 1; id <= count; id++) {
        options->peers[id - 1].node_id = id;
        (void)snprintf(options->peers[id - 1].address, ADDRESS_BYTES, "node%u:25672", id);
    }
}

static struct sim_node *add_machine(struct sim *sim) {
    ASSERT(sim->node_count < SIM_NODES_MAX);
    struct sim_node *node = &sim->nodes[++sim->node_count];
    char name[16];
    (void)snprintf(name, sizeof name, "node%u", sim->node_count);
    node->id = sim->node_count;
    node->machine = world_add_machine(sim->world, name);
    node->options.amqp_address = "0.0.0.0:5672";
    node->options.cluster = (struct cluster_options){.node_id = node->id,
                                                     .data_path = SIM_DATA_PATH,
                                                     .store_tuning = sim->options.store_tuning,
                                                     .trailing_bytes = sim->options.trailing_bytes};
    return node;
}

struct sim *sim_create(struct sim_options options) {
    struct sim *sim = NEW(struct sim);
    sim->options = options;
    sim->world = world_create(options.seed);
    sim->client_machine = world_add_machine(sim->world, "clients");
    machine_settings(sim->client_machine)->seems_loopback = true; /* For the user "guest". */
    while (sim->node_count < options.founders)
        list_peers(&add_machine(sim)->options.cluster, options.founders);
    for (uint32_t id = 1; id <= options.founders; id++) sim_start(sim, id);
    return sim;
}

void sim_destroy(struct sim *sim) {
    while (sim->clients != NULL) client_destroy(sim->clients);
    for (uint32_t id = 1; id <= sim->node_count; id++) node_destroy(sim->nodes[id].node);
    world_destroy(sim->world);
    free(sim);
}

/* ---- A node's life ---- */

static void on_end(void *context, enum cluster_end end) {
    struct sim_node *node = context;
    node->is_ending = true;
    node->end = end;
}

bool sim_start(struct sim *sim, uint32_t id) {
    struct sim_node *node = &sim->nodes[id];
    if (node->node != NULL) return true;
    machine_boot(node->machine);
    node->node =
        node_create(machine_io(node->machine), &node->options, on_end, node, &node->problem);
    if (node->node == NULL) {
        log_error("node %u: %s", id, node->problem.text);
        node->failures += machine_is_up(node->machine);
        return false;
    }
    node->recoveries += store_has_set_aside(cluster_store(node->node->cluster));
    return true;
}

static void destroy_node(struct sim_node *node) {
    node_destroy(node->node);
    node->node = NULL;
    node->is_ending = false;
}

void sim_stop(struct sim *sim, uint32_t id) {
    if (sim->nodes[id].node != NULL) node_stop(sim->nodes[id].node);
}

void sim_crash(struct sim *sim, uint32_t id, enum crash crash) {
    machine_crash(sim->nodes[id].machine, crash);
    destroy_node(&sim->nodes[id]);
}

void sim_set_joins(struct sim *sim, uint32_t id) {
    sim->nodes[id].options.cluster.joins = true;
    list_peers(&sim->nodes[id].options.cluster, sim->node_count);
}

uint32_t sim_add_node(struct sim *sim) {
    uint32_t id = add_machine(sim)->id;
    sim_set_joins(sim, id);
    sim_start(sim, id);
    return id;
}

void sim_isolate(struct sim *sim, uint32_t id) {
    for (uint32_t other = 1; other <= sim->node_count; other++) {
        if (other == id) continue;
        world_block_link(sim->nodes[id].machine, sim->nodes[other].machine, true);
        world_block_link(sim->nodes[other].machine, sim->nodes[id].machine, true);
    }
}

static void supervise(struct sim *sim, struct sim_node *node) {
    if (node->node == NULL) return;
    if (!machine_is_up(node->machine)) {
        destroy_node(node);
    } else if (node->is_ending) {
        destroy_node(node);
        node->failures += node->end == CLUSTER_FAILED || node->end == CLUSTER_UNWANTED;
        if (node->end == CLUSTER_RESTART && machine_is_up(node->machine))
            sim_start(sim, node->id);
        else
            machine_crash(node->machine, CRASH_KILL);
    }
}

/* ---- Time ---- */

uint64_t sim_now_ms(const struct sim *sim) {
    return world_now_ms(sim->world);
}

bool sim_step_until(struct sim *sim, uint64_t limit_ms) {
    bool has_stepped = world_step_until(sim->world, limit_ms * 1000);
    for (uint32_t id = 1; id <= sim->node_count; id++) supervise(sim, &sim->nodes[id]);
    return has_stepped;
}

void sim_advance_ms(struct sim *sim, uint64_t duration_ms) {
    uint64_t limit_ms = sim_now_ms(sim) + duration_ms;
    while (sim_step_until(sim, limit_ms)) continue;
}

/* ---- Looking on ---- */

static bool read_status(const struct sim *sim, uint32_t id, struct cluster_status *status) {
    if (sim->nodes[id].node == NULL) return false;
    cluster_status(sim->nodes[id].node->cluster, status);
    return true;
}

bool sim_is_serving(const struct sim *sim, uint32_t id) {
    const struct node *node = sim->nodes[id].node;
    return node != NULL && proposer_is_serving(cluster_proposer(node->cluster));
}

uint32_t sim_leader(const struct sim *sim) {
    uint32_t leader = 0;
    uint64_t term = 0;
    struct cluster_status status;
    for (uint32_t id = 1; id <= sim->node_count; id++) {
        if (!read_status(sim, id, &status) || status.leader_id != id || status.term < term)
            continue;
        leader = id;
        term = status.term;
    }
    return leader;
}

static bool sees_all_vote(const struct sim *sim, const struct cluster_status *status) {
    size_t voters = 0;
    for (size_t i = 0; i < status->member_count; i++) voters += status->members[i].is_voter;
    return voters == sim->node_count && strcmp(status->role, "joining") != 0;
}

bool sim_is_whole(const struct sim *sim) {
    for (uint32_t id = 1; id <= sim->node_count; id++)
        if (!sim_is_serving(sim, id)) return false;
    uint32_t leader = sim_leader(sim);
    struct cluster_status status;
    for (uint32_t id = 1; id <= sim->node_count; id++)
        if (!read_status(sim, id, &status) || status.leader_id != leader ||
            !sees_all_vote(sim, &status))
            return false;
    return leader != 0;
}

bool sim_is_level(const struct sim *sim) {
    uint64_t lowest = UINT64_MAX, highest = 0;
    struct cluster_status status;
    for (uint32_t id = 1; id <= sim->node_count; id++) {
        if (!read_status(sim, id, &status)) continue;
        lowest = min_u64(lowest, status.applied_index);
        highest = max_u64(highest, status.last_index);
    }
    return lowest == highest;
}
