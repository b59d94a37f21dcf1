/* What clients see when nodes die, freeze or are cut off. Times are simulated. */
#include "story.h"

/* Someone publishes and someone consumes, on the given nodes, while `victim` suffers. Returns the
 * longest wait for a confirm. */
static uint64_t live_through(struct sim *sim, void (*fault)(struct sim *sim, uint32_t id),
                             uint32_t victim, uint32_t publisher_node, uint32_t consumer_node) {
    struct person *bob = sim_count_along(sim, "jobs", consumer_node);
    struct person *alice = sim_count_up(sim, "jobs", publisher_node);
    sim_advance_ms(sim, 200);
    fault(sim, victim);
    sim_advance_ms(sim, 1500);
    person_stop(alice);
    EVENTUALLY(sim, alice->confirmed == alice->published && bob->delivered == alice->published);
    assert_true(alice->client->is_open && bob->client->is_open);
    print_message("the longest wait for a confirm was %u ms\n", (unsigned)alice->longest_wait_ms);
    return alice->longest_wait_ms;
}

static uint64_t lose_leader(struct sim *sim, void (*fault)(struct sim *sim, uint32_t id)) {
    return live_through(sim, fault, sim_leader(sim), sim_follower(sim, 0), sim_follower(sim, 1));
}

static void kill_node(struct sim *sim, uint32_t id) {
    sim_crash(sim, id, CRASH_KILL);
}

static void cut_power(struct sim *sim, uint32_t id) {
    sim_crash(sim, id, CRASH_POWER_CUT);
}

static void freeze(struct sim *sim, uint32_t id) {
    machine_freeze(sim->nodes[id].machine);
}

static void test_killed_leader_is_a_pause_of_100_ms(void **state) {
    assert_in_range(lose_leader(*state, kill_node), 0, 100);
}

static void test_stopped_leader_is_a_pause_of_50_ms(void **state) {
    assert_in_range(lose_leader(*state, sim_stop), 0, 50);
}

static void test_frozen_leader_is_a_pause_of_1200_ms(void **state) {
    assert_in_range(lose_leader(*state, freeze), 0, 1200);
}

static void test_cut_off_leader_is_a_pause_of_1200_ms(void **state) {
    assert_in_range(lose_leader(*state, sim_isolate), 0, 1200);
}

static void test_lost_follower_is_no_pause(void **state) {
    struct sim *sim = *state;
    assert_in_range(
        live_through(sim, cut_power, sim_follower(sim, 0), sim_follower(sim, 1), sim_leader(sim)),
        0, 10);
}

static void test_power_cut_of_all_nodes_loses_nothing_confirmed(void **state) {
    struct sim *sim = *state;
    struct person *alice = sim_count_up(sim, "jobs", 1);
    sim_advance_ms(sim, 700);
    for (uint32_t id = 1; id <= sim->node_count; id++) sim_crash(sim, id, CRASH_POWER_CUT_CLEAN);
    uint64_t restarted_ms = sim_now_ms(sim);
    for (uint32_t id = 1; id <= sim->node_count; id++) assert_true(sim_start(sim, id));
    sim_publish(sim, "other", "hello");
    assert_in_range(sim_now_ms(sim) - restarted_ms, 0, 1500);
    sim_expect_counted(sim, alice, sim->node_count);
}

static void test_node_without_a_majority_confirms_nothing_and_says_so(void **state) {
    struct sim *sim = *state;
    uint32_t first = sim_follower(sim, 0), second = sim_follower(sim, 1);
    struct person *alice = sim_publisher(sim, "jobs", sim_leader(sim));
    kill_node(sim, first);
    kill_node(sim, second);
    person_publish(alice, "resize");
    assert_true(SIM_UNTIL(sim, 7000, alice->client->is_closed));
    assert_int_equal(alice->confirmed, 0);
    assert_int_equal(alice->client->reply_code, 320);
}

static uint64_t time_a_confirm(struct sim *sim, struct person *person) {
    uint64_t published_ms = sim_now_ms(sim);
    person_publish(person, "resize");
    EVENTUALLY(sim, person->confirmed == person->published);
    return sim_now_ms(sim) - published_ms;
}

