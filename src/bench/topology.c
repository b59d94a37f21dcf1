#include "topology.h"

#include "warren/amqp_properties.h"

#include <inttypes.h>
#include <stdio.h>

static const char *const exchange_types[] = {"", "direct", "fanout", "topic", "headers"};

static struct buffer *empty_scratch(struct topology *topology) {
    topology->scratch.size = 0;
    return &topology->scratch;
}

static struct bytes keep_scratch(struct topology *topology) {
    return arena_copy(&topology->arena, buffer_bytes(&topology->scratch));
}

static struct bytes suffixed(struct topology *topology, struct bytes name, const char *suffix) {
    buffer_printf(empty_scratch(topology), "%.*s%s", BYTES_PRINTED(name), suffix);
    return keep_scratch(topology);
}

static void put_string_field(struct buffer *to, const char *name, struct bytes value) {
    amqp_put_name(to, bytes_of_text(name));
    amqp_put_string(to, value);
}

static struct bytes publish_frame(struct topology *topology, struct bytes exchange,
                                  struct bytes routing_key) {
    amqp_write_publish(empty_scratch(topology), CLIENT_CHANNEL,
                       &(struct amqp_publish){exchange, routing_key});
    return keep_scratch(topology);
}

void topology_write_header(struct topology *topology, const struct route *route,
                           struct message_extras extras, struct buffer *to) {
    struct amqp_properties properties = {AMQP_DELIVERY_MODE, .delivery_mode = 2,
                                         .priority = extras.priority, .headers = route->headers,
                                         .reply_to = DIRECT_REPLY_TO};
    char expiration[24];
    uint8_t delay[] = "\7x-delayl12345678";
    if (extras.ttl_ms > 0) {
        snprintf(expiration, sizeof expiration, "%" PRIu64, extras.ttl_ms);
        properties.expiration = bytes_of_text(expiration);
        properties.present |= AMQP_EXPIRATION;
    }
    if (extras.delay_ms > 0) {
        properties.headers = (struct bytes){delay, sizeof delay - 1};
        uint_store(delay + properties.headers.size - 8, extras.delay_ms, 8);
    }
    if (properties.headers.size > 0) properties.present |= AMQP_HEADERS;
    if (extras.priority > 0) properties.present |= AMQP_PRIORITY;
    if (topology->options->replies) properties.present |= AMQP_REPLY_TO;
    amqp_properties_encode(empty_scratch(topology), &properties);
    amqp_write_content_header(to, CLIENT_CHANNEL, topology->options->size,
                              buffer_bytes(&topology->scratch));
}

static void route_init(struct topology *topology, size_t index) {
    const struct bench_options *options = topology->options;
    struct route *route = &topology->routes[index];
    buffer_printf(empty_scratch(topology), "%.*s.%zu", BYTES_PRINTED(topology->name), index);
    route->queue = route->entry_queue = keep_scratch(topology);
    if (options->dead_lettering) route->entry_queue = suffixed(topology, route->queue, ".first");

    struct bytes key = route->entry_queue;
    if (options->routing == ROUTING_TOPIC) key = suffixed(topology, key, ".eu.order.created");
    if (options->routing == ROUTING_HEADERS) {
        put_string_field(empty_scratch(topology), "queue", route->queue);
        route->headers = keep_scratch(topology);
    }
    route->publish_frame =
        publish_frame(topology, options->routing ? topology->name : BYTES(""), key);
    if (options->delay_ms.most > 0)
        route->delayed_publish_frame =
            publish_frame(topology, topology->delayed_exchange, route->queue);

    struct buffer frame = {0};
    topology_write_header(topology, route, (struct message_extras){0}, &frame);
    route->header_frame = arena_copy(&topology->arena, buffer_bytes(&frame));
    buffer_deinit(&frame);
}

void topology_init(struct topology *topology, const struct bench_options *options, struct io *io) {
    *topology = (struct topology){options};
    uint32_t run_id;
    io_random(io, &run_id, sizeof run_id);
    if (options->name != NULL)
        buffer_printf(&topology->scratch, "%s", options->name);
    else
        buffer_printf(&topology->scratch, "bench-%08" PRIx32, run_id);
    topology->name = keep_scratch(topology);
    topology->delayed_exchange = suffixed(topology, topology->name, ".delayed");
    topology->routes = memory_alloc(options->queues * sizeof *topology->routes);
    for (size_t i = 0; i < options->queues; i++) route_init(topology, i);
}

void topology_deinit(struct topology *topology) {
    free(topology->routes);
    arena_deinit(&topology->arena);
    buffer_deinit(&topology->scratch);
}

