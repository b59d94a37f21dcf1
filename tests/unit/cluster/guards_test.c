/* Each test drives one libraft instance into the case that a guard exists for. */
#include "cluster/configuration.h"
#include "cluster/guards.h"
#include "unit.h"

#define LOG_ENTRIES_MAX 16

struct member {
    struct guarded_raft guarded;
    uint64_t terms[LOG_ENTRIES_MAX];
    uint64_t now_ms;
    struct raft_update update;
};

static uint64_t term_at(void *log, uint64_t index) {
    return ((struct member *)log)->terms[index];
}

static void step(struct member *member, struct raft_event event) {
    struct raft_update *update = &member->update;
    event.time = member->now_ms;
    assert_int_equal(guarded_step(&member->guarded, &event, update), 0);
    if (!update_has(update, RAFT_UPDATE_ENTRIES)) return;
    for (size_t i = update->entries.index; i < LOG_ENTRIES_MAX; i++) member->terms[i] = 0;
    member->terms[update->entries.index] = update->entries.batch->term;
    if (update->entries.batch->type == RAFT_BARRIER) raft_free(update->entries.batch->batch);
}

/* One letter for each node from 1 on: 'v' for a voter, 's' for a standby. */
static struct raft_configuration members_of(const char *roles) {
    struct raft_configuration members;
    raft_configuration_init(&members);
    for (size_t i = 0; roles[i] != '\0'; i++)
        configuration_add(&members, i + 1, "", roles[i] == 'v' ? RAFT_VOTER : RAFT_STANDBY);
    return members;
}

static struct raft_entry change_to(const char *roles, uint64_t term) {
    struct raft_configuration members = members_of(roles);
    struct buffer content = {0};
    configuration_encode(&content, &members);
    raft_configuration_close(&members);
    return (struct raft_entry){
        .term = term, .type = RAFT_CHANGE, .buf = {content.data, content.size}};
}

/* Node 1, as a follower whose log holds the founding entry. */
static struct member *start(const char *roles, uint64_t term) {
    struct member *member = NEW(struct member);
    struct raft_entry founding = change_to(roles, 1);
    guarded_init(&member->guarded, 1, 7);
    member->guarded.term_at = term_at;
    member->guarded.log = member;
    member->terms[1] = 1;
    member->now_ms = 10000;
    step(member,
         (struct raft_event){
             .type = RAFT_START,
             .start = {.term = term, .start_index = 1, .entries = &founding, .n_entries = 1}});
    free(founding.buf.base);
    return member;
}

static void finish(struct member *member) {
    guarded_deinit(&member->guarded);
    free(member);
}

static void receive(struct member *member, uint64_t from, struct raft_message message) {
    message.server_id = from;
    message.server_address = "";
    step(member, (struct raft_event){.type = RAFT_RECEIVE, .receive.message = &message});
}

/* An entry without a type makes a heartbeat. */
static void append(struct member *member, uint64_t term, uint64_t after, uint64_t commit,
                   struct raft_entry entry) {
    receive(member, 2,
            (struct raft_message){.type = RAFT_APPEND_ENTRIES,
                                  .append_entries = {.term = term,
                                                     .prev_log_index = after,
                                                     .prev_log_term = member->terms[after],
                                                     .leader_commit = commit,
                                                     .entries = &entry,
                                                     .n_entries = entry.type != 0}});
    free(entry.buf.base);
}

static struct raft_entry command(uint64_t term) {
    return (struct raft_entry){.term = term, .type = RAFT_COMMAND};
}

static void persist(struct member *member) {
    step(member,
         (struct raft_event){.type = RAFT_PERSISTED_ENTRIES,
                             .persisted_entries.index = raft_last_index(&member->guarded.raft)});
}

static void grant_vote(struct member *member, uint64_t term, bool pre_vote) {
    receive(member, 2,
            (struct raft_message){
                .type = RAFT_REQUEST_VOTE_RESULT,
                .request_vote_result = {
                    .version = 2, .term = term, .vote_granted = true, .pre_vote = pre_vote}});
}

static struct raft_request_vote_result ask_vote(struct member *member, uint64_t term,
                                                bool pre_vote) {
    receive(member, 3,
            (struct raft_message){.type = RAFT_REQUEST_VOTE,
                                  .request_vote = {.version = 2,
                                                   .term = term,
                                                   .candidate_id = 3,
                                                   .last_log_index = 9,
                                                   .last_log_term = 1,
                                                   .pre_vote = pre_vote}});
    assert_int_equal(member->update.messages.n, 1);
    return member->update.messages.batch[0].request_vote_result;
}

