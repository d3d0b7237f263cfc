#include "check/race/compact_table.h"

#include "base/pages.h"
#include "model/work.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { CELLS_PER_PAGE = HOST_PAGE / sizeof(uint32_t), MAX_STAMPS = UINT32_MAX / WARP_SIZE, STAMPS_AT_ONCE = 32 };

static uint32_t load(const uint32_t *word) { return __atomic_load_n(word, __ATOMIC_RELAXED); }
static uint64_t page_count(const CompactTable *table) { return table->cell_count / CELLS_PER_PAGE + 1; }

static size_t bit_bytes(const CompactTable *table) { return (table->cell_count / 64 + 1) * sizeof(uint64_t); }

// What a collection keeps, as much again before the next, and a launch's on top. Only those in use take memory.
static uint64_t stamp_room(const CompactTable *table) {
    return min_u64(2 * table->cell_count + 2 * (uint64_t)table->allowance, MAX_STAMPS);
}

void compact_free(CompactTable *first) {
    for (CompactTable *table = first, *next; table; table = next) {
        next = table->next;
        pages_free(table->cells, table->cell_count * sizeof *table->cells);
        pages_free(table->stamps, stamp_room(table) * sizeof *table->stamps);
        for (size_t i = 0; i < COMPACT_WORKERS; i++) pages_free(table->are_current[i], bit_bytes(table));
        free(table);
    }
}

// A launch may take as many bytes of stamps as there are of cells, and some more.
static CompactTable *create(uint64_t size, unsigned number, bool is_shared) {
    CompactTable head = {.number = number, .depth = table_depth(size, number), .taken = 1};
    head.cell_count = ((size >> table_size_log(number)) + 1) * head.depth;
    head.allowance = min_u64(head.cell_count / 4 + (is_shared ? 1 << 13 : 1 << 19), MAX_STAMPS / 2);
    size_t bytes = round_up(sizeof head + page_count(&head), _Alignof(CompactTable));
    CompactTable *table = aligned_alloc(_Alignof(CompactTable), bytes);
    if (!table) return NULL;
    memset(table, 0, bytes);
    *table = head;
    table->cells = pages_alloc(table->cell_count * sizeof *table->cells);
    table->stamps = pages_alloc(stamp_room(table) * sizeof *table->stamps);
    compact_raise_floor(table);
    if (table->cells && table->stamps) return table;
    compact_free(table);
    return NULL;
}

// Work on streams that nothing orders has tables of its own, since neither's record can stand for the other's. Past a
// few, it takes the one that was used longest ago.
static CompactTable *choose(const ShadowTables *tables, unsigned number, uint64_t serial) {
    enum { FEWEST = 2, MOST = 8, ROOM_FOR_MORE = 32 << 20 };
    CompactTable *oldest = NULL;
    unsigned count = 0;
    for (CompactTable *table = tables->compact; table; table = table->next) {
        if (table->number != number) continue;
        if (work_share_timeline(table->serial, serial) || work_is_before(table->serial, NULL)) return table;
        if (!count++ || table->serial < oldest->serial) oldest = table;
    }
    return count >= MOST || (count >= FEWEST && count * tables->size > ROOM_FOR_MORE) ? oldest : NULL;
}

static CompactTable *open_locked(ShadowTables *tables, unsigned number, uint64_t serial) {
    CompactTable *table = choose(tables, number, serial);
    if (!table) {
        if (!(table = create(tables->size, number, !serial))) return NULL;
        table->next = tables->compact;
        __atomic_store_n(&tables->compact, table, __ATOMIC_RELEASE);
    }
    if (serial > table->serial) compact_raise_floor(table);
    table->serial = max_u64(table->serial, serial);
    __atomic_or_fetch(&tables->made, compact_tables_of(table_class(number)), __ATOMIC_RELEASE);
    __atomic_or_fetch(&tables->live, compact_tables_of(table_class(number)), __ATOMIC_RELEASE);
    return table;
}

CompactTable *compact_open(ShadowTables *tables, unsigned number, uint64_t serial) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    if (!serial) return open_locked(tables, number, serial);
    pthread_mutex_lock(&lock);
    CompactTable *table = open_locked(tables, number, serial);
    pthread_mutex_unlock(&lock);
    return table;
}

