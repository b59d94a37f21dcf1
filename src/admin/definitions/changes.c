#include "definitions/kinds.h"

#include "warren/entry.h"
#include "warren/log.h"
#include "warren/password.h"

#include <ctype.h>
#include <openssl/crypto.h>
#include <openssl/rand.h>

#define TEXT_BYTES_MAX (64 * KIB)
#define TAGS_MAX 64
#define SENTENCES_MAX 10000
#define LOGGED_SENTENCES_MAX 100
#define PART_BYTES (ENTRY_FULL_BYTES / 4)

/* How protobuf-c lays out `repeated bytes`. */
struct tag_list {
    size_t count;
    ProtobufCBinaryData *items;
};

struct changes *changes_create(void) {
    struct changes *changes = NEW(struct changes);
    *changes = (struct changes){.problems = json_array(),
                                .notes = json_array(),
                                .skipped = json_array(),
                                .left_out = json_object()};
    return changes;
}

void changes_destroy(struct changes *changes) {
    if (changes == NULL) return;
    json_decref(changes->problems);
    json_decref(changes->notes);
    json_decref(changes->skipped);
    json_decref(changes->left_out);
    arena_deinit(&changes->arena);
    free(changes->items);
    free(changes);
}

/* Every member of the union is a pointer to a message. */
static void *field_at(const Pb__Change *change, const struct field *field) {
    return (char *)change->vhost + field->offset;
}

static struct bytes text_at(const Pb__Change *change, const struct field *field) {
    return bytes_of_field(*(ProtobufCBinaryData *)field_at(change, field));
}

/* ---- Saying what is wrong ---- */

const char *change_kind_name(Pb__Change__WhatCase kind) {
    return kind_of(kind)->name;
}

const char *change_name_key(Pb__Change__WhatCase kind, size_t position) {
    const struct field *field = &kind_of(kind)->fields[position];
    return field->type == FIELD_NAME ? field->key : NULL;
}

json_t *change_names_to_json(const Pb__Change *change) {
    json_t *json = json_pack("{ss}", "kind", change_kind_name(change->what_case));
    struct buffer name = {0};
    for (size_t i = 0; change_name_key(change->what_case, i) != NULL; i++) {
        const struct field *field = &kind_of(change->what_case)->fields[i];
        struct bytes text = text_at(change, field);
        if (strcmp(field->key, "vhost") == 0)
            json_put(json, "vhost", json_text(text));
        else
            buffer_printf(&name, "%s%.*s", name.size > 0 ? " -> " : "", BYTES_PRINTED(text));
    }
    json_put(json, "name", json_text(buffer_bytes(&name)));
    buffer_deinit(&name);
    return json;
}

static void describe(struct buffer *to, const Pb__Change *change) {
    json_t *names = change_names_to_json(change), *vhost = json_object_get(names, "vhost");
    buffer_printf(to, "%s '%s'", change_kind_name(change->what_case),
                  json_string_value(json_object_get(names, "name")));
    if (vhost != NULL) buffer_printf(to, " in vhost '%s'", json_string_value(vhost));
    buffer_add(to, BYTES(": "));
    json_decref(names);
}

void changes_say(json_t *list, const Pb__Change *about, const char *format, ...) {
    if (json_array_size(list) == SENTENCES_MAX)
        json_array_append_new(list, json_string("there are more, which are not listed"));
    if (json_array_size(list) > SENTENCES_MAX) return;
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    struct buffer sentence = {0};
    if (about != NULL) describe(&sentence, about);
    buffer_add(&sentence, bytes_of_text(text));
    json_array_append_new(list, json_text(buffer_bytes(&sentence)));
    buffer_deinit(&sentence);
}

void changes_unsupported(struct changes *changes, const Pb__Change *about, const char *what) {
    bool could_skip = changes->is_import && !changes->skips_unsupported;
    changes_say(changes->skips_unsupported ? changes->skipped : changes->problems, about,
                "Warren does not support %s%s", what,
                could_skip ? "; remove it, or import with skip-unsupported" : "");
}

void changes_take_results(struct changes *changes, const struct change_result *results,
                          size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (results[i].outcome == CHANGE_REFUSED)
            changes_say(changes->problems, changes->items[i], "%.*s",
                        BYTES_PRINTED(results[i].text));
        if (results[i].outcome == CHANGE_KEPT)
            changes_say(changes->notes, changes->items[i], "it exists and stays as it is: %.*s",
                        BYTES_PRINTED(results[i].text));
    }
}

static void log_each(enum log_level level, const json_t *sentences) {
    for (size_t i = 0; i < min_u64(json_array_size(sentences), LOGGED_SENTENCES_MAX); i++)
        log_line(level, "definitions: %s", json_string_value(json_array_get(sentences, i)));
}

void changes_log(const struct changes *changes) {
    log_each(LOG_INFO, changes->notes);
    log_each(LOG_WARNING, changes->skipped);
    log_each(LOG_ERROR, changes->problems);
}

static struct bytes trim(struct bytes text) {
    while (text.size > 0 && isspace(text.data[0])) text.data++, text.size--;
    while (text.size > 0 && isspace(text.data[text.size - 1])) text.size--;
    return text;
}

