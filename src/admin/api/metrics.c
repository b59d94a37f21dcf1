/* Prometheus's text format, under RabbitMQ's names where it has one.
 *
 * Dashboards sum over nodes, and every node knows every queue, so only the leader reports what is
 * replicated. A follower shows zero for such a gauge and leaves such a counter out: a counter that
 * jumped from zero at an election would look like a burst of traffic. */
#include "api/handlers.h"
#include "api/listing.h"
#include "api/rates.h"

#include <inttypes.h>

#define CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"
#define PROTOCOL "protocol=\"amqp091\""
#define QUEUE_TYPE "queue_type=\"rabbit_quorum_queue\""
#define BIT(counter) METER_BIT(COUNT_##counter)

/* ---- The format ---- */

static void add_family(struct buffer *to, const char *name, const char *help) {
    size_t size = strlen(name);
    bool is_counter = size > 6 && strcmp(name + size - 6, "_total") == 0;
    buffer_printf(to, "# HELP %s %s.\n# TYPE %s %s\n", name, help, name,
                  is_counter ? "counter" : "gauge");
}

static void add_metric(struct buffer *to, const char *name, const char *help, const char *labels,
                       uint64_t value) {
    add_family(to, name, help);
    buffer_printf(to, "%s%s %" PRIu64 "\n", name, labels, value);
}

static void add_label(struct buffer *to, const char *name, struct bytes value) {
    json_t *valid = json_text(value);
    value = json_bytes(valid);
    buffer_add(to, bytes_of_text(name));
    buffer_add(to, BYTES("=\""));
    for (size_t i = 0; i < value.size; i++) {
        uint8_t byte = value.data[i];
        if (byte == '"' || byte == '\\' || byte == '\n') buffer_add(to, BYTES("\\"));
        buffer_add_uint(to, byte == '\n' ? 'n' : byte, 1);
    }
    buffer_add(to, BYTES("\""));
    json_decref(valid);
}

static void add_latency(struct buffer *to, const char *name, const char *help,
                        const struct histogram *histogram) {
    buffer_printf(to, "# HELP %s %s.\n# TYPE %s histogram\n", name, help, name);
    uint64_t count = 0;
    for (size_t i = 0; i <= 24; i++) {
        count += histogram->buckets[i];
        if (i < 5) continue; /* The buckets run from 32 us to 16 s. */
        buffer_printf(to, "%s_bucket{le=\"%.6f\"} %" PRIu64 "\n", name, (double)(1 << i) / 1e6,
                      count);
    }
    buffer_printf(to, "%s_bucket{le=\"+Inf\"} %" PRIu64 "\n%s_sum %.6f\n%s_count %" PRIu64 "\n",
                  name, histogram->count, name, (double)histogram->sum / 1e6, name,
                  histogram->count);
}

/* ---- This node ---- */

struct plain_metric {
    const char *name, *help;
    uint64_t value;
};

static void add_plain(struct buffer *to, const struct plain_metric *metrics, size_t count) {
    for (size_t i = 0; i < count; i++)
        add_metric(to, metrics[i].name, metrics[i].help, "", metrics[i].value);
}

static void add_identity(struct buffer *to, struct call *call, const struct cluster_status *status,
                         const char *endpoint) {
    json_t *name = request_keep(call->request, json_cluster_name(call));
    add_family(to, "rabbitmq_identity_info", "The node and its cluster");
    buffer_printf(to, "rabbitmq_identity_info{rabbitmq_node=\"warren@%" PRIu32 "\",",
                  status->node_id);
    add_label(to, "rabbitmq_cluster", json_bytes(name));
    buffer_printf(to,
                  ",rabbitmq_cluster_permanent_id=\"%016" PRIx64 "\",rabbitmq_endpoint=\"%s\"} 1\n",
                  status->cluster_id, endpoint);
    add_metric(to, "rabbitmq_build_info", "The version, and that of RabbitMQ which it matches",
               "{rabbitmq_version=\"" COMPATIBLE_VERSION
               "\",erlang_version=\"none\",warren_version=\"" WARREN_VERSION "\"}",
               1);
}

