// A block's tensor memory on Blackwell: 128 lanes of 512 columns of words. An address is a lane << 16 | a column.
#pragma once

#include "check/tensor_memory.h"
#include "engine/instructions/async_matrix/slab.h"
#include "engine/state/state.h"

enum { TENSOR_LANES = 128, TENSOR_COLUMNS = 512, TENSOR_SLABS = TENSOR_LANES / SLAB_ROWS, TENSOR_GRAIN = 32 };
enum { TENSOR_GRAINS = TENSOR_COLUMNS / TENSOR_GRAIN, ALL_SLABS = (1 << TENSOR_SLABS) - 1, ALL_ROWS = UINT16_MAX };

static inline unsigned tensor_lane(uint32_t address) { return address >> 16; }
static inline unsigned tensor_column(uint32_t address) { return address & UINT16_MAX; }

// Sixteen lanes. In the masks, a bit stands for each. `taints` and `undefined_bytes` count only where `tainted` says.
typedef struct TensorSlab {
    _Alignas(64) SlabColumn cells[TENSOR_COLUMNS];
    uint16_t written[TENSOR_COLUMNS], tainted[TENSOR_COLUMNS];
    SlabColumn taints[TENSOR_COLUMNS];
    uint8_t undefined_bytes[TENSOR_COLUMNS][SLAB_ROWS];
} TensorSlab;

// The latest allocation that held some columns.
typedef struct TensorAllocation {
    uint16_t first, count; // the count is 0 if there was none
    uint8_t warp;
    bool is_live;
    bool is_unclaimed; // the other block of the pair made it for both, and this one is yet to ask
    Site allocated, freed;
} TensorAllocation;

typedef struct Tmem {
    TensorAllocation grains[TENSOR_GRAINS];
    Site relinquished;
    TensorHistory history;
    TensorSlab slabs[TENSOR_SLABS];
} Tmem;

// NULL when memory runs out, which fails the launch.
Tmem *tensor_memory_of(Block *block);

// An instruction's use of one block's memory.
typedef struct TmemUse {
    Warp *warp;
    const Op *op;
    LaneMask lanes; // the one that issues it, or the whole warp
    Block *owner;
    Tmem *memory;
} TmemUse;

// The block itself, or with .cta_group::2 its pair. Gives how many, or 0 after a fault.
unsigned tensor_uses_of(Warp *warp, const Op *op, LaneMask lanes, TmemUse uses[2]);

// Checks an access, which `what` names. Gives false if it is out of bounds, and must be left out.
bool tensor_access(const TmemUse *use, TensorAccessKind kind, unsigned slabs, unsigned first, unsigned count,
                   const char *what);

bool tensor_is_defined(const TmemUse *use, unsigned slab, unsigned first, unsigned count);
void tensor_define(TensorSlab *slab, unsigned first, unsigned count);

// One word, by its lane of the memory.
static inline uint32_t *tensor_cell(const TmemUse *use, unsigned lane, unsigned column) {
    return &use->memory->slabs[lane / SLAB_ROWS].cells[column][lane % SLAB_ROWS];
}
Undefined tensor_undefined(const TmemUse *use, unsigned lane, unsigned column);
void tensor_mark(const TmemUse *use, unsigned lane, unsigned column, Undefined undefined);
