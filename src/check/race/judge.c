#include "check/race/judge.h"

#include "check/dataflow.h"
#include "check/dropped_loads.h"
#include "check/quirks.h"
#include "check/race/agents.h"
#include "check/race/early_launch.h"
#include "check/race/order.h"
#include "check/race/overflow.h"
#include "check/race/proxy.h"
#include "check/race/report.h"
#include "check/race/streams.h"
#include "check/race/volatile_data.h"
#include "finding/python_advice.h"

#include <string.h>

// One access, and the piece of it that is being compared.
typedef struct ConflictQuery {
    RaceBlock *block;
    const Access *access;
    const RecordWindow *window;
    const LinePiece *piece;
    bool frees;
    bool repeats_write; // the piece repeats an unordered write of the same value
} ConflictQuery;

static bool same_cluster(const RaceLaunch *launch, AgentId a, AgentId b) {
    if (!launch->clustered) return a == b;
    Dim3 shape = launch->info.config.cluster;
    Dim3 p = dim3_at(launch->info.config.grid, a - launch->first),
         q = dim3_at(launch->info.config.grid, b - launch->first);
    return p.x / shape.x == q.x / shape.x && p.y / shape.y == q.y / shape.y && p.z / shape.z == q.z / shape.z;
}

static Strength weaker_of(AccessRecord a, AccessRecord b) {
    return record_strength(a) < record_strength(b) ? record_strength(a) : record_strength(b);
}

// Whether both are strong, at scopes that hold both threads.
static bool mutually_atomic(const RaceLaunch *launch, AccessRecord a, AccessRecord b) {
    switch (weaker_of(a, b)) {
    case STRENGTH_WEAK: return false;
    case STRENGTH_BLOCK: return record_agent(a) == record_agent(b);
    case STRENGTH_CLUSTER: return same_cluster(launch, record_agent(a), record_agent(b));
    default: return true;
    }
}

// Lanes that use volatile shared memory, and no fence, count on running in step.
static bool counts_on_lockstep(const ConflictQuery *query, AccessRecord old) {
    AccessRecord own = query->piece->record;
    return weaker_of(own, old) == STRENGTH_VOLATILE && !query->access->allocation &&
           record_agent(old) == record_agent(own) && record_warp(old) == record_warp(own) &&
           !query->block->warps[record_warp(own)].has_fenced;
}

// The lanes of a warp wait for one another at a matrix load or store, though the memory model makes nothing of that.
static bool is_beside_matrix(const Race *race) {
    const RacingAccess *a = &race->later, *b = &race->earlier;
    return a->agent == b->agent && a->thread / WARP_SIZE == b->thread / WARP_SIZE && a->site != b->site &&
           (site_moves_matrix(a->site) || site_moves_matrix(b->site));
}

// In Triton's terms a program's accesses are in order. But not every version puts a barrier between an atomic, which
// one thread makes, and a load by all of them.
static bool is_beside_triton_atomic(const RaceLaunch *launch, const Race *race) {
    const RacingAccess *a = &race->later, *b = &race->earlier, *read = a->kind == ACCESS_READ ? a : b;
    return a->agent == b->agent && read->kind == ACCESS_READ && read->strength == STRENGTH_WEAK &&
           (read == a ? b : a)->kind == ACCESS_ATOMIC && kernel_is_tritons(launch->info.kernel);
}

static bool has_taken_lock(const RaceBlock *block) {
    for (uint64_t thread = 0; thread < dim3_volume(block->launch->info.config.block); thread += WARP_SIZE)
        if (block->warps[thread / WARP_SIZE].has_locked) return true;
    return false;
}

static bool answer_of_code(const KernelCode *code, Site load, Site store) {
    if (!load) return dataflow_is_refill(code->entry, store);
    return store ? dataflow_is_gathered(code, load, store) : dataflow_is_gathered_before_arrival(code->entry, load);
}

