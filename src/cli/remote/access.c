/* The commands for users, permissions, virtual hosts and policies. */
#include "remote/plan.h"
#include "remote/remote.h"
#include "settings/files.h"

#define POLICIES_PATH "{operator?operator-policies:policies}"

static const struct column user_columns[] = {{"NAME", "name"}, {"TAGS", "tags"}, {0}};

static const struct column permission_columns[] = {
    {"VHOST", "vhost"}, {"USER", "user"}, {"CONFIGURE", "configure"},
    {"WRITE", "write"}, {"READ", "read"}, {0},
};

static const struct column vhost_columns[] = {
    {"NAME", "name"},
    {"READY", "messages_ready", AS_NUMBER},
    {"UNACKED", "messages_unacknowledged", AS_NUMBER},
    {"DESCRIPTION", "description"},
    {0},
};

static const struct column policy_columns[] = {
    {"VHOST", "vhost"},
    {"NAME", "name"},
    {"PATTERN", "pattern"},
    {"APPLIES TO", "apply-to"},
    {"PRIORITY", "priority", AS_NUMBER},
    {"DEFINITION", "definition"},
    {0},
};

static char *prompt_twice(const char *user, struct problem *problem) {
    char *first = password_prompt("New password", user);
    char *second = first != NULL ? password_prompt("The same password again", user) : NULL;
    bool agree = second != NULL && *first != '\0' && strcmp(first, second) == 0;
    if (first == NULL)
        problem_set(problem,
                    "no password for %s: give --new-password-file, or set "
                    "WARREN_NEW_PASSWORD",
                    user);
    else if (!agree)
        problem_set(problem, "the passwords differ or are empty; nothing was changed");
    free(second);
    if (agree) return first;
    free(first);
    return NULL;
}

static json_t *password_body(struct invocation *invocation, struct api *api) {
    (void)api;
    const struct settings *settings = &invocation->settings;
    if (settings->no_password && settings->new_password_file != NULL) {
        problem_set(&invocation->problem, "give either --no-password or --new-password-file");
        return NULL;
    }
    if (settings->no_password) return json_pack("{ss}", "password_hash", "");
    char *password;
    if (!password_read(settings->new_password_file, "WARREN_NEW_PASSWORD", &password,
                       &invocation->problem))
        return NULL;
    if (password == NULL) password = prompt_twice(invocation->operands[0], &invocation->problem);
    if (password == NULL) return NULL;
    json_t *body = json_pack("{ss}", "password", password);
    free(password);
    if (body == NULL) problem_set(&invocation->problem, "the password is not UTF-8 text");
    return body;
}

static json_t *new_user_body(struct invocation *invocation, struct api *api) {
    const char *tags = invocation->settings.tags != NULL ? invocation->settings.tags : "";
    json_t *body = body_checked(json_pack("{ss}", "tags", tags), invocation);
    if (body != NULL && json_object_update_new(body, password_body(invocation, api)) == 0)
        return body;
    json_decref(body);
    return NULL;
}

static json_t *tags_body(struct invocation *invocation, struct api *api) {
    (void)api;
    return body_checked(json_pack("{ss}", "tags", invocation->operands[1]), invocation);
}

static json_t *permission_body(struct invocation *invocation, struct api *api) {
    (void)api;
    const char *const *patterns = invocation->operands + 1;
    return body_checked(
        json_pack("{ssssss}", "configure", patterns[0], "write", patterns[1], "read", patterns[2]),
        invocation);
}

static json_t *policy_body(struct invocation *invocation, struct api *api) {
    (void)api;
    const char *const *pairs = invocation->operands + 2;
    size_t count = invocation->operand_count - 2;
    for (size_t i = 0; i < count; i++)
        if (strchr(pairs[i], '=') == NULL) {
            problem_set(&invocation->problem,
                        "a policy's settings are KEY=VALUE, such as max-length=1000, not '%s'",
                        pairs[i]);
            return NULL;
        }
    return body_checked(json_pack("{sssssIso}", "pattern", invocation->operands[1], "apply-to",
                                  invocation->settings.apply_to, "priority",
                                  (json_int_t)invocation->settings.priority, "definition",
                                  pairs_to_json(pairs, count)),
                        invocation);
}

