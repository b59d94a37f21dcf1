/* What a TLS session proves itself with: the cluster's secret, or certificates. */
#include "tls.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/hmac.h>
#include <unistd.h>

#define SHARED_IDENTITY "warren peer link 1"
#define SHARED_SUITE "TLS_AES_128_GCM_SHA256"
#define SHARED_SUITE_CODE "\x13\x01"

static SSL_CTX *context_create(int lowest_version) {
    SSL_CTX *context = SSL_CTX_new(TLS_method());
    ASSERT(context != NULL);
    SSL_CTX_set_min_proto_version(context, lowest_version);
    /* Without resumption, every connection is checked against the keys that are in use now. */
    SSL_CTX_set_options(context, SSL_OP_NO_TICKET | SSL_OP_NO_RENEGOTIATION |
                                     SSL_OP_CIPHER_SERVER_PREFERENCE);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_num_tickets(context, 0);
    return context;
}

/* ---- A shared secret ---- */

static SSL_SESSION *shared_session(SSL *ssl) {
    const struct io_tls *tls = SSL_CTX_get_app_data(SSL_get_SSL_CTX(ssl));
    SSL_SESSION *session = SSL_SESSION_new();
    ASSERT(session != NULL);
    ASSERT(SSL_SESSION_set1_master_key(session, tls->shared_key, sizeof tls->shared_key));
    ASSERT(
        SSL_SESSION_set_cipher(session, SSL_CIPHER_find(ssl, (const uint8_t *)SHARED_SUITE_CODE)));
    ASSERT(SSL_SESSION_set_protocol_version(session, TLS1_3_VERSION));
    struct bytes label = BYTES(SHARED_IDENTITY);
    ASSERT(SSL_SESSION_set1_id_context(session, label.data, (unsigned)label.size));
    return session;
}

static int on_key_offer(SSL *ssl, const EVP_MD *digest, const unsigned char **identity,
                        size_t *identity_size, SSL_SESSION **session) {
    (void)digest;
    *identity = BYTES(SHARED_IDENTITY).data;
    *identity_size = BYTES(SHARED_IDENTITY).size;
    *session = shared_session(ssl);
    return 1;
}

static int on_key_offered(SSL *ssl, const unsigned char *identity, size_t identity_size,
                          SSL_SESSION **session) {
    bool is_ours = bytes_equal((struct bytes){identity, identity_size}, BYTES(SHARED_IDENTITY));
    *session = is_ours ? shared_session(ssl) : NULL;
    return 1;
}

/* The server has no certificate to fall back on, and the client trusts none. */
struct io_tls *io_tls_create_shared(struct bytes secret) {
    struct io_tls *tls = NEW(struct io_tls);
    tls->is_shared = true;
    struct bytes label = BYTES(SHARED_IDENTITY);
    ASSERT(HMAC(EVP_sha256(), label.data, (int)label.size, secret.data, secret.size,
                tls->shared_key, NULL) != NULL);
    tls->context = context_create(TLS1_3_VERSION);
    SSL_CTX_set_app_data(tls->context, tls);
    ASSERT(SSL_CTX_set_ciphersuites(tls->context, SHARED_SUITE));
    SSL_CTX_clear_options(tls->context, SSL_OP_ALLOW_NO_DHE_KEX); /* Keeps forward secrecy. */
    SSL_CTX_set_verify(tls->context, SSL_VERIFY_PEER, NULL);
    ASSERT(SSL_CTX_set_session_id_context(tls->context, label.data, (unsigned)label.size));
    SSL_CTX_set_psk_use_session_callback(tls->context, on_key_offer);
    SSL_CTX_set_psk_find_session_callback(tls->context, on_key_offered);
    return tls;
}

/* ---- Certificates ---- */

/* OpenSSL would ask on the terminal. */
static int refuse_passphrase(char *to, int capacity, int is_writing, void *was_asked) {
    (void)is_writing;
    if (capacity > 0) to[0] = '\0';
    if (was_asked != NULL) *(bool *)was_asked = true;
    return -1;
}

static bool unusable(const char *what, const char *path, const char *why, struct problem *problem) {
    ERR_clear_error();
    if (access(path, R_OK) < 0) why = strerror(errno);
    return problem_set(problem, "cannot use the TLS %s %s: %s", what, path, why);
}

