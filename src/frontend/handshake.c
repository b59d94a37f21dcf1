/* From the protocol header to connection.open. */
#include "parts.h"

struct handshake {
    struct bytes client_properties;
    const char *mechanism;
    uint64_t fingerprint;
    struct login *login;
    bool wants_refusal; /* Without it, a client expects a failed login to just close the socket. */
    bool is_py_amqp;
};

void handshake_destroy(struct connection *connection) {
    if (connection->handshake == NULL) return;
    auth_cancel(connection->handshake->login);
    bytes_free(connection->handshake->client_properties);
    free(connection->handshake);
    connection->handshake = NULL;
}

/* ---- Start ---- */

static void put_server_properties(struct buffer *table) {
    static const char *const capabilities[] = {
        "publisher_confirms",           "exchange_exchange_bindings", "basic.nack",
        "consumer_cancel_notify",       "connection.blocked",         "consumer_priorities",
        "authentication_failure_close", "per_consumer_qos",           "direct_reply_to"};
    amqp_put_name(table, BYTES("capabilities"));
    size_t begun = amqp_put_begin(table, 'F');
    for (size_t i = 0; i < COUNT_OF(capabilities); i++) {
        amqp_put_name(table, bytes_of_text(capabilities[i]));
        amqp_put_boolean(table, true);
    }
    amqp_put_end(table, begun);
    amqp_put_text_field(table, "cluster_name", BYTES("warren"));
    amqp_put_text_field(table, "copyright", BYTES("Copyright (c) the authors of Warren"));
    amqp_put_text_field(table, "information", BYTES("A clustered AMQP 0-9-1 broker"));
    amqp_put_text_field(table, "platform", BYTES("C"));
    amqp_put_text_field(table, "product", BYTES("Warren"));
    amqp_put_text_field(table, "version", BYTES(WARREN_VERSION));
}

static void send_start(struct connection *connection) {
    struct io_stream_ends ends;
    io_stream_ends(connection->stream, &ends);
    struct buffer properties = {0};
    put_server_properties(&properties);
    const char *mechanisms =
        ends.certificate_name[0] ? "PLAIN AMQPLAIN EXTERNAL" : "PLAIN AMQPLAIN";
    output_method(connection, &(struct amqp_method){AMQP_CONNECTION_START, .version_minor = 9,
                                                    .arguments = buffer_bytes(&properties),
                                                    .mechanism = bytes_of_text(mechanisms),
                                                    .locale = BYTES("en_US")});
    buffer_deinit(&properties);
}

static bool is_spoken(struct bytes header) {
    /* Older clients name 0-9 in its own way, and then speak 0-9-1. */
    return bytes_equal(header, BYTES(AMQP_PROTOCOL_HEADER)) ||
           bytes_equal(header, BYTES("AMQP\x01\x01\x00\x09"));
}

static const char *guess_protocol(struct bytes header) {
    if (bytes_start_with(header, BYTES("AMQP"))) return "asked for an AMQP other than 0-9-1";
    if (bytes_start_with(header, BYTES("\x16\x03"))) return "speaks TLS to a port without it";
    return "does not speak AMQP";
}

size_t handshake_on_header(struct connection *connection, struct bytes data) {
    struct bytes expected = BYTES(AMQP_PROTOCOL_HEADER), header = {data.data, expected.size};
    if (data.size < header.size) return 0;
    if (!is_spoken(header)) {
        frontend_log(connection->frontend, LOG_WARNING, "closing connection %s: the client %s",
                     connection->name, guess_protocol(header));
        io_stream_write(connection->stream, expected);
        connection_drop(connection);
        return data.size;
    }
    connection->handshake = NEW(struct handshake);
    connection->state = AWAITS_START_OK;
    send_start(connection);
    return header.size;
}

/* ---- Login ---- */

/* An identity to act as, which is ignored, then the user and the password, parted by NULs. */
static bool read_plain(struct bytes response, struct credentials *credentials) {
    struct bytes *parts[] = {&(struct bytes){0}, &credentials->user};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        const uint8_t *end = response.size ? memchr(response.data, '\0', response.size) : NULL;
        if (end == NULL) return false;
        *parts[i] = (struct bytes){response.data, (size_t)(end - response.data)};
        response = (struct bytes){end + 1, response.size - parts[i]->size - 1};
    }
    credentials->password = response;
    return true;
}

static bool find_string(struct bytes table, struct bytes name, struct bytes *string) {
    struct amqp_value value;
    return amqp_table_find(table, name, &value) && amqp_value_string(value, string);
}

