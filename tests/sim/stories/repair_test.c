/* Nodes that fall behind, lose their data, join and leave; and clusters that start anew. */
#include "story.h"

static void test_follower_behind_the_log_catches_up_from_a_snapshot(void **state) {
    struct sim *sim = *state;
    uint32_t leader = sim_leader(sim), away = sim_follower(sim, 0);
    uint64_t last_index = sim_status(sim, away).last_index;
    sim_crash(sim, away, CRASH_POWER_CUT);
    struct person *alice = sim_fill_queue(sim, leader);
    sim_snapshot(sim, leader);
    assert_true(store_first_index(cluster_store(sim_cluster(sim, leader))) > last_index + 1);
    assert_true(sim_start(sim, away));
    sim_expect_full_member(sim, away, alice);
}

static void test_one_old_message_pins_no_disk_and_outlives_compaction(void **state) {
    struct sim *sim = *state;
    sim_publish(sim, "old", "keep me");
    struct person *bob = sim_count_along(sim, "jobs", 1);
    struct person *alice = sim_count_up(sim, "jobs", 1);
    EVENTUALLY(sim, bob->delivered >= 4000);
    person_stop(alice);
    EVENTUALLY(sim, machine_disk_used_bytes(sim->nodes[1].machine) < 400 * KIB);
    sim_crash(sim, 1, CRASH_POWER_CUT_CLEAN);
    assert_true(sim_start(sim, 1));
    assert_string_equal(sim_received(sim_consume(sim, "old", (struct consume){.node = 1})),
                        "keep me");
}

static void test_wiped_node_rejoins_by_itself(void **state) {
    struct sim *sim = *state;
    uint32_t node = sim_leader(sim);
    struct person *alice = sim_fill_queue(sim, node);
    sim_crash(sim, node, CRASH_KILL);
    machine_wipe(sim->nodes[node].machine);
    assert_true(sim_start(sim, node));
    sim_expect_full_member(sim, node, alice);
}

/* Were it to vote as its old self, the node that missed the message could lead. */
static void test_wiped_node_does_not_help_a_stale_one_to_lead(void **state) {
    struct sim *sim = *state;
    uint32_t leader = sim_leader(sim), wiped = sim_follower(sim, 0), stale = sim_follower(sim, 1);
    sim_crash(sim, stale, CRASH_KILL);
    sim_publish(sim, "jobs", "resize");
    sim_crash(sim, leader, CRASH_KILL);
    sim_crash(sim, wiped, CRASH_KILL);
    machine_wipe(sim->nodes[wiped].machine);
    assert_true(sim_start(sim, wiped) && sim_start(sim, stale));
    assert_false(SIM_UNTIL(sim, 10000, sim_leader(sim) != 0));

    assert_true(sim_start(sim, leader));
    EVENTUALLY(sim, sim_is_whole(sim));
    assert_string_equal(sim_received(sim_consume(sim, "jobs", (struct consume){.node = wiped})),
                        "resize");
}

static void test_damaged_body_is_never_served_and_the_node_recovers(void **state) {
    struct sim *sim = *state;
    uint32_t node = sim_follower(sim, 0);
    struct person *alice = sim_fill_queue(sim, node);
    sim_crash(sim, node, CRASH_KILL);
    sim_spoil(sim, node, FIRST_NUMBER);
    assert_true(sim_start(sim, node));
    EVENTUALLY(sim, sim_is_whole(sim));

    if (sim->nodes[node].recoveries == 0) { /* An old body is checked only when it is read. */
        struct person *bob =
            sim_consume(sim, "jobs", (struct consume){.node = node, .prefetch = 1});
        EVENTUALLY(sim, sim->nodes[node].recoveries > 0 && sim_is_whole(sim));
        assert_string_equal(sim_received(bob), "");
    }
    struct person *carol = sim_consume(sim, "jobs", (struct consume){.node = node, .acks = true});
    EVENTUALLY(sim, carol->delivered == alice->confirmed);
    assert_null(strchr(sim_received(carol), '!'));
}

static void test_one_node_grows_to_three_under_load(void **state) {
    struct sim *sim = *state;
    struct person *alice = sim_count_up(sim, "jobs", 1);
    sim_advance_ms(sim, 500);
    sim_add_node(sim);
    uint32_t third = sim_add_node(sim);
    EVENTUALLY(sim, sim_is_whole(sim));
    person_stop(alice);
    EVENTUALLY(sim, alice->confirmed == alice->published);
    sim_expect_full_member(sim, third, alice);
}

