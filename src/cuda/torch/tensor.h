// The bytes of a strided tensor, and what the checks make of an operator's use of them.
#pragma once

#include "check/arithmetic/nonfinite.h"
#include "check/box.h"
#include "model/work.h"

// With neither of the first two, only its bounds are checked. With the third, moves.h tells what becomes defined.
typedef enum TensorUse { TENSOR_READ = 1, TENSOR_WRITTEN = 2, TENSOR_MOVED = 4 } TensorUse;

typedef struct StridedTensor {
    uint64_t address, element_size, rank;
    const int64_t *sizes, *strides;
} StridedTensor;

typedef struct TensorBox {
    uint64_t address;
    TensorUse use;
    Box box;
    PtxType real_type; // as in a CallOperand
} TensorBox;

typedef ARRAY(TensorBox) TensorBoxes;

// Each gives false when memory runs out. For each tensor, `words` has its address, TensorUse, element size, dtype and
// rank; then its sizes; then its strides.
MUST_CHECK bool tensor_boxes_add(TensorBoxes *boxes, const StridedTensor *tensor, int32_t dtype, TensorUse use);
MUST_CHECK bool tensor_boxes_add_words(TensorBoxes *boxes, const uint64_t *words, size_t count);

// From its first element to the end of its last; 0 if it has none.
uint64_t tensor_reach_bytes(const StridedTensor *tensor);

// Where these bytes are, or NULL if they do not lie in one live allocation. It takes no lock.
uint8_t *tensor_bytes(uint64_t address, uint64_t size);

// Reports a box that does not lie in one live allocation, and gives whether they all do.
bool tensor_boxes_check(const TensorBoxes *boxes, const Work *work);

// Whether all that they read is defined.
bool tensor_boxes_are_defined(const TensorBoxes *boxes);

// The worst number in those that are changed in place. Ask before they are.
Finiteness tensor_boxes_worst_updated(const TensorBoxes *boxes);
// The same for a tensor of the host that has one element.
Finiteness tensor_worst_number(const StridedTensor *tensor, int32_t dtype);

// For boxes that passed: judges the reads, and then the writes. `given` is the worst of the operator's other inputs.
void tensor_boxes_touch(const TensorBoxes *boxes, Finiteness given, const Work *work);
