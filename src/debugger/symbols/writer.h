// What the files that make a symbol file share.
//
// The module's own DWARF is read into a tree of entries. Addresses and locations in it are rewritten, entries are added
// for what it lacks, and the tree is written out again. Nothing fails on the spot: a DwarfWriter remembers.
#pragma once

#include "debugger/symbols/symbol_file.h"
#include "ptx/dwarf.h"

typedef struct DwarfEntry DwarfEntry;

// A DwarfRawAttribute, or one of ours, which may also have the form exprloc or sec_offset.
typedef struct DwarfAttribute {
    uint32_t name, form; // a name of 0 is not written
    uint64_t number;     // for an address or a block that was read, its offset in .debug_info
    const void *bytes;
    size_t size;
    DwarfEntry *target;
    struct DwarfAttribute *next;
} DwarfAttribute;

struct DwarfEntry {
    uint64_t tag, offset;
    DwarfAttribute *attributes;
    DwarfEntry *children, *last_child, *next;
};

// X(constant, name)
#define SECTIONS(X) \
    X(TEXT, ".text") \
    X(INFO, ".debug_info") \
    X(ABBREVIATIONS, ".debug_abbrev") \
    X(LINES, ".debug_line") \
    X(LOCATIONS, ".debug_loc") \
    X(RANGES, ".debug_ranges") \
    X(FRAMES, ".debug_frame") \
    X(SYMBOLS, ".symtab") \
    X(NAMES, ".strtab")
#define X(constant, name) SECTION_##constant,
typedef enum ElfSection { SECTIONS(X) SECTION_COUNT } ElfSection;
#undef X

typedef struct DwarfWriter {
    SymbolFile *file;
    Arena arena;
    Text sections[SECTION_COUNT];
    DwarfEntry *unit;
    Map file_numbers; // in the line table, by name
    ARRAY(const char *) file_names;
    Map labels;     // the address of each, by name
    Map sources;    // the text of each, by path
    Map namespaces; // by parent and name
    Map described;  // the FunctionRanges that have an entry
    DwarfEntry *plain_types[PTX_TYPE_COUNT];
    DwarfEntry spare_entry; // these two are handed out when memory runs out
    DwarfAttribute spare_attribute;
    bool failed;
} DwarfWriter;

// bytes.c
void put_fixed(Text *out, uint64_t value, unsigned size);
void put_uleb(Text *out, uint64_t value);
void put_sleb(Text *out, int64_t value);
void put_terminated(Text *out, const char *string);
void patch_word(Text *out, size_t at, uint32_t value);
static inline void patch_length(Text *out, size_t at) { patch_word(out, at, out->length - at - sizeof(uint32_t)); }

// entries.c
DwarfEntry *entry_add(DwarfWriter *writer, DwarfEntry *parent, uint64_t tag);
DwarfAttribute *entry_find(const DwarfEntry *entry, uint32_t name);
DwarfAttribute *entry_set(DwarfWriter *writer, DwarfEntry *entry, uint32_t name, uint32_t form, uint64_t number);
void entry_drop(const DwarfEntry *entry, uint32_t name);
void entry_set_name(DwarfWriter *writer, DwarfEntry *entry, const char *name);
void entry_set_type(DwarfWriter *writer, DwarfEntry *entry, DwarfEntry *type);
void entry_set_location(DwarfWriter *writer, DwarfEntry *entry, const Text *expression);
void entries_write(DwarfWriter *writer);

// read.c: adds the module's entries to the unit. Gives false if they are damaged; what was read until then stands.
bool entries_read(DwarfWriter *writer);
const PtxDebugSection *module_section(const DwarfWriter *writer, const char *name); // never NULL

// Where a variable is declared: some of a function's instructions, or with no function, the whole module.
typedef struct DwarfScope {
    const FunctionRange *range;
    uint32_t first, end;
    const Map *names; // the function's registers, by name, numbered from 1
} DwarfScope;

// translate.c
void entries_translate(DwarfWriter *writer);
uint64_t label_address(const DwarfWriter *writer, const PtxDebugSection *section,
                       uint64_t offset); // 0 if there is none

// names.c: gives an entry the name that it has in the source, which may move it into a namespace.
void name_restore(DwarfWriter *writer, DwarfEntry *entry, bool is_at_top);
// Lets a function see the variables of the namespaces that it is in.
void name_import_namespaces(DwarfWriter *writer, DwarfEntry *function, const char *mangled);

// locations.c
void location_translate(DwarfWriter *writer, DwarfEntry *variable, const DwarfScope *scope);
void location_in_register(DwarfWriter *writer, DwarfEntry *variable, const DwarfScope *scope, uint32_t index);
void location_of_variable(DwarfWriter *writer, DwarfEntry *entry, const PtxVariable *variable);
void location_of_parameter(DwarfWriter *writer, DwarfEntry *entry, const DwarfScope *scope,
                           const PtxVariable *parameter);

// declared.c: lists the variables that these lines declare, as optimised out.
typedef struct LineSpan {
    const char *file;
    uint32_t first, last;
} LineSpan;
void span_include(LineSpan *span, const SourcePoint *point);
void declare_optimized_out(DwarfWriter *writer, DwarfEntry *scope, DwarfEntry *type, LineSpan span);

// synthesize.c: entries for what the module does not describe.
DwarfEntry *base_type(DwarfWriter *writer, const char *name, unsigned encoding, unsigned size);
void entries_synthesize(DwarfWriter *writer);
void entries_for_device(DwarfWriter *writer);

// The compiler's own routines have no lines in a module that has some. gdb steps over them.
static inline bool is_described(const DwarfWriter *writer, const FunctionRange *range) {
    return range->has_lines || !writer->file->module->has_lines;
}

// With -G, what comes before the first statement is at column 0.
static inline bool is_prologue(SourcePoint point) { return !point.column; }

// lines.c
uint64_t file_number(DwarfWriter *writer, const char *name);
SourcePoint point_of(const DwarfWriter *writer, const FunctionRange *range, uint32_t instruction);
void lines_write(DwarfWriter *writer);

// elf.c
typedef enum CalledBy { CALLED_BY_DEVICE, CALLED_BY_HOST, CALLED_BY_NONE } CalledBy;
void elf_add_function(DwarfWriter *writer, const char *name, uint64_t start, uint64_t end, CalledBy caller);
void elf_write(DwarfWriter *writer, uint64_t start, Text *elf);
