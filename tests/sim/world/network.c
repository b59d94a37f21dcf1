/* Streams that behave like TCP. The bytes of one direction pass through four buffers:
 *
 *     sender.output -> sender.wire -> receiver.received -> receiver.input
 *       the process    |--- the sockets, bounded ---|        offered, not yet used
 */
#include "internal.h"

#include <errno.h>
#include <stdio.h>

#define LINGER_US 5000000
#define RETRANSMIT_US_MAX 200000

struct io_listener {
    struct io *io;
    uint16_t port;
    void (*on_accept)(void *context, struct io_stream *stream);
    void *context;
    struct io_listener *prev, *next;
};

/* How a direction ends. */
enum ending { NOT_ENDED, ENDED_IN_ORDER, ENDED_BY_RESET, ENDED_BY_REFUSAL };

struct io_stream {
    struct connection *connection;
    struct io_stream *peer;
    struct io *io;
    struct io_stream_handlers handlers;
    void *context;
    struct buffer output, wire, received, input;
    void (*on_written)(void *context, struct bytes bytes);
    void *watcher;
    size_t flying_bytes; /* The front of the wire, which the next arrival brings. */
    enum ending ending_sent, ending_seen;
    bool is_owned; /* The process has a pointer to it. */
    bool is_open;  /* The kernel has a socket for it. */
    bool is_dialling, awaits_accept, owes_connected, owes_drained, owes_offer;
    bool is_paused, is_unflushed;
    struct event arrival, wake, linger_end;
    struct io_stream *prev, *next;
};

struct connection {
    struct io_stream ends[2]; /* The one that dialled, and the other. */
    uint16_t port;
    struct event reaping;
    struct connection *prev, *next;
};

static void move_bytes(struct buffer *to, struct buffer *from, size_t size) {
    if (to->size == 0 && size == from->size) {
        struct buffer empty = *to;
        *to = *from;
        *from = empty;
    } else {
        buffer_add(to, (struct bytes){from->data, size});
        buffer_drop_front(from, size);
    }
}

static void unlist(struct io_stream *stream) {
    if (stream->is_unflushed) DL_DELETE(stream->io->unflushed, stream);
    stream->is_unflushed = false;
}

static void flush_soon(struct io_stream *stream) {
    if (stream->is_unflushed || !stream->is_open) return;
    stream->is_unflushed = true;
    DL_APPEND(stream->io->unflushed, stream);
    process_end_turn_soon(stream->io);
}

static void wake(struct io_stream *stream) {
    if (stream->is_open && !event_is_pending(&stream->wake))
        event_schedule(stream->io->world, &stream->wake, 0);
}

static void connection_destroy(void *context) {
    struct connection *connection = context;
    struct world *world = connection->ends[0].io->world;
    for (size_t i = 0; i < 2; i++) {
        struct io_stream *end = &connection->ends[i];
        unlist(end);
        event_cancel(world, &end->arrival);
        event_cancel(world, &end->wake);
        event_cancel(world, &end->linger_end);
        buffer_deinit(&end->output);
        buffer_deinit(&end->wire);
        buffer_deinit(&end->received);
        buffer_deinit(&end->input);
    }
    event_cancel(world, &connection->reaping);
    DL_DELETE(world->connections, connection);
    free(connection);
}

static void reap_if_unused(struct io_stream *stream) {
    if (!stream->is_owned && !stream->is_open && !stream->peer->is_owned && !stream->peer->is_open)
        event_schedule(stream->io->world, &stream->connection->reaping, 0);
}

/* ---- The wire ---- */

static struct link *link_from(const struct io_stream *stream) {
    return &stream->io->machine->links[stream->peer->io->machine->number];
}

static void transmit(struct io_stream *stream, uint64_t extra_us) {
    struct world *world = stream->io->world;
    bool has_news = stream->is_dialling || stream->wire.size > 0 ||
                    (stream->ending_sent != NOT_ENDED && stream->peer->ending_seen == NOT_ENDED);
    if (!has_news || event_is_pending(&stream->arrival)) return;
    stream->flying_bytes = stream->wire.size;
    if (world_chance(world, world->settings.cut_percent))
        stream->flying_bytes = world_random(world, 0, stream->wire.size);
    uint64_t usual_us = world->settings.latency_us_max;
    event_schedule(world, &stream->arrival,
                   world_random(world, usual_us / 10, usual_us) + link_from(stream)->delay_us +
                       extra_us);
}

