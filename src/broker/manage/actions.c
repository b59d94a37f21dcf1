/* Closing a connection, replaying dead letters and ending delays. */
#include "manage.h"

bool change_is_action(const Pb__Change *change) {
    return change->what_case >= PB__CHANGE__WHAT_CLOSE_CONNECTION;
}

static struct destination *require(struct broker *broker, bool is_exchange,
                                   ProtobufCBinaryData vhost_name, ProtobufCBinaryData name) {
    const struct vhost *vhost = vhost_find(broker, bytes_of_field(vhost_name));
    struct destination *found =
        vhost != NULL ? destination_find(vhost, is_exchange, bytes_of_field(name)) : NULL;
    if (found == NULL)
        refuse_missing(broker, is_exchange, bytes_of_field(name), bytes_of_field(vhost_name));
    return found;
}

static bool refuse_message(struct broker *broker, const struct destination *holder, uint64_t id) {
    return refuse(broker, AMQP_NOT_FOUND, "no message %" PRIu64 " waits in " NAMED, id,
                  NAMED_AS(holder));
}

static bool lists_match(struct broker *broker, size_t one, size_t other) {
    return one == other || refuse(broker, AMQP_PRECONDITION_FAILED, "the lists differ in length");
}

static bool find_ready(const struct queue *queue, uint64_t id, struct sorted_cursor *at) {
    *at = sorted_seek(&queue->ready.records, id, 0);
    const struct item *item = sorted_record(*at);
    return item != NULL && item->key == id;
}

static bool may_replay(struct broker *broker, const Pb__Replay *replay) {
    const struct queue *queue = as_queue(require(broker, false, replay->vhost, replay->queue));
    if (queue == NULL || !lists_match(broker, replay->n_message_ids, replay->n_destinations))
        return false;
    for (size_t i = 0; i < replay->n_message_ids; i++) {
        struct sorted_cursor at;
        if (!find_ready(queue, replay->message_ids[i], &at))
            return refuse_message(broker, &queue->base, replay->message_ids[i]);
        if (require(broker, false, replay->vhost, replay->destinations[i]) == NULL) return false;
    }
    return true;
}

static void replay_messages(struct broker *broker, const Pb__Replay *replay) {
    struct queue *queue = as_queue(require(broker, false, replay->vhost, replay->queue));
    for (size_t i = 0; i < replay->n_message_ids; i++) {
        struct sorted_cursor at;
        if (!find_ready(queue, replay->message_ids[i], &at)) continue;
        queue_enqueue(broker,
                      queue_find(queue->base.vhost, bytes_of_field(replay->destinations[i])),
                      queue_take(queue, at));
        broker->turn.done.message_count++;
    }
}

static bool find_delayed(const struct exchange *exchange, const Pb__EndDelays *end, size_t position,
                         struct sorted_cursor *at) {
    *at =
        sorted_seek(&exchange->delayed.records, end->due_ms[position], end->message_ids[position]);
    const struct timed_item *found = sorted_record(*at);
    return found != NULL && found->item.key == end->message_ids[position];
}

static bool may_end_delays(struct broker *broker, const Pb__EndDelays *end) {
    const struct exchange *exchange = as_exchange(require(broker, true, end->vhost, end->exchange));
    if (exchange == NULL || !lists_match(broker, end->n_message_ids, end->n_due_ms)) return false;
    for (size_t i = 0; i < end->n_message_ids; i++) {
        struct sorted_cursor at;
        if (!find_delayed(exchange, end, i, &at))
            return refuse_message(broker, &exchange->base, end->message_ids[i]);
    }
    return true;
}

static void end_delays(struct broker *broker, const Pb__EndDelays *end) {
    struct exchange *exchange = as_exchange(require(broker, true, end->vhost, end->exchange));
    const struct sorted *delayed = &exchange->delayed.records;
    uint64_t count_before = delayed->count;
    if (end->all) {
        (end->release ? delays_release_all : delays_cancel_all)(broker, exchange);
        broker->turn.done.message_count = count_before;
        return;
    }
    for (size_t i = 0; i < end->n_message_ids; i++) {
        struct sorted_cursor at;
        if (find_delayed(exchange, end, i, &at)) delays_end(broker, exchange, at, end->release);
    }
    broker->turn.done.message_count = count_before - delayed->count;
}

static struct connection *connection_in(const struct broker *broker, const Pb__Change *change) {
    return OWNER(tree_find_id(&broker->connections, change->close_connection->id),
                 struct connection, by_id);
}

enum change_outcome action_check(struct broker *broker, const Pb__Change *change) {
    if (change->what_case == PB__CHANGE__WHAT_CLOSE_CONNECTION)
        return connection_in(broker, change) != NULL ? CHANGE_DELETED : CHANGE_ABSENT;
    bool is_possible = change->what_case == PB__CHANGE__WHAT_REPLAY
                           ? may_replay(broker, change->replay)
                           : may_end_delays(broker, change->end_delays);
    return is_possible ? CHANGE_UPDATED : CHANGE_REFUSED;
}

void action_commit(struct broker *broker, const Pb__Change *change) {
    if (change->what_case == PB__CHANGE__WHAT_REPLAY) {
        replay_messages(broker, change->replay);
    } else if (change->what_case == PB__CHANGE__WHAT_END_DELAYS) {
        end_delays(broker, change->end_delays);
    } else {
        (void)refuse(broker, AMQP_CONNECTION_FORCED, "%.*s",
                     BYTES_PRINTED(bytes_of_field(change->close_connection->reason)));
        client_connection_expel(broker, connection_in(broker, change));
    }
}