static void add_resources(struct buffer *to, const struct member_status *own) {
    const struct io_resources *resources = &own->resources;
    const struct plain_metric metrics[] = {
        {"rabbitmq_erlang_uptime_seconds", "Time since the node started", own->uptime_ms / 1000},
        {"rabbitmq_process_resident_memory_bytes", "Memory in use", resources->memory_used_bytes},
        {"rabbitmq_resident_memory_limit_bytes", "Memory above which publishers are blocked",
         own->memory_max_bytes},
        {"rabbitmq_disk_space_available_bytes", "Free disk", resources->disk_free_bytes},
        {"rabbitmq_disk_space_available_limit_bytes",
         "Free disk below which publishers are blocked", own->disk_free_min_bytes},
        {"rabbitmq_process_open_fds", "Open file descriptors", resources->files_open},
        {"rabbitmq_process_max_fds", "The limit on file descriptors", resources->files_max},
        {"rabbitmq_alarms_memory_used_watermark", "Whether the node is low on memory",
         (own->alarms & ALARM_MEMORY) != 0},
        {"rabbitmq_alarms_free_disk_space_watermark", "Whether the node is low on disk",
         (own->alarms & ALARM_DISK) != 0},
        {"rabbitmq_alarms_file_descriptor_limit", "Whether 90% of file descriptors are in use",
         resources->files_open > resources->files_max - resources->files_max / 10},
        {"warren_disk_used_bytes", "Size of the data directory", own->disk_used_bytes},
        {"warren_raft_lag_entries", "Entries by which the node is behind", own->lag_entries},
        {"warren_safe_to_stop", "Whether a majority would remain without it", own->is_safe_to_stop},
    };
    add_plain(to, metrics, COUNT_OF(metrics));
}

static void add_clients(struct buffer *to, const struct frontend_stats *stats) {
    const struct plain_metric metrics[] = {
        {"rabbitmq_connections", "Connections to this node",
         stats->connections_opened - stats->connections_closed},
        {"rabbitmq_channels", "Channels on this node",
         stats->channels_opened - stats->channels_closed},
        {"rabbitmq_connections_opened_total", "Connections opened", stats->connections_opened},
        {"rabbitmq_connections_closed_total", "Connections closed", stats->connections_closed},
        {"rabbitmq_channels_opened_total", "Channels opened", stats->channels_opened},
        {"rabbitmq_channels_closed_total", "Channels closed", stats->channels_closed},
        {"rabbitmq_connection_incoming_bytes_total", "Bytes from clients", stats->received_bytes},
        {"rabbitmq_connection_outgoing_bytes_total", "Bytes to clients", stats->sent_bytes},
    };
    add_plain(to, metrics, COUNT_OF(metrics));
}

static void add_raft(struct buffer *to, struct cluster *cluster,
                     const struct cluster_status *status) {
    static const char *const roles[] = {"leader", "follower", "candidate", "joining"};
    const struct store_stats *store = store_stats(cluster_store(cluster));
    const struct plain_metric metrics[] = {
        {"warren_serving", "Whether the node takes clients",
         proposer_is_serving(cluster_proposer(cluster))},
        {"warren_raft_has_leader", "Whether the node knows a leader", status->leader_id != 0},
        {"warren_raft_term", "The current term", status->term},
        {"warren_raft_elections_total", "New leaders that the node has seen", status->elections},
        {"warren_raft_last_index", "The last entry of the log", status->last_index},
        {"warren_raft_commit_index", "The last entry known to be committed", status->commit_index},
        {"warren_raft_applied_index", "The last entry applied", status->applied_index},
        {"warren_raft_snapshot_index", "The last entry in the snapshot", status->snapshot_index},
        {"warren_log_written_bytes_total", "Bytes written to the log", store->written_bytes},
        {"warren_log_cache_bytes", "Log held in memory", store->cache_bytes},
        {"warren_snapshots_total", "Snapshots taken", store->snapshots_taken},
    };
    add_plain(to, metrics, COUNT_OF(metrics));
    add_family(to, "warren_raft_role", "1 for the node's role");
    for (size_t i = 0; i < COUNT_OF(roles); i++)
        buffer_printf(to, "warren_raft_role{role=\"%s\"} %d\n", roles[i],
                      strcmp(roles[i], status->role) == 0);
    add_latency(to, "warren_commit_duration_seconds", "From proposing a batch to applying it",
                &status->commit_us);
    add_latency(to, "warren_fsync_duration_seconds", "Making the log durable", &store->sync_us);
    add_family(to, "erlang_vm_dist_node_state", "3 for a peer that is reachable, otherwise 1");
    for (const struct member_status *peer = status->members;
         peer < status->members + status->member_count; peer++)
        if (peer->node_id != status->node_id)
            buffer_printf(to, "erlang_vm_dist_node_state{peer=\"warren@%" PRIu32 "\"} %d\n",
                          peer->node_id, peer->is_reachable ? 3 : 1);
}

