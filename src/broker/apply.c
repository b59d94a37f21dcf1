/* From an entry to its commands, and from each command to its handler. */
#include "clients/clients.h"
#include "manage/manage.h"

#define GARBAGE_CHUNKS_PER_ENTRY 2048

static const struct {
    channel_command *apply;
    bool is_unanswered; /* Its success needs no DONE, or the handler sends that itself. */
} channel_commands[] = {
    [PB__COMMAND__ACTION_PUBLISH] = {apply_publish, true},
    [PB__COMMAND__ACTION_SETTLE] = {apply_settle, true},
    [PB__COMMAND__ACTION_WRITTEN] = {apply_written, true},
    [PB__COMMAND__ACTION_STAGE] = {apply_stage, true},
    [PB__COMMAND__ACTION_GET] = {apply_get, true},
    [PB__COMMAND__ACTION_TX_COMMIT] = {apply_tx_commit, true},
    [PB__COMMAND__ACTION_QUEUE_DELETE] = {apply_queue_delete, true},
    [PB__COMMAND__ACTION_EXCHANGE_DECLARE] = {apply_exchange_declare},
    [PB__COMMAND__ACTION_EXCHANGE_DELETE] = {apply_exchange_delete},
    [PB__COMMAND__ACTION_EXCHANGE_BIND] = {apply_binding},
    [PB__COMMAND__ACTION_EXCHANGE_UNBIND] = {apply_binding},
    [PB__COMMAND__ACTION_QUEUE_DECLARE] = {apply_queue_declare},
    [PB__COMMAND__ACTION_QUEUE_PURGE] = {apply_queue_purge},
    [PB__COMMAND__ACTION_QUEUE_BIND] = {apply_binding},
    [PB__COMMAND__ACTION_QUEUE_UNBIND] = {apply_binding},
    [PB__COMMAND__ACTION_QOS] = {apply_qos},
    [PB__COMMAND__ACTION_CONSUME] = {apply_consume},
    [PB__COMMAND__ACTION_CANCEL] = {apply_cancel},
    [PB__COMMAND__ACTION_RECOVER] = {apply_recover},
    [PB__COMMAND__ACTION_CONFIRM_SELECT] = {apply_confirm_select},
    [PB__COMMAND__ACTION_TX_SELECT] = {apply_tx_select},
    [PB__COMMAND__ACTION_TX_ROLLBACK] = {apply_tx_rollback},
};

static void answer(struct broker *broker, const struct lease *lease, const Pb__Command *command,
                   bool succeeded) {
    if (succeeded)
        turn_emit_done(broker, lease, command);
    else
        turn_emit_refusal(broker, lease, command->subject, command->action_case);
}

static void *speaker_as(struct speaker *speaker, enum speaker_kind kind) {
    return speaker != NULL && speaker->kind == kind ? speaker : NULL;
}

static void on_channel_command(struct broker *broker, struct channel *channel,
                               const Pb__Command *command) {
    size_t action = command->action_case;
    if (channel == NULL || action >= COUNT_OF(channel_commands) || !channel_commands[action].apply)
        return;
    if (action != PB__COMMAND__ACTION_WRITTEN) transaction_finish_commit(broker, channel);
    bool succeeded = channel_commands[action].apply(broker, channel, command);
    if (!succeeded || !channel_commands[action].is_unanswered)
        answer(broker, channel->speaker.lease, command, succeeded);
    if (succeeded)
        channel_share_credit(broker, channel);
    else
        client_channel_end(broker, channel);
}

static void on_channel_open(struct broker *broker, struct lease *lease,
                            const Pb__Command *command) {
    const Pb__ChannelOpen *open = command->channel_open;
    struct connection *connection =
        speaker_as(speaker_find(lease, open->connection), SPEAKER_CONNECTION);
    if (connection == NULL) return;
    if (client_channel_open(broker, connection, command->subject, open->number))
        answer(broker, lease, command, true);
    else
        client_connection_expel(broker, connection);
}

static void on_channel_close(struct broker *broker, struct lease *lease, struct channel *channel,
                             const Pb__Command *command) {
    const Pb__ChannelClose *close = command->channel_close;
    if (channel != NULL) client_channel_end(broker, channel);
    answer(broker, lease, command,
           channel == NULL || close->reply == 0 ||
               refuse(broker, close->reply, "%.*s", BYTES_PRINTED(bytes_of_field(close->text))));
}

