/* The commands for queues, exchanges, bindings and connections. */
#include "remote/plan.h"
#include "remote/remote.h"

#include <curl/curl.h>
#include <stdio.h>

#define BINDINGS_PATH "bindings/{vhost:/}/e/{1}/{to-exchange?e:q}/{2}"

static const struct column queue_columns[] = {
    {"VHOST", "vhost"},
    {"NAME", "name"},
    {"READY", "messages_ready", AS_NUMBER},
    {"UNACKED", "messages_unacknowledged", AS_NUMBER},
    {"CONSUMERS", "consumers", AS_NUMBER},
    {"OLDEST", "oldest_message_age_ms", AS_DURATION},
    {"IN/S", "message_stats.publish_details.rate", AS_NUMBER},
    {"OUT/S", "message_stats.deliver_get_details.rate", AS_NUMBER},
    {"POLICY", "policy"},
    {0},
};

static const struct column queue_record[] = {
    {"Queue", "name"},
    {"Virtual host", "vhost"},
    {"Ready", "messages_ready", AS_NUMBER},
    {"Unacked", "messages_unacknowledged", AS_NUMBER},
    {"Size", "message_bytes", AS_SIZE},
    {"Oldest", "oldest_message_age_ms", AS_DURATION},
    {"Consumers", "consumers", AS_NUMBER},
    {"Exclusive", "exclusive"},
    {"Auto-delete", "auto_delete"},
    {"Arguments", "arguments"},
    {"Policy", "policy"},
    {"Operator policy", "operator_policy"},
    {"From policies", "effective_policy_definition"},
    {"Dropped", "drops"},
    {"Warnings", "warnings"},
    {0},
};

static const struct column exchange_columns[] = {
    {"VHOST", "vhost"},
    {"NAME", "name"},
    {"TYPE", "type"},
    {"DELAYED", "messages_delayed", AS_NUMBER},
    {"POLICY", "policy"},
    {"ARGUMENTS", "arguments"},
    {0},
};

static const struct column binding_columns[] = {
    {"VHOST", "vhost"},
    {"EXCHANGE", "source"},
    {"KEY", "routing_key"},
    {"TO", "destination_type"},
    {"NAME", "destination"},
    {"ARGUMENTS", "arguments"},
    {0},
};

static const struct column connection_columns[] = {
    {"NAME", "name"},
    {"NODE", "node"},
    {"USER", "user"},
    {"VHOST", "vhost"},
    {"STATE", "state"},
    {"CHANNELS", "channels", AS_NUMBER},
    {"TLS", "ssl"},
    {"CLIENT", "client_properties.product"},
    {"LABEL", "client_properties.connection_name"},
    {0},
};

static json_t *arguments_of(const struct invocation *invocation) {
    const struct text_list *arguments = &invocation->settings.arguments;
    return pairs_to_json(arguments->items, arguments->count);
}

static json_t *queue_body(struct invocation *invocation, struct api *api) {
    (void)api;
    return body_checked(json_pack("{sbso}", "durable", true, "arguments", arguments_of(invocation)),
                        invocation);
}

static json_t *exchange_body(struct invocation *invocation, struct api *api) {
    (void)api;
    return body_checked(json_pack("{sssbso}", "type", invocation->settings.type, "durable", true,
                                  "arguments", arguments_of(invocation)),
                        invocation);
}

static json_t *binding_body(struct invocation *invocation, struct api *api) {
    (void)api;
    const char *key = invocation->operands[2] != NULL ? invocation->operands[2] : "";
    return body_checked(
        json_pack("{ssso}", "routing_key", key, "arguments", arguments_of(invocation)), invocation);
}

static const json_t *find_binding(const json_t *bindings, const json_t *wanted) {
    for (size_t i = 0; i < json_array_size(bindings); i++) {
        const json_t *binding = json_array_get(bindings, i);
        if (strcmp(field_text(binding, "routing_key"), field_text(wanted, "routing_key")) == 0 &&
            json_equal(json_object_get(binding, "arguments"), json_object_get(wanted, "arguments")))
            return binding;
    }
    return NULL;
}

static json_t *delete_binding(struct invocation *invocation, struct api *api,
                              const json_t *binding) {
    char *key = curl_easy_escape(NULL, field_text(binding, "properties_key"), 0), *path = NULL;
    ASSERT(asprintf(&path, BINDINGS_PATH "/%s", key) >= 0);
    json_t *answer = plan_send(invocation, api, (struct api_request){"DELETE", path});
    curl_free(key);
    free(path);
    return answer;
}

