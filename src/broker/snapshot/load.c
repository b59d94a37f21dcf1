/* Rebuilds a broker through the same functions that apply uses, so all that is derived is counted
 * afresh. Each object is checked before it is made: after a failure the broker is incomplete but
 * sound, and is destroyed in the ordinary way. */
#include "../lifetime.h"
#include "format.h"

/* A consumer to be put back in line, once all are known. */
struct in_line {
    struct consumer *consumer;
    enum consumer_place place;
};

struct loader {
    struct broker *broker;
    struct reader reader; /* Of the current record. Its failure is the whole load's. */
    bool (*next)(void *context, struct bytes *record);
    void *context;
    struct in_line *in_line;
    size_t in_line_count, in_line_capacity;
};

/* The records of one sorted list. */
struct run {
    uint64_t left, read_count;
    size_t record_words;
    uint64_t words[RECORD_WORDS_MAX];
};

static bool require(struct loader *loader, bool holds) {
    loader->reader.failed |= !holds;
    return !loader->reader.failed;
}

static uint64_t get_number(struct loader *loader) {
    struct reader *reader = &loader->reader;
    struct bytes record;
    if (reader_is_done(reader) && require(loader, loader->next(loader->context, &record)))
        *reader = reader_of(record);
    uint64_t number = 0;
    for (unsigned shift = 0; require(loader, shift < 64 && reader->bytes_left > 0); shift += 7) {
        uint8_t byte = *reader->next++;
        reader->bytes_left--;
        number |= (uint64_t)(byte & 127) << shift;
        if (byte < 128) return number;
    }
    return 0;
}

/* Copied, as the next number may come from another record. */
static struct bytes get_string(struct loader *loader) {
    return turn_copy(loader->broker, reader_bytes(&loader->reader, get_number(loader)));
}

static uint64_t get_id(struct loader *loader) {
    uint64_t id = get_number(loader);
    require(loader, id > 0 && id <= loader->broker->last_id);
    return id;
}

/* For `for (left = get_number(); more(loader, &left);)`. */
static bool more(struct loader *loader, uint64_t *left) {
    return !loader->reader.failed && (*left)-- > 0;
}

static void get_fields(struct loader *loader, void *object, const struct number_fields *fields) {
    for (size_t i = 0; i < fields->count; i++)
        *(uint64_t *)((char *)object + fields->offsets[i]) = get_number(loader);
}

static void get_counters(struct loader *loader, uint64_t *counters, size_t count) {
    uint64_t mask = get_number(loader);
    if (!require(loader, mask >> count == 0)) return;
    for (; mask != 0; mask &= mask - 1) counters[__builtin_ctzll(mask)] = get_number(loader);
}

static struct run run_begin(struct loader *loader, const struct sorted *into) {
    return (struct run){.left = get_number(loader), .record_words = into->record_words};
}

/* `key_words` is how many words tell records apart: 1 or 2. */
static bool run_next(struct loader *loader, struct run *run, size_t key_words, void *record) {
    if (!more(loader, &run->left)) return false;
    uint64_t major = run->words[0], minor = run->words[1];
    for (size_t i = 0; i < run->record_words; i++) run->words[i] += unzigzag(get_number(loader));
    memcpy(record, run->words, run->record_words * 8);
    return require(loader, run->read_count++ == 0 || run->words[0] > major ||
                               (key_words == 2 && run->words[0] == major && run->words[1] > minor));
}

/* The last check before a record is kept. */
static bool hold(struct loader *loader, const struct item *item) {
    bool has_body =
        !(item->flags & ITEM_STAGED) || staged_body_find(loader->broker, item_ref(item)) != NULL;
    if (!require(loader, has_body && item->flags <= ITEM_FLAGS && item->size >= BLOB_HEAD_BYTES))
        return false;
    item_hold(loader->broker, item);
    return true;
}

static void get_chunk_refs(struct loader *loader, struct chunk_refs *chunks) {
    for (uint64_t left = get_number(loader); more(loader, &left);) {
        struct blob_ref ref = {.index = get_number(loader)};
        ref.position = (uint32_t)get_number(loader);
        ref.size = (uint32_t)get_number(loader);
        chunk_refs_add(chunks, ref);
    }
}

/* ---- What vhosts share ---- */

static void get_staged_body(struct loader *loader) {
    struct blob_ref head = {.index = get_number(loader)};
    head.position = (uint32_t)get_number(loader);
    struct chunk_refs chunks = {0};
    get_chunk_refs(loader, &chunks);
    if (require(loader, staged_body_find(loader->broker, head) == NULL))
        staged_body_create(loader->broker, head, chunks);
    free(chunks.refs);
}

