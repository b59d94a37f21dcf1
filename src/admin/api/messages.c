/* Publishing and getting, as a client would over AMQP. */
#include "api/commands.h"
#include "api/content.h"
#include "api/handlers.h"
#include "warren/admin.h"
#include "warren/base64.h"

#include <inttypes.h>

#define GET_COUNT_MAX 10000

/* ---- Publishing ---- */

static bool read_payload(struct call *call, json_t *body, struct message *message) {
    struct request *request = call->request;
    json_t *payload = json_object_get(body, "payload");
    struct bytes encoding = json_bytes(json_object_get(body, "payload_encoding"));
    if (!json_is_string(payload))
        return respond_bad_request(request, "\"payload\" must be a string");
    message->body = json_bytes(payload);
    if (bytes_equal(encoding, BYTES("base64"))) {
        /* The request's own body is parsed and gone, so its buffer is free for this. */
        if (!base64_decode(&request->body, message->body))
            return respond_bad_request(request, "\"payload\" is not base64");
        message->body = buffer_bytes(&request->body);
    } else if (!bytes_equal(encoding, BYTES("string"))) {
        return respond_bad_request(request, "\"payload_encoding\" must be string or base64");
    }
    message->body_size = (uint32_t)message->body.size;
    uint64_t size_max = call->api->options->message_bytes_max;
    return size_max == 0 || message->body_size <= size_max ||
           respond_bad_request(request, "the message is larger than the limit of %" PRIu64 " bytes",
                               size_max);
}

static bool read_message(struct call *call, struct message *message) {
    json_t *body = request_json(call->request), *key = json_object_get(body, "routing_key");
    if (body == NULL) return false;
    *message = (struct message){
        .flags = MESSAGE_MANDATORY, .exchange = call->names[0], .routing_key = json_bytes(key)};
    if (!json_is_string(key) || message->routing_key.size > UINT8_MAX)
        return respond_bad_request(call->request,
                                   "\"routing_key\" must be a string of up to 255 bytes");
    return content_set_properties(call, json_object_get(body, "properties"), message) &&
           read_payload(call, body, message);
}

static void refuse_during_alarm(void *context) {
    struct call *call = context;
    const char *alarm = proposer_alarm(cluster_proposer(call->api->node->cluster));
    if (alarm == NULL) return;
    respond_error(call->request, HTTP_UNAVAILABLE, "unavailable",
                  request_printf(call->request, "publishers are blocked: %s", alarm));
}

void on_publish(struct call *call) {
    struct request *request = call->request;
    struct message message = {0};
    if (!require_destination(call, true) || !read_message(call, &message)) return;
    bridge_call(call->api->bridge, refuse_during_alarm, call);
    if (request->response.status != 0) return;
    const struct session_reply *reply = session_publish(session_open(call), message);
    if (reply == NULL) return;
    if (reply->is_accepted)
        respond(request, HTTP_OK, json_pack("{sb}", "routed", !reply->is_returned));
    else
        respond_bad_request(request, "Unable to publish message. Check queue limits.");
}

/* ---- Getting ---- */

struct get {
    uint64_t count;
    Pb__Outcome outcome;
    struct content_format format;
};

static bool read_ack_mode(struct request *request, json_t *body, Pb__Outcome *outcome) {
    static const struct {
        const char *name;
        Pb__Outcome outcome;
    } modes[] = {{"ack_requeue_true", PB__OUTCOME__REQUEUE},
                 {"ack_requeue_false", PB__OUTCOME__ACK},
                 {"reject_requeue_true", PB__OUTCOME__REQUEUE},
                 {"reject_requeue_false", PB__OUTCOME__REJECT}};
    for (size_t i = 0; i < COUNT_OF(modes); i++) {
        *outcome = modes[i].outcome;
        if (bytes_equal(json_bytes(json_object_get(body, "ackmode")), bytes_of_text(modes[i].name)))
            return true;
    }
    return respond_bad_request(request, "\"ackmode\" must be ack_requeue_true, ack_requeue_false, "
                                        "reject_requeue_true or reject_requeue_false");
}

static bool read_get(struct request *request, struct get *get) {
    json_t *body = request_json(request), *truncate = json_object_get(body, "truncate");
    if (body == NULL) return false;
    int64_t count, size_max = INT64_MAX;
    if (!json_read_integer(json_object_get(body, "count"), &count) || count < 0)
        return respond_bad_request(request, "\"count\" must be a number of messages");
    if (truncate != NULL && (!json_read_integer(truncate, &size_max) || size_max < 0))
        return respond_bad_request(request, "\"truncate\" must be a number of bytes");
    struct bytes encoding = json_bytes(json_object_get(body, "encoding"));
    get->count = min_u64((uint64_t)count, GET_COUNT_MAX);
    get->format =
        (struct content_format){(uint64_t)size_max, bytes_equal(encoding, BYTES("base64"))};
    if (!get->format.is_base64 && !bytes_equal(encoding, BYTES("auto")))
        return respond_bad_request(request, "\"encoding\" must be auto or base64");
    return read_ack_mode(request, body, &get->outcome);
}

/* Leaves them unacked. If it fails, the end of the session puts them back. */
static bool take_messages(struct call *call, struct session *session, const struct get *get,
                          json_t *messages) {
    Pb__Get command = PB__GET__INIT;
    command.queue = field_of_bytes(call->names[0]);
    for (size_t bytes = 0; json_array_size(messages) < get->count && bytes < ANSWER_BYTES_MAX;) {
        const struct session_reply *reply =
            session_send(session, PB__COMMAND__ACTION_GET, &command);
        if (reply == NULL || !reply->has_message) return reply != NULL;
        json_t *message = content_read(call, reply->delivery.place, get->format);
        if (message == NULL) return respond_unavailable(call);
        json_put(message, "redelivered", json_boolean(reply->delivery.redelivered));
        json_put(message, "message_count", json_count(reply->delivery.messages_left));
        bytes += json_dumpb(message, NULL, 0, JSON_COMPACT);
        json_array_append_new(messages, message);
    }
    return true;
}

void on_get(struct call *call) {
    struct get get = {0};
    if (!require_destination(call, false) || !read_get(call->request, &get)) return;
    struct session *session = session_open(call);
    json_t *messages = request_keep(call->request, json_array());
    if (!take_messages(call, session, &get, messages)) return;
    Pb__Settle settle = PB__SETTLE__INIT;
    settle.outcome = get.outcome;
    settle.first = 1;
    settle.last = json_array_size(messages);
    settle.by_nack = get.outcome == PB__OUTCOME__REQUEUE;
    if (settle.last == 0 || session_send(session, PB__COMMAND__ACTION_SETTLE, &settle) != NULL)
        respond(call->request, HTTP_OK, json_incref(messages));
}
