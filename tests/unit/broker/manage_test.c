#include "rig.h"

enum { REQUEST = 5, OTHER_CONNECTION = 8, OTHER_CHANNEL };

#define CHANGE(WHAT, ...) MESSAGE(Change, change, .what_case = PB__CHANGE__WHAT_##WHAT, __VA_ARGS__)
#define VHOST(text) .vhost = MESSAGE(Vhost, vhost, .name = text_field(text))
#define USER(text) .user = MESSAGE(User, user, .name = text_field(text))
#define QUEUE(in, text)                                                                            \
    .queue = MESSAGE(QueueDefinition, queue_definition, text_field(in), text_field(text))
#define BINDING(in, from, to)                                                                      \
    .binding = MESSAGE(BindingDefinition, binding_definition, text_field(in), text_field(from),    \
                       text_field(to))
#define POLICY(name, table)                                                                        \
    .policy = MESSAGE(Policy, policy, text_field("/"), text_field(name), text_field("^q"),         \
                      .definition = rig_table(rig, table))
#define MANAGE(flags, ...) manage(rig, flags, (Pb__Change *[]){__VA_ARGS__, NULL})

enum flags { PLAIN, MORE, DRY_RUN, FIRST_START };

/* Returns a letter for each outcome. */
static const char *manage(struct rig *rig, enum flags flags, Pb__Change **changes) {
    size_t count = 0;
    while (changes[count] != NULL) count++;
    SEND(REQUEST, MANAGE,
         .manage =
             MESSAGE(Manage, manage, .n_changes = count, .changes = changes, .more = flags == MORE,
                     .dry_run = flags == DRY_RUN, .is_import = flags == FIRST_START,
                     .only_if_never_loaded = flags == FIRST_START));
    char *letters = arena_alloc(&rig->arena, rig->done.result_count + 1);
    for (size_t i = 0; i < rig->done.result_count; i++)
        letters[i] = "CU=KDA!"[rig->done.results[i].outcome];
    letters[rig->done.result_count] = '\0';
    return letters;
}

static uint64_t queue_count(const struct rig *rig) {
    return broker_view_cluster(rig->broker).totals.queues;
}

static void test_a_list_with_problems_reports_all_and_changes_nothing(void **state) {
    struct rig *rig = *state;
    assert_string_equal(MANAGE(PLAIN, CHANGE(QUEUE, QUEUE("/", "q")),
                               CHANGE(QUEUE, QUEUE("none", "q")),
                               CHANGE(BINDING, BINDING("/", "none", "q")),
                               CHANGE(POLICY, POLICY("p", "max-length=x"))),
                        "C!!!");
    assert_false(rig->done.is_applied);
    assert_int_equal(queue_count(rig), 0);
}

static void test_later_parts_build_on_earlier_ones(void **state) {
    struct rig *rig = *state;
    static const enum flags endings[] = {DRY_RUN, FIRST_START, FIRST_START, PLAIN};
    static const char *const outcomes[] = {"CCC=", "CCC=", "", "===="};
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        MANAGE(MORE, CHANGE(VHOST, VHOST("shop")), CHANGE(QUEUE, QUEUE("shop", "q")));
        Pb__Change *binding = CHANGE(BINDING, BINDING("shop", "amq.topic", "q"));
        assert_string_equal(MANAGE(endings[i], binding, binding), outcomes[i]);
        assert_int_equal(queue_count(rig), i > 0);
    }
    assert_string_equal(MANAGE(PLAIN, CHANGE(VHOST, VHOST("shop"), .remove = true)), "D");
    assert_int_equal(queue_count(rig), 0);
}

static void test_policies_reach_a_live_queue_and_the_lowest_limit_wins(void **state) {
    struct rig *rig = *state;
    struct setting_view settings[SETTING_VIEWS_MAX];
    rig_queue(rig, "q", "x-max-length=4");
    rig_put(rig, "q", "abcd");
    MANAGE(PLAIN, CHANGE(POLICY, POLICY("p", "max-length=3")),
           CHANGE(OPERATOR_POLICY, POLICY("o", "max-length=2")));
    assert_int_equal(broker_view_settings(rig->broker, BYTES("/"), BYTES("q"), false, settings), 1);
    assert_int_equal(settings[0].source, FROM_OPERATOR_POLICY);
    MANAGE(PLAIN, CHANGE(OPERATOR_POLICY, POLICY("o", ""), .remove = true));
    rig_put(rig, "q", "e");
    assert_string_equal(rig_drain(rig, "q"), "c d e");
}

