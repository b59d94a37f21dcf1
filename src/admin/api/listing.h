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

    /* Shortcuts, which may be NULL: the value of a field without rendering the item, and the number
     * of items in a vhost without walking them. */
    bool (*number)(const struct listing *listing, const struct item *item, const char *field,
                   double *number);
    uint64_t (*count)(const struct totals_view *totals);

    /* What narrows it down, as its functions see fit. */
    Pb__Change__WhatCase kind;
    enum binding_end end;
    uint64_t owner_id;
    bool is_for_export, is_detailed, has_no_stats;
};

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
