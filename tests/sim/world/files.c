/* The file calls of io.h on a simulated disk, and the ways to make them fail. */
#include "disk.h"

#include <errno.h>
#include <stdio.h>

#define FIRST_DESCRIPTOR 3

struct disk *disk_create(struct world *world) {
    struct disk *disk = NEW(struct disk);
    disk->world = world;
    disk->root = inode_create(disk, true);
    inode_retain(disk->root);
    disk->crash_at_change = disk->failure_at_change = NEVER;
    return disk;
}

void disk_destroy(struct disk *disk) {
    for (size_t i = 0; i < disk->file_count; i++) inode_release(disk, disk->files[i].inode);
    directories_clear(disk);
    inode_release(disk, disk->root);
    free(disk->visible.items);
    free(disk->durable.items);
    free(disk->moves);
    free(disk->files);
    free(disk);
}

static uint32_t choose_kept_percent(struct disk *disk, bool drops_all) {
    static const uint32_t choices[] = {0, 0, 10, 50, 90, 100};
    return drops_all ? 0 : choices[world_random(disk->world, 0, COUNT_OF(choices) - 1)];
}

void disk_cut_power(struct disk *disk, bool drops_all) {
    directories_cut_power(disk, choose_kept_percent(disk, drops_all));
    struct inode *inode;
    DL_FOREACH (disk->inodes, inode)
        inode_cut_power(disk, inode, choose_kept_percent(disk, drops_all));
}

size_t disk_open_files(const struct disk *disk) {
    size_t count = 0;
    for (size_t i = 0; i < disk->file_count; i++) count += disk->files[i].inode != NULL;
    return count;
}

/* ---- Paths ---- */

/* Finds the name that a path ends in, and its inode or NULL. Every path starts from the root. */
static int resolve(const struct io *io, const char *path, struct name *name, struct inode **inode) {
    const struct disk *disk = io->machine->disk;
    *name = (struct name){0};
    *inode = disk->root;
    for (size_t size = 0; *(path += strspn(path, "/")) != '\0'; path += size) {
        size = strcspn(path, "/");
        if (*inode == NULL) return -ENOENT;
        if (!(*inode)->is_directory) return -ENOTDIR;
        if (size >= NAME_BYTES) return -ENAMETOOLONG;
        if (size == 1 && path[0] == '.') continue;
        if (size == 2 && path[0] == '.' && path[1] == '.') {
            *inode = name->directory != NULL ? name->directory : disk->root;
            continue;
        }
        name->directory = *inode;
        memcpy(name->text, path, size);
        name->text[size] = '\0';
        *inode = directory_find(disk, name);
    }
    return 0;
}

static int resolve_existing(struct io *io, const char *path, struct name *name,
                            struct inode **inode) {
    int status = io->is_up ? resolve(io, path, name, inode) : -EIO;
    return status == 0 && *inode == NULL ? -ENOENT : status;
}

static bool has_children(const struct disk *disk, const struct inode *directory) {
    for (size_t i = 0; i < disk->visible.count; i++)
        if (disk->visible.items[i].name.directory == directory) return true;
    return false;
}

/* ---- Faults, and looking at the disk from outside ---- */

/* Every change asks here first, and goes ahead only on 0. */
static int begin_change(struct io *io) {
    struct disk *disk = io->machine->disk;
    if (!io->is_up) return -EIO;
    uint64_t change = disk->changes++;
    if (change == disk->crash_at_change) machine_crash(io->machine, disk->crash);
    if (!io->is_up) return -EIO;
    return change == disk->failure_at_change ? disk->failure : 0;
}

static int check_room(const struct io *io, const struct inode *inode, uint64_t size) {
    if (size <= inode->size) return 0;
    uint64_t used_bytes = machine_disk_used_bytes(io->machine) + (size - inode->size);
    return used_bytes > io->machine->settings.disk_bytes ? -ENOSPC : 0;
}

uint64_t machine_changes(const struct machine *machine) {
    return machine->disk->changes;
}

void machine_crash_after_changes(struct machine *machine, uint64_t count, enum crash crash) {
    machine->disk->crash_at_change = machine->disk->changes + count;
    machine->disk->crash = crash;
}

void machine_fail_after_changes(struct machine *machine, uint64_t count, int status) {
    machine->disk->failure_at_change = machine->disk->changes + count;
    machine->disk->failure = status;
}

void machine_disarm(struct machine *machine) {
    machine->disk->crash_at_change = machine->disk->failure_at_change = NEVER;
}