/* ---- What is replicated ---- */

#define GLOBAL(name) "rabbitmq_global_messages_" name "_total"
#define IN "{" PROTOCOL "}"
#define OUT "{" PROTOCOL "," QUEUE_TYPE "}"
#define DEAD "{" QUEUE_TYPE "}"

static const struct {
    const char *name, *help, *labels;
    uint32_t counters;
} message_metrics[] = {
    {GLOBAL("received"), "Messages published", IN, BIT(PUBLISH)},
    {GLOBAL("received_confirm"), "Messages published for a confirm", IN, BIT(PUBLISH_CONFIRMING)},
    {GLOBAL("confirmed"), "Messages confirmed", IN, BIT(CONFIRM)},
    {GLOBAL("routed"), "Messages put in a queue", IN, BIT(ROUTED)},
    {GLOBAL("unroutable_dropped"), "Messages dropped without a route", IN, BIT(DROP_UNROUTABLE)},
    {GLOBAL("unroutable_returned"), "Messages returned without a route", IN, BIT(RETURN)},
    {"rabbitmq_channel_messages_unroutable_dropped_total", "Messages dropped without a route", "",
     BIT(DROP_UNROUTABLE)},
    {"rabbitmq_channel_messages_unroutable_returned_total", "Messages returned without a route", "",
     BIT(RETURN)},
    {GLOBAL("delivered"), "Deliveries", OUT,
     BIT(DELIVER) | BIT(DELIVER_NO_ACK) | BIT(GET) | BIT(GET_NO_ACK)},
    {GLOBAL("delivered_consume_manual_ack"), "Deliveries to be acked", OUT, BIT(DELIVER)},
    {GLOBAL("delivered_consume_auto_ack"), "Deliveries without an ack", OUT, BIT(DELIVER_NO_ACK)},
    {GLOBAL("delivered_get_manual_ack"), "Gets to be acked", OUT, BIT(GET)},
    {GLOBAL("delivered_get_auto_ack"), "Gets without an ack", OUT, BIT(GET_NO_ACK)},
    {GLOBAL("get_empty"), "Gets that found nothing", OUT, BIT(GET_EMPTY)},
    {GLOBAL("redelivered"), "Repeated deliveries", OUT, BIT(REDELIVER)},
    {GLOBAL("acknowledged"), "Messages acked", OUT, BIT(ACK)},
    {GLOBAL("dead_lettered_rejected"), "Dead letters by rejection", DEAD, BIT(DEAD_REJECTED)},
    {GLOBAL("dead_lettered_expired"), "Dead letters by expiry", DEAD, BIT(DEAD_EXPIRED)},
    {GLOBAL("dead_lettered_maxlen"), "Dead letters by a length limit", DEAD, BIT(DEAD_MAXLEN)},
    {GLOBAL("dead_lettered_delivery_limit"), "Dead letters by the delivery limit", DEAD,
     BIT(DEAD_DELIVERY_LIMIT)},
};

static void add_message_sizes(struct buffer *to, const struct cluster_view *view) {
    static const char name[] = "rabbitmq_message_size_bytes";
    buffer_printf(to, "# HELP %s Sizes of published bodies.\n# TYPE %s histogram\n", name, name);
    uint64_t count = 0;
    for (size_t i = 0; i < MESSAGE_SIZE_BUCKETS; i++) {
        count += view->message_sizes[i];
        buffer_printf(to, "%s_bucket{" PROTOCOL ",le=\"", name);
        if (i + 1 < MESSAGE_SIZE_BUCKETS)
            buffer_printf(to, "%" PRIu64, message_size_bound(i));
        else
            buffer_add(to, BYTES("+Inf"));
        buffer_printf(to, "\"} %" PRIu64 "\n", count);
    }
    buffer_printf(to, "%s_sum" IN " %" PRIu64 "\n%s_count" IN " %" PRIu64 "\n", name,
                  view->message_bytes, name, count);
}

