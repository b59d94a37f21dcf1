#include "catalog.h"

struct catalog *catalog_create(uint64_t generation, struct snapshot_head head) {
    struct catalog *catalog = NEW(struct catalog);
    catalog->generation = generation;
    catalog->head = (struct snapshot_head){head.index, head.term, bytes_copy(head.note)};
    catalog->first_index = head.index + 1;
    catalog->first_segment = 1;
    return catalog_retain(catalog);
}

struct catalog *catalog_retain(struct catalog *catalog) {
    catalog->references++;
    return catalog;
}

void catalog_release(struct reaper *reaper, struct catalog *catalog) {
    if (catalog == NULL || --catalog->references > 0) return;
    for (size_t i = 0; i < catalog->file_count; i++) file_release(reaper, catalog->files[i].file);
    file_release(reaper, catalog->snapshot);
    bytes_free(catalog->head.note);
    free(catalog->files);
    free(catalog->extents);
    free(catalog);
}

uint32_t catalog_add_file(struct catalog *catalog, struct file *file) {
    catalog->files = memory_grow(catalog->files, &catalog->file_capacity, catalog->file_count + 1,
                                 sizeof *catalog->files);
    catalog->files[catalog->file_count] = (struct catalog_file){.file = file};
    return (uint32_t)catalog->file_count++;
}

bool catalog_accepts(const struct catalog *catalog, struct extent extent) {
    if (extent.index > catalog->head.index || extent.size == 0 ||
        (uint64_t)extent.position + extent.size > STORE_ENTRY_BYTES_MAX)
        return false;
    if (catalog->extent_count == 0) return true;
    const struct extent *last = &catalog->extents[catalog->extent_count - 1];
    return extent.index > last->index ||
           (extent.index == last->index && extent.position >= last->position + last->size);
}

void catalog_add_extent(struct catalog *catalog, struct extent extent) {
    catalog->extents = memory_grow(catalog->extents, &catalog->extent_capacity,
                                   catalog->extent_count + 1, sizeof extent);
    catalog->extents[catalog->extent_count++] = extent;
}

const struct extent *catalog_find(const struct catalog *catalog, struct blob_ref ref) {
    size_t low = 0, high = catalog->extent_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        const struct extent *extent = &catalog->extents[middle];
        if (extent->index < ref.index ||
            (extent->index == ref.index && extent->position <= ref.position))
            low = middle + 1;
        else
            high = middle;
    }
    if (low == 0 || !extent_holds(&catalog->extents[low - 1], ref)) return NULL;
    return &catalog->extents[low - 1];
}

bool extent_reader_read(struct extent_reader *reader, const struct extent *extent,
                        struct bytes *bytes) {
    struct file_id id = reader->catalog->files[extent->file].file->id;
    if (!file_reader_turn_to(&reader->file, reader->directory, id, reader->failure)) return false;
    reader->buffer.size = 0;
    uint8_t *to = buffer_extend(&reader->buffer, extent->size);
    if (!file_reader_read(&reader->file, to, extent->size, extent->offset)) return false;
    *bytes = buffer_bytes(&reader->buffer);
    return checksum_of(*bytes) == extent->checksum ||
           fail_damaged(reader->failure, file_reader_path(&reader->file),
                        "entry %" PRIu64 " at byte %" PRIu32 " fails its checksum", extent->index,
                        extent->offset);
}

void extent_reader_close(struct extent_reader *reader) {
    file_reader_close(&reader->file);
    buffer_deinit(&reader->buffer);
}

void pack_writer_add(struct pack_writer *writer, uint64_t index, uint32_t position,
                     struct bytes bytes) {
    struct catalog *catalog = writer->catalog;
    struct file_writer *output = &writer->output;
    if (output->written_bytes + output->pending.size + bytes.size > writer->pack_bytes)
        pack_writer_finish(writer);
    if (output->directory == NULL) {
        struct file_id id = {FILE_PACK, catalog->generation, writer->next_number++};
        writer->file = catalog_add_file(catalog, file_create(id));
        file_writer_open(output, writer->directory, id, writer->failure);
    }
    uint64_t offset = output->written_bytes + output->pending.size;
    catalog_add_extent(catalog, (struct extent){index, position, (uint32_t)bytes.size, writer->file,
                                                (uint32_t)offset, checksum_of(bytes)});
    catalog->files[writer->file].live_bytes += bytes.size;
    buffer_add(&output->pending, bytes);
    file_writer_pace(output);
}

void pack_writer_finish(struct pack_writer *writer) {
    if (writer->output.directory == NULL) return;
    writer->catalog->files[writer->file].file->size = file_writer_finish(&writer->output);
}