static void test_joining_node_finds_a_leader_that_its_flags_do_not_name(void **state) {
    struct sim *sim = *state;
    uint32_t newcomer = sim_add_node(sim);
    EVENTUALLY(sim, sim_is_whole(sim));
    assert_true(cluster_transfer_leadership(sim_cluster(sim, 1), newcomer, &(struct problem){0}));
    EVENTUALLY(sim, sim_leader(sim) == newcomer && sim_is_whole(sim));
    sim_crash(sim, 3, CRASH_KILL);
    assert_true(cluster_remove_node(sim_cluster(sim, 1), 3, &(struct problem){0}));
    EVENTUALLY(sim, sim_status(sim, 1).member_count == 3);

    machine_wipe(sim->nodes[3].machine);
    assert_true(sim_start(sim, 3));
    EVENTUALLY(sim, sim_is_whole(sim));
}

static void test_removed_leader_hands_over_and_stops(void **state) {
    struct sim *sim = *state;
    uint32_t leader = sim_leader(sim), other = sim_follower(sim, 0);
    struct person *alice = sim_count_up(sim, "jobs", other);
    for (int tries = 0; tries < 10 && sim->nodes[leader].node != NULL; tries++) {
        cluster_remove_node(sim_cluster(sim, other), leader, &(struct problem){0});
        sim_advance_ms(sim, 200);
    }
    assert_null(sim->nodes[leader].node);
    assert_int_equal(sim_status(sim, other).member_count, 2);
    person_stop(alice);
    EVENTUALLY(sim, alice->confirmed == alice->published);
    sim_expect_counted(sim, alice, other);
}

static void test_removal_that_would_lose_the_majority_is_refused(void **state) {
    struct sim *sim = *state;
    uint32_t leader = sim_leader(sim), dead = sim_follower(sim, 0), alive = sim_follower(sim, 1);
    sim_crash(sim, dead, CRASH_KILL);
    sim_advance_ms(sim, 1000);
    struct problem problem;
    assert_false(cluster_remove_node(sim_cluster(sim, leader), alive, &problem));
    assert_non_null(strstr(problem.text, "no majority"));
    assert_true(cluster_remove_node(sim_cluster(sim, leader), dead, &problem));
    EVENTUALLY(sim, sim_status(sim, alive).member_count == 2);
}

static void test_late_removal_spares_the_nodes_replacement(void **state) {
    struct sim *sim = *state;
    uint32_t leader = sim_leader(sim), asker = sim_follower(sim, 0), old = sim_follower(sim, 1);
    sim_crash(sim, old, CRASH_KILL);
    world_block_link(sim->nodes[asker].machine, sim->nodes[leader].machine, true);
    assert_true(cluster_remove_node(sim_cluster(sim, asker), old, &(struct problem){0}));
    machine_wipe(sim->nodes[old].machine);
    sim_set_joins(sim, old);
    assert_true(sim_start(sim, old));
    assert_true(SIM_UNTIL(sim, 1000, sim_is_serving(sim, old)));
    world_heal(sim->world);
    sim_advance_ms(sim, 1000);
    assert_true(sim_is_serving(sim, old));
    assert_int_equal(sim_status(sim, leader).member_count, 5);
}

static void test_leadership_goes_to_the_node_that_was_asked_for(void **state) {
    struct sim *sim = *state;
    uint32_t successor = sim_follower(sim, 1);
    struct person *alice = sim_count_up(sim, "jobs", sim_leader(sim));
    assert_true(cluster_transfer_leadership(sim_cluster(sim, sim_follower(sim, 0)), successor,
                                            &(struct problem){0}));
    sim_advance_ms(sim, 200);
    assert_int_equal(sim_leader(sim), successor);
    assert_in_range(sim_now_ms(sim) - alice->confirmed_ms, 0, 10);
    assert_in_range(alice->longest_wait_ms, 0, 50);
}

/* Guard 5: else it could give two entries one index and term, either side of a crash. */
static void test_sole_voter_starts_each_time_in_a_new_term(void **state) {
    struct sim *sim = *state;
    uint64_t term = sim_status(sim, 1).term;
    sim_crash(sim, 1, CRASH_POWER_CUT_CLEAN);
    assert_true(sim_start(sim, 1));
    EVENTUALLY(sim, sim_is_whole(sim));
    assert_true(sim_status(sim, 1).term > term);
}

static struct io *kill_all_but_the_disk_of(struct sim *sim, uint32_t node) {
    for (uint32_t id = 1; id <= sim->node_count; id++) sim_crash(sim, id, CRASH_KILL);
    sim->nodes[node].options.cluster.peer_count = 0;
    machine_boot(sim->nodes[node].machine);
    return machine_io(sim->nodes[node].machine);
}

