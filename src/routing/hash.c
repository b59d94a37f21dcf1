/* Each route owns as many consecutive slots as its weight, and Lamping and Veach's jump hash picks
 * a slot. So a new route takes its share from the others, and no key moves between old routes. */
#include "router.h"

uint64_t hash_router_weight(struct bytes key) {
    uint64_t weight = 0;
    for (size_t i = 0; i < key.size; i++) {
        if (key.data[i] < '0' || key.data[i] > '9') return 0;
        weight = weight * 10 + (uint64_t)(key.data[i] - '0');
        if (weight > ROUTE_WEIGHT_MAX) return 0;
    }
    return weight;
}

/* In integers, so that no two machines can round differently. */
static uint64_t jump(uint64_t hash, uint64_t slot_count) {
    for (uint64_t slot = 0;;) {
        hash = hash * 2862933555777941757ULL + 1;
        __uint128_t next = ((__uint128_t)(slot + 1) << 31) / ((hash >> 33) + 1);
        if (next >= slot_count) return slot;
        slot = (uint64_t)next;
    }
}

static void work_out_shares(struct router *router) {
    struct hash_share *share = memory_alloc(router->buckets->posting_count * sizeof *share);
    uint64_t end = 0;
    router->shares = share;
    for (struct posting *posting = router->buckets->postings; posting; posting = posting->next) {
        end += hash_router_weight(posting->route->key);
        *share++ = (struct hash_share){end, posting->route};
    }
}

void hash_router_match(struct router *router, struct bytes key, struct route_list *matches) {
    if (router->shares == NULL) work_out_shares(router);
    size_t low = 0, high = router->buckets->posting_count - 1;
    uint64_t slot = jump(bytes_hash(key), router->shares[high].end);
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (router->shares[middle].end <= slot)
            low = middle + 1;
        else
            high = middle;
    }
    route_list_add(matches, router->shares[low].route);
}
