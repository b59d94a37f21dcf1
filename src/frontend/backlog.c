#include "backlog.h"

#include <stdalign.h>

static struct record *record_at(const struct backlog *backlog, size_t offset) {
    return offset < backlog->records.size ? (void *)(backlog->records.data + offset) : NULL;
}

static struct record *add(struct backlog *backlog, enum effect_kind kind, struct bytes first,
                          struct bytes second) {
    if (backlog->start > backlog->records.size / 2) {
        buffer_drop_front(&backlog->records, backlog->start);
        backlog->start = 0;
    }
    size_t size = sizeof(struct record) + first.size + second.size;
    size = (size + alignof(struct record) - 1) & ~(alignof(struct record) - 1);
    struct record *record = (void *)buffer_extend(&backlog->records, size);
    *record = (struct record){.size = (uint32_t)size, .kind = kind};
    bytes_store(bytes_store((uint8_t *)(record + 1), first), second);
    return record;
}

struct record *backlog_add_reply(struct backlog *backlog, struct bytes frames) {
    struct record *record = add(backlog, EFFECT_DONE, frames, (struct bytes){0});
    record->frame_bytes = (uint32_t)frames.size;
    return record;
}

struct record *backlog_add_message(struct backlog *backlog, enum effect_kind kind,
                                   const struct effect_delivery *delivery) {
    struct bytes chunks = {(const uint8_t *)delivery->place.chunks,
                           delivery->place.chunk_count * sizeof(struct blob_ref)};
    struct record *record = add(backlog, kind, chunks, delivery->consumer_tag);
    record->delivery = *delivery;
    return record;
}

struct record *backlog_first(const struct backlog *backlog) {
    return record_at(backlog, backlog->start);
}

struct record *backlog_next(const struct backlog *backlog, struct record *record) {
    return record_at(backlog, (size_t)((uint8_t *)record - backlog->records.data) + record->size);
}

void backlog_drop_first(struct backlog *backlog) {
    backlog->start += backlog_first(backlog)->size;
    if (backlog->start < backlog->records.size) return;
    buffer_deinit(&backlog->records);
    backlog->start = 0;
}

struct bytes record_frames(const struct record *record) {
    return (struct bytes){(const uint8_t *)(record + 1), record->frame_bytes};
}

static const struct blob_ref *chunks_of(const struct record *record) {
    return (const void *)(record + 1);
}

const struct effect_delivery *record_delivery(struct record *record) {
    struct effect_delivery *delivery = &record->delivery;
    delivery->place.chunks = chunks_of(record);
    delivery->consumer_tag.data = (const void *)(chunks_of(record) + delivery->place.chunk_count);
    return delivery;
}

uint32_t record_piece_count(const struct record *record) {
    return record->kind == EFFECT_DONE ? 0 : 1 + record->delivery.place.chunk_count;
}

struct blob_ref record_piece(const struct record *record, uint32_t position) {
    return position == 0 ? record->delivery.place.ref : chunks_of(record)[position - 1];
}
