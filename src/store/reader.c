/* Reading entries and blobs that are no longer in memory. A file is opened for each job, so that a
 * deep backlog holds no descriptors. */
#include "state.h"

#include "warren/containers.h"

#include <errno.h>

#define GAP_BYTES_MAX (16 * KIB) /* Reading this much in vain is cheaper than a second read. */
#define SPAN_BYTES_MAX MIB

/* An entry or a blob, to be read and checked. */
struct piece {
    struct file *file;
    uint32_t offset, size;
    uint8_t *to;
    bool is_blob;
    uint32_t checksum; /* Of an entry; a blob has its own. */
};

struct reading {
    struct store *store;
    struct piece *pieces;
    size_t count, capacity;
    struct failure failure;
    atomic_bool is_cancelled;
};

static void reading_add(struct reading *reading, struct piece piece) {
    reading->pieces =
        memory_grow(reading->pieces, &reading->capacity, reading->count + 1, sizeof piece);
    reading->pieces[reading->count++] = piece;
    file_retain(piece.file);
}

static int compare_pieces(const void *left, const void *right) {
    const struct piece *a = left, *b = right;
    if (a->file->id.kind != b->file->id.kind) return a->file->id.kind < b->file->id.kind ? -1 : 1;
    if (a->file != b->file) return a->file->id.number < b->file->id.number ? -1 : 1;
    return (a->offset > b->offset) - (a->offset < b->offset);
}

static bool is_sorted(const struct piece *pieces, size_t count) {
    for (size_t i = 1; i < count; i++)
        if (compare_pieces(&pieces[i - 1], &pieces[i]) > 0) return false;
    return true;
}

/* How many of the pieces one read should take, and where that read ends. */
static size_t count_neighbours(const struct piece *pieces, size_t count, uint64_t *end) {
    size_t taken = 1;
    *end = (uint64_t)pieces[0].offset + pieces[0].size;
    for (; taken < count && pieces[taken].file == pieces[0].file; taken++) {
        uint64_t its_end = (uint64_t)pieces[taken].offset + pieces[taken].size;
        if (pieces[taken].offset > *end + GAP_BYTES_MAX ||
            its_end - pieces[0].offset > SPAN_BYTES_MAX)
            break;
        *end = max_u64(*end, its_end);
    }
    return taken;
}

static bool check_piece(struct file_reader *reader, const struct piece *piece) {
    struct bytes bytes = {piece->to, piece->size};
    if (piece->is_blob ? blob_is_intact(bytes) : checksum_of(bytes) == piece->checksum) return true;
    return fail_damaged(reader->failure, file_reader_path(reader),
                        "the %s at byte %" PRIu32 " fails its checksum",
                        piece->is_blob ? "message" : "entry", piece->offset);
}

static bool read_span(struct file_reader *reader, const struct piece *pieces, size_t count,
                      uint64_t end, struct buffer *scratch) {
    uint64_t start = pieces[0].offset;
    scratch->size = 0;
    uint8_t *span = count == 1 ? pieces[0].to : buffer_extend(scratch, end - start);
    if (!file_reader_read(reader, span, end - start, start)) return false;
    for (const struct piece *piece = pieces; piece < pieces + count; piece++) {
        if (count > 1)
            bytes_store(piece->to, (struct bytes){span + (piece->offset - start), piece->size});
        if (!check_piece(reader, piece)) return false;
    }
    return true;
}

static void run_reading(void *context) {
    struct reading *reading = context;
    if (!is_sorted(reading->pieces, reading->count))
        qsort(reading->pieces, reading->count, sizeof *reading->pieces, compare_pieces);
    struct file_reader reader = {0};
    struct buffer scratch = {0};
    for (size_t done = 0; done < reading->count && !reading->is_cancelled;) {
        const struct piece *first = &reading->pieces[done];
        uint64_t end;
        size_t count = count_neighbours(first, reading->count - done, &end);
        if (!file_reader_turn_to(&reader, &reading->store->directory, first->file->id,
                                 &reading->failure) ||
            !read_span(&reader, first, count, end, &scratch))
            break;
        done += count;
    }
    file_reader_close(&reader);
    buffer_deinit(&scratch);
}

/* Returns whether all was read. */
static bool reading_finish(struct reading *reading) {
    for (size_t i = 0; i < reading->count; i++)
        file_release(&reading->store->reaper, reading->pieces[i].file);
    free(reading->pieces);
    if (reading->failure.has_failed) store_report(reading->store, &reading->failure);
    return !reading->failure.has_failed;
}

/* ---- Entries ---- */

struct store_load {
    struct reading reading;
    uint64_t first_index;
    struct log_entry **entries;
    size_t count, capacity;
    bool is_outdated;
    store_on_loaded *on_loaded;
    void *context;
    struct store_load *prev, *next;
};

/* An entry from memory, or one whose content the reading will fill in. */
static struct log_entry *want_entry(struct reading *reading, const struct slot *slot) {
    if (slot->entry != NULL) return log_entry_retain(slot->entry);
    struct log_entry *entry = log_entry_create();
    entry->term = slot->term;
    entry->type = slot->type;
    reading_add(reading, (struct piece){slot->segment, slot->offset, slot->size,
                                        buffer_extend(&entry->content, slot->size),
                                        .checksum = slot->checksum});
    return entry;
}

