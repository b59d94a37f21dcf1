#include "unit.h"
#include "warren/routing.h"

static size_t count_matches(struct router *router, struct bytes key, struct bytes headers) {
    struct route_list matches = {0};
    router_match(router, key, headers, &matches);
    free(matches.routes);
    return matches.count;
}

/* The definition, with one letter for each word. */
static bool fits(const char *pattern, const char *key) { // NOLINT(misc-no-recursion)
    if (*pattern == '\0') return *key == '\0';
    if (*pattern == '#') return fits(pattern + 1, key) || (*key != '\0' && fits(pattern, key + 1));
    return *key != '\0' && (*pattern == '*' || *pattern == *key) && fits(pattern + 1, key + 1);
}

struct spelling {
    char letters[8], dotted[16];
};

/* Counts through all strings over the alphabet, the shortest first. */
static struct spelling spell(size_t number, const char *alphabet) {
    struct spelling spelling = {0};
    for (size_t i = 0; number > 0; i++, number = (number - 1) / strlen(alphabet)) {
        if (i > 0) spelling.dotted[2 * i - 1] = '.';
        spelling.letters[i] = spelling.dotted[2 * i] = alphabet[(number - 1) % strlen(alphabet)];
    }
    return spelling;
}

TEST(test_every_short_topic_pattern_matches_as_defined_while_others_go) {
    enum { PATTERNS = 341, KEYS = 364 };
    static struct spelling patterns[PATTERNS];
    static struct route routes[PATTERNS];
    struct router *router = router_create(ROUTER_TOPIC);
    for (size_t i = 0; i < PATTERNS; i++) {
        patterns[i] = spell(i, "ab*#");
        routes[i] = (struct route){i + 1, bytes_of_text(patterns[i].dotted)};
        router_add(router, &routes[i]);
    }
    for (size_t left = PATTERNS; left > 0; left -= 31) {
        for (size_t number = 0; number < KEYS; number++) {
            struct spelling key = spell(number, "abc");
            size_t expected = 0;
            for (size_t i = 0; i < left; i++)
                expected += fits(patterns[i * 100 % PATTERNS].letters, key.letters);
            assert_int_equal(count_matches(router, bytes_of_text(key.dotted), BYTES("")), expected);
        }
        for (size_t i = left - 31; i < left; i++)
            router_remove(router, &routes[i * 100 % PATTERNS]);
    }
    router_destroy(router);
}

TEST(test_a_pattern_that_would_backtrack_for_ever_is_answered) {
    struct buffer pattern = {0}, key = {0};
    for (int i = 0; i < 60; i++) {
        buffer_add(&pattern, BYTES("#.a."));
        buffer_add(&key, BYTES("a.a."));
    }
    buffer_add(&pattern, BYTES("b"));
    struct router *router = router_create(ROUTER_TOPIC);
    struct route route = {1, buffer_bytes(&pattern)};
    router_add(router, &route);
    assert_int_equal(count_matches(router, buffer_bytes(&key), BYTES("")), 0);
    buffer_add(&key, BYTES("b"));
    assert_int_equal(count_matches(router, buffer_bytes(&key), BYTES("")), 1);
    router_remove(router, &route);
    router_destroy(router);
    buffer_deinit(&pattern);
    buffer_deinit(&key);
}

TEST(test_headers_match_by_meaning_or_presence_and_each_route_once) {
    struct route routes[] = {
        {1, .arguments = BYTES("\1nb\5\1pV")},
        {2, .arguments = BYTES("\7x-matchS\0\0\0\3any\1nb\5\1pV")},
    };
    struct router *router = router_create(ROUTER_HEADERS);
    for (size_t i = 0; i < COUNT_OF(routes); i++) router_add(router, &routes[i]);
    assert_int_equal(count_matches(router, BYTES(""), BYTES("\1nI\0\0\0\5\1pt\1")), 2);
    assert_int_equal(count_matches(router, BYTES(""), BYTES("\1nI\0\0\0\6\1pb\1")), 1);
    assert_int_equal(count_matches(router, BYTES(""), BYTES("\1nI\0\0\0\6")), 0);
    for (size_t i = 0; i < COUNT_OF(routes); i++) router_remove(router, &routes[i]);
    router_destroy(router);
}

static uint64_t hashed_to(struct router *router, uint32_t key) {
    struct route *found = NULL;
    struct route_list matches = {&found, 0, 1};
    router_match(router, (struct bytes){(const uint8_t *)&key, sizeof key}, BYTES(""), &matches);
    return found != NULL ? found->id : 0;
}

TEST(test_a_new_hash_route_takes_its_share_and_moves_no_other_key) {
    struct route routes[] = {{1, BYTES("1")}, {2, BYTES("3")}, {3, BYTES("4")}};
    struct router *router = router_create(ROUTER_HASH);
    uint64_t before[4000], counts[4] = {0};
    router_add(router, &routes[0]);
    router_add(router, &routes[1]);
    for (uint32_t key = 0; key < COUNT_OF(before); key++) before[key] = hashed_to(router, key);
    router_add(router, &routes[2]);
    for (uint32_t key = 0; key < COUNT_OF(before); key++) {
        uint64_t id = hashed_to(router, key);
        assert_true(id == before[key] || id == 3);
        counts[id]++;
    }
    assert_in_range(counts[1], 400, 600);
    assert_in_range(counts[3], 1850, 2150);
    for (size_t i = 0; i < COUNT_OF(routes); i++) router_remove(router, &routes[i]);
    router_destroy(router);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_short_topic_pattern_matches_as_defined_while_others_go),
        cmocka_unit_test(test_a_pattern_that_would_backtrack_for_ever_is_answered),
        cmocka_unit_test(test_headers_match_by_meaning_or_presence_and_each_route_once),
        cmocka_unit_test(test_a_new_hash_route_takes_its_share_and_moves_no_other_key),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
