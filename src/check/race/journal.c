#include "check/race/journal.h"

#include "check/race/compact_table.h"

static ALWAYS_INLINE void visit_lattice(const Lattice *lattice, Access *access, AccessClass class, AccessRecord first,
                                        JournalVisitor *visit, void *context) {
    uint64_t site_bits = (((uint64_t)1 << SITE_BITS) - 1) << SITE_SHIFT;
    for (uint32_t index = 0, total = __atomic_load_n(&lattice->total, __ATOMIC_ACQUIRE); index < total; index++) {
        JournalPosition position = lattice_position(lattice, index);
        AccessRecord stamp = stamp_at(first, position);
        access->origin = position.origin;
        visit(context, access, class, stamp);
        for (const AccessRepeat *repeat = lattice->repeats; repeat < lattice->repeats + lattice->repeat_count;
             repeat++) {
            access->origin = position.origin + repeat->distance;
            stamp.who = (stamp.who & ~site_bits) | (uint64_t)repeat->site << SITE_SHIFT;
            visit(context, access, class, stamp);
        }
    }
}

static ALWAYS_INLINE void visit_entries(const uint8_t *entries, size_t size, unsigned left_out, JournalVisitor *visit,
                                        void *context) {
    Access access = {0};
    for (size_t at = 0; at < size;) {
        AccessClass class;
        AccessRecord stamp;
        unsigned followers = journal_followers(entries + at);
        bool has_lattice = ((const JournalEntry *)(entries + at))->place & ENTRY_LATTICE;
        at += journal_read(entries + at, &access, &class, &stamp);
        if (has_lattice) {
            const Lattice *lattice = (const Lattice *)(entries + at);
            if (!(left_out >> class & 1)) visit_lattice(lattice, &access, class, stamp, visit, context);
            at += lattice_size(lattice->repeat_count);
        }
        for (unsigned turn = 0; !has_lattice && !(left_out >> class & 1) && turn <= followers; turn++) {
            visit(context, &access, class, stamp);
            access.origin += (uint64_t)WARP_SIZE * access.size;
            stamp.what += (uint64_t)1 << WARP_SHIFT;
        }
    }
}

void journal_each(const uint8_t *entries, size_t size, JournalVisitor *visit, void *context) {
    visit_entries(entries, size, 0, visit, context);
}

static bool note_compactly(const JournalReplay *replay, const Access *access, unsigned number, AccessRecord stamp) {
    bool is_better = replay->is_long && access->shape == SHAPE_SCATTERED && table_class(number) != CLASS_WRITE;
    if (!is_better && tables_have_room()) return false;
    CompactCursor *cursor = &replay->cursors[number];
    if (!cursor->table) cursor->table = compact_open(replay->tables, number, replay->serial);
    return cursor->table && compact_note(cursor, access, stamp, 0, COMPACT_REPLAYED);
}

static void note_access(void *context, const Access *access, AccessClass class, AccessRecord stamp) {
    const JournalReplay *replay = context;
    ShadowTables *tables = replay->tables;
    unsigned number = table_number(class, __builtin_ctz(access->size));
    if (replay->cursors && note_compactly(replay, access, number, stamp)) return;
    ShadowTable *table = tables->live >> number & 1 ? tables->at[number] : tables_open(tables, number);
    LinePiece pieces[MAX_PIECES];
    unsigned count = table ? pieces_cut(pieces, access, stamp, true) : 0;
    for (unsigned i = 0; i < count; i++)
        table_note(table, pieces[i].line, pieces[i].record, class == CLASS_WRITE, &replay->window);
}

void journal_replay(const uint8_t *entries, size_t size, JournalReplay *replay) {
    visit_entries(entries, size, replay->left_out, note_access, replay);
}
