/* Checks passwords against slow hashes, off the loop and one at a time. It remembers successes,
 * under a keyed digest and never as the password, and identical checks share one computation. */
#pragma once

#include "warren/io.h"

/* Embed it in the owner, zeroed but for the handler. */
struct verification {
    void (*on_verified)(struct verification *verification, bool matches);
    struct hash_job *job; /* This and the links are the verifier's. */
    struct verification *prev, *next;
};

enum verifier_answer {
    VERIFIER_MATCHES, /* As it did a while ago. */
    VERIFIER_BUSY,    /* Too many are waiting. */
    VERIFIER_LATER,   /* Only then is the handler called. */
};

struct verifier *verifier_create(struct io *io);
void verifier_destroy(struct verifier *verifier); /* After every verification ended. */

enum verifier_answer verifier_check(struct verifier *verifier, struct verification *verification,
                                    struct bytes hash, struct bytes password,
                                    const char *peer_host);
void verifier_cancel(struct verification *verification); /* If it is waiting. */