static void see_ending(struct io_stream *stream, enum ending ending) {
    if (stream->ending_seen == NOT_ENDED || ending == ENDED_BY_RESET) stream->ending_seen = ending;
    wake(stream);
}

static struct io_listener *find_listener(const struct io *io, uint16_t port) {
    struct io_listener *listener;
    LL_SEARCH_SCALAR(io->listeners, listener, port, port);
    return io->is_up ? listener : NULL;
}

static void answer_dial(struct io_stream *stream) {
    struct io_stream *peer = stream->peer;
    stream->is_dialling = false;
    if (find_listener(peer->io, stream->connection->port) == NULL) {
        see_ending(stream, ENDED_BY_REFUSAL);
        return;
    }
    stream->owes_connected = peer->is_open = peer->awaits_accept = true;
    wake(stream);
    wake(peer);
}

/* What cannot arrive stays on the wire until network_retry. */
static void on_arrival(void *context) {
    struct io_stream *stream = context, *peer = stream->peer;
    if (link_from(stream)->is_blocked || !peer->io->machine->has_power) return;
    if (stream->is_dialling) {
        if (!link_from(peer)->is_blocked) answer_dial(stream);
    } else if (!peer->is_open) {
        if (link_from(peer)->is_blocked || stream->wire.size == 0) return;
        stream->wire.size = 0;
        see_ending(stream, ENDED_BY_RESET);
    } else {
        move_bytes(&peer->received, &stream->wire,
                   min_u64(stream->flying_bytes, stream->wire.size));
        if (stream->wire.size == 0 && stream->ending_sent != NOT_ENDED)
            see_ending(peer, stream->ending_sent);
        wake(peer);
        transmit(stream, 0);
    }
}

static void show_output(const struct io_stream *stream, size_t size) {
    if (stream->on_written != NULL)
        stream->on_written(stream->watcher, (struct bytes){stream->output.data, size});
}

/* As on Linux, closing a socket that has unread bytes resets it. */
static void close_socket(struct io_stream *stream) {
    struct world *world = stream->io->world;
    if (stream->is_open) {
        show_output(stream, stream->output.size);
        stream->ending_sent = stream->received.size > 0 ? ENDED_BY_RESET : ENDED_IN_ORDER;
        if (stream->ending_sent == ENDED_BY_RESET) stream->wire.size = 0;
        stream->is_open = stream->is_dialling = false;
        stream->received.size = 0;
        transmit(stream, 0);
    }
    unlist(stream);
    event_cancel(world, &stream->wake);
    event_cancel(world, &stream->linger_end);
    reap_if_unused(stream);
}

static void on_linger_end(void *context) {
    close_socket(context);
}

static void disown(struct io_stream *stream) {
    stream->io->stream_count -= stream->is_owned;
    stream->is_owned = false;
}

/* ---- The process's side ---- */

static void accept_stream(struct io_stream *stream) {
    struct io_listener *listener = find_listener(stream->io, stream->connection->port);
    stream->awaits_accept = false;
    if (listener == NULL) {
        close_socket(stream);
        return;
    }
    stream->is_owned = true;
    stream->io->stream_count++;
    listener->on_accept(listener->context, stream);
}

static bool is_reading(const struct io_stream *stream) {
    return stream->is_owned && stream->is_open && !stream->is_paused;
}

static void read_input(struct io_stream *stream) {
    if (stream->received.size > 0) {
        stream->owes_offer = true;
        move_bytes(&stream->input, &stream->received, stream->received.size);
        if (stream->peer->output.size > 0) flush_soon(stream->peer);
    }
    if (!stream->owes_offer || stream->input.size == 0) return;
    stream->owes_offer = false;
    size_t used = stream->handlers.on_data(stream->context, buffer_bytes(&stream->input));
    buffer_drop_front(&stream->input, used);
}

static void report_ending(struct io_stream *stream) {
    static const int statuses[] = {
        [ENDED_BY_RESET] = -ECONNRESET, [ENDED_BY_REFUSAL] = -ECONNREFUSED};
    io_stream_abort(stream);
    stream->handlers.on_closed(stream->context, statuses[stream->ending_seen]);
}

static void on_wake(void *context) {
    struct io_stream *stream = context;
    if (stream->awaits_accept) accept_stream(stream);
    if (stream->owes_connected && stream->is_owned) {
        stream->owes_connected = false;
        flush_soon(stream);
        if (stream->handlers.on_connected != NULL) stream->handlers.on_connected(stream->context);
    }
    if (is_reading(stream)) read_input(stream);
    if (is_reading(stream) && stream->ending_seen != NOT_ENDED) report_ending(stream);
}

