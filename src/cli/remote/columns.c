#include "remote/columns.h"

#include "terminal.h"

#define EXCERPT_BYTES 60

const char *field_text(const json_t *object, const char *name) {
    const char *text = json_string_value(json_object_get(object, name));
    return text != NULL ? text : "";
}

uint64_t field_number(const json_t *object, const char *name) {
    return (uint64_t)json_integer_value(json_object_get(object, name));
}

bool field_is_true(const json_t *object, const char *name) {
    return json_is_true(json_object_get(object, name));
}

static int add_dumped(const char *text, size_t size, void *to) {
    buffer_add(to, (struct bytes){(const uint8_t *)text, size});
    return 0;
}

static void write_member(struct buffer *to, const json_t *value) {
    if (json_is_string(value))
        add_dumped(json_string_value(value), json_string_length(value), to);
    else if (value != NULL && !json_is_null(value))
        json_dump_callback(value, add_dumped, to, JSON_COMPACT | JSON_ENCODE_ANY);
}

void value_write(struct buffer *to, const json_t *value) {
    const char *key, *separator = "";
    json_t *member;
    size_t i;
    json_array_foreach(value, i, member) {
        buffer_printf(to, "%s", i > 0 ? ", " : "");
        write_member(to, member);
    }
    json_object_foreach((json_t *)value, key, member) {
        buffer_printf(to, "%s%s=", separator, key);
        write_member(to, member);
        separator = " ";
    }
    if (json_is_boolean(value))
        buffer_printf(to, "%s", json_is_true(value) ? "yes" : "no");
    else if (!json_is_array(value) && !json_is_object(value))
        write_member(to, value);
}

static const json_t *find_field(const json_t *value, const char *field) {
    for (;; field++) {
        size_t size = strcspn(field, ".");
        value = json_object_getn(value, field, size);
        field += size;
        if (*field == '\0') return value;
    }
}

static void write_cell(struct buffer *to, const struct column *column, const json_t *row) {
    const json_t *value = find_field(row, column->field);
    uint64_t amount = json_number_value(value) > 0 ? (uint64_t)json_number_value(value) : 0;
    to->size = 0;
    if (!json_is_number(value) || column->format == AS_TEXT)
        value_write(to, value);
    else if (column->format == AS_SIZE)
        buffer_printf(to, "%s", size_text(amount).text);
    else if (column->format == AS_DURATION)
        buffer_printf(to, "%s", duration_text(amount).text);
    else
        buffer_printf(to, "%.0f", json_number_value(value));

    if (column->format != AS_EXCERPT || to->size <= EXCERPT_BYTES) return;
    to->size = EXCERPT_BYTES;
    while ((to->data[to->size] & 0xc0) == 0x80) to->size--; /* Not inside a character. */
    buffer_printf(to, "...");
}

static bool aligns_right(const struct column *column) {
    return column->format != AS_TEXT && column->format != AS_EXCERPT;
}

void columns_print_rows(const struct column *columns, const json_t *rows) {
    struct table table = {0};
    for (const struct column *column = columns; column->heading != NULL; column++) {
        table.column_count++;
        table_add(&table, bytes_of_text(column->heading), aligns_right(column));
    }
    struct buffer cell = {0};
    for (size_t i = 0; i < json_array_size(rows); i++)
        for (const struct column *column = columns; column->heading != NULL; column++) {
            write_cell(&cell, column, json_array_get(rows, i));
            table_add(&table, buffer_bytes(&cell), aligns_right(column));
        }
    buffer_deinit(&cell);
    table_print(&table);
}

void columns_print_record(const struct column *columns, const json_t *record) {
    struct table table = {.column_count = 2};
    struct buffer cell = {0};
    for (const struct column *column = columns; column->heading != NULL; column++) {
        write_cell(&cell, column, record);
        if (cell.size == 0) continue;
        table_add(&table, bytes_of_text(column->heading), false);
        table_add(&table, buffer_bytes(&cell), false);
    }
    buffer_deinit(&cell);
    table_print(&table);
}
