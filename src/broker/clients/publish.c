/* From a publish to the queues, with its return and its confirm. */
#include "clients.h"

#define STAGED_CHUNKS_MAX 65536

/* What the messages of one command share. */
struct run {
    struct channel *channel;
    struct exchange *exchange;       /* Of the latest message, or NULL. */
    struct bytes key;                /* The same. */
    struct bytes encoded_properties; /* The same. */
    struct amqp_properties properties;
    uint64_t answer_count; /* Publishes whose confirm is still to be sent. */
    bool accepted;         /* What it will say. */
};

struct reader blobs_from(const struct broker *broker, uint32_t position) {
    struct reader reader = reader_of(broker->turn.blobs);
    reader_bytes(&reader, position);
    reader.failed |= position < ENTRY_HEAD_BYTES;
    return reader;
}

static bool refuse_malformed(struct broker *broker) {
    return refuse(broker, AMQP_SYNTAX_ERROR, "the message is malformed");
}

/* ---- Large bodies ---- */

bool apply_stage(struct broker *broker, struct channel *channel, const Pb__Command *command) {
    struct reader blobs = blobs_from(broker, command->stage->position);
    struct bytes blob = blob_read(&blobs);
    if (blobs.failed || channel->staged.count == STAGED_CHUNKS_MAX) return refuse_malformed(broker);
    chunk_refs_add(&channel->staged, (struct blob_ref){broker->turn.index, command->stage->position,
                                                       (uint32_t)blob.size});
    broker->live_bytes += blob.size;
    return true;
}

void staged_chunks_drop(struct broker *broker, struct channel *channel) {
    broker->live_bytes -= chunk_refs_size(channel->staged);
    free(channel->staged.refs);
    channel->staged = (struct chunk_refs){0};
}

static bool claim_chunks(struct broker *broker, struct channel *channel, const struct item *item) {
    struct chunk_refs chunks = channel->staged;
    if (chunk_refs_size(chunks) - chunks.count * BLOB_HEAD_BYTES != item->body_size ||
        staged_body_find(broker, item_ref(item)) != NULL)
        return refuse_malformed(broker);
    staged_body_create(broker, item_ref(item), chunks);
    staged_chunks_drop(broker, channel);
    return true;
}

/* ---- One target ---- */

struct dedupe_mark target_mark(const struct target *target, struct bytes headers) {
    if (target->kind != OFFER_QUEUE || !deduplicates(&target->queue->base))
        return (struct dedupe_mark){0};
    return dedupe_mark_of(&target->queue->base, headers);
}

bool target_has_seen(struct broker *broker, const struct target *target,
                     const struct dedupe_mark *mark) {
    if (target->kind != OFFER_QUEUE || !dedupe_has(broker, &target->queue->base, mark))
        return false;
    tally(target->queue->base.vhost, target->queue, NULL, COUNT_DROP_DUPLICATE, 1);
    return true;
}

void target_give(struct broker *broker, const struct target *target, const struct item *item,
                 const struct dedupe_mark *mark, uint64_t delay_ms) {
    item_hold(broker, item);
    if (target->kind == OFFER_QUEUE) {
        dedupe_add(broker, &target->queue->base, mark);
        queue_enqueue(broker, target->queue, *item);
    } else if (target->kind == OFFER_DELAY) {
        delays_add(broker, target->exchange, *item, delay_ms);
    } else {
        consumer_deliver(broker, target->consumer, item);
    }
}

static bool target_refuses(struct broker *broker, const struct target *target,
                           const struct item *item) {
    struct queue *queue = target->queue;
    if (target->kind != OFFER_QUEUE || !queue_would_refuse(queue, 1, item->body_size)) return false;
    if (setting_of(&queue->base, OVERFLOW) == OVERFLOW_REJECT_AND_DEAD_LETTER) {
        item_hold(broker, item);
        dead_letter(broker, queue, *item, DEATH_MAXLEN);
    } else {
        tally(queue->base.vhost, queue, NULL, COUNT_DROP_REFUSED, 1);
    }
    return true;
}

