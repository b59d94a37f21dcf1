#include "unit.h"
#include "warren/amqp_properties.h"

static struct amqp_value value(uint8_t type, struct bytes content) {
    return (struct amqp_value){type, content};
}

static int64_t integer_of(uint8_t type, struct bytes content) {
    int64_t integer = 0;
    assert_true(amqp_value_integer(value(type, content), &integer));
    return integer;
}

TEST(test_integers_keep_their_sign_at_every_width) {
    assert_int_equal(integer_of('b', BYTES("\xff")), -1);
    assert_int_equal(integer_of('B', BYTES("\xff")), 255);
    assert_int_equal(integer_of('s', BYTES("\x80\x00")), -32768);
    assert_int_equal(integer_of('u', BYTES("\x80\x00")), 32768);
    assert_int_equal(integer_of('I', BYTES("\xff\xff\xff\xfe")), -2);
    assert_int_equal(integer_of('i', BYTES("\xff\xff\xff\xfe")), 4294967294);
    assert_int_equal(integer_of('l', BYTES("\x80\0\0\0\0\0\0\0")), INT64_MIN);
}

TEST(test_values_are_equal_by_meaning) {
    assert_true(amqp_value_equal(value('b', BYTES("\x07")), value('I', BYTES("\0\0\0\x07"))));
    assert_true(amqp_value_equal(value('A', BYTES("b\x07")), value('A', BYTES("s\0\x07"))));
    assert_true(amqp_value_equal(value('f', BYTES("\x3f\xc0\0\0")),
                                 value('d', BYTES("\x3f\xf8\0\0\0\0\0\0"))));
    assert_false(amqp_value_equal(value('A', BYTES("b\x07")), value('A', BYTES("b\x07V"))));
    assert_false(amqp_value_equal(value('b', BYTES("\x01")), value('t', BYTES("\x01"))));
    assert_false(amqp_value_equal(value('F', BYTES("\x01xV")), value('F', BYTES("\x01yV"))));
}

TEST(test_written_table_reads_back_and_is_invalid_when_cut_inside_a_field) {
    struct buffer table = {0};
    amqp_put_name(&table, BYTES("list"));
    size_t list = amqp_put_begin(&table, 'A');
    amqp_put_string(&table, BYTES("first"));
    amqp_put_real(&table, 2.5);
    amqp_put_end(&table, list);
    assert_true(amqp_table_is_valid(buffer_bytes(&table)));
    for (size_t size = 1; size < table.size; size++)
        assert_false(amqp_table_is_valid((struct bytes){table.data, size}));

    struct amqp_value found, item;
    assert_false(amqp_table_find(buffer_bytes(&table), BYTES("lis"), &found));
    assert_true(amqp_table_find(buffer_bytes(&table), BYTES("list"), &found));
    struct reader items = reader_of(found.content);
    double real = 0;
    assert_true(amqp_array_next(&items, &item));
    assert_bytes_equal(item.content, BYTES("first"));
    assert_true(amqp_array_next(&items, &item) && amqp_value_real(item, &real) && real == 2.5);
    assert_false(amqp_array_next(&items, &item));
    buffer_deinit(&table);
}

static bool nesting_is_valid(size_t depth) {
    struct buffer table = {0};
    size_t begun[AMQP_TABLE_DEPTH_MAX + 1];
    for (size_t i = 1; i < depth; i++) {
        amqp_put_name(&table, BYTES("inner"));
        begun[i] = amqp_put_begin(&table, 'F');
    }
    for (size_t i = 1; i < depth; i++) amqp_put_end(&table, begun[i]);
    bool is_valid = amqp_table_is_valid(buffer_bytes(&table));
    buffer_deinit(&table);
    return is_valid;
}

TEST(test_nesting_is_limited) {
    assert_true(nesting_is_valid(AMQP_TABLE_DEPTH_MAX));
    assert_false(nesting_is_valid(AMQP_TABLE_DEPTH_MAX + 1));
}

TEST(test_properties_survive_decoding_byte_for_byte) {
    struct bytes wire = BYTES("\xff\xfc\1a\1b\0\0\0\3\1kV\2\5\1c\1d\1e\1f\0\0\0\0\0\0\0\x09"
                              "\1g\1h\1i\1j");
    struct amqp_properties properties;
    assert_true(amqp_properties_decode(wire, &properties));
    assert_int_equal(properties.priority, 5);
    assert_int_equal(properties.timestamp, 9);
    assert_bytes_equal(properties.reply_to, BYTES("d"));
    assert_bytes_equal(properties.user_id, BYTES("h"));
    struct buffer encoded = {0};
    amqp_properties_encode(&encoded, &properties);
    assert_bytes_equal(buffer_bytes(&encoded), wire);
    for (wire.size--; wire.size > 0; wire.size--)
        assert_false(amqp_properties_decode(wire, &properties));
    buffer_deinit(&encoded);
}

TEST(test_expiration_is_a_whole_number_of_at_most_ten_years) {
    uint64_t ttl_ms = 0;
    assert_true(amqp_expiration_parse(BYTES("315360000000"), &ttl_ms));
    assert_int_equal(ttl_ms, 315360000000);
    const char *const refused[] = {"", "+", "-1", "1.5", " 1", "315360000001"};
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        assert_false(amqp_expiration_parse(bytes_of_text(refused[i]), &ttl_ms));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_integers_keep_their_sign_at_every_width),
        cmocka_unit_test(test_values_are_equal_by_meaning),
        cmocka_unit_test(test_written_table_reads_back_and_is_invalid_when_cut_inside_a_field),
        cmocka_unit_test(test_nesting_is_limited),
        cmocka_unit_test(test_properties_survive_decoding_byte_for_byte),
        cmocka_unit_test(test_expiration_is_a_whole_number_of_at_most_ten_years),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
