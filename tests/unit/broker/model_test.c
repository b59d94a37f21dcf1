/* Priorities, both kinds of TTL, a length limit, a delivery limit, prefetch and transactions at
 * once, against a model that is a plain array and scans it for everything. */
#include "rig.h"

#include <stdio.h>

#define STEPS 150
#define SEEDS 20

enum place { UNCOMMITTED, READY, DELIVERED, GONE };

struct modelled {
    enum place place;
    unsigned priority, deliveries;
    uint64_t ttl_ms, deadline_ms, tag;
    bool is_settled; /* But not committed. */
    Pb__Outcome outcome;
    const char *death;
};

struct model {
    struct rig *rig;
    uint64_t seed, last_tag;
    unsigned max_priority, max_length, queue_ttl_ms, delivery_limit, prefetch;
    bool is_transactional;
    struct modelled messages[STEPS];
    size_t count;
    struct buffer expected;
};

#define FOR_EACH_MESSAGE(model)                                                                    \
    for (struct modelled *each = (model)->messages; each < (model)->messages + (model)->count;     \
         each++)

static size_t count_in(struct model *model, enum place place) {
    size_t count = 0;
    FOR_EACH_MESSAGE (model) count += each->place == place;
    return count;
}

static struct modelled *head_of(struct model *model) {
    struct modelled *head = NULL;
    FOR_EACH_MESSAGE (model)
        if (each->place == READY && (head == NULL || each->priority > head->priority)) head = each;
    return head;
}

static void kill_message(struct modelled *message, const char *reason) {
    message->place = GONE;
    message->death = reason;
}

static void run_queue(struct model *model) {
    for (struct modelled *head; (head = head_of(model)) != NULL;) {
        if (head->deadline_ms <= model->rig->now_ms) {
            kill_message(head, "expired");
        } else if (count_in(model, DELIVERED) < model->prefetch) {
            head->place = DELIVERED;
            head->tag = ++model->last_tag;
            buffer_printf(&model->expected, "%s%td%s", model->expected.size > 0 ? " " : "",
                          head - model->messages, head->deliveries > 0 ? "*" : "");
        } else if (count_in(model, READY) > model->max_length) {
            kill_message(head, "maxlen");
        } else {
            return;
        }
    }
}

static void enqueue(struct model *model, struct modelled *message) {
    message->place = READY;
    message->deadline_ms = model->rig->now_ms + message->ttl_ms + 1;
    run_queue(model);
}

static void carry_out(struct model *model, struct modelled *message) {
    message->is_settled = false;
    message->place = message->outcome == PB__OUTCOME__REQUEUE ? READY : GONE;
    if (message->outcome == PB__OUTCOME__REJECT) kill_message(message, "rejected");
    if (message->place == READY && ++message->deliveries > model->delivery_limit)
        kill_message(message, "delivery_limit");
}

static void publish(struct model *model) {
    struct rig *rig = model->rig;
    char body[32], expiration[32];
    unsigned priority = random_below(&model->seed, 5), ttl_ms = 1 + random_below(&model->seed, 400);
    bool has_ttl = random_below(&model->seed, 2);
    (void)snprintf(body, sizeof body, "%zu", model->count);
    (void)snprintf(expiration, sizeof expiration, "%u", ttl_ms);
    PUBLISH(BOB, .key = "q", .body = body, .priority = priority,
            .expiration = has_ttl ? expiration : NULL);
    struct modelled *message = &model->messages[model->count++];
    message->priority = min_u64(priority, model->max_priority);
    message->ttl_ms = has_ttl ? min_u64(ttl_ms, model->queue_ttl_ms) : model->queue_ttl_ms;
    if (!model->is_transactional) enqueue(model, message);
}

static void settle(struct model *model) {
    FOR_EACH_MESSAGE (model) {
        if (each->place != DELIVERED || each->is_settled || random_below(&model->seed, 2)) continue;
        each->outcome =
            random_below(&model->seed, 2) ? PB__OUTCOME__REQUEUE : random_below(&model->seed, 3);
        each->is_settled = true;
        rig_settle(model->rig, BOB, each->outcome, each->tag);
        if (!model->is_transactional) carry_out(model, each);
        run_queue(model);
        return;
    }
}

