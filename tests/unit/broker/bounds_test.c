/* Work that grows with a queue or a transaction is spread over entries, and nothing else grows. */
#include "rig.h"

#include <stdio.h>

#define MANY 20000

static void begin_large_commit(struct rig *rig) {
    rig_queue(rig, "q", NULL);
    SEND_EMPTY(BOB, TX_SELECT);
    PUBLISH(BOB, .key = "q", .copies = 2 * MANY);
    SEND_EMPTY(BOB, TX_COMMIT);
    assert_in_range(rig_view(rig, "q").messages_ready, 1, 2 * MANY - 1);
    assert_int_not_equal(rig->done.action, PB__COMMAND__ACTION_TX_COMMIT);
}

/* Each of them dead-letters to the next, and the last is called "end". */
static void declare_chain(struct rig *rig, int length) {
    char name[256], next[256] = "end", arguments[512];
    rig_queue(rig, next, NULL);
    for (int i = length - 1; i >= 0; i--) {
        (void)snprintf(name, sizeof name, "q%0249d", i);
        (void)snprintf(arguments, sizeof arguments,
                       "x-dead-letter-exchange= x-dead-letter-routing-key=%s", next);
        rig_queue(rig, name, arguments);
        memcpy(next, name, sizeof next);
    }
    rig_put(rig, name, "m");
}

static void test_a_large_commit_takes_steps_and_is_answered_after_the_last(void **state) {
    struct rig *rig = *state;
    begin_large_commit(rig);
    rig_advance_ms(rig, 0);
    assert_int_equal(rig->done.action, PB__COMMAND__ACTION_TX_COMMIT);
    assert_int_equal(rig_view(rig, "q").messages_ready, 2 * MANY);
}

static void test_a_commit_under_way_outlives_its_node(void **state) {
    struct rig *rig = *state;
    rig->has_twin = false;
    begin_large_commit(rig);
    rig_new_lease(rig);
    assert_int_equal(rig_view(rig, "q").messages_ready, 2 * MANY);
}

static void test_a_commit_under_way_is_apart_from_the_next_transaction(void **state) {
    struct rig *rig = *state;
    rig->has_twin = false;
    begin_large_commit(rig);
    PUBLISH(BOB, .key = "q");
    SEND_EMPTY(BOB, TX_ROLLBACK);
    rig_advance_ms(rig, 0);
    assert_int_equal(rig_view(rig, "q").messages_ready, 2 * MANY);
}

static void test_a_sync_is_not_answered_before_a_commit_under_way(void **state) {
    struct rig *rig = *state;
    rig->has_twin = false;
    begin_large_commit(rig);
    SEND_EMPTY(BOB, SYNC);
    assert_int_equal(rig_view(rig, "q").messages_ready, 2 * MANY);
    assert_int_equal(rig->done.action, PB__COMMAND__ACTION_SYNC);
}

/* The twin's deliveries lie in full chunks and the broker's do not, so their runs end elsewhere. */
static void test_settling_in_runs_does_not_depend_on_where_chunks_end(void **state) {
    struct rig *rig = *state;
    const char *const queues[] = {"left", "right"};
    rig->has_twin = false;
    for (int i = 0; i < 2; i++) {
        rig_queue(rig, queues[i], NULL);
        rig_consume(rig, BOB, queues[i], 300);
    }
    for (int i = 0; i < 8; i++) PUBLISH(ALICE, .key = queues[i % 2], .copies = 150);
    for (uint64_t tag = 1; tag < 600; tag += 7) rig_settle(rig, BOB, PB__OUTCOME__ACK, tag);
    rig->has_twin = true;
    SEND(BOB, SETTLE,
         .settle = MESSAGE(Settle, settle, .last = 401, .multiple = true,
                           .outcome = PB__OUTCOME__REQUEUE));
    SEND(BOB, SETTLE, .settle = MESSAGE(Settle, settle, .last = 900, .multiple = true));
    struct queue_view left = rig_view(rig, "left"), right = rig_view(rig, "right");
    uint64_t requeued = 401 - 58; /* The rest of those were acked. */
    assert_int_equal(left.messages_ready + left.messages_unacked + right.messages_ready +
                         right.messages_unacked,
                     8 * 150 - 900 + requeued);
}

static void test_a_get_passes_over_expired_messages(void **state) {
    struct rig *rig = *state;
    rig_queue(rig, "q", NULL);
    rig_put(rig, "q", "a");
    PUBLISH(ALICE, .key = "q", .expiration = "10", .copies = 2 * MANY);
    rig_put(rig, "q", "b");
    rig->now_ms += 11;
    for (int i = 0; i < 2; i++) SEND(BOB, GET, .get = MESSAGE(Get, get, .queue = text_field("q")));
    assert_in_range(rig_view(rig, "q").messages_ready, MANY, 2 * MANY);
    rig_settle(rig, BOB, PB__OUTCOME__REQUEUE, 1);
    SEND(BOB, GET, .get = MESSAGE(Get, get, .queue = text_field("q")));
    assert_seen(BOB, "a b a*");
}

