/* One HTTP request and its answer. It belongs to its connection's thread, and to the loop while
 * that thread waits on the bridge. What these calls return lasts as long as the request. */
#pragma once

#include "warren/io.h"

#include <jansson.h>

#define PATH_SEGMENTS_MAX 8
#define RESPONSE_HEADERS_MAX 4
#define SMALL_BODY_BYTES_MAX (64 * KIB) /* There is always room for one of this size. */

enum http_status {
    HTTP_OK = 200,
    HTTP_CREATED = 201,
    HTTP_NO_CONTENT = 204,
    HTTP_BAD_REQUEST = 400,
    HTTP_UNAUTHORIZED = 401,
    HTTP_FORBIDDEN = 403,
    HTTP_NOT_FOUND = 404,
    HTTP_WRONG_METHOD = 405,
    HTTP_PRECONDITION_FAILED = 412,
    HTTP_TOO_LARGE = 413,
    HTTP_UNAVAILABLE = 503,
};

enum stream_state { STREAM_MORE, STREAM_END, STREAM_FAILED };
typedef enum stream_state stream_producer(void *context, struct buffer *to);

struct response {
    enum http_status status; /* Zero until it is answered. */
    const char *content_type;
    struct {
        const char *name, *value;
    } headers[RESPONSE_HEADERS_MAX];
    size_t header_count;
    json_t *json;
    struct buffer body;       /* Or the piece of a stream that is being sent, */
    size_t sent_bytes;        /* of which this much has gone. */
    stream_producer *produce; /* NULL unless more is to come. */
    void *producer_context;
};

struct request {
    struct MHD_Connection *connection;
    const char *method;                       /* HEAD appears as GET. */
    struct bytes segments[PATH_SEGMENTS_MAX]; /* Of the path, decoded. */
    size_t segment_count;                     /* May exceed PATH_SEGMENTS_MAX. */
    char peer_host[64];
    bool peer_is_loopback;
    bool is_logged_in; /* Then its connection is not closed to make room for another. */
    struct buffer body;
    size_t body_bytes, body_bytes_max; /* The first counts what was thrown away too. */

    size_t held_bytes; /* What the server has on its account. */
    struct response response;
    struct arena arena;
    struct cleanup *cleanups;
    void *owner; /* The application's. */
};

struct request *request_create(struct MHD_Connection *connection, const char *method,
                               const char *path);
void request_destroy(struct request *request);

void *request_alloc(struct request *request, size_t size); /* Zeroed. */
PRINTF_LIKE(2) const char *request_printf(struct request *request, const char *format, ...);
/* Runs at the end, on the connection's thread, the latest first. */
void request_defer(struct request *request, io_callback *run, void *context);
json_t *request_keep(struct request *request, json_t *json); /* Takes the reference. */

const char *request_header(const struct request *request, const char *name); /* Or NULL. */
const char *request_query(struct request *request, const char *name);        /* Or NULL. */
bool request_query_is_true(struct request *request, const char *name);
/* For a parameter that may be repeated, with a value that needs no encoding. */
bool request_query_has(const struct request *request, const char *name, const char *value);
/* Leaves `number` alone if the parameter is absent. Answers, and is false, if it is out of range.
 */
bool request_query_number(struct request *request, const char *name, uint64_t max,
                          uint64_t *number);
/* The body as an object, which is empty if the body is. Answers, and is NULL, if it is none. */
json_t *request_json(struct request *request);

bool parse_number(struct bytes digits, uint64_t *number);
void percent_encode(struct buffer *to, struct bytes text);

/* ---- Answering. A later answer replaces an earlier one ---- */

void respond(struct request *request, enum http_status status,
             json_t *json); /* Or NULL. Takes it. */
void respond_stream(struct request *request, const char *content_type, stream_producer *produce,
                    void *context);
void respond_header(struct request *request, const char *name, const char *value);

/* These are always false, so that a failing function can end with one. */
bool respond_error(struct request *request, enum http_status status, const char *error,
                   const char *reason);
PRINTF_LIKE(2) bool respond_bad_request(struct request *request, const char *format, ...);
bool respond_not_found(struct request *request);
