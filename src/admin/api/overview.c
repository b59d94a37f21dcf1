/* What the API says of the broker as a whole, and the statistics that other objects share. */
#include "api/commands.h"
#include "api/handlers.h"
#include "api/listing.h"

#define DELIVERIES                                                                                 \
    (METER_BIT(COUNT_DELIVER) | METER_BIT(COUNT_DELIVER_NO_ACK) | METER_BIT(COUNT_GET) |           \
     METER_BIT(COUNT_GET_NO_ACK))

/* The last three belong to publishers, so a queue has none of them. */
static const struct meter_field message_fields[] = {
    {METER_FIELD("publish", METER_BIT(COUNT_PUBLISH))},
    {METER_FIELD("deliver", METER_BIT(COUNT_DELIVER))},
    {METER_FIELD("deliver_no_ack", METER_BIT(COUNT_DELIVER_NO_ACK))},
    {METER_FIELD("get", METER_BIT(COUNT_GET))},
    {METER_FIELD("get_no_ack", METER_BIT(COUNT_GET_NO_ACK))},
    {METER_FIELD("get_empty", METER_BIT(COUNT_GET_EMPTY))},
    {METER_FIELD("deliver_get", DELIVERIES)},
    {METER_FIELD("ack", METER_BIT(COUNT_ACK))},
    {METER_FIELD("redeliver", METER_BIT(COUNT_REDELIVER))},
    {METER_FIELD("confirm", METER_BIT(COUNT_CONFIRM))},
    {METER_FIELD("return_unroutable", METER_BIT(COUNT_RETURN))},
    {METER_FIELD("drop_unroutable", METER_BIT(METER_UNROUTABLE))},
};

static const struct meter_field depth_fields[] = {
    {METER_FIELD("messages", METER_BIT(METER_READY) | METER_BIT(METER_UNACKED))},
    {METER_FIELD("messages_ready", METER_BIT(METER_READY))},
    {METER_FIELD("messages_unacknowledged", METER_BIT(METER_UNACKED))},
};

static const struct meter_field churn_fields[] = {
    {METER_FIELD("connection_created", METER_BIT(0))},
    {METER_FIELD("connection_closed", METER_BIT(1))},
    {METER_FIELD("channel_created", METER_BIT(2))},
    {METER_FIELD("channel_closed", METER_BIT(3))},
    {METER_FIELD("queue_declared", METER_BIT(4))},
    {METER_FIELD("queue_created", METER_BIT(5))},
    {METER_FIELD("queue_deleted", METER_BIT(6))},
};

json_t *json_message_stats(const struct call *call, const struct meter *meter, bool of_queue) {
    return rates_put(call->api->rates, json_object(), meter, message_fields,
                     COUNT_OF(message_fields) - (of_queue ? 3 : 0));
}

void put_depths(const struct call *call, json_t *object, const struct meter *meter) {
    rates_put(call->api->rates, object, meter, depth_fields, COUNT_OF(depth_fields));
    for (size_t i = 0; i < COUNT_OF(depth_fields); i++)
        rates_put_samples(call->api->rates, object, meter, &depth_fields[i], call->lengths);
}

bool message_stat(const struct call *call, const struct meter *meter, const char *path,
                  double *number) {
    static const char prefix[] = "message_stats.";
    const struct rates *rates = call->api->rates;
    if (strncmp(path, prefix, sizeof prefix - 1) != 0)
        return rates_read(rates, meter, depth_fields, COUNT_OF(depth_fields), path, number);
    return rates_read(rates, meter, message_fields, COUNT_OF(message_fields),
                      path + sizeof prefix - 1, number);
}

json_t *json_drops(const struct message_counters *counters, bool with_zeros) {
    json_t *drops = json_object();
    for (enum message_counter reason = COUNT_DROP_FIRST; reason < MESSAGE_COUNTERS; reason++)
        if (with_zeros || counters->of[reason] > 0)
            json_put(drops, drop_reason_name(reason), json_count(counters->of[reason]));
    return drops;
}

json_t *json_cluster_name(const struct call *call) {
    struct definition_key key = {PB__CHANGE__WHAT_PARAMETER, .name = BYTES("cluster_name")};
    const Pb__Change *parameter = broker_definition(call_broker(call), key);
    json_t *json = parameter != NULL ? change_to_json(parameter) : NULL;
    struct bytes name = json_bytes(json_object_get(json, "value"));
    json_t *text = json_text(name.size > 0 ? name : BYTES("warren"));
    json_decref(json);
    return text;
}

static json_t *json_exchange_types(void) {
    json_t *types = json_array();
    for (const char *const *name = exchange_types; *name != NULL; name++)
        json_array_append_new(
            types, json_pack("{ss ss sb}", "name", *name, "description", *name, "enabled", true));
    return types;
}

/* Sums what two sets of statistics both hold. Takes the second. */
static void add_numbers(json_t *sum, json_t *more) {
    const char *key;
    json_t *value;
    json_object_foreach(more, key, value) {
        json_t *total = json_object_get(sum, key);
        if (strcmp(key, "timestamp") == 0) continue;
        if (json_is_object(total)) add_numbers(total, json_incref(value));
        for (size_t i = 0; i < json_array_size(total); i++)
            add_numbers(json_array_get(total, i), json_incref(json_array_get(value, i)));
        json_integer_set(total, json_integer_value(total) + json_integer_value(value));
        json_real_set(total, json_real_value(total) + json_real_value(value));
    }
    json_decref(more);
}

