/* Saves an answer of any size in a file that appears under its name only once it is whole and on
 * disk. The path "-" is standard output. */
#pragma once

#include "remote/api.h"

/* `template` is the API's path. Returns {"file", "bytes"}, or JSON's null for standard output. NULL
 * on failure. */
json_t *download(struct invocation *invocation, struct api *api, const char *template,
                 const char *path);
