#include "definitions/kinds.h"

#include "warren/broker_view.h"
#include "warren/containers.h"
#include "warren/password.h"

#define PASSWORD_BYTES_MAX 4096

const char *const exchange_types[] = {
    "direct", "fanout", "headers", "topic", "x-consistent-hash", "x-delayed-message", NULL};

static bool is_text(ProtobufCBinaryData field, const char *text) {
    return bytes_equal(bytes_of_field(field), bytes_of_text(text));
}

static ProtobufCBinaryData field_of_text(const char *text) {
    return field_of_bytes(bytes_of_text(text));
}

/* ---- Vhosts and users ---- */

static void prepare_vhost(json_t *object) {
    json_t *metadata = json_incref(json_object_get(object, "metadata"));
    json_object_update_missing(object, metadata);
    json_decref(metadata);
}

static bool finish_vhost(struct changes *changes, Pb__Change *change, json_t *object) {
    (void)object;
    ProtobufCBinaryData *type = &change->vhost->default_queue_type;
    if (is_text(*type, "quorum")) return true;
    if (is_text(*type, "stream"))
        changes_unsupported(changes, change, "streams");
    else if (type->len > 0 && !is_text(*type, "classic") && !is_text(*type, "undefined"))
        changes_say(changes->problems, change, "\"default_queue_type\" must be classic or quorum");
    type->len = 0;
    return true;
}

/* A file that names no algorithm is from before there was a choice, or written by hand. The length
 * of the hash tells them apart. */
static void check_hash(struct changes *changes, Pb__Change *change) {
    static const char *const algorithms[] = {"rabbit_password_hashing_sha256",
                                             "rabbit_password_hashing_md5",
                                             "rabbit_password_hashing_sha512", PASSWORD_ALGORITHM};
    Pb__User *user = change->user;
    struct bytes hash = bytes_of_field(user->password_hash);
    for (size_t i = 0; i < COUNT_OF(algorithms) && user->hashing_algorithm.len == 0; i++)
        if (hash.size == 0 ||
            password_cost(bytes_of_text(algorithms[i]), hash) != PASSWORD_UNUSABLE)
            user->hashing_algorithm = field_of_text(algorithms[i]);
    struct bytes algorithm = bytes_of_field(user->hashing_algorithm);
    if (hash.size > 0 && password_cost(algorithm, hash) == PASSWORD_UNUSABLE)
        changes_say(changes->problems, change,
                    "\"password_hash\" is not a hash of %s%.*s that Warren can check",
                    algorithm.size > 0 ? "the algorithm " : "any algorithm",
                    BYTES_PRINTED(algorithm));
}

static void take_password(struct changes *changes, Pb__Change *change, const json_t *password) {
    if (!json_is_string(password) || json_string_length(password) > PASSWORD_BYTES_MAX) {
        changes_say(changes->problems, change, "\"password\" must be a string of at most %d bytes",
                    PASSWORD_BYTES_MAX);
    } else if (change->user->password_hash.len > 0) {
        changes_say(changes->problems, change, "give \"password\" or \"password_hash\", not both");
    } else {
        struct plain_password *plain = arena_alloc(&changes->arena, sizeof *plain);
        plain->user = change->user;
        plain->text = arena_copy(&changes->arena, json_bytes(password));
        LL_PREPEND(changes->passwords, plain);
    }
}

static void check_limits(struct changes *changes, const Pb__Change *change, json_t *limits) {
    const char *name;
    json_t *value;
    json_object_foreach(limits, name, value) {
        if (strcmp(name, "max-connections") != 0 && strcmp(name, "max-channels") != 0)
            changes_say(changes->problems, change,
                        "the limit \"%s\" is neither max-connections nor max-channels", name);
        else if (!json_is_integer(value))
            changes_say(changes->problems, change,
                        "the limit \"%s\" must be a whole number, without quotes or a point", name);
    }
}

