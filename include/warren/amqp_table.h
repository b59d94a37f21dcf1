/* AMQP field tables, read in place and written to a buffer. A "table" here is its encoded fields,
 * without the four bytes of length that precede them on the wire. */
#pragma once

#include "warren/buffer.h"

#define AMQP_TABLE_DEPTH_MAX 32

struct amqp_value {
    uint8_t type;         /* The type octet, as RabbitMQ reads it: 'S', 'I', 'F' and so on. */
    struct bytes content; /* What follows it, less the length of a string, array or table. */
};

struct amqp_field {
    struct bytes name;
    struct amqp_value value;
};

/* Whether every field is well formed, at every level up to AMQP_TABLE_DEPTH_MAX. */
bool amqp_table_is_valid(struct bytes table);

/* These three are safe on any bytes. They return false at the end, or at a malformed field. */
bool amqp_table_next(struct reader *table, struct amqp_field *field);
bool amqp_array_next(struct reader *array, struct amqp_value *value);
bool amqp_table_find(struct bytes table, struct bytes name, struct amqp_value *value);

/* The content of the first field of that name if it has that type; otherwise empty. */
struct bytes amqp_table_content(struct bytes table, struct bytes name, uint8_t type);

/* The fields of a table by name, and equal names in their own order. Starts zeroed and can be
 * filled again; release `fields` with free(). */
struct amqp_sorted_table {
    struct amqp_field *fields;
    size_t count, capacity;
};

void amqp_table_sort(struct bytes table, struct amqp_sorted_table *sorted);
bool amqp_sorted_table_find(const struct amqp_sorted_table *sorted, struct bytes name,
                            struct amqp_value *value);

/* Each is false if the value is of another kind. */
bool amqp_value_integer(struct amqp_value value, int64_t *integer); /* Of any width. */
bool amqp_value_real(struct amqp_value value, double *real);        /* 'f' or 'd'. */
bool amqp_value_boolean(struct amqp_value value, bool *boolean);
bool amqp_value_string(struct amqp_value value, struct bytes *string); /* 'S' or 'x'. */

/* RabbitMQ's name for its type, such as "longstr". */
const char *amqp_value_type_name(struct amqp_value value);

/* Equal in meaning: the width of an integer does not matter. */
bool amqp_value_equal(struct amqp_value a, struct amqp_value b);

/* A field is written as its name and then one value. An array's items are values alone. */
void amqp_put_name(struct buffer *to, struct bytes name);
void amqp_put_value(struct buffer *to, struct amqp_value value);
void amqp_put_string(struct buffer *to, struct bytes string);
void amqp_put_integer(struct buffer *to, int64_t integer); /* As 'l'. */
void amqp_put_real(struct buffer *to, double real);
void amqp_put_boolean(struct buffer *to, bool boolean);
void amqp_put_timestamp(struct buffer *to, uint64_t seconds);

/* These write a name and its value. */
void amqp_put_field(struct buffer *to, struct amqp_field field);
void amqp_put_text_field(struct buffer *to, const char *name, struct bytes text);

/* Starts a nested table ('F') or array ('A'). Pass the result to amqp_put_end after its items. */
size_t amqp_put_begin(struct buffer *to, uint8_t type);
void amqp_put_end(struct buffer *to, size_t begun);
