#include "warren/amqp_table.h"

static bool value_read(struct reader *reader, struct amqp_value *value) {
    value->type = (uint8_t)reader_uint(reader, 1);
    size_t size = 0;
    switch (value->type) {
    case 'V': break;
    case 't':
    case 'b':
    case 'B': size = 1; break;
    case 's':
    case 'u': size = 2; break;
    case 'I':
    case 'i':
    case 'f': size = 4; break;
    case 'D': size = 5; break;
    case 'l':
    case 'L':
    case 'd':
    case 'T': size = 8; break;
    case 'S':
    case 'x':
    case 'A':
    case 'F': size = reader_uint(reader, 4); break;
    default: reader->failed = true;
    }
    value->content = reader_bytes(reader, size);
    return !reader->failed;
}

const char *amqp_value_type_name(struct amqp_value value) {
    static const char *const names[UINT8_MAX + 1] = {
        ['V'] = "void",    ['t'] = "bool",          ['b'] = "byte",      ['B'] = "unsignedbyte",
        ['s'] = "short",   ['u'] = "unsignedshort", ['I'] = "signedint", ['i'] = "unsignedint",
        ['l'] = "long",    ['L'] = "long",          ['f'] = "float",     ['d'] = "double",
        ['D'] = "decimal", ['T'] = "timestamp",     ['S'] = "longstr",   ['x'] = "binary",
        ['A'] = "array",   ['F'] = "table"};
    return names[value.type] != NULL ? names[value.type] : "unknown";
}

bool amqp_array_next(struct reader *array, struct amqp_value *value) {
    return array->bytes_left > 0 && value_read(array, value);
}

bool amqp_table_next(struct reader *table, struct amqp_field *field) {
    if (table->bytes_left == 0) return false;
    field->name = reader_sized(table, 1);
    return value_read(table, &field->value);
}

bool amqp_table_find(struct bytes table, struct bytes name, struct amqp_value *value) {
    struct reader reader = reader_of(table);
    for (struct amqp_field field; amqp_table_next(&reader, &field);) {
        if (!bytes_equal(field.name, name)) continue;
        *value = field.value;
        return true;
    }
    return false;
}

struct bytes amqp_table_content(struct bytes table, struct bytes name, uint8_t type) {
    struct amqp_value value;
    return amqp_table_find(table, name, &value) && value.type == type ? value.content
                                                                      : (struct bytes){0};
}

static int compare_fields(const void *a, const void *b) {
    const struct amqp_field *first = a, *second = b;
    int order = bytes_compare(first->name, second->name);
    if (order != 0) return order;
    return (first->name.data > second->name.data) - (first->name.data < second->name.data);
}

void amqp_table_sort(struct bytes table, struct amqp_sorted_table *sorted) {
    struct reader reader = reader_of(table);
    sorted->count = 0;
    for (struct amqp_field field; amqp_table_next(&reader, &field);) {
        sorted->fields =
            memory_grow(sorted->fields, &sorted->capacity, sorted->count + 1, sizeof field);
        sorted->fields[sorted->count++] = field;
    }
    if (sorted->count > 1)
        qsort(sorted->fields, sorted->count, sizeof *sorted->fields, compare_fields);
}

