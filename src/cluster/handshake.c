/* A new connection until both ends have said who they are. TLS has shown that the other end knows
 * the secret; this shows that it is a node that we may talk Raft with. */
#include "parts.h"

#include <errno.h>

#define WIRE_VERSION 1
#define HANDSHAKE_MS 2000
#define COMPLAINT_EVERY_MS 10000

struct handshake {
    struct cluster *cluster;
    struct link *link;
    uint32_t dialled_node_id; /* 0 if we were dialled. */
    bool is_connected;
    uint64_t started_ms;
    char host[46];
    struct handshake *prev, *next;
};

static bool has_history(const struct cluster *cluster) {
    return store_last_index(cluster->store) > 1;
}

void handshake_send_hello(struct cluster *cluster, struct link *link, bool carries_snapshot) {
    const struct cluster_options *options = &cluster->options;
    Pb__Hello hello = PB__HELLO__INIT;
    hello.wire_version = WIRE_VERSION;
    hello.raft_id = cluster->identity.raft_id;
    hello.cluster_id = cluster->identity.cluster_id;
    hello.run_id = cluster->peers.run_id;
    hello.pins = cluster->identity.pin_list;
    hello.n_pins = cluster->identity.pin_count;
    hello.has_history = has_history(cluster);
    hello.is_serving = proposer_is_serving(cluster->proposer);
    hello.is_alone = peers_is_alone(cluster);
    hello.carries_snapshot = carries_snapshot;
    hello.rules_version = BROKER_RULES_VERSION;
    hello.address = (char *)peers_own_address(cluster);
    hello.amqp_address = (char *)(options->amqp_address ? options->amqp_address : "");
    hello.http_address = (char *)(options->http_address ? options->http_address : "");
    hello.version = WARREN_VERSION;
    link_send(link, PEER_MESSAGE(HELLO, hello, &hello), NO_TAIL);
}

/* A directory with nothing in it yet can be given up at no cost. One with history may hold the only
 * copy of something, so a person decides. */
static bool is_own_id_disputed(struct cluster *cluster, Pb__Pin *const *pins, size_t count) {
    if (!identity_disagrees(&cluster->identity, pins, count, cluster->identity.raft_id))
        return false;
    if (has_history(cluster))
        cluster_fail_as(cluster, CLUSTER_UNWANTED,
                        "the other nodes know node %u by another data directory than %s; start it "
                        "with the right one, or move this one away and start it with --join",
                        cluster->options.node_id, cluster->options.data_path);
    else
        cluster_rejoin(cluster, "this node has lost the data directory that its peers knew");
    return true;
}

bool handshake_share_pins(struct cluster *cluster, Pb__Pin *const *pins, size_t count) {
    if (is_own_id_disputed(cluster, pins, count)) return false;
    return !identity_learn(&cluster->identity, pins, count) || cluster_save_identity(cluster);
}

/* A node that first ran without --peers is a cluster of one. Beside the nodes that it lists it
 * would pass for one of them, and confirm what only its own disk has. Of several such, the first
 * stays. */
static bool must_yield_to(const struct cluster *cluster, const Pb__Hello *hello) {
    const struct peer *peer = peers_find(cluster, node_id_of(hello->raft_id));
    return peers_is_alone(cluster) && peer != NULL && peer->address_is_given && hello->is_serving &&
           (!hello->is_alone || peer->node_id < cluster->options.node_id);
}

static bool check_cluster(struct cluster *cluster, const Pb__Hello *hello,
                          struct problem *refusal) {
    struct identity *identity = &cluster->identity;
    if (hello->cluster_id == 0 || hello->cluster_id == identity->cluster_id) return true;
    if (identity->cluster_id == 0) {
        /* A wiped founder has a cluster id too, but not one to go by. */
        if (!hello->has_history) return problem_set(refusal, "its cluster has not started yet");
        identity->cluster_id = hello->cluster_id;
        return cluster_save_identity(cluster);
    }
    if (hello->has_history && !has_history(cluster))
        cluster_rejoin(cluster, "this node is new and its peers already form a cluster");
    else if (must_yield_to(cluster, hello))
        cluster_fail_as(
            cluster, CLUSTER_UNWANTED,
            "%s holds a cluster of one, and node %u in --peers serves another cluster; to "
            "join that one, move %s away and start this node with --join",
            cluster->options.data_path, node_id_of(hello->raft_id), cluster->options.data_path);
    return problem_set(refusal,
                       "it belongs to another cluster; founders must list the same node ids in "
                       "--peers, and a node that joins must start with an empty data directory");
}

