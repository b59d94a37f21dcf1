/* Before base64, a hash is one of:
 *
 *     ours        u8 log2 N | u8 r | u8 p | salt (16) | scrypt(password, salt) (32)
 *     RabbitMQ's  salt (4) | digest(salt, password)
 */
#include "warren/password.h"

#include "warren/base64.h"

#include <openssl/crypto.h>
#include <openssl/evp.h>

#define DIGEST_SALT_BYTES 4
#define SCRYPT_KEY_BYTES 32
/* An imported hash names its own cost, which must not exhaust the node. */
#define SCRYPT_WORK_BYTES_MAX (256 * MIB)

struct scrypt_cost {
    uint8_t log2_n, r, p;
};

static const struct scrypt_cost new_cost = {.log2_n = 15, .r = 8, .p = 1};

static const struct {
    const char *algorithm;
    const EVP_MD *(*get)(void);
} digests[] = {
    {"rabbit_password_hashing_sha256", EVP_sha256},
    {"rabbit_password_hashing_sha512", EVP_sha512},
    {"rabbit_password_hashing_md5", EVP_md5},
};

struct parsed_hash {
    struct buffer decoded;
    const EVP_MD *digest; /* NULL for scrypt. */
    struct scrypt_cost cost;
    struct bytes salt, key;
};

static bool scrypt_derive(struct scrypt_cost cost, struct bytes password, struct bytes salt,
                          uint8_t *key) {
    return EVP_PBE_scrypt((const char *)password.data, password.size, salt.data, salt.size,
                          1ULL << cost.log2_n, cost.r, cost.p, 2 * SCRYPT_WORK_BYTES_MAX, key,
                          SCRYPT_KEY_BYTES) == 1;
}

static bool digest_derive(const EVP_MD *digest, struct bytes password, struct bytes salt,
                          uint8_t *key) {
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    bool worked = context != NULL && EVP_DigestInit(context, digest) &&
                  EVP_DigestUpdate(context, salt.data, salt.size) &&
                  EVP_DigestUpdate(context, password.data, password.size) &&
                  EVP_DigestFinal(context, key, NULL);
    EVP_MD_CTX_free(context);
    return worked;
}

static bool parse_scrypt(struct reader *reader, struct parsed_hash *parsed) {
    struct scrypt_cost *cost = &parsed->cost;
    cost->log2_n = (uint8_t)reader_uint(reader, 1);
    cost->r = (uint8_t)reader_uint(reader, 1);
    cost->p = (uint8_t)reader_uint(reader, 1);
    parsed->salt = reader_bytes(reader, PASSWORD_SALT_BYTES);
    parsed->key = reader_bytes(reader, SCRYPT_KEY_BYTES);
    return reader_is_done(reader) && cost->log2_n < 32 &&
           (128ULL << cost->log2_n) * cost->r * cost->p <= SCRYPT_WORK_BYTES_MAX;
}

static enum password_cost parse(struct bytes algorithm, struct bytes hash,
                                struct parsed_hash *parsed) {
    if (!base64_decode(&parsed->decoded, hash)) return PASSWORD_UNUSABLE;
    struct reader reader = reader_of(buffer_bytes(&parsed->decoded));
    if (bytes_equal(algorithm, BYTES(PASSWORD_ALGORITHM)))
        return parse_scrypt(&reader, parsed) ? PASSWORD_SLOW : PASSWORD_UNUSABLE;
    for (size_t i = 0; i < COUNT_OF(digests); i++)
        if (bytes_equal(algorithm, bytes_of_text(digests[i].algorithm)))
            parsed->digest = digests[i].get();
    if (parsed->digest == NULL) return PASSWORD_UNUSABLE;
    parsed->salt = reader_bytes(&reader, DIGEST_SALT_BYTES);
    parsed->key = reader_bytes(&reader, (size_t)EVP_MD_get_size(parsed->digest));
    return reader_is_done(&reader) ? PASSWORD_QUICK : PASSWORD_UNUSABLE;
}

enum password_cost password_cost(struct bytes algorithm, struct bytes hash) {
    struct parsed_hash parsed = {0};
    enum password_cost cost = parse(algorithm, hash, &parsed);
    buffer_deinit(&parsed.decoded);
    return cost;
}

bool password_matches(struct bytes algorithm, struct bytes hash, struct bytes password) {
    struct parsed_hash parsed = {0};
    uint8_t key[EVP_MAX_MD_SIZE];
    bool matches =
        parse(algorithm, hash, &parsed) != PASSWORD_UNUSABLE &&
        (parsed.digest != NULL ? digest_derive(parsed.digest, password, parsed.salt, key)
                               : scrypt_derive(parsed.cost, password, parsed.salt, key)) &&
        CRYPTO_memcmp(key, parsed.key.data, parsed.key.size) == 0;
    buffer_deinit(&parsed.decoded);
    return matches;
}

void password_hash(struct bytes password, const uint8_t salt[PASSWORD_SALT_BYTES],
                   struct buffer *to) {
    uint8_t hash[3 + PASSWORD_SALT_BYTES + SCRYPT_KEY_BYTES] = {new_cost.log2_n, new_cost.r,
                                                                new_cost.p};
    struct bytes salt_bytes = {salt, PASSWORD_SALT_BYTES};
    bool had_memory =
        scrypt_derive(new_cost, password, salt_bytes, bytes_store(hash + 3, salt_bytes));
    ASSERT(had_memory);
    base64_encode(to, (struct bytes){hash, sizeof hash});
}
