/* The log and the metadata, through restarts, power cuts and failing disks. */
#include "rig.h"

#include <errno.h>

STORE_TEST(test_new_directory_is_empty) {
    assert_int_equal(store_first_index(rig->store), 1);
    assert_int_equal(store_last_index(rig->store), 0);
    assert_int_equal(store_snapshot_head(rig->store).index, 0);
    assert_int_equal(store_metadata(rig->store).size, 0);
    assert_false(store_has_set_aside(rig->store));
}

STORE_TEST(test_one_turns_entries_share_one_write_and_one_sync) {
    uint64_t changes = machine_changes(rig->machine);
    rig_append(rig, 1, 5);
    assert_int_equal(rig->reports, 0);
    assert_true(store_unpersisted_bytes(rig->store) > 0);
    rig_step_until_persisted(rig);
    assert_int_equal(rig->reports, 1);
    assert_int_equal(rig->reported_index, 5);
    assert_int_equal(store_unpersisted_bytes(rig->store), 0);
    assert_int_equal(machine_changes(rig->machine) - changes, 2);
}

STORE_TEST(test_persisted_entries_survive_a_power_cut) {
    rig_commit(rig, 1, 50);
    rig_append(rig, 2, 100);
    rig_step_until_persisted(rig);
    rig_crash(rig, CRASH_POWER_CUT_CLEAN);
    assert_true(rig_open(rig));
    assert_int_equal(store_persisted_index(rig->store), 150);
    assert_int_equal(store_term(rig->store, 50), 1);
    assert_int_equal(store_term(rig->store, 51), 2);
    assert_int_equal(store_term(rig->store, 151), 0);
    rig_expect_readable(rig);
}

TEST(test_torn_tail_is_cut_and_written_over) {
    size_t cut_count = 0;
    for (uint64_t seed = 1; seed <= 30; seed++) {
        struct rig *rig = rig_create(seed);
        assert_true(rig_open(rig));
        rig_commit(rig, 1, 1);
        rig_append(rig, 1, 8);
        machine_crash_after_changes(rig->machine, 1, CRASH_POWER_CUT);
        rig_settle(rig);
        rig_crash(rig, CRASH_POWER_CUT);
        assert_true(rig_open(rig));
        uint64_t last_index = store_last_index(rig->store);
        assert_true(last_index == 1 || last_index == 9);
        cut_count += last_index == 1;
        rig_commit(rig, 2, 1);
        rig_restart(rig);
        assert_int_equal(store_last_index(rig->store), last_index + 1);
        rig_expect_readable(rig);
        rig_destroy(rig);
    }
    assert_true(cut_count > 0);
}

STORE_TEST(test_what_a_killed_process_wrote_is_made_durable_at_the_next_start) {
    rig_append(rig, 1, 3);
    machine_crash_after_changes(rig->machine, 1, CRASH_KILL);
    rig_settle(rig);
    rig_crash(rig, CRASH_KILL);
    assert_true(rig_open(rig));
    assert_int_equal(store_persisted_index(rig->store), 3);
    rig_crash(rig, CRASH_POWER_CUT_CLEAN);
    assert_true(rig_open(rig));
    assert_int_equal(store_persisted_index(rig->store), 3);
}

STORE_TEST(test_truncation_reaches_back_over_segments_and_survives_a_restart) {
    rig_commit(rig, 1, 60);
    store_truncate(rig->store, 4);
    assert_int_equal(store_persisted_index(rig->store), 3);
    rig_restart(rig);
    assert_int_equal(store_last_index(rig->store), 3);
    rig_commit(rig, 2, 2);
    rig_restart(rig);
    assert_int_equal(store_last_index(rig->store), 5);
    assert_int_equal(store_term(rig->store, 4), 2);
    rig_expect_readable(rig);
}

