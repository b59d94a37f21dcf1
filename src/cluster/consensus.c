/* Steps libraft and carries out what it asks, in the order that keeps it safe: term and vote to
 * disk, then entries to the log, then messages. */
#include "parts.h"

static uint64_t term_at(void *store, uint64_t index) {
    return store_term(store, index);
}

static bool save_term_and_vote(struct cluster *cluster) {
    struct identity *identity = &cluster->identity;
    uint64_t term = raft_current_term(cluster->raft), voted_for = raft_voted_for(cluster->raft);
    if (term == identity->term && voted_for == identity->voted_for) return true;
    identity->term = term;
    identity->voted_for = voted_for;
    return cluster_save_identity(cluster);
}

/* The entry is the one that we offered, or else the barrier that libraft makes on winning. */
static void append(struct cluster *cluster, const struct raft_update *update,
                   struct log_entry *offered) {
    ASSERT(update->entries.n == 1);
    if (update->entries.index <= store_last_index(cluster->store)) {
        ASSERT(update->entries.index > cluster->applier.index);
        store_truncate(cluster->store, update->entries.index);
        /* A running load may have read what was just dropped. */
        store_load_cancel(cluster->applier.load);
        cluster->applier.load = NULL;
    }
    ASSERT(update->entries.index == store_last_index(cluster->store) + 1);
    if (offered != NULL) {
        store_append(cluster->store, offered);
        return;
    }
    const struct raft_entry *made = update->entries.batch;
    struct log_entry *barrier = log_entry_create();
    barrier->term = made->term;
    barrier->type = (uint8_t)made->type;
    buffer_add(&barrier->content, (struct bytes){made->buf.base, made->buf.len});
    raft_free(made->batch);
    store_append(cluster->store, barrier);
    log_entry_release(barrier);
}

static bool step(struct cluster *cluster, struct raft_event *event, struct log_entry *entry,
                 bool sends) {
    struct raft_update update;
    event->time = cluster_awake_ms(cluster);
    int status = guarded_step(&cluster->guarded, event, &update);
    if (status != 0) {
        if (event->type != RAFT_SUBMIT && event->type != RAFT_TRANSFER)
            cluster_fail(cluster, "Raft cannot go on: %s", raft_strerror(status));
        return false;
    }
    bool may_send = save_term_and_vote(cluster) && !cluster->has_ended && sends;
    if (update_has(&update, RAFT_UPDATE_ENTRIES)) append(cluster, &update, entry);
    for (unsigned i = 0; may_send && i < update.messages.n; i++)
        messages_send(cluster, &update.messages.batch[i], event->type == RAFT_TIMEOUT);
    if (update_has(&update, RAFT_UPDATE_SNAPSHOT))
        stream_install(cluster, update.snapshot.metadata);
    cluster_wake(cluster);
    return true;
}

bool consensus_step(struct cluster *cluster, struct raft_event *event, struct log_entry *entry) {
    return step(cluster, event, entry, true);
}

void consensus_step_unanswered(struct cluster *cluster, struct raft_event *event) {
    step(cluster, event, NULL, false);
}

bool consensus_submit(struct cluster *cluster, struct log_entry *entry) {
    entry->term = raft_current_term(cluster->raft);
    struct raft_entry submitted = {.term = entry->term,
                                   .type = entry->type,
                                   .buf = {entry->content.data, entry->content.size},
                                   .batch = entry};
    struct raft_event event = {.type = RAFT_SUBMIT, .submit = {.entries = &submitted, .n = 1}};
    return consensus_step(cluster, &event, entry);
}

uint64_t consensus_leader(const struct cluster *cluster) {
    const struct raft *raft = cluster->raft;
    if (raft->state == RAFT_LEADER) return raft->id;
    return raft->state == RAFT_FOLLOWER ? raft->follower_state.current_leader.id : 0;
}

uint64_t consensus_match_index(const struct cluster *cluster, uint64_t raft_id) {
    raft_index index;
    return raft_match_index(cluster->raft, raft_id, &index) == 0 ? index : 0;
}

/* What libraft needs of the log at start: terms, types, and the content of each CHANGE. */
struct outline {
    struct raft_entry *entries;
    size_t count;
    struct arena contents;
    struct raft_configuration latest;
};

static bool outline_change(struct outline *outline, struct store *store, uint64_t index,
                           struct raft_entry *described) {
    struct log_entry *entry = store_entry_now(store, index);
    if (entry == NULL) return false;
    struct bytes content = arena_copy(&outline->contents, buffer_bytes(&entry->content));
    log_entry_release(entry);
    described->buf = (struct raft_buffer){(void *)content.data, content.size};
    raft_configuration_close(&outline->latest);
    return configuration_decode(content, &outline->latest);
}

static bool outline_log(struct outline *outline, struct cluster *cluster) {
    struct store *store = cluster->store;
    uint64_t first = store_first_index(store);
    outline->count = store_last_index(store) + 1 - first;
    outline->entries = memory_alloc(outline->count * sizeof *outline->entries);
    outline->latest = configuration_copy(&cluster->applier.members);
    for (size_t i = 0; i < outline->count; i++) {
        struct raft_entry *entry = &outline->entries[i];
        entry->term = store_term(store, first + i);
        entry->type = store_type(store, first + i);
        if (entry->type == RAFT_CHANGE && first + i > cluster->applier.members_index &&
            !outline_change(outline, store, first + i, entry))
            return false;
    }
    return true;
}

static bool start(struct cluster *cluster, const struct outline *outline) {
    struct identity *identity = &cluster->identity;
    if (guard_needs_new_term(&outline->latest, identity->raft_id)) {
        identity->term++;
        identity->voted_for = identity->raft_id;
        if (!cluster_save_identity(cluster)) return false;
    }
    guarded_init(&cluster->guarded, identity->raft_id, (unsigned)random_id(cluster->io));
    cluster->guarded.term_at = term_at;
    cluster->guarded.log = cluster->store;
    cluster->raft = &cluster->guarded.raft;

    struct raft_snapshot_metadata snapshot;
    bool has_snapshot = snapshot_metadata(store_snapshot_head(cluster->store), &snapshot);
    struct raft_event event = {.type = RAFT_START,
                               .start = {.term = identity->term,
                                         .voted_for = identity->voted_for,
                                         .metadata = has_snapshot ? &snapshot : NULL,
                                         .start_index = store_first_index(cluster->store),
                                         .entries = outline->entries,
                                         .n_entries = (unsigned)outline->count}};
    return consensus_step(cluster, &event, NULL);
}

bool consensus_start(struct cluster *cluster, enum store_fault *fault, struct problem *problem) {
    struct outline outline = {0};
    bool is_readable = outline_log(&outline, cluster);
    bool is_started = is_readable && start(cluster, &outline);
    raft_configuration_close(&outline.latest);
    arena_deinit(&outline.contents);
    free(outline.entries);
    *fault = is_readable ? STORE_UNUSABLE : STORE_DAMAGED;
    return is_started || problem_set(problem, "cannot %s the log in %s",
                                     is_readable ? "write" : "read the list of members from",
                                     cluster->options.data_path);
}
