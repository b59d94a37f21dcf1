#include "terminal.h"

#include "warren/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>
#include <wchar.h>

#define REDRAW_MS 100
#define REPEAT_MS 5000
#define QUIET_MS 1000 /* A job that is done by then needs no progress line. */

struct cell {
    struct buffer text;
    size_t width;
    bool aligns_right;
};

static bool reorders_text(wchar_t character) {
    return (character >= 0x202a && character <= 0x202e) ||
           (character >= 0x2066 && character <= 0x2069);
}

size_t terminal_escape(struct buffer *to, struct bytes text) {
    size_t width = 0;
    for (size_t at = 0; at < text.size;) {
        wchar_t character = 0;
        mbstate_t state = {0};
        size_t size = mbrtowc(&character, (const char *)text.data + at, text.size - at, &state);
        bool is_plain = size >= 1 && size <= 4 && !reorders_text(character);
        int columns = is_plain ? wcwidth(character) : -1;
        if (columns < 0) {
            buffer_printf(to, "\\x%02x", text.data[at++]);
            width += 4;
        } else {
            buffer_add(to, (struct bytes){text.data + at, size});
            at += size;
            width += (size_t)columns;
        }
    }
    return width;
}

static void write_line(FILE *to, const char *format, va_list arguments) {
    char *text = NULL;
    ASSERT(vasprintf(&text, format, arguments) >= 0);
    struct buffer escaped = {0};
    terminal_escape(&escaped, bytes_of_text(text));
    (void)fprintf(to, "%.*s\n", BYTES_PRINTED(escaped));
    buffer_deinit(&escaped);
    free(text);
}

void terminal_say(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    write_line(stdout, format, arguments);
    va_end(arguments);
}

void terminal_remark(const char *format, ...) {
    (void)fflush(stdout);
    va_list arguments;
    va_start(arguments, format);
    write_line(stderr, format, arguments);
    va_end(arguments);
}

void terminal_print_json(const json_t *value) {
    size_t flags =
        JSON_INDENT(2) | JSON_ENCODE_ANY | (isatty(STDOUT_FILENO) ? JSON_ENSURE_ASCII : 0);
    (void)json_dumpf(value, stdout, flags);
    putchar('\n');
}

struct short_text size_text(uint64_t size_bytes) {
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    double size = (double)size_bytes;
    size_t unit = 0;
    for (; size >= 1024; unit++) size /= 1024;
    struct short_text result;
    (void)snprintf(result.text, sizeof result.text, "%.*f %s", unit > 0, size, units[unit]);
    return result;
}

struct short_text duration_text(uint64_t duration_ms) {
    static const struct {
        const char *name;
        unsigned long long ms;
    } units[] = {{"d", 86400000}, {"h", 3600000}, {"m", 60000}, {"s", 1000}, {"ms", 1}};
    size_t unit = 0;
    while (units[unit].ms > 1 && duration_ms < 2 * units[unit].ms) unit++;
    struct short_text result;
    (void)snprintf(result.text, sizeof result.text, "%llu%s", duration_ms / units[unit].ms,
                   units[unit].name);
    return result;
}

void table_add(struct table *table, struct bytes text, bool aligns_right) {
    table->cells = memory_grow(table->cells, &table->cell_capacity, table->cell_count + 1,
                               sizeof *table->cells);
    struct cell *cell = &table->cells[table->cell_count++];
    *cell = (struct cell){.aligns_right = aligns_right};
    cell->width = terminal_escape(&cell->text, text);
}

void table_print(struct table *table) {
    size_t *widths = memory_alloc(table->column_count * sizeof *widths);
    for (size_t i = 0; i < table->cell_count; i++) {
        size_t column = i % table->column_count;
        widths[column] = max_u64(widths[column], table->cells[i].width);
    }
    size_t owed_spaces = 0; /* Written only before more text, so that no line ends in spaces. */
    for (size_t i = 0; i < table->cell_count; i++) {
        struct cell *cell = &table->cells[i];
        size_t padding = widths[i % table->column_count] - cell->width;
        if (cell->aligns_right) owed_spaces += padding;
        if (cell->text.size > 0) {
            printf("%*s%.*s", (int)owed_spaces, "", BYTES_PRINTED(cell->text));
            owed_spaces = 0;
        }
        owed_spaces += 2 + (cell->aligns_right ? 0 : padding);
        if ((i + 1) % table->column_count == 0) {
            putchar('\n');
            owed_spaces = 0;
        }
        buffer_deinit(&cell->text);
    }
    free(widths);
    free(table->cells);
}

uint64_t monotonic_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

void progress_show(struct progress *progress, const char *format, ...) {
    bool redraws = isatty(STDERR_FILENO);
    if (!log_is_due(&progress->next_ms, monotonic_ms(), redraws ? REDRAW_MS : REPEAT_MS)) return;
    (void)fflush(stdout);
    progress_clear(progress);
    va_list arguments;
    va_start(arguments, format);
    (void)vfprintf(stderr, format, arguments);
    va_end(arguments);
    if (!redraws) (void)fputc('\n', stderr);
    progress->is_drawn = redraws;
}

void progress_show_bytes(struct progress *progress, const char *verb, uint64_t done_bytes,
                         uint64_t total_bytes) {
    if (progress->next_ms == 0) progress->next_ms = monotonic_ms() + QUIET_MS;
    if (total_bytes == 0)
        progress_show(progress, "%s: %s", verb, size_text(done_bytes).text);
    else
        progress_show(progress, "%s: %s of %s (%.0f%%)", verb, size_text(done_bytes).text,
                      size_text(total_bytes).text,
                      100.0 * (double)done_bytes / (double)total_bytes);
}

void progress_clear(struct progress *progress) {
    if (progress->is_drawn) (void)fputs("\r\033[K", stderr);
    progress->is_drawn = false;
}
