// The records of one allocation, or of one block's shared memory.
//
// There is a table for each class and size of access, made on first use. Its elements are as large as its accesses, so
// it is exact to the byte, and a consecutive access of any width takes one record for each line. A line has two slots.
// When they do not suffice it spills into cells, of which each element has its own. Nothing is ever cleared: a record
// dies by falling out of the RecordWindow. Cells and the second slot are filled only while the first slot lives, so
// they die with it.
//
// A page of slots is not read until it has been written. A read would map the kernel's page of zeros, and replacing
// that at the first write interrupts every core that runs a worker.
#pragma once

#include "check/race/pieces.h"

enum { SIZE_COUNT = 6, TABLE_COUNT = CLASS_COUNT * SIZE_COUNT, LINE_SLOTS = 2 };

typedef struct ShadowTable {
    AccessRecord *slots;
    // NULL until a line spills. It starts with each line's bucket number, from 1. A bucket has `depth` cells for each
    // of a line's elements, and is never given to another line.
    AccessRecord *cells;
    uint64_t lines, first_bucket;
    unsigned depth;
    bool is_page_written[]; // followed by `slots`, if there are only a few lines
} ShadowTable;

enum { LINES_PER_PAGE = HOST_PAGE / (LINE_SLOTS * sizeof(AccessRecord)) };

// Bit n stands for table n. After those, a bit stands for all the compact tables of a class.
typedef uint32_t TableSet;

static inline unsigned table_number(AccessClass class, unsigned size_log) { return class * SIZE_COUNT + size_log; }
static inline AccessClass table_class(unsigned number) { return number / SIZE_COUNT; }
static inline unsigned table_size_log(unsigned number) { return number % SIZE_COUNT; }
static inline TableSet compact_tables_of(AccessClass class) { return 1u << (TABLE_COUNT + class); }

static inline TableSet tables_of_class(AccessClass class) {
    return ((1u << SIZE_COUNT) - 1) << class * SIZE_COUNT | compact_tables_of(class);
}

// How many records an element of that table keeps, beside those of its line.
static inline unsigned table_depth(uint64_t size, unsigned number) {
    return table_class(number) != CLASS_WRITE && size >> table_size_log(number) < 1 << 18 ? 2 : 1;
}

static inline TableSet tables_of_size(unsigned size_log) {
    return (1u | 1u << SIZE_COUNT | 1u << 2 * SIZE_COUNT) << size_log;
}

// The tables whose records can conflict with an access of this class.
static inline TableSet tables_against(AccessClass class) {
    return ((1u << (TABLE_COUNT + CLASS_COUNT)) - 1) & ~(class == CLASS_READ ? tables_of_class(CLASS_READ) : 0);
}

// Zeroed but for `size`, it is empty and ready. Thread-safe.
typedef struct ShadowTables {
    uint64_t size; // of the memory
    TableSet live; // those that may hold records that matter now
    TableSet made;
    ShadowTable *at[TABLE_COUNT];
    struct CompactTable *compact; // a list
} ShadowTables;

// Makes the table if need be, and makes it live. NULL when memory runs out.
ShadowTable *tables_open(ShadowTables *tables, unsigned number);
void tables_clear(ShadowTables *tables);
void tables_free(ShadowTables *tables);

// Cells take several times the memory that they describe, so all tables share a budget for them. It grows with the
// memory in use: this adds to that, or takes away.
void tables_budget_for(int64_t bytes);
bool tables_have_room(void); // for the cells of some more accesses

// Which records still matter to an access, and which of them its own record makes redundant.
typedef struct RecordWindow {
    AgentId first; // those outside [first, first + agents) are dead
    uint64_t agents;
    Epoch dead_below; // and so are those of earlier epochs
    Epoch barrier;    // records of the same block from before this epoch are ordered before the access
} RecordWindow;

static ALWAYS_INLINE bool record_is_dead(AccessRecord record, const RecordWindow *window) {
    return record_agent(record) - window->first >= window->agents || record_epoch(record) < window->dead_below;
}

static ALWAYS_INLINE AccessRecord *table_slots(const ShadowTable *table, uint64_t line) {
    return table->slots + line * LINE_SLOTS;
}

static ALWAYS_INLINE bool table_has_page(const ShadowTable *table, uint64_t line) {
    return __atomic_load_n(&table->is_page_written[line / LINES_PER_PAGE], __ATOMIC_RELAXED);
}

// The record in a line's first slot.
static ALWAYS_INLINE AccessRecord table_first(const ShadowTable *table, uint64_t line) {
    return LIKELY(table_has_page(table, line)) ? record_load(table_slots(table, line)) : (AccessRecord){0};
}

static ALWAYS_INLINE uint32_t *table_bucket_numbers(AccessRecord *cells) { return (uint32_t *)cells; }

static ALWAYS_INLINE AccessRecord *table_bucket(const ShadowTable *table, AccessRecord *cells, uint64_t number) {
    ASSERT(cells && number && number <= table->lines);
    return cells + table->first_bucket + (number - 1) * WARP_SIZE * table->depth;
}

// The cells of a line's first element, if its first slot says that it has spilled; else NULL.
static ALWAYS_INLINE AccessRecord *table_cells(const ShadowTable *table, uint64_t line, AccessRecord first) {
    if (LIKELY(!(first.who & RECORD_SPILLED))) return NULL;
    AccessRecord *cells = __atomic_load_n(&table->cells, __ATOMIC_ACQUIRE);
    return table_bucket(table, cells, __atomic_load_n(table_bucket_numbers(cells) + line, __ATOMIC_RELAXED));
}

void table_add_page(ShadowTable *table, uint64_t line);
void table_note_beside(ShadowTable *table, uint64_t line, AccessRecord record, bool exclusive,
                       const RecordWindow *window);

// An exclusive record takes its elements from all others, unless it is silent. Otherwise two unordered records of an
// element are kept.
static ALWAYS_INLINE void table_note(ShadowTable *table, uint64_t line, AccessRecord record, bool exclusive,
                                     const RecordWindow *window) {
    ASSERT(line < table->lines && record_agent(record) && record_elements(record) && !(record.who & RECORD_SPILLED));
    if (UNLIKELY(!table_has_page(table, line))) table_add_page(table, line);
    AccessRecord *slots = table_slots(table, line), first = record_load(slots);
    if (record_is_dead(first, window)) {
        // Work on another stream may yet conflict with what is left of it.
        first.what &= ~(uint64_t)record_elements(record);
        if (record_elements(first)) record_store(slots + 1, first);
        record_store(slots, record);
    } else {
        table_note_beside(table, line, record, exclusive, window);
    }
}

// Visits the records that hold any of the bytes from `lowest` to `highest`, cut down to those, until `visit` is false.
typedef bool AccessRecordVisitor(void *context, unsigned table, uint64_t line, AccessRecord record);
bool tables_each(const ShadowTables *tables, TableSet set, uint64_t lowest, uint64_t highest,
                 AccessRecordVisitor *visit, void *context);

// The elements of a line that overlap those bytes.
static inline uint32_t line_elements(uint64_t line, unsigned size_log, uint64_t lowest, uint64_t highest) {
    uint64_t start = line * WARP_SIZE, first = lowest >> size_log, last = highest >> size_log;
    if (last < start || first >= start + WARP_SIZE) return 0;
    return UINT32_MAX << (max_u64(first, start) - start) & UINT32_MAX >> (31 - min_u64(last - start, 31));
}
