/* Snapshots, the disk that they free, and the stream that carries one to another node. */
#include "rig.h"

#include <errno.h>

static void keep_whole_entries(struct rig *rig, uint64_t first_index, uint64_t last_index) {
    for (uint64_t index = first_index; index <= last_index; index++)
        for (size_t i = 0; i < BLOBS_PER_ENTRY; i++) rig_keep(rig, rig_ref(rig, index, i));
}

STORE_TEST(test_snapshot_and_the_trailing_log_survive_a_power_cut) {
    rig_commit(rig, 3, 100);
    keep_whole_entries(rig, 10, 40);
    rig_start_snapshot(rig, 90, 70);
    assert_true(store_is_snapshotting(rig->store));
    assert_int_equal(store_first_index(rig->store), 1);
    while (rig->saved_index == 0) assert_true(world_step(rig->world));
    assert_int_equal(store_first_index(rig->store), 70);
    rig_crash(rig, CRASH_POWER_CUT_CLEAN);

    assert_true(rig_open(rig));
    struct snapshot_head head = store_snapshot_head(rig->store);
    assert_int_equal(head.index, 90);
    assert_int_equal(head.term, 3);
    assert_bytes_equal(head.note, BYTES("members"));
    assert_int_equal(store_first_index(rig->store), 70);
    assert_int_equal(store_last_index(rig->store), 100);
    assert_int_equal(rig->live.count, 31 * BLOBS_PER_ENTRY);
    rig_expect_readable(rig);
}

STORE_TEST(test_second_snapshot_at_the_same_index_frees_the_trailing_log) {
    rig_commit(rig, 1, 100);
    rig_keep(rig, rig_ref(rig, 5, 0));
    rig_start_snapshot(rig, 100, 1);
    rig_settle(rig);
    struct blob_ref dead = rig_ref(rig, 6, 0);
    assert_int_equal(rig_fetch(rig, &dead, 1), 0);
    rig_snapshot(rig);
    assert_int_equal(rig_fetch(rig, &dead, 1), -ENOENT);
    rig_restart(rig);
    assert_int_equal(store_first_index(rig->store), 101);
    assert_int_equal(store_last_index(rig->store), 100);
    assert_int_equal(store_term(rig->store, 100), 1);
    assert_int_equal(rig_count_files(rig, ".snapshot"), 1);
    rig_expect_readable(rig);
}

STORE_TEST(test_scattered_live_blobs_pin_nothing_else_and_an_idle_store_falls_silent) {
    for (size_t round = 0; round < 20; round++) {
        rig_append(rig, 1, 100);
        for (size_t queue = 0; queue < 100; queue++)
            rig_keep(rig, rig_ref(rig, round * 100 + 3, 1));
        rig_tend_for_ms(rig, 100);
    }
    rig_tend_for_ms(rig, 15000);
    assert_in_range(machine_disk_used_bytes(rig->machine), 1, 7 * SEGMENT_BYTES);
    uint64_t counted_bytes = store_stats(rig->store)->disk_bytes;
    assert_in_range(machine_disk_used_bytes(rig->machine), counted_bytes, counted_bytes + 32 * KIB);

    uint64_t changes = machine_changes(rig->machine);
    assert_int_equal(rig_tend_for_ms(rig, 600000), 0);
    assert_int_equal(machine_changes(rig->machine), changes);
    rig_restart(rig);
    assert_int_equal(rig->live.count, 2000);
    rig_expect_readable(rig);
}

STORE_TEST(test_steady_traffic_takes_flat_disk_and_no_body_is_written_twice) {
    for (size_t round = 0; round < 200; round++) {
        rig_append(rig, 1, 30);
        uint64_t last_index = store_last_index(rig->store);
        rig->live.count = 0;
        keep_whole_entries(rig, last_index - min_u64(last_index - 1, 50), last_index);
        rig_tend_for_ms(rig, 100);
        assert_in_range(machine_disk_used_bytes(rig->machine), 1, 16 * SEGMENT_BYTES);
        assert_int_equal(rig_count_files(rig, ".pack"), 0);
    }
}

STORE_TEST(test_stragglers_do_not_make_the_disk_grow_under_unending_load) {
    for (size_t round = 0; round < 200; round++) {
        rig_append(rig, 1, 30);
        rig_keep(rig, rig_ref(rig, store_last_index(rig->store), 0));
        rig_tend_for_ms(rig, 100);
        assert_in_range(machine_disk_used_bytes(rig->machine), 1, 26 * SEGMENT_BYTES);
    }
    rig_expect_readable(rig);
}

