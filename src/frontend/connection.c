/* The life of a connection: its timer, its own methods, and the ways in which it ends. */
#include "parts.h"

#include <stdarg.h>
#include <stdio.h>

#define PARTING_MS 3000
#define SILENT_TICKS_MAX 4 /* Two heartbeat intervals. */
#define TICK_GRID_MS 500   /* Ticks fall together, so that idle clients share wake-ups. */

void refusal_set(struct refusal *refusal, enum amqp_reply reply, uint32_t failed_method,
                 struct bytes text) {
    *refusal = (struct refusal){.reply = reply, .failed_method = failed_method};
    size_t room = sizeof refusal->text - 1 - strlen(amqp_reply_name(reply)) - strlen(" - ");
    if (text.size > room) {
        /* Some clients fail on a reply text that ends inside a UTF-8 character. */
        text.size = room;
        for (int i = 0; i < 3 && (text.data[text.size] & 0xC0) == 0x80; i++) text.size--;
    }
    (void)snprintf(refusal->text, sizeof refusal->text, "%s - %.*s", amqp_reply_name(reply),
                   BYTES_PRINTED(text));
}

/* ---- Ending ---- */

static bool is_registered(const struct connection *connection) {
    return connection->state >= CONNECTION_OPENING && connection->state <= CONNECTION_ENDING;
}

static void propose_close(struct connection *connection, enum urgency urgency) {
    settle_flush(connection);
    for (struct channel *channel = connection->owing; channel; channel = channel->next_owing)
        channel_report_written(channel);
    Pb__Command *close = EMPTY_COMMAND(CONNECTION_CLOSE, connection_close);
    close->subject = connection->subject.id;
    proposer_propose(connection->frontend->proposer, close, urgency);
    connection->state = CONNECTION_ENDING;
    input_release(connection);
}

/* Lets go of all but the socket. */
static void retire(struct connection *connection, enum connection_state state) {
    if (is_registered(connection))
        proposer_remove_subject(connection->frontend->proposer, &connection->subject);
    connection->state = state;
    connection->run.channel = NULL;
    input_release(connection);
    handshake_destroy(connection);
    channels_discard(connection);
    output_discard(connection);
    connection->frontend->admitted_count -= connection->is_admitted;
    connection->is_admitted = false;
}

void connection_drop(struct connection *connection) {
    if (connection->state == CONNECTION_GONE) return;
    if (connection->state == CONNECTION_OPENING || connection->state == CONNECTION_OPEN)
        propose_close(connection, connection->channel_slots > 0 ? PROPOSE_NOW : PROPOSE_SOON);
    retire(connection, CONNECTION_GONE);
    if (connection->stream != NULL) {
        io_stream_flush(connection->stream);
        io_stream_close(connection->stream);
    }
    connection->stream = NULL;
    io_timer_stop(connection->timer);
    connection_wake(connection);
}

/* The client hangs up first, even after close-ok: some take an end of file that arrives together
 * with it for a failure. */
static void say_last(struct connection *connection, const struct amqp_method *method) {
    output_method(connection, method);
    if (connection->state == CONNECTION_PARTING) return;
    retire(connection, CONNECTION_PARTING);
    io_timer_start(connection->timer, PARTING_MS);
}

static void send_close(struct connection *connection, const struct refusal *refusal) {
    say_last(connection,
             &(struct amqp_method){AMQP_CONNECTION_CLOSE, .reply_code = (uint16_t)refusal->reply,
                                   .text = bytes_of_text(refusal->text),
                                   .failed_method = refusal->failed_method});
}

static void send_close_ok(struct connection *connection) {
    say_last(connection, &(struct amqp_method){AMQP_CONNECTION_CLOSE_OK});
}

static void finish_ending(struct connection *connection) {
    connection->state = CONNECTION_ENDING;
    for (struct channel *channel = connection->owing; channel; channel = channel->next_owing)
        output_confirm(channel);
    output_pump(connection);
    if (connection->ending != NULL)
        send_close(connection, connection->ending);
    else
        send_close_ok(connection);
}

static void keep_refusal(struct connection *connection, const struct refusal *refusal) {
    connection->ending = NEW(struct refusal);
    *connection->ending = *refusal;
}

