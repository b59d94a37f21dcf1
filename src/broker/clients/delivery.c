/* A message from when it is assigned to a consumer until it is settled. */
#include "clients.h"

/* At least, as a check reads all of a channel's deliveries. */
#define TIMEOUT_CHECK_PERIOD_MS 250

/* `sign` is 1 or -1. */
static inline void count_held(struct consumer *consumer, const struct delivery *delivery,
                              uint64_t sign) {
    consumer->held_count += sign;
    if (consumer->no_ack) return;
    if (!consumer->is_get) consumer->channel->credit_used += sign;
    if (consumer->queue == NULL) return;
    consumer->queue->unacked_count += sign;
    consumer->queue->unacked_bytes += sign * delivery->item.body_size;
    consumer->channel->vhost->totals.messages_unacked += sign;
}

static bool is_in_window(const struct channel *channel, const struct delivery *delivery) {
    return delivery->is_windowed && delivery->tag > channel->written_tag;
}

static void count_window(struct consumer *consumer, const struct delivery *delivery,
                         uint64_t sign) {
    if (!is_in_window(consumer->channel, delivery)) return;
    consumer->window_count += sign;
    consumer->window_bytes += sign * delivery->item.body_size;
    consumer->channel->windowed_count += sign;
}

void delivery_count_in(struct consumer *consumer, const struct delivery *delivery) {
    count_held(consumer, delivery, 1);
    count_window(consumer, delivery, 1);
}

static void announce(struct broker *broker, struct consumer *consumer,
                     const struct delivery *delivery) {
    struct effect *effect = turn_tell(broker, &consumer->channel->speaker,
                                      consumer->is_get ? EFFECT_GET_OK : EFFECT_DELIVER);
    if (effect == NULL) return;
    if (consumer->effect_tag_serial != broker->turn.serial) {
        consumer->effect_tag_serial = broker->turn.serial;
        consumer->effect_tag = turn_copy(broker, consumer->tag);
    }
    const struct queue *queue = consumer->queue;
    bool shows_count = queue != NULL &&
                       (queue->base.is_quorum || setting_of(&queue->base, DELIVERY_LIMIT) != UNSET);
    effect->delivery = (struct effect_delivery){
        .delivery_tag = delivery->tag,
        .consumer_tag = consumer->effect_tag,
        .delivery_count = shows_count ? delivery->item.deliveries : 0,
        .messages_left = queue != NULL ? (uint32_t)queue->ready.records.count : 0,
        .redelivered = delivery->item.deliveries > 0,
        .needs_written = consumer->no_ack || delivery->is_windowed,
        .credit_is_low = consumer_credit_is_low(consumer),
    };
    place_for_effect(broker, &effect->delivery.place, &delivery->item);
}

void consumer_deliver(struct broker *broker, struct consumer *consumer, const struct item *item) {
    struct channel *channel = consumer->channel;
    struct delivery delivery = {
        .tag = ++channel->last_tag,
        .consumer_id = consumer->id,
        .deadline_ms = consumer->no_ack
                           ? NEVER
                           : time_after(broker->stamp.time_ms, consumer_timeout_ms(consumer)),
        .is_windowed = consumer->prefetch == 0 && !consumer->is_get,
        .item = *item,
    };
    sorted_insert(consumer->no_ack ? &channel->unwritten : &channel->unacked, &delivery);
    timer_bring_forward(broker, &channel->timer, delivery.deadline_ms);
    delivery_count_in(consumer, &delivery);
    enum message_counter counter = consumer->is_get ? COUNT_GET : COUNT_DELIVER;
    tally(channel->vhost, consumer->queue, channel, counter + consumer->no_ack, 1);
    if (item->deliveries > 0) tally(channel->vhost, consumer->queue, channel, COUNT_REDELIVER, 1);
    digest_add(broker, consumer->id ^ item->key);
    announce(broker, consumer, &delivery);
    if (consumer->place != CONSUMER_READY) return;
    if (consumer->next != NULL) consumer_move(broker, consumer, CONSUMER_READY);
    consumer_review(broker, consumer);
}