// Whether the load is gathered before the store. With no store, before any arrival; with no load, whether the store is
// a refill.
static bool ask_of_code(RaceBlock *block, Site load, Site store) {
    const KernelCode *code = &block->launch->info.code;
    uint64_t question = (uint64_t)load << SITE_BITS | store,
             *answer = &block->answers[(load * 31 + store) % ANSWER_COUNT];
    if (code->entry && *answer >> 1 != question) *answer = question << 1 | answer_of_code(code, load, store);
    return *answer & 1;
}

// Whether a read of shared memory is over for all its lanes once it is for one, which then hands the buffer back. A
// lane's own store still needs __syncwarp(), or a gathering.
static bool ends_for_whole_warp(RaceBlock *block, const Access *access, AccessRecord read) {
    bool is_own_warp = record_agent(read) == block->agent && record_warp(read) == access->warp;
    if (access->allocation || (is_own_warp && access->shape != SHAPE_BOX)) return false;
    return site_moves_matrix(record_site(read)) || ask_of_code(block, record_site(read), 0);
}

// A store that changes nothing cannot disturb a read. But a tile that is refilled is the same only while the input is;
// and a launch that repeats another leaves no record of the first one's write, which may be just as unordered.
static bool is_silent_by_chance(const ConflictQuery *query, AccessRecord store, bool is_of_other_work) {
    const Allocation *allocation = query->access->allocation;
    if (query->block->launch->strict) return true;
    if (!allocation) return !query->repeats_write && ask_of_code(query->block, 0, record_site(store));
    const RaceShadow *shadow = __atomic_load_n(&allocation->races, __ATOMIC_ACQUIRE);
    return is_of_other_work && shadow && shadow->unordered_writers > 1;
}

// The tests that settle nearly every pair, for all its lanes at once.
static ALWAYS_INLINE bool plainly_harmless(const ConflictQuery *query, AccessRecord own, AccessRecord old) {
    if (record_is_dead(old, query->window)) return true;
    if (record_agent(old) != record_agent(own)) return false;
    if (record_epoch(old) < query->window->barrier) return true;
    if (record_warp(old) != record_warp(own)) return false;
    return record_epoch(old) < query->block->warps[record_warp(own)].synced.whole;
}

static SyncAttempt attempt_at_order(const RaceBlock *block, unsigned warp, unsigned lane, AccessRecord old) {
    if (!block->observed) return ATTEMPT_NONE;
    if (order_knows_agent(block, warp, lane, record_agent(old))) return ATTEMPT_TOO_SOON;
    const RaceLaunch *launch = block->launch;
    bool only_near = __atomic_load_n(&launch->has_released_to_block, __ATOMIC_RELAXED) &&
                     !__atomic_load_n(&launch->has_released_to_device, __ATOMIC_RELAXED);
    return only_near ? ATTEMPT_NARROW_FENCE : ATTEMPT_UNFENCED;
}

// A reader that omits its fence after a flag is as common as NVIDIA's own guide makes it. After a lock it is not.
static bool find_volatile_cause(const ConflictQuery *query, bool is_acquirable, Race *race) {
    const RaceBlock *block = query->block;
    if (race->is_silent || volatile_is_flag(block->launch, race->allocation, race->offset)) return false;
    race->cause = CAUSE_VOLATILE;
    if (is_acquirable) race->attempt = ATTEMPT_UNACQUIRED;
    return !is_acquirable || block->warps[query->access->warp].has_locked;
}

static bool is_init_fenced(const RaceBlock *block, const Race *race, AccessRecord init) {
    unsigned warp = race->later.thread / WARP_SIZE;
    LaneMask fenced = proxy_fenced_lanes(block, warp, race->later.thread % WARP_SIZE, FENCE_BARRIER_INIT, 0,
                                         record_agent(init), record_warp(init), record_epoch(init));
    const IrFunction *entry = block->launch->info.code.entry;
    return fenced >> race->earlier.thread % WARP_SIZE & 1 ||
           (!block->launch->strict && block->warps[warp].has_fenced && entry &&
            quirk_applies(QUIRK_LATE_BARRIER, entry->ptx->name));
}

