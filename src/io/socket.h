/* Addresses, and how a connected socket comes about. */
#pragma once

#include "loop.h"

struct host_port {
    char host[256], port[6];
};

union socket_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

bool address_split(const char *address, struct host_port *parts);
/* Returns whether it is a loopback address. `host` has room for INET6_ADDRSTRLEN. */
bool address_describe(const union socket_address *address, char *host, uint16_t *port);

int socket_create(const struct addrinfo *address); /* A descriptor, or a negative errno. */

/* Resolves the address and tries each result in turn. `on_dialled` gets the socket, or NULL and why
 * not, and comes from the loop. By then the dial is gone. */
typedef void dial_on_done(void *context, struct watch *socket, int status);
struct dial *dial_start(struct io *io, const char *address, dial_on_done *on_dialled,
                        void *context);
void dial_cancel(struct dial *dial); /* Accepts NULL. */

struct io_stream *stream_accept(struct io *io, int descriptor, const union socket_address *peer,
                                struct io_tls *tls);
