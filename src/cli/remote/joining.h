/* A node joins by being started, so these print the line that starts it, and wait until it votes.
 * Each returns the node as the API describes it, or NULL on failure. */
#pragma once

#include "remote/api.h"

json_t *joining_add(struct invocation *invocation, struct api *api);
json_t *joining_replace(struct invocation *invocation, struct api *api);

/* Reads the first operand into the setting node_id. */
bool joining_read_node_id(struct invocation *invocation);
