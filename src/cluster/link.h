/* One connection between two nodes, cut into the messages of proto/peer.proto. */
#pragma once

#include "peer.pb-c.h"
#include "warren/store.h"

struct link;

struct link_handlers {
    void (*on_connected)(struct link *link); /* Dialled links only. */
    /* Both are borrowed; retain the tail to keep it. It is NULL if the message has none. */
    void (*on_message)(struct link *link, const Pb__PeerMessage *message, struct log_entry *tail);
    void (*on_drained)(struct link *link); /* May be NULL. */
    /* As io's on_closed, or -EPROTO for a malformed message. The link is freed afterwards. */
    void (*on_closed)(struct link *link, int status);
};

struct link {
    const struct link_handlers *handlers; /* The owner may change these two at any time. */
    void *owner;
    bool has_heard; /* Set whenever bytes come, for the owner to clear. */

    struct io_stream *stream;
    struct arena arena;
    const Pb__PeerMessage *message; /* While its tail is still coming. */
    struct log_entry *tail;
    size_t tail_bytes_left;
    bool is_paused, is_dispatching;
};

struct link *link_accept(struct io_stream *stream, const struct link_handlers *handlers,
                         void *owner);
struct link *link_dial(struct io *io, const char *address, struct io_tls *tls,
                       const struct link_handlers *handlers, void *owner);
/* Neither calls a handler. Both are safe from one, and accept NULL. */
void link_abort(struct link *link);
void link_close(struct link *link); /* Sends what is unsent first. */

void link_send(struct link *link, const Pb__PeerMessage *message, struct bytes tail);
size_t link_unsent_bytes(const struct link *link);
void link_pause(struct link *link);
void link_resume(struct link *link);

/* The message that wraps one part, as in link_send(link, PEER_MESSAGE(HELLO, hello, &mine), tail).
 */
#define PEER_MESSAGE(KIND, field, part)                                                            \
    (&(Pb__PeerMessage){PROTOBUF_C_MESSAGE_INIT(&pb__peer_message__descriptor),                    \
                        .kind_case = PB__PEER_MESSAGE__KIND_##KIND, .field = (part)})
#define NO_TAIL ((struct bytes){0})
