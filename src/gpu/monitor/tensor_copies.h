// Judges tensor copies by their maps' twins.
#pragma once

#include "check/bounds/bad_tensor_copy.h"
#include "gpu/monitor/allocations.h"

// Whether a launch needs no checks for copies of this form, with the card's map at `theirs` and `room` bytes for each
// tile. Thread-safe.
bool tensor_copies_are_safe(const void *theirs, const TensorRequest *form, uint64_t room);

// The rest is for the monitor's thread. This replies to a request of REQUEST_KIND_MAP.
Bounds tensor_map_reply(const CheckRequest *request, const PtxInstruction *copy, uint64_t requested_at);

typedef struct TensorVerdict {
    BadTensorCopy bad; // it points to the rest; the object of a tile is left to the caller
    TensorMap map;
    AccessVerdict row;
} TensorVerdict;

// For the other two kinds. Gives whether the copy is good.
bool tensor_copy_judge(const CheckRequest *request, const PtxInstruction *copy, uint64_t requested_at,
                       TensorVerdict *verdict);
