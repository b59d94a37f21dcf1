/* What every module needs: assertions, allocation that cannot fail, and a few macros. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define KIB ((size_t)1024)
#define MIB (1024 * KIB)

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member)                                                        \
    ((type *)(void *)(((char *)(pointer)) - offsetof(type, member)))
#define PRINTF_LIKE(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

/* Stays on in release builds. Only for our own invariants, never for bytes from outside. */
#define ASSERT(holds)                                                                              \
    (__builtin_expect(!!(holds), 1) ? (void)0 : assert_failed(#holds, __FILE__, __LINE__))
_Noreturn void assert_failed(const char *condition, const char *file, int line);

static inline uint64_t min_u64(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

static inline uint64_t max_u64(uint64_t a, uint64_t b) {
    return a > b ? a : b;
}

/* These abort when memory runs out, as a node that skipped a command would diverge. Release what
 * they return with free(). */
__attribute__((returns_nonnull)) void *memory_alloc(size_t size); /* Zeroed. */
__attribute__((returns_nonnull)) void *memory_resize(void *memory, size_t size);
__attribute__((returns_nonnull)) char *memory_copy_text(const char *text);
#define NEW(type) ((type *)memory_alloc(sizeof(type)))

/* Makes room for `count` items in a growing array, doubling `*capacity` as needed. */
__attribute__((returns_nonnull)) void *memory_grow(void *items, size_t *capacity, size_t count,
                                                   size_t item_size);

/* Why a call failed, as one line for a person: the cause, and what to do where that is known. */
struct problem {
    char text[512];
};

/* Always false, so that a failing function can end with `return problem_set(...)`. */
PRINTF_LIKE(2) bool problem_set(struct problem *problem, const char *format, ...);
