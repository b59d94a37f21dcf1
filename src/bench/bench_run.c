/* One run, as a sequence of phases. Each has a step that starts it and a test that ends it. */
#include "bench_run.h"

#include "bench_report.h"
#include "warren/io_system.h"

#include <inttypes.h>
#include <signal.h>
#include <time.h>

#define TICK_MS 10
#define ACK_FLUSH_TICKS 50
#define HANDSHAKES_MAX 256 /* At once, so as not to overflow the broker's listen queue. */
#define PACE_US_MIN 200
#define PACE_US_MAX 50000

struct run {
    struct workload workload;
    struct outcome outcome;
    struct bench_client admin, *idlers;
    struct bench_publisher *publishers;
    struct bench_consumer *consumers;
    struct bench_churner *churners;
    size_t idler_count, publisher_count, consumer_count, churner_count; /* Started so far. */
    struct io_timer *timer;
    size_t phase;
    uint64_t ticks, phase_began_us;
    uint64_t activity, activity_ms; /* A sum of counters, and when it last changed. */
    struct progress progress;
    bool is_interrupted, has_declared, has_given_up;
};

static const struct endpoint *place(const struct run *run, const struct endpoints *chosen,
                                    size_t index) {
    const struct bench_options *options = run->workload.options;
    if (chosen->count == 0) chosen = &options->brokers;
    if (chosen->count == 0) chosen = &options->publish_to;
    if (chosen->count == 0) chosen = &options->consume_from;
    ASSERT(chosen->count > 0);
    return &chosen->items[index % chosen->count];
}

static double phase_seconds(const struct run *run) {
    return (double)(io_now_us(run->workload.pool.io) - run->phase_began_us) / 1e6;
}

static void each_client(struct run *run, void (*act)(struct bench_client *client)) {
    act(&run->admin);
    for (size_t i = 0; i < run->idler_count; i++) act(&run->idlers[i]);
    for (size_t i = 0; i < run->publisher_count; i++) act(&run->publishers[i].client);
    for (size_t i = 0; i < run->consumer_count; i++) act(&run->consumers[i].client);
    for (size_t i = 0; i < run->churner_count; i++) act(&run->churners[i].client);
}

static bool all_are_ready(struct run *run) {
    return run->workload.pool.ready_count == run->workload.pool.live_count;
}

static bool all_are_closed(struct run *run) {
    return run->workload.pool.live_count == 0;
}

/* ---- Declaring and deleting ---- */

static void on_admin_open(struct bench_client *client) {
    struct run *run = CONTAINER_OF(client, struct run, admin);
    if (run->has_declared)
        topology_delete(&run->workload.topology, client);
    else
        topology_declare(&run->workload.topology, client);
    run->has_declared = true;
}

static void on_admin_method(struct bench_client *client, const struct amqp_method *method) {
    const struct bench_options *options = CONTAINER_OF(client, struct run, admin)->workload.options;
    if (method->id == AMQP_QUEUE_DECLARE_OK && method->message_count > 0 &&
        options->publishers > 0 && options->consumers > 0)
        bench_client_fail(client, "queue '%.*s' is not empty: drain it with --publishers 0",
                          BYTES_PRINTED(method->queue));
}

/* RabbitMQ leads a quorum queue from the node that declares it: that is the first URL. */
static void connect_admin(struct run *run) {
    static const struct client_handlers handlers = {on_admin_open, on_admin_method};
    bench_client_connect(&run->admin, &run->workload.pool,
                         place(run, &run->workload.options->brokers, 0), &handlers);
}

static void begin_deleting(struct run *run) {
    if (run->has_declared && run->workload.options->name == NULL) connect_admin(run);
}

static void begin_closing(struct run *run) {
    for (size_t i = 0; i < run->consumer_count; i++) {
        bench_consumer_ack(&run->consumers[i]);
        if (run->workload.options->stalls) bench_client_abort(&run->consumers[i].client);
    }
    each_client(run, bench_client_close);
}

/* ---- Connecting ---- */

