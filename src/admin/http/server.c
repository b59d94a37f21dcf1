#include "http/server.h"

#include "http/json.h"
#include "http/links.h"
#include "warren/address.h"

#include <errno.h>
#include <fcntl.h>
#include <gnutls/abstract.h>
#include <microhttpd.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <unistd.h>

#define CONNECTIONS_MAX 1024
#define CONNECTIONS_PER_HOST_MAX 512
#define CONNECTIONS_COMFORTABLE 384 /* Well below both limits, as closing one takes a moment. */
#define RESERVED_FILES_MAX 384
#define IDLE_SECONDS 60
#define GOODBYE_MS 200
#define DISCARDED_BYTES_MAX (256 * MIB)
#define HELD_BYTES_MAX (192 * MIB)

struct server {
    struct MHD_Daemon *daemon;
    struct certificates *certificates;
    struct server_handlers handlers;
    struct links *links;
    int listener;
    atomic_uint requests;
    atomic_size_t held_bytes; /* Of the bodies of all those requests. */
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

static void set_busy(struct server *server, const struct request *request, bool is_busy) {
    struct link *link =
        MHD_get_connection_info(request->connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)
            ->socket_context;
    links_set_busy(server->links, link, is_busy);
}

static void refuse_if_larger(struct request *request, uint64_t body_bytes) {
    if (request->response.status != 0 || body_bytes <= request->body_bytes_max) return;
    respond_error(request, HTTP_TOO_LARGE, "payload_too_large",
                  request_printf(request, "this request's body may have at most %zu bytes",
                                 request->body_bytes_max));
}

/* A refused body is read and thrown away, as a client that is still writing would otherwise see a
 * reset in place of the reason. Only one that asked first, or sends far too much, is cut short. */
static enum MHD_Result on_headers(struct server *server, struct request *request) {
    set_busy(server, request, true);
    server->handlers.admit(server->handlers.context, request);
    set_busy(server, request, request->is_logged_in && request->response.status == 0);
    const char *length = request_header(request, "Content-Length");
    uint64_t body_bytes = 0;
    if (length != NULL && parse_number(bytes_of_text(length), &body_bytes))
        refuse_if_larger(request, body_bytes);
    bool is_cut_short = request_header(request, "Expect") || body_bytes > DISCARDED_BYTES_MAX;
    return request->response.status != 0 && is_cut_short ? send_response(request) : MHD_YES;
}

static void release_body(struct server *server, struct request *request) {
    buffer_deinit(&request->body);
    server->held_bytes -= request->held_bytes;
    request->held_bytes = 0;
}

static void hold_piece(struct server *server, struct request *request, struct bytes piece) {
    buffer_add(&request->body, piece);
    request->held_bytes += piece.size;
    size_t held_bytes = atomic_fetch_add(&server->held_bytes, piece.size) + piece.size;
    if (held_bytes > HELD_BYTES_MAX && request->held_bytes > SMALL_BODY_BYTES_MAX)
        respond_error(request, HTTP_UNAVAILABLE, "unavailable",
                      "too many large requests are under way; try again shortly");
}

static enum MHD_Result on_body(struct server *server, struct request *request, struct bytes piece) {
    request->body_bytes += piece.size;
    refuse_if_larger(request, request->body_bytes);
    if (request->response.status == 0) hold_piece(server, request, piece);
    if (request->response.status != 0) release_body(server, request);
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
    if (size > 0) return on_body(server, request, (struct bytes){(const uint8_t *)piece, size});
    if (request->response.status == 0) server->handlers.handle(server->handlers.context, request);
    return send_response(request);
}

static void on_completed(void *context, struct MHD_Connection *connection, void **slot,
                         enum MHD_RequestTerminationCode code) {
    (void)connection, (void)code;
    struct server *server = context;
    if (*slot == NULL) return;
    set_busy(server, *slot, false);
    release_body(server, *slot);
    request_destroy(*slot);
    *slot = NULL;
    server->requests--;
}

static size_t leave_encoded(void *context, struct MHD_Connection *connection, char *text) {
    (void)context, (void)connection;
    return strlen(text);
}

/* ---- Connections ---- */

/* The kernel hands out the lowest free descriptor, and the highest are kept for the log's files and
 * for peers. AMQP's listener stops a little earlier, so the API outlasts a flood of clients. */
static enum MHD_Result on_accept(void *context, const struct sockaddr *peer, socklen_t size) {
    (void)peer, (void)size;
    struct server *server = context;
    struct rlimit files = {0};
    (void)getrlimit(RLIMIT_NOFILE, &files);
    uint64_t reserved = min_u64(files.rlim_cur / 16 * 3, RESERVED_FILES_MAX);
    int lowest_free = fcntl(server->listener, F_DUPFD_CLOEXEC, 0);
    if (lowest_free >= 0) close(lowest_free);
    if (lowest_free >= 0 && (uint64_t)lowest_free < files.rlim_cur - reserved) return MHD_YES;
    links_close_idlest(server->links);
    return MHD_NO;
}

static void on_connection(void *context, struct MHD_Connection *connection, void **slot,
                          enum MHD_ConnectionNotificationCode code) {
    struct server *server = context;
    struct link *link = *slot;
    if (code == MHD_CONNECTION_NOTIFY_CLOSED) {
        key_set_release(link->keys);
        links_remove(server->links, link);
        return;
    }
    *slot = link = links_add(
        server->links,
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd);
    if (server->certificates != NULL)
        link->keys = certificates_lend(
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
    struct host_port parts;
    struct addrinfo *found = NULL, hints = {.ai_socktype = SOCK_STREAM};
    int status = address_split(address, &parts)
                     ? getaddrinfo(parts.host, parts.port, &hints, &found)
                     : EAI_NONAME;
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
    int listener = socket_create(chosen);
    if (listener < 0 || bind(listener, chosen->ai_addr, chosen->ai_addrlen) != 0 ||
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
    server->listener = listener;
    server->links = links_create(CONNECTIONS_COMFORTABLE);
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
    server->daemon = MHD_start_daemon(flags, 0, on_accept, server, on_request, server,
                                      MHD_OPTION_ARRAY, options, MHD_OPTION_END);
    if (server->daemon != NULL) return server;
    problem_set(problem, "cannot start the HTTP server on %s", address);
    links_destroy(server->links);
    free(server);
    return NULL;
}

void server_destroy(struct server *server) {
    if (server == NULL) return;
    for (int waited_ms = 0; server->requests > 0 && waited_ms < GOODBYE_MS; waited_ms++)
        usleep(1000);
    MHD_stop_daemon(server->daemon);
    links_destroy(server->links);
    free(server);
}
