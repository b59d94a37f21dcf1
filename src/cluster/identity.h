/* Who this data directory is, whom it has met, and its Raft term and vote. */
#pragma once

#include "peer.pb-c.h"
#include "warren/cluster.h"

struct identity {
    uint64_t raft_id;    /* 0 in a new directory. */
    uint64_t cluster_id; /* 0 until a joining node meets its cluster. */
    uint64_t term, voted_for;
    bool is_joining;  /* It has yet to see itself made a voter. */
    bool must_rejoin; /* The next start sets this directory aside. */
    /* A founder's Raft id follows from its flags, so a wiped one would come back under it and vote
     * twice. Hence each founder's directory has a random id, and the first one seen is kept. */
    Pb__Pin pins[CLUSTER_NODES_MAX];
    Pb__Pin *pin_list[CLUSTER_NODES_MAX]; /* The same, as protobuf-c wants them. */
    size_t pin_count;
};

bool identity_load(struct identity *identity, const struct store *store, struct problem *problem);
bool identity_save(struct identity *identity, struct store *store); /* Blocks until durable. */

void identity_found(struct identity *identity, struct io *io,
                    const struct cluster_options *options);
void identity_join(struct identity *identity, struct io *io, uint32_t node_id);

/* Whether these pins name another directory for `raft_id` than ours do. */
bool identity_disagrees(const struct identity *identity, Pb__Pin *const *pins, size_t count,
                        uint64_t raft_id);
/* Adds the pins for ids that have none, and says whether there were any. */
bool identity_learn(struct identity *identity, Pb__Pin *const *pins, size_t count);

uint64_t random_id(struct io *io); /* Never 0. */
