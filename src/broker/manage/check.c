/* Checks a list of changes without touching the state, by laying a draft of the earlier changes
 * over it. */
#include "manage.h"

struct drafted {
    UT_hash_handle hh;
    const Pb__Change *change; /* The latest with this key. */
    uint64_t new_queue_count; /* In the entry that only counts a vhost's queues. */
};

struct draft {
    struct broker *broker;
    struct drafted *entries;
    struct buffer key;
};

#define QUEUE_COUNT_KIND PB__CHANGE__WHAT__NOT_SET

static void encode_key(struct draft *draft, struct definition_key key) {
    draft->key.size = 0;
    buffer_add_uint(&draft->key, key.kind, 1);
    definition_key_encode(&draft->key, key);
}

static void encode_change_key(struct draft *draft, const Pb__Change *change) {
    struct definition_key key = definition_key_of(change);
    if (change->what_case == PB__CHANGE__WHAT_BINDING)
        key.exchange = bytes_of_field(change->binding->destination);
    encode_key(draft, key);
    if (change->what_case != PB__CHANGE__WHAT_BINDING) return;
    buffer_add_uint(&draft->key, change->binding->to_exchange, 1);
    binding_identity(&draft->key, bytes_of_field(change->binding->routing_key),
                     bytes_of_field(change->binding->arguments));
}

/* The entry for the key that was last encoded. */
static struct drafted *entry_of(struct draft *draft) {
    struct drafted *entry = NULL;
    HASH_FIND(hh, draft->entries, draft->key.data, draft->key.size, entry);
    if (entry != NULL) return entry;
    struct bytes key = turn_copy(draft->broker, buffer_bytes(&draft->key));
    entry = arena_alloc(&draft->broker->turn.arena, sizeof *entry);
    *entry = (struct drafted){0};
    HASH_ADD_KEYPTR(hh, draft->entries, key.data, key.size, entry);
    return entry;
}

static const Pb__Change *drafted_change(struct draft *draft, struct definition_key key) {
    encode_key(draft, key);
    return entry_of(draft)->change;
}

/* NULL if it will not exist. */
static const Pb__Change *definition_then(struct draft *draft, struct definition_key key) {
    const Pb__Change *change = drafted_change(draft, key);
    if (change == NULL) return broker_definition(draft->broker, key);
    return change->remove ? NULL : change;
}

struct declaration declaration_in(const Pb__Change *change) {
    struct definition_key key = definition_key_of(change);
    const Pb__ExchangeDefinition *exchange = change->exchange;
    if (change->what_case == PB__CHANGE__WHAT_QUEUE)
        return (struct declaration){.durable = change->queue->durable,
                                    .auto_delete = change->queue->auto_delete,
                                    .vhost = key.vhost,
                                    .name = key.name,
                                    .arguments = bytes_of_field(change->queue->arguments)};
    return (struct declaration){.is_exchange = true,
                                .durable = exchange->durable,
                                .auto_delete = exchange->auto_delete,
                                .internal = exchange->internal,
                                .vhost = key.vhost,
                                .name = key.name,
                                .type = bytes_of_field(exchange->type),
                                .arguments = bytes_of_field(exchange->arguments)};
}

/* False if it will not exist. */
static bool destination_then(struct draft *draft, bool is_exchange, struct bytes vhost_name,
                             struct bytes name, struct declaration *declaration) {
    Pb__Change__WhatCase kind = is_exchange ? PB__CHANGE__WHAT_EXCHANGE : PB__CHANGE__WHAT_QUEUE;
    const Pb__Change *change =
        drafted_change(draft, (struct definition_key){kind, vhost_name, name});
    const struct vhost *vhost = vhost_find(draft->broker, vhost_name);
    if (change != NULL) {
        *declaration = declaration_in(change);
        return !change->remove;
    }
    if (vhost == NULL) return is_exchange && standard_exchange(vhost_name, name, declaration);
    const struct destination *destination = destination_find(vhost, is_exchange, name);
    if (destination != NULL) *declaration = declaration_of(destination);
    return destination != NULL;
}

