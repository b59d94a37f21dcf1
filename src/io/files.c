/* Blocking file calls. */
#include "loop.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

static int status_of(int result) {
    return result < 0 ? -errno : result;
}

int io_file_open(struct io *io, const char *path, int flags) {
    int mode = O_CLOEXEC | (flags & IO_OPEN_WRITE ? O_RDWR : O_RDONLY) |
               (flags & IO_OPEN_CREATE ? O_CREAT : 0) | (flags & IO_OPEN_DIRECT ? O_DIRECT : 0);
    int file = status_of(open(path, mode, 0600));
    if (file >= 0) io->files_open++;
    return file;
}

void io_file_close(struct io *io, int file) {
    close(file);
    io->files_open--;
}

int64_t io_file_read(struct io *io, int file, void *to, size_t size, uint64_t offset) {
    (void)io;
    size_t done = 0;
    while (done < size) {
        ssize_t count = pread(file, (uint8_t *)to + done, size - done, (off_t)(offset + done));
        if (count == 0) break;
        if (count > 0) done += (size_t)count;
        if (count < 0 && errno != EINTR) return -errno;
    }
    return (int64_t)done;
}

int io_file_write(struct io *io, int file, struct bytes bytes, uint64_t offset) {
    (void)io;
    for (size_t done = 0; done < bytes.size;) {
        ssize_t count = pwrite(file, bytes.data + done, bytes.size - done, (off_t)(offset + done));
        if (count > 0) done += (size_t)count;
        if (count < 0 && errno != EINTR) return -errno;
    }
    return 0;
}

int io_file_sync(struct io *io, int file) {
    (void)io;
    return status_of(fdatasync(file));
}

int io_file_allocate(struct io *io, int file, uint64_t size) {
    (void)io;
    int error = size > 0 ? EINTR : 0;
    while (error == EINTR) error = posix_fallocate(file, 0, (off_t)size);
    return -error;
}

int io_file_truncate(struct io *io, int file, uint64_t size) {
    (void)io;
    return status_of(ftruncate(file, (off_t)size));
}

int64_t io_file_size(struct io *io, int file) {
    (void)io;
    struct stat facts;
    return fstat(file, &facts) < 0 ? -errno : facts.st_size;
}

int io_file_lock(struct io *io, int file) {
    (void)io;
    return status_of(flock(file, LOCK_EX | LOCK_NB));
}

int io_path_rename(struct io *io, const char *from, const char *to) {
    (void)io;
    return status_of(rename(from, to));
}

int io_path_remove(struct io *io, const char *path) {
    (void)io;
    return status_of(remove(path));
}

static int create_one_directory(struct io *io, char *path) {
    struct stat facts;
    if (stat(path, &facts) == 0) return S_ISDIR(facts.st_mode) ? 0 : -ENOTDIR;
    if (mkdir(path, 0700) < 0 && errno != EEXIST) return -errno;
    return io_directory_sync(io, dirname(path));
}

int io_directory_create(struct io *io, const char *path) {
    size_t path_size = strlen(path);
    if (path_size >= PATH_MAX) return -ENAMETOOLONG;
    int status = path_size > 0 ? 0 : -ENOENT;
    for (size_t size = 1; size <= path_size && status == 0; size++) {
        if (path[size] != '/' && path[size] != '\0') continue;
        char prefix[PATH_MAX];
        (void)snprintf(prefix, sizeof prefix, "%.*s", (int)size, path);
        status = create_one_directory(io, prefix);
    }
    return status;
}

int io_directory_sync(struct io *io, const char *path) {
    (void)io;
    int directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0) return -errno;
    int status = status_of(fsync(directory));
    close(directory);
    return status;
}

int io_directory_list(struct io *io, const char *path,
                      void (*on_name)(void *context, const char *name), void *context) {
    (void)io;
    struct dirent **entries;
    int count = scandir(path, &entries, NULL, NULL);
    if (count < 0) return -errno;
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0) on_name(context, name);
        free(entries[i]);
    }
    free(entries);
    return 0;
}
