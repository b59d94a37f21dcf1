/* Counts of durations or sizes in buckets that double, as Prometheus wants them. Starts zeroed. */
#pragma once

#include "warren/base.h"

#define HISTOGRAM_BUCKETS 32

struct histogram {
    uint64_t buckets[HISTOGRAM_BUCKETS]; /* Bucket i counts values below 2^i; the last, the rest. */
    uint64_t count;
    uint64_t sum;
};

static inline void histogram_add(struct histogram *histogram, uint64_t value) {
    uint64_t bits = value == 0 ? 0 : 64 - (uint64_t)__builtin_clzll(value);
    histogram->buckets[min_u64(bits, HISTOGRAM_BUCKETS - 1)]++;
    histogram->count++;
    histogram->sum += value;
}
