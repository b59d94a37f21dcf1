#include "serve/serve.h"

#include "serve/options.h"

#include "warren/log.h"

#include <signal.h>

struct server {
    const struct settings *settings;
    struct serve_options options;
    struct io *io;
    struct node *node;
    struct admin *admin;
    bool is_stopping, has_ended;
    enum cluster_end end;
};

static void on_end(void *context, enum cluster_end end) {
    struct server *server = context;
    server->has_ended = true;
    server->end = end;
    io_stop(server->io);
}

static void on_stop_signal(void *context) {
    struct server *server = context;
    if (server->is_stopping) return;
    server->is_stopping = true;
    log_info("stopping");
    if (!server->has_ended) node_stop(server->node);
}

static void on_reload_signal(void *context) {
    struct server *server = context;
    struct io_tls *amqps_tls = server->options.node.amqps_tls;
    struct problem problem;
    if (amqps_tls == NULL && server->settings->https == NULL)
        log_info("SIGHUP reloads certificates, and this node has none");
    else if ((amqps_tls == NULL || io_tls_reload(amqps_tls, &problem)) &&
             admin_reload(server->admin, &problem))
        log_info("reloaded the certificate %s", server->settings->tls_certificate);
    else
        log_error("keeping the old certificate: %s", problem.text);
}

static void log_start(const struct settings *settings) {
    const char *const listeners[][2] = {{"AMQP", settings->amqp},
                                        {"AMQPS", settings->amqps},
                                        {"HTTP", settings->http},
                                        {"HTTPS", settings->https},
                                        {"metrics", settings->metrics}};
    struct buffer text = {0};
    for (size_t i = 0; i < COUNT_OF(listeners); i++)
        if (listeners[i][1] != NULL)
            buffer_printf(&text, ", %s on %s", listeners[i][0], listeners[i][1]);
    log_info("Warren " WARREN_VERSION " is node %u: data in %s%.*s", (unsigned)settings->node_id,
             settings->data_dir, BYTES_PRINTED(text));
    buffer_deinit(&text);
}

/* One life of the node. False if it could not start. */
static bool run_node(struct server *server, struct problem *problem) {
    server->has_ended = false;
    server->node = node_create(server->io, &server->options.node, on_end, server, problem);
    if (server->node == NULL) return false;
    server->admin = admin_create(server->io, server->node, &server->options.admin, problem);
    bool has_started = server->admin != NULL;
    if (has_started) {
        log_start(server->settings);
        io_run(server->io);
    }
    admin_destroy(server->admin);
    node_destroy(server->node);
    return has_started;
}

static bool run_until_end(struct server *server, struct problem *problem) {
    io_on_signal(server->io, SIGINT, on_stop_signal, server);
    io_on_signal(server->io, SIGTERM, on_stop_signal, server);
    io_on_signal(server->io, SIGHUP, on_reload_signal, server);
    do {
        if (!run_node(server, problem)) return false;
    } while (server->end == CLUSTER_RESTART && !server->is_stopping);
    problem->text[0] = '\0'; /* A node that fails has logged why. */
    if (server->end == CLUSTER_FAILED || server->end == CLUSTER_UNWANTED) return false;
    log_info("stopped");
    return true;
}

static bool serve(struct invocation *invocation) {
    struct server server = {.settings = &invocation->settings};
    invocation->needs_a_person = !serve_settings_agree(server.settings, &invocation->problem);
    if (invocation->needs_a_person) return false;
    log_set_level((enum log_level)server.settings->log_level);
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN); /* A write past a size limit then fails, and is reported. */

    bool is_done = serve_options_init(&server.options, server.settings, &invocation->problem);
    if (is_done) {
        server.io = io_create();
        is_done = run_until_end(&server, &invocation->problem);
        invocation->needs_a_person = server.end == CLUSTER_UNWANTED;
        io_destroy(server.io);
    }
    serve_options_deinit(&server.options);
    return is_done;
}

const struct command serve_commands[] = {
    {"serve", NULL, "Run a node in the foreground.", serve,
     .details = "With no flags it is a cluster of one on loopback. Each flag is also a key of the "
                "configuration file and an environment variable: --data-dir is data-dir and "
                "WARREN_DATA_DIR. A flag wins over a variable, and a variable over the file. "
                "SIGINT and SIGTERM stop the node cleanly; SIGHUP reloads its certificates."},
    {0},
};
