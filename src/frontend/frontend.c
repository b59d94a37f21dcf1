#include "parts.h"

#include <stdarg.h>
#include <stdio.h>

#define DEFAULT_MESSAGE_BYTES_MAX (128 * MIB)
#define DEFAULT_CONNECTIONS_MAX 100000
#define DEFAULT_CHANNEL_MAX 2047
#define DEFAULT_FRAME_MAX (128 * KIB)
#define DEFAULT_HEARTBEAT_S 60
#define DEFAULT_HANDSHAKE_TIMEOUT_MS 10000
#define DEFAULT_CONSUMER_TIMEOUT_MS (30 * 60 * 1000ULL)

#define FRAME_MAX_MOST (512 * KIB) /* So that any method fits in one command. */
#define RESERVED_FILES 1024        /* Clients may not take the descriptors that the log needs. */
#define SOCKETS_TO_REFUSE 16       /* Accepted beyond the limit, to be told of it. */
#define LOG_LINES_PER_SECOND 50

void frontend_log(struct frontend *frontend, enum log_level level, const char *format, ...) {
    if (log_is_due(&frontend->log_period_ends_ms, io_now_ms(frontend->io), 1000))
        frontend->log_lines_in_period = 0;
    if (++frontend->log_lines_in_period > LOG_LINES_PER_SECOND) {
        if (frontend->log_lines_in_period == LOG_LINES_PER_SECOND + 1)
            log_warning("too many lines about clients: leaving out the rest of this second's");
        return;
    }
    char line[1024];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    log_line(level, "%s", line);
}

static struct frontend *frontend_of(struct proposer_watcher *watcher) {
    return CONTAINER_OF(watcher, struct frontend, watcher);
}

static void on_serving(struct proposer_watcher *watcher) {
    struct connection *connection;
    DL_FOREACH (frontend_of(watcher)->connections, connection) input_reconsider(connection);
}

static void on_alarm(struct proposer_watcher *watcher, const char *reason) {
    if (reason == NULL) on_serving(watcher);
}

static void on_progress(struct proposer_watcher *watcher) {
    struct connection *connection, *next;
    DL_FOREACH_SAFE2 (frontend_of(watcher)->throttled, connection, next, throttled_next) {
        input_reconsider(connection);
    }
}

/* A client that is still logging in has nothing in the lease, and can wait for the next. */
static void on_lease_lost(struct proposer_watcher *watcher, const char *reason) {
    struct refusal refusal;
    refusal_set(&refusal, AMQP_CONNECTION_FORCED, 0, bytes_of_text(reason));
    struct connection *connection;
    DL_FOREACH (frontend_of(watcher)->connections, connection) {
        connection_end_now(connection, &refusal);
    }
}

static void on_accept(void *context, struct io_stream *stream) {
    struct frontend *frontend = context;
    if (frontend->socket_count < (size_t)frontend->options.connections_max + SOCKETS_TO_REFUSE) {
        connection_create(frontend, stream);
        return;
    }
    frontend_log(frontend, LOG_WARNING, "dropped a new socket: connection limit (%u) is reached",
                 frontend->options.connections_max);
    io_stream_abort(stream);
}

static uint64_t or_default(uint64_t value, uint64_t fallback, uint64_t most) {
    return min_u64(value != 0 ? value : fallback, most);
}

static uint64_t files_for_clients(struct io *io) {
    struct io_resources resources = {0};
    io_resources(io, ".", &resources);
    if (resources.files_max == 0) return UINT32_MAX;
    return min_u64(resources.files_max - min_u64(resources.files_max / 2, RESERVED_FILES),
                   UINT32_MAX);
}

static struct frontend_options with_defaults(struct io *io, const struct frontend_options *given) {
    return (struct frontend_options){
        .message_bytes_max =
            or_default(given->message_bytes_max, DEFAULT_MESSAGE_BYTES_MAX, UINT32_MAX),
        .connections_max = (uint32_t)or_default(given->connections_max, DEFAULT_CONNECTIONS_MAX,
                                                files_for_clients(io)),
        .channel_max = (uint32_t)or_default(given->channel_max, DEFAULT_CHANNEL_MAX, UINT16_MAX),
        .frame_max = (uint32_t)max_u64(
            or_default(given->frame_max, DEFAULT_FRAME_MAX, FRAME_MAX_MOST), AMQP_FRAME_MAX_LEAST),
        .heartbeat_s = (uint32_t)or_default(given->heartbeat_s, DEFAULT_HEARTBEAT_S, UINT16_MAX),
        .handshake_timeout_ms =
            or_default(given->handshake_timeout_ms, DEFAULT_HANDSHAKE_TIMEOUT_MS, UINT32_MAX),
        .consumer_timeout_ms =
            or_default(given->consumer_timeout_ms, DEFAULT_CONSUMER_TIMEOUT_MS, UINT64_MAX),
    };
}

struct frontend *frontend_create(struct io *io, struct cluster *cluster, struct auth *auth,
                                 const struct frontend_options *options) {
    struct frontend *frontend = NEW(struct frontend);
    frontend->io = io;
    frontend->cluster = cluster;
    frontend->proposer = cluster_proposer(cluster);
    frontend->store = cluster_store(cluster);
    frontend->auth = auth;
    frontend->options = with_defaults(io, options);
    frontend->watcher = (struct proposer_watcher){.on_serving = on_serving,
                                                  .on_lease_lost = on_lease_lost,
                                                  .on_progress = on_progress,
                                                  .on_alarm = on_alarm};
    proposer_watch(frontend->proposer, &frontend->watcher);
    return frontend;
}

bool frontend_listen(struct frontend *frontend, const char *address, struct io_tls *tls,
                     struct problem *problem) {
    ASSERT(frontend->listener_count < LISTENERS_MAX);
    struct io_listener *listener =
        io_listen(frontend->io, address, tls, on_accept, frontend, problem);
    if (listener != NULL) frontend->listeners[frontend->listener_count++] = listener;
    return listener != NULL;
}

void frontend_stop(struct frontend *frontend, const char *reason) {
    while (frontend->listener_count > 0)
        io_listener_close(frontend->listeners[--frontend->listener_count]);
    struct refusal refusal;
    refusal_set(&refusal, AMQP_CONNECTION_FORCED, 0, bytes_of_text(reason));
    struct connection *connection;
    DL_FOREACH (frontend->connections, connection) connection_end(connection, &refusal);
}

void frontend_destroy(struct frontend *frontend) {
    if (frontend == NULL) return;
    frontend_stop(frontend, "this node is stopping");
    on_lease_lost(&frontend->watcher, "this node is stopping");
    while (frontend->connections != NULL) connection_destroy(frontend->connections);
    proposer_unwatch(frontend->proposer, &frontend->watcher);
    buffer_deinit(&frontend->headers);
    buffer_deinit(&frontend->properties);
    free(frontend);
}

const struct frontend_stats *frontend_stats(const struct frontend *frontend) {
    return &frontend->stats;
}
