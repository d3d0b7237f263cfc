// What a block keeps for wgmma and tcgen05. It is made on first use.
#pragma once

#include "check/units.h"
#include "engine/instructions/async_matrix/slab.h"
#include "engine/state/state.h"

// The latest run of one wgmma.mma_async, which its warp has not waited for.
typedef struct PendingProduct {
    const PtxInstruction *written;
    Site site;
    uint32_t group; // how many its warp had committed before
} PendingProduct;

typedef struct WgmmaQueue {
    ARRAY(PendingProduct) pending;
    uint32_t committed;
    bool has_fenced, is_fenced; // ever, and since the last commit
    bool holds_sums;            // its next product finds them in `held_sums`, and not in the registers
} WgmmaQueue;

// Room for one product at a time. Most of it is never touched.
typedef struct ProductScratch {
    PackedLines packed;
    Factors a, b;
    _Alignas(64) SlabColumn sums[MAX_COLUMNS], taints[MAX_COLUMNS];
    uint16_t faults[MAX_COLUMNS];
} ProductScratch;

enum { CORE_ROWS = 8, KEPT_PATTERNS_LOG = 5 };

// Where the units of an operand's first eight rows are, if it starts in the first chunk of shared memory.
typedef struct GroupPattern {
    uint64_t key; // of the layout; 0 for none
    uint32_t lowest, reach;
    uint64_t units; // these and the distances count from the lowest, and hold nothing if they reach past a chunk
    uint16_t distances[CORE_ROWS * MAX_LINE_BYTES / UNIT_BYTES];
} GroupPattern;

typedef struct TensorCores {
    WgmmaQueue queues[MAX_WARPS];
    struct Tmem *memory; // made on first use
    GroupPattern patterns[1 << KEPT_PATTERNS_LOG];
    ProductScratch scratch;
    _Alignas(64) SlabColumn held_sums[MAX_WARPS][MAX_COLUMNS];
} TensorCores;

// NULL when memory runs out, which fails the launch.
TensorCores *tensor_cores_of(Block *block);
void tensor_cores_reset(Block *block);
void tensor_cores_free(Block *block);
