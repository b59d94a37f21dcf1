/* Text for people: safe names, sizes, aligned tables, and the progress of a long job. */
#pragma once

#include "warren/buffer.h"

#include <jansson.h>

/* Adds the text with control characters and broken UTF-8 written as \xNN, so that a name chosen by
 * a client cannot steer the terminal or forge a row. Returns how many columns it takes. */
size_t terminal_escape(struct buffer *to, struct bytes text);

/* Each writes one escaped line: a result to standard output, or a remark to standard error. */
PRINTF_LIKE(1) void terminal_say(const char *format, ...);
PRINTF_LIKE(1) void terminal_remark(const char *format, ...);

void terminal_print_json(const json_t *value);

struct short_text {
    char text[32];
};

struct short_text size_text(uint64_t size_bytes);
struct short_text duration_text(uint64_t duration_ms);

/* Starts zeroed but for the number of columns. Cells are added row by row, headings first. */
struct table {
    size_t column_count;
    struct cell *cells;
    size_t cell_count, cell_capacity;
};

void table_add(struct table *table, struct bytes text, bool aligns_right);
void table_print(struct table *table); /* And frees the cells. */

/* One line on standard error, redrawn on a terminal and otherwise repeated every few seconds.
 * Starts zeroed. */
struct progress {
    uint64_t next_ms;
    bool is_drawn;
};

PRINTF_LIKE(2) void progress_show(struct progress *progress, const char *format, ...);
void progress_show_bytes(struct progress *progress, const char *verb, uint64_t done_bytes,
                         uint64_t total_bytes); /* The total may be zero, for unknown. */
void progress_clear(struct progress *progress);

uint64_t monotonic_ms(void);
