/* One data directory: the Raft log, which is also where message bodies live, the newest snapshot,
 * and a little metadata. It knows nothing of what entries, snapshots or metadata mean. Loop thread
 * only. No callback is made from inside the call that asked for it. */
#pragma once

#include "warren/blob.h"
#include "warren/histogram.h"
#include "warren/io.h"

/* ---- Entries ---- */

/* Shared by counting references on the loop thread, and unchanged once appended. */
struct log_entry {
    uint64_t term;
    uint8_t type; /* Raft's entry type; never 0. */
    uint32_t references;
    struct buffer content; /* At most STORE_ENTRY_BYTES_MAX. */
};

#define STORE_ENTRY_BYTES_MAX (4 * MIB)

struct log_entry *log_entry_create(void); /* Empty, with one reference. */
struct log_entry *log_entry_retain(struct log_entry *entry);
void log_entry_release(struct log_entry *entry); /* Accepts NULL. */

/* ---- Opening ---- */

enum store_fault {
    STORE_UNUSABLE, /* Locked, unwritable, full, of an unknown version, or a write or sync failed.
                     */
    STORE_DAMAGED,  /* Something that was durable is missing or wrong. */
};

struct store_handlers {
    /* Every entry up to `index` is on disk. It only rises, except after a truncation or an install,
     * and never speaks for an entry that a truncation replaced while its write was running. */
    void (*on_persisted)(void *context, uint64_t index);
    /* After STORE_UNUSABLE the store never writes or reports again. */
    void (*on_fault)(void *context, enum store_fault fault, const char *text);
};

/* Sizes that tests make small. Zero means the default. */
struct store_tuning {
    size_t segment_bytes, cache_bytes, snapshot_after_bytes;
};

bool store_exists(struct io *io, const char *path); /* Changes nothing. */

/* Creates or locks the directory, cuts a torn tail, finishes or forgets an interrupted install, and
 * makes what it found durable. Blocks. On failure: NULL, and `fault` and `problem` say why. */
struct store *store_open(struct io *io, const char *path, struct store_tuning tuning,
                         const struct store_handlers *handlers, void *context,
                         enum store_fault *fault, struct problem *problem);

/* Waits for running work through io_drain, and makes no callback. Every load, fetch, export and
 * import must have been ended first. Accepts NULL. */
void store_close(struct store *store);

/* Moves the store's files in a directory that is not open into its subdirectory "set-aside", so
 * that the next open finds it new. A crash leaves it damaged or new, never partly there. What an
 * earlier call set aside is kept in its stead, unless store_drop_set_aside removed it. */
bool store_set_aside(struct io *io, const char *path, struct problem *problem);
bool store_has_set_aside(const struct store *store);
void store_drop_set_aside(struct store *store); /* In the background. */

/* ---- Metadata: at most 8 KiB, replaced whole ---- */

struct bytes store_metadata(const struct store *store); /* Empty in a new directory. */
/* Blocks until it is durable, and needs no free space. False after on_fault is due. */
bool store_save_metadata(struct store *store, struct bytes metadata);

/* ---- The log ---- */

/* Whole entries run from first to last, and first is at most the snapshot's index + 1. With none,
 * last is first - 1. A new directory has first 1. */
uint64_t store_first_index(const struct store *store);
uint64_t store_last_index(const struct store *store);
uint64_t store_persisted_index(const struct store *store);
uint64_t store_term(const struct store *store, uint64_t index); /* Also the snapshot's; else 0. */
uint8_t store_type(const struct store *store, uint64_t index);

/* Retains the entry. The write starts at the end of the turn, or when the running one ends. */
void store_append(struct store *store, struct log_entry *entry);
void store_truncate(struct store *store, uint64_t first_dropped_index);
size_t store_unpersisted_bytes(const struct store *store);
/* Blocks, through io_drain, until all that was appended is durable: for start-up and offline tools.
 * May call on_persisted. False after on_fault is due. */
bool store_flush(struct store *store);

/* Borrowed until the end of the turn, or NULL if it is only on disk. Entries that are not yet
 * persisted are always in memory. */
struct log_entry *store_entry(struct store *store, uint64_t index);

/* Reads one whole entry, blocking: for start-up. The caller releases it. NULL after on_fault is
 * due. */
struct log_entry *store_entry_now(struct store *store, uint64_t index);

/* Reads entries from `first_index` on, off the loop: at least one, and about `bytes_max` at most.
 * They are borrowed for the callback. It gets none if they were damaged, truncated or compacted. */
typedef void store_on_loaded(void *context, struct log_entry *const *entries, size_t count);
struct store_load *store_load(struct store *store, uint64_t first_index, size_t bytes_max,
                              store_on_loaded *on_loaded, void *context);
void store_load_cancel(struct store_load *load); /* Before its callback. Accepts NULL. */

/* ---- Blobs ---- */

/* The blob, head included, until the end of the turn; or NULL data if it is only on disk. */
struct bytes store_blob(struct store *store, struct blob_ref ref);