static bool find_arrival_cause(const RaceBlock *block, AccessRecord old, Race *race) {
    race->arrival = block->weak_arrival.site;
    race->cause = site_sets_up_barrier(race->earlier.site) ? CAUSE_UNFENCED_INIT
                  : block->weak_arrival.is_relaxed         ? CAUSE_RELAXED_ARRIVAL
                                                           : CAUSE_NARROW_ARRIVAL;
    return race->cause != CAUSE_UNFENCED_INIT || !is_init_fenced(block, race, old);
}

// Decides what two unordered accesses of the same bytes amount to. Gives false if it is nothing.
static bool find_cause(ConflictQuery *query, AccessRecord old, LaneMask old_lanes, Race *race) {
    const RaceBlock *block = query->block;
    const Access *access = query->access;
    unsigned lane = race->later.thread % WARP_SIZE;
    Strength weaker = weaker_of(query->piece->record, old);
    bool both_write = !query->frees && race->earlier.kind == ACCESS_WRITE && access->kind == ACCESS_WRITE;
    if (both_write && access_writes_same(access, lane, race->offset, race->size)) {
        race->cause = CAUSE_SAME_VALUE;
        query->repeats_write |= !record_is_silent(old);
        return block->launch->strict && weaker == STRENGTH_WEAK;
    }
    if (counts_on_lockstep(query, old)) {
        race->cause = CAUSE_LOCKSTEP;
        return true;
    }
    if (weaker == STRENGTH_WEAK && race->earlier.kind != ACCESS_READ && race->earlier.strength != STRENGTH_WEAK &&
        (query->frees ? block->observed != 0 : sync_may_have_observed(block, access, lane)))
        return false;
    LaneMask unseen = old_lanes & ~order_acquirable_lanes(block, access->warp, lane, old);
    race->earlier.thread = record_warp(old) * WARP_SIZE + __builtin_ctz(unseen ? unseen : old_lanes);
    race->attempt = attempt_at_order(block, access->warp, lane, old);
    if (mutually_atomic(block->launch, query->piece->record, old)) return find_volatile_cause(query, !unseen, race);
    if (block->has_waited_weakly && unseen && !(unseen & ~order_known_lanes(block, access->warp, lane, old)))
        return find_arrival_cause(block, old, race);
    race->cause = !unseen ? CAUSE_NO_ACQUIRE : weaker == STRENGTH_WEAK ? CAUSE_UNORDERED : CAUSE_NARROW_SCOPE;
    if (race->is_silent) race->cause = CAUSE_SILENT_REFILL;
    if (is_beside_matrix(race)) race->cause = CAUSE_BESIDE_MATRIX;
    if (!is_beside_triton_atomic(block->launch, race)) return true;
    race->cause = CAUSE_TRITON_ATOMIC;
    if (block->launch->strict || !has_taken_lock(block)) return true;
    quirk_note(QUIRK_TRITON_LOCK, access->site);
    return false;
}

// Whether a record of other work conflicts with this launch. If so, the block's `unordered_work` is that work.
static bool other_work_conflicts(const ConflictQuery *query, AccessClass class, AccessRecord old) {
    RaceBlock *block = query->block;
    AccessRecord own = query->piece->record;
    if (weaker_of(own, old) >= STRENGTH_DEVICE) return false;
    AgentId agent = record_agent(old);
    for (size_t i = 0; i < PREDECESSOR_COUNT; i++)
        if (agent - block->predecessors[i].first < block->predecessors[i].count) return false;
    AgentGroup group = block->unordered_work;
    if (agent - group.first >= group.count) group = agents_find(agent);
    if (early_is_prerequisite(block->launch, group.serial)) {
        block->unordered_work = group;
        if (early_is_ordered(block, query->access, query->piece->lanes, group.serial, class, old)) return false;
    }
    if (streams_ordered(group.serial, block->launch->info.work)) {
        block->predecessors[block->predecessor_count++ % PREDECESSOR_COUNT] = (AgentRange){group.first, group.count};
        return false;
    }
    block->unordered_work = group;
    // A kernel may poll a word that the host sets with a copy.
    if (!group.grid.x && class == CLASS_WRITE && query->access->kind == ACCESS_READ && record_strength(own)) {
        streams_trust(group.serial);
        return false;
    }
    return true;
}

