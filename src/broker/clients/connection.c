/* The beginning and end of connections and channels. */
#include "clients.h"

static uint64_t listed(const struct connection *connection) {
    return !connection->open->is_internal;
}

static struct usage *usage_find(const struct broker *broker, struct bytes user) {
    return OWNER(tree_find(&broker->usages, 0, user), struct usage, node);
}

static struct usage *usage_hold(struct broker *broker, struct bytes user) {
    struct usage *usage = usage_find(broker, user);
    if (usage == NULL) {
        usage = memory_alloc(sizeof *usage + user.size);
        uint8_t *space = (uint8_t *)(usage + 1);
        tree_add(&broker->usages, &usage->node, 0, bytes_copy_to(&space, user));
    }
    usage->references++;
    return usage;
}

static void usage_release(struct broker *broker, struct usage *usage) {
    if (--usage->references > 0) return;
    tree_remove(&broker->usages, &usage->node);
    free(usage);
}

static uint64_t user_limit(const struct broker *broker, struct bytes name, struct bytes limit) {
    const Pb__User *user = broker_user(broker, name);
    struct amqp_value value;
    int64_t integer;
    bool is_set = user != NULL && amqp_table_find(bytes_of_field(user->limits), limit, &value) &&
                  amqp_value_integer(value, &integer) && integer >= 0;
    return is_set ? (uint64_t)integer : UNSET;
}

static bool user_is_within_limit(struct broker *broker, struct bytes user, bool of_channels) {
    uint64_t limit =
        user_limit(broker, user, of_channels ? BYTES("max-channels") : BYTES("max-connections"));
    const struct usage *usage = usage_find(broker, user);
    uint64_t count = 0;
    if (usage != NULL) count = of_channels ? usage->channels : usage->connections;
    return count < limit ||
           refuse(broker, AMQP_NOT_ALLOWED,
                  "%s refused for user '%.*s': user %s limit (%" PRIu64 ") is reached",
                  of_channels ? "channel" : "connection", BYTES_PRINTED(user),
                  of_channels ? "channel" : "connection", limit);
}

static bool may_connect(struct broker *broker, const Pb__ConnectionOpen *open) {
    struct bytes name = bytes_of_field(open->user), vhost_name = bytes_of_field(open->vhost);
    const Pb__User *user = broker_user(broker, name);
    if (user == NULL || open->fingerprint != bytes_hash(bytes_of_field(user->password_hash)))
        return refuse(broker, AMQP_ACCESS_REFUSED, "the user '%.*s' was changed during the login",
                      BYTES_PRINTED(name));
    const struct vhost *vhost = vhost_find(broker, vhost_name);
    if (vhost == NULL)
        return refuse(broker, AMQP_NOT_ALLOWED, "vhost %.*s not found", BYTES_PRINTED(vhost_name));
    if (!definition_find(broker,
                         (struct definition_key){PB__CHANGE__WHAT_PERMISSION, vhost_name, name}))
        return refuse(broker, AMQP_NOT_ALLOWED, "access to vhost '%.*s' refused for user '%.*s'",
                      BYTES_PRINTED(vhost_name), BYTES_PRINTED(name));
    if (open->is_internal) return true;
    uint64_t limit = vhost_limit(broker, vhost_name, BYTES("max-connections"));
    if (vhost->totals.connections >= limit)
        return refuse(broker, AMQP_NOT_ALLOWED,
                      "access to vhost '%.*s' refused for user '%.*s': connection limit (%" PRIu64
                      ") is reached",
                      BYTES_PRINTED(vhost_name), BYTES_PRINTED(name), limit);
    return user_is_within_limit(broker, name, false);
}

struct connection *client_connection_create(struct broker *broker, struct lease *lease,
                                            uint64_t subject, uint64_t id, struct bytes packed) {
    Pb__ConnectionOpen *open = pb__connection_open__unpack(NULL, packed.size, packed.data);
    struct vhost *vhost = open != NULL ? vhost_find(broker, bytes_of_field(open->vhost)) : NULL;
    if (vhost == NULL) {
        pb__connection_open__free_unpacked(open, NULL);
        return NULL;
    }
    struct connection *connection = NEW(struct connection);
    *connection = (struct connection){.id = id,
                                      .connected_wall_ms = broker->stamp.wall_ms,
                                      .packed = bytes_copy(packed),
                                      .open = open,
                                      .vhost = vhost,
                                      .usage = usage_hold(broker, bytes_of_field(open->user))};
    speaker_add(&connection->speaker, SPEAKER_CONNECTION, lease, subject);
    tree_add(&broker->connections, &connection->by_id, id, NO_NAME);
    vhost->totals.connections += listed(connection);
    connection->usage->connections += listed(connection);
    return connection;
}

