#include "settings.h"

#include "warren/amqp_properties.h"

#include <inttypes.h>
#include <stdio.h>

#define ARGUMENTS_BYTES_MAX (64 * KIB)

enum value_kind { VALUE_TEXT, VALUE_NUMBER, VALUE_BOOLEAN, VALUE_WORD };

enum rule_flags {
    OF_QUEUE = 1,
    OF_EXCHANGE = 2,
    IN_POLICY = 4,
    IN_OPERATOR_POLICY = 8,
    LOWEST_WINS = 16, /* Otherwise an argument beats the policies. */
    MAY_DIFFER = 32,  /* In a second declaration. */
    QUEUE_LIMIT = OF_QUEUE | IN_POLICY | IN_OPERATOR_POLICY | LOWEST_WINS,
};

struct rule {
    char argument[32]; /* A policy spells it without the "x-". */
    enum value_kind kind;
    unsigned flags;
    int64_t min, max;
    const char *words[6];
};

static const struct rule rules[SETTINGS] = {
    [DEAD_LETTER_EXCHANGE] = {"x-dead-letter-exchange", VALUE_TEXT, OF_QUEUE | IN_POLICY},
    [DEAD_LETTER_ROUTING_KEY] = {"x-dead-letter-routing-key", VALUE_TEXT, OF_QUEUE | IN_POLICY},
    [ALTERNATE_EXCHANGE] = {"alternate-exchange", VALUE_TEXT, OF_EXCHANGE | IN_POLICY},
    [DEDUPLICATION_HEADER] = {"x-deduplication-header", VALUE_TEXT, OF_QUEUE | OF_EXCHANGE},
    [HASH_HEADER] = {"hash-header", VALUE_TEXT, OF_EXCHANGE | MAY_DIFFER},
    [MESSAGE_TTL] = {"x-message-ttl", VALUE_NUMBER, QUEUE_LIMIT, 0, AMQP_TTL_MAX_MS},
    [EXPIRES] = {"x-expires", VALUE_NUMBER, QUEUE_LIMIT, 1, AMQP_TTL_MAX_MS},
    [MAX_LENGTH] = {"x-max-length", VALUE_NUMBER, QUEUE_LIMIT, 0, INT64_MAX},
    [MAX_LENGTH_BYTES] = {"x-max-length-bytes", VALUE_NUMBER, QUEUE_LIMIT, 0, INT64_MAX},
    [MAX_PRIORITY] = {"x-max-priority", VALUE_NUMBER, OF_QUEUE, 0, 255},
    [OVERFLOW] = {"x-overflow", VALUE_WORD, OF_QUEUE | IN_POLICY | IN_OPERATOR_POLICY,
                  .words = {"drop-head", "reject-publish", "reject-publish-dlx"}},
    [DELIVERY_LIMIT] = {"x-delivery-limit", VALUE_NUMBER, QUEUE_LIMIT, INT64_MIN, INT64_MAX},
    [CONSUMER_TIMEOUT] = {"x-consumer-timeout", VALUE_NUMBER, OF_QUEUE | IN_POLICY | MAY_DIFFER, 0,
                          INT64_MAX},
    [SINGLE_ACTIVE_CONSUMER] = {"x-single-active-consumer", VALUE_BOOLEAN, OF_QUEUE},
    [RETRY_TYPE] = {"x-delayed-retry-type", VALUE_WORD, OF_QUEUE | IN_POLICY,
                    .words = {"disabled", "all", "failed", "returned"}},
    [RETRY_MIN] = {"x-delayed-retry-min", VALUE_NUMBER, OF_QUEUE | IN_POLICY, 0, AMQP_TTL_MAX_MS},
    [RETRY_MAX] = {"x-delayed-retry-max", VALUE_NUMBER, OF_QUEUE | IN_POLICY, 0, AMQP_TTL_MAX_MS},
    [DEDUPLICATION] = {"x-message-deduplication", VALUE_BOOLEAN, OF_QUEUE | OF_EXCHANGE},
    [CACHE_SIZE] = {"x-cache-size", VALUE_NUMBER, OF_QUEUE | OF_EXCHANGE, 1, 10000000},
    [CACHE_TTL] = {"x-cache-ttl", VALUE_NUMBER, OF_QUEUE | OF_EXCHANGE, 0, AMQP_TTL_MAX_MS},
    [QUEUE_TYPE] = {"x-queue-type", VALUE_WORD, OF_QUEUE | MAY_DIFFER,
                    .words = {"classic", "quorum", "undefined"}},
    [DELAYED_TYPE] = {"x-delayed-type", VALUE_WORD, OF_EXCHANGE | MAY_DIFFER,
                      .words = {"direct", "fanout", "topic", "headers", "x-consistent-hash"}},
    [HASH_PROPERTY] = {"hash-property", VALUE_WORD, OF_EXCHANGE | MAY_DIFFER,
                       .words = {"message_id", "correlation_id", "timestamp"}},
};