static void start_consumer(struct run *run) {
    const struct endpoints *chosen = &run->workload.options->consume_from;
    size_t index = run->consumer_count++;
    /* Given several brokers, the first consumer is not where the first publisher is. */
    bench_consumer_start(&run->consumers[index], &run->workload, index,
                         place(run, chosen, index + (chosen->count == 0)));
}

/* False if all have been started. */
static bool start_next_client(struct run *run, bool with_consumers) {
    static const struct client_handlers idle = {0};
    struct workload *workload = &run->workload;
    const struct bench_options *options = workload->options;
    size_t index;
    if (run->idler_count < options->idle_connections) {
        index = run->idler_count++;
        bench_client_connect(&run->idlers[index], &workload->pool,
                             place(run, &options->brokers, index), &idle);
    } else if (run->publisher_count < options->publishers) {
        index = run->publisher_count++;
        bench_publisher_start(&run->publishers[index], workload, (uint32_t)index,
                              place(run, &options->publish_to, index));
    } else if (run->churner_count < options->churners) {
        index = run->churner_count++;
        bench_churner_start(&run->churners[index], workload, index,
                            place(run, &options->brokers, index));
    } else if (with_consumers && run->consumer_count < options->consumers) {
        start_consumer(run);
    } else {
        return false;
    }
    return true;
}

static bool keep_connecting(struct run *run, bool with_consumers) {
    const struct client_pool *pool = &run->workload.pool;
    while (pool->live_count - pool->ready_count < HANDSHAKES_MAX)
        if (!start_next_client(run, with_consumers)) return all_are_ready(run);
    return false;
}

static bool consumes_last(const struct bench_options *options) {
    return options->fills_first || options->publishers == 0;
}

static void begin_connecting(struct run *run) {
    run->outcome.setup_seconds = phase_seconds(run);
    bench_client_close(&run->admin);
}

static bool has_connected(struct run *run) {
    return keep_connecting(run, !consumes_last(run->workload.options));
}

/* ---- Loading ---- */

/* The loop's timers count whole milliseconds, which would show in every latency. Off the loop. */
static void sleep_until_due(void *context) {
    const struct workload *workload = &((struct run *)context)->workload;
    uint64_t step_us = max_u64(1000000 / workload->options->rate, PACE_US_MIN);
    uint64_t elapsed_us = io_now_us(workload->pool.io) - workload->started_us;
    uint64_t pause_us = min_u64(step_us - elapsed_us % step_us, PACE_US_MAX);
    nanosleep(&(struct timespec){.tv_nsec = (long)pause_us * 1000}, NULL);
}

static void pump_publishers(void *context) {
    struct run *run = context;
    if (!run->workload.is_loading) return;
    for (size_t i = 0; i < run->publisher_count; i++) bench_publisher_pump(&run->publishers[i]);
    if (run->workload.options->rate > 0)
        io_work(run->workload.pool.io, IO_LANE_BACKGROUND, sleep_until_due, pump_publishers, run);
}

static void set_period(struct workload *workload, uint64_t from_us, uint64_t to_us) {
    struct meter *meters[] = {&workload->confirms, &workload->deliveries, &workload->replies,
                              &workload->churn};
    for (size_t i = 0; i < COUNT_OF(meters); i++) {
        meters[i]->from_us = from_us;
        meters[i]->to_us = to_us;
    }
}

static void begin_loading(struct run *run) {
    struct workload *workload = &run->workload;
    const struct bench_options *options = workload->options;
    run->outcome.connect_seconds = phase_seconds(run);
    run->outcome.started_at =
        (double)io_wall_ms(workload->pool.io) / 1e3 + (double)options->warm_up_seconds;
    run->progress.at_us = workload->started_us = io_now_us(workload->pool.io);
    uint64_t from_us = workload->started_us + options->warm_up_seconds * 1000000;
    set_period(workload, from_us,
               options->count ? UINT64_MAX : from_us + options->seconds * 1000000);
    workload->is_loading = true;
    pump_publishers(run);
    for (size_t i = 0; i < run->churner_count; i++) bench_churner_begin_cycle(&run->churners[i]);
}

