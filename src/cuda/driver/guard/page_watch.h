// Guarding that needs to know nothing about the program. A page is protected only against accesses of which every one
// would be a race. One that pending work uses in part stays open, and is compared with a copy later.
//
// Call these under the guard's lock.
#pragma once

#include "base/ranges.h"
#include "model/allocation.h"

// Notes what to do about some of an allocation's addresses. Gives false if the plan is void and must be begun again.
MUST_CHECK bool page_watch_add(Allocation *allocation, Range addresses, bool may_protect);
void page_watch_discard(void);
bool page_watch_is_idle(void); // nothing is noted
// Protects what was noted, through the guard.
void page_watch_apply(bool (*protect)(Allocation *allocation, Range pages, bool against_reads));

// Reports what the host has changed since the copies were made, and drops them. Call it before work runs, and before
// the host sees any end.
void page_watch_compare(void);
void page_watch_forget(const Allocation *allocation);
