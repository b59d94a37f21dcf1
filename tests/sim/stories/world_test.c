/* The simulation is only worth its faults: these show that the disk really forgets. */
#include "sim/world.h"
#include "unit.h"

#include <errno.h>

#define SECTOR_BYTES 512

static void write_sectors(struct io *io, const char *path, uint8_t fill, bool syncs) {
    uint8_t bytes[2 * SECTOR_BYTES];
    memset(bytes, fill, sizeof bytes);
    int file = io_file_open(io, path, IO_OPEN_WRITE | IO_OPEN_CREATE);
    assert_int_equal(io_file_write(io, file, (struct bytes){bytes, sizeof bytes}, 0), 0);
    if (syncs) assert_int_equal(io_file_sync(io, file), 0);
    io_file_close(io, file);
}

/* Returns a bit for each outcome seen: of the two sectors, and of the name that was not synced. */
static unsigned outcomes_of(enum crash crash) {
    unsigned seen = 0;
    for (uint64_t seed = 0; seed < 500; seed++) {
        struct world *world = world_create(seed);
        struct machine *machine = world_add_machine(world, "one");
        write_sectors(machine_io(machine), "/old", 0, true);
        assert_int_equal(io_directory_sync(machine_io(machine), "/"), 0);
        write_sectors(machine_io(machine), "/old", 1, false);
        write_sectors(machine_io(machine), "/new", 1, true);
        machine_crash(machine, crash);
        size_t size;
        bool has_name = machine_file(machine, "/new", &size) != NULL;
        const uint8_t *bytes = machine_file(machine, "/old", &size);
        assert_int_equal(size, 2 * SECTOR_BYTES);
        assert_int_equal(bytes[0], bytes[SECTOR_BYTES - 1]);
        seen |= 1U << (bytes[0] | bytes[SECTOR_BYTES] << 1 | has_name << 2);
        world_destroy(world);
    }
    return seen;
}

TEST(test_power_cut_keeps_any_mix_of_what_was_not_synced) {
    assert_int_equal(outcomes_of(CRASH_POWER_CUT), 0xff);
    assert_int_equal(outcomes_of(CRASH_POWER_CUT_CLEAN), 1);
    assert_int_equal(outcomes_of(CRASH_KILL), 1U << 7);
}

TEST(test_file_calls_fail_as_they_are_told_to) {
    struct world *world = world_create(1);
    struct machine *machine = world_add_machine(world, "one");
    struct io *io = machine_io(machine);
    int file = io_file_open(io, "/file", IO_OPEN_WRITE | IO_OPEN_CREATE | IO_OPEN_DIRECT);
    assert_int_equal(io_file_write(io, file, BYTES("crooked"), 0), -EINVAL);
    machine_settings(machine)->disk_bytes = 100;
    assert_int_equal(io_file_allocate(io, file, 101), -ENOSPC);
    machine_crash_after_changes(machine, 1, CRASH_KILL);
    assert_int_equal(io_file_allocate(io, file, 100), 0);
    assert_int_equal(io_file_sync(io, file), -EIO);
    assert_false(machine_is_up(machine));
    io_file_close(io, file);
    world_destroy(world);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_power_cut_keeps_any_mix_of_what_was_not_synced),
        cmocka_unit_test(test_file_calls_fail_as_they_are_told_to),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
