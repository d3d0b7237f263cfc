// Hot arithmetic becomes machine code.
//
// A stretch is a run of steps in one basic block that only compute: it reads and writes nothing but the warp's rows,
// so every check stays in the handlers. Its code is a handler like any other, and takes the place of its first op's.
// Steps keep theirs, for warps with undefined bits and for lanes that come in halfway. Nothing that a run shows
// depends on what has been compiled: the results, the count of ops and the order of turns are the same.
#pragma once

#include "virtual/code.h"

#ifdef ZYDIS_SONAME
// Has the code's stretches count their runs, if they can be compiled here. Gives false when memory runs out.
bool native_watch(Kernel *kernel, Code *code);
void native_free(Kernel *kernel);
#else
static inline bool native_watch(UNUSED Kernel *kernel, UNUSED Code *code) { return true; }
static inline void native_free(UNUSED Kernel *kernel) {}
#endif
