/* The process's limits and memory. */
#include "loop.h"

#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define SPARE_BYTES_MAX (16 * MIB)
#define GROUPS_PATH "/sys/fs/cgroup"

static bool read_first_line(const char *path, char *line, int capacity) {
    FILE *file = fopen(path, "re");
    if (file == NULL) return false;
    bool has_line = fgets(line, capacity, file) != NULL;
    (void)fclose(file);
    if (has_line) line[strcspn(line, "\n")] = '\0';
    return has_line;
}

/* The tightest limit from our version 2 control group up: libuv 1.44 knows only version 1. */
static uint64_t group_memory_limit(void) {
    uint64_t limit = UINT64_MAX;
    char group[1024], path[1100], value[32];
    if (!read_first_line("/proc/self/cgroup", group, sizeof group) || strncmp(group, "0::", 3) != 0)
        return limit;
    for (char *end = strchr(group, '\0'); end != NULL; end = strrchr(group, '/')) {
        *end = '\0';
        (void)snprintf(path, sizeof path, GROUPS_PATH "%s/memory.max", group + 3);
        if (read_first_line(path, value, sizeof value) && strcmp(value, "max") != 0)
            limit = min_u64(limit, strtoull(value, NULL, 10));
    }
    return limit;
}

static uint64_t raise_file_limit(void) {
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
    getrlimit(RLIMIT_NOFILE, &limit);
    return limit.rlim_cur;
}

static void count_file(void *context, const char *name) {
    (void)name;
    ((struct io *)context)->files_open++;
}

void process_prepare(struct io *io) {
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ,
                 SIG_IGN); /* A write past `ulimit -f` then fails like one to a full disk. */

    /* Log entries of a megabyte come and go all the time. Left alone, glibc would hand each back to
     * the kernel and fault every page in again. io_release_memory gives it back when we are idle.
     */
    mallopt(M_MMAP_THRESHOLD, 8 * MIB);
    mallopt(M_TRIM_THRESHOLD, 64 * MIB);
    mallopt(M_ARENA_MAX, 2);

    io->files_max = raise_file_limit();
    io_directory_list(io, "/proc/self/fd", count_file, io);
    io->memory_total_bytes = min_u64(uv_get_total_memory(), group_memory_limit());
    uint64_t constrained_bytes = uv_get_constrained_memory();
    if (constrained_bytes > 0)
        io->memory_total_bytes = min_u64(io->memory_total_bytes, constrained_bytes);
}

void io_resources(struct io *io, const char *data_path, struct io_resources *resources) {
    struct statvfs disk;
    size_t resident_bytes = 0;
    uv_resident_set_memory(&resident_bytes);
    *resources = (struct io_resources){
        .disk_free_bytes = statvfs(data_path, &disk) == 0 ? disk.f_bavail * disk.f_frsize : 0,
        .memory_used_bytes = resident_bytes,
        .memory_total_bytes = io->memory_total_bytes,
        .files_open = io->files_open,
        .files_max = io->files_max,
        .process_id = (uint32_t)getpid(),
        .processors = uv_available_parallelism(),
    };
}

void io_release_memory(struct io *io) {
    spare_buffers_free(io);
    malloc_trim(0);
}

void spare_buffer_take(struct io *io, struct buffer *buffer) {
    if (buffer->data != NULL || io->spare_count == 0) return;
    *buffer = io->spare_buffers[--io->spare_count];
    io->spare_bytes -= buffer->capacity;
}

void spare_buffer_return(struct io *io, struct buffer *buffer) {
    if (buffer->data == NULL) return;
    if (io->spare_count == SPARE_BUFFERS_MAX ||
        io->spare_bytes + buffer->capacity > SPARE_BYTES_MAX) {
        buffer_deinit(buffer);
        return;
    }
    io->spare_buffers[io->spare_count++] = (struct buffer){buffer->data, 0, buffer->capacity};
    io->spare_bytes += buffer->capacity;
    *buffer = (struct buffer){0};
}

void spare_buffers_free(struct io *io) {
    while (io->spare_count > 0) buffer_deinit(&io->spare_buffers[--io->spare_count]);
    io->spare_bytes = 0;
}
