// The shadow of an allocation: its tables, and the work that has used it.
//
// A use keeps what it did to itself (a kernel's journal, a copy's box) until work turns up that is not ordered after
// it and could conflict with it. Only then does that enter the tables. So a program that uses one stream never pays
// for the search for stream races, and memory that a kernel only reads has no tables at all.
#pragma once

#include "check/race/journal.h"
#include "check/race/state.h"
#include "check/race/touch_filter.h"
#include "check/race/writers.h"

// A part of a journal, filled by one block at a time.
typedef struct JournalChunk {
    struct JournalChunk *next;
    uint32_t used, room; // an entry fits while used < room
    uint32_t replayed;
    bool can_extend; // the last entry is consecutive, and has not been replayed
    _Alignas(8) uint8_t entries[];
} JournalChunk;

// One lane's box, or a stream's, that is yet to be cut into records.
typedef struct BoxRecord {
    uint64_t origin;
    Box box;
    AccessRecord stamp;
    uint8_t lane;
    AccessClass class;
} BoxRecord;

// Bit n stands for AccessClass n.
typedef uint8_t AccessClasses;

typedef struct AllocationUse {
    uint64_t number; // never used again, so that a cursor cannot lead to a journal that was dropped
    uint64_t serial;
    AgentRange agents;      // of a launch
    AccessClasses recorded; // in the tables, by it or by earlier work that it stands for
    AccessClasses deferred; // in its journal or box
    bool has_released;
    bool has_overflowed;               // a compact table has what its journal lacked room for
    JournalChunk *chunks, *last_chunk; // oldest first
    size_t journal_bytes;
    int64_t regularity;     // of the accesses that began its chunks, how many more had a pattern than were scattered
    Footprint footprint;    // of its journal, once it has ended with writes there; else 0
    ARRAY(BoxRecord) boxes; // that its bulk copies have read; a part of its journal
    Range bytes;            // of a copy, fill or library call: the bounds of its box; empty for a launch
    Box *box;               // owned; NULL when it touched all of those
} AllocationUse;

enum { MODE_JUDGING = CLASS_COUNT, MODE_FILTERING, MODE_CHANGING };
enum { MUTED_CALLERS = 4 };

typedef struct RaceShadow {
    // These describe the launch whose first agent is `current_launch`. They change under the lock, and are read without
    // it.
    AgentId current_launch;
    uint64_t use;            // its number
    uint8_t mode;            // the class that is being deferred, or one of the above
    TableSet ready;          // the tables in which it may judge with no more ado
    bool has_unordered_work; // records of unordered work may be in the tables
    bool has_released, has_filtered_reads;
    uint64_t signaller, releaser; // the latest unordered work that made a strong write here, or a release
    uint64_t unordered_writers;   // how many uses that are not ordered before that launch have written; exact below 2
    bool may_hide_change;         // as shadow_may_hide_change_locked has it for that launch
    uint64_t muted_callers[MUTED_CALLERS]; // see repeats.h
    Writers writers;
    TouchFilter filter;
    ShadowTables tables;
    pthread_mutex_t lock;
    ARRAY(AllocationUse) uses; // grown one at a time, as allocations can be many and most have one or two
    // Where they are many: the first `count` have deferred nothing, so that most searches can pass over them.
    struct {
        size_t count;
        uint64_t latest_serial;
        size_t ends[CLASS_COUNT]; // none of them from there on has recorded that class
    } flushed;
    // Those that a later one stands for, but whose writes are still to enter the tables. Writes take the place of what
    // is there, so they enter in order, and before anything later.
    ARRAY(AllocationUse) retired;
    size_t retired_bytes;
    ARRAY(AllocationUse) old_reads; // see old_reads.h
    size_t old_reads_bytes;
} RaceShadow;

// The allocation's shadow, made if need be; NULL when memory runs out.
RaceShadow *shadow_of(Allocation *allocation);
void shadow_free(RaceShadow *shadow);

