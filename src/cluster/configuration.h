/* Raft's list of members. A Raft id is a node id in the low 16 bits and an incarnation above them:
 * 0 for a founder, random otherwise. A node that lost its data so keeps its name and never its
 * vote. */
#pragma once

#include "warren/buffer.h"

#include <raft.h>

#define NODE_ID_BITS 16

static inline uint32_t node_id_of(uint64_t raft_id) {
    return (uint32_t)(raft_id & ((1U << NODE_ID_BITS) - 1));
}

static inline bool is_founder_id(uint64_t raft_id) {
    return raft_id == node_id_of(raft_id);
}

/* NULL if there is none. */
struct raft_server *configuration_find(const struct raft_configuration *members, uint64_t raft_id);
struct raft_server *configuration_find_node(const struct raft_configuration *members,
                                            uint32_t node_id);

bool configuration_has_voter(const struct raft_configuration *members, uint64_t raft_id);
size_t configuration_voter_count(const struct raft_configuration *members);

/* Close what these give with raft_configuration_close. */
struct raft_configuration configuration_copy(const struct raft_configuration *members);
struct raft_configuration configuration_without(const struct raft_configuration *members,
                                                uint64_t raft_id);
void configuration_add(struct raft_configuration *members, uint64_t raft_id, const char *address,
                       int role);

const char *server_address(const struct raft_server *server);

/* The content of a CHANGE entry. Decoding is safe on any bytes. */
void configuration_encode(struct buffer *to, const struct raft_configuration *members);
bool configuration_decode(struct bytes encoded, struct raft_configuration *members);