static void end_transaction(struct model *model) {
    struct rig *rig = model->rig;
    if (random_below(&model->seed, 4) == 0) {
        SEND_EMPTY(BOB, TX_ROLLBACK);
        FOR_EACH_MESSAGE (model) {
            each->is_settled = false;
            if (each->place == UNCOMMITTED) each->place = GONE;
        }
        return;
    }
    SEND_EMPTY(BOB, TX_COMMIT);
    FOR_EACH_MESSAGE (model)
        if (each->is_settled) carry_out(model, each);
    FOR_EACH_MESSAGE (model)
        if (each->place == UNCOMMITTED) enqueue(model, each);
    run_queue(model);
}

static void check(struct model *model) {
    struct rig *rig = model->rig;
    FOR_EACH_MESSAGE (model)
        if (each->place == READY && each->deadline_ms <= rig->now_ms) kill_message(each, "expired");
    assert_bytes_equal(bytes_of_text(rig_seen(rig, BOB)), buffer_bytes(&model->expected));
    model->expected.size = 0;
    assert_int_equal(rig_view(rig, "q").messages_ready, count_in(model, READY));
    assert_int_equal(rig_view(rig, "q").messages_unacked, count_in(model, DELIVERED));
}

static void check_dead_letters(struct model *model) {
    struct rig *rig = model->rig;
    struct buffer seen = {0};
    size_t count = 0;
    rig_advance_ms(rig, 0);
    FOR_EACH_MESSAGE (model) count += each->death != NULL;
    assert_int_equal(rig_view(rig, "dead").messages_ready, count);
    rig->has_twin = false;
    buffer_printf(&seen, " %s ", rig_drain(rig, "dead"));
    FOR_EACH_MESSAGE (model) {
        if (each->death == NULL) continue;
        char word[64];
        (void)snprintf(word, sizeof word, " %td/%s ", each - model->messages, each->death);
        assert_non_null(memmem(seen.data, seen.size, word, strlen(word)));
    }
    buffer_deinit(&seen);
}

static void run_seed(uint64_t seed) {
    struct rig *rig = rig_create();
    struct model model = {rig, seed, .is_transactional = seed % 2};
    model.max_priority = random_below(&model.seed, 4);
    model.max_length = random_below(&model.seed, 10);
    model.queue_ttl_ms = 100 + random_below(&model.seed, 400);
    model.delivery_limit = random_below(&model.seed, 3);
    model.prefetch = 1 + random_below(&model.seed, 4);
    char arguments[256];
    (void)snprintf(arguments, sizeof arguments,
                   "x-max-priority=%u x-max-length=%u x-message-ttl=%u x-delivery-limit=%u "
                   "x-dead-letter-exchange= x-dead-letter-routing-key=dead",
                   model.max_priority, model.max_length, model.queue_ttl_ms, model.delivery_limit);
    rig_queue(rig, "dead", NULL);
    rig_queue(rig, "q", arguments);
    rig_consume(rig, BOB, "q", model.prefetch);
    if (model.is_transactional) SEND_EMPTY(BOB, TX_SELECT);
    for (size_t step = 0; step < STEPS; step++) {
        uint64_t choice = random_below(&model.seed, 10);
        if (choice < 4)
            publish(&model);
        else if (choice < 7)
            settle(&model);
        else if (choice < 9 && model.is_transactional)
            end_transaction(&model);
        else
            rig_advance_ms(rig, random_below(&model.seed, 100));
        check(&model);
    }
    check_dead_letters(&model);
    buffer_deinit(&model.expected);
    rig_destroy(rig);
}

TEST(test_features_in_combination_match_the_model) {
    for (uint64_t seed = 1; seed <= SEEDS; seed++) run_seed(seed);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_features_in_combination_match_the_model),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