static void test_confirm_waits_for_the_disks_of_a_majority(void **state) {
    struct sim *sim = *state;
    struct person *alice = sim_publisher(sim, "jobs", 1);
    for (uint32_t quick = 1; quick <= 3; quick++) {
        for (uint32_t id = 1; id <= 3; id++)
            machine_settings(sim->nodes[id].machine)->disk_delay_us = id == quick ? 0 : 200000;
        assert_in_range(time_a_confirm(sim, alice), 200, 1000);
        sim_advance_ms(sim, 1000);
    }
}

static void test_confirm_does_not_wait_for_one_slow_follower(void **state) {
    struct sim *sim = *state;
    struct person *alice = sim_publisher(sim, "jobs", sim_leader(sim));
    machine_settings(sim->nodes[sim_follower(sim, 0)].machine)->disk_delay_us = 200000;
    for (int i = 0; i < 5; i++) assert_in_range(time_a_confirm(sim, alice), 0, 10);
}

static void test_returning_node_disturbs_nobody(void **state) {
    struct sim *sim = *state;
    uint32_t leader = sim_leader(sim), away = sim_follower(sim, 0);
    uint64_t term = sim_status(sim, leader).term;
    sim_isolate(sim, away);
    sim_advance_ms(sim, 20000);
    sim_publish(sim, "jobs", "resize");
    world_heal(sim->world);
    assert_true(SIM_UNTIL(sim, 1000, sim_is_whole(sim) && sim_is_level(sim)));
    assert_int_equal(sim_leader(sim), leader);
    assert_int_equal(sim_status(sim, away).term, term);
}

/* Alice, on the leader, holds a message when the fault strikes. Returns how long Bob waits for it.
 */
static uint64_t time_a_redelivery(struct sim *sim, void (*fault)(struct sim *sim, uint32_t id)) {
    uint32_t leader = sim_leader(sim), follower = sim_follower(sim, 0);
    sim_publish(sim, "jobs", "resize");
    struct person *alice = sim_consume(sim, "jobs", (struct consume){.node = leader});
    struct person *bob = sim_consume(sim, "jobs", (struct consume){.node = follower});
    assert_string_equal(sim_received(alice), "resize");

    uint64_t struck_ms = sim_now_ms(sim);
    fault(sim, leader);
    EVENTUALLY(sim, bob->delivered > 0);
    uint64_t waited_ms = sim_now_ms(sim) - struck_ms;
    assert_string_equal(sim_received(bob), "resize(redelivered)");
    print_message("the redelivery took %u ms\n", (unsigned)waited_ms);
    return waited_ms;
}

static void test_killed_nodes_message_is_redelivered_in_200_ms(void **state) {
    assert_in_range(time_a_redelivery(*state, kill_node), 0, 200);
}

static void test_frozen_nodes_message_is_redelivered_when_its_lease_ends(void **state) {
    assert_in_range(time_a_redelivery(*state, freeze), LEASE_MS, 7000);
}

static void test_short_freeze_keeps_a_nodes_lease_and_a_long_one_ends_it(void **state) {
    struct sim *sim = *state;
    uint32_t node = sim_follower(sim, 0);
    struct person *alice = sim_consume(sim, "jobs", (struct consume){.node = node});
    freeze(sim, node);
    sim_publish(sim, "jobs", "resize");
    sim_advance_ms(sim, LEASE_MS / 2);
    machine_thaw(sim->nodes[node].machine);
    assert_string_equal(sim_received(alice), "resize");
    assert_true(alice->client->is_open);

    freeze(sim, node);
    sim_advance_ms(sim, LEASE_MS + 1000);
    machine_thaw(sim->nodes[node].machine);
    assert_true(SIM_UNTIL(sim, 1000, alice->client->is_closed));
    assert_int_equal(alice->client->reply_code, 320);
    struct person *bob = sim_consume(sim, "jobs", (struct consume){.node = node});
    assert_string_equal(sim_received(bob), "resize(redelivered)");
}