static void get_parked(struct loader *loader) {
    struct broker *broker = loader->broker;
    for (uint64_t left = get_number(loader); more(loader, &left);) {
        uint64_t id = get_id(loader);
        struct bytes content = get_string(loader);
        require(loader, !origin_with_id(broker, id) && origin_create(broker, id, content));
    }
    struct parked parked = {0};
    for (struct run run = run_begin(loader, &broker->parked); run_next(loader, &run, 1, &parked);) {
        struct origin *origin = origin_with_id(broker, parked.origin_id);
        if (!require(loader, origin != NULL && parked.reason <= PARKED_BY_DELAY &&
                                 parked.id <= broker->last_parked_id) ||
            !hold(loader, &parked.item))
            return;
        origin->references++;
        sorted_insert(&broker->parked, &parked);
    }
}

static void get_definition(struct loader *loader) {
    struct broker *broker = loader->broker;
    const Pb__Change *change =
        protobuf_unpack(&broker->turn.arena, &pb__change__descriptor, get_string(loader));
    if (!require(loader, change != NULL && is_definition_kind(change->what_case))) return;
    struct definition *definition = definition_create(change, &broker->turn.problem);
    if (require(loader, definition != NULL)) definition_put(broker, definition);
}

/* ---- Vhosts ---- */

static void get_dedupe(struct loader *loader, struct destination *destination) {
    uint64_t last_sequence = get_number(loader);
    if (last_sequence == 0) return;
    struct dedupe *dedupe = destination->dedupe = dedupe_create();
    dedupe->last_sequence = last_sequence;
    struct dedupe_by_hash seen = {0};
    for (struct run run = run_begin(loader, &dedupe->by_hash); run_next(loader, &run, 2, &seen);)
        dedupe_insert(dedupe, &seen);
}

static void get_timed_items(struct loader *loader, struct vhost *vhost, struct shelf *shelf) {
    struct timed_item timed = {0};
    for (struct run run = run_begin(loader, &shelf->records);
         run_next(loader, &run, 2, &timed) && hold(loader, &timed.item);) {
        shelf_put(shelf, &timed);
        vhost->totals.messages_delayed++;
    }
}

static void get_queue(struct loader *loader, struct queue *queue) {
    queue->used_ms = get_number(loader);
    get_counters(loader, queue->counters.of, MESSAGE_COUNTERS);
    struct item item = {0};
    for (struct run run = run_begin(loader, &queue->ready.records);
         run_next(loader, &run, 1, &item) && hold(loader, &item);)
        queue_insert(queue, &item);
    get_timed_items(loader, queue->base.vhost, &queue->retrying);
}

static void get_destination(struct loader *loader, struct vhost *vhost, bool is_exchange) {
    struct broker *broker = loader->broker;
    arena_reset(&broker->turn.arena);
    uint64_t id = get_id(loader), bits = get_number(loader);
    struct declaration declared = {is_exchange,         bits & BIT_DURABLE, bits & BIT_AUTO_DELETE,
                                   bits & BIT_INTERNAL, bits & BIT_QUORUM,  vhost->name};
    declared.name = get_string(loader);
    declared.type = get_string(loader);
    declared.arguments = get_string(loader);
    bool is_default = vhost->exchanges == NULL;
    if (!require(loader, declaration_is_valid(broker, &declared) &&
                             !destination_with_id(broker, id) &&
                             is_default == (declared.name.size == 0) &&
                             !destination_find(vhost, is_exchange, declared.name)))
        return;
    struct destination *made = destination_create(broker, vhost, id, &declared);
    timer_set(broker, &made->timer, get_number(loader) - 1);
    made->last_sequence = get_number(loader);
    get_dedupe(loader, made);
    if (is_exchange) {
        get_fields(loader, made, &exchange_fields);
        get_timed_items(loader, vhost, &as_exchange(made)->delayed);
    } else {
        get_queue(loader, as_queue(made));
    }
}

static struct destination *find_in(struct loader *loader, const struct vhost *vhost, uint64_t id) {
    struct destination *found = destination_with_id(loader->broker, id);
    return require(loader, found != NULL && found->vhost == vhost) ? found : NULL;
}

static void get_binding(struct loader *loader, struct exchange *source) {
    struct broker *broker = loader->broker;
    arena_reset(&broker->turn.arena);
    uint64_t id = get_id(loader);
    struct binding_request request = {source, find_in(loader, source->base.vhost, get_id(loader))};
    request.key = get_string(loader);
    request.arguments = get_string(loader);
    if (request.destination != NULL &&
        require(loader,
                source->base.name.size > 0 && !tree_from(&source->bindings, id, NO_NAME) &&
                    !tree_find_id(&request.destination->bindings_in, id) &&
                    binding_is_valid(broker, source->kind, request.key, request.arguments) &&
                    !binding_find(broker, request)))
        binding_create(broker, id, request);
}

