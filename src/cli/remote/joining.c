#include "remote/joining.h"

#include "remote/columns.h"
#include "terminal.h"

#include <stdio.h>
#include <unistd.h>

#define POLL_US 100000
#define PACKAGED_SECRET_FILE "/etc/warren/secret"

bool joining_read_node_id(struct invocation *invocation) {
    return settings_set(&invocation->settings, setting_find("node-id", SCOPE_NODE), "the node's ID",
                        invocation->operands[0], &invocation->problem);
}

static json_t *find_member(const json_t *cluster, uint64_t node_id) {
    const json_t *members = json_object_get(cluster, "members");
    for (size_t i = 0; i < json_array_size(members); i++)
        if (field_number(json_array_get(members, i), "node_id") == node_id)
            return json_array_get(members, i);
    return NULL;
}

/* ---- The line to run ---- */

static void add_flag(struct buffer *line, const char *name, const char *value) {
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=:,./";
    if (value == NULL || *value == '\0') return;
    const char *quote = value[strspn(value, plain)] == '\0' ? "" : "'";
    buffer_printf(line, " --%s %s", name, quote);
    for (; *value != '\0'; value++) buffer_printf(line, *value == '\'' ? "%c\\''" : "%c", *value);
    buffer_printf(line, "%s", quote);
}

static bool list_peers(struct buffer *peers, struct invocation *invocation, const json_t *cluster,
                       const char *address) {
    unsigned node_id = (unsigned)invocation->settings.node_id;
    const json_t *members = json_object_get(cluster, "members");
    for (size_t i = 0; i < json_array_size(members); i++) {
        unsigned other_id = (unsigned)field_number(json_array_get(members, i), "node_id");
        const char *other_address = field_text(json_array_get(members, i), "address");
        if (other_id == node_id) continue;
        if (*other_address == '\0')
            return problem_set(&invocation->problem,
                               "node %u listens for no peer: restart it with "
                               "--peers %u=HOST:PORT and --secret-file first",
                               other_id, other_id);
        buffer_printf(peers, "%u=%s,", other_id, other_address);
    }
    buffer_printf(peers, "%u=%s%c", node_id, address, '\0');
    /* What the new node would refuse, such as an address that is taken, is refused here. */
    return settings_set(&invocation->settings, setting_find("peers", SCOPE_NODE),
                        "the list of peers", (const char *)peers->data, &invocation->problem);
}

static char *starting_line(struct invocation *invocation, const json_t *cluster,
                           const char *address) {
    const struct settings *settings = &invocation->settings;
    struct buffer peers = {0}, line = {0};
    if (list_peers(&peers, invocation, cluster, address)) {
        buffer_printf(&line, "warren serve --join --node-id %u", (unsigned)settings->node_id);
        add_flag(&line, "peers", (const char *)peers.data);
        add_flag(&line, "secret-file",
                 settings->secret_file ? settings->secret_file : PACKAGED_SECRET_FILE);
        add_flag(&line, "data-dir", settings->data_dir);
        add_flag(&line, "amqp", settings->amqp ? settings->amqp : "off");
        add_flag(&line, "http", settings->http ? settings->http : "off");
        buffer_add_uint(&line, 0, 1);
    }
    buffer_deinit(&peers);
    return (char *)line.data;
}

/* ---- Waiting ---- */

/* A process older than the wait is the one to be replaced. */
static bool has_joined(const json_t *member, uint64_t waited_ms, bool replaces) {
    return field_is_true(member, "voter") && field_is_true(member, "reachable") &&
           field_is_true(member, "serving") &&
           (!replaces || field_number(member, "uptime_ms") <= waited_ms);
}

static void show_waiting(struct progress *progress, unsigned node_id, const json_t *member) {
    if (!field_is_true(member, "reachable"))
        progress_show(progress, "Waiting for node %u to start", node_id);
    else if (field_is_true(member, "voter"))
        progress_show(progress, "Waiting for node %u to start afresh and serve", node_id);
    else
        progress_show(progress, "Node %u is catching up: %s received, %llu entries behind", node_id,
                      size_text(field_number(member, "disk_used_bytes")).text,
                      (unsigned long long)field_number(member, "lag_entries"));
}

