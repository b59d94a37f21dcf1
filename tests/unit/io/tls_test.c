#include "link.h"

#include <errno.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <stdio.h>

struct identity {
    char certificate[96], key[96];
};

/* A self-signed certificate, which serves as its own authority. */
static struct identity make_identity(const struct link *link, const char *name, const char *host) {
    struct identity paths;
    (void)snprintf(paths.certificate, sizeof paths.certificate, "%s/%s.pem", link->directory, name);
    (void)snprintf(paths.key, sizeof paths.key, "%s/%s.key", link->directory, name);
    EVP_PKEY *key = EVP_EC_gen("P-256");
    X509 *certificate = X509_new();
    X509_set_version(certificate, X509_VERSION_3);
    X509_gmtime_adj(X509_getm_notBefore(certificate), -3600);
    X509_gmtime_adj(X509_getm_notAfter(certificate), 3600);
    X509_NAME *subject = X509_get_subject_name(certificate);
    X509_NAME_add_entry_by_txt(subject, "CN", MBSTRING_UTF8, (const uint8_t *)name, -1, -1, 0);
    X509_set_issuer_name(certificate, subject);
    X509_set_pubkey(certificate, key);
    X509_EXTENSION *names = X509V3_EXT_conf_nid(NULL, NULL, NID_subject_alt_name, host);
    X509_add_ext(certificate, names, -1);
    X509_EXTENSION_free(names);
    assert_true(X509_sign(certificate, key, EVP_sha256()) > 0);
    BIO *file = BIO_new_file(paths.certificate, "w");
    assert_true(PEM_write_bio_X509(file, certificate));
    BIO_free(file);
    file = BIO_new_file(paths.key, "w");
    assert_true(PEM_write_bio_PrivateKey(file, key, NULL, NULL, 0, NULL, NULL));
    BIO_free(file);
    X509_free(certificate);
    EVP_PKEY_free(key);
    return paths;
}

static void serve(struct link *link, struct io_tls_files files) {
    link->server_tls = io_tls_create_server(&files, &(struct problem){0});
    assert_non_null(link->server_tls);
}

static void dial_with(struct link *link, struct io_tls_files files) {
    link->client_tls = io_tls_create_client(&files, &(struct problem){0});
    assert_non_null(link->client_tls);
}

static void expect_exchange(struct link *link) {
    link_open(link);
    io_stream_write(link->client.stream, BYTES("ping"));
    RUN_UNTIL(link, link->server.got.size == 4);
    io_stream_write(link->server.stream, BYTES("pong"));
    RUN_UNTIL(link, link->client.got.size == 4);
    assert_true(link->client.is_connected);
    assert_bytes_equal(buffer_bytes(&link->client.got), BYTES("pong"));
}

static void expect_refusal(struct link *link) {
    link_open(link);
    io_stream_write(link->client.stream, BYTES("private"));
    RUN_UNTIL(link, link->client.is_closed && link->server.is_closed);
    assert_int_equal(link->server.got.size, 0);
}

static void test_peers_with_one_secret_talk(void **state) {
    struct link *link = *state;
    link->server_tls = io_tls_create_shared(BYTES("the same secret"));
    link->client_tls = io_tls_create_shared(BYTES("the same secret"));
    expect_exchange(link);
}

static void test_both_peers_learn_of_a_wrong_secret(void **state) {
    struct link *link = *state;
    link->server_tls = io_tls_create_shared(BYTES("one secret"));
    link->client_tls = io_tls_create_shared(BYTES("another secret"));
    expect_refusal(link);
    assert_false(link->client.is_connected);
    assert_int_equal(link->client.status, -EKEYREJECTED);
    assert_int_equal(link->server.status, -EKEYREJECTED);
}

static void test_a_peer_takes_no_certificate_for_the_secret(void **state) {
    struct link *link = *state;
    struct identity server = make_identity(link, "server", "IP:127.0.0.1");
    serve(link, (struct io_tls_files){server.certificate, server.key});
    link->client_tls = io_tls_create_shared(BYTES("a secret"));
    expect_refusal(link);
    assert_false(link->client.is_connected);
    assert_int_equal(link->client.status, -EKEYREJECTED);
}

