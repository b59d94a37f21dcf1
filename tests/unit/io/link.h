/* A listener on loopback and the two ends of one stream through it, for the tests to drive. */
#pragma once

#include "unit.h"
#include "warren/io_system.h"

struct end {
    struct io_stream *stream; /* NULL before it exists, and once it is over. */
    struct buffer got;
    size_t unit_bytes; /* It uses input only in whole units, if this is set. */
    bool is_connected, is_closed;
    int status;
    size_t drained_count;
};

struct link {
    struct io *io;
    struct io_timer *pause;
    struct io_listener *listener;
    struct io_tls *server_tls, *client_tls; /* Owned. */
    char address[64];
    struct end client, server;
    char directory[64]; /* Empty at first, and removed afterwards. */
};

int link_set_up(void **state);
int link_tear_down(void **state);
#define LINK_TEST(name) cmocka_unit_test_setup_teardown(name, link_set_up, link_tear_down)

void link_listen(struct link *link);
void link_dial(struct link *link, const char *address);
void link_open(struct link *link); /* Both of these, on the listener's address. */
void link_run_ms(struct link *link, uint64_t duration_ms);
void end_close(struct end *end);
void add_pattern(struct buffer *buffer, size_t size);

#define RUN_UNTIL(link, condition)                                                                 \
    for (uint64_t end_ms_ = io_now_ms((link)->io) + 20000; !(condition); link_run_ms(link, 1))     \
    assert_true(io_now_ms((link)->io) < end_ms_)
