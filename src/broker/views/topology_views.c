/* Views of totals, queues, exchanges, bindings and messages. */
#include "../clients/clients.h"

const char *drop_reason_name(enum message_counter counter) {
    static const char *const names[MESSAGE_COUNTERS] = {
        [COUNT_DROP_REJECTED] = "rejected",
        [COUNT_DROP_EXPIRED] = "expired",
        [COUNT_DROP_MAXLEN] = "maxlen",
        [COUNT_DROP_DELIVERY_LIMIT] = "delivery_limit",
        [COUNT_DROP_UNROUTABLE] = "unroutable",
        [COUNT_DROP_NO_DEAD_LETTER_EXCHANGE] = "no_dead_letter_exchange",
        [COUNT_DROP_DEAD_LETTER_UNROUTABLE] = "dead_letter_unroutable",
        [COUNT_DROP_DEAD_LETTER_CYCLE] = "dead_letter_cycle",
        [COUNT_DROP_REFUSED] = "refused",
        [COUNT_DROP_DUPLICATE] = "duplicate",
        [COUNT_DROP_PURGED] = "purged",
    };
    return names[counter];
}

static void add_totals(struct totals_view *sum, const struct totals_view *part) {
    sum->queues += part->queues;
    sum->exchanges += part->exchanges;
    sum->connections += part->connections;
    sum->channels += part->channels;
    sum->consumers += part->consumers;
    sum->messages_ready += part->messages_ready;
    sum->messages_unacked += part->messages_unacked;
    sum->messages_delayed += part->messages_delayed;
    for (size_t i = 0; i < MESSAGE_COUNTERS; i++) sum->counters.of[i] += part->counters.of[i];
}

struct cluster_view broker_view_cluster(const struct broker *broker) {
    struct cluster_view view = {
        .totals.counters = broker->retired,
        .churn = broker->churn,
        .messages_parked = broker->parked.count,
        .message_bytes = broker->message_bytes,
        .definitions_were_loaded = broker->definitions_were_loaded,
    };
    memcpy(view.message_sizes, broker->message_sizes, sizeof view.message_sizes);
    TREE_EACH (&broker->vhosts, node)
        add_totals(&view.totals, &OWNER(node, struct vhost, node)->totals);
    return view;
}

bool broker_view_vhost(const struct broker *broker, struct bytes name, struct totals_view *view) {
    const struct vhost *vhost = vhost_find(broker, name);
    if (vhost != NULL) *view = vhost->totals;
    return vhost != NULL;
}

static struct destination *find(const struct broker *broker, struct bytes vhost_name,
                                bool is_exchange, struct bytes name) {
    const struct vhost *vhost = vhost_find(broker, vhost_name);
    return vhost != NULL ? destination_find(vhost, is_exchange, name) : NULL;
}

static struct destination *find_next(const struct broker *broker, struct bytes vhost_name,
                                     bool is_exchange, const struct bytes *after) {
    const struct vhost *vhost = vhost_find(broker, vhost_name);
    if (vhost == NULL) return NULL;
    const struct tree *names = is_exchange ? &vhost->exchange_names : &vhost->queue_names;
    return OWNER(after != NULL ? tree_after(names, 0, *after) : tree_first(names),
                 struct destination, by_name);
}

static uint64_t oldest_enqueued_ms(const struct queue *queue) {
    const struct item *item = sorted_first(&queue->ready.records);
    uint64_t oldest_ms = item != NULL ? (uint64_t)item->enqueued_ms : 0;
    if (setting_of(&queue->base, MAX_PRIORITY) == UNSET) return oldest_ms;
    for (; item != NULL; item = sorted_record(queue_next_priority(queue, item)))
        oldest_ms = min_u64(oldest_ms, item->enqueued_ms);
    return oldest_ms;
}

static bool view_queue(const struct queue *queue, struct queue_view *view) {
    if (queue == NULL) return false;
    const struct destination *base = &queue->base;
    uint64_t delivery_limit = queue_delivery_limit(queue);
    *view = (struct queue_view){
        .id = base->id,
        .vhost = base->vhost->name,
        .name = base->name,
        .arguments = base->arguments,
        .durable = base->durable,
        .auto_delete = base->auto_delete,
        .is_quorum = base->is_quorum,
        .owner_connection = queue->owner != NULL ? queue->owner->id : 0,
        .policy = base->policy,
        .operator_policy = base->operator_policy,
        .messages_ready = queue->ready.records.count,
        .messages_unacked = queue->unacked_count,
        .messages_retrying = queue->retrying.records.count,
        .bytes_ready = queue->ready_bytes,
        .bytes_unacked = queue->unacked_bytes,
        .oldest_enqueued_ms = oldest_enqueued_ms(queue),
        .consumers = queue->consumer_count,
        .exclusive_consumer_tag =
            queue->exclusive_consumer ? queue->exclusive_consumer->tag : NO_NAME,
        .active_consumer_tag = queue->single_active ? queue->single_active->tag : NO_NAME,
        .delivery_limit = delivery_limit >= UNLIMITED ? -1 : (int64_t)delivery_limit,
        .counters = &queue->counters,
    };
    for (const struct tier *tier = queue->tiers; tier != NULL; tier = tier->next)
        view->has_idle_consumer |= tier->ready != NULL;
    return true;
}

bool broker_view_queue(const struct broker *broker, struct bytes vhost, struct bytes name,
                       struct queue_view *view) {
    return view_queue(as_queue(find(broker, vhost, false, name)), view);
}

bool broker_next_queue(const struct broker *broker, struct bytes vhost, const struct bytes *after,
                       struct queue_view *view) {
    return view_queue(as_queue(find_next(broker, vhost, false, after)), view);
}

