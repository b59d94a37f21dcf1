#include "router.h"

struct bucket *bucket_find(const struct router *router, struct bytes key) {
    struct bucket *bucket = NULL;
    const void *data = key.size > 0 ? (const void *)key.data : "";
    HASH_FIND(hh, router->buckets, data, key.size, bucket);
    return bucket;
}

struct bucket *bucket_ensure(struct router *router, struct bytes key) {
    struct bucket *bucket = bucket_find(router, key);
    if (bucket != NULL) return bucket;
    bucket = memory_alloc(sizeof *bucket + key.size);
    bytes_store(bucket->key, key);
    HASH_ADD_KEYPTR(hh, router->buckets, bucket->key, key.size, bucket);
    return bucket;
}

static void bucket_prune(struct router *router, struct bucket *bucket) {
    while (bucket != NULL && bucket->posting_count == 0 && bucket->child_count == 0) {
        struct bucket *parent = bucket->parent;
        if (parent != NULL) {
            parent->child_count--;
            if (parent->any_word == bucket) parent->any_word = NULL;
            if (parent->any_words == bucket) parent->any_words = NULL;
        }
        ASSERT(router->buckets != NULL);
        HASH_DELETE(hh, router->buckets, bucket);
        free(bucket);
        bucket = parent;
    }
}

void route_list_add(struct route_list *list, struct route *route) {
    if (list->count == list->capacity)
        list->routes =
            memory_grow(list->routes, &list->capacity, list->count + 1, sizeof(struct route *));
    list->routes[list->count++] = route;
}

void bucket_collect(struct bucket *bucket, struct route_list *matches) {
    if (bucket == NULL || (matches->round != 0 && bucket->collected_round == matches->round))
        return;
    bucket->collected_round = matches->round;
    for (const struct posting *posting = bucket->postings; posting; posting = posting->next)
        route_list_add(matches, posting->route);
}

void route_post(struct route *route, struct bucket *const *buckets, size_t count) {
    route->postings = count > 0 ? memory_alloc(count * sizeof *route->postings) : NULL;
    route->posting_count = count;
    for (size_t i = 0; i < count; i++) {
        route->postings[i] = (struct posting){.route = route, .bucket = buckets[i]};
        DL_APPEND(buckets[i]->postings, &route->postings[i]);
        buckets[i]->posting_count++;
    }
}

bool router_accepts(enum router_kind kind, struct bytes key, struct bytes arguments,
                    struct problem *problem) {
    if (key.size > ROUTE_KEY_BYTES_MAX)
        return problem_set(problem, "a binding key may have %d bytes at most", ROUTE_KEY_BYTES_MAX);
    if (kind == ROUTER_HASH && hash_router_weight(key) == 0)
        return problem_set(problem, "The binding key must be an integer from 1 to %d: '%.*s'",
                           ROUTE_WEIGHT_MAX, BYTES_PRINTED(key));
    return kind != ROUTER_HEADERS || headers_router_accepts(arguments, problem);
}

struct router *router_create(enum router_kind kind) {
    struct router *router = NEW(struct router);
    router->kind = kind;
    return router;
}

static void forget_shares(struct router *router) {
    free(router->shares);
    router->shares = NULL;
}

void router_destroy(struct router *router) {
    ASSERT(router->buckets == NULL);
    free(router->headers.fields);
    free(router->active.buckets);
    free(router->following.buckets);
    free(router);
}

void router_add(struct router *router, struct route *route) {
    forget_shares(router);
    if (router->kind == ROUTER_TOPIC) {
        topic_router_add(router, route);
    } else if (router->kind == ROUTER_HEADERS) {
        headers_router_add(router, route);
    } else {
        struct bucket *bucket =
            bucket_ensure(router, router->kind == ROUTER_DIRECT ? route->key : BYTES(""));
        route_post(route, &bucket, 1);
    }
}

void router_remove(struct router *router, struct route *route) {
    forget_shares(router);
    for (size_t i = 0; i < route->posting_count; i++) {
        struct bucket *bucket = route->postings[i].bucket;
        DL_DELETE(bucket->postings, &route->postings[i]);
        bucket->posting_count--;
        bucket_prune(router, bucket);
    }
    free(route->postings);
}

void router_match(struct router *router, struct bytes key, struct bytes headers,
                  struct route_list *matches) {
    if (router->buckets == NULL) return;
    switch (router->kind) {
    case ROUTER_DIRECT: bucket_collect(bucket_find(router, key), matches); break;
    case ROUTER_FANOUT: bucket_collect(router->buckets, matches); break;
    case ROUTER_TOPIC: topic_router_match(router, key, matches); break;
    case ROUTER_HEADERS: headers_router_match(router, headers, matches); break;
    case ROUTER_HASH: hash_router_match(router, key, matches); break;
    }
}
