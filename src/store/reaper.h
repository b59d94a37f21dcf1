/* What becomes of files that nothing refers to any more. A few segments wait to be used again, as
 * overwriting is the quickest way to write. The rest are removed a little at a time, since a file
 * system that discards freed blocks can hold up every sync meanwhile. Loop thread only. */
#pragma once

#include "files.h"

struct reaper {
    const struct directory *directory;
    uint64_t segment_bytes;
    struct file *pool, *doomed;
    size_t pool_count;
    uint64_t held_bytes; /* By both lists. */
    struct io_timer *timer;
    struct file *shrinking; /* Taken from `doomed` for the running step. */
    uint64_t size_after_step;
    bool is_enabled; /* Otherwise the disk is left as it is, for the next open to tidy. */
};

void reaper_init(struct reaper *reaper, const struct directory *directory, uint64_t segment_bytes);
void reaper_deinit(struct reaper *reaper);

/* Drop the last reference only when the durable manifest no longer needs the file. Accepts NULL. */
void file_release(struct reaper *reaper, struct file *file);

/* A dead segment of `segment_bytes`, which is then the caller's; or an id without a kind. */
struct file_id reaper_take_segment(struct reaper *reaper);
void reaper_shrink_pool(struct reaper *reaper); /* When the log has gone quiet. */
