/* Connections, channels and consumers, on every node. */
#include "api/access.h"
#include "api/commands.h"
#include "api/handlers.h"
#include "api/listing.h"
#include "api/rates.h"

static json_t *json_field(ProtobufCBinaryData field) {
    return json_text(bytes_of_field(field));
}

static bool is_outside_path(const struct call *call, const struct connection_view *connection) {
    return call->has_vhost && !bytes_equal(bytes_of_field(connection->open->vhost), call->vhost);
}

static bool name_item(const struct listing *listing, struct item *item, uint64_t id,
                      const struct connection_view *connection) {
    item->key = (struct item_key){.id = id};
    item->label = bytes_of_field(connection->open->name);
    item->is_hidden = is_outside_path(listing->call, connection) ||
                      !access_sees_connection(listing->call, connection);
    return true;
}

static bool find_by_id(const struct listing *listing, const struct item_key *key,
                       struct item *item) {
    struct item_key before = {.id = key->id - 1};
    return listing->next(listing, key->vhost, &before, item) && item->key.id == key->id;
}

/* ---- Connections ---- */

static bool next_connection(const struct listing *listing, struct bytes vhost,
                            const struct item_key *after, struct item *item) {
    (void)vhost;
    return broker_next_connection(call_broker(listing->call), after ? after->id : 0,
                                  &item->connection) &&
           name_item(listing, item, item->connection.id, &item->connection);
}

static bool next_of_user(const struct listing *listing, struct bytes vhost,
                         const struct item_key *after, struct item *item) {
    if (!next_connection(listing, vhost, after, item)) return false;
    item->is_hidden |=
        !bytes_equal(bytes_of_field(item->connection.open->user), listing->call->names[0]);
    return true;
}

/* An alarm holds up publishers on every node, so any node can tell from the replicated state. */
static const char *connection_state(const struct call *call, uint64_t id) {
    if (proposer_alarm(cluster_proposer(call->api->node->cluster)) == NULL) return "running";
    struct channel_view channel = {0};
    while (broker_next_channel(call_broker(call), id, channel.id, &channel))
        if (channel.has_published) return "blocked";
    return "blocking";
}

static json_t *render_connection(const struct listing *listing, const struct item *item) {
    const struct connection_view *connection = &item->connection;
    const Pb__ConnectionOpen *open = connection->open;
    json_t *properties = json_of_table(bytes_of_field(open->client_properties));
    json_t *json = json_pack("{ss ss ss sO*}", "type", "network", "protocol", "AMQP 0-9-1", "state",
                             connection_state(listing->call, connection->id), "user_provided_name",
                             json_object_get(properties, "connection_name"));
    json_put(json, "name", json_field(open->name));
    json_put(json, "node", json_node_name(connection->node_id));
    json_put(json, "vhost", json_field(open->vhost));
    json_put(json, "user", json_field(open->user));
    json_put(json, "auth_mechanism", json_field(open->mechanism));
    json_put(json, "ssl", json_boolean(open->is_tls));
    json_put(json, "host", json_field(open->host));
    json_put(json, "port", json_count(open->port));
    json_put(json, "peer_host", json_field(open->peer_host));
    json_put(json, "peer_port", json_count(open->peer_port));
    json_put(json, "connected_at", json_count(connection->connected_wall_ms));
    json_put(json, "channels", json_count(connection->channels));
    json_put(json, "channel_max", json_count(open->channel_max));
    json_put(json, "frame_max", json_count(open->frame_max));
    json_put(json, "timeout", json_count(open->heartbeat_s));
    json_put(json, "client_properties", properties);
    return json;
}

static struct listing connection_listing(struct call *call) {
    return (struct listing){call, false, next_connection, find_by_id, render_connection};
}

static struct listing user_connection_listing(struct call *call) {
    return (struct listing){call, false, next_of_user, find_by_id, render_connection};
}

struct search {
    struct call *call;
    struct bytes name;        /* Empty to take every one. */
    struct changes *closings; /* May be NULL. */
    struct bytes reason;
    uint64_t id;
    bool is_anothers;
};