bool changes_catch_misspelling(struct changes *changes, const Pb__Change *about, const char *key,
                               const char *const *known, size_t count, size_t edits_max) {
    for (size_t i = 0; i < count; i++)
        if (strcmp(key, known[i]) == 0) return false;
    const char *meant = bytes_nearest(trim(bytes_of_text(key)), known, count, edits_max);
    if (meant != NULL)
        changes_say(changes->problems, about, "unknown key \"%s\"; did you mean \"%s\"?", key,
                    meant);
    return meant != NULL;
}

/* ---- Reading fields ---- */

static bool store_text(struct changes *changes, struct bytes text, size_t size_max, void *to,
                       struct problem *problem) {
    if (text.size > size_max) return problem_set(problem, "is longer than %zu bytes", size_max);
    *(ProtobufCBinaryData *)to = field_of_bytes(arena_copy(&changes->arena, text));
    return true;
}

static bool add_tags(struct changes *changes, const json_t *string, struct tag_list *tags,
                     struct problem *problem) {
    if (!json_is_string(string)) return problem_set(problem, "must be a list of strings");
    for (const char *rest = json_string_value(string); *rest != '\0'; rest += *rest == ',') {
        struct bytes tag = {(const uint8_t *)rest, strcspn(rest, ",")};
        rest += tag.size;
        if (trim(tag).size == 0) continue;
        if (tags->count == TAGS_MAX) return problem_set(problem, "has over %d items", TAGS_MAX);
        if (!store_text(changes, trim(tag), UINT8_MAX, &tags->items[tags->count], problem))
            return false;
        tags->count++;
    }
    return true;
}

static bool read_tags(struct changes *changes, json_t *json, struct tag_list *tags,
                      struct problem *problem) {
    tags->items = arena_alloc(&changes->arena, TAGS_MAX * sizeof *tags->items);
    if (!json_is_array(json)) return add_tags(changes, json, tags, problem);
    for (size_t i = 0; i < json_array_size(json); i++)
        if (!add_tags(changes, json_array_get(json, i), tags, problem)) return false;
    return true;
}

static bool read_json(struct changes *changes, json_t *json, void *to, struct problem *problem) {
    struct buffer text = {0};
    json_write(&text, json);
    bool fits = store_text(changes, buffer_bytes(&text), TEXT_BYTES_MAX, to, problem);
    buffer_deinit(&text);
    return fits;
}

static bool read_value(struct changes *changes, enum field_type type, json_t *json, void *to,
                       struct problem *problem) {
    struct bytes text = json_bytes(json);
    bool is_read = false, flag = false;
    switch (type) {
    case FIELD_NAME:
    case FIELD_SHORT_TEXT:
    case FIELD_TEXT:
        if (!json_is_string(json)) return problem_set(problem, "must be a string");
        return store_text(changes, text, type == FIELD_TEXT ? TEXT_BYTES_MAX : UINT8_MAX, to,
                          problem);
    case FIELD_FLAG:
        is_read = json_read_boolean(json, &flag) || problem_set(problem, "must be true or false");
        break;
    case FIELD_IS_EXCHANGE:
        flag = bytes_equal(text, BYTES("exchange"));
        is_read = flag || bytes_equal(text, BYTES("queue")) ||
                  problem_set(problem, "must be \"queue\" or \"exchange\"");
        break;
    case FIELD_INTEGER:
        return json_read_integer(json, to) || problem_set(problem, "must be a whole number");
    case FIELD_TAGS: return read_tags(changes, json, to, problem);
    case FIELD_JSON: return read_json(changes, json, to, problem);
    case FIELD_TABLE:
        is_read = json_read_table(json, &changes->arena, &text, problem);
        *(ProtobufCBinaryData *)to = field_of_bytes(text);
        return is_read;
    }
    *(protobuf_c_boolean *)to = flag;
    return is_read;
}

static bool read_field(struct changes *changes, Pb__Change *change, const struct field *field,
                       json_t *object, struct problem *problem) {
    json_t *json = json_object_get(object, field->key);
    if (json != NULL && (!json_is_null(json) || field->type == FIELD_JSON))
        return read_value(changes, field->type, json, field_at(change, field), problem);
    if (field->fallback != NULL)
        store_text(changes, bytes_of_text(field->fallback), UINT8_MAX, field_at(change, field),
                   problem);
    return !(field->is_required || field->type == FIELD_NAME) || problem_set(problem, "is missing");
}

/* Names are read twice, so that every problem can say what it is about. */
static bool read_fields(struct changes *changes, Pb__Change *change, json_t *object) {
    const struct field *fields = kind_of(change->what_case)->fields;
    struct problem problem;
    bool has_names = true;
    for (size_t i = 0; change_name_key(change->what_case, i) != NULL; i++)
        has_names &= read_field(changes, change, &fields[i], object, &problem);
    const char *keys[KIND_FIELDS_MAX];
    size_t key_count = 0;
    for (const struct field *field = fields; field->key != NULL; field++) {
        keys[key_count++] = field->key;
        if (change->remove && field->type != FIELD_NAME) continue;
        if (!read_field(changes, change, field, object, &problem))
            changes_say(changes->problems, change, "\"%s\" %s", field->key, problem.text);
    }
    for (void *at = json_object_iter(object); at != NULL; at = json_object_iter_next(object, at))
        changes_catch_misspelling(changes, change, json_object_iter_key(at), keys, key_count, 0);
    return has_names;
}

