// Answers the session, in gdb's own packets, while a launch is stopped.
#pragma once

#include "debugger/control.h"

// Appends the packet that tells gdb of a stop.
void stub_put_stop(const DebugStop *stop, Text *reply);

// What a packet asks of the launch.
typedef struct StubOrder {
    enum { ORDER_STAY, ORDER_RESUME, ORDER_BRING } kind;
    ResumeAction action;
    ThreadId thread; // to bring
} StubOrder;

// Appends the answer to a packet, which may move the stop's focus. One that gives another order has no answer yet.
StubOrder stub_answer(const char *packet, DebugStop *stop, Text *reply);

// queries.c: what the script behind the `cuda` commands asks. Gives false if the question is malformed.
bool query_answer(const char *question, DebugStop *stop, Text *answer);
bool query_take_thread(const char *at, ThreadId *thread); // gives false unless the launch has it
