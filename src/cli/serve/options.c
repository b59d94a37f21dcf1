#include "serve/options.h"

#include "settings/files.h"

#include <ctype.h>

#define SECRET_CHARACTERS_MIN 32
#define ADMIN_PASSWORD_VARIABLE "WARREN_ADMIN_PASSWORD"

static bool check_peers(const struct settings *settings, struct problem *problem) {
    const struct peer_list *peers = &settings->peers;
    if (settings->join && peers->count < 2)
        return problem_set(problem, "--join needs --peers, with this node and a running one");
    if (peers->count == 0) return true;
    if (settings->secret_file == NULL)
        return problem_set(problem, "--peers needs --secret-file: make one with 'openssl rand -hex "
                                    "32' and copy it to every node");
    for (size_t i = 0; i < peers->count; i++)
        if (peers->items[i].node_id == settings->node_id) return true;
    return problem_set(problem, "--peers has no address for this node, whose --node-id is %u",
                       (unsigned)settings->node_id);
}

static bool check_tls(const struct settings *settings, struct problem *problem) {
    bool has_keys = settings->tls_certificate != NULL && settings->tls_key != NULL;
    if (!has_keys && (settings->amqps != NULL || settings->https != NULL))
        return problem_set(problem, "--%s needs --tls-certificate and --tls-key",
                           settings->amqps != NULL ? "amqps" : "https");
    if (settings->tls_require_client_certificate && settings->tls_client_ca == NULL)
        return problem_set(problem, "--tls-require-client-certificate needs --tls-client-ca");
    return true;
}

static bool check_admin(const struct settings *settings, struct problem *problem) {
    const char *variable = getenv(ADMIN_PASSWORD_VARIABLE);
    bool has_password = settings->admin_password_file != NULL || (variable && *variable != '\0');
    if (settings->admin_user != NULL && !has_password)
        return problem_set(problem,
                           "--admin-user needs --admin-password-file or " ADMIN_PASSWORD_VARIABLE);
    if (settings->admin_user == NULL && has_password)
        return problem_set(problem, "the administrator's password needs --admin-user for a name");
    return true;
}

bool serve_settings_agree(const struct settings *settings, struct problem *problem) {
    return check_peers(settings, problem) && check_tls(settings, problem) &&
           check_admin(settings, problem);
}

/* Editors add white space at either end, and two nodes must not disagree because of it. */
static struct bytes trimmed(const char *text) {
    while (isspace((unsigned char)*text)) text++;
    struct bytes bytes = bytes_of_text(text);
    while (bytes.size > 0 && isspace(bytes.data[bytes.size - 1])) bytes.size--;
    return bytes;
}

static bool create_peer_tls(struct cluster_options *options, const char *path,
                            struct problem *problem) {
    if (path == NULL) return true;
    char *text = file_read_text(path, "secret file", problem);
    if (text == NULL) return false;
    struct bytes secret = trimmed(text);
    if (secret.size >= SECRET_CHARACTERS_MIN)
        options->peer_tls = io_tls_create_shared(secret);
    else
        problem_set(problem,
                    "the secret in %s has %zu characters and needs %d or more: make one "
                    "with 'openssl rand -hex 32'",
                    path, secret.size, SECRET_CHARACTERS_MIN);
    free(text);
    return options->peer_tls != NULL;
}

static bool create_amqps_tls(struct serve_options *options, struct problem *problem) {
    if (options->node.amqps_address == NULL) return true;
    options->node.amqps_tls = io_tls_create_server(&options->admin.https_files, problem);
    return options->node.amqps_tls != NULL;
}

static bool read_admin_password(struct serve_options *options, const struct settings *settings,
                                struct problem *problem) {
    bool is_read = password_read(settings->admin_password_file, ADMIN_PASSWORD_VARIABLE,
                                 &options->admin_password, problem);
    options->admin.first_user_password = options->admin_password;
    return is_read;
}

static struct cluster_options cluster_options_of(const struct settings *settings) {
    struct cluster_options options = {
        .node_id = (uint32_t)settings->node_id,
        .data_path = settings->data_dir,
        .peer_count = settings->peers.count,
        .listen_address = settings->peer_listen,
        .joins = settings->join,
        .disk_free_min_bytes = settings->disk_free_min_bytes,
        .memory_max_bytes = settings->memory_max_bytes,
        .amqp_address = settings->amqp,
        .http_address = settings->http,
        .store_tuning = {.segment_bytes = settings->segment_bytes,
                         .cache_bytes = settings->cache_bytes,
                         .snapshot_after_bytes = settings->snapshot_after_bytes},
        .trailing_bytes = settings->trailing_log_bytes,
    };
    memcpy(options.peers, settings->peers.items, sizeof options.peers);
    return options;
}

static struct frontend_options frontend_options_of(const struct settings *settings) {
    return (struct frontend_options){
        .message_bytes_max = settings->max_message_bytes,
        .connections_max = (uint32_t)settings->max_connections,
        .channel_max = (uint32_t)settings->channel_max,
        .frame_max = (uint32_t)settings->frame_max_bytes,
        .heartbeat_s = (uint32_t)(settings->heartbeat_ms / 1000),
        .handshake_timeout_ms = settings->handshake_timeout_ms,
        .consumer_timeout_ms = settings->consumer_timeout_ms,
    };
}

static struct admin_options admin_options_of(const struct settings *settings) {
    return (struct admin_options){
        .http_address = settings->http,
        .https_address = settings->https,
        .metrics_address = settings->metrics,
        .amqps_address = settings->amqps,
        .message_bytes_max = settings->max_message_bytes,
        .https_files = {.certificate_path = settings->tls_certificate,
                        .key_path = settings->tls_key,
                        .authority_path = settings->tls_client_ca,
                        .requires_certificate = settings->tls_require_client_certificate},
        .definitions_path = settings->definitions,
        .skips_unsupported = settings->skip_unsupported,
        .first_user_name = settings->admin_user,
    };
}

bool serve_options_init(struct serve_options *options, const struct settings *settings,
                        struct problem *problem) {
    *options = (struct serve_options){
        .node = {.cluster = cluster_options_of(settings),
                 .frontend = frontend_options_of(settings),
                 .amqp_address = settings->amqp,
                 .amqps_address = settings->amqps},
        .admin = admin_options_of(settings),
    };
    return create_peer_tls(&options->node.cluster, settings->secret_file, problem) &&
           create_amqps_tls(options, problem) && read_admin_password(options, settings, problem);
}

void serve_options_deinit(struct serve_options *options) {
    io_tls_destroy(options->node.cluster.peer_tls);
    io_tls_destroy(options->node.amqps_tls);
    free(options->admin_password);
}