static bool has_loaded(struct run *run) {
    struct workload *workload = &run->workload;
    const struct bench_options *options = workload->options;
    uint64_t now_us = io_now_us(workload->pool.io);
    if (options->count > 0)
        return run->is_interrupted || !options->publishers || workload->published == options->count;
    run->activity_ms = io_now_ms(workload->pool.io); /* It ends by itself, so needs no timeout. */
    if (run->is_interrupted) set_period(workload, workload->confirms.from_us, now_us);
    return now_us >= workload->confirms.to_us;
}

static void begin_settling(struct run *run) {
    run->workload.is_loading = false;
}

static bool has_settled(struct run *run) {
    const struct workload *workload = &run->workload;
    for (size_t i = 0; i < run->churner_count; i++)
        if (run->churners[i].began_us != 0) return false;
    return workload->confirms.total + workload->nacked == workload->published;
}

/* ---- Draining ---- */

static uint64_t count_awaited(const struct workload *workload) {
    const struct bench_options *options = workload->options;
    if (options->consumers == 0 || options->stalls) return 0;
    if (options->publishers == 0)
        return options->count * bench_copies(options) - workload->deliveries.total;
    if (options->replies && workload->replies.total < workload->confirms.total)
        return workload->confirms.total - workload->replies.total;
    return workload->ledger.owed;
}

static void begin_draining(struct run *run) {
    struct workload *workload = &run->workload;
    if (consumes_last(workload->options) && workload->options->count > 0)
        workload->deliveries.from_us = io_now_us(workload->pool.io);
}

static bool has_drained(struct run *run) {
    bool is_abandoned = run->is_interrupted && run->workload.options->publishers == 0;
    return keep_connecting(run, true) && (is_abandoned || count_awaited(&run->workload) == 0);
}

/* ---- The sequence ---- */

enum { DECLARING, CONNECTING, LOADING, SETTLING, DRAINING, CLOSING, DELETING, LEAVING, PHASES };

static const struct {
    const char *awaited;
    void (*begin)(struct run *run);
    bool (*is_over)(struct run *run);
} phases[PHASES] = {
    [DECLARING] = {"the queues to be declared", connect_admin, all_are_ready},
    [CONNECTING] = {"connections to open", begin_connecting, has_connected},
    [LOADING] = {"confirms", begin_loading, has_loaded},
    [SETTLING] = {"the last confirms", begin_settling, has_settled},
    [DRAINING] = {"the last deliveries", begin_draining, has_drained},
    [CLOSING] = {"connections to close", begin_closing, all_are_closed},
    [DELETING] = {"the queues to be deleted", begin_deleting, all_are_ready},
    [LEAVING] = {"the connection to close", begin_closing, all_are_closed},
};

static void enter(struct run *run, size_t phase) {
    struct io *io = run->workload.pool.io;
    run->phase = phase;
    if (phase < PHASES) phases[phase].begin(run);
    run->phase_began_us = io_now_us(io);
    run->activity_ms = io_now_ms(io);
}

static bool has_timed_out(struct run *run) {
    const struct workload *workload = &run->workload;
    const struct bench_options *options = workload->options;
    uint64_t now_ms = io_now_ms(workload->pool.io), patience_ms = options->timeout_seconds * 1000;
    uint64_t activity = workload->pool.steps + workload->confirms.total + workload->nacked +
                        workload->deliveries.total + workload->replies.total;
    if (activity != run->activity) run->activity_ms = now_ms;
    run->activity = activity;
    if (run->phase == DRAINING)
        patience_ms +=
            max_u64(options->delay_ms.most,
                    options->dead_lettering == DEAD_LETTER_EXPIRED ? options->ttl_ms.most : 0);
    return now_ms - run->activity_ms > patience_ms;
}

