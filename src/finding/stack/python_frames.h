// Walks this thread's frames in CPython 3.10 or later, whether or not the thread holds the interpreter's lock.
#pragma once

#include "base/text.h"

typedef struct PythonFrame {
    const void *record; // the interpreter's
    void *code, *file, *function;
    int position; // in bytes of bytecode
} PythonFrame;

// An address inside the interpreter, or 0 if there is none.
uintptr_t python_find_interpreter(void);

// Start from a zeroed frame, after that has been called. Gives false when there are no more.
bool python_next_frame(PythonFrame *frame);

int python_frame_line(const PythonFrame *frame); // below 1 if it has none

// Appends a frame's `file` or `function`, with an escape such as \xe9 for all that is not printable ASCII.
void python_append_string(Text *text, void *string);
