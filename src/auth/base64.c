#include "warren/base64.h"

#include <limits.h>
#include <openssl/evp.h>

void base64_encode(struct buffer *to, struct bytes bytes) {
    ASSERT(bytes.size < INT_MAX / 2);
    buffer_reserve(to, (bytes.size + 2) / 3 * 4 + 1);
    to->size += (size_t)EVP_EncodeBlock(to->data + to->size, bytes.data, (int)bytes.size);
}

bool base64_decode(struct buffer *to, struct bytes text) {
    if (text.size == 0) return true;
    /* OpenSSL takes a dash for the end of a PEM block, and would drop the rest in silence. */
    if (text.size >= INT_MAX || memchr(text.data, '-', text.size) != NULL) return false;
    EVP_ENCODE_CTX *decoder = EVP_ENCODE_CTX_new();
    ASSERT(decoder != NULL);
    EVP_DecodeInit(decoder);
    buffer_reserve(to, text.size + 3);
    uint8_t *end = to->data + to->size;
    int size = 0, last_size = 0;
    bool is_valid = EVP_DecodeUpdate(decoder, end, &size, text.data, (int)text.size) >= 0 &&
                    EVP_DecodeFinal(decoder, end + size, &last_size) == 1;
    if (is_valid) to->size += (size_t)size + (size_t)last_size;
    EVP_ENCODE_CTX_free(decoder);
    return is_valid;
}
