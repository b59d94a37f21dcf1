/* A store on a simulated machine, and a caller that does what the cluster would. An entry's content
 * follows from its index and term, and a snapshot's state is the list of blobs that are live. */
#pragma once

#include "sim/world.h"
#include "unit.h"
#include "warren/store.h"

#define DATA_PATH "/data"
#define SEGMENT_BYTES (64 * KIB)
#define BLOBS_PER_ENTRY 3

struct refs {
    struct blob_ref *items;
    size_t count, capacity;
};

struct file_path {
    char text[128];
};

struct rig {
    struct world *world;
    struct machine *machine;
    struct io *io;
    struct store_tuning tuning;
    struct store *store;
    size_t blob_bytes; /* About: it varies with the index. */
    struct refs live;

    uint64_t reported_index, saved_index;
    size_t reports, faults, sources_held;
    enum store_fault fault; /* With `problem`, the latest from any call or from on_fault. */
    struct problem problem;
    bool is_waiting;
};

struct rig *rig_create(uint64_t seed); /* Not yet open. */
void rig_destroy(struct rig *rig);
/* Declares a test that gets an open rig. */
#define STORE_TEST(name)                                                                           \
    static void name##_with(struct rig *rig);                                                      \
    TEST(name) {                                                                                   \
        struct rig *rig = rig_create(1);                                                           \
        assert_true(rig_open(rig));                                                                \
        name##_with(rig);                                                                          \
        rig_destroy(rig);                                                                          \
    }                                                                                              \
    static void name##_with(struct rig *rig)

bool rig_open(struct rig *rig); /* Loads the snapshot too, into `live`. */
void rig_close(struct rig *rig);
void rig_crash(struct rig *rig, enum crash crash); /* And boots. */
void rig_restart(struct rig *rig);
void rig_settle(struct rig *rig);
void rig_step_until_persisted(struct rig *rig); /* And no further, so no mark is written. */

struct blob_ref rig_ref(const struct rig *rig, uint64_t index, size_t which);
struct log_entry *rig_entry(const struct rig *rig, uint64_t index, uint64_t term);
void rig_append(struct rig *rig, uint64_t term, size_t count);
void rig_commit(struct rig *rig, uint64_t term, size_t count); /* With a write for each. */
void rig_keep(struct rig *rig, struct blob_ref ref);

void rig_start_snapshot(struct rig *rig, uint64_t index, uint64_t keep_from_index);
void rig_snapshot(struct rig *rig); /* Of the whole log, and keeping none of it. */
/* Tends the store as the cluster does, and returns how many snapshots it asked for. */
size_t rig_tend_for_ms(struct rig *rig, uint64_t duration_ms);
snapshot_loader rig_load_refs; /* Its context is a rig. */

/* Returns the status, and checks that each blob is intact and is the one that was asked for. */
int rig_fetch(struct rig *rig, const struct blob_ref *refs, size_t count);
void rig_expect_entry(struct rig *rig, const struct log_entry *entry, uint64_t index);
void rig_expect_readable(struct rig *rig); /* Every whole entry, and every live blob. */
void rig_expect_problem(const struct rig *rig, enum store_fault fault, const char *words);

int rig_export(struct rig *rig, struct store_export *export, struct buffer *to); /* Closes it. */
/* A finished import, or NULL with `problem`. It replaces `live` either way. */
struct store_import *rig_import(struct rig *rig, struct bytes stream, size_t piece_bytes);

size_t rig_count_files(struct rig *rig, const char *suffix);
/* Counts in order of name, and from the end if negative. */
struct file_path rig_find_file(struct rig *rig, const char *suffix, int position);
/* Flips a byte of that blob wherever it is stored, and returns how many places that was. */
size_t rig_damage_blob(struct rig *rig, struct blob_ref ref);
size_t rig_verify(struct rig *rig);
