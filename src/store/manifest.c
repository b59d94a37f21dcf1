/* A catalog on disk: a FRAME_HEAD, a FRAME_LAYOUT, and as many FRAME_EXTENTS as it takes. */
#include "catalog.h"
#include "frames.h"

#define EXTENTS_PER_FRAME 32768

static void add_layout(struct buffer *to, const struct catalog *catalog, uint64_t *chain) {
    size_t begun_at = frame_begin(to);
    buffer_add_uint(to, catalog->first_index, 8);
    buffer_add_uint(to, catalog->first_segment, 8);
    buffer_add_uint(to, catalog->snapshot ? catalog->snapshot->id.number : 0, 8);
    buffer_add_uint(to, catalog->snapshot ? catalog->snapshot->size : 0, 8);
    for (size_t i = 0; i < catalog->file_count; i++) {
        const struct file *file = catalog->files[i].file;
        buffer_add_uint(to, file->id.kind, 1);
        buffer_add_uint(to, file->id.number, 8);
        buffer_add_uint(to, file->size, 8);
        buffer_add_uint(to, catalog->files[i].live_bytes, 8);
    }
    frame_end(to, begun_at, FRAME_LAYOUT, chain);
}

static struct file *read_file(struct reader *reader, enum file_kind kind, uint64_t generation) {
    struct file *file = file_create((struct file_id){kind, generation, reader_uint(reader, 8)});
    file->size = reader_uint(reader, 8);
    return file;
}

static bool decode_layout(struct catalog *catalog, struct frame frame) {
    struct reader reader = reader_of(frame.content);
    catalog->first_index = reader_uint(&reader, 8);
    catalog->first_segment = reader_uint(&reader, 8);
    catalog->snapshot = read_file(&reader, FILE_SNAPSHOT, catalog->generation);
    if (catalog->snapshot->id.number == 0) {
        free(catalog->snapshot);
        catalog->snapshot = NULL;
    }
    while (!reader.failed && reader.bytes_left > 0) {
        enum file_kind kind = (enum file_kind)reader_uint(&reader, 1);
        if (kind != FILE_SEGMENT && kind != FILE_PACK) return false;
        uint32_t file = catalog_add_file(catalog, read_file(&reader, kind, catalog->generation));
        catalog->files[file].live_bytes = reader_uint(&reader, 8);
    }
    return frame.tag == FRAME_LAYOUT && !reader.failed && catalog->first_index > 0 &&
           catalog->first_index <= catalog->head.index + 1 && catalog->first_segment < INDEX_MAX &&
           (catalog->snapshot != NULL || catalog->head.index == 0);
}

static void add_extents(struct buffer *to, const struct extent *extents, size_t count,
                        uint64_t *chain) {
    size_t begun_at = frame_begin(to);
    for (const struct extent *extent = extents; extent < extents + count; extent++) {
        buffer_add_uint(to, extent->index, 8);
        buffer_add_uint(to, extent->position, 4);
        buffer_add_uint(to, extent->size, 4);
        buffer_add_uint(to, extent->file, 4);
        buffer_add_uint(to, extent->offset, 4);
        buffer_add_uint(to, extent->checksum, 4);
    }
    frame_end(to, begun_at, FRAME_EXTENTS, chain);
}

static bool decode_extents(struct catalog *catalog, struct frame frame) {
    struct reader reader = reader_of(frame.content);
    while (reader.bytes_left > 0) {
        struct extent extent = {.index = reader_uint(&reader, 8)};
        extent.position = (uint32_t)reader_uint(&reader, 4);
        extent.size = (uint32_t)reader_uint(&reader, 4);
        extent.file = (uint32_t)reader_uint(&reader, 4);
        extent.offset = (uint32_t)reader_uint(&reader, 4);
        extent.checksum = (uint32_t)reader_uint(&reader, 4);
        if (reader.failed || extent.file >= catalog->file_count ||
            !catalog_accepts(catalog, extent))
            return false;
        catalog_add_extent(catalog, extent);
    }
    return frame.tag == FRAME_EXTENTS;
}

bool manifest_write(const struct directory *directory, struct catalog *catalog,
                    struct failure *failure) {
    struct file_id draft = {FILE_DRAFT, catalog->generation, 0};
    struct file_writer writer;
    uint64_t chain = 0;
    file_writer_open(&writer, directory, draft, failure);
    frame_add_head(&writer.pending, catalog->head, &chain);
    add_layout(&writer.pending, catalog, &chain);
    for (size_t done = 0; done < catalog->extent_count; done += EXTENTS_PER_FRAME) {
        add_extents(&writer.pending, catalog->extents + done,
                    min_u64(catalog->extent_count - done, EXTENTS_PER_FRAME), &chain);
        file_writer_pace(&writer);
    }
    frame_add(&writer.pending, (struct frame){.tag = FRAME_END}, &chain);
    catalog->manifest_bytes = file_writer_finish(&writer);
    if (failure->has_failed || !sync_directory(directory, failure)) return false;

    struct path from = path_of_file(directory, draft);
    struct path to = path_of_file(directory, (struct file_id){FILE_MANIFEST, draft.generation, 0});
    return call_succeeded(failure, io_path_rename(directory->io, from.text, to.text), "replace",
                          to) &&
           sync_directory(directory, failure);
}

static bool read_frames(struct frame_reader *reader, uint64_t generation,
                        struct catalog **catalog) {
    struct frame frame;
    struct snapshot_head head;
    if (!frame_reader_next(reader, &frame) || !frame_decode_head(frame, &head)) return false;
    *catalog = catalog_create(generation, head);
    (*catalog)->manifest_bytes = reader->file.size;
    if (!frame_reader_next(reader, &frame) || !decode_layout(*catalog, frame)) return false;
    while (frame_reader_next(reader, &frame))
        if (!decode_extents(*catalog, frame)) return false;
    return reader->has_ended;
}

bool manifest_read(const struct directory *directory, uint64_t generation, struct catalog **catalog,
                   struct failure *failure) {
    struct file_id id = {FILE_MANIFEST, generation, 0};
    struct frame_reader reader;
    bool was_read = frame_reader_open(&reader, directory, id, failure) &&
                    read_frames(&reader, generation, catalog);
    frame_reader_close(&reader);
    return was_read || fail_damaged(failure, path_of_file(directory, id), "it is malformed");
}
