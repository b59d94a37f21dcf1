/* The promises. No publisher sends a message twice, so every repeat must be flagged redelivered. */
#include "run.h"

#define LABEL_START "message#"
#define LABEL_DIGITS 6
#define LABEL_BYTES (sizeof LABEL_START - 1 + LABEL_DIGITS)
#define CLOCK_SLACK_MS 2 /* Log time counts whole milliseconds. */

/* A message in one queue. */
struct copy {
    bool was_delivered, was_fresh, was_acked;
    int unreceived_count;    /* Times that it was written to a watched socket and did not arrive. */
    uint64_t ack_applied_us; /* 0 unless we know that the cluster applied an ack. */
};

struct record {
    struct message_plan plan;
    uint32_t channel;
    uint32_t last_of_transaction; /* Its own id outside one; 0 until tx.commit is sent. */
    uint64_t sent_ms;
    uint64_t taken_us;     /* When we learned that the cluster had committed it, or 0. */
    uint32_t synced_nodes; /* A bit for each. */
    bool was_rejected;
    struct copy copies[2]; /* In its queue; and in the fanout's other, or among the dead letters. */
};

struct disk_watch {
    struct ledger *ledger;
    uint32_t node_id;
};

struct socket_watch {
    struct ledger *ledger;
    enum queue queue;
    struct buffer tail; /* Too short for a label, but perhaps the start of one. */
    struct socket_watch *next;
};

struct ledger {
    struct run *run;
    struct record *records;
    size_t count, capacity;
    uint32_t channel_count;
    struct buffer label, body;
    struct disk_watch watches[SIM_NODES_MAX + 1];
    struct socket_watch *sockets;
    uint64_t lost_get_count;
};

struct ledger *ledger_create(struct run *run) {
    struct ledger *ledger = NEW(struct ledger);
    ledger->run = run;
    return ledger;
}

void ledger_destroy(struct ledger *ledger) {
    struct socket_watch *watch, *next;
    LL_FOREACH_SAFE (ledger->sockets, watch, next) {
        buffer_deinit(&watch->tail);
        free(watch);
    }
    buffer_deinit(&ledger->label);
    buffer_deinit(&ledger->body);
    free(ledger->records);
    free(ledger);
}

uint32_t ledger_add(struct ledger *ledger, struct message_plan plan) {
    uint32_t id = (uint32_t)++ledger->count;
    ledger->records =
        memory_grow(ledger->records, &ledger->capacity, id + 1, sizeof(struct record));
    ledger->records[id] = (struct record){
        .plan = plan,
        .channel = plan.previous ? ledger->records[plan.previous].channel : ledger->channel_count++,
        .last_of_transaction = plan.is_transactional ? 0 : id,
        .sent_ms = sim_now_ms(ledger->run->sim)};
    return id;
}

struct message_plan ledger_plan(const struct ledger *ledger, uint32_t id) {
    return ledger->records[id].plan;
}

struct bytes ledger_label(struct ledger *ledger, uint32_t id) {
    ledger->label.size = 0;
    buffer_printf(&ledger->label, LABEL_START "%0*u", LABEL_DIGITS, id);
    return buffer_bytes(&ledger->label);
}

/* 0 unless the bytes start with the label of a message that was sent. */
static uint32_t id_of_label(const struct ledger *ledger, struct bytes label) {
    if (label.size < LABEL_BYTES || !bytes_start_with(label, BYTES(LABEL_START))) return 0;
    uint32_t id = 0;
    for (size_t i = LABEL_BYTES - LABEL_DIGITS; i < LABEL_BYTES; i++) {
        if (label.data[i] < '0' || label.data[i] > '9') return 0;
        id = id * 10 + (label.data[i] - '0');
    }
    return id <= ledger->count ? id : 0;
}

/* Reads past the next label and returns its id, or 0 if there is no other. */
static uint32_t find_label(const struct ledger *ledger, struct reader *reader) {
    for (const uint8_t *next; reader->bytes_left > 0 &&
                              (next = memchr(reader->next, LABEL_START[0], reader->bytes_left));) {
        reader_bytes(reader, (size_t)(next - reader->next) + 1);
        uint32_t id = id_of_label(ledger, (struct bytes){next, reader->bytes_left + 1});
        if (id != 0) return id;
    }
    return 0;
}

struct bytes ledger_body(struct ledger *ledger, uint32_t id) {
    size_t size = ledger->records[id].plan.size;
    ledger->body.size = 0;
    uint64_t *words = (uint64_t *)(void *)buffer_extend(&ledger->body, size + 8);
    for (uint64_t i = 0; i <= size / 8; i++)
        words[i] = ((uint64_t)id << 32 | i) * 0x9e3779b97f4a7c15;
    return (struct bytes){ledger->body.data, size};
}

