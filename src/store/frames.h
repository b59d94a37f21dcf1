/* Snapshots, manifests and streams are a header and then a run of frames:
 *
 *     u8 tag | u32 size of the content | u64 checksum | content
 *
 * Each checksum is seeded by the one before, the `chain`, so no frame can be lost, repeated or
 * moved unseen. The chain starts at zero, and the last frame is a FRAME_END. */
#pragma once

#include "files.h"

#define FRAME_HEAD_BYTES 13
#define FRAME_CONTENT_BYTES_MAX (64 * MIB)

enum frame_tag {
    FRAME_END = 1,
    FRAME_HEAD,    /* A snapshot's index, term and note. */
    FRAME_RECORD,  /* One of a snapshot's records. */
    FRAME_BLOBS,   /* In a stream: a part of an entry. */
    FRAME_LAYOUT,  /* In a manifest: where the log begins, and the files. */
    FRAME_EXTENTS, /* In a manifest. */
    FRAME_METADATA,
};

struct frame {
    enum frame_tag tag;
    struct bytes content;
};

/* What is added to the buffer between these two is the content. */
size_t frame_begin(struct buffer *to);
void frame_end(struct buffer *to, size_t begun_at, enum frame_tag tag, uint64_t *chain);
void frame_add(struct buffer *to, struct frame frame, uint64_t *chain);

/* The size of the whole frame that has this head, or zero if it is too large to be one. */
size_t frame_size(const uint8_t *head);
/* Checks a frame of frame_size bytes. */
bool frame_decode(const uint8_t *whole, uint64_t *chain, struct frame *frame);

void frame_add_head(struct buffer *to, struct snapshot_head head, uint64_t *chain);
bool frame_decode_head(struct frame frame, struct snapshot_head *head); /* Borrows the note. */

struct frame_reader {
    struct file_reader file;
    uint64_t offset, chain;
    struct buffer buffer;
    bool has_ended;
};

/* Close it even if it fails to open. */
bool frame_reader_open(struct frame_reader *reader, const struct directory *directory,
                       struct file_id id, struct failure *failure);
/* Borrowed until the next call. False at the end, or on a failure. */
bool frame_reader_next(struct frame_reader *reader, struct frame *frame);
void frame_reader_close(struct frame_reader *reader); /* Accepts a zeroed one. */
