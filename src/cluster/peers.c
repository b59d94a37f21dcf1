/* Keeps one link to each other member. Either end dials when there is none, so a node that moved
 * needs only its own flags changed, and a silent link is replaced instead of waiting out TCP. */
#include "parts.h"

#include <errno.h>
#include <stdio.h>

#define SILENCE_MS 1500
#define DIAL_EVERY_MS 250
#define QUICK_DIALS 4 /* A dying process closes its links a moment before its listener. */
#define QUICK_DIAL_MS 10
#define CROSSING_MS 1000
#define COMPLAINT_EVERY_MS 30000

struct peer *peers_find(const struct cluster *cluster, uint32_t node_id) {
    FOR_EACH_PEER (peer, cluster)
        if (peer->node_id == node_id) return peer;
    return NULL;
}

struct peer *peers_linked(const struct cluster *cluster, uint64_t raft_id) {
    struct peer *peer = peers_find(cluster, node_id_of(raft_id));
    return peer != NULL && peer->link != NULL && peer->raft_id == raft_id ? peer : NULL;
}

bool peers_is_alone(const struct cluster *cluster) {
    return cluster->raft->configuration.n == 1 && cluster->identity.pin_count == 1 &&
           is_founder_id(cluster->identity.raft_id);
}

/* A node without fellow members seeks those that its flags name, as they may form a cluster. */
static bool is_wanted(const struct peer *peer) {
    const struct cluster *cluster = peer->cluster;
    return cluster->identity.is_joining ||
           (peer->address_is_given &&
            (store_last_index(cluster->store) <= 1 || peers_is_alone(cluster))) ||
           configuration_find_node(&cluster->raft->configuration, peer->node_id) != NULL;
}

/* NULL if every slot is in use. */
static struct peer *find_or_add(struct cluster *cluster, uint32_t node_id) {
    struct peer *found = peers_find(cluster, node_id);
    for (size_t i = 0; found == NULL && i < PEERS_MAX; i++) {
        struct peer *slot = &cluster->peers.slots[i];
        if (slot->cluster != NULL && (slot->link || slot->address_is_given || is_wanted(slot)))
            continue;
        *slot = (struct peer){.cluster = cluster, .node_id = node_id};
        found = slot;
    }
    return found;
}

static void copy_text(char *to, size_t size, const char *text) {
    (void)snprintf(to, size, "%s", text);
}

static void dial_after(struct peer *peer, uint64_t delay_ms) {
    peer->dial_at_ms = cluster_awake_ms(peer->cluster) + delay_ms;
    if (delay_ms < TICK_MS) io_timer_start(peer->cluster->peers.dial_timer, delay_ms);
}

static void dial_those_due(void *context) {
    struct cluster *cluster = context;
    FOR_EACH_PEER (peer, cluster) {
        if (peer->link != NULL || peer->address[0] == '\0' || !is_wanted(peer)) continue;
        if (cluster->has_ended || cluster_awake_ms(cluster) < peer->dial_at_ms) continue;
        dial_after(peer, DIAL_EVERY_MS);
        handshake_dial(peer);
    }
}

void peer_on_dial_failed(struct peer *peer, int status) {
    struct cluster *cluster = peer->cluster;
    if (peer->link != NULL) return;
    if (status == -ECONNREFUSED) {
        peer->is_gone = true;
        cluster_wake(cluster);
    } else if (++peer->failed_dials < QUICK_DIALS) {
        dial_after(peer, QUICK_DIAL_MS);
    }
    if (status == 0 || status == -ECONNRESET) return;
    if (status == -ECONNREFUSED &&
        cluster_awake_ms(cluster) - cluster->health.started_ms < LEASE_MS)
        return;
    if (log_is_due(&peer->next_complaint_ms, cluster_awake_ms(cluster), COMPLAINT_EVERY_MS))
        log_warning("cannot reach node %u at %s: %s", peer->node_id, peer->address,
                    status == -EKEYREJECTED ? "it has another cluster secret" : strerror(-status));
}

static void forget_link(struct peer *peer) {
    link_abort(peer->link);
    peer->link = NULL;
    peer->has_reported = false;
    replication_reset(peer);
}

static void lose_link(struct peer *peer, const char *cause) {
    struct cluster *cluster = peer->cluster;
    forget_link(peer);
    stream_stop(peer);
    peer->streamed_index = peer->failed_dials = 0;
    if (cluster->has_ended || cluster->stop_by_ms != 0) return;
    log_warning("lost the link to node %u: %s", peer->node_id, cause);
    dial_after(peer, 0);
    if (peer->raft_id == consensus_leader(cluster)) election_on_leader_closed(cluster);
}

static void on_message(struct link *link, const Pb__PeerMessage *message, struct log_entry *tail) {
    messages_receive(link->owner, message, tail);
}

static void on_drained(struct link *link) {
    replication_pump(link->owner);
}

static void on_closed(struct link *link, int status) {
    lose_link(link->owner, status == 0 ? "it was closed" : strerror(-status));
}

static const struct link_handlers link_handlers = {NULL, on_message, on_drained, on_closed};

/* When both ends dial at once, both must keep the same link. Otherwise a second link means that the
 * other end has given up on the first, unless it comes from another node under the same id. */
