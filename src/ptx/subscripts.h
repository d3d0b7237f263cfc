// Finds the subscripts in an address that index an array inside a larger object: a member of a struct, or a row.
//
// Code built with -G adds up an address in the order of the source, a term for each member and subscript. Those terms
// are matched with the type of the variable that the sum starts from. A cast leaves no trace, so where the address
// could also be a walk through a flat pointer, only the text of the source tells.
#pragma once

#include "base/arena.h"
#include "ptx/source_variables.h"

enum { PTX_MAX_SUBSCRIPTS = 4 };

typedef struct PtxSubscript {
    const PtxOperand *bytes; // a 64-bit register: the index times the size of an element
    uint64_t length, element_size;
    const char *array; // as in "layout.extent" or "tile[]"
    bool is_row;
    bool may_be_flat; // the array starts the object, as in a[0][i] or p->first[i]
} PtxSubscript;

// For one function. `definitions` has each register's only one, or NULL.
typedef struct PtxSubscriptFinder {
    const PtxFunction *function;
    const PtxBody *body;
    const PtxInstruction **definitions;
    Arena *names;
} PtxSubscriptFinder;

// Gives false when memory runs out.
MUST_CHECK bool ptx_subscripts_begin(PtxSubscriptFinder *finder, Arena *scratch);

// For the address operand of an access; gives their count.
size_t ptx_find_subscripts(const PtxSubscriptFinder *finder, const PtxOperand *address,
                           PtxSubscript subscripts[PTX_MAX_SUBSCRIPTS]);

// For one that may be flat: whether its line of source can be read, and has that subscript and no cast to a pointer.
bool ptx_subscript_is_spelled(const PtxSubscript *subscript, const PtxInstruction *access);