static bool check_hello(struct cluster *cluster, const Pb__Hello *hello, struct problem *refusal) {
    uint32_t node_id = node_id_of(hello->raft_id);
    if (hello->wire_version != WIRE_VERSION)
        return problem_set(
            refusal,
            "it speaks version %u of the peer protocol, and this release speaks version %d",
            hello->wire_version, WIRE_VERSION);
    if (node_id == 0 || node_id == cluster->options.node_id)
        return problem_set(refusal, "it has this node's own id; give each node its own --node-id");
    if (identity_disagrees(&cluster->identity, hello->pins, hello->n_pins, hello->raft_id))
        return problem_set(refusal, "it has lost its data directory, so it must join anew");
    if (is_own_id_disputed(cluster, hello->pins, hello->n_pins) ||
        !check_cluster(cluster, hello, refusal))
        return false;
    return cluster->identity.cluster_id == 0 ||
           handshake_share_pins(cluster, hello->pins, hello->n_pins);
}

static void handshake_free(struct handshake *handshake) {
    DL_DELETE(handshake->cluster->peers.handshakes, handshake);
    free(handshake);
}

static bool is_complaint_due(struct cluster *cluster) {
    return log_is_due(&cluster->peers.next_complaint_ms, cluster_awake_ms(cluster),
                      COMPLAINT_EVERY_MS);
}

static void on_message(struct link *link, const Pb__PeerMessage *message, struct log_entry *tail) {
    (void)tail;
    struct handshake *handshake = link->owner;
    struct cluster *cluster = handshake->cluster;
    bool dialled = handshake->dialled_node_id != 0;
    handshake_free(handshake);
    if (message->kind_case != PB__PEER_MESSAGE__KIND_HELLO || cluster->has_ended) {
        link_abort(link);
        return;
    }
    const Pb__Hello *hello = message->hello;
    /* Even a node that we refuse gets our hello, from which it learns why. */
    if (!dialled) handshake_send_hello(cluster, link, false);
    struct problem refusal = {""};
    if (!check_hello(cluster, hello, &refusal)) {
        if (!cluster->has_ended && is_complaint_due(cluster))
            log_warning("refusing node %u at %s: %s", node_id_of(hello->raft_id), hello->address,
                        refusal.text);
        link_close(link);
    } else if (hello->carries_snapshot) {
        stream_receive(cluster, link, hello->raft_id);
    } else {
        peers_adopt(cluster, link, hello, dialled);
    }
}

/* Dials overlap, as an earlier one may be stuck in TCP's backoff, but only one goes on from here:
 * of two, the ends could each keep a different one. */
static void on_connected(struct link *link) {
    struct handshake *winner = link->owner, *other, *next;
    winner->is_connected = true;
    DL_FOREACH_SAFE (winner->cluster->peers.handshakes, other, next) {
        if (other == winner || other->dialled_node_id != winner->dialled_node_id) continue;
        link_abort(other->link);
        handshake_free(other);
    }
    const struct peer *peer = peers_find(winner->cluster, winner->dialled_node_id);
    if (peer != NULL && peer->link == NULL) {
        handshake_send_hello(winner->cluster, link, false);
        return;
    }
    link_abort(link);
    handshake_free(winner);
}

static void on_closed(struct link *link, int status) {
    struct handshake *handshake = link->owner;
    struct cluster *cluster = handshake->cluster;
    struct peer *peer = peers_find(cluster, handshake->dialled_node_id);
    if (peer != NULL)
        peer_on_dial_failed(peer, status);
    else if (status == -EKEYREJECTED && is_complaint_due(cluster))
        log_warning("refusing a peer connection from %s: it does not have this cluster's secret",
                    handshake->host);
    handshake_free(handshake);
}

static const struct link_handlers link_handlers = {on_connected, on_message, NULL, on_closed};

static struct handshake *handshake_create(struct cluster *cluster) {
    struct handshake *handshake = NEW(struct handshake);
    handshake->cluster = cluster;
    handshake->started_ms = cluster_awake_ms(cluster);
    DL_APPEND(cluster->peers.handshakes, handshake);
    return handshake;
}

void handshake_accept(void *cluster, struct io_stream *stream) {
    struct handshake *handshake = handshake_create(cluster);
    struct io_stream_ends ends;
    io_stream_ends(stream, &ends);
    memcpy(handshake->host, ends.peer_host, sizeof handshake->host);
    handshake->link = link_accept(stream, &link_handlers, handshake);
}

void handshake_dial(struct peer *peer) {
    struct cluster *cluster = peer->cluster;
    struct handshake *handshake;
    DL_FOREACH (cluster->peers.handshakes, handshake)
        if (handshake->dialled_node_id == peer->node_id && handshake->is_connected) return;
    handshake = handshake_create(cluster);
    handshake->dialled_node_id = peer->node_id;
    handshake->link =
        link_dial(cluster->io, peer->address, cluster->options.peer_tls, &link_handlers, handshake);
}

void handshake_expire(struct cluster *cluster, bool all) {
    struct handshake *handshake, *next;
    DL_FOREACH_SAFE (cluster->peers.handshakes, handshake, next) {
        if (!all && cluster_awake_ms(cluster) - handshake->started_ms < HANDSHAKE_MS) continue;
        struct peer *peer = peers_find(cluster, handshake->dialled_node_id);
        if (!all && peer != NULL) peer_on_dial_failed(peer, -ETIMEDOUT);
        link_abort(handshake->link);
        handshake_free(handshake);
    }
}
