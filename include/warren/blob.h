/* A blob is the unit that outlives its log entry: one message, or one chunk of a large body. It
 * has a checksum of its own, so that it can be read from disk and trusted without the rest of the
 * entry.
 *
 *     u32 size, head included | u32 checksum of the content | content
 */
#pragma once

#include "warren/bytes.h"

#define BLOB_HEAD_BYTES 8

/* Names a blob the same way on every node, wherever compaction has moved it. */
struct blob_ref {
    uint64_t index;    /* Of the log entry that carried it. */
    uint32_t position; /* Of its head, from the start of that entry. */
    uint32_t size;     /* Head included. */
};

/* Fills in the head of a blob of `size` bytes whose content is already in place. */
void blob_seal(uint8_t *blob, size_t size);
bool blob_is_intact(struct bytes blob);

/* Reads the blob that comes next, head included, without looking at its checksum. */
static inline struct bytes blob_read(struct reader *reader) {
    struct reader head = *reader;
    size_t size = reader_uint(&head, 4);
    if (size < BLOB_HEAD_BYTES) reader->failed = true;
    return reader_bytes(reader, size);
}

static inline struct bytes blob_content(struct bytes blob) {
    return (struct bytes){blob.data + BLOB_HEAD_BYTES, blob.size - BLOB_HEAD_BYTES};
}