_Static_assert(SETTINGS <= SETTING_VIEWS_MAX, "a view for each setting");

/* They are about storage or placement, of which Warren has one kind. */
static const struct {
    const char *key;
    bool in_operator_policy;
} idle_keys[] = {
    {"queue-mode"},
    {"queue-version", true},
    {"queue-leader-locator"},
    {"queue-master-locator", true},
    {"max-in-memory-length", true},
    {"max-in-memory-bytes", true},
    {"target-group-size", true},
    {"max-age"},
    {"stream-max-segment-size-bytes"},
    {"stream-filter-size-bytes"},
    {"initial-cluster-size"},
    {"dead-letter-strategy"},
    {"consumer-disconnected-timeout"},
};

static const char *policy_key(const struct rule *rule) {
    return rule->argument + (rule->argument[0] == 'x' ? 2 : 0);
}

static bool applies_to(const struct rule *rule, bool exchange) {
    return rule->flags & (exchange ? OF_EXCHANGE : OF_QUEUE);
}

static uint64_t word_number(const struct rule *rule, struct bytes word) {
    for (size_t i = 0; rule->words[i] != NULL; i++)
        if (bytes_equal(word, bytes_of_text(rule->words[i]))) return i;
    return UNSET;
}

uint64_t router_kind_named(struct bytes type) {
    return word_number(&rules[DELAYED_TYPE], type);
}

/* UNSET if the rule does not allow the value. */
static uint64_t number_of(const struct rule *rule, struct amqp_value value) {
    struct bytes text;
    int64_t integer;
    bool boolean;
    switch (rule->kind) {
    case VALUE_TEXT: return amqp_value_string(value, &text) && text.size <= UINT8_MAX ? 0 : UNSET;
    case VALUE_WORD: return amqp_value_string(value, &text) ? word_number(rule, text) : UNSET;
    case VALUE_BOOLEAN: return amqp_value_boolean(value, &boolean) ? boolean : UNSET;
    case VALUE_NUMBER: break;
    }
    if (!amqp_value_integer(value, &integer) || integer < rule->min || integer > rule->max)
        return UNSET;
    return integer < 0 ? UNLIMITED : (uint64_t)integer;
}

/* ---- Combining ---- */

void settings_unset_all(struct settings *settings) {
    *settings = (struct settings){0};
    for (size_t i = 0; i < SETTINGS; i++) settings->number[i] = UNSET;
}

/* A policy change asks this millions of times, so most rules fail on their length alone. */
static bool rule_is_named(const struct rule *rule, struct bytes name, enum setting_source source) {
    const char *spelling = source == FROM_ARGUMENT ? rule->argument : policy_key(rule);
    if (name.size == 0 || name.size >= sizeof rule->argument - 2 || spelling[name.size] != '\0' ||
        spelling[name.size - 1] == '\0')
        return false;
    return memcmp(name.data, spelling, name.size) == 0 &&
           (source == FROM_ARGUMENT ||
            (rule->flags & (source == FROM_POLICY ? IN_POLICY : IN_OPERATOR_POLICY)));
}

static const struct rule *rule_named(struct bytes name, enum setting_source source) {
    for (size_t i = 0; i < SETTINGS; i++)
        if (rule_is_named(&rules[i], name, source)) return &rules[i];
    return NULL;
}

