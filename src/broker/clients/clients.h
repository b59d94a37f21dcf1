/* Leases, and the connections, channels and consumers that live under them. */
#pragma once

#include "../queues/queues.h"

/* A consumer with no prefetch, or no acks, gets this much ahead of what its socket has taken. */
#define WINDOW_MESSAGES 4096
#define WINDOW_BYTES (8 * MIB)

/* ---- lease.c ---- */

struct lease *lease_find_open(const struct broker *broker, uint64_t id);
struct lease *lease_add(struct broker *broker, struct lease_view view);
void lease_on_open(struct broker *broker, const Pb__OpenLease *open);
void lease_end(struct broker *broker, struct lease *lease);
struct speaker *speaker_find(const struct lease *lease, uint64_t subject);
void speaker_add(struct speaker *speaker, enum speaker_kind kind, struct lease *lease,
                 uint64_t subject);
void speaker_remove(struct speaker *speaker);

/* ---- connection.c ---- */

bool client_connection_open(struct broker *broker, struct lease *lease, uint64_t subject,
                            const Pb__ConnectionOpen *open);
/* NULL if `packed` is no ConnectionOpen, or its vhost is missing. */
struct connection *client_connection_create(struct broker *broker, struct lease *lease,
                                            uint64_t subject, uint64_t id, struct bytes packed);
void client_connection_end(struct broker *broker, struct connection *connection);
/* Ends it and tells its node, with the refusal that was last noted. */
void client_connection_expel(struct broker *broker, struct connection *connection);
void client_connection_own(struct connection *connection, struct queue *queue);

bool client_channel_open(struct broker *broker, struct connection *connection, uint64_t subject,
                         uint32_t number);
struct channel *client_channel_create(struct broker *broker, struct connection *connection,
                                      uint64_t subject, uint64_t id);
void client_channel_end(struct broker *broker, struct channel *channel);

/* ---- credit.c: whose turn it is ---- */

struct consumer *consumer_whose_turn(struct broker *broker, struct queue *queue);
void consumer_move(struct broker *broker, struct consumer *consumer, enum consumer_place place);
void consumer_review(struct broker *broker,
                     struct consumer *consumer); /* After its credit changed. */
void channel_share_credit(struct broker *broker, struct channel *channel);
bool consumer_credit_is_low(const struct consumer *consumer);
void tier_join(struct consumer *consumer, int64_t priority);
void tier_leave(struct consumer *consumer);

/* ---- consumer.c ---- */

/* Copies the model's stored fields. It gets no message until it is reviewed. */
struct consumer *consumer_register(struct broker *broker, const struct consumer *model);
void consumer_stop(struct broker *broker, struct consumer *consumer); /* May delete its queue. */
void consumer_free_if_done(struct consumer *consumer);
void consumers_lose_queue(struct broker *broker, struct queue *queue);
uint64_t consumer_timeout_ms(const struct consumer *consumer); /* UNSET for none. */

static inline struct consumer *consumer_of(const struct channel *channel, uint64_t id) {
    return OWNER(tree_find_id(&channel->consumers, id), struct consumer, at_channel);
}

/* ---- delivery.c ---- */

void consumer_deliver(struct broker *broker, struct consumer *consumer, const struct item *item);
void delivery_count_in(struct consumer *consumer, const struct delivery *delivery);
/* Takes a delivery that is no longer in any of the channel's lists. */
void delivery_settle(struct broker *broker, struct channel *channel,
                     const struct delivery *delivery, enum settlement how);
void deliveries_requeue(struct broker *broker, struct channel *channel, struct sorted *deliveries,
                        enum settlement how);
void deliveries_check_timeout(struct broker *broker, struct channel *channel); /* May end it. */

/* ---- publish.c ---- */

struct reader blobs_from(const struct broker *broker, uint32_t position);
struct dedupe_mark target_mark(const struct target *target, struct bytes headers);
/* These count what they find. */
bool target_has_seen(struct broker *broker, const struct target *target,
                     const struct dedupe_mark *mark);
/* Holds the item anew. */
void target_give(struct broker *broker, const struct target *target, const struct item *item,
                 const struct dedupe_mark *mark, uint64_t delay_ms);
void message_give_back(struct broker *broker, struct channel *channel, struct item item);
void staged_chunks_drop(struct broker *broker, struct channel *channel);

/* ---- transaction.c ---- */

/* Keeps the message and the broker's plan for it until the commit. */
bool transaction_add(struct broker *broker, struct channel *channel, struct exchange *exchange,
                     const struct item *item, struct bytes headers, bool is_mandatory);
void transaction_continue_commit(struct broker *broker, struct channel *channel);
/* Completes a commit that is under way, if any, as whatever comes next must follow all of it. */
void transaction_finish_commit(struct broker *broker, struct channel *channel);
void transaction_roll_back(struct broker *broker, struct channel *channel);

/* ---- Commands of a channel. One that returns false has refused, and the channel will end ---- */

typedef bool channel_command(struct broker *broker, struct channel *channel,
                             const Pb__Command *command);

channel_command apply_publish, apply_stage, apply_confirm_select;             /* publish.c */
channel_command apply_settle, apply_written, apply_recover;                   /* delivery.c */
channel_command apply_consume, apply_cancel, apply_get, apply_qos;            /* consumer.c */
channel_command apply_tx_select, apply_tx_commit, apply_tx_rollback;          /* transaction.c */
channel_command apply_exchange_declare, apply_exchange_delete, apply_binding; /* declare.c */
channel_command apply_queue_declare, apply_queue_delete, apply_queue_purge;

/* The queue that a command names, if the channel may use it so. NULL after refusing. */
struct queue *queue_for_reading(struct broker *broker, struct channel *channel,
                                ProtobufCBinaryData field);
