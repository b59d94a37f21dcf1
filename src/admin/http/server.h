/* One listening address, on libmicrohttpd. Each connection has a thread, so a handler may block. */
#pragma once

#include "http/certificates.h"
#include "http/request.h"

struct server_handlers {
    /* The headers are in. It answers, and the body is thrown away, or sets body_bytes_max. */
    void (*admit)(void *context, struct request *request);
    /* The body is in too. It must answer. */
    void (*handle)(void *context, struct request *request);
    void *context;
};

/* Speaks HTTPS if it is given certificates, which must outlive it. */
struct server *server_create(const char *address, struct certificates *certificates,
                             struct server_handlers handlers, struct problem *problem);
/* Gives answers a moment to go out, then closes the connections and joins their threads. Accepts
 * NULL. */
void server_destroy(struct server *server);