STORE_TEST(test_purge_frees_the_disk_though_it_adds_little_to_the_log) {
    rig_append(rig, 1, 1000);
    keep_whole_entries(rig, 1, 1000);
    rig_tend_for_ms(rig, 10000);
    assert_true(machine_disk_used_bytes(rig->machine) > 40 * SEGMENT_BYTES);
    rig->live.count = 0;
    rig_commit(rig, 1, 1);
    assert_int_equal(rig_tend_for_ms(rig, 10000), 1);
    assert_in_range(machine_disk_used_bytes(rig->machine), 1, 5 * SEGMENT_BYTES);
}

STORE_TEST(test_compaction_too_large_for_one_round_is_finished_by_later_ones) {
    rig_append(rig, 1, 2000);
    for (uint64_t index = 1; index <= 2000; index++) rig_keep(rig, rig_ref(rig, index, 1));
    assert_in_range(rig_tend_for_ms(rig, 15000), 3, 10);
    assert_in_range(machine_disk_used_bytes(rig->machine), 2000 * 1000, 2000 * 1300);
    rig_restart(rig);
    rig_expect_readable(rig);
}

STORE_TEST(test_long_trailing_log_is_asked_about_again_but_not_for_ever) {
    rig_append(rig, 1, 400);
    size_t asked = 0;
    for (size_t second = 0; second < 10000; second++) {
        world_run_ms(rig->world, 1000);
        if (!store_tend(rig->store, 0)) continue;
        assert_true(second < 5000);
        rig_start_snapshot(rig, 400, 1);
        asked++;
    }
    assert_in_range(asked, 3, 100);
}

static bool refuse(void *context, snapshot_next *next, void *reader, struct problem *problem) {
    (void)context, (void)next, (void)reader;
    return problem_set(problem, "state version 7 is unknown");
}

STORE_TEST(test_whole_snapshot_that_the_loader_refuses_is_not_called_damage) {
    rig_commit(rig, 1, 1);
    rig_snapshot(rig);
    assert_false(store_load_snapshot(rig->store, refuse, NULL, &rig->fault, &rig->problem));
    rig_expect_problem(rig, STORE_UNUSABLE, "state version 7");
}

/* The stream of a leader at index 600 and term 5, with more than one piece of live blobs. */
static struct buffer leaders_stream(uint64_t first_live_index) {
    struct rig *leader = rig_create(2);
    assert_true(rig_open(leader));
    rig_append(leader, 5, 600);
    rig_keep(leader, rig_ref(leader, 1, 2));
    keep_whole_entries(leader, first_live_index, 600);
    rig_snapshot(leader);
    struct buffer stream = {0};
    assert_int_equal(rig_export(leader, store_export_open(leader->store), &stream), 0);
    rig_destroy(leader);
    return stream;
}

STORE_TEST(test_install_replaces_everything_but_the_metadata) {
    struct buffer stream = leaders_stream(100);
    assert_true(stream.size > MIB);
    assert_true(store_save_metadata(rig->store, BYTES("term 5")));
    rig_commit(rig, 1, 30);
    struct store_import *import = rig_import(rig, buffer_bytes(&stream), 70001);
    assert_int_equal(store_import_head(import).index, 600);
    assert_int_equal(store_last_index(rig->store), 30);
    assert_true(store_import_install(import));
    assert_int_equal(store_first_index(rig->store), 601);
    assert_int_equal(store_persisted_index(rig->store), 600);
    assert_int_equal(store_term(rig->store, 600), 5);
    assert_int_equal(rig->live.count, 1 + 501 * BLOBS_PER_ENTRY);
    rig_expect_readable(rig);
    rig_commit(rig, 5, 30);
    rig_restart(rig);
    assert_int_equal(store_last_index(rig->store), 630);
    assert_bytes_equal(store_metadata(rig->store), BYTES("term 5"));
    rig_expect_readable(rig);
    buffer_deinit(&stream);
}

STORE_TEST(test_install_overtakes_a_running_write_and_a_running_snapshot) {
    struct buffer stream = leaders_stream(600);
    rig_commit(rig, 1, 30);
    struct store_import *import = rig_import(rig, buffer_bytes(&stream), MIB);
    machine_settings(rig->machine)->disk_delay_us = 10000;
    rig_append(rig, 1, 1);
    rig_start_snapshot(rig, 30, 31);
    world_run_ms(rig->world, 1);
    assert_true(store_import_install(import));
    rig_settle(rig);
    assert_int_equal(rig->reported_index, 30);
    assert_int_equal(rig->saved_index, 0);
    assert_int_equal(rig->sources_held, 0);
    assert_int_equal(rig_count_files(rig, ".manifest") + rig_count_files(rig, ".snapshot"), 2);
    rig_restart(rig);
    assert_int_equal(store_snapshot_head(rig->store).index, 600);
    buffer_deinit(&stream);
}

