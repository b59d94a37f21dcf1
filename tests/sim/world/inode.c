/* The bytes of a simulated file, and what a power cut does to those that were not synced. */
#include "disk.h"

#define SURROUNDING_BYTES 32

struct inode *inode_create(struct disk *disk, bool is_directory) {
    struct inode *inode = NEW(struct inode);
    inode->is_directory = is_directory;
    inode->data = memory_alloc(0);
    DL_APPEND(disk->inodes, inode);
    return inode;
}

static void forget_edits(struct inode *inode) {
    for (size_t i = 0; i < inode->edit_count; i++) bytes_free(inode->edits[i].before);
    inode->edit_count = 0;
}

void inode_retain(struct inode *inode) {
    if (inode != NULL) inode->references++;
}

void inode_release(struct disk *disk, struct inode *inode) {
    if (inode == NULL || --inode->references > 0) return;
    DL_DELETE(disk->inodes, inode);
    forget_edits(inode);
    free(inode->edits);
    free(inode->data);
    free(inode);
}

/* Notes what the range holds before it changes, and makes room for it. */
static void begin_edit(struct inode *inode, size_t offset, size_t size, bool is_truncation) {
    size_t capacity_before = inode->capacity;
    if (offset + size > capacity_before) {
        inode->data = memory_grow(inode->data, &inode->capacity, offset + size, 1);
        memset(inode->data + capacity_before, 0, inode->capacity - capacity_before);
    }
    inode->edits = memory_grow(inode->edits, &inode->edit_capacity, inode->edit_count + 1,
                               sizeof *inode->edits);
    inode->edits[inode->edit_count++] = (struct edit){
        is_truncation, offset, inode->size, bytes_copy((struct bytes){inode->data + offset, size})};
}

void inode_write(struct inode *inode, struct bytes bytes, size_t offset) {
    if (bytes.size == 0) return;
    begin_edit(inode, offset, bytes.size, false);
    bytes_store(inode->data + offset, bytes);
    inode->size = max_u64(inode->size, offset + bytes.size);
}

void inode_resize(struct inode *inode, size_t size) {
    size_t dropped = inode->size - min_u64(size, inode->size);
    begin_edit(inode, size, dropped, dropped > 0);
    memset(inode->data + size, 0, dropped);
    inode->size = size;
}

void inode_sync(struct disk *disk, struct inode *inode) {
    for (size_t i = 0; i < inode->edit_count && disk->on_durable != NULL; i++) {
        const struct edit *edit = &inode->edits[i];
        size_t start = edit->offset - min_u64(edit->offset, SURROUNDING_BYTES);
        size_t end = min_u64(edit->offset + edit->before.size + SURROUNDING_BYTES, inode->size);
        if (start < end)
            disk->on_durable(disk->context, (struct bytes){inode->data + start, end - start});
    }
    forget_edits(inode);
}

/* Edits are taken back from the newest to the oldest, so each sector ends as some version of it. */
struct rollback {
    struct world *world;
    bool *is_sector_kept;
    size_t end; /* A truncation that lasted has emptied all from here on. */
};

static void roll_back(struct rollback *rollback, struct inode *inode, const struct edit *edit,
                      uint32_t kept_percent) {
    size_t end = min_u64(edit->offset + edit->before.size, rollback->end);
    for (size_t at = edit->offset; at < end;) {
        size_t sector = at / SECTOR_BYTES;
        size_t size = min_u64(end, (sector + 1) * SECTOR_BYTES) - at;
        if (world_chance(rollback->world, kept_percent)) rollback->is_sector_kept[sector] = true;
        if (!rollback->is_sector_kept[sector])
            memcpy(inode->data + at, edit->before.data + (at - edit->offset), size);
        at += size;
    }
}

void inode_cut_power(struct disk *disk, struct inode *inode, uint32_t kept_percent) {
    if (inode->edit_count == 0) return;
    /* A journal changes the size in order and whole, whichever sectors reached the disk. */
    size_t journalled = kept_percent == 0     ? 0
                        : kept_percent == 100 ? inode->edit_count
                                              : world_random(disk->world, 0, inode->edit_count);
    struct rollback rollback = {disk->world, memory_alloc(inode->capacity / SECTOR_BYTES + 1),
                                inode->capacity};
    for (size_t i = inode->edit_count; i-- > 0;) {
        const struct edit *edit = &inode->edits[i];
        if (edit->is_truncation && i < journalled)
            rollback.end = min_u64(rollback.end, edit->offset);
        else
            roll_back(&rollback, inode, edit, edit->is_truncation ? 0 : kept_percent);
    }
    free(rollback.is_sector_kept);
    if (journalled < inode->edit_count) inode->size = inode->edits[journalled].size_before;
    memset(inode->data + inode->size, 0, inode->capacity - inode->size);
    inode_sync(disk, inode);
}