// Starts a new use; older ones may be dropped or merged. NULL when memory runs out.
AllocationUse *shadow_add_use_locked(RaceShadow *shadow, const Work *work);
AllocationUse *shadow_find_use_locked(RaceShadow *shadow, uint64_t serial);

JournalChunk *shadow_add_chunk_locked(AllocationUse *use, size_t room); // NULL when memory runs out
void use_count_bytes(AllocationUse *use, size_t bytes);                 // as a part of its journal
bool shadow_journals_are_long(void);                                    // those of the whole process
bool shadow_journal_is_full(const AllocationUse *use, uint64_t size);   // one of reads or atomics

// Keeps a read for later, if the allocation is still deferring those of this launch and has room; else gives false.
bool shadow_defer_box(RaceShadow *shadow, uint64_t serial, const BoxRecord *record);
void shadow_record_box(ShadowTables *tables, const BoxRecord *record, const RecordWindow *window);

// Enters in the tables what this use has deferred.
void use_flush_locked(RaceShadow *shadow, AllocationUse *use);
// The same, after the writes of earlier uses.
void shadow_flush_locked(RaceShadow *shadow, AllocationUse *use);

// Settles the uses that are not ordered before `work` (NULL for the host) and could touch the bytes from `lowest` to
// `highest` in one of these classes. Gives the classes that unordered work has in the tables.
AccessClasses shadow_flush_unordered_locked(RaceShadow *shadow, const Work *work, AccessClasses classes,
                                            uint64_t lowest, uint64_t highest);

// Enters the writes that earlier uses have deferred: all those before `use`, or with NULL the retired ones.
void shadow_flush_writes_locked(RaceShadow *shadow, const AllocationUse *use);
void shadow_drop_retired_locked(RaceShadow *shadow, size_t first, size_t count);
void use_drop_journal(AllocationUse *use); // what it held then counts as recorded

void use_each_access(const AllocationUse *use, JournalVisitor *visit, void *context);

// Room for a scattered write of all of it, and some more.
static inline size_t shadow_longest_journal(const RaceShadow *shadow) {
    return shadow->tables.size + shadow->tables.size / 2 + ((size_t)1 << 20);
}

static ALWAYS_INLINE void shadow_note_filtered_read(RaceShadow *shadow) {
    if (!__atomic_load_n(&shadow->has_filtered_reads, __ATOMIC_RELAXED))
        __atomic_store_n(&shadow->has_filtered_reads, true, __ATOMIC_RELAXED);
}

static ALWAYS_INLINE void shadow_note_writer(RaceShadow *shadow, const Work *work, bool changes) {
    if (LIKELY(writers_have(&shadow->writers, work, changes))) return;
    pthread_mutex_lock(&shadow->lock);
    writers_add(&shadow->writers, work, changes);
    pthread_mutex_unlock(&shadow->lock);
}

// Whether a silent store's record may have taken the place of a change that is just as unordered with `work`.
static inline bool shadow_may_hide_change_locked(const RaceShadow *shadow, const Work *work) {
    return writers_unordered(&shadow->writers.changing, work) && writers_unordered(&shadow->writers.all, work) > 1;
}

static inline AccessClasses classes_against(AccessClass class) {
    return ((1u << CLASS_COUNT) - 1) & ~(class == CLASS_READ ? 1u << CLASS_READ : 0);
}

static inline bool use_is_box(const AllocationUse *use) { return use->bytes.high; }

// Whether it is a launch with writes in its journal.
static inline bool use_has_writes(const AllocationUse *use) {
    return !use_is_box(use) && use->deferred & 1u << CLASS_WRITE;
}

static inline bool use_each_range(const AllocationUse *use, Range within, RunVisitor *visit, void *context) {
    return box_each_range(use->box ?: BOX_OF_BYTES(use->bytes.high - use->bytes.low), use->bytes.low, within, visit,
                          context);
}
