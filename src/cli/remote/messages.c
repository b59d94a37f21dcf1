/* The commands that publish, inspect and move messages. */
#include "remote/plan.h"
#include "remote/remote.h"
#include "settings/files.h"
#include "terminal.h"

#include "warren/admin.h"
#include "warren/base64.h"

/* It travels as base64, beside its properties. */
#define BODY_BYTES_MAX (ADMIN_BODY_BYTES_MAX / 4 * 3 - MIB)
#define EXCHANGE_PATH "exchanges/{vhost:/}/{1:amq.default}"
#define QUEUE_PATH "queues/{vhost:/}/{1}"
#define PEEK_PATH QUEUE_PATH "/messages?count={count}"
#define DELAYED_PATH EXCHANGE_PATH "/delayed?count={count}"

static const struct column ready_columns[] = {
    {"ID", "id"},
    {"AGE", "age_ms", AS_DURATION},
    {"EXCHANGE", "exchange"},
    {"KEY", "routing_key"},
    {"SIZE", "payload_bytes", AS_SIZE},
    {"BODY", "payload", AS_EXCERPT},
    {0},
};

static const struct column delayed_columns[] = {
    {"ID", "id"},
    {"DUE IN", "due_in_ms", AS_DURATION},
    {"KEY", "routing_key"},
    {"SIZE", "payload_bytes", AS_SIZE},
    {"BODY", "payload", AS_EXCERPT},
    {0},
};

static void show_page(const struct column *columns, const json_t *page) {
    const json_t *items = json_object_get(page, "items");
    for (size_t i = 0; i < json_array_size(items); i++) {
        json_t *item = json_array_get(items, i);
        if (strcmp(field_text(item, "payload_encoding"), "base64") == 0)
            json_object_set_new(item, "payload",
                                json_sprintf("(base64) %s", field_text(item, "payload")));
    }
    columns_print_rows(columns, items);
    const char *next = field_text(page, "next");
    terminal_remark("%zu of %llu messages.%s%s", json_array_size(items),
                    (unsigned long long)field_number(page, "total_count"),
                    *next != '\0' ? " For more, add --after " : "", next);
}

static void show_ready(const json_t *page) {
    show_page(ready_columns, page);
}

static void show_delayed(const json_t *page) {
    show_page(delayed_columns, page);
}

static json_t *headers_of(const struct settings *settings) {
    return pairs_to_json(settings->headers.items, settings->headers.count);
}

static bool set_property(json_t *properties, const char *pair, struct problem *problem) {
    static const char *const names[] = {"priority",     "delivery_mode",    "timestamp",
                                        "content_type", "content_encoding", "correlation_id",
                                        "reply_to",     "expiration",       "message_id",
                                        "type",         "user_id",          "app_id"};
    const size_t numeric_count = 3;
    const char *text = strchr(pair, '=') + 1;
    struct bytes name = {(const uint8_t *)pair, (size_t)(text - 1 - pair)};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (!bytes_equal(name, bytes_of_text(names[i]))) continue;
        json_t *value =
            i < numeric_count ? json_loads(text, JSON_DECODE_ANY, NULL) : json_string(text);
        return json_object_set_new(properties, names[i], value) == 0 ||
               problem_set(problem, "the property %s cannot be '%s'", names[i], text);
    }
    return problem_set(problem, "unknown property '%.*s'; the nearest is '%s'", BYTES_PRINTED(name),
                       bytes_nearest(name, names, COUNT_OF(names), 1000));
}

static bool set_properties(json_t *properties, struct invocation *invocation) {
    const struct settings *settings = &invocation->settings;
    for (size_t i = 0; i < settings->properties.count; i++)
        if (!set_property(properties, settings->properties.items[i], &invocation->problem))
            return false;
    if (settings->headers.count == 0) return true;
    json_t *headers = body_checked(headers_of(settings), invocation);
    return json_object_set_new(properties, "headers", headers) == 0;
}

static bool set_payload(json_t *body, struct invocation *invocation) {
    struct buffer payload = {0};
    const char *given = invocation->operands[2];
    if (given != NULL) buffer_add(&payload, bytes_of_text(given));
    bool is_read = given != NULL ||
                   file_read("-", "message body", BODY_BYTES_MAX, &payload, &invocation->problem);
    if (is_read) {
        struct buffer encoded = {0};
        base64_encode(&encoded, buffer_bytes(&payload));
        json_object_set_new(body, "payload", json_sprintf("%.*s", BYTES_PRINTED(encoded)));
        buffer_deinit(&encoded);
    }
    buffer_deinit(&payload);
    return is_read;
}

static json_t *publish_body(struct invocation *invocation, struct api *api) {
    (void)api;
    json_t *body =
        body_checked(json_pack("{sssss{si}}", "routing_key", invocation->operands[1],
                               "payload_encoding", "base64", "properties", "delivery_mode", 2),
                     invocation);
    if (body != NULL && set_properties(json_object_get(body, "properties"), invocation) &&
        set_payload(body, invocation))
        return body;
    json_decref(body);
    return NULL;
}

static void show_published(const json_t *answer) {
    if (field_is_true(answer, "routed")) terminal_say("Published and confirmed.");
}

