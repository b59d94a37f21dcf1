/* Lists of changes from the management API: checked whole, and then applied whole. */
#pragma once

#include "../clients/clients.h"

/* ---- request.c ---- */

/* Leaves the answer in the turn's `done`. */
void manage_apply(struct broker *broker, struct lease *lease, uint64_t subject,
                  const Pb__Manage *manage);
struct request *manage_request_create(struct lease *lease, uint64_t subject);
void manage_request_add(struct request *request, struct bytes part);
void manage_request_destroy(struct request *request);

/* ---- check.c ---- */

/* Says what each change would do after those before it, and puts its complete form in its place.
 * Returns whether none is refused. */
bool changes_check(struct broker *broker, Pb__Change **changes, size_t count,
                   struct change_result *results);
struct declaration declaration_in(const Pb__Change *change); /* Of a queue or an exchange. */
/* An end that does not exist is NULL. */
struct binding_request binding_request_in(const struct broker *broker, const Pb__Change *change);

/* ---- completion.c ---- */

/* `current` is the definition that it replaces, or NULL. The result lasts for the turn. */
Pb__Change *change_complete(struct broker *broker, Pb__Change *change, const Pb__Change *current);

/* ---- commit.c ---- */

void change_commit(struct broker *broker,
                   const Pb__Change *change); /* One that passed the check. */

/* ---- actions.c: changes that are done to connections and messages ---- */

bool change_is_action(const Pb__Change *change);
enum change_outcome action_check(struct broker *broker, const Pb__Change *change);
void action_commit(struct broker *broker, const Pb__Change *change);
