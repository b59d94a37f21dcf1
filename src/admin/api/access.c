#include "api/access.h"

#include "warren/barrier.h"
#include "warren/base64.h"

#include <arpa/inet.h>
#include <openssl/crypto.h>
#include <unistd.h>

#define LOGIN_TIMEOUT_MS 30000

static const struct {
    const char *name;
    enum tag tag;
    unsigned implies;
    const char *refusal;
} tags[] = {
    {"management", TAG_MANAGEMENT, 0, "Not management user"},
    {"policymaker", TAG_POLICYMAKER, TAG_MANAGEMENT, "Not policymaker user"},
    {"monitoring", TAG_MONITORING, TAG_MANAGEMENT, "Not monitor user"},
    {"administrator", TAG_ADMINISTRATOR, TAG_MANAGEMENT | TAG_POLICYMAKER | TAG_MONITORING,
     "Not administrator user"},
    {"impersonator", TAG_IMPERSONATOR},
};

/* ---- Browsers ---- */

/* A browser sends the credentials that it remembers with a form from any site. */
bool access_check_origin(struct call *call) {
    struct request *request = call->request;
    const char *site = request_header(request, "Sec-Fetch-Site");
    const char *origin = request_header(request, "Origin");
    const char *host = request_header(request, "Host");
    const char *authority = origin != NULL ? strstr(origin, "://") : NULL;
    bool is_own = site != NULL ? strcmp(site, "same-origin") == 0 || strcmp(site, "none") == 0
                               : origin == NULL || (authority != NULL && host != NULL &&
                                                    strcasecmp(authority + 3, host) == 0);
    return is_own || strcmp(request->method, "GET") == 0 ||
           respond_error(request, HTTP_FORBIDDEN, "forbidden",
                         "a page from another origin cannot change anything");
}

static bool names_this_machine(struct request *request, const char *host) {
    if (host == NULL || host[0] == '[') return true;
    const char *name = request_printf(request, "%.*s", (int)strcspn(host, ":"), host);
    char own_name[256] = "";
    gethostname(own_name, sizeof own_name - 1);
    struct in_addr address;
    return inet_pton(AF_INET, name, &address) == 1 || strcasecmp(name, "localhost") == 0 ||
           strcasecmp(name, own_name) == 0;
}

/* Everyone knows guest's password. A page whose own name was pointed at 127.0.0.1 could use it, and
 * so could anyone behind a proxy on this machine; both connect from loopback. */
static bool is_local(struct request *request) {
    return request->peer_is_loopback && request_header(request, "Forwarded") == NULL &&
           request_header(request, "X-Forwarded-For") == NULL &&
           request_header(request, "X-Real-IP") == NULL &&
           names_this_machine(request, request_header(request, "Host"));
}

/* ---- Logging in ---- */

struct login_errand {
    struct errand errand;
    struct call *call;
    struct credentials credentials;
    struct login *login;
    bool accepted, is_serving;
};

static void on_checked(void *context, bool accepted, uint64_t fingerprint) {
    struct login_errand *login = context;
    login->accepted = accepted;
    login->is_serving = proposer_is_serving(cluster_proposer(login->call->api->node->cluster));
    login->call->fingerprint = fingerprint;
    errand_finish(&login->errand);
}

static void start_login(struct errand *errand) {
    struct login_errand *login = CONTAINER_OF(errand, struct login_errand, errand);
    login->login = auth_check(login->call->api->node->auth, &login->credentials, on_checked, login);
}

static void abandon_login(struct errand *errand) {
    auth_cancel(CONTAINER_OF(errand, struct login_errand, errand)->login);
}

/* A script that says it is one gets no challenge, which would open the browser's own dialog. */
static bool challenge(struct call *call, const char *reason) {
    if (request_header(call->request, "X-Requested-With") == NULL)
        respond_header(call->request, "WWW-Authenticate", "Basic realm=\"RabbitMQ Management\"");
    return respond_error(call->request, HTTP_UNAUTHORIZED, "not_authorized", reason);
}

static bool log_in_as(struct call *call, struct bytes user, struct bytes password) {
    struct login_errand login = {
        .errand = {start_login, abandon_login},
        .call = call,
        .credentials = {.user = user,
                        .password = password,
                        .peer_host = call->request->peer_host,
                        .peer_is_loopback = is_local(call->request)},
    };
    call->user = arena_copy(&call->request->arena, user);
    if (!bridge_await(call->api->bridge, &login.errand, LOGIN_TIMEOUT_MS))
        return respond_error(call->request, HTTP_UNAVAILABLE, "unavailable",
                             "the password could not be checked in time; try again");
    if (login.accepted) return true;
    if (bytes_equal(user, BYTES("guest")) && !login.credentials.peer_is_loopback)
        return challenge(call, "User can only log in via localhost");
    if (login.is_serving) return challenge(call, "Not_Authorized");
    /* The first administrator exists only once a majority has met, and a node that starts alone
     * knows only the users of its last snapshot. */
    return respond_error(call->request, HTTP_UNAVAILABLE, "not_serving",
                         "cannot tell if that login is right, as this node is not in touch with a "
                         "majority of the cluster: start the other nodes, and read this one's log");
}

