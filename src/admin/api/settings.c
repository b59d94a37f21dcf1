/* Vhosts, limits, users, permissions, policies and parameters: what the broker keeps just as it was
 * put. One set of handlers serves them all, by the kind in the route. */
#include "api/commands.h"
#include "api/handlers.h"
#include "api/listing.h"
#include "api/rates.h"

/* ---- Reading ---- */

static struct definition_key key_of(Pb__Change__WhatCase kind, const struct item_key *key) {
    return (struct definition_key){kind, key->vhost, key->name, key->detail};
}

static bool fill(const Pb__Change *definition, struct item *item) {
    if (definition == NULL) return false;
    struct definition_key key = definition_key_of(definition);
    item->definition = definition;
    item->key = (struct item_key){key.vhost, key.name, key.exchange};
    item->label = key.kind == PB__CHANGE__WHAT_VHOST ? key.vhost : key.name;
    return true;
}

/* A name in the path of a list of permissions is that of their user. */
static bool next_definition(const struct listing *listing, struct bytes vhost,
                            const struct item_key *after, struct item *item) {
    const struct call *call = listing->call;
    bool is_of_user = call->name_count > 0 && (listing->kind == PB__CHANGE__WHAT_PERMISSION ||
                                               listing->kind == PB__CHANGE__WHAT_TOPIC_PERMISSION);
    struct definition_key first = {listing->kind, vhost, is_of_user ? call->names[0] : BYTES("")};
    const Pb__Change *next =
        after != NULL ? broker_next_definition(call_broker(call), key_of(first.kind, after))
                      : broker_first_definition(call_broker(call), first);
    return fill(next, item) && bytes_equal(item->key.vhost, vhost) &&
           (!is_of_user || bytes_equal(item->key.name, first.name));
}

static bool find_definition(const struct listing *listing, const struct item_key *key,
                            struct item *item) {
    return fill(broker_definition(call_broker(listing->call), key_of(listing->kind, key)), item);
}

static void put_vhost_details(const struct listing *listing, json_t *json, struct bytes name) {
    json_put(json, "metadata",
             json_pack("{sO sO sO}", "description", json_object_get(json, "description"), "tags",
                       json_object_get(json, "tags"), "default_queue_type",
                       json_object_get(json, "default_queue_type")));
    struct totals_view totals;
    if (listing->is_for_export || !broker_view_vhost(call_broker(listing->call), name, &totals))
        return;
    struct meter meter = meter_of_vhost(name, &totals);
    json_put(json, "tracing", json_false());
    json_put(json, "protected_from_deletion", json_false());
    put_depths(listing->call, json, &meter);
    json_put(json, "message_stats", json_message_stats(listing->call, &meter, false));
    json_put(json, "drops", json_drops(&totals.counters, false));
}

/* Takes the value. */
static json_t *json_parameter(struct bytes vhost, const char *component, struct bytes name,
                              json_t *value) {
    return json_pack("{so ss so so}", "vhost", json_text(vhost), "component", component, "name",
                     json_text(name), "value", value);
}

static json_t *render_definition(const struct listing *listing, const struct item *item) {
    json_t *json = change_to_json(item->definition);
    if (listing->kind == PB__CHANGE__WHAT_VHOST) put_vhost_details(listing, json, item->key.vhost);
    if (listing->kind == PB__CHANGE__WHAT_USER && !listing->is_for_export)
        json_put(json, "warnings", user_warnings(item->definition->user));
    if (listing->kind != PB__CHANGE__WHAT_OPERATOR_POLICY || !listing->is_for_export) return json;
    json_object_del(json, "vhost");
    json_object_del(json, "name");
    return json_parameter(item->key.vhost, "operator_policy", item->key.name, json);
}

struct listing definition_listing(struct call *call, Pb__Change__WhatCase kind) {
    return (struct listing){call,
                            kind != PB__CHANGE__WHAT_USER && kind != PB__CHANGE__WHAT_PARAMETER,
                            next_definition,
                            find_definition,
                            render_definition,
                            .kind = kind};
}

/* All of a vhost's limits are one item. */
static json_t *render_limits(const struct listing *listing, const struct item *item) {
    const struct broker *broker = call_broker(listing->call);
    struct definition_key key = {PB__CHANGE__WHAT_VHOST_LIMIT, item->key.vhost};
    json_t *limits = NULL;
    for (const Pb__Change *limit = broker_first_definition(broker, key);
         limit != NULL && bytes_equal(definition_key_of(limit).vhost, key.vhost);
         limit = broker_next_definition(broker, definition_key_of(limit))) {
        if (limits == NULL) limits = json_object();
        json_object_setn_new(limits, (char *)limit->vhost_limit->name.data,
                             limit->vhost_limit->name.len, json_integer(limit->vhost_limit->value));
    }
    if (limits == NULL) return NULL;
    if (listing->is_for_export)
        return json_parameter(key.vhost, "vhost-limits", BYTES("limits"), limits);
    return json_pack("{so so}", "vhost", json_text(key.vhost), "value", limits);
}

struct listing vhost_limit_listing(struct call *call) {
    struct listing listing = definition_listing(call, PB__CHANGE__WHAT_VHOST);
    listing.render = render_limits;
    return listing;
}

void on_list_definitions(struct call *call) {
    listing_respond(definition_listing(call, call->route->kind));
}

void on_get_definition(struct call *call) {
    respond_item(call, listing_render(definition_listing(call, call->route->kind),
                                      (struct item_key){call->vhost, call->names[0]}, NULL));
}

void on_vhost_limits(struct call *call) {
    listing_respond(vhost_limit_listing(call));
}

