/* A segment is a file of the log: one block of header, then groups. A group is what one write and
 * one sync add. It takes whole blocks, so no write touches a block that holds synced data:
 *
 *     u64 salt | u32 offset | u32 size | u64 first index | u32 count | u32 flags
 *     u32 checksum of the rows | u32 checksum of this head
 *     for each entry, a row: u64 term | u8 type | u32 size | u32 checksum
 *     the entries, then zeros to the end of the block
 *
 * A group is written only once all before it is synced, so its offset says how far that was. Its
 * entries replace any from its first index on. The salt is new for each use of a file and never
 * leaves the node, so neither an old group nor a message can pass for a group. Any thread. */
#pragma once

#include "files.h"

#define GROUP_HEAD_BYTES 40
#define GROUP_ROW_BYTES 17
#define SEGMENT_BYTES_MAX (1024 * MIB)

struct group {
    uint64_t offset, size, first_index;
    size_t count;
    bool ends_segment; /* The log goes on in the next segment, which was durable before this. */
};

struct group_row {
    uint64_t term;
    uint8_t type;
    uint32_t size, checksum;
};

/* Writes `group.size` bytes. */
void group_encode(uint8_t *to, struct group group, uint64_t salt, struct log_entry *const *entries);
/* Whether GROUP_HEAD_BYTES are the head of a group that was written at `offset` with this salt. */
bool group_decode_head(const uint8_t *head, uint64_t offset, uint64_t salt, struct group *group);
/* Whether `group.size` bytes, whose head is good, are all as they were written. */
bool group_is_intact(const uint8_t *whole, struct group group);
struct group_row group_row_at(const uint8_t *whole, size_t position);

struct segment_plan {
    struct file *file;       /* With its size and salt. Gets its descriptor. */
    struct file_id recycled; /* A dead segment of that size to use again, if it has a kind. */
    bool fills_with_zeros;   /* Costs a write, and spares each later sync the file's metadata. */
};

/* Makes an empty segment durable, and leaves it open for writing. */
bool segment_prepare(const struct directory *directory, struct segment_plan plan,
                     struct failure *failure);
bool segment_open_for_writing(const struct directory *directory, struct file *file,
                              struct failure *failure);

/* Memory fit for IO_OPEN_DIRECT, inside `room`, whose earlier content is lost. */
uint8_t *aligned_within(struct buffer *room, size_t size);
