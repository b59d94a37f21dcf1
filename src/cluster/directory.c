/* From a data directory to a started Raft: a new one founds a cluster or joins one, and a damaged
 * one is set aside so that the node can recover from its peers under a new Raft id. */
#include "parts.h"

static void on_persisted(void *context, uint64_t index) {
    struct cluster *cluster = context;
    if (cluster->raft == NULL || cluster->has_ended || index <= cluster->raft->last_stored) return;
    struct raft_event event = {.type = RAFT_PERSISTED_ENTRIES, .persisted_entries.index = index};
    consensus_step(cluster, &event, NULL);
}

static void on_fault(void *context, enum store_fault fault, const char *text) {
    struct cluster *cluster = context;
    if (fault == STORE_UNUSABLE || cluster->raft == NULL) {
        log_error("%s", text);
        cluster_end(cluster, CLUSTER_FAILED);
    } else {
        damage_note(cluster, text);
    }
}

static const struct store_handlers store_handlers = {on_persisted, on_fault};

static int compare_node_ids(const void *a, const void *b) {
    return (int)((const struct peer_address *)a)->node_id -
           (int)((const struct peer_address *)b)->node_id;
}

bool directory_append_members(struct store *store, uint64_t term,
                              struct raft_configuration members) {
    struct log_entry *entry = log_entry_create();
    entry->term = term;
    entry->type = RAFT_CHANGE;
    configuration_encode(&entry->content, &members);
    raft_configuration_close(&members);
    store_append(store, entry);
    log_entry_release(entry);
    return store_flush(store);
}

/* Every founder writes the same first entry for itself, so they can start in any order. */
static bool write_founding_entry(struct cluster *cluster) {
    struct cluster_options *options = &cluster->options;
    struct raft_configuration founders;
    raft_configuration_init(&founders);
    qsort(options->peers, options->peer_count, sizeof options->peers[0], compare_node_ids);
    for (size_t i = 0; i < options->peer_count; i++)
        configuration_add(&founders, options->peers[i].node_id, options->peers[i].address,
                          RAFT_VOTER);
    if (options->peer_count == 0) configuration_add(&founders, options->node_id, "", RAFT_VOTER);
    return directory_append_members(cluster->store, 1, founders);
}

/* Until a node has met a leader or a candidate it has promised nothing. Its flags then count as in
 * a new directory, so a first start with wrong ones leaves no trace. */
static bool is_blank(const struct cluster *cluster) {
    const struct identity *identity = &cluster->identity;
    return identity->term <= 1 && store_last_index(cluster->store) <= 1 &&
           store_snapshot_head(cluster->store).index == 0 &&
           !(identity->is_joining && identity->cluster_id != 0);
}

static bool take_identity_from_flags(struct cluster *cluster) {
    const struct cluster_options *options = &cluster->options;
    struct identity *identity = &cluster->identity;
    store_truncate(cluster->store, 1);
    if (options->joins || store_has_set_aside(cluster->store))
        identity_join(identity, cluster->io, options->node_id);
    else
        identity_found(identity, cluster->io, options);
    return store_flush(cluster->store) && identity_save(identity, cluster->store) &&
           (identity->is_joining || write_founding_entry(cluster));
}

static bool settle_identity(struct cluster *cluster, struct problem *problem) {
    const struct cluster_options *options = &cluster->options;
    if (is_blank(cluster) && !take_identity_from_flags(cluster))
        return problem_set(problem, "cannot write to %s; check its free space", options->data_path);
    uint32_t owner = node_id_of(cluster->identity.raft_id);
    if (owner == 0)
        return problem_set(problem, "a restore into %s was interrupted; run it again",
                           options->data_path);
    return owner == options->node_id ||
           problem_set(problem,
                       "%s belongs to node %u, not node %u; check --node-id and --data-dir",
                       options->data_path, owner, options->node_id);
}

static bool load_state(struct cluster *cluster, enum store_fault *fault, struct problem *problem) {
    struct snapshot_head head = store_snapshot_head(cluster->store);
    if (head.index == 0) {
        cluster->broker = broker_create();
        return true;
    }
    if (!store_load_snapshot(cluster->store, snapshot_load_broker, &cluster->broker, fault,
                             problem))
        return false;
    struct raft_snapshot_metadata metadata;
    *fault = STORE_DAMAGED;
    if (!snapshot_metadata(head, &metadata))
        return problem_set(problem, "the snapshot in %s has no list of members",
                           cluster->options.data_path);
    cluster->applier.index = head.index;
    applier_set_members(cluster, metadata.configuration, metadata.configuration_index);
    return true;
}

static bool try_open(struct cluster *cluster, enum store_fault *fault, struct problem *problem) {
    const struct cluster_options *options = &cluster->options;
    cluster->store = store_open(cluster->io, options->data_path, options->store_tuning,
                                &store_handlers, cluster, fault, problem);
    if (cluster->store == NULL) return false;
    *fault = STORE_UNUSABLE;
    if (!identity_load(&cluster->identity, cluster->store, problem)) return false;
    if (cluster->identity.must_rejoin) {
        *fault = STORE_DAMAGED;
        return problem_set(problem, "%s was given up in the last run", options->data_path);
    }
    if (!settle_identity(cluster, problem) || !load_state(cluster, fault, problem) ||
        !consensus_start(cluster, fault, problem))
        return false;
    /* Left by a crash just after a recovery, it would be kept in place of what is set aside next.
     */
    if (!cluster->identity.is_joining && cluster->raft->configuration.n > 1)
        store_drop_set_aside(cluster->store);
    return true;
}

void directory_close(struct cluster *cluster) {
    store_close(cluster->store);
    broker_destroy(cluster->broker);
    raft_configuration_close(&cluster->applier.members);
    raft_configuration_init(&cluster->applier.members);
    cluster->store = NULL;
    cluster->broker = NULL;
    cluster->applier.index = cluster->applier.members_index = 0;
}

bool directory_open(struct cluster *cluster, struct problem *problem) {
    const struct cluster_options *options = &cluster->options;
    enum store_fault fault;
    if (try_open(cluster, &fault, problem)) return true;
    if (fault != STORE_DAMAGED) return false;
    /* Of two founders, the other alone is no majority and could not take this one back. */
    if (options->peer_count < 3 && !options->joins && !cluster->identity.must_rejoin)
        return problem_set(problem,
                           "%s; if a majority of its cluster runs without it, start it with --join "
                           "and --peers to recover from them; otherwise use `warren restore`",
                           problem->text);
    log_warning("%s: moving its files to %s/set-aside and recovering from the other nodes",
                problem->text, options->data_path);
    directory_close(cluster);
    return store_set_aside(cluster->io, options->data_path, problem) &&
           try_open(cluster, &fault, problem);
}
