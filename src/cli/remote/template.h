/* Paths and sentences with holes, which an invocation and an answer fill:
 *
 *   {1}                      the first operand
 *   {count}                  a setting
 *   {.replayed}              a field of the answer
 *   {vhost:/}                with a value for when it is absent or empty
 *   {to-exchange?e:q}        one of two texts, as a switch is on or off
 */
#pragma once

#include "command.h"

#include <jansson.h>

/* The caller frees both. A path's values are percent-encoded. It is NULL, with the problem set, if
 * one is empty, as "queues/V//contents" could be taken for another resource. */
char *template_path(const char *template, struct invocation *invocation);
char *template_sentence(const char *template, const struct invocation *invocation,
                        const json_t *answer);

/* Whether a hole without a fallback is for a name that nobody gave. */
bool template_lacks_setting(const char *template, const struct invocation *invocation);
