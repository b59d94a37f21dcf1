/* Messages where they lie: looking at them, replaying dead letters and ending delays.
 *
 * To a client, a ready message's id is its number, and a delayed one's is "DUE-NUMBER". An id is
 * also the cursor of the page that follows its message. */
#include "api/access.h"
#include "api/commands.h"
#include "api/content.h"
#include "api/handlers.h"

#include <inttypes.h>

#define PAGE_COUNT_MAX 500

struct message_id {
    uint64_t due_ms, number;
};

struct page {
    struct call *call;
    bool is_delayed;
    struct message_id after;
    size_t count_max;

    struct message_view *views;
    size_t count;
    uint64_t total, now_ms;
};

static bool parse_id(struct bytes text, bool is_delayed, struct message_id *id) {
    *id = (struct message_id){0};
    if (!is_delayed) return parse_number(text, &id->number) && id->number > 0;
    const uint8_t *dash = memchr(text.data, '-', text.size);
    size_t due_size = dash != NULL ? (size_t)(dash - text.data) : 0;
    return dash != NULL && parse_number((struct bytes){text.data, due_size}, &id->due_ms) &&
           parse_number((struct bytes){dash + 1, text.size - due_size - 1}, &id->number);
}

static json_t *json_id(const struct message_view *view, bool is_delayed) {
    return is_delayed ? json_sprintf("%" PRIu64 "-%" PRIu64, view->due_ms, view->id)
                      : json_sprintf("%" PRIu64, view->id);
}

/* ---- Pages ---- */

static bool count_messages(struct page *page) {
    struct call *call = page->call;
    struct queue_view queue;
    struct exchange_view exchange;
    bool exists =
        page->is_delayed
            ? broker_view_exchange(call_broker(call), call->vhost, call->names[0], &exchange)
            : broker_view_queue(call_broker(call), call->vhost, call->names[0], &queue);
    if (!exists) return respond_not_found(call->request);
    page->total = page->is_delayed ? exchange.messages_delayed : queue.messages_ready;
    /* Its owner counts on being the only reader. */
    return page->is_delayed || queue.owner_connection == 0 || (call->tags & TAG_ADMINISTRATOR) ||
           respond_bad_request(call->request, "the queue is exclusive to its connection");
}

static void peek(void *context) {
    struct page *page = context;
    struct call *call = page->call;
    const struct broker *broker = call_broker(call);
    if (!access_require(call, ACCESS_READ, call->names[0]) || !count_messages(page)) return;
    page->now_ms = cluster_time_ms(call->api->node->cluster);
    page->count = page->is_delayed
                      ? broker_peek_delayed(broker, call->vhost, call->names[0], page->after.due_ms,
                                            page->after.number, page->views, page->count_max)
                      : broker_peek_queue(broker, call->vhost, call->names[0], page->after.number,
                                          page->views, page->count_max);
    for (size_t i = 0; i < page->count; i++)
        page->views[i].place = place_copy(call->request, page->views[i].place);
}

/* It needs read access. False has answered the request. */
static bool read_page(struct page *page) {
    struct request *request = page->call->request;
    page->views = request_alloc(request, (page->count_max + 1) * sizeof *page->views);
    bridge_call(page->call->api->bridge, peek, page);
    return request->response.status == 0;
}

static json_t *json_until(uint64_t from_ms, uint64_t to_ms) {
    return json_count(to_ms > from_ms ? to_ms - from_ms : 0);
}

static void put_view(json_t *json, const struct page *page, const struct message_view *view) {
    json_put(json, "id", json_id(view, page->is_delayed));
    json_put(json, "redelivered", json_boolean(view->deliveries > 0));
    json_put(json, "age_ms", json_until(view->enqueued_ms, page->now_ms));
    if (page->is_delayed)
        json_put(json, "due_in_ms", json_until(page->now_ms, view->due_ms));
    else if (view->expires_ms != UINT64_MAX)
        json_put(json, "expires_in_ms", json_until(page->now_ms, view->expires_ms));
}

