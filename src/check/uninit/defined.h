// Which bits of memory were never written: the part that copies and fills use.
#pragma once

#include "base/ranges.h"
#include "model/allocation.h"

// Starts a new allocation as never written. Without this call, or with the check off, it counts as defined.
void defined_begin(Allocation *allocation);
void defined_release(Allocation *allocation);

// Its shadow. A module's variable or pinned memory has none until a bad value is stored there. Thread-safe; NULL if
// there can be none.
struct Definedness *defined_make_shadow(Allocation *allocation);

// After a fill, whose elements may be NaNs on purpose.
void defined_note_fill(const Allocation *allocation, uint32_t value, unsigned element_size);

// The allocation is about to be freed, or the run ends. Warns of results in it that were computed from never-written
// values, unless the host has fetched what it wanted of it.
void defined_check_unfetched(const Allocation *allocation);

// The host, a fill or a library wrote these bytes.
void defined_write(Allocation *allocation, uint64_t offset, uint64_t size);

// Notices if all of it has come to be written, so that it need be tracked no more. No kernel may be running.
void defined_settle(Allocation *allocation);

// A copy between allocations carries the state along.
void defined_copy(Allocation *to, uint64_t to_offset, const Allocation *from, uint64_t from_offset, uint64_t size);

// The host fetches these bytes through `call`. Reports those that were computed from never-written values.
void defined_fetch(const Allocation *allocation, uint64_t offset, uint64_t size, const char *call, HostStack stack);

// The same for an operator that computes on the host. Bad values go on through it, so they are not reported.
void defined_operate(const Allocation *allocation, uint64_t offset, uint64_t size, const char *call, HostStack stack);

// The Taint of the first bad value in these bytes, or 0. Moves their start up to its word.
uint32_t defined_next_fault(const Allocation *allocation, Range *bytes);

// Whether any of these bytes is not wholly defined; if so, *first is its offset.
bool defined_find_gap(const Allocation *allocation, uint64_t offset, uint64_t size, uint64_t *first);
// A routine reads the byte at such an offset. If a kernel stored it, this reports where the kernel got it, unless an
// earlier finding explains that, and gives true.
bool defined_trace_gap(const Allocation *allocation, uint64_t offset, const char *routine, HostStack stack);
