// Which object each value may point into, so that an access can be checked against the one that it means.
//
// The analysis ignores the order of instructions: a value has one provenance, true of all that is ever put in it.
// A variable as root is a promise, since leaving it is a finding; any other root only says where to cache bounds.
#pragma once

#include "base/map.h"
#include "ir/ir.h"
#include "ptx/depot.h"

typedef enum IrRootKind {
    IR_ROOT_ARGUMENT, // eight bytes of a kernel's parameter, at `offset`
    IR_ROOT_VARIABLE, // `size` bytes of it from `offset`; a size of 0 is all of dynamic shared memory
    IR_ROOT_VALUE,    // one that was loaded, passed in, or chosen among several
} IrRootKind;

typedef struct IrRoot {
    IrRootKind kind;
    const PtxVariable *variable;
    uint64_t offset, size;
    const char *name; // of a piece of the local depot, if it has one
} IrRoot;

typedef enum __attribute__((packed)) IrPointerKind {
    IR_NOT_SET,
    IR_INDEX,         // made from values of at most 32 bits, so no pointer
    IR_WIDE,          // any 64-bit value
    IR_MAYBE_POINTER, // `root` plus something, where the root may be only a number
    IR_POINTER,       // `root` plus something
    IR_EXPOSED,       // made from the address of a variable in a way that we do not follow
} IrPointerKind;

typedef struct IrPointer {
    IrPointerKind kind;
    bool is_exact;   // all that was added to the root were indices
    bool is_start;   // nothing was
    bool is_generic; // a variable's address has been through cvta
    bool is_remote;  // it has been through mapa, so it may be another block's
    uint32_t root;
} IrPointer;

typedef struct IrProvenance {
    const IrFunction *function;
    IrPointer *values;
    ARRAY(IrRoot) roots;
    Map root_numbers;
    PtxDepotPieces pieces;
    bool failed; // for want of memory
} IrProvenance;

// It needs definitions, and borrows the function.
IrProvenance ir_find_provenance(const IrFunction *function);
void ir_free_provenance(IrProvenance *provenance);

// The root that stands for the value itself.
uint32_t ir_value_root(IrProvenance *provenance, IrValue value);

static inline const IrRoot *ir_root_of(const IrProvenance *provenance, IrPointer pointer) {
    return pointer.kind == IR_MAYBE_POINTER || pointer.kind == IR_POINTER ? &provenance->roots.items[pointer.root]
                                                                          : NULL;
}

// The argument that the instruction loads into its n-th output, as a pointer with a root; else IR_NOT_SET.
IrPointer ir_loaded_argument(IrProvenance *provenance, const IrInstruction *instruction, size_t n);