/* The name of the mechanism, or NULL if it is not offered or its response is malformed. */
static const char *read_credentials(const struct amqp_method *start_ok,
                                    const struct io_stream_ends *ends,
                                    struct credentials *credentials) {
    struct bytes mechanism = start_ok->mechanism, response = start_ok->secret;
    if (bytes_equal(mechanism, BYTES("PLAIN")) && read_plain(response, credentials)) return "PLAIN";
    if (bytes_equal(mechanism, BYTES("AMQPLAIN")) &&
        find_string(response, BYTES("LOGIN"), &credentials->user) &&
        find_string(response, BYTES("PASSWORD"), &credentials->password))
        return "AMQPLAIN";
    if (!bytes_equal(mechanism, BYTES("EXTERNAL")) || ends->certificate_name[0] == '\0')
        return NULL;
    credentials->user = bytes_of_text(ends->certificate_name);
    credentials->by_certificate = true;
    return "EXTERNAL";
}

static bool has_capability(struct bytes properties, const char *name) {
    struct bytes capabilities = amqp_table_content(properties, BYTES("capabilities"), 'F');
    struct amqp_value value;
    bool is_on = false;
    return amqp_table_find(capabilities, bytes_of_text(name), &value) &&
           amqp_value_boolean(value, &is_on) && is_on;
}

static void note_client(struct connection *connection, struct bytes properties) {
    struct handshake *handshake = connection->handshake;
    struct bytes product;
    handshake->client_properties = bytes_copy(properties);
    handshake->is_py_amqp = find_string(properties, BYTES("product"), &product) &&
                            bytes_equal(product, BYTES("py-amqp"));
    handshake->wants_refusal = has_capability(properties, "authentication_failure_close");
    connection->wants_cancels = has_capability(properties, "consumer_cancel_notify");
    connection->wants_blocked = has_capability(properties, "connection.blocked");
}

static void refuse_login(struct connection *connection) {
    if (!connection->handshake->wants_refusal) {
        connection_drop(connection);
        return;
    }
    struct buffer text = {0};
    buffer_printf(&text,
                  "Login was refused using authentication mechanism %s. For details see the "
                  "broker logfile.",
                  connection->handshake->mechanism);
    struct refusal refusal;
    refusal_set(&refusal, AMQP_ACCESS_REFUSED, 0, buffer_bytes(&text));
    buffer_deinit(&text);
    connection_end(connection, &refusal);
}

static void on_checked(void *context, bool accepted, uint64_t fingerprint) {
    struct connection *connection = context;
    struct frontend *frontend = connection->frontend;
    connection->handshake->login = NULL;
    connection->handshake->fingerprint = fingerprint;
    if (!accepted) {
        refuse_login(connection);
        return;
    }
    connection->state = AWAITS_TUNE_OK;
    output_method(connection,
                  &(struct amqp_method){AMQP_CONNECTION_TUNE,
                                        .channel_max = (uint16_t)frontend->options.channel_max,
                                        .frame_max = frontend->options.frame_max,
                                        .heartbeat_s = (uint16_t)frontend->options.heartbeat_s});
    input_reconsider(connection);
}

static void on_start_ok(struct connection *connection, const struct amqp_method *method) {
    struct frontend *frontend = connection->frontend;
    struct io_stream_ends ends;
    io_stream_ends(connection->stream, &ends);
    struct credentials credentials = {.peer_host = ends.peer_host,
                                      .peer_is_loopback = ends.peer_is_loopback};
    note_client(connection, method->arguments);
    connection->handshake->mechanism = read_credentials(method, &ends, &credentials);
    if (connection->handshake->mechanism == NULL) {
        connection_fail(connection, AMQP_ACCESS_REFUSED,
                        "authentication mechanism '%.*s' is not offered, or was misused",
                        BYTES_PRINTED(method->mechanism));
        return;
    }
    connection->user = bytes_copy(credentials.user);
    connection->state = AWAITS_LOGIN_CHECK;
    connection->handshake->login = auth_check(frontend->auth, &credentials, on_checked, connection);
}

/* ---- Tune and open ---- */

