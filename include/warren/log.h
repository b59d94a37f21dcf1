/* One-line messages for the operator, on stderr. Control characters are escaped, so text from a
 * client cannot forge a line. Any thread. */
#pragma once

#include "warren/base.h"

enum log_level { LOG_DEBUG, LOG_INFO, LOG_WARNING, LOG_ERROR, LOG_NOTHING };

void log_set_level(enum log_level lowest); /* Call before any thread starts. LOG_INFO at first. */
PRINTF_LIKE(2) void log_line(enum log_level level, const char *format, ...);

#define log_debug(...) log_line(LOG_DEBUG, __VA_ARGS__)
#define log_info(...) log_line(LOG_INFO, __VA_ARGS__)
#define log_warning(...) log_line(LOG_WARNING, __VA_ARGS__)
#define log_error(...) log_line(LOG_ERROR, __VA_ARGS__)

/* True at most once in `period_ms` for the same `next_ms`, which starts as zero. */
static inline bool log_is_due(uint64_t *next_ms, uint64_t now_ms, uint64_t period_ms) {
    if (now_ms < *next_ms) return false;
    *next_ms = now_ms + period_ms;
    return true;
}
