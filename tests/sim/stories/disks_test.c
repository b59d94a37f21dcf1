/* Disks that hang, forget or rot, one at a time and two at once. */
#include "story.h"

#define HOUR_US (3600 * UINT64_C(1000000))
#define FLOOD_MIB 68 /* More than a node may hold unwritten. */

static const char *one_mebibyte(void) {
    static char text[MIB + 1];
    return memset(text, 'x', MIB);
}

static void hang_disk_and_flood(struct sim *sim, uint32_t hung, uint32_t other) {
    machine_settings(sim->nodes[hung].machine)->disk_delay_us = HOUR_US;
    struct person *alice = sim_publisher(sim, "large", other);
    while (alice->published < FLOOD_MIB) {
        person_publish(alice, one_mebibyte());
        assert_true(SIM_UNTIL(sim, 3000, alice->confirmed == alice->published));
    }
}

static void test_leader_with_a_hung_disk_hands_over(void **state) {
    struct sim *sim = *state;
    uint32_t leader = sim_leader(sim);
    hang_disk_and_flood(sim, leader, sim_follower(sim, 0));
    assert_int_not_equal(sim_leader(sim), leader);
}

static void test_follower_with_a_hung_disk_lets_its_clients_and_their_messages_go(void **state) {
    struct sim *sim = *state;
    uint32_t leader = sim_leader(sim), node = sim_follower(sim, 0);
    sim_publish(sim, "jobs", "resize");
    struct person *bob = sim_consume(sim, "jobs", (struct consume){.node = node});
    assert_string_equal(sim_received(bob), "resize");
    hang_disk_and_flood(sim, node, leader);

    struct person *carol = sim_consume(sim, "jobs", (struct consume){.node = leader});
    EVENTUALLY(sim, carol->delivered == 1);
    assert_int_equal(bob->client->reply_code, 320);
    assert_string_equal(sim_received(carol), "resize(redelivered)");
}

/* The spoiled write is the last, so it passes for a torn one, though it was acknowledged. */
static void test_follower_that_lost_what_it_acknowledged_recovers(void **state) {
    struct sim *sim = *state;
    uint32_t leader = sim_leader(sim), node = sim_follower(sim, 0);
    struct person *alice = sim_fill_queue(sim, leader);
    sim_advance_ms(sim, 10000); /* A snapshot of the last write would show that it was synced. */
    sim_publish(sim, "last", "forget me not");
    sim_advance_ms(sim, 50);
    sim_crash(sim, node, CRASH_POWER_CUT);
    sim_spoil(sim, node, "forget me not");
    assert_true(sim_start(sim, node));
    assert_int_equal(sim->nodes[node].recoveries, 0);
    sim_expect_full_member(sim, node, alice);
}

static void on_piece(void *export, int status, struct bytes piece) {
    assert_true(status < 0 || piece.size > 0);
    if (status == 0) store_export_read(export, on_piece, export);
}

/* As a backup would. */
static void find_damage_at_once(struct sim *sim, const uint32_t *nodes, size_t count) {
    struct store_export *exports[SIM_NODES_MAX];
    for (size_t i = 0; i < count; i++) sim_snapshot(sim, nodes[i]);
    for (size_t i = 0; i < count; i++) {
        sim_spoil(sim, nodes[i], FIRST_NUMBER);
        exports[i] = store_export_open(cluster_store(sim_cluster(sim, nodes[i])));
        store_export_read(exports[i], on_piece, exports[i]);
    }
    /* No node may end while its export is open. */
    world_run_ms(sim->world, 20);
    for (size_t i = 0; i < count; i++) store_export_close(exports[i]);
}

static void test_two_damaged_nodes_recover_one_after_the_other(void **state) {
    struct sim *sim = *state;
    uint32_t nodes[] = {sim_leader(sim), sim_follower(sim, 0)};
    struct person *alice = sim_fill_queue(sim, nodes[0]);
    world_delay_link(sim->nodes[nodes[0]].machine, sim->nodes[nodes[1]].machine, 100000);
    world_delay_link(sim->nodes[nodes[1]].machine, sim->nodes[nodes[0]].machine, 100000);
    find_damage_at_once(sim, nodes, 2);
    EVENTUALLY(sim, sim->nodes[nodes[0]].recoveries > 0 && sim->nodes[nodes[1]].recoveries > 0);
    sim_expect_full_member(sim, nodes[0], alice);
}

static void test_nodes_that_are_all_damaged_keep_what_they_have(void **state) {
    struct sim *sim = *state;
    sim_publish(sim, "sound", "resize");
    sim_fill_queue(sim, 1);
    find_damage_at_once(sim, (uint32_t[]){1, 2, 3}, 3);
    sim_advance_ms(sim, 5000);
    for (uint32_t node = 1; node <= 3; node++) assert_int_equal(sim->nodes[node].recoveries, 0);
    assert_string_equal(sim_received(sim_consume(sim, "sound", (struct consume){.node = 2})),
                        "resize");
}

