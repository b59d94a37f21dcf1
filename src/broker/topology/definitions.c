/* Vhosts, limits, users, permissions, policies and parameters are kept as the changes that put
 * them, in one ordered index. */
#include "topology.h"

#include <ctype.h>

bool is_definition_kind(Pb__Change__WhatCase kind) {
    return kind >= PB__CHANGE__WHAT_VHOST && kind <= PB__CHANGE__WHAT_PARAMETER;
}

static struct definition_key key_of(const Pb__Change *change, ProtobufCBinaryData vhost,
                                    ProtobufCBinaryData name) {
    return (struct definition_key){change->what_case, bytes_of_field(vhost), bytes_of_field(name)};
}

struct definition_key definition_key_of(const Pb__Change *change) {
    const ProtobufCBinaryData none = {0};
    switch (change->what_case) {
    case PB__CHANGE__WHAT_VHOST: return key_of(change, change->vhost->name, none);
    case PB__CHANGE__WHAT_VHOST_LIMIT:
        return key_of(change, change->vhost_limit->vhost, change->vhost_limit->name);
    case PB__CHANGE__WHAT_USER: return key_of(change, none, change->user->name);
    case PB__CHANGE__WHAT_PERMISSION:
        return key_of(change, change->permission->vhost, change->permission->user);
    case PB__CHANGE__WHAT_TOPIC_PERMISSION: {
        const Pb__TopicPermission *topic = change->topic_permission;
        struct definition_key key = key_of(change, topic->vhost, topic->user);
        key.exchange = bytes_of_field(topic->exchange);
        return key;
    }
    case PB__CHANGE__WHAT_POLICY:
    case PB__CHANGE__WHAT_OPERATOR_POLICY:
        return key_of(change, change->policy->vhost, change->policy->name);
    case PB__CHANGE__WHAT_PARAMETER: return key_of(change, none, change->parameter->name);
    case PB__CHANGE__WHAT_QUEUE: return key_of(change, change->queue->vhost, change->queue->name);
    case PB__CHANGE__WHAT_EXCHANGE:
        return key_of(change, change->exchange->vhost, change->exchange->name);
    case PB__CHANGE__WHAT_BINDING:
        return key_of(change, change->binding->vhost, change->binding->source);
    default: return key_of(change, none, none);
    }
}

/* Each name ends in 00 00, and a 00 within one becomes 00 01. */
void definition_key_encode(struct buffer *to, struct definition_key key) {
    const struct bytes names[] = {key.vhost, key.name, key.exchange};
    for (const struct bytes *name = names; name < names + COUNT_OF(names); name++) {
        for (size_t i = 0; i < name->size; i++) {
            buffer_add_uint(to, name->data[i], 1);
            if (name->data[i] == 0) buffer_add_uint(to, 1, 1);
        }
        buffer_add_uint(to, 0, 2);
    }
}

static struct definition *search(const struct broker *broker, struct definition_key key,
                                 struct tree_node *(*how)(const struct tree *tree, uint64_t number,
                                                          struct bytes name)) {
    struct buffer encoded = {0};
    definition_key_encode(&encoded, key);
    struct tree_node *node = how(&broker->definitions, key.kind, buffer_bytes(&encoded));
    buffer_deinit(&encoded);
    return node != NULL && node->number == key.kind ? OWNER(node, struct definition, node) : NULL;
}

struct definition *definition_find(const struct broker *broker, struct definition_key key) {
    return search(broker, key, tree_find);
}

static const Pb__Change *change_of(const struct definition *definition) {
    return definition != NULL ? definition->change : NULL;
}

const Pb__Change *broker_definition(const struct broker *broker, struct definition_key key) {
    return change_of(definition_find(broker, key));
}

const Pb__Change *broker_first_definition(const struct broker *broker, struct definition_key from) {
    return change_of(search(broker, from, tree_from));
}

const Pb__Change *broker_next_definition(const struct broker *broker, struct definition_key after) {
    return change_of(search(broker, after, tree_after));
}

const Pb__User *broker_user(const struct broker *broker, struct bytes name) {
    const Pb__Change *change =
        broker_definition(broker, (struct definition_key){PB__CHANGE__WHAT_USER, .name = name});
    return change != NULL ? change->user : NULL;
}

/* An empty pattern stays NULL, which matches nothing. */
static bool compile(struct definition *definition, enum access access, struct bytes text,
                    struct problem *problem) {
    if (text.size == 0) return true;
    definition->patterns[access] = pattern_create(text, problem);
    return definition->patterns[access] != NULL;
}

/* A name goes in as plain text: a user called ".*" gains nothing by it. */
static bool expand(struct buffer *to, struct reader *text, struct bytes variable,
                   ProtobufCBinaryData name) {
    if (!bytes_start_with((struct bytes){text->next, text->bytes_left}, variable)) return false;
    reader_bytes(text, variable.size);
    for (size_t i = 0; i < name.len; i++) {
        if (name.data[i] < 128 && !isalnum(name.data[i])) buffer_add(to, BYTES("\\"));
        buffer_add_uint(to, name.data[i], 1);
    }
    return true;
}

