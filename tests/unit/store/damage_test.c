/* Each kind of damage is noticed, at start or when read, and none is taken for a torn tail. */
#include "rig.h"

#include <errno.h>

#define HEADER_BYTES 48

static void flip(struct rig *rig, struct file_path path, size_t offset) {
    size_t size;
    uint8_t *file = machine_file(rig->machine, path.text, &size);
    assert_true(offset < size);
    file[offset] ^= 0x10;
}

static size_t size_of(struct rig *rig, struct file_path path) {
    size_t size;
    assert_non_null(machine_file(rig->machine, path.text, &size));
    return size;
}

static void cut_to(struct rig *rig, struct file_path path, size_t size) {
    int file = io_file_open(rig->io, path.text, IO_OPEN_WRITE);
    assert_int_equal(io_file_truncate(rig->io, file, size), 0);
    io_file_close(rig->io, file);
}

static void expect_damaged(struct rig *rig, const char *words) {
    assert_true(rig_verify(rig) > 0);
    assert_false(rig_open(rig));
    rig_expect_problem(rig, STORE_DAMAGED, words);
}

/* A pack, old segments that are full of live blobs, a snapshot, and a log of several segments. */
static void fill(struct rig *rig) {
    rig_append(rig, 1, 100);
    rig_keep(rig, rig_ref(rig, 2, 1));
    for (uint64_t index = 40; index <= 100; index++)
        for (size_t i = 0; i < BLOBS_PER_ENTRY; i++) rig_keep(rig, rig_ref(rig, index, i));
    rig_snapshot(rig);
    rig_snapshot(rig); /* Which finds that the sparse segment is not emptying. */
    rig_commit(rig, 2, 40);
    assert_true(store_save_metadata(rig->store, BYTES("term 2")));
    rig_restart(rig); /* Which removes the files that are not in use. */
    rig_close(rig);
    assert_int_equal(rig_count_files(rig, ".pack"), 1);
    assert_int_equal(rig_verify(rig), 0);
}

enum harm { HARM_REMOVE, HARM_EMPTY, HARM_HALVE, HARM_CUT_LAST_BYTE, HARM_HEADER, HARMS };

static void harm_file(struct rig *rig, struct file_path path, enum harm harm) {
    switch (harm) {
    case HARM_REMOVE: assert_int_equal(io_path_remove(rig->io, path.text), 0); break;
    case HARM_EMPTY: cut_to(rig, path, 0); break;
    case HARM_HALVE: cut_to(rig, path, size_of(rig, path) / 2); break;
    case HARM_CUT_LAST_BYTE: cut_to(rig, path, size_of(rig, path) - 1); break;
    default: flip(rig, path, 11); break; /* In the version, which must not pass for a new one. */
    }
}

TEST(test_any_missing_empty_or_truncated_file_is_named_at_start) {
    for (enum harm harm = 0; harm < HARMS; harm++) {
        for (size_t position = 0, count = 1; position < count; position++) {
            struct rig *rig = rig_create(1);
            assert_true(rig_open(rig));
            fill(rig);
            count = rig_count_files(rig, "");
            struct file_path path = rig_find_file(rig, "", (int)position);
            if (strcmp(path.text, DATA_PATH "/lock") != 0) {
                harm_file(rig, path, harm);
                expect_damaged(rig, path.text);
            }
            rig_destroy(rig);
        }
    }
}

STORE_TEST(test_newest_segment_is_missed_even_after_a_crash) {
    while (store_stats(rig->store)->written_bytes < 2 * SEGMENT_BYTES) rig_commit(rig, 1, 1);
    rig_crash(rig, CRASH_KILL);
    while (rig_count_files(rig, ".segment") > 2)
        io_path_remove(rig->io, rig_find_file(rig, ".segment", -1).text);
    expect_damaged(rig, "0000000003.segment is missing");
}

STORE_TEST(test_flipped_byte_in_any_group_but_the_last_is_damage_even_after_a_crash) {
    rig_commit(rig, 1, 14);
    rig_crash(rig, CRASH_KILL);
    struct file_path first = rig_find_file(rig, ".segment", 0);
    for (size_t offset = IO_BLOCK_BYTES; offset < SEGMENT_BYTES - 16 * KIB; offset += 509) {
        flip(rig, first, offset);
        expect_damaged(rig, first.text);
        flip(rig, first, offset);
    }
    for (size_t offset = IO_BLOCK_BYTES; offset < IO_BLOCK_BYTES + 60; offset++) {
        flip(rig, first, offset);
        expect_damaged(rig, first.text);
        flip(rig, first, offset);
    }
    assert_true(rig_open(rig));
}

