/* Connecting to "HOST:PORT" without blocking the loop. */
#include "socket.h"

#include <errno.h>
#include <unistd.h>

struct dial {
    struct io *io;
    dial_on_done *on_dialled; /* NULL once cancelled. */
    void *context;
    uv_getaddrinfo_t lookup;
    bool is_looking_up;
    struct addrinfo *addresses, *untried;
    struct watch *socket;
    int status; /* Of the last attempt. */
    struct io_task next_attempt;
};

void dial_cancel(struct dial *dial) {
    if (dial == NULL) return;
    dial->on_dialled = NULL;
    if (dial->is_looking_up) {
        uv_cancel((uv_req_t *)&dial->lookup); /* on_looked_up comes either way. */
        return;
    }
    io_task_cancel(dial->io, &dial->next_attempt);
    watch_destroy(dial->socket);
    uv_freeaddrinfo(dial->addresses);
    free(dial);
}

static void finish(struct dial *dial) {
    struct dial finished = *dial;
    dial->socket = NULL;
    dial_cancel(dial);
    finished.on_dialled(finished.context, finished.socket, finished.status);
}

static void on_writable(void *context, int events) {
    (void)events;
    struct dial *dial = context;
    int error = 0;
    getsockopt(dial->socket->descriptor, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
    dial->status = -error;
    if (error == 0) {
        finish(dial);
        return;
    }
    watch_destroy(dial->socket);
    dial->socket = NULL;
    io_task_schedule(dial->io, &dial->next_attempt);
}

static int start_connecting(const struct addrinfo *address) {
    int descriptor = socket_create(address);
    if (descriptor < 0) return descriptor;
    if (connect(descriptor, address->ai_addr, address->ai_addrlen) == 0 || errno == EINPROGRESS)
        return descriptor;
    int status = -errno;
    close(descriptor);
    return status;
}

static void attempt(void *context) {
    struct dial *dial = context;
    while (dial->untried != NULL) {
        int descriptor = start_connecting(dial->untried);
        dial->untried = dial->untried->ai_next;
        if (descriptor >= 0) {
            dial->socket = watch_create(dial->io, descriptor, on_writable, dial);
            watch_for(dial->socket, UV_WRITABLE);
            return;
        }
        if (dial->status != -ECONNREFUSED) dial->status = descriptor; /* That one says more. */
    }
    finish(dial);
}

static void on_looked_up(uv_getaddrinfo_t *lookup, int status, struct addrinfo *addresses) {
    (void)status;
    struct dial *dial = lookup->data;
    dial->is_looking_up = false;
    dial->addresses = dial->untried = addresses;
    if (dial->on_dialled == NULL)
        dial_cancel(dial);
    else
        attempt(dial);
}

struct dial *dial_start(struct io *io, const char *address, dial_on_done *on_dialled,
                        void *context) {
    struct dial *dial = NEW(struct dial);
    *dial = (struct dial){io,
                          on_dialled,
                          context,
                          .lookup.data = dial,
                          .status = -EINVAL,
                          .next_attempt = {attempt, dial}};
    struct host_port parts;
    if (address_split(address, &parts)) {
        dial->status = -ENXIO;
        struct addrinfo numeric = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICHOST};
        struct addrinfo named = {.ai_socktype = SOCK_STREAM};
        if (getaddrinfo(parts.host, parts.port, &numeric, &dial->addresses) == 0)
            dial->untried = dial->addresses;
        else
            dial->is_looking_up = uv_getaddrinfo(&io->loop, &dial->lookup, on_looked_up, parts.host,
                                                 parts.port, &named) == 0;
    }
    if (!dial->is_looking_up) io_task_schedule(io, &dial->next_attempt);
    return dial;
}