static json_t *json_totals(const struct call *call, const struct totals_view *totals,
                           const struct meter *meter) {
    json_t *depths = json_object();
    put_depths(call, depths, meter);
    json_put(depths, "messages_delayed", json_count(totals->messages_delayed));
    return json_pack("{so so so s{so so so so so}}", "message_stats",
                     json_message_stats(call, meter, false), "queue_totals", depths, "drops",
                     json_drops(&totals->counters, true), "object_totals", "connections",
                     json_count(totals->connections), "channels", json_count(totals->channels),
                     "queues", json_count(totals->queues), "exchanges",
                     json_count(totals->exchanges), "consumers", json_count(totals->consumers));
}

static void add_vhost(void *context, const struct item *item) {
    struct call *call = context;
    struct totals_view totals;
    if (!broker_view_vhost(call_broker(call), item->key.vhost, &totals)) return;
    struct meter meter = meter_of_vhost(item->key.vhost, &totals);
    add_numbers(call->request->response.json, json_totals(call, &totals, &meter));
}

/* RabbitMQ's name for the listeners that speak HTTP. */
static json_t *json_contexts(const json_t *listeners) {
    json_t *contexts = json_array();
    for (size_t i = 0; i < json_array_size(listeners); i++) {
        const json_t *listener = json_array_get(listeners, i);
        if (!bytes_start_with(json_bytes(json_object_get(listener, "protocol")), BYTES("http")))
            continue;
        json_t *port = json_sprintf("%lld", json_integer_value(json_object_get(listener, "port")));
        json_array_append_new(contexts, json_pack("{sO ss ss so s[]}", "node",
                                                  json_object_get(listener, "node"), "description",
                                                  "Warren", "path", "/", "port", port, "ssl_opts"));
    }
    return contexts;
}

static void start_overview(void *context) {
    struct call *call = context;
    struct cluster_view cluster = broker_view_cluster(call_broker(call));
    struct meter meter = meter_of_cluster(&cluster), churn = meter_of_churn(&cluster.churn);
    json_t *json = json_pack(
        "{ss ss ss ss ss ss ss ss sb sb si s{} s{}}", "product_name", "Warren", "product_version",
        WARREN_VERSION, "rabbitmq_version", COMPATIBLE_VERSION, "management_version",
        COMPATIBLE_VERSION, "erlang_version", "none", "erlang_full_version", "none", "rates_mode",
        "basic", "default_queue_type", "classic", "disable_stats", false, "enable_queue_totals",
        false, "statistics_db_event_queue", 0, "cluster_tags", "node_tags");
    json_put(json, "cluster_name", json_cluster_name(call));
    json_put(json, "node", json_node_name(call->api->node_id));
    json_put(json, "exchange_types", json_exchange_types());
    json_put(json, "listeners", json_listeners(call));
    json_put(json, "contexts", json_contexts(json_object_get(json, "listeners")));
    json_put(
        json, "churn_rates",
        rates_put(call->api->rates, json_object(), &churn, churn_fields, COUNT_OF(churn_fields)));
    json_object_update_new(json, call->tags & TAG_MONITORING
                                     ? json_totals(call, &cluster.totals, &meter)
                                     : json_totals(call, &(struct totals_view){0},
                                                   &(struct meter){.key = UINT64_MAX}));
    respond(call->request, HTTP_OK, json);
}

/* Without the monitoring tag, a user sees the sum over its own vhosts, which may be thousands. */
void on_overview(struct call *call) {
    bridge_call(call->api->bridge, start_overview, call);
    if (!(call->tags & TAG_MONITORING))
        listing_visit(definition_listing(call, PB__CHANGE__WHAT_VHOST), add_vhost, call);
}

void on_version(struct call *call) {
    respond(call->request, HTTP_OK, json_string(COMPATIBLE_VERSION));
}

void on_whoami(struct call *call) {
    struct definition_key key = {PB__CHANGE__WHAT_USER, .name = call->user};
    json_t *user = change_to_json(broker_definition(call_broker(call), key));
    respond(call->request, HTTP_OK,
            json_pack("{so sO sb}", "name", json_text(call->user), "tags",
                      json_object_get(user, "tags"), "is_internal_user", true));
    json_decref(user);
}

void on_cluster_name(struct call *call) {
    respond(call->request, HTTP_OK, json_pack("{so}", "name", json_cluster_name(call)));
}

void on_put_cluster_name(struct call *call) {
    json_t *body = request_json(call->request);
    if (body == NULL) return;
    if (!json_is_string(json_object_get(body, "name"))) {
        respond_bad_request(call->request, "\"name\" must be a string");
        return;
    }
    json_object_set(body, "value", json_object_get(body, "name"));
    json_put(body, "name", json_string("cluster_name"));
    struct changes *changes = manage_begin(call);
    changes_put(changes, PB__CHANGE__WHAT_PARAMETER, body);
    struct manage_outcome outcome;
    if (manage_commit(call, changes, &outcome)) respond(call->request, HTTP_NO_CONTENT, NULL);
}

/* Libraries ask for these to learn that the broker is recent. NServiceBus will not start without
 * stream_queue, though it declares no stream. */
void on_feature_flags(struct call *call) {
    static const char *const names[] = {"implicit_default_bindings", "quorum_queue", "stream_queue",
                                        "virtual_host_metadata"};
    json_t *flags = json_array();
    for (size_t i = 0; i < COUNT_OF(names); i++)
        json_array_append_new(flags, json_pack("{ss ss ss ss ss ss}", "name", names[i], "desc",
                                               "Reported for compatibility", "doc_url", "", "state",
                                               "enabled", "stability", "required", "provided_by",
                                               "warren"));
    respond(call->request, HTTP_OK, flags);
}

void on_empty_list(struct call *call) {
    respond(call->request, HTTP_OK, json_array());
}