static bool compile_topic(struct definition *definition, enum access access,
                          ProtobufCBinaryData pattern, struct problem *problem) {
    const Pb__TopicPermission *topic = definition->change->topic_permission;
    struct buffer expanded = {0};
    for (struct reader text = reader_of(bytes_of_field(pattern)); text.bytes_left > 0;)
        if (!expand(&expanded, &text, BYTES("{username}"), topic->user) &&
            !expand(&expanded, &text, BYTES("{vhost}"), topic->vhost))
            buffer_add(&expanded, reader_bytes(&text, 1));
    bool is_valid = compile(definition, access, buffer_bytes(&expanded), problem);
    buffer_deinit(&expanded);
    return is_valid;
}

static bool is_one_of(ProtobufCBinaryData field, struct bytes first, struct bytes second) {
    return bytes_equal(bytes_of_field(field), first) || bytes_equal(bytes_of_field(field), second);
}

static bool prepare(struct definition *definition, struct problem *problem) {
    const Pb__Change *change = definition->change;
    switch (change->what_case) {
    case PB__CHANGE__WHAT_VHOST_LIMIT:
        return is_one_of(change->vhost_limit->name, BYTES("max-queues"),
                         BYTES("max-connections")) ||
               problem_set(problem, "a vhost's limits are max-queues and max-connections");
    case PB__CHANGE__WHAT_PERMISSION: {
        const Pb__Permission *rights = change->permission;
        return compile(definition, ACCESS_CONFIGURE, bytes_of_field(rights->configure), problem) &&
               compile(definition, ACCESS_WRITE, bytes_of_field(rights->write), problem) &&
               compile(definition, ACCESS_READ, bytes_of_field(rights->read), problem);
    }
    case PB__CHANGE__WHAT_TOPIC_PERMISSION:
        return compile_topic(definition, ACCESS_WRITE, change->topic_permission->write, problem) &&
               compile_topic(definition, ACCESS_READ, change->topic_permission->read, problem);
    case PB__CHANGE__WHAT_POLICY:
    case PB__CHANGE__WHAT_OPERATOR_POLICY:
        definition->patterns[0] = pattern_create(bytes_of_field(change->policy->pattern), problem);
        return definition->patterns[0] != NULL && policy_is_valid(change->policy, problem);
    default: return true;
    }
}

static bool names_are_valid(struct definition_key key, struct problem *problem) {
    if ((key.kind == PB__CHANGE__WHAT_VHOST ? key.vhost : key.name).size == 0)
        return problem_set(problem, "the name is empty");
    return max_u64(key.vhost.size, max_u64(key.name.size, key.exchange.size)) <= NAME_BYTES_MAX ||
           problem_set(problem, "a name may have %d bytes at most", NAME_BYTES_MAX);
}

struct definition *definition_create(const Pb__Change *change, struct problem *problem) {
    if (!names_are_valid(definition_key_of(change), problem)) return NULL;
    struct buffer packed = {0};
    protobuf_pack(&packed, &change->base);
    struct definition *definition = NEW(struct definition);
    definition->packed = bytes_copy(buffer_bytes(&packed));
    definition->change = pb__change__unpack(NULL, packed.size, packed.data);
    buffer_deinit(&packed);
    ASSERT(definition->change != NULL);
    if (prepare(definition, problem)) return definition;
    definition_destroy(definition);
    return NULL;
}

void definition_destroy(struct definition *definition) {
    for (size_t i = 0; i < COUNT_OF(definition->patterns); i++)
        pattern_destroy(definition->patterns[i]);
    pb__change__free_unpacked(definition->change, NULL);
    bytes_free(definition->packed);
    bytes_free(definition->node.name);
    free(definition);
}

static void note_change(struct broker *broker, struct definition_key key) {
    broker->access_epoch++;
    if (key.kind != PB__CHANGE__WHAT_POLICY && key.kind != PB__CHANGE__WHAT_OPERATOR_POLICY) return;
    struct vhost *vhost = vhost_find(broker, key.vhost);
    if (vhost == NULL) return;
    vhost->policies_are_stale = true;
    vhost->policy_count = 0;
}

void definition_remove(struct broker *broker, struct definition *definition) {
    note_change(broker, definition_key_of(definition->change));
    tree_remove(&broker->definitions, &definition->node);
    definition_destroy(definition);
}

void definition_put(struct broker *broker, struct definition *definition) {
    struct definition_key key = definition_key_of(definition->change);
    struct definition *old = definition_find(broker, key);
    if (old != NULL) definition_remove(broker, old);
    struct buffer encoded = {0};
    definition_key_encode(&encoded, key);
    tree_add(&broker->definitions, &definition->node, key.kind, bytes_copy(buffer_bytes(&encoded)));
    buffer_deinit(&encoded);
    note_change(broker, key);
}
