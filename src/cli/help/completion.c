/* Completion for bash: a few lists made from the tables, and a function that picks from them. */
#include "help/help.h"

#include <stdio.h>

static const char picking[] =
    "    local typed=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]}\n"
    "    local -a words=() offered=()\n"
    "    local i name\n"
    "    COMPREPLY=()\n"
    "    [[ $valued == *\" $previous \"* || $previous == = ]] && return\n"
    "    for ((i = 1; i < COMP_CWORD; i++)); do\n"
    "        [[ ${COMP_WORDS[i]} == [-=:]* || ${COMP_WORDS[i - 1]} == [=:] ||\n"
    "            $valued == *\" ${COMP_WORDS[i - 1]} \"* ]] || words+=(\"${COMP_WORDS[i]}\")\n"
    "    done\n"
    "    for name in \"${!flags[@]}\"; do\n"
    "        if [[ $typed == -* ]]; then\n"
    "            [[ \"${words[*]} \" == \"$name \"* || \"${words[*]} list\" == \"$name\" ]] &&\n"
    "                offered+=(\"${flags[$name]}\")\n"
    "        elif ((${#words[@]} == 0)); then\n"
    "            offered+=(\"${name%% *}\")\n"
    "        elif [[ $name == \"${words[*]} \"* ]]; then\n"
    "            offered+=(\"${name#* }\")\n"
    "        fi\n"
    "    done\n"
    "    [[ $typed == -* ]] && offered+=(--help)\n"
    "    mapfile -t COMPREPLY < <(compgen -W \"${offered[*]}\" -- \"$typed\" | sort -u)\n"
    "}\n"
    "complete -o default -F _warren warren";

static void print_flags(const struct command *command) {
    FOR_EACH_SETTING(group, setting) {
        if (command_takes(command, setting)) printf(" --%s", setting->name);
    }
}

static void print_flags_with_values(void) {
    FOR_EACH_SETTING(group, setting) {
        if (setting->type->placeholder != NULL) printf(" --%s", setting->name);
    }
}

void completion_print(void) {
    puts("# Completion of warren for bash, made by 'warren generate bash'.\n"
         "_warren() {\n    local -A flags=(");
    FOR_EACH_COMMAND(group, command) {
        printf("        ['%s']='", command->name);
        print_flags(command);
        puts("'");
    }
    printf("    )\n    local valued='");
    print_flags_with_values();
    puts(" '");
    puts(picking);
}