static void let_go(struct broker *broker, struct consumer *consumer,
                   const struct delivery *delivery, enum settlement how) {
    struct queue *queue = consumer->queue;
    count_held(consumer, delivery, (uint64_t)-1);
    count_window(consumer, delivery, (uint64_t)-1);
    if (how == SETTLE_ACK || queue == NULL)
        item_release(broker, &delivery->item);
    else if (how == SETTLE_DISCARD)
        dead_letter(broker, queue, delivery->item, DEATH_REJECTED);
    else
        queue_requeue(broker, queue, delivery->item, how);
}

/* Settles the first of `count` deliveries that lie side by side, and those right after it that went
 * to the same consumer, up to a tag. Returns how many. Which deliveries lie side by side differs
 * on a node that loaded a snapshot, so nothing may depend on where a run ends. */
static size_t settle_run(struct broker *broker, struct channel *channel, const struct delivery *run,
                         size_t count, uint64_t last_tag, enum settlement how) {
    struct consumer *consumer = consumer_of(channel, run->consumer_id);
    size_t done = 0;
    while (done < count && run[done].consumer_id == consumer->id && run[done].tag <= last_tag)
        let_go(broker, consumer, &run[done++], how);
    if (how == SETTLE_ACK && !consumer->no_ack)
        tally(channel->vhost, consumer->queue, channel, COUNT_ACK, done);
    consumer_review(broker, consumer);
    consumer_free_if_done(consumer);
    return done;
}

void delivery_settle(struct broker *broker, struct channel *channel,
                     const struct delivery *delivery, enum settlement how) {
    settle_run(broker, channel, delivery, 1, delivery->tag, how);
}

/* Runs are settled where they lie, which holds only as long as settling delivers nothing: it just
 * wakes queues. Returns how many deliveries it settled. */
static uint64_t settle_up_to(struct broker *broker, struct channel *channel,
                             struct sorted *deliveries, uint64_t last_tag, enum settlement how) {
    uint64_t count_before = deliveries->count;
    for (const struct delivery *first;
         (first = sorted_first(deliveries)) && first->tag <= last_tag;)
        sorted_remove_front(deliveries, settle_run(broker, channel, first,
                                                   sorted_front_count(deliveries), last_tag, how));
    return count_before - deliveries->count;
}

/* It earns no steps, or a run of recovers could deliver the same messages without end. */
void deliveries_requeue(struct broker *broker, struct channel *channel, struct sorted *deliveries,
                        enum settlement how) {
    settle_up_to(broker, channel, deliveries, UINT64_MAX, how);
}

static void settle_or_defer(struct broker *broker, struct channel *channel, struct sorted_cursor at,
                            enum settlement how) {
    struct delivery delivery = *(const struct delivery *)sorted_record(at);
    sorted_remove(&channel->unacked, at);
    if (channel->mode != CHANNEL_TRANSACTIONAL) {
        turn_earn_steps(broker, 1);
        delivery_settle(broker, channel, &delivery, how);
        return;
    }
    struct consumer *consumer = consumer_of(channel, delivery.consumer_id);
    count_window(consumer, &delivery, (uint64_t)-1);
    consumer_review(broker, consumer);
    delivery.is_windowed = false;
    delivery.outcome = how;
    sorted_insert(&channel->settled, &delivery);
}

static bool find_unacked(struct broker *broker, const struct channel *channel, uint64_t tag,
                         struct sorted_cursor *at) {
    *at = sorted_seek(&channel->unacked, tag, 0);
    const struct delivery *delivery = sorted_record(*at);
    return (delivery != NULL && delivery->tag == tag) ||
           refuse(broker, AMQP_PRECONDITION_FAILED, "unknown delivery tag %" PRIu64, tag);
}

