#include "warren/protobuf.h"

void protobuf_pack(struct buffer *to, const ProtobufCMessage *message) {
    protobuf_c_message_pack(message,
                            buffer_extend(to, protobuf_c_message_get_packed_size(message)));
}

static void *on_alloc(void *arena, size_t size) {
    return arena_alloc(arena, size);
}

static void on_free(void *arena, void *memory) {
    (void)arena, (void)memory;
}

void *protobuf_unpack(struct arena *arena, const ProtobufCMessageDescriptor *type,
                      struct bytes bytes) {
    ProtobufCAllocator allocator = {.alloc = on_alloc, .free = on_free, .allocator_data = arena};
    return protobuf_c_message_unpack(type, &allocator, bytes.size, bytes.data);
}
