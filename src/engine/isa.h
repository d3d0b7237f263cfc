// The handlers that simd/ builds for each instruction set of the host. The rooms below it reach them through these
// tables.
#pragma once

#include "engine/traits.h"

struct CostProbe;
struct ProbeCounts;
struct Transfer;
struct TextureUse;

// The same as transfer_for and one transfer_next, for an atomic whose lanes all lie well within one object; else false.
typedef bool Locator(struct Transfer *transfer, const Op *op, Warp *warp, uint32_t size);

// Issues an asynchronous copy of 4, 8 or 16 defined bytes a lane, from the second operand's address to the first's.
// Gives false, having done nothing, for any that is out of the ordinary.
typedef bool LaneCopier(const Op *op, Warp *warp, uint32_t size);

typedef Handler *MemoryHandlerFinder(bool loads, Traits traits, size_t size, size_t count);

// For the first of a batch of loads; NULL if loads of that shape are not batched.
enum { LONGEST_BATCH = 16 }; // in rows
typedef Handler *BatchHandlerFinder(size_t size, size_t count);

// The handler for a comparison's op, or with `picks_bits` for that of the `and` which gives its first input; or NULL.
// A comparison's `target` is 0, or how many ops further on the branch on its result is, negated for an exit. Only
// copies of 32-bit rows lie between them.
typedef Handler *ComparisonFuser(const PtxInstruction *comparison, bool picks_bits);

// The usual sample, for all lanes at once. Gives false, having done nothing, for any that is out of the ordinary.
typedef bool WarpSampler(const struct TextureUse *use);

// Adds the cost of the requests that a probe has counted under its latest pattern to those of its accesses.
typedef void PatternCoster(const struct CostProbe *probe, struct ProbeCounts *counts, uint64_t windows);

// The handlers that are built for each instruction set, apart from arithmetic.
typedef struct VectorHandlers {
    MemoryHandlerFinder *memory;
    BatchHandlerFinder *batch;
    Handler *parameter[2]; // for 32-bit and 64-bit rows
    Handler *thread_id, *block_word, *collective;
    Handler *global_id; // a block's word times its input, plus a thread's id; `detail` has the two side by side
    Locator *locate;
    LaneCopier *copy_lanes;
    ComparisonFuser *fused_comparison;
    void (*broadcast64)(void *row, uint64_t value, LaneMask mask);
    void (*copy32)(void *row, const void *values, LaneMask mask);
    WarpSampler *sample;
    const struct SlabKernel *slab_kernel;
    Handler *access_probe;
    PatternCoster *cost_pattern;
} VectorHandlers;
extern const VectorHandlers vector_handlers_avx512, vector_handlers_avx2, vector_handlers_baseline;

typedef struct InstructionSet {
    unsigned vector_bytes;
    FormSelector *select, *select_matrix;
    const VectorHandlers *handlers;
} InstructionSet;
