#include "files.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#define MAGIC "warren\n"
#define NAME_BYTES 64
/* A commit's sync waits for whatever else the disk has been given, so give it little at a time. */
#define SYNC_EVERY_BYTES (2 * MIB)

static const char *const extensions[] = {
    [FILE_SEGMENT] = "segment",   [FILE_PACK] = "pack",   [FILE_SNAPSHOT] = "snapshot",
    [FILE_MANIFEST] = "manifest", [FILE_DRAFT] = "draft",
};

bool fail_with(struct failure *failure, enum store_fault fault, const char *format, ...) {
    if (failure->has_failed) return false;
    failure->has_failed = true;
    failure->fault = fault;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(failure->problem.text, sizeof failure->problem.text, format, arguments);
    va_end(arguments);
    return false;
}

bool fail_damaged(struct failure *failure, struct path path, const char *why, ...) {
    struct problem reason;
    va_list arguments;
    va_start(arguments, why);
    (void)vsnprintf(reason.text, sizeof reason.text, why, arguments);
    va_end(arguments);
    return fail_with(failure, STORE_DAMAGED, "%s is damaged: %s", path.text, reason.text);
}

bool call_succeeded(struct failure *failure, int64_t status, const char *verb, struct path path) {
    if (status >= 0) return true;
    bool is_full = status == -ENOSPC || status == -EDQUOT;
    return fail_with(failure, STORE_UNUSABLE, "cannot %s %s: %s%s", verb, path.text,
                     strerror((int)-status), is_full ? "; free some space and start again" : "");
}

/* Only some errors speak of the data: a lack of descriptors or of permission does not. */
static bool fail_reading(struct failure *failure, struct path path, int64_t status) {
    if (status == -ENOENT) return fail_with(failure, STORE_DAMAGED, "%s is missing", path.text);
    if (status == -EIO || status == -EBADMSG || status == -EUCLEAN)
        return fail_damaged(failure, path, "%s", strerror((int)-status));
    return call_succeeded(failure, status, "read", path);
}

static void format_name(char name[NAME_BYTES], struct file_id id) {
    if (id.kind == FILE_METADATA)
        (void)snprintf(name, NAME_BYTES, "metadata");
    else
        (void)snprintf(name, NAME_BYTES, "%04" PRIu64 "-%010" PRIu64 ".%s", id.generation,
                       id.number, extensions[id.kind]);
}

static bool parse_name(const char *name, struct file_id *id) {
    char *end;
    id->generation = strtoull(name, &end, 10);
    if (*end != '-') return false;
    id->number = strtoull(end + 1, &end, 10);
    if (id->generation > INDEX_MAX || id->number > INDEX_MAX) return false;
    for (id->kind = FILE_SEGMENT; id->kind <= FILE_DRAFT; id->kind++) {
        char expected[NAME_BYTES];
        format_name(expected, *id);
        if (strcmp(name, expected) == 0) return true;
    }
    return false;
}

struct path path_of_name(const struct directory *directory, const char *name) {
    struct path path;
    (void)snprintf(path.text, sizeof path.text, "%s%s%s", directory->path, *name ? "/" : "", name);
    return path;
}

struct path path_of_file(const struct directory *directory, struct file_id id) {
    char name[NAME_BYTES];
    format_name(name, id);
    return path_of_name(directory, name);
}

bool sync_directory(const struct directory *directory, struct failure *failure) {
    return call_succeeded(failure, io_directory_sync(directory->io, directory->path), "sync",
                          path_of_name(directory, ""));
}

bool directory_has(const struct directory *directory, const char *name) {
    struct path path = path_of_name(directory, name);
    int descriptor = io_file_open(directory->io, path.text, IO_OPEN_READ);
    if (descriptor >= 0) io_file_close(directory->io, descriptor);
    return descriptor != -ENOENT;
}

