#include "rig.h"

#define TO_DEAD " x-dead-letter-exchange= x-dead-letter-routing-key=dead"

static void test_confirms_are_coalesced_and_a_full_queue_nacks(void **state) {
    struct rig *rig = *state;
    rig_queue(rig, "q", "x-max-length=3 x-overflow=reject-publish");
    SEND_EMPTY(BOB, CONFIRM_SELECT);
    PUBLISH(BOB, .key = "q", .body = "m", .copies = 5);
    PUBLISH(BOB, .key = "nowhere", .body = "lost", .flags = MESSAGE_MANDATORY, .copies = 2);
    assert_seen(BOB, "ack:1-3 nack:4-5 return:lost ack:6-6 return:lost ack:7-7");
}

static void test_a_repeated_batch_and_one_after_a_gap_do_nothing(void **state) {
    struct rig *rig = *state;
    rig_queue(rig, "q", NULL);
    rig_put(rig, "q", "a");
    rig->batch--;
    rig_put(rig, "q", "b");
    rig->batch++;
    rig_put(rig, "q", "c");
    rig->batch -= 2;
    assert_string_equal(rig_drain(rig, "q"), "a");
}

static void test_a_lost_nodes_messages_return_in_order(void **state) {
    struct rig *rig = *state;
    rig_queue(rig, "q", NULL);
    rig_consume(rig, ALICE, "q", 2);
    rig_consume(rig, BOB, "q", 2);
    rig_put(rig, "q", "abcde");
    assert_seen(ALICE, "a c");
    assert_seen(BOB, "b d");
    rig_new_lease(rig);
    assert_string_equal(rig_drain(rig, "q"), "a* b* c* d* e");
    assert_int_equal(broker_live_bytes(rig->broker), 0);
}

static void test_global_prefetch_is_shared_fairly_between_queues(void **state) {
    struct rig *rig = *state;
    rig_queue(rig, "one", NULL);
    rig_queue(rig, "two", NULL);
    rig_put(rig, "one", "abc");
    rig_put(rig, "two", "xyz");
    SEND(BOB, QOS, .qos = MESSAGE(Qos, qos, .prefetch_count = 1, .global = true));
    SEND(BOB, CONSUME, .consume = MESSAGE(Consume, consume, text_field("one"), text_field("1")));
    SEND(BOB, CONSUME, .consume = MESSAGE(Consume, consume, text_field("two"), text_field("2")));
    for (uint64_t tag = 1; tag <= 5; tag++) rig_settle(rig, BOB, PB__OUTCOME__ACK, tag);
    assert_seen(BOB, "a b x c y z");
}

static void test_a_prefetch_for_each_consumer_lifts_the_global_one(void **state) {
    struct rig *rig = *state;
    rig_queue(rig, "q", NULL);
    rig_consume(rig, BOB, "q", 3);
    SEND(BOB, QOS, .qos = MESSAGE(Qos, qos, .prefetch_count = 1, .global = true));
    rig_put(rig, "q", "abcd");
    assert_seen(BOB, "a");
    SEND(BOB, QOS, .qos = MESSAGE(Qos, qos, .prefetch_count = 3));
    assert_seen(BOB, "b c");
}

static void test_a_delete_is_answered_before_its_consumers_are_cancelled(void **state) {
    struct rig *rig = *state;
    rig_queue(rig, "q", NULL);
    rig_consume(rig, BOB, "q", 1);
    SEND(BOB, QUEUE_DELETE, .queue_delete = MESSAGE(QueueDelete, queue_delete, text_field("q")));
    assert_seen(BOB, "cancel:q");
    assert_int_equal(rig->done.action, PB__COMMAND__ACTION_QUEUE_DELETE);
    assert_int_equal(rig->last_kind, EFFECT_CANCEL);
    SEND(BOB, QUEUE_DELETE, .queue_delete = MESSAGE(QueueDelete, queue_delete, text_field("q")));
    assert_int_equal(rig->last_kind, EFFECT_DONE);
}

static void test_a_consumer_without_prefetch_gets_no_further_than_its_socket(void **state) {
    struct rig *rig = *state;
    rig_queue(rig, "q", NULL);
    rig_consume(rig, BOB, "q", 0);
    PUBLISH(ALICE, .key = "q", .copies = 10000);
    assert_int_equal(rig_view(rig, "q").messages_unacked, 4096);
    SEND(BOB, WRITTEN, .written = MESSAGE(Written, written, .delivery_tag = 100));
    rig_settle(rig, BOB, PB__OUTCOME__ACK, 50);
    assert_int_equal(rig_view(rig, "q").messages_unacked, 4195);
}

static void test_a_single_active_consumer_hands_over_its_messages(void **state) {
    struct rig *rig = *state;
    rig_queue(rig, "q", "x-single-active-consumer=true");
    rig_consume(rig, BOB, "q", 1);
    rig_consume(rig, CAROL, "q", 0);
    rig_put(rig, "q", "ab");
    assert_seen(CAROL, "");
    SEND(BOB, CHANNEL_CLOSE, .channel_close = MESSAGE(ChannelClose, channel_close, ));
    assert_seen(CAROL, "a* b");
}