static enum change_outcome check_definition(struct draft *draft, Pb__Change **slot) {
    struct broker *broker = draft->broker;
    const Pb__Change *change = *slot;
    struct definition_key key = definition_key_of(change);
    const Pb__Change *current = definition_then(draft, key);
    if (change->remove) return current != NULL ? CHANGE_DELETED : CHANGE_ABSENT;
    if (change->only_if == PB__PRESENCE__PRESENT && current == NULL) return CHANGE_ABSENT;
    if (change->only_if == PB__PRESENCE__ABSENT && current != NULL) {
        (void)refuse(broker, AMQP_PRECONDITION_FAILED, "the name is taken");
        return CHANGE_KEPT;
    }
    if ((key.kind == PB__CHANGE__WHAT_PERMISSION ||
         key.kind == PB__CHANGE__WHAT_TOPIC_PERMISSION) &&
        !definition_then(draft, (struct definition_key){PB__CHANGE__WHAT_USER, .name = key.name})) {
        (void)refuse(broker, AMQP_NOT_FOUND, "no user '%.*s'", BYTES_PRINTED(key.name));
        return CHANGE_REFUSED;
    }
    broker->turn.refusal = AMQP_PRECONDITION_FAILED;
    *slot = change_complete(broker, *slot, current);
    struct definition *definition = definition_create(*slot, &broker->turn.problem);
    if (definition == NULL) return CHANGE_REFUSED;
    struct buffer packed = {0};
    if (current != NULL) protobuf_pack(&packed, &current->base);
    bool is_same = bytes_equal(buffer_bytes(&packed), definition->packed);
    buffer_deinit(&packed);
    definition_destroy(definition);
    if (current == NULL) return CHANGE_CREATED;
    return is_same ? CHANGE_UNCHANGED : CHANGE_UPDATED;
}

static bool count_new_queue(struct draft *draft, const struct declaration *wanted) {
    const Pb__Change *limit =
        definition_then(draft, (struct definition_key){PB__CHANGE__WHAT_VHOST_LIMIT, wanted->vhost,
                                                       BYTES("max-queues")});
    const struct vhost *vhost = vhost_find(draft->broker, wanted->vhost);
    encode_key(draft, (struct definition_key){QUEUE_COUNT_KIND, wanted->vhost});
    uint64_t count = entry_of(draft)->new_queue_count++;
    return limit == NULL || queue_limit_allows(draft->broker, wanted,
                                               count + (vhost != NULL ? vhost->totals.queues : 0),
                                               (uint64_t)limit->vhost_limit->value);
}

static bool name_is_free(struct broker *broker, const struct declaration *wanted) {
    if (wanted->is_exchange && wanted->name.size == 0) return refuse_default_exchange(broker);
    return !bytes_start_with(wanted->name, BYTES("amq.")) ||
           (!wanted->is_exchange && bytes_start_with(wanted->name, BYTES("amq.gen-"))) ||
           refuse_reserved(broker, wanted->is_exchange, wanted->name);
}

static enum change_outcome check_destination(struct draft *draft, const Pb__Change *change) {
    struct broker *broker = draft->broker;
    struct declaration wanted = declaration_in(change), current;
    bool exists = destination_then(draft, wanted.is_exchange, wanted.vhost, wanted.name, &current);
    if (change->remove && !exists) return CHANGE_ABSENT;
    if (change->remove) return name_is_free(broker, &wanted) ? CHANGE_DELETED : CHANGE_REFUSED;
    if (!declaration_is_valid(broker, &wanted)) return CHANGE_REFUSED;
    if (exists)
        return declaration_is_equivalent(broker, &wanted, &current) ? CHANGE_UNCHANGED
                                                                    : CHANGE_KEPT;
    bool may_create =
        name_is_free(broker, &wanted) && (wanted.is_exchange || count_new_queue(draft, &wanted));
    return may_create ? CHANGE_CREATED : CHANGE_REFUSED;
}

struct binding_request binding_request_in(const struct broker *broker, const Pb__Change *change) {
    const Pb__BindingDefinition *binding = change->binding;
    const struct vhost *vhost = vhost_find(broker, bytes_of_field(binding->vhost));
    if (vhost == NULL) return (struct binding_request){0};
    return (struct binding_request){
        .source = exchange_find(vhost, bytes_of_field(binding->source)),
        .destination =
            destination_find(vhost, binding->to_exchange, bytes_of_field(binding->destination)),
        .key = bytes_of_field(binding->routing_key),
        .arguments = bytes_of_field(binding->arguments),
    };
}

