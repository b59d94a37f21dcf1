#include "api/routes.h"

#include "api/access.h"
#include "api/console_files.h"
#include "api/handlers.h"

#define BODY_BYTES_MAX MIB
#define SPAN_STEPS_MAX 200

#define ANYONE 0
#define MANAGER TAG_MANAGEMENT
#define POLICYMAKER TAG_POLICYMAKER
#define MONITOR TAG_MONITORING
#define ADMIN TAG_ADMINISTRATOR
#define OF(name) .kind = PB__CHANGE__WHAT_##name
#define LOCAL (ON_LOOP | UNSYNCED)

/* The first that matches is taken. */
static const struct route api_routes[] = {
    {"GET", "metrics", ANYONE, on_metrics, UNSYNCED},
    {"GET", "metrics/per-object", MONITOR, on_metrics_per_object, UNSYNCED | ANY_VHOST},
    {"GET", "metrics/detailed", MONITOR, on_metrics_detailed, UNSYNCED | ANY_VHOST},

    {"GET", "api/cluster", MANAGER, on_cluster, LOCAL},
    {"PUT", "api/cluster/leader", ADMIN, on_put_leader},
    {"DELETE", "api/cluster/nodes/*", ADMIN, on_remove_node},
    {"GET", "api/cluster/backup", ADMIN, on_backup},
    {"GET", "api/nodes", MONITOR, on_nodes, LOCAL},
    {"GET", "api/nodes/*", MONITOR, on_node, LOCAL},
    {"GET", "api/nodes/*/memory", MONITOR, on_node_memory, LOCAL},

    {"GET", "api/healthchecks/node", MANAGER, on_check_serving, LOCAL},
    {"GET", "api/healthchecks/node/*", MANAGER, on_check_member, LOCAL},
    {"GET", "api/health/checks/is-in-service", MANAGER, on_check_serving, LOCAL},
    {"GET", "api/health/checks/ready-to-serve-clients", MANAGER, on_check_serving, LOCAL},
    {"GET", "api/health/checks/virtual-hosts", MANAGER, on_check_serving, LOCAL},
    {"GET", "api/health/checks/alarms", MANAGER, on_check_alarms, LOCAL},
    {"GET", "api/health/checks/local-alarms", MANAGER, on_check_local_alarms, LOCAL},
    {"GET", "api/health/checks/node-is-quorum-critical", MANAGER, on_check_quorum, LOCAL},
    {"GET", "api/health/checks/reached-target-cluster-size", ANYONE, on_check_cluster_size, LOCAL},
    {"GET", "api/health/checks/port-listener/*", MANAGER, on_check_port, LOCAL},
    {"GET", "api/health/checks/protocol-listener/*", MANAGER, on_check_protocol, LOCAL},
    {"GET", "api/health/checks/certificate-expiration/*/*", MANAGER, on_check_certificates,
     UNSYNCED},
    {"GET", "api/aliveness-test/V", MANAGER, on_check_serving, LOCAL},

    {"GET", "api/version", ANYONE, on_version, UNSYNCED},
    {"GET", "api/overview", MANAGER, on_overview},
    {"GET", "api/whoami", MANAGER, on_whoami, ON_LOOP},
    {"GET", "api/cluster-name", MANAGER, on_cluster_name, ON_LOOP},
    {"PUT", "api/cluster-name", ADMIN, on_put_cluster_name},
    {"GET", "api/feature-flags", MANAGER, on_feature_flags, UNSYNCED},
    {"GET", "api/federation-links", MONITOR, on_empty_list, UNSYNCED},
    {"GET", "api/federation-links/V", MONITOR, on_empty_list, UNSYNCED | ANY_VHOST},
    {"GET", "api/shovels", MONITOR, on_empty_list, UNSYNCED},
    {"GET", "api/shovels/V", MONITOR, on_empty_list, UNSYNCED | ANY_VHOST},

    {"GET", "api/definitions", ADMIN, on_export},
    {"GET", "api/definitions/V", ADMIN, on_export},
    {"POST", "api/definitions", ADMIN, on_import, LARGE_BODY},
    {"POST", "api/definitions/V", ADMIN, on_import, LARGE_BODY},

    {"GET", "api/vhosts", MANAGER, on_list_definitions, ANY_VHOST, OF(VHOST)},
    {"GET", "api/vhosts/V", ADMIN, on_get_definition, OF(VHOST)},
    {"PUT", "api/vhosts/*", ADMIN, on_put_definition, OF(VHOST)},
    {"DELETE", "api/vhosts/*", ADMIN, on_delete_definition, OF(VHOST)},
    {"GET", "api/vhosts/V/permissions", ADMIN, on_list_definitions, OF(PERMISSION)},
    {"GET", "api/vhosts/V/topic-permissions", ADMIN, on_list_definitions, OF(TOPIC_PERMISSION)},
    {"GET", "api/vhosts/V/connections", MANAGER, on_connections},
    {"GET", "api/vhosts/V/channels", MANAGER, on_channels},
    {"GET", "api/vhost-limits", MANAGER, on_vhost_limits, ANY_VHOST},
    {"GET", "api/vhost-limits/V", MANAGER, on_vhost_limits, ANY_VHOST},
    {"PUT", "api/vhost-limits/V/*", ADMIN, on_put_definition, OF(VHOST_LIMIT)},
    {"DELETE", "api/vhost-limits/V/*", ADMIN, on_delete_definition, OF(VHOST_LIMIT)},

    {"GET", "api/users", ADMIN, on_list_definitions, OF(USER)},
    {"POST", "api/users/bulk-delete", ADMIN, on_delete_users},
    {"GET", "api/users/*", ADMIN, on_get_definition, OF(USER)},
    {"PUT", "api/users/*", ADMIN, on_put_user},
    {"PATCH", "api/users/*", ADMIN, on_patch_user},
    {"DELETE", "api/users/*", ADMIN, on_delete_definition, OF(USER)},
    {"GET", "api/users/*/permissions", ADMIN, on_list_definitions, OF(PERMISSION)},
    {"GET", "api/users/*/topic-permissions", ADMIN, on_list_definitions, OF(TOPIC_PERMISSION)},
    {"GET", "api/user-limits", MANAGER, on_user_limits},
    {"GET", "api/user-limits/*", MANAGER, on_user_limits},
    {"PUT", "api/user-limits/*/*", ADMIN, on_put_user_limit},
    {"DELETE", "api/user-limits/*/*", ADMIN, on_delete_user_limit},
    {"GET", "api/permissions", ADMIN, on_list_definitions, OF(PERMISSION)},
    {"GET", "api/permissions/V/*", ADMIN, on_get_definition, OF(PERMISSION)},
    {"PUT", "api/permissions/V/*", ADMIN, on_put_definition, OF(PERMISSION)},
    {"DELETE", "api/permissions/V/*", ADMIN, on_delete_definition, OF(PERMISSION)},
    {"GET", "api/topic-permissions", ADMIN, on_list_definitions, OF(TOPIC_PERMISSION)},
    {"GET", "api/topic-permissions/V/*", ADMIN, on_get_topic_permissions},
    {"PUT", "api/topic-permissions/V/*", ADMIN, on_put_definition, OF(TOPIC_PERMISSION)},
    {"DELETE", "api/topic-permissions/V/*", ADMIN, on_delete_topic_permissions},
    {"DELETE", "api/topic-permissions/V/*/*", ADMIN, on_delete_definition, OF(TOPIC_PERMISSION)},

    {"GET", "api/policies", MANAGER, on_list_definitions, OF(POLICY)},
    {"GET", "api/policies/V", MANAGER, on_list_definitions, OF(POLICY)},
    {"GET", "api/policies/V/*", POLICYMAKER, on_get_definition, OF(POLICY)},
    {"PUT", "api/policies/V/*", POLICYMAKER, on_put_definition, OF(POLICY)},
    {"DELETE", "api/policies/V/*", POLICYMAKER, on_delete_definition, OF(POLICY)},
    {"GET", "api/operator-policies", MANAGER, on_list_definitions, OF(OPERATOR_POLICY)},
    {"GET", "api/operator-policies/V", MANAGER, on_list_definitions, OF(OPERATOR_POLICY)},
    {"GET", "api/operator-policies/V/*", ADMIN, on_get_definition, OF(OPERATOR_POLICY)},
    {"PUT", "api/operator-policies/V/*", ADMIN, on_put_definition, OF(OPERATOR_POLICY)},
    {"DELETE", "api/operator-policies/V/*", ADMIN, on_delete_definition, OF(OPERATOR_POLICY)},

    {"GET", "api/global-parameters", POLICYMAKER, on_list_definitions, OF(PARAMETER)},
    {"GET", "api/global-parameters/*", POLICYMAKER, on_get_definition, OF(PARAMETER)},
    {"PUT", "api/global-parameters/*", POLICYMAKER, on_put_definition, OF(PARAMETER)},
    {"DELETE", "api/global-parameters/*", POLICYMAKER, on_delete_definition, OF(PARAMETER)},
    {"GET", "api/parameters", POLICYMAKER, on_parameters},
    {"GET", "api/parameters/*", POLICYMAKER, on_parameters},
    {"GET", "api/parameters/*/V", POLICYMAKER, on_parameters},
    {"PUT", "api/parameters/*/V/*", POLICYMAKER, on_put_parameter},

    {"GET", "api/queues", MANAGER, on_queues},
    {"GET", "api/queues/detailed", MANAGER, on_queues},
    {"GET", "api/queues/V", MANAGER, on_queues},
    {"GET", "api/queues/V/*", MANAGER, on_queue},
    {"PUT", "api/queues/V/*", MANAGER, on_put_queue},
    {"DELETE", "api/queues/V/*", MANAGER, on_delete_queue},
    {"DELETE", "api/queues/V/*/contents", MANAGER, on_purge_queue},
    {"GET", "api/queues/V/*/bindings", MANAGER, on_queue_bindings},
    {"POST", "api/queues/V/*/get", MANAGER, on_get},
    {"GET", "api/queues/V/*/messages", MANAGER, on_peek},
    {"POST", "api/queues/V/*/replay", MANAGER, on_replay},

    {"GET", "api/exchanges", MANAGER, on_exchanges},
    {"GET", "api/exchanges/V", MANAGER, on_exchanges},
    {"GET", "api/exchanges/V/X", MANAGER, on_exchange},
    {"PUT", "api/exchanges/V/X", MANAGER, on_put_exchange},
    {"DELETE", "api/exchanges/V/X", MANAGER, on_delete_exchange},
    {"GET", "api/exchanges/V/X/bindings/source", MANAGER, on_source_bindings},
    {"GET", "api/exchanges/V/X/bindings/destination", MANAGER, on_destination_bindings},
    {"POST", "api/exchanges/V/X/publish", MANAGER, on_publish, LARGE_BODY},
    {"POST", "api/exchanges/V/X/route", MANAGER, on_route},
    {"GET", "api/exchanges/V/X/delayed", MANAGER, on_delayed},
    {"POST", "api/exchanges/V/X/delayed/cancel", MANAGER, on_cancel_delayed},
    {"POST", "api/exchanges/V/X/delayed/release", MANAGER, on_release_delayed},

    {"GET", "api/bindings", MANAGER, on_bindings},
    {"GET", "api/bindings/V", MANAGER, on_bindings},
    {"GET", "api/bindings/V/e/X/q/*", MANAGER, on_bindings_between, OF(QUEUE)},
    {"GET", "api/bindings/V/e/X/e/X", MANAGER, on_bindings_between, OF(EXCHANGE)},
    {"POST", "api/bindings/V/e/X/q/*", MANAGER, on_bind, OF(QUEUE)},
    {"POST", "api/bindings/V/e/X/e/X", MANAGER, on_bind, OF(EXCHANGE)},
    {"GET", "api/bindings/V/e/X/q/*/*", MANAGER, on_binding, OF(QUEUE)},
    {"GET", "api/bindings/V/e/X/e/X/*", MANAGER, on_binding, OF(EXCHANGE)},
    {"DELETE", "api/bindings/V/e/X/q/*/*", MANAGER, on_unbind, OF(QUEUE)},
    {"DELETE", "api/bindings/V/e/X/e/X/*", MANAGER, on_unbind, OF(EXCHANGE)},

    {"GET", "api/connections", MANAGER, on_connections},
    {"GET", "api/connections/username/*", MANAGER, on_user_connections},
    {"DELETE", "api/connections/username/*", MANAGER, on_close_user_connections},
    {"GET", "api/connections/*", MANAGER, on_connection},
    {"DELETE", "api/connections/*", MANAGER, on_close_connection},
    {"GET", "api/connections/*/channels", MANAGER, on_connection_channels},
    {"GET", "api/channels", MANAGER, on_channels},
    {"GET", "api/channels/*", MANAGER, on_channel},
    {"GET", "api/consumers", MANAGER, on_consumers},
    {"GET", "api/consumers/V", MANAGER, on_consumers},
    {0},
};