/* ---- Durability: a label that a disk has synced shows that the node has the message ---- */

static void on_durable(void *context, struct bytes bytes) {
    const struct disk_watch *watch = context;
    struct reader reader = reader_of(bytes);
    for (uint32_t id; (id = find_label(watch->ledger, &reader)) != 0;)
        watch->ledger->records[id].synced_nodes |= 1U << watch->node_id;
}

void ledger_watch_disk(struct ledger *ledger, uint32_t node_id) {
    ledger->watches[node_id] = (struct disk_watch){ledger, node_id};
    machine_watch_disk(ledger->run->sim->nodes[node_id].machine, on_durable,
                       &ledger->watches[node_id]);
}

/* A channel's commands are applied in order and a transaction whole, so one message that was taken
 * vouches for those before it and for the rest of its transaction. */
static void note_taken(struct ledger *ledger, uint32_t id, const char *sign) {
    const struct run *run = ledger->run;
    if (ledger->records[id].last_of_transaction == 0)
        run_fail(run, "message %u was %s although its transaction was never committed", id, sign);
    /* The faults never shrink the cluster so far that its majority would be smaller. */
    int majority = (int)run->sim->options.founders / 2 + 1;
    int synced = __builtin_popcount(ledger->records[id].synced_nodes);
    if (synced < majority)
        run_fail(run, "message %u was %s when only %d nodes had synced it", id, sign, synced);
    for (id = ledger->records[id].last_of_transaction; id != 0 && ledger->records[id].taken_us == 0;
         id = ledger->records[id].plan.previous)
        ledger->records[id].taken_us = world_now_us(run->world);
}

void ledger_commit_sent(struct ledger *ledger, uint32_t first_id, uint32_t last_id) {
    for (uint32_t id = last_id; id >= first_id; id = ledger->records[id].plan.previous)
        ledger->records[id].last_of_transaction = last_id;
}

void ledger_confirmed(struct ledger *ledger, uint32_t id) {
    ledger->run->totals->confirmed++;
    note_taken(ledger, id, "confirmed");
}

/* ---- Deliveries ---- */

static struct copy *copy_in(const struct ledger *ledger, uint32_t id, enum queue queue) {
    struct record *record = &ledger->records[id];
    if (queue == record->plan.queue) return &record->copies[0];
    if ((queue == QUEUE_RIGHT && record->plan.queue == QUEUE_LEFT) ||
        (queue == QUEUE_DEAD && record->was_rejected))
        return &record->copies[1];
    run_fail(ledger->run, "message %u has no business in queue %s", id, queue_name(queue));
}

static void on_written(void *context, struct bytes bytes) {
    struct socket_watch *watch = context;
    buffer_add(&watch->tail, bytes);
    struct reader reader = reader_of(buffer_bytes(&watch->tail));
    for (uint32_t id; (id = find_label(watch->ledger, &reader)) != 0;)
        copy_in(watch->ledger, id, watch->queue)->unreceived_count++;
    if (watch->tail.size >= LABEL_BYTES)
        buffer_drop_front(&watch->tail, watch->tail.size - (LABEL_BYTES - 1));
}

void ledger_watch_socket(struct ledger *ledger, struct reading *reading, struct io_stream *stream) {
    struct socket_watch *watch = NEW(struct socket_watch);
    *watch = (struct socket_watch){ledger, reading->queue};
    LL_PREPEND(ledger->sockets, watch);
    reading->is_watched = true;
    stream_watch_peer(stream, on_written, watch);
}

static void check_order(struct ledger *ledger, struct reading *reading, uint32_t id) {
    const struct record *record = &ledger->records[id];
    if (reading->queue == QUEUE_DEAD || record->plan.delay_ms > 0) return;
    if (reading->channel_count < ledger->channel_count) {
        size_t row_bytes = sizeof *reading->last_ids;
        reading->last_ids = memory_resize(reading->last_ids, ledger->channel_count * row_bytes);
        memset(reading->last_ids + reading->channel_count, 0,
               (ledger->channel_count - reading->channel_count) * row_bytes);
        reading->channel_count = ledger->channel_count;
    }
    uint32_t *last_id = &reading->last_ids[record->channel][record->plan.priority];
    if (id < *last_id)
        run_fail(ledger->run, "queue %s gave message %u after %u, which was published later",
                 queue_name(reading->queue), id, *last_id);
    *last_id = id;
}