/* Guard 6: the entry is replaced and comes back with the same term while its write runs. */
STORE_TEST(test_guard_6_running_write_does_not_speak_for_truncated_entries) {
    machine_settings(rig->machine)->disk_delay_us = 10000;
    rig_append(rig, 1, 3);
    world_run_ms(rig->world, 1);
    store_truncate(rig->store, 2);
    rig_append(rig, 2, 1);
    store_truncate(rig->store, 2);
    rig_append(rig, 1, 2);
    while (rig->reports == 0) assert_true(world_step(rig->world));
    assert_int_equal(rig->reported_index, 1);
    rig_settle(rig);
    assert_int_equal(rig->reported_index, 3);
}

STORE_TEST(test_largest_entry_is_kept_though_no_segment_could_hold_it) {
    struct log_entry *entry = log_entry_create();
    entry->term = entry->type = 1;
    memset(buffer_extend(&entry->content, STORE_ENTRY_BYTES_MAX), 7, STORE_ENTRY_BYTES_MAX);
    rig_commit(rig, 1, 1);
    store_append(rig->store, entry);
    rig_settle(rig);
    rig_commit(rig, 1, 1);
    rig_restart(rig);
    assert_int_equal(store_last_index(rig->store), 3);
    struct log_entry *read = store_entry_now(rig->store, 2);
    assert_true(bytes_equal(buffer_bytes(&read->content), buffer_bytes(&entry->content)));
    log_entry_release(read);
    log_entry_release(entry);

    rig_snapshot(rig); /* The file that grew must not be kept for reuse. */
    rig_settle(rig);
    assert_in_range(machine_disk_used_bytes(rig->machine), 1, MIB);
}

STORE_TEST(test_old_groups_in_a_recycled_segment_are_not_replayed) {
    rig_commit(rig, 1, 100);
    rig_snapshot(rig);
    rig_settle(rig);
    size_t files = rig_count_files(rig, ".segment");
    rig_commit(rig, 2, 40);
    assert_int_equal(rig_count_files(rig, ".segment"), files);
    rig_crash(rig, CRASH_POWER_CUT);
    assert_true(rig_open(rig));
    assert_int_equal(store_last_index(rig->store), 140);
    rig_expect_readable(rig);
}

STORE_TEST(test_flush_persists_without_a_turn_of_the_loop) {
    rig_append(rig, 1, 100);
    assert_true(store_flush(rig->store));
    rig_crash(rig, CRASH_POWER_CUT_CLEAN);
    assert_true(rig_open(rig));
    assert_int_equal(store_last_index(rig->store), 100);
}

STORE_TEST(test_file_system_without_direct_writes_is_usable) {
    machine_settings(rig->machine)->refuses_direct = true;
    rig_restart(rig);
    rig_commit(rig, 1, 30);
    assert_int_equal(rig->reported_index, 30);
}

STORE_TEST(test_cache_is_bounded_and_goes_when_the_log_is_idle) {
    rig_append(rig, 1, 100);
    assert_non_null(store_entry(rig->store, 1));
    rig_settle(rig);
    assert_null(store_entry(rig->store, 1));
    assert_null(store_blob(rig->store, rig_ref(rig, 1, 0)).data);
    assert_true(blob_is_intact(store_blob(rig->store, rig_ref(rig, 100, 2))));
    assert_in_range(store_stats(rig->store)->cache_bytes, 1, rig->tuning.cache_bytes);
    rig_tend_for_ms(rig, 3000);
    assert_int_equal(store_stats(rig->store)->cache_bytes, 0);
}

STORE_TEST(test_borrowed_entry_outlasts_its_truncation_until_the_turn_ends) {
    rig_append(rig, 1, 1);
    struct bytes blob = store_blob(rig->store, rig_ref(rig, 1, 0));
    store_truncate(rig->store, 1);
    store_tend(rig->store, 0);
    assert_true(blob_is_intact(blob));
}

struct loaded {
    struct rig *rig;
    uint64_t first_index;
    size_t count, calls;
};

static void on_loaded(void *context, struct log_entry *const *entries, size_t count) {
    struct loaded *loaded = context;
    loaded->count = count;
    loaded->calls++;
    for (size_t i = 0; i < count; i++)
        rig_expect_entry(loaded->rig, entries[i], loaded->first_index + i);
}