/* ---- Adding changes ---- */

Pb__Change *changes_add(struct changes *changes, Pb__Change__WhatCase kind) {
    const ProtobufCMessageDescriptor *type =
        protobuf_c_message_descriptor_get_field(&pb__change__descriptor, kind)->descriptor;
    Pb__Change *change = arena_alloc(&changes->arena, sizeof *change);
    pb__change__init(change);
    change->what_case = kind;
    change->vhost = arena_alloc(&changes->arena, type->sizeof_message);
    protobuf_c_message_init(type, change->vhost);
    changes->items =
        memory_grow(changes->items, &changes->capacity, changes->count + 1, sizeof(Pb__Change *));
    return changes->items[changes->count++] = change;
}

void changes_put(struct changes *changes, Pb__Change__WhatCase kind, json_t *object) {
    const struct kind *rules = kind_of(kind);
    if (rules->prepare != NULL) rules->prepare(object);
    Pb__Change *change = changes_add(changes, kind);
    if (!read_fields(changes, change, object) ||
        (rules->finish != NULL && !rules->finish(changes, change, object)))
        changes->count--;
}

void changes_remove(struct changes *changes, Pb__Change__WhatCase kind, json_t *object) {
    Pb__Change *change = changes_add(changes, kind);
    change->remove = true;
    if (!read_fields(changes, change, object)) changes->count--;
}

Pb__Change *changes_grant_all(struct changes *changes, struct bytes user, struct bytes vhost) {
    Pb__Change *change = changes_add(changes, PB__CHANGE__WHAT_PERMISSION);
    Pb__Permission *permission = change->permission;
    permission->user = field_of_bytes(arena_copy(&changes->arena, user));
    permission->vhost = field_of_bytes(arena_copy(&changes->arena, vhost));
    permission->configure = permission->write = permission->read = field_of_bytes(BYTES(".*"));
    return change;
}

static void hash_password(struct changes *changes, Pb__User *user, struct bytes password) {
    struct bytes algorithm = BYTES(PASSWORD_ALGORITHM);
    user->hashing_algorithm = field_of_bytes(algorithm);
    if (password_matches(algorithm, bytes_of_field(user->password_hash), password)) return;
    uint8_t salt[PASSWORD_SALT_BYTES];
    int status = RAND_bytes(salt, sizeof salt);
    ASSERT(status == 1);
    struct buffer hash = {0};
    password_hash(password, salt, &hash);
    user->password_hash = field_of_bytes(arena_copy(&changes->arena, buffer_bytes(&hash)));
    buffer_deinit(&hash);
}

void changes_hash_next_password(struct changes *changes) {
    struct plain_password *plain = changes->passwords;
    hash_password(changes, plain->user, plain->text);
    OPENSSL_cleanse((void *)plain->text.data, plain->text.size);
    changes->passwords = plain->next;
}

void changes_next_part(const struct changes *changes, size_t *position, Pb__Manage *part) {
    size_t first = *position;
    for (size_t size = 0; *position < changes->count && size < PART_BYTES; ++*position)
        size += pb__change__get_packed_size(changes->items[*position]) + 8;
    part->n_changes = *position - first;
    part->changes = part->n_changes > 0 ? changes->items + first : NULL;
    part->more = *position < changes->count;
}

/* ---- Writing ---- */

static json_t *json_of_tags(const struct tag_list *tags) {
    json_t *array = json_array();
    for (size_t i = 0; i < tags->count; i++)
        json_array_append_new(array, json_text(bytes_of_field(tags->items[i])));
    return array;
}

static json_t *json_of_field(const Pb__Change *change, const struct field *field) {
    const void *at = field_at(change, field);
    switch (field->type) {
    case FIELD_FLAG: return json_boolean(*(const protobuf_c_boolean *)at);
    case FIELD_IS_EXCHANGE:
        return json_string(*(const protobuf_c_boolean *)at ? "exchange" : "queue");
    case FIELD_INTEGER: return json_integer(*(const int64_t *)at);
    case FIELD_TAGS: return json_of_tags(at);
    case FIELD_TABLE: return json_of_table(text_at(change, field));
    default: break;
    }
    struct bytes text = text_at(change, field);
    if (field->type == FIELD_JSON)
        return json_loadb((const char *)text.data, text.size, JSON_DECODE_ANY | JSON_ALLOW_NUL,
                          NULL);
    return json_text(text.size == 0 && field->fallback ? bytes_of_text(field->fallback) : text);
}

json_t *change_to_json(const Pb__Change *change) {
    json_t *json = json_object();
    for (const struct field *field = kind_of(change->what_case)->fields; field->key; field++)
        json_put(json, field->key, json_of_field(change, field));
    return json;
}
