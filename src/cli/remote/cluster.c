/* The commands that show and change who is in the cluster. */
#include "remote/joining.h"
#include "remote/plan.h"
#include "remote/remote.h"
#include "terminal.h"

static const struct column health_columns[] = {
    {"NODE", "node_id", AS_NUMBER},
    {"STATE", "state"},
    {"LAG", "lag_entries", AS_NUMBER},
    {"SAFE TO STOP", "safe_to_stop"},
    {"UP", "uptime_ms", AS_DURATION},
    {"MEMORY", "memory_used_bytes", AS_SIZE},
    {"DATA", "disk_used_bytes", AS_SIZE},
    {"DISK FREE", "disk_free_bytes", AS_SIZE},
    {"ALARMS", "alarms"},
    {0},
};

static const struct column address_columns[] = {
    {"NODE", "node_id", AS_NUMBER},
    {"STATE", "state"},
    {"PEER ADDRESS", "address"},
    {"AMQP", "amqp_address"},
    {"HTTP", "http_address"},
    {"VERSION", "version"},
    {0},
};

static const char *state_of(const json_t *member) {
    if (!field_is_true(member, "reachable")) return "unreachable";
    if (!field_is_true(member, "voter")) return "catching up";
    if (!field_is_true(member, "serving")) return "not serving";
    return field_is_true(member, "leader") ? "leader" : "follower";
}

static void show_members(const struct column *columns, const json_t *members) {
    static const char *const measures[] = {"lag_entries", "uptime_ms", "memory_used_bytes",
                                           "disk_used_bytes", "disk_free_bytes"};
    json_t *rows = json_deep_copy(members);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        json_t *row = json_array_get(rows, i);
        json_object_set_new(row, "state", json_string(state_of(row)));
        /* What a node said before it went away is no longer true. */
        for (size_t j = 0; j < COUNT_OF(measures) && !field_is_true(row, "reachable"); j++)
            json_object_del(row, measures[j]);
    }
    columns_print_rows(columns, rows);
    json_decref(rows);
}

static void show_status(const json_t *cluster) {
    const json_t *members = json_object_get(cluster, "members");
    size_t serving_count = 0, alarm_count = 0;
    for (size_t i = 0; i < json_array_size(members); i++) {
        const json_t *member = json_array_get(members, i);
        if (!field_is_true(member, "reachable")) continue;
        serving_count += field_is_true(member, "serving");
        alarm_count += json_array_size(json_object_get(member, "alarms"));
    }
    terminal_say("Cluster %s, as node %u sees it: %zu of %zu nodes serve.%s",
                 field_text(cluster, "cluster_id"), (unsigned)field_number(cluster, "node_id"),
                 serving_count, json_array_size(members),
                 alarm_count > 0 ? " An alarm blocks publishers." : "");
    terminal_say("%s", "");
    show_members(health_columns, members);
}

static bool has_leader(struct invocation *invocation, const json_t *cluster) {
    return field_number(cluster, "leader_id") != 0 ||
           problem_set(&invocation->problem, "the cluster has no leader: start a majority of its "
                                             "nodes, and check that they reach each other");
}

static json_t *list_members(struct invocation *invocation, struct api *api) {
    (void)invocation;
    json_t *cluster = api_get(api, "cluster");
    json_t *members = json_incref(json_object_get(cluster, "members"));
    json_decref(cluster);
    return members;
}

static void show_addresses(const json_t *members) {
    show_members(address_columns, members);
}

static void show_joined(const json_t *member) {
    if (!field_is_true(member, "voter")) return;
    terminal_say("Node %u has caught up and votes.", (unsigned)field_number(member, "node_id"));
}

static json_t *remove_node(struct invocation *invocation, struct api *api) {
    if (!joining_read_node_id(invocation)) return NULL;
    return plan_send(invocation, api, (struct api_request){"DELETE", "cluster/nodes/{node-id}"});
}

static json_t *leader_body(struct invocation *invocation, struct api *api) {
    (void)api;
    if (!joining_read_node_id(invocation)) return NULL;
    return json_pack("{sI}", "node_id", (json_int_t)invocation->settings.node_id);
}

const struct command cluster_commands[] = {
    {"status", NULL, "Show the nodes, the leader, lag, alarms, and who is safe to stop.",
     PLAN("GET", "cluster", .show = show_status, .judge = has_leader),
     .details = "It fails while the cluster has no leader."},
    {"nodes list", NULL, "List the nodes with their addresses and versions.",
     PLAN(.ask = list_members, .show = show_addresses)},
    {"nodes add", "ID HOST:PORT", "Print the line that starts a new node, and wait until it votes.",
     PLAN(.ask = joining_add, .show = show_joined), .flags = "wait data-dir secret-file amqp http",
     .details = "HOST:PORT is where the new node will listen for its peers. The flags about a node "
                "are the new node's, and only go into the printed line."},
    {"nodes replace", "ID", "Do likewise for a member whose data is lost.",
     PLAN(.ask = joining_replace, .show = show_joined), .flags = "wait data-dir secret-file",
     .details = "The node comes back at its old addresses. To move it, remove it and add it."},
    {"nodes remove", "ID", "Take a node out of the cluster for good.",
     PLAN(.ask = remove_node, .done = "Removed node {1}. Its data directory can be deleted.")},
    {"nodes transfer", "ID", "Make a node the leader.",
     PLAN("PUT", "cluster/leader", .body = leader_body, .done = "Node {1} is the leader.")},
    {0},
};