void compact_raise_floor(CompactTable *table) {
    uint32_t taken = load(&table->taken);
    for (size_t i = 0; i < COMPACT_WORKERS && taken != table->floor; i++) {
        uint64_t *bits = __atomic_load_n(&table->are_current[i], __ATOMIC_ACQUIRE);
        if (bits) pages_clear(bits, bit_bytes(table));
    }
    __atomic_store_n(&table->floor, taken, __ATOMIC_RELAXED);
    __atomic_store_n(&table->limit, min_u64(taken + (uint64_t)table->allowance, stamp_room(table)), __ATOMIC_RELAXED);
    __atomic_add_fetch(&table->generation, 1, __ATOMIC_RELAXED);
}

#define EACH_CELL(cell, table) \
    for (uint64_t page = 0; page < page_count(table); page++) \
        for (uint32_t *cell = (table)->cells + page * CELLS_PER_PAGE, \
                      *end = (table)->cells + min_u64((page + 1) * CELLS_PER_PAGE, (table)->cell_count); \
             (table)->is_page_written[page] && cell < end; cell++)

void compact_collect(CompactTable *table) {
    bool is_due = table->taken > 2 * (uint64_t)table->kept + (uint64_t)table->allowance / 2;
    uint32_t *numbers = is_due ? calloc(table->taken, sizeof *numbers) : NULL;
    if (numbers) {
        EACH_CELL(cell, table) numbers[*cell / WARP_SIZE] = true;
        numbers[0] = table->kept = 0;
        for (uint32_t old = 1; old < table->taken; old++)
            if (numbers[old]) table->stamps[numbers[old] = ++table->kept] = table->stamps[old];
        EACH_CELL(cell, table) *cell = numbers[*cell / WARP_SIZE] * WARP_SIZE + *cell % WARP_SIZE;
        table->taken = table->kept + 1;
        table->floor = UINT32_MAX; // it has moved, even if it comes to the same number
        free(numbers);
    }
    compact_raise_floor(table);
}

// A page's first touch is a write, as in shadow_table.h.
static NOINLINE void add_page(CompactTable *table, uint64_t cell) {
    __atomic_fetch_or(&table->cells[cell], 0, __ATOMIC_RELAXED);
    __atomic_store_n(&table->is_page_written[cell / CELLS_PER_PAGE], true, __ATOMIC_RELAXED);
}

static ALWAYS_INLINE bool has_page(const CompactTable *table, uint64_t cell) {
    return __atomic_load_n(&table->is_page_written[cell / CELLS_PER_PAGE], __ATOMIC_RELAXED);
}

// The stamp's number; 0 if there is none left.
static uint32_t take_stamp(CompactCursor *cursor, AccessRecord stamp) {
    CompactTable *table = cursor->table;
    if (cursor->next == cursor->end) {
        uint32_t first = load(&table->taken);
        do
            if (first + STAMPS_AT_ONCE > load(&table->limit)) return 0;
        while (!__atomic_compare_exchange_n(&table->taken, &first, first + STAMPS_AT_ONCE, true, __ATOMIC_RELAXED,
                                            __ATOMIC_RELAXED));
        cursor->next = first;
        cursor->end = first + STAMPS_AT_ONCE;
    } else if (table->stamps[cursor->next - 1].who == stamp.who && table->stamps[cursor->next - 1].what == stamp.what) {
        return cursor->next - 1;
    }
    record_store(&table->stamps[cursor->next], stamp);
    __atomic_thread_fence(__ATOMIC_RELEASE);
    return cursor->next++;
}

static AccessRecord stamp_in(const CompactTable *table, uint32_t cell) {
    return record_load(&table->stamps[cell / WARP_SIZE]);
}

// A silent store leaves a write that was not. A read or an atomic leaves one that may be unordered with it.
static bool gives_way(const CompactTable *table, uint32_t cell, AccessRecord stamp, CompactOrder order) {
    if (!cell) return true;
    AccessRecord old = stamp_in(table, cell);
    if (record_strength(stamp) != record_strength(old)) return record_strength(stamp) < record_strength(old);
    if (table_class(table->number) == CLASS_WRITE) return record_is_silent(old);
    if (record_agent(old) == record_agent(stamp) || order == COMPACT_IN_GRID)
        return record_epoch(old) < record_epoch(stamp);
    return order == COMPACT_REPLAYED && record_agent(old) < record_agent(stamp);
}

