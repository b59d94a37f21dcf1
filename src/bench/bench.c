#include "warren/bench.h"

#include "bench_run.h"
#include "warren/io_system.h"

#include <sys/resource.h>

enum { EXIT_USAGE = 2 };

static void allow_many_connections(void) {
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) != 0) return;
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
}

static int run_with(const struct bench_options *options) {
    if (options->help) {
        bench_options_print_help(stdout);
        return EXIT_SUCCESS;
    }
    struct problem problem;
    struct io_tls *tls = io_tls_create_client(
        &(struct io_tls_files){.authority_path = options->authority_path}, &problem);
    if (tls == NULL) {
        fprintf(stderr, "warren bench: %s\n", problem.text);
        return EXIT_USAGE;
    }
    allow_many_connections();
    bool passed = bench_run(options, tls);
    io_tls_destroy(tls);
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}

int bench_main(int argc, char **argv) {
    struct bench_options options;
    struct problem problem;
    int status = EXIT_USAGE;
    if (bench_options_parse(&options, argc, argv, &problem))
        status = run_with(&options);
    else
        fprintf(stderr, "warren bench: %s. See `warren bench --help`.\n", problem.text);
    bench_options_deinit(&options);
    return status;
}
