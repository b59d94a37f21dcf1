#include "http/server.h"

#include "http/json.h"

#include <errno.h>
#include <gnutls/abstract.h>
#include <microhttpd.h>
#include <netdb.h>
#include <stdatomic.h>
#include <unistd.h>

#define CONNECTIONS_MAX 1024
#define CONNECTIONS_PER_HOST_MAX 512
#define IDLE_SECONDS 60
#define GOODBYE_MS 200
#define DISCARDED_BYTES_MAX (256 * MIB)

struct server {
    struct MHD_Daemon *daemon;
    struct certificates *certificates;
    struct server_handlers handlers;
    atomic_uint requests;
};

static const char *const standing_headers[][2] = {
    {"Content-Security-Policy", "default-src 'self'; img-src 'self' data:; object-src 'none'; "
                                "base-uri 'none'; form-action 'self'; frame-ancestors 'none'"},
    {"X-Content-Type-Options", "nosniff"},
    {"Referrer-Policy", "same-origin"},
    {"Cache-Control", "no-store"},
};

/* ---- Answers ---- */

static bool produce_piece(struct response *response) {
    response->body.size = response->sent_bytes = 0;
    enum stream_state state = STREAM_MORE;
    while (state == STREAM_MORE && response->body.size < 64 * KIB)
        state = response->produce(response->producer_context, &response->body);
    if (state != STREAM_MORE) response->produce = NULL;
    return state != STREAM_FAILED;
}

static ssize_t on_read(void *context, uint64_t position, char *to, size_t size_max) {
    (void)position;
    struct response *response = context;
    if (response->sent_bytes == response->body.size && response->produce != NULL &&
        !produce_piece(response))
        return MHD_CONTENT_READER_END_WITH_ERROR;
    size_t size = min_u64(size_max, response->body.size - response->sent_bytes);
    if (size == 0) return MHD_CONTENT_READER_END_OF_STREAM;
    memcpy(to, response->body.data + response->sent_bytes, size);
    response->sent_bytes += size;
    return (ssize_t)size;
}

static enum MHD_Result send_response(struct request *request) {
    struct response *response = &request->response;
    ASSERT(response->status != 0);
    if (response->produce != NULL && !produce_piece(response))
        respond_error(request, HTTP_UNAVAILABLE, "unavailable", "the answer could not be read");
    if (response->json != NULL) json_write(&response->body, response->json);
    struct MHD_Response *sent =
        response->produce != NULL
            ? MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, 64 * KIB, on_read, response, NULL)
            : MHD_create_response_from_buffer(response->body.size, response->body.data,
                                              MHD_RESPMEM_PERSISTENT);
    if (sent == NULL) return MHD_NO;
    if (response->content_type != NULL)
        MHD_add_response_header(sent, "Content-Type", response->content_type);
    for (size_t i = 0; i < COUNT_OF(standing_headers); i++)
        MHD_add_response_header(sent, standing_headers[i][0], standing_headers[i][1]);
    for (size_t i = 0; i < response->header_count; i++)
        MHD_add_response_header(sent, response->headers[i].name, response->headers[i].value);
    enum MHD_Result result = MHD_queue_response(request->connection, response->status, sent);
    MHD_destroy_response(sent);
    return result;
}

/* ---- Requests ---- */

static void refuse_if_larger(struct request *request, uint64_t body_bytes) {
    if (request->response.status != 0 || body_bytes <= request->body_bytes_max) return;
    buffer_deinit(&request->body);
    respond_error(request, HTTP_TOO_LARGE, "payload_too_large",
                  request_printf(request, "this request's body may have at most %zu bytes",
                                 request->body_bytes_max));
}

/* A refused body is read and thrown away, as a client that is still writing would otherwise see a
 * reset in place of the reason. Only one that asked first, or sends far too much, is cut short. */
static enum MHD_Result on_headers(struct server *server, struct request *request) {
    server->handlers.admit(server->handlers.context, request);
    const char *length = request_header(request, "Content-Length");
    uint64_t body_bytes = 0;
    if (length != NULL && parse_number(bytes_of_text(length), &body_bytes))
        refuse_if_larger(request, body_bytes);
    bool is_cut_short = request_header(request, "Expect") || body_bytes > DISCARDED_BYTES_MAX;
    return request->response.status != 0 && is_cut_short ? send_response(request) : MHD_YES;
}

static enum MHD_Result on_body(struct request *request, struct bytes piece) {
    request->body_bytes += piece.size;
    refuse_if_larger(request, request->body_bytes);
    if (request->response.status == 0) buffer_add(&request->body, piece);
    return request->body_bytes <= DISCARDED_BYTES_MAX ? MHD_YES : MHD_NO;
}

static enum MHD_Result on_request(void *context, struct MHD_Connection *connection,
                                  const char *path, const char *method, const char *version,
                                  const char *piece, size_t *piece_size, void **slot) {
    (void)version;
    struct server *server = context;
    struct request *request = *slot;
    if (request == NULL) {
        server->requests++;
        *slot = request_create(connection, method, path);
        return on_headers(server, *slot);
    }
    size_t size = *piece_size;
    *piece_size = 0;
    if (size > 0) return on_body(request, (struct bytes){(const uint8_t *)piece, size});
    if (request->response.status == 0) server->handlers.handle(server->handlers.context, request);
    return send_response(request);
}

