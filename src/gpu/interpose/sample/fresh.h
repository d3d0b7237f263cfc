// Proves a stream race with a kernel that no sample saw, such as one of PyTorch's own. The caller holds `mirror_lock`.
//
// A fresh block is one that was just filled with the pattern. If all the launches since then that no sample saw are
// unordered with a sampled one, unordered work wrote whatever has replaced the pattern. Arguments only tell which
// kernel to name.
#pragma once

#include "gpu/interpose/sample/pointers.h"
#include "model/work.h"

void fresh_blocks_add(Range block);
void fresh_blocks_drop(Range within);
bool fresh_blocks_exist(void);

// Whether a launch with these arguments is the first to be given one.
bool fresh_blocks_are_among(const LaunchPointers *pointers);
// `serial` is that of its work, or 0 if a sample has seen all that it did.
void fresh_blocks_note_launch(const LaunchPointers *pointers, uint64_t serial, CUstream stream);

// Before a sample: gives the race check what unordered work has written in its arguments' fresh blocks.
void fresh_blocks_reveal(const LaunchPointers *pointers, const Work *work);
