/* All that is known at a snapshot: its file, where its live blobs lie, and where the log begins.
 * The manifest is a catalog on disk, and replacing it is what commits a snapshot. Once built, a
 * catalog never changes, so any thread may read one; references are counted on the loop. */
#pragma once

#include "reaper.h"

/* A part of an entry that holds live blobs: the whole entry in a segment, often less in a pack. */
struct extent {
    uint64_t index;
    uint32_t position, size; /* Within the entry. */
    uint32_t file, offset;   /* Which of the catalog's files, and where in it. */
    uint32_t checksum;
};

struct catalog_file {
    struct file *file;
    uint64_t live_bytes;
};

struct catalog {
    uint32_t references;
    uint64_t generation;
    struct snapshot_head head; /* Owns its note. */
    struct file *snapshot;     /* NULL if there is none. */
    uint64_t first_index, first_segment;
    struct catalog_file *files;
    size_t file_count, file_capacity;
    struct extent *extents; /* By index, then position. None overlap. */
    size_t extent_count, extent_capacity;
    uint64_t manifest_bytes;
};

/* Has no files, and an empty log that follows the head. */
struct catalog *catalog_create(uint64_t generation, struct snapshot_head head);
struct catalog *catalog_retain(struct catalog *catalog);
void catalog_release(struct reaper *reaper, struct catalog *catalog); /* Accepts NULL. */

uint32_t catalog_add_file(struct catalog *catalog, struct file *file); /* Takes a reference. */
/* Whether it is within the limits, and lies after every extent so far. */
bool catalog_accepts(const struct catalog *catalog, struct extent extent);
void catalog_add_extent(struct catalog *catalog, struct extent extent);

static inline bool extent_holds(const struct extent *extent, struct blob_ref ref) {
    return extent->index == ref.index && extent->position <= ref.position &&
           (uint64_t)ref.position + ref.size <= extent->position + extent->size;
}

static inline bool catalog_has_in_log(const struct catalog *catalog, const struct file *file) {
    return file->id.kind == FILE_SEGMENT && file->id.number >= catalog->first_segment;
}

const struct extent *catalog_find(const struct catalog *catalog, struct blob_ref ref); /* Or NULL */

/* Reads and checks one extent after another, keeping their file open. */
struct extent_reader {
    const struct directory *directory;
    const struct catalog *catalog;
    struct failure *failure;
    struct file_reader file;
    struct buffer buffer;
};

/* The bytes are borrowed until the next call. */
bool extent_reader_read(struct extent_reader *reader, const struct extent *extent,
                        struct bytes *bytes);
void extent_reader_close(struct extent_reader *reader);

/* Adds extents to a catalog by writing their bytes to new packs. */
struct pack_writer {
    const struct directory *directory;
    struct catalog *catalog;
    struct failure *failure;
    uint64_t pack_bytes;  /* At which the next pack begins. */
    uint64_t next_number; /* For that pack's name. */
    struct file_writer output;
    uint32_t file;
};

void pack_writer_add(struct pack_writer *writer, uint64_t index, uint32_t position,
                     struct bytes bytes);
void pack_writer_finish(struct pack_writer *writer);

/* Makes the names of the catalog's files durable, and then replaces its generation's manifest. */
bool manifest_write(const struct directory *directory, struct catalog *catalog,
                    struct failure *failure);
/* Sets `*catalog`, if it gets that far, even on a failure. */
bool manifest_read(const struct directory *directory, uint64_t generation, struct catalog **catalog,
                   struct failure *failure);

/* Gives `load` the records of the catalog's snapshot and checks all of it, unless `is_cancelled`,
 * which may be NULL, becomes true. */
bool snapshot_read(const struct directory *directory, const struct catalog *catalog,
                   snapshot_loader *load, void *context, const atomic_bool *is_cancelled,
                   struct failure *failure);
