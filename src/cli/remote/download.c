#include "remote/download.h"

#include "remote/plan.h"
#include "terminal.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

struct download {
    struct invocation *invocation;
    struct api *api;
    const char *template, *path;
    FILE *file;
    uint64_t done_bytes;
    struct progress progress;
    sigset_t interruptions;
};

static bool refuse_write(struct download *download) {
    return problem_set(&download->invocation->problem, "cannot write %s: %s", download->path,
                       strerror(errno));
}

static bool on_piece(void *context, struct bytes piece) {
    struct download *download = context;
    if (fwrite(piece.data, 1, piece.size, download->file) < piece.size)
        return refuse_write(download);
    download->done_bytes += piece.size;
    uint64_t total_bytes = api_header_number(download->api, "X-Backup-Size-Max");
    if (total_bytes > 0)
        progress_show_bytes(&download->progress, "Saving", download->done_bytes, total_bytes);
    return true;
}

static bool on_wait(void *context) {
    struct download *download = context;
    return sigtimedwait(&download->interruptions, NULL, &(struct timespec){0}) < 0 ||
           problem_set(&download->invocation->problem, "interrupted; %s was not written",
                       download->path);
}

static bool receive(struct download *download) {
    struct api_sink sink = {on_piece, on_wait, download};
    json_t *answer = plan_send(download->invocation, download->api,
                               (struct api_request){"GET", download->template, .sink = &sink});
    progress_clear(&download->progress);
    bool is_whole = answer != NULL;
    json_decref(answer);
    return is_whole;
}

static bool sync_parent(const char *path) {
    char *copy = memory_copy_text(path);
    int directory = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    free(copy);
    bool is_synced = directory >= 0 && fsync(directory) == 0;
    if (directory >= 0) close(directory);
    return is_synced;
}

static bool put_in_place(struct download *download, const char *partial_path) {
    return (fflush(download->file) == 0 && fsync(fileno(download->file)) == 0 &&
            rename(partial_path, download->path) == 0 && sync_parent(download->path)) ||
           refuse_write(download);
}

static bool may_write(const char *path, struct invocation *invocation) {
    struct stat status;
    if (lstat(path, &status) != 0) return true;
    if (!S_ISREG(status.st_mode))
        return problem_set(&invocation->problem,
                           "%s is not a regular file: name one, or - for standard output", path);
    return invocation->settings.force ||
           problem_set(&invocation->problem, "%s exists: choose another name, or add --force",
                       path);
}

static bool receive_into_file(struct download *download) {
    /* Held back and polled for, so that the partial file can be removed. */
    sigaddset(&download->interruptions, SIGINT);
    sigaddset(&download->interruptions, SIGTERM);
    sigaddset(&download->interruptions, SIGHUP);
    sigprocmask(SIG_BLOCK, &download->interruptions, NULL);
    (void)signal(SIGXFSZ, SIG_IGN);

    char partial_path[PATH_MAX];
    (void)snprintf(partial_path, sizeof partial_path, "%s.partial-XXXXXX", download->path);
    int file = mkostemp(partial_path, O_CLOEXEC);
    if (file < 0) return refuse_write(download);
    download->file = fdopen(file, "wb");
    ASSERT(download->file != NULL);
    bool is_done = receive(download) && put_in_place(download, partial_path);
    (void)fclose(download->file);
    if (!is_done) unlink(partial_path);
    return is_done;
}

json_t *download(struct invocation *invocation, struct api *api, const char *template,
                 const char *path) {
    struct download download = {invocation, api, template, path, stdout};
    sigemptyset(&download.interruptions);
    if (strcmp(path, "-") == 0) return receive(&download) ? json_null() : NULL;
    if (!may_write(path, invocation) || !receive_into_file(&download)) return NULL;
    return json_pack("{so?sI}", "file", json_string(path), "bytes",
                     (json_int_t)download.done_bytes);
}
