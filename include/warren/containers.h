/* uthash's tables and lists, set up the one way we use them. A table iterates in insertion order,
 * so it is safe in the state machine. */
#pragma once

#include "warren/bytes.h"

#define HASH_FUNCTION(key, length, hash)                                                           \
    ((hash) = (unsigned)bytes_hash((struct bytes){(const uint8_t *)(key), (length)}))
#define uthash_malloc(size) memory_resize(NULL, size)

#include <uthash.h>
#include <utlist.h>

/* Each step along a chain is a cache miss, so a table grows sooner than at uthash's ten. */
#undef HASH_BKT_CAPACITY_THRESH
#define HASH_BKT_CAPACITY_THRESH 4U
