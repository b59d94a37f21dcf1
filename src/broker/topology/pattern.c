#include "topology.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#define PATTERN_BYTES_MAX (16 * KIB)
#define MATCH_STEPS_MAX 100000 /* A match that needs more fails. */
#define MATCH_HEAP_KIB_MAX 1024

struct pattern {
    pcre2_code *code;
    pcre2_match_data *match;
    pcre2_match_context *limits;
    bool matches_all;
};

static const uint8_t *data_of(struct bytes bytes) {
    return bytes.size > 0 ? bytes.data : (const uint8_t *)"";
}

struct pattern *pattern_create(struct bytes text, struct problem *problem) {
    if (text.size > PATTERN_BYTES_MAX) {
        problem_set(problem, "a pattern may have %zu bytes at most", PATTERN_BYTES_MAX);
        return NULL;
    }
    int error;
    size_t offset;
    pcre2_code *code = pcre2_compile(data_of(text), text.size, 0, &error, &offset, NULL);
    if (code == NULL) {
        ASSERT(error != PCRE2_ERROR_HEAP_FAILED);
        PCRE2_UCHAR reason[128];
        pcre2_get_error_message(error, reason, sizeof reason);
        problem_set(problem, "invalid regular expression: %s at offset %zu of '%.*s'",
                    (const char *)reason, offset, BYTES_PRINTED(text));
        return NULL;
    }
    struct pattern *pattern = NEW(struct pattern);
    *pattern = (struct pattern){code, pcre2_match_data_create(1, NULL),
                                pcre2_match_context_create(NULL), bytes_equal(text, BYTES(".*"))};
    ASSERT(pattern->match != NULL && pattern->limits != NULL);
    pcre2_set_match_limit(pattern->limits, MATCH_STEPS_MAX);
    pcre2_set_heap_limit(pattern->limits, MATCH_HEAP_KIB_MAX);
    return pattern;
}

void pattern_destroy(struct pattern *pattern) {
    if (pattern == NULL) return;
    pcre2_match_context_free(pattern->limits);
    pcre2_match_data_free(pattern->match);
    pcre2_code_free(pattern->code);
    free(pattern);
}

bool pattern_matches(const struct pattern *pattern, struct bytes subject) {
    if (pattern == NULL) return false;
    return pattern->matches_all || pcre2_match(pattern->code, data_of(subject), subject.size, 0, 0,
                                               pattern->match, pattern->limits) >= 0;
}
