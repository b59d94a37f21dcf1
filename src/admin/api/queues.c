#include "api/commands.h"
#include "api/handlers.h"
#include "api/listing.h"
#include "api/rates.h"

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

void put_settings(const struct call *call, json_t *object, const struct settings_owner *owner) {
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
    json_put(object, "policy", json_policy_name(owner->policy));
    json_put(object, "effective_settings", settings);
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

/* ---- Reading ---- */

uint64_t queue_oldest_age_ms(const struct call *call, const struct queue_view *queue) {
    return queue->messages_ready > 0 ? call_age_ms(call, queue->oldest_enqueued_ms) : 0;
}

static void put_statistics(const struct listing *listing, json_t *json,
                           const struct queue_view *queue) {
    const struct call *call = listing->call;
    struct meter meter = meter_of_queue(queue);
    put_depths(call, json, &meter);
    json_put(json, "messages_retrying", json_count(queue->messages_retrying));
    json_put(json, "message_bytes", json_count(queue->bytes_ready + queue->bytes_unacked));
    json_put(json, "message_bytes_ready", json_count(queue->bytes_ready));
    json_put(json, "message_bytes_unacknowledged", json_count(queue->bytes_unacked));
    json_put(json, "consumers", json_count(queue->consumers));
    json_put(json, "consumer_utilisation", json_real(queue->has_idle_consumer));
    json_put(json, "oldest_message_age_ms",
             queue->messages_ready > 0 ? json_count(queue_oldest_age_ms(call, queue))
                                       : json_null());
    json_put(json, "drops", json_drops(queue->counters, false));
    bool is_used = queue->counters->of[COUNT_PUBLISH] + queue->counters->of[COUNT_GET_EMPTY] > 0;
    if (is_used || listing->is_detailed)
        json_put(json, "message_stats", json_message_stats(call, &meter, true));
}

static json_t *render_queue(const struct listing *listing, const struct item *item) {
    const struct queue_view *queue = &item->queue;
    if (listing->is_for_export && !queue_is_exported(queue)) return NULL;
    json_t *json = json_object();
    json_put(json, "name", json_text(queue->name));
    json_put(json, "vhost", json_text(queue->vhost));
    json_put(json, "durable", json_boolean(queue->durable));
    json_put(json, "auto_delete", json_boolean(queue->auto_delete));
    json_put(json, "arguments", json_of_table(queue->arguments));
    if (listing->is_for_export) return json;
    json_put(json, "exclusive", json_boolean(queue->owner_connection != 0));
    json_put(json, "type", json_string_nocheck(queue->is_quorum ? "quorum" : "classic"));
    json_put(json, "state", json_string_nocheck("running"));
    json_put(json, "node", json_node_name(listing->call->api->node_id));
    put_settings(listing->call, json,
                 &(struct settings_owner){queue->vhost, queue->name, queue->arguments,
                                          queue->policy, queue->operator_policy});
    json_put(json, "operator_policy", json_policy_name(queue->operator_policy));
    json_put(json, "effective_policy_definition", json_merged_policies(queue));
    json_put(json, "delivery_limit",
             queue->delivery_limit < 0 ? json_string_nocheck("unlimited")
                                       : json_integer(queue->delivery_limit));
    if (listing->is_detailed) {
        json_put(json, "exclusive_consumer_tag", json_text_or_null(queue->exclusive_consumer_tag));
        json_put(json, "single_active_consumer_tag", json_text_or_null(queue->active_consumer_tag));
    }
    if (!listing->has_no_stats) put_statistics(listing, json, queue);
    return json;
}

bool queue_is_exported(const struct queue_view *queue) {
    return queue->owner_connection == 0 && !bytes_start_with(queue->name, BYTES("amq."));
}

static bool name_item(struct item *item) {
    item->key = (struct item_key){item->queue.vhost, item->queue.name, .id = item->queue.id};
    item->label = item->queue.name;
    return true;
}

static bool next_queue(const struct listing *listing, struct bytes vhost,
                       const struct item_key *after, struct item *item) {
    return broker_next_queue(call_broker(listing->call), vhost, after ? &after->name : NULL,
                             &item->queue) &&
           name_item(item);
}

static bool find_queue(const struct listing *listing, const struct item_key *key,
                       struct item *item) {
    return broker_view_queue(call_broker(listing->call), key->vhost, key->name, &item->queue) &&
           name_item(item);
}

static bool queue_number(const struct listing *listing, const struct item *item, const char *field,
                         double *number) {
    const struct queue_view *queue = &item->queue;
    if (strcmp(field, "consumers") == 0) {
        *number = queue->consumers;
    } else if (strcmp(field, "message_bytes") == 0) {
        *number = (double)(queue->bytes_ready + queue->bytes_unacked);
    } else if (strcmp(field, "oldest_message_age_ms") == 0) {
        *number = (double)queue_oldest_age_ms(listing->call, queue);
    } else {
        struct meter meter = meter_of_queue(queue);
        return message_stat(listing->call, &meter, field, number);
    }
    return true;
}

static uint64_t count_queues(const struct totals_view *totals) {
    return totals->queues;
}

struct listing queue_listing(struct call *call) {
    bool has_no_stats = request_query_is_true(call->request, "disable_stats") &&
                        !request_query_is_true(call->request, "enable_queue_totals");
    return (struct listing){call,         true,         next_queue,   find_queue,
                            render_queue, queue_number, count_queues, .has_no_stats = has_no_stats};
}

void on_queues(struct call *call) {
    listing_respond(queue_listing(call));
}

void on_queue(struct call *call) {
    uint64_t id;
    struct item_key key = {call->vhost, call->names[0]};
    json_t *queue = listing_render(queue_listing(call), key, &id);
    if (queue != NULL)
        json_put(queue, "consumer_details", listing_to_array(consumer_listing(call, id)));
    respond_item(call, queue);
}

/* ---- Writing ---- */

void on_put_queue(struct call *call) {
    json_t *body = named_body(call, PB__CHANGE__WHAT_QUEUE);
    if (body == NULL) return;
    struct changes *changes = manage_begin(call);
    changes_put(changes, PB__CHANGE__WHAT_QUEUE, body);
    if (!manage_check(call, changes)) return;
    const Pb__QueueDefinition *queue = changes->items[0]->queue;
    Pb__QueueDeclare declare = PB__QUEUE_DECLARE__INIT;
    declare.name = queue->name;
    declare.durable = queue->durable;
    declare.auto_delete = queue->auto_delete;
    declare.arguments = queue->arguments;
    bool existed = destination_exists(call, call->names[0], false);
    if (session_run(call, PB__COMMAND__ACTION_QUEUE_DECLARE, &declare))
        respond(call->request, existed ? HTTP_NO_CONTENT : HTTP_CREATED, NULL);
}

void on_delete_queue(struct call *call) {
    Pb__QueueDelete deletion = PB__QUEUE_DELETE__INIT;
    deletion.name = field_of_bytes(call->names[0]);
    deletion.if_empty = request_query_is_true(call->request, "if-empty");
    deletion.if_unused = request_query_is_true(call->request, "if-unused");
    if (require_destination(call, false) &&
        session_run(call, PB__COMMAND__ACTION_QUEUE_DELETE, &deletion))
        respond(call->request, HTTP_NO_CONTENT, NULL);
}

void on_purge_queue(struct call *call) {
    Pb__QueuePurge purge = PB__QUEUE_PURGE__INIT;
    purge.name = field_of_bytes(call->names[0]);
    if (require_destination(call, false) &&
        session_run(call, PB__COMMAND__ACTION_QUEUE_PURGE, &purge))
        respond(call->request, HTTP_NO_CONTENT, NULL);
}