static const char *const tags[] = {"administrator", "monitoring", "policymaker", "management",
                                   "impersonator"};

/* Other tags are kept, as people label users with them. */
json_t *user_warnings(const Pb__User *user) {
    json_t *warnings = json_array();
    for (size_t i = 0; i < user->n_tags; i++) {
        struct bytes tag = bytes_of_field(user->tags[i]);
        const char *meant = bytes_nearest(tag, tags, COUNT_OF(tags), 2);
        for (size_t j = 0; j < COUNT_OF(tags); j++)
            if (bytes_start_with(bytes_of_text(tags[j]), tag)) meant = tags[j];
        if (meant != NULL && !is_text(user->tags[i], meant))
            changes_say(warnings, NULL, "the tag \"%.*s\" grants nothing; did you mean \"%s\"?",
                        BYTES_PRINTED(tag), meant);
    }
    return warnings;
}

static bool finish_user(struct changes *changes, Pb__Change *change, json_t *object) {
    static const char *const password_key[] = {"password"};
    Pb__User *user = change->user;
    for (size_t i = 0; i < user->n_tags; i++) {
        const char *known = bytes_nearest(bytes_of_field(user->tags[i]), tags, COUNT_OF(tags), 0);
        if (known != NULL) user->tags[i] = field_of_text(known);
    }
    for (void *at = json_object_iter(object); at != NULL; at = json_object_iter_next(object, at))
        changes_catch_misspelling(changes, change, json_object_iter_key(at), password_key, 1, 1);
    check_limits(changes, change, json_object_get(object, "limits"));
    json_t *password = json_object_get(object, "password");
    bool is_empty = json_is_string(password) && json_string_length(password) == 0;
    if (password == NULL || json_is_null(password) || is_empty)
        check_hash(changes, change);
    else
        take_password(changes, change, password);
    return true;
}

/* ---- Policies and parameters ---- */

static bool keeps_policy_key(struct changes *changes, const Pb__Change *change, struct bytes key) {
    bool is_operators = change->what_case == PB__CHANGE__WHAT_OPERATOR_POLICY;
    enum policy_key_use use = broker_policy_key_use(key, is_operators);
    bool is_mirroring = bytes_start_with(key, BYTES("ha-"));
    if (use == POLICY_KEY_IGNORED || (is_mirroring && changes->is_import))
        changes_say(changes->notes, change, "%.*s has no meaning here and is ignored",
                    BYTES_PRINTED(key));
    else if (bytes_start_with(key, BYTES("federation-")))
        changes_unsupported(changes, change, "federation");
    else if (use == POLICY_KEY_UNKNOWN)
        changes_say(changes->problems, change, "Validation failed: \"%.*s\" is not a key of %s",
                    BYTES_PRINTED(key), is_operators ? "an operator policy" : "a policy");
    return use != POLICY_KEY_UNKNOWN;
}

static bool finish_policy(struct changes *changes, Pb__Change *change, json_t *object) {
    (void)object;
    struct reader fields = reader_of(bytes_of_field(change->policy->definition));
    if (fields.bytes_left == 0)
        changes_say(changes->problems, change, "Validation failed: the definition is empty");
    struct buffer kept = {0};
    for (struct amqp_field field; amqp_table_next(&fields, &field);) {
        if (!keeps_policy_key(changes, change, field.name)) continue;
        amqp_put_name(&kept, field.name);
        amqp_put_value(&kept, field.value);
    }
    /* Dropping an emptied policy would let one of lower priority, say a TTL, reach its queues. So
     * it stays, with a key that does nothing here or in RabbitMQ, which refuses an empty one. */
    if (kept.size == 0) {
        amqp_put_name(&kept, BYTES("queue-version"));
        amqp_put_integer(&kept, 2);
    }
    change->policy->definition = field_of_bytes(arena_copy(&changes->arena, buffer_bytes(&kept)));
    buffer_deinit(&kept);
    return true;
}

