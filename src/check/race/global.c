#include "check/race/global.h"

#include "check/race/compact_table.h"
#include "check/race/filtering.h"
#include "check/race/judge.h"
#include "check/race/repeats.h"

enum { FIRST_CHUNK = 64, LONGEST_CHUNK = 32 << 10 };

static bool can_defer(const Access *access) {
    if (access->allocation->kind == ALLOCATION_HEAP) return false; // these are many and small
    return access->kind == ACCESS_READ || (access->kind == ACCESS_ATOMIC && access->scope >= SCOPE_DEVICE);
}

static void set_mode(RaceShadow *shadow, uint8_t mode) { __atomic_store_n(&shadow->mode, mode, __ATOMIC_RELEASE); }

// Brings unordered work that could conflict with this class into the tables. Gives whether there is any.
static bool flush_unordered(RaceShadow *shadow, const RaceLaunch *launch, AccessClasses classes) {
    if (repeats_mute_streams_locked(shadow, launch)) return false;
    AccessClasses recorded = shadow_flush_unordered_locked(shadow, launch->info.work, classes, 0, UINT64_MAX);
    if (!(recorded & classes)) return false;
    __atomic_store_n(&shadow->has_unordered_work, true, __ATOMIC_RELAXED);
    __atomic_store_n(&shadow->tables.live, shadow->tables.made, __ATOMIC_RELEASE);
    return true;
}

// The launch comes to the allocation for the first time, or again after other work has been there.
static AllocationUse *enter_locked(RaceShadow *shadow, const RaceLaunch *launch, const Access *access) {
    const Work *work = launch->info.work;
    AllocationUse *use = shadow_find_use_locked(shadow, work->serial);
    bool returns = use != NULL;
    set_mode(shadow, MODE_CHANGING);
    filtering_end_locked(shadow);
    shadow->has_filtered_reads = false;
    if (!use && !(use = shadow_add_use_locked(shadow, work))) return NULL;
    for (CompactTable *table = shadow->tables.compact; table && !returns; table = table->next) compact_collect(table);
    use->agents = (AgentRange){launch->first, launch->agents};
    shadow->use = use->number;
    shadow->ready = 0;
    shadow->has_unordered_work = returns;
    shadow->has_released = use->has_released;
    shadow->signaller = shadow->releaser = shadow->unordered_writers = 0;
    for (size_t i = shadow->uses.count; i--;) {
        const AllocationUse *other = &shadow->uses.items[i];
        if (i < shadow->flushed.count && shadow->unordered_writers > 1 && i >= shadow->flushed.ends[CLASS_ATOMIC])
            break;
        AccessClasses writes = (other->recorded | other->deferred) & classes_against(CLASS_READ);
        bool is_news = shadow->unordered_writers < 2 ? writes : writes >> CLASS_ATOMIC & 1;
        if (!is_news || other == use || work_is_before(other->serial, work)) continue;
        shadow->unordered_writers++;
        if (!(writes >> CLASS_ATOMIC & 1)) continue;
        shadow->signaller = max_u64(shadow->signaller, other->serial);
        if (other->has_released) shadow->releaser = max_u64(shadow->releaser, other->serial);
    }
    // A use that stands for earlier ones has counted only once.
    shadow->unordered_writers = max_u64(shadow->unordered_writers, writers_unordered(&shadow->writers.all, work));
    shadow->may_hide_change = shadow_may_hide_change_locked(shadow, work);
    __atomic_store_n(&shadow->tables.live, returns ? shadow->tables.made : 0, __ATOMIC_RELEASE);
    __atomic_store_n(&shadow->current_launch, launch->first, __ATOMIC_RELEASE);
    AccessClass class = access_class(access);
    bool is_alone = !flush_unordered(shadow, launch, classes_against(class));
    bool has_done_more = returns && (use->recorded || use->deferred != 1u << class);
    if (can_defer(access) && is_alone && !has_done_more) {
        use->deferred = 1u << class;
        set_mode(shadow, class);
    }
    return use;
}

JournalChunk *global_next_chunk_locked(RaceBlock *block, const Allocation *allocation, AllocationUse *use) {
    JournalCursor *cursor = global_cursor(block, allocation);
    bool continues = cursor->use == use->number && cursor->chunk;
    size_t room = continues ? min_u64((size_t)2 * cursor->chunk->room, LONGEST_CHUNK) : FIRST_CHUNK;
    *cursor = (JournalCursor){use->number, shadow_add_chunk_locked(use, room)};
    return cursor->chunk;
}

static void renew_cursor_locked(RaceBlock *block, const Access *access, AllocationUse *use) {
    const Allocation *allocation = access->allocation;
    JournalCursor *cursor = global_cursor(block, allocation);
    if (cursor->use == use->number && (!cursor->chunk || cursor->chunk->used < cursor->chunk->room)) return;
    use->regularity += access->shape == SHAPE_SCATTERED ? -1 : 1;
    if (!shadow_journal_is_full(use, allocation->size) && global_next_chunk_locked(block, allocation, use)) return;
    *cursor = (JournalCursor){use->number};
    use->has_overflowed = true;
}