static void test_an_unacked_message_times_its_channel_out(void **state) {
    struct rig *rig = *state;
    rig_queue(rig, "q", "x-consumer-timeout=1000");
    rig_consume(rig, BOB, "q", 1);
    rig_put(rig, "q", "a");
    rig_advance_ms(rig, 1000);
    assert_seen(BOB, "a");
    rig_advance_ms(rig, 1);
    assert_seen(BOB, "406");
    assert_string_equal(rig_drain(rig, "q"), "a*");
}

static void test_retries_wait_longer_each_time_up_to_the_maximum(void **state) {
    struct rig *rig = *state;
    static const uint64_t waits_ms[] = {100, 200, 250};
    rig_queue(rig, "q", "x-delayed-retry-type=all x-delayed-retry-min=100 x-delayed-retry-max=250");
    rig_consume(rig, BOB, "q", 1);
    rig_put(rig, "q", "a");
    assert_seen(BOB, "a");
    for (size_t i = 0; i < COUNT_OF(waits_ms); i++) {
        rig_settle(rig, BOB, PB__OUTCOME__REQUEUE, i + 1);
        rig_advance_ms(rig, waits_ms[i]);
        assert_seen(BOB, "");
        rig_advance_ms(rig, 1);
        assert_seen(BOB, "a*");
    }
}

static void test_delayed_messages_come_in_due_order_and_never_early(void **state) {
    struct rig *rig = *state;
    rig_exchange(rig, "later", "x-delayed-message", "x-delayed-type=direct");
    rig_queue(rig, "q", NULL);
    rig_bind(rig, "later", "q", "k");
    PUBLISH(ALICE, "later", "k", "slow", "x-delay=500");
    PUBLISH(ALICE, "later", "k", "quick", "x-delay=100");
    PUBLISH(ALICE, "later", "other", "stray", "x-delay=100", .flags = MESSAGE_MANDATORY);
    assert_seen(ALICE, "return:stray");
    rig_advance_ms(rig, 100);
    assert_string_equal(rig_drain(rig, "q"), "");
    rig_advance_ms(rig, 401);
    assert_string_equal(rig_drain(rig, "q"), "quick slow");
}

static void test_mass_expiry_takes_many_entries_and_loses_nothing(void **state) {
    struct rig *rig = *state;
    rig->has_twin = false;
    rig_queue(rig, "dead", NULL);
    rig_queue(rig, "q", "x-message-ttl=10" TO_DEAD);
    PUBLISH(ALICE, .key = "q", .copies = 30000);
    rig->now_ms += 11;
    rig_apply(rig, NULL, BYTES(""));
    assert_in_range(rig_view(rig, "q").messages_ready, 20000, 29999);
    rig_advance_ms(rig, 0);
    assert_int_equal(rig_view(rig, "dead").messages_ready, 30000);
}

static void test_a_large_message_outlives_its_queue_as_a_dead_letter(void **state) {
    struct rig *rig = *state;
    uint8_t chunk[BLOB_HEAD_BYTES + 3] = "--------big";
    blob_seal(chunk, sizeof chunk);
    rig_queue(rig, "dead", NULL);
    rig_queue(rig, "purged", NULL);
    rig_queue(rig, "q", "x-max-length=0" TO_DEAD);
    rig_bind(rig, "amq.fanout", "q", "");
    rig_bind(rig, "amq.fanout", "purged", "");
    for (int i = 0; i < 2; i++)
        rig_apply(
            rig,
            COMMAND(ALICE, STAGE, .stage = MESSAGE(Stage, stage, .position = ENTRY_HEAD_BYTES)),
            (struct bytes){chunk, sizeof chunk});
    PUBLISH(ALICE, "amq.fanout", .flags = MESSAGE_STAGED, .staged_bytes = 6);
    SEND(ALICE, QUEUE_DELETE,
         .queue_delete = MESSAGE(QueueDelete, queue_delete, .name = text_field("q")));
    SEND(ALICE, QUEUE_PURGE,
         .queue_purge = MESSAGE(QueuePurge, queue_purge, .name = text_field("purged")));
    assert_string_equal(rig_drain(rig, "dead"), "bigbig/maxlen");
    assert_int_equal(broker_live_bytes(rig->broker), 0);
}

static void test_a_duplicate_is_dropped_until_the_cache_forgets_it(void **state) {
    struct rig *rig = *state;
    rig_queue(rig, "q", "x-message-deduplication=true x-cache-size=2 x-cache-ttl=100");
    PUBLISH(ALICE, "", "q", "a", "x-deduplication-header=1");
    PUBLISH(ALICE, "", "q", "repeat", "x-deduplication-header=1");
    PUBLISH(ALICE, "", "q", "b", "x-deduplication-header=2");
    PUBLISH(ALICE, "", "q", "c", "x-deduplication-header=3");
    PUBLISH(ALICE, "", "q", "evicted", "x-deduplication-header=1");
    rig_advance_ms(rig, 101);
    PUBLISH(ALICE, "", "q", "aged", "x-deduplication-header=3");
    assert_string_equal(rig_drain(rig, "q"), "a b c evicted aged");
}