static json_t *await_vote(struct invocation *invocation, struct api *api, uint64_t start_ms,
                          bool replaces) {
    unsigned node_id = (unsigned)invocation->settings.node_id;
    struct progress progress = {0};
    json_t *cluster, *joined = NULL;
    while (joined == NULL && (cluster = api_get(api, "cluster")) != NULL) {
        json_t *member = find_member(cluster, node_id);
        uint64_t waited_ms = monotonic_ms() - start_ms;
        if (has_joined(member, waited_ms, replaces))
            joined = json_incref(member);
        else
            show_waiting(&progress, node_id, member);
        json_decref(cluster);
        if (joined == NULL && waited_ms > invocation->settings.wait_ms) {
            problem_set(&invocation->problem,
                        "node %u does not vote yet: read its log, and watch "
                        "'warren status'",
                        node_id);
            break;
        }
        usleep(POLL_US);
    }
    progress_clear(&progress);
    return joined;
}

static json_t *print_and_wait(struct invocation *invocation, struct api *api, const json_t *cluster,
                              const char *address, bool replaces) {
    const struct settings *settings = &invocation->settings;
    uint64_t start_ms = monotonic_ms();
    char *line = starting_line(invocation, cluster, address);
    if (line == NULL) return NULL;
    if (replaces)
        terminal_remark("Make sure that the old node %u has stopped.", (unsigned)settings->node_id);
    terminal_remark("Run this on the new node's host, with the cluster's secret and an empty data "
                    "directory:");
    (settings->json ? terminal_remark : terminal_say)("%s", line);
    (void)fflush(stdout);
    json_t *answer = settings->wait_ms == 0 ? json_pack("{ss}", "command", line)
                                            : await_vote(invocation, api, start_ms, replaces);
    free(line);
    return answer;
}

json_t *joining_add(struct invocation *invocation, struct api *api) {
    json_t *cluster = joining_read_node_id(invocation) ? api_get(api, "cluster") : NULL;
    if (cluster == NULL) return NULL;
    unsigned node_id = (unsigned)invocation->settings.node_id;
    json_t *answer = NULL;
    if (field_is_true(find_member(cluster, node_id), "voter"))
        problem_set(&invocation->problem,
                    "node %u is already a member: choose another ID, or use "
                    "'warren nodes replace %u'",
                    node_id, node_id);
    else
        answer = print_and_wait(invocation, api, cluster, invocation->operands[1], false);
    json_decref(cluster);
    return answer;
}

static bool may_replace(struct invocation *invocation, const json_t *cluster) {
    unsigned node_id = (unsigned)invocation->settings.node_id;
    const json_t *member = find_member(cluster, node_id);
    if (member == NULL)
        return problem_set(&invocation->problem, "node %u is not a member: use 'warren nodes add'",
                           node_id);
    if (!field_is_true(member, "safe_to_stop"))
        return problem_set(&invocation->problem,
                           "without node %u there is no majority to take it "
                           "back: keep its data, and see 'warren status'",
                           node_id);
    if (field_number(cluster, "node_id") == node_id)
        return problem_set(&invocation->problem,
                           "--url names node %u itself: name another node, "
                           "which stays up meanwhile",
                           node_id);
    return true;
}

json_t *joining_replace(struct invocation *invocation, struct api *api) {
    json_t *cluster = joining_read_node_id(invocation) ? api_get(api, "cluster") : NULL;
    json_t *answer = NULL;
    if (cluster != NULL && may_replace(invocation, cluster)) {
        struct settings *settings = &invocation->settings;
        const json_t *member = find_member(cluster, settings->node_id);
        settings->amqp = field_text(member, "amqp_address");
        settings->http = field_text(member, "http_address");
        answer = print_and_wait(invocation, api, cluster, field_text(member, "address"), true);
    }
    json_decref(cluster);
    return answer;
}
