#include "metadata.h"

#include "frames.h"

#define CONTENT_BYTES_MAX (8 * KIB)
#define COPIES 2
#define COPY_BYTES (CONTENT_BYTES_MAX + IO_BLOCK_BYTES)
#define METADATA_FILE_BYTES (IO_BLOCK_BYTES + COPIES * COPY_BYTES)

static const struct file_id metadata_id = {.kind = FILE_METADATA};

static size_t offset_of_copy(int copy) {
    return IO_BLOCK_BYTES + (size_t)copy * COPY_BYTES;
}

static void encode_copy(const struct metadata *metadata, struct buffer *to) {
    ASSERT(metadata->content.size <= CONTENT_BYTES_MAX);
    uint64_t chain = 0;
    size_t begun_at = frame_begin(to);
    buffer_add_uint(to, metadata->generation, 8);
    buffer_add_uint(to, metadata->synced.segment, 8);
    buffer_add_uint(to, metadata->synced.offset, 8);
    buffer_add_sized(to, buffer_bytes(&metadata->content), 4);
    frame_end(to, begun_at, FRAME_METADATA, &chain);
}

static bool decode_copy(struct metadata *metadata, struct bytes content) {
    struct reader reader = reader_of(content);
    metadata->generation = reader_uint(&reader, 8);
    metadata->synced.segment = reader_uint(&reader, 8);
    metadata->synced.offset = reader_uint(&reader, 8);
    buffer_add(&metadata->content, reader_sized(&reader, 4));
    return reader_is_done(&reader) && metadata->generation < INDEX_MAX &&
           metadata->content.size <= CONTENT_BYTES_MAX;
}

/* Empty if the copy is broken. */
static struct bytes content_of_copy(const uint8_t *file, int copy) {
    const uint8_t *whole = file + offset_of_copy(copy);
    size_t size = frame_size(whole);
    uint64_t chain = 0;
    struct frame frame;
    bool is_whole = size > 0 && size <= COPY_BYTES && frame_decode(whole, &chain, &frame);
    return is_whole ? frame.content : (struct bytes){0};
}

bool metadata_write_draft(const struct directory *directory, struct failure *failure) {
    struct path path = path_of_name(directory, METADATA_DRAFT_NAME);
    int descriptor = io_file_open(directory->io, path.text, IO_OPEN_WRITE | IO_OPEN_CREATE);
    if (!call_succeeded(failure, descriptor, "create", path)) return false;
    uint8_t file[METADATA_FILE_BYTES] = {0};
    file_header_encode(file, (struct file_header){.id = metadata_id});
    struct buffer encoded = {0};
    encode_copy(&(struct metadata){.generation = 1}, &encoded);
    for (int copy = 0; copy < COPIES; copy++)
        bytes_store(file + offset_of_copy(copy), buffer_bytes(&encoded));
    buffer_deinit(&encoded);
    int status = io_file_write(directory->io, descriptor, (struct bytes){file, sizeof file}, 0);
    if (status == 0) status = io_file_sync(directory->io, descriptor);
    io_file_close(directory->io, descriptor);
    return call_succeeded(failure, status, "write", path);
}

bool metadata_read(struct metadata *metadata, const struct directory *directory,
                   struct failure *failure) {
    uint8_t file[METADATA_FILE_BYTES];
    struct file_reader reader;
    bool was_read = file_reader_open(&reader, directory, metadata_id, failure) &&
                    file_reader_read(&reader, file, sizeof file, 0);
    file_reader_close(&reader);
    if (!was_read) return false;
    /* The first is written first, so it is never the older one. */
    struct bytes first = content_of_copy(file, 0), second = content_of_copy(file, 1);
    metadata->has_broken_copy = first.size == 0 || second.size == 0;
    metadata->stale_copy = -1;
    if (!bytes_equal(first, second)) metadata->stale_copy = first.size > 0 ? 1 : 0;
    return decode_copy(metadata, first.size > 0 ? first : second) ||
           fail_damaged(failure, path_of_file(directory, metadata_id), "neither copy is whole");
}

static bool write_copy(struct metadata *metadata, const struct directory *directory, int copy,
                       struct failure *failure) {
    struct buffer encoded = {0};
    encode_copy(metadata, &encoded);
    int status = io_file_write(directory->io, metadata->descriptor, buffer_bytes(&encoded),
                               offset_of_copy(copy));
    if (status == 0) status = io_file_sync(directory->io, metadata->descriptor);
    buffer_deinit(&encoded);
    return call_succeeded(failure, status, "write", path_of_file(directory, metadata_id));
}

bool metadata_open_for_writing(struct metadata *metadata, const struct directory *directory,
                               struct failure *failure) {
    struct path path = path_of_file(directory, metadata_id);
    metadata->descriptor = io_file_open(directory->io, path.text, IO_OPEN_WRITE);
    /* Saving both would put the only good copy at risk. */
    return call_succeeded(failure, metadata->descriptor, "write", path) &&
           call_succeeded(failure, io_file_sync(directory->io, metadata->descriptor), "sync",
                          path) &&
           (metadata->stale_copy < 0 ||
            write_copy(metadata, directory, metadata->stale_copy, failure));
}

bool metadata_save(struct metadata *metadata, const struct directory *directory,
                   struct failure *failure) {
    return write_copy(metadata, directory, 0, failure) &&
           write_copy(metadata, directory, 1, failure);
}
