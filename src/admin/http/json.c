#include "http/json.h"

#include "warren/base64.h"

#include <errno.h>
#include <math.h>

/* At least as many as there are. Parsed, a value of three bytes can take a hundred times that. */
static size_t count_values(struct bytes text) {
    size_t count = 0;
    bool is_in_string = false;
    for (size_t i = 0; i < text.size; i++) {
        uint8_t byte = text.data[i];
        if (byte == '\\')
            i++;
        else if (byte == '"')
            is_in_string = !is_in_string;
        else if (!is_in_string)
            count += byte == ',' || byte == '[' || byte == '{';
    }
    return count;
}

json_t *json_parse_object(struct bytes text, size_t values_max, struct problem *problem) {
    if (bytes_start_with(text, BYTES("\xff\xfe")) || bytes_start_with(text, BYTES("\xfe\xff"))) {
        problem_set(problem, "the text is UTF-16; save it as UTF-8");
        return NULL;
    }
    if (bytes_start_with(text, BYTES("\xef\xbb\xbf")))
        text = (struct bytes){text.data + 3, text.size - 3};
    if (count_values(text) > values_max) {
        problem_set(problem, "it has more than %zu values", values_max);
        return NULL;
    }
    json_error_t error;
    json_t *json = json_loadb(text.size > 0 ? (const char *)text.data : "", text.size,
                              JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, &error);
    if (json_is_object(json)) return json;
    if (json != NULL) {
        problem_set(problem, "expected an object, not an array");
    } else {
        char *quotation = strstr(error.text, " near '"); /* It could be a password. */
        if (quotation != NULL) *quotation = '\0';
        problem_set(problem, "line %d, column %d: %s", error.line, error.column,
                    json_error_code(&error) == json_error_invalid_utf8
                        ? "the text is not UTF-8; save it as UTF-8"
                        : error.text);
    }
    json_decref(json);
    return NULL;
}

static int on_dumped(const char *text, size_t size, void *to) {
    buffer_add(to, (struct bytes){(const uint8_t *)text, size});
    return 0;
}

void json_write(struct buffer *to, const json_t *json) {
    json_dump_callback(json, on_dumped, to, JSON_COMPACT | JSON_ENCODE_ANY);
}

static json_t *json_if_utf8(struct bytes text) {
    return json_stringn(text.size > 0 ? (const char *)text.data : "", text.size);
}

static json_t *json_of_buffer(struct buffer *text) {
    json_t *json = json_if_utf8(buffer_bytes(text));
    buffer_deinit(text);
    return json;
}

json_t *json_text(struct bytes text) {
    json_t *json = json_if_utf8(text);
    if (json != NULL) return json;
    struct buffer mended = {0};
    for (size_t i = 0; i < text.size; i++)
        buffer_add(&mended,
                   text.data[i] < 0x80 ? (struct bytes){text.data + i, 1} : BYTES("\xef\xbf\xbd"));
    return json_of_buffer(&mended);
}

json_t *json_text_or_null(struct bytes text) {
    return text.size > 0 ? json_text(text) : json_null();
}

json_t *json_count(uint64_t count) {
    return json_integer((json_int_t)min_u64(count, INT64_MAX));
}

static json_t *json_of_string_value(struct bytes string) {
    json_t *json = json_if_utf8(string);
    if (json != NULL) return json;
    struct buffer text = {0};
    buffer_add(&text, BYTES("Not UTF-8, base64 is: "));
    base64_encode(&text, string);
    return json_of_buffer(&text);
}

static json_t *json_of_scalar(struct amqp_value value) {
    int64_t integer;
    double real;
    bool boolean;
    struct bytes string;
    struct reader content = reader_of(value.content);
    if (amqp_value_boolean(value, &boolean)) return json_boolean(boolean);
    if (amqp_value_integer(value, &integer)) return json_integer(integer);
    if (amqp_value_real(value, &real)) return isfinite(real) ? json_real(real) : json_null();
    if (amqp_value_string(value, &string)) return json_of_string_value(string);
    if (value.type == 'T') return json_count(reader_uint(&content, 8));
    if (value.type != 'D') return json_null();
    double divisor = pow(10, (double)reader_uint(&content, 1));
    return json_real((double)reader_uint(&content, 4) / divisor);
}

