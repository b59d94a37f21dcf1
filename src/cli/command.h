/* What a command of the `warren` program is, and the list of them all. */
#pragma once

#include "settings/settings.h"

#define OPERANDS_MAX 1024

struct invocation {
    const struct command *command;
    struct settings settings;
    const char *const *operands; /* Those after the command's name. Ends with NULL. */
    size_t operand_count;
    struct problem problem; /* Why the command failed, unless it has said so itself. */
    bool needs_a_person;    /* As with a bad setting, so a service manager must not try again. */
};

struct command {
    const char *name;     /* One word or two. "GROUP list" also answers to "GROUP". */
    const char *operands; /* As the help shows them: "NAME [KEY] ID...". May be NULL. */
    const char *summary;
    bool (*run)(struct invocation *invocation);
    const char *flags; /* The names of the settings that it takes besides its scope's. */
    const char *details;
    const void *plan; /* For a `run` that serves several commands. */
};

struct command_group {
    const char *title;
    unsigned scope;                 /* The settings that all of them take. */
    const struct command *commands; /* Ends with one that has no name. */
};

extern const struct command_group command_groups[]; /* Ends with one that has no title. */

#define FOR_EACH_COMMAND(group, each)                                                              \
    for (const struct command_group *(group) = command_groups; (group)->title != NULL; (group)++)  \
        for (const struct command *(each) = (group)->commands; (each)->name != NULL; (each)++)

/* The command that the first one or two words name, or NULL. `words` ends with NULL. */
const struct command *command_find(const char *const *words, size_t *used_count);
bool command_is_under(const struct command *command, const char *first_word);
const char *command_nearest(const char *const *words); /* Or NULL. */
bool command_takes(const struct command *command, const struct setting *setting);
bool command_takes_operands(const struct command *command, size_t count);

struct usage {
    char text[128];
};

struct usage command_usage(const struct command *command);