TEST(test_flipped_byte_in_the_last_entry_is_damage_after_an_idle_spell) {
    for (uint64_t count = 1; count < 30; count++) { /* So that some end a segment. */
        struct rig *rig = rig_create(count);
        assert_true(rig_open(rig));
        rig_commit(rig, 1, count);
        world_run_ms(rig->world, 500);
        rig_crash(rig, CRASH_POWER_CUT);
        assert_int_equal(rig_damage_blob(rig, rig_ref(rig, count, 2)), 1);
        expect_damaged(rig, "fails its checksum");
        rig_destroy(rig);
    }
}

STORE_TEST(test_flipped_byte_in_the_last_entry_is_damage_after_a_clean_stop) {
    rig_commit(rig, 1, 3);
    rig_close(rig);
    assert_int_equal(rig_damage_blob(rig, rig_ref(rig, 3, 0)), 1);
    expect_damaged(rig, "fails its checksum");
}

STORE_TEST(test_zeroed_end_of_the_log_is_damage_after_a_clean_stop) {
    rig_commit(rig, 1, 3);
    rig_close(rig);
    size_t size;
    uint8_t *file = machine_file(rig->machine, rig_find_file(rig, ".segment", 0).text, &size);
    memset(file + 8 * KIB, 0, size - 8 * KIB);
    expect_damaged(rig, "at byte 8192");
}

STORE_TEST(test_flipped_byte_anywhere_in_the_snapshot_or_the_manifest_is_damage) {
    fill(rig);
    struct file_path paths[] = {rig_find_file(rig, ".snapshot", 0),
                                rig_find_file(rig, ".manifest", 0)};
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        for (size_t offset = 0; offset < size_of(rig, paths[i]); offset += offset < 100 ? 1 : 37) {
            flip(rig, paths[i], offset);
            expect_damaged(rig, paths[i].text);
            flip(rig, paths[i], offset);
        }
    }
}

STORE_TEST(test_one_bad_copy_of_the_metadata_is_mended_and_two_are_damage) {
    const size_t copies[] = {4 * KIB + 20, 16 * KIB + 20};
    struct file_path path = rig_find_file(rig, "/metadata", 0);
    assert_true(store_save_metadata(rig->store, BYTES("term 2")));
    for (size_t i = 0; i < COUNT_OF(copies); i++) {
        rig_crash(rig, CRASH_KILL);
        flip(rig, path, copies[i]);
        assert_int_equal(rig_verify(rig), 1);
        assert_true(rig_open(rig));
        assert_bytes_equal(store_metadata(rig->store), BYTES("term 2"));
    }
    rig_close(rig);
    for (size_t i = 0; i < COUNT_OF(copies); i++) flip(rig, path, copies[i]);
    expect_damaged(rig, "metadata is damaged");
}

STORE_TEST(test_unknown_format_version_is_refused_by_name) {
    fill(rig);
    const char *suffixes[] = {"/metadata", ".manifest", ".snapshot", ".pack", ".segment"};
    for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
        size_t size;
        uint8_t *file = machine_file(rig->machine, rig_find_file(rig, suffixes[i], -1).text, &size);
        uint8_t header[HEADER_BYTES];
        memcpy(header, file, sizeof header);
        uint_store(file + 8, 9, 4);
        uint_store(file + HEADER_BYTES - 4, bytes_hash((struct bytes){file, HEADER_BYTES - 4}), 4);
        assert_false(rig_open(rig));
        rig_expect_problem(rig, STORE_UNUSABLE, "format version 9");
        memcpy(file, header, sizeof header);
    }
}

STORE_TEST(test_damaged_old_blob_is_not_served_and_its_neighbours_are) {
    fill(rig);
    struct blob_ref damaged[] = {rig_ref(rig, 2, 1), rig_ref(rig, 60, 1)};
    for (size_t i = 0; i < COUNT_OF(damaged); i++)
        assert_int_equal(rig_damage_blob(rig, damaged[i]), 1);
    assert_int_equal(rig_verify(rig), 2);
    assert_true(rig_open(rig)); /* A start does not read old bodies. */
    for (size_t i = 0; i < COUNT_OF(damaged); i++) {
        assert_int_equal(rig_fetch(rig, &damaged[i], 1), -EBADMSG);
        rig_settle(rig);
        assert_int_equal(rig->faults, i + 1);
        rig_expect_problem(rig, STORE_DAMAGED, "fails its checksum");
    }
    struct blob_ref neighbours[] = {rig_ref(rig, 60, 0), rig_ref(rig, 60, 2)};
    assert_int_equal(rig_fetch(rig, neighbours, 2), 0);
}

STORE_TEST(test_entry_damaged_while_open_is_not_served) {
    rig_commit(rig, 1, 50);
    assert_int_equal(rig_damage_blob(rig, rig_ref(rig, 5, 0)), 1);
    assert_null(store_entry_now(rig->store, 5));
    assert_int_equal(rig->faults, 0);
    rig_settle(rig);
    rig_expect_problem(rig, STORE_DAMAGED, "the entry at byte");
}

