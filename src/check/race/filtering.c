#include "check/race/filtering.h"

// A launch's records would take the place of those of an earlier one that touched just the same. A few of these could
// survive beside them, though not beside a third launch's; so one is spared, if it is small. If only their writes
// differ, the earlier one's reads need never be replayed.
static bool is_needless(const RaceShadow *shadow, AllocationUse *use, Footprint footprint, bool *has_spared) {
    if (use->footprint.touched != footprint.touched || !use->deferred) return false;
    if (!*has_spared && use->journal_bytes <= shadow_longest_journal(shadow) / 2) {
        *has_spared = true;
        return false;
    }
    use->recorded |= use->deferred & 1u << CLASS_READ;
    use->deferred &= ~(1u << CLASS_READ);
    return use->footprint.written == footprint.written;
}

void filtering_end_locked(RaceShadow *shadow) {
    enum { RETIRED_TO_SEARCH = 16 };
    uint64_t number = shadow->filter.use;
    if (!number) return;
    Footprint footprint = touch_filter_clear(&shadow->filter);
    shadow->filter.use = 0;
    AllocationUse *latest = NULL;
    ARRAY_EACH (use, &shadow->uses)
        if (use->number == number) latest = use;
    if (!latest || !use_has_writes(latest)) return;
    bool has_spared = false;
    for (AllocationUse *use = latest; use-- > shadow->uses.items;)
        if (is_needless(shadow, use, footprint, &has_spared)) use_drop_journal(use);
    for (size_t at = shadow->retired.count, left = RETIRED_TO_SEARCH; at-- && left--;)
        if (is_needless(shadow, &shadow->retired.items[at], footprint, &has_spared))
            shadow_drop_retired_locked(shadow, at, 1);
    latest->footprint = footprint;
}

typedef struct EarlierReads {
    TouchFilter *filter;
    Allocation *allocation;
    bool is_suspect;
} EarlierReads;

static void add_earlier_read(void *context, const Access *read, UNUSED AccessClass class, AccessRecord stamp) {
    EarlierReads *reads = context;
    TouchFilter *filter = reads->filter;
    OwnAccess *own = own_log_draft(&filter->earlier, read, layout_of(read), record_agent(stamp), record_warp(stamp));
    own->allocation = reads->allocation;
    reads->is_suspect = reads->is_suspect || record_strength(stamp) != STRENGTH_WEAK ||
                        touch_filter_add(filter, &filter->earlier, own, NULL, false).verdict == TOUCH_SUSPECT;
}

static void find_narrowest(void *size, const Access *read, UNUSED AccessClass class, UNUSED AccessRecord stamp) {
    if (read->size < *(unsigned *)size) *(unsigned *)size = read->size;
}

bool filtering_start_locked(RaceShadow *shadow, AllocationUse *use, const Access *write) {
    TouchFilter *filter = &shadow->filter;
    unsigned narrowest = write->size;
    ASSERT(!filter->use);
    if (use->has_overflowed || use->boxes.count) return false;
    use_each_access(use, find_narrowest, &narrowest);
    if (!touch_filter_fit(filter, shadow->tables.size, granule_log_of(narrowest))) return false;
    filter->use = use->number;
    EarlierReads reads = {filter, write->allocation};
    use_each_access(use, add_earlier_read, &reads);
    own_log_index(&filter->earlier);
    if (reads.is_suspect) return false;
    use->deferred |= 1u << CLASS_WRITE;
    return true;
}

JournalChunk *filtering_renew_chunk(RaceBlock *block, RaceShadow *shadow, const Allocation *allocation) {
    JournalChunk *chunk = NULL;
    pthread_mutex_lock(&shadow->lock);
    AllocationUse *use = shadow_is_in(shadow, block->launch, MODE_FILTERING)
                             ? shadow_find_use_locked(shadow, block->launch->info.work->serial)
                             : NULL;
    if (use && use->journal_bytes < shadow_longest_journal(shadow))
        chunk = global_next_chunk_locked(block, allocation, use);
    pthread_mutex_unlock(&shadow->lock);
    return chunk;
}

bool filtering_access(RaceBlock *block, RaceShadow *shadow, const Access *access) {
    JournalChunk *chunk = filtering_chunk(block, shadow, access->allocation);
    if (!chunk) return false;
    uint8_t *at = chunk->entries + chunk->used;
    AccessClass class = access_class(access);
    size_t size = journal_write(at, access, class, stamp_of(block, access));
    uint64_t layout = access->shape == SHAPE_SCATTERED ? (uintptr_t)(at + sizeof(JournalEntry)) : layout_of(access);
    OwnAccess *own = own_log_draft(&block->own_log, access, layout, block->agent, access->warp);
    Touch touch = touch_filter_add(&shadow->filter, &block->own_log, own, NULL, class == CLASS_WRITE);
    if (touch.verdict == TOUCH_SUSPECT) return false;
    if (class == CLASS_READ) shadow_note_filtered_read(shadow);
    if (class == CLASS_WRITE) touch.entry->written_at = 0;
    // The value goes before the record, as in judge.c.
    if (class == CLASS_WRITE && !access->compares) access_store(access, access->mask);
    chunk->can_extend = false;
    __atomic_store_n(&chunk->used, chunk->used + size, __ATOMIC_RELEASE);
    return true;
}
