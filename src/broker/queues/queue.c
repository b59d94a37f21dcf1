/* A queue's ready messages: one list, in the order of delivery. A message keeps its key while a
 * consumer holds it, so a requeue finds its old place. */
#include "../clients/clients.h"

void queue_insert(struct queue *queue, const struct item *item) {
    shelf_put(&queue->ready, item);
    queue->expired_below_key = min_u64(queue->expired_below_key, item->key);
    queue->ready_bytes += item->body_size;
    queue->base.vhost->totals.messages_ready++;
    if (item->ttl_ms != NO_TTL)
        sorted_insert(&queue->expiries,
                      &(struct expiry){time_after(item->enqueued_ms, item->ttl_ms), item->key});
}

struct item queue_take(struct queue *queue, struct sorted_cursor at) {
    struct item item = shelf_take(&queue->ready, at);
    queue->ready_bytes -= item.body_size;
    queue->base.vhost->totals.messages_ready--;
    if (item.ttl_ms != NO_TTL) {
        uint64_t due_ms = time_after(item.enqueued_ms, item.ttl_ms);
        sorted_remove(&queue->expiries, sorted_seek(&queue->expiries, due_ms, item.key));
    }
    return item;
}

/* The first message of a priority below this one's. */
struct sorted_cursor queue_next_priority(const struct queue *queue, const struct item *item) {
    return sorted_seek(&queue->ready.records, item->key | ((1ULL << RANK_SHIFT) - 1), UINT64_MAX);
}

static bool is_beyond_limits(const struct queue *queue, uint64_t more_count, uint64_t more_bytes) {
    return queue->ready.records.count + more_count > setting_of(&queue->base, MAX_LENGTH) ||
           queue->ready_bytes + more_bytes > setting_of(&queue->base, MAX_LENGTH_BYTES);
}

static bool drops_head(const struct queue *queue) {
    uint64_t overflow = setting_of(&queue->base, OVERFLOW);
    return overflow == UNSET || overflow == OVERFLOW_DROP_HEAD;
}

bool queue_would_refuse(const struct queue *queue, uint64_t more_count, uint64_t more_bytes) {
    return !drops_head(queue) && is_beyond_limits(queue, more_count, more_bytes);
}

void queue_run(struct broker *broker, struct queue *queue) {
    while (queue->ready.records.count > 0) {
        struct consumer *consumer = consumer_whose_turn(broker, queue);
        if (consumer == NULL && !(drops_head(queue) && is_beyond_limits(queue, 0, 0))) return;
        if (broker->turn.steps_left <= 0) {
            timer_bring_forward(broker, &queue->base.timer, broker->stamp.time_ms);
            return;
        }
        struct item item = queue_take(queue, sorted_start(&queue->ready.records));
        broker->turn.steps_left--;
        if (item_deadline_ms(queue, &item) <= broker->stamp.time_ms) {
            dead_letter(broker, queue, item, DEATH_EXPIRED);
        } else if (consumer == NULL) {
            dead_letter(broker, queue, item, DEATH_MAXLEN);
        } else {
            broker->turn.steps_left -= item.body_size / BODY_BYTES_PER_STEP;
            consumer_deliver(broker, consumer, &item);
        }
    }
}

void queue_wake(struct broker *broker, struct queue *queue) {
    if (queue->prev == NULL) DL_APPEND(broker->turn.awake, queue);
}

static void leave_awake(struct broker *broker, struct queue *queue) {
    DL_DELETE(broker->turn.awake, queue);
    queue->prev = NULL;
}

void queues_run_awake(struct broker *broker) {
    while (broker->turn.awake != NULL) {
        struct queue *queue = broker->turn.awake;
        leave_awake(broker, queue);
        queue_run(broker, queue);
    }
}

static uint64_t next_key(struct queue *queue, uint64_t priority) {
    uint64_t top = setting_of(&queue->base, MAX_PRIORITY);
    uint64_t rank = top == UNSET ? 0 : top - min_u64(priority, top);
    return rank << RANK_SHIFT | ++queue->base.last_sequence;
}

