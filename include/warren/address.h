/* Addresses as users write them and as sockets have them. Part of the real io. Any thread. */
#pragma once

#include <netdb.h>
#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>

struct host_port {
    char host[256], port[6];
};

union socket_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

/* False unless it is HOST:PORT, with an IPv6 host in brackets, which are taken off. */
bool address_split(const char *address, struct host_port *parts);
/* Returns whether it is a loopback address. `host` has room for INET6_ADDRSTRLEN. */
bool address_describe(const union socket_address *address, char *host, uint16_t *port);

int socket_create(const struct addrinfo *address); /* A descriptor, or a negative errno. */
