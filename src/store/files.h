/* What all files of a data directory share: a name, a header, and a way to say what went wrong.
 * docs/storage-format.md draws the layouts. Everything here works from any thread. */
#pragma once

#include "warren/store.h"

#include <inttypes.h>
#include <limits.h>
#include <stdatomic.h>

#define FORMAT_VERSION 1
#define FILE_HEADER_BYTES 48
#define INDEX_MAX (UINT64_MAX / 4) /* Far enough from the end that no sum of indexes wraps. */

struct directory {
    struct io *io;
    char *path;
};

/* Starts zeroed, and keeps the first thing that went wrong. */
struct failure {
    bool has_failed;
    enum store_fault fault;
    struct problem problem;
};

enum file_kind {
    FILE_SEGMENT = 1,
    FILE_PACK,
    FILE_SNAPSHOT,
    FILE_MANIFEST,
    FILE_DRAFT, /* A manifest that is being written. */
    FILE_METADATA,
    FILE_STREAM,
};

/* Each installed snapshot begins a generation, which shares no file with the one before. */
struct file_id {
    enum file_kind kind;
    uint64_t generation, number;
};

/* A file stays on disk for as long as anything refers to it: see reaper.h. */
struct file {
    struct file_id id;
    uint64_t size;
    uint64_t salt;       /* Of a segment: what each of its groups must begin with. */
    uint64_t log_offset; /* Of a segment: the bytes of log before it, since the store opened. */
    int descriptor;      /* Of a segment that is open for writing; otherwise -1. */
    bool has_grown;      /* Of a segment: past its size, for one large entry. */
    atomic_uint references;
    struct file *next; /* In the reaper's lists. */
};

struct path {
    char text[PATH_MAX];
};

struct file_list {
    struct file_id *ids;
    size_t count, capacity;
};

static inline uint32_t checksum_of(struct bytes bytes) {
    return (uint32_t)bytes_hash(bytes);
}

static inline uint64_t whole_blocks(uint64_t size) {
    return (size + IO_BLOCK_BYTES - 1) / IO_BLOCK_BYTES * IO_BLOCK_BYTES;
}

/* These two are always false. */
PRINTF_LIKE(3)
bool fail_with(struct failure *failure, enum store_fault fault, const char *format, ...);
PRINTF_LIKE(3) bool fail_damaged(struct failure *failure, struct path path, const char *why, ...);
/* True if `status` is no error. Otherwise the store is unusable, as it cannot `verb` the path. */
bool call_succeeded(struct failure *failure, int64_t status, const char *verb, struct path path);

struct path path_of_name(const struct directory *directory, const char *name);
struct path path_of_file(const struct directory *directory, struct file_id id);
bool sync_directory(const struct directory *directory, struct failure *failure);
bool directory_has(const struct directory *directory, const char *name);
/* Lists the files that are named after a file_id. The caller frees `list->ids`. */
bool list_directory(const struct directory *directory, struct file_list *list,
                    struct failure *failure);
/* The descriptor that holds the lock, or -1. */
int lock_directory(const struct directory *directory, int open_flags, struct failure *failure);

bool file_id_equal(struct file_id a, struct file_id b);
struct file *file_create(struct file_id id); /* In memory only, with one reference. */
struct file *file_retain(struct file *file);
void file_stop_writing(const struct directory *directory, struct file *file);

struct file_header {
    struct file_id id;
    uint64_t salt, size; /* Zero except in a segment. */
};

void file_header_encode(uint8_t *to, struct file_header header);
/* `name` stands for the file in a failure. */
bool file_header_decode(const uint8_t *from, struct file_id expected, struct path name,
                        struct file_header *header, struct failure *failure);

/* A file that is open for reading, its header checked. */
struct file_reader {
    const struct directory *directory;
    struct file_header header;
    uint64_t size;
    int descriptor;
    struct failure *failure;
};

/* Close it even if it fails to open. */
bool file_reader_open(struct file_reader *reader, const struct directory *directory,
                      struct file_id id, struct failure *failure);
/* Has a zeroed or open reader read a file whose header was checked when the store opened. */
bool file_reader_turn_to(struct file_reader *reader, const struct directory *directory,
                         struct file_id id, struct failure *failure);
bool file_reader_read(struct file_reader *reader, void *to, size_t size, uint64_t offset);
struct path file_reader_path(const struct file_reader *reader);
void file_reader_close(struct file_reader *reader); /* Accepts a zeroed one. */

/* Writes a new file from start to end. After a failure its calls do nothing. */
struct file_writer {
    const struct directory *directory;
    struct file_id id;
    int descriptor;
    uint64_t written_bytes;
    struct buffer pending; /* Add to this, then call file_writer_pace. */
    struct failure *failure;
};

void file_writer_open(struct file_writer *writer, const struct directory *directory,
                      struct file_id id, struct failure *failure);
void file_writer_pace(struct file_writer *writer);
/* Makes its content durable, though not its name, and returns its size. Accepts a zeroed one. */
uint64_t file_writer_finish(struct file_writer *writer);
