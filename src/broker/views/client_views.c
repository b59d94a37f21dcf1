/* Views of connections, channels and consumers. */
#include "../clients/clients.h"

static struct connection_view view_connection(const struct connection *connection) {
    return (struct connection_view){
        .id = connection->id,
        .connected_wall_ms = connection->connected_wall_ms,
        .node_id = connection->speaker.lease->view.node_id,
        .channels = (uint32_t)connection->channels.count,
        .open = connection->open,
    };
}

bool broker_next_connection(const struct broker *broker, uint64_t after_id,
                            struct connection_view *view) {
    const struct tree *tree = &broker->connections;
    for (struct tree_node *node = tree_after(tree, after_id, NO_NAME); node;
         node = tree_next(node)) {
        const struct connection *connection = OWNER(node, struct connection, by_id);
        if (connection->open->is_internal) continue;
        *view = view_connection(connection);
        return true;
    }
    return false;
}

static struct channel_view view_channel(const struct channel *channel) {
    return (struct channel_view){
        .id = channel->id,
        .connection = view_connection(channel->connection),
        .number = (uint32_t)channel->number,
        .consumers = (uint32_t)channel->tags.count,
        .prefetch = (uint32_t)channel->prefetch,
        .global_prefetch = (uint32_t)channel->global_prefetch,
        .confirms = channel->mode == CHANNEL_CONFIRMING,
        .transactional = channel->mode >= CHANNEL_TRANSACTIONAL,
        .has_published = channel->counters.of[COUNT_PUBLISH] > 0,
        .messages_unacked = channel->unacked.count,
        .messages_uncommitted = channel->offers.count,
        .acks_uncommitted = channel->settled.count,
        .counters = &channel->counters,
    };
}

bool broker_next_channel(const struct broker *broker, uint64_t connection_id, uint64_t after_id,
                         struct channel_view *view) {
    const struct connection *owner =
        OWNER(tree_find_id(&broker->connections, connection_id), struct connection, by_id);
    if (owner == NULL && connection_id != 0) return false;
    const struct tree *tree = owner != NULL ? &owner->channels : &broker->channels;
    for (struct tree_node *node = tree_after(tree, after_id, NO_NAME); node;
         node = tree_next(node)) {
        const struct channel *channel =
            OWNER(tree_find_id(&broker->channels, node->number), struct channel, by_id);
        if (channel->connection->open->is_internal) continue;
        *view = view_channel(channel);
        return true;
    }
    return false;
}

static struct consumer_view view_consumer(const struct consumer *consumer) {
    const struct queue *queue = consumer->queue;
    uint64_t timeout_ms = consumer_timeout_ms(consumer);
    return (struct consumer_view){
        .id = consumer->id,
        .channel_id = consumer->channel->id,
        .connection = view_connection(consumer->channel->connection),
        .channel_number = (uint32_t)consumer->channel->number,
        .prefetch = (uint32_t)consumer->prefetch,
        .queue = queue->base.name,
        .tag = consumer->tag,
        .arguments = consumer->arguments,
        .no_ack = consumer->no_ack,
        .exclusive = consumer->exclusive,
        .is_active = queue->single_active == NULL || queue->single_active == consumer,
        .messages_unacked = consumer->no_ack ? 0 : consumer->held_count,
        .timeout_ms = timeout_ms == UNSET ? 0 : timeout_ms,
    };
}

static const struct tree *consumers_of(const struct broker *broker, uint64_t owner_id) {
    if (owner_id == 0) return &broker->consumers;
    const struct queue *queue = as_queue(destination_with_id(broker, owner_id));
    if (queue != NULL) return &queue->consumers;
    const struct channel *channel =
        OWNER(tree_find_id(&broker->channels, owner_id), struct channel, by_id);
    return channel != NULL ? &channel->consumers : NULL;
}

bool broker_next_consumer(const struct broker *broker, uint64_t owner_id, uint64_t after_id,
                          struct consumer_view *view) {
    const struct tree *tree = consumers_of(broker, owner_id);
    if (tree == NULL) return false;
    for (struct tree_node *node = tree_after(tree, after_id, NO_NAME); node;
         node = tree_next(node)) {
        const struct consumer *serving =
            OWNER(tree_find_id(&broker->consumers, node->number), struct consumer, by_id);
        if (serving == NULL) continue;
        *view = view_consumer(serving);
        return true;
    }
    return false;
}