static bool load_identity(SSL_CTX *context, const struct io_tls_files *files,
                          struct problem *problem) {
    if (files->certificate_path == NULL || files->key_path == NULL)
        return problem_set(problem, "TLS needs both a certificate and its key");
    SSL_CTX_set_default_passwd_cb(context, refuse_passphrase);
    if (SSL_CTX_use_certificate_chain_file(context, files->certificate_path) != 1) {
        unsigned long error = ERR_peek_error();
        const char *why = ERR_GET_LIB(error) == ERR_LIB_SSL ? ERR_reason_error_string(error)
                                                            : "it holds no PEM certificate";
        return unusable("certificate", files->certificate_path, why, problem);
    }
    bool is_encrypted = false;
    BIO *file = BIO_new_file(files->key_path, "r");
    EVP_PKEY *key =
        file != NULL ? PEM_read_bio_PrivateKey(file, NULL, refuse_passphrase, &is_encrypted) : NULL;
    BIO_free(file);
    if (key == NULL)
        return unusable("key", files->key_path,
                        is_encrypted ? "it needs a passphrase" : "it holds no PEM private key",
                        problem);
    bool fits =
        SSL_CTX_use_PrivateKey(context, key) == 1 && SSL_CTX_check_private_key(context) == 1;
    EVP_PKEY_free(key);
    return fits || unusable("key", files->key_path, "it is not the certificate's key", problem);
}

static bool load_authority(SSL_CTX *context, const struct io_tls *tls, struct problem *problem) {
    const char *path = tls->files.authority_path;
    if (path == NULL && tls->is_server)
        return !tls->files.requires_certificate ||
               problem_set(problem, "requiring client certificates needs a certificate authority");
    SSL_CTX_set_verify(context,
                       SSL_VERIFY_PEER |
                           (tls->files.requires_certificate ? SSL_VERIFY_FAIL_IF_NO_PEER_CERT : 0),
                       NULL);
    if (path == NULL) {
        SSL_CTX_set_default_verify_paths(context);
        return true;
    }
    if (SSL_CTX_load_verify_file(context, path) != 1)
        return unusable("certificate authority", path, "it holds no PEM certificate", problem);
    if (tls->is_server) SSL_CTX_set_client_CA_list(context, SSL_load_client_CA_file(path));
    return true;
}

bool io_tls_reload(struct io_tls *tls, struct problem *problem) {
    if (tls->is_shared) return true;
    ERR_clear_error();
    SSL_CTX *context = context_create(TLS1_2_VERSION);
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS); /* Clients are many, and mostly idle. */
    SSL_CTX_set_ciphersuites(context,
                             SHARED_SUITE ":TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256");
    SSL_CTX_set_cipher_list(context, "ECDHE+AES128+AESGCM:ECDHE+AESGCM:ECDHE+CHACHA20");
    bool has_identity =
        tls->is_server || tls->files.certificate_path != NULL || tls->files.key_path != NULL;
    if ((has_identity && !load_identity(context, &tls->files, problem)) ||
        !load_authority(context, tls, problem)) {
        SSL_CTX_free(context);
        return false;
    }
    SSL_CTX_free(tls->context); /* Its sessions hold references of their own. */
    tls->context = context;
    return true;
}

static const char *copy_path(const char *path) {
    return path != NULL ? memory_copy_text(path) : NULL;
}

static struct io_tls *create_from_files(const struct io_tls_files *files, bool is_server,
                                        struct problem *problem) {
    struct io_tls *tls = NEW(struct io_tls);
    tls->is_server = is_server;
    tls->files =
        (struct io_tls_files){copy_path(files->certificate_path), copy_path(files->key_path),
                              copy_path(files->authority_path), files->requires_certificate};
    if (io_tls_reload(tls, problem)) return tls;
    io_tls_destroy(tls);
    return NULL;
}

struct io_tls *io_tls_create_server(const struct io_tls_files *files, struct problem *problem) {
    return create_from_files(files, true, problem);
}

struct io_tls *io_tls_create_client(const struct io_tls_files *files, struct problem *problem) {
    return create_from_files(files, false, problem);
}

void io_tls_destroy(struct io_tls *tls) {
    if (tls == NULL) return;
    SSL_CTX_free(tls->context);
    free((char *)tls->files.certificate_path);
    free((char *)tls->files.key_path);
    free((char *)tls->files.authority_path);
    OPENSSL_cleanse(tls->shared_key, sizeof tls->shared_key);
    free(tls);
}
