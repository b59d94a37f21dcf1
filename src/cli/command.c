#include "command.h"

#include <stdio.h>

#define COMMANDS_MAX 96

bool command_is_under(const struct command *command, const char *first_word) {
    size_t size = strcspn(command->name, " ");
    return strlen(first_word) == size && strncmp(command->name, first_word, size) == 0;
}

const struct command *command_find(const char *const *words, size_t *used_count) {
    FOR_EACH_COMMAND(group, command) {
        if (!command_is_under(command, words[0])) continue;
        const char *space = strchr(command->name, ' ');
        *used_count = space != NULL && words[1] != NULL ? 2 : 1;
        if (space == NULL || strcmp(space + 1, words[1] ? words[1] : "list") == 0) return command;
    }
    return NULL;
}

const char *command_nearest(const char *const *words) {
    const char *names[COMMANDS_MAX];
    size_t count = 0;
    FOR_EACH_COMMAND(group, command) {
        ASSERT(count < COMMANDS_MAX);
        names[count++] = command->name;
    }
    char both[128];
    (void)snprintf(both, sizeof both, "%s %s", words[0], words[1] ? words[1] : "list");
    const char *nearest = bytes_nearest(bytes_of_text(words[0]), names, count, 2);
    return nearest != NULL ? nearest : bytes_nearest(bytes_of_text(both), names, count, 3);
}

static bool has_word(const char *words, const char *word) {
    while (words != NULL && *words != '\0') {
        size_t size = strcspn(words, " ");
        if (size == strlen(word) && strncmp(words, word, size) == 0) return true;
        words += size + (words[size] == ' ');
    }
    return false;
}

bool command_takes(const struct command *command, const struct setting *setting) {
    FOR_EACH_COMMAND(group, member) {
        if (member == command && setting_find(setting->name, group->scope) != NULL) return true;
    }
    return has_word(command->flags, setting->name);
}

bool command_takes_operands(const struct command *command, size_t count) {
    const char *usage = command->operands;
    if (usage == NULL) return count == 0;
    size_t required = 0, named = 0;
    for (const char *next = usage; *next != '\0'; next++) {
        if (next > usage && next[-1] != ' ') continue;
        named++;
        required += *next != '[';
    }
    return count >= required && (count <= named || strstr(usage, "...") != NULL);
}

struct usage command_usage(const struct command *command) {
    struct usage usage;
    (void)snprintf(usage.text, sizeof usage.text, "warren %s %s%s[FLAG...]", command->name,
                   command->operands ? command->operands : "", command->operands ? " " : "");
    return usage;
}