static void get_vhost(struct loader *loader) {
    struct broker *broker = loader->broker;
    struct bytes name = get_string(loader);
    if (!require(loader, !vhost_find(broker, name) &&
                             definition_find(
                                 broker, (struct definition_key){PB__CHANGE__WHAT_VHOST, name})))
        return;
    struct vhost *vhost = vhost_create(broker, name);
    vhost->policies_are_stale = true;
    policies_refresh(broker, vhost);
    get_counters(loader, vhost->totals.counters.of, MESSAGE_COUNTERS);
    for (uint64_t left = get_number(loader); more(loader, &left);)
        get_destination(loader, vhost, true);
    require(loader, vhost->exchanges != NULL);
    for (uint64_t left = get_number(loader); more(loader, &left);)
        get_destination(loader, vhost, false);
    for (struct destination *each = vhost->exchanges; each != NULL; each = each->hh.next)
        for (uint64_t left = get_number(loader); more(loader, &left);)
            get_binding(loader, as_exchange(each));
}

/* ---- Clients ---- */

static bool may_start(const struct broker *broker, const struct consumer *model) {
    const struct channel *channel = model->channel;
    if (model->is_get || tree_find(&channel->tags, 0, model->tag)) return false;
    if (model->queue != NULL) return !tree_find_id(&broker->consumers, model->id);
    return channel->reply_consumer == NULL &&
           !tree_find(&channel->vhost->reply_consumers, 0, model->reply_address);
}

static void get_consumer(struct loader *loader, struct channel *channel) {
    struct consumer model = {.channel = channel, .id = get_id(loader)};
    uint64_t queue_id = get_number(loader), bits = get_number(loader);
    struct queue *queue = model.queue =
        queue_id != 0 ? as_queue(find_in(loader, channel->vhost, queue_id)) : NULL;
    model.no_ack = bits & BIT_NO_ACK;
    model.exclusive = bits & BIT_EXCLUSIVE;
    model.is_get = bits & BIT_GET;
    model.is_cancelled = bits & BIT_CANCELLED;
    model.prefetch = get_number(loader);
    uint64_t place = get_number(loader);
    model.turn = get_number(loader);
    model.tag = get_string(loader);
    model.arguments = get_string(loader);
    model.reply_address = get_string(loader);
    bool is_serving = !model.is_cancelled && queue != NULL;
    if (!require(loader, !consumer_of(channel, model.id) &&
                             (queue == NULL || !tree_find_id(&queue->consumers, model.id)) &&
                             (model.is_cancelled || may_start(loader->broker, &model)) &&
                             place <= (is_serving ? CONSUMER_WAITING : CONSUMER_IDLE)))
        return;
    struct consumer *consumer = consumer_register(loader->broker, &model);
    if (is_serving && (bits & BIT_SINGLE_ACTIVE)) queue->single_active = consumer;
    if (place == CONSUMER_IDLE) return;
    loader->in_line = memory_grow(loader->in_line, &loader->in_line_capacity,
                                  loader->in_line_count + 1, sizeof *loader->in_line);
    loader->in_line[loader->in_line_count++] = (struct in_line){consumer, place};
}

static void get_deliveries(struct loader *loader, struct channel *channel, struct sorted *into) {
    struct delivery delivery = {0};
    for (struct run run = run_begin(loader, into); run_next(loader, &run, 1, &delivery);) {
        struct consumer *consumer = consumer_of(channel, delivery.consumer_id);
        if (!require(loader, consumer != NULL && delivery.tag <= channel->last_tag) ||
            !hold(loader, &delivery.item))
            return;
        sorted_insert(into, &delivery);
        delivery_count_in(consumer, &delivery);
    }
}

static void get_channel(struct loader *loader, struct connection *connection) {
    struct broker *broker = loader->broker;
    uint64_t subject = get_number(loader), id = get_id(loader);
    if (!require(loader, !speaker_find(connection->speaker.lease, subject) &&
                             !tree_find_id(&broker->channels, id) &&
                             !destination_with_id(broker, id)))
        return;
    struct channel *channel = client_channel_create(broker, connection, subject, id);
    get_fields(loader, channel, &channel_fields);
    channel->last_queue = bytes_copy(get_string(loader));
    timer_set(broker, &channel->timer, get_number(loader) - 1);
    get_counters(loader, channel->counters.of, MESSAGE_COUNTERS);
    get_chunk_refs(loader, &channel->staged);
    broker->live_bytes += chunk_refs_size(channel->staged);
    for (uint64_t left = get_number(loader); more(loader, &left);) get_consumer(loader, channel);
    get_deliveries(loader, channel, &channel->unacked);
    get_deliveries(loader, channel, &channel->unwritten);
    get_deliveries(loader, channel, &channel->settled);
    struct item item = {0};
    for (struct run run = run_begin(loader, &channel->returns);
         run_next(loader, &run, 1, &item) && hold(loader, &item);)
        sorted_insert(&channel->returns, &item);
    struct offer offer = {0};
    for (struct run run = run_begin(loader, &channel->offers);
         run_next(loader, &run, 1, &offer) && require(loader, offer.kind < OFFER_KINDS) &&
         hold(loader, &offer.item);)
        sorted_insert(&channel->offers, &offer);
}