static const char missing_user[] = "no user '{1}': see 'warren users'";

const struct command access_commands[] = {
    {"users list", NULL, "List users and their tags.",
     PLAN("GET", "users", .columns = user_columns)},
    {"users add", "USER", "Create a user.",
     PLAN("PUT", "users/{1}", .body = new_user_body, .advise = plan_show_warnings,
          .done = "Added user '{1}', who needs 'warren permissions set' to use a virtual host.",
          .taken = "the user '{1}' exists: change it with 'warren users password' or 'warren "
                   "users tags'"),
     .flags = "tags new-password-file no-password"},
    {"users password", "USER", "Change a user's password.",
     PLAN("PATCH", "users/{1}", .body = password_body, .done = "Changed the password of '{1}'.",
          .missing = missing_user),
     .flags = "new-password-file no-password"},
    {"users tags", "USER TAGS", "Replace a user's tags, given with commas between.",
     PLAN("PATCH", "users/{1}", .body = tags_body, .advise = plan_show_warnings,
          .done = "Set the tags of '{1}' to '{2}'.", .missing = missing_user)},
    {"users delete", "USER", "Delete a user, closing the user's connections.",
     PLAN("DELETE", "users/{1}", .done = "Deleted user '{1}'.", .missing = missing_user)},

    {"permissions list", NULL, "List who may do what.",
     PLAN("GET", "vhosts/{vhost}/permissions", "permissions", .columns = permission_columns,
          .missing = missing_vhost),
     .flags = "vhost"},
    {"permissions set", "USER CONFIGURE WRITE READ", "Let a user into a virtual host.",
     PLAN("PUT", "permissions/{vhost:/}/{1}", .body = permission_body,
          .done = "Set the permissions of '{1}' in '{vhost:/}'."),
     .flags = "vhost",
     .details = "Each permission is a regular expression over names: '.*' for all, '' for none."},
    {"permissions delete", "USER", "Shut a user out of a virtual host.",
     PLAN("DELETE", "permissions/{vhost:/}/{1}",
          .done = "Deleted the permissions of '{1}' in '{vhost:/}'.",
          .missing = "'{1}' has no permissions in '{vhost:/}': see 'warren permissions'"),
     .flags = "vhost"},

    {"vhosts list", NULL, "List virtual hosts.", PLAN("GET", "vhosts", .columns = vhost_columns)},
    {"vhosts add", "VHOST", "Create a virtual host.",
     PLAN("PUT", "vhosts/{1}", .done = "Added virtual host '{1}'.",
          .taken = "the virtual host '{1}' exists")},
    {"vhosts delete", "VHOST", "Delete a virtual host and everything in it.",
     PLAN("DELETE", "vhosts/{1}", .done = "Deleted virtual host '{1}'.",
          .missing = "no virtual host '{1}': see 'warren vhosts'")},

    {"policies list", NULL, "List policies.",
     PLAN("GET", POLICIES_PATH "/{vhost}", POLICIES_PATH, .columns = policy_columns,
          .missing = missing_vhost),
     .flags = "vhost operator"},
    {"policies set", "NAME PATTERN KEY=VALUE...", "Create or replace a policy.",
     PLAN("PUT", POLICIES_PATH "/{vhost:/}/{1}", .body = policy_body, .done = "Set policy '{1}'."),
     .flags = "vhost operator priority apply-to"},
    {"policies delete", "NAME", "Delete a policy.",
     PLAN("DELETE", POLICIES_PATH "/{vhost:/}/{1}", .done = "Deleted policy '{1}'.",
          .missing = "no policy '{1}' in virtual host '{vhost:/}': see 'warren policies'"),
     .flags = "vhost operator"},
    {0},
};
