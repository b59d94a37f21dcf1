/* A backup is a fresh snapshot with the bodies that it refers to, read as fast as the client takes
 * it. */
#include "api/handlers.h"

#include <inttypes.h>

#define SNAPSHOT_TIMEOUT_MS 600000
#define READ_TIMEOUT_MS 120000
#define LOOK_EVERY_MS 20

struct backup {
    struct errand errand;
    struct call *call;
    struct cluster *cluster;
    bool is_serving;
    uint64_t index, size_max;
    struct store_export *export;
    struct buffer *to;
    enum stream_state state;
};

static void ask_for_snapshot(void *context) {
    struct backup *backup = context;
    backup->is_serving = proposer_is_serving(cluster_proposer(backup->cluster));
    if (backup->is_serving) backup->index = cluster_request_snapshot(backup->cluster);
}

static void open_if_taken(void *context) {
    struct backup *backup = context;
    struct store *store = cluster_store(backup->cluster);
    if (store_snapshot_head(store).index < max_u64(backup->index, 1)) return;
    backup->export = store_export_open(store);
    backup->index = store_export_head(backup->export).index;
    backup->size_max = store_export_size(backup->export);
}

static void close_export(void *context) {
    struct backup *backup = context;
    store_export_close(backup->export);
    backup->export = NULL;
}

static void end_backup(void *context) {
    struct backup *backup = context;
    bridge_call(backup->call->api->bridge, close_export, backup);
}

static void on_piece(void *context, int status, struct bytes piece) {
    struct backup *backup = context;
    backup->state = status < 0 ? STREAM_FAILED : piece.size > 0 ? STREAM_MORE : STREAM_END;
    if (status == 0) buffer_add(backup->to, piece);
    errand_finish(&backup->errand);
}

static void start_read(struct errand *errand) {
    struct backup *backup = CONTAINER_OF(errand, struct backup, errand);
    store_export_read(backup->export, on_piece, backup);
}

static void abandon_read(struct errand *errand) {
    close_export(CONTAINER_OF(errand, struct backup, errand));
}

static enum stream_state produce(void *context, struct buffer *to) {
    struct backup *backup = context;
    backup->to = to;
    bool is_read = bridge_await(backup->call->api->bridge, &backup->errand, READ_TIMEOUT_MS);
    return is_read ? backup->state : STREAM_FAILED;
}

void on_backup(struct call *call) {
    struct request *request = call->request;
    struct bridge *bridge = call->api->bridge;
    struct backup *backup = request_alloc(request, sizeof *backup);
    *backup = (struct backup){{start_read, abandon_read}, call, call->api->node->cluster};
    request_defer(request, end_backup, backup);
    bridge_call(bridge, ask_for_snapshot, backup);
    for (uint64_t waited_ms = 0; backup->export == NULL; waited_ms += LOOK_EVERY_MS) {
        if (!backup->is_serving || waited_ms > SNAPSHOT_TIMEOUT_MS ||
            !bridge_pause(bridge, LOOK_EVERY_MS)) {
            respond_error(request, HTTP_UNAVAILABLE, "unavailable",
                          "this node cannot take a current snapshot; try another node");
            return;
        }
        bridge_call(bridge, open_if_taken, backup);
    }
    respond_header(request, "X-Backup-Index", request_printf(request, "%" PRIu64, backup->index));
    respond_header(request, "X-Backup-Size-Max",
                   request_printf(request, "%" PRIu64, backup->size_max));
    respond_stream(request, "application/octet-stream", produce, backup);
}
