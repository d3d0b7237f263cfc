// What a kernel's code tells of its stores: through which argument each goes, and as which type.
#pragma once

#include "engine/state/state.h"
#include "ir/arguments.h"

typedef struct TypedStore {
    IrArguments through; // none if it may be to shared memory
    PtxType type;        // PTX_NONE if the value may be of any; integers are all PTX_S32
    IrArguments source;  // then, those that it was loaded through, if any
    Site site;
} TypedStore;

// Fills in the `typed_stores` of the kernel's entry, once. They take in the functions that it has called so far.
void typed_stores_find(Kernel *kernel);

// A load that may give a value unchanged, or NULL.
const Op *load_of(const Code *code, IrValue value);
