/* The queues, exchanges and bindings of a run, and how a message addresses them.
 *
 *     publisher ─► [NAME] ─► [NAME.0.first ─ dead letters ─►] NAME.0 ─► consumer
 *              └─► [NAME.delayed] ─┘
 */
#pragma once

#include "bench_client.h"
#include "bench_options.h"

#define DIRECT_REPLY_TO BYTES("amq.rabbitmq.reply-to")

struct route {
    struct bytes queue;
    struct bytes entry_queue; /* The one that dead-letters into `queue`, or else `queue`. */
    struct bytes headers;
    struct bytes publish_frame, delayed_publish_frame;
    struct bytes header_frame; /* For messages without a priority, a TTL or a delay. */
};

struct topology {
    const struct bench_options *options;
    struct bytes name, delayed_exchange;
    struct route *routes; /* One for each queue. */
    struct arena arena;
    struct buffer scratch;
};

struct message_extras {
    uint8_t priority;
    uint64_t ttl_ms, delay_ms; /* Zero for none. */
};

void topology_init(struct topology *topology, const struct bench_options *options, struct io *io);
void topology_deinit(struct topology *topology);

/* Each sends its requests; the client is ready again once all are answered. */
void topology_declare(struct topology *topology, struct bench_client *client);
void topology_delete(struct topology *topology, struct bench_client *client);
void topology_declare_queue(struct topology *topology, struct bench_client *client,
                            struct bytes name, struct bytes dead_letter_queue);

void topology_write_header(struct topology *topology, const struct route *route,
                           struct message_extras extras, struct buffer *to);