// Whether the touch filter has the allocation, or can have it from this access on.
static bool filters_locked(RaceShadow *shadow, const RaceLaunch *launch, AllocationUse *use, const Access *access) {
    if (shadow->mode == MODE_FILTERING) return true;
    if (access->kind != ACCESS_WRITE || (shadow->mode != CLASS_READ && shadow->mode != MODE_CHANGING)) return false;
    shadow->has_filtered_reads = shadow->mode == CLASS_READ;
    set_mode(shadow, MODE_CHANGING);
    flush_unordered(shadow, launch, classes_against(CLASS_WRITE));
    if (shadow->has_unordered_work || !filtering_start_locked(shadow, use, access)) return false;
    use->deferred |= 1u << CLASS_READ;
    set_mode(shadow, MODE_FILTERING);
    return true;
}

// Gives false if the allocation is not deferring such accesses, or not even a compact table has room.
static bool defer_locked(RaceBlock *block, const Access *access, RaceShadow *shadow, AllocationUse *use) {
    AccessClass class = access_class(access);
    if (shadow->mode != class || !can_defer(access)) return false;
    renew_cursor_locked(block, access, use);
    return global_defer(block, access, class);
}

// Makes the shadow ready for this access. Gives the table to judge it in, or NULL if there is no more to do.
// But *filters says whether the touch filter may take it, and stays set if that is the way.
static NOINLINE ShadowTable *prepare(RaceBlock *block, const Access *access, RaceShadow *shadow, bool *filters) {
    const RaceLaunch *launch = block->launch;
    AccessClass class = access_class(access);
    ShadowTable *table = NULL;
    pthread_mutex_lock(&shadow->lock);
    AllocationUse *use = shadow->current_launch == launch->first
                             ? shadow_find_use_locked(shadow, launch->info.work->serial)
                             : enter_locked(shadow, launch, access);
    *filters = *filters && use && filters_locked(shadow, launch, use, access);
    if (use && !*filters && !defer_locked(block, access, shadow, use)) {
        set_mode(shadow, MODE_CHANGING); // other workers now wait for the lock
        flush_unordered(shadow, launch, classes_against(class));
        shadow_flush_writes_locked(shadow, use);
        shadow_flush_locked(shadow, use);
        use->recorded |= 1u << class;
        unsigned number = table_number(class, __builtin_ctz(access->size));
        table = tables_open(&shadow->tables, number);
        if (table) __atomic_or_fetch(&shadow->ready, 1u << number, __ATOMIC_RELEASE);
        set_mode(shadow, MODE_JUDGING);
    }
    pthread_mutex_unlock(&shadow->lock);
    return table;
}

static ALWAYS_INLINE ShadowTable *table_for(RaceBlock *block, const Access *access, RaceShadow **found, bool *filters) {
    RaceShadow *shadow = __atomic_load_n(&access->allocation->races, __ATOMIC_ACQUIRE);
    if (UNLIKELY(!shadow) && (access->allocation->freed || !(shadow = shadow_of(access->allocation)))) return NULL;
    *found = shadow;
    unsigned number = table_number(access_class(access), __builtin_ctz(access->size));
    if (shadow_is_in(shadow, block->launch, MODE_JUDGING) &&
        __atomic_load_n(&shadow->ready, __ATOMIC_ACQUIRE) >> number & 1)
        return shadow->tables.at[number];
    return *filters && shadow_is_in(shadow, block->launch, MODE_FILTERING) ? NULL
                                                                           : prepare(block, access, shadow, filters);
}

void global_prepare(RaceBlock *block, const Access *access) {
    RaceShadow *shadow;
    table_for(block, access, &shadow, &(bool){false});
}

void global_access(RaceBlock *block, const Access *access) {
    RaceShadow *shadow = NULL;
    bool filters = filtering_can_take(block, access);
    ShadowTable *table = table_for(block, access, &shadow, &filters);
    if (shadow && access->kind == ACCESS_WRITE) shadow_note_writer(shadow, block->launch->info.work, !access->compares);
    if (!table && shadow && filters) {
        if (filtering_access(block, shadow, access)) return;
        table = table_for(block, access, &shadow, &(bool){false});
    }
    if (!table) {
        if (access->kind == ACCESS_WRITE) access_store(access, access->mask);
        return;
    }
    RecordWindow window = global_window(block, shadow);
    judge_access(block, access, &shadow->tables, table, &window);
}

void race_device_free(RaceBlock *block, unsigned warp, unsigned lane, Site site, Allocation *allocation) {
    RaceShadow *shadow = __atomic_exchange_n(&allocation->races, NULL, __ATOMIC_ACQ_REL);
    if (!shadow) return;
    Access whole = access_of_box(NULL, ACCESS_WRITE, allocation, 0, BOX_OF_BYTES(allocation->size));
    whole.mask = 1u << lane;
    whole.warp = warp;
    whole.site = site;
    RecordWindow window = {.first = 1, .agents = UINT64_MAX - 1, .barrier = block->barrier};
    judge_range(block, &whole, &shadow->tables, shadow->tables.made, &window, true);
    RaceLaunch *launch = block->launch;
    pthread_mutex_lock(&launch->lock);
    if (!ARRAY_PUSH(&launch->freed, shadow)) __atomic_store_n(&allocation->races, shadow, __ATOMIC_RELEASE);
    pthread_mutex_unlock(&launch->lock);
}
