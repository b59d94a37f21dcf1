/* A connected socket, with or without TLS. Each gets one read and one write in a turn of the loop,
 * so a flood on one delays the others by no more than that. */
#include "socket.h"
#include "tls.h"

#include <errno.h>

#define READ_BYTES (256 * KIB)
#define CARRIED_BYTES_MAX (32 * KIB) /* Unused input up to this is copied before the next read. */
#define SEALED_IN_PLACE_BYTES (8 * KIB)
#define LINGER_MS 5000

enum stream_state {
    STREAM_OPEN,
    STREAM_LINGERING, /* Closed by its owner, and still sending. */
    STREAM_SHUT,      /* All is sent, and it waits for the other end to close. */
    STREAM_FINISHED,  /* Freed at the end of the turn, as a caller may still be using it. */
};

struct io_stream {
    struct io *io;
    struct io_stream_handlers handlers;
    void *context;
    enum stream_state state;
    struct dial *dial;
    struct watch *socket;
    struct tls_session *tls;
    union socket_address peer;

    struct buffer input; /* Offered, and not yet used. */
    struct io_task offer;
    bool is_paused, owes_connected;

    struct buffer output;  /* What the owner adds to. */
    struct buffer backlog; /* Goes before the output; with TLS, all passes through it, sealed. */
    size_t backlog_sent;
    bool is_socket_full, is_unflushed, owes_drained;
    int write_failure;

    struct io_timer *linger;
    struct io_stream *prev, *next; /* Among the unflushed, or the finished. */
    struct io_stream *lingering_prev, *lingering_next;
};

static void flush_soon(struct io_stream *stream) {
    if (stream->is_unflushed || stream->state == STREAM_FINISHED) return;
    stream->is_unflushed = true;
    DL_APPEND(stream->io->unflushed, stream);
}

static void unlist(struct io_stream *stream) {
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the flag says that it is listed. */
    if (stream->is_unflushed) DL_DELETE(stream->io->unflushed, stream);
    stream->is_unflushed = false;
}

void io_stream_abort(struct io_stream *stream) {
    struct io *io = stream->io;
    if (stream->state == STREAM_FINISHED) return;
    if (stream->state != STREAM_OPEN)
        DL_DELETE2(io->lingering, stream, lingering_prev, lingering_next);
    stream->state = STREAM_FINISHED;
    unlist(stream);
    io_task_cancel(io, &stream->offer);
    io_timer_destroy(stream->linger);
    dial_cancel(stream->dial);
    watch_destroy(stream->socket);
    stream->socket = NULL;
    DL_APPEND(io->finished, stream);
}

static void end(struct io_stream *stream, int status) {
    bool is_owned = stream->state == STREAM_OPEN;
    io_stream_abort(stream);
    if (is_owned) stream->handlers.on_closed(stream->context, status);
}

static void free_finished(struct io *io) {
    while (io->finished != NULL) {
        struct io_stream *stream = io->finished;
        DL_DELETE(io->finished, stream);
        tls_session_destroy(stream->tls);
        spare_buffer_return(io, &stream->input);
        spare_buffer_return(io, &stream->output);
        spare_buffer_return(io, &stream->backlog);
        free(stream);
    }
}

/* ---- Writing ---- */

static size_t backlog_bytes(const struct io_stream *stream) {
    return stream->backlog.size - stream->backlog_sent;
}

size_t io_stream_unsent_bytes(const struct io_stream *stream) {
    return backlog_bytes(stream) + stream->output.size;
}

struct buffer *io_stream_output(struct io_stream *stream) {
    flush_soon(stream);
    spare_buffer_take(stream->io, &stream->output);
    return &stream->output;
}

static bool can_seal(const struct io_stream *stream) {
    return stream->tls != NULL && tls_is_ready(stream->tls) && stream->write_failure == 0;
}

