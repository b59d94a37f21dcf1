/* Records into broker_load: the input itself, and the input as changes to a sound image. */
#include "broker_round_trip.h"

static void try_records(struct bytes records) {
    struct broker *broker = load_records(records);
    if (broker != NULL) assert_survives_a_snapshot(broker);
    broker_destroy(broker);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct bytes input = {data, size};
    struct buffer records = {0};
    add_record(&records, input);
    try_records(buffer_bytes(&records));
    buffer_deinit(&records);

    /* The sound image is cut at some point, and the input is its new ending. */
    struct broker *fresh = broker_create();
    struct reader reader = reader_of(input);
    records = records_of(fresh);
    records.size -= reader_uint(&reader, 2) % (records.size - 4);
    buffer_add(&records, reader_bytes(&reader, reader.bytes_left));
    uint_store(records.data, records.size - 4, 4);
    try_records(buffer_bytes(&records));
    buffer_deinit(&records);
    broker_destroy(fresh);
    return 0;
}
