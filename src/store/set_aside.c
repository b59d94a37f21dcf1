/* Keeping damaged data out of the way while a node recovers from its peers. Only the store's own
 * files are touched: an operator may keep others, such as the cluster's secret, beside them. */
#include "state.h"

#include <errno.h>

#define SET_ASIDE_NAME "set-aside"
/* Says that all was moved. Without it, a second call carries on where a crash stopped the first. */
#define SEAL_NAME "complete"

static struct directory aside_of(const struct directory *directory, struct path *path) {
    *path = path_of_name(directory, SET_ASIDE_NAME);
    return (struct directory){directory->io, path->text};
}

static void on_name(void *context, const char *name) {
    (void)name;
    *(bool *)context = true;
}

bool set_aside_exists(const struct directory *directory) {
    struct path path = path_of_name(directory, SET_ASIDE_NAME);
    bool has_a_file = false;
    io_directory_list(directory->io, path.text, on_name, &has_a_file);
    return has_a_file;
}

bool set_aside_seal(const struct directory *directory, struct failure *failure) {
    if (!set_aside_exists(directory)) return true;
    struct path aside_path;
    struct directory aside = aside_of(directory, &aside_path);
    struct path seal = path_of_name(&aside, SEAL_NAME);
    int descriptor = io_file_open(aside.io, seal.text, IO_OPEN_WRITE | IO_OPEN_CREATE);
    if (!call_succeeded(failure, descriptor, "create", seal)) return false;
    io_file_close(aside.io, descriptor);
    return sync_directory(&aside, failure);
}

static bool put_away(const struct directory *directory, const struct directory *aside,
                     struct file_id id, struct failure *failure) {
    struct path from = path_of_file(directory, id), to = path_of_file(aside, id);
    int status = directory_has(aside, SEAL_NAME) ? io_path_remove(aside->io, from.text)
                                                 : io_path_rename(aside->io, from.text, to.text);
    return status == -ENOENT || call_succeeded(failure, status, "set aside", from);
}

/* The metadata goes first: from then on the directory is damaged, until it is empty. */
static bool put_all_away(const struct directory *directory, struct file_list *files,
                         struct failure *failure) {
    struct path aside_path;
    struct directory aside = aside_of(directory, &aside_path);
    if (!call_succeeded(failure, io_directory_create(aside.io, aside.path), "create", aside_path) ||
        !list_directory(directory, files, failure) || !sync_directory(directory, failure) ||
        !put_away(directory, &aside, (struct file_id){FILE_METADATA}, failure) ||
        !sync_directory(&aside, failure) || !sync_directory(directory, failure))
        return false;
    for (size_t i = 0; i < files->count; i++)
        if (!put_away(directory, &aside, files->ids[i], failure)) return false;
    return sync_directory(&aside, failure) && sync_directory(directory, failure);
}

bool store_set_aside(struct io *io, const char *path, struct problem *problem) {
    struct directory directory = {io, memory_copy_text(path)};
    struct failure failure = {0};
    struct file_list files = {0};
    int lock = lock_directory(&directory, IO_OPEN_WRITE | IO_OPEN_CREATE, &failure);
    if (lock >= 0) {
        put_all_away(&directory, &files, &failure);
        io_file_close(io, lock);
    }
    free(files.ids);
    free(directory.path);
    if (failure.has_failed) *problem = failure.problem;
    return !failure.has_failed;
}

bool store_has_set_aside(const struct store *store) {
    return store->has_set_aside;
}

/* What a failure or a crash leaves is found at the next start, and can be dropped again. */
static void run_drop(void *context) {
    const struct store *store = context;
    struct path aside_path;
    struct directory aside = aside_of(&store->directory, &aside_path);
    struct path path = path_of_name(&aside, SEAL_NAME);
    struct failure failure = {0};
    struct file_list files = {0};
    io_path_remove(aside.io, path.text);
    list_directory(&aside, &files, &failure);
    /* A sync after each keeps the file system from discarding all their blocks at once. */
    for (size_t i = 0; i < files.count && sync_directory(&aside, &failure); i++) {
        path = path_of_file(&aside, files.ids[i]);
        io_path_remove(aside.io, path.text);
    }
    free(files.ids);
    path = path_of_name(&aside, METADATA_NAME);
    io_path_remove(aside.io, path.text);
    io_path_remove(aside.io, aside.path);
    sync_directory(&store->directory, &failure);
}

static void on_dropped(void *context) {
    (void)context;
}

void store_drop_set_aside(struct store *store) {
    if (!store->has_set_aside || store->is_stopped) return;
    store->has_set_aside = false;
    io_work(store->directory.io, IO_LANE_BACKGROUND, run_drop, on_dropped, store);
}
