#include "arguments.h"
#include "help/help.h"
#include "offline/offline.h"
#include "remote/remote.h"
#include "serve/serve.h"
#include "terminal.h"

#include "warren/bench.h"

#include <errno.h>
#include <locale.h>
#include <stdio.h>
#include <sys/stat.h>

#define EXIT_USAGE 2

/* It has flags of its own, so main hands it the whole line. */
static const struct command bench_commands[] = {
    {"bench", "URL...", "Measure any AMQP broker, checking every message.",
     .details = "'warren bench --help' lists its flags."},
    {0},
};

const struct command_group command_groups[] = {
    {"Running a node", SCOPE_NODE, serve_commands},
    {"The cluster", SCOPE_CLIENT, cluster_commands},
    {"Queues, exchanges and connections", SCOPE_CLIENT, topology_commands},
    {"Messages", SCOPE_CLIENT, message_commands},
    {"Users, virtual hosts and policies", SCOPE_CLIENT, access_commands},
    {"Definitions and backups", SCOPE_CLIENT, transfer_commands},
    {"On a stopped node", 0, offline_commands},
    {"Measuring", 0, bench_commands},
    {"Help", 0, help_commands},
    {0},
};

static int run(struct invocation *invocation, int argc, char **argv) {
    struct arguments arguments = {0};
    if (!arguments_split(&arguments, argc, argv, &invocation->problem)) return EXIT_USAGE;
    if (arguments.wants_version) {
        puts("warren " WARREN_VERSION);
        return EXIT_SUCCESS;
    }
    if (arguments.wants_help || arguments.word_count == 0) {
        help_print(arguments.words);
        return arguments.wants_help ? EXIT_SUCCESS : EXIT_USAGE;
    }
    if (!arguments_resolve(&arguments, invocation)) return EXIT_USAGE;
    if (invocation->command->run == NULL) {
        problem_set(&invocation->problem, "'%s' must come first", invocation->command->name);
        return EXIT_USAGE;
    }
    if (invocation->command->run(invocation)) return EXIT_SUCCESS;
    return invocation->needs_a_person ? EXIT_USAGE : EXIT_FAILURE;
}

int main(int argc, char **argv) {
    if (argc > 1 && strcmp(argv[1], "bench") == 0) return bench_main(argc - 1, argv + 1);

    umask(S_IRWXG | S_IRWXO);
    (void)setlocale(LC_CTYPE, "C.UTF-8"); /* Names are UTF-8 whatever the user's locale is. */

    struct invocation invocation = {0};
    settings_init_defaults(&invocation.settings);
    int status = run(&invocation, argc, argv);
    settings_deinit(&invocation.settings);
    if (status == EXIT_SUCCESS && (fflush(stdout) != 0 || ferror(stdout))) {
        problem_set(&invocation.problem, "cannot write the output: %s", strerror(errno));
        status = EXIT_FAILURE;
    }
    if (status != EXIT_SUCCESS && invocation.problem.text[0] != '\0')
        terminal_remark("warren: %s", invocation.problem.text);
    return status;
}
