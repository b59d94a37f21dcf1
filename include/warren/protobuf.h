/* protobuf-c with our buffers, arenas and bytes. */
#pragma once

#include "warren/buffer.h"

#include <protobuf-c/protobuf-c.h>

static inline struct bytes bytes_of_field(ProtobufCBinaryData field) {
    return (struct bytes){field.data, field.len};
}

static inline ProtobufCBinaryData field_of_bytes(struct bytes bytes) {
    return (ProtobufCBinaryData){.len = bytes.size, .data = (uint8_t *)bytes.data};
}

void protobuf_pack(struct buffer *to, const ProtobufCMessage *message);

/* NULL if the bytes are malformed. The message lives in the arena. */
void *protobuf_unpack(struct arena *arena, const ProtobufCMessageDescriptor *type,
                      struct bytes bytes);
