/* Base64 with padding, over OpenSSL. Any thread. */
#pragma once

#include "warren/buffer.h"

void base64_encode(struct buffer *to, struct bytes bytes);
/* Skips white space. False if the text is not base64; `to` then holds nothing of use. */
bool base64_decode(struct buffer *to, struct bytes text);
