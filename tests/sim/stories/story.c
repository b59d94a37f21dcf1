#include "story.h"
#include "warren/log.h"

#include <inttypes.h>
#include <stdio.h>

#define NUMBER_BYTES 300

static int begin(void **state, uint32_t founders) {
    log_set_level(getenv("WARREN_SIM_VERBOSE") != NULL ? LOG_DEBUG : LOG_NOTHING);
    struct sim *sim = sim_create((struct sim_options){
        .seed = founders,
        .founders = founders,
        .store_tuning = {64 * KIB, .cache_bytes = 32 * KIB, .snapshot_after_bytes = 64 * KIB},
        .trailing_bytes = 32 * KIB});
    *state = sim;
    return !SIM_UNTIL(sim, PATIENCE_MS, sim_is_whole(sim));
}

int story_of_one(void **state) {
    return begin(state, 1);
}

int story_of_three(void **state) {
    return begin(state, 3);
}

int story_of_five(void **state) {
    return begin(state, 5);
}

int story_end(void **state) {
    struct sim *sim = *state;
    for (const struct client *client = sim->clients; client != NULL; client = client->next) {
        struct person *person = client->context;
        io_timer_destroy(person->timer);
        buffer_deinit(&person->received);
        free(person);
    }
    sim_destroy(sim);
    return 0;
}

uint32_t sim_follower(const struct sim *sim, unsigned rank) {
    assert_int_not_equal(sim_leader(sim), 0);
    return (sim_leader(sim) + rank) % sim->node_count + 1;
}

struct cluster *sim_cluster(const struct sim *sim, uint32_t id) {
    assert_non_null(sim->nodes[id].node);
    return sim->nodes[id].node->cluster;
}

struct cluster_status sim_status(const struct sim *sim, uint32_t id) {
    struct cluster_status status;
    cluster_status(sim_cluster(sim, id), &status);
    return status;
}

void sim_snapshot(struct sim *sim, uint32_t id) {
    uint64_t index = cluster_request_snapshot(sim_cluster(sim, id));
    EVENTUALLY(sim, sim_status(sim, id).snapshot_index >= index &&
                        !store_is_snapshotting(cluster_store(sim_cluster(sim, id))));
}

static void on_method(void *context, const struct amqp_method *method) {
    struct person *person = context;
    uint64_t now_ms = sim_now_ms(person->client->sim);
    assert_int_not_equal(method->id, AMQP_BASIC_NACK);
    if (method->id == AMQP_CONFIRM_SELECT_OK || method->id == AMQP_BASIC_CONSUME_OK) {
        person->is_ready = true;
        person->confirmed_ms = now_ms;
    } else if (method->id == AMQP_BASIC_ACK) {
        assert_in_range(method->delivery_tag, person->confirmed + 1,
                        method->multiple ? person->published : person->confirmed + 1);
        person->confirmed = method->delivery_tag;
        person->longest_wait_ms = max_u64(person->longest_wait_ms, now_ms - person->confirmed_ms);
        person->confirmed_ms = now_ms;
    }
}

static void write_number(char *text, uint64_t number) {
    (void)snprintf(text, NUMBER_BYTES + 1, "%-*" PRIu64, NUMBER_BYTES, number);
}

static void on_delivery(void *context, const struct client_delivery *delivery) {
    struct person *person = context;
    person->delivered++;
    if (person->only_counts) {
        char expected[NUMBER_BYTES + 1];
        write_number(expected, person->delivered);
        assert_bytes_equal(delivery->body, bytes_of_text(expected));
        assert_false(delivery->is_redelivered);
    } else {
        buffer_printf(&person->received, "%s%.*s%s", person->delivered > 1 ? " " : "",
                      BYTES_PRINTED(delivery->body),
                      delivery->is_redelivered ? "(redelivered)" : "");
    }
    if (person->acks)
        client_send(person->client,
                    (struct amqp_method){AMQP_BASIC_ACK, .delivery_tag = delivery->tag});
}

static struct person *arrive(struct sim *sim, const char *queue, uint32_t node) {
    struct person *person = NEW(struct person);
    person->queue = queue;
    person->client =
        client_create(sim, node, (struct client_handlers){on_method, on_delivery}, person);
    client_send(
        person->client,
        (struct amqp_method){AMQP_QUEUE_DECLARE, .queue = bytes_of_text(queue), .durable = true});
    return person;
}

