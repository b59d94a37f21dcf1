/* libraft says which entries a follower should get; this sends them, one to a message, as fast as
 * the link and the follower's disk take them, and reads old ones from disk.
 *
 * libraft offers the same entries again whenever a follower is slow. The link is reliable, so what
 * was sent on it is sent again only after a rejection. */
#include "parts.h"

#define UNSENT_BYTES_MAX (4 * MIB)
#define LOAD_BYTES (2 * MIB)
/* Guard 14. A follower holds in memory what it has not yet written: WINDOW_MARKS of these at most.
 */
#define WINDOW_STEP_BYTES (8 * MIB)

void replication_reset(struct peer *peer) {
    store_load_cancel(peer->outbox.load);
    peer->outbox = (struct outbox){0};
}

static bool is_current(const struct peer *peer) {
    const struct cluster *cluster = peer->cluster;
    return peer->link != NULL && !cluster->has_ended && cluster->raft->state == RAFT_LEADER &&
           peer->outbox.term == cluster->raft->current_term;
}

static bool may_send_entry(const struct peer *peer) {
    const struct outbox *outbox = &peer->outbox;
    return is_current(peer) && outbox->next <= outbox->last &&
           link_unsent_bytes(peer->link) < UNSENT_BYTES_MAX &&
           outbox->marks[outbox->mark_at] <= consensus_match_index(peer->cluster, peer->raft_id);
}

static void advance(struct outbox *outbox, const struct log_entry *entry) {
    outbox->bytes_since_mark += entry->content.size;
    if (outbox->bytes_since_mark >= WINDOW_STEP_BYTES) {
        outbox->marks[outbox->mark_at] = outbox->next;
        outbox->mark_at = (outbox->mark_at + 1) % WINDOW_MARKS;
        outbox->bytes_since_mark = 0;
    }
    outbox->previous_term = entry->term;
    outbox->next++;
}

/* Without an entry it is a heartbeat, which the follower answers without waiting for its disk. */
static void send_append(struct peer *peer, const struct log_entry *entry) {
    struct outbox *outbox = &peer->outbox;
    Pb__AppendEntry append = PB__APPEND_ENTRY__INIT;
    append.term = outbox->term;
    append.previous_index = outbox->next - 1;
    append.previous_term = outbox->previous_term;
    append.commit_index = raft_commit_index(peer->cluster->raft);
    if (entry != NULL) {
        append.entry_term = entry->term;
        append.entry_type = entry->type;
        advance(outbox, entry);
    }
    link_send(peer->link, PEER_MESSAGE(APPEND_ENTRY, append_entry, &append),
              entry != NULL ? buffer_bytes(&entry->content) : NO_TAIL);
    outbox->told_commit_index = min_u64(append.commit_index, outbox->next - 1);
}

static void on_loaded(void *context, struct log_entry *const *entries, size_t count) {
    struct peer *peer = context;
    peer->outbox.load = NULL;
    if (count == 0 || !is_current(peer)) {
        replication_reset(peer);
        return;
    }
    for (size_t i = 0; i < count && peer->outbox.next <= peer->outbox.last; i++)
        send_append(peer, entries[i]);
    replication_pump(peer);
}

void replication_pump(struct peer *peer) {
    struct outbox *outbox = &peer->outbox;
    struct store *store = peer->cluster->store;
    while (outbox->load == NULL && may_send_entry(peer)) {
        if (outbox->next < store_first_index(store)) {
            /* Compacted meanwhile. The next heartbeat is rejected, and a snapshot follows. */
            replication_reset(peer);
            return;
        }
        const struct log_entry *entry = store_entry(store, outbox->next);
        if (entry != NULL)
            send_append(peer, entry);
        else
            outbox->load = store_load(store, outbox->next, LOAD_BYTES, on_loaded, peer);
    }
}

void replication_offer(struct peer *peer, const struct raft_append_entries *request, bool is_tick) {
    struct outbox *outbox = &peer->outbox;
    uint64_t first = request->prev_log_index + 1,
             last = request->prev_log_index + request->n_entries;
    bool continues =
        outbox->term == request->term && first >= outbox->first && first <= outbox->last + 1;
    if (!continues) {
        replication_reset(peer);
        *outbox = (struct outbox){.term = request->term,
                                  .first = first,
                                  .next = first,
                                  .previous_term = request->prev_log_term};
    }
    outbox->last = max_u64(outbox->last, last);
    replication_pump(peer);
    /* Entries are answered only once written, so a slow disk alone would look like a dead node. */
    if ((is_tick || !continues) && is_current(peer) &&
        link_unsent_bytes(peer->link) < 2 * UNSENT_BYTES_MAX)
        send_append(peer, NULL);
}

/* Otherwise a follower's clients would hear of a commit only with the next entry or tick. One
 * without clients can wait for that, and is spared a wake-up. */
void replication_tell_commit(struct cluster *cluster) {
    FOR_EACH_PEER (peer, cluster) {
        if (!is_current(peer) || peer->is_unattended) continue;
        Pb__CommitNotice notice = PB__COMMIT_NOTICE__INIT;
        notice.term = peer->outbox.term;
        notice.index = min_u64(raft_commit_index(cluster->raft), peer->outbox.next - 1);
        if (notice.index <= peer->outbox.told_commit_index) continue;
        notice.index_term = store_term(cluster->store, notice.index);
        if (notice.index_term == 0) continue;
        link_send(peer->link, PEER_MESSAGE(COMMIT_NOTICE, commit_notice, &notice), NO_TAIL);
        peer->outbox.told_commit_index = notice.index;
    }
}
