/* TLS as a filter between buffers. It never touches a socket, so one system call can carry many
 * records. Failures are -EKEYREJECTED, or -EPROTO if the other end does not speak TLS properly. */
#pragma once

#include "warren/io_system.h"

#include <openssl/ssl.h>

#define TLS_RECORD_BYTES (16 * KIB)

struct io_tls {
    SSL_CTX *context;
    bool is_shared, is_server;
    uint8_t shared_key[32];
    struct io_tls_files files; /* The paths are owned. */
};

static inline bool tls_is_shared(const struct io_tls *tls) {
    return tls != NULL && tls->is_shared;
}

/* `host` is the name that was dialled, or NULL for a server. Whatever the session has to send, in
 * any call, it adds to `sealed`. */
struct tls_session *tls_session_create(struct io_tls *tls, const char *host, struct buffer *sealed);
void tls_session_destroy(struct tls_session *session); /* Accepts NULL. */
bool tls_is_ready(const struct tls_session *session);  /* The handshake is over. */

/* Takes all of `received`, and adds what it holds to `plain`. A client starts with an empty one. */
int tls_unseal(struct tls_session *session, struct bytes received, struct buffer *plain);
bool tls_has_ended(const struct tls_session *session);         /* The other end said goodbye. */
int tls_seal(struct tls_session *session, struct bytes plain); /* Once ready. */
void tls_say_goodbye(struct tls_session *session);
void tls_certificate_name(const struct tls_session *session, char *name, size_t capacity);
