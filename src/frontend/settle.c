/* Acks, nacks and rejects. Those of consecutive tags in one read share a command. */
#include "parts.h"

/* A plain ack can wait for company, unless the consumer is running out of credit. */
static enum urgency urgency_of(const struct channel *channel, const Pb__Settle *settle) {
    uint64_t first = settle->multiple ? channel->settled_tag + 1 : settle->first;
    return settle->outcome != PB__OUTCOME__ACK || first <= channel->low_credit_tag ? PROPOSE_NOW
                                                                                   : PROPOSE_SOON;
}

void settle_flush(struct connection *connection) {
    struct channel *channel = connection->run.channel;
    if (channel == NULL) return;
    connection->run.channel = NULL;
    Pb__Settle *settle = &connection->run.settle;
    pacing_on_demand(channel, settle->last);
    channel_propose(channel, COMMAND_OF(SETTLE, settle, settle), urgency_of(channel, settle));
    if (settle->multiple) channel->settled_tag = settle->last;
}

static bool continues(const struct settle_run *run, const struct channel *channel,
                      const Pb__Settle *next) {
    return run->channel == channel && !run->settle.multiple && !next->multiple &&
           next->first == run->settle.last + 1 && next->outcome == run->settle.outcome &&
           next->by_nack == run->settle.by_nack;
}

static void settle(struct channel *channel, struct amqp_ack ack, Pb__Outcome outcome,
                   bool by_nack) {
    Pb__Settle next = PB__SETTLE__INIT;
    next.outcome = outcome;
    next.by_nack = by_nack;
    next.multiple = ack.multiple;
    next.all = ack.multiple && ack.delivery_tag == 0;
    next.first = next.last = next.all ? channel->sent_tag : ack.delivery_tag;
    /* The broker also counts deliveries that are still in our backlog as outstanding. */
    if (next.last > channel->sent_tag || (next.last == 0 && !next.all)) {
        channel_fail(channel, AMQP_PRECONDITION_FAILED, "unknown delivery tag %llu",
                     (unsigned long long)next.last);
        return;
    }
    struct settle_run *run = &channel->connection->run;
    if (continues(run, channel, &next)) {
        run->settle.last = next.last;
        return;
    }
    settle_flush(channel->connection);
    *run = (struct settle_run){channel, next};
}

void settle_on_ack(struct channel *channel, struct bytes payload) {
    struct amqp_ack ack;
    if (amqp_decode_ack(payload, &ack))
        settle(channel, ack, PB__OUTCOME__ACK, false);
    else
        input_refuse_malformed(channel->connection);
}

void settle_on_refusal(struct channel *channel, const struct amqp_method *method) {
    settle(channel, (struct amqp_ack){method->delivery_tag, method->multiple},
           method->requeue ? PB__OUTCOME__REQUEUE : PB__OUTCOME__REJECT,
           method->id == AMQP_BASIC_NACK);
}
