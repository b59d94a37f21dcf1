/* The client's end of an AMQP connection with one channel: handshake, framing and closing. */
#pragma once

#include "endpoint.h"
#include "warren/amqp_method.h"
#include "warren/io.h"

#define CLIENT_CHANNEL 1

/* What all clients of a run share. */
struct client_pool {
    struct io *io;
    struct io_tls *tls;
    size_t live_count;      /* Of clients that have a stream. */
    size_t ready_count;     /* Of those, the ones that are set up for their part. */
    uint64_t steps;         /* Rises with any progress in setting up or closing. */
    struct problem failure; /* The first, or empty. */
};

struct incoming_message {
    uint64_t consumer_tag; /* Read as a number. Zero for the answer to a get. */
    uint64_t delivery_tag;
    bool redelivered;
    struct bytes properties, body;
};

struct bench_client;

/* Any may be NULL. */
struct client_handlers {
    void (*on_open)(struct bench_client *client); /* The channel is open, be it again. */
    void (*on_method)(struct bench_client *client, const struct amqp_method *method);
    void (*on_confirm)(struct bench_client *client, struct amqp_ack ack);
    void (*on_message)(struct bench_client *client, const struct incoming_message *message);
    void (*on_writable)(struct bench_client *client); /* After input, or when output has left. */
    void (*on_closed)(struct bench_client *client);   /* As bench_client_close asked. */
};

struct bench_client {
    struct client_pool *pool;
    const struct endpoint *endpoint;
    const struct client_handlers *handlers;
    struct io_stream *stream;
    uint64_t now_us; /* When the input in hand arrived. */
    size_t frame_max;
    size_t replies_awaited; /* It is ready once the last of them is in. */
    bool is_ready, is_closing;
    enum amqp_frame_type expected;
    struct incoming_message message;
    uint64_t body_size;
    struct buffer properties, body;
};

/* The client starts zeroed, and may connect again once it is closed. */
void bench_client_connect(struct bench_client *client, struct client_pool *pool,
                          const struct endpoint *endpoint, const struct client_handlers *handlers);
void bench_client_close(struct bench_client *client);
void bench_client_abort(struct bench_client *client); /* In any state. Frees what it holds. */
PRINTF_LIKE(2) void bench_client_fail(struct bench_client *client, const char *format, ...);

void bench_client_send(struct bench_client *client, const struct amqp_method *method);
/* Sends a method whose reply must come before the client counts as ready. */
void bench_client_request(struct bench_client *client, const struct amqp_method *method);
