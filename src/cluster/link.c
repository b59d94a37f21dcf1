#include "link.h"
#include "warren/protobuf.h"

#include <errno.h>

#define MESSAGE_BYTES_MAX (16 * KIB)

static void link_free(struct link *link) {
    log_entry_release(link->tail);
    arena_deinit(&link->arena);
    free(link);
}

static void link_end(struct link *link, void (*end_stream)(struct io_stream *stream)) {
    if (link == NULL || link->stream == NULL) return;
    end_stream(link->stream);
    link->stream = NULL;
    if (!link->is_dispatching) link_free(link);
}

void link_abort(struct link *link) {
    link_end(link, io_stream_abort);
}

void link_close(struct link *link) {
    link_end(link, io_stream_close);
}

static void refuse(struct link *link) {
    io_stream_abort(link->stream);
    link->stream = NULL;
    link->handlers->on_closed(link, -EPROTO);
}

/* False if the head has not all come, or is malformed. */
static bool read_head(struct link *link, struct reader *input) {
    struct reader reader = *input;
    size_t message_size = reader_uint(&reader, 4), tail_size = reader_uint(&reader, 4);
    if (message_size > MESSAGE_BYTES_MAX || tail_size > STORE_ENTRY_BYTES_MAX) {
        refuse(link);
        return false;
    }
    struct bytes packed = reader_bytes(&reader, message_size);
    if (reader.failed) return false;

    arena_reset(&link->arena);
    link->message = protobuf_unpack(&link->arena, &pb__peer_message__descriptor, packed);
    if (link->message == NULL) {
        refuse(link);
        return false;
    }
    link->tail_bytes_left = tail_size;
    if (tail_size > 0) {
        link->tail = log_entry_create();
        buffer_reserve(&link->tail->content, tail_size);
    }
    *input = reader;
    return true;
}

/* The tail goes straight into the memory that the log will keep. */
static bool read_tail(struct link *link, struct reader *input) {
    size_t size = min_u64(link->tail_bytes_left, input->bytes_left);
    if (size > 0) buffer_add(&link->tail->content, reader_bytes(input, size));
    link->tail_bytes_left -= size;
    return link->tail_bytes_left == 0;
}

static size_t on_data(void *context, struct bytes data) {
    struct link *link = context;
    struct reader input = reader_of(data);
    link->has_heard = link->is_dispatching = true;
    while (link->stream != NULL && !link->is_paused) {
        if (link->message == NULL && !read_head(link, &input)) break;
        if (!read_tail(link, &input)) break;
        link->handlers->on_message(link, link->message, link->tail);
        log_entry_release(link->tail);
        link->tail = NULL;
        link->message = NULL;
    }
    link->is_dispatching = false;
    if (link->stream == NULL) link_free(link);
    return data.size - input.bytes_left;
}

static void on_connected(void *context) {
    struct link *link = context;
    link->handlers->on_connected(link);
}

static void on_drained(void *context) {
    struct link *link = context;
    if (link->handlers->on_drained != NULL) link->handlers->on_drained(link);
}

static void on_closed(void *context, int status) {
    struct link *link = context;
    link->stream = NULL;
    link->handlers->on_closed(link, status);
    link_free(link);
}

static const struct io_stream_handlers stream_handlers = {on_connected, on_data, on_drained,
                                                          on_closed};

struct link *link_accept(struct io_stream *stream, const struct link_handlers *handlers,
                         void *owner) {
    struct link *link = NEW(struct link);
    *link = (struct link){.handlers = handlers, .owner = owner, .stream = stream};
    io_stream_set_handlers(stream, &stream_handlers, link);
    return link;
}

struct link *link_dial(struct io *io, const char *address, struct io_tls *tls,
                       const struct link_handlers *handlers, void *owner) {
    struct link *link = NEW(struct link);
    *link = (struct link){.handlers = handlers, .owner = owner};
    link->stream = io_connect(io, address, tls, &stream_handlers, link);
    return link;
}

void link_send(struct link *link, const Pb__PeerMessage *message, struct bytes tail) {
    size_t size = pb__peer_message__get_packed_size(message);
    uint8_t *to = buffer_extend(io_stream_output(link->stream), 8 + size);
    pb__peer_message__pack(message, uint_store(uint_store(to, size, 4), tail.size, 4));
    if (tail.size > 0) io_stream_write(link->stream, tail);
}

size_t link_unsent_bytes(const struct link *link) {
    return io_stream_unsent_bytes(link->stream);
}

void link_pause(struct link *link) {
    link->is_paused = true;
    io_stream_pause(link->stream);
}

void link_resume(struct link *link) {
    link->is_paused = false;
    io_stream_resume(link->stream);
}
