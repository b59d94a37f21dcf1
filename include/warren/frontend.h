/* AMQP 0-9-1 connections and channels: frames become commands, and effects become frames. What the
 * commands mean is the broker's business. Loop thread only. */
#pragma once

#include "warren/auth.h"

/* Zero means the default, in each. */
struct frontend_options {
    uint64_t message_bytes_max;
    uint32_t connections_max;
    uint32_t channel_max, frame_max, heartbeat_s; /* What the handshake offers. */
    uint64_t handshake_timeout_ms;
    uint64_t consumer_timeout_ms;
};

struct frontend *frontend_create(struct io *io, struct cluster *cluster, struct auth *auth,
                                 const struct frontend_options *options);
bool frontend_listen(struct frontend *frontend, const char *address, struct io_tls *tls,
                     struct problem *problem);
/* Stops listening and closes every client with 320 and this reason. */
void frontend_stop(struct frontend *frontend, const char *reason);
void frontend_destroy(struct frontend *frontend); /* Accepts NULL. */

/* Of this node's own clients, since it started. */
struct frontend_stats {
    uint64_t connections_opened, connections_closed, channels_opened, channels_closed;
    uint64_t received_bytes, sent_bytes;
    struct histogram message_size_bytes;
};

const struct frontend_stats *frontend_stats(const struct frontend *frontend);
