#include "rig.h"

#include "warren/log.h"

#include <stdio.h>

#define ENTRY_LEAD_BYTES 24
#define BLOB_LABEL_BYTES 12
#define REF_BYTES 16
#define REFS_PER_RECORD 50

/* ---- Opening and closing ---- */

struct rig *rig_create(uint64_t seed) {
    log_set_level(LOG_NOTHING);
    struct rig *rig = NEW(struct rig);
    rig->world = world_create(seed);
    rig->machine = world_add_machine(rig->world, "node");
    rig->io = machine_io(rig->machine);
    rig->tuning = (struct store_tuning){SEGMENT_BYTES, 32 * KIB, 4 * SEGMENT_BYTES};
    rig->blob_bytes = 1000;
    return rig;
}

void rig_destroy(struct rig *rig) {
    rig_crash(rig, CRASH_KILL); /* Booting checks that nothing was left behind. */
    world_destroy(rig->world);
    free(rig->live.items);
    free(rig);
}

static void on_persisted(void *context, uint64_t index) {
    struct rig *rig = context;
    assert_int_equal(index, store_persisted_index(rig->store));
    rig->reported_index = index;
    rig->reports++;
}

static void on_fault(void *context, enum store_fault fault, const char *text) {
    struct rig *rig = context;
    rig->faults++;
    rig->fault = fault;
    problem_set(&rig->problem, "%s", text);
}

bool rig_open(struct rig *rig) {
    static const struct store_handlers handlers = {on_persisted, on_fault};
    rig->live.count = 0;
    rig->store =
        store_open(rig->io, DATA_PATH, rig->tuning, &handlers, rig, &rig->fault, &rig->problem);
    if (rig->store != NULL && store_snapshot_head(rig->store).index > 0 &&
        !store_load_snapshot(rig->store, rig_load_refs, rig, &rig->fault, &rig->problem))
        rig_close(rig);
    return rig->store != NULL;
}

void rig_close(struct rig *rig) {
    store_close(rig->store);
    rig->store = NULL;
    assert_int_equal(rig->sources_held, 0);
}

void rig_crash(struct rig *rig, enum crash crash) {
    machine_crash(rig->machine, crash);
    rig_close(rig);
    machine_boot(rig->machine);
}

void rig_restart(struct rig *rig) {
    rig_close(rig);
    if (!rig_open(rig)) fail_msg("%s", rig->problem.text);
}

void rig_settle(struct rig *rig) {
    world_run(rig->world);
}

void rig_step_until_persisted(struct rig *rig) {
    while (store_persisted_index(rig->store) < store_last_index(rig->store) &&
           world_step(rig->world))
        continue;
}

/* ---- Entries and blobs ---- */

struct blob_ref rig_ref(const struct rig *rig, uint64_t index, size_t which) {
    size_t size = BLOB_HEAD_BYTES + BLOB_LABEL_BYTES + rig->blob_bytes * (1 + index % 7) / 4;
    return (struct blob_ref){index, (uint32_t)(ENTRY_LEAD_BYTES + which * size), (uint32_t)size};
}

static void write_blob(uint8_t *to, struct blob_ref ref) {
    memset(to, (int)(ref.index % 251 + 1), ref.size);
    uint_store(uint_store(to + BLOB_HEAD_BYTES, ref.index, 8), ref.position, 4);
    blob_seal(to, ref.size);
}

struct log_entry *rig_entry(const struct rig *rig, uint64_t index, uint64_t term) {
    struct log_entry *entry = log_entry_create();
    entry->term = term;
    entry->type = (uint8_t)(1 + index % 3);
    for (size_t i = 0; i < ENTRY_LEAD_BYTES / 8; i++) buffer_add_uint(&entry->content, term, 8);
    for (size_t i = 0; i < BLOBS_PER_ENTRY; i++) {
        struct blob_ref ref = rig_ref(rig, index, i);
        write_blob(buffer_extend(&entry->content, ref.size), ref);
    }
    return entry;
}

void rig_append(struct rig *rig, uint64_t term, size_t count) {
    for (size_t i = 0; i < count; i++) {
        struct log_entry *entry = rig_entry(rig, store_last_index(rig->store) + 1, term);
        store_append(rig->store, entry);
        log_entry_release(entry);
    }
}

void rig_commit(struct rig *rig, uint64_t term, size_t count) {
    for (size_t i = 0; i < count; i++) {
        rig_append(rig, term, 1);
        rig_step_until_persisted(rig);
    }
}

void rig_keep(struct rig *rig, struct blob_ref ref) {
    struct refs *live = &rig->live;
    live->items = memory_grow(live->items, &live->capacity, live->count + 1, sizeof ref);
    live->items[live->count++] = ref;
}

struct expected_fetch {
    const struct blob_ref *refs;
    size_t count;
    int status;
};

