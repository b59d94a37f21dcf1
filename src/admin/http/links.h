/* The open connections of one listener. When they near its limit, the one that has been idle for
 * longest is closed, so that strangers who connect and dawdle cannot keep users out. Any thread. */
#pragma once

#include "http/certificates.h"

struct link {
    struct key_set *keys; /* Its owner's. */
    int descriptor;
    enum { LINK_IDLE, LINK_BUSY, LINK_CLOSING } state;
    struct link *prev, *next;
};

struct links *links_create(size_t comfortable_count);
void links_destroy(struct links *links); /* After every link was removed. */

struct link *links_add(struct links *links, int descriptor); /* It starts idle. */
void links_remove(struct links *links, struct link *link);   /* Before its descriptor closes. */
/* A busy link is never closed to make room. */
void links_set_busy(struct links *links, struct link *link, bool is_busy);
void links_close_idlest(struct links *links);
