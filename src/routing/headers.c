/* A route is filed under a hash of a header that it asks for: under each of them if any will do,
 * and under the rarest if it needs all. Only the routes that a message's own headers lead to are
 * compared with it. */
#include "router.h"

struct conditions {
    struct reader fields;
    bool any_will_do, with_x;
};

static bool conditions_open(struct bytes arguments, struct conditions *conditions) {
    struct amqp_value value;
    struct bytes mode = BYTES("all");
    *conditions = (struct conditions){.fields = reader_of(arguments)};
    if (amqp_table_find(arguments, BYTES("x-match"), &value) && !amqp_value_string(value, &mode))
        return false;
    conditions->any_will_do = bytes_start_with(mode, BYTES("any"));
    conditions->with_x =
        bytes_equal(mode, BYTES("all-with-x")) || bytes_equal(mode, BYTES("any-with-x"));
    return conditions->with_x || bytes_equal(mode, BYTES("all")) || bytes_equal(mode, BYTES("any"));
}

static bool conditions_next(struct conditions *conditions, struct amqp_field *field) {
    struct bytes skipped = conditions->with_x ? BYTES("x-match") : BYTES("x-");
    while (amqp_table_next(&conditions->fields, field)) {
        bool is_skipped = conditions->with_x ? bytes_equal(field->name, skipped)
                                             : bytes_start_with(field->name, skipped);
        if (!is_skipped) return true;
    }
    return false;
}

bool headers_router_accepts(struct bytes arguments, struct problem *problem) {
    struct conditions conditions;
    if (!conditions_open(arguments, &conditions))
        return problem_set(problem, "Invalid x-match field value; expected all, any, all-with-x, "
                                    "or any-with-x");
    size_t count = 0;
    for (struct amqp_field field; conditions_next(&conditions, &field);) count++;
    return count <= ROUTE_CONDITIONS_MAX ||
           problem_set(problem, "a binding may name %d headers at most", ROUTE_CONDITIONS_MAX);
}

/* Equal for equal values. Kinds other than these share the key of a void, which asks only that the
 * header be there. */
static uint64_t condition_hash(struct amqp_field field) {
    uint64_t hash = bytes_hash(field.name);
    int64_t integer;
    struct bytes string;
    if (amqp_value_integer(field.value, &integer)) return hash + 2 * (uint64_t)integer + 1;
    if (amqp_value_string(field.value, &string)) return hash + bytes_hash(string);
    return hash;
}

static struct bytes key_of(const uint64_t *hash) {
    return (struct bytes){(const uint8_t *)hash, sizeof *hash};
}

static struct bucket *rarest_bucket(struct router *router, struct conditions *conditions) {
    uint64_t rarest = 0;
    size_t fewest = SIZE_MAX;
    for (struct amqp_field field; conditions_next(conditions, &field);) {
        uint64_t hash = condition_hash(field);
        const struct bucket *bucket = bucket_find(router, key_of(&hash));
        size_t count = bucket != NULL ? bucket->posting_count : 0;
        if (count >= fewest) continue;
        fewest = count;
        rarest = hash;
    }
    return bucket_ensure(router, fewest == SIZE_MAX ? BYTES("") : key_of(&rarest));
}

void headers_router_add(struct router *router, struct route *route) {
    struct bucket *buckets[ROUTE_CONDITIONS_MAX];
    size_t count = 0;
    struct conditions conditions;
    conditions_open(route->arguments, &conditions);
    if (conditions.any_will_do) {
        for (struct amqp_field field; conditions_next(&conditions, &field);) {
            uint64_t hash = condition_hash(field);
            buckets[count++] = bucket_ensure(router, key_of(&hash));
        }
    } else {
        buckets[count++] = rarest_bucket(router, &conditions);
    }
    route_post(route, buckets, count);
}

static bool route_fits(const struct route *route, const struct amqp_sorted_table *headers) {
    struct conditions conditions;
    conditions_open(route->arguments, &conditions);
    for (struct amqp_field field; conditions_next(&conditions, &field);) {
        struct amqp_value value;
        bool holds = amqp_sorted_table_find(headers, field.name, &value) &&
                     (field.value.type == 'V' || amqp_value_equal(field.value, value));
        if (holds == conditions.any_will_do) return holds;
    }
    return !conditions.any_will_do;
}

static void try_bucket(struct router *router, struct bytes key, struct route_list *matches) {
    struct bucket *bucket = bucket_find(router, key);
    if (bucket == NULL || bucket->mark == router->mark) return;
    bucket->mark = router->mark;
    for (const struct posting *posting = bucket->postings; posting; posting = posting->next) {
        if (posting->route->mark == router->mark) continue;
        posting->route->mark = router->mark;
        if (route_fits(posting->route, &router->headers)) route_list_add(matches, posting->route);
    }
}

static int compare_ids(const void *a, const void *b) {
    uint64_t first = (*(struct route *const *)a)->id, second = (*(struct route *const *)b)->id;
    return (first > second) - (first < second);
}

void headers_router_match(struct router *router, struct bytes headers, struct route_list *matches) {
    size_t start = matches->count;
    router->mark++;
    amqp_table_sort(headers, &router->headers);
    try_bucket(router, BYTES(""), matches);
    for (size_t i = 0; i < router->headers.count; i++) {
        struct amqp_field field = router->headers.fields[i];
        uint64_t by_value = condition_hash(field), by_presence = bytes_hash(field.name);
        try_bucket(router, key_of(&by_value), matches);
        try_bucket(router, key_of(&by_presence), matches);
    }
    /* Which bucket was the rarest depends on routes that may be gone by now. */
    if (matches->count - start > 1)
        qsort(matches->routes + start, matches->count - start, sizeof(struct route *), compare_ids);
}
