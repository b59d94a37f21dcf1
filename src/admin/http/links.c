#include "http/links.h"

#include "warren/containers.h"

#include <pthread.h>
#include <sys/socket.h>

struct links {
    size_t comfortable_count;
    pthread_mutex_t lock; /* Over what follows, and the state of each link. */
    size_t count;         /* Without those that are closing. */
    struct link *idle;    /* The longest idle first. */
};

struct links *links_create(size_t comfortable_count) {
    struct links *links = NEW(struct links);
    links->comfortable_count = comfortable_count;
    pthread_mutex_init(&links->lock, NULL);
    return links;
}

void links_destroy(struct links *links) {
    pthread_mutex_destroy(&links->lock);
    free(links);
}

static void retire(struct links *links, struct link *link) {
    if (link->state == LINK_IDLE) DL_DELETE(links->idle, link);
    links->count -= link->state != LINK_CLOSING;
    link->state = LINK_CLOSING;
}

/* The link's own thread sees the end of its stream, and closes the descriptor. */
static void close_idlest(struct links *links) {
    if (links->idle == NULL) return;
    shutdown(links->idle->descriptor, SHUT_RDWR);
    retire(links, links->idle);
}

void links_close_idlest(struct links *links) {
    pthread_mutex_lock(&links->lock);
    close_idlest(links);
    pthread_mutex_unlock(&links->lock);
}

struct link *links_add(struct links *links, int descriptor) {
    struct link *link = NEW(struct link);
    *link = (struct link){.descriptor = descriptor, .state = LINK_IDLE};
    pthread_mutex_lock(&links->lock);
    if (++links->count > links->comfortable_count) close_idlest(links);
    DL_APPEND(links->idle, link);
    pthread_mutex_unlock(&links->lock);
    return link;
}

void links_remove(struct links *links, struct link *link) {
    pthread_mutex_lock(&links->lock);
    retire(links, link);
    pthread_mutex_unlock(&links->lock);
    free(link);
}

void links_set_busy(struct links *links, struct link *link, bool is_busy) {
    pthread_mutex_lock(&links->lock);
    if (link->state == (is_busy ? LINK_IDLE : LINK_BUSY)) {
        link->state = is_busy ? LINK_BUSY : LINK_IDLE;
        if (is_busy)
            DL_DELETE(links->idle, link);
        else
            DL_APPEND(links->idle, link);
    }
    pthread_mutex_unlock(&links->lock);
}
