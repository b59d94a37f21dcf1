/* The handlers that routes.c names, by the file that holds them, and the little that they share. */
#pragma once

#include "api/call.h"
#include "definitions/changes.h"

typedef void handler(struct call *call);

/* overview.c */
handler on_overview, on_version, on_whoami, on_cluster_name, on_put_cluster_name, on_feature_flags,
    on_empty_list;
json_t *json_cluster_name(const struct call *call);
json_t *json_message_stats(const struct call *call, const struct meter *meter, bool of_queue);
/* The count or rate at a path such as "message_stats.ack_details.rate", without building JSON. */
bool message_stat(const struct call *call, const struct meter *meter, const char *path,
                  double *number);
void put_depths(const struct call *call, json_t *object, const struct meter *meter);
json_t *json_drops(const struct message_counters *counters, bool with_zeros);

/* nodes.c */
handler on_cluster, on_nodes, on_node, on_node_memory, on_remove_node, on_put_leader;
json_t *json_node_name(uint32_t node_id);
const struct member_status *status_member(const struct cluster_status *status, uint64_t node_id);
/* The one in the path, by its name or its bare id. Fills `status`. NULL has answered the request.
 */
const struct member_status *named_member(struct call *call, struct cluster_status *status);

/* backup.c */
handler on_backup;

/* health.c */
handler on_check_serving, on_check_member, on_check_alarms, on_check_local_alarms, on_check_quorum,
    on_check_cluster_size, on_check_port, on_check_protocol, on_check_certificates;
json_t *json_listeners(const struct call *call);

/* metrics.c */
handler on_metrics, on_metrics_per_object, on_metrics_detailed;

/* settings.c */
handler on_list_definitions, on_get_definition, on_put_definition, on_delete_definition,
    on_get_topic_permissions, on_delete_topic_permissions, on_delete_users, on_vhost_limits,
    on_parameters, on_put_parameter;
/* The request's body, with the names from its path. NULL has answered the request. */
json_t *named_body(struct call *call, Pb__Change__WhatCase kind);
/* Gives the request's user every permission in a vhost that the changes create. */
void grant_if_new(struct call *call, struct changes *changes, struct bytes vhost);
/* Commits changes of which the first is what a PUT names, and answers. */
void commit_put(struct call *call, struct changes *changes);

/* users.c */
handler on_put_user, on_patch_user, on_user_limits, on_put_user_limit, on_delete_user_limit;

/* transfer.c */
handler on_export, on_import;

/* queues.c */
handler on_queues, on_queue, on_put_queue, on_delete_queue, on_purge_queue;
bool queue_is_exported(const struct queue_view *queue);

/* queue_fields.c */
uint64_t queue_oldest_age_ms(const struct call *call, const struct queue_view *queue);

struct settings_owner {
    struct bytes vhost, name, arguments;
    const Pb__Policy *policy, *operator_policy;
    bool is_exchange;
};

/* Adds what applies to a queue or exchange and why, and warnings about its arguments. */
void put_settings(const struct call *call, json_t *object, const struct settings_owner *owner);

/* exchanges.c */
handler on_exchanges, on_exchange, on_put_exchange, on_delete_exchange, on_route;
/* On the request's thread. The second is about the first name in the path, and answers 404. */
bool destination_exists(struct call *call, struct bytes name, bool is_exchange);
bool require_destination(struct call *call, bool is_exchange);

/* bindings.c */
handler on_bindings, on_queue_bindings, on_source_bindings, on_destination_bindings,
    on_bindings_between, on_binding, on_bind, on_unbind;
json_t *json_binding(struct bytes vhost, const struct binding_view *binding);

/* clients.c */
handler on_connections, on_user_connections, on_connection, on_close_connection,
    on_close_user_connections, on_connection_channels, on_channels, on_channel, on_consumers;

/* messages.c */
handler on_publish, on_get;

/* browse.c */
handler on_peek, on_replay, on_delayed, on_cancel_delayed, on_release_delayed;
