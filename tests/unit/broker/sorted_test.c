#include "../../../src/broker/collections/sorted.h"
#include "rig.h"

#define KEYS 5000

static void assert_holds(const struct sorted *sorted, const bool *present) {
    struct sorted_cursor at = sorted_start(sorted);
    for (uint64_t key = 0; key < KEYS; key++) {
        if (!present[key]) continue;
        assert_int_equal(*(const uint64_t *)sorted_record(at), key);
        sorted_advance(&at);
    }
    assert_null(sorted_record(at));
}

static uint64_t sum_of(const struct chunk_list *list) {
    uint64_t sum = 0;
    for (size_t i = 0; i < list->count; i++)
        for (size_t slot = 0; slot < list->chunks[i]->count; slot++)
            sum = sum * 31 + *chunk_record(list->chunks[i], slot);
    return sum;
}

TEST(test_any_order_of_changes_keeps_order_and_spares_shared_chunks) {
    struct sorted sorted;
    bool present[KEYS] = {0};
    uint64_t seed = 1;
    sorted_init(&sorted, 16);
    for (size_t round = 0; round < 60; round++) {
        struct chunk_list shared = {0};
        sorted_share(&sorted, &shared);
        uint64_t sum = sum_of(&shared), percent_present = random_below(&seed, 5) * 25;
        for (uint64_t i = 0; i < KEYS; i++) {
            uint64_t orders[] = {i, KEYS - 1 - i, random_below(&seed, KEYS)},
                     key = orders[round % 3];
            bool is_wanted = random_below(&seed, 100) < percent_present;
            if (is_wanted && !present[key]) sorted_insert(&sorted, (uint64_t[]){key, 7});
            if (!is_wanted && present[key]) sorted_remove(&sorted, sorted_seek(&sorted, key, 0));
            present[key] = is_wanted;
        }
        assert_holds(&sorted, present);
        assert_int_equal(sum_of(&shared), sum);
        assert_true(sorted.chunk_count <= sorted.count / 16 + 2);
        chunk_list_release(&shared, SIZE_MAX);
    }
    sorted_clear(&sorted);
}

TEST(test_runs_that_grow_side_by_side_fill_their_chunks) {
    struct sorted sorted;
    sorted_init(&sorted, 16);
    for (uint64_t i = 0; i < 128000; i++) sorted_insert(&sorted, (uint64_t[]){i % 10, i});
    assert_in_range(sorted.chunk_count, 1000, 1100);
    sorted_clear(&sorted);
}

TEST(test_runs_that_are_woven_together_leave_no_slivers) {
    struct sorted sorted;
    sorted_init(&sorted, 16);
    for (uint64_t run = 0; run < 2; run++)
        for (uint64_t i = 0; i < 64000; i++) sorted_insert(&sorted, (uint64_t[]){2 * i + run, 0});
    assert_in_range(sorted.chunk_count, 1000, 1300);
    uint64_t record[2];
    for (uint64_t key = 0; sorted_pop(&sorted, record); key++) assert_int_equal(record[0], key);
    assert_int_equal(record[0], 127999);
    sorted_clear(&sorted);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_any_order_of_changes_keeps_order_and_spares_shared_chunks),
        cmocka_unit_test(test_runs_that_grow_side_by_side_fill_their_chunks),
        cmocka_unit_test(test_runs_that_are_woven_together_leave_no_slivers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
