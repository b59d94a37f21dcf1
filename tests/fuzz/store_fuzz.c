/* Edits one file of a small data directory, or an export of it, and then uses the store in every
 * way. Checksums would turn nearly every edit away, so the input may ask to have them put right.
 *
 *     u8 which file | u8 mends checksums | for each edit: u8 block | u16 offset | u8 value
 */
#include "../../src/store/frames.h"
#include "../../src/store/segment.h"
#include "sim/world.h"
#include "warren/log.h"

#define DATA_PATH "/data"
#define ENTRIES 12
#define BLOB_BYTES 900
#define BLOBS_PER_ENTRY 2
#define METADATA_COPY_AT IO_BLOCK_BYTES

static const struct store_tuning tuning = {.segment_bytes = 24 * KIB, .cache_bytes = 1};

static const struct {
    const char *path;
    enum file_kind kind;
} targets[] = {
    {DATA_PATH "/metadata", FILE_METADATA},
    {DATA_PATH "/0001-0000000000.manifest", FILE_MANIFEST},
    {DATA_PATH "/0001-0000000002.snapshot", FILE_SNAPSHOT},
    {DATA_PATH "/0001-0000000003.pack", FILE_PACK},
    {DATA_PATH "/0001-0000000004.segment", FILE_SEGMENT},
    {DATA_PATH "/0001-0000000005.segment", FILE_SEGMENT},
    {NULL, FILE_STREAM},
};

/* ---- A caller that accepts anything ---- */

static void on_persisted(void *context, uint64_t index) {
    (void)context, (void)index;
}

static void on_fault(void *context, enum store_fault fault, const char *text) {
    (void)context, (void)fault;
    ASSERT(strlen(text) > 0);
}

static void on_verify_fault(void *context, const char *text) {
    on_fault(context, STORE_DAMAGED, text);
}

static void ignore(void *context) {
    (void)context;
}

static void write_state(void *state, void (*on_record)(void *, struct bytes), void *context) {
    (void)state;
    on_record(context, BYTES("queues"));
    on_record(context, BYTES("users"));
}

static void visit_state(void *state, void (*on_ref)(void *, struct blob_ref), void *context) {
    (void)state;
    for (uint64_t index = 1; index < ENTRIES; index += 3)
        on_ref(context, (struct blob_ref){index, BLOB_BYTES, BLOB_BYTES});
}

static bool load_state(void *context, snapshot_next *next, void *reader, struct problem *problem) {
    (void)context, (void)problem;
    for (struct bytes record; next(reader, &record);) (void)bytes_hash(record);
    return true;
}

static void on_fetched(void *context, int status, const struct bytes *blobs, size_t count) {
    (void)context;
    for (size_t i = 0; status == 0 && i < count; i++) ASSERT(blob_is_intact(blobs[i]));
}

static void fetch_blob(void *store, struct blob_ref ref) {
    store_fetch(store, &ref, 1, on_fetched, NULL);
}

static void on_piece(void *stream, int status, struct bytes piece) {
    if (status == 0) buffer_add(stream, piece);
}

static void on_imported(void *is_good, const char *error) {
    *(bool *)is_good = error == NULL;
}

static struct store *open_store(struct io *io) {
    static const struct store_handlers handlers = {on_persisted, on_fault};
    enum store_fault fault;
    struct problem problem;
    return store_open(io, DATA_PATH, tuning, &handlers, NULL, &fault, &problem);
}

static void commit(struct store *store) {
    struct log_entry *entry = log_entry_create();
    entry->term = entry->type = 1;
    for (size_t i = 0; i < BLOBS_PER_ENTRY; i++)
        blob_seal(memset(buffer_extend(&entry->content, BLOB_BYTES), 'm', BLOB_BYTES), BLOB_BYTES);
    store_append(store, entry);
    log_entry_release(entry);
    store_flush(store);
}

static void snapshot_and_export(struct store *store, struct io *io, struct buffer *stream) {
    uint64_t index = store_persisted_index(store);
    struct snapshot_head head = {index, store_term(store, index), BYTES("members")};
    for (size_t i = 0; i < 2; i++) { /* The second compacts what the first found sparse. */
        store_snapshot(store, head, (struct snapshot_source){write_state, visit_state, ignore},
                       index, ignore, NULL);
        io_drain(io);
    }
    if (store_snapshot_head(store).index == 0) return;
    struct store_export *export = store_export_open(store);
    store_export_read(export, on_piece, stream);
    io_drain(io);
    store_export_close(export);
}

