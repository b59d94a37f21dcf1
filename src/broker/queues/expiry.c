/* What time does to a queue. Its own TTL needs no index, as the oldest message of each priority is
 * the first; messages with a TTL of their own are also listed by when that ends. */
#include "queues.h"

uint64_t item_deadline_ms(const struct queue *queue, const struct item *item) {
    uint64_t ttl_ms = min_u64(item->ttl_ms, setting_of(&queue->base, MESSAGE_TTL));
    return ttl_ms == NO_TTL ? NEVER : time_after(item->enqueued_ms, ttl_ms);
}

/* The expired ones may be millions, so they are left to the timer, which is due. */
bool queue_take_first(struct broker *broker, struct queue *queue, struct item *item) {
    struct sorted_cursor at = sorted_seek(&queue->ready.records, queue->expired_below_key, 0);
    for (const struct item *each; (each = sorted_record(at)); sorted_advance(&at)) {
        queue->expired_below_key = each->key;
        if (item_deadline_ms(queue, each) <= broker->stamp.time_ms) continue;
        *item = queue_take(queue, at);
        return true;
    }
    return false;
}

static uint64_t unused_deadline_ms(const struct queue *queue) {
    if (queue->consumer_count > 0) return NEVER;
    return time_after(queue->used_ms, setting_of(&queue->base, EXPIRES));
}

void queue_touch(struct broker *broker, struct queue *queue) {
    queue->used_ms = broker->stamp.time_ms;
    timer_bring_forward(broker, &queue->base.timer, unused_deadline_ms(queue));
}

static bool take_step(struct broker *broker, uint64_t due_ms) {
    return due_ms <= broker->stamp.time_ms && broker->turn.steps_left-- > 0;
}

/* These three return when they next have something to do. */

static uint64_t end_retries(struct broker *broker, struct queue *queue) {
    for (const struct timed_item *first; (first = sorted_first(&queue->retrying.records));) {
        if (!take_step(broker, first->due_ms)) return first->due_ms;
        struct item item = shelf_take(&queue->retrying, sorted_start(&queue->retrying.records));
        queue->base.vhost->totals.messages_delayed--;
        queue_insert(queue, &item);
    }
    return NEVER;
}

static uint64_t expire_by_own_ttl(struct broker *broker, struct queue *queue) {
    for (const struct expiry *first; (first = sorted_first(&queue->expiries));) {
        if (!take_step(broker, first->due_ms)) return first->due_ms;
        struct item item = queue_take(queue, sorted_seek(&queue->ready.records, first->key, 0));
        dead_letter(broker, queue, item, DEATH_EXPIRED);
    }
    return NEVER;
}

static uint64_t expire_by_queue_ttl(struct broker *broker, struct queue *queue) {
    uint64_t next_ms = NEVER;
    if (setting_of(&queue->base, MESSAGE_TTL) == UNSET) return next_ms;
    struct sorted_cursor at = sorted_start(&queue->ready.records);
    for (const struct item *oldest; (oldest = sorted_record(at));) {
        uint64_t due_ms = item_deadline_ms(queue, oldest);
        if (take_step(broker, due_ms)) {
            struct item item = queue_take(queue, at);
            dead_letter(broker, queue, item, DEATH_EXPIRED);
            at = sorted_seek(&queue->ready.records, item.key, 0);
        } else {
            next_ms = min_u64(next_ms, due_ms);
            at = queue_next_priority(queue, oldest);
        }
    }
    return next_ms;
}

void queue_on_due(struct broker *broker, struct timer *timer) {
    struct queue *queue = CONTAINER_OF(timer, struct queue, base.timer);
    uint64_t next_ms = unused_deadline_ms(queue);
    if (next_ms <= broker->stamp.time_ms) {
        destination_delete(broker, &queue->base);
        return;
    }
    next_ms = min_u64(next_ms, end_retries(broker, queue));
    queue_run(broker, queue);
    next_ms = min_u64(next_ms, expire_by_own_ttl(broker, queue));
    next_ms = min_u64(next_ms, expire_by_queue_ttl(broker, queue));
    timer_bring_forward(broker, timer, max_u64(next_ms, broker->stamp.time_ms));
}
