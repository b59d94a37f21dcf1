/* The names on a simulated disk, and what a power cut does to changes that were not synced. */
#include "disk.h"

static bool is_same_name(const struct name *one, const struct name *other) {
    return one->directory != NULL && one->directory == other->directory &&
           strcmp(one->text, other->text) == 0;
}

static struct directory_entry *entries_find(const struct directory_entries *entries,
                                            const struct name *name) {
    for (size_t i = 0; i < entries->count; i++)
        if (is_same_name(&entries->items[i].name, name)) return &entries->items[i];
    return NULL;
}

static void entries_remove(struct disk *disk, struct directory_entries *entries,
                           struct directory_entry *entry) {
    if (entry == NULL) return;
    inode_release(disk, entry->name.directory);
    inode_release(disk, entry->inode);
    *entry = entries->items[--entries->count];
}

static void entries_add(struct directory_entries *entries, struct directory_entry entry) {
    inode_retain(entry.name.directory);
    inode_retain(entry.inode);
    entries->items =
        memory_grow(entries->items, &entries->capacity, entries->count + 1, sizeof entry);
    entries->items[entries->count++] = entry;
}

static void entries_clear(struct disk *disk, struct directory_entries *entries) {
    while (entries->count > 0) entries_remove(disk, entries, entries->items);
}

static void entries_apply(struct disk *disk, struct directory_entries *entries,
                          const struct move *move) {
    entries_remove(disk, entries, entries_find(entries, &move->from));
    entries_remove(disk, entries, entries_find(entries, &move->to));
    if (move->to.directory != NULL)
        entries_add(entries, (struct directory_entry){move->to, move->inode});
}

struct inode *directory_find(const struct disk *disk, const struct name *name) {
    const struct directory_entry *entry = entries_find(&disk->visible, name);
    return entry != NULL ? entry->inode : NULL;
}

void directory_move(struct disk *disk, struct move move) {
    inode_retain(move.from.directory);
    inode_retain(move.to.directory);
    inode_retain(move.inode);
    disk->moves = memory_grow(disk->moves, &disk->move_capacity, disk->move_count + 1, sizeof move);
    disk->moves[disk->move_count++] = move;
    entries_apply(disk, &disk->visible, &move);
}

static void move_release(struct disk *disk, const struct move *move) {
    inode_release(disk, move->from.directory);
    inode_release(disk, move->to.directory);
    inode_release(disk, move->inode);
}

/* Moves may reach the disk in any order, unless they share a file or a name. */
static bool must_keep_order(const struct move *one, const struct move *other) {
    return one->inode == other->inode || is_same_name(&one->from, &other->to) ||
           is_same_name(&one->to, &other->from) || is_same_name(&one->to, &other->to);
}

/* Makes the chosen moves durable, with the earlier ones that they rest on. */
static void persist_chosen(struct disk *disk) {
    struct move *moves = disk->moves;
    for (size_t later = disk->move_count; later-- > 0;)
        for (size_t i = 0; i < later && moves[later].is_chosen; i++)
            if (must_keep_order(&moves[i], &moves[later])) moves[i].is_chosen = true;
    size_t left = 0;
    for (size_t i = 0; i < disk->move_count; i++) {
        if (moves[i].is_chosen) {
            entries_apply(disk, &disk->durable, &moves[i]);
            move_release(disk, &moves[i]);
        } else {
            moves[left++] = moves[i];
        }
    }
    disk->move_count = left;
}

void directory_sync(struct disk *disk, const struct inode *directory) {
    for (size_t i = 0; i < disk->move_count; i++) {
        struct move *move = &disk->moves[i];
        move->is_chosen = move->from.directory == directory || move->to.directory == directory;
    }
    persist_chosen(disk);
}

static void forget_visible(struct disk *disk) {
    while (disk->move_count > 0) move_release(disk, &disk->moves[--disk->move_count]);
    entries_clear(disk, &disk->visible);
}

void directories_cut_power(struct disk *disk, uint32_t kept_percent) {
    for (size_t i = 0; i < disk->move_count; i++)
        disk->moves[i].is_chosen = world_chance(disk->world, kept_percent);
    persist_chosen(disk);
    forget_visible(disk);
    for (size_t i = 0; i < disk->durable.count; i++)
        entries_add(&disk->visible, disk->durable.items[i]);
}

void directories_clear(struct disk *disk) {
    forget_visible(disk);
    entries_clear(disk, &disk->durable);
}
