#include "ledger.h"

/* Treats a buffer as an endless array of words, all zero at first. */
static uint64_t *word_at(struct buffer *words, uint64_t index) {
    size_t size = (index + 1) * sizeof(uint64_t);
    if (size > words->size) {
        size_t more = size - words->size;
        memset(buffer_extend(words, more), 0, more);
    }
    return (uint64_t *)(void *)words->data + index;
}

static bool has_bit(struct buffer *bits, uint64_t index) {
    return *word_at(bits, index / 64) >> (index % 64) & 1;
}

static void set_bit(struct buffer *bits, uint64_t index) {
    *word_at(bits, index / 64) |= (uint64_t)1 << (index % 64);
}

static struct ledger_account *account_of(struct ledger *ledger, uint32_t publisher) {
    while (ledger->account_count <= publisher) {
        ledger->accounts = memory_grow(ledger->accounts, &ledger->account_capacity,
                                       ledger->account_count + 1, sizeof *ledger->accounts);
        ledger->accounts[ledger->account_count++] = (struct ledger_account){0};
    }
    return &ledger->accounts[publisher];
}

void ledger_deinit(struct ledger *ledger) {
    for (size_t i = 0; i < ledger->account_count; i++) {
        buffer_deinit(&ledger->accounts[i].confirmed);
        buffer_deinit(&ledger->accounts[i].received);
        buffer_deinit(&ledger->accounts[i].next_sequences);
    }
    free(ledger->accounts);
}

void ledger_confirm(struct ledger *ledger, uint32_t publisher, uint64_t sequence) {
    struct ledger_account *account = account_of(ledger, publisher);
    set_bit(&account->confirmed, sequence);
    /* A delivery may well overtake its confirm. */
    for (uint64_t copy = 0; copy < ledger->copies; copy++)
        ledger->owed += !has_bit(&account->received, sequence * ledger->copies + copy);
}

bool ledger_receive(struct ledger *ledger, struct stamp stamp, uint64_t copy) {
    struct ledger_account *account = account_of(ledger, stamp.publisher);
    uint64_t index = stamp.sequence * ledger->copies + copy;
    if (has_bit(&account->received, index)) {
        ledger->doubled++;
        return false;
    }
    set_bit(&account->received, index);
    ledger->owed -= has_bit(&account->confirmed, stamp.sequence);
    return true;
}

void ledger_check_order(struct ledger *ledger, struct stamp stamp, size_t subscription) {
    uint64_t *next = word_at(&account_of(ledger, stamp.publisher)->next_sequences, subscription);
    if (stamp.sequence < *next)
        ledger->out_of_order++;
    else
        *next = stamp.sequence + 1;
}
