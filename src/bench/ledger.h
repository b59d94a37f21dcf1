/* Which messages the broker answers for, and which came back: about two bits for each. */
#pragma once

#include "body.h"
#include "warren/buffer.h"

struct ledger_account {
    struct buffer confirmed, received; /* Sets of bits, by sequence and by copy of a sequence. */
    struct buffer next_sequences;      /* The least that each subscription may see next. */
};

/* Starts zeroed, but for `copies`. */
struct ledger {
    uint64_t copies;                 /* How many queues each message reaches. */
    struct ledger_account *accounts; /* By publisher. */
    size_t account_count, account_capacity;
    uint64_t owed; /* Copies that are confirmed and not yet received. */
    uint64_t doubled, out_of_order;
};

void ledger_deinit(struct ledger *ledger);
void ledger_confirm(struct ledger *ledger, uint32_t publisher, uint64_t sequence);

/* False if that copy had been received before. */
bool ledger_receive(struct ledger *ledger, struct stamp stamp, uint64_t copy);

/* A subscription is one consumer on one queue. They are numbered from zero. */
void ledger_check_order(struct ledger *ledger, struct stamp stamp, size_t subscription);
