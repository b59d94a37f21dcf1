/* What a connection has yet to write, in order. A message is there by reference only, so a client
 * that does not read costs about a hundred bytes for each delivery, whatever its size. */
#pragma once

#include "warren/buffer.h"
#include "warren/effect.h"

/* Followed by the frames of a reply; or by the chunks and the consumer tag of a message. */
struct record {
    struct channel *channel;
    uint32_t size;         /* With what follows, and padding. */
    enum effect_kind kind; /* EFFECT_DONE for any reply. */
    uint32_t frame_bytes;
    uint32_t pieces_written;
    struct effect_delivery delivery; /* Its pointers are set by record_delivery. */
};

struct backlog {
    struct buffer records;
    size_t start;
};

/* A record stays where it is until the backlog next changes. */
struct record *backlog_add_reply(struct backlog *backlog, struct bytes frames);
struct record *backlog_add_message(struct backlog *backlog, enum effect_kind kind,
                                   const struct effect_delivery *delivery);
struct record *backlog_first(const struct backlog *backlog); /* This and the next may be NULL. */
struct record *backlog_next(const struct backlog *backlog, struct record *record);
void backlog_drop_first(struct backlog *backlog);

struct bytes record_frames(const struct record *record);
const struct effect_delivery *record_delivery(struct record *record);

/* A message is written in pieces: its own blob, then each chunk of a staged body. */
uint32_t record_piece_count(const struct record *record);
struct blob_ref record_piece(const struct record *record, uint32_t position);
