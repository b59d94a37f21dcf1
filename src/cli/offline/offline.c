#include "offline/offline.h"

#include "terminal.h"

#include "warren/io_system.h"

#include <errno.h>
#include <jansson.h>
#include <stdio.h>
#include <sys/stat.h>

#define PIECE_BYTES MIB

static bool check_directory(const char *path, struct problem *problem) {
    struct stat status;
    if (stat(path, &status) != 0)
        return problem_set(problem, "cannot open the data directory %s: %s", path, strerror(errno));
    return S_ISDIR(status.st_mode) || problem_set(problem, "%s is not a data directory", path);
}

/* ---- restore ---- */

struct backup_reader {
    FILE *file;
    uint8_t *piece;
    uint64_t done_bytes, total_bytes;
    int error;
    struct progress progress;
};

static bool next_piece(void *context, struct bytes *piece) {
    struct backup_reader *reader = context;
    *piece = (struct bytes){reader->piece, fread(reader->piece, 1, PIECE_BYTES, reader->file)};
    if (ferror(reader->file)) reader->error = errno;
    reader->done_bytes += piece->size;
    progress_show_bytes(&reader->progress, "Restoring", reader->done_bytes, reader->total_bytes);
    return piece->size > 0 && reader->error == 0;
}

static bool restore_from(struct backup_reader *reader, struct invocation *invocation) {
    struct stat status;
    if (fstat(fileno(reader->file), &status) == 0) reader->total_bytes = (uint64_t)status.st_size;
    reader->piece = memory_alloc(PIECE_BYTES);
    struct io *io = io_create();
    bool is_done =
        cluster_restore(io, invocation->settings.data_dir, (uint32_t)invocation->settings.node_id,
                        next_piece, reader, &invocation->problem);
    io_destroy(io);
    free(reader->piece);
    progress_clear(&reader->progress);
    return is_done;
}

static bool restore(struct invocation *invocation) {
    const char *path = invocation->operands[0];
    struct backup_reader reader = {.file = strcmp(path, "-") == 0 ? stdin : fopen(path, "rbe")};
    if (reader.file == NULL) reader.error = errno;
    bool is_done = reader.file != NULL && restore_from(&reader, invocation);
    if (reader.file != NULL) (void)fclose(reader.file);
    if (!is_done && reader.error != 0)
        problem_set(&invocation->problem, "cannot read the backup %s: %s", path,
                    strerror(reader.error));
    if (!is_done) return false;
    terminal_say("Restored %s into %s, as node %u and the only member of a new cluster.", path,
                 invocation->settings.data_dir, (unsigned)invocation->settings.node_id);
    terminal_say("Start it with 'warren serve', then add the others with 'warren nodes add'.");
    return true;
}

/* ---- verify ---- */

struct verification {
    json_t *faults; /* NULL unless they are wanted as JSON. */
    uint64_t total_bytes;
    struct progress progress;
};

static void on_verify_progress(void *context, uint64_t done_bytes, uint64_t total_bytes) {
    struct verification *verification = context;
    verification->total_bytes = total_bytes;
    progress_show_bytes(&verification->progress, "Checking", done_bytes, total_bytes);
}

static void on_verify_fault(void *context, const char *text) {
    struct verification *verification = context;
    progress_clear(&verification->progress);
    if (verification->faults == NULL) {
        terminal_say("%s", text);
        return;
    }
    struct buffer escaped = {0};
    terminal_escape(&escaped, bytes_of_text(text));
    json_array_append_new(verification->faults, json_sprintf("%.*s", BYTES_PRINTED(escaped)));
    buffer_deinit(&escaped);
}

static bool load_and_discard(void *context, snapshot_next *next, void *reader,
                             struct problem *problem) {
    (void)context;
    struct broker *broker = broker_load(next, reader, problem);
    bool is_sound = broker != NULL;
    broker_destroy(broker);
    return is_sound;
}

static bool verify(struct invocation *invocation) {
    static const struct store_verify_handlers handlers = {on_verify_progress, on_verify_fault,
                                                          load_and_discard};
    const char *path = invocation->operands[0];
    if (!check_directory(path, &invocation->problem)) return false;
    struct verification verification = {.faults = invocation->settings.json ? json_array() : NULL};
    struct io *io = io_create();
    size_t fault_count = store_verify(io, path, &handlers, &verification);
    io_destroy(io);
    progress_clear(&verification.progress);

    if (verification.faults != NULL) {
        json_t *report =
            json_pack("{sbsIso}", "sound", fault_count == 0, "checked_bytes",
                      (json_int_t)verification.total_bytes, "faults", verification.faults);
        terminal_print_json(report);
        json_decref(report);
    } else if (fault_count == 0) {
        terminal_say("%s is sound: checked %s.", path, size_text(verification.total_bytes).text);
    }
    return fault_count == 0 ||
           problem_set(&invocation->problem, "%s did not pass, for the %s above", path,
                       fault_count == 1 ? "reason" : "reasons");
}

/* ---- recover ---- */

static const char recovery_risk[] =
    "Recovery makes this directory the only member of a new cluster. Confirmed messages that had "
    "not reached this node are lost, and acknowledged ones may come again. The other nodes' data "
    "can never rejoin: if a majority can still be started, do that instead. Stop every node, copy "
    "the directory, and choose the survivor with the newest data.";

static bool recover(struct invocation *invocation) {
    const char *path = invocation->operands[0];
    if (!check_directory(path, &invocation->problem)) return false;
    if (!invocation->settings.accept_data_loss) {
        terminal_remark("%s", recovery_risk);
        return problem_set(&invocation->problem,
                           "nothing was changed; to go ahead, add --accept-data-loss");
    }
    struct io *io = io_create();
    bool is_done = cluster_recover(io, path, &invocation->problem);
    io_destroy(io);
    if (!is_done) return false;
    terminal_say("%s is now the only member of a new cluster.", path);
    terminal_say("Start it as before, then add nodes with empty directories: 'warren nodes add'.");
    return true;
}

const struct command offline_commands[] = {
    {"restore", "FILE", "Start a new cluster from a backup.", restore, "config data-dir node-id",
     "Fills an empty data directory from FILE, or from standard input if FILE is -. The node is "
     "then a cluster of one, to which others can be added."},
    {"verify", "DIR", "Check every file of a data directory, changing nothing.", verify, "json"},
    {"recover", "DIR", "Start again from one survivor, when a majority is gone for good.", recover,
     "accept-data-loss", recovery_risk},
    {0},
};
