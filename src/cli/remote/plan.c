#include "remote/plan.h"

#include "remote/template.h"
#include "terminal.h"

static const char missing_api[] = "{url} is not the API of a Warren node";

json_t *body_checked(json_t *body, struct invocation *invocation) {
    if (body == NULL) problem_set(&invocation->problem, "an argument is not UTF-8 text");
    return body;
}

json_t *pairs_to_json(const char *const *pairs, size_t count) {
    json_t *object = json_object();
    for (size_t i = 0; i < count; i++) {
        const char *text = strchr(pairs[i], '=') + 1;
        json_t *value = json_loads(text, JSON_DECODE_ANY, NULL);
        if (json_object_setn_new(object, pairs[i], (size_t)(text - 1 - pairs[i]),
                                 value != NULL ? value : json_string(text)) != 0) {
            json_decref(object);
            return NULL;
        }
    }
    return object;
}

json_t *plan_send(struct invocation *invocation, struct api *api, struct api_request request) {
    char *path = template_path(request.path, invocation);
    request.path = path;
    json_t *answer = path != NULL ? api_send(api, request) : NULL;
    free(path);
    return answer;
}

json_t *plan_send_json(struct invocation *invocation, struct api *api, struct api_request request,
                       json_t *body) {
    if (body == NULL) return NULL;
    char *text = json_dumps(body, JSON_COMPACT);
    json_decref(body);
    request.body = bytes_of_text(text);
    json_t *answer = plan_send(invocation, api, request);
    free(text);
    return answer;
}

void plan_show_warnings(struct invocation *invocation, struct api *api) {
    const struct plan *plan = invocation->command->plan;
    json_t *object = plan_send(invocation, api, (struct api_request){"GET", plan->path});
    const json_t *warnings = json_object_get(object, "warnings");
    for (size_t i = 0; i < json_array_size(warnings); i++)
        terminal_remark("Warning: %s", json_string_value(json_array_get(warnings, i)));
    json_decref(object);
}

static json_t *ask_once(const struct plan *plan, struct invocation *invocation, struct api *api) {
    bool is_short = plan->short_path != NULL && template_lacks_setting(plan->path, invocation);
    struct api_request request = {.method = plan->method,
                                  .path = is_short ? plan->short_path : plan->path,
                                  .reason = invocation->settings.reason,
                                  .must_create = plan->taken != NULL};
    if (plan->body == NULL) return plan_send(invocation, api, request);
    return plan_send_json(invocation, api, request, plan->body(invocation, api));
}

static void show(const struct plan *plan, const struct invocation *invocation,
                 const json_t *answer) {
    if (plan->columns != NULL)
        (json_is_array(answer) ? columns_print_rows : columns_print_record)(plan->columns, answer);
    if (plan->show != NULL) plan->show(answer);
    if (plan->done == NULL) return;
    char *sentence = template_sentence(plan->done, invocation, answer);
    terminal_say("%s", sentence);
    free(sentence);
}

/* These reasons are RabbitMQ's, which tools depend on, and tell a person little. */
static void explain_failure(const struct plan *plan, struct invocation *invocation, long status) {
    const char *reason = invocation->problem.text, *template = status == 412 ? plan->taken : NULL;
    bool lists_all = plan->missing == missing_vhost && invocation->settings.vhost == NULL;
    if (strcmp(reason, "Not Found") == 0)
        template = plan->missing == NULL || lists_all ? missing_api : plan->missing;
    if (strcmp(reason, "vhost_not_found") == 0) template = missing_vhost;
    if (strcmp(reason, "vhost_or_user_not_found") == 0)
        template =
            "no user '{1}' or no virtual host '{vhost:/}': see 'warren users' and 'warren vhosts'";
    if (template == NULL) return;
    char *sentence = template_sentence(template, invocation, NULL);
    problem_set(&invocation->problem, "%s", sentence);
    free(sentence);
}

static bool conclude(const struct plan *plan, struct invocation *invocation, const json_t *answer) {
    if (!invocation->settings.json)
        show(plan, invocation, answer);
    else if (!json_is_null(answer))
        terminal_print_json(answer);
    return plan->judge == NULL || plan->judge(invocation, answer);
}

bool plan_run(struct invocation *invocation) {
    const struct plan *plan = invocation->command->plan;
    struct api *api = api_create(invocation);
    if (api == NULL) return false;
    json_t *answer = plan->ask ? plan->ask(invocation, api) : ask_once(plan, invocation, api);
    if (answer == NULL) explain_failure(plan, invocation, api_status(api));
    bool is_done = answer != NULL && conclude(plan, invocation, answer);
    if (is_done && plan->advise != NULL) plan->advise(invocation, api);
    json_decref(answer);
    api_destroy(api);
    return is_done;
}

const char missing_vhost[] = "no virtual host '{vhost:/}': see 'warren vhosts'";
const char missing_queue[] = "no queue '{1}' in virtual host '{vhost:/}': see 'warren queues'";
const char missing_exchange[] =
    "no exchange '{1}' in virtual host '{vhost:/}': see 'warren exchanges'";