static void on_fetched(void *context, int status, const struct bytes *blobs, size_t count) {
    struct expected_fetch *expected = context;
    expected->status = status;
    if (status < 0) return;
    assert_int_equal(count, expected->count);
    for (size_t i = 0; i < count; i++) {
        assert_true(blob_is_intact(blobs[i]));
        assert_int_equal(uint_load(blobs[i].data + BLOB_HEAD_BYTES, 8), expected->refs[i].index);
        assert_int_equal(uint_load(blobs[i].data + BLOB_HEAD_BYTES + 8, 4),
                         expected->refs[i].position);
    }
}

int rig_fetch(struct rig *rig, const struct blob_ref *refs, size_t count) {
    struct expected_fetch expected = {refs, count, .status = 1};
    struct store_fetch *fetch = store_fetch(rig->store, refs, count, on_fetched, &expected);
    assert_int_equal(expected.status, 1);
    while (expected.status == 1 && world_step(rig->world)) continue;
    if (expected.status == 1) store_fetch_cancel(fetch);
    return expected.status;
}

void rig_expect_entry(struct rig *rig, const struct log_entry *entry, uint64_t index) {
    struct log_entry *expected = rig_entry(rig, index, store_term(rig->store, index));
    assert_non_null(entry);
    assert_int_equal(entry->term, expected->term);
    assert_int_equal(entry->type, expected->type);
    assert_int_equal(store_type(rig->store, index), expected->type);
    assert_true(bytes_equal(buffer_bytes(&entry->content), buffer_bytes(&expected->content)));
    log_entry_release(expected);
}

void rig_expect_readable(struct rig *rig) {
    for (uint64_t i = store_first_index(rig->store); i <= store_last_index(rig->store); i++) {
        struct log_entry *entry = store_entry_now(rig->store, i);
        rig_expect_entry(rig, entry, i);
        log_entry_release(entry);
    }
    assert_int_equal(rig_fetch(rig, rig->live.items, rig->live.count), 0);
}

void rig_expect_problem(const struct rig *rig, enum store_fault fault, const char *words) {
    if (rig->fault != fault || strstr(rig->problem.text, words) == NULL)
        fail_msg("wanted fault %d with \"%s\", not %d with \"%s\"", fault, words, rig->fault,
                 rig->problem.text);
}

/* ---- Snapshots ---- */

struct image {
    struct rig *rig;
    struct buffer refs;
};

static struct blob_ref read_ref(struct reader *reader) {
    struct blob_ref ref = {.index = reader_uint(reader, 8)};
    ref.position = (uint32_t)reader_uint(reader, 4);
    ref.size = (uint32_t)reader_uint(reader, 4);
    return ref;
}

static void write_image(void *state, void (*on_record)(void *, struct bytes), void *context) {
    struct reader reader = reader_of(buffer_bytes(&((struct image *)state)->refs));
    while (reader.bytes_left > 0)
        on_record(context, reader_bytes(&reader, min_u64(reader.bytes_left,
                                                         (size_t)REFS_PER_RECORD * REF_BYTES)));
}

static void visit_image(void *state, void (*on_ref)(void *, struct blob_ref), void *context) {
    struct reader reader = reader_of(buffer_bytes(&((struct image *)state)->refs));
    while (reader.bytes_left > 0) on_ref(context, read_ref(&reader));
}

static void release_image(void *state) {
    struct image *image = state;
    image->rig->sources_held--;
    buffer_deinit(&image->refs);
    free(image);
}

bool rig_load_refs(void *context, snapshot_next *next, void *reader, struct problem *problem) {
    struct rig *rig = context;
    (void)problem;
    rig->live.count = 0;
    for (struct bytes record; next(reader, &record);)
        for (struct reader refs = reader_of(record); refs.bytes_left >= REF_BYTES;)
            rig_keep(rig, read_ref(&refs));
    return true;
}

static void on_saved(void *context) {
    struct rig *rig = context;
    rig->saved_index = store_snapshot_head(rig->store).index;
}

void rig_start_snapshot(struct rig *rig, uint64_t index, uint64_t keep_from_index) {
    struct image *image = NEW(struct image);
    image->rig = rig;
    rig->sources_held++;
    for (size_t i = 0; i < rig->live.count; i++) {
        buffer_add_uint(&image->refs, rig->live.items[i].index, 8);
        buffer_add_uint(&image->refs, rig->live.items[i].position, 4);
        buffer_add_uint(&image->refs, rig->live.items[i].size, 4);
    }
    struct snapshot_head head = {index, store_term(rig->store, index), BYTES("members")};
    struct snapshot_source source = {write_image, visit_image, release_image, image};
    store_snapshot(rig->store, head, source, keep_from_index, on_saved, rig);
}

void rig_snapshot(struct rig *rig) {
    rig_step_until_persisted(rig);
    rig_start_snapshot(rig, store_last_index(rig->store), store_last_index(rig->store) + 1);
    while (store_is_snapshotting(rig->store) && world_step(rig->world)) continue;
}

