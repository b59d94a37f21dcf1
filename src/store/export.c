/* The stream that a follower or a backup gets: a header, the snapshot's FRAME_HEAD and records, a
 * FRAME_BLOBS for each extent, and a FRAME_END. All is checked as it is read. */
#include "frames.h"
#include "state.h"

#include <errno.h>

#define PIECE_BYTES MIB
#define BLOBS_HEAD_BYTES 12

struct store_export {
    struct store *store;
    struct catalog *catalog;
    struct frame_reader snapshot;
    struct extent_reader extents;
    size_t extents_sent;
    uint64_t chain;
    struct buffer output; /* A large frame is handed on in several pieces. */
    size_t handed_bytes;
    struct failure failure;
    bool has_begun, has_ended, is_reading, is_closed;
    void (*on_piece)(void *context, int status, struct bytes piece);
    void *context;
};

static void begin_stream(struct store_export *export) {
    export->has_begun = true;
    file_header_encode(buffer_extend(&export->output, FILE_HEADER_BYTES),
                       (struct file_header){.id.kind = FILE_STREAM});
    frame_reader_open(&export->snapshot, &export->store->directory, export->catalog->snapshot->id,
                      &export->failure);
}

static void add_extent(struct store_export *export) {
    const struct extent *extent = &export->catalog->extents[export->extents_sent++];
    struct bytes bytes;
    if (!extent_reader_read(&export->extents, extent, &bytes)) return;
    size_t begun_at = frame_begin(&export->output);
    buffer_add_uint(&export->output, extent->index, 8);
    buffer_add_uint(&export->output, extent->position, 4);
    buffer_add(&export->output, bytes);
    frame_end(&export->output, begun_at, FRAME_BLOBS, &export->chain);
}

static void add_next_frame(struct store_export *export) {
    struct frame frame;
    if (!export->snapshot.has_ended) {
        if (frame_reader_next(&export->snapshot, &frame))
            frame_add(&export->output, frame, &export->chain);
    } else if (export->extents_sent < export->catalog->extent_count) {
        add_extent(export);
    } else {
        frame_add(&export->output, (struct frame){.tag = FRAME_END}, &export->chain);
        export->has_ended = true;
    }
}

static void run_read(void *context) {
    struct store_export *export = context;
    buffer_drop_front(&export->output, export->handed_bytes);
    if (!export->has_begun) begin_stream(export);
    while (export->output.size < PIECE_BYTES && !export->has_ended && !export->failure.has_failed)
        add_next_frame(export);
    export->handed_bytes = min_u64(export->output.size, PIECE_BYTES);
}

static void destroy(struct store_export *export) {
    frame_reader_close(&export->snapshot);
    extent_reader_close(&export->extents);
    catalog_release(&export->store->reaper, export->catalog);
    buffer_deinit(&export->output);
    free(export);
}

static void on_read(void *context) {
    struct store_export *export = context;
    export->is_reading = false;
    if (export->failure.has_failed) store_report(export->store, &export->failure);
    if (export->is_closed)
        destroy(export);
    else if (export->failure.has_failed)
        export->on_piece(export->context, -EBADMSG, (struct bytes){0});
    else {
        /* The callback may close the export, or start the next read, and still use its piece. */
        struct buffer piece = {0};
        buffer_add(&piece, (struct bytes){export->output.data, export->handed_bytes});
        export->on_piece(export->context, 0, buffer_bytes(&piece));
        buffer_deinit(&piece);
    }
}

struct store_export *store_export_open(struct store *store) {
    ASSERT(store->catalog->snapshot != NULL);
    struct store_export *export = NEW(struct store_export);
    export->store = store;
    export->catalog = catalog_retain(store->catalog);
    export->extents = (struct extent_reader){&store->directory, export->catalog, &export->failure};
    return export;
}

struct snapshot_head store_export_head(const struct store_export *export) {
    return export->catalog->head;
}

uint64_t store_export_size(const struct store_export *export) {
    uint64_t size = export->catalog->snapshot->size;
    for (size_t i = 0; i < export->catalog->extent_count; i++)
        size += FRAME_HEAD_BYTES + BLOBS_HEAD_BYTES + export->catalog->extents[i].size;
    return size;
}

void store_export_read(struct store_export *export,
                       void (*on_piece)(void *context, int status, struct bytes piece),
                       void *context) {
    ASSERT(!export->is_reading);
    export->is_reading = true;
    export->on_piece = on_piece;
    export->context = context;
    /* Not in the background, where a snapshot could stall the stream for seconds. */
    io_work(export->store->directory.io, IO_LANE_READ, run_read, on_read, export);
}

void store_export_close(struct store_export *export) {
    if (export == NULL) return;
    export->is_closed = true;
    if (!export->is_reading) destroy(export);
}