static void add_counters(struct buffer *to, const struct cluster_view *view) {
    const uint64_t *counts = view->totals.counters.of;
    for (size_t i = 0; i < COUNT_OF(message_metrics); i++) {
        uint64_t sum = 0;
        for (size_t counter = 0; counter < MESSAGE_COUNTERS; counter++)
            if (message_metrics[i].counters & METER_BIT(counter)) sum += counts[counter];
        add_metric(to, message_metrics[i].name, message_metrics[i].help, message_metrics[i].labels,
                   sum);
    }
    add_family(to, "warren_messages_dropped_total", "Messages that are gone without an ack");
    for (enum message_counter reason = COUNT_DROP_FIRST; reason < MESSAGE_COUNTERS; reason++)
        buffer_printf(to, "warren_messages_dropped_total{reason=\"%s\"} %" PRIu64 "\n",
                      drop_reason_name(reason), counts[reason]);
    const struct plain_metric metrics[] = {
        {"rabbitmq_queues_declared_total", "Queue declarations", view->churn.queues_declared},
        {"rabbitmq_queues_created_total", "Queues created", view->churn.queues_created},
        {"rabbitmq_queues_deleted_total", "Queues deleted", view->churn.queues_deleted},
    };
    add_plain(to, metrics, COUNT_OF(metrics));
    add_message_sizes(to, view);
}

static void add_totals(struct buffer *to, const struct totals_view *totals, uint64_t publishers,
                       bool with_queue_sums) {
    const struct plain_metric metrics[] = {
        {"rabbitmq_queues", "Queues", totals->queues},
        {"rabbitmq_consumers", "Consumers", totals->consumers},
        {"warren_messages_delayed", "Messages waiting out a delay", totals->messages_delayed},
    };
    const struct plain_metric queue_sums[] = {
        {"rabbitmq_queue_messages", "Messages in queues",
         totals->messages_ready + totals->messages_unacked},
        {"rabbitmq_queue_messages_ready", "Messages ready", totals->messages_ready},
        {"rabbitmq_queue_messages_unacked", "Messages not yet acked", totals->messages_unacked},
        {"rabbitmq_queue_consumers", "Consumers", totals->consumers},
    };
    add_plain(to, metrics, COUNT_OF(metrics));
    if (with_queue_sums) add_plain(to, queue_sums, COUNT_OF(queue_sums));
    add_metric(to, "rabbitmq_global_consumers", "Consumers", IN, totals->consumers);
    add_metric(to, "rabbitmq_global_publishers", "Channels that have published", IN, publishers);
}

/* ---- The three endpoints ---- */

enum endpoint { AGGREGATED, PER_OBJECT, DETAILED };

struct queue_sample {
    size_t labels_end;
    uint64_t values[8];
};

struct scrape {
    struct call *call;
    enum endpoint endpoint;
    bool is_leader;
    struct buffer head, labels; /* The first is all that is not about one queue. */
    struct queue_sample *samples;
    size_t sample_count, sample_capacity;
    size_t metric, sample; /* The next to be written. */
};

/* In the order of queue_sample's values. */
static const struct {
    const char *prefix, *name, *help, *family;
} queue_metrics[] = {
    {"rabbitmq_", "queue_messages", "Messages in the queue", "queue_coarse_metrics"},
    {"rabbitmq_", "queue_messages_ready", "Messages ready", "queue_coarse_metrics"},
    {"rabbitmq_", "queue_messages_unacked", "Messages not yet acked", "queue_coarse_metrics"},
    {"rabbitmq_", "queue_consumers", "Consumers", "queue_consumer_count"},
    {"rabbitmq_", "queue_messages_bytes", "Size of the bodies", "queue_metrics"},
    {"rabbitmq_", "queue_messages_published_total", "Messages that entered", "queue_metrics"},
    {"warren_", "queue_oldest_message_age_seconds", "Wait of the oldest ready message",
     "queue_metrics"},
    {"warren_", "queue_messages_dropped_total", "Messages gone without an ack", "queue_metrics"},
};

