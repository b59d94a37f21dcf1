/* Definitions in RabbitMQ's JSON, read into the changes of a Manage command and written back. The
 * API's resources and a definitions file share these. Any thread. */
#pragma once

#include "commands.pb-c.h"
#include "http/json.h"
#include "warren/effect.h"
#include "warren/protobuf.h"

#define MISSPELT_ARGUMENT "the argument \"%.*s\" has no effect; did you mean \"%s\"?"

struct plain_password {
    Pb__User *user;
    struct bytes text;
    struct plain_password *next;
};

struct changes {
    bool is_import, skips_unsupported;
    Pb__Change **items;
    size_t count, capacity;
    struct plain_password *passwords;   /* Not hashed yet. */
    json_t *problems, *notes, *skipped; /* Arrays of sentences. */
    json_t *left_out;                   /* Its keys name the queues and exchanges not taken. */
    struct arena arena;
};

struct changes *changes_create(void);
void changes_destroy(struct changes *changes); /* Accepts NULL. */

/* Adds what the object defines, or says in `problems` what is wrong with it. May alter the object.
 */
void changes_put(struct changes *changes, Pb__Change__WhatCase kind, json_t *object);
/* Adds the removal of the definition that has the object's names. */
void changes_remove(struct changes *changes, Pb__Change__WhatCase kind, json_t *object);
/* Adds an empty change of any kind, for the caller to fill in. */
Pb__Change *changes_add(struct changes *changes, Pb__Change__WhatCase kind);
/* Gives a user every permission in a vhost. */
Pb__Change *changes_grant_all(struct changes *changes, struct bytes user, struct bytes vhost);

/* Adds a whole definitions file. With a vhost, everything in it goes there. */
void changes_import(struct changes *changes, struct bytes text, const struct bytes *vhost_name);

/* Slow. Takes the first of `passwords` off. A user that holds a slow hash of it keeps that. */
void changes_hash_next_password(struct changes *changes);

/* Fills a command with the changes from `*position` on that fit, and moves past them. */
void changes_next_part(const struct changes *changes, size_t *position, Pb__Manage *part);

/* Adds a sentence to one of the lists, about a change if one is given. */
PRINTF_LIKE(3) void changes_say(json_t *list, const Pb__Change *about, const char *format, ...);

/* Sorts what the broker said of each change into problems and notes. */
void changes_take_results(struct changes *changes, const struct change_result *results,
                          size_t count);
void changes_log(const struct changes *changes); /* Problems, notes and what was skipped. */

const char *change_kind_name(Pb__Change__WhatCase kind); /* "queue" */
/* The keys whose values name a definition of this kind, vhost first, and then NULL. */
const char *change_name_key(Pb__Change__WhatCase kind, size_t position);
json_t *change_to_json(const Pb__Change *change);
json_t *change_names_to_json(const Pb__Change *change); /* Its kind, vhost and name. */

json_t *user_warnings(const Pb__User *user); /* Sentences about tags that look mistyped. */

extern const char *const exchange_types[]; /* Ends with NULL. */
