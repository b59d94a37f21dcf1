/* The root of a data directory: the caller's metadata, and which generation of files is in use.
 * It is kept twice and overwritten in place, one copy after the other, so a save needs no space,
 * and neither a torn write nor a flipped byte can bring back a vote that was since replaced. */
#pragma once

#include "files.h"

#define METADATA_NAME "metadata"
#define METADATA_DRAFT_NAME "metadata.new" /* There while a new directory is being filled. */

struct log_position {
    uint64_t segment, offset;
};

struct metadata {
    uint64_t generation;
    struct log_position synced; /* The log once reached this far, so it can never end sooner. */
    struct buffer content;
    int descriptor;
    int stale_copy; /* After metadata_read, the copy that is not as the other; or -1. */
    bool has_broken_copy;
};

bool metadata_write_draft(const struct directory *directory, struct failure *failure);
bool metadata_read(struct metadata *metadata, const struct directory *directory,
                   struct failure *failure);
/* Makes both copies durable and equal to what was read. */
bool metadata_open_for_writing(struct metadata *metadata, const struct directory *directory,
                               struct failure *failure);
bool metadata_save(struct metadata *metadata, const struct directory *directory,
                   struct failure *failure);
