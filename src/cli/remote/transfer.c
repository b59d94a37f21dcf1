/* The commands that move definitions and backups between a cluster and files. */
#include "remote/download.h"
#include "remote/plan.h"
#include "remote/remote.h"
#include "settings/files.h"
#include "terminal.h"

#include "warren/admin.h"
#include "warren/password.h"

#include <unistd.h>

#define NAMED_USERS_MAX 10
#define IMPORT_QUERY "?report=true&dry_run={dry-run}&skip_unsupported={skip-unsupported}"

static const struct column change_columns[] = {
    {"ACTION", "action"}, {"KIND", "kind"}, {"VHOST", "vhost"}, {"NAME", "name"}, {0},
};

static json_t *export_definitions(struct invocation *invocation, struct api *api) {
    const char *path = invocation->operands[0];
    return download(invocation, api,
                    invocation->settings.vhost != NULL ? "definitions/{vhost}" : "definitions",
                    path != NULL ? path : "-");
}

static void name_scrypt_users(struct invocation *invocation, struct api *api) {
    if (invocation->settings.vhost != NULL) return;
    json_t *users = api_get(api, "users?columns=name,hashing_algorithm");
    struct buffer names = {0};
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(users); i++) {
        const json_t *user = json_array_get(users, i);
        if (strcmp(field_text(user, "hashing_algorithm"), PASSWORD_ALGORITHM) == 0 &&
            count++ < NAMED_USERS_MAX)
            buffer_printf(&names, "%s'%s'", count > 1 ? ", " : "", field_text(user, "name"));
    }
    if (count > NAMED_USERS_MAX) buffer_printf(&names, " and %zu more", count - NAMED_USERS_MAX);
    if (count > 0)
        terminal_remark(
            "Note: RabbitMQ cannot check a password that was set in Warren. After an import "
            "there, run 'rabbitmqctl change_password USER' for %.*s.",
            BYTES_PRINTED(names));
    buffer_deinit(&names);
    json_decref(users);
}

static json_t *back_up(struct invocation *invocation, struct api *api) {
    if (strcmp(invocation->operands[0], "-") == 0 && isatty(STDOUT_FILENO)) {
        problem_set(&invocation->problem,
                    "a backup is binary: name a file, or redirect the output");
        return NULL;
    }
    return download(invocation, api, "cluster/backup", invocation->operands[0]);
}

static void show_saved(const json_t *saved) {
    if (json_is_null(saved)) return;
    terminal_say("Wrote %s (%s).", field_text(saved, "file"),
                 size_text(field_number(saved, "bytes")).text);
}

/* RabbitMQ answers on the same port and path, and would carry out a dry run for real. */
static bool is_warren(struct invocation *invocation, struct api *api) {
    json_t *cluster = api_get(api, "cluster");
    bool has_answered = cluster != NULL;
    json_decref(cluster);
    if (api_status(api) == 404)
        problem_set(&invocation->problem, "%s is not the API of a Warren node",
                    invocation->settings.url);
    return has_answered;
}

/* The file goes as it is: the server is the one place that reads definitions. */
static json_t *import_definitions(struct invocation *invocation, struct api *api) {
    struct buffer file = {0};
    json_t *report = NULL;
    if (file_read(invocation->operands[0], "definitions file", ADMIN_BODY_BYTES_MAX, &file,
                  &invocation->problem) &&
        is_warren(invocation, api)) {
        const char *path = invocation->settings.vhost != NULL ? "definitions/{vhost}" IMPORT_QUERY
                                                              : "definitions" IMPORT_QUERY;
        report =
            plan_send(invocation, api, (struct api_request){"POST", path, buffer_bytes(&file)});
    }
    buffer_deinit(&file);
    return report;
}

static void show_sentences(const char *label, const json_t *sentences) {
    for (size_t i = 0; i < json_array_size(sentences); i++)
        terminal_say("%s: %s", label, json_string_value(json_array_get(sentences, i)));
}

static void show_import(const json_t *report) {
    const json_t *changes = json_object_get(report, "changes");
    if (json_array_size(changes) > 0) columns_print_rows(change_columns, changes);
    show_sentences("Note", json_object_get(report, "notes"));
    show_sentences("Skipped", json_object_get(report, "skipped"));
    terminal_say("%s %zu changed, %llu already there.",
                 field_is_true(report, "applied") ? "Imported:" : "Dry run, nothing applied:",
                 json_array_size(changes), (unsigned long long)field_number(report, "unchanged"));
}

const struct command transfer_commands[] = {
    {"definitions export", "[FILE]", "Write users, queues, policies and the rest as JSON.",
     PLAN(.ask = export_definitions, .advise = name_scrypt_users, .show = show_saved,
          .missing = missing_vhost),
     .flags = "vhost force",
     .details = "Without FILE it goes to standard output. It holds password hashes."},
    {"definitions import", "FILE", "Apply a definitions file, whole or not at all.",
     PLAN(.ask = import_definitions, .show = show_import, .missing = missing_vhost),
     .flags = "vhost dry-run skip-unsupported",
     .details = "It takes Warren's and RabbitMQ's exports. The FILE - is standard input."},
    {"backup", "FILE", "Save definitions and messages as of one moment.",
     PLAN(.ask = back_up, .show = show_saved), .flags = "force",
     .details = "The cluster goes on serving. FILE appears only once it is whole and on disk; - is "
                "standard output. 'warren restore' starts a new cluster from it."},
    {0},
};
