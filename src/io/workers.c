/* The threads of each lane, and the way back from any thread to the loop.
 *
 * libuv's pool would let a compaction delay a commit, and its async handle spins while the sender
 * is between two steps, which hurts when both share a core. Hence threads and an eventfd. */
#include "loop.h"

#include "warren/log.h"

#include <errno.h>
#include <pthread.h>
#include <sys/eventfd.h>

#define LANE_THREADS_MAX 4

struct job {
    io_callback *work, *done;
    void *context;
    struct job *prev, *next;
};

struct lane {
    struct workers *workers;
    pthread_mutex_t mutex;
    pthread_cond_t has_news;
    struct job *waiting;
    bool is_stopping;
    pthread_t threads[LANE_THREADS_MAX];
    size_t thread_count;
};

struct workers {
    struct lane lanes[IO_LANES];
    struct watch *bell;
    pthread_mutex_t mutex; /* For the next three. */
    pthread_cond_t has_worked;
    struct job *worked, *posted;
    struct job *spare; /* From here on, the loop's alone. */
    size_t unreported_count;
};

static const struct {
    const char *thread_name;
    size_t thread_count;
} lane_kinds[IO_LANES] = {
    [IO_LANE_LOG] = {"warren-log", 1},
    [IO_LANE_READ] = {"warren-read", LANE_THREADS_MAX},
    [IO_LANE_BACKGROUND] = {"warren-tidy", 1},
    [IO_LANE_COMPUTE] = {"warren-compute", 1},
};

static struct job *take_first(struct job **list) {
    struct job *job = *list;
    if (job != NULL) DL_DELETE(*list, job);
    return job;
}

static void hand_to_loop(struct workers *workers, struct job **list, struct job *job) {
    pthread_mutex_lock(&workers->mutex);
    bool was_empty = *list == NULL;
    DL_APPEND(*list, job);
    pthread_mutex_unlock(&workers->mutex);
    if (!was_empty) return;
    eventfd_write(workers->bell->descriptor, 1);
    pthread_cond_signal(&workers->has_worked);
}

static struct job *await_job(struct lane *lane) {
    pthread_mutex_lock(&lane->mutex);
    while (lane->waiting == NULL && !lane->is_stopping)
        pthread_cond_wait(&lane->has_news, &lane->mutex);
    struct job *job = take_first(&lane->waiting);
    pthread_mutex_unlock(&lane->mutex);
    return job;
}

static void *run_lane(void *context) {
    struct lane *lane = context;
    for (struct job *job = await_job(lane); job != NULL; job = await_job(lane)) {
        job->work(job->context);
        hand_to_loop(lane->workers, &lane->workers->worked, job);
    }
    return NULL;
}

static void start_threads(struct lane *lane, enum io_lane kind) {
    while (lane->thread_count < lane_kinds[kind].thread_count) {
        pthread_t *thread = &lane->threads[lane->thread_count++];
        int error = pthread_create(thread, NULL, run_lane, lane);
        if (error != 0) {
            log_error("cannot start a thread: %s", strerror(error));
            abort();
        }
        pthread_setname_np(*thread, lane_kinds[kind].thread_name);
    }
}

void io_work(struct io *io, enum io_lane lane, io_callback *work, io_callback *done,
             void *context) {
    struct workers *workers = io->workers;
    struct job *job = workers->spare != NULL ? take_first(&workers->spare) : NEW(struct job);
    *job = (struct job){work, done, context};
    workers->unreported_count++;

    struct lane *queue = &workers->lanes[lane];
    start_threads(queue, lane);
    pthread_mutex_lock(&queue->mutex);
    DL_APPEND(queue->waiting, job);
    pthread_mutex_unlock(&queue->mutex);
    pthread_cond_signal(&queue->has_news);
}

void io_post(struct io *io, io_callback *run, void *context) {
    struct job *job = NEW(struct job);
    *job = (struct job){.done = run, .context = context};
    hand_to_loop(io->workers, &io->workers->posted, job);
}

/* One at a time, as a `done` may itself call io_drain. */
static bool report_one(struct workers *workers, bool waits) {
    pthread_mutex_lock(&workers->mutex);
    while (waits && workers->worked == NULL)
        pthread_cond_wait(&workers->has_worked, &workers->mutex);
    struct job *job = take_first(&workers->worked);
    pthread_mutex_unlock(&workers->mutex);
    if (job == NULL) return false;
    workers->unreported_count--;
    DL_PREPEND(workers->spare, job);
    if (job->done != NULL) job->done(job->context);
    return true;
}

void io_drain(struct io *io) {
    while (io->workers->unreported_count > 0) report_one(io->workers, true);
}

static void run_posted(struct job *job) {
    job->done(job->context);
    free(job);
}

static void on_bell(void *context, int events) {
    (void)events;
    struct workers *workers = context;
    eventfd_t rings;
    eventfd_read(workers->bell->descriptor, &rings);

    /* Jobs that these reports start must not keep the loop here, however soon they end. */
    for (size_t left = workers->unreported_count; left > 0 && report_one(workers, false);) left--;

    pthread_mutex_lock(&workers->mutex);
    struct job *posted = workers->posted;
    workers->posted = NULL;
    bool has_more = workers->worked != NULL;
    pthread_mutex_unlock(&workers->mutex);
    if (has_more) eventfd_write(workers->bell->descriptor, 1);
    while (posted != NULL) run_posted(take_first(&posted));
}

struct workers *workers_create(struct io *io) {
    int descriptor = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (descriptor < 0) {
        log_error("cannot create an event loop: %s", strerror(errno));
        abort();
    }
    struct workers *workers = NEW(struct workers);
    workers->bell = watch_create(io, descriptor, on_bell, workers);
    watch_for(workers->bell, UV_READABLE);
    pthread_mutex_init(&workers->mutex, NULL);
    pthread_cond_init(&workers->has_worked, NULL);
    for (size_t i = 0; i < IO_LANES; i++) {
        workers->lanes[i].workers = workers;
        pthread_mutex_init(&workers->lanes[i].mutex, NULL);
        pthread_cond_init(&workers->lanes[i].has_news, NULL);
    }
    return workers;
}

static void stop_lane(struct lane *lane) {
    pthread_mutex_lock(&lane->mutex);
    lane->is_stopping = true;
    pthread_mutex_unlock(&lane->mutex);
    pthread_cond_broadcast(&lane->has_news);
    for (size_t i = 0; i < lane->thread_count; i++) pthread_join(lane->threads[i], NULL);
}

void workers_destroy(struct workers *workers) {
    while (workers->unreported_count > 0) report_one(workers, true);
    for (size_t i = 0; i < IO_LANES; i++) stop_lane(&workers->lanes[i]);
    while (workers->spare != NULL) free(take_first(&workers->spare));
    while (workers->posted != NULL) run_posted(take_first(&workers->posted));
    watch_destroy(workers->bell);
    free(workers);
}
