// In an annotated pool, an access is held to the piece that its pointer came from, where that is a kernel's argument.
#pragma once

#include "engine/memory/region.h"

// The region is the piece that an access lands in. If the access was meant for another, gives the pointer to that; else
// 0.
uint64_t pool_meant_pointer(const Warp *warp, const Op *op, const Region *region);

// The same, for the lanes of a transfer. A pointer to a piece's start may also be the end of the piece before, so an
// access to that strays only if other lanes stay behind.
uint64_t pool_pointer_left(const Transfer *transfer);