static enum settlement settlement_of(const Pb__Settle *settle) {
    if (settle->outcome == PB__OUTCOME__ACK) return SETTLE_ACK;
    if (settle->outcome == PB__OUTCOME__REJECT) return SETTLE_DISCARD;
    return settle->by_nack ? SETTLE_RETURN : SETTLE_FAIL;
}

bool apply_settle(struct broker *broker, struct channel *channel, const Pb__Command *command) {
    const Pb__Settle *settle = command->settle;
    enum settlement how = settlement_of(settle);
    struct sorted_cursor at;
    if (!settle->multiple && !settle->all) {
        for (uint64_t tag = settle->first; tag <= settle->last; tag++) {
            if (!find_unacked(broker, channel, tag, &at)) return false;
            settle_or_defer(broker, channel, at, how);
        }
        return true;
    }
    if (!settle->all && !find_unacked(broker, channel, settle->last, &at)) return false;
    if (channel->mode != CHANNEL_TRANSACTIONAL) {
        turn_earn_steps(broker,
                        settle_up_to(broker, channel, &channel->unacked, settle->last, how));
        return true;
    }
    for (const struct delivery *first;
         (first = sorted_first(&channel->unacked)) && first->tag <= settle->last;)
        settle_or_defer(broker, channel, sorted_start(&channel->unacked), how);
    return true;
}

static void leave_window(struct broker *broker, struct channel *channel, uint64_t last_tag) {
    struct sorted_cursor at = sorted_seek(&channel->unacked, channel->written_tag, UINT64_MAX);
    for (const struct delivery *delivery;
         channel->windowed_count > 0 && (delivery = sorted_record(at)) && delivery->tag <= last_tag;
         sorted_advance(&at)) {
        struct consumer *consumer = consumer_of(channel, delivery->consumer_id);
        count_window(consumer, delivery, (uint64_t)-1);
        consumer_review(broker, consumer);
        turn_earn_steps(broker, 1);
    }
}

bool apply_written(struct broker *broker, struct channel *channel, const Pb__Command *command) {
    uint64_t tag = min_u64(command->written->delivery_tag, channel->last_tag);
    turn_earn_steps(broker, settle_up_to(broker, channel, &channel->unwritten, tag, SETTLE_ACK));
    leave_window(broker, channel, tag);
    channel->written_tag = max_u64(channel->written_tag, tag);

    struct item item;
    for (size_t i = 0; i < command->written->returns && sorted_pop(&channel->returns, &item); i++)
        item_release(broker, &item);
    return true;
}

bool apply_recover(struct broker *broker, struct channel *channel, const Pb__Command *command) {
    (void)command;
    deliveries_requeue(broker, channel, &channel->unacked, SETTLE_RETURN);
    return true;
}

static const struct delivery *most_urgent(const struct sorted *deliveries,
                                          const struct delivery *so_far) {
    for (struct sorted_cursor at = sorted_start(deliveries); sorted_record(at);
         sorted_advance(&at)) {
        const struct delivery *delivery = sorted_record(at);
        if (so_far == NULL || delivery->deadline_ms < so_far->deadline_ms) so_far = delivery;
    }
    return so_far;
}

void deliveries_check_timeout(struct broker *broker, struct channel *channel) {
    const struct delivery *urgent =
        most_urgent(&channel->settled, most_urgent(&channel->unacked, NULL));
    uint64_t now_ms = broker->stamp.time_ms;
    if (urgent == NULL) return;
    if (urgent->deadline_ms > now_ms) {
        timer_set(broker, &channel->timer,
                  max_u64(urgent->deadline_ms, now_ms + TIMEOUT_CHECK_PERIOD_MS));
        return;
    }
    (void)refuse(broker, AMQP_PRECONDITION_FAILED,
                 "delivery acknowledgement on channel %" PRIu64
                 " timed out. Timeout value used: %" PRIu64 " ms",
                 channel->number, consumer_timeout_ms(consumer_of(channel, urgent->consumer_id)));
    turn_emit_refusal(broker, channel->speaker.lease, channel->speaker.node.number, 0);
    client_channel_end(broker, channel);
}