/* Without the damaged node, the leader's copy would be the only one. */
static void test_damaged_node_waits_for_one_that_is_behind(void **state) {
    struct sim *sim = *state;
    uint32_t leader = sim_leader(sim), damaged = sim_follower(sim, 0), slow = sim_follower(sim, 1);
    sim_crash(sim, slow, CRASH_KILL);
    struct person *alice = sim_fill_queue(sim, leader);
    sim_snapshot(sim, leader);
    find_damage_at_once(sim, &damaged, 1);
    machine_settings(sim->nodes[slow].machine)->disk_delay_us = 1000000;
    assert_true(sim_start(sim, slow));
    EVENTUALLY(sim, sim->nodes[damaged].recoveries > 0);
    assert_true(sim_is_serving(sim, slow) || sim_status(sim, slow).snapshot_index > 0);
    machine_settings(sim->nodes[slow].machine)->disk_delay_us = 0;
    sim_expect_full_member(sim, damaged, alice);
}

static void test_data_set_aside_goes_even_if_a_crash_follows_the_recovery(void **state) {
    struct sim *sim = *state;
    uint32_t node = sim_follower(sim, 0);
    sim_fill_queue(sim, node);
    find_damage_at_once(sim, &node, 1);
    EVENTUALLY(sim, sim->nodes[node].recoveries > 0);
    EVENTUALLY(sim, strcmp(sim_status(sim, node).role, "joining") != 0);
    sim_crash(sim, node, CRASH_POWER_CUT_CLEAN);
    size_t size;
    assert_non_null(machine_file(sim->nodes[node].machine, "/data/set-aside/metadata", &size));
    assert_true(sim_start(sim, node));
    EVENTUALLY(sim, !machine_file(sim->nodes[node].machine, "/data/set-aside/metadata", &size));
}

static bool is_blocked(struct sim *sim) {
    return proposer_alarm(cluster_proposer(sim_cluster(sim, 1))) != NULL;
}

static void restart_with_free_disk(struct sim *sim, uint64_t min_bytes, uint64_t spare_bytes) {
    struct machine *machine = sim->nodes[1].machine;
    sim_crash(sim, 1, CRASH_KILL);
    sim->nodes[1].options.cluster.disk_free_min_bytes = min_bytes;
    machine_settings(machine)->disk_bytes =
        machine_disk_used_bytes(machine) + min_bytes + spare_bytes;
    assert_true(sim_start(sim, 1));
    EVENTUALLY(sim, sim_is_serving(sim, 1));
}

static void test_disk_alarm_ends_though_too_little_was_freed_for_a_usual_snapshot(void **state) {
    struct sim *sim = *state;
    sim->nodes[1].options.cluster.store_tuning.snapshot_after_bytes = 64 * MIB;
    restart_with_free_disk(sim, MIB, 2 * MIB);
    struct person *alice = sim_count_up(sim, "jobs", 1);
    EVENTUALLY(sim, is_blocked(sim));
    person_stop(alice);
    sim_advance_ms(sim, 1000);
    sim_count_along(sim, "jobs", 1);
    EVENTUALLY(sim, !is_blocked(sim) && alice->confirmed == alice->published);
}

/* Space is freed only by a snapshot, so a disk without room for one could never be drained. */
static void test_disk_alarm_leaves_room_for_a_snapshot(void **state) {
    struct sim *sim = *state;
    restart_with_free_disk(sim, 128 * KIB, 4 * MIB);
    struct person *alice = sim_publisher(sim, "jobs", 1);
    do {
        for (int i = 0; i < 500; i++) person_publish(alice, "x");
        sim_advance_ms(sim, 100);
    } while (SIM_UNTIL(sim, 3000, !is_blocked(sim)));
    sim_publisher(sim, "other", 1);
    sim_snapshot(sim, 1);
}

static void test_transaction_that_fills_the_disk_by_itself_is_refused(void **state) {
    struct sim *sim = *state;
    restart_with_free_disk(sim, 8 * MIB, 12 * MIB);
    struct person *alice = sim_consume(sim, "jobs", (struct consume){.node = 1});
    client_send(alice->client, (struct amqp_method){AMQP_TX_SELECT});
    while (alice->published < 16 && !alice->client->is_closed) {
        person_publish(alice, one_mebibyte());
        sim_advance_ms(sim, 300);
    }
    assert_int_equal(alice->client->reply_code, 506);
    EVENTUALLY(sim, !is_blocked(sim));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STORY(test_leader_with_a_hung_disk_hands_over, three),
        STORY(test_follower_with_a_hung_disk_lets_its_clients_and_their_messages_go, three),
        STORY(test_follower_that_lost_what_it_acknowledged_recovers, three),
        STORY(test_two_damaged_nodes_recover_one_after_the_other, three),
        STORY(test_nodes_that_are_all_damaged_keep_what_they_have, three),
        STORY(test_damaged_node_waits_for_one_that_is_behind, three),
        STORY(test_data_set_aside_goes_even_if_a_crash_follows_the_recovery, three),
        STORY(test_disk_alarm_ends_though_too_little_was_freed_for_a_usual_snapshot, one),
        STORY(test_disk_alarm_leaves_room_for_a_snapshot, one),
        STORY(test_transaction_that_fills_the_disk_by_itself_is_refused, one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