static void permit(struct rig *rig, const char *write) {
    MANAGE(
        PLAIN, CHANGE(USER, USER("ann")),
        CHANGE(PERMISSION, .permission = MESSAGE(Permission, permission, text_field("/"),
                                                 text_field("ann"), .write = text_field(write))));
}

static void test_rights_are_taken_from_open_channels_and_a_deleted_user_is_closed(void **state) {
    struct rig *rig = *state;
    permit(rig, "^amq\\.topic$");
    rig_connect(rig, OTHER_CONNECTION, "ann", "/");
    PUBLISH(OTHER_CHANNEL, "amq.topic");
    assert_seen(OTHER_CHANNEL, "");
    permit(rig, "");
    PUBLISH(OTHER_CHANNEL, "amq.topic");
    assert_seen(OTHER_CHANNEL, "403");
    MANAGE(PLAIN, CHANGE(USER, USER("ann"), .remove = true));
    assert_seen(OTHER_CONNECTION, "320");
    assert_seen(CONNECTION, "");
}

static void test_amendments_to_a_user_keep_each_others_parts(void **state) {
    struct rig *rig = *state;
    ProtobufCBinaryData tag = text_field("monitoring");
#define AMEND(fields, ...)                                                                         \
    CHANGE(USER, .user = MESSAGE(User, user, text_field("ann"), fields),                           \
           .only_if = PB__PRESENCE__PRESENT,                                                       \
           .kept = MESSAGE(KeptOfUser, kept_of_user, __VA_ARGS__))
    Pb__Change *password = AMEND(.password_hash = text_field("new"), .tags = true);
    Pb__Change *tags = AMEND(.tags = &tag, .password = true);
    tags->user->n_tags = 1;
    Pb__Change *limit = AMEND(.limits = rig_table(rig, "max-channels=2"), true, true);
    Pb__Change *add = CHANGE(USER, USER("ann"), .only_if = PB__PRESENCE__ABSENT);
    assert_string_equal(MANAGE(PLAIN, password, add), "AC");
    assert_string_equal(MANAGE(PLAIN, limit), "U");
    assert_string_equal(MANAGE(PLAIN, tags, password, add, tags), "UUK=");
    const Pb__User *ann = broker_user(rig->broker, BYTES("ann"));
    assert_true(bytes_equal(bytes_of_field(ann->password_hash), BYTES("new")));
    assert_true(ann->n_tags == 1 && bytes_equal(bytes_of_field(ann->tags[0]), BYTES("monitoring")));
    assert_true(bytes_equal(bytes_of_field(ann->limits), bytes_of_field(limit->user->limits)));
}

static void test_topic_permissions_expand_the_users_name(void **state) {
    struct rig *rig = *state;
    MANAGE(PLAIN, CHANGE(TOPIC_PERMISSION, .topic_permission = MESSAGE(
                                               TopicPermission, topic_permission, text_field("/"),
                                               text_field("guest"), text_field("amq.topic"),
                                               text_field("^{username}\\."))));
    PUBLISH(BOB, "amq.topic", "guest.news");
    assert_seen(BOB, "");
    PUBLISH(BOB, "amq.topic", "ann.news");
    assert_seen(BOB, "403");
}

static void test_a_replay_moves_all_of_its_messages_or_none(void **state) {
    struct rig *rig = *state;
    struct message_view views[4];
    rig_queue(rig, "dead", NULL);
    rig_queue(rig, "work", NULL);
    rig_put(rig, "dead", "abc");
    assert_int_equal(broker_peek_queue(rig->broker, BYTES("/"), BYTES("dead"), 0, views, 4), 3);
    uint64_t ids[] = {views[0].id, 99};
    ProtobufCBinaryData destinations[] = {text_field("work"), text_field("work")};
    Pb__Change *replay =
        CHANGE(REPLAY, .replay = MESSAGE(Replay, replay, text_field("/"), text_field("dead"), 2,
                                         ids, 2, destinations));
    assert_string_equal(MANAGE(PLAIN, replay), "!");
    ids[1] = views[2].id;
    assert_string_equal(MANAGE(PLAIN, replay), "U");
    assert_string_equal(rig_drain(rig, "work"), "a c");
    assert_string_equal(rig_drain(rig, "dead"), "b");
}

