/* A binding's key is the queue or exchange whose list it is in, and its id. The default exchange's
 * bindings are implied by the queues, and have a key with only the queue, as its detail. */
#include "api/commands.h"
#include "api/handlers.h"
#include "api/listing.h"

#include <inttypes.h>

/* ---- Rendering ---- */

/* Names a binding among those with the same ends. */
static void add_properties_key(struct buffer *to, const struct binding_view *binding) {
    percent_encode(to, binding->routing_key);
    if (binding->arguments.size > 0)
        buffer_printf(to, "~%012" PRIx64, bytes_hash(binding->arguments) >> 16);
    else if (binding->routing_key.size == 0)
        buffer_add(to, BYTES("~"));
}

json_t *json_binding(struct bytes vhost, const struct binding_view *binding) {
    struct buffer key = {0};
    add_properties_key(&key, binding);
    json_t *json = json_object();
    json_put(json, "source", json_text(binding->source));
    json_put(json, "vhost", json_text(vhost));
    json_put(json, "destination", json_text(binding->destination));
    json_put(json, "destination_type",
             json_string_nocheck(binding->to_exchange ? "exchange" : "queue"));
    json_put(json, "routing_key", json_text(binding->routing_key));
    json_put(json, "arguments", json_of_table(binding->arguments));
    json_put(json, "properties_key", json_text(buffer_bytes(&key)));
    buffer_deinit(&key);
    return json;
}

static json_t *render_binding(const struct listing *listing, const struct item *item) {
    const struct binding_view *binding = &item->binding;
    struct queue_view queue;
    if (listing->is_for_export && !binding->to_exchange &&
        !(broker_view_queue(call_broker(listing->call), item->key.vhost, binding->destination,
                            &queue) &&
          queue_is_exported(&queue)))
        return NULL;
    json_t *json = json_binding(item->key.vhost, binding);
    if (listing->is_for_export) json_object_del(json, "properties_key");
    return json;
}

/* ---- Walking ---- */

static bool imply(struct bytes vhost, struct bytes queue, struct item *item) {
    item->binding = (struct binding_view){.destination = queue, .routing_key = queue};
    item->key = (struct item_key){vhost, .detail = queue};
    item->label = queue;
    return true;
}

static bool next_implied(const struct listing *listing, struct bytes vhost,
                         const struct item_key *after, struct item *item) {
    struct queue_view queue;
    return broker_next_queue(call_broker(listing->call), vhost, after ? &after->detail : NULL,
                             &queue) &&
           imply(vhost, queue.name, item);
}

static bool next_stored(const struct listing *listing, struct bytes vhost, struct bytes name,
                        uint64_t after_id, struct item *item) {
    if (!broker_next_binding(call_broker(listing->call), vhost, listing->end, name, after_id,
                             &item->binding))
        return false;
    item->key = (struct item_key){vhost, name, .id = item->binding.id};
    item->label = item->binding.destination;
    return true;
}

static bool find_binding(const struct listing *listing, const struct item_key *key,
                         struct item *item) {
    if (key->id != 0)
        return next_stored(listing, key->vhost, key->name, key->id - 1, item) &&
               item->key.id == key->id;
    struct queue_view queue;
    return broker_view_queue(call_broker(listing->call), key->vhost, key->detail, &queue) &&
           imply(key->vhost, queue.name, item);
}

/* The implied ones, and then for each exchange a hidden item that marks it and its bindings. */
static bool next_in_vhost(const struct listing *listing, struct bytes vhost,
                          const struct item_key *after, struct item *item) {
    struct bytes source = after != NULL ? after->name : BYTES("");
    if (source.size > 0 ? next_stored(listing, vhost, source, after->id, item)
                        : !listing->is_for_export && next_implied(listing, vhost, after, item))
        return true;
    struct exchange_view exchange;
    if (!broker_next_exchange(call_broker(listing->call), vhost, &source, &exchange)) return false;
    item->key = (struct item_key){vhost, exchange.name};
    item->is_hidden = true;
    return true;
}

/* Of the last queue or exchange in the path. With two there, only those from the first. */
static bool next_of_end(const struct listing *listing, struct bytes vhost,
                        const struct item_key *after, struct item *item) {
    const struct call *call = listing->call;
    bool is_between = call->name_count > 1;
    struct bytes name = call->names[is_between];
    if (listing->end == BINDINGS_FROM_EXCHANGE && name.size == 0)
        return next_implied(listing, vhost, after, item);
    bool is_found = listing->end == BINDINGS_TO_QUEUE && after == NULL
                        ? imply(vhost, name, item)
                        : next_stored(listing, vhost, name, after != NULL ? after->id : 0, item);
    item->is_hidden = is_found && is_between && !bytes_equal(item->binding.source, call->names[0]);
    return is_found;
}

struct listing binding_listing(struct call *call) {
    return (struct listing){call,         true,           next_in_vhost,
                            find_binding, render_binding, .end = BINDINGS_FROM_EXCHANGE};
}

static struct listing listing_of_end(struct call *call, enum binding_end end) {
    return (struct listing){call, true, next_of_end, find_binding, render_binding, .end = end};
}

static bool leads_to_exchange(const struct call *call) {
    return call->route->kind == PB__CHANGE__WHAT_EXCHANGE;
}

static struct listing listing_between(struct call *call) {
    return listing_of_end(call, leads_to_exchange(call) ? BINDINGS_TO_EXCHANGE : BINDINGS_TO_QUEUE);
}

