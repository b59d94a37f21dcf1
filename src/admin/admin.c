#include "warren/admin.h"

#include "api/rates.h"
#include "api/routes.h"
#include "first_start.h"
#include "warren/barrier.h"

struct admin {
    struct admin_options options;
    struct api api;
    struct first_start *first_start;
    struct certificates *certificates;
    struct server *http, *https, *metrics;
};

static bool start_server(struct server **server, const char *address,
                         struct certificates *certificates, struct server_handlers handlers,
                         struct problem *problem) {
    if (address != NULL) *server = server_create(address, certificates, handlers, problem);
    return address == NULL || *server != NULL;
}

static bool start(struct admin *admin, struct problem *problem) {
    const struct admin_options *options = &admin->options;
    admin->first_start = first_start_create(admin->api.node->cluster, options, problem);
    if (admin->first_start == NULL) return false;
    if (options->https_address != NULL) {
        admin->certificates = certificates_create(&options->https_files, problem);
        if (admin->certificates == NULL) return false;
    }
    struct server_handlers api = routes_of_api(&admin->api);
    return start_server(&admin->http, options->http_address, NULL, api, problem) &&
           start_server(&admin->https, options->https_address, admin->certificates, api, problem) &&
           start_server(&admin->metrics, options->metrics_address, NULL,
                        routes_of_metrics(&admin->api), problem);
}

struct admin *admin_create(struct io *io, struct node *node, const struct admin_options *options,
                           struct problem *problem) {
    struct admin *admin = NEW(struct admin);
    admin->options = *options;
    struct cluster_status status;
    cluster_status(node->cluster, &status);
    admin->api = (struct api){.io = io,
                              .node = node,
                              .node_id = status.node_id,
                              .options = &admin->options,
                              .bridge = bridge_create(io),
                              .barrier = barrier_create(io, node->cluster),
                              .rates = rates_create(io, node->cluster),
                              .hashing = PTHREAD_MUTEX_INITIALIZER};
    if (start(admin, problem)) return admin;
    admin_destroy(admin);
    return NULL;
}

bool admin_reload(struct admin *admin, struct problem *problem) {
    return admin->certificates == NULL || certificates_reload(admin->certificates, problem);
}

static void stop_servers(void *context) {
    struct admin *admin = context;
    server_destroy(admin->http);
    server_destroy(admin->https);
    server_destroy(admin->metrics);
}

void admin_destroy(struct admin *admin) {
    if (admin == NULL) return;
    bridge_destroy(admin->api.bridge, stop_servers, admin);
    certificates_destroy(admin->certificates);
    first_start_destroy(admin->first_start);
    rates_destroy(admin->api.rates);
    barrier_destroy(admin->api.barrier);
    free(admin);
}
