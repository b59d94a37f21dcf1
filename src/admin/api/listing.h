/* Lists of any length, read on the loop in slices of a millisecond. The keys are gathered first;
 * they are filtered, sorted and paged off the loop; and only then are the chosen items rendered. An
 * item that has gone by then is left out. */
#pragma once

#include "api/call.h"

struct item_key {
    struct bytes vhost, name, detail;
    uint64_t id;
};

/* Borrowed from the broker. */
struct item {
    struct item_key key;
    struct bytes label; /* What a filter or a sort by name looks at. */
    bool is_hidden;     /* It only marks how far the walk has come. */
    union {
        const Pb__Change *definition;
        struct queue_view queue;
        struct exchange_view exchange;
        struct binding_view binding;
        struct connection_view connection;
        struct channel_view channel;
        struct consumer_view consumer;
    };
};

struct sort_order {
    const char *path;  /* Such as "message_stats.publish". */
    const void *field; /* The listing's own, to look the path up only once. NULL at first. */
};

struct sort_value {
    double number;
    struct bytes text;
};

/* Its functions run on the loop. */
struct listing {
    struct call *call;
    /* It is walked once for the call's vhost or, with none, for each that the user may see. */
    bool is_per_vhost;
    /* The item after a key, or the first with NULL. */
    bool (*next)(const struct listing *listing, struct bytes vhost, const struct item_key *after,
                 struct item *item);
    bool (*find)(const struct listing *listing, const struct item_key *key, struct item *item);
    json_t *(*render)(const struct listing *listing, const struct item *item); /* NULL skips it. */

    /* Shortcuts, which may be NULL: what an item sorts by, without rendering all of it, and the
     * number of items in a vhost without walking them. */
    void (*read_sort_value)(const struct listing *listing, const struct item *item,
                            struct sort_order *order, struct sort_value *value);
    uint64_t (*count)(const struct totals_view *totals);

    /* What narrows it down, as its functions see fit. */
    Pb__Change__WhatCase kind;
    enum binding_end end;
    uint64_t owner_id;
    bool is_for_export, is_detailed, has_no_stats;
};

/* The value at a path in the JSON, which it takes. An empty path is the JSON itself. On the loop.
 */
struct sort_value sort_value_at(const struct listing *listing, json_t *json, const char *path);

/* All of these are for the request's thread. */

/* Answers with the list, as the query's page, name, sort and columns parameters ask. */
void listing_respond(struct listing listing);
/* One item in detail, which lasts as long as the request, or NULL. `id` may be NULL. */
json_t *listing_render(struct listing listing, struct item_key key, uint64_t *id);
void respond_item(struct call *call, json_t *item); /* As the columns parameter asks, or 404. */

struct rows *listing_gather(struct listing listing); /* Lasts as long as the request. */
json_t *rows_next(struct rows *rows); /* A new array of the next few items, or NULL at the end. */
bool listing_has(struct listing listing, struct item_key key);
json_t *listing_to_array(struct listing listing);

/* Hands every item to `visit`, on the loop. */
void listing_visit(struct listing listing, void (*visit)(void *context, const struct item *item),
                   void *context);

struct listing queue_listing(struct call *call);
struct listing exchange_listing(struct call *call);
struct listing vhost_limit_listing(struct call *call);
struct listing binding_listing(struct call *call);
struct listing consumer_listing(struct call *call, uint64_t owner_id);
struct listing definition_listing(struct call *call, Pb__Change__WhatCase kind);
