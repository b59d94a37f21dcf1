/* What a run shows: a line of progress each second, and the result as text or JSON. */
#pragma once

#include "workload.h"

struct outcome {
    uint64_t missing;
    double setup_seconds;   /* To declare the queues and bindings. */
    double connect_seconds; /* To open all connections. */
    double started_at;      /* The start of the measured period, in seconds since 1970. */
    double cpu_seconds;     /* Our own, for all messages. */
};

/* The totals at the previous line. */
struct progress {
    uint64_t at_us, confirmed, consumed, churned;
};

void bench_report_progress(const struct workload *workload, struct progress *previous);

/* Returns whether the run passed. If not, it has said why on stderr. */
bool bench_report_result(const struct workload *workload, const struct outcome *outcome);
