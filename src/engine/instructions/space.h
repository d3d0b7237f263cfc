// Instructions that make, convert and test addresses.
#pragma once

#include "engine/lower/operands.h"
#include "engine/state/state.h"

Lowering lower_space;

static inline uint64_t address_without_rank(uint64_t address) {
    return address & ~((uint64_t)UINT32_MAX >> SHARED_RANK_SHIFT << SHARED_RANK_SHIFT);
}

// The shared address at the same place in the block of this rank.
static inline uint64_t address_in_rank(uint64_t address, uint64_t rank) {
    return address_without_rank(address) | (rank + 1) << SHARED_RANK_SHIFT;
}

// Likewise, as mapa gives it: an address in the warp's own block holds no rank.
static inline uint64_t mapped_address(const Warp *warp, uint64_t address, uint64_t rank) {
    return rank == warp->block->rank ? address_without_rank(address) : address_in_rank(address, rank);
}
