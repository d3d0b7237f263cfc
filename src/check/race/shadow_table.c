#include "check/race/shadow_table.h"

#include "base/pages.h"
#include "check/race/compact_table.h"

#include <stdlib.h>
#include <string.h>

enum { FEW_LINES = 64, PLAIN_TABLES = (1 << TABLE_COUNT) - 1 };

static int64_t cell_budget = (int64_t)48 << 20;

void tables_budget_for(int64_t bytes) { __atomic_add_fetch(&cell_budget, bytes, __ATOMIC_RELAXED); }

// The margin is for what workers have in hand, and for boxes, which no compact table takes.
bool tables_have_room(void) { return __atomic_load_n(&cell_budget, __ATOMIC_RELAXED) > (int64_t)8 << 20; }

static size_t slot_bytes(const ShadowTable *table) { return table->lines * LINE_SLOTS * sizeof(AccessRecord); }
static size_t bucket_bytes(const ShadowTable *table) { return (size_t)WARP_SIZE * table->depth * sizeof(AccessRecord); }
static size_t spill_bytes(const ShadowTable *table) {
    return table->first_bucket * sizeof(AccessRecord) + table->lines * bucket_bytes(table);
}

// It has a cache line to itself, just before the first bucket.
static uint64_t *buckets_in_use(const ShadowTable *table, AccessRecord *cells) {
    return &cells[table->first_bucket - 1].who;
}

static void table_free(ShadowTable *table) {
    if (!table) return;
    if (table->cells)
        __atomic_add_fetch(&cell_budget, *buckets_in_use(table, table->cells) * bucket_bytes(table), __ATOMIC_RELAXED);
    if (table->lines > FEW_LINES) pages_free(table->slots, slot_bytes(table));
    pages_free(table->cells, spill_bytes(table));
    free(table);
}

static ShadowTable *table_create(uint64_t size, unsigned number) {
    uint64_t lines = (size >> table_size_log(number)) / WARP_SIZE + 1;
    size_t head = round_up(sizeof(ShadowTable) + lines / LINES_PER_PAGE + 1, sizeof(AccessRecord));
    ShadowTable *table = calloc(1, head + (lines > FEW_LINES ? 0 : lines * LINE_SLOTS * sizeof(AccessRecord)));
    if (!table) return NULL;
    table->lines = lines;
    table->depth = table_depth(size, number);
    table->first_bucket = (round_up(table->lines * sizeof(uint32_t), CACHE_LINE) + CACHE_LINE) / sizeof(AccessRecord);
    table->slots = lines > FEW_LINES ? pages_alloc(slot_bytes(table)) : (void *)((uint8_t *)table + head);
    if (table->slots) return table;
    free(table);
    return NULL;
}