void connection_end(struct connection *connection, const struct refusal *refusal) {
    if (connection->state >= CONNECTION_ENDING) return;
    if (connection->state == AWAITS_HEADER) {
        connection_drop(connection);
    } else if (!is_registered(connection)) {
        send_close(connection, refusal);
    } else {
        keep_refusal(connection, refusal);
        propose_close(connection, PROPOSE_NOW);
    }
}

/* A close-ok would tell the client that its commands were applied, so even that gives way. */
void connection_end_now(struct connection *connection, const struct refusal *refusal) {
    if (!is_registered(connection)) return;
    if (connection->ending == NULL) keep_refusal(connection, refusal);
    finish_ending(connection);
}

static void log_refusal(struct connection *connection, const struct refusal *refusal) {
    frontend_log(connection->frontend, LOG_WARNING, "closing connection %s: %s", connection->name,
                 refusal->text);
}

void connection_fail(struct connection *connection, enum amqp_reply reply, const char *format,
                     ...) {
    if (connection->state >= CONNECTION_ENDING) return;
    char text[2 * AMQP_SHORT_STRING_MAX];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    struct refusal refusal;
    refusal_set(&refusal, reply, connection->method, bytes_of_text(text));
    log_refusal(connection, &refusal);
    connection_end(connection, &refusal);
}

/* ---- The timer ---- */

static void await_tick(struct connection *connection) {
    uint64_t period_ms = (uint64_t)connection->heartbeat_s * 1000 / 2;
    if (period_ms == 0) {
        io_timer_stop(connection->timer);
        return;
    }
    uint64_t now_ms = io_now_ms(connection->frontend->io);
    io_timer_start(connection->timer, period_ms - now_ms % TICK_GRID_MS);
}

/* Silence is counted in ticks, not by the clock, so that a node that was frozen does not blame its
 * clients. Nor is a client silent while we do not read from it. */
static void on_tick(struct connection *connection) {
    connection->silent_ticks = connection->hold == HOLD_NONE ? connection->silent_ticks + 1 : 0;
    if (connection->silent_ticks > SILENT_TICKS_MAX && connection->state == CONNECTION_OPEN) {
        frontend_log(connection->frontend, LOG_WARNING,
                     "closing connection %s: missed heartbeats (every %u s)", connection->name,
                     connection->heartbeat_s);
        connection_drop(connection);
        return;
    }
    if (!connection->has_sent) output_heartbeat(connection);
    connection->has_sent = false;
    await_tick(connection);
}

static void on_timer(void *context) {
    struct connection *connection = context;
    if (connection->state <= CONNECTION_OPENING)
        handshake_on_timeout(connection);
    else if (connection->state == CONNECTION_PARTING)
        connection_drop(connection);
    else
        on_tick(connection);
}

/* ---- What the broker and the client say ---- */

static void on_opened(struct connection *connection) {
    connection->state = CONNECTION_OPEN;
    output_method(connection, &(struct amqp_method){AMQP_CONNECTION_OPEN_OK});
    await_tick(connection);
    input_reconsider(connection);
}

static void on_refused(struct connection *connection, const struct effect_refused *refused) {
    if (connection->state == CONNECTION_ENDING) return; /* Its close is still answered. */
    struct refusal refusal;
    bool was_opening = connection->state == CONNECTION_OPENING;
    refusal_set(&refusal, refused->reply, was_opening ? AMQP_CONNECTION_OPEN : 0, refused->text);
    log_refusal(connection, &refusal);
    connection_end_now(connection, &refusal);
}

static void on_effect(struct subject *subject, const struct effect *effect) {
    struct connection *connection = CONTAINER_OF(subject, struct connection, subject);
    if (effect->kind == EFFECT_REFUSED) on_refused(connection, &effect->refused);
    if (effect->kind != EFFECT_DONE) return;
    if (effect->done.action == PB__COMMAND__ACTION_CONNECTION_CLOSE)
        finish_ending(connection);
    else if (connection->state == CONNECTION_OPENING)
        on_opened(connection);
}

void connection_register(struct connection *connection, const Pb__Command *open) {
    struct proposer *proposer = connection->frontend->proposer;
    connection->subject.on_effect = on_effect;
    proposer_add_subject(proposer, &connection->subject);
    connection->state = CONNECTION_OPENING;
    Pb__Command command = *open;
    command.subject = connection->subject.id;
    proposer_propose(proposer, &command, PROPOSE_NOW);
}

