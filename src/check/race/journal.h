// Accesses that are written down but not yet judged.
//
// While accesses are known not to race, they go into a journal, at the cost of one sequential store. They enter the
// tables only when one turns up that might.
#pragma once

#include "check/race.h"
#include "check/race/lattice.h"
#include "check/race/shadow_table.h"

#include <string.h>

// An entry is followed by its access's offsets or halves, if it has any. Its repeats may come right after those: they
// share them, and in place of followers they count the repeats before them. Or a Lattice may come there.
typedef struct JournalEntry {
    uint64_t who, what; // a stamp, with the lanes in place of elements
    // From the top: origin, how many further warps went on from there in turn, whether it has a lattice, whether it is
    // a repeat, a mark for the owner's use, class, size_log, shape.
    int64_t place;
} JournalEntry;

enum { ENTRY_SIZE_SHIFT = 3, ENTRY_CLASS_SHIFT = 6, ENTRY_MARK = 1 << 8, ENTRY_REPEATS = 1 << 9 };
enum { ENTRY_LATTICE = 1 << 10, FOLLOWERS_SHIFT = 11, ORIGIN_SHIFT = 16 };
// In place of SHAPE_SCATTERED, for offsets that are a LanePattern's: the entry has only their address.
enum { ENTRY_BORROWS_OFFSETS = SHAPE_BOX + 1 };
enum { LARGEST_ENTRY = sizeof(JournalEntry) + sizeof(uint64_t) + sizeof(Lattice) + MAX_REPEATS * sizeof(AccessRepeat) };
_Static_assert(LARGEST_ENTRY >= sizeof(JournalEntry) + WARP_SIZE * sizeof(uint32_t), "offsets take less");

static ALWAYS_INLINE size_t journal_tail(AccessShape shape) {
    return (shape == SHAPE_SCATTERED ? WARP_SIZE : shape >= SHAPE_TWO_RUNS ? 2 : 0) * sizeof(uint32_t);
}

// There must be room for LARGEST_ENTRY. Gives the size that it took.
static ALWAYS_INLINE size_t journal_write(uint8_t *at, const Access *access, AccessClass class, AccessRecord stamp) {
    ASSERT(access->shape != SHAPE_BOX && access->mask);
    AccessShape shape = access->shape;
    uint64_t place = access->origin << ORIGIN_SHIFT | class << ENTRY_CLASS_SHIFT |
                     __builtin_ctz(access->size) << ENTRY_SIZE_SHIFT | shape;
    *(JournalEntry *)at = (JournalEntry){stamp.who, stamp.what | access->mask, (int64_t)place};
    if (shape == SHAPE_SCATTERED)
        memcpy(at + sizeof(JournalEntry), access->offsets, journal_tail(SHAPE_SCATTERED));
    else if (shape >= SHAPE_TWO_RUNS)
        memcpy(at + sizeof(JournalEntry), access->halves, sizeof access->halves);
    return sizeof(JournalEntry) + journal_tail(shape);
}

// Writes the repeats of the entry that has just been written, and gives their size.
static ALWAYS_INLINE size_t journal_write_repeats(uint8_t *at, const uint8_t *original, const AccessRepeat *repeats,
                                                  size_t count) {
    JournalEntry entry = *(const JournalEntry *)original;
    entry.who &= ~(uint64_t)(((1u << SITE_BITS) - 1) << SITE_SHIFT);
    entry.place |= ENTRY_REPEATS;
    for (size_t i = 0; i < count; i++, entry.place += 1 << FOLLOWERS_SHIFT)
        ((JournalEntry *)at)[i] = (JournalEntry){entry.who | (uint64_t)repeats[i].site << SITE_SHIFT, entry.what,
                                                 entry.place + ((int64_t)repeats[i].distance << ORIGIN_SHIFT)};
    return count * sizeof entry;
}

static inline unsigned journal_followers(const uint8_t *at) {
    int64_t place = ((const JournalEntry *)at)->place;
    return place & ENTRY_REPEATS ? 0 : place >> FOLLOWERS_SHIFT & 31;
}

// Adds a consecutive access to an entry that is no repeat, if it is the next warp's turn at the same instruction.
static ALWAYS_INLINE bool journal_extend(uint8_t *at, const Access *access, AccessRecord stamp) {
    JournalEntry *entry = (JournalEntry *)at;
    uint64_t warps = (entry->place >> FOLLOWERS_SHIFT & 31) + 1;
    bool follows = entry->who == stamp.who && entry->what + (warps << WARP_SHIFT) == (stamp.what | access->mask) &&
                   access->warp >= warps &&
                   (entry->place >> ORIGIN_SHIFT) + warps * WARP_SIZE * access->size == access->origin &&
                   1 << (entry->place >> ENTRY_SIZE_SHIFT & 7) == access->size;
    if (follows) __atomic_store_n(&entry->place, entry->place + (1 << FOLLOWERS_SHIFT), __ATOMIC_RELAXED);
    return follows;
}

// Sets where the access's lanes are, and nothing else of it. Gives the entry's size. It leaves out the followers
// and the lattice.
static ALWAYS_INLINE size_t journal_read(const uint8_t *at, Access *access, AccessClass *class, AccessRecord *stamp) {
    const JournalEntry *entry = (const JournalEntry *)at;
    int64_t place = entry->place;
    access->origin = place >> ORIGIN_SHIFT;
    access->mask = entry->what;
    access->size = 1 << (place >> ENTRY_SIZE_SHIFT & 7);
    access->shape = place & 7;
    *class = place >> ENTRY_CLASS_SHIFT & 3;
    *stamp = (AccessRecord){entry->who, entry->what >> WARP_SIZE << WARP_SIZE};
    size_t tail_size = journal_tail(access->shape);
    const uint8_t *tail = place & ENTRY_REPEATS ? (const uint8_t *)(entry - (place >> FOLLOWERS_SHIFT & 31)) - tail_size
                                                : at + sizeof *entry;
    access->offsets = (const uint32_t *)tail;
    if (access->shape >= SHAPE_TWO_RUNS) memcpy(access->halves, tail, sizeof access->halves);
    if (access->shape == (AccessShape)ENTRY_BORROWS_OFFSETS) access->shape = SHAPE_SCATTERED;
    return sizeof *entry + (place & ENTRY_REPEATS ? 0 : tail_size);
}

static inline void journal_mark(uint8_t *at) { ((JournalEntry *)at)->place |= ENTRY_MARK; }
static inline bool journal_is_marked(const uint8_t *at) { return ((const JournalEntry *)at)->place & ENTRY_MARK; }

// Visits every access that the entries stand for. Only the places of its lanes are set.
typedef void JournalVisitor(void *context, const Access *access, AccessClass class, AccessRecord stamp);
void journal_each(const uint8_t *entries, size_t size, JournalVisitor *visit, void *context);

// How a journal enters the tables.
typedef struct JournalReplay {
    ShadowTables *tables;
    RecordWindow window;
    unsigned left_out; // a bit for each class
    // With cursors, one for each table, compact tables take what the others lack room for; and if the journal is long,
    // all scattered reads and atomics.
    struct CompactCursor *cursors;
    uint64_t serial;
    bool is_long;
} JournalReplay;

void journal_replay(const uint8_t *entries, size_t size, JournalReplay *replay);