void topology_declare_queue(struct topology *topology, struct bench_client *client,
                            struct bytes name, struct bytes dead_letter_queue) {
    const struct bench_options *options = topology->options;
    struct buffer *arguments = empty_scratch(topology);
    buffer_add(arguments, buffer_bytes(&options->queue_arguments));
    if (options->quorum) put_string_field(arguments, "x-queue-type", BYTES("quorum"));
    /* RabbitMQ's quorum queues have priorities of their own, and refuse this argument. */
    if (options->priorities > 0 && !options->quorum) {
        amqp_put_name(arguments, BYTES("x-max-priority"));
        amqp_put_integer(arguments, (int64_t)options->priorities);
    }
    if (dead_letter_queue.size > 0) {
        put_string_field(arguments, "x-dead-letter-exchange", BYTES(""));
        put_string_field(arguments, "x-dead-letter-routing-key", dead_letter_queue);
    }
    bench_client_request(client,
                         &(struct amqp_method){AMQP_QUEUE_DECLARE, .queue = name, .durable = true,
                                               .arguments = buffer_bytes(arguments)});
}

static void declare_exchange(struct bench_client *client, struct bytes name, const char *type,
                             struct bytes arguments) {
    bench_client_request(client, &(struct amqp_method){AMQP_EXCHANGE_DECLARE, .exchange = name,
                                                       .type = bytes_of_text(type), .durable = true,
                                                       .arguments = arguments});
}

static void bind(struct bench_client *client, struct bytes queue, struct bytes exchange,
                 struct bytes key, struct bytes arguments) {
    bench_client_request(client, &(struct amqp_method){AMQP_QUEUE_BIND, .queue = queue,
                                                       .exchange = exchange, .routing_key = key,
                                                       .arguments = arguments});
}

static void declare_route(struct topology *topology, struct bench_client *client,
                          const struct route *route) {
    const struct bench_options *options = topology->options;
    topology_declare_queue(topology, client, route->queue, BYTES(""));
    if (options->dead_lettering)
        topology_declare_queue(topology, client, route->entry_queue, route->queue);
    if (options->delay_ms.most > 0)
        bind(client, route->queue, topology->delayed_exchange, route->queue, BYTES(""));
    if (options->routing == ROUTING_DEFAULT) return;
    struct bytes key = route->entry_queue;
    if (options->routing == ROUTING_TOPIC) key = suffixed(topology, key, ".*.order.#");
    bind(client, route->entry_queue, topology->name, key, route->headers);
}

/* The wildcards come first in some, so that a broker cannot rule them all out by a prefix. */
static void bind_decoy(struct topology *topology, struct bench_client *client, size_t index) {
    static const char *const patterns[][2] = {{"", ".*.order.#"}, {"*.", ".#"}, {"#.", ""}};
    const char *const *pattern = patterns[index % COUNT_OF(patterns)];
    ASSERT(topology->options->queues > 0);
    char key[64];
    snprintf(key, sizeof key, "%sother-%zu%s", pattern[0], index, pattern[1]);
    struct buffer *arguments = empty_scratch(topology);
    if (topology->options->routing == ROUTING_HEADERS)
        put_string_field(arguments, "queue", bytes_of_text(key));
    bind(client, topology->routes[index % topology->options->queues].entry_queue, topology->name,
         bytes_of_text(key), buffer_bytes(arguments));
}

void topology_declare(struct topology *topology, struct bench_client *client) {
    const struct bench_options *options = topology->options;
    if (options->routing != ROUTING_DEFAULT)
        declare_exchange(client, topology->name, exchange_types[options->routing], BYTES(""));
    if (options->delay_ms.most > 0) {
        put_string_field(empty_scratch(topology), "x-delayed-type", BYTES("direct"));
        declare_exchange(client, topology->delayed_exchange, "x-delayed-message",
                         buffer_bytes(&topology->scratch));
    }
    for (size_t i = 0; i < options->queues; i++)
        declare_route(topology, client, &topology->routes[i]);
    for (size_t i = 0; i < options->bindings; i++) bind_decoy(topology, client, i);
}

void topology_delete(struct topology *topology, struct bench_client *client) {
    const struct bench_options *options = topology->options;
    struct amqp_method exchange = {AMQP_EXCHANGE_DELETE, .exchange = topology->name};
    if (options->routing != ROUTING_DEFAULT) bench_client_request(client, &exchange);
    exchange.exchange = topology->delayed_exchange;
    if (options->delay_ms.most > 0) bench_client_request(client, &exchange);
    for (size_t i = 0; i < options->queues; i++) {
        struct amqp_method queue = {AMQP_QUEUE_DELETE, .queue = topology->routes[i].entry_queue};
        if (options->dead_lettering) bench_client_request(client, &queue);
        queue.queue = topology->routes[i].queue;
        bench_client_request(client, &queue);
    }
}
