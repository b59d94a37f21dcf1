/* When to take a snapshot, and how much log to keep behind it for the other members.
 *
 * A snapshot's note is the list of members:  u64 index of their CHANGE | its content */
#include "parts.h"

#define AWAY_TRAILING_BYTES (64 * MIB)
/* A peer that is catching up gets this many times more, or under load it would never arrive. */
#define CATCHING_UP_FACTOR 32

bool snapshot_metadata(struct snapshot_head head, struct raft_snapshot_metadata *metadata) {
    struct reader note = reader_of(head.note);
    *metadata = (struct raft_snapshot_metadata){
        .index = head.index, .term = head.term, .configuration_index = reader_uint(&note, 8)};
    return head.index != 0 &&
           configuration_decode(reader_bytes(&note, note.bytes_left), &metadata->configuration);
}

bool snapshot_load_broker(void *context, snapshot_next *next, void *reader,
                          struct problem *problem) {
    struct broker **broker = context;
    *broker = broker_load(next, reader, problem);
    return *broker != NULL;
}

/* A follower is sent entries from behind one whose term the leader still knows, so the entry that
 * it has last is kept too. Any member may lead next, so all of them keep it. */
static uint64_t oldest_index_needed(const struct cluster *cluster, uint64_t snapshot_index) {
    const struct store *store = cluster->store;
    uint64_t away_bytes =
        cluster->options.trailing_bytes ? cluster->options.trailing_bytes : AWAY_TRAILING_BYTES;
    uint64_t oldest = snapshot_index + 1, first = store_first_index(store);
    FOR_EACH_PEER (peer, cluster) {
        if (!configuration_find_node(&cluster->raft->configuration, peer->node_id)) continue;
        uint64_t needed = max_u64(peer->status.applied_index, peer->streamed_index);
        bool is_catching_up = peer->link != NULL && needed + 1 >= first;
        uint64_t limit = store_index_within(store, is_catching_up ? CATCHING_UP_FACTOR * away_bytes
                                                                  : away_bytes);
        oldest = min_u64(oldest, max_u64(needed, limit));
    }
    return max_u64(oldest, first);
}

static void on_saved(void *context) {
    struct cluster *cluster = context;
    struct snapshot_head head = store_snapshot_head(cluster->store);
    struct raft_event event = {.type = RAFT_SNAPSHOT};
    ASSERT(snapshot_metadata(head, &event.snapshot.metadata));
    event.snapshot.trailing = (unsigned)(head.index + 1 - cluster->snapshots.keep_from_index);
    consensus_step(cluster, &event, NULL);
}

static void write_image(void *image, void (*on_record)(void *context, struct bytes record),
                        void *context) {
    broker_image_write(image, on_record, context);
}

static void visit_image(void *image, void (*on_ref)(void *context, struct blob_ref ref),
                        void *context) {
    broker_image_visit(image, on_ref, context);
}

static void release_image(void *image) {
    broker_image_destroy(image);
}

/* A node applies what a majority has, which its own disk may lack. The image waits for the disk. */
void snapshots_run(struct cluster *cluster) {
    struct snapshots *snapshots = &cluster->snapshots;
    if (snapshots->image == NULL || store_persisted_index(cluster->store) < snapshots->index)
        return;
    struct snapshot_head head = {snapshots->index, snapshots->term, buffer_bytes(&snapshots->note)};
    struct snapshot_source source = {write_image, visit_image, release_image, snapshots->image};
    snapshots->image = NULL;
    snapshots->keep_from_index = oldest_index_needed(cluster, head.index);
    store_snapshot(cluster->store, head, source, snapshots->keep_from_index, on_saved, cluster);
}

/* Blocked publishers wait for whatever can be freed, however little: the dead log when the alarm
 * begins, and more each time that the messages have halved. */
static bool may_end_disk_alarm(const struct cluster *cluster, uint64_t live_bytes) {
    return cluster->health.alarms & ALARM_DISK &&
           live_bytes < cluster->snapshots.alarm_live_bytes / 2;
}

void snapshots_tick(struct cluster *cluster) {
    struct snapshots *snapshots = &cluster->snapshots;
    const struct applier *applier = &cluster->applier;
    uint64_t live_bytes = broker_live_bytes(cluster->broker);
    /* An alarm that a running snapshot raises must not call for the next one. */
    if (!(cluster->health.alarms & ALARM_DISK) && !store_is_snapshotting(cluster->store))
        snapshots->alarm_live_bytes = UINT64_MAX;
    bool is_worth_it =
        store_tend(cluster->store, live_bytes) || may_end_disk_alarm(cluster, live_bytes);
    bool is_requested = snapshots->requested_index > store_snapshot_head(cluster->store).index;
    if (snapshots->image != NULL || store_is_snapshotting(cluster->store) || applier->index == 0)
        return;
    if (!is_worth_it && !is_requested) return;

    snapshots->image = broker_image_create(cluster->broker);
    snapshots->index = applier->index;
    snapshots->alarm_live_bytes = live_bytes;
    snapshots->term = store_term(cluster->store, applier->index);
    snapshots->note.size = 0;
    buffer_add_uint(&snapshots->note, applier->members_index, 8);
    configuration_encode(&snapshots->note, &applier->members);
}

void snapshots_abandon(struct cluster *cluster) {
    struct snapshots *snapshots = &cluster->snapshots;
    if (snapshots->image != NULL) broker_image_destroy(snapshots->image);
    snapshots->image = NULL;
    buffer_deinit(&snapshots->note);
}

uint64_t cluster_request_snapshot(struct cluster *cluster) {
    return cluster->snapshots.requested_index = cluster->applier.index;
}
