#include "configuration.h"
#include "warren/cluster.h"

#include <stdio.h>

struct raft_server *configuration_find(const struct raft_configuration *members, uint64_t raft_id) {
    struct raft_server *server = configuration_find_node(members, node_id_of(raft_id));
    return server != NULL && server->id == raft_id ? server : NULL;
}

struct raft_server *configuration_find_node(const struct raft_configuration *members,
                                            uint32_t node_id) {
    for (unsigned i = 0; i < members->n; i++)
        if (node_id_of(members->servers[i].id) == node_id) return &members->servers[i];
    return NULL;
}

bool configuration_has_voter(const struct raft_configuration *members, uint64_t raft_id) {
    const struct raft_server *server = configuration_find(members, raft_id);
    return server != NULL && server->role == RAFT_VOTER;
}

size_t configuration_voter_count(const struct raft_configuration *members) {
    size_t count = 0;
    for (unsigned i = 0; i < members->n; i++) count += members->servers[i].role == RAFT_VOTER;
    return count;
}

struct raft_configuration configuration_without(const struct raft_configuration *members,
                                                uint64_t raft_id) {
    struct raft_configuration rest;
    raft_configuration_init(&rest);
    for (unsigned i = 0; i < members->n; i++) {
        const struct raft_server *server = &members->servers[i];
        if (server->id != raft_id)
            ASSERT(raft_configuration_add(&rest, server->id, server->address, server->role) == 0);
    }
    return rest;
}

struct raft_configuration configuration_copy(const struct raft_configuration *members) {
    return configuration_without(members, 0);
}

/* libraft wants addresses to be unique, which a new node on a dead one's host would break. So each
 * is stored as "NODE=HOST:PORT". */
void configuration_add(struct raft_configuration *members, uint64_t raft_id, const char *address,
                       int role) {
    char unique[ADDRESS_BYTES + 8];
    (void)snprintf(unique, sizeof unique, "%u=%s", node_id_of(raft_id), address);
    ASSERT(raft_configuration_add(members, raft_id, unique, role) == 0);
}

const char *server_address(const struct raft_server *server) {
    const char *equals = strchr(server->address, '=');
    return equals != NULL ? equals + 1 : "";
}

void configuration_encode(struct buffer *to, const struct raft_configuration *members) {
    struct raft_buffer encoded;
    ASSERT(raft_configuration_encode(members, &encoded) == 0);
    /* libraft leaves its padding uninitialised. */
    size_t used = 1 + 8;
    for (unsigned i = 0; i < members->n; i++) used += 8 + strlen(members->servers[i].address) + 2;
    memset((uint8_t *)encoded.base + used, 0, encoded.len - used);
    buffer_add(to, (struct bytes){encoded.base, encoded.len});
    raft_free(encoded.base);
}

/* libraft's decoder trusts the count and reads past the end, so the layout is walked first:
 *
 *     u8 version | u64 count, little-endian | for each: u64 id | address, NUL | u8 role
 */
static bool is_well_formed(struct bytes encoded) {
    struct reader reader = reader_of(encoded);
    reader_uint(&reader, 1);
    uint64_t count = __builtin_bswap64(reader_uint(&reader, 8));
    if (count == 0 || count > CLUSTER_NODES_MAX) return false;
    while (count-- > 0) {
        if (node_id_of(__builtin_bswap64(reader_uint(&reader, 8))) == 0) return false;
        while (reader_uint(&reader, 1) != 0) continue;
        if (reader_uint(&reader, 1) > RAFT_VOTER) return false;
    }
    return !reader.failed;
}

bool configuration_decode(struct bytes encoded, struct raft_configuration *members) {
    struct raft_buffer buffer = {(void *)encoded.data, encoded.size};
    raft_configuration_init(members);
    if (is_well_formed(encoded) && raft_configuration_decode(&buffer, members) == 0) return true;
    raft_configuration_init(members);
    return false;
}
