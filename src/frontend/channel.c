/* The life of a channel, and what the broker says to it. */
#include "parts.h"
#include "warren/broker_view.h"

#include <stdarg.h>
#include <stdio.h>

/* ---- Commands ---- */

static void propose(struct channel *channel, Pb__Command *command, enum urgency urgency) {
    command->subject = channel->subject.id;
    proposer_propose(channel->connection->frontend->proposer, command, urgency);
}

void channel_report_written(struct channel *channel) {
    if (channel->unreported_tag == 0 && channel->unreported_returns == 0) return;
    Pb__Written written = PB__WRITTEN__INIT;
    written.delivery_tag = max_u64(channel->unreported_tag, channel->reported_tag);
    written.returns = channel->unreported_returns;
    bool is_urgent =
        channel->unreported_tag != 0 && channel->low_credit_tag > channel->reported_tag;
    channel->reported_tag = written.delivery_tag;
    channel->unreported_tag = channel->unreported_returns = 0;
    if (channel_takes_deliveries(channel))
        propose(channel, COMMAND_OF(WRITTEN, written, &written),
                is_urgent ? PROPOSE_NOW : PROPOSE_SOON);
}

void channel_propose(struct channel *channel, Pb__Command *command, enum urgency urgency) {
    settle_flush(channel->connection);
    channel_report_written(channel);
    channel->is_used = true;
    propose(channel, command, urgency);
}

void channel_owe(struct channel *channel) {
    struct connection *connection = channel->connection;
    connection_wake(connection);
    if (channel->is_owing) return;
    channel->is_owing = true;
    LL_PREPEND2(connection->owing, channel, next_owing);
}

/* While the socket is full a confirm waits and grows, so a publisher that does not read costs no
 * memory and is never stopped for it. */
void channels_pay(struct connection *connection) {
    bool has_room = connection->owing != NULL && output_has_room(connection);
    for (struct channel **link = &connection->owing; *link != NULL;) {
        struct channel *channel = *link;
        channel_report_written(channel);
        if (has_room) output_confirm(channel);
        if (channel->confirm.last != 0) {
            link = &channel->next_owing;
            continue;
        }
        *link = channel->next_owing;
        channel->is_owing = false;
        channel_release(channel);
    }
}

/* ---- Closing ---- */

void channel_release(struct channel *channel) {
    if (channel->state != CHANNEL_GONE || channel->queued_records > 0 || channel->is_owing) return;
    bytes_free(channel->reply_address);
    bytes_free(channel->reply_tag);
    free(channel);
}

static void set_state(struct channel *channel, enum channel_state state) {
    struct connection *connection = channel->connection;
    if (channel->state < CHANNEL_REFUSED && state >= CHANNEL_REFUSED)
        proposer_remove_subject(connection->frontend->proposer, &channel->subject);
    channel->state = state;
    content_discard(channel);
    if (channel->queued_records > 0) connection_wake(connection);
    if (state != CHANNEL_GONE) return;
    connection->channels[channel->number] = NULL;
    connection->channel_count--;
    connection->frontend->stats.channels_closed++;
    channel_release(channel);
}

void channels_discard(struct connection *connection) {
    struct channel *channel, *next;
    LL_FOREACH_SAFE2(connection->owing, channel, next, next_owing) {
        channel->is_owing = false;
        channel_release(channel);
    }
    connection->owing = NULL;
    for (size_t i = 0; i < connection->channel_slots; i++)
        if (connection->channels[i] != NULL) set_state(connection->channels[i], CHANNEL_GONE);
    free(connection->channels);
    connection->channels = NULL;
    connection->channel_slots = 0;
}

static void send_close_ok(struct channel *channel) {
    output_reply(channel, &(struct amqp_method){AMQP_CHANNEL_CLOSE_OK});
}

void channel_on_close(struct channel *channel) {
    channel->client_has_closed = true;
    if (channel->state == CHANNEL_REFUSED) send_close_ok(channel);
    if (channel->state != CHANNEL_OPEN) return;
    /* Close-ok promises that the channel's commands are applied. With none, it need not wait. */
    bool must_wait = channel->is_used;
    Pb__ChannelClose close = PB__CHANNEL_CLOSE__INIT;
    channel_propose(channel, COMMAND_OF(CHANNEL_CLOSE, channel_close, &close),
                    must_wait ? PROPOSE_NOW : PROPOSE_SOON);
    if (!must_wait) send_close_ok(channel);
    set_state(channel, must_wait ? CHANNEL_CLOSING : CHANNEL_GONE);
}

void channel_on_close_ok(struct channel *channel) {
    if (channel->state == CHANNEL_REFUSED) set_state(channel, CHANNEL_GONE);
}

void channel_fail(struct channel *channel, enum amqp_reply reply, const char *format, ...) {
    char text[2 * AMQP_SHORT_STRING_MAX];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    Pb__ChannelClose close = PB__CHANNEL_CLOSE__INIT;
    close.reply = reply;
    close.text = field_of_bytes(bytes_of_text(text));
    channel_propose(channel, COMMAND_OF(CHANNEL_CLOSE, channel_close, &close), PROPOSE_NOW);
    channel->failed_method = channel->connection->method;
    set_state(channel, CHANNEL_FAILING);
}

/* ---- Effects ---- */