static void test_a_peer_refuses_tls_without_the_secret(void **state) {
    struct link *link = *state;
    struct identity client = make_identity(link, "client", "DNS:client");
    link->server_tls = io_tls_create_shared(BYTES("a secret"));
    dial_with(link, (struct io_tls_files){client.certificate, client.key, client.certificate});
    expect_refusal(link);
    assert_false(link->client.is_connected);
}

static void test_a_peer_refuses_plain_text(void **state) {
    struct link *link = *state;
    link->server_tls = io_tls_create_shared(BYTES("a secret"));
    expect_refusal(link);
    assert_int_equal(link->server.status, -EPROTO);
}

static void test_a_client_certificate_gives_its_name(void **state) {
    struct link *link = *state;
    struct identity server = make_identity(link, "server", "IP:127.0.0.1");
    struct identity client = make_identity(link, "billing", "DNS:billing");
    serve(link, (struct io_tls_files){server.certificate, server.key, client.certificate, true});
    dial_with(link, (struct io_tls_files){client.certificate, client.key, server.certificate});
    expect_exchange(link);
    struct io_stream_ends ends;
    io_stream_ends(link->server.stream, &ends);
    assert_true(ends.is_tls);
    assert_string_equal(ends.certificate_name, "billing");
}

static void test_a_required_certificate_is_required(void **state) {
    struct link *link = *state;
    struct identity server = make_identity(link, "server", "IP:127.0.0.1");
    serve(link, (struct io_tls_files){server.certificate, server.key, server.certificate, true});
    dial_with(link, (struct io_tls_files){.authority_path = server.certificate});
    expect_refusal(link);
    assert_int_equal(link->server.status, -EKEYREJECTED);
}

static void test_a_certificate_for_another_host_is_refused(void **state) {
    struct link *link = *state;
    struct identity server = make_identity(link, "server", "DNS:elsewhere");
    serve(link, (struct io_tls_files){server.certificate, server.key});
    dial_with(link, (struct io_tls_files){.authority_path = server.certificate});
    expect_refusal(link);
    assert_int_equal(link->client.status, -EKEYREJECTED);
}

static void expect_problem(struct io_tls_files files, const char *text) {
    struct problem problem;
    assert_null(io_tls_create_server(&files, &problem));
    if (strstr(problem.text, text) == NULL) fail_msg("\"%s\" lacks \"%s\"", problem.text, text);
}

static void test_unusable_files_are_named(void **state) {
    struct link *link = *state;
    struct identity one = make_identity(link, "one", "DNS:one");
    struct identity two = make_identity(link, "two", "DNS:two");
    expect_problem((struct io_tls_files){one.certificate, two.key}, "not the certificate's key");
    expect_problem((struct io_tls_files){one.key, one.key}, "one.key: it holds no PEM certificate");
    expect_problem((struct io_tls_files){one.certificate, one.certificate}, "no PEM private key");
    assert_int_equal(remove(two.key), 0);
    expect_problem((struct io_tls_files){two.certificate, two.key}, "two.key: No such file");
}

static void test_a_reload_takes_new_keys_or_keeps_the_old(void **state) {
    struct link *link = *state;
    struct identity server = make_identity(link, "server", "DNS:elsewhere");
    serve(link, (struct io_tls_files){server.certificate, server.key});
    make_identity(link, "server", "IP:127.0.0.1");
    assert_true(io_tls_reload(link->server_tls, &(struct problem){0}));
    assert_int_equal(remove(server.key), 0);
    assert_false(io_tls_reload(link->server_tls, &(struct problem){0}));
    dial_with(link, (struct io_tls_files){.authority_path = server.certificate});
    expect_exchange(link);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        LINK_TEST(test_peers_with_one_secret_talk),
        LINK_TEST(test_both_peers_learn_of_a_wrong_secret),
        LINK_TEST(test_a_peer_takes_no_certificate_for_the_secret),
        LINK_TEST(test_a_peer_refuses_tls_without_the_secret),
        LINK_TEST(test_a_peer_refuses_plain_text),
        LINK_TEST(test_a_client_certificate_gives_its_name),
        LINK_TEST(test_a_required_certificate_is_required),
        LINK_TEST(test_a_certificate_for_another_host_is_refused),
        LINK_TEST(test_unusable_files_are_named),
        LINK_TEST(test_a_reload_takes_new_keys_or_keeps_the_old),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