static void check_time(const struct ledger *ledger, uint32_t id) {
    const struct record *record = &ledger->records[id];
    uint64_t waited_ms = sim_now_ms(ledger->run->sim) - record->sent_ms;
    if (waited_ms + CLOCK_SLACK_MS < record->plan.delay_ms && !ledger->run->log_time_may_jump)
        run_fail(ledger->run, "message %u came after %" PRIu64 " ms of its %u", id, waited_ms,
                 record->plan.delay_ms);
}

static void check_death_count(const struct ledger *ledger, uint32_t id, struct bytes headers) {
    struct amqp_value deaths = {0}, death = {0}, value;
    int64_t count = 0;
    amqp_table_find(headers, BYTES("x-death"), &deaths);
    struct reader array = reader_of(deaths.content);
    if (amqp_array_next(&array, &death) && amqp_table_find(death.content, BYTES("count"), &value))
        amqp_value_integer(value, &count);
    if (count != 1 || array.bytes_left > 0)
        run_fail(ledger->run, "dead letter %u does not tell of exactly one death", id);
}

uint32_t ledger_delivered(struct ledger *ledger, struct reading *reading,
                          const struct client_delivery *delivery) {
    const struct run *run = ledger->run;
    const char *queue = queue_name(reading->queue);
    uint32_t id = id_of_label(ledger, delivery->properties.message_id);
    if (id == 0) run_fail(run, "queue %s gave a message that nobody published", queue);
    if (!bytes_equal(delivery->body, ledger_body(ledger, id)))
        run_fail(run, "message %u came from queue %s with another body", id, queue);
    note_taken(ledger, id, "delivered");
    check_time(ledger, id);
    if (reading->queue == QUEUE_DEAD || reading->queue == QUEUE_EXPIRED)
        check_death_count(ledger, id, delivery->properties.headers);

    struct copy *copy = copy_in(ledger, id, reading->queue);
    if (copy->ack_applied_us != 0 && copy->ack_applied_us < reading->started_us)
        run_fail(run, "message %u came back to queue %s after its ack was applied", id, queue);
    if (reading->queue == QUEUE_DEAD && ledger->records[id].copies[0].ack_applied_us != 0)
        run_fail(run, "message %u was both acknowledged and dead-lettered", id);
    copy->was_delivered = true;
    copy->unreceived_count -= reading->is_watched;
    run->totals->delivered++;
    run->totals->redelivered += delivery->is_redelivered;
    if (delivery->is_redelivered) return id;
    if (copy->was_fresh) run_fail(run, "queue %s gave message %u twice, unflagged", queue, id);
    copy->was_fresh = true;
    check_order(ledger, reading, id);
    return id;
}

void ledger_gets_lost(struct ledger *ledger, uint64_t count) {
    ledger->lost_get_count += count;
}

void ledger_found_empty(const struct ledger *ledger, uint64_t asked_us) {
    enum queue queue = ledger->run->polled;
    uint64_t unseen_count = 0;
    for (uint32_t id = 1; id <= ledger->count; id++) {
        const struct record *record = &ledger->records[id];
        if (record->plan.queue != queue || record->taken_us == 0 || record->taken_us >= asked_us)
            continue;
        unseen_count += !record->copies[0].was_delivered;
        if (unseen_count > ledger->lost_get_count)
            run_fail(ledger->run, "queue %s was said to be empty, but has had message %u",
                     queue_name(queue), id);
    }
}

void ledger_acked(struct ledger *ledger, uint32_t id, enum queue queue) {
    copy_in(ledger, id, queue)->was_acked = true;
}

void ledger_ack_applied(struct ledger *ledger, uint32_t id, enum queue queue) {
    struct copy *copy = copy_in(ledger, id, queue);
    if (copy->ack_applied_us != 0)
        run_fail(ledger->run, "message %u left queue %s twice", id, queue_name(queue));
    copy->ack_applied_us = world_now_us(ledger->run->world);
}

void ledger_rejected(struct ledger *ledger, uint32_t id) {
    ledger->records[id].was_rejected = true;
}

static bool is_consumed(const struct copy *copy) {
    return copy->was_acked || copy->unreceived_count > 0;
}

bool ledger_is_settled(const struct ledger *ledger, struct problem *problem) {
    for (uint32_t id = 1; id <= ledger->count; id++) {
        const struct record *record = &ledger->records[id];
        bool first = is_consumed(&record->copies[0]), second = is_consumed(&record->copies[1]);
        if (record->taken_us != 0 &&
            !(record->plan.queue == QUEUE_LEFT ? first && second : first || second))
            return problem_set(problem, "message %u, sent at %" PRIu64 " ms for queue %s, is lost",
                               id, record->sent_ms, queue_name(record->plan.queue));
    }
    return true;
}