static void on_refused(struct channel *channel, const struct effect_refused *refused) {
    struct connection *connection = channel->connection;
    bool is_ours = refused->action == PB__COMMAND__ACTION_CHANNEL_CLOSE;
    uint32_t method = is_ours ? channel->failed_method : method_of_action(refused->action);
    struct refusal refusal;
    refusal_set(&refusal, refused->reply, method, refused->text);
    bool ends_connection = amqp_reply_ends_connection(refused->reply);
    frontend_log(connection->frontend, ends_connection ? LOG_WARNING : LOG_INFO,
                 "closing %s %u of connection %s: %s",
                 ends_connection ? "the connection for channel" : "channel", channel->number,
                 connection->name, refusal.text);
    set_state(channel, CHANNEL_REFUSED);
    if (ends_connection) {
        connection_end(connection, &refusal);
        return;
    }
    output_reply(channel, &(struct amqp_method){
                              AMQP_CHANNEL_CLOSE, .reply_code = (uint16_t)refusal.reply,
                              .text = bytes_of_text(refusal.text), .failed_method = method});
    if (channel->client_has_closed) send_close_ok(channel);
}

static void on_confirm(struct channel *channel, struct effect_confirm confirm) {
    if (channel->confirm.accepted != confirm.accepted) output_confirm(channel);
    if (channel->confirm.last != 0) confirm.first = channel->confirm.first;
    channel->confirm = confirm;
    if (channel->has_unconfirmed_return) output_confirm(channel);
    channel->has_unconfirmed_return = false;
    channel_owe(channel);
}

/* A return has no tag, so clients take it to belong to the next confirm, which must cover no other
 * message. */
static void on_return(struct channel *channel, const struct effect *effect) {
    output_confirm(channel);
    output_message(channel, effect);
    channel->has_unconfirmed_return = true;
}

static void on_done(struct channel *channel, const struct effect_done *done) {
    methods_answer(channel, done);
    if (done->action == PB__COMMAND__ACTION_RECOVER) output_note_recover(channel);
    if (done->action == PB__COMMAND__ACTION_CHANNEL_CLOSE) set_state(channel, CHANNEL_GONE);
}

static void on_cancel(struct channel *channel, struct bytes tag) {
    if (!channel->connection->wants_cancels || !channel_takes_deliveries(channel)) return;
    output_reply(channel,
                 &(struct amqp_method){AMQP_BASIC_CANCEL, .consumer_tag = tag, .no_wait = true});
}

static void on_effect(struct subject *subject, const struct effect *effect) {
    struct channel *channel = CONTAINER_OF(subject, struct channel, subject);
    switch (effect->kind) {
    case EFFECT_DELIVER:
    case EFFECT_GET_OK: output_message(channel, effect); break;
    case EFFECT_RETURN: on_return(channel, effect); break;
    case EFFECT_CONFIRM: on_confirm(channel, effect->confirm); break;
    case EFFECT_DONE: on_done(channel, &effect->done); break;
    case EFFECT_REFUSED: on_refused(channel, &effect->refused); break;
    case EFFECT_GET_EMPTY:
        output_reply(channel, &(struct amqp_method){AMQP_BASIC_GET_EMPTY});
        break;
    case EFFECT_CANCEL: on_cancel(channel, effect->cancelled_tag); break;
    }
}

/* ---- Opening ---- */

static struct channel *channel_create(struct connection *connection, uint16_t number) {
    size_t slots = connection->channel_slots;
    connection->channels = memory_grow(connection->channels, &connection->channel_slots,
                                       (size_t)number + 1, sizeof(struct channel *));
    for (size_t i = slots; i < connection->channel_slots; i++) connection->channels[i] = NULL;
    struct channel *channel = NEW(struct channel);
    channel->subject.on_effect = on_effect;
    channel->connection = connection;
    channel->number = number;
    connection->channels[number] = channel;
    connection->channel_count++;
    proposer_add_subject(connection->frontend->proposer, &channel->subject);
    connection->frontend->stats.channels_opened++;
    return channel;
}

static bool user_has_limits(const struct connection *connection) {
    const Pb__User *user =
        broker_user(cluster_broker(connection->frontend->cluster), connection->user);
    return user == NULL || user->limits.len > 0;
}

/* Only a limit on the user can refuse a channel. Without one, the client need not wait for a
 * commit: the opening travels with the channel's first command. */
void channel_open(struct connection *connection, uint16_t number) {
    /* RabbitMQ limits how many there are, not their numbers, and clients rely on that. */
    if (connection->channel_count >= connection->channel_max) {
        connection_fail(connection, AMQP_NOT_ALLOWED,
                        "number of channels opened (%u) has reached the negotiated "
                        "channel_max (%u)",
                        connection->channel_count, connection->channel_max);
        return;
    }
    struct channel *channel = channel_create(connection, number);
    Pb__ChannelOpen open = PB__CHANNEL_OPEN__INIT;
    open.connection = connection->subject.id;
    open.number = number;
    Pb__Command *command = COMMAND_OF(CHANNEL_OPEN, channel_open, &open);
    command->no_wait = !user_has_limits(connection);
    propose(channel, command, command->no_wait ? PROPOSE_SOON : PROPOSE_NOW);
    if (command->no_wait) output_reply(channel, &(struct amqp_method){AMQP_CHANNEL_OPEN_OK});
}
