/* What arguments and policies can set on a queue or exchange, and how they combine. */
#pragma once

#include "warren/broker_view.h"

enum setting {
    DEAD_LETTER_EXCHANGE,
    DEAD_LETTER_ROUTING_KEY,
    ALTERNATE_EXCHANGE,
    DEDUPLICATION_HEADER,
    HASH_HEADER,
    TEXT_SETTINGS,

    MESSAGE_TTL = TEXT_SETTINGS,
    EXPIRES,
    MAX_LENGTH,
    MAX_LENGTH_BYTES,
    MAX_PRIORITY,
    OVERFLOW,
    DELIVERY_LIMIT,
    CONSUMER_TIMEOUT,
    SINGLE_ACTIVE_CONSUMER,
    RETRY_TYPE,
    RETRY_MIN,
    RETRY_MAX,
    DEDUPLICATION,
    CACHE_SIZE,
    CACHE_TTL,
    QUEUE_TYPE,
    DELAYED_TYPE,
    HASH_PROPERTY,
    SETTINGS,
};

#define UNSET UINT64_MAX
#define UNLIMITED (UNSET - 1) /* A negative delivery limit. */
#define QUORUM_DELIVERY_LIMIT 20

/* The numbers of the settings that are one of a few words. DELAYED_TYPE is an enum router_kind. */
enum { OVERFLOW_DROP_HEAD, OVERFLOW_REJECT, OVERFLOW_REJECT_AND_DEAD_LETTER };
enum { RETRY_DISABLED, RETRY_ALL, RETRY_FAILED, RETRY_RETURNED };
enum { TYPE_CLASSIC, TYPE_QUORUM, TYPE_UNDEFINED };
enum { HASH_MESSAGE_ID, HASH_CORRELATION_ID, HASH_TIMESTAMP };

struct settings {
    uint64_t number[SETTINGS];        /* UNSET if absent; 0 for a text that is present. */
    struct bytes text[TEXT_SETTINGS]; /* Borrowed from the table that it came from. */
};

/* The tables that settings come from. */
struct setting_sources {
    bool of_exchange;
    struct bytes arguments, policy, operator_policy;
};

void settings_unset_all(struct settings *settings);

/* Returns whether any is set. `views`, if not NULL, gets each of those at its enum setting. */
bool settings_resolve(struct setting_sources sources, struct settings *settings,
                      struct setting_view *views);

/* `subject` names the queue or exchange in the problem's text. */
bool arguments_are_valid(struct bytes arguments, bool of_exchange, const char *subject,
                         struct problem *problem);
bool arguments_are_equivalent(struct bytes received, struct bytes current, bool of_exchange,
                              const char *subject, struct problem *problem);
bool policy_definition_is_valid(struct bytes definition, struct problem *problem);

/* The enum router_kind that an exchange type's name stands for, or UNSET. */
uint64_t router_kind_named(struct bytes type);
