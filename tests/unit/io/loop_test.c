#include "link.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>

#define JOBS 200

struct tally {
    struct io *io;
    struct io_timer *timer;
    struct io_task task;
    size_t worked, done;
};

struct job {
    struct tally *tally;
    size_t worked_as, done_as;
};

static void count(void *context) {
    ((struct tally *)context)->done++;
}

static void stop(void *context) {
    count(context);
    io_stop(((struct tally *)context)->io);
}

static void schedule_task(void *context) {
    struct tally *tally = context;
    io_task_schedule(tally->io, &tally->task);
    io_task_schedule(tally->io, &tally->task);
}

static void test_a_timers_task_runs_once_before_the_loop_blocks(void **state) {
    struct link *link = *state;
    struct tally tally = {
        link->io, io_timer_create(link->io, schedule_task, &tally), {stop, &tally}};
    io_timer_start(tally.timer, 1);
    link_run_ms(link, 20000);
    assert_true(io_timer_is_running(link->pause));
    assert_int_equal(tally.done, 1);
    io_timer_destroy(tally.timer);
}

static void restart_at_once(void *context) {
    count(context);
    io_timer_start(((struct tally *)context)->timer, 0);
}

static void test_a_timer_that_restarts_at_once_starves_nothing(void **state) {
    struct link *link = *state;
    struct tally tally = {link->io, io_timer_create(link->io, restart_at_once, &tally)};
    io_timer_start(tally.timer, 0);
    link_open(link);
    RUN_UNTIL(link, link->client.is_connected && tally.done > 100);
    io_timer_destroy(tally.timer);
}

static void test_a_loop_that_stays_awake_serves_sockets_and_timers(void **state) {
    struct link *link = *state;
    struct tally tally = {link->io, io_timer_create(link->io, count, &tally)};
    io_stay_awake(link->io, UINT32_MAX);
    io_timer_start(tally.timer, 2);
    link_open(link);
    RUN_UNTIL(link, link->client.is_connected && tally.done == 1);
    io_timer_destroy(tally.timer);
}

static void work(void *context) {
    struct job *job = context;
    job->worked_as = job->tally->worked++;
}

static void done(void *context) {
    struct job *job = context;
    job->done_as = job->tally->done++;
}

static void test_a_lane_keeps_its_order_in_the_loop_and_in_a_drain(void **state) {
    struct link *link = *state;
    struct tally tally = {0};
    struct job jobs[JOBS];
    for (size_t i = 0; i < JOBS; i++) {
        if (i == JOBS / 2) RUN_UNTIL(link, tally.done == i);
        jobs[i].tally = &tally;
        io_work(link->io, IO_LANE_LOG, work, done, &jobs[i]);
    }
    io_drain(link->io);
    assert_int_equal(tally.done, JOBS);
    for (size_t i = 0; i < JOBS; i++) assert_true(jobs[i].worked_as == i && jobs[i].done_as == i);
}

static void post(void *context) {
    io_post(((struct tally *)context)->io, count, context);
}

static void test_posts_and_signals_reach_the_loop_but_not_a_drain(void **state) {
    struct link *link = *state;
    struct tally tally = {link->io};
    io_on_signal(link->io, SIGUSR1, count, &tally);
    assert_int_equal(raise(SIGUSR1), 0);
    io_work(link->io, IO_LANE_READ, post, count, &tally);
    io_drain(link->io);
    assert_int_equal(tally.done, 1);
    RUN_UNTIL(link, tally.done == 3);
}

static void add_name(void *context, const char *name) {
    buffer_printf(context, "%s", name);
}

static void test_files_are_written_locked_and_listed(void **state) {
    struct link *link = *state;
    struct io *io = link->io;
    char directory[96], path[128], text[16];
    (void)snprintf(directory, sizeof directory, "%s/a/b/", link->directory);
    (void)snprintf(path, sizeof path, "%sfile", directory);
    assert_int_equal(io_directory_create(io, directory), 0);
    assert_int_equal(io_file_open(io, path, IO_OPEN_READ), -ENOENT);
    int file = io_file_open(io, path, IO_OPEN_WRITE | IO_OPEN_CREATE);
    assert_int_equal(io_file_allocate(io, file, 8), 0);
    assert_int_equal(io_file_write(io, file, BYTES("abc"), 2), 0);
    assert_int_equal(io_file_sync(io, file), 0);
    assert_int_equal(io_file_read(io, file, text, sizeof text, 0), 8);
    assert_memory_equal(text, "\0\0abc\0\0\0", 8);
    assert_int_equal(io_directory_create(io, path), -ENOTDIR);

    int again = io_file_open(io, path, IO_OPEN_READ);
    assert_int_equal(io_file_lock(io, file), 0);
    assert_int_equal(io_file_lock(io, again), -EWOULDBLOCK);
    io_file_close(io, file);
    assert_int_equal(io_file_lock(io, again), 0);
    io_file_close(io, again);

    struct buffer names = {0};
    assert_int_equal(io_directory_list(io, directory, add_name, &names), 0);
    assert_bytes_equal(buffer_bytes(&names), BYTES("file"));
    buffer_deinit(&names);

    struct io_resources resources;
    io_resources(io, directory, &resources);
    assert_in_range(resources.memory_used_bytes, 1, resources.memory_total_bytes);
    assert_in_range(resources.files_open, 3, resources.files_max);
    assert_true(resources.disk_free_bytes > 0);
}

static void note_run(void *has_run) {
    *(bool *)has_run = true;
}

TEST(test_post_that_the_loop_never_reached_runs_at_the_end) {
    struct io *io = io_create();
    bool has_run = false;
    io_post(io, note_run, &has_run);
    io_destroy(io);
    assert_true(has_run);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_post_that_the_loop_never_reached_runs_at_the_end),
        LINK_TEST(test_a_timers_task_runs_once_before_the_loop_blocks),
        LINK_TEST(test_a_timer_that_restarts_at_once_starves_nothing),
        LINK_TEST(test_a_loop_that_stays_awake_serves_sockets_and_timers),
        LINK_TEST(test_a_lane_keeps_its_order_in_the_loop_and_in_a_drain),
        LINK_TEST(test_posts_and_signals_reach_the_loop_but_not_a_drain),
        LINK_TEST(test_files_are_written_locked_and_listed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
