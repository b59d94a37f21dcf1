/* What any part of apply may do: answer, refuse, warn, set a timer, and account for its work. */
#pragma once

#include "state.h"

/* A step is about the work of moving one message. An entry gets this many for its commands and as
 * many again for its timers. Publishes and acks earn more, so a backlog cannot outgrow them,
 * but only so many can be saved up: one ack may name millions. */
#define STEPS_PER_ENTRY 8192
#define STEPS_SAVED_MAX 32768
#define STEPS_PER_TIMER 4
#define BODY_BYTES_PER_STEP 4096

/* "queue 'q' in vhost '/'", as reply texts name things. */
#define NAMED "%s '%.*s' in vhost '%.*s'"
#define NAMED_IN(kind, name, vhost_name) kind, BYTES_PRINTED(name), BYTES_PRINTED(vhost_name)
#define NAMED_AS(destination)                                                                      \
    NAMED_IN(kind_word((destination)->is_exchange), (destination)->name, (destination)->vhost->name)

static inline const char *kind_word(bool is_exchange) {
    return is_exchange ? "exchange" : "queue";
}

/* Notes why a command fails. Always false, so that a handler can end with `return refuse(...)`. */
#define refuse(broker, reply, ...)                                                                 \
    ((broker)->turn.refusal = (reply), problem_set(&(broker)->turn.problem, __VA_ARGS__), false)

static inline void digest_add(struct broker *broker, uint64_t value) {
    broker->digest = ((broker->digest << 5 | broker->digest >> 59) ^ value) * 0x9e3779b97f4a7c15ULL;
}

static inline void turn_earn_steps(struct broker *broker, uint64_t count) {
    uint64_t left = broker->turn.steps_left > 0 ? (uint64_t)broker->turn.steps_left : 0;
    broker->turn.steps_left = (int64_t)min_u64(left + count, STEPS_SAVED_MAX);
}

static inline bool is_observed(const struct broker *broker, const struct lease *lease) {
    return lease->view.id == broker->turn.observed_lease;
}

/* For the caller to fill in, with bytes from the turn's arena. NULL if nobody is listening. */
struct effect *turn_emit(struct broker *broker, const struct lease *lease, uint64_t subject,
                         enum effect_kind kind);

static inline struct effect *turn_tell(struct broker *broker, const struct speaker *speaker,
                                       enum effect_kind kind) {
    if (!is_observed(broker, speaker->lease)) return NULL;
    return turn_emit(broker, speaker->lease, speaker->node.number, kind);
}

/* These two answer with the turn's `done`, and with the refusal that was last noted. */
void turn_emit_done(struct broker *broker, const struct lease *lease, const Pb__Command *command);
void turn_emit_refusal(struct broker *broker, const struct lease *lease, uint64_t subject,
                       uint32_t action);
struct bytes turn_copy(struct broker *broker, struct bytes bytes);
PRINTF_LIKE(2) void turn_warn(struct broker *broker, const char *format, ...);

void timer_init(struct timer *timer, uint64_t owner_id,
                void (*on_due)(struct broker *broker, struct timer *timer));
void timer_set(struct broker *broker, struct timer *timer, uint64_t due_ms);

static inline void timer_bring_forward(struct broker *broker, struct timer *timer,
                                       uint64_t due_ms) {
    if (due_ms < timer->due_ms) timer_set(broker, timer, due_ms);
}

/* Stamps are cut to whole milliseconds, so one more must pass for a wait never to end early. */
static inline uint64_t time_after(uint64_t start_ms, uint64_t wait_ms) {
    return wait_ms > LOG_TIME_MAX_MS ? NEVER : start_ms + wait_ms + (wait_ms > 0);
}
