#include "warren/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <time.h>

#define TEXT_BYTES_MAX 1024

/* The one process-wide setting: there is one stderr, however many nodes a process holds. */
static enum log_level lowest_shown = LOG_INFO;

void log_set_level(enum log_level lowest) {
    lowest_shown = lowest;
}

static void escape(char *to, const char *text) {
    for (const unsigned char *next = (const unsigned char *)text; *next != '\0'; next++) {
        if (*next < ' ' || *next == 0x7f)
            to += sprintf(to, "\\x%02x", *next);
        else
            *to++ = (char)*next;
    }
    *to = '\0';
}

void log_line(enum log_level level, const char *format, ...) {
    static const char *const names[] = {"debug", "info", "warning", "error"};
    if (level < lowest_shown) return;

    char text[TEXT_BYTES_MAX], escaped[4 * TEXT_BYTES_MAX];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    escape(escaped, text);

    struct timespec now;
    struct tm calendar;
    char date[32];
    clock_gettime(CLOCK_REALTIME, &now);
    (void)strftime(date, sizeof date, "%FT%T", gmtime_r(&now.tv_sec, &calendar));
    (void)fprintf(stderr, "%s.%03ldZ %s: %s\n", date, now.tv_nsec / 1000000, names[level], escaped);
}
