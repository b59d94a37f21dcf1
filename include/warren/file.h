/* Reads a whole file that an operator names. It blocks, so it is for commands and for start-up. */
#pragma once

#include "warren/buffer.h"

/* Adds the file's bytes to `to`. The path "-" is standard input. `what` names it in a problem. */
bool file_read(const char *path, const char *what, size_t size_max, struct buffer *to,
               struct problem *problem);
