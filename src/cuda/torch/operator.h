// PyTorch's own operators as operations on streams. kernel.c and warpcheck_hooks/virtual call these, without Python's
// lock.
//
// PyTorch's CPU code does the arithmetic, on the bytes of our allocations. As a rule the calling thread does that at
// once: it waits for the stream, which the checks do not take for a wait of the program's, computes, and then submits
// an operation that only tells the checks what was touched. In a graph, or behind work that waits for the program, the
// operation calls back to compute.
#pragma once

#include "cuda/torch/moves.h"
#include "cuda/torch/tensor.h"

#include <cuda.h>

// Where a call of an operator runs. `name` lasts as long as the process.
typedef struct OperatorPlace {
    const char *name;
    int device;
    CUstream stream;
} OperatorPlace;

typedef struct OperatorAccesses {
    TensorBoxes boxes;
    ElementMoves moves;
    Finiteness given; // the worst of its numbers, and of what was in the tensors that it has changed in place
} OperatorAccesses;

// Whether an operator that moves elements must tell which, since its boxes would give the checks a wrong picture.
bool operator_needs_moves(const TensorBoxes *boxes, bool picks);

// Submits an operator that has been computed, and takes over the boxes.
CUresult operator_submit_boxes(const OperatorPlace *place, TensorBoxes *boxes, Finiteness given);

#pragma GCC visibility push(default)

const char *warpcheck_operator_name(const char *name); // a lasting copy; NULL without memory

typedef enum OperatorTurn { TURN_NOW, TURN_CAPTURED, TURN_HELD_UP } OperatorTurn;

// Waits until the stream's earlier work has really ended; but not in a capture, nor if that work waits for the program.
CUresult warpcheck_operator_wait(const OperatorPlace *place, OperatorTurn *turn);

void *warpcheck_operator_bytes(uint64_t address, uint64_t size); // tensor_bytes
bool warpcheck_operator_needs_moves(const uint64_t *words, size_t count, bool picks);
Finiteness warpcheck_operator_worst_updated(const uint64_t *words, size_t count);

// As tensor.h and moves.h have them.
typedef struct AccessWords {
    const uint64_t *words;
    size_t word_count;
    const uint64_t *to, *from;
    size_t move_count;
    bool are_picked;
    Finiteness given;
} AccessWords;

// Computes the operator with this number, and may tell by warpcheck_operator_refine what it touched this time. If it
// cannot, it leaves the reason in `why`.
typedef void OperatorReplay(uint64_t number, OperatorAccesses *refined, char *why, size_t capacity);
bool warpcheck_operator_refine(OperatorAccesses *refined, const AccessWords *accesses);

// `replay` is NULL for an operator that has been computed.
CUresult warpcheck_operator_submit(const OperatorPlace *place, const AccessWords *accesses, OperatorReplay *replay,
                                   uint64_t number);

// Reports an operator that cannot be run.
void warpcheck_operator_unsupported(const char *name, const char *why);

#pragma GCC visibility pop
