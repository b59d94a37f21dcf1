/* Starting and stopping consumers. One that is cancelled lasts until its deliveries are settled. */
#include "clients.h"

/* True if it is absent, which leaves `integer` alone. */
static bool integer_argument(struct bytes arguments, struct bytes name, int64_t *integer) {
    struct amqp_value value;
    return !amqp_table_find(arguments, name, &value) || amqp_value_integer(value, integer);
}

static void start(struct broker *broker, struct consumer *consumer) {
    struct channel *channel = consumer->channel;
    struct queue *queue = consumer->queue;
    tree_add(&channel->tags, &consumer->by_tag, 0, consumer->tag);
    if (queue == NULL) {
        channel->reply_consumer = consumer;
        tree_add(&channel->vhost->reply_consumers, &consumer->by_address, 0,
                 consumer->reply_address);
        return;
    }
    int64_t priority = 0;
    integer_argument(consumer->arguments, BYTES("x-priority"), &priority);
    tier_join(consumer, priority);
    tree_add(&broker->consumers, &consumer->by_id, consumer->id, NO_NAME);
    channel->vhost->totals.consumers++;
    queue->consumer_count++;
    if (consumer->exclusive) queue->exclusive_consumer = consumer;
}

struct consumer *consumer_register(struct broker *broker, const struct consumer *model) {
    struct consumer *consumer = memory_alloc(sizeof *consumer + model->tag.size +
                                             model->arguments.size + model->reply_address.size);
    *consumer = *model;
    uint8_t *space = (uint8_t *)(consumer + 1);
    consumer->tag = bytes_copy_to(&space, model->tag);
    consumer->arguments = bytes_copy_to(&space, model->arguments);
    consumer->reply_address = bytes_copy_to(&space, model->reply_address);
    consumer->place = CONSUMER_IDLE;
    int64_t timeout_ms = 0;
    integer_argument(consumer->arguments, BYTES("x-consumer-timeout"), &timeout_ms);
    consumer->timeout_ms = timeout_ms > 0 ? (uint64_t)timeout_ms : UNSET;
    tree_add(&consumer->channel->consumers, &consumer->at_channel, consumer->id, NO_NAME);
    if (consumer->queue != NULL)
        tree_add(&consumer->queue->consumers, &consumer->at_queue, consumer->id, NO_NAME);
    if (!consumer->is_cancelled) start(broker, consumer);
    return consumer;
}

uint64_t consumer_timeout_ms(const struct consumer *consumer) {
    uint64_t timeout_ms = consumer->timeout_ms;
    if (timeout_ms == UNSET && consumer->queue != NULL)
        timeout_ms = setting_of(&consumer->queue->base, CONSUMER_TIMEOUT);
    if (timeout_ms == UNSET) timeout_ms = consumer->channel->connection->open->consumer_timeout_ms;
    return timeout_ms > 0 ? timeout_ms : UNSET;
}

void consumer_free_if_done(struct consumer *consumer) {
    if (!consumer->is_cancelled || consumer->held_count > 0) return;
    tree_remove(&consumer->channel->consumers, &consumer->at_channel);
    if (consumer->queue != NULL) tree_remove(&consumer->queue->consumers, &consumer->at_queue);
    free(consumer);
}

static void cancel(struct broker *broker, struct consumer *consumer) {
    struct channel *channel = consumer->channel;
    struct queue *queue = consumer->queue;
    consumer->is_cancelled = true;
    tree_remove(&channel->tags, &consumer->by_tag);
    if (queue == NULL) {
        channel->reply_consumer = NULL;
        tree_remove(&channel->vhost->reply_consumers, &consumer->by_address);
        return;
    }
    consumer_move(broker, consumer, CONSUMER_IDLE);
    tier_leave(consumer);
    tree_remove(&broker->consumers, &consumer->by_id);
    channel->vhost->totals.consumers--;
    queue->consumer_count--;
    if (queue->exclusive_consumer == consumer) queue->exclusive_consumer = NULL;
    if (queue->single_active == consumer) queue->single_active = NULL;
}

/* The one that has waited longest among those of the highest priority. */
static void choose_single_active(struct broker *broker, struct queue *queue) {
    if (queue->single_active != NULL || setting_of(&queue->base, SINGLE_ACTIVE_CONSUMER) != 1)
        return;
    TREE_EACH (&queue->consumers, node) {
        struct consumer *consumer = OWNER(node, struct consumer, at_queue);
        if (consumer->is_cancelled || consumer->tier != queue->tiers) continue;
        queue->single_active = consumer;
        consumer_review(broker, consumer);
        return;
    }
}

void consumer_stop(struct broker *broker, struct consumer *consumer) {
    struct queue *queue = consumer->queue;
    cancel(broker, consumer);
    consumer_free_if_done(consumer);
    if (queue == NULL) return;
    if (queue->consumer_count > 0)
        choose_single_active(broker, queue);
    else if (queue->base.auto_delete)
        destination_delete(broker, &queue->base);
    else
        queue_touch(broker, queue);
}