static bool take_from(struct bytes table, enum setting_source source, bool of_exchange,
                      struct settings *settings, struct setting_view *views) {
    bool took_any = false;
    struct reader fields = reader_of(table);
    for (struct amqp_field field; amqp_table_next(&fields, &field);) {
        const struct rule *rule = rule_named(field.name, source);
        if (rule == NULL || !applies_to(rule, of_exchange)) continue;
        size_t setting = (size_t)(rule - rules);
        uint64_t number = number_of(rule, field.value), held = settings->number[setting];
        if (number >= held || (held != UNSET && !(rule->flags & LOWEST_WINS))) continue;
        settings->number[setting] = number;
        if (setting < TEXT_SETTINGS) settings->text[setting] = field.value.content;
        if (views) views[setting] = (struct setting_view){policy_key(rule), source, field.value};
        took_any = true;
    }
    return took_any;
}

bool settings_resolve(struct setting_sources sources, struct settings *settings,
                      struct setting_view *views) {
    bool exchange = sources.of_exchange;
    settings_unset_all(settings);
    bool any = take_from(sources.arguments, FROM_ARGUMENT, exchange, settings, views);
    any |= take_from(sources.operator_policy, FROM_OPERATOR_POLICY, exchange, settings, views);
    any |= take_from(sources.policy, FROM_POLICY, exchange, settings, views);
    /* Unlike a dead-letter exchange, the default exchange routes nothing as an alternate. */
    if (settings->text[ALTERNATE_EXCHANGE].size == 0) settings->number[ALTERNATE_EXCHANGE] = UNSET;
    return any;
}

/* ---- Checking ---- */

/* Without quotes. Empty if it is of a type that no setting takes. */
static struct problem spell_value(struct amqp_value value) {
    struct problem words = {""};
    struct bytes text;
    int64_t integer;
    bool boolean;
    if (amqp_value_string(value, &text))
        problem_set(&words, "%.*s", BYTES_PRINTED(text));
    else if (amqp_value_integer(value, &integer))
        problem_set(&words, "%" PRId64, integer);
    else if (amqp_value_boolean(value, &boolean))
        problem_set(&words, "%s", boolean ? "true" : "false");
    return words;
}

/* `value` may be NULL. These are RabbitMQ's words, which programs and people search for. */
static struct problem describe_value(const struct amqp_value *value, bool with_type) {
    struct problem words = {"none"};
    if (value == NULL) return words;
    const char *type = amqp_value_type_name(*value);
    struct problem spelling = spell_value(*value);
    if (!with_type)
        problem_set(&words, "'%s'", spelling.text);
    else if (spelling.text[0] == '\0' && value->type != 'S')
        problem_set(&words, "a value of type '%s'", type);
    else
        problem_set(&words, "the value '%s' of type '%s'", spelling.text, type);
    return words;
}

static struct problem describe_rule(const struct rule *rule) {
    struct problem words = {"a string of at most 255 bytes"};
    if (rule->kind == VALUE_BOOLEAN) problem_set(&words, "a boolean");
    if (rule->kind == VALUE_NUMBER && rule->min < 0) problem_set(&words, "an integer");
    if (rule->kind == VALUE_NUMBER && rule->min >= 0)
        problem_set(&words, "an integer from %" PRId64 " to %" PRId64, rule->min, rule->max);
    for (size_t i = 0, size = 0; rule->words[i] != NULL; i++)
        size += (size_t)snprintf(words.text + size, sizeof words.text - size, "%s '%s'",
                                 i == 0 ? "one of" : ",", rule->words[i]);
    return words;
}

static bool table_is_sound(struct bytes table, struct problem *problem) {
    if (table.size > ARGUMENTS_BYTES_MAX)
        return problem_set(problem, "arguments may take %zu bytes at most", ARGUMENTS_BYTES_MAX);
    return amqp_table_is_valid(table) || problem_set(problem, "the arguments are malformed");
}

static bool has_argument(struct bytes arguments, enum setting setting) {
    struct amqp_value value;
    return amqp_table_find(arguments, bytes_of_text(rules[setting].argument), &value);
}