/* A binding's path holds a hash of its arguments, which only the server can work out. */
static json_t *unbind(struct invocation *invocation, struct api *api) {
    json_t *wanted = binding_body(invocation, api), *bindings = NULL, *answer = NULL;
    if (wanted != NULL)
        bindings = plan_send(invocation, api, (struct api_request){"GET", BINDINGS_PATH});
    const json_t *binding = find_binding(bindings, wanted);
    if (binding != NULL)
        answer = delete_binding(invocation, api, binding);
    else if (bindings != NULL)
        problem_set(&invocation->problem,
                    "no binding with that key and those arguments: see 'warren bindings'");
    json_decref(wanted);
    json_decref(bindings);
    return answer;
}

static const char missing_ends[] =
    "no exchange '{1}', or no {to-exchange?exchange:queue} '{2}', in virtual host '{vhost:/}'";

const struct command topology_commands[] = {
    {"queues list", NULL, "List queues, with their depths and rates.",
     PLAN("GET", "queues/{vhost}", "queues", .columns = queue_columns, .missing = missing_vhost),
     .flags = "vhost"},
    {"queues show", "QUEUE", "Show one queue's settings, drops and warnings.",
     PLAN("GET", "queues/{vhost:/}/{1}", .columns = queue_record, .missing = missing_queue),
     .flags = "vhost"},
    {"queues declare", "QUEUE", "Create a queue.",
     PLAN("PUT", "queues/{vhost:/}/{1}", .body = queue_body, .advise = plan_show_warnings,
          .done = "Declared queue '{1}'."),
     .flags = "vhost arg"},
    {"queues purge", "QUEUE", "Drop a queue's ready messages.",
     PLAN("DELETE", "queues/{vhost:/}/{1}/contents", .done = "Purged queue '{1}'.",
          .missing = missing_queue),
     .flags = "vhost"},
    {"queues delete", "QUEUE", "Delete a queue and its messages.",
     PLAN("DELETE", "queues/{vhost:/}/{1}?if-empty={if-empty}&if-unused={if-unused}",
          .done = "Deleted queue '{1}'.", .missing = missing_queue),
     .flags = "vhost if-empty if-unused"},

    {"exchanges list", NULL, "List exchanges.",
     PLAN("GET", "exchanges/{vhost}", "exchanges", .columns = exchange_columns,
          .missing = missing_vhost),
     .flags = "vhost"},
    {"exchanges declare", "EXCHANGE", "Create an exchange.",
     PLAN("PUT", "exchanges/{vhost:/}/{1}", .body = exchange_body, .advise = plan_show_warnings,
          .done = "Declared {type} exchange '{1}'."),
     .flags = "vhost type arg"},
    {"exchanges delete", "EXCHANGE", "Delete an exchange and its bindings.",
     PLAN("DELETE", "exchanges/{vhost:/}/{1}?if-unused={if-unused}",
          .done = "Deleted exchange '{1}'.", .missing = missing_exchange),
     .flags = "vhost if-unused"},

    {"bindings list", NULL, "List bindings.",
     PLAN("GET", "bindings/{vhost}", "bindings", .columns = binding_columns,
          .missing = missing_vhost),
     .flags = "vhost"},
    {"bindings add", "EXCHANGE DESTINATION [KEY]", "Bind a queue, or an exchange, to an exchange.",
     PLAN("POST", BINDINGS_PATH, .body = binding_body, .done = "Bound '{2}' to '{1}'.",
          .missing = missing_ends),
     .flags = "vhost arg to-exchange"},
    {"bindings delete", "EXCHANGE DESTINATION [KEY]", "Delete a binding.",
     PLAN(.ask = unbind, .done = "Unbound '{2}' from '{1}'.", .missing = missing_ends),
     .flags = "vhost arg to-exchange"},

    {"connections list", NULL, "List the clients of all nodes.",
     PLAN("GET", "vhosts/{vhost}/connections", "connections", .columns = connection_columns,
          .missing = missing_vhost),
     .flags = "vhost"},
    {"connections close", "NAME", "Close a client's connection.",
     PLAN("DELETE", "connections/{1}", .done = "Closed connection '{1}'.",
          .missing = "no connection '{1}': see 'warren connections'"),
     .flags = "reason"},
    {0},
};
