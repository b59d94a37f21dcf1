/* cmocka with the headers that it needs before it, and assertions on bytes. */
#pragma once

#include "warren/bytes.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

/* Declares a test that takes no fixture. */
#define TEST(name) static void name(__attribute__((unused)) void **state)

#define assert_bytes_equal(actual, expected)                                                       \
    do {                                                                                           \
        struct bytes got_ = (actual), wanted_ = (expected);                                        \
        if (!bytes_equal(got_, wanted_))                                                           \
            fail_msg("\"%.*s\" is not \"%.*s\"", BYTES_PRINTED(got_), BYTES_PRINTED(wanted_));     \
    } while (0)