static const struct route metrics_routes[] = {
    {"GET", "metrics", ANYONE, on_metrics, UNSYNCED},
    {"GET", "metrics/per-object", ANYONE, on_metrics_per_object, UNSYNCED},
    {"GET", "metrics/detailed", ANYONE, on_metrics_detailed, UNSYNCED},
    {0},
};

/* ---- Matching ---- */

static bool match_segment(struct call *call, struct bytes pattern, struct bytes segment) {
    if (bytes_equal(pattern, BYTES("V"))) {
        call->has_vhost = true;
        call->vhost = segment;
        return true;
    }
    bool is_exchange = bytes_equal(pattern, BYTES("X"));
    if (!is_exchange && !bytes_equal(pattern, BYTES("*"))) return bytes_equal(pattern, segment);
    bool is_default = is_exchange && bytes_equal(segment, BYTES("amq.default"));
    call->names[call->name_count++] = is_default ? BYTES("") : segment;
    return is_exchange || segment.size > 0;
}

static bool match_path(struct call *call, const char *path) {
    const struct request *request = call->request;
    call->has_vhost = false;
    call->name_count = 0;
    size_t count = 0;
    for (; *path != '\0'; path += *path == '/', count++) {
        struct bytes pattern = {(const uint8_t *)path, strcspn(path, "/")};
        if (count == request->segment_count ||
            !match_segment(call, pattern, request->segments[count]))
            return false;
        path += pattern.size;
    }
    return count == request->segment_count;
}

