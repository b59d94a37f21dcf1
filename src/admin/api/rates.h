/* Rates, from samples of the broker's counters. A rate covers the last two to four seconds, up to
 * the moment it is asked for. While nothing changes, sampling is one comparison. Loop thread only.
 */
#pragma once

#include "warren/broker_view.h"
#include "warren/cluster.h"

#include <jansson.h>

/* The message counters up to COUNT_ACK keep their own positions. */
enum { METER_UNROUTABLE = COUNT_ACK + 1, METER_READY, METER_UNACKED, METER_VALUES };
enum { METER_PUBLISH_IN, METER_PUBLISH_OUT };

/* The counters of one object, now. */
struct meter {
    uint64_t key;
    uint64_t values[METER_VALUES];
};

struct meter meter_of_cluster(const struct cluster_view *cluster);
struct meter meter_of_churn(const struct churn_counters *churn); /* In the order of its fields. */
struct meter meter_of_vhost(struct bytes name, const struct totals_view *totals);
struct meter meter_of_queue(const struct queue_view *queue);
struct meter meter_of_exchange(const struct exchange_view *exchange);
struct meter meter_of_channel(const struct channel_view *channel);

/* One field of the API, the sum of the values whose bits are set. */
struct meter_field {
    const char *name, *details_name;
    uint32_t values;
};

#define METER_FIELD(name, values) name, name "_details", values
#define METER_BIT(value) (1U << (value))

struct rates *rates_create(struct io *io, struct cluster *cluster);
void rates_destroy(struct rates *rates);

/* What rates_put would give at a path, "ack" or "ack_details.rate". False if it is neither. */
bool rates_read(const struct rates *rates, const struct meter *meter,
                const struct meter_field *fields, size_t count, const char *path, double *number);
/* Adds `name: count` and `name_details: {"rate": ...}` for each field, and returns the object. */
json_t *rates_put(const struct rates *rates, json_t *object, const struct meter *meter,
                  const struct meter_field *fields, size_t count);

/* A stretch of the past, to be sampled at even steps. A step of zero asks for nothing. */
struct span {
    uint64_t age_s, step_s;
    uint64_t end_ms, end_wall_ms;
};

/* Adds `samples`, `avg` and `avg_rate` to what rates_put made of a field that is a depth. */
void rates_put_samples(const struct rates *rates, json_t *object, const struct meter *meter,
                       const struct meter_field *field, struct span span);

uint64_t rates_publishers(const struct rates *rates); /* Open channels that have published. */

/* What the last period with any traffic added to this node's latencies. */
const struct histogram *rates_recent_commits(const struct rates *rates);
const struct histogram *rates_recent_syncs(const struct rates *rates);
