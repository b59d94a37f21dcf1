#include "http/request.h"

#include "http/json.h"
#include "warren/address.h"
#include "warren/containers.h"

#include <ctype.h>
#include <inttypes.h>
#include <microhttpd.h>
#include <stdarg.h>

#define BODY_VALUES_MAX 100000

struct cleanup {
    io_callback *run;
    void *context;
    struct cleanup *next;
};

/* Splits before it decodes, as a name may hold an encoded slash. */
static void read_path(struct request *request, const char *path) {
    char *rest = (char *)request_printf(request, "%s", path + (path[0] == '/'));
    while (rest != NULL && rest[0] != '\0') {
        char *segment = strsep(&rest, "/");
        if (request->segment_count < PATH_SEGMENTS_MAX)
            request->segments[request->segment_count] =
                (struct bytes){(uint8_t *)segment, MHD_http_unescape(segment)};
        request->segment_count++;
    }
}

static void read_peer(struct request *request) {
    const void *peer =
        MHD_get_connection_info(request->connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS)
            ->client_addr;
    uint16_t port;
    request->peer_is_loopback = address_describe(peer, request->peer_host, &port);
}

struct request *request_create(struct MHD_Connection *connection, const char *method,
                               const char *path) {
    struct request *request = NEW(struct request);
    request->connection = connection;
    request->method = strcmp(method, "HEAD") == 0 ? "GET" : method;
    read_path(request, path);
    read_peer(request);
    return request;
}

void request_destroy(struct request *request) {
    for (struct cleanup *cleanup = request->cleanups; cleanup != NULL; cleanup = cleanup->next)
        cleanup->run(cleanup->context);
    json_decref(request->response.json);
    buffer_deinit(&request->response.body);
    buffer_deinit(&request->body);
    arena_deinit(&request->arena);
    free(request);
}

void *request_alloc(struct request *request, size_t size) {
    return memset(arena_alloc(&request->arena, size), 0, size);
}

const char *request_printf(struct request *request, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *text = arena_vprintf(&request->arena, format, arguments);
    va_end(arguments);
    return text;
}

void request_defer(struct request *request, io_callback *run, void *context) {
    struct cleanup *cleanup = request_alloc(request, sizeof *cleanup);
    *cleanup = (struct cleanup){.run = run, .context = context};
    LL_PREPEND(request->cleanups, cleanup);
}

static void release_json(void *json) {
    json_decref(json);
}

json_t *request_keep(struct request *request, json_t *json) {
    request_defer(request, release_json, json);
    return json;
}

const char *request_header(const struct request *request, const char *name) {
    return MHD_lookup_connection_value(request->connection, MHD_HEADER_KIND, name);
}

const char *request_query(struct request *request, const char *name) {
    const char *encoded = NULL;
    if (MHD_lookup_connection_value_n(request->connection, MHD_GET_ARGUMENT_KIND, name,
                                      strlen(name), &encoded, NULL) == MHD_NO)
        return NULL;
    char *value = (char *)request_printf(request, "%s", encoded ? encoded : "");
    MHD_http_unescape(value);
    return value;
}

/* Any spelling but a plain no is a yes: a mistyped "dry_run" or "if-empty" must not do harm. */
bool request_query_is_true(struct request *request, const char *name) {
    const char *value = request_query(request, name);
    return value != NULL && strcasecmp(value, "false") != 0 && strcmp(value, "0") != 0;
}

struct query_search {
    const char *name, *value;
    bool is_found;
};

static enum MHD_Result on_parameter(void *context, enum MHD_ValueKind kind, const char *name,
                                    const char *value) {
    (void)kind;
    struct query_search *search = context;
    search->is_found |=
        value != NULL && strcmp(name, search->name) == 0 && strcmp(value, search->value) == 0;
    return MHD_YES;
}

bool request_query_has(const struct request *request, const char *name, const char *value) {
    struct query_search search = {name, value};
    MHD_get_connection_values(request->connection, MHD_GET_ARGUMENT_KIND, on_parameter, &search);
    return search.is_found;
}

bool parse_number(struct bytes digits, uint64_t *number) {
    *number = 0;
    for (size_t i = 0; i < digits.size; i++)
        if (!isdigit(digits.data[i]) || __builtin_mul_overflow(*number, 10, number) ||
            __builtin_add_overflow(*number, digits.data[i] - '0', number))
            return false;
    return digits.size > 0;
}

bool request_query_number(struct request *request, const char *name, uint64_t max,
                          uint64_t *number) {
    const char *value = request_query(request, name);
    if (value == NULL || (parse_number(bytes_of_text(value), number) && *number <= max))
        return true;
    return respond_bad_request(request, "%s must be a number from 0 to %" PRIu64, name, max);
}

json_t *request_json(struct request *request) {
    if (request->body.size == 0) return request_keep(request, json_object());
    struct problem problem;
    json_t *json = json_parse_object(buffer_bytes(&request->body), BODY_VALUES_MAX, &problem);
    buffer_deinit(&request->body);
    if (json == NULL) respond_bad_request(request, "not_json: %s", problem.text);
    return request_keep(request, json);
}

void percent_encode(struct buffer *to, struct bytes text) {
    for (size_t i = 0; i < text.size; i++) {
        uint8_t byte = text.data[i];
        if (isalnum(byte) || byte == '-' || byte == '.' || byte == '_')
            buffer_add_uint(to, byte, 1);
        else
            buffer_printf(to, "%%%02X", byte);
    }
}

void respond(struct request *request, enum http_status status, json_t *json) {
    struct response *response = &request->response;
    json_decref(response->json);
    response->status = status;
    response->json = json;
    response->content_type = json != NULL ? "application/json" : NULL;
    response->body.size = 0;
    response->produce = NULL;
}

void respond_stream(struct request *request, const char *content_type, stream_producer *produce,
                    void *context) {
    respond(request, HTTP_OK, NULL);
    request->response.content_type = content_type;
    request->response.produce = produce;
    request->response.producer_context = context;
}

void respond_header(struct request *request, const char *name, const char *value) {
    struct response *response = &request->response;
    ASSERT(response->header_count < RESPONSE_HEADERS_MAX);
    response->headers[response->header_count].name = name;
    response->headers[response->header_count++].value = value;
}

bool respond_error(struct request *request, enum http_status status, const char *error,
                   const char *reason) {
    respond(request, status,
            json_pack("{ss so}", "error", error, "reason", json_text(bytes_of_text(reason))));
    return false;
}

bool respond_bad_request(struct request *request, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *reason = arena_vprintf(&request->arena, format, arguments);
    va_end(arguments);
    return respond_error(request, HTTP_BAD_REQUEST, "bad_request", reason);
}

bool respond_not_found(struct request *request) {
    return respond_error(request, HTTP_NOT_FOUND, "Object Not Found", "Not Found");
}
