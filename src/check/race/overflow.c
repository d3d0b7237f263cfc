#include "check/race/overflow.h"

#include "check/race/compact_table.h"
#include "check/race/shadow.h"

enum { WAY_COUNT = 32 };

typedef struct CompactWay {
    const ShadowTables *tables;
    uint64_t serial; // of their allocation
    CompactCursor cursor;
} CompactWay;

static ALWAYS_INLINE CompactCursor *cursor_for(RaceBlock *block, const Access *access, AccessClass class) {
    const Allocation *allocation = access->allocation;
    ShadowTables *tables =
        allocation ? &__atomic_load_n(&allocation->races, __ATOMIC_ACQUIRE)->tables : &block->shared.tables;
    unsigned number = table_number(class, __builtin_ctz(access->size));
    if (UNLIKELY(!block->compact_ways) && !(block->compact_ways = calloc(WAY_COUNT, sizeof(CompactWay)))) return NULL;
    uint64_t serial = allocation ? allocation->serial : 0;
    CompactWay *way = &block->compact_ways[(serial * 5 + number) % WAY_COUNT];
    if (LIKELY(way->cursor.table && way->tables == tables && way->serial == serial &&
               way->cursor.table->number == number &&
               __atomic_load_n(&tables->live, __ATOMIC_RELAXED) & compact_tables_of(class)))
        return &way->cursor;
    CompactTable *table = compact_open(tables, number, allocation ? block->launch->info.work->serial : 0);
    *way = (CompactWay){tables, serial, {table}};
    return table ? &way->cursor : NULL;
}

bool overflow_open(RaceBlock *block, const Access *access) { return cursor_for(block, access, access_class(access)); }

bool overflow_note(RaceBlock *block, const Access *access, AccessClass class, AccessRecord stamp) {
    const RaceLaunch *launch = block->launch;
    CompactCursor *cursor = cursor_for(block, access, class);
    if (!cursor) return false;
    bool has_phases = access->allocation && (launch->info.config.cooperative ||
                                             __atomic_load_n(&launch->has_released_to_device, __ATOMIC_RELAXED));
    if (compact_note(cursor, access, stamp, block->latest, has_phases ? COMPACT_IN_GRID : COMPACT_IN_BLOCK))
        return true;
    if (access->allocation) return false;
    compact_collect(cursor->table); // no other worker has a block's shared memory
    return compact_note(cursor, access, stamp, block->latest, COMPACT_IN_BLOCK);
}
