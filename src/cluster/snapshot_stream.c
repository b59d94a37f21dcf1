/* Brings a follower that is behind the leader's log up to its snapshot. The snapshot and the live
 * bodies go over a connection of their own, so heartbeats are not held up, and libraft hears of
 * them only when they are durable. The receiver closes the connection when it is done. */
#include "parts.h"

#define UNSENT_BYTES_MAX (2 * MIB)
#define RETRY_MS 500
#define STALL_MS 30000

/* ---- The leader's end ---- */

struct snapshot_sender {
    struct link *link;
    struct store_export *export;
    uint64_t term, moved_ms;
    bool is_connected, is_reading;
};

void stream_stop(struct peer *peer) {
    struct snapshot_sender *sender = peer->sender;
    if (sender == NULL) return;
    /* A node that has moved dials its peers, so their flags may still name its old address. */
    if (!sender->is_connected) peer->streams_to_own_address = !peer->streams_to_own_address;
    link_abort(sender->link);
    store_export_close(sender->export);
    free(sender);
    peer->sender = NULL;
    /* libraft asks again until the follower's answer comes. */
    peer->stream_again_ms = cluster_awake_ms(peer->cluster) + RETRY_MS;
}

static void send_more(struct link *link);

static void on_piece_read(void *context, int status, struct bytes bytes) {
    struct peer *peer = context;
    struct snapshot_sender *sender = peer->sender;
    if (status < 0) {
        stream_stop(peer);
        return;
    }
    Pb__SnapshotPiece piece = PB__SNAPSHOT_PIECE__INIT;
    piece.term = sender->term;
    piece.is_last = bytes.size == 0;
    link_send(sender->link, PEER_MESSAGE(SNAPSHOT_PIECE, snapshot_piece, &piece), bytes);
    sender->is_reading = piece.is_last; /* There is nothing more to start. */
    send_more(sender->link);
}

static void send_more(struct link *link) {
    struct peer *peer = link->owner;
    struct snapshot_sender *sender = peer->sender;
    sender->moved_ms = cluster_awake_ms(peer->cluster);
    if (!sender->is_connected || sender->is_reading || link_unsent_bytes(link) >= UNSENT_BYTES_MAX)
        return;
    sender->is_reading = true;
    store_export_read(sender->export, on_piece_read, peer);
}

static void on_sender_connected(struct link *link) {
    struct peer *peer = link->owner;
    handshake_send_hello(peer->cluster, link, true);
}

static void on_receiver_hello(struct link *link, const Pb__PeerMessage *message,
                              struct log_entry *tail) {
    (void)tail;
    struct peer *peer = link->owner;
    if (message->kind_case != PB__PEER_MESSAGE__KIND_HELLO ||
        message->hello->raft_id != peer->raft_id) {
        stream_stop(peer);
        return;
    }
    peer->sender->is_connected = true;
    send_more(link);
}

static void on_sender_closed(struct link *link, int status) {
    (void)status;
    stream_stop(link->owner);
}

static const struct link_handlers sender_handlers = {on_sender_connected, on_receiver_hello,
                                                     send_more, on_sender_closed};

void stream_start(struct peer *peer) {
    struct cluster *cluster = peer->cluster;
    if (peer->sender != NULL || cluster_awake_ms(cluster) < peer->stream_again_ms) return;
    struct snapshot_sender *sender = peer->sender = NEW(struct snapshot_sender);
    sender->term = raft_current_term(cluster->raft);
    sender->moved_ms = cluster_awake_ms(cluster);
    sender->export = store_export_open(cluster->store);
    const char *address = peer->streams_to_own_address ? peer->status.address : peer->address;
    sender->link =
        link_dial(cluster->io, address, cluster->options.peer_tls, &sender_handlers, peer);
    peer->streamed_index = store_export_head(sender->export).index;
    log_info("node %u is behind the log: sending it a snapshot of up to %" PRIu64 " MiB",
             peer->node_id, store_export_size(sender->export) / MIB + 1);
}

/* ---- The follower's end ---- */

struct snapshot_receiver {
    struct broker *broker; /* First, as the store gives the loader and on_finished one context. */
    struct cluster *cluster;
    struct link *link;
    struct store_import *import;
    uint64_t sender, term, moved_ms;
    bool is_finishing;
};

void stream_stop_receiving(struct cluster *cluster) {
    struct snapshot_receiver *receiver = cluster->snapshots.receiver;
    if (receiver == NULL) return;
    link_abort(receiver->link);
    store_import_abandon(receiver->import);
    broker_destroy(receiver->broker);
    free(receiver);
    cluster->snapshots.receiver = NULL;
}

static bool has_failed(struct snapshot_receiver *receiver, const char *error) {
    if (error == NULL && !receiver->cluster->has_ended) return false;
    if (error != NULL)
        log_warning("cannot take a snapshot from node %u: %s", node_id_of(receiver->sender), error);
    stream_stop_receiving(receiver->cluster);
    return true;
}

