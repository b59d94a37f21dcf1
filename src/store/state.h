/* The state that the parts of the store share, and the calls between them. Loop thread only. */
#pragma once

#include "catalog.h"
#include "metadata.h"
#include "segment.h"

/* One whole entry of the log. */
struct slot {
    uint64_t term;
    struct log_entry *entry; /* NULL if it is only on disk. */
    struct file *segment;    /* This, the offset and the checksum are known once it is persisted. */
    uint32_t offset, size, checksum;
    uint8_t type;
};

struct log {
    uint64_t first_index, persisted_index;
    struct slot *slots;
    size_t count, capacity;
    size_t unpersisted_bytes;
    struct file **segments; /* Numbered without a gap. The last is the one being written. */
    size_t segment_count, segment_capacity;
    uint64_t tail_offset;     /* In the last segment, after what is synced. */
    uint64_t disk_next_index; /* Above persisted_index + 1 until a truncation is written. */
    bool needs_mark;          /* Nothing on disk shows yet that the last group was synced. */
};

struct cache {
    uint64_t oldest_index; /* No entry before it is in memory. */
    /* Entries that left the log but may still be borrowed. The first few left in an earlier turn.
     */
    struct log_entry **leaving;
    size_t leaving_count, leaving_capacity, unborrowed_count;
    struct io_task end_of_turn;
};

struct writer {
    struct io_task task;
    struct io_timer *mark_timer;
    uint64_t appended_ms;
    bool is_mark_due;

    /* The running write. The log's thread has all but `reported_index` until it is done. */
    bool is_writing;
    struct file *segment;
    struct group group;
    struct log_entry **entries;
    size_t entry_capacity;
    struct buffer room;
    uint8_t *encoded;
    int status;
    uint64_t duration_us;
    uint64_t reported_index; /* Its last entry that is still in the log. */

    struct file *spare; /* The next segment, once it is ready. */
    bool is_preparing;
    uint64_t groups_in_segment;
};

/* What store_tend goes by. */
struct tending {
    uint64_t sampled_ms, sampled_log_bytes;
    bool is_quiet;
    uint64_t live_bytes, live_bytes_peak; /* The peak is since the last snapshot. */
    uint64_t snapshot_log_bytes, snapshot_ms;
    unsigned repeats; /* Snapshots in a row with little written between. */
};

struct store {
    struct directory directory;
    struct store_tuning tuning;
    const struct store_handlers *handlers;
    void *context;
    int lock;

    struct metadata metadata;
    struct catalog *catalog;
    struct log log;
    struct cache cache;
    struct writer writer;
    struct reaper reaper;
    struct tending tending;
    struct snapshot_job *snapshot_job;
    struct store_load *loads;
    uint64_t next_generation, next_file_number; /* Numbers are for packs and snapshots. */

    struct failure unreported;
    struct io_task report_task;
    bool is_stopped, is_damaged, is_closing, has_set_aside;
    struct store_stats stats;
};

/* ---- store.c ---- */

struct store *store_create(struct io *io, const char *path, struct store_tuning tuning);
void store_destroy(struct store *store);
/* Tells the handler at the end of the turn. STORE_UNUSABLE stops the store at once. */
void store_report(struct store *store, const struct failure *failure);
void store_count_disk(struct store *store);
/* Commits to another generation, whose files are durable, and takes over both references. */
bool store_switch_generation(struct store *store, struct catalog *catalog, struct file *segment);

/* ---- recovery.c: these read and change nothing on disk ---- */

bool recovery_check_file(const struct directory *directory, const struct file *file,
                         struct failure *failure);
/* Fills the log from the segments. `on_segment` may be NULL. */
bool recovery_scan_log(struct store *store, const struct file_list *files,
                       void (*on_segment)(void *context, uint64_t size), void *context,
                       struct failure *failure);

/* ---- log.c ---- */

void log_init(struct store *store);
struct slot *log_slot(const struct store *store, uint64_t index); /* NULL if it is not whole. */
struct slot *log_add_slot(struct log *log);
struct file *log_tail(const struct log *log);
void log_add_segment(struct log *log, struct file *segment); /* Takes a reference. */
uint64_t log_end_bytes(const struct log *log);
/* Where the log from `index` on begins, counted as log_end_bytes is. */
uint64_t log_bytes_before(const struct store *store, uint64_t index);
void log_drop_front(struct store *store); /* To where the catalog says that it begins. */
void log_clear(struct store *store);
void cache_shrink(struct store *store, uint64_t bytes_max);
void cache_free_unborrowed(struct store *store); /* Never from a task: see log.c. */

/* ---- writer.c ---- */

void writer_init(struct store *store);
void writer_deinit(struct store *store);
void writer_start(struct store *store); /* On a log that was just opened or replaced. */
void writer_free_memory(struct store *store);
/* The first segment of a generation, yet to be prepared. */
struct segment_plan writer_plan_first_segment(struct store *store, uint64_t generation);

/* ---- reader.c ---- */

void loads_forget_from(struct store *store, uint64_t first_dropped_index);

/* ---- snapshot.c and tending.c ---- */

void snapshot_abandon(struct store *store);
void tending_start(struct store *store);
void tending_on_snapshot(struct store *store);

/* ---- set_aside.c ---- */

bool set_aside_exists(const struct directory *directory);
/* Before a new store is made in the directory. */
bool set_aside_seal(const struct directory *directory, struct failure *failure);
