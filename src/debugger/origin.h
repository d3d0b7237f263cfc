// Finds the moment at which a bad or never-written value was made, for `cuda origin`.
#pragma once

#include "debugger/view.h"

// Says where the value at an address was made, or with no size, an operand of the thread's next instruction. Gives
// false for an ordinary value. Otherwise the next reverse-continue goes there.
bool origin_choose(const ThreadView *view, uint64_t address, uint64_t size, Text *words);
bool origin_is_chosen(void);
void origin_cancel(void);

// Gives the next thread that may have made it: the one that holds it, and then the first that made any there.
bool origin_next_suspect(ThreadId *thread);
// After an operation of that thread.
bool origin_is_made(const DebugEvent *event, ThreadId thread);