size_t rig_tend_for_ms(struct rig *rig, uint64_t duration_ms) {
    uint64_t live_bytes = 0;
    size_t asked = 0;
    for (size_t i = 0; i < rig->live.count; i++) live_bytes += rig->live.items[i].size;
    for (uint64_t done_ms = 0; done_ms < duration_ms; done_ms += 100) {
        world_run_ms(rig->world, 100);
        if (!store_tend(rig->store, live_bytes)) continue;
        rig_snapshot(rig);
        asked++;
    }
    return asked;
}

/* ---- Streams ---- */

struct collected {
    struct buffer *stream;
    int status;
    bool has_answer, has_ended;
};

static void on_piece(void *context, int status, struct bytes piece) {
    struct collected *collected = context;
    assert_true(piece.size <= MIB);
    buffer_add(collected->stream, piece);
    *collected = (struct collected){collected->stream, status, true, piece.size == 0};
}

int rig_export(struct rig *rig, struct store_export *export, struct buffer *to) {
    struct collected collected = {to, .has_answer = true};
    while (collected.has_answer && !collected.has_ended) {
        collected.has_answer = false;
        store_export_read(export, on_piece, &collected);
        while (!collected.has_answer && world_step(rig->world)) continue;
    }
    assert_true(to->size <= store_export_size(export));
    store_export_close(export);
    return collected.has_ended ? collected.status : -1;
}

static void on_imported(void *context, const char *error) {
    struct rig *rig = context;
    rig->is_waiting = false;
    if (error != NULL) problem_set(&rig->problem, "%s", error);
}

static bool await_import(struct rig *rig) {
    for (rig->is_waiting = true; rig->is_waiting && world_step(rig->world);) continue;
    return !rig->is_waiting && rig->problem.text[0] == '\0';
}

struct store_import *rig_import(struct rig *rig, struct bytes stream, size_t piece_bytes) {
    struct store_import *import = store_import_open(rig->store);
    bool is_good = true;
    rig->problem.text[0] = '\0';
    for (struct reader reader = reader_of(stream); is_good && reader.bytes_left > 0;) {
        store_import_write(import, reader_bytes(&reader, min_u64(reader.bytes_left, piece_bytes)),
                           on_imported, rig);
        is_good = await_import(rig);
    }
    if (is_good) store_import_finish(import, rig_load_refs, on_imported, rig);
    if (is_good && await_import(rig)) return import;
    store_import_abandon(import);
    return NULL;
}

/* ---- Files ---- */

struct listing {
    const char *suffix;
    struct file_path paths[1024];
    size_t count;
};

static void on_path(void *context, const char *path) {
    struct listing *listing = context;
    size_t length = strlen(path), suffix_length = strlen(listing->suffix);
    if (length < suffix_length || strcmp(path + length - suffix_length, listing->suffix) != 0)
        return;
    assert_true(listing->count < COUNT_OF(listing->paths));
    (void)snprintf(listing->paths[listing->count++].text, sizeof(struct file_path), "%s", path);
}

static int compare_paths(const void *a, const void *b) {
    return strcmp(a, b);
}

static void list_files(struct rig *rig, const char *suffix, struct listing *listing) {
    listing->suffix = suffix;
    listing->count = 0;
    machine_list_files(rig->machine, on_path, listing);
    qsort(listing->paths, listing->count, sizeof(struct file_path), compare_paths);
}

size_t rig_count_files(struct rig *rig, const char *suffix) {
    struct listing listing;
    list_files(rig, suffix, &listing);
    return listing.count;
}

struct file_path rig_find_file(struct rig *rig, const char *suffix, int position) {
    struct listing listing;
    list_files(rig, suffix, &listing);
    if (position < 0) position += (int)listing.count;
    ASSERT(position >= 0 && (size_t)position < listing.count);
    return listing.paths[position];
}

size_t rig_damage_blob(struct rig *rig, struct blob_ref ref) {
    struct listing listing;
    struct buffer blob = {0};
    size_t places = 0;
    list_files(rig, "", &listing);
    write_blob(buffer_extend(&blob, ref.size), ref);
    for (size_t i = 0; i < listing.count; i++) {
        size_t size;
        uint8_t *file = machine_file(rig->machine, listing.paths[i].text, &size);
        uint8_t *found = size == 0 ? NULL : memmem(file, size, blob.data, blob.size);
        if (found == NULL) continue;
        found[ref.size - 1] ^= 1;
        places++;
    }
    buffer_deinit(&blob);
    return places;
}

static void on_verify_fault(void *context, const char *text) {
    problem_set(&((struct rig *)context)->problem, "%s", text);
}

static void on_verify_progress(void *context, uint64_t done_bytes, uint64_t total_bytes) {
    (void)context;
    assert_true(done_bytes <= total_bytes);
}

size_t rig_verify(struct rig *rig) {
    static const struct store_verify_handlers handlers = {on_verify_progress, on_verify_fault,
                                                          rig_load_refs};
    uint64_t changes = machine_changes(rig->machine);
    size_t faults = store_verify(rig->io, DATA_PATH, &handlers, rig);
    assert_int_equal(machine_changes(rig->machine), changes);
    return faults;
}
