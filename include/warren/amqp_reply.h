/* AMQP's reply codes. */
#pragma once

#include <stdbool.h>

enum amqp_reply {
    AMQP_OK = 200,
    AMQP_CONTENT_TOO_LARGE = 311,
    AMQP_NO_ROUTE = 312,
    AMQP_CONNECTION_FORCED = 320,
    AMQP_ACCESS_REFUSED = 403,
    AMQP_NOT_FOUND = 404,
    AMQP_RESOURCE_LOCKED = 405,
    AMQP_PRECONDITION_FAILED = 406,
    AMQP_FRAME_ERROR = 501,
    AMQP_SYNTAX_ERROR = 502,
    AMQP_COMMAND_INVALID = 503,
    AMQP_CHANNEL_ERROR = 504,
    AMQP_UNEXPECTED_FRAME = 505,
    AMQP_RESOURCE_ERROR = 506,
    AMQP_NOT_ALLOWED = 530,
    AMQP_NOT_IMPLEMENTED = 540,
    AMQP_INTERNAL_ERROR = 541,
};

const char *amqp_reply_name(enum amqp_reply reply); /* "NOT_FOUND", as reply texts start. */

static inline bool amqp_reply_ends_connection(enum amqp_reply reply) {
    return reply == AMQP_CONNECTION_FORCED || reply >= AMQP_FRAME_ERROR;
}