/* Seals the output, and then `more`. */
static void seal(struct io_stream *stream, struct bytes more) {
    if (stream->backlog_sent > backlog_bytes(stream)) {
        buffer_drop_front(&stream->backlog, stream->backlog_sent);
        stream->backlog_sent = 0;
    }
    spare_buffer_take(stream->io, &stream->backlog);
    stream->write_failure = tls_seal(stream->tls, buffer_bytes(&stream->output));
    if (stream->write_failure == 0) stream->write_failure = tls_seal(stream->tls, more);
    spare_buffer_return(stream->io, &stream->output);
}

void io_stream_write(struct io_stream *stream, struct bytes bytes) {
    if (bytes.size >= SEALED_IN_PLACE_BYTES && can_seal(stream)) {
        seal(stream, bytes);
        flush_soon(stream);
    } else {
        buffer_add(io_stream_output(stream), bytes);
    }
}

/* What is left of the output becomes the backlog, so that nothing is ever moved up. */
static void note_sent(struct io_stream *stream, size_t size) {
    stream->backlog_sent += size;
    if (stream->backlog_sent < stream->backlog.size) return;
    stream->backlog_sent -= stream->backlog.size;
    spare_buffer_return(stream->io, &stream->backlog);
    if (stream->backlog_sent == 0) return;
    stream->backlog = stream->output;
    stream->output = (struct buffer){0};
    if (backlog_bytes(stream) > 0) return;
    stream->backlog_sent = 0;
    spare_buffer_return(stream->io, &stream->backlog);
}

static void send_unsent(struct io_stream *stream) {
    if (stream->socket == NULL || stream->is_socket_full || stream->write_failure < 0) return;
    if (stream->output.size > 0 && can_seal(stream)) seal(stream, (struct bytes){0});
    struct iovec pieces[2] = {{0}, {stream->output.data, stream->tls ? 0 : stream->output.size}};
    if (backlog_bytes(stream) > 0)
        pieces[0] =
            (struct iovec){stream->backlog.data + stream->backlog_sent, backlog_bytes(stream)};
    size_t size = pieces[0].iov_len + pieces[1].iov_len;
    if (size == 0) return;
    ssize_t sent = sendmsg(stream->socket->descriptor,
                           &(struct msghdr){.msg_iov = pieces, .msg_iovlen = 2}, MSG_NOSIGNAL);
    if (sent < 0 && errno != EAGAIN && errno != EINTR) {
        stream->write_failure = errno == EPIPE ? -ECONNRESET : -errno;
        return;
    }
    stream->is_socket_full = sent < (ssize_t)size;
    if (sent <= 0) return;
    note_sent(stream, (size_t)sent);
    stream->owes_drained = true;
}

void io_stream_flush(struct io_stream *stream) {
    send_unsent(stream);
    flush_soon(stream);
}

/* ---- Reading ---- */

static void offer(struct io_stream *stream, struct buffer *plain) {
    struct reader unused = reader_of(buffer_bytes(plain));
    if (plain->size > 0 && stream->state == STREAM_OPEN && !stream->is_paused)
        reader_bytes(&unused, stream->handlers.on_data(stream->context, buffer_bytes(plain)));
    ASSERT(!unused.failed);
    if (plain == &stream->input) {
        buffer_drop_front(plain, plain->size - unused.bytes_left);
    } else {
        stream->input.size = 0;
        if (unused.bytes_left > 0) {
            spare_buffer_take(stream->io, &stream->input);
            buffer_add(&stream->input, (struct bytes){unused.next, unused.bytes_left});
        }
    }
    if (stream->input.size == 0) spare_buffer_return(stream->io, &stream->input);
}

static bool has_said_goodbye(const struct io_stream *stream) {
    return stream->tls != NULL && tls_has_ended(stream->tls);
}

static void on_offer_due(void *context) {
    struct io_stream *stream = context;
    offer(stream, &stream->input);
    if (has_said_goodbye(stream) && !stream->is_paused) end(stream, 0);
}

/* Adds to `to`. Returns -EAGAIN if nothing has come, and 0 at the end. */
static ssize_t receive(const struct io_stream *stream, struct buffer *to) {
    buffer_reserve(to, READ_BYTES);
    ssize_t size = recv(stream->socket->descriptor, to->data + to->size, READ_BYTES, 0);
    if (size < 0) return errno == EINTR ? -EAGAIN : -errno;
    to->size += (size_t)size;
    return size;
}