static bool read_page_query(struct page *page, uint64_t *count, struct content_format *format) {
    struct request *request = page->call->request;
    const char *after = request_query(request, "after");
    const char *encoding = request_query(request, "encoding");
    format->is_base64 = encoding != NULL && strcmp(encoding, "base64") == 0;
    if (after != NULL && after[0] != '\0' &&
        !parse_id(bytes_of_text(after), page->is_delayed, &page->after))
        return respond_bad_request(request, "after must be the \"next\" of an earlier page");
    return request_query_number(request, "count", PAGE_COUNT_MAX, count) &&
           request_query_number(request, "truncate", UINT32_MAX, &format->body_bytes_max);
}

static void respond_page(struct call *call, bool is_delayed) {
    struct page page = {call, is_delayed};
    uint64_t count = 20;
    struct content_format format = {.body_bytes_max = 50000};
    if (!read_page_query(&page, &count, &format)) return;
    page.count_max = count + 1; /* The extra one tells whether there is a next page. */
    if (!read_page(&page)) return;
    json_t *items = json_array();
    size_t taken = 0;
    for (size_t bytes = 0; taken < min_u64(count, page.count) && bytes < ANSWER_BYTES_MAX;
         taken++) {
        json_t *item = content_read(call, page.views[taken].place, format);
        if (item == NULL) continue; /* It was consumed and compacted away meanwhile. */
        put_view(item, &page, &page.views[taken]);
        bytes += json_dumpb(item, NULL, 0, JSON_COMPACT);
        json_array_append_new(items, item);
    }
    json_t *next =
        taken > 0 && taken < page.count ? json_id(&page.views[taken - 1], is_delayed) : json_null();
    respond(call->request, HTTP_OK,
            json_pack("{so so so}", "total_count", json_count(page.total), "next", next, "items",
                      items));
}

void on_peek(struct call *call) {
    respond_page(call, false);
}

void on_delayed(struct call *call) {
    respond_page(call, true);
}

/* ---- Acting on chosen messages ---- */

struct right {
    struct call *call;
    enum access access;
    struct bytes resource;
};

static void check_right(void *context) {
    struct right *right = context;
    access_require(right->call, right->access, right->resource);
}

static bool require_right(struct call *call, enum access access, struct bytes resource) {
    bridge_call(call->api->bridge, check_right, &(struct right){call, access, resource});
    return call->request->response.status == 0;
}

/* NULL has answered the request. */
static struct message_id *read_ids(struct request *request, const json_t *texts, bool is_delayed) {
    size_t count = json_array_size(texts);
    struct message_id *ids = request_alloc(request, (count + 1) * sizeof *ids);
    bool are_valid = json_is_array(texts) && count <= ADMIN_CHOSEN_MAX;
    for (size_t i = 0; are_valid && i < count; i++)
        are_valid = parse_id(json_bytes(json_array_get(texts, i)), is_delayed, &ids[i]);
    if (are_valid) return ids;
    respond_bad_request(request,
                        "\"ids\" must list up to %d ids, as the list of messages gave them",
                        ADMIN_CHOSEN_MAX);
    return NULL;
}

static void apply_and_count(struct call *call, struct changes *changes, const char *key) {
    struct manage_outcome outcome;
    if (manage_commit(call, changes, &outcome))
        respond(call->request, HTTP_OK, json_pack("{so}", key, json_count(outcome.message_count)));
}

/* The newest entry of x-death names the queue that it last died in. */
static bool add_to_replay(struct call *call, Pb__Replay *replay, const struct message_view *view) {
    json_t *message = content_read(call, view->place, (struct content_format){0});
    json_t *headers = json_object_get(json_object_get(message, "properties"), "headers");
    json_t *death = json_array_get(json_object_get(headers, "x-death"), 0);
    struct bytes origin =
        arena_copy(&call->request->arena, json_bytes(json_object_get(death, "queue")));
    json_decref(message);
    if (origin.size == 0 || origin.size > UINT8_MAX)
        return respond_bad_request(
            call->request, "message %" PRIu64 " is no dead letter: it has no x-death header",
            view->id);
    replay->message_ids[replay->n_message_ids++] = view->id;
    replay->destinations[replay->n_destinations++] = field_of_bytes(origin);
    return true;
}

