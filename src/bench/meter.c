#include "meter.h"

#include <math.h>

static size_t bucket_of(uint64_t latency_us) {
    int bits = 63 - __builtin_clzll(latency_us | 1 << METER_PRECISION_BITS);
    int shift = bits - METER_PRECISION_BITS;
    return min_u64(((uint64_t)shift << METER_PRECISION_BITS) + (latency_us >> shift),
                   METER_BUCKETS - 1);
}

static uint64_t bucket_start_us(size_t bucket) {
    size_t shift = max_u64(bucket >> METER_PRECISION_BITS, 1) - 1;
    return (uint64_t)(bucket - (shift << METER_PRECISION_BITS)) << shift;
}

void meter_add(struct meter *meter, uint64_t now_us, uint64_t latency_us) {
    meter->total++;
    if (now_us < meter->from_us || now_us >= meter->to_us) return;
    meter->measured++;
    meter->last_us = now_us;
    meter->longest_us = max_u64(meter->longest_us, latency_us);
    meter->buckets[bucket_of(latency_us)]++;
}

double meter_seconds(const struct meter *meter) {
    uint64_t to_us = meter->to_us == UINT64_MAX ? meter->last_us : meter->to_us;
    return to_us > meter->from_us ? (double)(to_us - meter->from_us) / 1e6 : 0;
}

double meter_rate(const struct meter *meter) {
    double seconds = meter_seconds(meter);
    return seconds > 0 ? (double)meter->measured / seconds : 0;
}

double meter_percentile_ms(const struct meter *meter, double percent) {
    uint64_t rank = (uint64_t)ceil((double)meter->measured * percent / 100), passed = 0;
    size_t bucket = 0;
    while (bucket < METER_BUCKETS && passed < rank) passed += meter->buckets[bucket++];
    if (bucket == 0) return 0;
    return (double)min_u64(bucket_start_us(bucket) - 1, meter->longest_us) / 1e3;
}
