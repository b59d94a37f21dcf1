/* Works out which bytes a new snapshot still needs, and moves those of sparse files into packs.
 * Runs off the loop, and takes memory for each extent but only for a bounded number of blobs. */
#pragma once

#include "catalog.h"

struct compaction {
    const struct directory *directory;
    const struct catalog *previous;
    /* The segments of the log, and an extent for each entry since the previous snapshot. The
     * previous catalog is merged into it. */
    struct catalog *candidates;
    struct snapshot_source source;
    uint64_t segment_bytes;
    bool is_quiet;    /* Nothing is about to die, and the disk has time to spare. */
    bool may_rewrite; /* Not once damage is known, which would fail every snapshot. */
    const atomic_bool *is_cancelled;
    struct pack_writer packs; /* Its catalog gets the outcome. */
};

void compaction_run(struct compaction *compaction);

/* Whether a quiet compaction would have a file to rewrite. */
bool compaction_is_unfinished(const struct catalog *catalog, uint64_t segment_bytes);
