// Launches that are given a buffer which an unordered copy or fill may still be writing. The caller holds
// `mirror_lock`.
//
// That a kernel then touches the bytes is only presumed. With PTX, a sample tells. Without, it is at most a warning.
#pragma once

#include "gpu/interpose/sample/mirror.h"
#include "gpu/interpose/sample/pointers.h"
#include "model/work.h"

void given_note_write(const Mirror *target, Range bytes, uint64_t serial);
// Whether there is a write that a launch on this stream would not follow.
bool given_may_overlap(CUstream stream);
bool given_overlaps(const LaunchPointers *pointers, CUstream stream);
// Warns if such a write covers the whole of a buffer that the work is surely given.
void given_warn(const LaunchPointers *pointers, const Work *work, const char *mangled);
