#include "remote/api.h"

#include "remote/columns.h"
#include "settings/files.h"
#include "terminal.h"

#include <curl/curl.h>

struct api {
    const struct settings *settings;
    struct problem *problem;
    CURL *curl;
    char error[CURL_ERROR_SIZE];

    const struct api_sink *sink;
    struct buffer answer;
    curl_off_t moved_bytes;
    uint64_t moved_at_ms;
};

long api_status(const struct api *api) {
    long status = 0;
    curl_easy_getinfo(api->curl, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

uint64_t api_header_number(const struct api *api, const char *name) {
    struct curl_header *header;
    if (curl_easy_header(api->curl, name, 0, CURLH_HEADER, -1, &header) != CURLHE_OK) return 0;
    return strtoull(header->value, NULL, 10);
}

static size_t on_data(char *data, size_t one, size_t size, void *context) {
    (void)one;
    struct api *api = context;
    struct bytes piece = {(const uint8_t *)data, size};
    if (api->sink != NULL && api_status(api) == 200)
        return api->sink->on_piece(api->sink->context, piece) ? size : 0;
    buffer_add(&api->answer, piece);
    return size;
}

/* A limit on the whole request would cut a large backup short. */
static int on_progress(void *context, curl_off_t to_receive, curl_off_t received,
                       curl_off_t to_send, curl_off_t sent) {
    (void)to_receive, (void)to_send;
    struct api *api = context;
    if (api->sink != NULL && !api->sink->on_wait(api->sink->context)) return 1;
    if (received + sent != api->moved_bytes) api->moved_at_ms = monotonic_ms();
    api->moved_bytes = received + sent;
    if (monotonic_ms() - api->moved_at_ms <= api->settings->timeout_ms) return 0;
    problem_set(api->problem,
                "%s was silent for %s: try another node's --url, or a longer --timeout",
                api->settings->url, duration_text(api->settings->timeout_ms).text);
    return 1;
}

static char *find_password(const struct settings *settings, struct problem *problem) {
    char *password;
    if (!password_read(settings->password_file, "WARREN_PASSWORD", &password, problem)) return NULL;
    if (password == NULL && strcmp(settings->user, "guest") == 0) return memory_copy_text("guest");
    if (password == NULL) password = password_prompt("Password", settings->user);
    if (password == NULL)
        problem_set(problem, "no password for %s: give --password-file, or set WARREN_PASSWORD",
                    settings->user);
    return password;
}

struct api *api_create(struct invocation *invocation) {
    const struct settings *settings = &invocation->settings;
    char *password = find_password(settings, &invocation->problem);
    if (password == NULL) return NULL;

    struct api *api = NEW(struct api);
    *api = (struct api){.settings = settings, .problem = &invocation->problem};
    CURL *curl = api->curl = curl_easy_init();
    ASSERT(curl != NULL);
    curl_easy_setopt(curl, CURLOPT_USERNAME, settings->user);
    curl_easy_setopt(curl, CURLOPT_PASSWORD, password);
    curl_easy_setopt(curl, CURLOPT_PROXY, ""); /* http_proxy is not meant to see this password. */
    curl_easy_setopt(curl, CURLOPT_PATH_AS_IS, 1L); /* ".." is a name that a queue may have. */
    if (settings->ca_file != NULL) curl_easy_setopt(curl, CURLOPT_CAINFO, settings->ca_file);
    curl_easy_setopt(curl, CURLOPT_SSLCERT, settings->client_certificate);
    curl_easy_setopt(curl, CURLOPT_SSLKEY, settings->client_key);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, api->error);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_data);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, api);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, api);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    free(password);
    return api;
}

void api_destroy(struct api *api) {
    curl_easy_cleanup(api->curl);
    curl_global_cleanup();
    buffer_deinit(&api->answer);
    free(api);
}

static void explain_transport(struct api *api, CURLcode code) {
    const char *advice = "check --url, and the node's log";
    if (code == CURLE_WRITE_ERROR || code == CURLE_ABORTED_BY_CALLBACK) return;
    if (code == CURLE_COULDNT_CONNECT || code == CURLE_COULDNT_RESOLVE_HOST)
        advice = "start a node with 'warren serve', or name a running one with --url";
    if (code == CURLE_PEER_FAILED_VERIFICATION)
        advice = "use a host that the certificate names, and give its authority with --ca-file";
    problem_set(api->problem, "no whole answer from %s (%s): %s", api->settings->url,
                api->error[0] ? api->error : curl_easy_strerror(code), advice);
}

