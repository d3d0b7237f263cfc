// The instruction descriptor of a tcgen05.mma, which gives its shape and types when it runs.
#pragma once

#include "engine/instructions/async_matrix/slab.h"
#include "engine/state/state.h"

typedef struct ProductShape {
    ElementFormat a, b;
    PtxType d, scale_type;
    unsigned blocks, rows, n; // `rows` are each block's
    // Fewer than 128 rows either use half of the lanes, or have their columns cut into parts, one below another.
    bool uses_half;
    unsigned parts;
    unsigned scales, a_scale_byte, b_scale_byte; // how many each line has, and where in its word
    unsigned selector;
    bool is_sparse, saturates, negates, transposes_a, transposes_b;
} ProductShape;

// Gives false, having reported it and failed the launch, for one that a card would refuse or that we do not run.
bool product_shape_of(Warp *warp, const Op *op, LaneMask lanes, uint32_t descriptor, ProductShape *shape);
