/* A client of one node's HTTP API. A failure leaves a sentence in the invocation's problem. */
#pragma once

#include "command.h"

#include <jansson.h>

/* May ask for a password. NULL on failure. */
struct api *api_create(struct invocation *invocation);
void api_destroy(struct api *api);

/* Takes a successful answer in pieces. Each call returns false to give up, having set the problem.
 */
struct api_sink {
    bool (*on_piece)(void *context, struct bytes piece);
    bool (*on_wait)(void *context); /* At least once a second. */
    void *context;
};

struct api_request {
    const char *method;
    const char *path; /* Under /api/, and already encoded. */
    struct bytes body;
    const char *reason; /* For X-Reason, or NULL. */
    const struct api_sink *sink;
    bool must_create; /* A PUT that is refused with 412, rather than replace what is there. */
};

/* The answer, which the caller owns: JSON's null if it had no body or went to the sink. NULL on
 * failure. */
json_t *api_send(struct api *api, struct api_request request);
json_t *api_get(struct api *api, const char *path);

long api_status(const struct api *api); /* Of the last answer; 0 if none came. */
uint64_t api_header_number(const struct api *api, const char *name); /* 0 if it has none. */
