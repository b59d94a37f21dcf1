#include "api/queue_fields.h"

#include "api/handlers.h"
#include "definitions/changes.h"

/* ---- Settings, which exchanges have too ---- */

static json_t *json_policy_name(const Pb__Policy *policy) {
    return policy != NULL ? json_text(bytes_of_field(policy->name)) : json_null();
}

static json_t *json_warnings(struct bytes arguments, bool of_exchange) {
    json_t *warnings = json_array();
    struct reader fields = reader_of(arguments);
    for (struct amqp_field field; amqp_table_next(&fields, &field);) {
        const char *meant = broker_argument_hint(field.name, of_exchange);
        if (meant != NULL)
            changes_say(warnings, NULL, MISSPELT_ARGUMENT, BYTES_PRINTED(field.name), meant);
    }
    return warnings;
}

static json_t *json_settings(const struct call *call, const struct settings_owner *owner) {
    static const char *const sources[] = {"default", "argument", "policy", "operator_policy"};
    struct setting_view views[SETTING_VIEWS_MAX];
    size_t count = broker_view_settings(call_broker(call), owner->vhost, owner->name,
                                        owner->is_exchange, views);
    json_t *settings = json_object();
    for (const struct setting_view *view = views; view < views + count; view++) {
        json_t *setting = json_pack("{so ss}", "value", json_of_value(view->value), "source",
                                    sources[view->source]);
        if (view->source >= FROM_POLICY)
            json_put(setting, "policy",
                     json_policy_name(view->source == FROM_POLICY ? owner->policy
                                                                  : owner->operator_policy));
        json_put(settings, view->name, setting);
    }
    return settings;
}

void put_settings(const struct call *call, json_t *object, const struct settings_owner *owner) {
    json_put(object, "policy", json_policy_name(owner->policy));
    json_put(object, "effective_settings", json_settings(call, owner));
    json_put(object, "warnings", json_warnings(owner->arguments, owner->is_exchange));
}

/* Of two limits, the lower holds, and a negative one is none. */
static json_t *json_merged_policies(const struct queue_view *queue) {
    json_t *merged = queue->policy != NULL
                         ? json_of_table(bytes_of_field(queue->policy->definition))
                         : json_object();
    if (queue->operator_policy == NULL) return merged;
    json_t *imposed = json_of_table(bytes_of_field(queue->operator_policy->definition)), *value;
    const char *key;
    json_object_foreach(imposed, key, value) {
        json_t *own = json_object_get(merged, key);
        if (!json_is_integer(own) || !json_is_integer(value) ||
            (uint64_t)json_integer_value(value) < (uint64_t)json_integer_value(own))
            json_object_set(merged, key, value);
    }
    json_decref(imposed);
    return merged;
}

/* ---- Fields ---- */

/* An export stops before FIELD_EXCLUSIVE, and the statistics start at FIELD_MESSAGES_RETRYING. */
enum field {
    FIELD_NAME,
    FIELD_VHOST,
    FIELD_DURABLE,
    FIELD_AUTO_DELETE,
    FIELD_ARGUMENTS,
    FIELD_EXCLUSIVE,
    FIELD_TYPE,
    FIELD_STATE,
    FIELD_NODE,
    FIELD_POLICY,
    FIELD_OPERATOR_POLICY,
    FIELD_EFFECTIVE_POLICY_DEFINITION,
    FIELD_EFFECTIVE_SETTINGS,
    FIELD_WARNINGS,
    FIELD_DELIVERY_LIMIT,
    FIELD_MESSAGES_RETRYING,
    FIELD_MESSAGE_BYTES,
    FIELD_MESSAGE_BYTES_READY,
    FIELD_MESSAGE_BYTES_UNACKNOWLEDGED,
    FIELD_CONSUMERS,
    FIELD_CONSUMER_UTILISATION,
    FIELD_OLDEST_MESSAGE_AGE_MS,
    FIELD_DROPS,
    FIELDS
};

static const char *const field_names[FIELDS + 1] = {"name",
                                                    "vhost",
                                                    "durable",
                                                    "auto_delete",
                                                    "arguments",
                                                    "exclusive",
                                                    "type",
                                                    "state",
                                                    "node",
                                                    "policy",
                                                    "operator_policy",
                                                    "effective_policy_definition",
                                                    "effective_settings",
                                                    "warnings",
                                                    "delivery_limit",
                                                    "messages_retrying",
                                                    "message_bytes",
                                                    "message_bytes_ready",
                                                    "message_bytes_unacknowledged",
                                                    "consumers",
                                                    "consumer_utilisation",
                                                    "oldest_message_age_ms",
                                                    "drops"};

uint64_t queue_oldest_age_ms(const struct call *call, const struct queue_view *queue) {
    return queue->messages_ready > 0 ? call_age_ms(call, queue->oldest_enqueued_ms) : 0;
}