bool client_connection_open(struct broker *broker, struct lease *lease, uint64_t subject,
                            const Pb__ConnectionOpen *open) {
    if (!may_connect(broker, open)) return false;
    struct buffer packed = {0};
    protobuf_pack(&packed, &open->base);
    struct connection *connection =
        client_connection_create(broker, lease, subject, ++broker->last_id, buffer_bytes(&packed));
    buffer_deinit(&packed);
    ASSERT(connection != NULL);
    broker->churn.connections_opened += listed(connection);
    return true;
}

void client_connection_own(struct connection *connection, struct queue *queue) {
    queue->owner = connection;
    tree_add(&connection->exclusive_queues, &queue->at_owner, queue->base.id, NO_NAME);
}

void client_connection_end(struct broker *broker, struct connection *connection) {
    TREE_EACH (&connection->channels, node)
        client_channel_end(broker, OWNER(node, struct channel, at_connection));
    TREE_EACH (&connection->exclusive_queues, node)
        destination_delete(broker, &OWNER(node, struct queue, at_owner)->base);
    connection->vhost->totals.connections -= listed(connection);
    connection->usage->connections -= listed(connection);
    broker->churn.connections_closed += listed(connection);
    usage_release(broker, connection->usage);
    speaker_remove(&connection->speaker);
    tree_remove(&broker->connections, &connection->by_id);
    pb__connection_open__free_unpacked(connection->open, NULL);
    bytes_free(connection->packed);
    free(connection);
}

void client_connection_expel(struct broker *broker, struct connection *connection) {
    turn_emit_refusal(broker, connection->speaker.lease, connection->speaker.node.number, 0);
    client_connection_end(broker, connection);
}

static void on_channel_due(struct broker *broker, struct timer *timer) {
    struct channel *channel = CONTAINER_OF(timer, struct channel, timer);
    if (channel->mode != CHANNEL_COMMITTING) {
        deliveries_check_timeout(broker, channel);
        return;
    }
    transaction_continue_commit(broker, channel);
    channel_share_credit(broker, channel);
    timer_set(broker, timer, broker->stamp.time_ms); /* For the next step, or for timeouts. */
    broker->turn.steps_left = 0;
}

struct channel *client_channel_create(struct broker *broker, struct connection *connection,
                                      uint64_t subject, uint64_t id) {
    struct channel *channel = NEW(struct channel);
    channel->id = id;
    channel->connection = connection;
    channel->vhost = connection->vhost;
    sorted_init(&channel->unacked, sizeof(struct delivery));
    sorted_init(&channel->unwritten, sizeof(struct delivery));
    sorted_init(&channel->settled, sizeof(struct delivery));
    sorted_init(&channel->returns, sizeof(struct item));
    sorted_init(&channel->offers, sizeof(struct offer));
    timer_init(&channel->timer, id, on_channel_due);
    speaker_add(&channel->speaker, SPEAKER_CHANNEL, connection->speaker.lease, subject);
    tree_add(&broker->channels, &channel->by_id, id, NO_NAME);
    tree_add(&connection->channels, &channel->at_connection, id, NO_NAME);
    channel->vhost->totals.channels += listed(connection);
    connection->usage->channels += listed(connection);
    return channel;
}

bool client_channel_open(struct broker *broker, struct connection *connection, uint64_t subject,
                         uint32_t number) {
    if (listed(connection) &&
        !user_is_within_limit(broker, bytes_of_field(connection->open->user), true))
        return false;
    client_channel_create(broker, connection, subject, ++broker->last_id)->number = number;
    broker->churn.channels_opened += listed(connection);
    return true;
}

void client_channel_end(struct broker *broker, struct channel *channel) {
    struct connection *connection = channel->connection;
    while (channel->tags.root != NULL)
        consumer_stop(broker, OWNER(tree_first(&channel->tags), struct consumer, by_tag));
    transaction_finish_commit(broker, channel);
    transaction_roll_back(broker, channel);
    deliveries_requeue(broker, channel, &channel->unacked, SETTLE_FAIL);
    deliveries_requeue(broker, channel, &channel->unwritten, SETTLE_FAIL);
    TREE_EACH (&channel->consumers, node)
        consumer_free_if_done(OWNER(node, struct consumer, at_channel));
    items_release_all(broker, &channel->returns);
    staged_chunks_drop(broker, channel);
    sorted_clear(&channel->unacked);
    sorted_clear(&channel->unwritten);
    sorted_clear(&channel->settled);
    timer_set(broker, &channel->timer, NEVER);
    channel->vhost->totals.channels -= listed(connection);
    connection->usage->channels -= listed(connection);
    broker->churn.channels_closed += listed(connection);
    speaker_remove(&channel->speaker);
    tree_remove(&broker->channels, &channel->by_id);
    tree_remove(&connection->channels, &channel->at_connection);
    bytes_free(channel->last_queue);
    free(channel);
}