static struct member *start_leading_term_2(void) {
    struct member *member = start("vvv", 1);
    member->now_ms += 2 * (uint64_t)ELECTION_TIMEOUT_MS;
    step(member, (struct raft_event){.type = RAFT_TIMEOUT});
    grant_vote(member, 2, true);
    grant_vote(member, 2, false);
    assert_int_equal(member->guarded.raft.state, RAFT_LEADER);
    return member;
}

static void submit(struct member *member) {
    struct raft_entry entry = command(2);
    entry.batch = &entry;
    step(member, (struct raft_event){.type = RAFT_SUBMIT, .submit = {&entry, 1}});
}

static void answer(struct member *member, uint64_t rejected, uint64_t last_index) {
    receive(member, 2,
            (struct raft_message){
                .type = RAFT_APPEND_ENTRIES_RESULT,
                .append_entries_result = {
                    .version = 2, .term = 2, .rejected = rejected, .last_log_index = last_index}});
}

static void tick(struct member *member) {
    member->now_ms += TICK_MS;
    step(member, (struct raft_event){.type = RAFT_TIMEOUT});
}

TEST(test_guard_1_reply_to_an_old_term_acknowledges_nothing) {
    struct member *member = start("vvv", 5);
    append(member, 4, 1, 1, command(4));
    const struct raft_append_entries_result *reply =
        &member->update.messages.batch[0].append_entries_result;
    assert_int_equal(reply->term, 5);
    assert_int_equal(reply->rejected, 0);
    assert_int_equal(reply->last_log_index, 0);
    finish(member);
}

TEST(test_guard_2_old_message_does_not_move_the_commit_index_back) {
    struct member *member = start("vvv", 1);
    for (uint64_t after = 1; after <= 4; after++) append(member, 1, after, 4, command(1));
    append(member, 1, 1, 5, command(1));
    assert_int_equal(raft_commit_index(&member->guarded.raft), 4);
    finish(member);
}

TEST(test_guard_2_compacted_entry_is_not_appended_again) {
    struct member *member = start("vvv", 1);
    for (uint64_t after = 1; after <= 4; after++) append(member, 1, after, after + 1, command(1));
    persist(member);
    step(member, (struct raft_event){.type = RAFT_SNAPSHOT,
                                     .snapshot.metadata = {.index = 5,
                                                           .term = 1,
                                                           .configuration = members_of("vvv"),
                                                           .configuration_index = 1}});
    append(member, 1, 0, 5, change_to("vvv", 1));
    assert_int_equal(raft_last_index(&member->guarded.raft), 5);
    finish(member);
}

TEST(test_guard_3_change_in_a_message_of_its_own_is_rolled_back_with_its_entry) {
    struct member *member = start("vvv", 1);
    append(member, 1, 1, 1, command(1));
    append(member, 1, 2, 1, change_to("vvvs", 1));
    assert_int_equal(member->guarded.raft.configuration_uncommitted_index, 3);
    append(member, 2, 2, 1, command(2));
    assert_int_equal(member->guarded.raft.configuration.n, 3);
    finish(member);
}

TEST(test_guard_4_dropping_a_second_change_keeps_the_first) {
    struct member *member = start("vvv", 1);
    append(member, 1, 1, 1, change_to("vvvs", 1));
    append(member, 1, 2, 1, change_to("vvvss", 1));
    append(member, 2, 2, 1, command(2));
    assert_int_equal(member->guarded.raft.configuration.n, 4);
    finish(member);
}

TEST(test_guard_5_only_a_sole_voter_needs_a_new_term_at_start) {
    const char *const roles[] = {"v", "vs", "sv", "vv"};
    const bool needs[] = {true, true, false, false};
    for (size_t i = 0; i < COUNT_OF(roles); i++) {
        struct raft_configuration members = members_of(roles[i]);
        assert_int_equal(guard_needs_new_term(&members, 1), needs[i]);
        raft_configuration_close(&members);
    }
}

TEST(test_guard_8_late_pre_vote_does_not_raise_a_followers_term) {
    struct member *member = start("vvv", 1);
    grant_vote(member, 2, true);
    assert_int_equal(raft_current_term(&member->guarded.raft), 1);
    finish(member);
}

TEST(test_guard_9_pre_vote_reply_tells_of_a_higher_term) {
    struct member *member = start("vvv", 7);
    assert_int_equal(ask_vote(member, 3, true).term, 7);
    finish(member);
}

TEST(test_guard_10_late_rejection_does_not_resend_what_was_acknowledged) {
    struct member *member = start_leading_term_2();
    for (int i = 0; i < 4; i++) submit(member);
    answer(member, 0, 3);
    tick(member);
    tick(member); /* Silence has put the follower back to probing, from index 4. */
    answer(member, 3, 1);
    tick(member);
    assert_int_equal(member->update.messages.batch[0].append_entries.prev_log_index, 3);
    finish(member);
}

