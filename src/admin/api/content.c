#include "api/content.h"

#include "warren/amqp_properties.h"
#include "warren/base64.h"

#define FETCH_TIMEOUT_MS 30000
#define CHUNKS_AT_ONCE 4

#define PROPERTY(member, flag) #member, flag, offsetof(struct amqp_properties, member)

struct property {
    const char *key;
    enum amqp_property flag;
    size_t offset;
};

static const struct property text_properties[] = {
    {PROPERTY(content_type, AMQP_CONTENT_TYPE)},
    {PROPERTY(content_encoding, AMQP_CONTENT_ENCODING)},
    {PROPERTY(correlation_id, AMQP_CORRELATION_ID)},
    {PROPERTY(reply_to, AMQP_REPLY_TO)},
    {PROPERTY(expiration, AMQP_EXPIRATION)},
    {PROPERTY(message_id, AMQP_MESSAGE_ID)},
    {PROPERTY(type, AMQP_TYPE)},
    {PROPERTY(user_id, AMQP_USER_ID)},
    {PROPERTY(app_id, AMQP_APP_ID)},
    {PROPERTY(cluster_id, AMQP_CLUSTER_ID)},
};

static struct bytes *text_of(struct amqp_properties *properties, const struct property *property) {
    return (void *)((char *)properties + property->offset);
}

/* ---- Out of the store ---- */

struct fetch {
    struct errand errand;
    struct cluster *cluster;
    const struct blob_ref *refs;
    size_t count;
    bool are_chunks;
    struct buffer *to;
    struct store_fetch *fetch;
    int status;
};

static void on_fetched(void *context, int status, const struct bytes *blobs, size_t count) {
    struct fetch *fetch = context;
    fetch->status = status;
    for (size_t i = 0; status == 0 && i < count; i++)
        buffer_add(fetch->to, fetch->are_chunks ? blob_content(blobs[i]) : blobs[i]);
    errand_finish(&fetch->errand);
}

static void start_fetch(struct errand *errand) {
    struct fetch *fetch = CONTAINER_OF(errand, struct fetch, errand);
    fetch->fetch =
        store_fetch(cluster_store(fetch->cluster), fetch->refs, fetch->count, on_fetched, fetch);
}

static void abandon_fetch(struct errand *errand) {
    store_fetch_cancel(CONTAINER_OF(errand, struct fetch, errand)->fetch);
}

static bool fetch_blobs(struct call *call, const struct blob_ref *refs, size_t count,
                        bool are_chunks, struct buffer *to) {
    struct fetch fetch = {
        {start_fetch, abandon_fetch}, call->api->node->cluster, refs, count, are_chunks, to};
    return bridge_await(call->api->bridge, &fetch.errand, FETCH_TIMEOUT_MS) && fetch.status == 0;
}

static bool fetch_body(struct call *call, struct message_place place, uint64_t size_wanted,
                       struct buffer *to) {
    for (size_t i = 0; i < place.chunk_count && to->size < size_wanted; i += CHUNKS_AT_ONCE)
        if (!fetch_blobs(call, place.chunks + i, min_u64(CHUNKS_AT_ONCE, place.chunk_count - i),
                         true, to))
            return false;
    return true;
}

static json_t *json_properties(struct bytes encoded) {
    json_t *json = json_object();
    struct amqp_properties properties;
    if (!amqp_properties_decode(encoded, &properties)) return json;
    uint16_t present = properties.present;
    for (size_t i = 0; i < COUNT_OF(text_properties); i++)
        if (present & text_properties[i].flag)
            json_put(json, text_properties[i].key,
                     json_text(*text_of(&properties, &text_properties[i])));
    if (present & AMQP_DELIVERY_MODE)
        json_put(json, "delivery_mode", json_count(properties.delivery_mode));
    if (present & AMQP_PRIORITY) json_put(json, "priority", json_count(properties.priority));
    if (present & AMQP_TIMESTAMP) json_put(json, "timestamp", json_count(properties.timestamp));
    if (present & AMQP_HEADERS) json_put(json, "headers", json_of_table(properties.headers));
    json_object_del(json_object_get(json, "headers"), "BCC");
    return json;
}

static void put_payload(json_t *json, struct bytes body, struct content_format format) {
    size_t size = min_u64(body.size, format.body_bytes_max), text_size = size;
    /* Text that is cut is still text, so the cut must not go through a character. */
    while (text_size < body.size && size - text_size < 3 && text_size > 0 &&
           (body.data[text_size] & 0xc0) == 0x80)
        text_size--;
    json_t *payload =
        format.is_base64 ? NULL : json_stringn(size > 0 ? (const char *)body.data : "", text_size);
    json_put(json, "payload_encoding", json_string(payload != NULL ? "string" : "base64"));
    struct buffer encoded = {0};
    if (payload == NULL) base64_encode(&encoded, (struct bytes){body.data, size});
    json_put(json, "payload", payload != NULL ? payload : json_text(buffer_bytes(&encoded)));
    buffer_deinit(&encoded);
}

