/* The manual page, in roff. */
#include "help/help.h"

#include <stdio.h>

static void print_roff(const char *text) {
    printf("\\&"); /* Or a leading dot or quote would be a request. */
    for (; *text != '\0'; text++)
        if (*text == '\'')
            printf("\\(aq");
        else
            printf(*text == '-' || *text == '\\' ? "\\%c" : "%c", *text);
}

static void print_tag(const char *prefix, const char *name, const char *rest) {
    printf(".TP\n\\fB%s", prefix);
    print_roff(name);
    printf("\\fR ");
    print_roff(rest != NULL ? rest : "");
    putchar('\n');
}

static void print_sentences(const char *text) {
    if (text == NULL) return;
    print_roff(text);
    putchar('\n');
}

static void print_own_flags(const struct command *command, unsigned shared_scope) {
    const char *before = ".br\nFlags: ";
    FOR_EACH_SETTING(group, setting) {
        if ((group->scope & shared_scope) || !command_takes(command, setting)) continue;
        printf("%s\\fB\\-\\-", before);
        print_roff(setting->name);
        puts("\\fR");
        before = "";
    }
}

static void print_commands(void) {
    puts(".SH COMMANDS");
    FOR_EACH_COMMAND(group, command) {
        if (command == group->commands) printf(".SS %s\n", group->title);
        print_tag("warren ", command->name, command->operands);
        print_sentences(command->summary);
        print_sentences(command->details);
        print_own_flags(command, group->scope);
    }
}

static void print_settings(const char *heading, const char *introduction, unsigned scope) {
    printf(".SH %s\n%s\n", heading, introduction);
    FOR_EACH_SETTING(group, setting) {
        if (group->scope != scope) continue;
        if (scope == SCOPE_NODE && setting == group->settings) printf(".SS %s\n", group->title);
        print_tag("\\-\\-", setting->name, setting->type->placeholder);
        print_sentences(setting->help);
        if (setting->fallback != NULL) printf("Default: ");
        print_sentences(setting->fallback);
    }
}

void manual_print(void) {
    puts(".TH WARREN 1 \"\" \"Warren " WARREN_VERSION "\" \"User Commands\"\n.nh\n.ad l\n"
         ".SH NAME\nwarren \\- a clustered AMQP 0\\-9\\-1 broker\n"
         ".SH SYNOPSIS\n\\fBwarren\\fR \\fICOMMAND\\fR [\\fIFLAG\\fR...]\n"
         ".SH DESCRIPTION\nWarren serves RabbitMQ clients from a cluster, and confirms a message "
         "only once a majority of the nodes has it on disk.\n"
         "One program runs a node and manages the cluster.");
    print_commands();
    print_settings("SETTINGS OF A NODE",
                   "These are the flags of \\fBwarren serve\\fR and the keys of its file.\n"
                   "A SIZE is like 64MiB or 2GB, and a TIME like 500ms, 60s or 30m.",
                   SCOPE_NODE);
    print_settings("REACHING THE CLUSTER",
                   "Every command that asks a running cluster takes these.\n"
                   "Each is also an environment variable, such as WARREN_URL.",
                   SCOPE_CLIENT);
    print_settings("OTHER FLAGS", "The commands above say which of these they take.",
                   SCOPE_COMMAND);
    puts(".SH EXIT STATUS\n0 on success, 1 on failure, and 2 for a bad command, flag or setting, "
         "or a node that its cluster will not have.\n"
         ".SH FILES\n.TP\n.I /etc/warren/warren.conf\nThe settings of the systemd service.\n"
         ".TP\n.I /var/lib/warren\nIts data directory.");
}
