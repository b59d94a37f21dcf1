/* Nodes that are started with the wrong flags and then the right ones, or whose flags change. */
#include "story.h"

static struct cluster_options *flags_of(struct sim *sim, uint32_t node) {
    return &sim->nodes[node].options.cluster;
}

/* Starts each node empty, with flags that `change` has spoiled, and stops it again. */
static void start_wrongly(struct sim *sim, void (*change)(struct cluster_options *flags)) {
    struct cluster_options right[SIM_NODES_MAX + 1];
    for (uint32_t node = 1; node <= sim->node_count; node++) {
        sim_crash(sim, node, CRASH_KILL);
        machine_wipe(sim->nodes[node].machine);
        right[node] = *flags_of(sim, node);
        change(flags_of(sim, node));
    }
    for (uint32_t node = 1; node <= sim->node_count; node++) sim_start(sim, node);
    sim_advance_ms(sim, 3000);
    for (uint32_t node = 1; node <= sim->node_count; node++) {
        sim_crash(sim, node, CRASH_KILL);
        *flags_of(sim, node) = right[node];
    }
}

static void expect_cluster_to_form(struct sim *sim) {
    for (uint32_t node = 1; node <= sim->node_count; node++)
        if (!sim_start(sim, node)) fail_msg("%s", sim->nodes[node].problem.text);
    EVENTUALLY(sim, sim_is_whole(sim));
    sim_publish(sim, "jobs", "resize");
}

static void add_join(struct cluster_options *flags) {
    flags->joins = true;
}

static void test_founders_that_were_first_told_to_join_found_their_cluster(void **state) {
    start_wrongly(*state, add_join);
    expect_cluster_to_form(*state);
}

static void mistype_a_peer(struct cluster_options *flags) {
    flags->peers[flags->node_id % 3].node_id = 10 + flags->node_id;
}

static void test_founders_that_first_listed_other_ids_found_their_cluster(void **state) {
    start_wrongly(*state, mistype_a_peer);
    expect_cluster_to_form(*state);
}

static void take_the_next_id_and_a_dead_port(struct cluster_options *flags) {
    flags->node_id = flags->node_id % 3 + 1;
    flags->peers[flags->node_id - 1].address[strlen("node1:")] = '1';
}

static void test_founders_that_first_had_each_others_ids_found_their_cluster(void **state) {
    start_wrongly(*state, take_the_next_id_and_a_dead_port);
    expect_cluster_to_form(*state);
}

static void test_directory_with_history_refuses_another_node_id(void **state) {
    struct sim *sim = *state;
    sim_crash(sim, 1, CRASH_KILL);
    flags_of(sim, 1)->node_id = 2;
    assert_false(sim_start(sim, 1));
    assert_non_null(strstr(sim->nodes[1].problem.text, "belongs to node 1, not node 2"));
}

static void list_no_peers(struct cluster_options *flags) {
    flags->peer_count = 0;
}

/* Three clusters of one would look like one of three, and confirm what a single disk has. */
static void test_nodes_that_first_ran_alone_do_not_pass_for_a_cluster(void **state) {
    struct sim *sim = *state;
    start_wrongly(sim, list_no_peers);
    for (uint32_t node = 1; node <= 3; node++) assert_true(sim_start(sim, node));
    EVENTUALLY(sim, sim->nodes[2].failures == 1 && sim->nodes[3].failures == 1);
    struct person *alice = sim_fill_queue(sim, 1);

    for (uint32_t node = 2; node <= 3; node++) {
        machine_wipe(sim->nodes[node].machine);
        assert_true(sim_start(sim, node));
    }
    sim_expect_full_member(sim, 3, alice);
}

static void test_node_that_first_ran_alone_does_not_serve_beside_the_other_two(void **state) {
    struct sim *sim = *state;
    start_wrongly(sim, list_no_peers);
    for (uint32_t node = 2; node <= 3; node++) {
        machine_wipe(sim->nodes[node].machine);
        assert_true(sim_start(sim, node));
    }
    EVENTUALLY(sim, sim_is_serving(sim, 2) && sim_is_serving(sim, 3));
    assert_true(sim_start(sim, 1));
    EVENTUALLY(sim, sim->nodes[1].failures == 1);
    assert_int_equal(sim->nodes[1].recoveries, 0);
    sim_publish(sim, "jobs", "resize");
}

static void test_node_that_moved_gets_its_snapshot_at_the_new_address(void **state) {
    struct sim *sim = *state;
    uint32_t leader = sim_leader(sim), moved = sim_follower(sim, 0);
    sim_crash(sim, moved, CRASH_KILL);
    struct person *alice = sim_fill_queue(sim, leader);
    sim_snapshot(sim, leader);
    flags_of(sim, moved)->peers[moved - 1].address[strlen("node1:")] = '1';
    assert_true(sim_start(sim, moved));
    sim_expect_full_member(sim, moved, alice);
}

static void test_node_may_listen_elsewhere_than_its_peers_entry_says(void **state) {
    struct sim *sim = *state;
    sim_crash(sim, 1, CRASH_KILL);
    flags_of(sim, 1)->listen_address = "0.0.0.0:15672";
    assert_true(sim_start(sim, 1));
    EVENTUALLY(sim, sim_is_whole(sim));
    struct person *alice = sim_fill_queue(sim, 1);
    /* A newcomer is unknown to node 1, and so has to dial. */
    uint32_t second = sim_add_node(sim);
    assert_false(SIM_UNTIL(sim, 3000, sim_is_whole(sim)));
    sim_crash(sim, second, CRASH_KILL);
    flags_of(sim, second)->peers[0].address[strlen("node1:")] = '1';
    assert_true(sim_start(sim, second));
    EVENTUALLY(sim, sim_is_whole(sim));
    sim_expect_counted(sim, alice, second);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STORY(test_founders_that_were_first_told_to_join_found_their_cluster, three),
        STORY(test_founders_that_first_listed_other_ids_found_their_cluster, three),
        STORY(test_founders_that_first_had_each_others_ids_found_their_cluster, three),
        STORY(test_directory_with_history_refuses_another_node_id, three),
        STORY(test_nodes_that_first_ran_alone_do_not_pass_for_a_cluster, three),
        STORY(test_node_that_first_ran_alone_does_not_serve_beside_the_other_two, three),
        STORY(test_node_that_moved_gets_its_snapshot_at_the_new_address, three),
        STORY(test_node_may_listen_elsewhere_than_its_peers_entry_says, one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
