/* JSON to and from our bytes and AMQP's tables. Any thread. */
#pragma once

#include "warren/amqp_table.h"

#include <jansson.h>
#include <stdarg.h>

/* Skips a byte order mark. NULL unless the text is one object. The problem quotes none of it. */
json_t *json_parse_object(struct bytes text, size_t values_max, struct problem *problem);
void json_write(struct buffer *to, const json_t *json);

json_t *json_text(struct bytes text); /* If it is not UTF-8, only its ASCII survives. */
json_t *json_text_or_null(struct bytes text);
json_t *json_count(uint64_t count);
json_t *json_of_table(struct bytes table);
json_t *json_of_value(struct amqp_value value);

static inline void json_put(json_t *object, const char *key, json_t *value) {
    json_object_set_new_nocheck(object, key, value);
}

/* Borrowed from the string. Empty for any other value. */
struct bytes json_bytes(const json_t *string);
/* Takes the strings "true" and "false" too, as rabbitmqadmin sends them. False for other values. */
bool json_read_boolean(const json_t *json, bool *boolean);
bool json_read_integer(const json_t *json, int64_t *integer); /* Also from a string of digits. */
/* NULL, null and [] are the empty table. The table lives in the arena. */
bool json_read_table(json_t *json, struct arena *arena, struct bytes *table,
                     struct problem *problem);

__attribute__((format(printf, 2, 0))) const char *
arena_vprintf(struct arena *arena, const char *format, va_list arguments);
