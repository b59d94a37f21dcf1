/* A definitions file, as RabbitMQ has written them since 3.0. */
#include "definitions/kinds.h"

#define VALUES_MAX 8000000

static void put_limits(struct changes *changes, json_t *vhost, json_t *limits) {
    const char *name;
    json_t *value;
    json_object_foreach(limits, name, value) {
        json_t *limit = json_pack("{sO* ss sO}", "vhost", vhost, "name", name, "value", value);
        changes_put(changes, PB__CHANGE__WHAT_VHOST_LIMIT, limit);
        json_decref(limit);
    }
}

static void put_policy(struct changes *changes, Pb__Change__WhatCase kind, json_t *parameter) {
    json_t *value = json_incref(json_object_get(parameter, "value"));
    json_object_update_missing(parameter, value);
    changes_put(changes, kind, parameter);
    json_decref(value);
}

/* Whatever a plugin can store is a parameter, and so are a few things of the broker's own. */
static void put_parameter(struct changes *changes, json_t *parameter) {
    struct bytes component = json_bytes(json_object_get(parameter, "component"));
    json_t *vhost = json_object_get(parameter, "vhost");
    json_t *value = json_object_get(parameter, "value");
    struct bytes name = json_bytes(json_object_get(parameter, "name"));
    if (component.size == 0 || value == NULL ||
        (bytes_equal(component, BYTES("vhost-limits")) && !json_is_object(value))) {
        changes_say(changes->problems, NULL,
                    "parameter '%.*s' needs a \"component\" and a \"value\"", BYTES_PRINTED(name));
    } else if (bytes_equal(component, BYTES("vhost-limits"))) {
        put_limits(changes, vhost, value);
    } else if (bytes_equal(component, BYTES("operator_policy"))) {
        put_policy(changes, PB__CHANGE__WHAT_OPERATOR_POLICY, parameter);
    } else if (bytes_equal(component, BYTES("policy"))) {
        put_policy(changes, PB__CHANGE__WHAT_POLICY, parameter);
    } else {
        char what[800]; /* Without the value, whose URIs hold passwords. */
        snprintf(what, sizeof what, "the %.*s '%.*s' in vhost '%.*s'", BYTES_PRINTED(component),
                 BYTES_PRINTED(name), BYTES_PRINTED(json_bytes(vhost)));
        changes_unsupported(changes, NULL, what);
    }
}

/* In the order in which they depend on each other. Limits come last, so that a vhost that has
 * outgrown its own can still be moved. */
static const struct section {
    const char *key;
    Pb__Change__WhatCase kind; /* Not set for parameters. */
    bool is_in_vhost_file;
} sections[] = {
    {"users", PB__CHANGE__WHAT_USER},
    {"vhosts", PB__CHANGE__WHAT_VHOST},
    {"permissions", PB__CHANGE__WHAT_PERMISSION},
    {"topic_permissions", PB__CHANGE__WHAT_TOPIC_PERMISSION},
    {"global_parameters", PB__CHANGE__WHAT_PARAMETER},
    {"policies", PB__CHANGE__WHAT_POLICY, true},
    {"queues", PB__CHANGE__WHAT_QUEUE, true},
    {"exchanges", PB__CHANGE__WHAT_EXCHANGE, true},
    {"bindings", PB__CHANGE__WHAT_BINDING, true},
    {"parameters", PB__CHANGE__WHAT__NOT_SET, true},
};

static const char *const headings[] = {"rabbit_version",
                                       "rabbitmq_version",
                                       "product_name",
                                       "product_version",
                                       "rabbitmq_definition_format",
                                       "original_cluster_name",
                                       "original_vhost_name",
                                       "explanation",
                                       "metadata",
                                       "description",
                                       "limits"};

static void read_section(struct changes *changes, const struct section *section, json_t *items,
                         json_t *vhost) {
    if (items == NULL || json_is_null(items)) return;
    if (!json_is_array(items))
        changes_say(changes->problems, NULL, "\"%s\" must be a list", section->key);
    if (vhost != NULL && !section->is_in_vhost_file && json_array_size(items) > 0) {
        changes_say(changes->notes, NULL, "\"%s\" is ignored in an import into one vhost",
                    section->key);
        return;
    }
    for (size_t i = 0; i < json_array_size(items); i++) {
        json_t *item = json_array_get(items, i);
        if (vhost != NULL) json_object_set(item, "vhost", vhost);
        if (!json_is_object(item))
            changes_say(changes->problems, NULL, "item %zu of \"%s\" must be an object", i + 1,
                        section->key);
        else if (section->kind == PB__CHANGE__WHAT__NOT_SET)
            put_parameter(changes, item);
        else
            changes_put(changes, section->kind, item);
    }
}

static void check_keys(struct changes *changes, json_t *file) {
    const char *known[COUNT_OF(sections) + COUNT_OF(headings)];
    for (size_t i = 0; i < COUNT_OF(known); i++)
        known[i] = i < COUNT_OF(sections) ? sections[i].key : headings[i - COUNT_OF(sections)];
    size_t unknown = 0;
    for (void *at = json_object_iter(file); at != NULL; at = json_object_iter_next(file, at)) {
        const char *key = json_object_iter_key(at);
        if (changes_catch_misspelling(changes, NULL, key, known, COUNT_OF(known), 2) ||
            bytes_nearest(bytes_of_text(key), known, COUNT_OF(known), 0) != NULL)
            continue;
        changes_say(changes->notes, NULL, "\"%s\" has no meaning here and is ignored", key);
        unknown++;
    }
    if (unknown > 0 && unknown == json_object_size(file))
        changes_say(changes->problems, NULL,
                    "this is not a definitions file: it has no \"queues\", \"users\" or the like");
}

void changes_import(struct changes *changes, struct bytes text, const struct bytes *vhost_name) {
    changes->is_import = true;
    struct problem problem;
    json_t *file = json_parse_object(text, VALUES_MAX, &problem);
    if (file == NULL) {
        changes_say(changes->problems, NULL, "not_json: %s", problem.text);
        return;
    }
    check_keys(changes, file);
    json_t *vhost = vhost_name != NULL ? json_text(*vhost_name) : NULL;
    for (size_t i = 0; i < COUNT_OF(sections); i++)
        read_section(changes, &sections[i], json_object_get(file, sections[i].key), vhost);
    json_decref(vhost);
    json_decref(file);
}