static void announce_if_ready(struct io_stream *stream) {
    if (!stream->owes_connected || (stream->tls != NULL && !tls_is_ready(stream->tls))) return;
    stream->owes_connected = false;
    if (stream->handlers.on_connected != NULL) stream->handlers.on_connected(stream->context);
}

static int unseal(struct io_stream *stream, struct bytes received, struct buffer *plain) {
    int status = tls_unseal(stream->tls, received, plain);
    if (io_stream_unsent_bytes(stream) > 0) flush_soon(stream);
    if (status < 0) send_unsent(stream); /* The alert that tells the other end why. */
    return status;
}

static void read_once(struct io_stream *stream) {
    struct io *io = stream->io;
    struct buffer *plain = &stream->input;
    if (plain->size <= CARRIED_BYTES_MAX) {
        plain = &io->plain_input;
        plain->size = 0;
        buffer_add(plain, buffer_bytes(&stream->input));
    }
    size_t size_before = plain->size;
    io->cipher_input.size = 0;
    ssize_t size = receive(stream, stream->tls != NULL ? &io->cipher_input : plain);
    if (size == -EAGAIN) return;
    if (size <= 0) {
        if (stream->offer.scheduled) return; /* The owner hears of the end after the last offer. */
        end(stream, size < 0 ? (int)size : stream->write_failure);
        return;
    }
    int status = stream->tls != NULL ? unseal(stream, buffer_bytes(&io->cipher_input), plain) : 0;
    announce_if_ready(stream);
    if (plain->size > size_before) offer(stream, plain);
    if (status < 0 || (has_said_goodbye(stream) && !stream->is_paused)) end(stream, status);
}

/* Closing with input unread would reset the connection, and the other end might never see our last
 * words. */
static void discard_input(struct io_stream *stream) {
    stream->io->cipher_input.size = 0;
    ssize_t size = receive(stream, &stream->io->cipher_input);
    if (size > 0 || size == -EAGAIN) return;
    if (size == 0 && stream->state == STREAM_LINGERING)
        stream->is_paused = true; /* It has no more to say, but may still be listening. */
    else
        io_stream_abort(stream);
    flush_soon(stream);
}

void io_stream_pause(struct io_stream *stream) {
    stream->is_paused = true;
}

void io_stream_resume(struct io_stream *stream) {
    if (stream->state != STREAM_OPEN) return;
    stream->is_paused = false;
    if (stream->input.size > 0 || has_said_goodbye(stream))
        io_task_schedule(stream->io, &stream->offer);
    flush_soon(stream);
}

/* ---- Turns ---- */

static void on_ready(void *context, int events) {
    struct io_stream *stream = context;
    if (events & UV_WRITABLE) stream->is_socket_full = false;
    if ((events & UV_WRITABLE) || stream->is_paused) flush_soon(stream);
    if (!(events & UV_READABLE) || stream->is_paused) return;
    if (stream->state == STREAM_OPEN)
        read_once(stream);
    else
        discard_input(stream);
}

static void end_turn(struct io_stream *stream) {
    unlist(stream);
    if (stream->output.size == 0) spare_buffer_return(stream->io, &stream->output);
    if (stream->socket == NULL) return;
    send_unsent(stream);
    /* While it reads, what the other end sent before the failure is handed over first. */
    if (stream->write_failure == -EPROTO || (stream->write_failure < 0 && stream->is_paused)) {
        end(stream, stream->write_failure);
        return;
    }
    if (stream->state == STREAM_LINGERING && io_stream_unsent_bytes(stream) == 0) {
        shutdown(stream->socket->descriptor, SHUT_WR);
        stream->state = STREAM_SHUT;
        stream->is_paused = false;
    }
    watch_for(stream->socket,
              (stream->is_paused ? 0 : UV_READABLE) | (stream->is_socket_full ? UV_WRITABLE : 0));
    if (!stream->owes_drained || stream->state != STREAM_OPEN) return;
    stream->owes_drained = false;
    if (stream->handlers.on_drained != NULL) stream->handlers.on_drained(stream->context);
}

