/* RabbitMQ's health checks. They look only at what this node knows, and write nothing. */
#include "api/handlers.h"
#include "warren/address.h"
#include "warren/admin.h"

#include <openssl/pem.h>

#define SECONDS_PER_DAY 86400

static void answer(struct call *call, bool is_healthy, const char *reason) {
    respond(call->request, is_healthy ? HTTP_OK : HTTP_UNAVAILABLE,
            is_healthy ? json_pack("{ss}", "status", "ok")
                       : json_pack("{ss so}", "status", "failed", "reason",
                                   json_text(bytes_of_text(reason))));
}

static struct member_status own_status(const struct call *call) {
    struct cluster_status status;
    cluster_status(call->api->node->cluster, &status);
    const struct member_status *own = status_member(&status, status.node_id);
    return own != NULL ? *own : (struct member_status){.is_safe_to_stop = true};
}

void on_check_serving(struct call *call) {
    answer(call, proposer_is_serving(cluster_proposer(call->api->node->cluster)),
           "this node is not serving: it is catching up, or cannot reach a majority");
}

void on_check_member(struct call *call) {
    struct cluster_status status;
    const struct member_status *member = named_member(call, &status);
    if (member != NULL)
        answer(call, member->is_reachable && member->is_serving,
               "that node is unreachable, or not serving");
}

void on_check_alarms(struct call *call) {
    const char *alarm = proposer_alarm(cluster_proposer(call->api->node->cluster));
    answer(call, alarm == NULL, alarm);
}

void on_check_local_alarms(struct call *call) {
    uint32_t alarms = own_status(call).alarms;
    answer(call, alarms == 0,
           alarms & ALARM_DISK ? "this node is low on disk" : "this node is low on memory");
}

void on_check_quorum(struct call *call) {
    struct cluster_status status;
    cluster_status(call->api->node->cluster, &status);
    answer(call, status.member_count == 1 || own_status(call).is_safe_to_stop,
           "stopping this node would leave the cluster without a majority");
}

void on_check_cluster_size(struct call *call) {
    struct cluster_status status;
    cluster_status(call->api->node->cluster, &status);
    bool are_all_here = status.member_count > 0;
    for (size_t i = 0; i < status.member_count; i++) are_all_here &= status.members[i].is_reachable;
    answer(call, are_all_here, "not every member of the cluster is running");
}

/* ---- Listeners ---- */

static void add_listener(const struct call *call, json_t *listeners, const char *protocol,
                         const char *address, bool is_tls) {
    struct host_port parts;
    if (address == NULL || !address_split(address, &parts)) return;
    json_array_append_new(listeners,
                          json_pack("{so ss so sI sb}", "node", json_node_name(call->api->node_id),
                                    "protocol", protocol, "ip_address",
                                    json_text(bytes_of_text(parts.host)), "port",
                                    strtoll(parts.port, NULL, 10), "tls", is_tls));
}

json_t *json_listeners(const struct call *call) {
    const struct admin_options *options = call->api->options;
    struct member_status own = own_status(call);
    json_t *listeners = json_array();
    add_listener(call, listeners, "amqp", own.amqp_address, false);
    add_listener(call, listeners, "amqp/ssl", options->amqps_address, true);
    add_listener(call, listeners, "clustering", own.address, true);
    add_listener(call, listeners, "http", options->http_address, false);
    add_listener(call, listeners, "https", options->https_address, true);
    add_listener(call, listeners, "http/prometheus", options->metrics_address, false);
    return listeners;
}

static void check_listener(struct call *call, const char *key, json_t *wanted) {
    json_t *listeners = request_keep(call->request, json_listeners(call));
    bool is_listening = false;
    for (size_t i = 0; i < json_array_size(listeners); i++)
        is_listening |= json_equal(json_object_get(json_array_get(listeners, i), key), wanted);
    json_decref(wanted);
    answer(call, is_listening, "No active listener");
}

void on_check_port(struct call *call) {
    uint64_t port;
    if (parse_number(call->names[0], &port))
        check_listener(call, "port", json_count(port));
    else
        respond_bad_request(call->request, "the port must be a number");
}

void on_check_protocol(struct call *call) {
    static const char *const aliases[][2] = {{"amqp091", "amqp"},
                                             {"amqp0-9-1", "amqp"},
                                             {"amqps", "amqp/ssl"},
                                             {"prometheus", "http/prometheus"}};
    struct bytes protocol = call->names[0];
    for (size_t i = 0; i < COUNT_OF(aliases); i++)
        if (bytes_equal(protocol, bytes_of_text(aliases[i][0])))
            protocol = bytes_of_text(aliases[i][1]);
    check_listener(call, "protocol", json_text(protocol));
}

/* ---- Certificates ---- */

static bool is_valid_until(const char *path, time_t until) {
    BIO *file = BIO_new_file(path, "r");
    size_t count = 0, valid = 0;
    for (X509 *certificate; file && (certificate = PEM_read_bio_X509(file, NULL, NULL, NULL));) {
        count++;
        valid += X509_cmp_time(X509_get0_notAfter(certificate), &until) > 0;
        X509_free(certificate);
    }
    BIO_free(file);
    return count > 0 && valid == count;
}

void on_check_certificates(struct call *call) {
    static const struct {
        const char *name;
        uint64_t days;
    } units[] = {{"days", 1}, {"weeks", 7}, {"months", 30}, {"years", 365}};
    uint64_t count, days = 0;
    for (size_t i = 0; i < COUNT_OF(units); i++)
        if (bytes_equal(call->names[1], bytes_of_text(units[i].name))) days = units[i].days;
    if (days == 0 || !parse_number(call->names[0], &count) || count > 100000) {
        respond_bad_request(call->request, "give a number of days, weeks, months or years");
        return;
    }
    const char *path = call->api->options->https_files.certificate_path;
    time_t until = time(NULL) + (time_t)(count * days * SECONDS_PER_DAY);
    answer(call, path == NULL || is_valid_until(path, until),
           "the certificate cannot be read, or expires within that time");
}
