/* Field tables and message properties: what decodes must encode to the same bytes. */
#include "warren/amqp_properties.h"

static void read_every_way(struct amqp_value value) {
    amqp_value_integer(value, &(int64_t){0});
    amqp_value_real(value, &(double){0});
    amqp_value_boolean(value, &(bool){0});
    amqp_value_string(value, &(struct bytes){0});
}

static void check_table(struct bytes table) {
    struct buffer copy = {0};
    struct reader reader = reader_of(table);
    struct amqp_value previous = {.type = 'V'}, found;
    for (struct amqp_field field; amqp_table_next(&reader, &field); previous = field.value) {
        read_every_way(field.value);
        ASSERT(amqp_value_equal(field.value, previous) == amqp_value_equal(previous, field.value));
        if (reader.bytes_left == 0) ASSERT(amqp_table_find(table, field.name, &found));
        amqp_put_name(&copy, field.name);
        amqp_put_value(&copy, field.value);
    }
    ASSERT(bytes_start_with(table, buffer_bytes(&copy)));
    ASSERT(!amqp_table_is_valid(table) || copy.size == table.size);
    buffer_deinit(&copy);
}

static void check_properties(struct bytes encoded) {
    struct amqp_properties properties;
    if (!amqp_properties_decode(encoded, &properties)) return;
    struct buffer copy = {0};
    amqp_properties_encode(&copy, &properties);
    ASSERT(bytes_equal(buffer_bytes(&copy), encoded));
    buffer_deinit(&copy);
    amqp_expiration_parse(properties.expiration, &(uint64_t){0});
    check_table(properties.headers);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    check_table((struct bytes){data, size});
    check_properties((struct bytes){data, size});
    return 0;
}
