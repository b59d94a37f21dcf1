/* Patterns form a trie of words. A key walks all the branches that it fits at once, visiting each
 * node once per word: backtracking would take exponential time on patterns full of '#'. */
#include "router.h"

#define CHILD_KEY_BYTES_MAX (8 + ROUTE_KEY_BYTES_MAX)

struct words {
    struct bytes rest;
    bool is_done;
};

/* An empty key has no words, while "." has two empty ones. */
static struct words words_of(struct bytes key) {
    return (struct words){key, key.size == 0};
}

static bool words_next(struct words *words, struct bytes *word) {
    if (words->is_done) return false;
    const uint8_t *dot = memchr(words->rest.data, '.', words->rest.size);
    *word = words->rest;
    words->is_done = dot == NULL;
    if (dot == NULL) return true;
    word->size = (size_t)(dot - word->data);
    words->rest = (struct bytes){dot + 1, words->rest.size - word->size - 1};
    return true;
}

static struct bytes child_key(uint8_t *space, const struct bucket *parent, struct bytes word) {
    bytes_store(uint_store(space, (uintptr_t)parent, 8), word);
    return (struct bytes){space, 8 + word.size};
}

void topic_router_add(struct router *router, struct route *route) {
    struct bucket *node = bucket_ensure(router, BYTES(""));
    struct bytes word;
    for (struct words words = words_of(route->key); words_next(&words, &word);) {
        uint8_t space[CHILD_KEY_BYTES_MAX];
        struct bucket *child = bucket_ensure(router, child_key(space, node, word));
        if (child->parent == NULL) {
            child->parent = node;
            child->is_any_words = bytes_equal(word, BYTES("#"));
            node->child_count++;
            if (child->is_any_words) node->any_words = child;
            if (bytes_equal(word, BYTES("*"))) node->any_word = child;
        }
        node = child;
    }
    route_post(route, &node, 1);
}

/* As '#' also matches no word at all, reaching a node reaches the '#' nodes below it. */
static void reach(struct router *router, struct bucket *node) {
    struct bucket_list *list = &router->following;
    for (; node != NULL && node->mark != router->mark; node = node->any_words) {
        node->mark = router->mark;
        if (list->count == list->capacity)
            list->buckets = memory_grow(list->buckets, &list->capacity, list->count + 1,
                                        sizeof(struct bucket *));
        list->buckets[list->count++] = node;
    }
}

static void begin_word(struct router *router) {
    struct bucket_list reached = router->following;
    router->following = router->active;
    router->following.count = 0;
    router->active = reached;
    router->mark++;
}

static void step(struct router *router, struct bucket *node, struct bytes word) {
    size_t wildcards = (size_t)(node->any_word != NULL) + (size_t)(node->any_words != NULL);
    if (node->is_any_words) reach(router, node);
    reach(router, node->any_word);
    if (node->child_count > wildcards && word.size <= ROUTE_KEY_BYTES_MAX) {
        uint8_t space[CHILD_KEY_BYTES_MAX];
        reach(router, bucket_find(router, child_key(space, node, word)));
    }
}

void topic_router_match(struct router *router, struct bytes key, struct route_list *matches) {
    begin_word(router);
    reach(router, router->buckets); /* The root is the first bucket made and the last to go. */
    struct bytes word;
    for (struct words words = words_of(key); words_next(&words, &word);) {
        begin_word(router);
        for (size_t i = 0; i < router->active.count; i++)
            step(router, router->active.buckets[i], word);
    }
    for (size_t i = 0; i < router->following.count; i++)
        bucket_collect(router->following.buckets[i], matches);
}
