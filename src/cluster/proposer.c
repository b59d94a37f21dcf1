#include "batch.h"
#include "parts.h"

#include <stdio.h>

/* With this many small batches on their way, the next one grows instead. Two keep the disk busy
 * while a confirm travels; more only make the batches smaller. A large one never waits, so that the
 * followers work on it while the next is read. */
#define SMALL_IN_FLIGHT_MAX 2
#define SMALL_BATCH_BYTES (64 * KIB)
#define NODE_UNAPPLIED_BYTES_MAX (16 * MIB)
#define SOON_MS 2
#define ARREARS_KEPT_US 20000 /* After the last entry that reported some. */

/* For is_worth_staying_awake. */
#define LONE_BATCH_BYTES (16 * KIB)
#define TURNAROUND_US 150 /* From an answer to the client's next command. */
#define AWAKE_US 750

struct sealed_batch {
    struct log_entry *entry;
    uint64_t number, sealed_us;
    struct sealed_batch *prev, *next;
};

struct proposer {
    struct cluster *cluster;
    struct proposer_watcher *watchers, *next_watcher;
    struct subject *subjects, *last_subject;
    uint64_t last_subject_id;
    char alarm[96];

    uint64_t lease, nonce;
    uint64_t asked_to_replace; /* In the OpenLease that is on its way, if `has_asked`. */
    bool has_asked, is_retiring;

    struct batch open;
    bool is_urgent;
    struct io_timer *soon_timer;
    uint64_t run_channel; /* The publishes at the end of `open` that have no command yet. */
    Pb__Publish run;

    struct sealed_batch *unapplied, *unsent;
    uint64_t sealed_number, applied_number;
    size_t unapplied_bytes, small_in_flight;
    uint64_t applied_us;      /* When a batch was last applied. */
    uint64_t usual_commit_us; /* A moving average. */
    uint32_t arrears;
    uint64_t arrears_heard_us;
};

