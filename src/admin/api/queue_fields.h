/* A queue as JSON: all of it, or only the one field that a list is sorted by. On the loop. */
#pragma once

#include "api/listing.h"

json_t *render_queue(const struct listing *listing, const struct item *item);
void read_queue_sort_value(const struct listing *listing, const struct item *item,
                           struct sort_order *order, struct sort_value *value);
