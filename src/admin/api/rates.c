#include "api/rates.h"

#include "api/depth_history.h"
#include "http/json.h"
#include "warren/protobuf.h"

#include <math.h>

#define PERIOD_MS 2000
#define WINDOW_MS_MIN 1000
#define SLICE_OBJECTS 1000
/* A sweep over very many objects is followed by a longer rest, to keep it near 1% of a core. */
#define REST_PER_SLICE_MS 50

enum meter_kind { OF_CLUSTER, OF_CHURN, OF_VHOST, OF_QUEUE, OF_EXCHANGE, OF_CHANNEL };

/* Only differences over seconds are needed, so the values may wrap. An object that has never
 * counted anything has no sample. */
struct sample {
    uint64_t key;
    uint64_t sweep; /* The last one that saw the object. */
    uint64_t older_ms, newer_ms;
    uint32_t older[METER_VALUES], newer[METER_VALUES];
    struct depth_history depths;
    UT_hash_handle hh;
};

struct recent_latency {
    struct histogram total, added;
};

struct rates {
    struct io *io;
    struct cluster *cluster;
    struct proposer_watcher watcher;
    struct io_timer *timer;
    struct sample *samples;

    struct cluster_view seen; /* At the start of the last sweep. */
    uint64_t sweep, sweep_ms, slices;
    uint64_t quiet_ms; /* Up to this time, every object's older sample was still current. */
    int sweeps_owed;   /* After a change, it takes two to level each sample. */
    bool has_baseline;
    uint64_t first_sweep_ms; /* No depth is known from before it ended. */

    /* Where the sweep is. */
    bool (*step)(struct rates *rates, const struct broker *broker);
    struct buffer vhost, name;
    bool has_name;
    uint64_t channel_id, publishers_seen, publishers;
    struct sample *unpruned;

    struct recent_latency commits, syncs;
};

/* ---- Meters ---- */

static struct meter meter_of(enum meter_kind kind, uint64_t id,
                             const struct message_counters *counters, uint64_t ready,
                             uint64_t unacked) {
    struct meter meter = {.key = id << 3 | kind};
    memcpy(meter.values, counters->of, METER_UNROUTABLE * sizeof meter.values[0]);
    meter.values[METER_UNROUTABLE] = counters->of[COUNT_DROP_UNROUTABLE];
    meter.values[METER_READY] = ready;
    meter.values[METER_UNACKED] = unacked;
    return meter;
}

struct meter meter_of_cluster(const struct cluster_view *cluster) {
    const struct totals_view *totals = &cluster->totals;
    return meter_of(OF_CLUSTER, 0, &totals->counters, totals->messages_ready,
                    totals->messages_unacked);
}

struct meter meter_of_churn(const struct churn_counters *churn) {
    return (struct meter){OF_CHURN,
                          {churn->connections_opened, churn->connections_closed,
                           churn->channels_opened, churn->channels_closed, churn->queues_declared,
                           churn->queues_created, churn->queues_deleted}};
}

struct meter meter_of_vhost(struct bytes name, const struct totals_view *totals) {
    return meter_of(OF_VHOST, bytes_hash(name), &totals->counters, totals->messages_ready,
                    totals->messages_unacked);
}

struct meter meter_of_queue(const struct queue_view *queue) {
    return meter_of(OF_QUEUE, queue->id, queue->counters, queue->messages_ready,
                    queue->messages_unacked);
}

struct meter meter_of_exchange(const struct exchange_view *exchange) {
    return (struct meter){exchange->id << 3 | OF_EXCHANGE,
                          {exchange->publish_in, exchange->publish_out}};
}

struct meter meter_of_channel(const struct channel_view *channel) {
    return meter_of(OF_CHANNEL, channel->id, channel->counters, 0, channel->messages_unacked);
}

/* ---- Reading ---- */

static struct sample *find_sample(const struct rates *rates, uint64_t key) {
    struct sample *sample = NULL;
    HASH_FIND(hh, rates->samples, &key, sizeof key, sample);
    return sample;
}