static size_t load(struct rig *rig, uint64_t first_index, size_t bytes_max) {
    struct loaded loaded = {rig, first_index};
    store_load(rig->store, first_index, bytes_max, on_loaded, &loaded);
    rig_settle(rig);
    assert_int_equal(loaded.calls, 1);
    return loaded.count;
}

STORE_TEST(test_load_gives_at_least_one_entry_and_about_the_bytes_asked_for) {
    rig_commit(rig, 1, 100);
    assert_int_equal(load(rig, 1, 0), 1);
    assert_in_range(load(rig, 1, 30000), 8, 12);
    assert_int_equal(load(rig, 2, MIB), 99);
    assert_int_equal(load(rig, 101, MIB), 0);
    rig_snapshot(rig);
    assert_int_equal(load(rig, 2, MIB), 0);
}

STORE_TEST(test_load_gives_nothing_once_truncated_and_is_silent_once_cancelled) {
    rig_commit(rig, 1, 30);
    struct loaded truncated = {rig, 1}, cancelled = {rig, 1};
    store_load(rig->store, 1, MIB, on_loaded, &truncated);
    store_load_cancel(store_load(rig->store, 1, MIB, on_loaded, &cancelled));
    store_truncate(rig->store, 20);
    rig_append(rig, 1, 20);
    rig_settle(rig);
    assert_int_equal(truncated.calls, 1);
    assert_int_equal(truncated.count, 0);
    assert_int_equal(cancelled.calls, 0);
}

STORE_TEST(test_fetch_mixes_memory_and_disk_in_any_order_with_repeats) {
    rig_commit(rig, 1, 100);
    for (size_t i = 0; i < 500; i++)
        rig_keep(rig, rig_ref(rig, world_random(rig->world, 1, 100), i % BLOBS_PER_ENTRY));
    assert_int_equal(rig_fetch(rig, rig->live.items, rig->live.count), 0);
    assert_int_equal(rig_fetch(rig, &(struct blob_ref){1, 100000, 50}, 1), -ENOENT);
}

STORE_TEST(test_index_within_counts_the_disk_that_entries_take) {
    rig->blob_bytes = 4;
    rig_commit(rig, 1, 10);
    assert_int_equal(store_index_within(rig->store, (size_t)3 * IO_BLOCK_BYTES), 8);
    assert_int_equal(store_index_within(rig->store, MIB), 1);
    assert_int_equal(store_index_within(rig->store, 0), 11);
    rig_append(rig, 1, 2);
    assert_int_equal(store_index_within(rig->store, 1000), 11);
}

TEST(test_metadata_is_old_or_new_after_a_power_cut_and_new_once_saved) {
    for (uint64_t seed = 0; seed < 50; seed++) {
        struct rig *rig = rig_create(seed);
        assert_true(rig_open(rig));
        assert_true(store_save_metadata(rig->store, BYTES("term 1")));
        machine_crash_after_changes(rig->machine, seed % 5, CRASH_POWER_CUT);
        bool is_saved = store_save_metadata(rig->store, BYTES("term 2, voted for 3"));
        rig_crash(rig, CRASH_POWER_CUT);
        assert_true(rig_open(rig));
        if (is_saved || !bytes_equal(store_metadata(rig->store), BYTES("term 1")))
            assert_bytes_equal(store_metadata(rig->store), BYTES("term 2, voted for 3"));
        rig_destroy(rig);
    }
}

STORE_TEST(test_largest_metadata_needs_no_free_space) {
    static const uint8_t largest[8 * KIB] = {1};
    machine_settings(rig->machine)->disk_bytes = machine_disk_used_bytes(rig->machine);
    assert_true(store_save_metadata(rig->store, (struct bytes){largest, sizeof largest}));
    rig_restart(rig);
    assert_int_equal(store_metadata(rig->store).size, sizeof largest);
}

TEST(test_first_start_survives_a_power_cut_at_any_point) {
    bool has_opened = false;
    for (uint64_t changes = 0; !has_opened; changes++) {
        struct rig *rig = rig_create(changes);
        machine_crash_after_changes(rig->machine, changes, CRASH_POWER_CUT);
        has_opened = rig_open(rig);
        rig_crash(rig, CRASH_POWER_CUT);
        if (!rig_open(rig)) fail_msg("%s", rig->problem.text);
        rig_destroy(rig);
    }
}