static bool keeps_old_link(struct peer *peer, const Pb__Hello *hello, bool new_is_preferred) {
    uint64_t now_ms = cluster_awake_ms(peer->cluster);
    if (peer->link == NULL) return false;
    if (hello->raft_id != peer->raft_id) {
        if (log_is_due(&peer->next_complaint_ms, now_ms, COMPLAINT_EVERY_MS))
            log_warning("refusing a second node %u at %s while the first is running", peer->node_id,
                        hello->address);
        return true;
    }
    return hello->run_id == peer->run_id && peer->link_is_preferred && !new_is_preferred &&
           now_ms - peer->linked_ms < CROSSING_MS;
}

static void note_hello(struct peer *peer, const Pb__Hello *hello) {
    struct member_status *status = &peer->status;
    if (peer->raft_id != hello->raft_id) *status = (struct member_status){0};
    peer->raft_id = hello->raft_id;
    peer->run_id = hello->run_id;
    peer->rules_version = hello->rules_version;
    copy_text(status->address, sizeof status->address, hello->address);
    copy_text(status->amqp_address, sizeof status->amqp_address, hello->amqp_address);
    copy_text(status->http_address, sizeof status->http_address, hello->http_address);
    copy_text(status->version, sizeof status->version, hello->version);
    /* A replacement may live elsewhere than the founder that our flags name. */
    if (!peer->address_is_given || !is_founder_id(hello->raft_id))
        copy_text(peer->address, sizeof peer->address, hello->address);
}

void peers_adopt(struct cluster *cluster, struct link *link, const Pb__Hello *hello, bool dialled) {
    struct peer *peer = find_or_add(cluster, node_id_of(hello->raft_id));
    bool is_preferred = dialled == (cluster->options.node_id > node_id_of(hello->raft_id));
    if (peer == NULL || keeps_old_link(peer, hello, is_preferred)) {
        link_close(link);
        return;
    }
    if (peer->link == NULL) log_info("linked to node %u", peer->node_id);
    forget_link(peer);
    note_hello(peer, hello);
    link->handlers = &link_handlers;
    link->owner = peer;
    peer->link = link;
    peer->link_is_preferred = is_preferred;
    peer->linked_ms = peer->heard_ms = cluster_awake_ms(cluster);
    peer->is_gone = false;
    peer->next_complaint_ms = 0;
    reports_send(peer);
    if (peer->raft_id == cluster->last_leader_id) proposer_resend(cluster->proposer);
}

void peers_meet(struct cluster *cluster, uint32_t node_id, const char *address) {
    if (node_id == 0 || node_id == cluster->options.node_id) return;
    struct peer *peer = find_or_add(cluster, node_id);
    if (peer != NULL && peer->address[0] == '\0')
        copy_text(peer->address, sizeof peer->address, address);
}

static void meet_members(struct cluster *cluster) {
    const struct raft_configuration *members = &cluster->raft->configuration;
    for (unsigned i = 0; i < members->n; i++)
        peers_meet(cluster, node_id_of(members->servers[i].id),
                   server_address(&members->servers[i]));
}

void peers_tick(struct cluster *cluster) {
    if (cluster->peers.listener == NULL) return;
    uint64_t now_ms = cluster_awake_ms(cluster);
    FOR_EACH_PEER (peer, cluster) {
        if (peer->link == NULL) continue;
        if (peer->link->has_heard) peer->heard_ms = now_ms;
        peer->link->has_heard = false;
        if (now_ms - peer->heard_ms >= SILENCE_MS) lose_link(peer, "it has gone silent");
    }
    meet_members(cluster);
    handshake_expire(cluster, false);
    dial_those_due(cluster);
}

size_t peers_reachable_voters(const struct cluster *cluster, uint32_t except_node_id) {
    const struct raft_configuration *members = &cluster->raft->configuration;
    size_t count = 0;
    for (unsigned i = 0; i < members->n; i++) {
        const struct raft_server *server = &members->servers[i];
        if (server->role != RAFT_VOTER || node_id_of(server->id) == except_node_id) continue;
        count += server->id == cluster->raft->id || peers_linked(cluster, server->id) != NULL;
    }
    return count;
}

const char *peers_own_address(const struct cluster *cluster) {
    const struct cluster_options *options = &cluster->options;
    for (size_t i = 0; i < options->peer_count; i++)
        if (options->peers[i].node_id == options->node_id) return options->peers[i].address;
    return "";
}

bool peers_start(struct cluster *cluster, struct problem *problem) {
    const struct cluster_options *options = &cluster->options;
    struct peers *peers = &cluster->peers;
    peers->run_id = random_id(cluster->io);
    peers->dial_timer = io_timer_create(cluster->io, dial_those_due, cluster);
    if (options->peer_count == 0)
        return cluster->raft->configuration.n == 1 ||
               problem_set(problem,
                           "%s belongs to a cluster of several nodes; start it with --peers and "
                           "--secret-file",
                           options->data_path);
    const char *address =
        options->listen_address ? options->listen_address : peers_own_address(cluster);
    peers->listener =
        io_listen(cluster->io, address, options->peer_tls, handshake_accept, cluster, problem);
    for (size_t i = 0; i < options->peer_count; i++) {
        if (options->peers[i].node_id == options->node_id) continue;
        struct peer *peer = find_or_add(cluster, options->peers[i].node_id);
        copy_text(peer->address, sizeof peer->address, options->peers[i].address);
        peer->address_is_given = true;
    }
    return peers->listener != NULL;
}

void peers_stop(struct cluster *cluster) {
    io_listener_close(cluster->peers.listener);
    io_timer_destroy(cluster->peers.dial_timer);
    handshake_expire(cluster, true);
    FOR_EACH_PEER (peer, cluster) {
        link_close(peer->link);
        peer->link = NULL;
        replication_reset(peer);
    }
}
