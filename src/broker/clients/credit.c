/* Which consumer gets a queue's next message. Only those with credit are in line, so picking one
 * takes the same time among thousands as among two. */
#include "clients.h"

static bool has_credit(const struct consumer *consumer) {
    if (consumer->prefetch > 0) return consumer->held_count < consumer->prefetch;
    return consumer->window_count < WINDOW_MESSAGES && consumer->window_bytes < WINDOW_BYTES;
}

static bool channel_has_credit(const struct channel *channel) {
    return channel->global_prefetch == 0 || channel->credit_used < channel->global_prefetch;
}

bool consumer_credit_is_low(const struct consumer *consumer) {
    const struct channel *channel = consumer->channel;
    if (channel->global_prefetch > 0 && channel->credit_used * 2 >= channel->global_prefetch)
        return true;
    if (consumer->prefetch > 0) return consumer->held_count * 2 >= consumer->prefetch;
    return consumer->window_count * 2 >= WINDOW_MESSAGES ||
           consumer->window_bytes * 2 >= WINDOW_BYTES;
}

static struct consumer **line_of(struct consumer *consumer) {
    return consumer->place == CONSUMER_READY ? &consumer->tier->ready : &consumer->channel->waiting;
}

void consumer_move(struct broker *broker, struct consumer *consumer, enum consumer_place place) {
    if (consumer->place != CONSUMER_IDLE) {
        struct consumer **line = line_of(consumer);
        ASSERT(*line != consumer || consumer->prev == consumer || consumer->next != NULL);
        DL_DELETE(*line, consumer);
    }
    consumer->place = place;
    if (place == CONSUMER_IDLE) return;
    struct consumer **line = line_of(consumer);
    consumer->turn = ++broker->last_turn;
    DL_APPEND(*line, consumer);
}

struct consumer *consumer_whose_turn(struct broker *broker, struct queue *queue) {
    for (struct tier *tier = queue->tiers; tier != NULL; tier = tier->next) {
        while (tier->ready != NULL) {
            if (channel_has_credit(tier->ready->channel)) return tier->ready;
            consumer_move(broker, tier->ready, CONSUMER_WAITING);
        }
    }
    return NULL;
}

void consumer_review(struct broker *broker, struct consumer *consumer) {
    if (consumer->tier == NULL) return;
    struct queue *queue = consumer->queue;
    if (!has_credit(consumer) ||
        (queue->single_active != NULL && queue->single_active != consumer)) {
        consumer_move(broker, consumer, CONSUMER_IDLE);
    } else if (consumer->place == CONSUMER_IDLE) {
        consumer_move(broker, consumer, CONSUMER_READY);
        if (queue->ready.records.count > 0) queue_wake(broker, queue);
    }
}

/* Whoever has waited longest goes first, so that one busy queue cannot take all of the credit. */
void channel_share_credit(struct broker *broker, struct channel *channel) {
    while (channel->waiting != NULL && channel_has_credit(channel)) {
        struct consumer *consumer = channel->waiting;
        consumer_move(broker, consumer, CONSUMER_READY);
        queue_run(broker, consumer->queue);
    }
}

void tier_join(struct consumer *consumer, int64_t priority) {
    struct tier **link = &consumer->queue->tiers;
    while (*link != NULL && (*link)->priority > priority) link = &(*link)->next;
    if (*link == NULL || (*link)->priority != priority) {
        struct tier *tier = NEW(struct tier);
        *tier = (struct tier){.priority = priority, .next = *link};
        *link = tier;
    }
    consumer->tier = *link;
    consumer->tier->consumer_count++;
}

void tier_leave(struct consumer *consumer) {
    struct tier *tier = consumer->tier;
    consumer->tier = NULL;
    if (--tier->consumer_count > 0) return;
    struct tier **link = &consumer->queue->tiers;
    while (*link != tier) link = &(*link)->next;
    *link = tier->next;
    free(tier);
}
