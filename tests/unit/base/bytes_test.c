#include "unit.h"
#include "warren/buffer.h"
#include "warren/entry.h"

TEST(test_reader_yields_nothing_from_the_first_overrun_on) {
    struct reader reader = reader_of(BYTES("\x01\x02\x05xy"));
    assert_int_equal(reader_uint(&reader, 2), 0x0102);
    assert_int_equal(reader_sized(&reader, 1).size, 0);
    assert_int_equal(reader_uint(&reader, 1), 0);
    assert_false(reader_is_done(&reader));
}

TEST(test_nearest_word_forgives_case_and_a_few_edits) {
    const char *const keys[] = {"x-max-length", "x-max-length-bytes", "x-expires"};
    assert_string_equal(bytes_nearest(BYTES("x-max-length-bytes "), keys, 3, 2), keys[1]);
    assert_string_equal(bytes_nearest(BYTES("X-Expire"), keys, 3, 2), keys[2]);
    assert_null(bytes_nearest(BYTES("x-colour"), keys, 3, 2));
}

TEST(test_message_survives_encoding_and_any_flipped_byte_is_noticed) {
    struct message sent = {.body_size = 4,
                           .exchange = BYTES("x"),
                           .routing_key = BYTES("key"),
                           .properties = BYTES("\0\0"),
                           .body = BYTES("body")},
                   got;
    struct buffer blob = {0};
    message_encode(buffer_extend(&blob, message_blob_size(&sent)), &sent);
    assert_true(blob_is_intact(buffer_bytes(&blob)));
    assert_true(message_decode(buffer_bytes(&blob), &got));
    assert_bytes_equal(got.routing_key, sent.routing_key);
    assert_bytes_equal(got.body, sent.body);
    for (size_t i = 0; i < blob.size; i++) {
        blob.data[i] ^= 1;
        assert_false(blob_is_intact(buffer_bytes(&blob)));
        blob.data[i] ^= 1;
    }
    buffer_deinit(&blob);
}

TEST(test_arena_keeps_small_and_huge_allocations_apart) {
    struct arena arena = {0};
    struct bytes small = arena_copy(&arena, BYTES("small"));
    memset(arena_alloc(&arena, MIB), 'x', MIB);
    assert_bytes_equal(small, BYTES("small"));
    arena_reset(&arena);
    assert_bytes_equal(arena_copy(&arena, BYTES("again")), BYTES("again"));
    arena_deinit(&arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_reader_yields_nothing_from_the_first_overrun_on),
        cmocka_unit_test(test_nearest_word_forgives_case_and_a_few_edits),
        cmocka_unit_test(test_message_survives_encoding_and_any_flipped_byte_is_noticed),
        cmocka_unit_test(test_arena_keeps_small_and_huge_allocations_apart),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
