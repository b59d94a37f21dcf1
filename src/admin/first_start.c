#include "first_start.h"

#include "definitions/changes.h"
#include "warren/broker_view.h"
#include "warren/file.h"
#include "warren/log.h"

struct first_start {
    struct cluster *cluster;
    struct changes *changes; /* NULL once there is nothing left to do. */
    struct proposer_watcher watcher;
    struct subject subject;
    size_t unanswered_parts;
};

/* ---- Reading ---- */

static bool import_file(struct changes *changes, const char *path, struct problem *problem) {
    struct buffer text = {0};
    bool is_read = file_read(path, "definitions file", ADMIN_BODY_BYTES_MAX, &text, problem);
    if (is_read) changes_import(changes, buffer_bytes(&text), NULL);
    buffer_deinit(&text);
    return is_read;
}

static void add_first_user(struct changes *changes, const struct admin_options *options) {
    struct bytes name = bytes_of_text(options->first_user_name);
    const char *password = options->first_user_password;
    size_t file_count = changes->count;
    json_t *user = json_pack("{so ss}", "name", json_text(name), "tags", "administrator");
    if (password != NULL) json_put(user, "password", json_string_nocheck(password));
    changes_put(changes, PB__CHANGE__WHAT_USER, user);
    changes_grant_all(changes, name, BYTES("/"));
    bool keeps_guest = bytes_equal(name, BYTES("guest"));
    for (size_t i = 0; i < file_count; i++) {
        const Pb__Change *change = changes->items[i];
        if (change->what_case == PB__CHANGE__WHAT_VHOST)
            changes_grant_all(changes, name, bytes_of_field(change->vhost->name));
        keeps_guest |= change->what_case == PB__CHANGE__WHAT_USER &&
                       bytes_equal(bytes_of_field(change->user->name), BYTES("guest"));
    }
    json_put(user, "name", json_string("guest"));
    if (!keeps_guest) changes_remove(changes, PB__CHANGE__WHAT_USER, user);
    json_decref(user);
}

static void for_each_part(const struct changes *changes, uint64_t subject,
                          void (*use)(void *context, Pb__Command *command), void *context) {
    Pb__Manage part = PB__MANAGE__INIT;
    part.is_import = part.only_if_never_loaded = true;
    Pb__Command command = PB__COMMAND__INIT;
    command.subject = subject;
    command.action_case = PB__COMMAND__ACTION_MANAGE;
    command.manage = &part;
    size_t position = 0;
    do {
        changes_next_part(changes, &position, &part);
        use(context, &command);
    } while (part.more);
}

/* ---- A rehearsal on a broker of its own: a bad file stops the node before it serves ---- */

struct rehearsal {
    struct broker *broker;
    struct changes *changes;
    uint64_t index; /* The first entry opens the lease, which is therefore number 1. */
};

static void rehearse_command(void *context, Pb__Command *command) {
    struct rehearsal *rehearsal = context;
    Pb__Batch batch = PB__BATCH__INIT;
    batch.lease = rehearsal->index > 0;
    batch.number = rehearsal->index++;
    batch.n_commands = 1;
    batch.commands = &command;
    struct buffer entry = {0};
    entry_set_stamp(buffer_extend(&entry, ENTRY_HEAD_BYTES),
                    (struct entry_stamp){.rules_version = BROKER_RULES_VERSION});
    entry_set_batch_position(entry.data, ENTRY_HEAD_BYTES);
    protobuf_pack(&entry, &batch.base);
    const struct applied *applied =
        broker_apply(rehearsal->broker, rehearsal->index, buffer_bytes(&entry), 1);
    for (size_t i = 0; i < applied->effect_count; i++)
        if (applied->effects[i].kind == EFFECT_DONE)
            changes_take_results(rehearsal->changes, applied->effects[i].done.results,
                                 applied->effects[i].done.result_count);
    buffer_deinit(&entry);
}

