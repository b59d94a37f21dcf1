/* The messages that wait in an x-delayed-message exchange. */
#include "queues.h"

void delays_add(struct broker *broker, struct exchange *exchange, struct item item,
                uint64_t delay_ms) {
    uint64_t due_ms = time_after(broker->stamp.time_ms, delay_ms);
    item.key = ++exchange->base.last_sequence;
    item.enqueued_ms = broker->stamp.time_ms;
    shelf_put(&exchange->delayed, &(struct timed_item){due_ms, item});
    exchange->base.vhost->totals.messages_delayed++;
    timer_bring_forward(broker, &exchange->base.timer, due_ms);
    digest_add(broker, exchange->base.id ^ due_ms);
}

void delays_end(struct broker *broker, struct exchange *exchange, struct sorted_cursor at,
                bool release) {
    struct item item = shelf_take(&exchange->delayed, at);
    exchange->base.vhost->totals.messages_delayed--;
    if (release) {
        park_delayed(broker, exchange, item);
    } else {
        tally(exchange->base.vhost, NULL, NULL, COUNT_DROP_PURGED, 1);
        item_release(broker, &item);
    }
}

void delays_cancel_all(struct broker *broker, struct exchange *exchange) {
    uint64_t count = exchange->delayed.records.count;
    exchange->base.vhost->totals.messages_delayed -= count;
    tally(exchange->base.vhost, NULL, NULL, COUNT_DROP_PURGED, count);
    shelf_discard(broker, &exchange->delayed);
}

void delays_release_all(struct broker *broker, struct exchange *exchange) {
    exchange->released_sequence = exchange->base.last_sequence;
    timer_bring_forward(broker, &exchange->base.timer, broker->stamp.time_ms);
}

/* Passes over what has arrived since the release. False if it ran out of steps. */
static bool continue_release(struct broker *broker, struct exchange *exchange) {
    const struct sorted *records = &exchange->delayed.records;
    struct sorted_cursor at = sorted_start(records);
    for (const struct timed_item *each;
         exchange->released_sequence > 0 && (each = sorted_record(at));) {
        uint64_t due_ms = each->due_ms, key = each->item.key;
        if (key > exchange->released_sequence && due_ms > broker->stamp.time_ms) {
            sorted_advance(&at);
            continue;
        }
        if (broker->turn.steps_left-- <= 0) return false;
        delays_end(broker, exchange, at, true);
        at = sorted_seek(records, due_ms, key);
    }
    exchange->released_sequence = 0;
    return true;
}

void delays_on_due(struct broker *broker, struct timer *timer) {
    struct exchange *exchange = CONTAINER_OF(timer, struct exchange, base.timer);
    if (!continue_release(broker, exchange)) {
        timer_set(broker, timer, broker->stamp.time_ms);
        return;
    }
    for (const struct timed_item *first; (first = sorted_first(&exchange->delayed.records));) {
        if (first->due_ms > broker->stamp.time_ms || broker->turn.steps_left-- <= 0) {
            timer_set(broker, timer, max_u64(first->due_ms, broker->stamp.time_ms));
            return;
        }
        delays_end(broker, exchange, sorted_start(&exchange->delayed.records), true);
    }
}
