/* Checks who a client is, for AMQP and HTTP alike. Slow hashes run off the loop and recent
 * successes are remembered; failures are logged and answered late. Loop thread only. */
#pragma once

#include "warren/cluster.h"

struct auth *auth_create(struct io *io, struct cluster *cluster);
void auth_destroy(struct auth *auth); /* After every login ended. Accepts NULL. */

struct credentials {
    struct bytes user, password;
    bool by_certificate; /* TLS has proved the name, so there is no password. */
    const char *peer_host;
    bool peer_is_loopback;
};

/* `fingerprint` goes into ConnectionOpen, where apply refuses a password changed meanwhile. */
typedef void auth_on_checked(void *context, bool accepted, uint64_t fingerprint);

/* Copies the credentials and answers later, never from inside this call. A serving node catches up
 * with the log before it refuses, so a user made through another node can log in at once. */
struct login *auth_check(struct auth *auth, const struct credentials *credentials,
                         auth_on_checked *on_checked, void *context);
void auth_cancel(struct login *login); /* Before its callback. Accepts NULL. */