static void on_completed(void *context, struct MHD_Connection *connection, void **slot,
                         enum MHD_RequestTerminationCode code) {
    (void)connection, (void)code;
    struct server *server = context;
    if (*slot == NULL) return;
    request_destroy(*slot);
    *slot = NULL;
    server->requests--;
}

static size_t leave_encoded(void *context, struct MHD_Connection *connection, char *text) {
    (void)context, (void)connection;
    return strlen(text);
}

/* ---- TLS ---- */

static void on_connection(void *context, struct MHD_Connection *connection, void **slot,
                          enum MHD_ConnectionNotificationCode code) {
    struct server *server = context;
    if (code == MHD_CONNECTION_NOTIFY_CLOSED)
        key_set_release(*slot);
    else if (server->certificates != NULL)
        *slot = certificates_lend(
            server->certificates,
            MHD_get_connection_info(connection, MHD_CONNECTION_INFO_GNUTLS_SESSION)->tls_session);
}

/* libmicrohttpd starts only with keys that can never change, or with a callback such as this one.
 * It is not reached, as on_connection gives each session other credentials. */
static int offer_no_certificate(gnutls_session_t session, const gnutls_datum_t *authorities,
                                int authority_count, const gnutls_pk_algorithm_t *algorithms,
                                int algorithm_count, gnutls_pcert_st **chain, unsigned *length,
                                gnutls_privkey_t *key) {
    (void)session, (void)authorities, (void)authority_count, (void)algorithms;
    (void)algorithm_count, (void)chain, (void)key;
    *length = 0;
    return -1;
}

/* ---- Listening ---- */

static struct addrinfo *resolve(const char *address, struct problem *problem) {
    const char *colon = strrchr(address, ':');
    size_t brackets = address[0] == '[';
    struct addrinfo *found = NULL;
    int status = EAI_SERVICE;
    if (colon != NULL && (size_t)(colon - address) >= 2 * brackets) {
        struct bytes host = bytes_copy((struct bytes){(const uint8_t *)address + brackets,
                                                      (size_t)(colon - address) - 2 * brackets});
        struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
        status = getaddrinfo((const char *)host.data, colon + 1, &hints, &found);
        bytes_free(host);
    }
    if (status != 0) problem_set(problem, "cannot listen on %s: %s", address, gai_strerror(status));
    return found;
}

/* Binds the socket here, since libmicrohttpd would not say why it failed. */
static int listen_on(const char *address, struct problem *problem) {
    struct addrinfo *found = resolve(address, problem);
    if (found == NULL) return -1;
    const struct addrinfo *chosen = found;
    for (const struct addrinfo *each = found; each != NULL; each = each->ai_next)
        if (each->ai_family == AF_INET && chosen->ai_family != AF_INET) chosen = each;
    int listener = socket(chosen->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), on = 1;
    if (listener < 0 || setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
        bind(listener, chosen->ai_addr, chosen->ai_addrlen) != 0 ||
        listen(listener, SOMAXCONN) != 0) {
        problem_set(problem, "cannot listen for HTTP on %s: %s", address, strerror(errno));
        if (listener >= 0) close(listener);
        listener = -1;
    }
    freeaddrinfo(found);
    return listener;
}

struct server *server_create(const char *address, struct certificates *certificates,
                             struct server_handlers handlers, struct problem *problem) {
    int listener = listen_on(address, problem);
    if (listener < 0) return NULL;
    struct server *server = NEW(struct server);
    server->certificates = certificates;
    server->handlers = handlers;
    struct MHD_OptionItem options[] = {
        {MHD_OPTION_LISTEN_SOCKET, listener, NULL},
        {MHD_OPTION_CONNECTION_LIMIT, CONNECTIONS_MAX, NULL},
        {MHD_OPTION_PER_IP_CONNECTION_LIMIT, CONNECTIONS_PER_HOST_MAX, NULL},
        {MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS, NULL},
        {MHD_OPTION_NOTIFY_COMPLETED, (intptr_t)on_completed, server},
        {MHD_OPTION_NOTIFY_CONNECTION, (intptr_t)on_connection, server},
        {MHD_OPTION_UNESCAPE_CALLBACK, (intptr_t)leave_encoded, NULL},
        {certificates != NULL ? MHD_OPTION_HTTPS_CERT_CALLBACK : MHD_OPTION_END, 0,
         (void *)offer_no_certificate},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2"},
        {MHD_OPTION_END, 0, NULL},
    };
    unsigned flags = MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_THREAD_PER_CONNECTION | MHD_USE_ITC |
                     (certificates != NULL ? MHD_USE_TLS : 0);
    server->daemon = MHD_start_daemon(flags, 0, NULL, NULL, on_request, server, MHD_OPTION_ARRAY,
                                      options, MHD_OPTION_END);
    if (server->daemon != NULL) return server;
    problem_set(problem, "cannot start the HTTP server on %s", address);
    free(server);
    return NULL;
}

void server_destroy(struct server *server) {
    if (server == NULL) return;
    for (int waited_ms = 0; server->requests > 0 && waited_ms < GOODBYE_MS; waited_ms++)
        usleep(1000);
    MHD_stop_daemon(server->daemon);
    free(server);
}
