#include "engine/decode/signals.h"

#include "engine/traits.h"
#include "ir/polling.h"

void find_signals(Builder *builder) {
    const IrFunction *function = &builder->code->ir;
    bool signals = false;
    ARRAY_EACH (each, &function->instructions) {
        signals |= each->opcode == IR_ATOMIC && each->outputs && ir_value(function, each->operands[0])->use_count;
        if (each->opcode != IR_LOAD || !ptx_has(each->written, PTX_MOD_VOLATILE)) continue;
        PackedTraits packed = {info_of(each)->traits};
        bool escapes;
        IrPolling polling = ir_polling_of(function, each, &escapes);
        packed.traits.polling = escapes && polling != IR_POLLS ? IR_ESCAPES : polling;
        info_of(each)->traits = packed.bits;
        signals |= packed.traits.polling == IR_POLLS;
    }
    if (signals && builder->function->is_kernel) builder->kernel->signals = true;
}