static double rate_since(const struct rates *rates, const struct sample *sample,
                         const struct meter *meter, uint32_t values) {
    if (!rates->has_baseline) return 0;
    int64_t change = 0;
    for (size_t i = 0; i < METER_VALUES; i++)
        if (values & METER_BIT(i))
            change += (int32_t)((uint32_t)meter->values[i] - (sample ? sample->older[i] : 0));
    /* Only a depth can fall. A counter seems to when a vhost is made again under its old name. */
    if (change < 0 && values < METER_BIT(METER_READY)) return 0;
    uint64_t since_ms = max_u64(sample ? sample->older_ms : rates->sweep_ms, rates->quiet_ms);
    uint64_t window_ms = max_u64(io_now_ms(rates->io) - since_ms, WINDOW_MS_MIN);
    /* Eighths are exact in binary, so they print briefly. */
    return round((double)change * 8000 / (double)window_ms) / 8;
}

static uint64_t sum_of(const struct meter *meter, uint32_t values) {
    uint64_t sum = 0;
    for (; values != 0; values &= values - 1) sum += meter->values[__builtin_ctz(values)];
    return sum;
}

bool rates_read(const struct rates *rates, const struct meter *meter,
                const struct meter_field *fields, size_t count, const char *path, double *number) {
    for (const struct meter_field *field = fields; field < fields + count; field++) {
        size_t size = strlen(field->name);
        if (strncmp(path, field->name, size) != 0) continue;
        if (path[size] == '\0')
            *number = (double)sum_of(meter, field->values);
        else if (strcmp(path + size, "_details.rate") != 0)
            continue;
        else
            *number = rate_since(rates, find_sample(rates, meter->key), meter, field->values);
        return true;
    }
    return false;
}

json_t *rates_put(const struct rates *rates, json_t *object, const struct meter *meter,
                  const struct meter_field *fields, size_t count) {
    const struct sample *sample = find_sample(rates, meter->key);
    for (const struct meter_field *field = fields; field < fields + count; field++) {
        json_t *details = json_object();
        json_put(details, "rate", json_real(rate_since(rates, sample, meter, field->values)));
        json_put(object, field->name, json_count(sum_of(meter, field->values)));
        json_put(object, field->details_name, details);
    }
    return object;
}

static uint64_t depth_at(const struct sample *sample, uint32_t values, uint64_t time_ms) {
    if (sample == NULL) return 0;
    struct depth_point point = depth_history_at(&sample->depths, (uint32_t)(time_ms / 1000));
    struct meter then = {.values = {[METER_READY] = point.ready, [METER_UNACKED] = point.unacked}};
    return sum_of(&then, values);
}

void rates_put_samples(const struct rates *rates, json_t *object, const struct meter *meter,
                       const struct meter_field *field, struct span span) {
    if (span.step_s == 0 || span.age_s == 0) return;
    const struct sample *sample = find_sample(rates, meter->key);
    uint64_t known_ms =
        rates->first_sweep_ms != 0 ? span.end_ms - min_u64(span.end_ms, rates->first_sweep_ms) : 0;
    uint64_t step_ms = span.step_s * 1000, steps = min_u64(span.age_s * 1000, known_ms) / step_ms;
    uint64_t newest = sum_of(meter, field->values), depth = newest;
    double sum = 0;
    json_t *samples = json_array(), *details = json_object_get(object, field->details_name);
    for (uint64_t ago_ms = 0; ago_ms <= steps * step_ms; ago_ms += step_ms) {
        if (ago_ms > 0) depth = depth_at(sample, field->values, span.end_ms - ago_ms);
        sum += (double)depth;
        json_array_append_new(samples,
                              json_pack("{so so}", "sample", json_count(depth), "timestamp",
                                        json_count(span.end_wall_ms - ago_ms)));
    }
    json_put(details, "samples", samples);
    json_put(details, "avg", json_real(sum / (double)(steps + 1)));
    json_put(details, "avg_rate",
             json_real(((double)newest - (double)depth) / (double)max_u64(steps * span.step_s, 1)));
}

