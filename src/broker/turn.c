#include "turn.h"

#include <stdarg.h>
#include <stdio.h>

struct effect *turn_emit(struct broker *broker, const struct lease *lease, uint64_t subject,
                         enum effect_kind kind) {
    struct turn *turn = &broker->turn;
    if (!is_observed(broker, lease)) return NULL;
    if (turn->applied.effect_count == turn->effect_capacity)
        turn->effects = memory_grow(turn->effects, &turn->effect_capacity,
                                    turn->effect_capacity + 1, sizeof *turn->effects);
    struct effect *effect = &turn->effects[turn->applied.effect_count++];
    effect->kind = kind;
    effect->subject = subject;
    return effect;
}

void turn_emit_done(struct broker *broker, const struct lease *lease, const Pb__Command *command) {
    digest_add(broker, broker->turn.done.message_count);
    struct effect *effect = turn_emit(broker, lease, command->subject, EFFECT_DONE);
    if (effect == NULL) return;
    effect->done = broker->turn.done;
    effect->done.action = command->action_case;
    effect->done.no_wait = command->no_wait;
}

void turn_emit_refusal(struct broker *broker, const struct lease *lease, uint64_t subject,
                       uint32_t action) {
    digest_add(broker, subject ^ broker->turn.refusal);
    struct effect *effect = turn_emit(broker, lease, subject, EFFECT_REFUSED);
    if (effect == NULL) return;
    effect->refused = (struct effect_refused){
        .action = action,
        .reply = broker->turn.refusal,
        .text = turn_copy(broker, bytes_of_text(broker->turn.problem.text)),
    };
}

struct bytes turn_copy(struct broker *broker, struct bytes bytes) {
    return arena_copy(&broker->turn.arena, bytes);
}

void turn_warn(struct broker *broker, const char *format, ...) {
    struct turn *turn = &broker->turn;
    if (turn->applied.warning_count == COUNT_OF(turn->warnings)) return;
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    turn->warnings[turn->applied.warning_count++] = turn_copy(broker, bytes_of_text(text));
}

void timer_init(struct timer *timer, uint64_t owner_id,
                void (*on_due)(struct broker *broker, struct timer *timer)) {
    *timer = (struct timer){.due_ms = NEVER, .on_due = on_due};
    uint_store(timer->owner_id, owner_id, sizeof timer->owner_id);
}

void timer_set(struct broker *broker, struct timer *timer, uint64_t due_ms) {
    if (timer->due_ms != NEVER) tree_remove(&broker->timers, &timer->node);
    timer->due_ms = due_ms;
    if (due_ms == NEVER) return;
    tree_add(&broker->timers, &timer->node, due_ms,
             (struct bytes){timer->owner_id, sizeof timer->owner_id});
}
