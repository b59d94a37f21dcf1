/* Starting a new cluster from one node's data or from a backup. */
#include "parts.h"

struct offline {
    struct broker *broker; /* First, as the store gives the loader and on_imported one context. */
    struct io *io;
    const char *path;
    struct store *store;
    struct identity identity;
    struct problem *problem;
    bool has_failed;
};

static void on_persisted(void *context, uint64_t index) {
    (void)context, (void)index;
}

static void on_imported(void *context, const char *error) {
    struct offline *offline = context;
    if (error == NULL || offline->has_failed) return;
    offline->has_failed = true;
    problem_set(offline->problem, "%s", error);
}

static void on_fault(void *context, enum store_fault fault, const char *text) {
    (void)fault;
    on_imported(context, text);
}

static bool open_directory(struct offline *offline) {
    static const struct store_handlers handlers = {on_persisted, on_fault};
    enum store_fault fault;
    offline->store = store_open(offline->io, offline->path, (struct store_tuning){0}, &handlers,
                                offline, &fault, offline->problem);
    return offline->store != NULL &&
           identity_load(&offline->identity, offline->store, offline->problem);
}

static void found_anew(struct offline *offline) {
    struct identity *identity = &offline->identity;
    struct store *store = offline->store;
    identity->cluster_id = random_id(offline->io);
    identity->term = max_u64(identity->term, store_term(store, store_last_index(store))) + 1;
    identity->voted_for = identity->raft_id;
    identity->is_joining = identity->must_rejoin = false;
}

static bool was_written(struct offline *offline, bool is_written) {
    return is_written ||
           problem_set(offline->problem, "cannot write to %s; check its free space", offline->path);
}

static bool save_identity(struct offline *offline) {
    return was_written(offline, identity_save(&offline->identity, offline->store));
}

static bool append_sole_member(struct offline *offline) {
    struct raft_configuration members;
    raft_configuration_init(&members);
    configuration_add(&members, offline->identity.raft_id, "", RAFT_VOTER);
    return was_written(offline,
                       directory_append_members(offline->store, offline->identity.term, members));
}

/* The new cluster id is saved first. From then on the old members refuse this node, so if the
 * CHANGE is lost in a crash it merely has no majority, and the command can be run again. */
bool cluster_recover(struct io *io, const char *data_path, struct problem *problem) {
    struct offline offline = {.io = io, .path = data_path, .problem = problem};
    bool is_done =
        (store_exists(io, data_path) ||
         problem_set(problem, "%s is not a node's data directory", data_path)) &&
        open_directory(&offline) &&
        (store_last_index(offline.store) > 1 ||
         problem_set(problem, "%s holds no messages or definitions to recover", data_path));
    if (is_done) {
        found_anew(&offline);
        is_done = save_identity(&offline) && append_sole_member(&offline);
    }
    store_close(offline.store);
    return is_done;
}

static bool import_backup(struct offline *offline, bool (*next)(void *context, struct bytes *piece),
                          void *context) {
    struct store_import *import = store_import_open(offline->store);
    for (struct bytes piece; !offline->has_failed && next(context, &piece); io_drain(offline->io))
        store_import_write(import, piece, on_imported, offline);
    if (!offline->has_failed)
        store_import_finish(import, snapshot_load_broker, on_imported, offline);
    io_drain(offline->io);
    if (offline->has_failed) {
        store_import_abandon(import);
        return false;
    }
    return was_written(offline, store_import_install(import));
}

/* The identity is saved last. Without one the node does not start, and the command can be run
 * again. */
bool cluster_restore(struct io *io, const char *data_path, uint32_t node_id,
                     bool (*next)(void *context, struct bytes *piece), void *context,
                     struct problem *problem) {
    struct offline offline = {.io = io, .path = data_path, .problem = problem};
    bool is_done = open_directory(&offline) &&
                   (offline.identity.raft_id == 0 ||
                    problem_set(problem, "%s is in use by a node; restore into an empty directory",
                                data_path)) &&
                   import_backup(&offline, next, context);
    if (is_done) {
        identity_join(&offline.identity, io, node_id);
        found_anew(&offline);
        is_done = append_sole_member(&offline) && save_identity(&offline);
    }
    store_close(offline.store);
    broker_destroy(offline.broker);
    return is_done;
}
