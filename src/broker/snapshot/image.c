/* Objects are few and are written out when the image is taken. Records are many: the image only
 * shares their chunks, and whichever thread writes it encodes them. */
#include "format.h"

#define RECORD_FULL_BYTES (512 * KIB)
#define NUMBER_BYTES_MAX 10

/* Some objects, and then some chunks. A record of the snapshot may end after either. */
struct part {
    size_t objects_end, chunks_end;
    bool holds_items;
};

struct broker_image {
    struct buffer objects;
    struct chunk_list chunks;
    struct part *parts;
    size_t part_count, part_capacity;
    struct chunk_refs staged;
};

static uint8_t *number_store(uint8_t *to, uint64_t number) {
    for (; number >= 128; number >>= 7) *to++ = (uint8_t)(number | 128);
    *to++ = (uint8_t)number;
    return to;
}

static void put_number(struct broker_image *image, uint64_t number) {
    struct buffer *to = &image->objects;
    uint8_t *end = number_store(buffer_extend(to, NUMBER_BYTES_MAX), number);
    to->size = (size_t)(end - to->data);
}

static void put_string(struct broker_image *image, struct bytes string) {
    put_number(image, string.size);
    buffer_add(&image->objects, string);
}

static void put_fields(struct broker_image *image, const void *object,
                       const struct number_fields *fields) {
    for (size_t i = 0; i < fields->count; i++)
        put_number(image, *(const uint64_t *)((const char *)object + fields->offsets[i]));
}

/* A mask of those that are not zero, and then those. */
static void put_counters(struct broker_image *image, const uint64_t *counters, size_t count) {
    uint64_t mask = 0;
    for (size_t i = 0; i < count; i++) mask |= (uint64_t)(counters[i] != 0) << i;
    put_number(image, mask);
    for (; mask != 0; mask &= mask - 1) put_number(image, counters[__builtin_ctzll(mask)]);
}

static void end_part(struct broker_image *image, bool holds_items) {
    image->parts = memory_grow(image->parts, &image->part_capacity, image->part_count + 1,
                               sizeof *image->parts);
    image->parts[image->part_count++] =
        (struct part){image->objects.size, image->chunks.count, holds_items};
}

static void begin_object(struct broker_image *image) {
    size_t start = image->part_count > 0 ? image->parts[image->part_count - 1].objects_end : 0;
    if (image->objects.size - start >= RECORD_FULL_BYTES) end_part(image, false);
}

static void put_sorted(struct broker_image *image, const struct sorted *sorted, bool holds_items) {
    put_number(image, sorted->count);
    if (sorted->count == 0) return;
    sorted_share(sorted, &image->chunks);
    end_part(image, holds_items);
}

static void put_chunk_refs(struct broker_image *image, struct chunk_refs chunks) {
    put_number(image, chunks.count);
    for (size_t i = 0; i < chunks.count; i++) {
        put_number(image, chunks.refs[i].index);
        put_number(image, chunks.refs[i].position);
        put_number(image, chunks.refs[i].size);
        chunk_refs_add(&image->staged, chunks.refs[i]);
    }
}

static void put_destination(struct broker_image *image, struct destination *destination) {
    struct declaration declared = declaration_of(destination);
    begin_object(image);
    put_number(image, destination->id);
    put_number(image, declared.durable * BIT_DURABLE | declared.auto_delete * BIT_AUTO_DELETE |
                          declared.internal * BIT_INTERNAL | declared.is_quorum * BIT_QUORUM);
    put_string(image, declared.name);
    put_string(image, declared.type);
    put_string(image, declared.arguments);
    put_number(image, destination->timer.due_ms + 1);
    put_number(image, destination->last_sequence);
    put_number(image, destination->dedupe != NULL ? destination->dedupe->last_sequence : 0);
    if (destination->dedupe != NULL) put_sorted(image, &destination->dedupe->by_hash, false);
    if (destination->is_exchange) {
        put_fields(image, destination, &exchange_fields);
        put_sorted(image, &as_exchange(destination)->delayed.records, true);
        return;
    }
    const struct queue *queue = as_queue(destination);
    put_number(image, queue->used_ms);
    put_counters(image, queue->counters.of, MESSAGE_COUNTERS);
    put_sorted(image, &queue->ready.records, true);
    put_sorted(image, &queue->retrying.records, true);
}

