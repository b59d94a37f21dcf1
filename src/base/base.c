#include "warren/base.h"
#include "warren/log.h"

#include <stdarg.h>
#include <stdio.h>

void assert_failed(const char *condition, const char *file, int line) {
    (void)fprintf(stderr, "warren: internal error at %s:%d: expected %s\n", file, line, condition);
    abort();
}

static void *allocated(void *memory, size_t size) {
    if (memory != NULL) return memory;
    log_error("out of memory: cannot allocate %zu bytes", size);
    abort();
}

void *memory_alloc(size_t size) {
    return allocated(calloc(1, size ? size : 1), size);
}

void *memory_resize(void *memory, size_t size) {
    return allocated(realloc(memory, size ? size : 1), size);
}

char *memory_copy_text(const char *text) {
    return allocated(strdup(text), strlen(text));
}

void *memory_grow(void *items, size_t *capacity, size_t count, size_t item_size) {
    if (items != NULL && count <= *capacity) return items;
    *capacity = max_u64(max_u64(count, 4), *capacity * 2);
    return memory_resize(items, *capacity * item_size);
}

bool problem_set(struct problem *problem, const char *format, ...) {
    struct problem written; /* The arguments may point into `problem` itself. */
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(written.text, sizeof written.text, format, arguments);
    va_end(arguments);
    *problem = written;
    return false;
}