static void get_connection(struct loader *loader, struct lease *lease, uint64_t subject) {
    uint64_t id = get_id(loader);
    struct bytes packed = get_string(loader);
    if (!require(loader, !tree_find_id(&loader->broker->connections, id))) return;
    struct connection *connection =
        client_connection_create(loader->broker, lease, subject, id, packed);
    if (!require(loader, connection != NULL)) return;
    connection->connected_wall_ms = get_number(loader);
    for (uint64_t left = get_number(loader); more(loader, &left);) {
        struct queue *queue = as_queue(find_in(loader, connection->vhost, get_id(loader)));
        if (require(loader, queue != NULL && queue->owner == NULL))
            client_connection_own(connection, queue);
    }
    for (uint64_t left = get_number(loader); more(loader, &left);) get_channel(loader, connection);
}

static void get_lease(struct loader *loader) {
    struct lease_view view = {.node_id = (uint32_t)get_number(loader)};
    view.id = get_number(loader);
    view.nonce = get_number(loader);
    view.applied_batch = get_number(loader);
    view.is_open = get_number(loader);
    struct lease *lease = lease_add(loader->broker, view);
    for (uint64_t kind; (kind = get_number(loader)) != SPEAKER_CHANNEL;) {
        uint64_t subject = get_number(loader);
        if (!require(loader, !speaker_find(lease, subject))) return;
        if (kind == SPEAKER_CONNECTION) {
            get_connection(loader, lease, subject);
            continue;
        }
        struct request *request = manage_request_create(lease, subject);
        for (uint64_t left = get_number(loader); more(loader, &left);)
            manage_request_add(request, get_string(loader));
    }
}

static int compare_turns(const void *a, const void *b) {
    uint64_t first = ((const struct in_line *)a)->consumer->turn;
    uint64_t second = ((const struct in_line *)b)->consumer->turn;
    return (first > second) - (first < second);
}

static void line_consumers_up(struct loader *loader) {
    struct broker *broker = loader->broker;
    uint64_t last_turn = broker->last_turn;
    if (loader->in_line_count > 1)
        qsort(loader->in_line, loader->in_line_count, sizeof *loader->in_line, compare_turns);
    for (size_t i = 0; i < loader->in_line_count; i++) {
        broker->last_turn = loader->in_line[i].consumer->turn - 1;
        consumer_move(broker, loader->in_line[i].consumer, loader->in_line[i].place);
    }
    broker->last_turn = last_turn;
}

static void get_broker(struct loader *loader) {
    struct broker *broker = loader->broker;
    get_fields(loader, broker, &broker_fields);
    require(loader, broker->stamp.time_ms <= LOG_TIME_MAX_MS && broker->last_id <= INT64_MAX);
    broker->stamp.rules_version = (uint32_t)get_number(loader);
    broker->definitions_were_loaded = get_number(loader);
    get_counters(loader, broker->retired.of, MESSAGE_COUNTERS);
    get_counters(loader, broker->message_sizes, MESSAGE_SIZE_BUCKETS);
    for (uint64_t left = get_number(loader); more(loader, &left);) get_staged_body(loader);
    get_parked(loader);
    for (uint64_t left = get_number(loader); more(loader, &left);) get_definition(loader);
    for (uint64_t left = get_number(loader); more(loader, &left);) get_vhost(loader);
    TREE_EACH (&broker->definitions, node) {
        struct definition_key key = definition_key_of(OWNER(node, struct definition, node)->change);
        require(loader, key.vhost.size == 0 || vhost_find(broker, key.vhost));
    }
    for (uint64_t left = get_number(loader); more(loader, &left);) get_lease(loader);
    line_consumers_up(loader);
}

struct broker *broker_load(bool (*next)(void *context, struct bytes *record), void *context,
                           struct problem *problem) {
    struct loader loader = {.broker = broker_create_empty(), .next = next, .context = context};
    uint64_t version = get_number(&loader);
    bool is_known = loader.reader.failed || version == SNAPSHOT_VERSION;
    struct bytes surplus;
    if (is_known) get_broker(&loader);
    free(loader.in_line);
    if (is_known && reader_is_done(&loader.reader) && !next(context, &surplus))
        return loader.broker;
    if (is_known)
        problem_set(problem, "the broker's state in the snapshot is malformed");
    else
        problem_set(problem,
                    "the broker's state in the snapshot has version %" PRIu64
                    ", and this release reads version %d",
                    version, SNAPSHOT_VERSION);
    broker_destroy(loader.broker);
    return NULL;
}
