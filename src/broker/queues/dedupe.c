/* The ids that a queue or exchange has lately seen, as 128-bit hashes. The oldest make room for new
 * ones, and one whose time is up is only noticed when it is looked for. */
#include "queues.h"

#include <xxhash.h>

#define CACHE_SIZE_DEFAULT 100000

struct dedupe_mark dedupe_mark_of(const struct destination *destination, struct bytes headers) {
    const struct settings *settings = destination->settings;
    struct bytes name = settings->number[DEDUPLICATION_HEADER] != UNSET
                            ? settings->text[DEDUPLICATION_HEADER]
                            : BYTES("x-deduplication-header");
    struct amqp_value value;
    if (!deduplicates(destination) || !amqp_table_find(headers, name, &value) || value.type == 'V')
        return (struct dedupe_mark){0};

    int64_t integer;
    struct bytes text;
    XXH128_hash_t hash =
        amqp_value_integer(value, &integer)
            ? XXH3_128bits_withSeed(&integer, sizeof integer, 'l')
            : XXH3_128bits_withSeed(value.content.data, value.content.size,
                                    amqp_value_string(value, &text) ? 'S' : value.type);
    struct dedupe_mark mark = {{hash.high64, hash.low64}, settings->number[CACHE_TTL]};
    if (amqp_table_find(headers, BYTES("x-cache-ttl"), &value) &&
        amqp_value_integer(value, &integer) && integer >= 0)
        mark.ttl_ms = (uint64_t)integer;
    return mark;
}

static const struct dedupe_by_hash *find(const struct dedupe *dedupe, const uint64_t hash[2]) {
    const struct dedupe_by_hash *seen =
        sorted_record(sorted_seek(&dedupe->by_hash, hash[0], hash[1]));
    return seen != NULL && seen->hash[0] == hash[0] && seen->hash[1] == hash[1] ? seen : NULL;
}

bool dedupe_recalls(const struct broker *broker, const struct dedupe *dedupe,
                    const struct dedupe_mark *mark) {
    const struct dedupe_by_hash *seen = find(dedupe, mark->hash);
    return seen != NULL && seen->expires_ms > broker->stamp.time_ms;
}

struct dedupe *dedupe_create(void) {
    struct dedupe *dedupe = NEW(struct dedupe);
    sorted_init(&dedupe->by_hash, sizeof(struct dedupe_by_hash));
    sorted_init(&dedupe->by_age, sizeof(struct dedupe_by_age));
    return dedupe;
}

void dedupe_insert(struct dedupe *dedupe, const struct dedupe_by_hash *record) {
    sorted_insert(&dedupe->by_hash, record);
    sorted_insert(&dedupe->by_age,
                  &(struct dedupe_by_age){record->sequence, {record->hash[0], record->hash[1]}});
}

static void forget(struct dedupe *dedupe, const uint64_t hash[2]) {
    const struct dedupe_by_hash *found = find(dedupe, hash);
    if (found == NULL) return;
    struct dedupe_by_hash seen = *found;
    sorted_remove(&dedupe->by_age, sorted_seek(&dedupe->by_age, seen.sequence, seen.hash[0]));
    sorted_remove(&dedupe->by_hash, sorted_seek(&dedupe->by_hash, seen.hash[0], seen.hash[1]));
}

void dedupe_remember(struct broker *broker, struct destination *destination,
                     const struct dedupe_mark *mark) {
    if (destination->dedupe == NULL) destination->dedupe = dedupe_create();
    struct dedupe *dedupe = destination->dedupe;
    uint64_t size = setting_of(destination, CACHE_SIZE);
    forget(dedupe, mark->hash);
    const struct dedupe_by_age *oldest = sorted_first(&dedupe->by_age);
    if (oldest != NULL && dedupe->by_age.count >= (size == UNSET ? CACHE_SIZE_DEFAULT : size))
        forget(dedupe, oldest->hash);
    dedupe_insert(dedupe,
                  &(struct dedupe_by_hash){{mark->hash[0], mark->hash[1]},
                                           ++dedupe->last_sequence,
                                           time_after(broker->stamp.time_ms, mark->ttl_ms)});
}

void dedupe_destroy(struct broker *broker, struct dedupe *dedupe) {
    if (dedupe == NULL) return;
    sorted_discard(&dedupe->by_hash, &broker->garbage);
    sorted_discard(&dedupe->by_age, &broker->garbage);
    free(dedupe);
}
