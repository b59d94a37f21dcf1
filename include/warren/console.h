/* The web console's files, which are compiled into the program. Any thread. */
#pragma once

#include "warren/bytes.h"

struct console_file {
    const char *path; /* Without a leading slash. */
    const char *content_type;
    struct bytes content;
};

/* NULL if there is no such file. The empty path is the front page. */
const struct console_file *console_find(struct bytes path);
