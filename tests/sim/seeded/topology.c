/* The exchanges and queues of a run, and the way to each queue. */
#include "run.h"

#include <stdio.h>

static const struct {
    const char *name, *exchange, *routing_key;
} queues[QUEUES] = {
    [QUEUE_PLAIN] = {"plain", "", "plain"},       [QUEUE_LEFT] = {"left", "amq.fanout", ""},
    [QUEUE_RIGHT] = {"right", "amq.fanout", ""},  [QUEUE_RANKED] = {"ranked", "", "ranked"},
    [QUEUE_EXPIRED] = {"expired", "", "waiting"}, [QUEUE_DELAYED] = {"delayed", "later", ""},
    [QUEUE_HELD] = {"held", "", "held"},          [QUEUE_DEAD] = {"dead"},
};

const char *queue_name(enum queue queue) {
    return queues[queue].name;
}

static void put_text(struct buffer *table, const char *name, const char *text) {
    amqp_put_name(table, bytes_of_text(name));
    amqp_put_string(table, bytes_of_text(text));
}

static void put_number(struct buffer *table, const char *name, int64_t number) {
    amqp_put_name(table, bytes_of_text(name));
    amqp_put_integer(table, number);
}

static void declare_queue(struct client *client, const char *name, const char *dead_letter_queue) {
    struct buffer arguments = {0};
    if (dead_letter_queue != NULL) {
        put_text(&arguments, "x-dead-letter-exchange", "");
        put_text(&arguments, "x-dead-letter-routing-key", dead_letter_queue);
    }
    if (strcmp(name, queue_name(QUEUE_RANKED)) == 0)
        put_number(&arguments, "x-max-priority", PRIORITIES - 1);
    client_send(client,
                (struct amqp_method){AMQP_QUEUE_DECLARE, .queue = bytes_of_text(name),
                                     .durable = true, .arguments = buffer_bytes(&arguments)});
    buffer_deinit(&arguments);
}

static void declare_all(struct client *client) {
    struct buffer arguments = {0};
    put_text(&arguments, "x-delayed-type", "fanout");
    client_send(client, (struct amqp_method){AMQP_EXCHANGE_DECLARE, .exchange = BYTES("later"),
                                             .type = BYTES("x-delayed-message"), .durable = true,
                                             .arguments = buffer_bytes(&arguments)});
    buffer_deinit(&arguments);
    declare_queue(client, "waiting", queue_name(QUEUE_EXPIRED));
    for (enum queue queue = 0; queue < QUEUES; queue++) {
        declare_queue(client, queue_name(queue),
                      queue == QUEUE_PLAIN ? queue_name(QUEUE_DEAD) : NULL);
        if (queues[queue].exchange == NULL || queues[queue].exchange[0] == '\0') continue;
        client_send(client,
                    (struct amqp_method){AMQP_QUEUE_BIND, .queue = bytes_of_text(queue_name(queue)),
                                         .exchange = bytes_of_text(queues[queue].exchange)});
    }
    client_send(client, (struct amqp_method){AMQP_BASIC_GET, .queue = BYTES("held")});
}

static void on_method(void *is_declared, const struct amqp_method *method) {
    if (method->id == AMQP_BASIC_GET_EMPTY) *(bool *)is_declared = true;
}

void topology_declare(struct run *run) {
    bool is_declared = false;
    struct client *client =
        client_create(run->sim, 1, (struct client_handlers){on_method}, &is_declared);
    declare_all(client);
    if (!SIM_UNTIL(run->sim, 10000, is_declared))
        run_fail(run, "a new cluster does not declare queues: %s", client->reply_text);
    client_destroy(client);
}

void topology_publish(struct run *run, struct client *client, uint32_t id) {
    struct message_plan plan = ledger_plan(run->ledger, id);
    struct amqp_properties properties = {.present = AMQP_MESSAGE_ID | AMQP_PRIORITY,
                                         .message_id = ledger_label(run->ledger, id),
                                         .priority = plan.priority};
    struct buffer extra = {0};
    if (plan.queue == QUEUE_EXPIRED) {
        buffer_printf(&extra, "%u", plan.delay_ms);
        properties.present |= AMQP_EXPIRATION;
        properties.expiration = buffer_bytes(&extra);
    } else if (plan.queue == QUEUE_DELAYED) {
        put_number(&extra, "x-delay", plan.delay_ms);
        properties.present |= AMQP_HEADERS;
        properties.headers = buffer_bytes(&extra);
    }
    client_publish(client, queues[plan.queue].exchange, queues[plan.queue].routing_key, &properties,
                   ledger_body(run->ledger, id));
    buffer_deinit(&extra);
}