/* A handler may remove any watcher, so the next one is kept where proposer_unwatch can move it. */
#define TELL_WATCHERS(proposer, handler, ...)                                                      \
    for (struct proposer_watcher *watcher = (proposer)->watchers; watcher != NULL;                 \
         watcher = (proposer)->next_watcher) {                                                     \
        (proposer)->next_watcher = watcher->next;                                                  \
        if (watcher->handler != NULL) watcher->handler(watcher, ##__VA_ARGS__);                    \
    }

void proposer_watch(struct proposer *proposer, struct proposer_watcher *watcher) {
    DL_APPEND(proposer->watchers, watcher);
}

void proposer_unwatch(struct proposer *proposer, struct proposer_watcher *watcher) {
    if (proposer->next_watcher == watcher) proposer->next_watcher = watcher->next;
    DL_DELETE(proposer->watchers, watcher);
}

void proposer_add_subject(struct proposer *proposer, struct subject *subject) {
    subject->id = ++proposer->last_subject_id;
    HASH_ADD(hh, proposer->subjects, id, sizeof subject->id, subject);
}

void proposer_remove_subject(struct proposer *proposer, struct subject *subject) {
    if (proposer->last_subject == subject) proposer->last_subject = NULL;
    HASH_DELETE(hh, proposer->subjects, subject);
}

static void dispatch(struct proposer *proposer, const struct effect *effect) {
    struct subject *subject = proposer->last_subject;
    if (subject == NULL || subject->id != effect->subject)
        HASH_FIND(hh, proposer->subjects, &effect->subject, sizeof effect->subject, subject);
    proposer->last_subject = subject;
    if (subject != NULL) subject->on_effect(subject, effect);
}

/* ---- Filling the open batch ---- */

static void end_run(struct proposer *proposer) {
    if (proposer->run.count == 0) return;
    Pb__Command command = COMMAND(PUBLISH, publish, &proposer->run);
    command.subject = proposer->run_channel;
    batch_add(&proposer->open, &command);
    proposer->run.count = 0;
}

static bool is_small(const struct sealed_batch *batch) {
    return batch->entry->content.size < SMALL_BATCH_BYTES;
}

/* A client that waits for each answer spends as long on waking this thread as on a fast disk. The
 * sign of one is a lone little batch right behind the last. Where commits are slow, polling would
 * only burn CPU. */
static bool is_worth_staying_awake(const struct proposer *proposer,
                                   const struct sealed_batch *batch) {
    return proposer->unapplied == batch && batch->entry->content.size < LONE_BATCH_BYTES &&
           batch->sealed_us - proposer->applied_us < TURNAROUND_US &&
           proposer->usual_commit_us < AWAKE_US;
}

static void seal(struct proposer *proposer) {
    end_run(proposer);
    struct sealed_batch *batch = NEW(struct sealed_batch);
    batch->number = ++proposer->sealed_number;
    batch->entry = batch_seal(&proposer->open, proposer->lease, batch->number);
    batch->sealed_us = io_now_us(proposer->cluster->io);
    DL_APPEND(proposer->unapplied, batch);
    if (proposer->unsent == NULL) proposer->unsent = batch;
    proposer->unapplied_bytes += batch->entry->content.size;
    proposer->small_in_flight += is_small(batch);
    proposer->is_urgent = false;
    io_timer_stop(proposer->soon_timer);
    if (is_worth_staying_awake(proposer, batch)) io_stay_awake(proposer->cluster->io, AWAKE_US);
}

static void hurry(void *context) {
    struct proposer *proposer = context;
    proposer->is_urgent = true;
    cluster_wake(proposer->cluster);
}

static void note_added(struct proposer *proposer, enum urgency urgency) {
    if (batch_size(&proposer->open) >= ENTRY_FULL_BYTES) {
        seal(proposer);
        cluster_wake(proposer->cluster);
    } else if (proposer->is_urgent) {
        return;
    } else if (urgency == PROPOSE_NOW) {
        hurry(proposer);
    } else if (!io_timer_is_running(proposer->soon_timer)) {
        io_timer_start(proposer->soon_timer, SOON_MS);
    }
}

void proposer_propose(struct proposer *proposer, const Pb__Command *command, enum urgency urgency) {
    if (proposer->lease == 0) return;
    end_run(proposer);
    batch_add(&proposer->open, command);
    note_added(proposer, urgency);
}

void proposer_publish(struct proposer *proposer, uint64_t channel, const struct message *message) {
    if (proposer->lease == 0) return;
    if (proposer->run_channel != channel) end_run(proposer);
    struct buffer *blobs = batch_blobs(&proposer->open);
    if (proposer->run.count++ == 0) {
        proposer->run_channel = channel;
        proposer->run.position = (uint32_t)blobs->size;
    }
    message_encode(buffer_extend(blobs, message_blob_size(message)), message);
    note_added(proposer, PROPOSE_NOW);
}

void proposer_stage(struct proposer *proposer, uint64_t channel, struct bytes chunk) {
    if (proposer->lease == 0) return;
    struct buffer *blobs = batch_blobs(&proposer->open);
    Pb__Stage stage = PB__STAGE__INIT;
    stage.position = (uint32_t)blobs->size;
    uint8_t *blob = buffer_extend(blobs, BLOB_HEAD_BYTES + chunk.size);
    bytes_store(blob + BLOB_HEAD_BYTES, chunk);
    blob_seal(blob, BLOB_HEAD_BYTES + chunk.size);

    Pb__Command command = COMMAND(STAGE, stage, &stage);
    command.subject = channel;
    proposer_propose(proposer, &command, PROPOSE_NOW);
}

/* ---- Getting batches to the leader ---- */

/* False if there is no way to the leader now; proposer_resend is called when there is one. */
static bool send_to_leader(struct cluster *cluster, struct log_entry *entry) {
    if (cluster->leader.term != 0) {
        leader_accept(cluster, entry);
        return true;
    }
    struct peer *leader = peers_linked(cluster, cluster->leader_id);
    if (leader == NULL) return false;
    Pb__Forward forward = PB__FORWARD__INIT;
    forward.term = cluster->leader_term;
    link_send(leader->link, PEER_MESSAGE(FORWARD, forward, &forward),
              buffer_bytes(&entry->content));
    return true;
}

void proposer_resend(struct proposer *proposer) {
    proposer->unsent = proposer->unapplied;
    proposer->has_asked = false;
    cluster_wake(proposer->cluster);
}

static struct lease_view own_lease(const struct proposer *proposer) {
    const struct cluster *cluster = proposer->cluster;
    for (size_t i = 0; i < broker_lease_count(cluster->broker); i++) {
        struct lease_view lease = broker_lease_at(cluster->broker, i);
        if (lease.node_id == cluster->options.node_id) return lease;
    }
    return (struct lease_view){0};
}

/* A node that is behind names an old lease and is ignored. It asks again once it knows better. */
static void ask_for_lease(struct proposer *proposer) {
    struct cluster *cluster = proposer->cluster;
    if (proposer->is_retiring || cluster->identity.is_joining) return;
    if (cluster->applier.index < raft_commit_index(cluster->raft)) return;
    Pb__OpenLease open = PB__OPEN_LEASE__INIT;
    open.node_id = cluster->options.node_id;
    open.replaces = own_lease(proposer).id;
    open.nonce = proposer->nonce;
    if (proposer->has_asked && proposer->asked_to_replace == open.replaces) return;

    struct log_entry *entry = batch_of_one(&COMMAND(OPEN_LEASE, open_lease, &open));
    proposer->has_asked = send_to_leader(cluster, entry);
    proposer->asked_to_replace = open.replaces;
    log_entry_release(entry);
}

static bool open_batch_may_go(const struct proposer *proposer) {
    return proposer->small_in_flight < SMALL_IN_FLIGHT_MAX ||
           batch_size(&proposer->open) >= SMALL_BATCH_BYTES;
}

void proposer_flush(struct proposer *proposer) {
    if (proposer->lease == 0) ask_for_lease(proposer);
    if (proposer->is_urgent && open_batch_may_go(proposer)) seal(proposer);
    while (proposer->unsent != NULL && send_to_leader(proposer->cluster, proposer->unsent->entry))
        proposer->unsent = proposer->unsent->next;
}

static void drop_oldest(struct proposer *proposer) {
    struct sealed_batch *batch = proposer->unapplied;
    if (proposer->unsent == batch) proposer->unsent = batch->next;
    proposer->unapplied_bytes -= batch->entry->content.size;
    proposer->small_in_flight -= is_small(batch);
    DL_DELETE(proposer->unapplied, batch);
    log_entry_release(batch->entry);
    free(batch);
}

/* ---- The lease ---- */

static void forget_lease(struct proposer *proposer) {
    while (proposer->unapplied != NULL) drop_oldest(proposer);
    batch_deinit(&proposer->open);
    io_timer_stop(proposer->soon_timer);
    proposer->run.count = 0;
    proposer->lease = proposer->sealed_number = proposer->applied_number = 0;
    proposer->is_urgent = proposer->has_asked = false;
    proposer->nonce = random_id(proposer->cluster->io);
}

void proposer_lose_lease(struct proposer *proposer, const char *reason) {
    bool was_serving = proposer->lease != 0;
    forget_lease(proposer);
    cluster_wake(proposer->cluster);
    if (!was_serving) return;
    if (!proposer->is_retiring) log_warning("not serving: %s", reason);
    TELL_WATCHERS(proposer, on_lease_lost, reason)
}

static void note_progress(struct proposer *proposer, uint64_t applied_number) {
    proposer->applied_us = io_now_us(proposer->cluster->io);
    proposer->applied_number = applied_number;
    while (proposer->unapplied != NULL && proposer->unapplied->number <= applied_number) {
        uint64_t took_us = proposer->applied_us - proposer->unapplied->sealed_us;
        histogram_add(&proposer->cluster->commit_us, took_us);
        proposer->usual_commit_us = (7 * proposer->usual_commit_us + took_us) / 8;
        drop_oldest(proposer);
    }
    TELL_WATCHERS(proposer, on_progress)
}

/* Most entries say nothing of arrears, so they end by age. Zeroing them then saves each later
 * publish a look at the clock. */
static void hear_of_arrears(struct proposer *proposer, uint32_t arrears) {
    if (arrears > 0) proposer->arrears_heard_us = io_now_us(proposer->cluster->io);
    proposer->arrears = arrears > 0 ? arrears : proposer_arrears(proposer);
}

void proposer_on_applied(struct proposer *proposer, const struct applied *applied) {
    for (size_t i = 0; i < applied->effect_count; i++) dispatch(proposer, &applied->effects[i]);

    hear_of_arrears(proposer, applied->arrears);

    struct lease_view lease = own_lease(proposer);
    bool is_ours = lease.nonce == proposer->nonce;
    if (proposer->lease == 0) {
        if (!is_ours || !lease.is_open) return;
        proposer->lease = lease.id;
        log_info("serving clients");
        TELL_WATCHERS(proposer, on_serving)
    } else if (!is_ours || !lease.is_open) {
        proposer_lose_lease(proposer, "this node was out of the leader's reach for too long");
    } else if (lease.applied_batch > proposer->applied_number) {
        note_progress(proposer, lease.applied_batch);
    }
}

/* The end of the lease travels as its last command, so all before it are applied first. */
bool proposer_retire(struct proposer *proposer) {
    if (!proposer->is_retiring) {
        Pb__EndLease end = PB__END_LEASE__INIT;
        end.lease = proposer->lease;
        proposer->is_retiring = true;
        proposer_propose(proposer, &COMMAND(END_LEASE, end_lease, &end), PROPOSE_NOW);
    }
    return proposer->lease == 0;
}

void proposer_set_alarm(struct proposer *proposer, const char *reason) {
    if (strcmp(proposer->alarm, reason) == 0) return;
    (void)snprintf(proposer->alarm, sizeof proposer->alarm, "%s", reason);
    if (reason[0] != '\0')
        log_warning("publishers are blocked: %s", reason);
    else
        log_info("publishers are no longer blocked");
    TELL_WATCHERS(proposer, on_alarm, proposer_alarm(proposer))
}

const char *proposer_alarm(const struct proposer *proposer) {
    return proposer->alarm[0] != '\0' ? proposer->alarm : NULL;
}

bool proposer_is_serving(const struct proposer *proposer) {
    return proposer->lease != 0;
}

uint64_t proposer_lease(const struct proposer *proposer) {
    return proposer->lease;
}

bool proposer_is_unattended(const struct proposer *proposer) {
    return proposer->lease != 0 && proposer->subjects == NULL && proposer->unapplied == NULL;
}

uint64_t proposer_nonce(const struct proposer *proposer) {
    return proposer->nonce;
}

bool proposer_is_full(const struct proposer *proposer) {
    return proposer->unapplied_bytes >= NODE_UNAPPLIED_BYTES_MAX;
}

uint64_t proposer_latest_batch(const struct proposer *proposer) {
    return proposer->sealed_number + (proposer->open.entry != NULL);
}

uint64_t proposer_applied_batch(const struct proposer *proposer) {
    return proposer->applied_number;
}

uint64_t proposer_usual_commit_us(const struct proposer *proposer) {
    return proposer->usual_commit_us;
}

void proposer_report_arrears(struct proposer *proposer, uint32_t message_count) {
    proposer->open.arrears = (uint32_t)max_u64(proposer->open.arrears, message_count);
}

uint32_t proposer_arrears(const struct proposer *proposer) {
    if (proposer->arrears == 0) return 0;
    uint64_t age_us = io_now_us(proposer->cluster->io) - proposer->arrears_heard_us;
    return age_us < ARREARS_KEPT_US ? proposer->arrears : 0;
}

struct proposer *proposer_create(struct cluster *cluster) {
    struct proposer *proposer = NEW(struct proposer);
    proposer->cluster = cluster;
    proposer->nonce = random_id(cluster->io);
    proposer->soon_timer = io_timer_create(cluster->io, hurry, proposer);
    pb__publish__init(&proposer->run);
    return proposer;
}

void proposer_destroy(struct proposer *proposer) {
    forget_lease(proposer);
    io_timer_destroy(proposer->soon_timer);
    HASH_CLEAR(hh, proposer->subjects);
    free(proposer);
}
