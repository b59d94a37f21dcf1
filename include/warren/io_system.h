/* The part of io that only a real process has: the loop itself, signals and TLS keys. */
#pragma once

#include "warren/io.h"

struct io *io_create(void);
void io_destroy(struct io *io); /* After every timer, listener and stream was closed. */
void io_run(struct io *io);     /* Until io_stop. */
void io_stop(struct io *io);

void io_on_signal(struct io *io, int signal_number, io_callback *on_signal, void *context);

/* Runs `run` on the loop soon, in order of posting; at the latest, in io_destroy. Any thread. */
void io_post(struct io *io, io_callback *run, void *context);

uint16_t io_listener_port(const struct io_listener *listener); /* For one that asked for port 0. */

/* TLS 1.3 in which both ends prove that they know the secret. For listening and dialling. */
struct io_tls *io_tls_create_shared(struct bytes secret);

struct io_tls_files {
    const char *certificate_path, *key_path;
    const char *authority_path; /* Whose certificates to accept from the other end, or NULL. */
    bool requires_certificate;
};

/* TLS 1.2 and up. Each returns NULL or false, and says why, if a file is unusable. */
struct io_tls *io_tls_create_server(const struct io_tls_files *files, struct problem *problem);
struct io_tls *io_tls_create_client(const struct io_tls_files *files, struct problem *problem);
bool io_tls_reload(struct io_tls *tls,
                   struct problem *problem); /* Keeps the old keys on failure. */
void io_tls_destroy(struct io_tls *tls);     /* Accepts NULL. */
