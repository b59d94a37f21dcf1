/* JSON from the API, as people read it. */
#pragma once

#include "warren/buffer.h"

#include <jansson.h>

enum column_format { AS_TEXT, AS_NUMBER, AS_SIZE, AS_DURATION, AS_EXCERPT };

struct column {
    const char *heading;
    const char *field; /* Dots lead into nested objects. */
    enum column_format format;
};

/* A string as it is, a list with commas, an object as KEY=VALUE, and nothing for null. */
void value_write(struct buffer *to, const json_t *value);

/* `columns` ends with one that has no heading. */
void columns_print_rows(const struct column *columns, const json_t *rows);
void columns_print_record(const struct column *columns, const json_t *record); /* One a line. */

/* A string field, or "" if there is none. */
const char *field_text(const json_t *object, const char *name);
uint64_t field_number(const json_t *object, const char *name);
bool field_is_true(const json_t *object, const char *name);
