/* When to take a snapshot, and when to give back memory and disk. Each reason for a snapshot is
 * used up by taking one, so an idle node soon stops asking. */
#include "compaction.h"
#include "state.h"

#define SAMPLE_MS 2000
#define IDLE_MS 2000
/* The log may grow to this many times the snapshot. More would slow a start; less, the commits. */
#define LOG_PER_SNAPSHOT 16
#define RETRY_AFTER_MS 4000
#define RETRIES_MAX 8

void tending_start(struct store *store) {
    const struct catalog *catalog = store->catalog;
    uint64_t now_ms = io_now_ms(store->directory.io);
    store->tending = (struct tending){
        .sampled_ms = now_ms,
        .sampled_log_bytes = log_end_bytes(&store->log),
        .snapshot_log_bytes = log_bytes_before(store, catalog->head.index + 1),
        .snapshot_ms = now_ms,
    };
    for (size_t i = 0; i < catalog->file_count; i++)
        store->tending.live_bytes_peak += catalog->files[i].live_bytes;
}

static uint64_t snapshot_cost_bytes(const struct catalog *catalog) {
    return catalog->snapshot ? catalog->snapshot->size + catalog->manifest_bytes : 0;
}

/* What makes a snapshot worth its cost when there is little else to do. */
static uint64_t quiet_gain_bytes(const struct store *store) {
    return max_u64(store->tuning.snapshot_after_bytes / 4, snapshot_cost_bytes(store->catalog));
}

void tending_on_snapshot(struct store *store) {
    struct tending *tending = &store->tending;
    uint64_t written_bytes = log_end_bytes(&store->log) - tending->snapshot_log_bytes;
    tending->repeats = written_bytes >= quiet_gain_bytes(store) ? 0 : tending->repeats + 1;
    tending->snapshot_log_bytes = log_end_bytes(&store->log);
    tending->snapshot_ms = io_now_ms(store->directory.io);
    tending->live_bytes_peak = tending->live_bytes;
}

/* Quiet is less strict than idle, so that a trickle of traffic does not put off tidying. */
static void sample_traffic(struct store *store, uint64_t now_ms) {
    struct tending *tending = &store->tending;
    uint64_t log_bytes = log_end_bytes(&store->log);
    bool is_little =
        log_bytes - tending->sampled_log_bytes <= store->tuning.snapshot_after_bytes / 64;
    if (!is_little) tending->is_quiet = false;
    if (now_ms - tending->sampled_ms < SAMPLE_MS) return;
    tending->is_quiet = is_little;
    tending->sampled_ms = now_ms;
    tending->sampled_log_bytes = log_bytes;
}

/* The caller kept a long log for a follower, and may have no need of it by now. */
static bool is_retry_due(const struct store *store, uint64_t now_ms) {
    const struct tending *tending = &store->tending;
    uint64_t kept_bytes = log_bytes_before(store, store->catalog->head.index + 1) -
                          log_bytes_before(store, store->log.first_index);
    return kept_bytes > 2 * store->tuning.snapshot_after_bytes && tending->repeats < RETRIES_MAX &&
           now_ms - tending->snapshot_ms >= (uint64_t)RETRY_AFTER_MS << tending->repeats;
}

static bool is_snapshot_due(const struct store *store, uint64_t now_ms) {
    const struct tending *tending = &store->tending;
    const struct catalog *catalog = store->catalog;
    uint64_t gain = max_u64(log_end_bytes(&store->log) - tending->snapshot_log_bytes,
                            tending->live_bytes_peak - tending->live_bytes);
    if (gain >= store->tuning.snapshot_after_bytes &&
        gain >= LOG_PER_SNAPSHOT * snapshot_cost_bytes(catalog))
        return true;
    if (!tending->is_quiet) return false;
    return gain >= quiet_gain_bytes(store) || is_retry_due(store, now_ms) ||
           (!store->is_damaged && compaction_is_unfinished(catalog, store->tuning.segment_bytes));
}

bool store_tend(struct store *store, uint64_t live_bytes) {
    struct tending *tending = &store->tending;
    uint64_t now_ms = io_now_ms(store->directory.io);
    tending->live_bytes = live_bytes;
    tending->live_bytes_peak = max_u64(tending->live_bytes_peak, live_bytes);
    sample_traffic(store, now_ms);
    cache_free_unborrowed(store);
    if (now_ms - store->writer.appended_ms >= IDLE_MS) {
        cache_shrink(store, 0);
        writer_free_memory(store);
    }
    if (tending->is_quiet) reaper_shrink_pool(&store->reaper);
    store_count_disk(store);
    return !store->is_stopped && store->snapshot_job == NULL && is_snapshot_due(store, now_ms);
}
