// A card's tensor maps are opaque. For each that the program encodes we keep a twin in our own form, under a hash of
// the card's bytes. The latest few thousand are kept. Thread-safe.
#pragma once

#include "gpu/protocol.h"
#include "model/tensor_map.h"

// Kernels work out the same.
uint64_t tensor_map_key(const void *theirs);

void tensor_twin_keep(uint64_t key, const TensorMap *ours);
// Only the bits of `mask` are compared; it has at least the lower 32.
bool tensor_twin_find(uint64_t key, uint64_t mask, TensorMap *ours);
