/* What the kinds of router share: buckets of routes, found by a key whose meaning is the kind's. */
#pragma once

#include "warren/containers.h"
#include "warren/routing.h"

struct posting {
    struct route *route;
    struct bucket *bucket;
    struct posting *prev, *next;
};

/* It lasts while it has postings or children. */
struct bucket {
    struct posting *postings;
    size_t posting_count;
    uint64_t collected_round;

    /* In a topic router, buckets are the nodes of a trie of words. */
    struct bucket *parent, *any_word, *any_words;
    size_t child_count;
    bool is_any_words;
    uint64_t mark;

    UT_hash_handle hh;
    uint8_t key[];
};

struct bucket_list {
    struct bucket **buckets;
    size_t count, capacity;
};

struct hash_share {
    uint64_t end; /* The sum of the weights up to and including this route's. */
    struct route *route;
};

struct router {
    enum router_kind kind;
    struct bucket *buckets;
    uint64_t mark; /* Raised to forget at once which buckets and routes were visited. */
    struct bucket_list active, following;
    struct amqp_sorted_table headers; /* Of the message being matched. */
    struct hash_share *shares;        /* NULL when they must be worked out again. */
};

struct bucket *bucket_find(const struct router *router, struct bytes key);
struct bucket *bucket_ensure(struct router *router, struct bytes key);
void bucket_collect(struct bucket *bucket, struct route_list *matches); /* Accepts NULL. */
void route_post(struct route *route, struct bucket *const *buckets, size_t count);
void route_list_add(struct route_list *list, struct route *route);

void topic_router_add(struct router *router, struct route *route);
void topic_router_match(struct router *router, struct bytes key, struct route_list *matches);

bool headers_router_accepts(struct bytes arguments, struct problem *problem);
void headers_router_add(struct router *router, struct route *route);
void headers_router_match(struct router *router, struct bytes headers, struct route_list *matches);

uint64_t hash_router_weight(struct bytes key); /* 0 if the key is not a weight. */
void hash_router_match(struct router *router, struct bytes key, struct route_list *matches);