ShadowTable *tables_open(ShadowTables *tables, unsigned number) {
    ShadowTable *table = __atomic_load_n(&tables->at[number], __ATOMIC_ACQUIRE);
    if (!table) {
        ShadowTable *fresh = table_create(tables->size, number);
        if (!fresh) {
            finding_unchecked("races in some memory: there was no room to track it");
            return NULL;
        }
        if (__atomic_compare_exchange_n(&tables->at[number], &table, fresh, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
            table = fresh;
        else
            table_free(fresh);
        __atomic_or_fetch(&tables->made, 1u << number, __ATOMIC_RELEASE);
    }
    __atomic_or_fetch(&tables->live, 1u << number, __ATOMIC_RELEASE);
    return table;
}

void tables_clear(ShadowTables *tables) {
    FOR_EACH_BIT (number, tables->made & PLAIN_TABLES) {
        ShadowTable *table = tables->at[number];
        pages_clear(table->slots, slot_bytes(table));
        if (table->cells)
            memset(table_bucket(table, table->cells, 1), 0,
                   min_u64(*buckets_in_use(table, table->cells), table->lines) * bucket_bytes(table));
    }
}

void tables_free(ShadowTables *tables) {
    FOR_EACH_BIT (number, tables->made & PLAIN_TABLES) table_free(tables->at[number]);
    compact_free(tables->compact);
    *tables = (ShadowTables){.size = tables->size};
}

// A kernel that fills one page after another gets several at a time.
void table_add_page(ShadowTable *table, uint64_t line) {
    enum { PAGES_AHEAD = 8 };
    uint64_t page = line / LINES_PER_PAGE, end = page + 1;
    if (page > 1 && table_has_page(table, line - LINES_PER_PAGE) && table_has_page(table, line - 2 * LINES_PER_PAGE))
        end = min_u64(page + PAGES_AHEAD, (table->lines - 1) / LINES_PER_PAGE + 1);
    if (pages_are_mapped(slot_bytes(table)))
        pages_populate(table_slots(table, page * LINES_PER_PAGE), (end - page) * HOST_PAGE);
    for (; page < end; page++) __atomic_store_n(&table->is_page_written[page], true, __ATOMIC_RELAXED);
}

static NOINLINE AccessRecord *make_cells(ShadowTable *table) {
    AccessRecord *cells = NULL, *fresh = pages_alloc(spill_bytes(table));
    if (!fresh || __atomic_compare_exchange_n(&table->cells, &cells, fresh, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
        return fresh;
    pages_free(fresh, spill_bytes(table));
    return cells;
}

// The cells of a line that is about to spill; NULL if there is no room for them.
static AccessRecord *take_cells(ShadowTable *table, uint64_t line) {
    static bool listed;
    AccessRecord *cells = __atomic_load_n(&table->cells, __ATOMIC_ACQUIRE);
    if (!cells && !(cells = make_cells(table))) return NULL;
    uint32_t *place = table_bucket_numbers(cells) + line, bucket = __atomic_load_n(place, __ATOMIC_RELAXED);
    if (bucket) return table_bucket(table, cells, bucket);
    if (__atomic_load_n(&cell_budget, __ATOMIC_RELAXED) <= 0) {
        if (first_time(&listed))
            finding_unchecked("races among some scattered accesses: there were too many to remember");
        return NULL;
    }
    __atomic_sub_fetch(&cell_budget, bucket_bytes(table), __ATOMIC_RELAXED);
    uint64_t fresh = __atomic_add_fetch(buckets_in_use(table, cells), 1, __ATOMIC_RELAXED);
    if (fresh > table->lines) return NULL; // workers that spill one line at once each use up a bucket
    if (__atomic_compare_exchange_n(place, &bucket, fresh, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) bucket = fresh;
    // A write that changes nothing, so that the page's first touch is not a read.
    __atomic_fetch_or(&table_bucket(table, cells, bucket)->who, 0, __ATOMIC_RELAXED);
    return table_bucket(table, cells, bucket);
}

// Whether all that could race with `old` could race with `record` too, where they share elements.
static ALWAYS_INLINE bool supersedes(AccessRecord record, AccessRecord old, const RecordWindow *window) {
    return record_agent(old) == record_agent(record) && record_strength(record) <= record_strength(old) &&
           (!record_is_silent(record) || record_is_silent(old)) &&
           (record_epoch(old) < window->barrier ||
            (record_same_lanes(old, record) && record_epoch(old) <= record_epoch(record)));
}

// Of an element's two records, the second gives way to one that more accesses could race with.
static ALWAYS_INLINE bool displaces(AccessRecord record, AccessRecord first, AccessRecord second) {
    if (record_strength(record) != record_strength(second)) return record_strength(record) < record_strength(second);
    if (record_agent(first) != record_agent(second)) return false;
    if (record_agent(record) != record_agent(first)) return true;
    return record_warp(first) == record_warp(second) && record_warp(record) != record_warp(first);
}

static ALWAYS_INLINE void note_in_cells(AccessRecord *cells, unsigned depth, AccessRecord record, bool exclusive,
                                        const RecordWindow *window) {
    FOR_EACH_BIT (element, record_elements(record)) {
        AccessRecord *cell = cells + (size_t)element * depth;
        AccessRecord own = {record.who, (record.what >> WARP_SIZE << WARP_SIZE) | 1u << element};
        if (!exclusive) {
            AccessRecord first = record_load(cell);
            if (!record_is_dead(first, window) && !supersedes(own, first, window)) {
                if (depth == 1) continue;
                AccessRecord second = record_load(++cell);
                if (!record_is_dead(second, window) && !supersedes(own, second, window) &&
                    !displaces(own, first, second))
                    continue;
            }
        }
        record_store(cell, own);
    }
}

static ALWAYS_INLINE bool same_stamp(AccessRecord a, AccessRecord b) {
    return !((a.who ^ b.who) & ~(uint64_t)RECORD_SPILLED) && !((a.what ^ b.what) >> WARP_SIZE);
}

void table_note_beside(ShadowTable *table, uint64_t line, AccessRecord record, bool exclusive,
                       const RecordWindow *window) {
    AccessRecord *slots = table_slots(table, line), first = record_load(slots), second = record_load(slots + 1);
    uint64_t elements = record_elements(record);
    exclusive &= !record_is_silent(record);
    uint64_t spilled = exclusive && elements == UINT32_MAX ? 0 : first.who & RECORD_SPILLED;
    bool takes_first = exclusive || supersedes(record, first, window);
    bool takes_second = exclusive || supersedes(record, second, window);
    uint32_t first_keeps = record_elements(first) & ~(takes_first ? elements : 0);
    uint32_t second_keeps = record_elements(second) & ~(takes_second ? elements : 0);

    if (!first_keeps || same_stamp(first, record)) {
        AccessRecord merged = {record.who | spilled, record.what | first_keeps};
        if (merged.who != first.who || merged.what != first.what) record_store(slots, merged);
        if (second_keeps != record_elements(second))
            record_store(slots + 1, (AccessRecord){second.who, second.what & ~elements});
        return;
    }
    AccessRecord new_first = {first.who, takes_first ? first.what & ~elements : first.what};
    AccessRecord new_second = {second.who, takes_second ? second.what & ~elements : second.what};
    if (!second_keeps || record_is_dead(second, window)) {
        new_second = record;
    } else if (same_stamp(second, record)) {
        new_second.what |= elements;
    } else if (!(elements & ~(first_keeps & second_keeps)) &&
               (!displaces(record, first, second) || second_keeps == elements)) {
        if (displaces(record, first, second)) new_second = record;
    } else {
        AccessRecord *cells = spilled ? table_cells(table, line, first) : take_cells(table, line);
        if (cells) {
            note_in_cells(cells, table->depth, record, exclusive, window);
            new_first.who |= RECORD_SPILLED;
        } else {
            new_second = record;
        }
    }
    if (new_second.who != second.who || new_second.what != second.what) record_store(slots + 1, new_second);
    if (new_first.who != first.who || new_first.what != first.what) record_store(slots, new_first);
}

static bool visit_within(AccessRecord record, uint32_t elements, unsigned table, uint64_t line,
                         AccessRecordVisitor *visit, void *context) {
    record.what &= ~(uint64_t)(uint32_t)~elements;
    return !record_elements(record) || visit(context, table, line, record);
}

bool tables_each(const ShadowTables *tables, TableSet set, uint64_t lowest, uint64_t highest,
                 AccessRecordVisitor *visit, void *context) {
    FOR_EACH_BIT (class, set >> TABLE_COUNT)
        if (!compact_each(tables, class, lowest, highest, visit, context)) return false;
    FOR_EACH_BIT (number, set & PLAIN_TABLES) {
        const ShadowTable *table = tables->at[number];
        unsigned size_log = table_size_log(number);
        uint64_t last = min_u64((highest >> size_log) / WARP_SIZE, table->lines - 1);
        for (uint64_t line = (lowest >> size_log) / WARP_SIZE; line <= last; line++) {
            AccessRecord first = table_first(table, line);
            if (!first.who) continue;
            uint32_t elements = line_elements(line, size_log, lowest, highest);
            if (!visit_within(first, elements, number, line, visit, context) ||
                !visit_within(record_load(table_slots(table, line) + 1), elements, number, line, visit, context))
                return false;
            const AccessRecord *cells = table_cells(table, line, first);
            FOR_EACH_BIT (element, cells ? elements : 0)
                for (size_t i = 0; i < table->depth; i++)
                    if (!visit_within(record_load(cells + (size_t)element * table->depth + i), elements, number, line,
                                      visit, context))
                        return false;
        }
    }
    return true;
}
