/* Dead letters and delayed messages need new headers, which apply cannot read from disk. So they
 * are parked, until the leader has rewritten them and a Replace command routes the new blobs. */
#include "../clients/clients.h"
#include "warren/log.h"

#define LOSS_WARNING_PERIOD_MS 10000
#define ORIGIN_BYTES_MAX (17 + 3 * (1 + NAME_BYTES_MAX))

/* ---- Origins: shared by parked messages, and outliving the queue that they died in ---- */

static struct bytes origin_encode(uint8_t *space, const struct origin *origin) {
    uint8_t *to = uint_store(uint_store(space, origin->vhost_id, 8), origin->source_id, 8);
    to = uint_store(to, origin->has_routing_key, 1);
    to = bytes_store(uint_store(to, origin->queue.size, 1), origin->queue);
    to = bytes_store(uint_store(to, origin->exchange.size, 1), origin->exchange);
    to = bytes_store(uint_store(to, origin->routing_key.size, 1), origin->routing_key);
    return (struct bytes){space, (size_t)(to - space)};
}

struct origin *origin_create(struct broker *broker, uint64_t id, struct bytes content) {
    struct origin *origin = memory_alloc(sizeof *origin + content.size);
    bytes_store((uint8_t *)(origin + 1), content);
    content.data = (const uint8_t *)(origin + 1);
    struct reader reader = reader_of(content);
    origin->vhost_id = reader_uint(&reader, 8);
    origin->source_id = reader_uint(&reader, 8);
    origin->has_routing_key = reader_uint(&reader, 1);
    origin->queue = reader_sized(&reader, 1);
    origin->exchange = reader_sized(&reader, 1);
    origin->routing_key = reader_sized(&reader, 1);
    if (!reader_is_done(&reader) || tree_find(&broker->origin_contents, 0, content) != NULL) {
        free(origin);
        return NULL;
    }
    tree_add(&broker->origins, &origin->by_id, id, NO_NAME);
    tree_add(&broker->origin_contents, &origin->by_content, 0, content);
    return origin;
}

void origin_destroy(struct broker *broker, struct origin *origin) {
    tree_remove(&broker->origins, &origin->by_id);
    tree_remove(&broker->origin_contents, &origin->by_content);
    free(origin);
}

struct origin *origin_with_id(const struct broker *broker, uint64_t id) {
    return OWNER(tree_find_id(&broker->origins, id), struct origin, by_id);
}

/* ---- Parking ---- */

static void park(struct broker *broker, const struct origin *wanted, struct item item,
                 uint64_t reason) {
    uint8_t space[ORIGIN_BYTES_MAX];
    struct bytes content = origin_encode(space, wanted);
    struct origin *origin =
        OWNER(tree_find(&broker->origin_contents, 0, content), struct origin, by_content);
    if (origin == NULL) origin = origin_create(broker, ++broker->last_id, content);
    ASSERT(origin != NULL);
    origin->references++;
    sorted_insert(&broker->parked,
                  &(struct parked){++broker->last_parked_id, origin->by_id.number, reason, item});
}

static void note_loss(struct broker *broker, struct vhost *vhost, const struct origin *origin,
                      enum message_counter counter) {
    static const char *const causes[MESSAGE_COUNTERS] = {
        [COUNT_DROP_UNROUTABLE] = "has no route for it",
        [COUNT_DROP_PURGED] = "was deleted",
        [COUNT_DROP_NO_DEAD_LETTER_EXCHANGE] = "does not exist",
        [COUNT_DROP_DEAD_LETTER_UNROUTABLE] = "has no route for it",
        [COUNT_DROP_DEAD_LETTER_CYCLE] = "would send it round in a cycle",
    };
    tally(vhost, as_queue(destination_with_id(broker, origin->source_id)), NULL, counter, 1);
    if (!log_is_due(&broker->next_loss_warning_ms, broker->stamp.time_ms, LOSS_WARNING_PERIOD_MS))
        return;
    bool is_dead_letter = origin->queue.size > 0;
    turn_warn(broker, "dropped a %s%.*s%s, as " NAMED " %s",
              is_dead_letter ? "dead letter from queue '" : "delayed message",
              BYTES_PRINTED(origin->queue), is_dead_letter ? "'" : "",
              NAMED_IN("exchange", origin->exchange, vhost->name), causes[counter]);
}

void dead_letter(struct broker *broker, struct queue *queue, struct item item, enum death reason) {
    struct vhost *vhost = queue->base.vhost;
    const struct settings *settings = queue->base.settings;
    digest_add(broker, item.key + reason);
    if (settings->number[DEAD_LETTER_EXCHANGE] == UNSET) {
        tally(vhost, queue, NULL, COUNT_DROP_REJECTED + reason, 1);
        item_release(broker, &item);
        return;
    }
    struct origin origin = {
        .vhost_id = vhost_id(vhost),
        .source_id = queue->base.id,
        .queue = queue->base.name,
        .exchange = settings->text[DEAD_LETTER_EXCHANGE],
        .routing_key = settings->text[DEAD_LETTER_ROUTING_KEY],
        .has_routing_key = settings->number[DEAD_LETTER_ROUTING_KEY] != UNSET,
    };
    if (exchange_find(vhost, origin.exchange) == NULL) {
        note_loss(broker, vhost, &origin, COUNT_DROP_NO_DEAD_LETTER_EXCHANGE);
        item_release(broker, &item);
        return;
    }
    tally(vhost, queue, NULL, COUNT_DEAD_REJECTED + reason, 1);
    park(broker, &origin, item, reason);
}

