/* warren-sim: runs seeds in worker processes, so that a crash is just one more failed seed. */
#include "run.h"
#include "warren/log.h"

#include <getopt.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#define JOBS_MAX 256
#define FAILURES_MAX 20
#define SEED_SECONDS_MAX 20 /* Of processor time. */
#define PROGRESS_EVERY 500
#define NO_SEED UINT64_MAX

static const char usage[] =
    "Runs whole clusters on a simulated clock, network and disk, and checks Warren's promises.\n\n"
    "  warren-sim --seeds FIRST-LAST [--jobs N] [--twice] [--first-failure]\n"
    "  warren-sim --seed N --verbose\n\n"
    "  --jobs N          use this many processes\n"
    "  --twice           run each seed twice, and fail unless both runs are exactly alike\n"
    "  --first-failure   stop at the first seed that fails, not the twentieth\n"
    "  --verbose         show each fault, and the nodes' logs\n";

struct options {
    uint64_t first, last, jobs, failures_max;
    bool is_verbose, runs_twice;
};

struct worker {
    pid_t process;
    uint64_t seed;
    struct run_totals totals;
};

/* In memory that the processes share. */
struct board {
    atomic_uint_fast64_t next_seed;
    struct worker workers[JOBS_MAX];
};

static bool parse_range(const char *text, uint64_t *first, uint64_t *last) {
    char *end;
    *first = *last = strtoull(text, &end, 10);
    if (end != text && *end == '-') *last = strtoull(end + 1, &end, 10);
    return end != text && *end == '\0' && *first <= *last && *last < NO_SEED / 2;
}

static bool parse(int count, char **arguments, struct options *options) {
    static const struct option known[] = {{"seeds", required_argument, NULL, 's'},
                                          {"seed", required_argument, NULL, 's'},
                                          {"jobs", required_argument, NULL, 'j'},
                                          {"twice", no_argument, NULL, 't'},
                                          {"verbose", no_argument, NULL, 'v'},
                                          {"first-failure", no_argument, NULL, 'f'},
                                          {0}};
    bool is_valid = true;
    for (int letter; is_valid && (letter = getopt_long(count, arguments, "", known, NULL)) != -1;) {
        switch (letter) {
        case 's': is_valid = parse_range(optarg, &options->first, &options->last); break;
        case 'j': is_valid = parse_range(optarg, &options->jobs, &options->jobs); break;
        case 't': options->runs_twice = true; break;
        case 'v': options->is_verbose = true; break;
        case 'f': options->failures_max = 1; break;
        default: is_valid = false;
        }
    }
    return is_valid && optind == count && options->first != NO_SEED && options->jobs >= 1 &&
           options->jobs <= JOBS_MAX;
}

static void run_one(const struct options *options, uint64_t seed, struct run_totals *totals) {
    uint64_t digest = run_seed(seed, options->is_verbose, totals);
    if (!options->runs_twice || run_seed(seed, false, &(struct run_totals){0}) == digest) return;
    (void)fprintf(stderr, "seed %" PRIu64 " went another way the second time\n", seed);
    _exit(EXIT_FAILURE);
}

static void start_worker(const struct options *options, struct board *board,
                         struct worker *worker) {
    pid_t process = fork();
    ASSERT(process >= 0);
    if (process > 0) {
        worker->process = process;
        return;
    }
    while ((worker->seed = board->next_seed++) <= options->last) {
        uint64_t begun = worker->seed - options->first;
        if (begun > 0 && begun % PROGRESS_EVERY == 0)
            (void)fprintf(stderr, "%" PRIu64 " seeds so far\n", begun);
        setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value.tv_sec = SEED_SECONDS_MAX}, NULL);
        run_one(options, worker->seed, &worker->totals);
    }
    worker->seed = NO_SEED;
    exit(EXIT_SUCCESS); /* LeakSanitizer has the last word. */
}

static uint64_t run_workers(const struct options *options, struct board *board) {
    uint64_t failures = 0;
    board->next_seed = options->first;
    for (size_t i = 0; i < options->jobs; i++) start_worker(options, board, &board->workers[i]);
    int status;
    for (pid_t process; (process = wait(&status)) > 0;) {
        struct worker *worker = board->workers;
        while (worker->process != process) worker++;
        if (status == 0) continue;
        if (++failures == options->failures_max) board->next_seed = options->last + 1;
        if (worker->seed == NO_SEED) continue;
        (void)fprintf(stderr, "FAILED%s: warren-sim --seed %" PRIu64 " --verbose\n",
                      WTERMSIG(status) == SIGVTALRM ? " (it hung)" : "", worker->seed);
        start_worker(options, board, worker);
    }
    return failures;
}

static void print_totals(const struct board *board, uint64_t failures) {
    struct run_totals sum = {0};
    for (const struct worker *worker = board->workers; worker < board->workers + JOBS_MAX;
         worker++) {
        sum.seeds += worker->totals.seeds;
        sum.simulated_ms += worker->totals.simulated_ms;
        sum.confirmed += worker->totals.confirmed;
        sum.delivered += worker->totals.delivered;
        sum.redelivered += worker->totals.redelivered;
        sum.no_ack_delivered += worker->totals.no_ack_delivered;
        sum.gets += worker->totals.gets;
        sum.cancels += worker->totals.cancels;
        sum.faults += worker->totals.faults;
        sum.terms += worker->totals.terms;
        sum.recoveries += worker->totals.recoveries;
    }
    printf("%" PRIu64 " seeds passed, %" PRIu64 " failed: %" PRIu64 " simulated seconds, %" PRIu64
           " faults, %" PRIu64 " terms, %" PRIu64 " starts after lost data, %" PRIu64
           " confirms, %" PRIu64 " deliveries (%" PRIu64 " redelivered, %" PRIu64
           " no-ack), %" PRIu64 " gets, %" PRIu64 " cancels\n",
           sum.seeds, failures, sum.simulated_ms / 1000, sum.faults, sum.terms, sum.recoveries,
           sum.confirmed, sum.delivered, sum.redelivered, sum.no_ack_delivered, sum.gets,
           sum.cancels);
}

int main(int count, char **arguments) {
    struct options options = {.first = NO_SEED, .jobs = 1, .failures_max = FAILURES_MAX};
    if (!parse(count, arguments, &options)) {
        (void)fputs(usage, stderr);
        return 2;
    }
    (void)setvbuf(stderr, NULL, _IOLBF, 0); /* Or two workers' lines could run into each other. */
    log_set_level(options.is_verbose ? LOG_DEBUG : LOG_NOTHING);
    struct board *board =
        mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    ASSERT(board != MAP_FAILED);
    uint64_t failures = 0;
    if (options.first == options.last) /* In this process, for a debugger. */
        run_one(&options, options.first, &board->workers[0].totals);
    else
        failures = run_workers(&options, board);
    print_totals(board, failures);
    return failures > 0;
}
