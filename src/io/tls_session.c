#include "tls.h"

#include <arpa/inet.h>
#include <errno.h>
#include <openssl/err.h>

struct tls_session {
    SSL *ssl;
    BIO_METHOD *method;
    struct reader received;
    struct buffer *sealed;
    bool is_shared, is_ready;
};

static int on_bio_read(BIO *bio, char *to, size_t capacity, size_t *size) {
    struct tls_session *session = BIO_get_data(bio);
    *size = min_u64(capacity, session->received.bytes_left);
    bytes_store((uint8_t *)to, reader_bytes(&session->received, *size));
    BIO_clear_retry_flags(bio);
    if (*size == 0) BIO_set_retry_read(bio);
    return *size > 0;
}

static int on_bio_write(BIO *bio, const char *from, size_t size, size_t *written) {
    const struct tls_session *session = BIO_get_data(bio);
    buffer_add(session->sealed, (struct bytes){(const uint8_t *)from, size});
    *written = size;
    return 1;
}

static long on_bio_control(BIO *bio, int command, long number, void *pointer) {
    (void)bio, (void)number, (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

static void expect_host(SSL *ssl, const char *host) {
    if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), host) == 1) return;
    ASSERT(SSL_set1_host(ssl, host) == 1);
    SSL_set_tlsext_host_name(ssl, host);
}

struct tls_session *tls_session_create(struct io_tls *tls, const char *host,
                                       struct buffer *sealed) {
    struct tls_session *session = NEW(struct tls_session);
    session->sealed = sealed;
    session->is_shared = tls->is_shared;
    session->ssl = SSL_new(tls->context);
    session->method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "buffers");
    ASSERT(session->ssl != NULL && session->method != NULL);
    BIO_meth_set_read_ex(session->method, on_bio_read);
    BIO_meth_set_write_ex(session->method, on_bio_write);
    BIO_meth_set_ctrl(session->method, on_bio_control);
    BIO *bio = BIO_new(session->method);
    ASSERT(bio != NULL);
    BIO_set_data(bio, session);
    BIO_set_init(bio, 1);
    SSL_set_bio(session->ssl, bio, bio);
    if (host == NULL) {
        SSL_set_accept_state(session->ssl);
    } else {
        SSL_set_connect_state(session->ssl);
        if (!tls->is_shared) expect_host(session->ssl, host);
    }
    return session;
}

void tls_session_destroy(struct tls_session *session) {
    if (session == NULL) return;
    SSL_free(session->ssl);
    BIO_meth_free(session->method);
    free(session);
}

bool tls_is_ready(const struct tls_session *session) {
    return session->is_ready;
}

bool tls_has_ended(const struct tls_session *session) {
    return SSL_get_shutdown(session->ssl) & SSL_RECEIVED_SHUTDOWN;
}

static bool is_refusal(int reason) {
    switch (reason) {
    case SSL_R_BINDER_DOES_NOT_VERIFY:
    case SSL_R_CERTIFICATE_VERIFY_FAILED:
    case SSL_R_PEER_DID_NOT_RETURN_A_CERTIFICATE: return true;
    case SSL_R_TLSV1_ALERT_PROTOCOL_VERSION:
    case SSL_R_SSLV3_ALERT_BAD_RECORD_MAC: return false;
    default: return reason > SSL_AD_REASON_OFFSET; /* An alert from the other end. */
    }
}

/* Of a call that did not succeed: 0 if it only wants more bytes, or has met the end. */
static int status_after(struct tls_session *session, int result) {
    int outcome = SSL_get_error(session->ssl, result);
    if (outcome == SSL_ERROR_WANT_READ) return 0;
    if (outcome == SSL_ERROR_ZERO_RETURN && session->is_ready) return 0;
    int status = -EPROTO;
    for (unsigned long error = ERR_get_error(); error != 0; error = ERR_get_error())
        if (ERR_GET_LIB(error) == ERR_LIB_SSL && is_refusal(ERR_GET_REASON(error)))
            status = -EKEYREJECTED;
    session->is_ready = false;
    return status;
}

static int shake_hands(struct tls_session *session) {
    int result = SSL_do_handshake(session->ssl);
    if (result != 1) return status_after(session, result);
    /* "Reused" is OpenSSL's word for a handshake that the pre-shared key authenticated. */
    if (session->is_shared && !SSL_session_reused(session->ssl)) return -EKEYREJECTED;
    session->is_ready = true;
    return 0;
}

static int read_records(struct tls_session *session, struct buffer *plain) {
    while (session->received.bytes_left > 0 || SSL_pending(session->ssl) > 0) {
        buffer_reserve(plain, TLS_RECORD_BYTES);
        size_t size = 0;
        int result = SSL_read_ex(session->ssl, plain->data + plain->size, TLS_RECORD_BYTES, &size);
        if (result != 1) return status_after(session, result);
        plain->size += size;
    }
    return 0;
}

int tls_unseal(struct tls_session *session, struct bytes received, struct buffer *plain) {
    ERR_clear_error(); /* SSL_get_error would take another caller's error for ours. */
    session->received = reader_of(received);
    int status = session->is_ready ? 0 : shake_hands(session);
    if (session->is_ready) status = read_records(session, plain);
    session->received = (struct reader){0};
    return status;
}

int tls_seal(struct tls_session *session, struct bytes plain) {
    size_t size;
    if (plain.size == 0 || SSL_write_ex(session->ssl, plain.data, plain.size, &size) == 1) return 0;
    ERR_clear_error();
    return -EPROTO;
}

void tls_say_goodbye(struct tls_session *session) {
    if (session->is_ready && SSL_shutdown(session->ssl) < 0) ERR_clear_error();
}

void tls_certificate_name(const struct tls_session *session, char *name, size_t capacity) {
    name[0] = '\0';
    const X509 *certificate = SSL_get0_peer_certificate(session->ssl);
    if (!session->is_ready || certificate == NULL ||
        SSL_get_verify_result(session->ssl) != X509_V_OK)
        return;
    const X509_NAME *subject = X509_get_subject_name(certificate);
    int place = X509_NAME_get_index_by_NID(subject, NID_commonName, -1);
    if (place < 0) return;
    unsigned char *text = NULL;
    int size =
        ASN1_STRING_to_UTF8(&text, X509_NAME_ENTRY_get_data(X509_NAME_get_entry(subject, place)));
    /* A name that would be cut short, by a NUL or by its length, could pass for another's. */
    if (size > 0 && (size_t)size < capacity && strlen((char *)text) == (size_t)size)
        memcpy(name, text, (size_t)size + 1);
    OPENSSL_free(text);
}