void io_stream_flush(struct io_stream *stream) {
    struct world *world = stream->io->world;
    if (!stream->is_open || stream->is_dialling || stream->ending_seen >= ENDED_BY_RESET) return;
    size_t held = stream->wire.size + stream->peer->received.size;
    size_t room = world->settings.socket_bytes - min_u64(held, world->settings.socket_bytes);
    size_t size = min_u64(room, stream->output.size);
    if (size == 0) return;
    world_mix(world, bytes_hash((struct bytes){stream->output.data, size}));
    show_output(stream, size);
    move_bytes(&stream->wire, &stream->output, size);
    transmit(stream, 0);
    stream->owes_drained = true;
    flush_soon(stream);
}

static void finish_turn(struct io_stream *stream) {
    io_stream_flush(stream);
    unlist(stream);
    if (!stream->is_owned) {
        if (stream->output.size == 0) close_socket(stream);
    } else if (stream->ending_seen == ENDED_BY_RESET && stream->output.size > 0) {
        report_ending(stream);
    } else if (stream->owes_drained) {
        stream->owes_drained = false;
        if (stream->handlers.on_drained != NULL) stream->handlers.on_drained(stream->context);
    }
}

void network_flush(struct io *io) {
    struct io_stream *stream;
    size_t count = 0; /* What the handlers add waits for the next turn. */
    DL_COUNT(io->unflushed, stream, count);
    while (count-- > 0 && io->unflushed != NULL) finish_turn(io->unflushed);
    if (io->unflushed != NULL) process_end_turn_soon(io);
}

/* The machine that an address names, or NULL. */
static struct machine *parse_address(struct io *io, const char *address, uint16_t *port) {
    const char *colon = strrchr(address, ':');
    if (colon == NULL) return NULL;
    *port = (uint16_t)strtoul(colon + 1, NULL, 10);
    struct bytes host = {(const uint8_t *)address, (size_t)(colon - address)};
    if (bytes_equal(host, BYTES("127.0.0.1")) || bytes_equal(host, BYTES("0.0.0.0")))
        return io->machine;
    for (size_t i = 0; i < io->world->machine_count; i++)
        if (bytes_equal(host, bytes_of_text(io->world->machines[i]->name)))
            return io->world->machines[i];
    return NULL;
}

struct io_listener *io_listen(struct io *io, const char *address, struct io_tls *tls,
                              void (*on_accept)(void *context, struct io_stream *stream),
                              void *context, struct problem *problem) {
    ASSERT(tls == NULL);
    uint16_t port = 0;
    if (parse_address(io, address, &port) != io->machine || find_listener(io, port) != NULL) {
        problem_set(problem, "cannot listen on %s: the address is in use or not ours", address);
        return NULL;
    }
    struct io_listener *listener = NEW(struct io_listener);
    *listener = (struct io_listener){io, port, on_accept, context};
    DL_APPEND(io->listeners, listener);
    return listener;
}

void io_listener_close(struct io_listener *listener) {
    if (listener == NULL) return;
    DL_DELETE(listener->io->listeners, listener);
    free(listener);
}

static void stream_init(struct connection *connection, size_t side, struct io *io) {
    struct io_stream *stream = &connection->ends[side];
    stream->connection = connection;
    stream->peer = &connection->ends[1 - side];
    stream->io = io;
    stream->arrival = (struct event){.run = on_arrival, .context = stream};
    stream->wake = (struct event){.run = on_wake, .context = stream, .process = io};
    stream->linger_end = (struct event){.run = on_linger_end, .context = stream, .process = io};
}

struct io_stream *io_connect(struct io *io, const char *address, struct io_tls *tls,
                             const struct io_stream_handlers *handlers, void *context) {
    ASSERT(tls == NULL);
    struct connection *connection = NEW(struct connection);
    struct machine *target = parse_address(io, address, &connection->port);
    if (target == NULL) connection->port = 0; /* Where nothing listens. */
    connection->reaping = (struct event){.run = connection_destroy, .context = connection};
    stream_init(connection, 0, io);
    stream_init(connection, 1, target != NULL ? &target->io : io);
    DL_APPEND(io->world->connections, connection);

    struct io_stream *stream = &connection->ends[0];
    io_stream_set_handlers(stream, handlers, context);
    stream->is_owned = true;
    stream->is_open = stream->is_dialling = io->is_up;
    io->stream_count++;
    transmit(stream, 0);
    return stream;
}

