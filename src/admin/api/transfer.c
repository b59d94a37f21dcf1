/* Definitions, exported and imported. */
#include "api/commands.h"
#include "api/handlers.h"
#include "api/listing.h"
#include "warren/password.h"

#define EXPORT_PARTS_MAX 11

/* ---- Export ---- */

static const char about_passwords[] =
    "RabbitMQ imports users whose hashing_algorithm is " PASSWORD_ALGORITHM ", but they cannot log "
    "in there until you run 'rabbitmqctl change_password USER' for each.";

struct export {
    struct call *call;
    struct {
        const char *key; /* NULL if it goes on with the section before. */
        struct listing listing;
        struct rows *rows;
    } parts[EXPORT_PARTS_MAX];
    size_t part_count, next_part;
    json_t *heading;
    bool needs_comma;
};

static void add_part(struct export *export, const char *key, struct listing listing) {
    listing.is_for_export = true;
    export->parts[export->part_count].key = key;
    export->parts[export->part_count++].listing = listing;
}

static void write_heading(void *context) {
    struct export *export = context;
    struct call *call = export->call;
    export->heading =
        json_pack("{ss ss ss ss ss so}", "rabbit_version", COMPATIBLE_VERSION, "rabbitmq_version",
                  COMPATIBLE_VERSION, "product_name", "Warren", "product_version", WARREN_VERSION,
                  "rabbitmq_definition_format", call->has_vhost ? "single_virtual_host" : "cluster",
                  call->has_vhost ? "original_vhost_name" : "original_cluster_name",
                  call->has_vhost ? json_text(call->vhost) : json_cluster_name(call));
    if (!call->has_vhost) json_put(export->heading, "explanation", json_string(about_passwords));
}

static void open_part(struct export *export, struct buffer *to) {
    const char *key = export->parts[export->next_part].key;
    if (key == NULL) return;
    buffer_printf(to, "%s,\n\"%s\":[", export->next_part > 0 ? "]" : "", key);
    export->needs_comma = false;
}

/* An item on each line, so that two exports can be compared with diff. */
static enum stream_state produce(void *context, struct buffer *to) {
    struct export *export = context;
    if (export->heading != NULL) {
        json_write(to, export->heading);
        to->size--; /* The object goes on. */
        export->heading = NULL;
        open_part(export, to);
    }
    json_t *items = rows_next(export->parts[export->next_part].rows);
    if (items == NULL && ++export->next_part == export->part_count) {
        buffer_add(to, BYTES("]}\n"));
        return STREAM_END;
    }
    if (items == NULL) open_part(export, to);
    for (size_t i = 0; i < json_array_size(items); i++) {
        if (export->call->has_vhost) json_object_del(json_array_get(items, i), "vhost");
        buffer_add(to, export->needs_comma ? BYTES(",\n") : BYTES("\n"));
        json_write(to, json_array_get(items, i));
        export->needs_comma = true;
    }
    json_decref(items);
    return STREAM_MORE;
}

void on_export(struct call *call) {
    struct export *export = request_alloc(call->request, sizeof *export);
    export->call = call;
    if (!call->has_vhost) {
        add_part(export, "users", definition_listing(call, PB__CHANGE__WHAT_USER));
        add_part(export, "vhosts", definition_listing(call, PB__CHANGE__WHAT_VHOST));
        add_part(export, "permissions", definition_listing(call, PB__CHANGE__WHAT_PERMISSION));
        add_part(export, "topic_permissions",
                 definition_listing(call, PB__CHANGE__WHAT_TOPIC_PERMISSION));
        add_part(export, "global_parameters", definition_listing(call, PB__CHANGE__WHAT_PARAMETER));
    }
    add_part(export, "parameters", definition_listing(call, PB__CHANGE__WHAT_OPERATOR_POLICY));
    add_part(export, NULL, vhost_limit_listing(call));
    add_part(export, "policies", definition_listing(call, PB__CHANGE__WHAT_POLICY));
    add_part(export, "queues", queue_listing(call));
    add_part(export, "exchanges", exchange_listing(call));
    add_part(export, "bindings", binding_listing(call));
    /* The cluster goes on changing. Gathered last to first and written first to last, an item is
     * only in the file if all that it depends on is too, so the file can always be imported. */
    for (size_t i = export->part_count; i-- > 0;)
        export->parts[i].rows = listing_gather(export->parts[i].listing);
    bridge_call(call->api->bridge, write_heading, export);
    request_keep(call->request, export->heading);
    respond_stream(call->request, "application/json", produce, export);
}

/* ---- Import ---- */

/* As in RabbitMQ, whoever creates a vhost may use it, unless the file says what that user may do.
 */
static void grant_new_vhosts(struct call *call, struct changes *changes) {
    size_t count = changes->count;
    for (size_t i = 0; i < count; i++) {
        Pb__Change__WhatCase kind = changes->items[i]->what_case;
        if ((kind == PB__CHANGE__WHAT_USER || kind == PB__CHANGE__WHAT_PERMISSION) &&
            bytes_equal(definition_key_of(changes->items[i]).name, call->user))
            return;
    }
    for (size_t i = 0; i < count; i++)
        if (changes->items[i]->what_case == PB__CHANGE__WHAT_VHOST)
            grant_if_new(call, changes, bytes_of_field(changes->items[i]->vhost->name));
}

static json_t *json_report(const struct changes *changes, const struct manage_outcome *outcome) {
    json_t *made = json_array();
    for (size_t i = 0; i < changes->count; i++) {
        enum change_outcome result = outcome->results[i].outcome;
        if (result != CHANGE_CREATED && result != CHANGE_UPDATED) continue;
        json_t *change = change_names_to_json(changes->items[i]);
        json_put(change, "action", json_string(result == CHANGE_CREATED ? "create" : "update"));
        json_array_append_new(made, change);
    }
    return json_pack("{sb so so sO sO}", "applied", outcome->is_applied, "unchanged",
                     json_count(changes->count - json_array_size(made)), "changes", made, "notes",
                     changes->notes, "skipped", changes->skipped);
}

static void respond_problems(struct request *request, const json_t *problems) {
    size_t more = json_array_size(problems) - 1;
    respond_bad_request(request, "%s%s", json_string_value(json_array_get(problems, 0)),
                        more > 0 ? request_printf(request, " (and %zu more)", more) : "");
    json_object_set(request->response.json, "problems", (json_t *)problems);
}

static bool asks_for(struct request *request, const char *name, const char *other_spelling) {
    return request_query_is_true(request, name) || request_query_is_true(request, other_spelling);
}

void on_import(struct call *call) {
    struct request *request = call->request;
    bool is_dry_run = asks_for(request, "dry_run", "dry-run");
    struct changes *changes = manage_begin(call);
    changes->skips_unsupported = asks_for(request, "skip_unsupported", "skip-unsupported");
    changes_import(changes, buffer_bytes(&request->body), call->has_vhost ? &call->vhost : NULL);
    buffer_deinit(&request->body);
    grant_new_vhosts(call, changes);
    /* A file with problems still goes to the broker, as a dry run, to learn of the rest. */
    struct manage_outcome outcome;
    if (!manage_send(call, changes, is_dry_run || json_array_size(changes->problems) > 0, &outcome))
        return;
    changes_take_results(changes, outcome.results, changes->count);
    if (json_array_size(changes->problems) > 0) {
        respond_problems(request, changes->problems);
    } else if (is_dry_run || request_query_is_true(request, "report")) {
        respond(request, HTTP_OK, json_report(changes, &outcome));
    } else {
        changes_log(changes);
        respond(request, HTTP_NO_CONTENT, NULL);
    }
}
