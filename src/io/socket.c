#include "socket.h"

#include <errno.h>
#include <stdio.h>

#define KEEPALIVE_AFTER_S 60

bool address_split(const char *address, struct host_port *parts) {
    const char *colon = strrchr(address, ':');
    if (colon == NULL) return false;
    const char *host = address, *port = colon + 1;
    size_t host_size = (size_t)(colon - address), port_size = strlen(port);
    if (host_size >= 2 && host[0] == '[' && colon[-1] == ']') {
        host++;
        host_size -= 2;
    } else if (memchr(host, ':', host_size) != NULL) {
        return false;
    }
    if (host_size == 0 || host_size >= sizeof parts->host || port_size == 0 ||
        port_size >= sizeof parts->port || strspn(port, "0123456789") != port_size)
        return false;
    (void)snprintf(parts->host, sizeof parts->host, "%.*s", (int)host_size, host);
    (void)snprintf(parts->port, sizeof parts->port, "%s", port);
    return strtoul(port, NULL, 10) <= UINT16_MAX;
}

bool address_describe(const union socket_address *address, char *host, uint16_t *port) {
    const struct in6_addr *v6 = &address->v6.sin6_addr;
    bool is_v6 = address->any.sa_family == AF_INET6;
    *port = ntohs(is_v6 ? address->v6.sin6_port : address->v4.sin_port);
    if (is_v6 && !IN6_IS_ADDR_V4MAPPED(v6)) {
        inet_ntop(AF_INET6, v6, host, INET6_ADDRSTRLEN);
        return IN6_IS_ADDR_LOOPBACK(v6);
    }
    const uint8_t *v4 = is_v6 ? v6->s6_addr + 12 : (const uint8_t *)&address->v4.sin_addr;
    inet_ntop(AF_INET, v4, host, INET6_ADDRSTRLEN);
    return v4[0] == 127;
}

static bool is_loopback(const struct addrinfo *address) {
    union socket_address copy = {0};
    char host[INET6_ADDRSTRLEN];
    uint16_t port;
    memcpy(&copy, address->ai_addr, min_u64(address->ai_addrlen, sizeof copy));
    return address_describe(&copy, host, &port);
}

/* Accepted sockets inherit these options from their listener. */
int socket_create(const struct addrinfo *address) {
    int descriptor = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (descriptor < 0) return -errno;
    setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    /* Lets a server start at once on a port that closed connections, even dialled ones, still hold.
     */
    setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    /* Finds a vanished client that turned heartbeats off. */
    setsockopt(descriptor, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    setsockopt(descriptor, IPPROTO_TCP, TCP_KEEPIDLE, &(int){KEEPALIVE_AFTER_S}, sizeof(int));
    /* Loopback has no congestion, yet a default such as BBR would pace each write with timers. */
    if (is_loopback(address))
        setsockopt(descriptor, IPPROTO_TCP, TCP_CONGESTION, "reno", strlen("reno"));
    return descriptor;
}
