#include "http/certificates.h"

#include <pthread.h>
#include <stdatomic.h>

struct key_set {
    gnutls_certificate_credentials_t credentials;
    atomic_uint references;
};

struct certificates {
    struct io_tls_files files;
    pthread_mutex_t lock;
    struct key_set *current;
};

void key_set_release(struct key_set *keys) {
    if (keys == NULL || --keys->references > 0) return;
    gnutls_certificate_free_credentials(keys->credentials);
    free(keys);
}

static bool load(struct key_set *keys, const struct io_tls_files *files, struct problem *problem) {
    if (files->certificate_path == NULL || files->key_path == NULL)
        return problem_set(problem, "HTTPS needs a certificate and its key");
    int status = gnutls_certificate_set_x509_key_file(keys->credentials, files->certificate_path,
                                                      files->key_path, GNUTLS_X509_FMT_PEM);
    if (status < 0)
        return problem_set(problem, "cannot use the certificate %s with the key %s for HTTPS: %s",
                           files->certificate_path, files->key_path, gnutls_strerror(status));
    if (files->authority_path != NULL &&
        gnutls_certificate_set_x509_trust_file(keys->credentials, files->authority_path,
                                               GNUTLS_X509_FMT_PEM) <= 0)
        return problem_set(problem, "cannot read a certificate from %s", files->authority_path);
    return true;
}

bool certificates_reload(struct certificates *certificates, struct problem *problem) {
    struct key_set *keys = NEW(struct key_set);
    keys->references = 1;
    int status = gnutls_certificate_allocate_credentials(&keys->credentials);
    ASSERT(status == GNUTLS_E_SUCCESS);
    bool is_loaded = load(keys, &certificates->files, problem);
    if (is_loaded) {
        pthread_mutex_lock(&certificates->lock);
        struct key_set *old = certificates->current;
        certificates->current = keys;
        keys = old;
        pthread_mutex_unlock(&certificates->lock);
    }
    key_set_release(keys);
    return is_loaded;
}

struct certificates *certificates_create(const struct io_tls_files *files,
                                         struct problem *problem) {
    struct certificates *certificates = NEW(struct certificates);
    certificates->files = *files;
    pthread_mutex_init(&certificates->lock, NULL);
    if (certificates_reload(certificates, problem)) return certificates;
    certificates_destroy(certificates);
    return NULL;
}

void certificates_destroy(struct certificates *certificates) {
    if (certificates == NULL) return;
    key_set_release(certificates->current);
    pthread_mutex_destroy(&certificates->lock);
    free(certificates);
}

struct key_set *certificates_lend(struct certificates *certificates, gnutls_session_t session) {
    pthread_mutex_lock(&certificates->lock);
    struct key_set *keys = certificates->current;
    keys->references++;
    pthread_mutex_unlock(&certificates->lock);
    gnutls_credentials_set(session, GNUTLS_CRD_CERTIFICATE, keys->credentials);
    if (certificates->files.requires_certificate) {
        gnutls_certificate_server_set_request(session, GNUTLS_CERT_REQUIRE);
        gnutls_session_set_verify_cert(session, NULL, 0);
    }
    return keys;
}
