/* Where a broker is and how to log in, from an amqp:// or amqps:// URL. */
#pragma once

#include "warren/buffer.h"

struct endpoint {
    char address[280];   /* HOST:PORT, which unlike the URL is safe to show. */
    struct buffer login; /* The response to the PLAIN mechanism. */
    struct buffer vhost;
    bool is_tls;
};

struct endpoints {
    struct endpoint *items;
    size_t count, capacity;
};

bool endpoints_add(struct endpoints *endpoints, const char *url, struct problem *problem);
void endpoints_deinit(struct endpoints *endpoints);