uint64_t rates_publishers(const struct rates *rates) {
    return rates->publishers;
}

const struct histogram *rates_recent_commits(const struct rates *rates) {
    return &rates->commits.added;
}

const struct histogram *rates_recent_syncs(const struct rates *rates) {
    return &rates->syncs.added;
}

/* ---- Sweeping. Each step takes one object, and is false once the sweep is over ---- */

static void take_sample(struct rates *rates, struct meter meter) {
    struct sample *sample = find_sample(rates, meter.key);
    if (sample == NULL) {
        if (memcmp(meter.values, (uint64_t[METER_VALUES]){0}, sizeof meter.values) == 0) return;
        sample = NEW(struct sample);
        sample->key = meter.key;
        sample->newer_ms = rates->sweep_ms;
        HASH_ADD(hh, rates->samples, key, sizeof meter.key, sample);
    }
    for (size_t i = 0; i < METER_VALUES; i++) {
        sample->older[i] = rates->has_baseline ? sample->newer[i] : (uint32_t)meter.values[i];
        sample->newer[i] = (uint32_t)meter.values[i];
    }
    sample->older_ms = sample->newer_ms;
    sample->newer_ms = io_now_ms(rates->io);
    sample->sweep = rates->sweep;
    depth_history_add(&sample->depths, (struct depth_point){(uint32_t)(sample->newer_ms / 1000),
                                                            sample->newer[METER_READY],
                                                            sample->newer[METER_UNACKED]});
}

static void drop_sample(struct rates *rates, struct sample *sample) {
    HASH_DEL(rates->samples, sample);
    depth_history_deinit(&sample->depths);
    free(sample);
}

static bool step_prune(struct rates *rates, const struct broker *broker) {
    (void)broker;
    struct sample *sample = rates->unpruned;
    if (sample == NULL) return false;
    rates->unpruned = sample->hh.next;
    if (sample->sweep != rates->sweep) drop_sample(rates, sample);
    return true;
}

static bool step_channel(struct rates *rates, const struct broker *broker) {
    struct channel_view channel;
    if (broker_next_channel(broker, 0, rates->channel_id, &channel)) {
        rates->channel_id = channel.id;
        rates->publishers_seen += channel.has_published;
        take_sample(rates, meter_of_channel(&channel));
        return true;
    }
    rates->publishers = rates->publishers_seen;
    rates->channel_id = rates->publishers_seen = 0;
    rates->unpruned = rates->samples;
    rates->step = step_prune;
    return true;
}

static bool step_queue(struct rates *rates, const struct broker *broker);

static bool enter_vhost(struct rates *rates, const struct broker *broker, const Pb__Change *found) {
    rates->step = found != NULL ? step_queue : step_channel;
    if (found == NULL) return true;
    struct bytes name = bytes_of_field(found->vhost->name);
    struct totals_view totals;
    if (broker_view_vhost(broker, name, &totals)) take_sample(rates, meter_of_vhost(name, &totals));
    rates->vhost.size = 0;
    buffer_add(&rates->vhost, name);
    return true;
}

static void pass(struct rates *rates, struct bytes name, struct meter meter) {
    rates->name.size = 0;
    buffer_add(&rates->name, name);
    take_sample(rates, meter);
}

static bool step_exchange(struct rates *rates, const struct broker *broker) {
    struct bytes vhost = buffer_bytes(&rates->vhost), after = buffer_bytes(&rates->name);
    struct exchange_view exchange;
    rates->has_name =
        broker_next_exchange(broker, vhost, rates->has_name ? &after : NULL, &exchange);
    if (rates->has_name) pass(rates, exchange.name, meter_of_exchange(&exchange));
    struct definition_key key = {PB__CHANGE__WHAT_VHOST, vhost};
    return rates->has_name || enter_vhost(rates, broker, broker_next_definition(broker, key));
}

