/* What the files of the frontend share.
 *
 *     socket -> input -> handshake, methods, content, settle -> proposer
 *     effects -> connection, channel -> output (backlog, encoding) -> socket
 */
#pragma once

#include "backlog.h"
#include "warren/amqp_method.h"
#include "warren/amqp_properties.h"
#include "warren/frontend.h"
#include "warren/log.h"
#include "warren/protobuf.h"

#define HANDSHAKE_FRAME_MAX (16 * KIB)
#define LISTENERS_MAX 4
#define UNAPPLIED_BYTES_MAX (4 * MIB) /* A connection's allowance. */

#define COMMAND_OF(ACTION, field, part)                                                            \
    (&(Pb__Command){PROTOBUF_C_MESSAGE_INIT(&pb__command__descriptor),                             \
                    .action_case = PB__COMMAND__ACTION_##ACTION, .field = (part)})
#define EMPTY_COMMAND(ACTION, field) COMMAND_OF(ACTION, field, &(Pb__Empty)PB__EMPTY__INIT)

struct frontend {
    struct io *io;
    struct cluster *cluster;
    struct proposer *proposer;
    struct store *store;
    struct auth *auth;
    struct frontend_options options;
    struct frontend_stats stats;
    struct proposer_watcher watcher;

    struct io_listener *listeners[LISTENERS_MAX];
    size_t listener_count;

    struct connection *connections;
    struct connection *throttled; /* Those that wait for their commands to be applied. */
    size_t socket_count, admitted_count;

    struct buffer headers, properties; /* Scratch for rewriting one message. */
    uint64_t log_period_ends_ms;
    uint32_t log_lines_in_period;
};

/* ---- Connections ---- */

enum connection_state {
    AWAITS_HEADER,
    AWAITS_START_OK,
    AWAITS_LOGIN_CHECK,
    AWAITS_TUNE_OK,
    AWAITS_OPEN,
    CONNECTION_OPENING, /* From here to CONNECTION_ENDING, the broker knows of it. */
    CONNECTION_OPEN,
    CONNECTION_ENDING,  /* Its close is proposed, and the client is told once that is applied. */
    CONNECTION_PARTING, /* Our close or close-ok is sent. */
    CONNECTION_GONE,    /* Freed at the end of the turn. */
};

/* Why a socket is not being read. */
enum hold { HOLD_NONE, HOLD_HANDSHAKE, HOLD_THROTTLE, HOLD_ALARM, HOLD_UNREAD_REPLIES };

/* The cost of a connection's commands in the batches that are not applied yet. */
struct unapplied {
    struct {
        uint64_t batch;
        size_t bytes;
    } shares[4];
    size_t share_count, bytes;
};

/* Settlements of consecutive tags, which become one command. */
struct settle_run {
    struct channel *channel; /* NULL if there is none. */
    Pb__Settle settle;
};

struct output {
    struct backlog backlog;
    size_t reply_bytes;     /* Of the records other than deliveries, which nothing else bounds. */
    size_t recovered_bytes; /* Of the records up to the latest recover, which renews credit. */
    struct channel *streaming; /* Its staged message is partly written. */
    struct fetch *fetch;
    struct io_timer *breather; /* Made when first needed. */
    unsigned flushes;
    bool is_congested;
    bool has_failed; /* A message could not be read, so nothing may follow it on any channel. */
};

/* Why a connection or channel is closed. */
struct refusal {
    enum amqp_reply reply;
    uint32_t failed_method;
    char text[AMQP_SHORT_STRING_MAX + 1];
};

struct connection {
    struct subject subject;
    struct frontend *frontend;
    struct io_stream *stream;
    struct io_timer *timer; /* The deadline of a handshake or a close; else heartbeats. */
    struct io_task task;
    enum connection_state state;
    char *name;
    struct bytes user, vhost;
    struct handshake *handshake;
    struct refusal *ending; /* What to say once the close is applied; NULL for close-ok. */

    uint32_t frame_max;
    uint16_t channel_max, heartbeat_s;
    bool is_admitted, wants_cancels, wants_blocked;
    bool has_sent; /* Since the last tick of the heartbeat. */
    unsigned silent_ticks;

    uint32_t method;   /* The one being handled, for a refusal to name. */
    size_t skip_bytes; /* Of a broken frame. */
    enum hold hold;
    struct unapplied unapplied;
    size_t extra_cost_bytes; /* What applying this read will cost beyond its size. */
    struct settle_run run;
    size_t assembling_bytes; /* Of half-sent messages, in memory. */
    uint64_t staged_bytes;   /* Of half-sent messages, in the log. */

    struct channel **channels; /* By number. */
    size_t channel_slots;
    unsigned channel_count;
    struct channel *owing; /* Those with a confirm to send or a Written to propose. */
    struct output output;

    struct connection *prev, *next, *throttled_prev, *throttled_next;
};

/* ---- Channels ---- */

enum channel_state {
    CHANNEL_OPEN,
    CHANNEL_FAILING, /* We found an error, and the broker will hand it back in order. */
    CHANNEL_CLOSING, /* The client's close is proposed. */
    CHANNEL_REFUSED, /* Our close is sent, and the broker has forgotten the channel. */
    CHANNEL_GONE,    /* Freed with its last record in the backlog. */
};

/* While a queue grows, one delivery at a time is timed until the client is done with it. */
struct probe {
    uint64_t tag, sent_us; /* The tag is 0 if there is none. */
    uint32_t arrears;
};

struct channel {
    struct subject subject;
    struct connection *connection;
    uint16_t number;
    enum channel_state state;
    bool is_used; /* It has proposed more than its own opening. */
    bool is_owing, client_has_closed, is_transactional, has_unconfirmed_return;
    uint64_t uncommitted_bytes; /* Of the bodies in its open transaction. */
    uint32_t failed_method;     /* While CHANNEL_FAILING. */
    struct incoming *incoming;
    struct bytes reply_address, reply_tag; /* Of its direct reply-to consumer. */

    struct effect_confirm confirm; /* Not yet sent; none if `last` is 0. */
    uint64_t sent_tag, settled_tag;
    uint64_t low_credit_tag; /* Settling up to here is urgent. */
    uint64_t unreported_tag, reported_tag;
    uint32_t unreported_returns;
    struct probe probe;
    uint32_t shortest_length; /* Of the queues that its deliveries came from. */
    uint32_t publish_count;
    size_t sampled_copies; /* How many queues a recent publish reached. */
    size_t queued_records, queued_replies;
    struct channel *next_owing;
};

/* frontend.c */
PRINTF_LIKE(3)
void frontend_log(struct frontend *frontend, enum log_level level, const char *format, ...);

/* connection.c */
void connection_create(struct frontend *frontend, struct io_stream *stream);
void connection_destroy(struct connection *connection);
void connection_wake(struct connection *connection);
void connection_register(struct connection *connection, const Pb__Command *open);
void connection_on_method(struct connection *connection, const struct amqp_method *method);
/* Ends it in order behind its commands, which are still applied and answered. */
PRINTF_LIKE(3)
void connection_fail(struct connection *connection, enum amqp_reply reply, const char *format, ...);
void connection_end(struct connection *connection, const struct refusal *refusal);
/* Without waiting for the broker. Does nothing to a connection that the broker does not know. */
void connection_end_now(struct connection *connection, const struct refusal *refusal);
void connection_drop(struct connection *connection); /* Without a word to the client. */
void refusal_set(struct refusal *refusal, enum amqp_reply reply, uint32_t failed_method,
                 struct bytes text);

/* handshake.c */
size_t handshake_on_header(struct connection *connection, struct bytes data);
bool handshake_must_wait(const struct connection *connection);
void handshake_on_method(struct connection *connection, const struct amqp_method *method);
void handshake_on_timeout(struct connection *connection);
void handshake_destroy(struct connection *connection);

/* input.c */
size_t input_on_data(void *context, struct bytes data);
void input_reconsider(struct connection *connection); /* Reads again, if the hold is over. */
void input_release(struct connection *connection);
void input_refuse_malformed(struct connection *connection);

/* Some clients leave a frame's own head and end out of frame_max, and RabbitMQ lets them. */
static inline enum amqp_frame_status input_read_frame(const struct connection *connection,
                                                      struct bytes *input,
                                                      struct amqp_frame *frame) {
    return amqp_frame_read(input, connection->frame_max + AMQP_FRAME_OVERHEAD_BYTES, frame);
}

/* channel.c */
void channel_open(struct connection *connection, uint16_t number);
void channel_on_close(struct channel *channel);
void channel_on_close_ok(struct channel *channel);
void channel_propose(struct channel *channel, Pb__Command *command, enum urgency urgency);
PRINTF_LIKE(3)
void channel_fail(struct channel *channel, enum amqp_reply reply, const char *format, ...);
void channel_owe(struct channel *channel);
void channel_report_written(struct channel *channel);
void channel_release(struct channel *channel); /* Frees it if it is gone and nothing names it. */
void channels_pay(struct connection *connection);
void channels_discard(struct connection *connection);

static inline struct channel *channel_find(const struct connection *connection, uint16_t number) {
    return number < connection->channel_slots ? connection->channels[number] : NULL;
}

/* Once this is false, the broker takes back whatever the client has not been sent. */
static inline bool channel_takes_deliveries(const struct channel *channel) {
    return channel->state == CHANNEL_OPEN && channel->connection->state == CONNECTION_OPEN;
}

/* methods.c */
void methods_dispatch(struct channel *channel, const struct amqp_method *method);
void methods_answer(struct channel *channel, const struct effect_done *done);
uint32_t method_of_action(uint32_t action);

/* content.c. False if more input must come first; `rest` moves past the frames that it took. */
bool content_on_publish(struct channel *channel, struct bytes payload, struct bytes *rest);
void content_on_frame(struct channel *channel, const struct amqp_frame *frame);
void content_discard(struct channel *channel);

/* publish.c */
void publish_message(struct channel *channel, struct message *message);

/* pacing.c */
void pacing_on_publish(struct channel *channel, const struct message *message);
void pacing_on_delivery(struct channel *channel, enum effect_kind kind,
                        const struct effect_delivery *delivery);
/* The client is done with the deliveries up to that tag: it settled them, or asked for another. */
void pacing_on_demand(struct channel *channel, uint64_t last_tag);

/* settle.c */
void settle_on_ack(struct channel *channel, struct bytes payload);
void settle_on_refusal(struct channel *channel, const struct amqp_method *method);
void settle_flush(struct connection *connection);

/* output.c */
void output_on_drained(void *context);
bool output_has_room(struct connection *connection);
bool output_is_piled_up(const struct connection *connection);
void output_method(struct connection *connection,
                   const struct amqp_method *method); /* Channel 0. */
void output_heartbeat(struct connection *connection);
void output_reply(struct channel *channel, const struct amqp_method *method);
void output_confirm(struct channel *channel); /* The one that is waiting, if any. */
void output_message(struct channel *channel, const struct effect *effect);
void output_note_recover(struct channel *channel);
void output_pump(struct connection *connection);
void output_discard(struct connection *connection);

/* encoding.c. False if the blob holds no message. */
bool encode_message(struct buffer *to, const struct channel *channel, enum effect_kind kind,
                    const struct effect_delivery *delivery, struct bytes blob);
