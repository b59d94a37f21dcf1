#include "link.h"

#include <ftw.h>
#include <stdio.h>

static void on_connected(void *context) {
    ((struct end *)context)->is_connected = true;
}

static size_t on_data(void *context, struct bytes data) {
    struct end *end = context;
    if (end->unit_bytes > 0) data.size -= data.size % end->unit_bytes;
    buffer_add(&end->got, data);
    return data.size;
}

static void on_drained(void *context) {
    ((struct end *)context)->drained_count++;
}

static void on_closed(void *context, int status) {
    struct end *end = context;
    end->stream = NULL;
    end->is_closed = true;
    end->status = status;
}

static const struct io_stream_handlers handlers = {on_connected, on_data, on_drained, on_closed};

static void on_accept(void *context, struct io_stream *stream) {
    struct link *link = context;
    assert_null(link->server.stream);
    link->server.stream = stream;
    io_stream_set_handlers(stream, &handlers, &link->server);
}

static void on_pause_over(void *context) {
    io_stop(context);
}

int link_set_up(void **state) {
    struct link *link = NEW(struct link);
    link->io = io_create();
    link->pause = io_timer_create(link->io, on_pause_over, link->io);
    (void)snprintf(link->directory, sizeof link->directory, "/tmp/warren-io-XXXXXX");
    *state = link;
    return mkdtemp(link->directory) == NULL;
}

static int remove_path(const char *path, const struct stat *facts, int kind, struct FTW *walk) {
    (void)facts, (void)kind, (void)walk;
    return remove(path);
}

int link_tear_down(void **state) {
    struct link *link = *state;
    end_close(&link->client);
    end_close(&link->server);
    buffer_deinit(&link->client.got);
    buffer_deinit(&link->server.got);
    io_listener_close(link->listener);
    io_timer_destroy(link->pause);
    io_destroy(link->io);
    io_tls_destroy(link->server_tls);
    io_tls_destroy(link->client_tls);
    int status = nftw(link->directory, remove_path, 8, FTW_DEPTH | FTW_PHYS);
    free(link);
    return status;
}

void link_listen(struct link *link) {
    struct problem problem;
    link->listener =
        io_listen(link->io, "127.0.0.1:0", link->server_tls, on_accept, link, &problem);
    assert_non_null(link->listener);
    (void)snprintf(link->address, sizeof link->address, "127.0.0.1:%u",
                   io_listener_port(link->listener));
}

void link_dial(struct link *link, const char *address) {
    link->client.is_closed = link->client.is_connected = false;
    link->client.stream = io_connect(link->io, address, link->client_tls, &handlers, &link->client);
}

void link_open(struct link *link) {
    link_listen(link);
    link_dial(link, link->address);
}

void link_run_ms(struct link *link, uint64_t duration_ms) {
    io_timer_start(link->pause, duration_ms);
    io_run(link->io);
}

void end_close(struct end *end) {
    if (end->stream != NULL) io_stream_close(end->stream);
    end->stream = NULL;
}

void add_pattern(struct buffer *buffer, size_t size) {
    for (size_t i = 0; i < size; i += 8) buffer_add_uint(buffer, i, min_u64(8, size - i));
}