static bool view_exchange(const struct exchange *exchange, struct exchange_view *view) {
    if (exchange == NULL) return false;
    const struct destination *base = &exchange->base;
    const struct timed_item *first = sorted_first(&exchange->delayed.records);
    *view = (struct exchange_view){
        .id = base->id,
        .vhost = base->vhost->name,
        .name = base->name,
        .type = exchange->type,
        .arguments = base->arguments,
        .durable = base->durable,
        .auto_delete = base->auto_delete,
        .internal = exchange->internal,
        .policy = base->policy,
        .bindings = exchange->bindings.count,
        .messages_delayed = exchange->delayed.records.count,
        .next_due_ms = first != NULL ? first->due_ms : 0,
        .publish_in = exchange->publish_in,
        .publish_out = exchange->publish_out,
        .unroutable = exchange->unroutable,
    };
    return true;
}

bool broker_view_exchange(const struct broker *broker, struct bytes vhost, struct bytes name,
                          struct exchange_view *view) {
    return view_exchange(as_exchange(find(broker, vhost, true, name)), view);
}

bool broker_next_exchange(const struct broker *broker, struct bytes vhost,
                          const struct bytes *after, struct exchange_view *view) {
    return view_exchange(as_exchange(find_next(broker, vhost, true, after)), view);
}

size_t broker_view_settings(const struct broker *broker, struct bytes vhost, struct bytes name,
                            bool of_exchange, struct setting_view views[SETTING_VIEWS_MAX]) {
    static const uint8_t default_limit = QUORUM_DELIVERY_LIMIT;
    struct destination *destination = find(broker, vhost, of_exchange, name);
    if (destination == NULL) return 0;
    struct settings settings;
    struct setting_view all[SETTINGS] = {0};
    settings_resolve(setting_sources_of(destination), &settings, all);
    if (!of_exchange &&
        queue_delivery_limit(as_queue(destination)) != settings.number[DELIVERY_LIMIT])
        all[DELIVERY_LIMIT] =
            (struct setting_view){"delivery-limit", FROM_DEFAULT, {'B', {&default_limit, 1}}};
    size_t count = 0;
    for (size_t i = 0; i < SETTINGS; i++)
        if (all[i].name != NULL) views[count++] = all[i];
    return count;
}

bool broker_next_binding(const struct broker *broker, struct bytes vhost, enum binding_end end,
                         struct bytes name, uint64_t after_id, struct binding_view *view) {
    struct destination *found = find(broker, vhost, end != BINDINGS_TO_QUEUE, name);
    if (found == NULL) return false;
    const struct binding *binding =
        end == BINDINGS_FROM_EXCHANGE
            ? OWNER(tree_after(&as_exchange(found)->bindings, after_id, NO_NAME), struct binding,
                    at_source)
            : OWNER(tree_after(&found->bindings_in, after_id, NO_NAME), struct binding,
                    at_destination);
    if (binding != NULL) *view = binding_view_of(binding);
    return binding != NULL;
}

bool broker_explain_route(const struct broker *broker, struct bytes vhost, struct bytes exchange,
                          struct bytes routing_key, struct bytes headers,
                          void (*on_step)(void *context, const struct route_step *step),
                          void *context) {
    struct exchange *found = as_exchange(find(broker, vhost, true, exchange));
    struct amqp_properties properties = {.present = AMQP_HEADERS, .headers = headers};
    if (found == NULL) return false;
    plan_route(broker, found,
               &(struct routed_message){routing_key, &properties, true, on_step, context});
    return true;
}

size_t broker_count_copies(const struct broker *broker, struct bytes vhost,
                           const struct message *message) {
    struct exchange *found = as_exchange(find(broker, vhost, true, message->exchange));
    struct amqp_properties properties;
    if (found == NULL || !amqp_properties_decode(message->properties, &properties)) return 0;
    plan_route(broker, found, &(struct routed_message){message->routing_key, &properties});
    return broker->plan->count;
}

static struct message_view view_message(const struct broker *broker, const struct item *item) {
    return (struct message_view){.id = item->key,
                                 .place = item_place(broker, item),
                                 .body_size = item->body_size,
                                 .deliveries = item->deliveries,
                                 .enqueued_ms = item->enqueued_ms,
                                 .expires_ms = NEVER};
}

size_t broker_peek_queue(const struct broker *broker, struct bytes vhost, struct bytes queue,
                         uint64_t after_id, struct message_view *views, size_t count_max) {
    const struct queue *found = as_queue(find(broker, vhost, false, queue));
    if (found == NULL) return 0;
    size_t count = 0;
    struct sorted_cursor at = sorted_seek(&found->ready.records, after_id, UINT64_MAX);
    for (const struct item *item; count < count_max && (item = sorted_record(at));
         sorted_advance(&at)) {
        views[count] = view_message(broker, item);
        views[count++].expires_ms = item_deadline_ms(found, item);
    }
    return count;
}

size_t broker_peek_delayed(const struct broker *broker, struct bytes vhost, struct bytes exchange,
                           uint64_t after_due_ms, uint64_t after_id, struct message_view *views,
                           size_t count_max) {
    const struct exchange *found = as_exchange(find(broker, vhost, true, exchange));
    if (found == NULL) return 0;
    size_t count = 0;
    struct sorted_cursor at = sorted_seek(&found->delayed.records, after_due_ms, after_id + 1);
    for (const struct timed_item *timed; count < count_max && (timed = sorted_record(at));
         sorted_advance(&at)) {
        views[count] = view_message(broker, &timed->item);
        views[count++].due_ms = timed->due_ms;
    }
    return count;
}