static json_t *json_field(const struct call *call, const struct queue_view *queue,
                          enum field field) {
    switch (field) {
    case FIELD_NAME: return json_text(queue->name);
    case FIELD_VHOST: return json_text(queue->vhost);
    case FIELD_DURABLE: return json_boolean(queue->durable);
    case FIELD_AUTO_DELETE: return json_boolean(queue->auto_delete);
    case FIELD_ARGUMENTS: return json_of_table(queue->arguments);
    case FIELD_EXCLUSIVE: return json_boolean(queue->owner_connection != 0);
    case FIELD_TYPE: return json_string_nocheck(queue->is_quorum ? "quorum" : "classic");
    case FIELD_STATE: return json_string_nocheck("running");
    case FIELD_NODE: return json_node_name(call->api->node_id);
    case FIELD_POLICY: return json_policy_name(queue->policy);
    case FIELD_OPERATOR_POLICY: return json_policy_name(queue->operator_policy);
    case FIELD_EFFECTIVE_POLICY_DEFINITION: return json_merged_policies(queue);
    case FIELD_EFFECTIVE_SETTINGS:
        return json_settings(call,
                             &(struct settings_owner){queue->vhost, queue->name, queue->arguments,
                                                      queue->policy, queue->operator_policy});
    case FIELD_WARNINGS: return json_warnings(queue->arguments, false);
    case FIELD_DELIVERY_LIMIT:
        return queue->delivery_limit < 0 ? json_string_nocheck("unlimited")
                                         : json_integer(queue->delivery_limit);
    case FIELD_MESSAGES_RETRYING: return json_count(queue->messages_retrying);
    case FIELD_MESSAGE_BYTES: return json_count(queue->bytes_ready + queue->bytes_unacked);
    case FIELD_MESSAGE_BYTES_READY: return json_count(queue->bytes_ready);
    case FIELD_MESSAGE_BYTES_UNACKNOWLEDGED: return json_count(queue->bytes_unacked);
    case FIELD_CONSUMERS: return json_count(queue->consumers);
    case FIELD_CONSUMER_UTILISATION: return json_real(queue->has_idle_consumer);
    case FIELD_OLDEST_MESSAGE_AGE_MS:
        return queue->messages_ready > 0 ? json_count(queue_oldest_age_ms(call, queue))
                                         : json_null();
    case FIELD_DROPS: return json_drops(queue->counters, false);
    case FIELDS: break;
    }
    return NULL;
}

static void put_counts(const struct listing *listing, json_t *json,
                       const struct queue_view *queue) {
    struct meter meter = meter_of_queue(queue);
    put_depths(listing->call, json, &meter);
    bool is_used = queue->counters->of[COUNT_PUBLISH] + queue->counters->of[COUNT_GET_EMPTY] > 0;
    if (is_used || listing->is_detailed)
        json_put(json, "message_stats", json_message_stats(listing->call, &meter, true));
}

json_t *render_queue(const struct listing *listing, const struct item *item) {
    const struct queue_view *queue = &item->queue;
    if (listing->is_for_export && !queue_is_exported(queue)) return NULL;
    enum field end = listing->has_no_stats ? FIELD_MESSAGES_RETRYING : FIELDS;
    if (listing->is_for_export) end = FIELD_EXCLUSIVE;
    json_t *json = json_object();
    for (enum field field = FIELD_NAME; field < end; field++)
        json_put(json, field_names[field], json_field(listing->call, queue, field));
    if (end == FIELDS) put_counts(listing, json, queue);
    if (listing->is_detailed) {
        json_put(json, "exclusive_consumer_tag", json_text_or_null(queue->exclusive_consumer_tag));
        json_put(json, "single_active_consumer_tag", json_text_or_null(queue->active_consumer_tag));
    }
    return json;
}

/* The name that a path starts with, or the NULL that ends the names. */
static const char *const *find_name(const char *path) {
    struct bytes first = {(const uint8_t *)path, strcspn(path, ".")};
    const char *const *name = field_names;
    while (*name != NULL && !bytes_equal(first, bytes_of_text(*name))) name++;
    return name;
}

void read_queue_sort_value(const struct listing *listing, const struct item *item,
                           struct sort_order *order, struct sort_value *value) {
    if (order->field == NULL) order->field = (const void *)find_name(order->path);
    const char *const *name = (const char *const *)order->field;
    enum field field = (enum field)(name - field_names);
    if (field == FIELDS) {
        struct meter meter = meter_of_queue(&item->queue);
        message_stat(listing->call, &meter, order->path, &value->number);
    } else if (field != FIELD_NODE && field != FIELD_STATE) { /* All queues agree in these. */
        const char *rest = order->path + strlen(*name);
        *value = sort_value_at(listing, json_field(listing->call, &item->queue, field),
                               rest + (*rest == '.'));
    }
}