static bool may_bind(struct draft *draft, const Pb__BindingDefinition *binding) {
    struct bytes vhost = bytes_of_field(binding->vhost), from = bytes_of_field(binding->source);
    struct bytes to = bytes_of_field(binding->destination);
    struct declaration source, destination;
    if (from.size == 0 || (binding->to_exchange && to.size == 0))
        return refuse_default_exchange(draft->broker);
    if (!destination_then(draft, true, vhost, from, &source))
        return refuse_missing(draft->broker, true, from, vhost);
    if (!destination_then(draft, binding->to_exchange, vhost, to, &destination))
        return refuse_missing(draft->broker, binding->to_exchange, to, vhost);
    return binding_is_valid(draft->broker, declaration_router_kind(&source),
                            bytes_of_field(binding->routing_key),
                            bytes_of_field(binding->arguments));
}

static enum change_outcome check_binding(struct draft *draft, const Pb__Change *change,
                                         const Pb__Change *earlier) {
    struct binding_request request = binding_request_in(draft->broker, change);
    bool exists = earlier != NULL ? !earlier->remove
                                  : request.source != NULL && request.destination != NULL &&
                                        binding_find(draft->broker, request) != NULL;
    if (change->remove) return exists ? CHANGE_DELETED : CHANGE_ABSENT;
    if (!may_bind(draft, change->binding)) return CHANGE_REFUSED;
    return exists ? CHANGE_UNCHANGED : CHANGE_CREATED;
}

/* A deletion takes much else with it, which the draft does not follow. So what a list has deleted
 * stays deleted to its end. */
static bool may_put(struct draft *draft, const Pb__Change *change, const Pb__Change *earlier) {
    struct definition_key key = definition_key_of(change);
    if (earlier != NULL && earlier->remove)
        return refuse(draft->broker, AMQP_PRECONDITION_FAILED,
                      "one list of changes cannot delete something and then put it");
    return key.kind == PB__CHANGE__WHAT_VHOST || key.kind == PB__CHANGE__WHAT_USER ||
           key.kind == PB__CHANGE__WHAT_PARAMETER ||
           definition_then(draft, (struct definition_key){PB__CHANGE__WHAT_VHOST, key.vhost}) ||
           refuse(draft->broker, AMQP_NOT_FOUND, "no vhost '%.*s'", BYTES_PRINTED(key.vhost));
}

static enum change_outcome check_change(struct draft *draft, Pb__Change **slot, size_t count) {
    const Pb__Change *change = *slot;
    if (change_is_action(change) && count == 1) return action_check(draft->broker, change);
    if (change_is_action(change) || change->what_case == PB__CHANGE__WHAT__NOT_SET) {
        (void)refuse(draft->broker, AMQP_PRECONDITION_FAILED,
                     "this change cannot be part of a list");
        return CHANGE_REFUSED;
    }
    encode_change_key(draft, change);
    struct drafted *entry = entry_of(draft);
    if (!change->remove && !may_put(draft, change, entry->change)) return CHANGE_REFUSED;
    enum change_outcome outcome;
    if (is_definition_kind(change->what_case))
        outcome = check_definition(draft, slot);
    else if (change->what_case == PB__CHANGE__WHAT_BINDING)
        outcome = check_binding(draft, change, entry->change);
    else
        outcome = check_destination(draft, change);
    if (outcome == CHANGE_CREATED || outcome == CHANGE_UPDATED || outcome == CHANGE_DELETED)
        entry->change = *slot;
    return outcome;
}

bool changes_check(struct broker *broker, Pb__Change **changes, size_t count,
                   struct change_result *results) {
    struct draft draft = {.broker = broker};
    bool all_pass = true;
    for (size_t i = 0; i < count; i++) {
        enum change_outcome outcome = check_change(&draft, &changes[i], count);
        results[i] = (struct change_result){outcome, AMQP_OK};
        all_pass &= outcome != CHANGE_REFUSED;
        if (outcome != CHANGE_REFUSED && outcome != CHANGE_KEPT) continue;
        results[i].reply = broker->turn.refusal;
        results[i].text = turn_copy(broker, bytes_of_text(broker->turn.problem.text));
    }
    HASH_CLEAR(hh, draft.entries);
    buffer_deinit(&draft.key);
    return all_pass;
}
