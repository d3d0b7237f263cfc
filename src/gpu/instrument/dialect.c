#include "gpu/instrument/dialect.h"

#include <string.h>

enum { OLDEST_VERSION = 41, OLDEST_TARGET = 30, FIRST_WITH_SUBNORMALS = 20 };

const char *dialect_obstacle(const PtxModule *unit) {
    if (unit->address_bits != 64) return "its PTX has 32-bit addresses";
    return unit->demotes_doubles ? "its PTX has map_f64_to_f32" : NULL;
}

void dialect_write_header(Text *out, const PtxModule *unit) {
    if (unit->version >= OLDEST_VERSION && unit->architecture >= OLDEST_TARGET) {
        text_append(out, unit->text, unit->header_size);
        return;
    }
    static const char independent[] = ", texmode_independent";
    unsigned version = max_u64(unit->version, OLDEST_VERSION);
    text_printf(out, ".version %u.%u\n.target sm_%u%s%s\n.address_size 64\n", version / 10, version % 10,
                (unsigned)max_u64(unit->architecture, OLDEST_TARGET),
                memmem(unit->text, unit->header_size, independent + 2, strlen(independent + 2)) ? independent : "",
                unit->has_debug_info ? ", debug" : "");
}

static bool flushes_on_old_targets(const PtxInstruction *instruction) {
    PtxOperation operation = instruction->operation;
    bool has_floats = false;
    for (size_t i = 0; i < instruction->type_count; i++) has_floats |= instruction->types[i] == PTX_F32;
    if (operation == PTX_OP_SET || operation == PTX_OP_SLCT) has_floats = instruction->types[1] == PTX_F32;
    return has_floats && !ptx_has(instruction, PTX_MOD_FTZ) &&
           (ptx_operation_family(operation) == PTX_FAMILY_ARITHMETIC || operation == PTX_OP_CVT ||
            operation == PTX_OP_SETP || operation == PTX_OP_SET || operation == PTX_OP_SLCT);
}

// The first cards flush subnormal floats to zero unasked, and their mad names no rounding.
void dialect_write_instruction(Text *out, const PtxModule *unit, const PtxInstruction *instruction) {
    const char *start = unit->text + instruction->start, *end = unit->text + instruction->end;
    const char *spelling = instruction->spelling;
    const char *found = unit->architecture < FIRST_WITH_SUBNORMALS && flushes_on_old_targets(instruction)
                            ? memmem(start, end - start, spelling, strlen(spelling))
                            : NULL;
    const char *rest = found ? found + strlen(ptx_operation_name(instruction->operation)) : end;
    text_append(out, start, rest - start);
    if (found) text_printf(out, "%s.ftz", instruction->operation == PTX_OP_MAD ? ".rn" : "");
    text_append(out, rest, end - rest);
}