void message_give_back(struct broker *broker, struct channel *channel, struct item item) {
    item.key = ++channel->last_sequence;
    item_hold(broker, &item);
    sorted_insert(&channel->returns, &item);
    tally(channel->vhost, NULL, channel, COUNT_RETURN, 1);
    struct effect *effect = turn_tell(broker, &channel->speaker, EFFECT_RETURN);
    if (effect == NULL) return;
    effect->delivery = (struct effect_delivery){0};
    place_for_effect(broker, &effect->delivery.place, &item);
}

/* ---- One message ---- */

/* Returns whether to confirm it. */
static bool distribute(struct broker *broker, const struct run *run, const struct item *item,
                       struct bytes headers) {
    const struct plan *plan = broker->plan;
    struct destination *exchange = &run->exchange->base;
    struct dedupe_mark at_exchange = {0};
    if (deduplicates(exchange)) {
        at_exchange = dedupe_mark_of(exchange, headers);
        if (dedupe_has(broker, exchange, &at_exchange)) {
            tally(exchange->vhost, NULL, run->channel, COUNT_DROP_DUPLICATE, 1);
            return true;
        }
    }
    bool accepted = true;
    for (size_t i = 0; i < plan->count; i++) {
        const struct target *target = &plan->targets[i];
        struct dedupe_mark mark = target_mark(target, headers);
        if (target_has_seen(broker, target, &mark)) continue;
        if (target_refuses(broker, target, item))
            accepted = false;
        else
            target_give(broker, target, item, &mark, plan->delay_ms);
    }
    if (accepted) dedupe_add(broker, exchange, &at_exchange);
    return accepted;
}

static bool find_exchange(struct broker *broker, struct run *run, struct bytes name) {
    struct channel *channel = run->channel;
    struct exchange *exchange = exchange_find(channel->vhost, name);
    if (exchange == NULL) {
        if (access_check(broker, channel, ACCESS_WRITE, true, name))
            refuse_missing(broker, true, name, channel->vhost->name);
        return false;
    }
    if (!access_check_use(broker, channel, ACCESS_WRITE, &exchange->base)) return false;
    if (exchange->internal)
        return refuse(broker, AMQP_ACCESS_REFUSED, "cannot publish to internal " NAMED,
                      NAMED_AS(&exchange->base));
    run->exchange = exchange;
    return true;
}

static bool plan_only_delays(const struct plan *plan) {
    for (size_t i = 0; i < plan->count; i++)
        if (plan->targets[i].kind != OFFER_DELAY) return false;
    return plan->count > 0;
}

/* Nothing is declared or bound within a run, so the last plan often still holds. */
static bool make_plan(struct broker *broker, struct run *run, const struct message *message,
                      const struct amqp_properties *properties) {
    if (run->exchange == NULL || !bytes_equal(run->exchange->base.name, message->exchange)) {
        if (!find_exchange(broker, run, message->exchange)) return false;
    } else if (broker->plan->is_reusable && bytes_equal(run->key, message->routing_key) &&
               !headers_name_more_keys(properties->headers)) {
        return true;
    }
    run->key = message->routing_key;
    if (!access_check_topic(broker, run->channel, ACCESS_WRITE, run->exchange, run->key,
                            properties->headers))
        return false;
    struct routed_message routed = {run->key, properties};
    plan_route(broker, run->exchange, &routed);
    if (!(message->flags & MESSAGE_MANDATORY) || !plan_only_delays(broker->plan)) return true;

    /* A mandatory message is delayed only if it would have a route now. */
    plan_route(broker, run->exchange, &(struct routed_message){run->key, properties, true});
    if (broker->plan->count > 0) plan_route(broker, run->exchange, &routed);
    broker->plan->is_reusable = false;
    return true;
}

static void count_publish(struct broker *broker, const struct run *run,
                          const struct message *message) {
    struct channel *channel = run->channel;
    size_t bucket = 0, target_count = broker->plan->count;
    while (bucket < MESSAGE_SIZE_BUCKETS - 1 && message->body_size > message_size_bound(bucket))
        bucket++;
    broker->message_sizes[bucket]++;
    broker->message_bytes += message->body_size;
    run->exchange->publish_in++;
    run->exchange->publish_out += target_count;
    run->exchange->unroutable += target_count == 0;
    tally(channel->vhost, NULL, channel, COUNT_PUBLISH, 1);
    tally(channel->vhost, NULL, channel, COUNT_ROUTED, target_count);
    if (target_count == 0 && !(message->flags & MESSAGE_MANDATORY))
        tally(channel->vhost, NULL, channel, COUNT_DROP_UNROUTABLE, 1);
}

