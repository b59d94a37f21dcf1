/* Listening, and what happens when descriptors run short. */
#include "socket.h"
#include "tls.h"

#include "warren/log.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#define SOCKETS_MAX 4 /* A name may stand for several addresses. */
#define BACKLOG 65535 /* The kernel lowers it to net.core.somaxconn. */
#define ACCEPTS_PER_TURN 32
#define RESERVED_FILES_MAX 512
#define REST_MS 100
#define WARNING_PERIOD_MS 10000

struct listening_socket {
    struct io_listener *listener;
    struct watch *watch;
};

struct io_listener {
    struct io *io;
    struct io_tls *tls;
    void (*on_accept)(void *context, struct io_stream *stream);
    void *context;
    struct listening_socket sockets[SOCKETS_MAX];
    size_t socket_count;
    struct io_timer *rest;
    uint64_t next_warning_ms;
    bool is_accepting, is_closed;
};

static void watch_all(struct io_listener *listener, int events) {
    for (size_t i = 0; i < listener->socket_count; i++)
        watch_for(listener->sockets[i].watch, events);
}

static void on_rested(void *context) {
    watch_all(context, UV_READABLE);
}

static void warn(struct io_listener *listener, int error) {
    if (log_is_due(&listener->next_warning_ms, io_now_ms(listener->io), WARNING_PERIOD_MS))
        log_warning("cannot take more connections: %s (the limit of open files is %" PRIu64 ")",
                    strerror(error), listener->io->files_max);
}

/* The kernel hands out the lowest free number. So refusing the highest ones keeps them for the
 * log's files, and half of them for peers, however many clients come. */
static bool is_reserved(const struct io_listener *listener, int descriptor) {
    uint64_t reserved = min_u64(listener->io->files_max / 4, RESERVED_FILES_MAX);
    if (tls_is_shared(listener->tls)) reserved /= 2;
    return (uint64_t)descriptor >= listener->io->files_max - reserved;
}

static bool accept_one(struct io_listener *listener, int listening) {
    union socket_address peer;
    int descriptor =
        accept4(listening, &peer.any, &(socklen_t){sizeof peer}, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (descriptor < 0) {
        if (errno != EMFILE && errno != ENFILE && errno != ENOBUFS && errno != ENOMEM) return false;
        warn(listener, errno);
        watch_all(listener, 0); /* The socket stays readable, so the loop would spin. */
        io_timer_start(listener->rest, REST_MS);
        return false;
    }
    if (is_reserved(listener, descriptor)) {
        warn(listener, EMFILE);
        close(descriptor);
    } else {
        listener->on_accept(listener->context,
                            stream_accept(listener->io, descriptor, &peer, listener->tls));
    }
    return true;
}

static void on_readable(void *context, int events) {
    (void)events;
    const struct listening_socket *socket = context;
    struct io_listener *listener = socket->listener;
    listener->is_accepting = true;
    for (int i = 0; i < ACCEPTS_PER_TURN && !listener->is_closed; i++)
        if (!accept_one(listener, socket->watch->descriptor)) break;
    listener->is_accepting = false;
    if (listener->is_closed) free(listener);
}

static int listen_on(struct io_listener *listener, const struct addrinfo *address) {
    int descriptor = socket_create(address);
    if (descriptor < 0) return descriptor;
    if (bind(descriptor, address->ai_addr, address->ai_addrlen) < 0 ||
        listen(descriptor, BACKLOG) < 0) {
        int status = -errno;
        close(descriptor);
        return status;
    }
    struct listening_socket *socket = &listener->sockets[listener->socket_count++];
    socket->listener = listener;
    socket->watch = watch_create(listener->io, descriptor, on_readable, socket);
    return 0;
}

static bool is_repeat(const struct addrinfo *first, const struct addrinfo *address) {
    for (; first != address; first = first->ai_next)
        if (first->ai_addrlen == address->ai_addrlen &&
            memcmp(first->ai_addr, address->ai_addr, address->ai_addrlen) == 0)
            return true;
    return false;
}

/* An address that this machine lacks is skipped, as "localhost" names ::1 even without IPv6. */
static int listen_on_all(struct io_listener *listener, const struct addrinfo *addresses) {
    for (const struct addrinfo *next = addresses;
         next != NULL && listener->socket_count < SOCKETS_MAX; next = next->ai_next) {
        int status = is_repeat(addresses, next) ? 0 : listen_on(listener, next);
        if (status < 0 && status != -EADDRNOTAVAIL && status != -EAFNOSUPPORT) return status;
    }
    return listener->socket_count > 0 ? 0 : -EADDRNOTAVAIL;
}

static const char *explain(int status) {
    switch (status) {
    case -EADDRINUSE: return "the address is already in use";
    case -EADDRNOTAVAIL: return "that is not an address of this machine";
    case -EACCES: return "permission denied (a port below 1024 needs a privilege)";
    default: return strerror(-status);
    }
}

/* NULL, or why it cannot listen. */
static const char *start_listening(struct io_listener *listener, const char *address) {
    struct host_port parts;
    if (!address_split(address, &parts))
        return "expected HOST:PORT, such as 127.0.0.1:5672 or [::1]:5672";
    struct addrinfo *addresses;
    int error = getaddrinfo(parts.host, parts.port, &(struct addrinfo){.ai_socktype = SOCK_STREAM},
                            &addresses);
    if (error != 0) return gai_strerror(error);
    int status = listen_on_all(listener, addresses);
    freeaddrinfo(addresses);
    return status < 0 ? explain(status) : NULL;
}

struct io_listener *io_listen(struct io *io, const char *address, struct io_tls *tls,
                              void (*on_accept)(void *context, struct io_stream *stream),
                              void *context, struct problem *problem) {
    struct io_listener *listener = NEW(struct io_listener);
    *listener = (struct io_listener){io, tls, on_accept, context};
    listener->rest = io_timer_create(io, on_rested, listener);
    const char *failure = start_listening(listener, address);
    if (failure != NULL) {
        problem_set(problem, "cannot listen on %s: %s", address, failure);
        io_listener_close(listener);
        return NULL;
    }
    watch_all(listener, UV_READABLE);
    return listener;
}

void io_listener_close(struct io_listener *listener) {
    if (listener == NULL) return;
    for (size_t i = 0; i < listener->socket_count; i++) watch_destroy(listener->sockets[i].watch);
    io_timer_destroy(listener->rest);
    listener->is_closed = true;
    if (!listener->is_accepting) free(listener);
}

uint16_t io_listener_port(const struct io_listener *listener) {
    union socket_address address = {0};
    getsockname(listener->sockets[0].watch->descriptor, &address.any, &(socklen_t){sizeof address});
    char host[INET6_ADDRSTRLEN];
    uint16_t port;
    address_describe(&address, host, &port);
    return port;
}