static void on_close(struct connection *connection) {
    if (connection->state == CONNECTION_OPEN)
        propose_close(connection, PROPOSE_NOW);
    else if (!is_registered(connection))
        send_close_ok(connection);
}

void connection_on_method(struct connection *connection, const struct amqp_method *method) {
    if (method->id == AMQP_CONNECTION_CLOSE) {
        on_close(connection);
    } else if (connection->state >= CONNECTION_ENDING) {
        if (method->id == AMQP_CONNECTION_CLOSE_OK) connection_drop(connection);
    } else if (connection->state != CONNECTION_OPEN) {
        handshake_on_method(connection, method);
    } else if (method->id == AMQP_CONNECTION_UPDATE_SECRET) {
        /* A password does not expire, so there is nothing to renew. */
        output_method(connection, &(struct amqp_method){AMQP_CONNECTION_UPDATE_SECRET_OK});
    } else if (method->id != AMQP_CONNECTION_BLOCKED && method->id != AMQP_CONNECTION_UNBLOCKED) {
        connection_fail(connection, AMQP_CHANNEL_ERROR, "unexpected %s on channel 0",
                        amqp_method_name(method->id));
    }
}

/* ---- The socket ---- */

/* Runs at the end of a turn, so that one confirm and one Written cover all that the turn did. */
static void on_task(void *context) {
    struct connection *connection = context;
    if (connection->state == CONNECTION_GONE) {
        connection_destroy(connection);
        return;
    }
    channels_pay(connection);
    output_pump(connection);
    if (connection->hold == HOLD_UNREAD_REPLIES) input_reconsider(connection);
}

void connection_wake(struct connection *connection) {
    if (!connection->task.scheduled) io_task_schedule(connection->frontend->io, &connection->task);
}

static void on_closed(void *context, int status) {
    struct connection *connection = context;
    if (connection->state > AWAITS_HEADER && connection->state < CONNECTION_ENDING)
        frontend_log(connection->frontend, LOG_INFO, "connection %s ended without a close: %s",
                     connection->name, status == 0 ? "the client hung up" : strerror(-status));
    else if (connection->state == AWAITS_HEADER && status != 0)
        frontend_log(connection->frontend, LOG_INFO, "connection %s failed before AMQP began: %s",
                     connection->name, strerror(-status));
    connection->stream = NULL;
    connection_drop(connection);
}

static void name_end(struct buffer *name, const char *host, uint16_t port) {
    bool is_ipv6 = strchr(host, ':') != NULL;
    buffer_printf(name, "%s%s%s:%u", is_ipv6 ? "[" : "", host, is_ipv6 ? "]" : "", port);
}

void connection_create(struct frontend *frontend, struct io_stream *stream) {
    static const struct io_stream_handlers handlers = {
        .on_data = input_on_data, .on_drained = output_on_drained, .on_closed = on_closed};
    struct io_stream_ends ends;
    io_stream_ends(stream, &ends);
    struct buffer name = {0};
    name_end(&name, ends.peer_host, ends.peer_port);
    buffer_printf(&name, " -> ");
    name_end(&name, ends.local_host, ends.local_port);

    struct connection *connection = NEW(struct connection);
    connection->frontend = frontend;
    connection->stream = stream;
    connection->name = (char *)name.data;
    connection->frame_max = HANDSHAKE_FRAME_MAX;
    connection->task = (struct io_task){.run = on_task, .context = connection};
    connection->timer = io_timer_create(frontend->io, on_timer, connection);
    io_timer_start(connection->timer, frontend->options.handshake_timeout_ms);
    io_stream_set_handlers(stream, &handlers, connection);
    DL_APPEND(frontend->connections, connection);
    frontend->socket_count++;
    frontend->stats.connections_opened++;
}

void connection_destroy(struct connection *connection) {
    struct frontend *frontend = connection->frontend;
    connection_drop(connection);
    io_task_cancel(frontend->io, &connection->task);
    io_timer_destroy(connection->timer);
    DL_DELETE(frontend->connections, connection);
    frontend->socket_count--;
    frontend->stats.connections_closed++;
    bytes_free(connection->user);
    bytes_free(connection->vhost);
    free(connection->ending);
    free(connection->name);
    free(connection);
}
