// The source's variables and their types, from the debug information of -G. All of it belongs to its module.
#pragma once

#include "ptx/ptx.h"

typedef enum PtxSourceKind {
    PTX_SOURCE_OPAQUE, // a number, a union, or what we do not understand
    PTX_SOURCE_POINTER,
    PTX_SOURCE_REFERENCE,
    PTX_SOURCE_ARRAY, // of one dimension; its elements may be arrays
    PTX_SOURCE_STRUCT,
} PtxSourceKind;

typedef struct PtxSourceMember {
    const char *name; // NULL for a base class
    uint64_t offset;
    const struct PtxSourceType *type;
} PtxSourceMember;

typedef struct PtxSourceType {
    PtxSourceKind kind;
    uint64_t size;
    const struct PtxSourceType *target; // what it points to, or its element; never NULL for those kinds
    uint64_t count;                     // of elements or members
    const PtxSourceMember *members;
} PtxSourceType;

typedef struct PtxSourceVariable {
    const char *name;
    const PtxSourceType *type;
} PtxSourceVariable;

// Where a variable lives: in a function's register, or at an offset from a symbol such as a local depot.
typedef struct PtxHome {
    const char *owner;         // the function's name, or the symbol's
    const char *register_name; // NULL for a symbol
    uint64_t offset;
} PtxHome;

// NULL if there is none. Where several share a home and differ in type, that is opaque. Thread-safe.
const PtxSourceVariable *ptx_source_variable(const PtxModule *module, PtxHome home);

// These two are for frames.c.
struct DwarfIndex;
void source_variables_keep(const PtxModule *module, const struct DwarfIndex *dwarf);
uint64_t source_home_key(PtxHome home);
