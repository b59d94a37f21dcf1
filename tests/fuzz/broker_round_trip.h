/* What the two fuzzers of the state machine share. */
#pragma once

#include "warren/broker.h"

static inline void add_record(void *image, struct bytes record) {
    buffer_add_sized(image, record, 4);
}

static inline bool next_record(void *context, struct bytes *record) {
    struct reader *reader = context;
    *record = reader_sized(reader, 4);
    return !reader->failed;
}

static inline struct buffer records_of(struct broker *broker) {
    struct buffer records = {0};
    struct broker_image *image = broker_image_create(broker);
    broker_image_write(image, add_record, &records);
    broker_image_destroy(image);
    return records;
}

static inline struct broker *load_records(struct bytes records) {
    struct problem problem;
    struct reader reader = reader_of(records);
    return broker_load(next_record, &reader, &problem);
}

static inline void assert_survives_a_snapshot(struct broker *broker) {
    struct buffer records = records_of(broker);
    struct broker *loaded = load_records(buffer_bytes(&records));
    ASSERT(loaded != NULL);
    struct buffer again = records_of(loaded);
    ASSERT(bytes_equal(buffer_bytes(&records), buffer_bytes(&again)));
    buffer_deinit(&records);
    buffer_deinit(&again);
    broker_destroy(loaded);
}
