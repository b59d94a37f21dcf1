/* References to messages, and the count of what they keep alive in the log. */
#include "queues.h"

void chunk_refs_add(struct chunk_refs *chunks, struct blob_ref ref) {
    chunks->refs = memory_grow(chunks->refs, &chunks->capacity, chunks->count + 1, sizeof ref);
    chunks->refs[chunks->count++] = ref;
}

uint64_t chunk_refs_size(struct chunk_refs chunks) {
    uint64_t size = 0;
    for (size_t i = 0; i < chunks.count; i++) size += chunks.refs[i].size;
    return size;
}

struct staged_body *staged_body_find(const struct broker *broker, struct blob_ref head) {
    uint8_t position[4];
    uint_store(position, head.position, sizeof position);
    return OWNER(
        tree_find(&broker->staged_bodies, head.index, (struct bytes){position, sizeof position}),
        struct staged_body, node);
}

void staged_body_create(struct broker *broker, struct blob_ref head, struct chunk_refs chunks) {
    struct staged_body *body = NEW(struct staged_body);
    for (size_t i = 0; i < chunks.count; i++) chunk_refs_add(&body->chunks, chunks.refs[i]);
    uint_store(body->position, head.position, sizeof body->position);
    tree_add(&broker->staged_bodies, &body->node, head.index,
             (struct bytes){body->position, sizeof body->position});
    broker->live_bytes += chunk_refs_size(chunks);
}

void staged_body_release(struct broker *broker, struct staged_body *body) {
    if (body->references-- > 1) return;
    broker->live_bytes -= chunk_refs_size(body->chunks);
    tree_remove(&broker->staged_bodies, &body->node);
    free(body->chunks.refs);
    free(body);
}

struct item item_create(const struct broker *broker, struct bytes blob,
                        const struct message *message, const struct amqp_properties *properties) {
    uint64_t ttl_ms = NO_TTL;
    if ((properties->present & AMQP_EXPIRATION) &&
        !amqp_expiration_parse(properties->expiration, &ttl_ms))
        ttl_ms = NO_TTL;
    return (struct item){
        .index = broker->turn.index,
        .priority = properties->priority,
        .flags = message->flags & MESSAGE_STAGED ? ITEM_STAGED : 0,
        .position = (uint64_t)(blob.data - broker->turn.blobs.data),
        .ttl_ms = min_u64(ttl_ms, NO_TTL),
        .size = (uint32_t)blob.size,
        .body_size = message->body_size,
    };
}

struct message_place item_place(const struct broker *broker, const struct item *item) {
    struct message_place place = {.ref = item_ref(item)};
    if (item->flags & ITEM_STAGED) {
        const struct staged_body *body = staged_body_find(broker, place.ref);
        place.chunks = body->chunks.refs;
        place.chunk_count = (uint32_t)body->chunks.count;
    }
    return place;
}

/* A later command of the same entry may free the body's own list. */
void place_copy_chunks(struct broker *broker, struct message_place *place) {
    struct chunk_refs chunks = staged_body_find(broker, place->ref)->chunks;
    if (chunks.count == 0) return;
    size_t size = chunks.count * sizeof *chunks.refs;
    place->chunks = memcpy(arena_alloc(&broker->turn.arena, size), chunks.refs, size);
    place->chunk_count = (uint32_t)chunks.count;
}

void items_release_all(struct broker *broker, struct sorted *records) {
    for (struct sorted_cursor at = sorted_start(records); sorted_record(at); sorted_advance(&at))
        item_release(broker, item_of_record(sorted_record(at), records->record_words));
    sorted_discard(records, &broker->garbage);
}

void shelf_init(struct shelf *shelf, size_t record_bytes) {
    sorted_init(&shelf->records, record_bytes);
    sorted_init(&shelf->staged, sizeof(struct staged_head));
}

void shelf_put(struct shelf *shelf, const void *record) {
    const struct item *item = item_of_record(record, shelf->records.record_words);
    shelf->blob_bytes += item->size;
    if (item->flags & ITEM_STAGED)
        sorted_insert(&shelf->staged, &(struct staged_head){item->index, item->position});
    sorted_insert(&shelf->records, record);
}

struct item shelf_take(struct shelf *shelf, struct sorted_cursor at) {
    struct item item = *item_of_record(sorted_record(at), shelf->records.record_words);
    shelf->blob_bytes -= item.size;
    if (item.flags & ITEM_STAGED)
        sorted_remove(&shelf->staged, sorted_seek(&shelf->staged, item.index, item.position));
    sorted_remove(&shelf->records, at);
    return item;
}

/* Only large messages need to be looked at one by one. */
void shelf_discard(struct broker *broker, struct shelf *shelf) {
    for (struct staged_head head; sorted_pop(&shelf->staged, &head);)
        staged_body_release(
            broker,
            staged_body_find(broker, (struct blob_ref){head.index, (uint32_t)head.position}));
    sorted_clear(&shelf->staged);
    broker->live_bytes -= shelf->blob_bytes;
    shelf->blob_bytes = 0;
    sorted_discard(&shelf->records, &broker->garbage);
}
