/* A transaction's publishes are routed at once, while their headers are at hand, and kept as offers
 * to the targets found. Its acks wait in the channel's list of settled deliveries. */
#include "clients.h"

#define TRANSACTION_OFFERS_MAX 1000000

static void add_offer(struct broker *broker, struct channel *channel, struct offer offer) {
    offer.sequence = ++channel->last_sequence;
    item_hold(broker, &offer.item);
    sorted_insert(&channel->offers, &offer);
}

static uint64_t target_id(const struct target *target) {
    if (target->kind == OFFER_REPLY) return target->consumer->channel->id;
    return target->kind == OFFER_QUEUE ? target->queue->base.id : target->exchange->base.id;
}

/* False if it has gone since. */
static bool find_target(const struct broker *broker, const struct offer *offer,
                        struct target *target) {
    target->kind = offer->kind;
    if (offer->kind == OFFER_REPLY) {
        struct channel *channel =
            OWNER(tree_find_id(&broker->channels, offer->target_id), struct channel, by_id);
        target->consumer = channel != NULL ? channel->reply_consumer : NULL;
        return target->consumer != NULL;
    }
    struct destination *destination = destination_with_id(broker, offer->target_id);
    if (offer->kind == OFFER_QUEUE) return (target->queue = as_queue(destination)) != NULL;
    return (target->exchange = as_exchange(destination)) != NULL;
}

bool transaction_add(struct broker *broker, struct channel *channel, struct exchange *exchange,
                     const struct item *item, struct bytes headers, bool is_mandatory) {
    const struct plan *plan = broker->plan;
    if (channel->offers.count + max_u64(plan->count, 1) > TRANSACTION_OFFERS_MAX)
        return refuse(broker, AMQP_PRECONDITION_FAILED,
                      "a transaction may put %d messages into queues at most",
                      TRANSACTION_OFFERS_MAX);
    if (plan->count == 0) {
        if (is_mandatory)
            add_offer(broker, channel, (struct offer){.kind = OFFER_RETURN, .item = *item});
        return true;
    }
    if (deduplicates(&exchange->base))
        add_offer(broker, channel,
                  (struct offer){0, exchange->base.id, OFFER_BEGIN, 0,
                                 dedupe_mark_of(&exchange->base, headers), *item});
    for (const struct target *target = plan->targets; target < plan->targets + plan->count;
         target++)
        add_offer(broker, channel,
                  (struct offer){0, target_id(target), target->kind,
                                 target->kind == OFFER_DELAY ? plan->delay_ms : 0,
                                 target_mark(target, headers), *item});
    return true;
}

static bool all_queues_have_room(struct broker *broker, const struct channel *channel) {
    uint64_t mark = ++broker->plan->mark;
    for (struct sorted_cursor at = sorted_start(&channel->offers); sorted_record(at);
         sorted_advance(&at)) {
        const struct offer *offer = sorted_record(at);
        struct target target;
        if (offer->kind != OFFER_QUEUE || !find_target(broker, offer, &target)) continue;
        struct queue *queue = target.queue;
        if (dedupe_has(broker, &queue->base, &offer->mark)) continue;
        if (queue->base.mark != mark) queue->offered_count = queue->offered_bytes = 0;
        queue->base.mark = mark;
        queue->offered_bytes += offer->item.body_size;
        if (queue_would_refuse(queue, ++queue->offered_count, queue->offered_bytes))
            return refuse(broker, AMQP_PRECONDITION_FAILED,
                          "nothing was committed, as " NAMED " is full", NAMED_AS(&queue->base));
    }
    return true;
}

