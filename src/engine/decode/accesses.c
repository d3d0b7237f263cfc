#include "engine/decode/accesses.h"

#include "engine/state/access_cache.h"

bool number_accesses(Kernel *kernel, Code *code) {
    for (Op *op = code->ops; op < code->ops + code->op_count; op++) {
        OpInfo *info = op->info->ir->selection;
        if ((opcode_of(op) != IR_LOAD && opcode_of(op) != IR_STORE) || info->count > ACCESS_NUMBER_OPERAND) continue;
        op->operands[ACCESS_NUMBER_OPERAND] = (int32_t)(kernel->access_count++ & INT32_MAX);
        if (!info->batch) continue;
        AccessRepeat *repeats = ARENA_NEW(&kernel->arena, AccessRepeat, info->batch - 1);
        if (!repeats) return false;
        for (size_t i = 1; i < info->batch; i++) repeats[i - 1] = (AccessRepeat){op[i].detail - op->detail, op[i].site};
        info->repeats = repeats;
    }
    return true;
}
