#include "warren/bytes.h"

#include <ctype.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

int bytes_compare(struct bytes a, struct bytes b) {
    size_t common = min_u64(a.size, b.size);
    int order = common == 0 ? 0 : memcmp(a.data, b.data, common);
    return order != 0 ? order : (a.size > b.size) - (a.size < b.size);
}

uint64_t bytes_hash(struct bytes bytes) {
    return XXH3_64bits(bytes.data, bytes.size);
}

#define WORD_BYTES_MAX 128

static size_t edit_distance(struct bytes word, const char *candidate) {
    size_t row[WORD_BYTES_MAX + 1];
    for (size_t i = 0; i <= word.size; i++) row[i] = i;
    for (const char *letter = candidate; *letter != '\0'; letter++) {
        size_t diagonal = row[0]++;
        for (size_t i = 1; i <= word.size; i++) {
            size_t replaced = diagonal + (tolower(word.data[i - 1]) != tolower(*letter));
            diagonal = row[i];
            row[i] = min_u64(replaced, min_u64(row[i], row[i - 1]) + 1);
        }
    }
    return row[word.size];
}

const char *bytes_nearest(struct bytes word, const char *const *candidates, size_t count,
                          size_t edits_max) {
    if (word.size > WORD_BYTES_MAX) return NULL;
    const char *nearest = NULL;
    for (size_t i = count; i-- > 0;) {
        size_t edits = edit_distance(word, candidates[i]);
        if (edits > edits_max) continue;
        edits_max = edits;
        nearest = candidates[i];
    }
    return nearest;
}

struct bytes bytes_copy(struct bytes bytes) {
    uint8_t *copy = memory_resize(NULL, bytes.size + 1);
    *bytes_store(copy, bytes) = '\0';
    return (struct bytes){copy, bytes.size};
}

void bytes_free(struct bytes bytes) {
    free((void *)bytes.data);
}
