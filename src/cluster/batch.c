#include "batch.h"
#include "warren/protobuf.h"

void batch_deinit(struct batch *batch) {
    log_entry_release(batch->entry);
    buffer_deinit(&batch->commands);
    *batch = (struct batch){0};
}

struct buffer *batch_blobs(struct batch *batch) {
    if (batch->entry == NULL) {
        batch->entry = log_entry_create();
        buffer_reserve(&batch->entry->content, batch->expected_bytes);
        memset(buffer_extend(&batch->entry->content, ENTRY_HEAD_BYTES), 0, ENTRY_HEAD_BYTES);
    }
    return &batch->entry->content;
}

/* Protobuf messages merge by concatenation, so each command is packed at once as a Batch of its
 * own, and nothing that it points to has to be kept. */
void batch_add(struct batch *batch, const Pb__Command *command) {
    Pb__Batch piece = PB__BATCH__INIT;
    piece.commands = (Pb__Command **)&command;
    piece.n_commands = 1;
    batch_blobs(batch);
    protobuf_pack(&batch->commands, &piece.base);
}

size_t batch_size(const struct batch *batch) {
    return batch->entry == NULL ? 0 : batch->entry->content.size + batch->commands.size;
}

struct log_entry *batch_seal(struct batch *batch, uint64_t lease, uint64_t number) {
    Pb__Batch head = PB__BATCH__INIT;
    head.lease = lease;
    head.number = number;
    head.arrears = batch->arrears;
    protobuf_pack(&batch->commands, &head.base);

    /* The log's cache counts sizes, so no spare capacity is left behind. */
    struct buffer *content = batch_blobs(batch);
    content->capacity = content->size + batch->commands.size;
    content->data = memory_resize(content->data, content->capacity);
    entry_set_batch_position(content->data, content->size);
    buffer_add(content, buffer_bytes(&batch->commands));

    struct log_entry *entry = batch->entry;
    batch->expected_bytes = content->size + content->size / 4;
    batch->commands.size = 0;
    batch->arrears = 0;
    batch->entry = NULL;
    return entry;
}

struct log_entry *batch_of_one(const Pb__Command *command) {
    struct batch batch = {0};
    if (command != NULL) batch_add(&batch, command);
    struct log_entry *entry = batch_seal(&batch, 0, 0);
    batch_deinit(&batch);
    return entry;
}
