/* Which policies apply to a queue or exchange. Their effect is in settings.c. */
#include "../queues/queues.h"
#include "topology.h"

enum { TO_EXCHANGES = 1, TO_CLASSIC = 2, TO_QUORUM = 4, TO_STREAMS = 8 };

static unsigned scope_of(const Pb__Policy *policy) {
    static const struct {
        const char *word;
        unsigned scope;
    } scopes[] = {
        {"all", TO_EXCHANGES | TO_CLASSIC | TO_QUORUM},
        {"", TO_EXCHANGES | TO_CLASSIC | TO_QUORUM},
        {"queues", TO_CLASSIC | TO_QUORUM},
        {"exchanges", TO_EXCHANGES},
        {"classic_queues", TO_CLASSIC},
        {"quorum_queues", TO_QUORUM},
        {"streams", TO_STREAMS},
    };
    for (size_t i = 0; i < COUNT_OF(scopes); i++)
        if (bytes_equal(bytes_of_field(policy->apply_to), bytes_of_text(scopes[i].word)))
            return scopes[i].scope;
    return 0;
}

bool policy_is_valid(const Pb__Policy *policy, struct problem *problem) {
    if (scope_of(policy) == 0)
        return problem_set(problem, "apply-to must be all, queues, exchanges, classic_queues, "
                                    "quorum_queues or streams");
    return policy_definition_is_valid(bytes_of_field(policy->definition), problem);
}

/* Returns whether the choice may differ from `*chosen`, which may have been freed. Policies that
 * lost to it before are not tried again, so a change costs one match for each destination. */
static bool choose(const struct destination *destination, Pb__Change__WhatCase kind,
                   const Pb__Policy **chosen) {
    const struct vhost *vhost = destination->vhost;
    const Pb__Policy *before = *chosen;
    bool stands = before == NULL && destination->has_seen_policies;
    for (size_t i = 0; before != NULL && i < vhost->policy_count; i++)
        stands |= vhost->policies[i]->is_settled && vhost->policies[i]->change->policy == before;
    unsigned scope = destination->is_quorum ? TO_QUORUM : TO_CLASSIC;
    if (destination->is_exchange) scope = TO_EXCHANGES;
    for (size_t i = 0; destination->name.size > 0 && i < vhost->policy_count; i++) {
        const struct definition *candidate = vhost->policies[i];
        if (candidate->change->what_case != kind) continue;
        *chosen = candidate->change->policy;
        if (stands && *chosen == before) return false;
        if (!(stands && candidate->is_settled) &&
            pattern_matches(candidate->patterns[0], destination->name) &&
            (scope_of(*chosen) & scope))
            return true;
    }
    *chosen = NULL;
    return !stands;
}

static struct bytes table_of(const Pb__Policy *policy) {
    return policy != NULL ? bytes_of_field(policy->definition) : NO_NAME;
}

struct setting_sources setting_sources_of(const struct destination *destination) {
    return (struct setting_sources){destination->is_exchange, destination->arguments,
                                    table_of(destination->policy),
                                    table_of(destination->operator_policy)};
}

void policies_choose(struct broker *broker, struct destination *destination) {
    bool has_changed = choose(destination, PB__CHANGE__WHAT_POLICY, &destination->policy);
    has_changed |=
        choose(destination, PB__CHANGE__WHAT_OPERATOR_POLICY, &destination->operator_policy);
    destination->has_seen_policies = !destination->vhost->policies_are_stale;
    if (!has_changed) return;
    if (destination->settings != &broker->no_settings) free((void *)destination->settings);
    destination->settings = &broker->no_settings;
    struct settings settings;
    if (settings_resolve(setting_sources_of(destination), &settings, NULL))
        destination->settings = memcpy(NEW(struct settings), &settings, sizeof settings);
}

static int compare_precedence(const void *a, const void *b) {
    const struct definition *first = *(struct definition *const *)a;
    const struct definition *second = *(struct definition *const *)b;
    int64_t one = first->change->policy->priority, other = second->change->policy->priority;
    if (one != other) return one > other ? -1 : 1;
    return bytes_compare(first->node.name, second->node.name);
}

static void list_policies(struct broker *broker, struct vhost *vhost, Pb__Change__WhatCase kind,
                          size_t *capacity) {
    const Pb__Change *change =
        broker_first_definition(broker, (struct definition_key){kind, vhost->name});
    while (change != NULL && bytes_equal(definition_key_of(change).vhost, vhost->name)) {
        vhost->policies = memory_grow(vhost->policies, capacity, vhost->policy_count + 1,
                                      sizeof(struct definition *));
        vhost->policies[vhost->policy_count++] = definition_find(broker, definition_key_of(change));
        change = broker_next_definition(broker, definition_key_of(change));
    }
}

static void refresh_queue(struct broker *broker, struct queue *queue) {
    struct settings old = *queue->base.settings;
    policies_choose(broker, &queue->base);
    if (memcmp(old.number, queue->base.settings->number, sizeof old.number) == 0) return;
    if (old.number[EXPIRES] != setting_of(&queue->base, EXPIRES)) queue_touch(broker, queue);
    queue->expired_below_key = 0;
    if (queue->ready.records.count > 0)
        timer_bring_forward(broker, &queue->base.timer, broker->stamp.time_ms);
}

void policies_refresh(struct broker *broker, struct vhost *vhost) {
    if (!vhost->policies_are_stale) return;
    size_t capacity = 0;
    vhost->policies_are_stale = false;
    vhost->policy_count = 0;
    list_policies(broker, vhost, PB__CHANGE__WHAT_POLICY, &capacity);
    list_policies(broker, vhost, PB__CHANGE__WHAT_OPERATOR_POLICY, &capacity);
    if (vhost->policy_count > 1)
        qsort(vhost->policies, vhost->policy_count, sizeof(struct definition *),
              compare_precedence);
    for (struct destination *each = vhost->exchanges; each != NULL; each = each->hh.next)
        policies_choose(broker, each);
    for (struct destination *each = vhost->queues; each != NULL; each = each->hh.next)
        refresh_queue(broker, CONTAINER_OF(each, struct queue, base));
    for (size_t i = 0; i < vhost->policy_count; i++) vhost->policies[i]->is_settled = true;
}
