// Brings a thread to where the one in focus is, since a warp does not move while another is stepped.
#pragma once

#include "debugger/view.h"

// Gives false if the thread is to stay where it is: it is there already, or it cannot get there from where it is.
bool catch_up_begin(const DebugEvent *event, ThreadId focus, ThreadId thread);
// For that event and each that follows. Sets *is_over when the thread has arrived, or never will.
DebugVerdict catch_up_check(const DebugEvent *event, bool *is_over);

// Whether the user has seen this warp stopped here, before it had to wait for a thread to catch up. True only once.
bool catch_up_take_seen(const DebugEvent *event);
void catch_up_forget(void);