static bool replay_first(struct call *call, Pb__Replay *replay, size_t count) {
    struct page page = {call, .count_max = count};
    bool is_listed = read_page(&page);
    for (size_t i = 0; is_listed && i < page.count; i++)
        is_listed = add_to_replay(call, replay, &page.views[i]);
    return is_listed;
}

static bool replay_chosen(struct call *call, Pb__Replay *replay, const json_t *texts) {
    const struct message_id *ids = read_ids(call->request, texts, false);
    for (size_t i = 0; ids != NULL && i < json_array_size(texts); i++) {
        struct page page = {call, .after.number = ids[i].number - 1, .count_max = 1};
        if (!read_page(&page)) return false;
        if (page.count == 0 || page.views[0].id != ids[i].number)
            return respond_error(call->request, HTTP_NOT_FOUND, "not_found",
                                 request_printf(call->request,
                                                "message %" PRIu64 " is not ready in that queue",
                                                ids[i].number));
        if (!add_to_replay(call, replay, &page.views[0])) return false;
    }
    return ids != NULL;
}

/* Anyone can forge x-death, so a replay needs the right to publish straight to a queue. */
void on_replay(struct call *call) {
    struct request *request = call->request;
    json_t *body = request_json(request), *ids = json_object_get(body, "ids");
    if (body == NULL || !require_right(call, ACCESS_WRITE, BYTES("")) ||
        !read_page(&(struct page){call}))
        return;
    int64_t count = 0;
    if (ids == NULL && (!json_read_integer(json_object_get(body, "count"), &count) || count < 0 ||
                        count > ADMIN_CHOSEN_MAX)) {
        respond_bad_request(request, "give \"ids\", or a \"count\" of up to %d", ADMIN_CHOSEN_MAX);
        return;
    }
    struct changes *changes = manage_begin(call);
    Pb__Replay *replay = changes_add(changes, PB__CHANGE__WHAT_REPLAY)->replay;
    replay->vhost = field_of_bytes(call->vhost);
    replay->queue = field_of_bytes(call->names[0]);
    replay->message_ids = request_alloc(request, ADMIN_CHOSEN_MAX * sizeof *replay->message_ids);
    replay->destinations = request_alloc(request, ADMIN_CHOSEN_MAX * sizeof *replay->destinations);
    if (ids != NULL ? replay_chosen(call, replay, ids) : replay_first(call, replay, (size_t)count))
        apply_and_count(call, changes, "replayed");
}

static bool choose_delayed(struct request *request, json_t *body, Pb__EndDelays *end) {
    json_t *texts = json_object_get(body, "ids");
    end->all = texts == NULL && json_is_true(json_object_get(body, "all"));
    if (end->all) return true;
    const struct message_id *ids = read_ids(request, texts, true);
    end->n_message_ids = end->n_due_ms = ids != NULL ? json_array_size(texts) : 0;
    end->message_ids = request_alloc(request, (end->n_due_ms + 1) * sizeof *end->message_ids);
    end->due_ms = request_alloc(request, (end->n_due_ms + 1) * sizeof *end->due_ms);
    for (size_t i = 0; i < end->n_due_ms; i++) {
        end->message_ids[i] = ids[i].number;
        end->due_ms[i] = ids[i].due_ms;
    }
    return ids != NULL;
}

/* Cancelling is like a purge and needs read access. Releasing is a publish as well. */
static void end_delays(struct call *call, bool releases) {
    json_t *body = request_json(call->request);
    if (body == NULL || !read_page(&(struct page){call, .is_delayed = true}) ||
        (releases && !require_right(call, ACCESS_WRITE, call->names[0])))
        return;
    struct changes *changes = manage_begin(call);
    Pb__EndDelays *end = changes_add(changes, PB__CHANGE__WHAT_END_DELAYS)->end_delays;
    end->vhost = field_of_bytes(call->vhost);
    end->exchange = field_of_bytes(call->names[0]);
    end->release = releases;
    if (choose_delayed(call->request, body, end))
        apply_and_count(call, changes, releases ? "released" : "cancelled");
}

void on_cancel_delayed(struct call *call) {
    end_delays(call, false);
}

void on_release_delayed(struct call *call) {
    end_delays(call, true);
}