static bool is_routed(struct invocation *invocation, const json_t *answer) {
    return field_is_true(answer, "routed") ||
           problem_set(&invocation->problem,
                       "the key '%s' leads to no queue from that exchange: see 'warren bindings'",
                       invocation->operands[1]);
}

static json_t *route_body(struct invocation *invocation, struct api *api) {
    (void)api;
    return body_checked(json_pack("{ssso}", "routing_key", invocation->operands[1], "headers",
                                  headers_of(&invocation->settings)),
                        invocation);
}

static void show_route(const json_t *answer) {
    const json_t *queues = json_object_get(answer, "queues");
    for (size_t i = 0; i < json_array_size(queues); i++)
        terminal_say("%s", json_string_value(json_array_get(queues, i)));
}

/* The messages that the operands after the first name, or else all of them. */
static json_t *choice_body(struct invocation *invocation, struct api *api) {
    (void)api;
    if (invocation->settings.all == (invocation->operand_count > 1)) {
        problem_set(&invocation->problem, "give either the ids of the messages, or --all");
        return NULL;
    }
    if (invocation->settings.all) return json_pack("{sb}", "all", true);
    json_t *ids = json_array();
    for (size_t i = 1; i < invocation->operand_count; i++)
        if (json_array_append_new(ids, json_string(invocation->operands[i])) != 0) {
            json_decref(ids);
            return body_checked(NULL, invocation);
        }
    return json_pack("{so}", "ids", ids);
}

static json_t *send_replay(struct invocation *invocation, struct api *api, json_t *body) {
    return plan_send_json(invocation, api, (struct api_request){"POST", QUEUE_PATH "/replay"},
                          body);
}

/* Only as many as wait now: a message that dies again must not be replayed for ever. */
static json_t *replay_all(struct invocation *invocation, struct api *api) {
    json_t *answer = plan_send(invocation, api, (struct api_request){"GET", QUEUE_PATH});
    uint64_t ready_count = field_number(answer, "messages_ready"), done_count = 0;
    for (uint64_t asked = 0; answer != NULL && asked < ready_count; asked += ADMIN_CHOSEN_MAX) {
        json_int_t count = (json_int_t)min_u64(ready_count - asked, ADMIN_CHOSEN_MAX);
        json_decref(answer);
        answer = send_replay(invocation, api, json_pack("{sI}", "count", count));
        done_count += field_number(answer, "replayed");
    }
    if (answer == NULL && done_count > 0)
        terminal_remark("Dead letters replayed before the failure: %llu.",
                        (unsigned long long)done_count);
    if (answer == NULL) return NULL;
    json_decref(answer);
    return json_pack("{sI}", "replayed", (json_int_t)done_count);
}

static json_t *replay(struct invocation *invocation, struct api *api) {
    if (invocation->settings.all && invocation->operand_count == 1)
        return replay_all(invocation, api);
    return send_replay(invocation, api, choice_body(invocation, api));
}

const struct command message_commands[] = {
    {"publish", "EXCHANGE KEY [BODY]", "Publish one message, and wait for its confirm.",
     PLAN("POST", EXCHANGE_PATH "/publish", .body = publish_body, .show = show_published,
          .judge = is_routed, .missing = missing_exchange),
     .flags = "vhost header property",
     .details = "Without BODY it is read from standard input. The exchange '' routes to the queue "
                "that KEY names. The command fails if the message reaches no queue."},
    {"peek", "QUEUE", "Look at a queue's ready messages without touching them.",
     PLAN("GET", PEEK_PATH "&after={after}", PEEK_PATH, .show = show_ready,
          .missing = missing_queue),
     .flags = "vhost count after", .details = "With --json it shows properties and bodies too."},
    {"replay", "QUEUE [ID...]", "Move dead letters back to the queues that they died in.",
     PLAN(.ask = replay, .done = "Dead letters replayed: {.replayed}.", .missing = missing_queue),
     .flags = "vhost all",
     .details = "'warren peek' shows the ids. Those named all move, or none. --all moves 10,000 in "
                "each commit."},
    {"route", "EXCHANGE KEY", "Show the queues that a message would reach, publishing nothing.",
     PLAN("POST", EXCHANGE_PATH "/route", .body = route_body, .show = show_route,
          .judge = is_routed, .missing = missing_exchange),
     .flags = "vhost header"},
    {"delayed list", "EXCHANGE", "List the messages that wait in a delayed exchange.",
     PLAN("GET", DELAYED_PATH "&after={after}", DELAYED_PATH, .show = show_delayed,
          .missing = missing_exchange),
     .flags = "vhost count after"},
    {"delayed release", "EXCHANGE [ID...]", "Route delayed messages now.",
     PLAN("POST", EXCHANGE_PATH "/delayed/release", .body = choice_body,
          .done = "Delayed messages released: {.released}.", .missing = missing_exchange),
     .flags = "vhost all"},
    {"delayed cancel", "EXCHANGE [ID...]", "Drop delayed messages.",
     PLAN("POST", EXCHANGE_PATH "/delayed/cancel", .body = choice_body,
          .done = "Delayed messages cancelled: {.cancelled}.", .missing = missing_exchange),
     .flags = "vhost all"},
    {0},
};