static void test_a_recover_earns_no_deliveries_beyond_an_entrys_share(void **state) {
    struct rig *rig = *state;
    rig->has_twin = false;
    rig_queue(rig, "q", NULL);
    rig_consume(rig, BOB, "q", MANY);
    PUBLISH(ALICE, .key = "q", .copies = MANY);
    SEND_EMPTY(BOB, RECOVER);
    assert_in_range(rig_view(rig, "q").messages_unacked, 1, MANY - 1);
    rig_advance_ms(rig, 0);
    assert_int_equal(rig_view(rig, "q").messages_unacked, MANY);
}

static void test_one_ack_of_very_many_is_made_good_in_steps(void **state) {
    struct rig *rig = *state;
    rig->has_twin = false;
    rig_queue(rig, "q", NULL);
    rig_consume(rig, BOB, "q", 3 * MANY);
    for (int i = 0; i < 6; i++) PUBLISH(ALICE, .key = "q", .copies = MANY);
    SEND(BOB, SETTLE, .settle = MESSAGE(Settle, settle, .last = 3ULL * MANY, .multiple = true));
    assert_in_range(rig_view(rig, "q").messages_unacked, MANY, 3 * MANY - 1);
    rig_advance_ms(rig, 0);
    assert_int_equal(rig_view(rig, "q").messages_unacked, 3 * MANY);
    assert_int_equal(rig_view(rig, "q").messages_ready, 0);
}

static void test_a_history_of_deaths_stops_growing(void **state) {
    struct rig *rig = *state;
    rig->has_twin = false;
    declare_chain(rig, 300);
    for (int i = 0; i < 300; i++) {
        char name[256];
        (void)snprintf(name, sizeof name, "q%0249d", i);
        SEND(BOB, GET, .get = MESSAGE(Get, get, .queue = text_field(name)));
        rig_settle(rig, BOB, PB__OUTCOME__REJECT, (uint64_t)i + 1);
        rig_advance_ms(rig, 0);
    }
    assert_in_range(broker_live_bytes(rig->broker), 64 * KIB, 68 * KIB);
    assert_string_equal(rig_drain(rig, "end"), "m/rejected");
}

static void test_a_commit_in_steps_acks_all_and_drops_each_duplicate_whole(void **state) {
    struct rig *rig = *state;
    rig->has_twin = false;
    rig_exchange(rig, "once", "fanout", "x-message-deduplication=true");
    rig_queue(rig, "in", NULL);
    rig_queue(rig, "left", NULL);
    rig_queue(rig, "right", NULL);
    rig_bind(rig, "once", "left", "");
    rig_bind(rig, "once", "right", "");
    SEND_EMPTY(BOB, TX_SELECT);
    rig_consume(rig, BOB, "in", MANY);
    PUBLISH(ALICE, .key = "in", .copies = MANY);
    SEND(BOB, SETTLE, .settle = MESSAGE(Settle, settle, .last = MANY, .multiple = true));
    PUBLISH(BOB, "once", "", "m", "x-deduplication-header=1", .copies = MANY / 2);
    SEND_EMPTY(BOB, TX_COMMIT);
    rig_advance_ms(rig, 0);
    assert_int_equal(rig->done.action, PB__COMMAND__ACTION_TX_COMMIT);
    assert_string_equal(rig_drain(rig, "left"), "m");
    assert_string_equal(rig_drain(rig, "right"), "m");
    assert_int_equal(broker_live_bytes(rig->broker), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        RIG_TEST(test_a_large_commit_takes_steps_and_is_answered_after_the_last),
        RIG_TEST(test_a_commit_under_way_outlives_its_node),
        RIG_TEST(test_a_commit_under_way_is_apart_from_the_next_transaction),
        RIG_TEST(test_a_sync_is_not_answered_before_a_commit_under_way),
        RIG_TEST(test_settling_in_runs_does_not_depend_on_where_chunks_end),
        RIG_TEST(test_a_get_passes_over_expired_messages),
        RIG_TEST(test_a_recover_earns_no_deliveries_beyond_an_entrys_share),
        RIG_TEST(test_one_ack_of_very_many_is_made_good_in_steps),
        RIG_TEST(test_a_history_of_deaths_stops_growing),
        RIG_TEST(test_a_commit_in_steps_acks_all_and_drops_each_duplicate_whole),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
