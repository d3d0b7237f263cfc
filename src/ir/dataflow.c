#include "ir/dataflow.h"

#include "base/map.h"
#include "ir/cfg.h"
#include "ir/if_else.h"
#include "ir/locals.h"
#include "ir/slice.h"
#include "ptx/ptx.h"

void ir_mark_loaded(const IrFunction *function, bool *from_shared, bool *from_elsewhere, bool *points_to_shared) {
    ARRAY_EACH (cast, &function->instructions)
        if (cast->written->operation == PTX_OP_CVTA && ptx_space(cast->written) == PTX_SPACE_SHARED)
            ir_mark(points_to_shared, IR_OUTPUTS(cast));
    ir_slice_forwards(function, points_to_shared);
    ARRAY_EACH (load, &function->instructions) {
        PtxSpace space = ptx_space(load->written);
        if (load->opcode != IR_LOAD || space == PTX_SPACE_LOCAL || space == PTX_SPACE_PARAM) continue;
        bool is_shared = space == PTX_SPACE_SHARED || points_to_shared[ir_input(load, 0)];
        ir_mark(is_shared ? from_shared : from_elsewhere, IR_OUTPUTS(load));
    }
    ir_slice_forwards(function, from_shared);
    ir_slice_forwards(function, from_elsewhere);
}

// When it cannot tell, it may.
static bool may_hold_collective(Map *seen, const PtxInstruction *call) {
    enum { MAX_FUNCTIONS = 256 };
    if (call->operands[1].kind != PTX_OPERAND_FUNCTION) return true;
    const PtxFunction *callee = call->operands[1].function->definition;
    if (!callee || !callee->has_body || map_get(seen, (uintptr_t)callee)) return false;
    const PtxBody *body = ptx_body(callee, &(PtxError){0});
    if (!body || seen->count == MAX_FUNCTIONS || !map_put(seen, (uintptr_t)callee, seen)) return true;
    for (const PtxInstruction *at = body->instructions; at < body->instructions + body->instruction_count; at++)
        if (at->operation == PTX_OP_CALL ? may_hold_collective(seen, at)
                                         : ptx_operation_family(at->operation) == PTX_FAMILY_COLLECTIVE)
            return true;
    return false;
}

static bool is_collective(const IrInstruction *instruction) {
    PtxOperation operation = instruction->written->operation;
    if (instruction->opcode != IR_CALL)
        return instruction->opcode == IR_COLLECTIVE || operation == PTX_OP_MMA ||
               (operation == PTX_OP_WMMA && ptx_has(instruction->written, PTX_MOD_MMA));
    Map seen = {0};
    bool holds = may_hold_collective(&seen, instruction->written);
    map_free(&seen);
    return holds;
}

// What depends on one load. All the function's local variables count as one.
typedef struct Dependents {
    const IrFunction *function;
    bool *values, locals;
} Dependents;

static bool reaches_locals(const IrFunction *function, const IrInstruction *instruction) {
    if (ir_has(instruction, IR_ACCESSES)) return ir_accesses_local(function, instruction);
    IR_EACH_INPUT (input, instruction)
        if (instruction->opcode == IR_CALL && ir_points_to_local(function, *input)) return true;
    return false;
}

static bool depends(const Dependents *known, const IrInstruction *instruction) {
    return ir_any_marked(known->values, IR_INPUTS(instruction)) ||
           (known->locals && reaches_locals(known->function, instruction));
}

// Gives whether it found more.
static bool add_dependents(Dependents *known, const IrInstruction *instruction) {
    bool has_grown = ir_mark(known->values, IR_OUTPUTS(instruction));
    if (instruction->opcode == IR_BRANCH) {
        IrIfElse arms;
        ir_find_if_else(known->function, instruction, NULL, &arms);
        has_grown |= arms.join && ir_mark(known->values, arms.results, arms.result_count);
    }
    if (known->locals || instruction->opcode == IR_LOAD || !reaches_locals(known->function, instruction))
        return has_grown;
    return known->locals = true;
}

bool *ir_find_collectives_fed(const IrFunction *function, const IrInstruction *load) {
    Dependents known = {function, calloc(function->values.count, sizeof(bool))};
    bool *is_fed = known.values ? calloc(function->instructions.count, sizeof *is_fed) : NULL;
    for (bool has_grown = is_fed && add_dependents(&known, load); has_grown;) {
        has_grown = false;
        for (size_t i = 0; i < function->instructions.count; i++) {
            if (is_fed[i] || !depends(&known, &function->instructions.items[i])) continue;
            is_fed[i] = true;
            has_grown |= add_dependents(&known, &function->instructions.items[i]);
        }
    }
    for (size_t i = 0; is_fed && i < function->instructions.count; i++)
        is_fed[i] = is_fed[i] && is_collective(&function->instructions.items[i]);
    free(known.values);
    return is_fed;
}

// Each block keeps the best route to its start, which can only improve.
static IrRoute find_route(const IrFunction *function, const IrInstruction *start, const bool *stops, const bool *goals,
                          IrRoute after_stop) {
    uint8_t *on_entry = calloc(function->blocks.count, sizeof *on_entry);
    if (!on_entry) return IR_ROUTE_AROUND;
    IrRoute best = IR_NO_ROUTE;
    for (bool has_grown = true; has_grown;) {
        has_grown = false;
        for (uint32_t block = 0, next[2]; block < function->blocks.count; block++) {
            IrRoute route = on_entry[block];
            for (uint32_t i = function->blocks.items[block].first; i < function->blocks.items[block].end; i++) {
                if (goals[i] && route > best) best = route;
                if (stops[i] && route) route = after_stop;
                if (i == ir_index(function, start)) route = IR_ROUTE_AROUND;
            }
            for (unsigned n = ir_successors(function, block, next); n--;) {
                has_grown |= on_entry[next[n]] < route && next[n] <= block;
                on_entry[next[n]] = max_u64(on_entry[next[n]], route);
            }
        }
    }
    free(on_entry);
    return best;
}

IrRoute ir_find_route(const IrFunction *function, const IrInstruction *start, const bool *stops, const bool *goals) {
    return find_route(function, start, stops, goals, IR_ROUTE_THROUGH);
}

IrRoute ir_find_worst_route(const IrFunction *function, const IrInstruction *start, const bool *stops,
                            const bool *goals) {
    return find_route(function, start, stops, goals, IR_NO_ROUTE) ?: ir_find_route(function, start, stops, goals);
}
