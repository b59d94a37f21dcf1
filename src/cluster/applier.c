/* Feeds committed entries to the broker, a bounded amount in each turn. */
#include "parts.h"

#define TURN_BYTES (2 * MIB)
#define ENTRY_COST_BYTES KIB /* What an entry counts for, however small. */

void applier_set_members(struct cluster *cluster, struct raft_configuration members,
                         uint64_t index) {
    raft_configuration_close(&cluster->applier.members);
    cluster->applier.members = members;
    cluster->applier.members_index = index;
    if (!cluster->identity.is_joining ||
        !configuration_has_voter(&members, cluster->identity.raft_id))
        return;
    cluster->identity.is_joining = false;
    if (!cluster_save_identity(cluster)) return;
    log_info("this node has caught up and is now a voter");
    store_drop_set_aside(cluster->store);
}

static void apply_change(struct cluster *cluster, uint64_t index, struct bytes content) {
    struct raft_event event = {.type = RAFT_CONFIGURATION, .configuration.index = index};
    if (!configuration_decode(content, &event.configuration.conf)) {
        cluster_fail(cluster, "the list of members in log entry %" PRIu64 " is malformed", index);
        return;
    }
    applier_set_members(cluster, configuration_copy(&event.configuration.conf), index);
    consensus_step(cluster, &event, NULL);
}

static void apply_command(struct cluster *cluster, uint64_t index, struct bytes content) {
    struct entry_stamp stamp;
    struct bytes batch;
    if (entry_decode(content, &stamp, &batch) && stamp.rules_version > BROKER_RULES_VERSION) {
        cluster_fail(cluster,
                     "the log uses version %u of the broker's rules, and this release knows "
                     "up to version %d; upgrade this node",
                     stamp.rules_version, BROKER_RULES_VERSION);
        return;
    }
    const struct applied *applied =
        broker_apply(cluster->broker, index, content, proposer_lease(cluster->proposer));
    /* A node that is not serving is replaying what has been reported before. */
    for (size_t i = 0; i < applied->warning_count && proposer_is_serving(cluster->proposer); i++)
        log_warning("%.*s", BYTES_PRINTED(applied->warnings[i]));
    proposer_on_applied(cluster->proposer, applied);
    /* The entry that opened our lease is fresh, and may come before any report of the time. */
    if (!cluster->knows_log_time && proposer_is_serving(cluster->proposer))
        cluster_set_time_ms(cluster, broker_stamp(cluster->broker).time_ms);
}

static void apply(struct cluster *cluster, const struct log_entry *entry) {
    struct applier *applier = &cluster->applier;
    uint64_t index = ++applier->index;
    if (entry->type == RAFT_COMMAND) apply_command(cluster, index, buffer_bytes(&entry->content));
    if (entry->type == RAFT_CHANGE) apply_change(cluster, index, buffer_bytes(&entry->content));
    applier->recent[index % RECENT_DIGESTS].index = index;
    applier->recent[index % RECENT_DIGESTS].digest = broker_digest(cluster->broker);
}

static bool has_work(const struct cluster *cluster) {
    return !cluster->has_ended && cluster->applier.index < raft_commit_index(cluster->raft);
}

static void on_loaded(void *context, struct log_entry *const *entries, size_t count) {
    struct cluster *cluster = context;
    cluster->applier.load = NULL;
    for (size_t i = 0; i < count && has_work(cluster); i++) apply(cluster, entries[i]);
    /* With none, the store has reported damage, and the tick tries again if the node goes on. */
    if (count > 0) cluster_wake(cluster);
}

void applier_run(struct cluster *cluster) {
    struct applier *applier = &cluster->applier;
    if (io_timer_is_running(applier->resume_timer)) return;
    for (size_t bytes = 0; applier->load == NULL && has_work(cluster);) {
        if (bytes >= TURN_BYTES) {
            io_timer_start(applier->resume_timer, 0);
            return;
        }
        struct log_entry *entry = store_entry(cluster->store, applier->index + 1);
        if (entry == NULL) {
            applier->load =
                store_load(cluster->store, applier->index + 1, TURN_BYTES, on_loaded, cluster);
            return;
        }
        bytes += entry->content.size + ENTRY_COST_BYTES;
        apply(cluster, entry);
    }
}
