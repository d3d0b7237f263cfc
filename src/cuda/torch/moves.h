// What an operator that only moves elements about has done with each: `cat`, a cast, `x[i] = y`.
//
// Never-written bytes travel with the elements, as in a plain copy. An operator that picks elements by index touches
// only those, for the race check too.
#pragma once

#include "base/array.h"
#include "model/work.h"

// An element is its address, with its size in the top byte. It comes from another, or from one of these.
enum { ELEMENT_SIZE_SHIFT = 56, FROM_CONSTANT = 0, FROM_ARITHMETIC = 1 };

typedef struct ElementMove {
    uint64_t to, from;
    uint64_t count; // of consecutive elements
} ElementMove;

typedef struct ElementMoves {
    ARRAY(ElementMove) runs;
    bool are_picked;
} ElementMoves;

MUST_CHECK bool moves_add(ElementMoves *moves, const uint64_t *to, const uint64_t *from, size_t count);

// The elements' tensors have passed tensor_boxes_check.
void moves_touch(const ElementMoves *moves, const Work *work);
