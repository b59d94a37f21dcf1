#include "settings/settings.h"

#define AT(member) offsetof(struct settings, member)

static const struct setting identity[] = {
    {"config", &value_file, AT(config), NULL, "Read settings from this file."},
    {"node-id", &value_number, AT(node_id), "1", "This node's number in the cluster.", 1,
     NODE_ID_MAX},
    {"data-dir", &value_directory, AT(data_dir), "warren-data",
     "Where this node keeps messages and definitions."},
    {"peers", &value_peers, AT(peers), NULL,
     "Where each node listens for the others, this one included. Without it the node is a cluster "
     "of one."},
    {"peer-listen", &value_listener, AT(peer_listen), NULL,
     "Where to listen for the other nodes, if not on this node's entry of --peers."},
    {"join", &value_switch, AT(join), NULL,
     "With a new data directory, ask the peers to be added instead of founding a cluster."},
    {"secret-file", &value_file, AT(secret_file), NULL,
     "The secret that all nodes share: any text of 32 characters or more."},
    {0},
};

static const struct setting listeners[] = {
    {"amqp", &value_listener, AT(amqp), "127.0.0.1:5672", "Where to listen for AMQP, or off."},
    {"http", &value_listener, AT(http), "127.0.0.1:15672",
     "Where to serve the API, the console and metrics, or off."},
    {"amqps", &value_listener, AT(amqps), "off", "Where to listen for AMQP over TLS."},
    {"https", &value_listener, AT(https), "off", "Where to serve the API over TLS."},
    {"metrics", &value_listener, AT(metrics), "off",
     "Where to serve all metrics, and nothing else, without credentials."},
    {"tls-certificate", &value_file, AT(tls_certificate), NULL,
     "The certificate chain for amqps and https, in PEM. SIGHUP reloads it."},
    {"tls-key", &value_file, AT(tls_key), NULL, "That certificate's private key, in PEM."},
    {"tls-client-ca", &value_file, AT(tls_client_ca), NULL,
     "Accept client certificates that these authorities signed."},
    {"tls-require-client-certificate", &value_switch, AT(tls_require_client_certificate), NULL,
     "Refuse TLS clients that show no certificate."},
    {0},
};

static const struct setting first_start[] = {
    {"definitions", &value_file, AT(definitions), NULL,
     "Import this definitions file when the cluster first starts."},
    {"skip-unsupported", &value_switch, AT(skip_unsupported), NULL,
     "Leave out streams, shovels and federation instead of refusing the definitions."},
    {"admin-user", &value_text, AT(admin_user), NULL,
     "Create this administrator, in place of guest, when the cluster first starts."},
    {"admin-password-file", &value_file, AT(admin_password_file), NULL,
     "That administrator's password. WARREN_ADMIN_PASSWORD may hold it instead."},
    {0},
};

static const struct setting limits[] = {
    {"max-message-size", &value_size, AT(max_message_bytes), "128MiB",
     "Refuse a message with a larger body.", KIB, 512 * MIB},
    {"max-connections", &value_number, AT(max_connections), "100000",
     "Refuse AMQP connections past this many on this node.", 1, UINT32_MAX},
    {"channel-max", &value_number, AT(channel_max), "2047", "Channels on one connection.", 1,
     UINT16_MAX},
    {"frame-max", &value_size, AT(frame_max_bytes), "128KiB", "The largest AMQP frame.", 4 * KIB,
     512 * KIB},
    {"heartbeat", &value_duration, AT(heartbeat_ms), "60s", "The heartbeat offered to clients.",
     1000, UINT16_MAX * 1000},
    {"handshake-timeout", &value_duration, AT(handshake_timeout_ms), "10s",
     "How long a client may take to log in.", 1},
    {"consumer-timeout", &value_duration, AT(consumer_timeout_ms), "30m",
     "How long a delivery may stay unacknowledged.", 1},
    {"disk-free-min", &value_size, AT(disk_free_min_bytes), "256MiB",
     "Block publishers while the data directory's disk has less free space."},
    {"memory-max", &value_size, AT(memory_max_bytes), NULL,
     "Block publishers while the node uses more memory. 60% of the machine's unless set.", MIB},
    {0},
};

