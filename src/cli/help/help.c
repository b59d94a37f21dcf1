#include "help/help.h"

#include <stdio.h>

#define LINE_COLUMNS 100
#define TEXT_COLUMN 32

/* Continues a line that has reached `column`, and ends it. */
static void print_wrapped(const char *text, int column, int indent) {
    for (bool is_first = true; *text != '\0'; is_first = false) {
        int size = (int)strcspn(text, " ");
        if (!is_first && column + 1 + size > LINE_COLUMNS)
            column = printf("\n%*s", indent, "") - 1;
        else if (!is_first)
            column += printf(" ");
        column += printf("%.*s", size, text);
        text += size + (text[size] == ' ');
    }
    putchar('\n');
}

static void print_entry(const char *prefix, const char *name, const char *rest, const char *text) {
    int column = printf("  %s%s%s%s", prefix, name, rest ? " " : "", rest ? rest : "");
    if (column > TEXT_COLUMN - 2) {
        putchar('\n');
        column = 0;
    }
    printf("%*s", TEXT_COLUMN - column, "");
    print_wrapped(text, TEXT_COLUMN, TEXT_COLUMN);
}

static void print_command(const struct command *command) {
    printf("Usage: %s\n\n%s\n", command_usage(command).text, command->summary);
    if (command->details != NULL) {
        putchar('\n');
        print_wrapped(command->details, 0, 0);
    }
    const struct setting_group *titled = NULL;
    FOR_EACH_SETTING(group, setting) {
        if (!command_takes(command, setting)) continue;
        if (titled != group) printf("\n%s:\n", group->title);
        titled = group;
        char text[512];
        (void)snprintf(text, sizeof text, "%s%s%s", setting->help,
                       setting->fallback ? " Default: " : "",
                       setting->fallback ? setting->fallback : "");
        print_entry("--", setting->name, setting->type->placeholder, text);
    }
}

static size_t count_under(const char *word) {
    size_t count = 0;
    FOR_EACH_COMMAND(group, command) count += command_is_under(command, word);
    return count;
}

static void print_commands(const char *word) {
    puts("Warren is a clustered AMQP 0-9-1 broker.\n\nUsage: warren COMMAND [FLAG...]");
    const struct command_group *titled = NULL;
    FOR_EACH_COMMAND(group, command) {
        if (word != NULL && !command_is_under(command, word)) continue;
        if (titled != group) printf("\n%s:\n", group->title);
        titled = group;
        print_entry("", command->name, word ? command->operands : NULL, command->summary);
    }
    puts(
        "\n'warren COMMAND --help' describes a command, and 'warren --version' names the release.");
}

void help_print(const char *const *words) {
    size_t count = words[0] == NULL ? 0 : count_under(words[0]), used_count = 0;
    bool names_one = count == 1 || (count > 1 && words[1] != NULL);
    const struct command *command = names_one ? command_find(words, &used_count) : NULL;
    if (command != NULL)
        print_command(command);
    else
        print_commands(count > 0 ? words[0] : NULL);
}

static bool run_help(struct invocation *invocation) {
    const char *word = invocation->operands[0];
    if (word != NULL && count_under(word) == 0)
        return problem_set(&invocation->problem, "unknown command '%s': see 'warren --help'", word);
    help_print(invocation->operands);
    return true;
}

static bool run_generate(struct invocation *invocation) {
    const char *what = invocation->operands[0];
    if (strcmp(what, "man") == 0)
        manual_print();
    else if (strcmp(what, "bash") == 0)
        completion_print();
    else
        return problem_set(&invocation->problem, "can generate man or bash, not '%s'", what);
    return true;
}

const struct command help_commands[] = {
    {"help", "[COMMAND...]", "Describe a command.", run_help},
    {"generate", "man|bash", "Print the manual page, or completion for bash.", run_generate},
    {0},
};
