/* A user's password, tags and limits are one definition, whose parts can be changed singly. */
#include "api/commands.h"
#include "api/handlers.h"
#include "api/listing.h"

static json_t *render_limits(const struct listing *listing, const struct item *item) {
    const struct call *call = listing->call;
    struct bytes name = item->key.name, limits = bytes_of_field(item->definition->user->limits);
    if (limits.size == 0 || (call->name_count > 0 && !bytes_equal(name, call->names[0])) ||
        !((call->tags & TAG_MONITORING) || bytes_equal(name, call->user)))
        return NULL;
    return json_pack("{so so}", "user", json_text(name), "value", json_of_table(limits));
}

void on_user_limits(struct call *call) {
    struct listing listing = definition_listing(call, PB__CHANGE__WHAT_USER);
    listing.render = render_limits;
    listing_respond(listing);
}

static bool has_key(const json_t *object, const char *key) {
    const json_t *value = json_object_get(object, key);
    return value != NULL && !json_is_null(value);
}

/* The change that puts the object. NULL has answered the request. */
static Pb__Change *put_user(struct call *call, struct changes *changes, json_t *object) {
    changes_put(changes, PB__CHANGE__WHAT_USER, object);
    return manage_check(call, changes) ? changes->items[0] : NULL;
}

void on_put_user(struct call *call) {
    json_t *body = named_body(call, PB__CHANGE__WHAT_USER);
    if (body == NULL) return;
    if (json_object_get(body, "tags") == NULL) {
        respond_bad_request(call->request, "tags_not_present");
        return;
    }
    struct changes *changes = manage_begin(call);
    Pb__Change *change = put_user(call, changes, body);
    if (change == NULL) return;
    Pb__KeptOfUser only_limits = PB__KEPT_OF_USER__INIT;
    if (json_object_get(body, "limits") == NULL) change->kept = &only_limits;
    commit_put(call, changes);
}

/* Changes what the object names, and drops the limit if one is given. */
static void amend_user(struct call *call, json_t *object, struct bytes dropped_limit) {
    struct changes *changes = manage_begin(call);
    Pb__Change *change = put_user(call, changes, object);
    if (change == NULL) return;
    Pb__KeptOfUser kept = PB__KEPT_OF_USER__INIT;
    kept.password = !has_key(object, "password") && !has_key(object, "password_hash");
    kept.tags = !has_key(object, "tags");
    kept.but_limit = field_of_bytes(dropped_limit);
    change->kept = &kept;
    change->only_if = PB__PRESENCE__PRESENT;
    struct manage_outcome outcome;
    if (!manage_commit(call, changes, &outcome)) return;
    enum change_outcome result = outcome.results[0].outcome;
    if (result == CHANGE_ABSENT || (result == CHANGE_UNCHANGED && dropped_limit.size > 0))
        respond_not_found(call->request);
    else
        respond(call->request, HTTP_NO_CONTENT, NULL);
}

void on_patch_user(struct call *call) {
    json_t *body = named_body(call, PB__CHANGE__WHAT_USER);
    if (body != NULL) amend_user(call, body, BYTES(""));
}

static json_t *user_in_path(struct call *call) {
    json_t *name = json_stringn_nocheck((const char *)call->names[0].data, call->names[0].size);
    return request_keep(call->request, json_pack("{so}", "name", name));
}

void on_put_user_limit(struct call *call) {
    json_t *body = request_json(call->request);
    int64_t value;
    if (body == NULL) return;
    if (!json_read_integer(json_object_get(body, "value"), &value)) {
        respond_bad_request(call->request, "\"value\" must be a whole number");
        return;
    }
    json_t *user = user_in_path(call), *limits = json_object();
    json_put(limits, (const char *)call->names[1].data, json_integer(value));
    json_put(user, "limits", limits);
    amend_user(call, user, BYTES(""));
}

void on_delete_user_limit(struct call *call) {
    amend_user(call, user_in_path(call), call->names[1]);
}
