/* Messages, from when they enter a queue or a delayed exchange until they leave it.
 *
 * Every record of an item holds it once. A function that "takes" an item takes that hold over. */
#pragma once

#include "../topology/topology.h"

/* ---- items.c ---- */

struct staged_body *staged_body_find(const struct broker *broker, struct blob_ref head);
/* Copies the list. The first hold on the item that `head` names keeps the body. */
void staged_body_create(struct broker *broker, struct blob_ref head, struct chunk_refs chunks);
void staged_body_release(struct broker *broker, struct staged_body *body);
void chunk_refs_add(struct chunk_refs *chunks, struct blob_ref ref);
uint64_t chunk_refs_size(struct chunk_refs chunks);

static inline void item_hold(struct broker *broker, const struct item *item) {
    broker->live_bytes += item->size;
    if (item->flags & ITEM_STAGED) staged_body_find(broker, item_ref(item))->references++;
}

static inline void item_release(struct broker *broker, const struct item *item) {
    broker->live_bytes -= item->size;
    if (item->flags & ITEM_STAGED)
        staged_body_release(broker, staged_body_find(broker, item_ref(item)));
}

static inline const struct item *item_of_record(const void *record, size_t record_words) {
    return (const struct item *)((const uint64_t *)record + record_words) - 1;
}

/* For a message whose blob lies in the entry being applied. Nothing holds it yet. */
struct item item_create(const struct broker *broker, struct bytes blob,
                        const struct message *message, const struct amqp_properties *properties);
struct message_place item_place(const struct broker *broker, const struct item *item);
void place_copy_chunks(struct broker *broker, struct message_place *place); /* Into the turn. */
void items_release_all(struct broker *broker, struct sorted *records);

/* Fills in the zeroed place of an effect, which must outlast the item. */
static inline void place_for_effect(struct broker *broker, struct message_place *place,
                                    const struct item *item) {
    place->ref = item_ref(item);
    if (item->flags & ITEM_STAGED) place_copy_chunks(broker, place);
}

void shelf_init(struct shelf *shelf, size_t record_bytes);
void shelf_put(struct shelf *shelf, const void *record);
struct item shelf_take(struct shelf *shelf, struct sorted_cursor at);
void shelf_discard(struct broker *broker, struct shelf *shelf);

/* ---- queue.c ---- */

bool queue_would_refuse(const struct queue *queue, uint64_t more_count, uint64_t more_bytes);
/* Takes the item and puts it at the end, whatever the queue's overflow rule. */
void queue_enqueue(struct broker *broker, struct queue *queue, struct item item);
/* Takes an item that a consumer gave back. */
void queue_requeue(struct broker *broker, struct queue *queue, struct item item,
                   enum settlement why);
void queue_insert(struct queue *queue, const struct item *item); /* Where its key says. */
struct item queue_take(struct queue *queue, struct sorted_cursor at);
struct sorted_cursor queue_next_priority(const struct queue *queue, const struct item *item);
uint64_t queue_delivery_limit(const struct queue *queue);
uint64_t queue_purge(struct broker *broker, struct queue *queue); /* Returns how many went. */
void queue_empty(struct broker *broker, struct queue *queue);     /* Before it is freed. */

/* Delivers what consumers can take, and drops what is beyond the queue's limits. */
void queue_run(struct broker *broker, struct queue *queue);
/* Has it run once the command is over, when all that the command requeues is back in place. */
void queue_wake(struct broker *broker, struct queue *queue);
void queues_run_awake(struct broker *broker);

/* ---- expiry.c ---- */

uint64_t item_deadline_ms(const struct queue *queue, const struct item *item);
/* Takes the first ready message that has not expired. */
bool queue_take_first(struct broker *broker, struct queue *queue, struct item *item);
void queue_touch(struct broker *broker, struct queue *queue); /* It counts as used now. */
void queue_on_due(struct broker *broker, struct timer *timer);

/* ---- delays.c ---- */

void delays_add(struct broker *broker, struct exchange *exchange, struct item item,
                uint64_t delay_ms); /* Takes the item. */
void delays_end(struct broker *broker, struct exchange *exchange, struct sorted_cursor at,
                bool release);
void delays_release_all(struct broker *broker, struct exchange *exchange); /* In steps. */
void delays_cancel_all(struct broker *broker, struct exchange *exchange);
void delays_on_due(struct broker *broker, struct timer *timer);

/* ---- parking.c ---- */

/* Both take the item. */
void dead_letter(struct broker *broker, struct queue *queue, struct item item, enum death reason);
void park_delayed(struct broker *broker, struct exchange *exchange, struct item item);

struct origin *origin_with_id(const struct broker *broker, uint64_t id);
struct origin *origin_create(struct broker *broker, uint64_t id,
                             struct bytes content); /* Or NULL. */
void origin_destroy(struct broker *broker, struct origin *origin);
const struct parked *parked_find(const struct broker *broker, uint64_t id);
void parked_replace(struct broker *broker, const Pb__Replace *replace);

/* ---- rewrite.c ---- */

/* Whether a dead letter with these headers would come back to a queue with no client's doing. */
bool deaths_form_cycle(struct bytes headers, struct bytes queue);

/* ---- dedupe.c ---- */

struct dedupe_mark dedupe_mark_of(const struct destination *destination, struct bytes headers);
bool dedupe_recalls(const struct broker *broker, const struct dedupe *dedupe,
                    const struct dedupe_mark *mark);
void dedupe_remember(struct broker *broker, struct destination *destination,
                     const struct dedupe_mark *mark);
struct dedupe *dedupe_create(void);
void dedupe_insert(struct dedupe *dedupe, const struct dedupe_by_hash *record);
void dedupe_destroy(struct broker *broker, struct dedupe *dedupe); /* Accepts NULL. */

static inline bool deduplicates(const struct destination *destination) {
    return setting_of(destination, DEDUPLICATION) == 1;
}

static inline bool mark_is_blank(const struct dedupe_mark *mark) {
    return mark->hash[0] == 0 && mark->hash[1] == 0;
}

/* These two take any mark, and cost next to nothing for a blank one. */

static inline bool dedupe_has(const struct broker *broker, const struct destination *destination,
                              const struct dedupe_mark *mark) {
    return destination->dedupe != NULL && !mark_is_blank(mark) &&
           dedupe_recalls(broker, destination->dedupe, mark);
}

static inline void dedupe_add(struct broker *broker, struct destination *destination,
                              const struct dedupe_mark *mark) {
    if (!mark_is_blank(mark)) dedupe_remember(broker, destination, mark);
}
