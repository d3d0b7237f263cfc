// Makes the factors of a slab's product, and carries their undefined bits into its sums.
#pragma once

#include "engine/instructions/async_matrix/slab.h"
#include "engine/state/state.h"

void packed_begin(PackedLines *packed, unsigned lines, unsigned line_bytes);
void packed_taint(PackedLines *packed, size_t byte, Taint taint);
void packed_taint_word(PackedLines *packed, size_t first_byte, Undefined undefined);

void factors_decode(Factors *factors, const SlabKernel *kernel, const PackedLines *packed, ElementFormat format);
void factors_negate(Factors *factors);

// How many scales each line of the instruction's operands has; 0 if it has none.
unsigned scales_in_line(const PtxInstruction *instruction);

// A word has a byte for each scale, from `first_byte` on.
typedef struct LineScales {
    PtxType type;
    unsigned count, first_byte;
    uint32_t word;
    Undefined undefined;
} LineScales;
void factors_scale(Factors *factors, unsigned line, const LineScales *scales);

// A sparse row keeps two of every four units, which are halves or, for small types, bytes. Two bits of metadata say
// which each was. This puts
// the terms of a slab in their places, with zeros between them.
void factors_spread(Factors *a, const uint64_t metadata[SLAB_ROWS], ElementFormat format);

// A sum is undefined if its own row of A or column of B is. An integer zero hides its partner.
// A NaN or an infinity that the product has made gets a taint of its own.
void slab_spread_taints(Warp *warp, const Op *op, const SlabProduct *product, SlabColumn *taints);
