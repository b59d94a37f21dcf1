#include "manage.h"

#define REQUEST_BYTES_MAX (128 * MIB)

struct change_list {
    Pb__Change **changes;
    size_t count, capacity;
};

struct request *manage_request_create(struct lease *lease, uint64_t subject) {
    struct request *request = NEW(struct request);
    speaker_add(&request->speaker, SPEAKER_REQUEST, lease, subject);
    return request;
}

void manage_request_add(struct request *request, struct bytes part) {
    request->parts =
        memory_grow(request->parts, &request->part_capacity, request->part_count + 1, sizeof part);
    request->parts[request->part_count++] = bytes_copy(part);
    request->size += part.size;
}

void manage_request_destroy(struct request *request) {
    for (size_t i = 0; i < request->part_count; i++) bytes_free(request->parts[i]);
    speaker_remove(&request->speaker);
    free(request->parts);
    free(request);
}

static void list_changes(struct change_list *list, const Pb__Manage *manage) {
    for (size_t i = 0; manage != NULL && i < manage->n_changes; i++) {
        list->changes =
            memory_grow(list->changes, &list->capacity, list->count + 1, sizeof(Pb__Change *));
        list->changes[list->count++] = manage->changes[i];
    }
}

static void commit(struct broker *broker, struct change_list list,
                   const struct change_result *results) {
    for (size_t i = 0; i < list.count; i++) {
        enum change_outcome outcome = results[i].outcome;
        if (outcome == CHANGE_CREATED || outcome == CHANGE_UPDATED || outcome == CHANGE_DELETED)
            change_commit(broker, list.changes[i]);
    }
    TREE_EACH (&broker->vhosts, node) policies_refresh(broker, OWNER(node, struct vhost, node));
}

static void run(struct broker *broker, struct request *request, const Pb__Manage *last) {
    struct arena *arena = &broker->turn.arena;
    struct effect_done *done = &broker->turn.done;
    struct change_list list = {0};
    for (size_t i = 0; request != NULL && i < request->part_count; i++)
        list_changes(&list, protobuf_unpack(arena, &pb__manage__descriptor, request->parts[i]));
    list_changes(&list, last);
    struct change_result *results = arena_alloc(arena, list.count * sizeof *results);
    done->results = results;
    done->result_count = list.count;
    done->is_applied = changes_check(broker, list.changes, list.count, results) && !last->dry_run;
    if (done->is_applied) commit(broker, list, results);
    broker->definitions_were_loaded |= done->is_applied && last->is_import;
    free(list.changes);
}

static void refuse_size(struct broker *broker) {
    struct change_result *result = arena_alloc(&broker->turn.arena, sizeof *result);
    *result = (struct change_result){CHANGE_REFUSED, AMQP_PRECONDITION_FAILED,
                                     BYTES("a list of changes may take 128 MiB at most")};
    broker->turn.done.results = result;
    broker->turn.done.result_count = 1;
}

void manage_apply(struct broker *broker, struct lease *lease, uint64_t subject,
                  const Pb__Manage *manage) {
    struct request *request = (struct request *)speaker_find(lease, subject);
    bool is_too_large = request != NULL && request->size > REQUEST_BYTES_MAX;
    if (manage->more && !manage->abandon) {
        if (is_too_large) return;
        struct buffer part = {0};
        protobuf_pack(&part, &manage->base);
        manage_request_add(request != NULL ? request : manage_request_create(lease, subject),
                           buffer_bytes(&part));
        buffer_deinit(&part);
        return;
    }
    if (is_too_large)
        refuse_size(broker);
    else if (!manage->abandon && !(manage->only_if_never_loaded && broker->definitions_were_loaded))
        run(broker, request, manage);
    if (request != NULL) manage_request_destroy(request);
}