static bool finish_parameter(struct changes *changes, Pb__Change *change, json_t *object) {
    (void)object;
    return !changes->is_import || !is_text(change->parameter->name, "internal_cluster_id");
}

/* ---- Queues, exchanges and bindings ---- */

/* Whether it was left out before. With `leaves_out`, it is from now on. */
static bool is_left_out(struct changes *changes, ProtobufCBinaryData vhost,
                        ProtobufCBinaryData name, bool is_exchange, bool leaves_out) {
    struct buffer key = {0};
    buffer_add_uint(&key, is_exchange, 1);
    buffer_add_sized(&key, bytes_of_field(vhost), 1);
    buffer_add(&key, bytes_of_field(name));
    bool was_left_out = json_object_getn(changes->left_out, (char *)key.data, key.size) != NULL;
    if (leaves_out)
        json_object_setn_new_nocheck(changes->left_out, (char *)key.data, key.size, json_true());
    buffer_deinit(&key);
    return was_left_out;
}

static void note_misspelt_arguments(struct changes *changes, const Pb__Change *change,
                                    ProtobufCBinaryData arguments) {
    struct reader fields = reader_of(bytes_of_field(arguments));
    for (struct amqp_field field; amqp_table_next(&fields, &field);) {
        const char *meant =
            broker_argument_hint(field.name, change->what_case == PB__CHANGE__WHAT_EXCHANGE);
        if (meant == NULL) continue;
        changes_say(changes->notes, change, MISSPELT_ARGUMENT, BYTES_PRINTED(field.name), meant);
    }
}

static void prepare_queue(json_t *object) {
    json_t *type = json_object_get(object, "type");
    if (!json_is_string(type) || bytes_equal(json_bytes(type), BYTES("classic"))) return;
    json_t *arguments = json_object_get(object, "arguments");
    if (arguments == NULL) json_put(object, "arguments", arguments = json_object());
    if (json_object_get(arguments, "x-queue-type") == NULL)
        json_object_set(arguments, "x-queue-type", type);
}

static bool finish_queue(struct changes *changes, Pb__Change *change, json_t *object) {
    const Pb__QueueDefinition *queue = change->queue;
    json_t *type = json_object_get(json_object_get(object, "arguments"), "x-queue-type");
    if (bytes_equal(json_bytes(type), BYTES("stream"))) {
        changes_unsupported(changes, change, "streams");
    } else if (changes->is_import && bytes_start_with(bytes_of_field(queue->name), BYTES("amq."))) {
        changes_say(changes->notes, change, "left out, as the broker gives such names itself");
    } else {
        note_misspelt_arguments(changes, change, queue->arguments);
        return true;
    }
    is_left_out(changes, queue->vhost, queue->name, false, true);
    return false;
}

static bool is_from_plugin(ProtobufCBinaryData type) {
    for (const char *const *known = exchange_types; *known != NULL; known++)
        if (is_text(type, *known)) return false;
    return bytes_start_with(bytes_of_field(type), BYTES("x-"));
}

