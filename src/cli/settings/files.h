/* Reading the files that an operator writes. `what` names the file in a problem. */
#pragma once

#include "warren/file.h"

/* The text without a byte order mark and with "\n" ending each line, or NULL. The caller frees it.
 */
char *file_read_text(const char *path, const char *what, struct problem *problem);

/* Sets `password` to a copy of the file's one line if there is a path, else of the environment
 * variable, else to NULL. The caller frees it. */
bool password_read(const char *path, const char *variable, char **password,
                   struct problem *problem);

/* Asks on the terminal, without echo. NULL if there is no terminal. The caller frees it. */
char *password_prompt(const char *question, const char *user);