static bool find_route(struct call *call, const struct route *routes) {
    struct request *request = call->request;
    const char *allowed = NULL;
    for (call->route = routes; call->route->path != NULL; call->route++) {
        const char *method = call->route->method;
        if (!match_path(call, call->route->path)) continue;
        if (strcmp(method, request->method) == 0) return true;
        allowed = allowed != NULL ? request_printf(request, "%s, %s", allowed, method) : method;
    }
    if (allowed == NULL) return respond_not_found(request);
    respond_header(request, "Allow", allowed);
    respond(request, HTTP_WRONG_METHOD, NULL);
    return false;
}

/* ---- Serving ---- */

static bool read_span(struct request *request, struct span *span) {
    return request_query_number(request, "lengths_age", UINT32_MAX, &span->age_s) &&
           request_query_number(request, "lengths_incr", UINT32_MAX, &span->step_s) &&
           (span->step_s == 0 || span->age_s / span->step_s <= SPAN_STEPS_MAX ||
            respond_bad_request(request, "lengths_age may be at most %d times lengths_incr",
                                SPAN_STEPS_MAX));
}

static void authorize(void *call) {
    access_authorize(call);
}

/* A large body is only accepted from a user who is known to have the right to send it. */
static void admit(struct api *api, struct request *request, const struct route *routes) {
    struct call *call = request->owner = request_alloc(request, sizeof *call);
    *call = (struct call){.api = api, .request = request};
    if (!find_route(call, routes) || !access_check_origin(call)) return;
    if (call->route->needs != ANYONE && !access_log_in(call)) return;
    request->is_logged_in = call->route->needs != ANYONE;
    if (!read_span(request, &call->lengths)) return;
    bool may_be_stale =
        strcmp(request->method, "GET") == 0 && request_query_is_true(request, "stale");
    if (!(call->route->flags & UNSYNCED) && !may_be_stale) access_catch_up(call);
    request->body_bytes_max = request->is_logged_in ? BODY_BYTES_MAX : SMALL_BODY_BYTES_MAX;
    if (call->route->flags & LARGE_BODY) {
        request->body_bytes_max = ADMIN_BODY_BYTES_MAX;
        bridge_call(api->bridge, authorize, call);
    }
}

static void admit_to_api(void *api, struct request *request) {
    if (!respond_console_file(request)) admit(api, request, api_routes);
}

static void admit_to_metrics(void *api, struct request *request) {
    admit(api, request, metrics_routes);
}

static void enter(void *context) {
    struct call *call = context;
    call->lengths.end_ms = io_now_ms(call->api->io);
    call->lengths.end_wall_ms = io_wall_ms(call->api->io);
    if (access_authorize(call) && (call->route->flags & ON_LOOP)) call->route->handle(call);
}

static void handle(void *context, struct request *request) {
    struct api *api = context;
    struct call *call = request->owner;
    bridge_call(api->bridge, enter, call);
    if (request->response.status == 0) call->route->handle(call);
}

struct server_handlers routes_of_api(struct api *api) {
    return (struct server_handlers){admit_to_api, handle, api};
}

struct server_handlers routes_of_metrics(struct api *api) {
    return (struct server_handlers){admit_to_metrics, handle, api};
}
