#include "engine/state/hooks.h"

const DebuggerHooks *debugger_hooks;
const CompilerHooks *compiler_hooks;
ChainBreak chain_break;

const Op *run_marked(const Op *op, Warp *warp, uint8_t *registers, LaneMask mask) {
    return op->info->run(op, warp, registers, mask);
}
