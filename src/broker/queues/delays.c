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

void delays_on_due(struct broker *broker, struct timer *timer) {
    struct exchange *exchange = CONTAINER_OF(timer, struct exchange, base.timer);
    for (const struct timed_item *first; (first = sorted_first(&exchange->delayed.records));) {
        if (first->due_ms > broker->stamp.time_ms || broker->turn.steps_left-- <= 0) {
            timer_set(broker, timer, max_u64(first->due_ms, broker->stamp.time_ms));
            return;
        }
        delays_end(broker, exchange, sorted_start(&exchange->delayed.records), true);
    }
}
