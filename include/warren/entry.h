/* The layout of a command entry in the log, and of a message inside one.
 *
 *     u64 log time | u64 wall time | u32 rules version | u32 position of the batch
 *     blobs: messages and chunks, as they came off the wire
 *     a Batch (proto/commands.proto), to the end
 *
 * The blobs come first so that a proposer can write them in place, and the leader's stamp has a
 * fixed size so that it can be added without a copy. */
#pragma once

#include "warren/blob.h"

#define ENTRY_HEAD_BYTES 24
#define ENTRY_FULL_BYTES MIB        /* A batch takes no more commands from this size on. */
#define ENTRY_BYTES_MAX (4 * MIB)   /* No entry is larger. */
#define CHUNK_BYTES_MAX (256 * KIB) /* A larger body is staged in chunks of at most this. */

struct entry_stamp {
    uint64_t time_ms; /* Log time: it advances by the leader's monotonic clock. */
    uint64_t wall_ms;
    uint32_t rules_version;
};

static inline void entry_set_stamp(uint8_t *entry, struct entry_stamp stamp) {
    uint_store(uint_store(uint_store(entry, stamp.time_ms, 8), stamp.wall_ms, 8),
               stamp.rules_version, 4);
}

static inline void entry_set_batch_position(uint8_t *entry, size_t position) {
    uint_store(entry + ENTRY_HEAD_BYTES - 4, position, 4);
}

/* Safe on any bytes. */
static inline bool entry_decode(struct bytes entry, struct entry_stamp *stamp,
                                struct bytes *batch) {
    struct reader reader = reader_of(entry);
    stamp->time_ms = reader_uint(&reader, 8);
    stamp->wall_ms = reader_uint(&reader, 8);
    stamp->rules_version = (uint32_t)reader_uint(&reader, 4);
    size_t position = reader_uint(&reader, 4);
    if (reader.failed || position < ENTRY_HEAD_BYTES || position > entry.size) return false;
    *batch = (struct bytes){entry.data + position, entry.size - position};
    return true;
}

/* The content of a message's blob:
 *
 *     u8 flags | u32 body size | u8 + exchange | u8 + routing key | u32 + properties | body
 */
enum message_flags {
    MESSAGE_MANDATORY = 1,
    MESSAGE_STAGED = 2,  /* The body is not here, but in chunks that the broker keeps a list of. */
    MESSAGE_HAS_BCC = 4, /* Its headers hold a BCC, which routing reads and no client may see. */
};

struct message {
    uint8_t flags;
    uint32_t body_size;
    struct bytes exchange, routing_key, properties;
    struct bytes body; /* Empty if staged. */
};

static inline size_t message_blob_size(const struct message *message) {
    return BLOB_HEAD_BYTES + 11 + message->exchange.size + message->routing_key.size +
           message->properties.size + message->body.size;
}

/* Writes and seals message_blob_size bytes. */
static inline void message_encode(uint8_t *blob, const struct message *message) {
    uint8_t *to = uint_store(blob + BLOB_HEAD_BYTES, message->flags, 1);
    to = uint_store(to, message->body_size, 4);
    to = bytes_store(uint_store(to, message->exchange.size, 1), message->exchange);
    to = bytes_store(uint_store(to, message->routing_key.size, 1), message->routing_key);
    to = bytes_store(uint_store(to, message->properties.size, 4), message->properties);
    to = bytes_store(to, message->body);
    blob_seal(blob, (size_t)(to - blob));
}

/* Safe on any bytes, from which the message then borrows. */
static inline bool message_decode(struct bytes blob, struct message *message) {
    struct reader reader = reader_of(blob);
    reader_bytes(&reader, BLOB_HEAD_BYTES);
    message->flags = (uint8_t)reader_uint(&reader, 1);
    message->body_size = (uint32_t)reader_uint(&reader, 4);
    message->exchange = reader_sized(&reader, 1);
    message->routing_key = reader_sized(&reader, 1);
    message->properties = reader_sized(&reader, 4);
    message->body = reader_bytes(&reader, message->flags & MESSAGE_STAGED ? 0 : message->body_size);
    return reader_is_done(&reader);
}