// The cell of an element's that the lane is to have, or NULL.
static NOINLINE uint32_t *place_among(const CompactTable *table, uint32_t *cells, unsigned lane, AccessRecord stamp,
                                      CompactOrder order, uint32_t floor) {
    for (uint32_t *cell = cells; cell < cells + table->depth; cell++) {
        uint32_t value = load(cell);
        if (value < floor || gives_way(table, value, stamp, order)) return cell;
        AccessRecord old = stamp_in(table, value);
        if (value % WARP_SIZE == lane && record_warp(old) == record_warp(stamp) &&
            record_agent(old) == record_agent(stamp))
            break;
    }
    return NULL;
}

static ALWAYS_INLINE void follow(CompactCursor *cursor, AgentId agent, Epoch epoch) {
    uint32_t generation = load(&cursor->table->generation);
    if (UNLIKELY(cursor->generation != generation)) *cursor = (CompactCursor){cursor->table, generation};
    if (cursor->agent != agent) cursor->block_from = cursor->next;
    if (cursor->agent != agent || cursor->epoch != epoch) cursor->epoch_from = cursor->next;
    cursor->agent = agent;
    cursor->epoch = epoch;
}

// Of lanes at one place, the last two stand for all: the one that goes on to write is most often the first.
static LaneMask last_two(LaneMask lanes) {
    LaneMask last = lanes ? 1u << (WARP_SIZE - 1 - __builtin_clz(lanes)) : 0, rest = lanes ^ last;
    return rest ? last | 1u << (WARP_SIZE - 1 - __builtin_clz(rest)) : last;
}

// NULL when memory runs out.
static uint64_t *own_bits(CompactTable *table) {
    static unsigned workers;
    static _Thread_local unsigned worker;
    if (UNLIKELY(!worker)) worker = __atomic_add_fetch(&workers, 1, __ATOMIC_RELAXED);
    uint64_t **place = &table->are_current[worker % COMPACT_WORKERS], *bits = __atomic_load_n(place, __ATOMIC_ACQUIRE);
    if (LIKELY(bits)) return bits;
    uint64_t *fresh = pages_alloc(bit_bytes(table));
    if (__atomic_compare_exchange_n(place, &bits, fresh, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)) return fresh;
    pages_free(fresh, bit_bytes(table));
    return bits;
}

static ALWAYS_INLINE bool take_cells(CompactCursor *cursor, const uint64_t *places, LaneMask lanes,
                                     AccessRecord stamp) {
    CompactTable *table = cursor->table;
    uint32_t *cells = table->cells, number = take_stamp(cursor, stamp);
    FOR_EACH_BIT (lane, lanes) __builtin_prefetch(cells + places[lane], true);
    FOR_EACH_BIT (lane, number ? lanes : 0) {
        if (UNLIKELY(!has_page(table, places[lane]))) add_page(table, places[lane]);
        __atomic_store_n(cells + places[lane], number * WARP_SIZE + lane, __ATOMIC_RELAXED);
    }
    return number;
}

// For a table of depth 1, when no cell is in doubt. Each worker's first lane takes the cell.
static bool note_by_bits(CompactCursor *cursor, uint64_t *bits, const uint64_t *places, LaneMask lanes,
                         AccessRecord stamp) {
    LaneMask current = 0;
    FOR_EACH_BIT (lane, lanes)
        current |= (LaneMask)(__atomic_load_n(&bits[places[lane] / 64], __ATOMIC_RELAXED) >> places[lane] % 64 & 1)
                   << lane;
    if (!(lanes &= ~current)) return true;
    if (!take_cells(cursor, places, lanes, stamp)) return false;
    FOR_EACH_BIT (lane, lanes) {
        uint64_t *word = &bits[places[lane] / 64];
        __atomic_store_n(word, __atomic_load_n(word, __ATOMIC_RELAXED) | (uint64_t)1 << places[lane] % 64,
                         __ATOMIC_RELAXED);
    }
    return true;
}

