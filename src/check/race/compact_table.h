// Records in four bytes each, for accesses that a journal or a ShadowTable has no room for.
//
// Lanes that go where the data says share no line, so each would take a record of 16 bytes. Here an element's cell has
// only a lane, and the number of a stamp that all lanes of the access share. Stamps are numbered in the order in which
// they are taken, so a cell's value alone most often tells whether it is to be kept.
//
// A stamp is stored before any cell names it, and does not change until compact_collect. Workers store cells with no
// lock, as they do a table's records.
#pragma once

#include "check/race/shadow_table.h"

enum { COMPACT_WORKERS = 16 }; // more than these share their bits

typedef struct CompactTable {
    struct CompactTable *next;
    uint32_t *cells; // `depth` for each element: 0, or a stamp's number and then a lane
    AccessRecord *stamps;
    // With a depth of 1, a bit for each cell, which is set only if that is from the floor on. They stay in a core's
    // cache where the cells do not, so each worker has its own. NULL until used.
    uint64_t *are_current[COMPACT_WORKERS];
    uint64_t cell_count;
    uint64_t serial;     // of the latest work to use it, which all before were ordered with
    uint32_t floor;      // the stamps below this are of earlier work, and give way
    uint32_t limit;      // to the stamps that may be taken
    uint32_t allowance;  // how far the limit is above the floor
    uint32_t kept;       // by the latest collection
    uint32_t generation; // rises when the floor moves
    unsigned number, depth;
    _Alignas(64) uint32_t taken;
    _Alignas(64) bool is_page_written[];
} CompactTable;

// One thread's way into a table. Zeroed but for `table`, it is ready.
typedef struct CompactCursor {
    CompactTable *table;
    uint32_t generation;
    uint32_t next, end; // the stamps that it holds
    // Its first stamps in the present block, and since that last synchronised.
    uint32_t block_from, epoch_from;
    AgentId agent;
    Epoch epoch;
} CompactCursor;

// The table of that number for this work, made live; NULL when memory runs out. Shared memory has a
// serial of 0.
CompactTable *compact_open(ShadowTables *tables, unsigned number, uint64_t serial);
void compact_free(CompactTable *first);

// All that the table holds is now to give way.
void compact_raise_floor(CompactTable *table);
// The same, and it frees stamps that no cell names, if they may be many. No other thread may be using it.
void compact_collect(CompactTable *table);

typedef enum CompactOrder {
    COMPACT_IN_BLOCK, // only a block's own barriers order accesses
    COMPACT_IN_GRID,  // blocks wait for each other too, so a later epoch of any block takes a cell
    COMPACT_REPLAYED, // likewise, and later work may have been here first
} CompactOrder;

// Records an access. `epoch` is its block's latest. Gives false if there are no more stamps.
MUST_CHECK bool compact_note(CompactCursor *cursor, const Access *access, AccessRecord stamp, Epoch epoch,
                             CompactOrder order);

// As tables_each, for the tables of one class.
bool compact_each(const ShadowTables *tables, AccessClass class, uint64_t lowest, uint64_t highest,
                  AccessRecordVisitor *visit, void *context);
