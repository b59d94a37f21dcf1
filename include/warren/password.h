/* Stored password hashes: base64 text, with the name of its algorithm beside it. Any thread. */
#pragma once

#include "warren/buffer.h"

#define PASSWORD_ALGORITHM "warren_password_hashing_scrypt" /* Of every hash that we make. */
#define PASSWORD_SALT_BYTES 16

enum password_cost {
    PASSWORD_UNUSABLE, /* An unknown algorithm, or a hash that it cannot have made. */
    PASSWORD_QUICK,    /* RabbitMQ's salted digests. */
    PASSWORD_SLOW,     /* About a tenth of a second: not for the loop thread. */
};

enum password_cost password_cost(struct bytes algorithm, struct bytes hash);
bool password_matches(struct bytes algorithm, struct bytes hash, struct bytes password);

/* Slow. Adds the hash to `to`. */
void password_hash(struct bytes password, const uint8_t salt[PASSWORD_SALT_BYTES],
                   struct buffer *to);