static bool step_queue(struct rates *rates, const struct broker *broker) {
    struct bytes vhost = buffer_bytes(&rates->vhost), after = buffer_bytes(&rates->name);
    struct queue_view queue;
    rates->has_name = broker_next_queue(broker, vhost, rates->has_name ? &after : NULL, &queue);
    if (rates->has_name)
        pass(rates, queue.name, meter_of_queue(&queue));
    else
        rates->step = step_exchange;
    return true;
}

static void note_latency(struct recent_latency *recent, const struct histogram *total) {
    if (total->count == recent->total.count) return;
    for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++)
        recent->added.buckets[i] = total->buckets[i] - recent->total.buckets[i];
    recent->added.count = total->count - recent->total.count;
    recent->total = *total;
}

/* Starts a sweep, unless the last two found everything as it is now. */
static void start_period(struct rates *rates, const struct broker *broker) {
    struct cluster_status status;
    cluster_status(rates->cluster, &status);
    note_latency(&rates->commits, &status.commit_us);
    note_latency(&rates->syncs, &store_stats(cluster_store(rates->cluster))->sync_us);

    struct cluster_view now = broker_view_cluster(broker);
    if (memcmp(&now.totals, &rates->seen.totals, sizeof now.totals) != 0 ||
        memcmp(&now.churn, &rates->seen.churn, sizeof now.churn) != 0)
        rates->sweeps_owed = 2;
    if (rates->sweeps_owed == 0) {
        rates->quiet_ms = io_now_ms(rates->io);
        return;
    }
    rates->sweeps_owed--;
    rates->seen = now;
    rates->sweep++;
    take_sample(rates, meter_of_cluster(&now));
    take_sample(rates, meter_of_churn(&now.churn));
    struct definition_key first = {PB__CHANGE__WHAT_VHOST};
    enter_vhost(rates, broker, broker_first_definition(broker, first));
}

static void on_due(void *context) {
    struct rates *rates = context;
    const struct broker *broker = cluster_broker(rates->cluster);
    if (rates->step == NULL) start_period(rates, broker);
    for (size_t i = 0; i < SLICE_OBJECTS && rates->step != NULL; i++) {
        if (rates->step(rates, broker)) continue;
        rates->step = NULL;
        rates->has_baseline = true;
        rates->sweep_ms = io_now_ms(rates->io);
        if (rates->first_sweep_ms == 0) rates->first_sweep_ms = rates->sweep_ms;
    }
    uint64_t rest_ms = max_u64(PERIOD_MS, rates->slices * REST_PER_SLICE_MS);
    rates->slices = rates->step != NULL ? rates->slices + 1 : 0;
    io_timer_start(rates->timer, rates->step != NULL ? 1 : rest_ms);
}

/* What a node applied while it caught up did not happen just now. */
static void on_serving(struct proposer_watcher *watcher) {
    struct rates *rates = CONTAINER_OF(watcher, struct rates, watcher);
    rates->has_baseline = rates->has_name = false;
    rates->channel_id = rates->publishers_seen = 0;
    rates->step = NULL;
    rates->sweeps_owed = 1;
    rates->quiet_ms = io_now_ms(rates->io);
    io_timer_start(rates->timer, 0);
}

struct rates *rates_create(struct io *io, struct cluster *cluster) {
    struct rates *rates = NEW(struct rates);
    *rates = (struct rates){.io = io, .cluster = cluster, .watcher.on_serving = on_serving};
    rates->timer = io_timer_create(io, on_due, rates);
    proposer_watch(cluster_proposer(cluster), &rates->watcher);
    if (proposer_is_serving(cluster_proposer(cluster))) on_serving(&rates->watcher);
    return rates;
}

void rates_destroy(struct rates *rates) {
    proposer_unwatch(cluster_proposer(rates->cluster), &rates->watcher);
    io_timer_destroy(rates->timer);
    struct sample *sample = rates->samples;
    HASH_CLEAR(hh, rates->samples);
    for (struct sample *next; sample != NULL; sample = next) {
        next = sample->hh.next;
        depth_history_deinit(&sample->depths);
        free(sample);
    }
    buffer_deinit(&rates->vhost);
    buffer_deinit(&rates->name);
    free(rates);
}