static void test_one_delay_is_released_and_the_rest_cancelled(void **state) {
    struct rig *rig = *state;
    struct message_view view;
    rig_exchange(rig, "later", "x-delayed-message", "x-delayed-type=fanout");
    rig_queue(rig, "q", NULL);
    rig_bind(rig, "later", "q", "");
    PUBLISH(ALICE, "later", "", "slow", "x-delay=900");
    PUBLISH(ALICE, "later", "", "quick", "x-delay=500");
    assert_int_equal(broker_peek_delayed(rig->broker, BYTES("/"), BYTES("later"), 0, 0, &view, 1),
                     1);
    MANAGE(PLAIN, CHANGE(END_DELAYS, .end_delays = MESSAGE(EndDelays, end_delays, text_field("/"),
                                                           text_field("later"), true, false, 1,
                                                           &view.id, 1, &view.due_ms)));
    MANAGE(PLAIN, CHANGE(END_DELAYS, .end_delays = MESSAGE(EndDelays, end_delays, text_field("/"),
                                                           text_field("later"), .all = true)));
    assert_int_equal(rig->done.message_count, 1);
    rig_advance_ms(rig, 1000);
    assert_string_equal(rig_drain(rig, "q"), "quick");
}

static const char *ask_after(struct rig *rig, uint64_t channel, const char *name,
                             bool is_exchange) {
    if (is_exchange)
        SEND(channel, EXCHANGE_DECLARE,
             .exchange_declare =
                 MESSAGE(ExchangeDeclare, exchange_declare, text_field(name), .passive = true));
    else
        SEND(channel, QUEUE_DECLARE,
             .queue_declare =
                 MESSAGE(QueueDeclare, queue_declare, text_field(name), .passive = true));
    return rig_seen(rig, channel);
}

static void test_topic_permissions_cover_cc_and_bcc(void **state) {
    struct rig *rig = *state;
    MANAGE(PLAIN, CHANGE(TOPIC_PERMISSION,
                         .topic_permission = MESSAGE(
                             TopicPermission, topic_permission, text_field("/"),
                             text_field("guest"), text_field("amq.topic"), text_field("^open"))));
    PUBLISH(BOB, "amq.topic", "open", .headers = "CC=[open.too BCC=[open.also");
    assert_seen(BOB, "");
    PUBLISH(BOB, "amq.topic", "open", .headers = "CC=[secret");
    assert_seen(BOB, "403");
    PUBLISH(CAROL, "amq.topic", "open", .headers = "CC=[open.too BCC=[secret");
    assert_seen(CAROL, "403");
}

static void test_a_passive_declare_needs_no_right_to_the_name(void **state) {
    struct rig *rig = *state;
    rig_queue(rig, "hers", NULL);
    rig_queue(rig, "ours", NULL);
    permit(rig, "^hers");
    rig_connect(rig, OTHER_CONNECTION, "ann", "/");
    assert_string_equal(ask_after(rig, OTHER_CHANNEL, "hers", false), "");
    assert_string_equal(ask_after(rig, OTHER_CHANNEL, "amq.direct", true), "");
    assert_string_equal(ask_after(rig, OTHER_CHANNEL, "ours", false), "");
    assert_string_equal(ask_after(rig, OTHER_CHANNEL + 1, "missing", true), "404");
    assert_string_equal(ask_after(rig, OTHER_CHANNEL + 2, "hers", true), "404");
}

static void test_a_users_limits_count_what_is_open_now(void **state) {
    struct rig *rig = *state;
    permit(rig, "");
    MANAGE(PLAIN, CHANGE(USER, .user = MESSAGE(
                                   User, user, text_field("ann"),
                                   .limits = rig_table(rig, "max-connections=1 max-channels=3"))));
    for (int round = 0; round < 2; round++) {
        rig_connect(rig, OTHER_CONNECTION, "ann", "/");
        assert_seen(OTHER_CONNECTION, "");
        rig_connect(rig, OTHER_CONNECTION + 4, "ann", "/");
        assert_seen(OTHER_CONNECTION + 4, "530");
        SEND(REQUEST, CHANNEL_OPEN,
             .channel_open = MESSAGE(ChannelOpen, channel_open, OTHER_CONNECTION, 4));
        assert_seen(OTHER_CONNECTION, "530");
    }
}

