#include "warren/auth.h"

#include "verifier.h"
#include "warren/barrier.h"
#include "warren/broker_view.h"
#include "warren/log.h"
#include "warren/password.h"
#include "warren/protobuf.h"

#include <openssl/crypto.h>

/* Counted from the start of a login, and longer than a slow hash takes, so that the time of a
 * refusal does not tell whether the user exists. */
#define REFUSAL_MS 400
#define LOGGED_PER_SECOND_MAX 20
#define LOGGED_NAME_BYTES_MAX 100

struct auth {
    struct io *io;
    struct cluster *cluster;
    struct barrier *barrier;
    struct verifier *verifier;
    uint64_t next_second_ms, refusals; /* In this second. */
};

struct login {
    struct auth *auth;
    struct credentials credentials;
    auth_on_checked *on_checked;
    void *context;

    uint64_t started_ms;
    uint64_t fingerprint; /* Of the hash that was checked last. */
    bool is_caught_up;
    const char *refusal; /* Why, for the log alone. */

    struct io_task start;
    struct barrier_wait catching_up;
    struct verification verification;
    struct io_timer *delay;
};

static void finish(struct login *login, bool accepted) {
    auth_on_checked *on_checked = login->on_checked;
    void *context = login->context;
    uint64_t fingerprint = accepted ? login->fingerprint : 0;
    auth_cancel(login);
    on_checked(context, accepted, fingerprint);
}

static void on_delay_over(void *login) {
    finish(login, false);
}

static void log_refusal(const struct login *login) {
    struct auth *auth = login->auth;
    if (log_is_due(&auth->next_second_ms, io_now_ms(auth->io), 1000)) auth->refusals = 0;
    if (++auth->refusals > LOGGED_PER_SECOND_MAX) return;
    struct bytes user = login->credentials.user;
    user.size = min_u64(user.size, LOGGED_NAME_BYTES_MAX);
    log_warning("refused the login of '%.*s' from %s: %s%s", BYTES_PRINTED(user),
                login->credentials.peer_host, login->refusal,
                auth->refusals == LOGGED_PER_SECOND_MAX ? " (no more are logged this second)" : "");
}

static void refuse_late(struct login *login) {
    struct io *io = login->auth->io;
    log_refusal(login);
    login->delay = io_timer_create(io, on_delay_over, login);
    io_timer_start(login->delay,
                   REFUSAL_MS - min_u64(REFUSAL_MS, io_now_ms(io) - login->started_ms));
}

static void refuse(struct login *login, const char *why) {
    login->refusal = why;
    if (login->is_caught_up)
        refuse_late(login);
    else
        barrier_wait(login->auth->barrier, &login->catching_up);
}

static void on_verified(struct verification *verification, bool matches) {
    struct login *login = CONTAINER_OF(verification, struct login, verification);
    if (matches)
        finish(login, true);
    else
        refuse(login, "wrong password");
}

static void check_password(struct login *login, struct bytes algorithm, struct bytes hash) {
    struct bytes password = login->credentials.password;
    enum password_cost cost = password_cost(algorithm, hash);
    if (cost == PASSWORD_UNUSABLE) {
        refuse(login, "the user has no password");
    } else if (cost == PASSWORD_QUICK) {
        on_verified(&login->verification, password_matches(algorithm, hash, password));
    } else {
        enum verifier_answer answer = verifier_check(login->auth->verifier, &login->verification,
                                                     hash, password, login->credentials.peer_host);
        if (answer == VERIFIER_MATCHES) finish(login, true);
        if (answer == VERIFIER_BUSY) refuse(login, "too many passwords are waiting to be checked");
    }
}

static const Pb__User *find_user(const struct login *login) {
    return broker_user(cluster_broker(login->auth->cluster), login->credentials.user);
}

static uint64_t fingerprint_of(const Pb__User *user) {
    return user == NULL ? 0 : bytes_hash(bytes_of_field(user->password_hash));
}

static void check(void *context) {
    struct login *login = context;
    const struct credentials *credentials = &login->credentials;
    const Pb__User *user = find_user(login);
    login->fingerprint = fingerprint_of(user);
    if (user == NULL)
        refuse(login, "no such user");
    else if (!credentials->peer_is_loopback && bytes_equal(credentials->user, BYTES("guest")))
        refuse(login, "guest may log in only from loopback");
    else if (credentials->by_certificate)
        finish(login, true);
    else
        check_password(login, bytes_of_field(user->hashing_algorithm),
                       bytes_of_field(user->password_hash));
}

static void on_caught_up(struct barrier_wait *wait) {
    struct login *login = CONTAINER_OF(wait, struct login, catching_up);
    login->is_caught_up = true;
    if (fingerprint_of(find_user(login)) == login->fingerprint)
        refuse_late(login);
    else
        check(login);
}

struct login *auth_check(struct auth *auth, const struct credentials *credentials,
                         auth_on_checked *on_checked, void *context) {
    struct login *login = NEW(struct login);
    *login = (struct login){.auth = auth,
                            .credentials = *credentials,
                            .on_checked = on_checked,
                            .context = context,
                            .started_ms = io_now_ms(auth->io),
                            .start = {.run = check, .context = login},
                            .catching_up.on_passed = on_caught_up,
                            .verification.on_verified = on_verified};
    login->credentials.user = bytes_copy(credentials->user);
    login->credentials.password = bytes_copy(credentials->password);
    login->credentials.peer_host = memory_copy_text(credentials->peer_host);
    io_task_schedule(auth->io, &login->start);
    return login;
}

void auth_cancel(struct login *login) {
    if (login == NULL) return;
    io_task_cancel(login->auth->io, &login->start);
    barrier_cancel(login->auth->barrier, &login->catching_up);
    verifier_cancel(&login->verification);
    io_timer_destroy(login->delay);
    struct credentials *credentials = &login->credentials;
    OPENSSL_cleanse((void *)credentials->password.data, credentials->password.size);
    bytes_free(credentials->password);
    bytes_free(credentials->user);
    free((char *)credentials->peer_host);
    free(login);
}

struct auth *auth_create(struct io *io, struct cluster *cluster) {
    struct auth *auth = NEW(struct auth);
    *auth = (struct auth){.io = io,
                          .cluster = cluster,
                          .barrier = barrier_create(io, cluster),
                          .verifier = verifier_create(io)};
    return auth;
}

void auth_destroy(struct auth *auth) {
    if (auth == NULL) return;
    verifier_destroy(auth->verifier);
    barrier_destroy(auth->barrier);
    free(auth);
}