/* Guard 7: the old log ends before the new snapshot, or has another term there. */
TEST(test_guard_7_interrupted_install_leaves_the_old_log_or_none_of_it) {
    struct buffer stream = leaders_stream(590);
    const uint64_t old_lengths[] = {20, 610};
    for (size_t i = 0; i < COUNT_OF(old_lengths); i++) {
        bool is_installed = false;
        for (uint64_t changes = 0; !is_installed; changes++) {
            struct rig *rig = rig_create(changes);
            assert_true(rig_open(rig));
            rig_append(rig, 1, old_lengths[i]);
            rig_settle(rig);
            machine_crash_after_changes(rig->machine, changes, CRASH_POWER_CUT);
            struct store_import *import = rig_import(rig, buffer_bytes(&stream), MIB);
            is_installed = import != NULL && store_import_install(import);
            rig_crash(rig, CRASH_POWER_CUT);
            assert_true(rig_open(rig));
            bool is_new = store_snapshot_head(rig->store).index == 600;
            assert_true(is_new || !is_installed);
            assert_int_equal(store_first_index(rig->store), is_new ? 601 : 1);
            assert_int_equal(store_last_index(rig->store), is_new ? 600 : old_lengths[i]);
            assert_int_equal(rig_count_files(rig, ".snapshot"), is_new);
            rig_expect_readable(rig);
            rig_destroy(rig);
        }
    }
    buffer_deinit(&stream);
}

STORE_TEST(test_import_refuses_a_changed_short_or_long_stream_and_leaves_no_trace) {
    struct buffer stream = leaders_stream(600);
    for (size_t offset = 0; offset < stream.size; offset += offset < 250 ? 1 : 97) {
        stream.data[offset] ^= 4;
        assert_null(rig_import(rig, buffer_bytes(&stream), MIB));
        stream.data[offset] ^= 4;
        assert_null(rig_import(rig, (struct bytes){stream.data, offset}, MIB));
        assert_non_null(strstr(rig->problem.text, "cut short"));
    }
    struct store_import *unwanted = rig_import(rig, buffer_bytes(&stream), 1);
    assert_non_null(unwanted);
    store_import_abandon(unwanted);
    buffer_add_uint(&stream, 0, 1);
    assert_null(rig_import(rig, buffer_bytes(&stream), MIB));
    rig_settle(rig);
    assert_int_equal(rig->faults, 0);
    assert_int_equal(rig_count_files(rig, ".pack") + rig_count_files(rig, ".snapshot"), 0);
    buffer_deinit(&stream);
}

STORE_TEST(test_open_export_keeps_its_blobs_through_later_snapshots) {
    rig_append(rig, 1, 200);
    keep_whole_entries(rig, 1, 200);
    rig_snapshot(rig);
    struct store_export *export = store_export_open(rig->store);
    rig->live.count = 0;
    for (size_t round = 0; round < 3; round++) {
        rig_append(rig, 1, 200);
        rig_snapshot(rig);
    }
    assert_int_equal(store_export_head(export).index, 200);
    struct buffer stream = {0};
    assert_int_equal(rig_export(rig, export, &stream), 0);
    assert_true(store_import_install(rig_import(rig, buffer_bytes(&stream), MIB)));
    assert_int_equal(rig->live.count, 200 * BLOBS_PER_ENTRY);
    rig_expect_readable(rig);
    buffer_deinit(&stream);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_snapshot_and_the_trailing_log_survive_a_power_cut),
        cmocka_unit_test(test_second_snapshot_at_the_same_index_frees_the_trailing_log),
        cmocka_unit_test(test_scattered_live_blobs_pin_nothing_else_and_an_idle_store_falls_silent),
        cmocka_unit_test(test_steady_traffic_takes_flat_disk_and_no_body_is_written_twice),
        cmocka_unit_test(test_stragglers_do_not_make_the_disk_grow_under_unending_load),
        cmocka_unit_test(test_purge_frees_the_disk_though_it_adds_little_to_the_log),
        cmocka_unit_test(test_compaction_too_large_for_one_round_is_finished_by_later_ones),
        cmocka_unit_test(test_long_trailing_log_is_asked_about_again_but_not_for_ever),
        cmocka_unit_test(test_whole_snapshot_that_the_loader_refuses_is_not_called_damage),
        cmocka_unit_test(test_install_replaces_everything_but_the_metadata),
        cmocka_unit_test(test_install_overtakes_a_running_write_and_a_running_snapshot),
        cmocka_unit_test(test_guard_7_interrupted_install_leaves_the_old_log_or_none_of_it),
        cmocka_unit_test(test_import_refuses_a_changed_short_or_long_stream_and_leaves_no_trace),
        cmocka_unit_test(test_open_export_keeps_its_blobs_through_later_snapshots),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
