#include "bench_report.h"

#include <inttypes.h>
#include <jansson.h>
#include <math.h>

struct line {
    const char *name; /* The key in JSON and the label in text. */
    const struct meter *meter;
    uint64_t per_message;
    bool has_latency;
};

struct fault {
    const char *key, *text;
    uint64_t count;
};

struct summary {
    struct line lines[4];
    size_t line_count;
    struct fault faults[5];
};

static const struct {
    const char *name;
    double percent;
} percentiles[] = {{"p50", 50}, {"p90", 90}, {"p99", 99}, {"p99.9", 99.9}, {"max", 100}};

void bench_report_progress(const struct workload *workload, struct progress *previous) {
    struct progress now = {io_now_us(workload->pool.io), workload->confirms.total,
                           workload->deliveries.total, workload->churn.total};
    double seconds = (double)(now.at_us - previous->at_us) / 1e6;
    fprintf(stderr, "%4.0f s %9.0f confirmed/s %9.0f consumed/s %9" PRIu64 " queued",
            (double)(now.at_us - workload->started_us) / 1e6,
            (double)(now.confirmed - previous->confirmed) / seconds,
            (double)(now.consumed - previous->consumed) / seconds, workload->ledger.owed);
    if (workload->options->churners > 0)
        fprintf(stderr, " %7.0f churned/s", (double)(now.churned - previous->churned) / seconds);
    fputs(now.at_us < workload->confirms.from_us + 500000 ? "  (warm-up)\n" : "\n", stderr);
    *previous = now;
}

static struct summary summarise(const struct workload *workload, const struct outcome *outcome) {
    const struct bench_options *options = workload->options;
    struct summary summary = {.faults = {
                                  {"missing", "missing", outcome->missing},
                                  {"doubled", "doubled", workload->ledger.doubled},
                                  {"damaged", "damaged", workload->damaged},
                                  {"out_of_order", "out of order", workload->ledger.out_of_order},
                                  {"early", "early", workload->early},
                              }};
    struct line *line = summary.lines;
    if (options->publishers > 0) *line++ = (struct line){"confirmed", &workload->confirms, 1, true};
    if (options->consumers > 0 && !options->stalls)
        *line++ = (struct line){"consumed", &workload->deliveries, bench_copies(options),
                                options->publishers > 0};
    if (options->replies) *line++ = (struct line){"answered", &workload->replies, 1, true};
    if (options->churners > 0) *line++ = (struct line){"churned", &workload->churn, 1, true};
    summary.line_count = (size_t)(line - summary.lines);
    return summary;
}

/* The slowest stage sets the pace. Churn beside messages is only their background. */
static double overall_rate(const struct workload *workload, const struct summary *summary) {
    double rate = summary->line_count > 0 ? INFINITY : 0;
    for (size_t i = 0; i < summary->line_count; i++) {
        const struct line *line = &summary->lines[i];
        if (i == 0 || line->meter != &workload->churn)
            rate = fmin(rate, meter_rate(line->meter) / (double)line->per_message);
    }
    return rate;
}

static json_t *line_json(const struct line *line) {
    json_t *object = json_pack("{sIsfsf}", "count", (json_int_t)line->meter->total, "rate",
                               meter_rate(line->meter), "seconds", meter_seconds(line->meter));
    if (!line->has_latency) return object;
    json_t *latency = json_object();
    for (size_t i = 0; i < COUNT_OF(percentiles); i++)
        json_object_set_new(latency, percentiles[i].name,
                            json_real(meter_percentile_ms(line->meter, percentiles[i].percent)));
    json_object_set_new(object, "latency_ms", latency);
    return object;
}

static void print_json(const struct workload *workload, const struct outcome *outcome,
                       const struct summary *summary, bool passed) {
    json_t *result = json_pack(
        "{sbsfsIsIsfsfsfsfsf}", "passed", passed, "rate", overall_rate(workload, summary),
        "published", (json_int_t)workload->published, "nacked", (json_int_t)workload->nacked,
        "longest_confirm_gap_ms", (double)workload->longest_gap_us / 1e3, "setup_seconds",
        outcome->setup_seconds, "connect_seconds", outcome->connect_seconds, "started_at",
        outcome->started_at, "cpu_seconds", outcome->cpu_seconds);
    for (size_t i = 0; i < summary->line_count; i++)
        json_object_set_new(result, summary->lines[i].name, line_json(&summary->lines[i]));
    for (size_t i = 0; i < COUNT_OF(summary->faults); i++)
        json_object_set_new(result, summary->faults[i].key,
                            json_integer((json_int_t)summary->faults[i].count));
    json_dumpf(result, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(13));
    putchar('\n');
    json_decref(result);
}

static void print_line(const struct line *line) {
    printf("%-9s %11" PRIu64 " %10.0f", line->name, line->meter->total, meter_rate(line->meter));
    for (size_t i = 0; line->has_latency && i < COUNT_OF(percentiles); i++)
        printf(" %9.2f", meter_percentile_ms(line->meter, percentiles[i].percent));
    putchar('\n');
}

static void print_text(const struct workload *workload, const struct summary *summary,
                       bool passed) {
    printf("%-9s %11s %10s", "", "in all", "a second");
    for (size_t i = 0; i < COUNT_OF(percentiles); i++) printf(" %6s ms", percentiles[i].name);
    putchar('\n');
    for (size_t i = 0; i < summary->line_count; i++) print_line(&summary->lines[i]);
    if (workload->nacked > 0) printf("The broker nacked %" PRIu64 ".\n", workload->nacked);
    if (workload->confirms.total > 0)
        printf("The longest gap between confirms was %.1f ms.\n",
               (double)workload->longest_gap_us / 1e3);
    if (passed && workload->deliveries.total > 0)
        puts("No message was missing, doubled or damaged.");
}

bool bench_report_result(const struct workload *workload, const struct outcome *outcome) {
    struct summary summary = summarise(workload, outcome);
    const char *failure = workload->pool.failure.text;
    bool passed = failure[0] == '\0';
    if (!passed) fprintf(stderr, "warren bench: %s\n", failure);
    for (const struct fault *fault = summary.faults;
         fault < summary.faults + COUNT_OF(summary.faults); fault++) {
        if (fault->count == 0) continue;
        fprintf(stderr, "warren bench: %" PRIu64 " %s %s\n", fault->count,
                fault->count == 1 ? "message was" : "messages were", fault->text);
        passed = false;
    }
    if (workload->started_us == 0) return passed;
    if (workload->options->json)
        print_json(workload, outcome, &summary, passed);
    else
        print_text(workload, &summary, passed);
    return passed;
}