TEST(test_guard_11_entry_on_an_idle_log_goes_to_everyone_at_once) {
    struct member *member = start_leading_term_2();
    answer(member, 0, 1);
    tick(member);
    tick(member);
    submit(member);
    assert_int_equal(member->update.messages.n, 2);
    finish(member);
}

TEST(test_guard_12_follower_votes_only_once_its_leader_is_lost) {
    struct member *member = start("vvv", 1);
    append(member, 1, 1, 1, (struct raft_entry){0});
    assert_false(ask_vote(member, 2, true).vote_granted);
    member->guarded.leader_link_closed = true;
    assert_true(ask_vote(member, 2, true).vote_granted);

    append(member, 1, 1, 1, (struct raft_entry){0});
    assert_false(ask_vote(member, 2, true).vote_granted);
    member->now_ms += ELECTION_TIMEOUT_MS;
    assert_true(ask_vote(member, 2, true).vote_granted);
    finish(member);
}

TEST(test_guard_13_standby_that_missed_its_promotion_votes) {
    struct member *member = start("svv", 1);
    assert_true(ask_vote(member, 2, false).vote_granted);
    assert_int_equal(member->guarded.raft.configuration.servers[0].role, RAFT_STANDBY);
    finish(member);
}

TEST(test_guard_15_vote_in_a_new_term_forgets_the_old_leader) {
    struct member *member = start("vvv", 1);
    append(member, 1, 1, 1, (struct raft_entry){0});
    member->guarded.leader_link_closed = true;
    assert_true(ask_vote(member, 2, false).vote_granted);
    assert_int_equal(member->guarded.raft.follower_state.current_leader.id, 0);
    finish(member);
}

TEST(test_guard_16_snapshot_may_be_repeated_on_an_empty_log) {
    struct member *member = NEW(struct member);
    struct raft_snapshot_metadata snapshot = {5, 1, members_of("vvv"), 1};
    guarded_init(&member->guarded, 1, 7);
    step(member,
         (struct raft_event){.type = RAFT_START,
                             .start = {.term = 1, .metadata = &snapshot, .start_index = 6}});
    snapshot.configuration = members_of("vvv");
    step(member, (struct raft_event){.type = RAFT_SNAPSHOT, .snapshot.metadata = snapshot});
    assert_int_equal(raft_last_index(&member->guarded.raft), 5);
    finish(member);
}

TEST(test_list_of_members_that_is_cut_short_is_refused) {
    struct raft_entry change = change_to("vvs", 1);
    struct raft_configuration members;
    const size_t used_bytes = 9 + 3 * (8 + sizeof "1=" + 1);
    for (size_t size = 0; size < used_bytes; size++)
        assert_false(configuration_decode((struct bytes){change.buf.base, size}, &members));
    assert_true(configuration_decode((struct bytes){change.buf.base, used_bytes}, &members));
    assert_int_equal(configuration_voter_count(&members), 2);
    raft_configuration_close(&members);
    free(change.buf.base);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_guard_1_reply_to_an_old_term_acknowledges_nothing),
        cmocka_unit_test(test_guard_2_old_message_does_not_move_the_commit_index_back),
        cmocka_unit_test(test_guard_2_compacted_entry_is_not_appended_again),
        cmocka_unit_test(test_guard_3_change_in_a_message_of_its_own_is_rolled_back_with_its_entry),
        cmocka_unit_test(test_guard_4_dropping_a_second_change_keeps_the_first),
        cmocka_unit_test(test_guard_5_only_a_sole_voter_needs_a_new_term_at_start),
        cmocka_unit_test(test_guard_8_late_pre_vote_does_not_raise_a_followers_term),
        cmocka_unit_test(test_guard_9_pre_vote_reply_tells_of_a_higher_term),
        cmocka_unit_test(test_guard_10_late_rejection_does_not_resend_what_was_acknowledged),
        cmocka_unit_test(test_guard_11_entry_on_an_idle_log_goes_to_everyone_at_once),
        cmocka_unit_test(test_guard_12_follower_votes_only_once_its_leader_is_lost),
        cmocka_unit_test(test_guard_13_standby_that_missed_its_promotion_votes),
        cmocka_unit_test(test_guard_15_vote_in_a_new_term_forgets_the_old_leader),
        cmocka_unit_test(test_guard_16_snapshot_may_be_repeated_on_an_empty_log),
        cmocka_unit_test(test_list_of_members_that_is_cut_short_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
