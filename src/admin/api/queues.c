#include "api/commands.h"
#include "api/handlers.h"
#include "api/queue_fields.h"

/* ---- Reading ---- */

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

static uint64_t count_queues(const struct totals_view *totals) {
    return totals->queues;
}

struct listing queue_listing(struct call *call) {
    bool has_no_stats = request_query_is_true(call->request, "disable_stats") &&
                        !request_query_is_true(call->request, "enable_queue_totals");
    return (struct listing){call,         true,
                            next_queue,   find_queue,
                            render_queue, read_queue_sort_value,
                            count_queues, .has_no_stats = has_no_stats};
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