static void on_name(void *context, const char *name) {
    struct file_list *list = context;
    struct file_id id;
    if (!parse_name(name, &id)) return;
    list->ids = memory_grow(list->ids, &list->capacity, list->count + 1, sizeof id);
    list->ids[list->count++] = id;
}

bool list_directory(const struct directory *directory, struct file_list *list,
                    struct failure *failure) {
    return call_succeeded(failure, io_directory_list(directory->io, directory->path, on_name, list),
                          "list", path_of_name(directory, ""));
}

int lock_directory(const struct directory *directory, int open_flags, struct failure *failure) {
    struct path path = path_of_name(directory, "lock");
    int descriptor = io_file_open(directory->io, path.text, open_flags);
    if (!call_succeeded(failure, descriptor, "use data directory", path_of_name(directory, "")))
        return -1;
    int status = io_file_lock(directory->io, descriptor);
    if (status == -EWOULDBLOCK)
        fail_with(failure, STORE_UNUSABLE,
                  "data directory %s is locked: another process is using it", directory->path);
    if (call_succeeded(failure, status, "lock", path)) return descriptor;
    io_file_close(directory->io, descriptor);
    return -1;
}

bool file_id_equal(struct file_id a, struct file_id b) {
    return a.kind == b.kind && a.generation == b.generation && a.number == b.number;
}

struct file *file_create(struct file_id id) {
    struct file *file = NEW(struct file);
    file->id = id;
    file->descriptor = -1;
    return file_retain(file);
}

struct file *file_retain(struct file *file) {
    file->references++;
    return file;
}

void file_stop_writing(const struct directory *directory, struct file *file) {
    if (file->descriptor >= 0) io_file_close(directory->io, file->descriptor);
    file->descriptor = -1;
}

/*     "warren\n" | u8 kind | u32 version | u64 generation | u64 number | u64 salt | u64 size
 *     u32 checksum
 *
 * Every version keeps the places of the version and the checksum, so that a file from a later
 * release can be told from a damaged one. */
void file_header_encode(uint8_t *to, struct file_header header) {
    uint8_t *next = uint_store(bytes_store(to, BYTES(MAGIC)), header.id.kind, 1);
    next = uint_store(next, FORMAT_VERSION, 4);
    next = uint_store(uint_store(next, header.id.generation, 8), header.id.number, 8);
    next = uint_store(uint_store(next, header.salt, 8), header.size, 8);
    uint_store(next, checksum_of((struct bytes){to, FILE_HEADER_BYTES - 4}), 4);
}

bool file_header_decode(const uint8_t *from, struct file_id expected, struct path name,
                        struct file_header *header, struct failure *failure) {
    struct reader reader = reader_of((struct bytes){from, FILE_HEADER_BYTES});
    if (!bytes_equal(reader_bytes(&reader, strlen(MAGIC)), BYTES(MAGIC)))
        return fail_damaged(failure, name, "it does not begin as Warren's files do");
    header->id.kind = (enum file_kind)reader_uint(&reader, 1);
    uint64_t version = reader_uint(&reader, 4);
    header->id.generation = reader_uint(&reader, 8);
    header->id.number = reader_uint(&reader, 8);
    header->salt = reader_uint(&reader, 8);
    header->size = reader_uint(&reader, 8);
    if (reader_uint(&reader, 4) != checksum_of((struct bytes){from, FILE_HEADER_BYTES - 4}))
        return fail_damaged(failure, name, "its header fails its checksum");
    if (version != FORMAT_VERSION)
        return fail_with(failure, STORE_UNUSABLE,
                         "%s has format version %" PRIu64 ", and this release reads version %d: "
                         "use the release that wrote it, or a later one",
                         name.text, version, FORMAT_VERSION);
    return file_id_equal(header->id, expected) ||
           fail_damaged(failure, name, "it has the header of another file");
}

struct path file_reader_path(const struct file_reader *reader) {
    return path_of_file(reader->directory, reader->header.id);
}

