/* Everything that a flag, an environment variable or the configuration file can say. One table
 * names the settings, and the parsers, the help, the manual and the completion all read it. */
#pragma once

#include "warren/cluster.h"

#define SETTINGS_MAX 80
#define REPEATS_MAX 64

struct peer_list {
    struct peer_address items[CLUSTER_NODES_MAX];
    size_t count;
};

struct text_list {
    const char *items[REPEATS_MAX];
    size_t count;
};

/* A text that nobody set is NULL, and such a number is zero. */
struct settings {
    struct arena texts;

    const char *config, *data_dir, *secret_file, *peer_listen;
    uint64_t node_id;
    struct peer_list peers;
    bool join;
    const char *amqp, *amqps, *http, *https, *metrics;
    const char *tls_certificate, *tls_key, *tls_client_ca;
    bool tls_require_client_certificate;
    const char *definitions, *admin_user, *admin_password_file;
    bool skip_unsupported;
    uint64_t max_message_bytes, max_connections, channel_max, frame_max_bytes;
    uint64_t heartbeat_ms, handshake_timeout_ms, consumer_timeout_ms;
    uint64_t disk_free_min_bytes, memory_max_bytes;
    uint64_t segment_bytes, cache_bytes, snapshot_after_bytes, trailing_log_bytes;
    uint64_t log_level;

    const char *url, *user, *password_file, *ca_file, *client_certificate, *client_key;
    uint64_t timeout_ms;
    bool json;

    const char *vhost, *type, *tags, *new_password_file, *apply_to, *reason, *after;
    struct text_list arguments, headers, properties;
    uint64_t count, priority, wait_ms;
    bool if_empty, if_unused, to_exchange, no_password, is_operator, dry_run;
    bool all, force, accept_data_loss;
};

enum setting_scope {
    SCOPE_NODE = 1,    /* A flag, a variable, and a key of the configuration file. */
    SCOPE_CLIENT = 2,  /* A flag and a variable, for every command that calls the API. */
    SCOPE_COMMAND = 4, /* A flag of the commands that name it. */
};

struct setting;

struct value_type {
    const char *placeholder; /* NULL for a switch, whose flag needs no value. */
    /* May keep `text`. The problem reads on from the setting's name: "must be ...". */
    bool (*parse)(const struct setting *setting, const char *text, void *to,
                  struct problem *problem);
};

extern const struct value_type value_switch, value_text, value_name, value_url, value_file,
    value_directory, value_number, value_size, value_duration, value_listener, value_peers,
    value_log_level, value_pair;

struct setting {
    const char *name;
    const struct value_type *type;
    size_t offset;        /* In struct settings. */
    const char *fallback; /* The default as a user would write it, or NULL. */
    const char *help;
    uint64_t min, max; /* Of a number, size or duration. No maximum if zero. */
};

struct setting_group {
    const char *title;
    enum setting_scope scope;
    const struct setting *settings; /* Ends with one that has no name. */
};

extern const struct setting_group setting_groups[]; /* Ends with one that has no title. */

#define FOR_EACH_SETTING(group, each)                                                              \
    for (const struct setting_group *(group) = setting_groups; (group)->title != NULL; (group)++)  \
        for (const struct setting *(each) = (group)->settings; (each)->name != NULL; (each)++)

void settings_init_defaults(struct settings *settings);
void settings_deinit(struct settings *settings);

/* Letter case, and `_` for `-`, make no difference to these two. NULL if there is none. */
const struct setting *setting_find(const char *name, unsigned scopes);
const char *setting_nearest(const char *name, unsigned scopes, size_t edits_max);

/* Copies the text. `label` is what the user called the setting, for the problem. */
bool settings_set(struct settings *settings, const struct setting *setting, const char *label,
                  const char *text, struct problem *problem);

struct variable_name {
    char text[64];
};

struct variable_name setting_variable(const struct setting *setting);

bool settings_read_file(struct settings *settings, const char *path, struct problem *problem);
