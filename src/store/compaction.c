#include "compaction.h"

/* What one round may take on. It always takes one file, so that it gets somewhere. */
#define ROUND_REFS_MAX 1000000
#define ROUND_SEGMENTS_COPIED_MAX 8

struct extent_use {
    uint32_t bytes;      /* Counts a blob once for each queue that it is in. */
    uint32_t start, end; /* Of the first and the last live blob, which bounds that excess. */
};

struct file_use {
    uint64_t live_bytes, ref_count;
    bool is_chosen;
    uint32_t kept_as; /* In the new catalog. */
};

struct census {
    const struct catalog *catalog;
    const struct extent *latest; /* Neighbours in a queue mostly share an entry. */
    struct extent_use *extents;
    struct file_use *files;
    struct blob_ref *refs; /* Those in chosen files. */
    size_t ref_count, ref_capacity;
};

/* ---- What is live ---- */

static void merge_previous(struct catalog *candidates, const struct catalog *previous) {
    uint32_t *renumbered = memory_alloc(previous->file_count * sizeof *renumbered);
    for (size_t i = 0; i < previous->file_count; i++) {
        struct file *file = previous->files[i].file;
        renumbered[i] = catalog_has_in_log(previous, file)
                            ? (uint32_t)(file->id.number - previous->first_segment)
                            : catalog_add_file(candidates, file_retain(file));
        candidates->files[renumbered[i]].live_bytes = previous->files[i].live_bytes;
    }
    size_t count = previous->extent_count + candidates->extent_count;
    struct extent *extents = memory_resize(candidates->extents, count * sizeof *extents);
    memmove(extents + previous->extent_count, extents, candidates->extent_count * sizeof *extents);
    for (size_t i = 0; i < previous->extent_count; i++) {
        extents[i] = previous->extents[i];
        extents[i].file = renumbered[extents[i].file];
    }
    candidates->extents = extents;
    candidates->extent_count = candidates->extent_capacity = count;
    free(renumbered);
}

static const struct extent *find_extent(struct census *census, struct blob_ref ref) {
    if (census->latest == NULL || !extent_holds(census->latest, ref))
        census->latest = catalog_find(census->catalog, ref);
    return ref.size == 0 ? NULL : census->latest;
}

static void on_ref_to_count(void *context, struct blob_ref ref) {
    struct census *census = context;
    const struct extent *extent = find_extent(census, ref);
    if (extent == NULL) return;
    struct extent_use *use = &census->extents[extent - census->catalog->extents];
    if (use->bytes == 0 || ref.position < use->start) use->start = ref.position;
    if (ref.position + ref.size > use->end) use->end = ref.position + ref.size;
    use->bytes = (uint32_t)min_u64(use->bytes + ref.size, extent->size);
    census->files[extent->file].ref_count++;
}

static void count_live_bytes(struct census *census, struct snapshot_source source) {
    const struct catalog *catalog = census->catalog;
    census->extents = memory_alloc(catalog->extent_count * sizeof *census->extents);
    census->files = memory_alloc(catalog->file_count * sizeof *census->files);
    source.visit(source.state, on_ref_to_count, census);
    for (size_t i = 0; i < catalog->extent_count; i++) {
        struct extent_use use = census->extents[i];
        census->files[catalog->extents[i].file].live_bytes +=
            min_u64(use.bytes, use.end - use.start);
    }
}

/* ---- What to rewrite ---- */

static bool is_sparse(const struct file *file, uint64_t live_bytes, uint64_t segment_bytes) {
    return live_bytes < file->size / 2 && file->size >= segment_bytes / 16;
}

bool compaction_is_unfinished(const struct catalog *catalog, uint64_t segment_bytes) {
    for (size_t i = 0; i < catalog->file_count; i++) {
        struct catalog_file entry = catalog->files[i];
        if (!catalog_has_in_log(catalog, entry.file) &&
            is_sparse(entry.file, entry.live_bytes, segment_bytes))
            return true;
    }
    return false;
}

/* Under load, a file that is losing its blobs will soon be empty at no cost. */
static bool is_worth_rewriting(const struct compaction *compaction, struct catalog_file before,
                               uint64_t live_bytes) {
    if (!is_sparse(before.file, live_bytes, compaction->segment_bytes)) return false;
    if (compaction->is_quiet) return true;
    bool has_settled = !catalog_has_in_log(compaction->previous, before.file) &&
                       live_bytes >= before.live_bytes - before.live_bytes / 4;
    return has_settled && live_bytes < before.file->size / 4;
}

static bool is_small_pack(const struct compaction *compaction, const struct file *file) {
    return file->id.kind == FILE_PACK && file->size < compaction->segment_bytes / 16;
}

