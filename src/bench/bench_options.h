/* The command line of `warren bench`. Its help text, in bench_options.c, explains each field. */
#pragma once

#include "endpoint.h"

#include <stdio.h>

enum routing { ROUTING_DEFAULT, ROUTING_DIRECT, ROUTING_FANOUT, ROUTING_TOPIC, ROUTING_HEADERS };
enum dead_lettering { DEAD_LETTER_NONE, DEAD_LETTER_EXPIRED, DEAD_LETTER_REJECTED };
enum churn { CHURN_NONE, CHURN_CONNECTIONS, CHURN_CHANNELS, CHURN_QUEUES };

struct range {
    uint64_t least, most; /* Both zero if not given. */
};

struct bench_options {
    struct endpoints brokers, publish_to, consume_from;
    const char *authority_path, *name;
    uint64_t seconds, warm_up_seconds, count, timeout_seconds;
    uint64_t publishers, size, window, rate, transaction, priorities;
    struct range ttl_ms, delay_ms;
    uint64_t consumers, prefetch, ack_every, requeue_every;
    uint64_t queues, bindings, idle_connections, churners;
    uint64_t routing, dead_lettering, churn; /* The enumerations above. */
    struct buffer queue_arguments;           /* A field table. */
    bool quorum, fills_first, shuffles_acks, gets, replies, stalls, json, quiet, help;
};

/* Release the options with bench_options_deinit even if this fails. They borrow from `argv`. */
bool bench_options_parse(struct bench_options *options, int argc, char **argv,
                         struct problem *problem);
void bench_options_deinit(struct bench_options *options);
void bench_options_print_help(FILE *to);

/* How many queues each message reaches. */
static inline uint64_t bench_copies(const struct bench_options *options) {
    return options->routing == ROUTING_FANOUT ? options->queues : 1;
}
