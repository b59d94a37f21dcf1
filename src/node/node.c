#include "warren/node.h"

static bool listen_on(struct node *node, const char *address, struct io_tls *tls,
                      struct problem *problem) {
    return address == NULL || frontend_listen(node->frontend, address, tls, problem);
}

struct node *node_create(struct io *io, const struct node_options *options,
                         void (*on_end)(void *context, enum cluster_end end), void *context,
                         struct problem *problem) {
    struct cluster *cluster = cluster_create(io, &options->cluster, on_end, context, problem);
    if (cluster == NULL) return NULL;
    struct node *node = NEW(struct node);
    node->cluster = cluster;
    node->auth = auth_create(io, cluster);
    node->frontend = frontend_create(io, cluster, node->auth, &options->frontend);
    if (listen_on(node, options->amqp_address, NULL, problem) &&
        listen_on(node, options->amqps_address, options->amqps_tls, problem))
        return node;
    node_destroy(node);
    return NULL;
}

void node_stop(struct node *node) {
    frontend_stop(node->frontend, "this node is stopping");
    cluster_stop(node->cluster);
}

void node_destroy(struct node *node) {
    if (node == NULL) return;
    frontend_destroy(node->frontend);
    auth_destroy(node->auth);
    cluster_destroy(node->cluster);
    free(node);
}