void io_stream_set_handlers(struct io_stream *stream, const struct io_stream_handlers *handlers,
                            void *context) {
    stream->handlers = *handlers;
    stream->context = context;
}

void io_stream_ends(const struct io_stream *stream, struct io_stream_ends *ends) {
    const struct machine *local = stream->io->machine, *peer = stream->peer->io->machine;
    bool has_dialled = stream == &stream->connection->ends[0];
    *ends = (struct io_stream_ends){
        .peer_port = has_dialled ? stream->connection->port : 40000,
        .local_port = has_dialled ? 40000 : stream->connection->port,
        .peer_is_loopback = peer == local || peer->settings.seems_loopback,
    };
    (void)snprintf(ends->peer_host, sizeof ends->peer_host, "%s", peer->name);
    (void)snprintf(ends->local_host, sizeof ends->local_host, "%s", local->name);
}

struct buffer *io_stream_output(struct io_stream *stream) {
    ASSERT(stream->is_owned);
    flush_soon(stream);
    return &stream->output;
}

void io_stream_write(struct io_stream *stream, struct bytes bytes) {
    buffer_add(io_stream_output(stream), bytes);
}

size_t io_stream_unsent_bytes(const struct io_stream *stream) {
    return stream->output.size;
}

void io_stream_pause(struct io_stream *stream) {
    stream->is_paused = true;
}

void io_stream_resume(struct io_stream *stream) {
    stream->is_paused = false;
    stream->owes_offer = true;
    wake(stream);
}

void io_stream_close(struct io_stream *stream) {
    ASSERT(stream->is_owned);
    disown(stream);
    io_stream_flush(stream);
    if (stream->output.size == 0 || !stream->is_open || stream->is_dialling)
        close_socket(stream);
    else
        event_schedule(stream->io->world, &stream->linger_end, LINGER_US);
}

void io_stream_abort(struct io_stream *stream) {
    ASSERT(stream->is_owned);
    disown(stream);
    close_socket(stream);
}

void stream_watch_peer(struct io_stream *stream,
                       void (*on_written)(void *context, struct bytes bytes), void *context) {
    stream->peer->on_written = on_written;
    stream->peer->watcher = context;
}

/* ---- Faults ---- */

static void each_stream(struct world *world, void (*visit)(struct io_stream *stream, void *context),
                        void *context) {
    struct connection *connection;
    DL_FOREACH (world->connections, connection) {
        visit(&connection->ends[0], context);
        visit(&connection->ends[1], context);
    }
}

static void crash_stream(struct io_stream *stream, void *context) {
    struct machine *machine = context;
    if (stream->io->machine != machine) return;
    close_socket(stream);
    if (machine->has_power) return;
    stream->wire.size = 0;
    stream->ending_sent = NOT_ENDED;
}

void network_on_crash(struct machine *machine) {
    each_stream(machine->io.world, crash_stream, machine);
}

static void retry_stream(struct io_stream *stream, void *context) {
    transmit(stream, world_random(context, 0, RETRANSMIT_US_MAX));
}

void network_retry(struct world *world) {
    each_stream(world, retry_stream, world);
}

void network_deinit(struct world *world) {
    while (world->connections != NULL) connection_destroy(world->connections);
}

void world_block_link(struct machine *from, struct machine *to, bool blocked) {
    from->links[to->number].is_blocked = blocked;
    if (!blocked) network_retry(from->io.world);
}

void world_delay_link(struct machine *from, struct machine *to, uint64_t delay_us) {
    from->links[to->number].delay_us = delay_us;
}

void world_heal(struct world *world) {
    for (size_t i = 0; i < world->machine_count; i++)
        memset(world->machines[i]->links, 0, sizeof world->machines[i]->links);
    network_retry(world);
}

static void reset_stream(struct io_stream *stream, void *context) {
    struct machine **pair = context;
    const struct machine *local = stream->io->machine, *peer = stream->peer->io->machine;
    if ((local != pair[0] || peer != pair[1]) && (local != pair[1] || peer != pair[0])) return;
    stream->wire.size = 0;
    stream->is_dialling = false;
    see_ending(stream, ENDED_BY_RESET);
}

void world_reset_streams(struct machine *one, struct machine *other) {
    each_stream(one->io.world, reset_stream, (struct machine *[]){one, other});
}