static void look_at_connection(void *context, const struct item *item) {
    struct search *search = context;
    if (search->name.size > 0 && !bytes_equal(item->label, search->name)) return;
    search->id = item->key.id;
    search->is_anothers |=
        !bytes_equal(bytes_of_field(item->connection.open->user), search->call->user);
    if (search->closings == NULL) return;
    Pb__CloseConnection *closing =
        changes_add(search->closings, PB__CHANGE__WHAT_CLOSE_CONNECTION)->close_connection;
    closing->id = item->key.id;
    closing->reason = field_of_bytes(search->reason);
}

/* Zero has answered the request. */
static uint64_t connection_id(struct call *call, struct bytes name) {
    struct search search = {call, name};
    if (name.size > 0) listing_visit(connection_listing(call), look_at_connection, &search);
    if (search.id == 0) respond_not_found(call->request);
    return search.id;
}

void on_connections(struct call *call) {
    listing_respond(connection_listing(call));
}

void on_user_connections(struct call *call) {
    listing_respond(user_connection_listing(call));
}

void on_connection(struct call *call) {
    struct item_key key = {.id = connection_id(call, call->names[0])};
    if (key.id != 0) respond_item(call, listing_render(connection_listing(call), key, NULL));
}

/* The broker closes one connection a command. */
static void close_connections(struct call *call, struct listing listing, struct bytes name) {
    const char *reason = request_header(call->request, "X-Reason");
    struct search search = {call, name, manage_begin(call),
                            bytes_of_text(reason ? reason : "Closed via management plugin")};
    search.reason.size = min_u64(search.reason.size, 200);
    listing_visit(listing, look_at_connection, &search);
    if (search.id == 0 && name.size > 0) {
        respond_not_found(call->request);
        return;
    }
    if (search.is_anothers && !(call->tags & TAG_ADMINISTRATOR)) {
        respond_error(call->request, HTTP_UNAUTHORIZED, "not_authorised", "Not administrator user");
        return;
    }
    for (size_t i = 0; i < search.closings->count; i++) {
        struct changes one = {.items = search.closings->items + i, .count = 1};
        struct manage_outcome outcome;
        if (!manage_commit(call, &one, &outcome)) return;
    }
    respond(call->request, HTTP_NO_CONTENT, NULL);
}

void on_close_connection(struct call *call) {
    close_connections(call, connection_listing(call), call->names[0]);
}

void on_close_user_connections(struct call *call) {
    close_connections(call, user_connection_listing(call), BYTES(""));
}

/* ---- Channels ---- */

static json_t *json_channel_name(const struct connection_view *connection, uint32_t number) {
    json_t *name = json_field(connection->open->name);
    json_t *numbered = json_sprintf("%s (%u)", json_string_value(name), number);
    json_decref(name);
    return numbered;
}

static bool next_channel(const struct listing *listing, struct bytes vhost,
                         const struct item_key *after, struct item *item) {
    (void)vhost;
    return broker_next_channel(call_broker(listing->call), listing->owner_id, after ? after->id : 0,
                               &item->channel) &&
           name_item(listing, item, item->channel.id, &item->channel.connection);
}

static json_t *render_channel(const struct listing *listing, const struct item *item) {
    const struct channel_view *channel = &item->channel;
    const Pb__ConnectionOpen *open = channel->connection.open;
    struct meter meter = meter_of_channel(channel);
    /* A publish is confirmed by the entry that applies it, so none is ever seen unconfirmed. */
    json_t *json = json_pack("{ss si s{so so so}}", "state", "running", "messages_unconfirmed", 0,
                             "connection_details", "name", json_field(open->name), "peer_host",
                             json_field(open->peer_host), "peer_port", json_count(open->peer_port));
    json_put(json, "name", json_channel_name(&channel->connection, channel->number));
    json_put(json, "number", json_count(channel->number));
    json_put(json, "node", json_node_name(channel->connection.node_id));
    json_put(json, "vhost", json_field(open->vhost));
    json_put(json, "user", json_field(open->user));
    json_put(json, "confirm", json_boolean(channel->confirms));
    json_put(json, "transactional", json_boolean(channel->transactional));
    json_put(json, "consumer_count", json_count(channel->consumers));
    json_put(json, "prefetch_count", json_count(channel->prefetch));
    json_put(json, "global_prefetch_count", json_count(channel->global_prefetch));
    json_put(json, "messages_unacknowledged", json_count(channel->messages_unacked));
    json_put(json, "messages_uncommitted", json_count(channel->messages_uncommitted));
    json_put(json, "acks_uncommitted", json_count(channel->acks_uncommitted));
    json_put(json, "message_stats", json_message_stats(listing->call, &meter, false));
    return json;
}

