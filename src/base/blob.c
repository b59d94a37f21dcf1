#include "warren/blob.h"

void blob_seal(uint8_t *blob, size_t size) {
    uint64_t checksum = bytes_hash(blob_content((struct bytes){blob, size}));
    uint_store(uint_store(blob, size, 4), checksum, 4);
}

bool blob_is_intact(struct bytes blob) {
    return blob.size >= BLOB_HEAD_BYTES && uint_load(blob.data, 4) == blob.size &&
           uint_load(blob.data + 4, 4) == (uint32_t)bytes_hash(blob_content(blob));
}