static bool rehearse(struct changes *changes, struct problem *problem) {
    struct rehearsal rehearsal = {broker_create(), changes};
    Pb__OpenLease open = PB__OPEN_LEASE__INIT;
    open.node_id = 1;
    Pb__Command command = PB__COMMAND__INIT;
    command.action_case = PB__COMMAND__ACTION_OPEN_LEASE;
    command.open_lease = &open;
    rehearse_command(&rehearsal, &command);
    for_each_part(changes, 1, rehearse_command, &rehearsal);
    broker_destroy(rehearsal.broker);
    size_t count = json_array_size(changes->problems);
    if (count == 0) return true;
    if (count == 1)
        return problem_set(problem, "cannot load the definitions: %s",
                           json_string_value(json_array_get(changes->problems, 0)));
    changes_log(changes);
    return problem_set(problem, "cannot load the definitions, for the %zu reasons above", count);
}

/* ---- Proposing ---- */

static void stop_waiting(struct first_start *first_start) {
    if (first_start->unanswered_parts > 0)
        proposer_remove_subject(cluster_proposer(first_start->cluster), &first_start->subject);
    first_start->unanswered_parts = 0;
}

static void finish(struct first_start *first_start) {
    stop_waiting(first_start);
    changes_destroy(first_start->changes);
    first_start->changes = NULL;
}

static void on_answer(struct subject *subject, const struct effect *effect) {
    struct first_start *first_start = CONTAINER_OF(subject, struct first_start, subject);
    struct changes *changes = first_start->changes;
    if (first_start->unanswered_parts > 1) {
        first_start->unanswered_parts--;
        return;
    }
    if (effect->kind == EFFECT_DONE && effect->done.result_count > 0) {
        changes_take_results(changes, effect->done.results, effect->done.result_count);
        changes_log(changes);
        if (effect->done.is_applied)
            log_info("set up the cluster with %zu definitions", changes->count);
    }
    finish(first_start);
}

static void propose_part(void *context, Pb__Command *command) {
    struct first_start *first_start = context;
    first_start->unanswered_parts++;
    proposer_propose(cluster_proposer(first_start->cluster), command, PROPOSE_NOW);
}

static void on_serving(struct proposer_watcher *watcher) {
    struct first_start *first_start = CONTAINER_OF(watcher, struct first_start, watcher);
    if (first_start->changes == NULL) return;
    if (broker_view_cluster(cluster_broker(first_start->cluster)).definitions_were_loaded) {
        log_info("the cluster is set up already, so its first definitions are not applied again");
        finish(first_start);
        return;
    }
    proposer_add_subject(cluster_proposer(first_start->cluster), &first_start->subject);
    for_each_part(first_start->changes, first_start->subject.id, propose_part, first_start);
}

static void on_lease_lost(struct proposer_watcher *watcher, const char *reason) {
    (void)reason;
    stop_waiting(CONTAINER_OF(watcher, struct first_start, watcher));
}

static bool prepare(struct changes *changes, const struct admin_options *options,
                    struct problem *problem) {
    changes->skips_unsupported = options->skips_unsupported;
    if (options->definitions_path != NULL &&
        !import_file(changes, options->definitions_path, problem))
        return false;
    if (options->first_user_name != NULL) add_first_user(changes, options);
    if (!rehearse(changes, problem)) return false;
    while (changes->passwords != NULL) changes_hash_next_password(changes);
    return true;
}

struct first_start *first_start_create(struct cluster *cluster, const struct admin_options *options,
                                       struct problem *problem) {
    struct changes *changes = NULL;
    if (options->definitions_path != NULL || options->first_user_name != NULL) {
        changes = changes_create();
        if (!prepare(changes, options, problem)) {
            changes_destroy(changes);
            return NULL;
        }
    }
    struct first_start *first_start = NEW(struct first_start);
    *first_start = (struct first_start){
        cluster, changes, {.on_serving = on_serving, .on_lease_lost = on_lease_lost}, {on_answer}};
    proposer_watch(cluster_proposer(cluster), &first_start->watcher);
    if (proposer_is_serving(cluster_proposer(cluster))) on_serving(&first_start->watcher);
    return first_start;
}

void first_start_destroy(struct first_start *first_start) {
    if (first_start == NULL) return;
    finish(first_start);
    proposer_unwatch(cluster_proposer(first_start->cluster), &first_start->watcher);
    free(first_start);
}