static void on_tune_ok(struct connection *connection, const struct amqp_method *method) {
    const struct frontend_options *offer = &connection->frontend->options;
    uint32_t frame_max = method->frame_max ? method->frame_max : offer->frame_max;
    uint32_t channel_max = method->channel_max ? method->channel_max : offer->channel_max;
    if (frame_max < AMQP_FRAME_MAX_LEAST || frame_max > offer->frame_max) {
        connection_fail(connection, AMQP_NOT_ALLOWED,
                        "negotiated frame_max = %u is not between %u and %u", frame_max,
                        AMQP_FRAME_MAX_LEAST, offer->frame_max);
    } else if (channel_max > offer->channel_max) {
        connection_fail(connection, AMQP_NOT_ALLOWED,
                        "negotiated channel_max = %u is higher than the maximum allowed value (%u)",
                        channel_max, offer->channel_max);
    } else {
        connection->frame_max = frame_max;
        connection->channel_max = (uint16_t)channel_max;
        connection->heartbeat_s = method->heartbeat_s;
        connection->state = AWAITS_OPEN;
    }
}

static bool admit(struct connection *connection) {
    struct frontend *frontend = connection->frontend;
    if (frontend->admitted_count >= frontend->options.connections_max) {
        connection_fail(connection, AMQP_NOT_ALLOWED,
                        "connection refused: node connection limit (%u) is reached",
                        frontend->options.connections_max);
        return false;
    }
    frontend->admitted_count++;
    connection->is_admitted = true;
    return true;
}

static void on_open(struct connection *connection, const struct amqp_method *method) {
    if (!admit(connection)) return;
    const struct handshake *handshake = connection->handshake;
    struct io_stream_ends ends;
    io_stream_ends(connection->stream, &ends);
    connection->vhost = bytes_copy(method->vhost);
    Pb__ConnectionOpen open = PB__CONNECTION_OPEN__INIT;
    open.vhost = field_of_bytes(method->vhost);
    open.user = field_of_bytes(connection->user);
    open.fingerprint = handshake->fingerprint;
    open.name = field_of_bytes(bytes_of_text(connection->name));
    open.client_properties = field_of_bytes(handshake->client_properties);
    open.peer_host = field_of_bytes(bytes_of_text(ends.peer_host));
    open.peer_port = ends.peer_port;
    open.host = field_of_bytes(bytes_of_text(ends.local_host));
    open.port = ends.local_port;
    open.is_tls = ends.is_tls;
    open.mechanism = field_of_bytes(bytes_of_text(handshake->mechanism));
    open.heartbeat_s = connection->heartbeat_s;
    open.frame_max = connection->frame_max;
    open.channel_max = connection->channel_max;
    open.consumer_timeout_ms = connection->frontend->options.consumer_timeout_ms;
    /* To any product but RabbitMQ, Celery's library sends a per-consumer prefetch and expects it to
     * reach the consumers that it already has. */
    open.qos_reaches_consumers = handshake->is_py_amqp;
    connection_register(connection, COMMAND_OF(CONNECTION_OPEN, connection_open, &open));
    handshake_destroy(connection);
}

/* A node that is not serving may not know the user yet, so even the login waits. */
bool handshake_must_wait(const struct connection *connection) {
    if (connection->state == AWAITS_START_OK || connection->state == AWAITS_OPEN)
        return !proposer_is_serving(connection->frontend->proposer);
    return connection->state == AWAITS_LOGIN_CHECK || connection->state == CONNECTION_OPENING;
}

void handshake_on_method(struct connection *connection, const struct amqp_method *method) {
    if (connection->state == AWAITS_START_OK && method->id == AMQP_CONNECTION_START_OK)
        on_start_ok(connection, method);
    else if (connection->state == AWAITS_TUNE_OK && method->id == AMQP_CONNECTION_TUNE_OK)
        on_tune_ok(connection, method);
    else if (connection->state == AWAITS_OPEN && method->id == AMQP_CONNECTION_OPEN)
        on_open(connection, method);
    else
        connection_fail(connection, AMQP_COMMAND_INVALID, "unexpected %s during the handshake",
                        amqp_method_name(method->id));
}

void handshake_on_timeout(struct connection *connection) {
    unsigned long long timeout_ms = connection->frontend->options.handshake_timeout_ms;
    bool is_serving = proposer_is_serving(connection->frontend->proposer);
    if (connection->state == CONNECTION_OPENING ||
        (connection->state > AWAITS_HEADER && !is_serving))
        connection_fail(connection, AMQP_CONNECTION_FORCED,
                        "this node is not serving: it reached no leader within %llu ms; try "
                        "another node",
                        timeout_ms);
    else
        connection_fail(connection, AMQP_CONNECTION_FORCED,
                        "the handshake was not finished within %llu ms", timeout_ms);
    connection_end_now(connection, connection->ending);
}
