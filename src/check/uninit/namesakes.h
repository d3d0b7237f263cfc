// Without a device link, each file has its own copy of a header's __device__ or __constant__ variable. Once the host
// has set one copy, the others that nothing has set count as never written, and a kernel that reads one draws a
// warning.
#pragma once

#include "check/uninit/origin.h"
#include "model/work.h"

// A module's variable that has no initialiser. Thread-safe, like the rest.
void namesakes_add(Allocation *variable);
// The host has copied to some allocation.
void namesakes_note_copy(const Allocation *allocation, const Work *work);
// A kernel is the first to read such a copy.
void namesakes_report(const Origin *origin);