static void write_head(void *context) {
    static const char *const endpoints[] = {"aggregated", "per-object", "detailed"};
    struct scrape *scrape = context;
    struct call *call = scrape->call;
    struct buffer *to = &scrape->head;
    struct cluster_status status;
    cluster_status(call->api->node->cluster, &status);
    scrape->is_leader = status.leader_id == status.node_id;
    add_identity(to, call, &status, endpoints[scrape->endpoint]);
    if (scrape->endpoint == DETAILED) return;
    const struct member_status *own = status_member(&status, status.node_id);
    if (own != NULL) add_resources(to, own);
    add_clients(to, frontend_stats(call->api->node->frontend));
    add_raft(to, call->api->node->cluster, &status);
    struct cluster_view view = {0};
    if (scrape->is_leader) view = broker_view_cluster(call_broker(call));
    add_totals(to, &view.totals, scrape->is_leader ? rates_publishers(call->api->rates) : 0,
               scrape->endpoint == AGGREGATED);
    if (scrape->is_leader) add_counters(to, &view);
}

static void sample_queue(void *context, const struct item *item) {
    struct scrape *scrape = context;
    const struct queue_view *queue = &item->queue;
    add_label(&scrape->labels, "{vhost", queue->vhost);
    add_label(&scrape->labels, ",queue", queue->name);
    uint64_t drops = 0;
    for (size_t i = COUNT_DROP_FIRST; i < MESSAGE_COUNTERS; i++) drops += queue->counters->of[i];
    scrape->samples = memory_grow(scrape->samples, &scrape->sample_capacity,
                                  scrape->sample_count + 1, sizeof *scrape->samples);
    scrape->samples[scrape->sample_count++] = (struct queue_sample){
        scrape->labels.size,
        {queue->messages_ready + queue->messages_unacked, queue->messages_ready,
         queue->messages_unacked, queue->consumers, queue->bytes_ready + queue->bytes_unacked,
         queue->counters->of[COUNT_PUBLISH], queue_oldest_age_ms(scrape->call, queue) / 1000,
         drops}};
}

static bool wants_metric(const struct scrape *scrape) {
    return scrape->endpoint == PER_OBJECT ||
           request_query_has(scrape->call->request, "family", queue_metrics[scrape->metric].family);
}

/* The format wants all the samples of one metric together. */
static enum stream_state produce(void *context, struct buffer *to) {
    struct scrape *scrape = context;
    buffer_add(to, buffer_bytes(&scrape->head));
    scrape->head.size = 0;
    while (scrape->metric < COUNT_OF(queue_metrics) && !wants_metric(scrape)) scrape->metric++;
    if (scrape->metric == COUNT_OF(queue_metrics) || scrape->sample_count == 0) return STREAM_END;
    char name[100];
    snprintf(name, sizeof name, "%s%s%s", queue_metrics[scrape->metric].prefix,
             scrape->endpoint == DETAILED ? "detailed_" : "", queue_metrics[scrape->metric].name);
    if (scrape->sample == 0) add_family(to, name, queue_metrics[scrape->metric].help);
    for (; scrape->sample < scrape->sample_count && to->size < 64 * KIB; scrape->sample++) {
        const struct queue_sample *sample = &scrape->samples[scrape->sample];
        size_t start = scrape->sample > 0 ? sample[-1].labels_end : 0;
        buffer_add(to, bytes_of_text(name));
        buffer_add(to, (struct bytes){scrape->labels.data + start, sample->labels_end - start});
        buffer_printf(to, "} %" PRIu64 "\n", sample->values[scrape->metric]);
    }
    if (scrape->sample == scrape->sample_count) {
        scrape->sample = 0;
        scrape->metric++;
    }
    return STREAM_MORE;
}

static void free_scrape(void *context) {
    struct scrape *scrape = context;
    buffer_deinit(&scrape->head);
    buffer_deinit(&scrape->labels);
    free(scrape->samples);
}

static void respond_metrics(struct call *call, enum endpoint endpoint) {
    struct scrape *scrape = request_alloc(call->request, sizeof *scrape);
    *scrape = (struct scrape){call, endpoint};
    request_defer(call->request, free_scrape, scrape);
    bridge_call(call->api->bridge, write_head, scrape);
    if (scrape->is_leader && endpoint != AGGREGATED)
        listing_visit(queue_listing(call), sample_queue, scrape);
    respond_stream(call->request, CONTENT_TYPE, produce, scrape);
}

void on_metrics(struct call *call) {
    respond_metrics(call, AGGREGATED);
}

void on_metrics_per_object(struct call *call) {
    respond_metrics(call, PER_OBJECT);
}

void on_metrics_detailed(struct call *call) {
    respond_metrics(call, DETAILED);
}