static void send_confirms(struct broker *broker, struct run *run) {
    struct channel *channel = run->channel;
    uint64_t count = run->answer_count;
    run->answer_count = 0;
    if (count == 0 || channel->mode != CHANNEL_CONFIRMING) return;
    struct effect *effect = turn_tell(broker, &channel->speaker, EFFECT_CONFIRM);
    if (effect != NULL)
        effect->confirm = (struct effect_confirm){channel->last_confirm + 1,
                                                  channel->last_confirm + count, run->accepted};
    channel->last_confirm += count;
    tally(channel->vhost, NULL, channel, COUNT_PUBLISH_CONFIRMING, count);
    if (run->accepted) tally(channel->vhost, NULL, channel, COUNT_CONFIRM, count);
}

static void note_answer(struct broker *broker, struct run *run, bool accepted) {
    if (accepted != run->accepted) send_confirms(broker, run);
    run->accepted = accepted;
    run->answer_count++;
}

static void publish_now(struct broker *broker, struct run *run, const struct item *item,
                        struct bytes headers, bool is_mandatory) {
    if (broker->plan->count > 0 || !is_mandatory) {
        note_answer(broker, run,
                    broker->plan->count == 0 || distribute(broker, run, item, headers));
        return;
    }
    /* Some clients take a return to be of whatever the next confirm covers, so it gets its own. */
    send_confirms(broker, run);
    message_give_back(broker, run->channel, *item);
    note_answer(broker, run, true);
    send_confirms(broker, run);
}

/* Many publishers send the same properties with each message. */
static bool read_properties(struct broker *broker, struct run *run, struct bytes encoded) {
    if (encoded.size > 0 && bytes_equal(encoded, run->encoded_properties)) return true;
    run->encoded_properties = encoded;
    if (!amqp_properties_decode(encoded, &run->properties)) return refuse_malformed(broker);
    return !bytes_equal(run->properties.reply_to, BYTES(AMQP_REPLY_QUEUE)) ||
           refuse(broker, AMQP_PRECONDITION_FAILED, "fast reply consumer does not exist");
}

static bool publish_one(struct broker *broker, struct run *run, struct bytes blob) {
    struct channel *channel = run->channel;
    const struct amqp_properties *properties = &run->properties;
    struct message message;
    if (!message_decode(blob, &message)) return refuse_malformed(broker);
    if (!read_properties(broker, run, message.properties)) return false;
    if (!make_plan(broker, run, &message, properties)) return false;
    struct item item = item_create(broker, blob, &message, properties);
    if ((item.flags & ITEM_STAGED) && !claim_chunks(broker, channel, &item)) return false;

    bool is_mandatory = message.flags & MESSAGE_MANDATORY, succeeded = true;
    count_publish(broker, run, &message);
    item_hold(broker, &item);
    if (channel->mode == CHANNEL_TRANSACTIONAL)
        succeeded = transaction_add(broker, channel, run->exchange, &item, properties->headers,
                                    is_mandatory);
    else
        publish_now(broker, run, &item, properties->headers, is_mandatory);
    item_release(broker, &item);
    return succeeded;
}

bool apply_publish(struct broker *broker, struct channel *channel, const Pb__Command *command) {
    struct reader blobs = blobs_from(broker, command->publish->position);
    struct run run = {.channel = channel};
    bool succeeded = true;
    for (size_t i = 0; succeeded && i < command->publish->count; i++)
        succeeded = publish_one(broker, &run, blob_read(&blobs));
    send_confirms(broker, &run);
    return succeeded;
}

bool apply_confirm_select(struct broker *broker, struct channel *channel,
                          const Pb__Command *command) {
    (void)command;
    if (channel->mode == CHANNEL_TRANSACTIONAL)
        return refuse(broker, AMQP_PRECONDITION_FAILED, "cannot switch from tx to confirm mode");
    channel->mode = CHANNEL_CONFIRMING;
    return true;
}