STORE_TEST(test_damage_does_not_spread_through_an_export) {
    fill(rig);
    assert_true(rig_open(rig));
    assert_int_equal(rig_damage_blob(rig, rig_ref(rig, 60, 1)), 1);
    struct buffer stream = {0};
    assert_int_equal(rig_export(rig, store_export_open(rig->store), &stream), -EBADMSG);
    assert_int_equal(stream.size, 0);
    rig_settle(rig);
    rig_expect_problem(rig, STORE_DAMAGED, "entry 60");
    buffer_deinit(&stream);
}

STORE_TEST(test_damage_does_not_get_a_new_checksum_from_compaction) {
    rig_commit(rig, 1, 100);
    rig_keep(rig, rig_ref(rig, 7, 1));
    assert_int_equal(rig_damage_blob(rig, rig->live.items[0]), 1);
    rig_snapshot(rig);
    assert_int_equal(rig_tend_for_ms(rig, 10000), 1);
    rig_expect_problem(rig, STORE_DAMAGED, "entry 7");
    rig_commit(rig, 1, 100);
    assert_int_equal(rig_tend_for_ms(rig, 10000), 1); /* The rest of the log is still freed. */
    assert_int_equal(rig->saved_index, 200);
    assert_int_equal(rig_count_files(rig, ".pack"), 0);
}

STORE_TEST(test_setting_aside_leaves_a_new_directory_and_keeps_the_first_data) {
    fill(rig);
    size_t snapshot_bytes = size_of(rig, rig_find_file(rig, ".snapshot", 0));
    assert_true(store_set_aside(rig->io, DATA_PATH, &rig->problem));
    assert_true(rig_open(rig));
    assert_int_equal(store_last_index(rig->store), 0);
    assert_int_equal(store_metadata(rig->store).size, 0);
    assert_true(store_has_set_aside(rig->store));

    rig_commit(rig, 1, 1);
    rig_snapshot(rig);
    rig_close(rig);
    assert_true(store_set_aside(rig->io, DATA_PATH, &rig->problem));
    assert_int_equal(rig_count_files(rig, ".snapshot"), 1);
    assert_int_equal(size_of(rig, rig_find_file(rig, ".snapshot", 0)), snapshot_bytes);

    assert_true(rig_open(rig));
    store_drop_set_aside(rig->store);
    rig_restart(rig);
    assert_false(store_has_set_aside(rig->store));
    assert_int_equal(rig_count_files(rig, ""), 4);
}

TEST(test_power_cut_while_setting_aside_leaves_it_damaged_or_new) {
    bool has_finished = false;
    for (uint64_t changes = 0; !has_finished; changes++) {
        struct rig *rig = rig_create(changes);
        assert_true(rig_open(rig));
        fill(rig);
        flip(rig, rig_find_file(rig, ".manifest", 0), 60);
        machine_crash_after_changes(rig->machine, changes, CRASH_POWER_CUT);
        has_finished = store_set_aside(rig->io, DATA_PATH, &rig->problem);
        rig_crash(rig, CRASH_POWER_CUT);
        if (!rig_open(rig)) {
            assert_false(has_finished);
            assert_int_equal(rig->fault, STORE_DAMAGED);
            assert_true(store_set_aside(rig->io, DATA_PATH, &rig->problem));
            assert_true(rig_open(rig));
        }
        assert_int_equal(store_last_index(rig->store), 0);
        assert_int_equal(rig_count_files(rig, "set-aside/metadata"), 1);
        assert_int_equal(rig_count_files(rig, ".pack"), 1);
        rig_destroy(rig);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_any_missing_empty_or_truncated_file_is_named_at_start),
        cmocka_unit_test(test_newest_segment_is_missed_even_after_a_crash),
        cmocka_unit_test(test_flipped_byte_in_any_group_but_the_last_is_damage_even_after_a_crash),
        cmocka_unit_test(test_flipped_byte_in_the_last_entry_is_damage_after_an_idle_spell),
        cmocka_unit_test(test_flipped_byte_in_the_last_entry_is_damage_after_a_clean_stop),
        cmocka_unit_test(test_zeroed_end_of_the_log_is_damage_after_a_clean_stop),
        cmocka_unit_test(test_flipped_byte_anywhere_in_the_snapshot_or_the_manifest_is_damage),
        cmocka_unit_test(test_one_bad_copy_of_the_metadata_is_mended_and_two_are_damage),
        cmocka_unit_test(test_unknown_format_version_is_refused_by_name),
        cmocka_unit_test(test_damaged_old_blob_is_not_served_and_its_neighbours_are),
        cmocka_unit_test(test_entry_damaged_while_open_is_not_served),
        cmocka_unit_test(test_damage_does_not_spread_through_an_export),
        cmocka_unit_test(test_damage_does_not_get_a_new_checksum_from_compaction),
        cmocka_unit_test(test_setting_aside_leaves_a_new_directory_and_keeps_the_first_data),
        cmocka_unit_test(test_power_cut_while_setting_aside_leaves_it_damaged_or_new),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