/* Reads blobs from memory or, off the loop and with neighbours in one read, from disk. `blobs`
 * match the refs and are borrowed for the callback. `status` is 0, -ENOENT if one was dead and has
 * gone, or -EBADMSG if one is damaged, which on_fault also hears. The caller bounds the total size.
 */
typedef void store_on_fetched(void *context, int status, const struct bytes *blobs, size_t count);
struct store_fetch *store_fetch(struct store *store, const struct blob_ref *refs, size_t count,
                                store_on_fetched *on_fetched, void *context);
void store_fetch_cancel(struct store_fetch *fetch); /* Before its callback. Accepts NULL. */

/* ---- Snapshots and compaction ---- */

struct snapshot_head {
    uint64_t index, term; /* Zero if there is no snapshot. */
    struct bytes note;    /* The caller's own, at most 64 KiB. */
};

struct snapshot_head store_snapshot_head(const struct store *store);

/* The state to be saved. The first two are called off the loop, perhaps several times. */
struct snapshot_source {
    void (*write)(void *state, void (*on_record)(void *context, struct bytes record),
                  void *context);
    void (*visit)(void *state, void (*on_ref)(void *context, struct blob_ref ref), void *context);
    void (*release)(void *state); /* Always called, once, on the loop. */
    void *state;
};

/* To be called a few times a second. Drops the cache once the log is idle, and says whether a
 * snapshot is worth taking: the log since the last one outweighs it, or it would free much disk. */
bool store_tend(struct store *store, uint64_t live_bytes);
bool store_is_snapshotting(const struct store *store); /* Compaction included. */

/* Saves a snapshot at a persisted index, no lower than the last one's. Once it is durable, entries
 * below `keep_from_index` (at most head.index + 1) stop being whole and `on_saved` is called; then
 * their dead blobs are freed. One at a time. `on_saved` is not called if an install overtakes it,
 * or if it ends in on_fault. */
void store_snapshot(struct store *store, struct snapshot_head head, struct snapshot_source source,
                    uint64_t keep_from_index, io_callback *on_saved, void *context);

/* The lowest index from which the log to its end takes about `bytes` or less. */
uint64_t store_index_within(const struct store *store, uint64_t bytes);

/* Hands the newest snapshot's records to `load`, which pulls them with `next` and returns whether
 * it liked them. Blocks. False, with `fault` and `problem`, if it did not or the file is damaged.
 */
typedef bool snapshot_next(void *reader, struct bytes *record);
typedef bool snapshot_loader(void *context, snapshot_next *next, void *reader,
                             struct problem *problem);
bool store_load_snapshot(struct store *store, snapshot_loader *load, void *context,
                         enum store_fault *fault, struct problem *problem);

/* ---- The newest snapshot and its blobs as one stream: for a follower, or a backup ---- */

/* There must be a snapshot. What the stream needs stays on disk until it is closed. */
struct store_export *store_export_open(struct store *store);
struct snapshot_head store_export_head(const struct store_export *export);
uint64_t store_export_size(const struct store_export *export); /* An upper bound, for progress. */
/* Reads the next piece, of about 1 MiB and borrowed for the callback; empty at the end. One read at
 * a time. A negative status means that damage was found, and none of it was passed on. */
void store_export_read(struct store_export *export,
                       void (*on_piece)(void *context, int status, struct bytes piece),
                       void *context);
void store_export_close(struct store_export *export); /* At any time. Accepts NULL. */

/* Receives a stream beside the data in use. One import at a time, and one call on it at a time.
 * `error` is NULL on success. */
typedef void store_on_imported(void *context, const char *error);
struct store_import *store_import_open(struct store *store);
/* Copies the bytes, which may be cut anywhere. */
void store_import_write(struct store_import *import, struct bytes bytes, store_on_imported *on_done,
                        void *context);
/* Checks that the stream is whole, makes it durable, and runs `load` on its snapshot off the loop.
 */
void store_import_finish(struct store_import *import, snapshot_loader *load,
                         store_on_imported *on_done, void *context);
struct snapshot_head store_import_head(const struct store_import *import); /* Once finished. */
/* Atomically replaces the snapshot, the blobs and the whole log by a finished import, and frees it.
 * Blocks. Running writes end unreported. False after on_fault is due. */
bool store_import_install(struct store_import *import);
/* At any time; it waits for a `load` that is running. Accepts NULL. */
void store_import_abandon(struct store_import *import);

/* ---- Looking on ---- */

struct store_stats {
    uint64_t disk_bytes, cache_bytes, written_bytes, snapshots_taken;
    uint64_t snapshot_bytes; /* Of the newest, with its manifest. */
    struct histogram sync_us;
};

const struct store_stats *store_stats(const struct store *store);

/* Reads and checks every file of a directory that is not in use, and changes nothing. `load` gets
 * the snapshot. Returns how many faults it reported. */
struct store_verify_handlers {
    void (*on_progress)(void *context, uint64_t done_bytes, uint64_t total_bytes);
    void (*on_fault)(void *context, const char *text);
    snapshot_loader *load;
};
size_t store_verify(struct io *io, const char *path, const struct store_verify_handlers *handlers,
                    void *context);