static bool is_built_in(struct bytes name) {
    static const char *const names[] = {"",          "amq.direct", "amq.fanout", "amq.headers",
                                        "amq.match", "amq.topic"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (bytes_equal(name, bytes_of_text(names[i]))) return true;
    return false;
}

static bool finish_exchange(struct changes *changes, Pb__Change *change, json_t *object) {
    (void)object;
    const Pb__ExchangeDefinition *exchange = change->exchange;
    note_misspelt_arguments(changes, change, exchange->arguments);
    if (changes->is_import && is_built_in(bytes_of_field(exchange->name))) return false;
    if (changes->is_import && bytes_start_with(bytes_of_field(exchange->name), BYTES("amq."))) {
        changes_say(changes->notes, change, "left out, as it is one of RabbitMQ's own");
    } else if (is_from_plugin(exchange->type)) {
        char what[300];
        snprintf(what, sizeof what, "exchanges of type %.*s",
                 BYTES_PRINTED(bytes_of_field(exchange->type)));
        changes_unsupported(changes, change, what);
    } else {
        return true;
    }
    is_left_out(changes, exchange->vhost, exchange->name, true, true);
    return false;
}

static bool finish_binding(struct changes *changes, Pb__Change *change, json_t *object) {
    (void)object;
    const Pb__BindingDefinition *binding = change->binding;
    if (!changes->is_import) return true;
    struct bytes source = bytes_of_field(binding->source);
    if (is_left_out(changes, binding->vhost, binding->source, true, false) ||
        is_left_out(changes, binding->vhost, binding->destination, binding->to_exchange, false)) {
        changes_say(changes->skipped, change, "left out with its source or destination");
        return false;
    }
    if (bytes_equal(source, BYTES("amq.rabbitmq.event")) ||
        bytes_equal(source, BYTES("amq.rabbitmq.log"))) {
        changes_unsupported(changes, change, "RabbitMQ's event and log exchanges");
        return false;
    }
    return source.size > 0;
}

/* ---- The table ---- */

/* Releases of clang-format disagree about a macro in braces. */
/* clang-format off */
#define FIELD(message, member, type, ...) {#member, type, offsetof(message, member), __VA_ARGS__}
#define POLICY_FIELDS                                                                              \
    {FIELD(Pb__Policy, vhost, FIELD_NAME),                                                         \
     FIELD(Pb__Policy, name, FIELD_NAME),                                                          \
     FIELD(Pb__Policy, pattern, FIELD_TEXT, .is_required = true),                                  \
     {"apply-to", FIELD_SHORT_TEXT, offsetof(Pb__Policy, apply_to), .fallback = "all"},            \
     FIELD(Pb__Policy, definition, FIELD_TABLE),                                                   \
     FIELD(Pb__Policy, priority, FIELD_INTEGER)}
/* clang-format on */

static const struct kind vhost_kind = {
    "vhost",
    {FIELD(Pb__Vhost, name, FIELD_NAME),
     FIELD(Pb__Vhost, description, FIELD_TEXT),
     {"tags", FIELD_TAGS, offsetof(Pb__Vhost, n_tags)},
     FIELD(Pb__Vhost, default_queue_type, FIELD_SHORT_TEXT, .fallback = "classic")},
    prepare_vhost,
    finish_vhost};

static const struct kind vhost_limit_kind = {
    "limit",
    {FIELD(Pb__VhostLimit, vhost, FIELD_NAME), FIELD(Pb__VhostLimit, name, FIELD_NAME),
     FIELD(Pb__VhostLimit, value, FIELD_INTEGER, .is_required = true)}};

static const struct kind user_kind = {"user",
                                      {FIELD(Pb__User, name, FIELD_NAME),
                                       FIELD(Pb__User, password_hash, FIELD_SHORT_TEXT),
                                       FIELD(Pb__User, hashing_algorithm, FIELD_SHORT_TEXT),
                                       {"tags", FIELD_TAGS, offsetof(Pb__User, n_tags)},
                                       FIELD(Pb__User, limits, FIELD_TABLE)},
                                      .finish = finish_user};

static const struct kind permission_kind = {
    "permission",
    {FIELD(Pb__Permission, vhost, FIELD_NAME), FIELD(Pb__Permission, user, FIELD_NAME),
     FIELD(Pb__Permission, configure, FIELD_TEXT, .is_required = true),
     FIELD(Pb__Permission, write, FIELD_TEXT, .is_required = true),
     FIELD(Pb__Permission, read, FIELD_TEXT, .is_required = true)}};

static const struct kind topic_permission_kind = {
    "topic permission",
    {FIELD(Pb__TopicPermission, vhost, FIELD_NAME), FIELD(Pb__TopicPermission, user, FIELD_NAME),
     FIELD(Pb__TopicPermission, exchange, FIELD_NAME),
     FIELD(Pb__TopicPermission, write, FIELD_TEXT, .is_required = true),
     FIELD(Pb__TopicPermission, read, FIELD_TEXT, .is_required = true)}};

static const struct kind policy_kind = {"policy", POLICY_FIELDS, .finish = finish_policy};

static const struct kind operator_policy_kind = {"operator policy", POLICY_FIELDS,
                                                 .finish = finish_policy};

static const struct kind parameter_kind = {
    "global parameter",
    {FIELD(Pb__Parameter, name, FIELD_NAME),
     FIELD(Pb__Parameter, value, FIELD_JSON, .is_required = true)},
    .finish = finish_parameter};

static const struct kind queue_kind = {"queue",
                                       {FIELD(Pb__QueueDefinition, vhost, FIELD_NAME),
                                        FIELD(Pb__QueueDefinition, name, FIELD_NAME),
                                        FIELD(Pb__QueueDefinition, durable, FIELD_FLAG),
                                        FIELD(Pb__QueueDefinition, auto_delete, FIELD_FLAG),
                                        FIELD(Pb__QueueDefinition, arguments, FIELD_TABLE)},
                                       prepare_queue,
                                       finish_queue};

static const struct kind exchange_kind = {
    "exchange",
    {FIELD(Pb__ExchangeDefinition, vhost, FIELD_NAME),
     FIELD(Pb__ExchangeDefinition, name, FIELD_NAME),
     FIELD(Pb__ExchangeDefinition, type, FIELD_SHORT_TEXT, .fallback = "direct"),
     FIELD(Pb__ExchangeDefinition, durable, FIELD_FLAG),
     FIELD(Pb__ExchangeDefinition, auto_delete, FIELD_FLAG),
     FIELD(Pb__ExchangeDefinition, internal, FIELD_FLAG),
     FIELD(Pb__ExchangeDefinition, arguments, FIELD_TABLE)},
    .finish = finish_exchange};

static const struct kind binding_kind = {
    "binding",
    {FIELD(Pb__BindingDefinition, vhost, FIELD_NAME),
     FIELD(Pb__BindingDefinition, source, FIELD_NAME),
     FIELD(Pb__BindingDefinition, destination, FIELD_NAME),
     {"destination_type", FIELD_IS_EXCHANGE, offsetof(Pb__BindingDefinition, to_exchange),
      .is_required = true},
     FIELD(Pb__BindingDefinition, routing_key, FIELD_SHORT_TEXT),
     FIELD(Pb__BindingDefinition, arguments, FIELD_TABLE)},
    .finish = finish_binding};

const struct kind *kind_of(Pb__Change__WhatCase kind) {
    static const struct kind *const kinds[] = {
        [PB__CHANGE__WHAT_VHOST] = &vhost_kind,
        [PB__CHANGE__WHAT_VHOST_LIMIT] = &vhost_limit_kind,
        [PB__CHANGE__WHAT_USER] = &user_kind,
        [PB__CHANGE__WHAT_PERMISSION] = &permission_kind,
        [PB__CHANGE__WHAT_TOPIC_PERMISSION] = &topic_permission_kind,
        [PB__CHANGE__WHAT_POLICY] = &policy_kind,
        [PB__CHANGE__WHAT_OPERATOR_POLICY] = &operator_policy_kind,
        [PB__CHANGE__WHAT_PARAMETER] = &parameter_kind,
        [PB__CHANGE__WHAT_QUEUE] = &queue_kind,
        [PB__CHANGE__WHAT_EXCHANGE] = &exchange_kind,
        [PB__CHANGE__WHAT_BINDING] = &binding_kind,
    };
    ASSERT(kind < COUNT_OF(kinds) && kinds[kind] != NULL);
    return kinds[kind];
}
