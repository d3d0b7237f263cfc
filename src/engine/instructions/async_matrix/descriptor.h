// Reads the matrices in shared memory that wgmma and tcgen05 name by descriptors.
#pragma once

#include "check/async.h"
#include "engine/instructions/async_matrix/factors.h"
#include "engine/state/state.h"

// All in bytes, and by true offsets in a block's shared memory.
typedef struct MatrixDescriptor {
    uint32_t start, leading, stride;
    uint32_t width; // of the swizzle; UNIT_BYTES for none
    uint32_t atom;  // what the swizzle keeps together
    uint32_t base_offset;
} MatrixDescriptor;

MatrixDescriptor descriptor_of_wgmma(uint64_t bits);
// Gives false, having reported it and failed the launch, for one that a card would refuse or that we do not run.
bool descriptor_of_tcgen05(Warp *warp, const Op *op, LaneMask lanes, uint64_t bits, MatrixDescriptor *descriptor);

// One thread's reading of one block's memory.
typedef struct SharedReader {
    Warp *warp;
    const Op *op;
    unsigned lane;
    Block *owner;
    UnitSet units; // that it has read
} SharedReader;

void shared_reader_begin(SharedReader *reader, Warp *warp, const Op *op, unsigned lane, Block *owner);
// Hands what it has read to the race check, as these lanes' read that lasts until that kind of completion.
void shared_reader_judge(const SharedReader *reader, LaneMask lanes, CompletionKind completion);

typedef struct SharedMatrix {
    const char *name;
    MatrixDescriptor descriptor;
    unsigned element_bytes; // matters only if it is transposed
    unsigned padded_bits;   // if not 0, a unit starts with sixteen elements of this size, and each is given a byte
    bool is_transposed;
} SharedMatrix;

// Fills `count` lines of `packed` from its line `to` on, with the matrix's from `first` on. What is out of bounds is
// reported, and read as zeros.
void shared_matrix_read(SharedReader *reader, const SharedMatrix *matrix, unsigned first, unsigned count,
                        PackedLines *packed, unsigned to);
