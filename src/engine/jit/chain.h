// Code that calls a function's handlers in turn, in place of the loop in sched/warp.c.
//
// That loop calls every handler from the same few places, and some processors, in a virtual machine above all, predict
// none of those calls. Here each op has a call of its own, and the op that it gives is compared with those that can
// follow. The chain stops exactly where the loop would; it may also give up on any op, and the loop goes on with that.
//
// It gives up on each op that a debugger has marked, and in debugged code on each that does more than compute, load or
// branch. Such an op gets no entry. Debugged code also heeds `chain_break`.
#pragma once

#include "base/text.h"
#include "engine/code.h"

// For one op. Offsets are into the code, and 0 is none.
typedef struct ChainLink {
    uint32_t sequence, sequence_end; // the compiled sequence that starts here, and the op after it
    uint32_t entry;                  // the handler that enters the chain here
    uint32_t call;
    bool is_reached;
} ChainLink;

// `links` has one for each op, zeroed but for the sequences.
void emit_chain(Text *code, const Code *function, ChainLink *links);
