/* A whole broker node on one io: cluster, logins and AMQP. The simulation runs this too. */
#pragma once

#include "warren/frontend.h"

struct node_options {
    struct cluster_options cluster;
    struct frontend_options frontend;
    const char *amqp_address, *amqps_address; /* Either may be NULL. */
    struct io_tls *amqps_tls;
};

struct node {
    struct cluster *cluster;
    struct auth *auth;
    struct frontend *frontend;
};

/* NULL if it cannot start. `on_end` is cluster_create's; destroy the node after it has returned. */
struct node *node_create(struct io *io, const struct node_options *options,
                         void (*on_end)(void *context, enum cluster_end end), void *context,
                         struct problem *problem);
void node_stop(struct node *node);    /* Closes clients and hands over; `on_end` follows. */
void node_destroy(struct node *node); /* At any time. Accepts NULL. */