static void put_vhost(struct broker_image *image, const struct vhost *vhost) {
    begin_object(image);
    put_string(image, vhost->name);
    put_counters(image, vhost->totals.counters.of, MESSAGE_COUNTERS);
    put_number(image, vhost->totals.exchanges);
    for (struct destination *each = vhost->exchanges; each != NULL; each = each->hh.next)
        put_destination(image, each);
    put_number(image, vhost->totals.queues);
    for (struct destination *each = vhost->queues; each != NULL; each = each->hh.next)
        put_destination(image, each);
    for (struct destination *each = vhost->exchanges; each != NULL; each = each->hh.next) {
        put_number(image, as_exchange(each)->bindings.count);
        TREE_EACH (&as_exchange(each)->bindings, node) {
            const struct binding *binding = OWNER(node, struct binding, at_source);
            begin_object(image);
            put_number(image, binding->route.id);
            put_number(image, binding->destination->id);
            put_string(image, binding->route.key);
            put_string(image, binding->route.arguments);
        }
    }
}

static void put_consumer(struct broker_image *image, const struct consumer *consumer) {
    const struct queue *queue = consumer->queue;
    begin_object(image);
    put_number(image, consumer->id);
    put_number(image, queue != NULL ? queue->base.id : 0);
    put_number(image, consumer->no_ack * BIT_NO_ACK | consumer->exclusive * BIT_EXCLUSIVE |
                          consumer->is_get * BIT_GET | consumer->is_cancelled * BIT_CANCELLED |
                          (queue != NULL && queue->single_active == consumer) * BIT_SINGLE_ACTIVE);
    put_number(image, consumer->prefetch);
    put_number(image, consumer->place);
    put_number(image, consumer->turn);
    put_string(image, consumer->tag);
    put_string(image, consumer->arguments);
    put_string(image, consumer->reply_address);
}

static void put_channel(struct broker_image *image, const struct channel *channel) {
    begin_object(image);
    put_number(image, channel->speaker.node.number);
    put_number(image, channel->id);
    put_fields(image, channel, &channel_fields);
    put_string(image, channel->last_queue);
    put_number(image, channel->timer.due_ms + 1);
    put_counters(image, channel->counters.of, MESSAGE_COUNTERS);
    put_chunk_refs(image, channel->staged);
    put_number(image, channel->consumers.count);
    TREE_EACH (&channel->consumers, node)
        put_consumer(image, OWNER(node, struct consumer, at_channel));
    put_sorted(image, &channel->unacked, true);
    put_sorted(image, &channel->unwritten, true);
    put_sorted(image, &channel->settled, true);
    put_sorted(image, &channel->returns, true);
    put_sorted(image, &channel->offers, true);
}

static void put_connection(struct broker_image *image, const struct connection *connection) {
    put_number(image, connection->id);
    put_string(image, connection->packed);
    put_number(image, connection->connected_wall_ms);
    put_number(image, connection->exclusive_queues.count);
    TREE_EACH (&connection->exclusive_queues, node) put_number(image, node->number);
    put_number(image, connection->channels.count);
    TREE_EACH (&connection->channels, node)
        put_channel(image, OWNER(node, struct channel, at_connection));
}

static void put_request(struct broker_image *image, const struct request *request) {
    put_number(image, request->part_count);
    for (size_t i = 0; i < request->part_count; i++) {
        begin_object(image);
        put_string(image, request->parts[i]);
    }
}

/* Its speakers end with a kind that is only ever stored inside a connection. */
static void put_lease(struct broker_image *image, const struct lease *lease) {
    put_number(image, lease->view.node_id);
    put_number(image, lease->view.id);
    put_number(image, lease->view.nonce);
    put_number(image, lease->view.applied_batch);
    put_number(image, lease->view.is_open);
    TREE_EACH (&lease->speakers, node) {
        const struct speaker *speaker = OWNER(node, struct speaker, node);
        if (speaker->kind == SPEAKER_CHANNEL) continue;
        begin_object(image);
        put_number(image, speaker->kind);
        put_number(image, node->number);
        if (speaker->kind == SPEAKER_CONNECTION)
            put_connection(image, (const struct connection *)speaker);
        else
            put_request(image, (const struct request *)speaker);
    }
    put_number(image, SPEAKER_CHANNEL);
}