static void test_last_survivor_can_be_made_a_cluster_of_its_own(void **state) {
    struct sim *sim = *state;
    struct person *alice = sim_fill_queue(sim, 2);
    sim_advance_ms(sim, 10); /* The majority behind the last confirm need not have included it. */
    struct problem problem;
    if (!cluster_recover(kill_all_but_the_disk_of(sim, 2), SIM_DATA_PATH, &problem))
        fail_msg("%s", problem.text);
    assert_true(sim_start(sim, 2));
    sim_expect_counted(sim, alice, 2);
}

struct backup {
    struct store_export *export;
    struct buffer bytes;
    struct reader unread;
    bool is_whole;
};

static void on_piece(void *context, int status, struct bytes piece) {
    struct backup *backup = context;
    assert_int_equal(status, 0);
    buffer_add(&backup->bytes, piece);
    backup->is_whole = piece.size == 0;
    if (!backup->is_whole) store_export_read(backup->export, on_piece, backup);
}

static bool next_piece(void *context, struct bytes *piece) {
    struct reader *unread = &((struct backup *)context)->unread;
    *piece = reader_bytes(unread, min_u64(unread->bytes_left, 9973));
    return piece->size > 0;
}

static struct backup back_up(struct sim *sim) {
    sim_snapshot(sim, 1);
    struct backup backup = {store_export_open(cluster_store(sim_cluster(sim, 1)))};
    store_export_read(backup.export, on_piece, &backup);
    EVENTUALLY(sim, backup.is_whole);
    store_export_close(backup.export);
    return backup;
}

static bool restore(struct io *io, struct backup *backup) {
    backup->unread = reader_of(buffer_bytes(&backup->bytes));
    return cluster_restore(io, SIM_DATA_PATH, 3, next_piece, backup, &(struct problem){0});
}

static void test_backup_starts_a_new_cluster(void **state) {
    struct sim *sim = *state;
    struct person *alice = sim_fill_queue(sim, 1);
    struct backup backup = back_up(sim);
    struct io *io = kill_all_but_the_disk_of(sim, 3);
    machine_wipe(sim->nodes[3].machine);
    assert_true(restore(io, &backup));
    buffer_deinit(&backup.bytes);
    assert_true(sim_start(sim, 3));
    sim_expect_counted(sim, alice, 3);
}

static void test_restore_that_loses_power_at_any_point_is_whole_or_can_be_run_again(void **state) {
    struct sim *sim = *state;
    struct machine *machine = sim->nodes[3].machine;
    sim_publish(sim, "jobs", "resize");
    struct backup backup = back_up(sim);
    bool is_done = false;
    for (uint64_t changes = 0; !is_done; changes++) {
        struct io *io = kill_all_but_the_disk_of(sim, 3);
        machine_wipe(machine);
        machine_crash_after_changes(machine, changes, CRASH_POWER_CUT);
        restore(io, &backup);
        is_done = machine_is_up(machine);
        restore(kill_all_but_the_disk_of(sim, 3), &backup); /* Refused if the first got through. */
        assert_true(sim_start(sim, 3));
        EVENTUALLY(sim, sim_is_serving(sim, 3));
        assert_string_equal(sim_received(sim_consume(sim, "jobs", (struct consume){.node = 3})),
                            "resize");
    }
    buffer_deinit(&backup.bytes);
}

static void test_recovery_leaves_a_directory_that_is_not_a_nodes_alone(void **state) {
    struct sim *sim = *state;
    struct io *io = kill_all_but_the_disk_of(sim, 1);
    uint64_t changes = machine_changes(sim->nodes[1].machine);
    assert_false(cluster_recover(io, "/", &(struct problem){0}));
    assert_int_equal(machine_changes(sim->nodes[1].machine), changes);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STORY(test_follower_behind_the_log_catches_up_from_a_snapshot, three),
        STORY(test_one_old_message_pins_no_disk_and_outlives_compaction, one),
        STORY(test_wiped_node_rejoins_by_itself, three),
        STORY(test_wiped_node_does_not_help_a_stale_one_to_lead, three),
        STORY(test_damaged_body_is_never_served_and_the_node_recovers, three),
        STORY(test_one_node_grows_to_three_under_load, one),
        STORY(test_joining_node_finds_a_leader_that_its_flags_do_not_name, three),
        STORY(test_removed_leader_hands_over_and_stops, three),
        STORY(test_removal_that_would_lose_the_majority_is_refused, three),
        STORY(test_late_removal_spares_the_nodes_replacement, five),
        STORY(test_leadership_goes_to_the_node_that_was_asked_for, three),
        STORY(test_sole_voter_starts_each_time_in_a_new_term, one),
        STORY(test_last_survivor_can_be_made_a_cluster_of_its_own, three),
        STORY(test_backup_starts_a_new_cluster, three),
        STORY(test_restore_that_loses_power_at_any_point_is_whole_or_can_be_run_again, three),
        STORY(test_recovery_leaves_a_directory_that_is_not_a_nodes_alone, one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