static bool is_rolled_back(const RaceLaunch *launch, AccessRecord record) {
    for (size_t i = launch->rollbacks.count; i--;)
        if (record_agent(record) >= launch->rollbacks.items[i].from)
            return record_epoch(record) < launch->rollbacks.items[i].before;
    return false;
}

// The record of a uniform read stands for any lane, of which only the `ordered` ones are harmless.
static LaneMask using_lanes(LoadUse use, const Race *race, LaneMask old_lanes, LaneMask ordered) {
    if (race->later.kind == ACCESS_READ) return use.lanes & 1u << race->later.thread % WARP_SIZE;
    return use.lanes & (use.is_uniform ? ~ordered : old_lanes);
}

// Once two other blocks fill an element's records with reads that they drop, a third may have been left out. If one
// uses the value, it becomes the race's earlier side.
static bool find_unrecorded_reader(const RaceLaunch *launch, const LoadingLaunch *loading, Race *race) {
    static _Thread_local struct {
        AgentId writer, reader;
        uint64_t line;
    } latest;
    if (race->later.kind == ACCESS_READ || race->earlier.agent == race->later.agent || !race->allocation) return false;
    uint64_t line = race->offset / race->size / WARP_SIZE;
    bool is_second = latest.writer == race->later.agent && latest.line == line && latest.reader != race->earlier.agent;
    latest.writer = race->later.agent;
    latest.line = line;
    if (!is_second) latest.reader = race->earlier.agent;
    uint64_t block;
    if (!is_second || !load_find_user(loading, race->earlier.site, race->later.agent - launch->first, race->allocation,
                                      race->offset, &block, &race->earlier.thread))
        return false;
    race->earlier.agent = launch->first + block;
    return true;
}

// Whether one side is a plain read by lanes that drop the value.
static bool is_dropped_read(const RaceLaunch *launch, Race *race, LaneMask old_lanes, LaneMask ordered) {
    const RaceLaunchInfo *info = &launch->info;
    const RacingAccess *read = race->later.kind == ACCESS_READ ? &race->later : &race->earlier;
    if (read->kind != ACCESS_READ || read->strength != STRENGTH_WEAK || !info->code.entry) return false;
    LoadingLaunch loading = {launch->first, info->code.entry->ptx, &info->config, info->parameters};
    uint64_t block = read->agent - launch->first;
    unsigned warp = read->thread / WARP_SIZE;
    LoadUse use = load_use(&loading, read->site, ANY_BLOCK, warp);
    if (!using_lanes(use, race, old_lanes, ordered)) return true;
    // What all blocks read has no record of most of them, so the few that are on record must not excuse it.
    if (use.is_uniform || block >= launch->blocks || !info->parameters) return false;
    LaneMask lanes = using_lanes(load_use(&loading, read->site, block, warp), race, old_lanes, ordered);
    const RacingAccess *write = read == &race->later ? &race->earlier : &race->later;
    RacingLoad load = {
        read->site,   block, warp, lanes, race->allocation, race->offset, write->agent == read->agent ? write->site : 0,
        write->thread};
    if (!lanes || load_is_dropped_by(&loading, &load)) return !find_unrecorded_reader(launch, &loading, race);
    load_note_used(&loading, read->site);
    return false;
}

static bool may_hide_change(const Allocation *allocation) {
    const RaceShadow *shadow = allocation ? __atomic_load_n(&allocation->races, __ATOMIC_ACQUIRE) : NULL;
    return shadow && shadow->may_hide_change;
}

