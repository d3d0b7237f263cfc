// A filter for shared memory: it shows cheaply that most accesses cannot race, so that they need not be judged.
//
// Each granule of memory has an owner word, which says who has touched it since the last barrier, and how. It knows
// only of barriers and of __syncwarp by whole warps, and it names no site. So it can suspect a race where there is
// none, but never overlooks one. A granule is as large as the smallest access so far.
#pragma once

#include "check/race/record.h"

// Zeroed but for `size`, it is empty and ready.
typedef struct OwnerFilter {
    uint32_t size; // of the memory
    uint32_t *granules;
    unsigned granule_log;
    uint32_t first_version, last_version; // words from before the first are void
} OwnerFilter;

// Adds a warp's access, of which only the place counts, and gives whether the access could race. `syncs` rises, from 0
// at the barrier, when all the warp's lanes have met.
bool owner_filter_add(OwnerFilter *filter, const Access *access, AccessKind kind, unsigned warp, uint32_t syncs,
                      bool is_in_step);

void owner_filter_after_barrier(OwnerFilter *filter);
void owner_filter_free(OwnerFilter *filter);