static const struct setting tuning[] = {
    {"log-level", &value_log_level, AT(log_level), "info", "One of debug, info, warning or error."},
    {"segment-size", &value_size, AT(segment_bytes), NULL,
     "The size of a log file. Tests make it small.", 16 * KIB, 1024 * MIB},
    {"cache-size", &value_size, AT(cache_bytes), NULL, "Recent log kept in memory.", 4 * KIB},
    {"snapshot-after", &value_size, AT(snapshot_after_bytes), NULL,
     "The least log written between two snapshots.", 4 * KIB},
    {"trailing-log", &value_size, AT(trailing_log_bytes), NULL,
     "Log kept behind a snapshot for a node that is away.", 1},
    {0},
};

static const struct setting client[] = {
    {"url", &value_text, AT(url), "http://127.0.0.1:15672", "The API of any node."},
    {"user", &value_text, AT(user), "guest", "Whom to log in as."},
    {"password-file", &value_file, AT(password_file), NULL,
     "That user's password. Otherwise it comes from WARREN_PASSWORD or a prompt."},
    {"ca-file", &value_file, AT(ca_file), NULL, "The authorities to trust for an https URL."},
    {"client-certificate", &value_file, AT(client_certificate), NULL,
     "A certificate to show to an https URL."},
    {"client-key", &value_file, AT(client_key), NULL, "That certificate's private key."},
    {"timeout", &value_duration, AT(timeout_ms), "60s", "Give up after this long without progress.",
     1},
    {"json", &value_switch, AT(json), NULL, "Print JSON, for scripts."},
    {0},
};

static const struct setting command[] = {
    {"vhost", &value_text, AT(vhost), NULL,
     "The virtual host. Without it a list covers all of them, and other commands use /."},
    {"arg", &value_pair, AT(arguments), NULL,
     "An argument, such as x-max-length=1000. May be repeated."},
    {"type", &value_text, AT(type), "direct", "The exchange's type."},
    {"if-empty", &value_switch, AT(if_empty), NULL, "Only if it holds no message."},
    {"if-unused", &value_switch, AT(if_unused), NULL, "Only if nothing uses it."},
    {"to-exchange", &value_switch, AT(to_exchange), NULL,
     "The destination is an exchange, not a queue."},
    {"reason", &value_text, AT(reason), NULL, "What to tell the client."},
    {"tags", &value_text, AT(tags), NULL,
     "Tags, with commas between: administrator, monitoring, policymaker, management."},
    {"new-password-file", &value_file, AT(new_password_file), NULL,
     "The password to set. Otherwise it comes from WARREN_NEW_PASSWORD or a prompt."},
    {"no-password", &value_switch, AT(no_password), NULL,
     "The user logs in by client certificate only."},
    {"priority", &value_number, AT(priority), "0",
     "Of the policies that match, the highest applies.", 0, INT32_MAX},
    {"apply-to", &value_text, AT(apply_to), "all", "One of all, queues or exchanges."},
    {"operator", &value_switch, AT(is_operator), NULL, "Operator policies instead of policies."},
    {"dry-run", &value_switch, AT(dry_run), NULL, "Show what would change, and change nothing."},
    {"header", &value_pair, AT(headers), NULL, "A message header. May be repeated."},
    {"property", &value_pair, AT(properties), NULL,
     "A message property, such as priority=5. May be repeated."},
    {"count", &value_number, AT(count), "10", "How many messages to show.", 1, 500},
    {"after", &value_text, AT(after), NULL, "Go on where an earlier page ended."},
    {"all", &value_switch, AT(all), NULL, "Every message, instead of chosen ones."},
    {"wait", &value_duration, AT(wait_ms), "1h",
     "How long to wait for the node. With 0s, only print the line to run."},
    {"force", &value_switch, AT(force), NULL, "Write over the file if it exists."},
    {"accept-data-loss", &value_switch, AT(accept_data_loss), NULL,
     "Go ahead, although confirmed messages may be lost."},
    {0},
};

const struct setting_group setting_groups[] = {
    {"Node and cluster", SCOPE_NODE, identity},     {"Listeners and TLS", SCOPE_NODE, listeners},
    {"First start", SCOPE_NODE, first_start},       {"Limits", SCOPE_NODE, limits},
    {"Logging and storage", SCOPE_NODE, tuning},    {"Options", SCOPE_COMMAND, command},
    {"Reaching the cluster", SCOPE_CLIENT, client}, {0},
};
