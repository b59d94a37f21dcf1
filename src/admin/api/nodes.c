/* The cluster and its members, in our own words and as RabbitMQ's nodes. */
#include "api/handlers.h"
#include "api/rates.h"

#include <inttypes.h>

#define CHANGE_TIMEOUT_MS 10000
#define LOOK_EVERY_MS 10
#define ASK_EVERY_MS 500

json_t *json_node_name(uint32_t node_id) {
    return json_sprintf("warren@%" PRIu32, node_id);
}

static json_t *json_hex(uint64_t value) {
    return json_sprintf("%016" PRIx64, value);
}

const struct member_status *status_member(const struct cluster_status *status, uint64_t node_id) {
    for (size_t i = 0; i < status->member_count; i++)
        if (status->members[i].node_id == node_id) return &status->members[i];
    return NULL;
}

/* Takes the values within a bucket to be spread evenly. */
static json_t *json_percentile(const struct histogram *histogram, double fraction) {
    double rank = fraction * (double)histogram->count;
    for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++) {
        double count = (double)histogram->buckets[i], low = (double)(1ULL << i) / 2;
        if (count > 0 && rank <= count) return json_count((uint64_t)(low + low * rank / count));
        rank -= count;
    }
    return json_count(0);
}

static json_t *json_latency(const struct histogram *total, const struct histogram *recent) {
    if (recent->count == 0) recent = total;
    return json_pack("{so so so so}", "count", json_count(total->count), "sum_us",
                     json_count(total->sum), "p50_us", json_percentile(recent, 0.5), "p99_us",
                     json_percentile(recent, 0.99));
}

static json_t *json_member(const struct cluster_status *status,
                           const struct member_status *member) {
    json_t *json = json_object(), *alarms = json_array();
    if (member->alarms & ALARM_DISK) json_array_append_new(alarms, json_string("disk"));
    if (member->alarms & ALARM_MEMORY) json_array_append_new(alarms, json_string("memory"));
    json_put(json, "node_id", json_count(member->node_id));
    json_put(json, "name", json_node_name(member->node_id));
    json_put(json, "address", json_text(bytes_of_text(member->address)));
    json_put(json, "amqp_address", json_text(bytes_of_text(member->amqp_address)));
    json_put(json, "http_address", json_text(bytes_of_text(member->http_address)));
    json_put(json, "version", json_text(bytes_of_text(member->version)));
    json_put(json, "leader", json_boolean(member->node_id == status->leader_id));
    json_put(json, "voter", json_boolean(member->is_voter));
    json_put(json, "reachable", json_boolean(member->is_reachable));
    json_put(json, "serving", json_boolean(member->is_serving));
    json_put(json, "safe_to_stop", json_boolean(member->is_safe_to_stop));
    json_put(json, "applied_index", json_count(member->applied_index));
    json_put(json, "digest", json_hex(member->digest));
    json_put(json, "lag_entries", json_count(member->lag_entries));
    json_put(json, "uptime_ms", json_count(member->uptime_ms));
    json_put(json, "alarms", alarms);
    json_put(json, "disk_used_bytes", json_count(member->disk_used_bytes));
    json_put(json, "disk_free_bytes", json_count(member->resources.disk_free_bytes));
    json_put(json, "disk_free_min_bytes", json_count(member->disk_free_min_bytes));
    json_put(json, "memory_used_bytes", json_count(member->resources.memory_used_bytes));
    json_put(json, "memory_max_bytes", json_count(member->memory_max_bytes));
    json_put(json, "files_open", json_count(member->resources.files_open));
    json_put(json, "files_max", json_count(member->resources.files_max));
    json_put(json, "process_id", json_count(member->resources.process_id));
    return json;
}

void on_cluster(struct call *call) {
    struct cluster *cluster = call->api->node->cluster;
    const struct rates *rates = call->api->rates;
    struct cluster_status status;
    cluster_status(cluster, &status);
    const char *alarm = proposer_alarm(cluster_proposer(cluster));
    json_t *json = json_object(), *members = json_array();
    for (size_t i = 0; i < status.member_count; i++)
        json_array_append_new(members, json_member(&status, &status.members[i]));
    json_put(json, "node_id", json_count(status.node_id));
    json_put(json, "leader_id", status.leader_id != 0 ? json_count(status.leader_id) : json_null());
    json_put(json, "role", json_string(status.role));
    json_put(json, "serving", json_boolean(proposer_is_serving(cluster_proposer(cluster))));
    json_put(json, "alarm", alarm != NULL ? json_text(bytes_of_text(alarm)) : json_null());
    json_put(json, "cluster_id", json_hex(status.cluster_id));
    json_put(json, "term", json_count(status.term));
    json_put(json, "elections", json_count(status.elections));
    json_put(json, "last_index", json_count(status.last_index));
    json_put(json, "commit_index", json_count(status.commit_index));
    json_put(json, "applied_index", json_count(status.applied_index));
    json_put(json, "snapshot_index", json_count(status.snapshot_index));
    json_put(json, "digest", json_hex(status.digest));
    json_put(json, "commit_latency", json_latency(&status.commit_us, rates_recent_commits(rates)));
    json_put(
        json, "fsync_latency",
        json_latency(&store_stats(cluster_store(cluster))->sync_us, rates_recent_syncs(rates)));
    json_put(json, "members", members);
    respond(call->request, HTTP_OK, json);
}

/* ---- As RabbitMQ's nodes. What only Erlang has is zero, as typed clients need the fields ---- */