/* A failed run still deletes its queues, if it can. */
static void give_up(struct run *run) {
    run->workload.is_loading = false;
    if (run->phase < SETTLING && run->workload.options->count == 0)
        set_period(&run->workload, run->workload.confirms.from_us,
                   io_now_us(run->workload.pool.io));
    each_client(run, bench_client_abort);
    run->has_given_up = true;
    enter(run, run->phase < DELETING ? DELETING : PHASES);
}

static void check_health(struct run *run) {
    struct problem *failure = &run->workload.pool.failure;
    if (failure->text[0] != '\0' && !run->has_given_up) {
        give_up(run);
    } else if (has_timed_out(run)) {
        if (run->phase == DRAINING) run->outcome.missing = count_awaited(&run->workload);
        if (failure->text[0] == '\0')
            problem_set(failure, "waited %" PRIu64 " s in vain for %s",
                        run->workload.options->timeout_seconds, phases[run->phase].awaited);
        give_up(run);
    }
}

static void on_tick(void *context) {
    struct run *run = context;
    struct workload *workload = &run->workload;
    check_health(run);
    while (run->phase < PHASES && phases[run->phase].is_over(run)) enter(run, run->phase + 1);
    if (run->phase == PHASES) {
        io_stop(workload->pool.io);
        return;
    }
    if (++run->ticks % ACK_FLUSH_TICKS == 0)
        for (size_t i = 0; i < run->consumer_count; i++) bench_consumer_ack(&run->consumers[i]);
    if (!workload->options->quiet && run->phase >= LOADING && run->phase <= DRAINING &&
        io_now_us(workload->pool.io) >= run->progress.at_us + 1000000)
        bench_report_progress(workload, &run->progress);
    io_timer_start(run->timer, TICK_MS);
}

/* The first ends the load early, with a full check and report. Another gives up. */
static void on_interrupt(void *context) {
    struct run *run = context;
    if (run->is_interrupted || run->phase != LOADING) {
        problem_set(&run->workload.pool.failure, "interrupted");
        if (run->phase < PHASES) give_up(run);
    }
    run->is_interrupted = true;
}

static struct run *run_create(const struct bench_options *options, struct io *io,
                              struct io_tls *tls) {
    struct run *run = NEW(struct run);
    run->workload.options = options;
    run->workload.pool = (struct client_pool){io, tls};
    run->workload.ledger.copies = bench_copies(options);
    topology_init(&run->workload.topology, options, io);
    noise_init(&run->workload.noise);
    run->idlers = memory_alloc(options->idle_connections * sizeof *run->idlers);
    run->publishers = memory_alloc(options->publishers * sizeof *run->publishers);
    run->consumers = memory_alloc(options->consumers * sizeof *run->consumers);
    run->churners = memory_alloc(options->churners * sizeof *run->churners);
    run->timer = io_timer_create(io, on_tick, run);
    return run;
}

static void run_destroy(struct run *run) {
    each_client(run, bench_client_abort);
    io_drain(run->workload.pool.io);
    for (size_t i = 0; i < run->publisher_count; i++) bench_publisher_deinit(&run->publishers[i]);
    for (size_t i = 0; i < run->consumer_count; i++) bench_consumer_deinit(&run->consumers[i]);
    free(run->idlers);
    free(run->publishers);
    free(run->consumers);
    free(run->churners);
    io_timer_destroy(run->timer);
    topology_deinit(&run->workload.topology);
    ledger_deinit(&run->workload.ledger);
    free(run);
}

bool bench_run(const struct bench_options *options, struct io_tls *tls) {
    struct io *io = io_create();
    struct run *run = run_create(options, io, tls);
    io_on_signal(io, SIGINT, on_interrupt, run);
    io_on_signal(io, SIGTERM, on_interrupt, run);
    enter(run, DECLARING);
    io_timer_start(run->timer, TICK_MS);
    io_run(io);
    run->outcome.cpu_seconds = (double)clock() / CLOCKS_PER_SEC;
    bool passed = bench_report_result(&run->workload, &run->outcome);
    run_destroy(run);
    io_destroy(io);
    return passed;
}
