// Zeroed memory of any size that costs nothing until it is touched.
#pragma once

#include "base/base.h"

// This many bytes past the end may be read, so that a vector load needs no special case there.
enum { PAGES_SLACK = 64 };
enum { PAGES_ALIGNMENT = 64 };

// Smaller pieces come from the heap, already touched: a process may hold only some 65,000 mappings.
static inline bool pages_are_mapped(size_t size) { return size >= (size_t)128 << 10; }

// Huge pages are not asked for: in a virtual machine, first touching them measured six times slower.
MUST_CHECK void *pages_alloc(size_t size);
// A hint that these pages are about to be written: one call costs less than a fault for each.
void pages_populate(void *pages, size_t size);
// The same for the target of a copy or a fill, if it is large. Gives `bytes`.
void *pages_to_overwrite(void *bytes, size_t size);
void pages_clear(void *pages, size_t size); // the whole of it; large memory goes back to costing nothing
void pages_free(void *pages, size_t size);
