/* Builds one command entry (entry.h) in the memory that the log will keep. Starts zeroed. */
#pragma once

#include "commands.pb-c.h"
#include "warren/entry.h"
#include "warren/store.h"

struct batch {
    struct log_entry *entry; /* NULL while it is empty. */
    struct buffer commands;
    uint32_t arrears;
    size_t expected_bytes; /* The size of the one before, so that it rarely has to move. */
};

/* A command with one action, as in COMMAND(STAGE, stage, &stage). */
#define COMMAND(ACTION, field, part)                                                               \
    ((Pb__Command){PROTOBUF_C_MESSAGE_INIT(&pb__command__descriptor),                              \
                   .action_case = PB__COMMAND__ACTION_##ACTION, .field = (part)})

void batch_deinit(struct batch *batch);
/* The entry so far, for blobs to be added to. Its size is the position of the next one. */
struct buffer *batch_blobs(struct batch *batch);
void batch_add(struct batch *batch, const Pb__Command *command);
size_t batch_size(const struct batch *batch);
/* The entry lacks only its stamp, and the caller has its one reference. The batch is empty again.
 */
struct log_entry *batch_seal(struct batch *batch, uint64_t lease, uint64_t number);

/* An entry outside any lease with just this command or, given NULL, with none. */
struct log_entry *batch_of_one(const Pb__Command *command);