// Goes through the lanes of the piece, and the elements of `old` that each of them touches.
static NOINLINE bool examine(void *context, unsigned table, uint64_t line, AccessRecord old) {
    ConflictQuery *query = context;
    RaceBlock *block = query->block;
    const Access *access = query->access;
    const RaceLaunch *launch = block->launch;
    AccessRecord own = query->piece->record;
    if (plainly_harmless(query, own, old)) return true;
    bool is_other_work = record_agent(old) - launch->first >= launch->agents;
    bool is_old_read = table_class(table) == CLASS_READ;
    AccessRecord store = is_old_read ? own : old;
    bool is_silent = false, is_volatile_data = !is_other_work && volatile_may_race(launch, own, old);
    bool is_data = weaker_of(own, old) == STRENGTH_WEAK || is_volatile_data;
    if (store.who & RECORD_COMPARES && (is_old_read || access->kind == ACCESS_READ) && is_data) {
        // A loop around a compare-and-swap starts with a plain read, as in NVIDIA's own guide: a stale value costs one
        // more turn.
        if (store.who & RECORD_UPDATES || !is_silent_by_chance(query, store, is_other_work && !is_old_read))
            return true;
        is_silent = !(is_other_work && !is_old_read && may_hide_change(access->allocation));
    }
    if (is_other_work ? !other_work_conflicts(query, table_class(table), old)
                      : is_rolled_back(launch, old) ||
                            (!is_data && mutually_atomic(launch, own, old) && !counts_on_lockstep(query, old)))
        return true;
    if (is_old_read && !is_other_work && access->allocation && is_data && sync_may_follow_read(block, old)) {
        quirk_note(QUIRK_COMPACTION_FLAG, access->site);
        return true;
    }
    if (block->clocks.known &&
        vclock_lanes(block->clocks.known, record_agent(old), record_warp(old), record_epoch(old)) == ALL_LANES)
        return true;
    const RaceWarp *warp = &block->warps[access->warp];
    ARRAY_EACH (group, &warp->groups)
        if (!(query->piece->lanes & ~group->lanes) &&
            vclock_lanes(group->clocks.known, record_agent(old), record_warp(old), record_epoch(old)) == ALL_LANES)
            return true;

    bool may_be_gathered = is_old_read && record_agent(old) == block->agent && record_warp(old) == access->warp &&
                           (warp->gathered.has_parts || record_epoch(old) < warp->gathered.whole);
    // Asynchronous operations have proxy fences to make writes visible to them.
    bool needs_release = block->has_waited_weakly && !is_old_read && access->shape != SHAPE_BOX;
    unsigned size_log = table_size_log(table);
    uint64_t size = access->shape == SHAPE_BOX ? box_reach_bytes(access->box) : access->size;
    FOR_EACH_BIT (lane, query->piece->lanes) {
        uint64_t offset = access_offset(access, lane);
        uint32_t elements = record_elements(old) & line_elements(line, size_log, offset, offset + size - 1);
        LaneMask known = elements && !is_other_work
                             ? (needs_release ? order_visible_lanes : order_known_lanes)(block, access->warp, lane, old)
                             : 0;
        if (known && known != ALL_LANES && is_old_read && ends_for_whole_warp(block, access, old)) continue;
        LaneMask gathered = elements && may_be_gathered ? order_gathered_lanes(block, lane, old) : 0;
        FOR_EACH_BIT (element, elements) {
            LaneMask old_lanes = record_lanes_at(old, element) & ~known;
            if (old_lanes & gathered && ask_of_code(block, record_site(old), access->site)) old_lanes &= ~gathered;
            if (!old_lanes) continue;
            Race race = {.later = side_of_lane(block, access, lane),
                         .earlier = side_of_record(old, table_class(table), __builtin_ctz(old_lanes)),
                         .allocation = access->allocation,
                         .offset = max_u64(offset, (line * WARP_SIZE + element) << size_log),
                         .size = min_u64(size, 1u << size_log),
                         .cause = CAUSE_STREAMS,
                         .is_silent = is_silent};
            race.later.frees = query->frees;
            race.is_by_copy = access->shape == SHAPE_BOX && access->proxy == PROXY_ASYNC;
            race.is_read_only = is_other_work && early_is_prerequisite(launch, block->unordered_work.serial) &&
                                early_has_waited(block, access->warp, query->piece->lanes);
            bool same_value = is_other_work && !query->frees && race.earlier.kind == ACCESS_WRITE &&
                              access->kind == ACCESS_WRITE && block->unordered_work.grid.x &&
                              access_writes_same(access, lane, race.offset, race.size);
            if (is_other_work ? same_value : !find_cause(query, old, old_lanes, &race)) continue;
            if (!is_other_work && is_dropped_read(launch, &race, old_lanes, known)) continue;
            report_in_kernel(block, &race);
            break;
        }
    }
    return true;
}