STORE_TEST(test_second_open_is_told_that_the_directory_is_locked) {
    assert_null(
        store_open(rig->io, DATA_PATH, rig->tuning, NULL, NULL, &rig->fault, &rig->problem));
    rig_expect_problem(rig, STORE_UNUSABLE, "/data is locked");
    assert_int_equal(rig_verify(rig), 1);
    assert_false(store_set_aside(rig->io, DATA_PATH, &rig->problem));
}

STORE_TEST(test_failed_sync_stops_the_store_for_good) {
    rig_append(rig, 1, 1);
    machine_fail_after_changes(rig->machine, 1, -EIO);
    rig_settle(rig);
    rig_expect_problem(rig, STORE_UNUSABLE, "Input/output error");
    uint64_t changes = machine_changes(rig->machine);
    rig_append(rig, 1, 1);
    assert_false(store_save_metadata(rig->store, BYTES("term 2")));
    rig_settle(rig);
    rig_close(rig);
    assert_int_equal(rig->reports, 0);
    assert_int_equal(rig->faults, 1);
    assert_int_equal(machine_changes(rig->machine), changes);
}

STORE_TEST(test_full_disk_stops_the_store_and_it_goes_on_once_there_is_room) {
    machine_settings(rig->machine)->disk_bytes = 4 * SEGMENT_BYTES;
    rig_commit(rig, 1, 100);
    rig_settle(rig);
    rig_expect_problem(rig, STORE_UNUSABLE, "No space left on device; free some space");
    assert_in_range(rig->reported_index, 1, 99);
    machine_settings(rig->machine)->disk_bytes = 100 * MIB;
    rig_restart(rig);
    assert_true(store_last_index(rig->store) >= rig->reported_index);
    rig_commit(rig, 2, 100);
    assert_int_equal(rig->reported_index, store_last_index(rig->store));
    rig_expect_readable(rig);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_new_directory_is_empty),
        cmocka_unit_test(test_one_turns_entries_share_one_write_and_one_sync),
        cmocka_unit_test(test_persisted_entries_survive_a_power_cut),
        cmocka_unit_test(test_torn_tail_is_cut_and_written_over),
        cmocka_unit_test(test_what_a_killed_process_wrote_is_made_durable_at_the_next_start),
        cmocka_unit_test(test_truncation_reaches_back_over_segments_and_survives_a_restart),
        cmocka_unit_test(test_guard_6_running_write_does_not_speak_for_truncated_entries),
        cmocka_unit_test(test_largest_entry_is_kept_though_no_segment_could_hold_it),
        cmocka_unit_test(test_old_groups_in_a_recycled_segment_are_not_replayed),
        cmocka_unit_test(test_flush_persists_without_a_turn_of_the_loop),
        cmocka_unit_test(test_file_system_without_direct_writes_is_usable),
        cmocka_unit_test(test_cache_is_bounded_and_goes_when_the_log_is_idle),
        cmocka_unit_test(test_borrowed_entry_outlasts_its_truncation_until_the_turn_ends),
        cmocka_unit_test(test_load_gives_at_least_one_entry_and_about_the_bytes_asked_for),
        cmocka_unit_test(test_load_gives_nothing_once_truncated_and_is_silent_once_cancelled),
        cmocka_unit_test(test_fetch_mixes_memory_and_disk_in_any_order_with_repeats),
        cmocka_unit_test(test_index_within_counts_the_disk_that_entries_take),
        cmocka_unit_test(test_metadata_is_old_or_new_after_a_power_cut_and_new_once_saved),
        cmocka_unit_test(test_largest_metadata_needs_no_free_space),
        cmocka_unit_test(test_first_start_survives_a_power_cut_at_any_point),
        cmocka_unit_test(test_second_open_is_told_that_the_directory_is_locked),
        cmocka_unit_test(test_failed_sync_stops_the_store_for_good),
        cmocka_unit_test(test_full_disk_stops_the_store_and_it_goes_on_once_there_is_room),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
