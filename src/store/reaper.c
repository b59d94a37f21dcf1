#include "reaper.h"

#include "warren/containers.h"

#define POOL_SEGMENTS_MAX 8
#define POOL_SEGMENTS_WHEN_QUIET 2
#define STEP_BYTES (16 * MIB)
#define STEP_PAUSE_MS 25

static void step_later(struct reaper *reaper, uint64_t delay_ms) {
    if (reaper->is_enabled && reaper->doomed != NULL && reaper->shrinking == NULL &&
        !io_timer_is_running(reaper->timer))
        io_timer_start(reaper->timer, delay_ms);
}

/* A failure leaves a stray file, which the next open removes. */
static void run_step(void *context) {
    struct reaper *reaper = context;
    struct io *io = reaper->directory->io;
    struct path path = path_of_file(reaper->directory, reaper->shrinking->id);
    if (reaper->size_after_step == 0) {
        io_path_remove(io, path.text);
        return;
    }
    int descriptor = io_file_open(io, path.text, IO_OPEN_WRITE);
    if (descriptor < 0) return;
    io_file_truncate(io, descriptor, reaper->size_after_step);
    io_file_close(io, descriptor);
}

static void on_step_done(void *context) {
    struct reaper *reaper = context;
    struct file *file = reaper->shrinking;
    uint64_t freed_bytes = file->size - reaper->size_after_step;
    reaper->shrinking = NULL;
    reaper->held_bytes -= freed_bytes;
    file->size = reaper->size_after_step;
    if (file->size > 0)
        LL_PREPEND(reaper->doomed, file);
    else
        free(file);
    step_later(reaper, STEP_PAUSE_MS * freed_bytes / STEP_BYTES);
}

static void on_step_due(void *context) {
    struct reaper *reaper = context;
    if (!reaper->is_enabled) return;
    struct file *file = reaper->doomed;
    reaper->doomed = file->next;
    reaper->shrinking = file;
    reaper->size_after_step = file->size - min_u64(file->size, STEP_BYTES);
    io_work(reaper->directory->io, IO_LANE_BACKGROUND, run_step, on_step_done, reaper);
}

void reaper_init(struct reaper *reaper, const struct directory *directory, uint64_t segment_bytes) {
    *reaper = (struct reaper){.directory = directory, .segment_bytes = segment_bytes};
    reaper->timer = io_timer_create(directory->io, on_step_due, reaper);
}

void reaper_deinit(struct reaper *reaper) {
    struct file *file, *next;
    LL_CONCAT(reaper->doomed, reaper->pool);
    LL_FOREACH_SAFE (reaper->doomed, file, next) free(file);
    io_timer_destroy(reaper->timer);
}

void file_release(struct reaper *reaper, struct file *file) {
    if (file == NULL || --file->references > 0) return;
    file_stop_writing(reaper->directory, file);
    reaper->held_bytes += file->size;
    if (file->id.kind == FILE_SEGMENT && file->size == reaper->segment_bytes && !file->has_grown &&
        reaper->pool_count < POOL_SEGMENTS_MAX) {
        LL_PREPEND(reaper->pool, file);
        reaper->pool_count++;
        return;
    }
    LL_PREPEND(reaper->doomed, file);
    step_later(reaper, 0);
}

static struct file *take_from_pool(struct reaper *reaper) {
    struct file *file = reaper->pool;
    reaper->pool = file->next;
    reaper->pool_count--;
    return file;
}

struct file_id reaper_take_segment(struct reaper *reaper) {
    if (reaper->pool == NULL) return (struct file_id){0};
    struct file *file = take_from_pool(reaper);
    struct file_id id = file->id;
    reaper->held_bytes -= file->size;
    free(file);
    return id;
}

void reaper_shrink_pool(struct reaper *reaper) {
    while (reaper->pool_count > POOL_SEGMENTS_WHEN_QUIET) {
        struct file *file = take_from_pool(reaper);
        LL_PREPEND(reaper->doomed, file);
    }
    step_later(reaper, 0);
}
