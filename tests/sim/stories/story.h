/* The words that the stories are told in. Each fails the test if the cluster does not play along.
 */
#pragma once

#include "sim/sim.h"
#include "unit.h"

#define LEASE_MS 5000
#define PATIENCE_MS 20000 /* For what must happen, where no promise says how soon. */

/* The state is a cluster that serves, with small segments and frequent snapshots. */
int story_of_one(void **state);
int story_of_three(void **state);
int story_of_five(void **state);
int story_end(void **state);
#define STORY(name, size) cmocka_unit_test_setup_teardown(name, story_of_##size, story_end)

#define EVENTUALLY(sim, condition) assert_true(SIM_UNTIL(sim, PATIENCE_MS, condition))

uint32_t sim_follower(const struct sim *sim, unsigned rank); /* From 0. */
struct cluster *sim_cluster(const struct sim *sim, uint32_t id);
struct cluster_status sim_status(const struct sim *sim, uint32_t id);
void sim_snapshot(struct sim *sim, uint32_t id);

/* A client, with what it has seen. It lasts until the story ends. */
struct person {
    struct client *client;
    const char *queue;
    struct buffer received; /* The bodies, as in "resize(redelivered) upload". */
    uint64_t published, confirmed, delivered;
    uint64_t confirmed_ms, longest_wait_ms; /* From one confirm to the next. */
    bool is_ready, acks, only_counts;
    struct io_timer *timer;
};

struct consume {
    uint32_t node;
    uint16_t prefetch;
    bool acks;
};

struct person *sim_publisher(struct sim *sim, const char *queue, uint32_t node);
void person_publish(struct person *person, const char *text);           /* Without waiting. */
void sim_publish(struct sim *sim, const char *queue, const char *text); /* Until it is confirmed. */
struct person *sim_consume(struct sim *sim, const char *queue, struct consume how);
const char *sim_received(struct person *person); /* Gives what is on its way time to arrive. */

/* Publishes the numbers from 1 up, padded, one every two milliseconds until it is stopped. */
struct person *sim_count_up(struct sim *sim, const char *queue, uint32_t node);
void person_stop(struct person *person);
/* Consumes such numbers, and fails at a gap, a repeat or a redelivery. */
struct person *sim_count_along(struct sim *sim, const char *queue, uint32_t node);
/* The node gives out all that the counter had confirmed. */
void sim_expect_counted(struct sim *sim, const struct person *counter, uint32_t node);
/* Counts up into "jobs" for a second, until all is confirmed. */
struct person *sim_fill_queue(struct sim *sim, uint32_t node);
/* With another node dead, nothing commits without this one, and it serves from its own disk. */
void sim_expect_full_member(struct sim *sim, uint32_t node, const struct person *counter);

/* In each of the node's files that holds the text, makes a '!' of its middle. */
void sim_spoil(struct sim *sim, uint32_t node, const char *text);
#define FIRST_NUMBER "1        "
