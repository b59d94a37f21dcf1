/* Drives a broker as one node would, and writes down what its clients would see.
 *
 * Before each entry, a twin is loaded from an image of the broker. Both then apply the entry, and
 * must agree on effects, digest and the next image. So every test is also a test of snapshots. */
#pragma once

#include "unit.h"
#include "warren/amqp_properties.h"
#include "warren/broker_view.h"
#include "warren/protobuf.h"

#define CONNECTION 1                           /* The subject of guest's connection. */
enum { ALICE = 2, BOB, CAROL, SUBJECTS = 16 }; /* Its channels. */

struct rig {
    struct broker *broker;
    bool has_twin;
    uint64_t now_ms, lease, batch;
    struct buffer *log; /* By index. */
    size_t log_count, log_capacity;
    struct buffer seen[SUBJECTS], said, warnings;
    struct effect_done done; /* The latest. */
    enum effect_kind last_kind;
    struct arena arena;
};

struct rig *rig_create(void);
void rig_destroy(struct rig *rig);
int rig_set_up(void **state);
int rig_tear_down(void **state);
#define RIG_TEST(name) cmocka_unit_test_setup_teardown(name, rig_set_up, rig_tear_down)

/* Applies one command, if not NULL, whose blobs start at ENTRY_HEAD_BYTES. */
void rig_apply(struct rig *rig, Pb__Command *command, struct bytes blobs);
void rig_new_lease(struct rig *rig); /* With guest's connection and its three channels. */
void rig_connect(struct rig *rig, uint64_t subject, const char *user, const char *vhost);
void rig_advance_ms(struct rig *rig, uint64_t ms); /* And does all that falls due. */
struct buffer rig_image(struct broker *broker);    /* Each record after its length. */
struct broker *rig_load(struct bytes image, struct problem *problem);

/* What the subject was sent since the last call: "a b* ack:1-2 return:c 404". A star marks a
 * redelivery, and a dead letter has its latest reason after a slash. */
const char *rig_seen(struct rig *rig, uint64_t subject);
#define assert_seen(subject, text) assert_string_equal(rig_seen(rig, subject), text)

/* "x-max-length=2 x-overflow=drop-head on=true CC=[key" as a table. */
ProtobufCBinaryData rig_table(struct rig *rig, const char *text);

static inline ProtobufCBinaryData text_field(const char *text) {
    return field_of_bytes(bytes_of_text(text != NULL ? text : ""));
}

#define MESSAGE(Type, type, ...) (&(Pb__##Type){.base = {&pb__##type##__descriptor}, __VA_ARGS__})
#define COMMAND(who, ACTION, ...)                                                                  \
    MESSAGE(Command, command, .subject = (who), .action_case = PB__COMMAND__ACTION_##ACTION,       \
            __VA_ARGS__)
#define SEND(who, ACTION, ...) rig_apply(rig, COMMAND(who, ACTION, __VA_ARGS__), BYTES(""))
#define SEND_EMPTY(who, ACTION) SEND(who, ACTION, .sync = MESSAGE(Empty, empty, ))

struct publishing {
    const char *exchange, *key, *body, *headers, *expiration;
    uint8_t priority, flags;
    uint32_t copies, staged_bytes;
};

void rig_publish(struct rig *rig, uint64_t channel, struct publishing publishing);
#define PUBLISH(who, ...) rig_publish(rig, who, (struct publishing){__VA_ARGS__})

void rig_put(struct rig *rig, const char *queue, const char *letters); /* A message for each. */
void rig_queue(struct rig *rig, const char *name, const char *arguments);
void rig_exchange(struct rig *rig, const char *name, const char *type, const char *arguments);
void rig_bind(struct rig *rig, const char *exchange, const char *queue, const char *key);
void rig_consume(struct rig *rig, uint64_t channel, const char *queue, uint32_t prefetch);
void rig_settle(struct rig *rig, uint64_t channel, Pb__Outcome outcome, uint64_t tag);
const char *rig_drain(struct rig *rig, const char *queue); /* Through CAROL. */
struct queue_view rig_view(const struct rig *rig, const char *queue);

static inline uint64_t random_below(uint64_t *seed, uint64_t bound) {
    *seed = *seed * 6364136223846793005ULL + 1442695040888963407ULL;
    return (*seed >> 33) % bound;
}
