// Puts a tensor copy's bad accesses into words. Both devices report through here.
#pragma once

#include "check/thread_set.h"
#include "model/tensor_box.h"

typedef enum TensorProblem { TENSOR_TILE_MISALIGNED, TENSOR_TILE_OVERRUN, TENSOR_BAD_ROW } TensorProblem;

typedef struct BadTensorCopy {
    TensorProblem problem;
    const TensorMap *map; // NULL if it is not known, which only a misaligned tile allows
    TensorRequest request;
    Object object;
    uint64_t address, size; // of the tile, or of the row
    bool lacks_coordinates;
} BadTensorCopy;

FindingKind bad_tensor_copy_kind(const BadTensorCopy *copy);
// One wrong map is one bug, however many lines use it.
uint64_t bad_tensor_copy_key(const BadTensorCopy *copy);
void bad_tensor_copy_word(const BadTensorCopy *copy, Finding *finding);

// Says what the map holds, where the box starts, and where the map was made. `request` may be NULL.
void finding_about_tensor_copy(Finding *finding, const TensorMap *map, const TensorRequest *request);
