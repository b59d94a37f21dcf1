#include "api/depth_history.h"
#include "unit.h"

TEST(test_a_depth_holds_until_it_changes_and_costs_nothing_meanwhile) {
    struct depth_history history = {0};
    for (uint32_t time_s = 0; time_s < 1000; time_s++)
        depth_history_add(&history, (struct depth_point){time_s, time_s >= 10, time_s >= 500});
    assert_int_equal(history.count, 2);
    assert_int_equal(depth_history_at(&history, 9).ready, 0);
    assert_int_equal(depth_history_at(&history, 10).ready, 1);
    assert_int_equal(depth_history_at(&history, 499).unacked, 0);
    assert_int_equal(depth_history_at(&history, 5000).unacked, 1);
    depth_history_deinit(&history);
}

/* The depth is the time, so that a sample tells how stale it is. */
TEST(test_a_busy_day_fits_and_no_sample_is_off_by_much_of_its_age) {
    struct depth_history history = {0};
    const uint32_t now_s = 86400;
    for (uint32_t time_s = 2; time_s <= now_s; time_s += 2)
        depth_history_add(&history, (struct depth_point){time_s, time_s});
    assert_int_equal(history.count, 64);
    for (uint32_t age_s = 0; age_s < now_s; age_s++)
        assert_in_range(now_s - age_s - depth_history_at(&history, now_s - age_s).ready, 0,
                        2 + age_s / 3);
    depth_history_deinit(&history);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_depth_holds_until_it_changes_and_costs_nothing_meanwhile),
        cmocka_unit_test(test_a_busy_day_fits_and_no_sample_is_off_by_much_of_its_age),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
