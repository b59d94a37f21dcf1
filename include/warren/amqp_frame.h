/* AMQP frames, for either side of a connection.
 *
 *     u8 type | u16 channel | u32 size | payload | 0xCE
 */
#pragma once

#include "warren/buffer.h"

#define AMQP_PROTOCOL_HEADER "AMQP\x00\x00\x09\x01"
#define AMQP_FRAME_HEAD_BYTES 7
#define AMQP_FRAME_OVERHEAD_BYTES 8
#define AMQP_FRAME_END 0xCE
#define AMQP_FRAME_MAX_LEAST 4096 /* No tuning goes below it. */
#define AMQP_CLASS_BASIC 60

enum amqp_frame_type {
    AMQP_FRAME_METHOD = 1,
    AMQP_FRAME_HEADER = 2,
    AMQP_FRAME_BODY = 3,
    AMQP_FRAME_HEARTBEAT = 8,
};

struct amqp_frame {
    uint8_t type;
    uint16_t channel;
    struct bytes payload;
};

enum amqp_frame_status {
    AMQP_FRAME_WHOLE,
    AMQP_FRAME_PARTIAL,
    AMQP_FRAME_TOO_LARGE, /* Known from its head alone; `payload.size` is what that claims. */
    AMQP_FRAME_BAD_END,
};

/* Takes the next frame off the front of `input`, which moves only if the frame is whole. */
static inline enum amqp_frame_status amqp_frame_read(struct bytes *input, size_t frame_max,
                                                     struct amqp_frame *frame) {
    if (input->size < AMQP_FRAME_HEAD_BYTES) return AMQP_FRAME_PARTIAL;
    frame->type = input->data[0];
    frame->channel = (uint16_t)uint_load(input->data + 1, 2);
    frame->payload.data = input->data + AMQP_FRAME_HEAD_BYTES;
    frame->payload.size = uint_load(input->data + 3, 4);
    size_t size = frame->payload.size + AMQP_FRAME_OVERHEAD_BYTES;
    if (size > frame_max) return AMQP_FRAME_TOO_LARGE;
    if (size > input->size) return AMQP_FRAME_PARTIAL;
    if (input->data[size - 1] != AMQP_FRAME_END) return AMQP_FRAME_BAD_END;
    *input = (struct bytes){input->data + size, input->size - size};
    return AMQP_FRAME_WHOLE;
}

/* Adds a frame and returns its payload, for the caller to fill before the buffer next grows. */
static inline uint8_t *amqp_frame_add(struct buffer *to, enum amqp_frame_type type,
                                      uint16_t channel, size_t payload_size) {
    uint8_t *head = buffer_extend(to, payload_size + AMQP_FRAME_OVERHEAD_BYTES);
    head[AMQP_FRAME_HEAD_BYTES + payload_size] = AMQP_FRAME_END;
    return uint_store(uint_store(uint_store(head, type, 1), channel, 2), payload_size, 4);
}

static inline void amqp_write_heartbeat(struct buffer *to) {
    amqp_frame_add(to, AMQP_FRAME_HEARTBEAT, 0, 0);
}

/* ---- Content: a header frame, then body frames until the body is whole ---- */

struct amqp_content_header {
    uint16_t class_id;
    uint64_t body_size;
    struct bytes properties; /* See amqp_properties.h. */
};

static inline bool amqp_content_header_decode(struct bytes payload,
                                              struct amqp_content_header *header) {
    struct reader reader = reader_of(payload);
    header->class_id = (uint16_t)reader_uint(&reader, 2);
    reader_uint(&reader, 2);
    header->body_size = reader_uint(&reader, 8);
    header->properties = reader_bytes(&reader, reader.bytes_left);
    return !reader.failed;
}

static inline void amqp_write_content_header(struct buffer *to, uint16_t channel,
                                             uint64_t body_size, struct bytes properties) {
    uint8_t *payload = amqp_frame_add(to, AMQP_FRAME_HEADER, channel, 12 + properties.size);
    payload = uint_store(payload, AMQP_CLASS_BASIC << 16, 4);
    bytes_store(uint_store(payload, body_size, 8), properties);
}

/* Writes a body, or the next part of one, in as few frames as `frame_max` allows. */
static inline void amqp_write_body(struct buffer *to, uint16_t channel, struct bytes body,
                                   size_t frame_max) {
    while (body.size > 0) {
        struct bytes part = {body.data, min_u64(body.size, frame_max - AMQP_FRAME_OVERHEAD_BYTES)};
        bytes_store(amqp_frame_add(to, AMQP_FRAME_BODY, channel, part.size), part);
        body = (struct bytes){body.data + part.size, body.size - part.size};
    }
}
