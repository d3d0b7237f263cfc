// The DWARF sections that a module carries as .section directives.
#pragma once

#include "ptx/ptx.h"

// A place in a section that holds the address of something outside the sections. Its bytes are zero.
typedef struct PtxDebugReference {
    uint64_t offset;
    const char *symbol; // a label of some function's body, a variable, a parameter or a function
    int64_t addend;
    uint8_t size;
} PtxDebugReference;

// References to sections and to their labels are filled in, as offsets from the start of the section.
typedef struct PtxDebugSection {
    const uint8_t *bytes;
    size_t size;
    const PtxDebugReference *references; // by offset
    size_t reference_count;
} PtxDebugSection;

// Assembles a section, such as ".debug_info", on first use. It is empty if the module lacks it. Thread-safe.
const PtxDebugSection *ptx_debug_section(const PtxModule *module, const char *name, PtxError *error);

// The reference at that offset, or NULL.
const PtxDebugReference *ptx_debug_reference_at(const PtxDebugSection *section, uint64_t offset);

// Whether it is in an inlined function whose name is known. Otherwise it has the name of its caller.
static inline bool ptx_is_in_named_inline(const PtxSource *source) {
    return source->inlined_at && source->point.function != source->inlined_at->point.function;
}

// The path that a .file directive gives for that number, or NULL.
const char *ptx_file_name(const PtxModule *module, uint64_t number);