static struct listing channel_listing(struct call *call, uint64_t connection) {
    return (struct listing){call,       false,          next_channel,
                            find_by_id, render_channel, .owner_id = connection};
}

void on_channels(struct call *call) {
    listing_respond(channel_listing(call, 0));
}

void on_connection_channels(struct call *call) {
    uint64_t connection = connection_id(call, call->names[0]);
    if (connection != 0) listing_respond(channel_listing(call, connection));
}

static void look_at_channel(void *context, const struct item *item) {
    struct search *search = context;
    json_t *name = json_channel_name(&item->channel.connection, item->channel.number);
    if (bytes_equal(json_bytes(name), search->name)) search->id = item->key.id;
    json_decref(name);
}

void on_channel(struct call *call) {
    struct search search = {call, call->names[0]};
    listing_visit(channel_listing(call, 0), look_at_channel, &search);
    json_t *channel =
        listing_render(channel_listing(call, 0), (struct item_key){.id = search.id}, NULL);
    if (channel != NULL)
        json_put(channel, "consumer_details", listing_to_array(consumer_listing(call, search.id)));
    respond_item(call, channel);
}

/* ---- Consumers, which belong to their queue's vhost more than to their user ---- */

static bool next_consumer(const struct listing *listing, struct bytes vhost,
                          const struct item_key *after, struct item *item) {
    (void)vhost;
    const struct call *call = listing->call;
    const struct consumer_view *consumer = &item->consumer;
    if (!broker_next_consumer(call_broker(call), listing->owner_id, after ? after->id : 0,
                              &item->consumer))
        return false;
    item->key = (struct item_key){.id = consumer->id};
    item->label = consumer->tag;
    item->is_hidden = is_outside_path(call, &consumer->connection) ||
                      !((call->tags & TAG_MONITORING) ||
                        access_sees_vhost(call, bytes_of_field(consumer->connection.open->vhost)));
    return true;
}

static json_t *render_consumer(const struct listing *listing, const struct item *item) {
    (void)listing;
    const struct consumer_view *consumer = &item->consumer;
    const struct connection_view *connection = &consumer->connection;
    const Pb__ConnectionOpen *open = connection->open;
    json_t *json = json_pack(
        "{s{so so} s{so so so so so so so}}", "queue", "name", json_text(consumer->queue), "vhost",
        json_field(open->vhost), "channel_details", "name",
        json_channel_name(connection, consumer->channel_number), "number",
        json_count(consumer->channel_number), "connection_name", json_field(open->name), "node",
        json_node_name(connection->node_id), "user", json_field(open->user), "peer_host",
        json_field(open->peer_host), "peer_port", json_count(open->peer_port));
    json_put(json, "consumer_tag", json_text(consumer->tag));
    json_put(json, "active", json_boolean(consumer->is_active));
    json_put(json, "activity_status", json_string(consumer->is_active ? "up" : "waiting"));
    json_put(json, "ack_required", json_boolean(!consumer->no_ack));
    json_put(json, "exclusive", json_boolean(consumer->exclusive));
    json_put(json, "prefetch_count", json_count(consumer->prefetch));
    json_put(json, "messages_unacknowledged", json_count(consumer->messages_unacked));
    json_put(json, "consumer_timeout", json_count(consumer->timeout_ms));
    json_put(json, "arguments", json_of_table(consumer->arguments));
    return json;
}

struct listing consumer_listing(struct call *call, uint64_t owner_id) {
    return (struct listing){call,       false,           next_consumer,
                            find_by_id, render_consumer, .owner_id = owner_id};
}

void on_consumers(struct call *call) {
    listing_respond(consumer_listing(call, 0));
}
