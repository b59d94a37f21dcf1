/* The bindings of one exchange, indexed for matching. It knows nothing of where they lead. The
 * order of matches depends only on the routes that are present, never on those that once were. */
#pragma once

#include "warren/amqp_table.h"

enum router_kind { ROUTER_DIRECT, ROUTER_FANOUT, ROUTER_TOPIC, ROUTER_HEADERS, ROUTER_HASH };

#define ROUTE_KEY_BYTES_MAX 255
#define ROUTE_CONDITIONS_MAX 256 /* Arguments of a headers binding. */
#define ROUTE_WEIGHT_MAX 1000000

/* Embed it in a binding and set the first three fields, which must last while it is added. */
struct route {
    uint64_t id; /* Routes are added in rising order of it. */
    struct bytes key, arguments;

    struct posting *postings;
    size_t posting_count;
    uint64_t mark;
};

struct route_list {
    struct route **routes;
    size_t count, capacity;
    /* Unless it is 0, matches with the same round may leave out the routes found by earlier ones.
     * So a message with many keys costs their sum with the routes, not their product. */
    uint64_t round;
};

/* Whether a router of that kind takes such a route. Safe on any bytes. */
bool router_accepts(enum router_kind kind, struct bytes key, struct bytes arguments,
                    struct problem *problem);

struct router *router_create(enum router_kind kind);
void router_destroy(struct router *router);                  /* Once it is empty. */
void router_add(struct router *router, struct route *route); /* One that it accepts. */
void router_remove(struct router *router, struct route *route);

/* Appends each matching route once. Safe on any bytes. */
void router_match(struct router *router, struct bytes key, struct bytes headers,
                  struct route_list *matches);
