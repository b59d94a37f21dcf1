#include "link.h"

#include <errno.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

static void open_and_wait(struct link *link) {
    link_open(link);
    RUN_UNTIL(link, link->client.is_connected && link->server.stream != NULL);
}

static void test_bytes_written_before_the_connection_arrive(void **state) {
    struct link *link = *state;
    link_open(link);
    io_stream_write(link->client.stream, BYTES("hello"));
    RUN_UNTIL(link, link->server.got.size == 5);
    assert_bytes_equal(buffer_bytes(&link->server.got), BYTES("hello"));
    assert_true(link->client.drained_count > 0);

    struct io_stream_ends ends;
    io_stream_ends(link->server.stream, &ends);
    assert_string_equal(ends.peer_host, "127.0.0.1");
    assert_int_equal(ends.local_port, io_listener_port(link->listener));
    assert_true(ends.peer_is_loopback);
}

static void test_unused_input_is_offered_again(void **state) {
    struct link *link = *state;
    link->server.unit_bytes = 4;
    open_and_wait(link);
    io_stream_write(link->client.stream, BYTES("abcdef"));
    RUN_UNTIL(link, link->server.got.size == 4);
    io_stream_write(link->client.stream, BYTES("ghi"));
    RUN_UNTIL(link, link->server.got.size == 8);
    link->server.unit_bytes = 0;
    io_stream_resume(link->server.stream);
    RUN_UNTIL(link, link->server.got.size == 9);
    assert_bytes_equal(buffer_bytes(&link->server.got), BYTES("abcdefghi"));
}

static void send_much_to_a_paused_reader_and_close(struct link *link) {
    link->server.unit_bytes = 1000000;
    open_and_wait(link);
    io_stream_pause(link->server.stream);
    struct buffer sent = {0};
    add_pattern(&sent, 24000000);
    for (size_t at = 0, size = 1; at < sent.size; at += size, size = size * 7 % 300007) {
        size = min_u64(size, sent.size - at);
        io_stream_write(link->client.stream, (struct bytes){sent.data + at, size});
        if (size % 5 == 0) io_stream_flush(link->client.stream);
    }
    link_run_ms(link, 20);
    assert_int_equal(link->server.got.size, 0);
    assert_true(io_stream_unsent_bytes(link->client.stream) > 0);

    end_close(&link->client);
    io_stream_resume(link->server.stream);
    RUN_UNTIL(link, link->server.is_closed);
    assert_int_equal(link->server.status, 0);
    assert_true(bytes_equal(buffer_bytes(&link->server.got), buffer_bytes(&sent)));
    buffer_deinit(&sent);
}

static void test_a_backlog_arrives_whole_after_a_close(void **state) {
    send_much_to_a_paused_reader_and_close(*state);
}

static void test_a_backlog_arrives_whole_through_tls(void **state) {
    struct link *link = *state;
    link->server_tls = io_tls_create_shared(BYTES("secret"));
    link->client_tls = io_tls_create_shared(BYTES("secret"));
    send_much_to_a_paused_reader_and_close(link);
}

static void test_last_words_arrive_although_input_was_unread(void **state) {
    struct link *link = *state;
    open_and_wait(link);
    io_stream_pause(link->server.stream);
    add_pattern(io_stream_output(link->client.stream), MIB);
    link_run_ms(link, 5);
    io_stream_write(link->server.stream, BYTES("goodbye"));
    end_close(&link->server);
    RUN_UNTIL(link, link->client.is_closed);
    assert_bytes_equal(buffer_bytes(&link->client.got), BYTES("goodbye"));
    assert_int_equal(link->client.status, 0);
}

static void test_a_paused_writer_hears_of_a_reset(void **state) {
    struct link *link = *state;
    open_and_wait(link);
    io_stream_pause(link->client.stream);
    io_stream_pause(link->server.stream);
    add_pattern(io_stream_output(link->client.stream), 16 * MIB);
    link_run_ms(link, 5);
    io_stream_abort(link->server.stream);
    link->server.stream = NULL;
    RUN_UNTIL(link, link->client.is_closed);
    assert_int_equal(link->client.status, -ECONNRESET);
}

static void test_dialling_says_why_it_failed(void **state) {
    struct link *link = *state;
    link_listen(link);
    io_listener_close(link->listener);
    link->listener = NULL;
    link_dial(link, link->address);
    assert_false(link->client.is_closed);
    RUN_UNTIL(link, link->client.is_closed);
    assert_int_equal(link->client.status, -ECONNREFUSED);

    link_dial(link, "no port");
    RUN_UNTIL(link, link->client.is_closed);
    assert_int_equal(link->client.status, -EINVAL);
}

static void test_a_name_is_resolved_and_a_lookup_can_be_abandoned(void **state) {
    struct link *link = *state;
    link_listen(link);
    char address[32];
    (void)snprintf(address, sizeof address, "localhost:%u", io_listener_port(link->listener));
    link_dial(link, address);
    end_close(&link->client);
    link_dial(link, address);
    RUN_UNTIL(link, link->client.is_connected);
}

static void test_listening_says_why_it_failed(void **state) {
    struct link *link = *state;
    struct problem problem;
    link_listen(link);
    assert_null(io_listen(link->io, link->address, NULL, NULL, NULL, &problem));
    assert_non_null(strstr(problem.text, "already in use"));
    const char *const bad[] = {"5672",     ":5672", "127.0.0.1:", "127.0.0.1:65536",
                               "::1:5672", "a:1x"};
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        assert_null(io_listen(link->io, bad[i], NULL, NULL, NULL, &problem));
        assert_non_null(strstr(problem.text, "expected HOST:PORT"));
    }
}

static void test_a_connection_waits_while_descriptors_are_short(void **state) {
    struct link *link = *state;
    link_listen(link);
    struct rlimit usual;
    getrlimit(RLIMIT_NOFILE, &usual);
    int lowest_free = dup(STDERR_FILENO);
    close(lowest_free);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){(rlim_t)lowest_free + 1, usual.rlim_max});
    link_dial(link, link->address);
    RUN_UNTIL(link, link->client.is_connected);
    link_run_ms(link, 20);
    assert_null(link->server.stream);
    setrlimit(RLIMIT_NOFILE, &usual);
    RUN_UNTIL(link, link->server.stream != NULL);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        LINK_TEST(test_bytes_written_before_the_connection_arrive),
        LINK_TEST(test_unused_input_is_offered_again),
        LINK_TEST(test_a_backlog_arrives_whole_after_a_close),
        LINK_TEST(test_a_backlog_arrives_whole_through_tls),
        LINK_TEST(test_last_words_arrive_although_input_was_unread),
        LINK_TEST(test_a_paused_writer_hears_of_a_reset),
        LINK_TEST(test_dialling_says_why_it_failed),
        LINK_TEST(test_a_name_is_resolved_and_a_lookup_can_be_abandoned),
        LINK_TEST(test_listening_says_why_it_failed),
        LINK_TEST(test_a_connection_waits_while_descriptors_are_short),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
