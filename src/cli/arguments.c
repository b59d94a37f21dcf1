#include "arguments.h"

#include "warren/log.h"

#include <getopt.h>
#include <stdio.h>
#include <unistd.h>

#define EVERY_SCOPE (SCOPE_NODE | SCOPE_CLIENT | SCOPE_COMMAND)
#define FOUND_WORD 1 /* What getopt returns for an operand when it is told to keep their order. */

static void list_options(struct option options[SETTINGS_MAX + 3]) {
    *options++ = (struct option){"help", no_argument, NULL, 'h'};
    *options++ = (struct option){"version", no_argument, NULL, 'V'};
    FOR_EACH_SETTING(group, setting) {
        int has_value = setting->type->placeholder ? required_argument : optional_argument;
        *options++ = (struct option){setting->name, has_value, NULL, 's'};
    }
    *options = (struct option){0};
}

static bool add_word(struct arguments *arguments, const char *word, struct problem *problem) {
    if (arguments->word_count == OPERANDS_MAX)
        return problem_set(problem, "there may be at most %d arguments", OPERANDS_MAX);
    arguments->words[arguments->word_count++] = word;
    return true;
}

static bool refuse_flag(const char *name, struct problem *problem) {
    if (strstr(name, "password") != NULL)
        return problem_set(problem,
                           "unknown flag %s: a password comes from a file or the "
                           "environment, as other users can read a command line",
                           name);
    if (name[1] != '-' && setting_find(name + 1, EVERY_SCOPE) == NULL)
        return problem_set(problem, "unknown flag %s: put -- before a name that starts with -",
                           name);
    const char *bare = name + strspn(name, "-");
    const char *nearest = setting_nearest(bare, EVERY_SCOPE, min_u64(3, strlen(bare) / 3));
    if (nearest == NULL) return problem_set(problem, "unknown flag %s: see 'warren --help'", name);
    return problem_set(problem, "unknown flag %s: did you mean --%s?", name, nearest);
}

/* getopt also accepts a prefix, which would take "--password x" for the name of a file. */
static bool add_flag(struct arguments *arguments, int found, const char *typed,
                     struct problem *problem) {
    char name[96];
    (void)snprintf(name, sizeof name, "%.*s", (int)strcspn(typed, "="), typed);
    const struct setting *setting = found == '?' ? NULL : setting_find(name + 2, EVERY_SCOPE);
    if (setting == NULL) return refuse_flag(name, problem);
    if (found == ':')
        return problem_set(problem, "%s needs a value: %s", name, setting->type->placeholder);
    if (arguments->flag_count == COUNT_OF(arguments->flags))
        return problem_set(problem, "there may be at most %zu flags", COUNT_OF(arguments->flags));
    arguments->flags[arguments->flag_count++] = (struct flag){setting, optarg ? optarg : "true"};
    return true;
}

bool arguments_split(struct arguments *arguments, int argc, char **argv, struct problem *problem) {
    struct option options[SETTINGS_MAX + 3];
    list_options(options);
    for (;;) {
        const char *typed = argv[optind];
        int found = getopt_long(argc, argv, "-:hV", options, NULL);
        if (found == -1) break;
        if (found == 'h')
            arguments->wants_help = true;
        else if (found == 'V')
            arguments->wants_version = true;
        else if (!(found == FOUND_WORD ? add_word(arguments, typed, problem)
                                       : add_flag(arguments, found, typed, problem)))
            return false;
    }
    while (optind < argc)
        if (!add_word(arguments, argv[optind++], problem)) return false;
    return true;
}

static bool find_command(const struct arguments *arguments, struct invocation *invocation) {
    const char *const *words = arguments->words;
    size_t used_count = 0;
    const struct command *command = command_find(words, &used_count);
    if (command == NULL) {
        const char *nearest = command_nearest(words);
        if (nearest != NULL)
            return problem_set(&invocation->problem, "unknown command: did you mean 'warren %s'?",
                               nearest);
        if (used_count > 0)
            return problem_set(&invocation->problem,
                               "'warren %s' needs one of the commands that "
                               "'warren %s --help' lists",
                               words[0], words[0]);
        return problem_set(&invocation->problem, "unknown command '%s': see 'warren --help'",
                           words[0]);
    }
    invocation->command = command;
    invocation->operands = words + used_count;
    invocation->operand_count = arguments->word_count - used_count;
    return command_takes_operands(command, invocation->operand_count) ||
           problem_set(&invocation->problem, "usage: %s", command_usage(command).text);
}

static bool read_config_file(const struct arguments *arguments, struct invocation *invocation) {
    const struct setting *config = setting_find("config", SCOPE_NODE);
    if (!command_takes(invocation->command, config)) return true;
    const char *path = getenv(setting_variable(config).text);
    if (path != NULL && *path == '\0') path = NULL;
    for (size_t i = 0; i < arguments->flag_count; i++)
        if (arguments->flags[i].setting == config) path = arguments->flags[i].value;
    return path == NULL || settings_read_file(&invocation->settings, path, &invocation->problem);
}

/* Not an error: Kubernetes, for one, makes WARREN_* variables of its own. */
static void warn_of_mistyped_variables(void) {
    for (char **entry = environ; *entry != NULL; entry++) {
        char name[64];
        if (sscanf(*entry, "WARREN_%63[^=]", name) != 1 || setting_find(name, EVERY_SCOPE))
            continue;
        const char *nearest = setting_nearest(name, SCOPE_NODE, 2);
        if (nearest != NULL)
            log_warning("WARREN_%s means nothing: did you mean %s?", name,
                        setting_variable(setting_find(nearest, SCOPE_NODE)).text);
    }
}

static bool read_environment(struct invocation *invocation) {
    FOR_EACH_SETTING(group, setting) {
        if (group->scope == SCOPE_COMMAND || !command_takes(invocation->command, setting)) continue;
        struct variable_name name = setting_variable(setting);
        const char *value = getenv(name.text);
        if (value != NULL && *value != '\0' &&
            !settings_set(&invocation->settings, setting, name.text, value, &invocation->problem))
            return false;
    }
    warn_of_mistyped_variables();
    return true;
}

static bool read_flags(const struct arguments *arguments, struct invocation *invocation) {
    for (size_t i = 0; i < arguments->flag_count; i++) {
        struct flag flag = arguments->flags[i];
        const char *command = invocation->command->name;
        char label[64];
        (void)snprintf(label, sizeof label, "--%s", flag.setting->name);
        if (!command_takes(invocation->command, flag.setting))
            return problem_set(&invocation->problem,
                               "'warren %s' takes no %s: see 'warren %s "
                               "--help'",
                               command, label, command);
        if (!settings_set(&invocation->settings, flag.setting, label, flag.value,
                          &invocation->problem))
            return false;
    }
    return true;
}

bool arguments_resolve(const struct arguments *arguments, struct invocation *invocation) {
    return find_command(arguments, invocation) && read_config_file(arguments, invocation) &&
           read_environment(invocation) && read_flags(arguments, invocation);
}