/* NULL, having answered, if there are none. */
static json_t *topic_permissions_of_user(struct call *call) {
    json_t *permissions =
        request_keep(call->request,
                     listing_to_array(definition_listing(call, PB__CHANGE__WHAT_TOPIC_PERMISSION)));
    if (json_array_size(permissions) > 0) return permissions;
    respond_not_found(call->request);
    return NULL;
}

void on_get_topic_permissions(struct call *call) {
    json_t *permissions = topic_permissions_of_user(call);
    if (permissions != NULL) respond(call->request, HTTP_OK, json_incref(permissions));
}

void on_parameters(struct call *call) {
    const char *components[] = {"operator_policy", "vhost-limits"};
    struct listing listings[] = {definition_listing(call, PB__CHANGE__WHAT_OPERATOR_POLICY),
                                 vhost_limit_listing(call)};
    json_t *parameters = json_array();
    for (size_t i = 0; i < COUNT_OF(listings); i++) {
        listings[i].is_for_export = true;
        if (call->name_count == 0 || bytes_equal(call->names[0], bytes_of_text(components[i])))
            json_array_extend(parameters,
                              request_keep(call->request, listing_to_array(listings[i])));
    }
    respond(call->request, HTTP_OK, parameters);
}

/* ---- Writing ---- */

json_t *named_body(struct call *call, Pb__Change__WhatCase kind) {
    json_t *body = request_json(call->request);
    size_t position = 0;
    for (size_t i = 0; body != NULL && i < call->has_vhost + call->name_count; i++) {
        struct bytes name = call->has_vhost && i == 0 ? call->vhost : call->names[position++];
        if (change_name_key(kind, i) == NULL) break;
        json_put(body, change_name_key(kind, i),
                 json_stringn_nocheck((const char *)name.data, name.size));
    }
    return body;
}

struct vhost_question {
    struct call *call;
    struct bytes name;
    bool exists;
};

static void ask_for_vhost(void *context) {
    struct vhost_question *question = context;
    struct totals_view totals;
    question->exists = broker_view_vhost(call_broker(question->call), question->name, &totals);
}

/* The vhost may appear before the commit, and a permission set in it meanwhile must stay. */
void grant_if_new(struct call *call, struct changes *changes, struct bytes vhost) {
    struct vhost_question question = {call, vhost};
    bridge_call(call->api->bridge, ask_for_vhost, &question);
    if (!question.exists)
        changes_grant_all(changes, call->user, vhost)->only_if = PB__PRESENCE__ABSENT;
}

void commit_put(struct call *call, struct changes *changes) {
    struct request *request = call->request;
    if (!manage_check(call, changes)) return;
    Pb__Change *put = changes->items[0];
    const char *unwanted = request_header(request, "If-None-Match");
    if (unwanted != NULL && strcmp(unwanted, "*") == 0) put->only_if = PB__PRESENCE__ABSENT;
    struct manage_outcome outcome;
    if (!manage_commit(call, changes, &outcome)) {
        if (request->response.status == HTTP_NOT_FOUND)
            respond_bad_request(request, "vhost_or_user_not_found");
        return;
    }
    enum change_outcome result = outcome.results[0].outcome;
    bool is_new = result == CHANGE_CREATED && put->what_case != PB__CHANGE__WHAT_VHOST_LIMIT;
    if (result == CHANGE_KEPT)
        respond_error(
            request, HTTP_PRECONDITION_FAILED, "precondition_failed",
            request_printf(request, "that %s exists already", change_kind_name(put->what_case)));
    else
        respond(request, is_new ? HTTP_CREATED : HTTP_NO_CONTENT, NULL);
}

void on_put_definition(struct call *call) {
    Pb__Change__WhatCase kind = call->route->kind;
    json_t *body = named_body(call, kind);
    if (body == NULL) return;
    struct changes *changes = manage_begin(call);
    changes_put(changes, kind, body);
    if (kind == PB__CHANGE__WHAT_VHOST) grant_if_new(call, changes, call->names[0]);
    commit_put(call, changes);
}

void on_delete_definition(struct call *call) {
    json_t *names = named_body(call, call->route->kind);
    if (names == NULL) return;
    struct changes *changes = manage_begin(call);
    changes_remove(changes, call->route->kind, names);
    struct manage_outcome outcome;
    if (!manage_commit(call, changes, &outcome)) return;
    if (outcome.results[0].outcome == CHANGE_ABSENT)
        respond_not_found(call->request);
    else
        respond(call->request, HTTP_NO_CONTENT, NULL);
}

static void remove_all(struct call *call, Pb__Change__WhatCase kind, const json_t *objects) {
    struct changes *changes = manage_begin(call);
    for (size_t i = 0; i < json_array_size(objects); i++)
        changes_remove(changes, kind, json_array_get(objects, i));
    struct manage_outcome outcome;
    if (manage_commit(call, changes, &outcome)) respond(call->request, HTTP_NO_CONTENT, NULL);
}

void on_delete_topic_permissions(struct call *call) {
    json_t *permissions = topic_permissions_of_user(call);
    if (permissions != NULL) remove_all(call, PB__CHANGE__WHAT_TOPIC_PERMISSION, permissions);
}

void on_delete_users(struct call *call) {
    json_t *body = request_json(call->request), *names = json_object_get(body, "users");
    if (body == NULL) return;
    json_t *users = request_keep(call->request, json_array());
    for (size_t i = 0; i < json_array_size(names); i++)
        json_array_append_new(users, json_pack("{sO}", "name", json_array_get(names, i)));
    if (json_is_array(names))
        remove_all(call, PB__CHANGE__WHAT_USER, users);
    else
        respond_bad_request(call->request, "\"users\" must be a list of names");
}

void on_put_parameter(struct call *call) {
    respond_bad_request(call->request, "Warren does not support %.*s parameters",
                        BYTES_PRINTED(call->names[0]));
}
