// What a debugger can see of a block's mbarriers. The rules of inspect.h hold.
#pragma once

#include "base/text.h"
#include "engine/inspect.h"

// Appends a few lines for each mbarrier of the thread's block: its phase and counts, what has signalled it, the copies
// that are in flight as far as the thread's warp knows, and who waits. Nothing if the block has used none.
void inspect_describe_mbarriers(const LiveThread *thread, Text *text);
// Appends a line for each cp.async that the thread has not waited for, and one for such groups of wgmma.
void inspect_describe_groups(const LiveThread *thread, Text *text);
