/* Most commands are one request and one way to show its answer, so they are data. */
#pragma once

#include "remote/api.h"
#include "remote/columns.h"

struct plan {
    const char *method;
    const char *path;       /* A template, as are the next and `done`. */
    const char *short_path; /* Used instead, if any, when the path needs a setting that is unset. */

    /* The request's JSON, or NULL with the problem set. It may ask the API first. */
    json_t *(*body)(struct invocation *invocation, struct api *api);
    /* In place of all the above, for a command that takes several requests. */
    json_t *(*ask)(struct invocation *invocation, struct api *api);

    /* For people: rows or one record, a sentence, or whatever `show` prints. */
    const struct column *columns;
    const char *done;
    void (*show)(const json_t *answer);

    /* Whether an answer that has been shown counts as success, if not every one does. */
    bool (*judge)(struct invocation *invocation, const json_t *answer);
    /* After a success, remarks on standard error. It cannot fail the command. */
    void (*advise)(struct invocation *invocation, struct api *api);
    const char *missing; /* A template: what a 404 means, and what to do. */
    const char *taken;   /* Likewise for a name that exists. With it, a PUT never replaces. */
};

#define PLAN(...)                                                                                  \
    plan_run, .plan = &(const struct plan) {                                                       \
        __VA_ARGS__                                                                                \
    }

bool plan_run(struct invocation *invocation);

/* Sends a request whose path is a template. */
json_t *plan_send(struct invocation *invocation, struct api *api, struct api_request request);

/* Likewise with a body, which it takes. One that is NULL fails, having set the problem. */
json_t *plan_send_json(struct invocation *invocation, struct api *api, struct api_request request,
                       json_t *body);

/* For `advise`: what the node finds suspicious about the object at the plan's path. */
void plan_show_warnings(struct invocation *invocation, struct api *api);

/* Passes on what json_pack made, which is NULL only if an argument was not UTF-8. */
json_t *body_checked(json_t *body, struct invocation *invocation);

/* KEY=VALUE pairs as an object. A value that reads as JSON keeps its type; any other is a string.
 * NULL if one is not UTF-8. */
json_t *pairs_to_json(const char *const *pairs, size_t count);

/* For `missing`, where the first operand is the name. */
extern const char missing_vhost[], missing_queue[], missing_exchange[];
