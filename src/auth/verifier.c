#include "verifier.h"

#include "warren/containers.h"
#include "warren/password.h"

#include <openssl/crypto.h>
#include <openssl/hmac.h>

#define KEY_BYTES 32
#define JOBS_MAX 512
#define JOBS_PER_HOST_MAX 128
#define SUCCESSES_MAX 10000
#define SUCCESS_LIFE_MS (24ULL * 60 * 60 * 1000)

struct success {
    uint8_t key[KEY_BYTES];
    uint64_t used_ms;
    UT_hash_handle hh;
};

struct hash_job {
    struct verifier *verifier;
    uint8_t key[KEY_BYTES];
    uint64_t host; /* A hash of its name. */
    uint64_t turn; /* Each host gets one job into each turn, so none can hold up the others. */
    struct bytes hash, password;
    bool matches;
    struct verification *waiting;
    UT_hash_handle hh;
};

struct verifier {
    struct io *io;
    uint8_t secret[KEY_BYTES];
    struct success *successes; /* The least recently used first. */
    struct hash_job *jobs, *running;
    uint64_t turn;
};

static void make_key(const struct verifier *verifier, struct bytes hash, struct bytes password,
                     uint8_t key[KEY_BYTES]) {
    uint8_t inner[KEY_BYTES];
    bool had_memory =
        HMAC(EVP_sha256(), verifier->secret, KEY_BYTES, hash.data, hash.size, inner, NULL) &&
        HMAC(EVP_sha256(), inner, KEY_BYTES, password.data, password.size, key, NULL);
    ASSERT(had_memory);
}

static void forget(struct verifier *verifier, struct success *success) {
    ASSERT((success == verifier->successes) == (success->hh.prev == NULL));
    HASH_DEL(verifier->successes, success);
    free(success);
}

static void remember(struct verifier *verifier, const uint8_t key[KEY_BYTES]) {
    if (HASH_COUNT(verifier->successes) == SUCCESSES_MAX) forget(verifier, verifier->successes);
    struct success *success = NEW(struct success);
    memcpy(success->key, key, KEY_BYTES);
    success->used_ms = io_now_ms(verifier->io);
    HASH_ADD(hh, verifier->successes, key, KEY_BYTES, success);
}

static bool recall(struct verifier *verifier, const uint8_t key[KEY_BYTES]) {
    while (verifier->successes != NULL &&
           io_now_ms(verifier->io) - verifier->successes->used_ms > SUCCESS_LIFE_MS)
        forget(verifier, verifier->successes);
    struct success *success = NULL;
    HASH_FIND(hh, verifier->successes, key, KEY_BYTES, success);
    if (success == NULL) return false;
    forget(verifier, success);
    remember(verifier, key);
    return true;
}

static void destroy_job(struct hash_job *job) {
    HASH_DEL(job->verifier->jobs, job);
    OPENSSL_cleanse((void *)job->password.data, job->password.size);
    bytes_free(job->password);
    bytes_free(job->hash);
    free(job);
}

static void compute(void *context) {
    struct hash_job *job = context;
    job->matches = password_matches(BYTES(PASSWORD_ALGORITHM), job->hash, job->password);
}

static void run_next(struct verifier *verifier);

static void on_computed(void *context) {
    struct hash_job *job = context;
    struct verifier *verifier = job->verifier;
    if (job->matches) remember(verifier, job->key);
    while (job->waiting != NULL) {
        struct verification *verification = job->waiting;
        verifier_cancel(verification);
        verification->on_verified(verification, job->matches);
    }
    destroy_job(job);
    verifier->running = NULL;
    run_next(verifier);
}

static void run_next(struct verifier *verifier) {
    if (verifier->running != NULL || verifier->jobs == NULL) return;
    struct hash_job *next = verifier->jobs;
    for (struct hash_job *job = next; job != NULL; job = job->hh.next)
        if (job->turn < next->turn) next = job;
    verifier->running = next;
    verifier->turn = next->turn;
    io_work(verifier->io, IO_LANE_COMPUTE, compute, on_computed, next);
}

/* NULL if there is no room for it. */
static struct hash_job *add_job(struct verifier *verifier, const uint8_t key[KEY_BYTES],
                                uint64_t host) {
    size_t host_jobs = 0;
    uint64_t turn = verifier->turn;
    for (struct hash_job *job = verifier->jobs; job != NULL; job = job->hh.next) {
        if (job->host != host) continue;
        host_jobs++;
        turn = max_u64(turn, job->turn + 1);
    }
    if (host_jobs == JOBS_PER_HOST_MAX || HASH_COUNT(verifier->jobs) == JOBS_MAX) return NULL;
    struct hash_job *job = NEW(struct hash_job);
    *job = (struct hash_job){.verifier = verifier, .host = host, .turn = turn};
    memcpy(job->key, key, KEY_BYTES);
    HASH_ADD(hh, verifier->jobs, key, KEY_BYTES, job);
    return job;
}

enum verifier_answer verifier_check(struct verifier *verifier, struct verification *verification,
                                    struct bytes hash, struct bytes password,
                                    const char *peer_host) {
    uint8_t key[KEY_BYTES];
    make_key(verifier, hash, password, key);
    if (recall(verifier, key)) return VERIFIER_MATCHES;
    struct hash_job *job = NULL;
    HASH_FIND(hh, verifier->jobs, key, KEY_BYTES, job);
    if (job == NULL) {
        job = add_job(verifier, key, bytes_hash(bytes_of_text(peer_host)));
        if (job == NULL) return VERIFIER_BUSY;
        job->hash = bytes_copy(hash);
        job->password = bytes_copy(password);
    }
    verification->job = job;
    DL_APPEND(job->waiting, verification);
    run_next(verifier);
    return VERIFIER_LATER;
}

void verifier_cancel(struct verification *verification) {
    struct hash_job *job = verification->job;
    if (job == NULL) return;
    DL_DELETE(job->waiting, verification);
    verification->job = NULL;
    if (job->waiting == NULL && job != job->verifier->running) destroy_job(job);
}

struct verifier *verifier_create(struct io *io) {
    struct verifier *verifier = NEW(struct verifier);
    verifier->io = io;
    io_random(io, verifier->secret, KEY_BYTES);
    return verifier;
}

void verifier_destroy(struct verifier *verifier) {
    if (verifier->running != NULL) io_drain(verifier->io);
    ASSERT(verifier->jobs == NULL);
    struct success *success = verifier->successes;
    HASH_CLEAR(hh, verifier->successes);
    for (struct success *next; success != NULL; success = next) {
        next = success->hh.next;
        free(success);
    }
    free(verifier);
}