void park_delayed(struct broker *broker, struct exchange *exchange, struct item item) {
    struct origin origin = {.vhost_id = vhost_id(exchange->base.vhost),
                            .source_id = exchange->base.id,
                            .exchange = exchange->base.name};
    park(broker, &origin, item, PARKED_BY_DELAY);
}

const struct parked *parked_find(const struct broker *broker, uint64_t id) {
    const struct parked *parked = sorted_record(sorted_seek(&broker->parked, id, 0));
    return parked != NULL && parked->id == id ? parked : NULL;
}

size_t broker_parked(const struct broker *broker, uint64_t after_id, struct parked_view *views,
                     size_t count_max) {
    size_t count = 0;
    struct sorted_cursor at = sorted_seek(&broker->parked, after_id, UINT64_MAX);
    for (const struct parked *parked; count < count_max && (parked = sorted_record(at));) {
        views[count++] = (struct parked_view){parked->id, item_ref(&parked->item)};
        sorted_advance(&at);
    }
    return count;
}

/* ---- Replacing ---- */

/* Nobody could be told of a refusal, so a full queue takes it. A dead letter is also no duplicate,
 * or a message could not come back for a retry. */
static void route_parked(struct broker *broker, struct vhost *vhost, const struct origin *origin,
                         const struct item *item, const struct routed_message *message) {
    bool is_dead_letter = !message->ignores_delay;
    struct bytes headers = message->properties->headers;
    struct exchange *exchange = is_dead_letter
                                    ? exchange_find(vhost, origin->exchange)
                                    : as_exchange(destination_with_id(broker, origin->source_id));
    if (exchange == NULL) {
        note_loss(broker, vhost, origin,
                  is_dead_letter ? COUNT_DROP_NO_DEAD_LETTER_EXCHANGE : COUNT_DROP_PURGED);
        return;
    }
    plan_route(broker, exchange, message);
    const struct plan *plan = broker->plan;
    if (plan->count == 0)
        note_loss(broker, vhost, origin,
                  is_dead_letter ? COUNT_DROP_DEAD_LETTER_UNROUTABLE : COUNT_DROP_UNROUTABLE);
    for (const struct target *target = plan->targets; target < plan->targets + plan->count;
         target++) {
        if (is_dead_letter && target->kind == OFFER_QUEUE &&
            deaths_form_cycle(headers, target->queue->base.name)) {
            note_loss(broker, vhost, origin, COUNT_DROP_DEAD_LETTER_CYCLE);
            continue;
        }
        struct dedupe_mark mark =
            target_mark(target, item->flags & ITEM_HAS_DIED ? NO_NAME : headers);
        if (!target_has_seen(broker, target, &mark))
            target_give(broker, target, item, &mark, plan->delay_ms);
    }
}

static bool replace_one(struct broker *broker, const struct parked *parked, struct bytes blob) {
    struct message message;
    struct amqp_properties properties;
    if (!message_decode(blob, &message)) return false;
    if (!amqp_properties_decode(message.properties, &properties))
        properties = (struct amqp_properties){0};
    struct item item = item_create(broker, blob, &message, &properties);
    if (item.flags != (parked->item.flags & ITEM_STAGED)) return false;
    if (item.flags & ITEM_STAGED) {
        if (staged_body_find(broker, item_ref(&item)) != NULL) return false;
        staged_body_create(broker, item_ref(&item),
                           staged_body_find(broker, item_ref(&parked->item))->chunks);
    }
    struct origin *origin = origin_with_id(broker, parked->origin_id);
    const struct destination *default_exchange = destination_with_id(broker, origin->vhost_id);
    item.flags = parked->item.flags | (parked->reason != PARKED_BY_DELAY ? ITEM_HAS_DIED : 0) |
                 (origin->has_routing_key ? ITEM_REKEYED : 0);
    item_hold(broker, &item);
    if (default_exchange != NULL)
        route_parked(broker, default_exchange->vhost, origin, &item,
                     &(struct routed_message){message.routing_key, &properties,
                                              .ignores_delay = parked->reason == PARKED_BY_DELAY,
                                              .ignores_copies = item.flags & ITEM_REKEYED});
    item_release(broker, &item);
    item_release(broker, &parked->item);
    if (--origin->references == 0) origin_destroy(broker, origin);
    return true;
}

void parked_replace(struct broker *broker, const Pb__Replace *replace) {
    struct reader blobs = blobs_from(broker, replace->position);
    for (size_t i = 0; i < replace->n_parked_ids; i++) {
        struct bytes blob = blob_read(&blobs);
        if (blobs.failed) return;
        const struct parked *found = parked_find(broker, replace->parked_ids[i]);
        if (found == NULL) continue;
        struct parked parked = *found;
        if (replace_one(broker, &parked, blob))
            sorted_remove(&broker->parked, sorted_seek(&broker->parked, parked.id, 0));
    }
}
