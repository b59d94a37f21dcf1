/* A disk in memory that knows which of its bytes and names are not yet durable. */
#pragma once

#include "internal.h"

#define SECTOR_BYTES 512
#define NAME_BYTES 96

/* An unsynced write, truncation or growth, with what is needed to take it back. */
struct edit {
    bool is_truncation;
    size_t offset, size_before;
    struct bytes before;
};

struct inode {
    size_t references;
    bool is_directory, is_locked;
    uint8_t *data; /* Zero from `size` to `capacity`. */
    size_t size, capacity;
    struct edit *edits;
    size_t edit_count, edit_capacity;
    struct inode *prev, *next;
};

struct name {
    struct inode *directory; /* NULL for no name. */
    char text[NAME_BYTES];
};

struct directory_entry {
    struct name name;
    struct inode *inode;
};

struct directory_entries {
    struct directory_entry *items;
    size_t count, capacity;
};

/* A creation has no `from`, and a removal no `to`. */
struct move {
    struct name from, to;
    struct inode *inode;
    bool is_chosen;
};

struct open_file {
    struct inode *inode; /* NULL if the descriptor is free. */
    int flags;
    bool holds_lock;
};

struct disk {
    struct world *world;
    struct inode *inodes, *root;
    struct directory_entries visible, durable;
    struct move *moves; /* What leads from the durable entries to the visible ones. */
    size_t move_count, move_capacity;
    struct open_file *files;
    size_t file_count, file_capacity;

    uint64_t changes, crash_at_change, failure_at_change;
    enum crash crash;
    int failure;
    void (*on_durable)(void *context, struct bytes bytes);
    void *context;
};

struct inode *inode_create(struct disk *disk, bool is_directory); /* With no reference. */
void inode_retain(struct inode *inode);                           /* These accept NULL. */
void inode_release(struct disk *disk, struct inode *inode);
void inode_write(struct inode *inode, struct bytes bytes, size_t offset);
void inode_resize(struct inode *inode, size_t size);
void inode_sync(struct disk *disk, struct inode *inode);
void inode_cut_power(struct disk *disk, struct inode *inode, uint32_t kept_percent);

struct inode *directory_find(const struct disk *disk, const struct name *name);
void directory_move(struct disk *disk, struct move move);
void directory_sync(struct disk *disk, const struct inode *directory);
void directories_cut_power(struct disk *disk, uint32_t kept_percent);
void directories_clear(struct disk *disk);