static struct person *await_ready(struct sim *sim, struct person *person) {
    EVENTUALLY(sim, person->is_ready || person->client->is_closed);
    if (!person->is_ready) fail_msg("the client was closed: %s", person->client->reply_text);
    return person;
}

struct person *sim_publisher(struct sim *sim, const char *queue, uint32_t node) {
    struct person *person = arrive(sim, queue, node);
    client_send(person->client, (struct amqp_method){AMQP_CONFIRM_SELECT});
    return await_ready(sim, person);
}

void person_publish(struct person *person, const char *text) {
    person->published++;
    client_publish(person->client, "", person->queue, &(struct amqp_properties){0},
                   bytes_of_text(text));
}

void sim_publish(struct sim *sim, const char *queue, const char *text) {
    EVENTUALLY(sim, sim_leader(sim) != 0);
    struct person *person = sim_publisher(sim, queue, sim_leader(sim));
    person_publish(person, text);
    EVENTUALLY(sim, person->confirmed == 1);
}

static struct person *subscribe(struct sim *sim, struct person *person, uint16_t prefetch) {
    client_send(person->client, (struct amqp_method){AMQP_BASIC_QOS, .prefetch_count = prefetch});
    client_send(person->client,
                (struct amqp_method){AMQP_BASIC_CONSUME, .queue = bytes_of_text(person->queue)});
    return await_ready(sim, person);
}

struct person *sim_consume(struct sim *sim, const char *queue, struct consume how) {
    struct person *person = arrive(sim, queue, how.node);
    person->acks = how.acks;
    return subscribe(sim, person, how.prefetch);
}

const char *sim_received(struct person *person) {
    sim_advance_ms(person->client->sim, 50);
    return person->received.size > 0 ? (const char *)person->received.data : "";
}

static void publish_next_number(void *context) {
    struct person *person = context;
    if (person->client->is_closed) return;
    char text[NUMBER_BYTES + 1];
    write_number(text, person->published + 1);
    person_publish(person, text);
    io_timer_start(person->timer, 2);
}

struct person *sim_count_up(struct sim *sim, const char *queue, uint32_t node) {
    struct person *person = sim_publisher(sim, queue, node);
    person->timer = io_timer_create(machine_io(sim->client_machine), publish_next_number, person);
    publish_next_number(person);
    return person;
}

void person_stop(struct person *person) {
    io_timer_stop(person->timer);
}

struct person *sim_count_along(struct sim *sim, const char *queue, uint32_t node) {
    struct person *person = arrive(sim, queue, node);
    person->acks = person->only_counts = true;
    return subscribe(sim, person, 100);
}

void sim_expect_counted(struct sim *sim, const struct person *counter, uint32_t node) {
    assert_true(counter->confirmed > 0);
    const struct person *reader = sim_count_along(sim, counter->queue, node);
    EVENTUALLY(sim, reader->delivered >= counter->confirmed);
}

struct person *sim_fill_queue(struct sim *sim, uint32_t node) {
    struct person *alice = sim_count_up(sim, "jobs", node);
    sim_advance_ms(sim, 1000);
    person_stop(alice);
    EVENTUALLY(sim, alice->confirmed == alice->published);
    return alice;
}

void sim_expect_full_member(struct sim *sim, uint32_t node, const struct person *counter) {
    EVENTUALLY(sim, sim_is_whole(sim) && sim_is_level(sim));
    uint32_t leader = sim_leader(sim);
    assert_int_equal(sim_status(sim, node).digest, sim_status(sim, leader).digest);
    sim_crash(sim, leader != node ? leader : sim_follower(sim, 0), CRASH_KILL);
    sim_expect_counted(sim, counter, node);
}

struct spoiling {
    struct machine *machine;
    struct bytes text;
    unsigned count;
};

static void spoil_file(void *context, const char *path) {
    struct spoiling *spoiling = context;
    size_t size = 0;
    uint8_t *bytes = machine_file(spoiling->machine, path, &size);
    uint8_t *found =
        size > 0 ? memmem(bytes, size, spoiling->text.data, spoiling->text.size) : NULL;
    if (found == NULL) return;
    found[spoiling->text.size / 2] = '!';
    spoiling->count++;
}

void sim_spoil(struct sim *sim, uint32_t node, const char *text) {
    struct spoiling spoiling = {sim->nodes[node].machine, bytes_of_text(text)};
    machine_list_files(spoiling.machine, spoil_file, &spoiling);
    assert_true(spoiling.count > 0);
}
