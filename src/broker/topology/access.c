#include "topology.h"

static const char *const access_words[] = {"configure", "write", "read"};

bool broker_permits(const struct broker *broker, struct bytes user, struct bytes vhost,
                    enum access access, struct bytes resource) {
    const struct definition *permission =
        definition_find(broker, (struct definition_key){PB__CHANGE__WHAT_PERMISSION, vhost, user});
    return permission != NULL && pattern_matches(permission->patterns[access], resource);
}

static struct bytes user_of(const struct channel *channel) {
    return bytes_of_field(channel->connection->open->user);
}

bool access_check(struct broker *broker, const struct channel *channel, enum access access,
                  bool of_exchange, struct bytes name) {
    struct bytes vhost = channel->vhost->name;
    if (of_exchange && name.size == 0) name = BYTES("amq.default");
    return broker_permits(broker, user_of(channel), vhost, access, name) ||
           refuse(broker, AMQP_ACCESS_REFUSED, "%s access to " NAMED " refused for user '%.*s'",
                  access_words[access], NAMED_IN(kind_word(of_exchange), name, vhost),
                  BYTES_PRINTED(user_of(channel)));
}

bool access_check_use(struct broker *broker, struct channel *channel, enum access access,
                      const struct destination *destination) {
    if (channel->granted[access].epoch == broker->access_epoch &&
        channel->granted[access].destination_id == destination->id)
        return true;
    if (!access_check(broker, channel, access, destination->is_exchange, destination->name))
        return false;
    channel->granted[access].epoch = broker->access_epoch;
    channel->granted[access].destination_id = destination->id;
    return true;
}

static bool has_topic_permissions(const struct broker *broker) {
    const struct tree_node *first =
        tree_from(&broker->definitions, PB__CHANGE__WHAT_TOPIC_PERMISSION, NO_NAME);
    return first != NULL && first->number == PB__CHANGE__WHAT_TOPIC_PERMISSION;
}

bool access_check_topic(struct broker *broker, const struct channel *channel, enum access access,
                        const struct exchange *exchange, struct bytes key, struct bytes headers) {
    if (exchange->kind != ROUTER_TOPIC || !has_topic_permissions(broker)) return true;
    const struct definition *permission = definition_find(
        broker, (struct definition_key){PB__CHANGE__WHAT_TOPIC_PERMISSION, channel->vhost->name,
                                        user_of(channel), exchange->base.name});
    if (permission == NULL) return true;
    for (struct copy_keys copies = copy_keys_of(headers);
         pattern_matches(permission->patterns[access], key);)
        if (!copy_keys_next(&copies, &key)) return true;
    return refuse(broker, AMQP_ACCESS_REFUSED,
                  "%s access to topic '%.*s' in " NAMED " refused for user '%.*s'",
                  access_words[access], BYTES_PRINTED(key), NAMED_AS(&exchange->base),
                  BYTES_PRINTED(user_of(channel)));
}
