#include "warren/barrier.h"

#define PATIENCE_MS 1000

struct barrier {
    struct io *io;
    struct proposer *proposer;
    struct subject subject; /* New in each round, so that a late answer cannot end the next one. */
    struct io_task start;
    struct io_timer *timer; /* Runs while a round does. */
    uint64_t round;         /* The last one started. */
    struct barrier_wait *waits;
};

static void end_round(struct barrier *barrier) {
    while (barrier->waits != NULL && barrier->waits->round <= barrier->round) {
        struct barrier_wait *wait = barrier->waits;
        barrier_cancel(barrier, wait);
        wait->on_passed(wait);
    }
    if (barrier->waits != NULL) io_task_schedule(barrier->io, &barrier->start);
}

static void on_round_over(void *context) {
    struct barrier *barrier = context;
    io_timer_stop(barrier->timer);
    proposer_remove_subject(barrier->proposer, &barrier->subject);
    end_round(barrier);
}

static void on_synced(struct subject *subject, const struct effect *effect) {
    (void)effect;
    on_round_over(CONTAINER_OF(subject, struct barrier, subject));
}

static void start_round(void *context) {
    struct barrier *barrier = context;
    if (io_timer_is_running(barrier->timer) || barrier->waits == NULL) return;
    barrier->round++;
    if (!proposer_is_serving(barrier->proposer)) {
        end_round(barrier);
        return;
    }
    proposer_add_subject(barrier->proposer, &barrier->subject);
    Pb__Empty empty = PB__EMPTY__INIT;
    Pb__Command command = PB__COMMAND__INIT;
    command.subject = barrier->subject.id;
    command.action_case = PB__COMMAND__ACTION_SYNC;
    command.sync = &empty;
    proposer_propose(barrier->proposer, &command, PROPOSE_NOW);
    io_timer_start(barrier->timer, PATIENCE_MS);
}

struct barrier *barrier_create(struct io *io, struct cluster *cluster) {
    struct barrier *barrier = NEW(struct barrier);
    barrier->io = io;
    barrier->proposer = cluster_proposer(cluster);
    barrier->subject.on_effect = on_synced;
    barrier->start = (struct io_task){.run = start_round, .context = barrier};
    barrier->timer = io_timer_create(io, on_round_over, barrier);
    return barrier;
}

void barrier_destroy(struct barrier *barrier) {
    ASSERT(barrier->waits == NULL);
    if (io_timer_is_running(barrier->timer))
        proposer_remove_subject(barrier->proposer, &barrier->subject);
    io_timer_destroy(barrier->timer);
    io_task_cancel(barrier->io, &barrier->start);
    free(barrier);
}

void barrier_wait(struct barrier *barrier, struct barrier_wait *wait) {
    /* The running round will not do: its command may precede a write that the caller knows of. */
    wait->round = barrier->round + 1;
    DL_APPEND(barrier->waits, wait);
    io_task_schedule(barrier->io, &barrier->start);
}

void barrier_cancel(struct barrier *barrier, struct barrier_wait *wait) {
    if (wait->round == 0) return;
    DL_DELETE(barrier->waits, wait);
    wait->round = 0;
}
