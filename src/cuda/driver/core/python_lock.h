// Python's global lock, which an operator that computes late needs. A thread may wait for that operator while it holds
// the lock, as extensions do, and must then let go of it. All of this is under the driver's lock.
#pragma once

#include <stdbool.h>

void python_lock_find(void); // once, in a process that runs CPython, and without the driver's lock
void python_lock_set_wanted(bool is_wanted);

// Lets go of it if it is wanted and this thread has it, and then gives what python_lock_take_back needs; else NULL.
void *python_lock_lend(void);
void python_lock_take_back(void *lent); // without the driver's lock, which Python's holder may be waiting for