bool file_reader_turn_to(struct file_reader *reader, const struct directory *directory,
                         struct file_id id, struct failure *failure) {
    if (reader->directory != NULL && reader->descriptor >= 0 &&
        file_id_equal(reader->header.id, id))
        return true;
    file_reader_close(reader);
    struct path path = path_of_file(directory, id);
    *reader = (struct file_reader){.directory = directory, .header.id = id, .failure = failure};
    reader->descriptor = io_file_open(directory->io, path.text, IO_OPEN_READ);
    return reader->descriptor >= 0 || fail_reading(failure, path, reader->descriptor);
}

bool file_reader_open(struct file_reader *reader, const struct directory *directory,
                      struct file_id id, struct failure *failure) {
    *reader = (struct file_reader){0};
    if (!file_reader_turn_to(reader, directory, id, failure)) return false;
    struct path path = path_of_file(directory, id);
    int64_t size = io_file_size(directory->io, reader->descriptor);
    if (size < 0) return fail_reading(failure, path, size);
    if (size == 0) return fail_damaged(failure, path, "it is empty");
    reader->size = (uint64_t)size;
    uint8_t bytes[FILE_HEADER_BYTES];
    struct file_header header = {0};
    if (!file_reader_read(reader, bytes, sizeof bytes, 0) ||
        !file_header_decode(bytes, id, path, &header, failure))
        return false;
    reader->header = header;
    return reader->size >= header.size ||
           fail_damaged(failure, path, "it is cut short, to %" PRIu64 " bytes of %" PRIu64,
                        reader->size, header.size);
}

bool file_reader_read(struct file_reader *reader, void *to, size_t size, uint64_t offset) {
    if (size == 0) return true;
    int64_t status = io_file_read(reader->directory->io, reader->descriptor, to, size, offset);
    if (status < 0) return fail_reading(reader->failure, file_reader_path(reader), status);
    return (size_t)status == size ||
           fail_damaged(reader->failure, file_reader_path(reader),
                        "it is cut short, before byte %" PRIu64, offset + size);
}

void file_reader_close(struct file_reader *reader) {
    if (reader->directory != NULL && reader->descriptor >= 0)
        io_file_close(reader->directory->io, reader->descriptor);
    *reader = (struct file_reader){0};
}

void file_writer_open(struct file_writer *writer, const struct directory *directory,
                      struct file_id id, struct failure *failure) {
    *writer = (struct file_writer){directory, id, .descriptor = -1, .failure = failure};
    struct file_header header = {.id = id};
    if (id.kind == FILE_DRAFT) header.id.kind = FILE_MANIFEST;
    file_header_encode(buffer_extend(&writer->pending, FILE_HEADER_BYTES), header);
    if (failure->has_failed) return;
    struct path path = path_of_file(directory, id);
    writer->descriptor = io_file_open(directory->io, path.text, IO_OPEN_WRITE | IO_OPEN_CREATE);
    call_succeeded(failure, writer->descriptor, "create", path);
}

static void write_pending(struct file_writer *writer) {
    struct io *io = writer->directory->io;
    struct bytes bytes = buffer_bytes(&writer->pending);
    if (!writer->failure->has_failed && bytes.size > 0) {
        int status = io_file_write(io, writer->descriptor, bytes, writer->written_bytes);
        if (status == 0) status = io_file_sync(io, writer->descriptor);
        call_succeeded(writer->failure, status, "write",
                       path_of_file(writer->directory, writer->id));
    }
    writer->written_bytes += bytes.size;
    writer->pending.size = 0;
}

void file_writer_pace(struct file_writer *writer) {
    if (writer->pending.size >= SYNC_EVERY_BYTES) write_pending(writer);
}

uint64_t file_writer_finish(struct file_writer *writer) {
    if (writer->directory == NULL) return 0;
    write_pending(writer);
    if (writer->descriptor >= 0) io_file_close(writer->directory->io, writer->descriptor);
    uint64_t size = writer->written_bytes;
    buffer_deinit(&writer->pending);
    *writer = (struct file_writer){0};
    return size;
}
