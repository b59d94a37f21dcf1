/* A user's limits are part of the user, but have paths of their own. */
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

json_t *named_user(struct call *call) {
    return listing_render(definition_listing(call, PB__CHANGE__WHAT_USER),
                          (struct item_key){.name = call->names[0]}, NULL);
}

/* Takes the value, or removes the limit with NULL. */
static void set_limit(struct call *call, json_t *value) {
    json_t *user = named_user(call), *limits = json_object_get(user, "limits");
    const char *name = (const char *)call->names[1].data;
    if (value != NULL ? json_object_set_new(limits, name, value) : json_object_del(limits, name)) {
        respond_not_found(call->request);
        return;
    }
    struct changes *changes = manage_begin(call);
    changes_put(changes, PB__CHANGE__WHAT_USER, user);
    struct manage_outcome outcome;
    if (manage_commit(call, changes, &outcome)) respond(call->request, HTTP_NO_CONTENT, NULL);
}

void on_put_user_limit(struct call *call) {
    json_t *body = request_json(call->request);
    int64_t value;
    if (body == NULL) return;
    if (json_read_integer(json_object_get(body, "value"), &value))
        set_limit(call, json_integer(value));
    else
        respond_bad_request(call->request, "\"value\" must be a whole number");
}

void on_delete_user_limit(struct call *call) {
    set_limit(call, NULL);
}