static json_t *json_node(const struct member_status *member) {
    const struct io_resources *resources = &member->resources;
    json_t *json =
        json_pack("{so ss ss ss sb s[] s[] s[s] si si si si si}", "name",
                  json_node_name(member->node_id), "type", "disc", "rates_mode", "basic",
                  "rabbitmq_version", COMPATIBLE_VERSION, "being_drained", false, "partitions",
                  "applications", "enabled_plugins", "rabbitmq_management", "run_queue", 0,
                  "proc_total", 0, "proc_used", 0, "sockets_total", 0, "sockets_used", 0);
    json_put(json, "running", json_boolean(member->is_reachable));
    json_put(json, "uptime", json_count(member->uptime_ms));
    json_put(json, "os_pid", json_sprintf("%" PRIu32, resources->process_id));
    json_put(json, "processors", json_count(resources->processors));
    json_put(json, "fd_used", json_count(resources->files_open));
    json_put(json, "fd_total", json_count(resources->files_max));
    json_put(json, "mem_used", json_count(resources->memory_used_bytes));
    json_put(json, "mem_limit", json_count(member->memory_max_bytes));
    json_put(json, "mem_alarm", json_boolean(member->alarms & ALARM_MEMORY));
    json_put(json, "disk_free", json_count(resources->disk_free_bytes));
    json_put(json, "disk_free_limit", json_count(member->disk_free_min_bytes));
    json_put(json, "disk_free_alarm", json_boolean(member->alarms & ALARM_DISK));
    return json;
}

void on_nodes(struct call *call) {
    struct cluster_status status;
    cluster_status(call->api->node->cluster, &status);
    json_t *nodes = json_array();
    for (size_t i = 0; i < status.member_count; i++)
        json_array_append_new(nodes, json_node(&status.members[i]));
    respond(call->request, HTTP_OK, nodes);
}

const struct member_status *named_member(struct call *call, struct cluster_status *status) {
    struct reader name = reader_of(call->names[0]);
    if (bytes_start_with(call->names[0], BYTES("warren@"))) reader_bytes(&name, strlen("warren@"));
    cluster_status(call->api->node->cluster, status);
    uint64_t node_id;
    const struct member_status *member =
        parse_number(reader_bytes(&name, name.bytes_left), &node_id)
            ? status_member(status, node_id)
            : NULL;
    if (member == NULL) respond_not_found(call->request);
    return member;
}

void on_node(struct call *call) {
    struct cluster_status status;
    const struct member_status *member = named_member(call, &status);
    if (member != NULL) respond(call->request, HTTP_OK, json_node(member));
}

void on_node_memory(struct call *call) {
    struct cluster_status status;
    const struct member_status *member = named_member(call, &status);
    if (member == NULL) return;
    respond(
        call->request, HTTP_OK,
        json_pack("{s{so}}", "memory", "total", json_count(member->resources.memory_used_bytes)));
}

/* ---- Changing the cluster: ask the leader, and watch for the outcome ---- */

struct cluster_change {
    struct call *call;
    uint64_t node_id;
    bool (*ask)(struct cluster *cluster, uint32_t node_id, struct problem *problem);
    bool (*is_done)(const struct cluster_status *status, uint64_t node_id);
    uint64_t waited_ms;
};

static void pursue(void *context) {
    struct cluster_change *change = context;
    struct request *request = change->call->request;
    struct cluster *cluster = change->call->api->node->cluster;
    struct cluster_status status;
    cluster_status(cluster, &status);
    struct problem problem;
    if (change->waited_ms == 0 && status_member(&status, change->node_id) == NULL)
        respond_error(request, HTTP_NOT_FOUND, "not_found",
                      request_printf(request, "node %" PRIu64 " is not a member", change->node_id));
    else if (change->is_done(&status, change->node_id))
        respond(request, HTTP_NO_CONTENT, NULL);
    else if (change->waited_ms % ASK_EVERY_MS == 0 && status.leader_id != 0 &&
             !change->ask(cluster, (uint32_t)change->node_id, &problem))
        respond_bad_request(request, "%s", problem.text);
}

static void change_cluster(struct cluster_change change) {
    struct call *call = change.call;
    for (bool may_wait = true; true; change.waited_ms += LOOK_EVERY_MS) {
        bridge_call(call->api->bridge, pursue, &change);
        if (call->request->response.status != 0) return;
        if (!may_wait) break;
        may_wait =
            bridge_pause(call->api->bridge, LOOK_EVERY_MS) && change.waited_ms < CHANGE_TIMEOUT_MS;
    }
    respond_error(call->request, HTTP_UNAVAILABLE, "unavailable",
                  "the cluster has not made the change yet; look at its status, then ask again");
}

static bool is_removed(const struct cluster_status *status, uint64_t node_id) {
    return status_member(status, node_id) == NULL;
}

static bool is_leader(const struct cluster_status *status, uint64_t node_id) {
    return status->leader_id == node_id;
}

void on_remove_node(struct call *call) {
    uint64_t node_id;
    if (!parse_number(call->names[0], &node_id))
        respond_not_found(call->request);
    else
        change_cluster((struct cluster_change){call, node_id, cluster_remove_node, is_removed});
}

void on_put_leader(struct call *call) {
    json_t *body = request_json(call->request);
    int64_t node_id;
    if (body == NULL) return;
    if (!json_read_integer(json_object_get(body, "node_id"), &node_id) || node_id < 1)
        respond_bad_request(call->request, "\"node_id\" must be the number of a node");
    else
        change_cluster((struct cluster_change){call, (uint64_t)node_id, cluster_transfer_leadership,
                                               is_leader});
}