bool access_log_in(struct call *call) {
    const char *header = request_header(call->request, "Authorization");
    struct buffer pair = {0};
    const uint8_t *colon = NULL;
    if (header != NULL && strncasecmp(header, "Basic ", 6) == 0 &&
        base64_decode(&pair, bytes_of_text(header + 6)) && pair.size > 0)
        colon = memchr(pair.data, ':', pair.size);
    size_t user_size = colon != NULL ? (size_t)(colon - pair.data) : 0;
    bool accepted = colon != NULL ? log_in_as(call, (struct bytes){pair.data, user_size},
                                              (struct bytes){colon + 1, pair.size - user_size - 1})
                                  : challenge(call, "Not_Authorized");
    OPENSSL_cleanse(pair.data, pair.size);
    buffer_deinit(&pair);
    return accepted;
}

/* ---- Catching up ---- */

struct sync_errand {
    struct errand errand;
    struct barrier *barrier;
    struct barrier_wait wait;
};

static void start_sync(struct errand *errand) {
    struct sync_errand *sync = CONTAINER_OF(errand, struct sync_errand, errand);
    barrier_wait(sync->barrier, &sync->wait);
}

static void abandon_sync(struct errand *errand) {
    struct sync_errand *sync = CONTAINER_OF(errand, struct sync_errand, errand);
    barrier_cancel(sync->barrier, &sync->wait);
}

static void on_synced(struct barrier_wait *wait) {
    errand_finish(&CONTAINER_OF(wait, struct sync_errand, wait)->errand);
}

void access_catch_up(struct call *call) {
    struct sync_errand sync = {{start_sync, abandon_sync}, call->api->barrier, {on_synced}};
    bridge_await(call->api->bridge, &sync.errand, COMMIT_TIMEOUT_MS);
}

/* ---- Rights ---- */

static bool refuse(struct call *call, const char *reason) {
    return respond_error(call->request, HTTP_UNAUTHORIZED, "not_authorised", reason);
}

bool respond_refusal(struct call *call, enum amqp_reply reply, struct bytes text) {
    const char *reason = request_printf(call->request, "%.*s", BYTES_PRINTED(text));
    if (reply == AMQP_NOT_FOUND)
        return respond_error(call->request, HTTP_NOT_FOUND, "not_found", reason);
    if (reply == AMQP_ACCESS_REFUSED || reply == AMQP_NOT_ALLOWED)
        return refuse(call, request_printf(call->request, "Access refused: %s", reason));
    return respond_bad_request(call->request, "%s", reason);
}

static unsigned tags_of(const Pb__User *user) {
    unsigned granted = 0;
    for (size_t i = 0; i < user->n_tags; i++)
        for (size_t j = 0; j < COUNT_OF(tags); j++)
            if (bytes_equal(bytes_of_field(user->tags[i]), bytes_of_text(tags[j].name)))
                granted |= tags[j].tag | tags[j].implies;
    return granted;
}

bool access_sees_vhost(const struct call *call, struct bytes vhost) {
    struct definition_key permission = {PB__CHANGE__WHAT_PERMISSION, vhost, call->user};
    return call->route->needs == 0 || (call->tags & TAG_ADMINISTRATOR) ||
           ((call->tags & TAG_MONITORING) && (call->route->flags & ANY_VHOST)) ||
           broker_definition(call_broker(call), permission) != NULL;
}

bool access_sees_connection(const struct call *call, const struct connection_view *connection) {
    return (call->tags & TAG_MONITORING) ||
           bytes_equal(bytes_of_field(connection->open->user), call->user);
}

static bool authorize_vhost(struct call *call) {
    struct totals_view totals;
    if (broker_view_vhost(call_broker(call), call->vhost, &totals))
        return access_sees_vhost(call, call->vhost) ||
               refuse(call, "User not authorised to access virtual host");
    if (call->request->method[0] != 'P') return respond_not_found(call->request);
    if (call->route->kind == PB__CHANGE__WHAT_PERMISSION ||
        call->route->kind == PB__CHANGE__WHAT_TOPIC_PERMISSION)
        return respond_bad_request(call->request, "vhost_or_user_not_found");
    return respond_error(call->request, HTTP_NOT_FOUND, "not_found", "vhost_not_found");
}

bool access_authorize(struct call *call) {
    if (call->route->needs == 0) return true;
    const Pb__User *user = broker_user(call_broker(call), call->user);
    if (user == NULL || bytes_hash(bytes_of_field(user->password_hash)) != call->fingerprint)
        return challenge(call, "Not_Authorized");
    call->tags = tags_of(user);
    for (size_t i = 0; i < COUNT_OF(tags); i++)
        if (tags[i].tag & (call->route->needs | TAG_MANAGEMENT) & ~call->tags)
            return refuse(call, tags[i].refusal);
    return !call->has_vhost || authorize_vhost(call);
}

bool access_require(struct call *call, enum access access, struct bytes resource) {
    static const char *const words[] = {"configure", "write", "read"};
    if (resource.size == 0) resource = BYTES("amq.default");
    return broker_permits(call_broker(call), call->user, call->vhost, access, resource) ||
           refuse(call, request_printf(call->request,
                                       "Access refused: user '%.*s' has no %s access to '%.*s' in "
                                       "vhost '%.*s'",
                                       BYTES_PRINTED(call->user), words[access],
                                       BYTES_PRINTED(resource), BYTES_PRINTED(call->vhost)));
}
