/* Gives a new cluster its definitions and its first administrator. Loop thread only. */
#pragma once

#include "warren/admin.h"

/* Reads and checks them now, blocking, and proposes them as soon as the node serves, ahead of any
 * client's commands. NULL if they could not be applied to a new cluster. */
struct first_start *first_start_create(struct cluster *cluster, const struct admin_options *options,
                                       struct problem *problem);
void first_start_destroy(struct first_start *first_start); /* Accepts NULL. */