void queue_enqueue(struct broker *broker, struct queue *queue, struct item item) {
    item.key = next_key(queue, item.priority);
    item.enqueued_ms = broker->stamp.time_ms;
    item.deliveries = 0;
    queue->counters.of[COUNT_PUBLISH]++;
    digest_add(broker, queue->base.id ^ item.key);

    struct consumer *consumer = consumer_whose_turn(broker, queue);
    if (consumer != NULL && queue->ready.records.count == 0) {
        consumer_deliver(broker, consumer, &item);
        return;
    }
    uint64_t deadline_ms = item_deadline_ms(queue, &item);
    if (deadline_ms <= broker->stamp.time_ms) {
        dead_letter(broker, queue, item, DEATH_EXPIRED);
        return;
    }
    queue_insert(queue, &item);
    timer_bring_forward(broker, &queue->base.timer, deadline_ms);
    if (consumer == NULL && !is_beyond_limits(queue, 0, 0)) return;
    turn_earn_steps(broker, 1);
    queue_run(broker, queue);
}

uint64_t queue_delivery_limit(const struct queue *queue) {
    uint64_t limit = setting_of(&queue->base, DELIVERY_LIMIT);
    bool has_default =
        queue->base.is_quorum && setting_of(&queue->base, DEAD_LETTER_EXCHANGE) != UNSET;
    return limit == UNSET && has_default ? QUORUM_DELIVERY_LIMIT : limit;
}

/* It grows by the minimum with each delivery, up to the maximum if there is one. */
static uint64_t retry_delay_ms(const struct queue *queue, uint64_t deliveries,
                               enum settlement why) {
    uint64_t type = setting_of(&queue->base, RETRY_TYPE);
    uint64_t min_ms = setting_of(&queue->base, RETRY_MIN);
    uint64_t max_ms = setting_of(&queue->base, RETRY_MAX);
    bool applies =
        type == RETRY_ALL || type == (why == SETTLE_FAIL ? RETRY_FAILED : RETRY_RETURNED);
    if (!applies || min_ms == UNSET) return 0;
    return min_u64(min_ms * deliveries, max_ms == UNSET ? min_ms : max_ms);
}

void queue_requeue(struct broker *broker, struct queue *queue, struct item item,
                   enum settlement why) {
    if (item.deliveries < DELIVERIES_MAX) item.deliveries++;
    if (item.deliveries > queue_delivery_limit(queue)) {
        dead_letter(broker, queue, item, DEATH_DELIVERY_LIMIT);
        return;
    }
    uint64_t due_ms = item_deadline_ms(queue, &item);
    uint64_t delay_ms = retry_delay_ms(queue, item.deliveries, why);
    if (delay_ms > 0) {
        due_ms = min_u64(due_ms, time_after(broker->stamp.time_ms, delay_ms));
        shelf_put(&queue->retrying, &(struct timed_item){due_ms, item});
        queue->base.vhost->totals.messages_delayed++;
    } else {
        queue_insert(queue, &item);
        queue_wake(broker, queue);
    }
    timer_bring_forward(broker, &queue->base.timer, due_ms);
}

uint64_t queue_purge(struct broker *broker, struct queue *queue) {
    struct vhost *vhost = queue->base.vhost;
    uint64_t count = queue->ready.records.count + queue->retrying.records.count;
    vhost->totals.messages_ready -= queue->ready.records.count;
    vhost->totals.messages_delayed -= queue->retrying.records.count;
    tally(vhost, queue, NULL, COUNT_DROP_PURGED, count);
    shelf_discard(broker, &queue->ready);
    shelf_discard(broker, &queue->retrying);
    sorted_discard(&queue->expiries, &broker->garbage);
    queue->ready_bytes = 0;
    return count;
}

void queue_empty(struct broker *broker, struct queue *queue) {
    queue_purge(broker, queue);
    consumers_lose_queue(broker, queue);
    queue->base.vhost->totals.messages_unacked -= queue->unacked_count;
    if (queue->owner != NULL) tree_remove(&queue->owner->exclusive_queues, &queue->at_owner);
    if (queue->prev != NULL) leave_awake(broker, queue);
    broker->churn.queues_deleted++;
}
