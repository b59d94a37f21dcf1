/* The keys of an HTTPS server, which can be replaced while connections use them. Any thread. */
#pragma once

#include "warren/io_system.h"

#include <gnutls/gnutls.h>

struct certificates *certificates_create(const struct io_tls_files *files, struct problem *problem);
bool certificates_reload(struct certificates *certificates, struct problem *problem);
void certificates_destroy(struct certificates *certificates); /* Accepts NULL. */

/* Sets up a session before its handshake. Release the result when the session is over. */
struct key_set *certificates_lend(struct certificates *certificates, gnutls_session_t session);
void key_set_release(struct key_set *keys); /* Accepts NULL. */