static ALWAYS_INLINE bool same_threads(const LinePiece *piece, AccessRecord old) {
    AccessRecord own = piece->record;
    if (record_agent(old) != record_agent(own)) return false;
    if (record_mapping(own) == MAPPING_ROTATED) return record_same_lanes(own, old);
    return record_warp(old) == record_warp(own) &&
           record_lanes_at(old, __builtin_ctz(record_elements(own))) == piece->lanes;
}

static ALWAYS_INLINE void compare_record(ConflictQuery *query, const LinePiece *piece, unsigned table,
                                         AccessRecord old) {
    AccessRecord own = piece->record;
    if (!(record_elements(old) & record_elements(own)) || plainly_harmless(query, own, old) || same_threads(piece, old))
        return;
    if (weaker_of(own, old) == STRENGTH_DEVICE && record_strength(own) == record_strength(old)) return;
    query->piece = piece;
    examine(query, table, piece->line, old);
}

// For a table of the access's own size, whose lines and elements are those of the piece.
static ALWAYS_INLINE void compare_line(ConflictQuery *query, const LinePiece *piece, const ShadowTable *table,
                                       unsigned number) {
    const AccessRecord *slots = table_slots(table, piece->line);
    AccessRecord first = table_first(table, piece->line);
    if (record_is_dead(first, query->window)) return;
    compare_record(query, piece, number, first);
    compare_record(query, piece, number, record_load(slots + 1));
    const AccessRecord *cells = table_cells(table, piece->line, first);
    if (LIKELY(!cells)) return;
    FOR_EACH_BIT (element, record_elements(piece->record))
        for (size_t i = 0; i < table->depth; i++)
            compare_record(query, piece, number, record_load(cells + (size_t)element * table->depth + i));
}

static NOINLINE void compare_other_sizes(ConflictQuery *query, const LinePiece *piece, const ShadowTables *tables,
                                         TableSet set) {
    uint64_t start = piece->line * WARP_SIZE, size = query->access->size;
    uint32_t elements = record_elements(piece->record);
    query->piece = piece;
    tables_each(tables, set, (start + __builtin_ctz(elements)) * size,
                (start + WARP_SIZE - __builtin_clz(elements)) * size - 1, examine, query);
}

static ALWAYS_INLINE void compare_piece(ConflictQuery *query, const LinePiece *piece, const ShadowTables *tables,
                                        TableSet set, TableSet own_size) {
    FOR_EACH_BIT (number, set & own_size) compare_line(query, piece, tables->at[number], number);
    if (UNLIKELY(set & ~own_size)) compare_other_sizes(query, piece, tables, set & ~own_size);
}

// A weak store that is silent need not be made, which leaves its cache line clean.
static ALWAYS_INLINE bool must_store(const Access *access) {
    return access->kind == ACCESS_WRITE && (!access->compares || access->order != ORDER_WEAK);
}

// Moves of a constant size are the quickest, and a polling reader cannot see a word of them torn.
static ALWAYS_INLINE void store_piece(const Access *access, const LinePiece *piece) {
    enum { WORD = sizeof(uint32_t) };
    unsigned lane = __builtin_ctz(piece->lanes);
    uint8_t *to = access->data + (piece->line * WARP_SIZE + __builtin_ctz(record_elements(piece->record))) * WORD;
    const uint8_t *from = access->values + (size_t)lane * WORD;
    if (access->size != WORD)
        access_store(access, piece->lanes);
    else if (record_mapping(piece->record) != MAPPING_ROTATED)
        memcpy(to, from, WORD);
    else if (piece->lanes >> lane == LOW_HALF)
        memcpy(to, from, (size_t)HALF_WARP * WORD);
    else
        FOR_EACH_BIT (step, piece->lanes >> lane) memcpy(to + (size_t)step * WORD, from + (size_t)step * WORD, WORD);
}