/* libraft has accepted the snapshot. No other event may come before PERSISTED_SNAPSHOT. */
void stream_install(struct cluster *cluster, struct raft_snapshot_metadata metadata) {
    struct snapshot_receiver *receiver = cluster->snapshots.receiver;
    proposer_lose_lease(cluster->proposer, "this node fell too far behind the leader");
    leader_resign(cluster);
    snapshots_abandon(cluster);
    store_load_cancel(cluster->applier.load);
    cluster->applier.load = NULL;

    bool is_installed = !cluster->has_ended && store_import_install(receiver->import);
    if (!cluster->has_ended) receiver->import = NULL;
    if (!is_installed) {
        raft_configuration_close(&metadata.configuration);
        cluster_end(cluster, CLUSTER_FAILED);
        return;
    }
    broker_destroy(cluster->broker);
    cluster->broker = receiver->broker;
    receiver->broker = NULL;
    cluster->applier.index = metadata.index;
    applier_set_members(cluster, configuration_copy(&metadata.configuration),
                        metadata.configuration_index);
    log_info("installed a snapshot from node %u", node_id_of(receiver->sender));
    struct raft_event event = {.type = RAFT_PERSISTED_SNAPSHOT,
                               .persisted_snapshot = {.metadata = metadata, .last = true}};
    consensus_step(cluster, &event, NULL);
}

static void on_finished(void *context, const char *error) {
    struct snapshot_receiver *receiver = context;
    struct cluster *cluster = receiver->cluster;
    struct raft_snapshot_metadata metadata;
    if (error == NULL && cluster->raft->state == RAFT_LEADER) error = "this node now leads";
    if (has_failed(receiver, error)) return;
    if (snapshot_metadata(store_import_head(receiver->import), &metadata)) {
        struct raft_message message = {
            .type = RAFT_INSTALL_SNAPSHOT,
            .server_id = receiver->sender,
            .server_address = "",
            .install_snapshot = {.term = receiver->term,
                                 .last_index = metadata.index,
                                 .last_term = metadata.term,
                                 .conf = metadata.configuration,
                                 .conf_index = metadata.configuration_index}};
        consensus_step(
            cluster, &(struct raft_event){.type = RAFT_RECEIVE, .receive.message = &message}, NULL);
    }
    stream_stop_receiving(cluster);
}

static void on_piece_written(void *context, const char *error) {
    struct snapshot_receiver *receiver = context;
    if (has_failed(receiver, error)) return;
    receiver->moved_ms = cluster_awake_ms(receiver->cluster);
    link_resume(receiver->link);
}

static void on_piece(struct link *link, const Pb__PeerMessage *message, struct log_entry *tail) {
    struct snapshot_receiver *receiver = link->owner;
    if (message->kind_case != PB__PEER_MESSAGE__KIND_SNAPSHOT_PIECE) return;
    link_pause(link);
    receiver->term = message->snapshot_piece->term;
    receiver->is_finishing = message->snapshot_piece->is_last;
    if (receiver->is_finishing)
        store_import_finish(receiver->import, snapshot_load_broker, on_finished, receiver);
    else
        store_import_write(receiver->import, tail ? buffer_bytes(&tail->content) : NO_TAIL,
                           on_piece_written, receiver);
}

static void on_receiver_closed(struct link *link, int status) {
    (void)status;
    struct snapshot_receiver *receiver = link->owner;
    receiver->link = NULL;
    if (!receiver->is_finishing) stream_stop_receiving(receiver->cluster);
}

static const struct link_handlers receiver_handlers = {NULL, on_piece, NULL, on_receiver_closed};

void stream_receive(struct cluster *cluster, struct link *link, uint64_t sender) {
    const struct snapshot_receiver *running = cluster->snapshots.receiver;
    if (running != NULL && running->is_finishing) {
        link_abort(link);
        return;
    }
    stream_stop_receiving(cluster);
    struct snapshot_receiver *receiver = cluster->snapshots.receiver =
        NEW(struct snapshot_receiver);
    *receiver = (struct snapshot_receiver){.cluster = cluster,
                                           .link = link,
                                           .sender = sender,
                                           .import = store_import_open(cluster->store),
                                           .moved_ms = cluster_awake_ms(cluster)};
    link->handlers = &receiver_handlers;
    link->owner = receiver;
}

void stream_tick(struct cluster *cluster) {
    uint64_t now_ms = cluster_awake_ms(cluster);
    const struct snapshot_receiver *receiver = cluster->snapshots.receiver;
    if (receiver != NULL && !receiver->is_finishing && now_ms - receiver->moved_ms >= STALL_MS)
        stream_stop_receiving(cluster);
    FOR_EACH_PEER (peer, cluster) {
        const struct snapshot_sender *sender = peer->sender;
        if (sender != NULL &&
            now_ms - sender->moved_ms >= (sender->is_connected ? STALL_MS : LEASE_MS))
            stream_stop(peer);
    }
}
