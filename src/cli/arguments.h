/* From a command line and the environment to an invocation. */
#pragma once

#include "command.h"

struct flag {
    const struct setting *setting;
    const char *value;
};

/* Borrows from argv. Flags may come before, between and after the words. */
struct arguments {
    const char *words[OPERANDS_MAX + 1]; /* Ends with NULL. */
    size_t word_count;
    struct flag flags[4 * REPEATS_MAX];
    size_t flag_count;
    bool wants_help, wants_version;
};

bool arguments_split(struct arguments *arguments, int argc, char **argv, struct problem *problem);

/* Finds the command and fills its settings: flags win over the environment, and that over the
 * configuration file. There must be a word. */
bool arguments_resolve(const struct arguments *arguments, struct invocation *invocation);
