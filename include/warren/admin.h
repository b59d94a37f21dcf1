/* The HTTP side of a node: the management API, metrics and the console's files. Sockets, TLS and
 * large JSON are handled on threads of its own; it changes state only by proposing commands. Call
 * it on the loop thread. */
#pragma once

#include "warren/io_system.h"
#include "warren/node.h"

#define ADMIN_BODY_BYTES_MAX (64 * MIB) /* Of definitions, or of a request to publish. */
#define ADMIN_CHOSEN_MAX 10000          /* Messages in one replay, cancel or release. */

/* Any pointer may be NULL. Addresses are as io_listen takes them. */
struct admin_options {
    const char *http_address, *https_address;
    const char *metrics_address; /* Serves all metrics, and nothing else, without credentials. */
    struct io_tls_files https_files;
    const char *amqps_address;  /* Only reported, among the listeners. */
    uint64_t message_bytes_max; /* As the frontend has it. Zero leaves only the cap on a body. */

    /* These are applied once, and never to a cluster that has imported definitions before. */
    const char *definitions_path;
    bool skips_unsupported;                            /* In that file. */
    const char *first_user_name, *first_user_password; /* An administrator, in place of guest. */
};

/* Listens at once. NULL if it cannot, or if a file is unusable. What the options point to must
 * outlive the result, and so must the node. */
struct admin *admin_create(struct io *io, struct node *node, const struct admin_options *options,
                           struct problem *problem);

/* Reads the certificate files again, for new connections. Keeps the old ones on failure. */
bool admin_reload(struct admin *admin, struct problem *problem);

/* Ends the requests that are waiting and joins its threads. Call it before node_destroy, and not
 * from one of the node's callbacks. Accepts NULL. */
void admin_destroy(struct admin *admin);