struct log_entry *store_entry_now(struct store *store, uint64_t index) {
    const struct slot *slot = log_slot(store, index);
    ASSERT(slot != NULL);
    struct reading reading = {.store = store};
    struct log_entry *entry = want_entry(&reading, slot);
    run_reading(&reading);
    if (reading_finish(&reading)) return entry;
    log_entry_release(entry);
    return NULL;
}

static void on_load_read(void *context) {
    struct store_load *load = context;
    struct store *store = load->reading.store;
    DL_DELETE(store->loads, load);
    bool is_good = reading_finish(&load->reading) && !load->is_outdated &&
                   load->first_index >= store->log.first_index;
    if (!load->reading.is_cancelled)
        load->on_loaded(load->context, load->entries, is_good ? load->count : 0);
    for (size_t i = 0; i < load->count; i++) log_entry_release(load->entries[i]);
    free(load->entries);
    free(load);
}

struct store_load *store_load(struct store *store, uint64_t first_index, size_t bytes_max,
                              store_on_loaded *on_loaded, void *context) {
    struct store_load *load = NEW(struct store_load);
    load->reading.store = store;
    load->first_index = first_index;
    load->on_loaded = on_loaded;
    load->context = context;
    const struct slot *slot;
    for (size_t bytes = 0; (slot = log_slot(store, first_index + load->count)) != NULL;) {
        bytes += GROUP_ROW_BYTES + slot->size;
        if (load->count > 0 && bytes > bytes_max) break;
        load->entries = memory_grow(load->entries, &load->capacity, load->count + 1,
                                    sizeof(struct log_entry *));
        load->entries[load->count++] = want_entry(&load->reading, slot);
    }
    DL_APPEND(store->loads, load);
    io_work(store->directory.io, IO_LANE_READ, run_reading, on_load_read, load);
    return load;
}

void store_load_cancel(struct store_load *load) {
    if (load != NULL) load->reading.is_cancelled = true;
}

void loads_forget_from(struct store *store, uint64_t first_dropped_index) {
    struct store_load *load;
    DL_FOREACH (store->loads, load) {
        if (load->first_index + load->count > first_dropped_index) load->is_outdated = true;
    }
}

/* ---- Blobs ---- */

struct store_fetch {
    struct reading reading;
    struct bytes *blobs;
    size_t count;
    uint8_t *memory; /* Of all the blobs. */
    bool lacks_a_blob;
    store_on_fetched *on_fetched;
    void *context;
};

static bool locate_blob(const struct store *store, struct blob_ref ref, struct piece *piece) {
    const struct slot *slot = log_slot(store, ref.index);
    if (slot != NULL) {
        piece->file = slot->segment;
        piece->offset = slot->offset + ref.position;
        return slot->entry == NULL && (uint64_t)ref.position + ref.size <= slot->size;
    }
    const struct extent *extent = catalog_find(store->catalog, ref);
    if (extent == NULL) return false;
    piece->file = store->catalog->files[extent->file].file;
    piece->offset = extent->offset + (ref.position - extent->position);
    return true;
}

static bool want_blob(struct reading *reading, struct blob_ref ref, uint8_t *to) {
    struct bytes cached = store_blob(reading->store, ref);
    struct piece piece = {.size = ref.size, .to = to, .is_blob = true};
    if (cached.data != NULL)
        bytes_store(to, cached);
    else if (locate_blob(reading->store, ref, &piece))
        reading_add(reading, piece);
    else
        return false;
    return true;
}

static void on_fetch_read(void *context) {
    struct store_fetch *fetch = context;
    int status = reading_finish(&fetch->reading) ? 0 : -EBADMSG;
    if (status == 0 && fetch->lacks_a_blob) status = -ENOENT;
    if (!fetch->reading.is_cancelled)
        fetch->on_fetched(fetch->context, status, fetch->blobs, status == 0 ? fetch->count : 0);
    free(fetch->memory);
    free(fetch->blobs);
    free(fetch);
}

struct store_fetch *store_fetch(struct store *store, const struct blob_ref *refs, size_t count,
                                store_on_fetched *on_fetched, void *context) {
    struct store_fetch *fetch = NEW(struct store_fetch);
    size_t total_bytes = 0;
    for (size_t i = 0; i < count; i++) total_bytes += refs[i].size;
    fetch->reading.store = store;
    fetch->blobs = memory_resize(NULL, count * sizeof *fetch->blobs);
    fetch->count = count;
    fetch->memory = memory_resize(NULL, total_bytes);
    fetch->on_fetched = on_fetched;
    fetch->context = context;
    uint8_t *to = fetch->memory;
    for (size_t i = 0; i < count && !fetch->lacks_a_blob; to += refs[i++].size) {
        fetch->blobs[i] = (struct bytes){to, refs[i].size};
        fetch->lacks_a_blob = !want_blob(&fetch->reading, refs[i], to);
    }
    io_work(store->directory.io, IO_LANE_READ, run_reading, on_fetch_read, fetch);
    return fetch;
}

void store_fetch_cancel(struct store_fetch *fetch) {
    if (fetch != NULL) fetch->reading.is_cancelled = true;
}