bool arguments_are_valid(struct bytes arguments, bool of_exchange, const char *subject,
                         struct problem *problem) {
    if (!table_is_sound(arguments, problem)) return false;
    struct reader fields = reader_of(arguments);
    for (struct amqp_field field; amqp_table_next(&fields, &field);) {
        const struct rule *rule = rule_named(field.name, FROM_ARGUMENT);
        if (rule == NULL || !applies_to(rule, of_exchange)) continue;
        if (number_of(rule, field.value) != UNSET) continue;
        if (rule == &rules[QUEUE_TYPE] && bytes_equal(field.value.content, BYTES("stream")))
            return problem_set(
                problem, "invalid arg 'x-queue-type' for %s: Warren has no stream queues", subject);
        return problem_set(problem, "invalid arg '%s' for %s: expected %s but received %s",
                           rule->argument, subject, describe_rule(rule).text,
                           describe_value(&field.value, true).text);
    }
    if (!of_exchange && has_argument(arguments, DEAD_LETTER_ROUTING_KEY) &&
        !has_argument(arguments, DEAD_LETTER_EXCHANGE))
        return problem_set(
            problem,
            "invalid arg 'x-dead-letter-routing-key' for %s: routing_key_but_no_dlx_defined",
            subject);
    if (of_exchange && has_argument(arguments, HASH_HEADER) &&
        has_argument(arguments, HASH_PROPERTY))
        return problem_set(problem, "hash-header and hash-property are mutually exclusive");
    return true;
}

bool arguments_are_equivalent(struct bytes received, struct bytes current, bool of_exchange,
                              const char *subject, struct problem *problem) {
    if (bytes_equal(received, current)) return true;
    for (const struct rule *rule = rules; rule < rules + SETTINGS; rule++) {
        if (!applies_to(rule, of_exchange) || (rule->flags & MAY_DIFFER)) continue;
        struct amqp_value new, old;
        bool has_new = amqp_table_find(received, bytes_of_text(rule->argument), &new);
        bool has_old = amqp_table_find(current, bytes_of_text(rule->argument), &old);
        if (has_new == has_old && (!has_new || amqp_value_equal(new, old))) continue;
        bool with_type = has_new != has_old;
        return problem_set(problem, "inequivalent arg '%s' for %s: received %s but current is %s",
                           rule->argument, subject,
                           describe_value(has_new ? &new : NULL, with_type).text,
                           describe_value(has_old ? &old : NULL, with_type).text);
    }
    return true;
}

bool policy_definition_is_valid(struct bytes definition, struct problem *problem) {
    if (!table_is_sound(definition, problem)) return false;
    struct reader fields = reader_of(definition);
    for (struct amqp_field field; amqp_table_next(&fields, &field);) {
        const struct rule *rule = rule_named(field.name, FROM_POLICY);
        if (rule != NULL && number_of(rule, field.value) == UNSET)
            return problem_set(problem, "invalid policy key '%s': expected %s but received %s",
                               policy_key(rule), describe_rule(rule).text,
                               describe_value(&field.value, true).text);
    }
    return true;
}

enum policy_key_use broker_policy_key_use(struct bytes key, bool in_operator_policy) {
    if (rule_named(key, in_operator_policy ? FROM_OPERATOR_POLICY : FROM_POLICY) != NULL)
        return POLICY_KEY_EFFECTIVE;
    for (size_t i = 0; i < COUNT_OF(idle_keys); i++)
        if (bytes_equal(key, bytes_of_text(idle_keys[i].key)) &&
            (idle_keys[i].in_operator_policy || !in_operator_policy))
            return POLICY_KEY_IGNORED;
    return POLICY_KEY_UNKNOWN;
}

const char *broker_argument_hint(struct bytes argument, bool of_exchange) {
    const char *known[SETTINGS];
    size_t count = 0;
    if (bytes_start_with(argument, BYTES("x-")) &&
        broker_policy_key_use((struct bytes){argument.data + 2, argument.size - 2}, false) ==
            POLICY_KEY_IGNORED)
        return NULL;
    for (const struct rule *rule = rules; rule < rules + SETTINGS; rule++) {
        if (!applies_to(rule, of_exchange)) continue;
        if (rule_is_named(rule, argument, FROM_ARGUMENT)) return NULL;
        known[count++] = rule->argument;
    }
    return bytes_nearest(argument, known, count, 3);
}