json_t *content_read(struct call *call, struct message_place place, struct content_format format) {
    struct buffer blob = {0}, staged = {0};
    struct message message;
    json_t *json = NULL;
    if (fetch_blobs(call, &place.ref, 1, false, &blob) &&
        message_decode(buffer_bytes(&blob), &message) &&
        fetch_body(call, place, format.body_bytes_max, &staged)) {
        json = json_pack("{so so so so}", "exchange", json_text(message.exchange), "routing_key",
                         json_text(message.routing_key), "properties",
                         json_properties(message.properties), "payload_bytes",
                         json_count(message.body_size));
        put_payload(json, place.chunk_count > 0 ? buffer_bytes(&staged) : message.body, format);
    }
    buffer_deinit(&staged);
    buffer_deinit(&blob);
    return json;
}

/* ---- Out of JSON ---- */

static bool read_number(struct request *request, json_t *object, const struct property *property,
                        uint64_t max, struct amqp_properties *properties, uint64_t *number) {
    json_t *json = json_object_get(object, property->key);
    int64_t integer = 0;
    *number = 0;
    if (json == NULL) return true;
    if (!json_read_integer(json, &integer) || integer < 0 || (uint64_t)integer > max)
        return respond_bad_request(request, "the property \"%s\" is not a number in its range",
                                   property->key);
    properties->present |= property->flag;
    *number = (uint64_t)integer;
    return true;
}

static bool read_numbers(struct request *request, json_t *json,
                         struct amqp_properties *properties) {
    static const struct property numbers[] = {{PROPERTY(delivery_mode, AMQP_DELIVERY_MODE)},
                                              {PROPERTY(priority, AMQP_PRIORITY)},
                                              {PROPERTY(timestamp, AMQP_TIMESTAMP)}};
    uint64_t mode = 0, priority = 0;
    bool are_read =
        read_number(request, json, &numbers[0], UINT8_MAX, properties, &mode) &&
        read_number(request, json, &numbers[1], UINT8_MAX, properties, &priority) &&
        read_number(request, json, &numbers[2], INT64_MAX, properties, &properties->timestamp);
    properties->delivery_mode = (uint8_t)mode;
    properties->priority = (uint8_t)priority;
    return are_read;
}

static bool read_texts(struct request *request, json_t *json, struct amqp_properties *properties) {
    for (size_t i = 0; i < COUNT_OF(text_properties); i++) {
        const struct property *property = &text_properties[i];
        json_t *value = json_object_get(json, property->key);
        if (value == NULL) continue;
        if (!json_is_string(value) || json_string_length(value) > UINT8_MAX)
            return respond_bad_request(
                request, "the property \"%s\" must be a string of up to 255 bytes", property->key);
        properties->present |= property->flag;
        *text_of(properties, property) = json_bytes(value);
    }
    return true;
}

static bool read_headers(struct request *request, json_t *headers,
                         struct amqp_properties *properties, struct message *message) {
    if (headers == NULL) return true;
    json_t *cc = json_object_get(headers, "CC"), *bcc = json_object_get(headers, "BCC");
    if ((cc != NULL && !json_is_array(cc)) || (bcc != NULL && !json_is_array(bcc)))
        return respond_bad_request(request, "the headers CC and BCC must be lists");
    if (bcc != NULL) message->flags |= MESSAGE_HAS_BCC;
    properties->present |= AMQP_HEADERS;
    struct problem problem;
    return json_read_table(headers, &request->arena, &properties->headers, &problem) ||
           respond_bad_request(request, "\"headers\" %s", problem.text);
}

static bool check_meaning(struct call *call, const struct amqp_properties *properties) {
    uint64_t ttl_ms;
    if ((properties->present & AMQP_EXPIRATION) &&
        !amqp_expiration_parse(properties->expiration, &ttl_ms))
        return respond_bad_request(call->request,
                                   "invalid expiration '%.*s': expected milliseconds",
                                   BYTES_PRINTED(properties->expiration));
    if ((properties->present & AMQP_USER_ID) && !(call->tags & TAG_IMPERSONATOR) &&
        !bytes_equal(properties->user_id, call->user))
        return respond_bad_request(
            call->request, "user_id property set to '%.*s' but authenticated user was '%.*s'",
            BYTES_PRINTED(properties->user_id), BYTES_PRINTED(call->user));
    return true;
}

bool content_set_properties(struct call *call, json_t *json, struct message *message) {
    struct request *request = call->request;
    if (!json_is_object(json) && !(json_is_array(json) && json_array_size(json) == 0))
        return respond_bad_request(request, "\"properties\" must be an object");
    struct amqp_properties properties = {0};
    if (!read_texts(request, json, &properties) || !read_numbers(request, json, &properties) ||
        !read_headers(request, json_object_get(json, "headers"), &properties, message) ||
        !check_meaning(call, &properties))
        return false;
    struct buffer encoded = {0};
    amqp_properties_encode(&encoded, &properties);
    message->properties = arena_copy(&request->arena, buffer_bytes(&encoded));
    buffer_deinit(&encoded);
    return true;
}
