#include "identity.h"
#include "configuration.h"
#include "warren/protobuf.h"

#define IDENTITY_FORMAT_VERSION 1

uint64_t random_id(struct io *io) {
    uint64_t id;
    io_random(io, &id, sizeof id);
    return id | 1;
}

static const Pb__Pin *find_pin(const struct identity *identity, uint64_t raft_id) {
    for (size_t i = 0; i < identity->pin_count; i++)
        if (identity->pins[i].raft_id == raft_id) return &identity->pins[i];
    return NULL;
}

static bool add_pin(struct identity *identity, uint64_t raft_id, uint64_t directory_id) {
    if (identity->pin_count == CLUSTER_NODES_MAX || find_pin(identity, raft_id)) return false;
    Pb__Pin *pin = &identity->pins[identity->pin_count];
    pb__pin__init(pin);
    pin->raft_id = raft_id;
    pin->directory_id = directory_id;
    identity->pin_list[identity->pin_count++] = pin;
    return true;
}

bool identity_learn(struct identity *identity, Pb__Pin *const *pins, size_t count) {
    bool learned = false;
    for (size_t i = 0; i < count; i++)
        learned |= add_pin(identity, pins[i]->raft_id, pins[i]->directory_id);
    return learned;
}

bool identity_disagrees(const struct identity *identity, Pb__Pin *const *pins, size_t count,
                        uint64_t raft_id) {
    const Pb__Pin *ours = find_pin(identity, raft_id);
    for (size_t i = 0; ours != NULL && i < count; i++)
        if (pins[i]->raft_id == raft_id && pins[i]->directory_id != ours->directory_id) return true;
    return false;
}

void identity_found(struct identity *identity, struct io *io,
                    const struct cluster_options *options) {
    if (identity->raft_id != options->node_id) { /* Otherwise peers may know its pin already. */
        *identity = (struct identity){.raft_id = options->node_id, .term = 1};
        add_pin(identity, options->node_id, random_id(io));
    }

    /* Founders must agree on who they are, in any order, but may know each other by different
     * addresses. A cluster of one has nobody to agree with. */
    identity->cluster_id = 0;
    for (size_t i = 0; i < options->peer_count; i++) {
        uint8_t id[4];
        uint_store(id, options->peers[i].node_id, sizeof id);
        identity->cluster_id += bytes_hash((struct bytes){id, sizeof id});
    }
    if (options->peer_count <= 1) identity->cluster_id = random_id(io);
}

void identity_join(struct identity *identity, struct io *io, uint32_t node_id) {
    *identity =
        (struct identity){.raft_id = random_id(io) << NODE_ID_BITS | node_id, .is_joining = true};
}

bool identity_load(struct identity *identity, const struct store *store, struct problem *problem) {
    *identity = (struct identity){0};
    struct bytes metadata = store_metadata(store);
    if (metadata.size == 0) return true;

    struct arena arena = {0};
    const Pb__Identity *saved = protobuf_unpack(&arena, &pb__identity__descriptor, metadata);
    uint32_t version = saved != NULL ? saved->format_version : 0;
    if (version == IDENTITY_FORMAT_VERSION) {
        *identity = (struct identity){.raft_id = saved->raft_id,
                                      .cluster_id = saved->cluster_id,
                                      .term = saved->term,
                                      .voted_for = saved->voted_for,
                                      .is_joining = saved->is_joining,
                                      .must_rejoin = saved->must_rejoin};
        identity_learn(identity, saved->pins, saved->n_pins);
    }
    arena_deinit(&arena);
    return version == IDENTITY_FORMAT_VERSION ||
           problem_set(problem,
                       "the node's identity has format version %u, and this release "
                       "reads version %d; run the release that wrote it",
                       version, IDENTITY_FORMAT_VERSION);
}

bool identity_save(struct identity *identity, struct store *store) {
    Pb__Identity saved = PB__IDENTITY__INIT;
    saved.format_version = IDENTITY_FORMAT_VERSION;
    saved.raft_id = identity->raft_id;
    saved.cluster_id = identity->cluster_id;
    saved.term = identity->term;
    saved.voted_for = identity->voted_for;
    saved.is_joining = identity->is_joining;
    saved.must_rejoin = identity->must_rejoin;
    saved.pins = identity->pin_list;
    saved.n_pins = identity->pin_count;

    struct buffer packed = {0};
    protobuf_pack(&packed, &saved.base);
    bool is_saved = store_save_metadata(store, buffer_bytes(&packed));
    buffer_deinit(&packed);
    return is_saved;
}
