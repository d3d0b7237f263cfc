// The bounds that a function holds in registers: %wc_lowN and %wc_highN, for its root N.
//
// The assembler spills what is live across a call at the place where it is made, so a call of the helper that never
// runs would slow every thread. The bounds of arguments, which live longest, are therefore spilled to local memory
// around such calls, in the code that leads to them. Those that a launch passes are read again for each use.
#pragma once

#include "gpu/instrument/variants.h"

typedef struct RootBounds {
    // All the root's accesses start and end on multiples of this; 0 if it has none. With the upper bound rounded down
    // to it, an access of that size needs only its address compared.
    uint8_t granule;
    int8_t parameter_slot;            // or -1
    uint32_t loaded_at, needed_until; // instructions
} RootBounds;

enum { MAX_SPILLED = 8 };

typedef struct BoundsRegisters {
    RootBounds *by_root;
    size_t root_count;
    uint32_t spillable[MAX_SPILLED]; // roots
    size_t spillable_count;
    unsigned spilled; // a bit for each of those that is in memory, where the text has come to
} BoundsRegisters;

// `targets` are the analysis's, perhaps with some left out. The caller frees `by_root`, which is NULL when memory runs
// out.
BoundsRegisters bounds_registers_find(FunctionAnalysis *analysis, const CheckTarget *targets,
                                      const BoundsParameter *parameter);

// The rest write PTX. This one declares the bounds, and empties them.
void bounds_registers_declare(const BoundsRegisters *registers, Text *out);

// Spills the bounds that the instruction at `index` or a later one may need, and reloads them.
void bounds_spill(BoundsRegisters *registers, Text *out, size_t index);
void bounds_reload(BoundsRegisters *registers, Text *out);

// These go before each use of a root's registers, and after each change.
void bounds_fetch(const BoundsRegisters *registers, Text *out, uint32_t root);
void bounds_changed(const BoundsRegisters *registers, Text *out, uint32_t root);

// A 64-bit operand. Passing it to the helper keeps the assembler from turning the spilled bounds into registers again.
const char *bounds_spill_address(const BoundsRegisters *registers);
