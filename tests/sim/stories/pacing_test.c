/* How many of a flood's messages share a commit, with each kind of consumer on another node. */
#include "story.h"

#define BACKLOG 8000
#define FLOOD 4000
#define FULL_BATCH 1000 /* At least. */

static void fill_queue(struct sim *sim, struct person *alice) {
    for (size_t i = 0; i < BACKLOG; i++) person_publish(alice, "resize");
    EVENTUALLY(sim, alice->confirmed == alice->published);
}

static struct person *consume(struct sim *sim, bool acks) {
    return sim_consume(
        sim, "jobs", (struct consume){.node = sim_follower(sim, 0), .prefetch = 10, .acks = acks});
}

/* Bob sits on his first ten messages while the queue fills. */
static struct person *fall_behind(struct sim *sim, struct person *alice) {
    struct person *bob = consume(sim, false);
    fill_queue(sim, alice);
    EVENTUALLY(sim, bob->delivered == 10);
    return bob;
}

static void ack_all(struct sim *sim, struct person *bob) {
    uint64_t last = bob->delivered;
    client_send(bob->client,
                (struct amqp_method){AMQP_BASIC_ACK, .delivery_tag = last, .multiple = true});
    EVENTUALLY(sim, bob->delivered >= last + 10);
}

static struct person *fall_behind_and_hurry(struct sim *sim, struct person *alice) {
    struct person *bob = fall_behind(sim, alice);
    bob->acks = true;
    ack_all(sim, bob);
    EVENTUALLY(sim, bob->delivered >= 100);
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
    struct person *alice = sim_publisher(sim, "jobs", sim_leader(sim));
    struct person *bob = fall_behind_and_hurry(sim, alice);
    assert_in_range(largest_batch_of_flood(sim, alice), 1, FULL_BATCH / 2);

    bob->acks = false;
    sim_advance_ms(sim, 100);
    assert_in_range(largest_batch_of_flood(sim, alice), FULL_BATCH, FLOOD);
}

static void test_pacing_ends_with_the_consumer_though_nothing_more_commits(void **state) {
    struct sim *sim = *state;
    struct person *bob = fall_behind_and_hurry(sim, sim_publisher(sim, "jobs", sim_leader(sim)));
    assert_in_range(proposer_arrears(cluster_proposer(sim_cluster(sim, 1))), 1, BACKLOG);
    bob->acks = false;
    sim_advance_ms(sim, 100);
    for (uint32_t id = 1; id <= sim->node_count; id++)
        assert_int_equal(proposer_arrears(cluster_proposer(sim_cluster(sim, id))), 0);
}

static void get_next(void *context, const struct client_delivery *delivery) {
    struct person *person = context;
    person->delivered += delivery != NULL;
    client_send(person->client,
                (struct amqp_method){AMQP_BASIC_GET, .queue = BYTES("jobs"), .no_ack = true});
}

static void test_flood_gives_way_to_a_client_that_polls(void **state) {
    struct sim *sim = *state;
    struct person *alice = sim_publisher(sim, "jobs", sim_leader(sim));
    struct person *bob = sim_publisher(sim, "jobs", sim_follower(sim, 0));
    fill_queue(sim, alice);
    bob->client->handlers.on_delivery = get_next;
    get_next(bob, NULL);
    EVENTUALLY(sim, bob->delivered >= 10);
    fill_queue(sim, alice);
    assert_in_range(largest_batch_of_flood(sim, alice), 1, FULL_BATCH / 2);
}

static void test_consumer_that_is_slow_by_itself_slows_nobody(void **state) {
    struct sim *sim = *state;
    struct person *alice = sim_publisher(sim, "jobs", sim_leader(sim)),
                  *bob = fall_behind(sim, alice);
    ack_all(sim, bob);
    sim_advance_ms(sim, 100);
    ack_all(sim, bob);
    assert_in_range(largest_batch_of_flood(sim, alice), FULL_BATCH, FLOOD);
}

static void test_consumer_that_works_off_a_deep_queue_slows_nobody(void **state) {
    struct sim *sim = *state;
    fill_queue(sim, sim_publisher(sim, "jobs", sim_leader(sim)));
    struct person *alice = sim_publisher(sim, "other", sim_leader(sim)), *bob = consume(sim, true);
    EVENTUALLY(sim, bob->delivered >= 100);
    assert_in_range(largest_batch_of_flood(sim, alice), FULL_BATCH, FLOOD);
}

static void test_slow_disks_keep_batches_large(void **state) {
    struct sim *sim = *state;
    struct person *alice = sim_publisher(sim, "jobs", sim_leader(sim));
    for (uint32_t id = 1; id <= sim->node_count; id++)
        machine_settings(sim->nodes[id].machine)->disk_delay_us = 8000;
    for (size_t i = 0; i < 20; i++) {
        person_publish(alice, "resize");
        EVENTUALLY(sim, alice->confirmed == alice->published);
    }
    fall_behind_and_hurry(sim, alice);
    assert_in_range(largest_batch_of_flood(sim, alice), FULL_BATCH / 2, FLOOD);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STORY(test_flood_gives_way_to_a_consumer_that_waits_for_commits, three),
        STORY(test_pacing_ends_with_the_consumer_though_nothing_more_commits, three),
        STORY(test_flood_gives_way_to_a_client_that_polls, three),
        STORY(test_consumer_that_is_slow_by_itself_slows_nobody, three),
        STORY(test_consumer_that_works_off_a_deep_queue_slows_nobody, three),
        STORY(test_slow_disks_keep_batches_large, three),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
