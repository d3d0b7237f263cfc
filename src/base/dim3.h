// Comparing the shapes of grids and blocks, and taking them apart.
#pragma once

#include "base/base.h"

static inline bool dim3_equal(Dim3 a, Dim3 b) { return a.x == b.x && a.y == b.y && a.z == b.z; }
static inline uint32_t dim3_along(Dim3 shape, unsigned axis) {
    return axis == 0 ? shape.x : axis == 1 ? shape.y : shape.z;
}
