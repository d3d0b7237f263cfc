#pragma once

#include "gpu/interpose/driver.h"

// Whether the driver knows the address and the model does not, as with mapped, imported and modules' memory. The
// host checks cannot judge such a pointer by themselves.
bool is_foreign(uint64_t address);

// With the current call as its maker, on the current device.
Allocation made_by_call(Allocation wanted);

// For the memory of a graph's node, whose address the current call has stored.
void record_graph_allocation(const CUdeviceptr *pointer, uint64_t size, uint64_t padding);

// Notices which asynchronous frees have come to pass.
void memory_retire_frees(void);

// The context's memory is gone.
void memory_forget_context(CUcontext context);
