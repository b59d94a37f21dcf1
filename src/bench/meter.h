/* Counts events, and for those in the measured period their rate and latency. Starts zeroed. */
#pragma once

#include "warren/base.h"

/* Each doubling of the latency has 128 buckets, so a percentile is within 1%. */
#define METER_PRECISION_BITS 7
#define METER_BUCKETS (40 << METER_PRECISION_BITS)

struct meter {
    uint64_t total;
    uint64_t from_us, to_us; /* The measured period. */
    uint64_t measured, last_us, longest_us;
    uint64_t buckets[METER_BUCKETS];
};

void meter_add(struct meter *meter, uint64_t now_us, uint64_t latency_us);

/* A period that was never given an end lasts until its last event. */
double meter_seconds(const struct meter *meter);
double meter_rate(const struct meter *meter);
double meter_percentile_ms(const struct meter *meter, double percent);
