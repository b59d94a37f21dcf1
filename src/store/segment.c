#include "segment.h"

#include <errno.h>

#define GROUP_ENDS_SEGMENT 1
#define ZEROS_AT_ONCE_BYTES (256 * KIB) /* Few enough that a commit behind them hardly waits. */

static struct bytes rows_of(const uint8_t *whole, size_t count) {
    return (struct bytes){whole + GROUP_HEAD_BYTES, count * GROUP_ROW_BYTES};
}

void group_encode(uint8_t *to, struct group group, uint64_t salt,
                  struct log_entry *const *entries) {
    uint8_t *row = to + GROUP_HEAD_BYTES, *content = row + group.count * GROUP_ROW_BYTES;
    for (size_t i = 0; i < group.count; i++) {
        struct bytes bytes = buffer_bytes(&entries[i]->content);
        row = uint_store(uint_store(row, entries[i]->term, 8), entries[i]->type, 1);
        row = uint_store(uint_store(row, bytes.size, 4), checksum_of(bytes), 4);
        content = bytes_store(content, bytes);
    }
    memset(content, 0, (size_t)(to + group.size - content));

    uint8_t *next = uint_store(uint_store(to, salt, 8), group.offset, 4);
    next = uint_store(uint_store(next, group.size, 4), group.first_index, 8);
    next = uint_store(next, group.count, 4);
    next = uint_store(next, group.ends_segment ? GROUP_ENDS_SEGMENT : 0, 4);
    next = uint_store(next, checksum_of(rows_of(to, group.count)), 4);
    uint_store(next, checksum_of((struct bytes){to, GROUP_HEAD_BYTES - 4}), 4);
}

bool group_decode_head(const uint8_t *head, uint64_t offset, uint64_t salt, struct group *group) {
    struct reader reader = reader_of((struct bytes){head, GROUP_HEAD_BYTES});
    if (reader_uint(&reader, 8) != salt) return false;
    group->offset = reader_uint(&reader, 4);
    group->size = reader_uint(&reader, 4);
    group->first_index = reader_uint(&reader, 8);
    group->count = reader_uint(&reader, 4);
    group->ends_segment = reader_uint(&reader, 4) & GROUP_ENDS_SEGMENT;
    reader_bytes(&reader, 4);
    return reader_uint(&reader, 4) == checksum_of((struct bytes){head, GROUP_HEAD_BYTES - 4}) &&
           group->offset == offset && group->size % IO_BLOCK_BYTES == 0 &&
           group->size >= GROUP_HEAD_BYTES + group->count * GROUP_ROW_BYTES &&
           group->first_index < INDEX_MAX;
}

struct group_row group_row_at(const uint8_t *whole, size_t position) {
    const uint8_t *row = whole + GROUP_HEAD_BYTES + position * GROUP_ROW_BYTES;
    return (struct group_row){.term = uint_load(row, 8),
                              .type = row[8],
                              .size = (uint32_t)uint_load(row + 9, 4),
                              .checksum = (uint32_t)uint_load(row + 13, 4)};
}

static bool is_all_zeros(const uint8_t *bytes, size_t size) {
    return size == 0 || (bytes[0] == 0 && memcmp(bytes, bytes + 1, size - 1) == 0);
}

bool group_is_intact(const uint8_t *whole, struct group group) {
    struct reader reader = reader_of((struct bytes){whole, group.size});
    reader_bytes(&reader, GROUP_HEAD_BYTES);
    struct bytes rows = reader_bytes(&reader, group.count * GROUP_ROW_BYTES);
    if (checksum_of(rows) != uint_load(whole + GROUP_HEAD_BYTES - 8, 4)) return false;
    for (size_t i = 0; i < group.count; i++) {
        struct group_row row = group_row_at(whole, i);
        struct bytes content = reader_bytes(&reader, row.size);
        if (reader.failed || row.type == 0 || row.size > STORE_ENTRY_BYTES_MAX ||
            checksum_of(content) != row.checksum)
            return false;
    }
    return is_all_zeros(reader.next, reader.bytes_left);
}

uint8_t *aligned_within(struct buffer *room, size_t size) {
    if (room->capacity < size + IO_BLOCK_BYTES) buffer_deinit(room); /* Growing would copy it. */
    room->size = 0;
    uint8_t *start = buffer_extend(room, size + IO_BLOCK_BYTES);
    return start + (whole_blocks((uintptr_t)start) - (uintptr_t)start);
}

/* Some file systems have no direct writes. Buffered ones are as safe, only slower. */
static int open_direct(struct io *io, struct path path, int flags) {
    int descriptor = io_file_open(io, path.text, flags | IO_OPEN_DIRECT);
    return descriptor == -EINVAL ? io_file_open(io, path.text, flags) : descriptor;
}

static int write_empty_segment(struct io *io, struct segment_plan plan) {
    const struct file *file = plan.file;
    bool is_new = plan.recycled.kind == 0;
    int status = is_new ? io_file_allocate(io, file->descriptor, file->size) : 0;
    struct buffer room = {0};
    uint8_t *zeros = memset(aligned_within(&room, ZEROS_AT_ONCE_BYTES), 0, ZEROS_AT_ONCE_BYTES);
    for (uint64_t offset = 0; is_new && plan.fills_with_zeros && status == 0 && offset < file->size;
         offset += ZEROS_AT_ONCE_BYTES) {
        struct bytes piece = {zeros, min_u64(ZEROS_AT_ONCE_BYTES, file->size - offset)};
        status = io_file_write(io, file->descriptor, piece, offset);
        if (status == 0) status = io_file_sync(io, file->descriptor);
    }
    file_header_encode(zeros, (struct file_header){file->id, file->salt, file->size});
    if (status == 0)
        status = io_file_write(io, file->descriptor, (struct bytes){zeros, IO_BLOCK_BYTES}, 0);
    buffer_deinit(&room);
    return status == 0 ? io_file_sync(io, file->descriptor) : status;
}

bool segment_prepare(const struct directory *directory, struct segment_plan plan,
                     struct failure *failure) {
    struct io *io = directory->io;
    bool is_new = plan.recycled.kind == 0;
    struct path path = path_of_file(directory, plan.file->id);
    /* A recycled file gets its new name only after its new header. */
    struct path first_path = is_new ? path : path_of_file(directory, plan.recycled);
    plan.file->descriptor = open_direct(io, first_path, IO_OPEN_WRITE | IO_OPEN_CREATE);
    if (!call_succeeded(failure, plan.file->descriptor, "create", path)) return false;
    /* Someone may have removed or cut a file that was not in use. */
    if (io_file_size(io, plan.file->descriptor) < (int64_t)plan.file->size) plan.recycled.kind = 0;
    if (!call_succeeded(failure, write_empty_segment(io, plan), "write", path)) {
        io_path_remove(io, first_path.text);
        return false;
    }
    return (is_new || call_succeeded(failure, io_path_rename(io, first_path.text, path.text),
                                     "create", path)) &&
           sync_directory(directory, failure);
}

bool segment_open_for_writing(const struct directory *directory, struct file *file,
                              struct failure *failure) {
    struct path path = path_of_file(directory, file->id);
    file->descriptor = open_direct(directory->io, path, IO_OPEN_WRITE);
    return call_succeeded(failure, file->descriptor, "write", path) &&
           call_succeeded(failure, io_file_sync(directory->io, file->descriptor), "sync", path);
}
