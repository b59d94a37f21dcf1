#include "api/commands.h"
#include "api/handlers.h"
#include "api/listing.h"
#include "api/rates.h"

#define ROUTE_STEPS_SHOWN_MAX 1000

static const struct meter_field exchange_fields[] = {
    {METER_FIELD("publish_in", METER_BIT(METER_PUBLISH_IN))},
    {METER_FIELD("publish_out", METER_BIT(METER_PUBLISH_OUT))},
};

/* ---- Reading ---- */

static json_t *render_exchange(const struct listing *listing, const struct item *item) {
    const struct exchange_view *exchange = &item->exchange;
    const struct call *call = listing->call;
    bool is_built_in = exchange->name.size == 0 || bytes_start_with(exchange->name, BYTES("amq."));
    if (listing->is_for_export && is_built_in) return NULL;
    json_t *json = json_object();
    json_put(json, "name", json_text(exchange->name));
    json_put(json, "vhost", json_text(exchange->vhost));
    json_put(json, "type", json_text(exchange->type));
    json_put(json, "durable", json_boolean(exchange->durable));
    json_put(json, "auto_delete", json_boolean(exchange->auto_delete));
    json_put(json, "internal", json_boolean(exchange->internal));
    json_put(json, "arguments", json_of_table(exchange->arguments));
    if (listing->is_for_export) return json;
    put_settings(call, json,
                 &(struct settings_owner){exchange->vhost, exchange->name, exchange->arguments,
                                          exchange->policy, .is_exchange = true});
    struct meter meter = meter_of_exchange(exchange);
    json_put(json, "message_stats",
             rates_put(call->api->rates, json_object(), &meter, exchange_fields,
                       COUNT_OF(exchange_fields)));
    json_put(json, "bindings", json_count(exchange->bindings));
    json_put(json, "messages_unroutable", json_count(exchange->unroutable));
    if (bytes_equal(exchange->type, BYTES("x-delayed-message")))
        json_put(json, "messages_delayed", json_count(exchange->messages_delayed));
    return json;
}

static bool name_item(struct item *item) {
    item->key = (struct item_key){item->exchange.vhost, item->exchange.name};
    item->label = item->exchange.name;
    return true;
}

static bool next_exchange(const struct listing *listing, struct bytes vhost,
                          const struct item_key *after, struct item *item) {
    return broker_next_exchange(call_broker(listing->call), vhost, after ? &after->name : NULL,
                                &item->exchange) &&
           name_item(item);
}

static bool find_exchange(const struct listing *listing, const struct item_key *key,
                          struct item *item) {
    return broker_view_exchange(call_broker(listing->call), key->vhost, key->name,
                                &item->exchange) &&
           name_item(item);
}

static uint64_t count_exchanges(const struct totals_view *totals) {
    return totals->exchanges;
}

struct listing exchange_listing(struct call *call) {
    return (struct listing){
        call, true, next_exchange, find_exchange, render_exchange, .count = count_exchanges};
}

void on_exchanges(struct call *call) {
    listing_respond(exchange_listing(call));
}

void on_exchange(struct call *call) {
    respond_item(call, listing_render(exchange_listing(call),
                                      (struct item_key){call->vhost, call->names[0]}, NULL));
}

bool destination_exists(struct call *call, struct bytes name, bool is_exchange) {
    return listing_has(is_exchange ? exchange_listing(call) : queue_listing(call),
                       (struct item_key){call->vhost, name});
}

bool require_destination(struct call *call, bool is_exchange) {
    return destination_exists(call, call->names[0], is_exchange) ||
           respond_not_found(call->request);
}

/* ---- Writing ---- */

void on_put_exchange(struct call *call) {
    json_t *body = named_body(call, PB__CHANGE__WHAT_EXCHANGE);
    if (body == NULL) return;
    struct changes *changes = manage_begin(call);
    changes_put(changes, PB__CHANGE__WHAT_EXCHANGE, body);
    if (!manage_check(call, changes)) return;
    const Pb__ExchangeDefinition *exchange = changes->items[0]->exchange;
    Pb__ExchangeDeclare declare = PB__EXCHANGE_DECLARE__INIT;
    declare.name = exchange->name;
    declare.type = exchange->type;
    declare.durable = exchange->durable;
    declare.auto_delete = exchange->auto_delete;
    declare.internal = exchange->internal;
    declare.arguments = exchange->arguments;
    bool existed = destination_exists(call, call->names[0], true);
    if (session_run(call, PB__COMMAND__ACTION_EXCHANGE_DECLARE, &declare))
        respond(call->request, existed ? HTTP_NO_CONTENT : HTTP_CREATED, NULL);
}

void on_delete_exchange(struct call *call) {
    Pb__ExchangeDelete deletion = PB__EXCHANGE_DELETE__INIT;
    deletion.name = field_of_bytes(call->names[0]);
    deletion.if_unused = request_query_is_true(call->request, "if-unused");
    if (require_destination(call, true) &&
        session_run(call, PB__COMMAND__ACTION_EXCHANGE_DELETE, &deletion))
        respond(call->request, HTTP_NO_CONTENT, NULL);
}

/* ---- Where would it go? ---- */

struct route_test {
    struct call *call;
    struct bytes routing_key, headers;
    json_t *queues; /* As keys, since several bindings may lead to one. */
    json_t *steps;
    bool exists;
};

static void on_step(void *context, const struct route_step *step) {
    struct route_test *test = context;
    const struct binding_view *binding = &step->binding;
    if (!binding->to_exchange)
        json_object_setn_new_nocheck(test->queues, (const char *)binding->destination.data,
                                     binding->destination.size, json_text(binding->destination));
    if (json_array_size(test->steps) == ROUTE_STEPS_SHOWN_MAX) return;
    json_t *json = json_binding(test->call->vhost, binding);
    json_put(json, "alternate", json_boolean(step->is_alternate));
    json_array_append_new(test->steps, json);
}

static void test_route(void *context) {
    struct route_test *test = context;
    struct call *call = test->call;
    test->exists = broker_explain_route(call_broker(call), call->vhost, call->names[0],
                                        test->routing_key, test->headers, on_step, test);
}

static bool read_route_test(struct request *request, struct route_test *test) {
    json_t *body = request_json(request), *key = json_object_get(body, "routing_key");
    struct problem problem;
    if (body == NULL) return false;
    test->routing_key = json_bytes(key);
    if ((key != NULL && !json_is_string(key)) || test->routing_key.size > UINT8_MAX)
        return respond_bad_request(request, "\"routing_key\" must be a string of up to 255 bytes");
    return json_read_table(json_object_get(body, "headers"), &request->arena, &test->headers,
                           &problem) ||
           respond_bad_request(request, "\"headers\" %s", problem.text);
}

void on_route(struct call *call) {
    struct request *request = call->request;
    struct route_test test = {call, .queues = request_keep(request, json_object()),
                              .steps = request_keep(request, json_array())};
    if (!read_route_test(request, &test)) return;
    bridge_call(call->api->bridge, test_route, &test);
    if (!test.exists) {
        respond_not_found(request);
        return;
    }
    json_t *queues = json_array();
    for (void *at = json_object_iter(test.queues); at; at = json_object_iter_next(test.queues, at))
        json_array_append(queues, json_object_iter_value(at));
    respond(request, HTTP_OK,
            json_pack("{sb so sO}", "routed", json_array_size(queues) > 0, "queues", queues,
                      "steps", test.steps));
}