void streams_end_turn(struct io *io) {
    const struct io_stream *stream;
    size_t count = 0; /* A stream that its handler refills goes behind these, for the next turn. */
    DL_COUNT(io->unflushed, stream, count);
    while (count-- > 0 && io->unflushed != NULL) end_turn(io->unflushed);
    free_finished(io);
}

void streams_deinit(struct io *io) {
    while (io->lingering != NULL) io_stream_abort(io->lingering);
    free_finished(io);
    spare_buffers_free(io);
    buffer_deinit(&io->plain_input);
    buffer_deinit(&io->cipher_input);
}

/* ---- Beginning and end ---- */

static struct io_stream *stream_create(struct io *io, struct io_tls *tls, const char *host) {
    struct io_stream *stream = NEW(struct io_stream);
    stream->io = io;
    stream->offer = (struct io_task){.run = on_offer_due, .context = stream};
    if (tls != NULL) stream->tls = tls_session_create(tls, host, &stream->backlog);
    return stream;
}

struct io_stream *stream_accept(struct io *io, int descriptor, const union socket_address *peer,
                                struct io_tls *tls) {
    struct io_stream *stream = stream_create(io, tls, NULL);
    stream->peer = *peer;
    stream->socket = watch_create(io, descriptor, on_ready, stream);
    flush_soon(stream);
    return stream;
}

static void on_dialled(void *context, struct watch *socket, int status) {
    struct io_stream *stream = context;
    stream->dial = NULL;
    stream->socket = socket;
    if (socket != NULL) {
        socket->on_ready = on_ready;
        socket->context = stream;
        getpeername(socket->descriptor, &stream->peer.any, &(socklen_t){sizeof stream->peer});
        flush_soon(stream);
        if (stream->tls != NULL) status = unseal(stream, (struct bytes){0}, &stream->input);
    }
    if (status < 0)
        end(stream, status);
    else
        announce_if_ready(stream);
}

struct io_stream *io_connect(struct io *io, const char *address, struct io_tls *tls,
                             const struct io_stream_handlers *handlers, void *context) {
    struct host_port parts;
    struct io_stream *stream =
        stream_create(io, address_split(address, &parts) ? tls : NULL, parts.host);
    io_stream_set_handlers(stream, handlers, context);
    stream->owes_connected = true;
    stream->dial = dial_start(io, address, on_dialled, stream);
    return stream;
}

void io_stream_set_handlers(struct io_stream *stream, const struct io_stream_handlers *handlers,
                            void *context) {
    stream->handlers = *handlers;
    stream->context = context;
}

void io_stream_ends(const struct io_stream *stream, struct io_stream_ends *ends) {
    *ends = (struct io_stream_ends){.is_tls = stream->tls != NULL};
    if (stream->socket == NULL) return;
    union socket_address local = {0};
    getsockname(stream->socket->descriptor, &local.any, &(socklen_t){sizeof local});
    address_describe(&local, ends->local_host, &ends->local_port);
    ends->peer_is_loopback = address_describe(&stream->peer, ends->peer_host, &ends->peer_port);
    if (stream->tls != NULL)
        tls_certificate_name(stream->tls, ends->certificate_name, sizeof ends->certificate_name);
}

static void on_linger_end(void *context) {
    io_stream_abort(context);
}

void io_stream_close(struct io_stream *stream) {
    if (stream->state != STREAM_OPEN) return;
    if (stream->socket == NULL || (stream->tls != NULL && !can_seal(stream))) {
        io_stream_abort(stream);
        return;
    }
    if (stream->tls != NULL) {
        seal(stream, (struct bytes){0});
        tls_say_goodbye(stream->tls);
    }
    stream->state = STREAM_LINGERING;
    stream->is_paused = false;
    DL_APPEND2(stream->io->lingering, stream, lingering_prev, lingering_next);
    io_task_cancel(stream->io, &stream->offer);
    stream->linger = io_timer_create(stream->io, on_linger_end, stream);
    io_timer_start(stream->linger, LINGER_MS);
    io_stream_flush(stream);
}