static void on_leased_command(struct broker *broker, struct lease *lease,
                              const Pb__Command *command) {
    struct speaker *speaker = speaker_find(lease, command->subject);
    switch (command->action_case) {
    case PB__COMMAND__ACTION_SYNC:
        if (speaker_as(speaker, SPEAKER_CHANNEL))
            transaction_finish_commit(broker, (struct channel *)speaker);
        answer(broker, lease, command, true);
        break;
    case PB__COMMAND__ACTION_CONNECTION_OPEN:
        if (speaker != NULL) break;
        answer(broker, lease, command,
               client_connection_open(broker, lease, command->subject, command->connection_open));
        break;
    case PB__COMMAND__ACTION_CONNECTION_CLOSE:
        if (speaker_as(speaker, SPEAKER_CONNECTION))
            client_connection_end(broker, (struct connection *)speaker);
        answer(broker, lease, command, true);
        break;
    case PB__COMMAND__ACTION_CHANNEL_OPEN:
        if (speaker == NULL) on_channel_open(broker, lease, command);
        break;
    case PB__COMMAND__ACTION_CHANNEL_CLOSE:
        on_channel_close(broker, lease, speaker_as(speaker, SPEAKER_CHANNEL), command);
        break;
    case PB__COMMAND__ACTION_MANAGE:
        if (speaker != NULL && speaker->kind != SPEAKER_REQUEST) break;
        manage_apply(broker, lease, command->subject, command->manage);
        answer(broker, lease, command, true);
        break;
    default: on_channel_command(broker, speaker_as(speaker, SPEAKER_CHANNEL), command);
    }
}

static void tidy_up(struct broker *broker) {
    delete_unbound_exchanges(broker);
    queues_run_awake(broker);
}

static void on_command(struct broker *broker, uint64_t lease_id, const Pb__Command *command) {
    broker->turn.done = (struct effect_done){0};
    if (command->action_case == PB__COMMAND__ACTION_OPEN_LEASE) {
        lease_on_open(broker, command->open_lease);
    } else if (command->action_case == PB__COMMAND__ACTION_END_LEASE) {
        struct lease *ended = lease_find_open(broker, command->end_lease->lease);
        if (ended != NULL) lease_end(broker, ended);
    } else if (command->action_case == PB__COMMAND__ACTION_REPLACE) {
        parked_replace(broker, command->replace);
    } else {
        struct lease *lease = lease_find_open(broker, lease_id);
        if (lease != NULL) on_leased_command(broker, lease, command);
    }
    tidy_up(broker);
}

static void on_batch(struct broker *broker, const Pb__Batch *batch) {
    if (batch->lease != 0) {
        struct lease *lease = lease_find_open(broker, batch->lease);
        if (lease == NULL || batch->number != lease->view.applied_batch + 1) return;
        lease->view.applied_batch++;
    }
    broker->turn.steps_left = STEPS_PER_ENTRY;
    for (size_t i = 0; i < batch->n_commands; i++)
        on_command(broker, batch->lease, batch->commands[i]);
}

/* A timer that runs out of steps sets itself for now, which puts it behind those that have waited
 * longer. So one queue's mass expiry cannot starve another's timer. */
static void run_timers(struct broker *broker) {
    for (broker->turn.steps_left = STEPS_PER_ENTRY; broker->turn.steps_left > 0;) {
        struct timer *timer = OWNER(tree_first(&broker->timers), struct timer, node);
        if (timer == NULL || timer->due_ms > broker->stamp.time_ms) return;
        timer_set(broker, timer, NEVER);
        timer->on_due(broker, timer);
        tidy_up(broker);
        broker->turn.steps_left -= STEPS_PER_TIMER;
    }
}

static void on_entry(struct broker *broker, struct bytes entry) {
    struct entry_stamp stamp;
    struct bytes packed;
    if (entry.size > ENTRY_BYTES_MAX || broker->turn.index > LOG_INDEX_MAX ||
        !entry_decode(entry, &stamp, &packed) || stamp.time_ms > LOG_TIME_MAX_MS)
        return;
    const Pb__Batch *batch = protobuf_unpack(&broker->turn.arena, &pb__batch__descriptor, packed);
    if (batch == NULL) return;
    stamp.time_ms = max_u64(stamp.time_ms, broker->stamp.time_ms);
    broker->stamp = stamp;
    broker->turn.blobs = (struct bytes){entry.data, entry.size - packed.size};
    broker->turn.applied.arrears = batch->arrears;
    on_batch(broker, batch);
    run_timers(broker);
    digest_add(broker, broker->turn.index ^ bytes_hash(packed));
    digest_add(broker, stamp.time_ms ^ broker->last_id);
    digest_add(broker, broker->live_bytes);
}

const struct applied *broker_apply(struct broker *broker, uint64_t index, struct bytes entry,
                                   uint64_t observed_lease) {
    struct turn *turn = &broker->turn;
    arena_reset(&turn->arena);
    turn->serial++;
    turn->index = index;
    turn->observed_lease = observed_lease;
    turn->applied = (struct applied){.warnings = turn->warnings};
    on_entry(broker, entry);
    chunk_list_release(&broker->garbage, GARBAGE_CHUNKS_PER_ENTRY);
    turn->applied.effects = turn->effects;
    return &turn->applied;
}

uint64_t broker_next_due_ms(const struct broker *broker) {
    if (broker->garbage.count > 0) return broker->stamp.time_ms;
    const struct tree_node *first = tree_first(&broker->timers);
    return first != NULL ? first->number : NEVER;
}