bool compact_note(CompactCursor *cursor, const Access *access, AccessRecord stamp, Epoch epoch, CompactOrder order) {
    CompactTable *table = cursor->table;
    ASSERT(access->shape != SHAPE_BOX && access->size == 1u << table_size_log(table->number));
    follow(cursor, record_agent(stamp), epoch);
    // A cell from the floor on is kept unseen, unless it is one of those in doubt.
    uint32_t floor = order == COMPACT_REPLAYED ? 1 : load(&table->floor) * WARP_SIZE;
    bool is_write = table_class(table->number) == CLASS_WRITE, doubts_all = is_write || order != COMPACT_IN_BLOCK;
    uint32_t doubted = doubts_all ? 0 : cursor->block_from * WARP_SIZE;
    uint32_t doubts = doubts_all ? UINT32_MAX : cursor->epoch_from * WARP_SIZE - doubted;

    uint32_t spread[WARP_SIZE];
    LaneMask lanes = access->mask;
    const uint32_t *offsets = access->offsets;
    if (access->shape == SHAPE_UNIFORM) lanes = last_two(lanes);
    if (access->shape == SHAPE_TWO_POINTS) lanes = last_two(lanes & LOW_HALF) | last_two(lanes & ~LOW_HALF);
    if (access->shape != SHAPE_SCATTERED) {
        FOR_EACH_BIT (lane, lanes) spread[lane] = access_offset(access, lane) - access->origin;
        offsets = spread;
    }

    uint64_t places[WARP_SIZE], origin = access->origin;
    uint32_t *cells = table->cells;
    unsigned size_log = __builtin_ctz(access->size), depth = table->depth;
    LaneMask stale = 0, unsure = 0;
    FOR_EACH_BIT (lane, lanes) places[lane] = ((origin + offsets[lane]) >> size_log) * depth;
    if (is_write && !record_is_silent(stamp)) return take_cells(cursor, places, lanes, stamp);
    uint64_t *bits = depth == 1 && !doubts ? own_bits(table) : NULL;
    if (bits) return note_by_bits(cursor, bits, places, lanes, stamp);
    // With no branch on what the cells hold, their cache misses overlap.
    FOR_EACH_BIT (lane, lanes) {
        ASSERT(places[lane] < table->cell_count);
        if (UNLIKELY(!has_page(table, places[lane]))) add_page(table, places[lane]);
        uint32_t last = load(cells + places[lane] + depth - 1);
        stale |= (LaneMask)(last < floor) << lane;
        unsure |= (LaneMask)(last - doubted < doubts) << lane;
    }
    if (depth > 1) unsure |= stale, stale = 0;

    uint32_t number = 0;
    FOR_EACH_BIT (lane, stale | unsure) {
        uint32_t *cell = cells + places[lane];
        if (!(stale >> lane & 1) && !(cell = place_among(table, cell, lane, stamp, order, floor))) continue;
        if (!number && !(number = take_stamp(cursor, stamp))) return false;
        __atomic_store_n(cell, number * WARP_SIZE + lane, __ATOMIC_RELAXED);
    }
    return true;
}

static bool visit_cells(const CompactTable *table, uint64_t lowest, uint64_t highest, AccessRecordVisitor *visit,
                        void *context) {
    unsigned size_log = table_size_log(table->number);
    uint64_t end = min_u64(((highest >> size_log) + 1) * table->depth, table->cell_count);
    for (uint64_t place = (lowest >> size_log) * table->depth; place < end; place++) {
        if (!has_page(table, place)) {
            place |= CELLS_PER_PAGE - 1;
            continue;
        }
        uint32_t cell = __atomic_load_n(&table->cells[place], __ATOMIC_ACQUIRE);
        uint64_t element = place >> (table->depth - 1);
        if (cell &&
            !visit(context, table->number, element / WARP_SIZE,
                   record_from_stamp(stamp_in(table, cell), MAPPING_SOLO, cell % WARP_SIZE, 1u << element % WARP_SIZE)))
            return false;
    }
    return true;
}

bool compact_each(const ShadowTables *tables, AccessClass class, uint64_t lowest, uint64_t highest,
                  AccessRecordVisitor *visit, void *context) {
    for (const CompactTable *table = __atomic_load_n(&tables->compact, __ATOMIC_ACQUIRE); table; table = table->next)
        if (table_class(table->number) == class && !visit_cells(table, lowest, highest, visit, context)) return false;
    return true;
}