/* `duplicate` is the latest message that its exchange had seen before. */
static void carry_out(struct broker *broker, struct channel *channel, const struct offer *offer,
                      struct blob_ref *duplicate) {
    struct target target;
    if (offer->kind == OFFER_RETURN) {
        message_give_back(broker, channel, offer->item);
    } else if (!find_target(broker, offer, &target)) {
        tally(channel->vhost, NULL, NULL, COUNT_DROP_PURGED, offer->kind != OFFER_BEGIN);
    } else if (offer->kind != OFFER_BEGIN) {
        if (!target_has_seen(broker, &target, &offer->mark))
            target_give(broker, &target, &offer->item, &offer->mark, offer->delay_ms);
    } else if (dedupe_has(broker, &target.exchange->base, &offer->mark)) {
        tally(channel->vhost, NULL, channel, COUNT_DROP_DUPLICATE, 1);
        *duplicate = item_ref(&offer->item);
    } else {
        dedupe_add(broker, &target.exchange->base, &offer->mark);
    }
}

static bool is_transactional(struct broker *broker, const struct channel *channel) {
    return channel->mode == CHANNEL_TRANSACTIONAL ||
           refuse(broker, AMQP_PRECONDITION_FAILED, "channel is not transactional");
}

static bool is_of_message(const struct offer *offer, struct blob_ref message) {
    return offer->item.index == message.index && offer->item.position == message.position;
}

/* It stops only between messages, as `duplicate` is not kept from one step to the next. */
void transaction_continue_commit(struct broker *broker, struct channel *channel) {
    int64_t left = STEPS_PER_ENTRY;
    for (struct delivery delivery; left > 0 && sorted_pop(&channel->settled, &delivery); left--) {
        turn_earn_steps(broker, 1);
        delivery_settle(broker, channel, &delivery, delivery.outcome);
    }
    struct blob_ref duplicate = {0}, latest = {0};
    for (const struct offer *next; (next = sorted_first(&channel->offers)); left--) {
        if (left <= 0 && !is_of_message(next, latest)) return;
        struct offer offer = *next;
        sorted_remove(&channel->offers, sorted_start(&channel->offers));
        latest = item_ref(&offer.item);
        if (!is_of_message(&offer, duplicate)) carry_out(broker, channel, &offer, &duplicate);
        item_release(broker, &offer.item);
    }
    if (channel->settled.count > 0) return;
    channel->mode = CHANNEL_TRANSACTIONAL;
    struct effect *effect = turn_tell(broker, &channel->speaker, EFFECT_DONE);
    if (effect != NULL) effect->done = (struct effect_done){PB__COMMAND__ACTION_TX_COMMIT};
}

void transaction_finish_commit(struct broker *broker, struct channel *channel) {
    while (channel->mode == CHANNEL_COMMITTING) transaction_continue_commit(broker, channel);
}

bool apply_tx_commit(struct broker *broker, struct channel *channel, const Pb__Command *command) {
    (void)command;
    if (!is_transactional(broker, channel) || !all_queues_have_room(broker, channel)) return false;
    channel->mode = CHANNEL_COMMITTING;
    transaction_continue_commit(broker, channel);
    if (channel->mode == CHANNEL_COMMITTING)
        timer_bring_forward(broker, &channel->timer, broker->stamp.time_ms);
    return true;
}

void transaction_roll_back(struct broker *broker, struct channel *channel) {
    items_release_all(broker, &channel->offers);
    for (struct delivery delivery; sorted_pop(&channel->settled, &delivery);)
        sorted_insert(&channel->unacked, &delivery);
}

bool apply_tx_rollback(struct broker *broker, struct channel *channel, const Pb__Command *command) {
    (void)command;
    if (!is_transactional(broker, channel)) return false;
    transaction_roll_back(broker, channel);
    return true;
}

bool apply_tx_select(struct broker *broker, struct channel *channel, const Pb__Command *command) {
    (void)command;
    if (channel->mode == CHANNEL_CONFIRMING)
        return refuse(broker, AMQP_PRECONDITION_FAILED, "cannot switch from confirm to tx mode");
    channel->mode = CHANNEL_TRANSACTIONAL;
    return true;
}
