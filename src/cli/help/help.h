/* What the program says about itself, all of it made from the tables of commands and settings. */
#pragma once

#include "command.h"

/* Describes the command, or the group of commands, that the words name; or else all of them. */
void help_print(const char *const *words);

void manual_print(void);
void completion_print(void);

extern const struct command help_commands[];
