// When to send a launch's faults. Their counts are whole only at its end, so they wait for that, but not for long.
#pragma once

#include "engine/checks/fault_counter.h"

// Faults are counted while workers run, and sent between runs.
void fault_access(Warp *warp, const Op *op, unsigned lane, const BadAccess *access);
// The same for lanes that go wrong in the same way, on the same side of one object, each at its own address. `access`
// is the first lane's. Later lanes of this op in `range` are then only counted.
void fault_accesses(Warp *warp, const Op *op, LaneMask lanes, const uint64_t *addresses, const BadAccess *access,
                    BadRange range);
// Gives the finding to word if this is the first time, else NULL. Add further locations, but not the launch's.
Finding *fault_first(Warp *warp, Site site, LaneMask lanes, FindingKind kind, Severity severity, uint64_t key);
void faults_send(Launch *launch);
void faults_free(Launch *launch);

// Reports a fault that the handler found itself, such as a stale texture, once for its line and with the first of these
// lanes and the launch.
PRINTF_LIKE(6)
void warp_report(Warp *warp, const Op *op, LaneMask lanes, FindingKind kind, const char *hint, const char *message,
                 ...);

bool faults_are_overdue(const Launch *launch, uint64_t running_for);