// In halves, since gcc would copy a whole line with a slow string instruction.
static ALWAYS_INLINE void store_line(const Access *access) {
    enum { HALF_BYTES = HALF_WARP * sizeof(uint32_t) };
    if (access->size != sizeof(uint32_t)) {
        access_store(access, ALL_LANES);
        return;
    }
    uint8_t *to = access->data + access->origin;
    const uint8_t *from = access->values;
    memcpy(to, from, HALF_BYTES);
    memcpy(to + HALF_BYTES, from + HALF_BYTES, HALF_BYTES);
}

static bool lanes_store_alike(const Access *access) {
    const uint8_t *first = access->values + (size_t)__builtin_ctz(access->mask) * access->size;
    if (access->mask == ALL_LANES) return !memcmp(first, first + access->size, (size_t)(WARP_SIZE - 1) * access->size);
    FOR_EACH_BIT (lane, access->mask & (access->mask - 1))
        if (memcmp(first, access->values + (size_t)lane * access->size, access->size) != 0) return false;
    return true;
}

// Lanes at one element can be judged together if they cannot race with each other.
static bool lanes_can_stack(const RaceBlock *block, const Access *access) {
    if (access->kind != ACCESS_WRITE) return true;
    return access->shape == SHAPE_UNIFORM && !block->launch->strict && lanes_store_alike(access);
}

// Lets the cache misses of a scattered access overlap.
static void prefetch_pieces(const Access *access, const ShadowTable *table, const LinePiece *pieces, unsigned count) {
    AccessRecord *cells = __atomic_load_n(&table->cells, __ATOMIC_ACQUIRE);
    for (const LinePiece *piece = pieces; piece < pieces + count; piece++) {
        uint64_t element = piece->line * WARP_SIZE + __builtin_ctz(record_elements(piece->record));
        __builtin_prefetch(table_slots(table, piece->line));
        __builtin_prefetch(access->data + element * access->size);
        if (cells) __builtin_prefetch(table_bucket_numbers(cells) + piece->line);
    }
    for (const LinePiece *piece = pieces; cells && piece < pieces + count; piece++) {
        uint32_t bucket = __atomic_load_n(table_bucket_numbers(cells) + piece->line, __ATOMIC_RELAXED);
        size_t element = __builtin_ctz(record_elements(piece->record));
        if (bucket) __builtin_prefetch(table_bucket(table, cells, bucket) + element * table->depth);
    }
}

static NOINLINE bool note_compactly(RaceBlock *block, const Access *access, const LinePiece *piece) {
    Access part = *access;
    part.mask = piece->lanes;
    return overflow_note(block, &part, access_class(access),
                         (AccessRecord){piece->record.who, piece->record.what >> WARP_SHIFT << WARP_SHIFT});
}