static bool choose_files(const struct compaction *compaction, struct census *census) {
    const struct catalog *catalog = census->catalog;
    uint64_t bytes = 0, ref_count = 0;
    /* Small packs join in second, and only if a pack is being written anyway. */
    for (int pass = 0; pass == 0 || (pass == 1 && bytes > 0); pass++) {
        for (size_t i = 0; i < catalog->file_count; i++) {
            struct file_use *use = &census->files[i];
            const struct file *file = catalog->files[i].file;
            if (use->live_bytes == 0 || catalog_has_in_log(compaction->packs.catalog, file) ||
                !(pass == 0 ? is_worth_rewriting(compaction, catalog->files[i], use->live_bytes)
                            : is_small_pack(compaction, file)))
                continue;
            if (bytes > 0 && (ref_count + use->ref_count > ROUND_REFS_MAX ||
                              bytes > ROUND_SEGMENTS_COPIED_MAX * compaction->segment_bytes))
                continue;
            use->is_chosen = true;
            bytes += use->live_bytes;
            ref_count += use->ref_count;
        }
    }
    return bytes > 0;
}

static int compare_refs(const void *left, const void *right) {
    const struct blob_ref *a = left, *b = right;
    if (a->index != b->index) return a->index < b->index ? -1 : 1;
    if (a->position != b->position) return a->position < b->position ? -1 : 1;
    return (a->size > b->size) - (a->size < b->size);
}

static void sort_without_repeats(struct census *census) {
    if (census->ref_count == 0) return;
    qsort(census->refs, census->ref_count, sizeof *census->refs, compare_refs);
    size_t kept = 1;
    for (size_t i = 1; i < census->ref_count; i++)
        if (compare_refs(&census->refs[kept - 1], &census->refs[i]) != 0)
            census->refs[kept++] = census->refs[i];
    census->ref_count = kept;
}

static void on_ref_to_collect(void *context, struct blob_ref ref) {
    struct census *census = context;
    const struct extent *extent = find_extent(census, ref);
    if (extent == NULL || !census->files[extent->file].is_chosen) return;
    if (census->ref_count == census->ref_capacity) {
        sort_without_repeats(census); /* A fanout can repeat each blob thousands of times. */
        census->refs =
            memory_grow(census->refs, &census->ref_capacity, 2 * census->ref_count + 1, sizeof ref);
    }
    census->refs[census->ref_count++] = ref;
}

/* ---- The new catalog ---- */

/* Copies the blobs of one extent, which are the next refs, and returns how many those were. */
static size_t copy_blobs(struct pack_writer *packs, const struct extent *extent, struct bytes bytes,
                         const struct blob_ref *refs, size_t ref_count) {
    size_t used = 0;
    while (used < ref_count && extent_holds(extent, refs[used])) {
        uint32_t start = refs[used].position, end = start;
        for (; used < ref_count && extent_holds(extent, refs[used]) && refs[used].position <= end;
             used++)
            end = (uint32_t)max_u64(end, refs[used].position + refs[used].size);
        pack_writer_add(packs, extent->index, start,
                        (struct bytes){bytes.data + (start - extent->position), end - start});
    }
    return used;
}

static void keep_files(struct catalog *outcome, struct census *census) {
    for (size_t i = 0; i < census->catalog->file_count; i++) {
        struct file_use *use = &census->files[i];
        if (use->live_bytes == 0 || use->is_chosen) continue;
        use->kept_as = catalog_add_file(outcome, file_retain(census->catalog->files[i].file));
        outcome->files[use->kept_as].live_bytes = use->live_bytes;
    }
}

static void keep_or_copy_extents(struct compaction *compaction, const struct census *census) {
    struct pack_writer *packs = &compaction->packs;
    struct extent_reader reader = {compaction->directory, census->catalog, packs->failure};
    size_t copied = 0;
    for (size_t i = 0; i < census->catalog->extent_count; i++) {
        struct extent extent = census->catalog->extents[i];
        const struct file_use *use = &census->files[extent.file];
        struct bytes bytes;
        if (census->extents[i].bytes == 0) continue;
        if (!use->is_chosen) {
            extent.file = use->kept_as;
            catalog_add_extent(packs->catalog, extent);
            continue;
        }
        if (*compaction->is_cancelled || packs->failure->has_failed ||
            !extent_reader_read(&reader, &extent, &bytes))
            break;
        copied +=
            copy_blobs(packs, &extent, bytes, census->refs + copied, census->ref_count - copied);
    }
    extent_reader_close(&reader);
    pack_writer_finish(packs);
}

void compaction_run(struct compaction *compaction) {
    struct census census = {.catalog = compaction->candidates};
    merge_previous(compaction->candidates, compaction->previous);
    count_live_bytes(&census, compaction->source);
    if (compaction->may_rewrite && choose_files(compaction, &census)) {
        compaction->source.visit(compaction->source.state, on_ref_to_collect, &census);
        sort_without_repeats(&census);
    }
    keep_files(compaction->packs.catalog, &census);
    keep_or_copy_extents(compaction, &census);
    free(census.extents);
    free(census.files);
    free(census.refs);
}
