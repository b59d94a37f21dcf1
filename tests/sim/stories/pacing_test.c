/* How many of a flood's messages share a commit, with each kind of consumer on another node. */
#include "story.h"

#define BACKLOG 8000
#define FLOOD 4000
#define FULL_BATCH 1000 /* At least. */

static struct person *fill_queue(struct sim *sim) {
    struct person *alice = sim_publisher(sim, "jobs", sim_leader(sim));
    while (alice->published < BACKLOG) person_publish(alice, "resize");
    EVENTUALLY(sim, alice->confirmed == BACKLOG);
    return alice;
}

static struct person *consume(struct sim *sim, bool acks) {
    struct person *bob = sim_consume(
        sim, "jobs", (struct consume){.node = sim_follower(sim, 0), .prefetch = 10, .acks = acks});
    EVENTUALLY(sim, bob->delivered >= (acks ? 100 : 10));
    return bob;
}

static uint64_t largest_batch_of_flood(struct sim *sim, struct person *alice) {
    uint64_t largest = 0;
    for (size_t i = 0; i < FLOOD; i++) person_publish(alice, "upload");
    while (alice->confirmed < alice->published) {
        uint64_t before = alice->confirmed;
        EVENTUALLY(sim, alice->confirmed > before);
        largest = max_u64(largest, alice->confirmed - before);
    }
    return largest;
}

static void test_flood_gives_way_to_a_consumer_that_waits_for_commits(void **state) {
    struct sim *sim = *state;
    struct person *alice = fill_queue(sim), *bob = consume(sim, true);
    assert_in_range(largest_batch_of_flood(sim, alice), 1, FULL_BATCH / 2);

    bob->acks = false;
    sim_advance_ms(sim, 100);
    assert_in_range(largest_batch_of_flood(sim, alice), FULL_BATCH, FLOOD);
}

static void test_pacing_ends_with_the_consumer_though_nothing_more_commits(void **state) {
    struct sim *sim = *state;
    fill_queue(sim);
    struct person *bob = consume(sim, true);
    assert_in_range(proposer_backlog(cluster_proposer(sim_cluster(sim, 1))), 1, BACKLOG);
    bob->acks = false;
    sim_advance_ms(sim, 100);
    for (uint32_t id = 1; id <= sim->node_count; id++)
        assert_int_equal(proposer_backlog(cluster_proposer(sim_cluster(sim, id))), 0);
}

static void get_next(void *context, const struct client_delivery *delivery) {
    struct person *person = context;
    person->delivered += delivery != NULL;
    client_send(person->client,
                (struct amqp_method){AMQP_BASIC_GET, .queue = BYTES("jobs"), .no_ack = true});
}

static void test_flood_gives_way_to_a_client_that_polls(void **state) {
    struct sim *sim = *state;
    struct person *alice = fill_queue(sim), *bob = sim_publisher(sim, "jobs", sim_follower(sim, 0));
    bob->client->handlers.on_delivery = get_next;
    get_next(bob, NULL);
    EVENTUALLY(sim, bob->delivered >= 10);
    assert_in_range(largest_batch_of_flood(sim, alice), 1, FULL_BATCH / 2);
}

static void test_consumer_that_is_slow_by_itself_slows_nobody(void **state) {
    struct sim *sim = *state;
    struct person *alice = fill_queue(sim), *bob = consume(sim, false);
    sim_advance_ms(sim, 100);
    client_send(bob->client,
                (struct amqp_method){AMQP_BASIC_ACK, .delivery_tag = 10, .multiple = true});
    EVENTUALLY(sim, bob->delivered == 20);
    assert_in_range(largest_batch_of_flood(sim, alice), FULL_BATCH, FLOOD);
}

static void test_slow_disks_keep_batches_large(void **state) {
    struct sim *sim = *state;
    struct person *alice = fill_queue(sim);
    for (uint32_t id = 1; id <= sim->node_count; id++)
        machine_settings(sim->nodes[id].machine)->disk_delay_us = 8000;
    for (size_t i = 0; i < 20; i++) {
        person_publish(alice, "resize");
        EVENTUALLY(sim, alice->confirmed == alice->published);
    }
    consume(sim, true);
    assert_in_range(largest_batch_of_flood(sim, alice), FULL_BATCH / 2, FLOOD);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STORY(test_flood_gives_way_to_a_consumer_that_waits_for_commits, three),
        STORY(test_pacing_ends_with_the_consumer_though_nothing_more_commits, three),
        STORY(test_flood_gives_way_to_a_client_that_polls, three),
        STORY(test_consumer_that_is_slow_by_itself_slows_nobody, three),
        STORY(test_slow_disks_keep_batches_large, three),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