void on_bindings(struct call *call) {
    listing_respond(binding_listing(call));
}

void on_queue_bindings(struct call *call) {
    if (require_destination(call, false)) listing_respond(listing_of_end(call, BINDINGS_TO_QUEUE));
}

void on_source_bindings(struct call *call) {
    if (require_destination(call, true))
        listing_respond(listing_of_end(call, BINDINGS_FROM_EXCHANGE));
}

void on_destination_bindings(struct call *call) {
    if (require_destination(call, true))
        listing_respond(listing_of_end(call, BINDINGS_TO_EXCHANGE));
}

void on_bindings_between(struct call *call) {
    listing_respond(listing_between(call));
}

/* ---- One binding ---- */

struct search {
    struct call *call;
    struct buffer key; /* Scratch. */

    const struct binding_view *equal_to; /* NULL to go by the key in the path. */
    bool is_found;
    struct binding_view found;
};

static bool is_wanted(struct search *search, const struct binding_view *binding) {
    const struct binding_view *wanted = search->equal_to;
    if (wanted != NULL)
        return bytes_equal(binding->routing_key, wanted->routing_key) &&
               amqp_value_equal((struct amqp_value){'F', binding->arguments},
                                (struct amqp_value){'F', wanted->arguments});
    struct bytes key = search->call->names[2];
    search->key.size = 0;
    add_properties_key(&search->key, binding);
    return bytes_equal(buffer_bytes(&search->key), key) ||
           (binding->arguments.size == 0 && bytes_equal(binding->routing_key, key));
}

static void look_at(void *context, const struct item *item) {
    struct search *search = context;
    if (search->is_found || !is_wanted(search, &item->binding)) return;
    struct call *call = search->call;
    search->is_found = true;
    search->found = (struct binding_view){
        .source = call->names[0],
        .destination = call->names[1],
        .to_exchange = leads_to_exchange(call),
        .routing_key = arena_copy(&call->request->arena, item->binding.routing_key),
        .arguments = arena_copy(&call->request->arena, item->binding.arguments)};
}

/* The one that the path names, or else the stored form of one just made. */
static bool search_binding(struct call *call, const struct binding_view *equal_to,
                           struct binding_view *found) {
    struct search search = {call, .equal_to = equal_to};
    listing_visit(listing_between(call), look_at, &search);
    buffer_deinit(&search.key);
    if (search.is_found) *found = search.found;
    return search.is_found;
}

static bool send_binding(struct call *call, Pb__Command__ActionCase action,
                         const struct binding_view *view) {
    Pb__Binding binding = PB__BINDING__INIT;
    binding.source = field_of_bytes(view->source);
    binding.destination = field_of_bytes(view->destination);
    binding.routing_key = field_of_bytes(view->routing_key);
    binding.arguments = field_of_bytes(view->arguments);
    return session_run(call, action, &binding);
}

void on_binding(struct call *call) {
    struct binding_view binding;
    if (!search_binding(call, NULL, &binding))
        respond_not_found(call->request);
    else
        respond(call->request, HTTP_OK, json_binding(call->vhost, &binding));
}

static void respond_bound(struct call *call, const struct binding_view *binding) {
    struct buffer key = {0}, location = {0};
    add_properties_key(&key, binding);
    percent_encode(&location, binding->destination);
    buffer_add(&location, BYTES("/"));
    if (bytes_equal(buffer_bytes(&key), BYTES("~")))
        buffer_add(&location, BYTES("~"));
    else
        percent_encode(&location, buffer_bytes(&key));
    respond_header(call->request, "Location",
                   request_printf(call->request, "%.*s", BYTES_PRINTED(buffer_bytes(&location))));
    respond(call->request, HTTP_CREATED, NULL);
    buffer_deinit(&location);
    buffer_deinit(&key);
}

void on_bind(struct call *call) {
    json_t *body = named_body(call, PB__CHANGE__WHAT_BINDING);
    if (body == NULL) return;
    bool to_exchange = leads_to_exchange(call);
    json_put(body, "destination_type", json_string(to_exchange ? "exchange" : "queue"));
    struct changes *changes = manage_begin(call);
    changes_put(changes, PB__CHANGE__WHAT_BINDING, body);
    if (!manage_check(call, changes)) return;
    struct binding_view binding = {
        .source = call->names[0],
        .destination = call->names[1],
        .routing_key = bytes_of_field(changes->items[0]->binding->routing_key),
        .arguments = bytes_of_field(changes->items[0]->binding->arguments)};
    if (!send_binding(
            call, to_exchange ? PB__COMMAND__ACTION_EXCHANGE_BIND : PB__COMMAND__ACTION_QUEUE_BIND,
            &binding))
        return;
    if (binding.arguments.size > 0) search_binding(call, &binding, &binding);
    respond_bound(call, &binding);
}

void on_unbind(struct call *call) {
    Pb__Command__ActionCase action = leads_to_exchange(call) ? PB__COMMAND__ACTION_EXCHANGE_UNBIND
                                                             : PB__COMMAND__ACTION_QUEUE_UNBIND;
    struct binding_view binding;
    if (!search_binding(call, NULL, &binding))
        respond_not_found(call->request);
    else if (send_binding(call, action, &binding))
        respond(call->request, HTTP_NO_CONTENT, NULL);
}
