/* How a connected socket comes about. */
#pragma once

#include "loop.h"
#include "warren/address.h"

/* Resolves the address and tries each result in turn. `on_dialled` gets the socket, or NULL and why
 * not, and comes from the loop. By then the dial is gone. */
typedef void dial_on_done(void *context, struct watch *socket, int status);
struct dial *dial_start(struct io *io, const char *address, dial_on_done *on_dialled,
                        void *context);
void dial_cancel(struct dial *dial); /* Accepts NULL. */

struct io_stream *stream_accept(struct io *io, int descriptor, const union socket_address *peer,
                                struct io_tls *tls);
