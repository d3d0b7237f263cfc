#include "engine/decode/signals.h"

#include "engine/traits.h"
#include "ir/polling.h"

void find_signals(Builder *builder) {
    const IrFunction *function = &builder->code->ir;
    ARRAY_EACH (each, &function->instructions) {
        if (each->opcode != IR_LOAD || !ptx_has(each->written, PTX_MOD_VOLATILE)) continue;
        PackedTraits packed = {info_of(each)->traits};
        packed.traits.polling = ir_polling_of(function, each);
        info_of(each)->traits = packed.bits;
    }
}