static void test_restarted_node_with_a_wrong_clock_leads_without_firing_timers(void **state) {
    struct sim *sim = *state;
    uint32_t restarted = sim_leader(sim), behind = sim_follower(sim, 0),
             dead = sim_follower(sim, 1);
    sim_publish(sim, "jobs", "resize");
    struct person *alice = sim_consume(sim, "jobs", (struct consume){.node = behind});
    assert_string_equal(sim_received(alice), "resize");
    sim_isolate(sim, behind);
    sim_publish(sim, "other", "so that only the restarted node can win");
    sim_advance_ms(sim, 10);
    cut_power(sim, dead);
    cut_power(sim, restarted); /* A killed one's sockets would still deliver. */
    world_heal(sim->world);
    machine_settings(sim->nodes[restarted].machine)->wall_offset_ms = 86400000;
    assert_true(sim_start(sim, restarted));
    EVENTUALLY(sim, sim_is_serving(sim, restarted));
    assert_int_equal(sim_leader(sim), restarted);
    sim_advance_ms(sim, 1000);
    assert_true(alice->client->is_open); /* Her 30 minutes to acknowledge have not run out. */
}

static void test_late_reports_do_not_set_a_followers_log_time_back(void **state) {
    struct sim *sim = *state;
    uint32_t leader = sim_leader(sim), node = sim_follower(sim, 0);
    sim_advance_ms(sim, 500);
    world_delay_link(sim->nodes[leader].machine, sim->nodes[node].machine, 300000);
    sim_advance_ms(sim, 1000);
    uint64_t true_ms = cluster_time_ms(sim_cluster(sim, leader));
    assert_in_range(cluster_time_ms(sim_cluster(sim, node)), true_ms - 15, true_ms);
}

static void count_empty_answers(void *count, const struct amqp_method *method) {
    *(int *)count += method->id == AMQP_BASIC_GET_EMPTY;
}

static void test_stopping_node_does_not_answer_a_get_with_the_next_ones_empty(void **state) {
    struct sim *sim = *state;
    int empty_count = 0;
    sim_publish(sim, "jobs", "resize");
    struct client *alice =
        client_create(sim, 1, (struct client_handlers){count_empty_answers}, &empty_count);
    EVENTUALLY(sim, alice->is_open);
    sim_advance_ms(sim, 100);
    machine_settings(sim->nodes[1].machine)->disk_delay_us = 50000;
    for (int i = 0; i < 2; i++)
        client_send(alice, (struct amqp_method){AMQP_BASIC_GET, .queue = BYTES("jobs")});
    sim_advance_ms(sim, 10);
    sim_stop(sim, 1);
    EVENTUALLY(sim, alice->is_closed);
    uint64_t message_count = alice->delivery.tag;
    client_destroy(alice);
    assert_in_range(empty_count, 0, message_count);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STORY(test_killed_leader_is_a_pause_of_100_ms, three),
        STORY(test_killed_leader_is_a_pause_of_100_ms, five),
        STORY(test_stopped_leader_is_a_pause_of_50_ms, three),
        STORY(test_frozen_leader_is_a_pause_of_1200_ms, three),
        STORY(test_cut_off_leader_is_a_pause_of_1200_ms, three),
        STORY(test_lost_follower_is_no_pause, three),
        STORY(test_power_cut_of_all_nodes_loses_nothing_confirmed, one),
        STORY(test_power_cut_of_all_nodes_loses_nothing_confirmed, three),
        STORY(test_node_without_a_majority_confirms_nothing_and_says_so, three),
        STORY(test_confirm_waits_for_the_disks_of_a_majority, three),
        STORY(test_confirm_does_not_wait_for_one_slow_follower, three),
        STORY(test_returning_node_disturbs_nobody, three),
        STORY(test_killed_nodes_message_is_redelivered_in_200_ms, three),
        STORY(test_frozen_nodes_message_is_redelivered_when_its_lease_ends, three),
        STORY(test_restarted_node_with_a_wrong_clock_leads_without_firing_timers, three),
        STORY(test_late_reports_do_not_set_a_followers_log_time_back, three),
        STORY(test_short_freeze_keeps_a_nodes_lease_and_a_long_one_ends_it, three),
        STORY(test_stopping_node_does_not_answer_a_get_with_the_next_ones_empty, one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