static void test_releasing_all_delays_takes_steps_and_spares_later_messages(void **state) {
    struct rig *rig = *state;
    rig_exchange(rig, "later", "x-delayed-message", "x-delayed-type=fanout");
    rig_queue(rig, "q", NULL);
    rig_bind(rig, "later", "q", "");
    PUBLISH(ALICE, "later", .headers = "x-delay=900", .copies = 20000);
    MANAGE(PLAIN, CHANGE(END_DELAYS,
                         .end_delays = MESSAGE(EndDelays, end_delays, text_field("/"),
                                               text_field("later"), .release = true, .all = true)));
    assert_int_equal(rig->done.message_count, 20000);
    assert_in_range(broker_view_cluster(rig->broker).totals.messages_delayed, 10000, 19999);
    PUBLISH(ALICE, "later", .headers = "x-delay=500");
    rig->has_twin = false;
    rig_advance_ms(rig, 0);
    assert_int_equal(rig_view(rig, "q").messages_ready, 20000);
    rig_advance_ms(rig, 501);
    assert_int_equal(rig_view(rig, "q").messages_ready, 20001);
}

static void test_a_longer_ttl_by_policy_saves_messages_that_a_get_passed_over(void **state) {
    struct rig *rig = *state;
    rig_queue(rig, "q", NULL);
    MANAGE(PLAIN, CHANGE(POLICY, POLICY("p", "message-ttl=10")));
    PUBLISH(ALICE, .key = "q", .body = "old", .copies = 20000);
    rig->now_ms += 11;
    SEND(BOB, GET, .get = MESSAGE(Get, get, .queue = text_field("q")));
    MANAGE(PLAIN, CHANGE(POLICY, POLICY("p", "message-ttl=1000")));
    SEND(BOB, GET, .get = MESSAGE(Get, get, .queue = text_field("q")));
    assert_seen(BOB, "old");
}

static void test_policies_in_any_order_of_changes_match_a_fresh_choice(void **state) {
    struct rig *rig = *state;
    static const char *const names[] = {"a", "b", "c", "d"}, *const patterns[] = {"^q", "1", "2",
                                                                                  "no"};
    static const char *const tables[] = {"max-length=0", "max-length=1", "max-length=2"};
    uint64_t seed = 1;
    rig_queue(rig, "q1", NULL);
    rig_queue(rig, "q2", NULL);
    for (int round = 0; round < 200; round++) {
        Pb__Change *change = CHANGE(POLICY, POLICY(names[random_below(&seed, 4)], ""));
        change->policy->definition = rig_table(rig, tables[random_below(&seed, 3)]);
        change->policy->pattern = text_field(patterns[random_below(&seed, 4)]);
        change->policy->priority = (int64_t)random_below(&seed, 3);
        change->remove = random_below(&seed, 3) == 0;
        if (random_below(&seed, 3) == 0) change->what_case = PB__CHANGE__WHAT_OPERATOR_POLICY;
        MANAGE(PLAIN, change);
        /* The twin chooses afresh, and must keep as many of these. */
        PUBLISH(ALICE, .key = "q1", .copies = 3);
        PUBLISH(ALICE, .key = "q2", .copies = 3);
    }
}

static void test_a_queue_imported_with_one_policy_gets_an_older_one(void **state) {
    struct rig *rig = *state;
    MANAGE(PLAIN, CHANGE(POLICY, POLICY("old", "max-length=1")));
    MANAGE(PLAIN, CHANGE(OPERATOR_POLICY, POLICY("new", "expires=1000")),
           CHANGE(QUEUE, QUEUE("/", "q")));
    rig_put(rig, "q", "ab");
    assert_string_equal(rig_drain(rig, "q"), "b");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        RIG_TEST(test_a_list_with_problems_reports_all_and_changes_nothing),
        RIG_TEST(test_later_parts_build_on_earlier_ones),
        RIG_TEST(test_policies_reach_a_live_queue_and_the_lowest_limit_wins),
        RIG_TEST(test_rights_are_taken_from_open_channels_and_a_deleted_user_is_closed),
        RIG_TEST(test_amendments_to_a_user_keep_each_others_parts),
        RIG_TEST(test_topic_permissions_expand_the_users_name),
        RIG_TEST(test_a_replay_moves_all_of_its_messages_or_none),
        RIG_TEST(test_one_delay_is_released_and_the_rest_cancelled),
        RIG_TEST(test_topic_permissions_cover_cc_and_bcc),
        RIG_TEST(test_a_passive_declare_needs_no_right_to_the_name),
        RIG_TEST(test_a_users_limits_count_what_is_open_now),
        RIG_TEST(test_releasing_all_delays_takes_steps_and_spares_later_messages),
        RIG_TEST(test_a_longer_ttl_by_policy_saves_messages_that_a_get_passed_over),
        RIG_TEST(test_policies_in_any_order_of_changes_match_a_fresh_choice),
        RIG_TEST(test_a_queue_imported_with_one_policy_gets_an_older_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