static void import_stream(struct store *store, struct io *io, struct bytes stream) {
    struct store_import *import = store_import_open(store);
    bool is_good = false;
    for (struct reader reader = reader_of(stream); reader.bytes_left > 0; io_drain(io))
        store_import_write(import, reader_bytes(&reader, min_u64(reader.bytes_left, 1500)),
                           on_imported, &is_good);
    store_import_finish(import, load_state, on_imported, &is_good);
    io_drain(io);
    if (is_good)
        store_import_install(import);
    else
        store_import_abandon(import);
}

static void use_store(struct store *store, struct io *io) {
    enum store_fault fault;
    struct problem problem;
    struct buffer stream = {0};
    if (store_snapshot_head(store).index > 0)
        store_load_snapshot(store, load_state, NULL, &fault, &problem);
    for (uint64_t index = store_first_index(store); index <= store_last_index(store); index++)
        log_entry_release(store_entry_now(store, index));
    visit_state(NULL, fetch_blob, store);
    store_tend(store, 0);
    commit(store);
    snapshot_and_export(store, io, &stream);
    buffer_deinit(&stream);
}

/* ---- Putting checksums right ---- */

static void mend_checksum(uint8_t *to, const uint8_t *covered, size_t size) {
    uint_store(to, checksum_of((struct bytes){covered, size}), 4);
}

static void mend_frames(uint8_t *file, size_t size, size_t offset) {
    uint64_t chain = 0;
    while (offset + FRAME_HEAD_BYTES <= size) {
        size_t whole = frame_size(file + offset);
        struct frame frame;
        if (whole == 0 || offset + whole > size) return;
        frame_decode(file + offset, &chain, &frame);
        uint_store(file + offset + 5, chain, 8);
        offset += whole;
    }
}

static void mend_group(uint8_t *group, size_t bytes_left) {
    size_t count = uint_load(group + 24, 4), offset = GROUP_HEAD_BYTES + count * GROUP_ROW_BYTES;
    if (offset <= bytes_left) {
        uint8_t *rows = group + GROUP_HEAD_BYTES;
        for (size_t i = 0; i < count && offset + group_row_at(group, i).size <= bytes_left; i++) {
            size_t size = group_row_at(group, i).size;
            mend_checksum(rows + (i + 1) * GROUP_ROW_BYTES - 4, group + offset, size);
            offset += size;
        }
        mend_checksum(rows - 8, rows, count * GROUP_ROW_BYTES);
    }
    mend_checksum(group + GROUP_HEAD_BYTES - 4, group, GROUP_HEAD_BYTES - 4);
}

static void edit(uint8_t *file, size_t size, enum file_kind kind, struct reader edits) {
    ASSERT(file != NULL);
    bool mends = reader_uint(&edits, 1) & 1;
    while (edits.bytes_left >= 4) {
        size_t block = reader_uint(&edits, 1) % (size / IO_BLOCK_BYTES + 1);
        size_t offset = block * IO_BLOCK_BYTES + reader_uint(&edits, 2) % IO_BLOCK_BYTES;
        file[offset % size] = (uint8_t)reader_uint(&edits, 1);
    }
    if (!mends) return;
    mend_checksum(file + FILE_HEADER_BYTES - 4, file, FILE_HEADER_BYTES - 4);
    if (kind == FILE_SEGMENT)
        for (size_t offset = IO_BLOCK_BYTES; offset < size; offset += IO_BLOCK_BYTES)
            mend_group(file + offset, size - offset);
    else if (kind != FILE_PACK)
        mend_frames(file, size, kind == FILE_METADATA ? METADATA_COPY_AT : FILE_HEADER_BYTES);
}

static void fill_directory(struct io *io, struct buffer *stream) {
    struct store *store = open_store(io);
    for (size_t i = 0; i < ENTRIES; i++) commit(store);
    snapshot_and_export(store, io, stream);
    commit(store);
    store_truncate(store, ENTRIES + 1);
    commit(store);
    commit(store);
    store_close(store);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const struct store_verify_handlers handlers = {NULL, on_verify_fault, load_state};
    log_set_level(LOG_NOTHING);
    struct world *world = world_create(1);
    struct machine *machine = world_add_machine(world, "node");
    struct io *io = machine_io(machine);
    struct buffer stream = {0};
    fill_directory(io, &stream);

    struct reader input = reader_of((struct bytes){data, size});
    size_t target = reader_uint(&input, 1) % COUNT_OF(targets), target_size = stream.size;
    bool is_stream = targets[target].kind == FILE_STREAM;
    uint8_t *bytes =
        is_stream ? stream.data : machine_file(machine, targets[target].path, &target_size);
    edit(bytes, target_size, targets[target].kind, input);

    store_verify(io, DATA_PATH, &handlers, NULL);
    struct store *store = open_store(io);
    if (store != NULL) {
        if (is_stream) import_stream(store, io, buffer_bytes(&stream));
        use_store(store, io);
    }
    store_close(store);
    buffer_deinit(&stream);
    world_destroy(world);
    return 0;
}