static void test_a_refused_commit_neither_acks_nor_publishes(void **state) {
    struct rig *rig = *state;
    rig_queue(rig, "in", NULL);
    rig_queue(rig, "out", "x-max-length=1 x-overflow=reject-publish");
    rig_put(rig, "in", "a");
    SEND_EMPTY(BOB, TX_SELECT);
    rig_consume(rig, BOB, "in", 1);
    rig_settle(rig, BOB, PB__OUTCOME__ACK, 1);
    PUBLISH(BOB, .key = "out", .body = "x", .copies = 2);
    SEND_EMPTY(BOB, TX_COMMIT);
    assert_seen(BOB, "a 406");
    assert_string_equal(rig_drain(rig, "in"), "a*");
    assert_string_equal(rig_drain(rig, "out"), "");
}

static void test_a_cycle_of_expiries_is_cut_counted_and_logged(void **state) {
    struct rig *rig = *state;
    rig_queue(rig, "q", "x-message-ttl=1 x-dead-letter-exchange=");
    rig_put(rig, "q", "a");
    rig_advance_ms(rig, 2);
    assert_int_equal(rig_view(rig, "q").counters->of[COUNT_DROP_DEAD_LETTER_CYCLE], 1);
    assert_bytes_equal(buffer_bytes(&rig->warnings),
                       BYTES("dropped a dead letter from queue 'q', as exchange '' in vhost '/' "
                             "would send it round in a cycle"));
}

static void test_a_mistyped_argument_is_named(void **state) {
    struct rig *rig = *state;
    rig_queue(rig, "q", "x-max-lenght=1 x-ha-policy=all x-queue-mode=lazy");
    assert_bytes_equal(buffer_bytes(&rig->warnings),
                       BYTES("queue 'q' in vhost '/': the argument 'x-max-lenght' has no effect; "
                             "did you mean 'x-max-length'?"));
}

static void test_a_cut_or_newer_image_is_refused(void **state) {
    struct rig *rig = *state;
    struct problem problem;
    rig_queue(rig, "q", NULL);
    rig_consume(rig, BOB, "q", 1);
    rig_put(rig, "q", "ab");
    struct buffer image = rig_image(rig->broker);
    for (size_t size = 4; size < image.size; size++) {
        uint_store(image.data, size - 4, 4);
        assert_null(rig_load((struct bytes){image.data, size}, &problem));
    }
    image.data[4] = 9;
    assert_null(rig_load(buffer_bytes(&image), &problem));
    assert_non_null(strstr(problem.text, "version 9"));
    buffer_deinit(&image);
}

static void test_a_dead_letter_that_returns_after_a_delay_is_no_duplicate(void **state) {
    struct rig *rig = *state;
    rig_exchange(rig, "later", "x-delayed-message", "x-delayed-type=fanout");
    rig_queue(rig, "q", "x-message-deduplication=true x-dead-letter-exchange=later");
    rig_bind(rig, "later", "q", "");
    rig_consume(rig, BOB, "q", 1);
    PUBLISH(ALICE, "", "q", "a", "x-deduplication-header=1 x-delay=10");
    rig_settle(rig, BOB, PB__OUTCOME__REJECT, 1);
    PUBLISH(ALICE, "later", "", "repeat", "x-deduplication-header=1 x-delay=10");
    rig_advance_ms(rig, 0);
    rig_advance_ms(rig, 11);
    assert_seen(BOB, "a a/rejected");
    assert_int_equal(rig_view(rig, "q").messages_ready, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        RIG_TEST(test_confirms_are_coalesced_and_a_full_queue_nacks),
        RIG_TEST(test_a_repeated_batch_and_one_after_a_gap_do_nothing),
        RIG_TEST(test_a_lost_nodes_messages_return_in_order),
        RIG_TEST(test_global_prefetch_is_shared_fairly_between_queues),
        RIG_TEST(test_a_prefetch_for_each_consumer_lifts_the_global_one),
        RIG_TEST(test_a_delete_is_answered_before_its_consumers_are_cancelled),
        RIG_TEST(test_a_consumer_without_prefetch_gets_no_further_than_its_socket),
        RIG_TEST(test_a_single_active_consumer_hands_over_its_messages),
        RIG_TEST(test_an_unacked_message_times_its_channel_out),
        RIG_TEST(test_retries_wait_longer_each_time_up_to_the_maximum),
        RIG_TEST(test_delayed_messages_come_in_due_order_and_never_early),
        RIG_TEST(test_mass_expiry_takes_many_entries_and_loses_nothing),
        RIG_TEST(test_a_large_message_outlives_its_queue_as_a_dead_letter),
        RIG_TEST(test_a_duplicate_is_dropped_until_the_cache_forgets_it),
        RIG_TEST(test_a_refused_commit_neither_acks_nor_publishes),
        RIG_TEST(test_a_cycle_of_expiries_is_cut_counted_and_logged),
        RIG_TEST(test_a_mistyped_argument_is_named),
        RIG_TEST(test_a_cut_or_newer_image_is_refused),
        RIG_TEST(test_a_dead_letter_that_returns_after_a_delay_is_no_duplicate),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