static void put_shared(struct broker_image *image, const struct broker *broker) {
    put_number(image, broker->staged_bodies.count);
    TREE_EACH (&broker->staged_bodies, node) {
        begin_object(image);
        put_number(image, node->number);
        put_number(image, uint_load(node->name.data, node->name.size));
        put_chunk_refs(image, OWNER(node, struct staged_body, node)->chunks);
    }
    put_number(image, broker->origins.count);
    TREE_EACH (&broker->origins, node) {
        begin_object(image);
        put_number(image, node->number);
        put_string(image, OWNER(node, struct origin, by_id)->by_content.name);
    }
    put_sorted(image, &broker->parked, true);
    put_number(image, broker->definitions.count);
    TREE_EACH (&broker->definitions, node) {
        begin_object(image);
        put_string(image, OWNER(node, struct definition, node)->packed);
    }
}

struct broker_image *broker_image_create(struct broker *broker) {
    struct broker_image *image = NEW(struct broker_image);
    put_number(image, SNAPSHOT_VERSION);
    put_fields(image, broker, &broker_fields);
    put_number(image, broker->stamp.rules_version);
    put_number(image, broker->definitions_were_loaded);
    put_counters(image, broker->retired.of, MESSAGE_COUNTERS);
    put_counters(image, broker->message_sizes, MESSAGE_SIZE_BUCKETS);
    put_shared(image, broker);
    put_number(image, broker->vhosts.count);
    TREE_EACH (&broker->vhosts, node) put_vhost(image, OWNER(node, struct vhost, node));
    put_number(image, broker->lease_count);
    for (size_t i = 0; i < broker->lease_count; i++) put_lease(image, broker->leases[i]);
    end_part(image, false);
    return image;
}

void broker_image_destroy(struct broker_image *image) {
    if (image == NULL) return;
    chunk_list_release(&image->chunks, SIZE_MAX);
    buffer_deinit(&image->objects);
    free(image->staged.refs);
    free(image->parts);
    free(image);
}

struct writer {
    struct buffer record;
    void (*on_record)(void *context, struct bytes record);
    void *context;
};

static void flush_from(struct writer *writer, size_t size) {
    if (writer->record.size < size) return;
    writer->on_record(writer->context, buffer_bytes(&writer->record));
    writer->record.size = 0;
}

static void write_chunk(struct writer *writer, const struct chunk *chunk, uint64_t *previous) {
    for (size_t slot = 0; slot < chunk->count; slot++) {
        const uint64_t *words = chunk_record(chunk, slot);
        uint8_t *to = buffer_extend(&writer->record, (size_t)RECORD_WORDS_MAX * NUMBER_BYTES_MAX);
        for (size_t i = 0; i < chunk->record_words; i++) {
            to = number_store(to, zigzag(words[i] - previous[i]));
            previous[i] = words[i];
        }
        writer->record.size = (size_t)(to - writer->record.data);
        flush_from(writer, RECORD_FULL_BYTES);
    }
}

void broker_image_write(const struct broker_image *image,
                        void (*on_record)(void *context, struct bytes record), void *context) {
    struct writer writer = {.on_record = on_record, .context = context};
    size_t offset = 0, chunk = 0;
    for (const struct part *part = image->parts; part < image->parts + image->part_count; part++) {
        buffer_add(&writer.record,
                   (struct bytes){image->objects.data + offset, part->objects_end - offset});
        offset = part->objects_end;
        flush_from(&writer, RECORD_FULL_BYTES);
        uint64_t previous[RECORD_WORDS_MAX] = {0};
        for (; chunk < part->chunks_end; chunk++)
            write_chunk(&writer, image->chunks.chunks[chunk], previous);
    }
    flush_from(&writer, 1);
    buffer_deinit(&writer.record);
}

void broker_image_visit(const struct broker_image *image,
                        void (*on_ref)(void *context, struct blob_ref ref), void *context) {
    for (size_t i = 0; i < image->staged.count; i++) on_ref(context, image->staged.refs[i]);
    size_t position = 0;
    for (const struct part *part = image->parts; part < image->parts + image->part_count; part++) {
        for (; position < part->chunks_end; position++) {
            const struct chunk *chunk = image->chunks.chunks[position];
            for (size_t slot = 0; part->holds_items && slot < chunk->count; slot++)
                on_ref(context,
                       item_ref(item_of_record(chunk_record(chunk, slot), chunk->record_words)));
        }
    }
}