void consumers_lose_queue(struct broker *broker, struct queue *queue) {
    TREE_EACH (&queue->consumers, node) {
        struct consumer *consumer = OWNER(node, struct consumer, at_queue);
        if (!consumer->is_cancelled) {
            struct effect *effect = turn_tell(broker, &consumer->channel->speaker, EFFECT_CANCEL);
            if (effect != NULL) effect->cancelled_tag = turn_copy(broker, consumer->tag);
            cancel(broker, consumer);
        }
        tree_remove(&queue->consumers, node);
        consumer->queue = NULL;
        consumer_free_if_done(consumer);
    }
}

static bool may_consume_replies(struct broker *broker, const struct consumer *model) {
    if (!model->no_ack)
        return refuse(broker, AMQP_PRECONDITION_FAILED, "reply consumer cannot acknowledge");
    if (model->channel->reply_consumer != NULL ||
        tree_find(&model->channel->vhost->reply_consumers, 0, model->reply_address) != NULL)
        return refuse(broker, AMQP_PRECONDITION_FAILED, "reply consumer already set");
    return true;
}

static bool may_consume_queue(struct broker *broker, const struct consumer *model) {
    static const char *const integers[] = {"x-priority", "x-consumer-timeout"};
    const struct queue *queue = model->queue;
    int64_t integer;
    for (size_t i = 0; i < COUNT_OF(integers); i++)
        if (!integer_argument(model->arguments, bytes_of_text(integers[i]), &integer))
            return refuse(broker, AMQP_PRECONDITION_FAILED,
                          "invalid arg '%s' for " NAMED ": expected an integer", integers[i],
                          NAMED_AS(&queue->base));
    if (queue->exclusive_consumer != NULL || (model->exclusive && queue->consumer_count > 0))
        return refuse(broker, AMQP_ACCESS_REFUSED, NAMED " in exclusive use",
                      NAMED_AS(&queue->base));
    return true;
}

bool apply_consume(struct broker *broker, struct channel *channel, const Pb__Command *command) {
    const Pb__Consume *consume = command->consume;
    struct consumer model = {
        .channel = channel,
        .tag = bytes_of_field(consume->tag),
        .arguments = bytes_of_field(consume->arguments),
        .prefetch = consume->no_ack ? 0 : channel->prefetch,
        .no_ack = consume->no_ack,
        .exclusive = consume->exclusive,
    };
    if (tree_find(&channel->tags, 0, model.tag) != NULL)
        return refuse(broker, AMQP_NOT_ALLOWED, "attempt to reuse consumer tag '%.*s'",
                      BYTES_PRINTED(model.tag));
    if (bytes_equal(bytes_of_field(consume->queue), BYTES(AMQP_REPLY_QUEUE))) {
        model.reply_address = bytes_of_field(consume->reply_address);
        if (!may_consume_replies(broker, &model)) return false;
    } else {
        model.queue = queue_for_reading(broker, channel, consume->queue);
        if (model.queue == NULL || !may_consume_queue(broker, &model)) return false;
    }
    model.id = ++broker->last_id;
    struct consumer *consumer = consumer_register(broker, &model);
    if (model.queue != NULL) choose_single_active(broker, model.queue);
    consumer_review(broker, consumer);
    broker->turn.done.name = model.tag;
    return true;
}

bool apply_cancel(struct broker *broker, struct channel *channel, const Pb__Command *command) {
    struct bytes tag = bytes_of_field(command->cancel->tag);
    struct consumer *consumer = OWNER(tree_find(&channel->tags, 0, tag), struct consumer, by_tag);
    if (consumer != NULL) consumer_stop(broker, consumer);
    broker->turn.done.name = tag;
    return true;
}

bool apply_get(struct broker *broker, struct channel *channel, const Pb__Command *command) {
    struct queue *queue = queue_for_reading(broker, channel, command->get->queue);
    struct item item;
    if (queue == NULL) return false;
    queue_touch(broker, queue);
    if (!queue_take_first(broker, queue, &item)) {
        tally(channel->vhost, queue, channel, COUNT_GET_EMPTY, 1);
        turn_tell(broker, &channel->speaker, EFFECT_GET_EMPTY);
        return true;
    }
    struct consumer model = {.id = ++broker->last_id,
                             .channel = channel,
                             .queue = queue,
                             .no_ack = command->get->no_ack,
                             .is_get = true,
                             .is_cancelled = true};
    consumer_deliver(broker, consumer_register(broker, &model), &item);
    return true;
}

bool apply_qos(struct broker *broker, struct channel *channel, const Pb__Command *command) {
    if (command->qos->global) {
        channel->global_prefetch = command->qos->prefetch_count;
        return true;
    }
    channel->prefetch = command->qos->prefetch_count;
    channel->global_prefetch = 0; /* As in RabbitMQ. */
    if (!channel->connection->open->qos_reaches_consumers) return true;
    TREE_EACH (&channel->tags, node) {
        struct consumer *consumer = OWNER(node, struct consumer, by_tag);
        if (!consumer->no_ack) consumer->prefetch = channel->prefetch;
        consumer_review(broker, consumer);
    }
    return true;
}