static json_t *json_of_nested(struct amqp_value value, int depth) {
    if ((value.type != 'F' && value.type != 'A') || depth > AMQP_TABLE_DEPTH_MAX)
        return json_of_scalar(value);
    struct reader items = reader_of(value.content);
    struct amqp_field field;
    if (value.type == 'A') {
        json_t *array = json_array();
        while (amqp_array_next(&items, &field.value))
            json_array_append_new(array, json_of_nested(field.value, depth + 1));
        return array;
    }
    json_t *object = json_object();
    while (amqp_table_next(&items, &field)) {
        json_t *key = json_text(field.name);
        json_object_setn_new_nocheck(object, json_string_value(key), json_string_length(key),
                                     json_of_nested(field.value, depth + 1));
        json_decref(key);
    }
    return object;
}

json_t *json_of_value(struct amqp_value value) {
    return json_of_nested(value, 0);
}

json_t *json_of_table(struct bytes table) {
    return json_of_value((struct amqp_value){'F', table});
}

struct bytes json_bytes(const json_t *string) {
    if (!json_is_string(string)) return BYTES("");
    return (struct bytes){(const uint8_t *)json_string_value(string), json_string_length(string)};
}

bool json_read_boolean(const json_t *json, bool *boolean) {
    const char *text = (const char *)json_bytes(json).data;
    *boolean = json_is_true(json) || strcasecmp(text, "true") == 0;
    return *boolean || json_is_false(json) || strcasecmp(text, "false") == 0;
}

bool json_read_integer(const json_t *json, int64_t *integer) {
    *integer = json_integer_value(json);
    if (!json_is_string(json)) return json_is_integer(json);
    char *end;
    errno = 0;
    *integer = strtoll(json_string_value(json), &end, 10);
    return errno == 0 && end != json_string_value(json) && *end == '\0';
}

static bool put_value(struct buffer *to, json_t *json, int depth, struct problem *problem);

static bool put_items(struct buffer *to, json_t *json, int depth, struct problem *problem) {
    if (depth >= AMQP_TABLE_DEPTH_MAX)
        return problem_set(problem, "is nested more than %d deep", AMQP_TABLE_DEPTH_MAX);
    for (size_t i = 0; i < json_array_size(json); i++)
        if (!put_value(to, json_array_get(json, i), depth, problem)) return false;
    for (void *at = json_object_iter(json); at != NULL; at = json_object_iter_next(json, at)) {
        struct bytes name = bytes_of_text(json_object_iter_key(at));
        if (name.size > UINT8_MAX) return problem_set(problem, "has a key of over 255 bytes");
        amqp_put_name(to, name);
        if (!put_value(to, json_object_iter_value(at), depth, problem)) return false;
    }
    return true;
}

static bool put_value(struct buffer *to, json_t *json, int depth, struct problem *problem) {
    if (json_is_object(json) || json_is_array(json)) {
        size_t begun = amqp_put_begin(to, json_is_object(json) ? 'F' : 'A');
        if (!put_items(to, json, depth + 1, problem)) return false;
        amqp_put_end(to, begun);
    }
    if (json_is_string(json)) amqp_put_string(to, json_bytes(json));
    if (json_is_integer(json)) amqp_put_integer(to, json_integer_value(json));
    if (json_is_real(json)) amqp_put_real(to, json_real_value(json));
    if (json_is_boolean(json)) amqp_put_boolean(to, json_is_true(json));
    if (json_is_null(json)) amqp_put_value(to, (struct amqp_value){.type = 'V'});
    return true;
}

bool json_read_table(json_t *json, struct arena *arena, struct bytes *table,
                     struct problem *problem) {
    *table = BYTES("");
    if (json == NULL || json_is_null(json) || (json_is_array(json) && json_array_size(json) == 0))
        return true;
    if (!json_is_object(json)) return problem_set(problem, "must be an object");
    struct buffer encoded = {0};
    bool is_valid = put_items(&encoded, json, 0, problem) &&
                    (encoded.size <= 120 * KIB || /* It must fit a client's frame. */
                     problem_set(problem, "is larger than 120 KiB"));
    if (is_valid) *table = arena_copy(arena, buffer_bytes(&encoded));
    buffer_deinit(&encoded);
    return is_valid;
}

const char *arena_vprintf(struct arena *arena, const char *format, va_list arguments) {
    char *text = NULL;
    int size = vasprintf(&text, format, arguments);
    ASSERT(size >= 0);
    struct bytes copy = arena_copy(arena, (struct bytes){(uint8_t *)text, (size_t)size + 1});
    free(text);
    return (const char *)copy.data;
}