/* A reserved name is refused with the same status as a missing right, but to everyone. */
static bool could_be_granted(const char *reason) {
    return !bytes_start_with(bytes_of_text(reason), BYTES("Access refused")) ||
           strstr(reason, "user '") != NULL;
}

static void explain_refusal(struct api *api, const json_t *answer) {
    const char *reason = json_string_value(json_object_get(answer, "reason"));
    const char *error = field_text(answer, "error");
    const char *user = api->settings->user;
    long status = api_status(api);
    const json_t *problems = json_object_get(answer, "problems");
    for (size_t i = 0; i < json_array_size(problems); i++)
        terminal_remark("- %s", json_string_value(json_array_get(problems, i)));

    if (json_array_size(problems) > 0)
        problem_set(api->problem, "nothing was changed: mend what is listed above, and try again");
    else if (reason == NULL)
        problem_set(api->problem,
                    "%s answered with status %ld: check that --url names a node's "
                    "HTTP port",
                    api->settings->url, status);
    else if (status == 401 && strcmp(error, "not_authorized") == 0)
        problem_set(api->problem, "cannot log in as %s: check --user and the password%s", user,
                    strcmp(user, "guest") == 0 ? "; guest works from loopback only" : "");
    else if (status == 401 && could_be_granted(reason))
        problem_set(api->problem,
                    "%s may not do that (%s): an administrator can grant it with "
                    "'warren users tags' or 'warren permissions set'",
                    user, reason);
    else if (strcmp(error, "unavailable") == 0)
        problem_set(api->problem, "%s; see 'warren status'", reason);
    else
        problem_set(api->problem, "%s", reason);
}

static void set_url(struct api *api, const char *path) {
    const char *base = api->settings->url;
    size_t size = strlen(base);
    while (base[size - 1] == '/') size--;
    struct buffer url = {0};
    buffer_printf(&url, "%.*s/api/%s%c", (int)size, base, path, '\0');
    curl_easy_setopt(api->curl, CURLOPT_URL, url.data);
    buffer_deinit(&url);
}

static struct curl_slist *headers_of(struct api_request request) {
    struct curl_slist *headers = curl_slist_append(NULL, "Content-Type: application/json");
    if (request.must_create) headers = curl_slist_append(headers, "If-None-Match: *");
    if (request.reason == NULL) return headers;
    struct buffer line = {0};
    buffer_add(&line, BYTES("X-Reason: "));
    terminal_escape(&line, bytes_of_text(request.reason));
    buffer_add_uint(&line, 0, 1);
    headers = curl_slist_append(headers, (const char *)line.data);
    buffer_deinit(&line);
    return headers;
}

static CURLcode perform(struct api *api, struct api_request request) {
    api->sink = request.sink;
    api->answer.size = 0;
    api->moved_at_ms = monotonic_ms();
    struct curl_slist *headers = headers_of(request);
    set_url(api, request.path);
    curl_easy_setopt(api->curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(api->curl, CURLOPT_HTTPGET, 1L);
    if (request.body.size > 0) {
        curl_easy_setopt(api->curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request.body.size);
        curl_easy_setopt(api->curl, CURLOPT_POSTFIELDS, request.body.data);
    }
    curl_easy_setopt(api->curl, CURLOPT_CUSTOMREQUEST, request.method);
    CURLcode code = curl_easy_perform(api->curl);
    curl_slist_free_all(headers);
    return code;
}

json_t *api_send(struct api *api, struct api_request request) {
    CURLcode code = perform(api, request);
    if (code != CURLE_OK) {
        explain_transport(api, code);
        return NULL;
    }
    json_t *answer = api->answer.size == 0 ? json_null()
                                           : json_loadb((const char *)api->answer.data,
                                                        api->answer.size, JSON_ALLOW_NUL, NULL);
    if (answer != NULL && api_status(api) / 100 == 2) return answer;
    explain_refusal(api, answer);
    json_decref(answer);
    return NULL;
}

json_t *api_get(struct api *api, const char *path) {
    return api_send(api, (struct api_request){.method = "GET", .path = path});
}