bool amqp_sorted_table_find(const struct amqp_sorted_table *sorted, struct bytes name,
                            struct amqp_value *value) {
    size_t low = 0;
    for (size_t high = sorted->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (bytes_compare(sorted->fields[middle].name, name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    if (low == sorted->count || !bytes_equal(sorted->fields[low].name, name)) return false;
    *value = sorted->fields[low].value;
    return true;
}

static bool is_container(struct amqp_value value) {
    return value.type == 'F' || value.type == 'A';
}

/* Reads the next item of a table ('F') or an array, whose items have empty names. */
static bool item_next(uint8_t type, struct reader *items, struct amqp_field *item) {
    item->name = (struct bytes){0};
    return type == 'F' ? amqp_table_next(items, item) : amqp_array_next(items, &item->value);
}

static bool container_is_valid(struct amqp_value container, unsigned depth) {
    if (depth > AMQP_TABLE_DEPTH_MAX) return false;
    struct reader items = reader_of(container.content);
    for (struct amqp_field item; item_next(container.type, &items, &item);)
        if (is_container(item.value) && !container_is_valid(item.value, depth + 1)) return false;
    return reader_is_done(&items);
}

bool amqp_table_is_valid(struct bytes table) {
    return container_is_valid((struct amqp_value){'F', table}, 1);
}

bool amqp_value_integer(struct amqp_value value, int64_t *integer) {
    bool is_unsigned = value.type == 'B' || value.type == 'u' || value.type == 'i';
    bool is_signed = value.type == 'b' || value.type == 's' || value.type == 'I' ||
                     value.type == 'l' || value.type == 'L';
    if (!(is_signed || is_unsigned) || value.content.size == 0 || value.content.size > 8)
        return false;
    uint64_t bits = uint_load(value.content.data, value.content.size);
    uint64_t sign = is_signed ? (uint64_t)1 << (8 * value.content.size - 1) : 0;
    *integer = (int64_t)((bits ^ sign) - sign);
    return true;
}

bool amqp_value_real(struct amqp_value value, double *real) {
    if (value.type == 'f' && value.content.size == sizeof(float)) {
        float single;
        memcpy(&single, &(uint32_t){(uint32_t)uint_load(value.content.data, 4)}, sizeof single);
        *real = single;
        return true;
    }
    if (value.type != 'd' || value.content.size != sizeof(double)) return false;
    memcpy(real, &(uint64_t){uint_load(value.content.data, 8)}, sizeof *real);
    return true;
}

bool amqp_value_boolean(struct amqp_value value, bool *boolean) {
    if (value.type != 't' || value.content.size != 1) return false;
    *boolean = value.content.data[0] != 0;
    return true;
}

bool amqp_value_string(struct amqp_value value, struct bytes *string) {
    if (value.type != 'S' && value.type != 'x') return false;
    *string = value.content;
    return true;
}

static bool values_equal(struct amqp_value a, struct amqp_value b, unsigned depth);

static bool containers_equal(struct amqp_value a, struct amqp_value b, unsigned depth) {
    struct reader a_items = reader_of(a.content), b_items = reader_of(b.content);
    for (struct amqp_field a_item, b_item; item_next(a.type, &a_items, &a_item);)
        if (!item_next(b.type, &b_items, &b_item) || !bytes_equal(a_item.name, b_item.name) ||
            !values_equal(a_item.value, b_item.value, depth + 1))
            return false;
    return reader_is_done(&a_items) && reader_is_done(&b_items);
}

static bool values_equal(struct amqp_value a, struct amqp_value b, unsigned depth) {
    if (a.type == b.type && bytes_equal(a.content, b.content)) return true;
    int64_t integers[2];
    if (amqp_value_integer(a, &integers[0]) && amqp_value_integer(b, &integers[1]))
        return integers[0] == integers[1];
    double reals[2];
    if (amqp_value_real(a, &reals[0]) && amqp_value_real(b, &reals[1])) return reals[0] == reals[1];
    bool booleans[2];
    if (amqp_value_boolean(a, &booleans[0]) && amqp_value_boolean(b, &booleans[1]))
        return booleans[0] == booleans[1];
    struct bytes strings[2];
    if (amqp_value_string(a, &strings[0]) && amqp_value_string(b, &strings[1]))
        return bytes_equal(strings[0], strings[1]);
    return a.type == b.type && is_container(a) && depth <= AMQP_TABLE_DEPTH_MAX &&
           containers_equal(a, b, depth);
}

bool amqp_value_equal(struct amqp_value a, struct amqp_value b) {
    return values_equal(a, b, 1);
}

void amqp_put_name(struct buffer *to, struct bytes name) {
    name.size = min_u64(name.size, UINT8_MAX);
    buffer_add_sized(to, name, 1);
}

void amqp_put_value(struct buffer *to, struct amqp_value value) {
    buffer_add_uint(to, value.type, 1);
    if (is_container(value) || value.type == 'S' || value.type == 'x')
        buffer_add_uint(to, value.content.size, 4);
    buffer_add(to, value.content);
}

static void put_fixed(struct buffer *to, uint8_t type, uint64_t bits, size_t width_bytes) {
    buffer_add_uint(to, type, 1);
    buffer_add_uint(to, bits, width_bytes);
}

void amqp_put_string(struct buffer *to, struct bytes string) {
    amqp_put_value(to, (struct amqp_value){'S', string});
}

void amqp_put_integer(struct buffer *to, int64_t integer) {
    put_fixed(to, 'l', (uint64_t)integer, 8);
}

void amqp_put_real(struct buffer *to, double real) {
    uint64_t bits;
    memcpy(&bits, &real, sizeof bits);
    put_fixed(to, 'd', bits, 8);
}

void amqp_put_boolean(struct buffer *to, bool boolean) {
    put_fixed(to, 't', boolean, 1);
}

void amqp_put_timestamp(struct buffer *to, uint64_t seconds) {
    put_fixed(to, 'T', seconds, 8);
}

void amqp_put_field(struct buffer *to, struct amqp_field field) {
    amqp_put_name(to, field.name);
    amqp_put_value(to, field.value);
}

void amqp_put_text_field(struct buffer *to, const char *name, struct bytes text) {
    amqp_put_field(to, (struct amqp_field){bytes_of_text(name), {'S', text}});
}

size_t amqp_put_begin(struct buffer *to, uint8_t type) {
    put_fixed(to, type, 0, 4);
    return to->size;
}

void amqp_put_end(struct buffer *to, size_t begun) {
    uint_store(to->data + begun - 4, to->size - begun, 4);
}
