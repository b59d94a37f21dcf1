#include "unit.h"
#include "warren/amqp_method.h"

static struct bytes payload_of(const struct buffer *written) {
    struct bytes input = buffer_bytes(written);
    struct amqp_frame frame = {0};
    assert_int_equal(amqp_frame_read(&input, AMQP_FRAME_MAX_LEAST, &frame), AMQP_FRAME_WHOLE);
    return frame.payload;
}

TEST(test_method_has_the_layout_of_the_specification) {
    struct buffer written = {0};
    struct amqp_method method = {AMQP_QUEUE_DECLARE, .queue = BYTES("q"), .durable = true,
                                 .no_wait = true, .arguments = BYTES("\1kV")};
    amqp_write_method(&written, 3, &method);
    assert_bytes_equal(buffer_bytes(&written),
                       BYTES("\1\0\3\0\0\0\x10\0\x32\0\x0a\0\0\1q\x12\0\0\0\3\1kV\xce"));
    struct bytes payload = payload_of(&written);
    assert_true(amqp_method_decode(payload, &method));
    assert_true(method.durable && method.no_wait && !method.passive && !method.exclusive);
    assert_bytes_equal(method.arguments, BYTES("\1kV"));
    while (payload.size-- > 0) assert_false(amqp_method_decode(payload, &method));
    buffer_deinit(&written);
}

TEST(test_every_method_is_found_and_reads_back) {
    size_t count = 0;
    for (uint32_t class = 0; class < 100; class ++) {
        for (uint32_t id = class << 16; id < (class << 16) + 200; id++) {
            if (amqp_method_name(id) == NULL) continue;
            struct buffer written = {0};
            struct amqp_method method = {id, .queue = BYTES("q"), .text = BYTES("why")};
            amqp_write_method(&written, 1, &method);
            assert_true(amqp_method_decode(payload_of(&written), &method));
            buffer_deinit(&written);
            count++;
        }
    }
    assert_int_equal(count, 66);
}

TEST(test_direct_coders_agree_with_the_table) {
    struct buffer direct = {0}, general = {0};
    struct bytes tag = BYTES("tag"), exchange = BYTES("logs"), key = BYTES("a.b");
    amqp_write_deliver(&direct, 1, &(struct amqp_deliver){tag, exchange, key, 1ULL << 40, true});
    amqp_write_publish(&direct, 1, &(struct amqp_publish){exchange, key, .immediate = true});
    amqp_write_ack(&direct, 1, (struct amqp_ack){1ULL << 40, true});
    struct amqp_method method = {.consumer_tag = tag,
                                 .exchange = exchange,
                                 .routing_key = key,
                                 .delivery_tag = 1ULL << 40,
                                 .redelivered = true,
                                 .immediate = true,
                                 .multiple = true};
    const uint32_t ids[] = {AMQP_BASIC_DELIVER, AMQP_BASIC_PUBLISH, AMQP_BASIC_ACK};
    for (size_t i = 0; i < COUNT_OF(ids); i++) {
        method.id = ids[i];
        amqp_write_method(&general, 1, &method);
    }
    assert_bytes_equal(buffer_bytes(&direct), buffer_bytes(&general));
    struct amqp_deliver deliver;
    assert_true(amqp_decode_deliver(payload_of(&general), &deliver));
    assert_int_equal(deliver.delivery_tag, 1ULL << 40);
    assert_bytes_equal(deliver.routing_key, key);
    buffer_deinit(&direct);
    buffer_deinit(&general);
}

static enum amqp_frame_status status_of(struct bytes input) {
    struct amqp_frame frame;
    return amqp_frame_read(&input, 16, &frame);
}

TEST(test_bad_frames_are_told_from_unfinished_ones) {
    assert_int_equal(status_of(BYTES("\3\0\1\0\0\0\1x\xce")), AMQP_FRAME_WHOLE);
    assert_int_equal(status_of(BYTES("\3\0\1\0\0\0\x08")), AMQP_FRAME_PARTIAL);
    assert_int_equal(status_of(BYTES("\3\0\1\0\0\0\x09")), AMQP_FRAME_TOO_LARGE);
    assert_int_equal(status_of(BYTES("\3\0\1\0\0\0\1xy")), AMQP_FRAME_BAD_END);
}

TEST(test_body_is_cut_to_the_frame_size) {
    struct buffer written = {0};
    amqp_write_body(&written, 1, BYTES("xyz"), 10);
    assert_bytes_equal(buffer_bytes(&written), BYTES("\3\0\1\0\0\0\2xy\xce\3\0\1\0\0\0\1z\xce"));
    buffer_deinit(&written);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_method_has_the_layout_of_the_specification),
        cmocka_unit_test(test_every_method_is_found_and_reads_back),
        cmocka_unit_test(test_direct_coders_agree_with_the_table),
        cmocka_unit_test(test_bad_frames_are_told_from_unfinished_ones),
        cmocka_unit_test(test_body_is_cut_to_the_frame_size),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