static NOINLINE void judge_pieces(RaceBlock *block, const Access *access, ShadowTables *tables, ShadowTable *table,
                                  const RecordWindow *window) {
    unsigned size_log = __builtin_ctz(access->size);
    AccessRecord stamp = stamp_of(block, access);
    LinePiece pieces[MAX_PIECES];
    unsigned count = access->shape == SHAPE_CONSECUTIVE
                         ? pieces_of_run(pieces, stamp, (int64_t)access->origin >> size_log, access->mask)
                     : access->shape == SHAPE_TWO_RUNS
                         ? pieces_of_two_runs(pieces, access, stamp)
                         : pieces_cut(pieces, access, stamp, lanes_can_stack(block, access));
    if (access->allocation && count > 2) prefetch_pieces(access, table, pieces, count);

    AccessClass class = access_class(access);
    bool is_compact = UNLIKELY(!tables_have_room()) && access->allocation &&
                      access->allocation->kind != ALLOCATION_HEAP && overflow_open(block, access);
    TableSet against = __atomic_load_n(&tables->live, __ATOMIC_ACQUIRE) & tables_against(class);
    // A silent store that repeats an unordered write may as well have come first, so for reads it takes that one's
    // place.
    TableSet reads_last = record_is_silent(stamp) ? against & tables_of_class(CLASS_READ) : 0;
    ConflictQuery query = {block, access, window};
    for (LinePiece *piece = pieces; piece < pieces + count; piece++) {
        query.repeats_write = false;
        compare_piece(&query, piece, tables, against & ~reads_last, tables_of_size(size_log));
        if (UNLIKELY(reads_last)) compare_piece(&query, piece, tables, reads_last, tables_of_size(size_log));
        if (UNLIKELY(query.repeats_write) && record_is_silent(stamp)) piece->record.who &= ~(uint64_t)RECORD_COMPARES;
        if (UNLIKELY(block->has_aborted)) return;
        // The value goes before the record: a worker that finds the record can then compare its own value with it.
        if (must_store(access)) store_piece(access, piece);
        __atomic_thread_fence(__ATOMIC_RELEASE);
        if (is_compact && note_compactly(block, access, piece)) continue;
        table_note(table, piece->line, piece->record, class == CLASS_WRITE, window);
    }
}

static ALWAYS_INLINE bool line_is_own(const ShadowTable *table, uint64_t line, AccessRecord own,
                                      const RecordWindow *window) {
    AccessRecord first = table_first(table, line);
    if (record_is_dead(first, window)) return true;
    return record_agent(first) == record_agent(own) && record_same_lanes(first, own) && !(first.who & RECORD_SPILLED) &&
           !record_elements(record_load(table_slots(table, line) + 1));
}

// A loop that strides over the grid meets a new page of the table each time, which no processor foresees.
static ALWAYS_INLINE void prefetch_along_stride(const ShadowTable *table, uint64_t line, uint64_t *last_line) {
    enum { STRIDES_AHEAD = 4 };
    uint64_t ahead = line + (line - *last_line) * STRIDES_AHEAD;
    *last_line = line;
    if (ahead < table->lines) __builtin_prefetch(table_slots(table, ahead));
}

// The commonest access of all is a whole warp's to one whole line, with nothing there that could conflict.
void judge_access(RaceBlock *block, const Access *access, ShadowTables *tables, ShadowTable *table,
                  const RecordWindow *window) {
    block->judged++;
    size_t line_bytes = (size_t)WARP_SIZE * access->size;
    if (access->shape != SHAPE_CONSECUTIVE || access->mask != ALL_LANES || access->origin & (line_bytes - 1)) {
        judge_pieces(block, access, tables, table, window);
        return;
    }
    unsigned size_log = __builtin_ctz(access->size);
    uint64_t line = access->origin >> size_log >> 5;
    AccessRecord own = record_from_stamp(stamp_of(block, access), MAPPING_ROTATED, 0, UINT32_MAX);
    AccessClass class = access_class(access);
    if (access->allocation) prefetch_along_stride(table, line, &block->last_lines[class]);
    FOR_EACH_BIT (number, __atomic_load_n(&tables->live, __ATOMIC_ACQUIRE) & tables_against(class)) {
        if (tables_of_size(size_log) >> number & 1 && line_is_own(tables->at[number], line, own, window)) continue;
        judge_pieces(block, access, tables, table, window);
        return;
    }
    if (must_store(access)) store_line(access);
    __atomic_thread_fence(__ATOMIC_RELEASE);
    table_note(table, line, own, class == CLASS_WRITE, window);
}

void judge_range(RaceBlock *block, const Access *range, const ShadowTables *tables, TableSet set,
                 const RecordWindow *window, bool frees) {
    ASSERT(range->shape == SHAPE_BOX && !range->box->axis_count && __builtin_popcount(range->mask) == 1);
    LinePiece piece = {.record = stamp_of(block, range), .lanes = range->mask};
    Range bytes = access_bounds(range);
    if (bytes.low < bytes.high)
        tables_each(tables, set, bytes.low, bytes.high - 1, examine,
                    &(ConflictQuery){block, range, window, &piece, frees});
}
