/* A message's properties and body, between the store, the wire's form and JSON. For a request's
 * thread; what is false or NULL here has answered the request, unless it says otherwise. */
#pragma once

#include "api/call.h"

/* One answer stops taking messages once they reach this, headers and all. */
#define ANSWER_BYTES_MAX (64 * MIB)

struct content_format {
    uint64_t body_bytes_max; /* The rest is cut off. */
    bool is_base64;          /* Otherwise only what is not UTF-8. */
};

/* Exchange, routing key, properties and payload. NULL, without an answer, if it cannot be read. */
json_t *content_read(struct call *call, struct message_place place, struct content_format format);

/* Sets the message's properties and the flags that depend on them. */
bool content_set_properties(struct call *call, json_t *properties, struct message *message);