uint8_t *machine_file(struct machine *machine, const char *path, size_t *size) {
    struct name name;
    struct inode *inode;
    if (resolve(&machine->io, path, &name, &inode) < 0 || inode == NULL || inode->is_directory)
        return NULL;
    *size = inode->size;
    return inode->data;
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the directories that the tests make. */
static void list_files(const struct disk *disk, const struct inode *directory, const char *prefix,
                       void (*on_path)(void *context, const char *path), void *context) {
    for (size_t i = 0; i < disk->visible.count; i++) {
        const struct directory_entry *entry = &disk->visible.items[i];
        if (entry->name.directory != directory) continue;
        char path[512];
        (void)snprintf(path, sizeof path, "%s/%s", prefix, entry->name.text);
        if (entry->inode->is_directory)
            list_files(disk, entry->inode, path, on_path, context);
        else
            on_path(context, path);
    }
}

void machine_list_files(struct machine *machine, void (*on_path)(void *context, const char *path),
                        void *context) {
    list_files(machine->disk, machine->disk->root, "", on_path, context);
}

uint64_t machine_disk_used_bytes(const struct machine *machine) {
    const struct directory_entries *visible = &machine->disk->visible;
    uint64_t used_bytes = 0;
    for (size_t i = 0; i < visible->count; i++) used_bytes += visible->items[i].inode->size;
    return used_bytes;
}

void machine_wipe(struct machine *machine) {
    ASSERT(disk_open_files(machine->disk) == 0);
    directories_clear(machine->disk);
}

void machine_watch_disk(struct machine *machine,
                        void (*on_durable)(void *context, struct bytes bytes), void *context) {
    machine->disk->on_durable = on_durable;
    machine->disk->context = context;
}

/* ---- Files ---- */

static struct open_file *file_of(struct io *io, int descriptor) {
    struct disk *disk = io->machine->disk;
    size_t place = (size_t)(descriptor - FIRST_DESCRIPTOR);
    ASSERT(place < disk->file_count && disk->files[place].inode != NULL);
    return &disk->files[place];
}

static bool is_misaligned(const struct open_file *file, const void *memory, size_t size,
                          uint64_t offset) {
    return (file->flags & IO_OPEN_DIRECT) && ((uintptr_t)memory | size | offset) % IO_BLOCK_BYTES;
}

static int create_inode(struct io *io, const struct name *name, bool is_directory,
                        struct inode **inode) {
    int status = begin_change(io);
    if (status < 0) return status;
    *inode = inode_create(io->machine->disk, is_directory);
    directory_move(io->machine->disk, (struct move){.to = *name, .inode = *inode});
    return 0;
}

int io_file_open(struct io *io, const char *path, int flags) {
    struct disk *disk = io->machine->disk;
    struct name name;
    struct inode *inode;
    int status = io->is_up ? resolve(io, path, &name, &inode) : -EIO;
    if (status == 0 && inode == NULL)
        status = flags & IO_OPEN_CREATE ? create_inode(io, &name, false, &inode) : -ENOENT;
    if (status < 0) return status;
    if (inode->is_directory) return -EISDIR;
    if ((flags & IO_OPEN_DIRECT) && io->machine->settings.refuses_direct) return -EINVAL;

    size_t place = 0;
    while (place < disk->file_count && disk->files[place].inode != NULL) place++;
    disk->file_count = max_u64(disk->file_count, place + 1);
    disk->files =
        memory_grow(disk->files, &disk->file_capacity, disk->file_count, sizeof *disk->files);
    disk->files[place] = (struct open_file){.inode = inode, .flags = flags};
    inode_retain(inode);
    return (int)place + FIRST_DESCRIPTOR;
}

void io_file_close(struct io *io, int file) {
    struct open_file *open = file_of(io, file);
    if (open->holds_lock) open->inode->is_locked = false;
    inode_release(io->machine->disk, open->inode);
    open->inode = NULL;
}

int64_t io_file_read(struct io *io, int file, void *to, size_t size, uint64_t offset) {
    const struct open_file *open = file_of(io, file);
    if (!io->is_up) return -EIO;
    if (is_misaligned(open, to, size, offset)) return -EINVAL;
    if (offset >= open->inode->size) return 0;
    size = min_u64(size, open->inode->size - offset);
    bytes_store(to, (struct bytes){open->inode->data + offset, size});
    return (int64_t)size;
}

int io_file_write(struct io *io, int file, struct bytes bytes, uint64_t offset) {
    const struct open_file *open = file_of(io, file);
    const struct disk *disk = io->machine->disk;
    if (!(open->flags & IO_OPEN_WRITE)) return -EBADF;
    if (is_misaligned(open, bytes.data, bytes.size, offset)) return -EINVAL;
    int status = check_room(io, open->inode, offset + bytes.size);
    if (status < 0) return status;
    if (disk->changes == disk->crash_at_change) { /* The crash may find some pages written. */
        size_t pages = world_random(io->world, 0, bytes.size / IO_BLOCK_BYTES);
        inode_write(open->inode, (struct bytes){bytes.data, pages * IO_BLOCK_BYTES}, offset);
    }
    status = begin_change(io);
    if (status == 0) inode_write(open->inode, bytes, offset);
    return status;
}

int io_file_sync(struct io *io, int file) {
    int status = begin_change(io);
    if (status == 0) inode_sync(io->machine->disk, file_of(io, file)->inode);
    return status;
}

int io_file_truncate(struct io *io, int file, uint64_t size) {
    const struct open_file *open = file_of(io, file);
    int status = open->flags & IO_OPEN_WRITE ? check_room(io, open->inode, size) : -EBADF;
    if (status == 0) status = begin_change(io);
    if (status == 0) inode_resize(open->inode, size);
    return status;
}

int io_file_allocate(struct io *io, int file, uint64_t size) {
    return io_file_truncate(io, file, max_u64(size, file_of(io, file)->inode->size));
}

int64_t io_file_size(struct io *io, int file) {
    return io->is_up ? (int64_t)file_of(io, file)->inode->size : -EIO;
}

int io_file_lock(struct io *io, int file) {
    struct open_file *open = file_of(io, file);
    if (open->inode->is_locked && !open->holds_lock) return -EWOULDBLOCK;
    open->inode->is_locked = open->holds_lock = true;
    return 0;
}

/* ---- Directories ---- */

int io_path_rename(struct io *io, const char *from, const char *to) {
    struct move move = {0};
    struct inode *replaced = NULL;
    int status = resolve_existing(io, from, &move.from, &move.inode);
    if (status == 0) status = resolve(io, to, &move.to, &replaced);
    if (status < 0 || replaced == move.inode) return status;
    if (replaced != NULL && replaced->is_directory != move.inode->is_directory)
        return replaced->is_directory ? -EISDIR : -ENOTDIR;
    if (replaced != NULL && has_children(io->machine->disk, replaced)) return -ENOTEMPTY;
    status = begin_change(io);
    if (status == 0) directory_move(io->machine->disk, move);
    return status;
}

int io_path_remove(struct io *io, const char *path) {
    struct move move = {0};
    int status = resolve_existing(io, path, &move.from, &move.inode);
    if (status < 0) return status;
    if (has_children(io->machine->disk, move.inode)) return -ENOTEMPTY;
    status = begin_change(io);
    if (status == 0) directory_move(io->machine->disk, move);
    return status;
}

/* As in src/io, each directory that this makes is durable in its parent when it returns. */
int io_directory_create(struct io *io, const char *path) {
    int status = io->is_up ? 0 : -EIO;
    for (size_t size = 1; status == 0 && size <= strlen(path); size++) {
        if (path[size] != '/' && path[size] != '\0') continue;
        char prefix[512];
        (void)snprintf(prefix, sizeof prefix, "%.*s", (int)size, path);
        struct name name;
        struct inode *inode;
        status = resolve(io, prefix, &name, &inode);
        if (status == 0 && inode == NULL) {
            status = create_inode(io, &name, true, &inode);
            if (status == 0) directory_sync(io->machine->disk, name.directory);
        }
        if (status == 0 && !inode->is_directory) status = -ENOTDIR;
    }
    return status;
}

static int resolve_directory(struct io *io, const char *path, struct inode **directory) {
    struct name name;
    int status = resolve_existing(io, path, &name, directory);
    return status == 0 && !(*directory)->is_directory ? -ENOTDIR : status;
}

int io_directory_sync(struct io *io, const char *path) {
    struct inode *directory;
    int status = resolve_directory(io, path, &directory);
    if (status == 0) status = begin_change(io);
    if (status == 0) directory_sync(io->machine->disk, directory);
    return status;
}

int io_directory_list(struct io *io, const char *path,
                      void (*on_name)(void *context, const char *name), void *context) {
    struct inode *directory;
    int status = resolve_directory(io, path, &directory);
    if (status < 0) return status;
    /* A copy, as the callback may change the directory; handed out in no particular order. */
    const struct directory_entries *visible = &io->machine->disk->visible;
    struct name *names = memory_alloc(visible->count * sizeof *names);
    size_t count = 0;
    for (size_t i = 0; i < visible->count; i++)
        if (visible->items[i].name.directory == directory) names[count++] = visible->items[i].name;
    while (count > 0) {
        struct name *name = &names[world_random(io->world, 0, count - 1)];
        on_name(context, name->text);
        *name = names[--count];
    }
    free(names);
    return 0;
}
