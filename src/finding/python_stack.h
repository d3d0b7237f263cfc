// The Python frames above a call, when the program is or holds an interpreter. Thread-safe, and no function here waits
// for the interpreter's lock.
#pragma once

#include "finding/host_frames.h"

// The program or library that holds the interpreter; NULL if there is none.
const HostFile *python_interpreter(void);

// Differs when the frames do, and is 0 when there are none. It costs a few loads for each frame.
uint64_t python_stack_key(void);

// Appends a line for each frame of this thread, innermost first, as Python's faulthandler writes them:
//   File "app.py", line 3 in main
void python_stack_append(Text *lines);

// These two stand around a call that hands work to PyTorch's autograd threads and waits for it. Meanwhile those
// threads' frames go on with the caller's, unless there are several callers.
void python_stack_begin_backward(void);
void python_stack_end_backward(void);
