// All entries of a module's DWARF in one array, ordered by offset, so that a reference is a binary search and an
// entry's children are those that follow it at a greater depth. Anything malformed ends the reading; what was read
// stands.
#pragma once

#include "base/array.h"
#include "ptx/dwarf.h"

enum { DWARF_MAX_HOPS = 64 };

// What we need of an entry.
typedef struct DwarfSummary {
    uint64_t offset, tag;
    uint32_t depth;
    const char *name, *linkage_name;
    const char *start, *end; // labels
    uint32_t call_file, call_line;
    uint64_t type, origin; // offsets of entries; 0 for none
    uint64_t size, count;
    const char *depot; // the symbol that its location starts from
    uint64_t depot_offset;
    uint64_t register_letters; // of the register that it lives in, with the last letter lowest; or 0
    uint64_t member_offset, location_list;
    bool has_member_offset, has_location_list;
} DwarfSummary;

typedef struct DwarfIndex {
    unsigned pointer_size;
    ARRAY(DwarfSummary) entries;
} DwarfIndex;

// With the module's lock held. The caller frees the entries.
DwarfIndex dwarf_index_read(const PtxModule *module);
const DwarfSummary *dwarf_entry_at(const DwarfIndex *dwarf, uint64_t offset);
// The mangled name of a function, or of the one that an entry is an instance of.
const char *dwarf_function_name(const DwarfIndex *dwarf, const DwarfSummary *entry);

// For an expression that is just a register: as `register_letters`. Else 0.
uint64_t dwarf_register_letters(DwarfCursor expression);
