#include "../manage/manage.h"
#include "clients.h"

#define NODES_MAX 4096

struct speaker *speaker_find(const struct lease *lease, uint64_t subject) {
    return OWNER(tree_find_id(&lease->speakers, subject), struct speaker, node);
}

void speaker_add(struct speaker *speaker, enum speaker_kind kind, struct lease *lease,
                 uint64_t subject) {
    *speaker = (struct speaker){kind, lease};
    tree_add(&lease->speakers, &speaker->node, subject, NO_NAME);
}

void speaker_remove(struct speaker *speaker) {
    tree_remove(&speaker->lease->speakers, &speaker->node);
}

struct lease *lease_find_open(const struct broker *broker, uint64_t id) {
    for (size_t i = 0; i < broker->lease_count; i++)
        if (broker->leases[i]->view.id == id && broker->leases[i]->view.is_open)
            return broker->leases[i];
    return NULL;
}

struct lease *lease_add(struct broker *broker, struct lease_view view) {
    struct lease *lease = NEW(struct lease);
    lease->view = view;
    broker->leases = memory_grow(broker->leases, &broker->lease_capacity, broker->lease_count + 1,
                                 sizeof(struct lease *));
    return broker->leases[broker->lease_count++] = lease;
}

void lease_end(struct broker *broker, struct lease *lease) {
    lease->view.is_open = false;
    while (lease->speakers.root != NULL) {
        struct speaker *speaker = OWNER(tree_first(&lease->speakers), struct speaker, node);
        switch (speaker->kind) {
        case SPEAKER_CONNECTION: client_connection_end(broker, (struct connection *)speaker); break;
        case SPEAKER_CHANNEL: client_channel_end(broker, (struct channel *)speaker); break;
        case SPEAKER_REQUEST: manage_request_destroy((struct request *)speaker); break;
        }
    }
}

void lease_on_open(struct broker *broker, const Pb__OpenLease *open) {
    struct lease_view view = {open->node_id, broker->turn.index, open->nonce, .is_open = true};
    if (lease_find_open(broker, view.id) != NULL) return;
    if (broker->first_nonce == 0) broker->first_nonce = open->nonce;
    for (size_t i = 0; i < broker->lease_count; i++) {
        struct lease *lease = broker->leases[i];
        if (lease->view.node_id != open->node_id) continue;
        if (lease->view.id != open->replaces) return;
        lease_end(broker, lease);
        lease->view = view;
        return;
    }
    if (open->replaces == 0 && broker->lease_count < NODES_MAX) lease_add(broker, view);
}

uint64_t broker_first_nonce(const struct broker *broker) {
    return broker->first_nonce;
}

size_t broker_lease_count(const struct broker *broker) {
    return broker->lease_count;
}

struct lease_view broker_lease_at(const struct broker *broker, size_t position) {
    return broker->leases[position]->view;
}
