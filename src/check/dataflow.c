#include "check/dataflow.h"

#include "check/known_causes.h"
#include "ir/dataflow.h"
#include "ir/slice.h"

static bool may_overlap(const IrInstruction *a, PtxSpace space) {
    return !space || !ptx_space(a->written) || ptx_space(a->written) == space;
}

// The calls that lead from some function to an access, and the access.
typedef struct SitePath {
    const Site *sites;
    size_t count;
} SitePath;

// Marks the stores at the site, and gives their space. One that is elsewhere is made after the function has ended.
static PtxSpace mark_stores(const IrFunction *function, SitePath store, bool *is_store) {
    PtxSpace space = 0;
    bool has_store = false;
    ARRAY_EACH (each, &function->instructions) {
        if (store.count != 1 || each->site != *store.sites || (each->opcode != IR_STORE && each->opcode != IR_ATOMIC))
            continue;
        space = has_store && space != ptx_space(each->written) ? 0 : ptx_space(each->written);
        has_store = is_store[ir_index(function, each)] = true;
    }
    ARRAY_EACH (each, &function->instructions)
        if (!has_store) is_store[ir_index(function, each)] = ir_leaves(each);
    return space;
}

// A site may have several loads, and a race does not tell which one it was. So each that can come first must do. A
// load in a callee is gathered there, or else the call's results must be.
static bool is_gathered(const KernelCode *code, const IrFunction *function, SitePath load, SitePath store) {
    bool *is_store = calloc(function->instructions.count, sizeof *is_store), holds = true;
    if (!is_store) return false;
    PtxSpace space = mark_stores(function, store, is_store);
    bool is_call = load.count > 1, shares_call = is_call && store.count > 1 && *load.sites == *store.sites;
    ARRAY_EACH (each, &function->instructions) {
        if (!holds || each->site != *load.sites) continue;
        if (is_call ? each->opcode != IR_CALL : each->opcode != IR_LOAD || !may_overlap(each, space)) continue;
        const PtxOperand *target = is_call ? &each->written->operands[1] : NULL;
        const IrFunction *callee = target && target->kind == PTX_OPERAND_FUNCTION
                                       ? code->callee(code->kernel, target->function->definition)
                                       : NULL;
        if (callee && is_gathered(code, callee, (SitePath){load.sites + 1, load.count - 1},
                                  (SitePath){store.sites + 1, shares_call ? store.count - 1 : 0}))
            continue;
        bool *is_fed = shares_call ? NULL : ir_find_collectives_fed(function, each);
        holds = is_fed && ir_find_route(function, each, is_fed, is_store) != IR_ROUTE_AROUND;
        free(is_fed);
    }
    free(is_store);
    return holds;
}

bool dataflow_is_gathered(const KernelCode *code, Site load, Site store) {
    Site loads[MAX_SITE_PATH], stores[MAX_SITE_PATH + 1];
    SitePath to_load = {loads, site_path(load, loads)}, to_store = {stores, site_path(store, stores)};
    return to_load.count && is_gathered(code, code->entry, to_load, to_store);
}

static bool signals_mbarrier(const PtxInstruction *written) {
    return written->operation == PTX_OP_MBARRIER
               ? ptx_has(written, PTX_MOD_ARRIVE) || ptx_has(written, PTX_MOD_ARRIVE_DROP)
               : ptx_has(written, PTX_MOD_COMPLETE_TX_BYTES);
}

bool dataflow_is_gathered_before_arrival(const IrFunction *function, Site load) {
    bool *signals = calloc(function->instructions.count, sizeof *signals), holds = false;
    if (!signals) return false;
    ARRAY_EACH (each, &function->instructions) signals[ir_index(function, each)] = signals_mbarrier(each->written);
    ARRAY_EACH (each, &function->instructions) {
        if (each->site != load || each->opcode != IR_LOAD || !may_overlap(each, PTX_SPACE_SHARED)) continue;
        bool *is_fed = ir_find_collectives_fed(function, each);
        IrRoute route = is_fed ? ir_find_worst_route(function, each, is_fed, signals) : IR_ROUTE_AROUND;
        free(is_fed);
        if (route != IR_NO_ROUTE) holds = route == IR_ROUTE_THROUGH;
        if (route == IR_ROUTE_AROUND) break;
    }
    free(signals);
    return holds;
}

bool dataflow_is_refill(const IrFunction *function, Site store) {
    size_t count = function->values.count;
    bool *from_shared = calloc(count, 3 * sizeof *from_shared), holds = false;
    if (!from_shared) return false;
    bool *from_elsewhere = from_shared + count;
    ir_mark_loaded(function, from_shared, from_elsewhere, from_elsewhere + count);
    ARRAY_EACH (each, &function->instructions)
        holds |= each->opcode == IR_STORE && each->site == store &&
                 ir_any_marked(from_elsewhere, each->operands + 1, each->count - 1) &&
                 !ir_any_marked(from_shared, each->operands + 1, each->count - 1);
    free(from_shared);
    return holds;
}

bool *dataflow_find_racy(const IrFunction *function, const char *kernel) {
    bool *is_racy = calloc(function->values.count, sizeof *is_racy);
    if (!is_racy) return NULL;
    ARRAY_EACH (each, &function->instructions)
        if (each->opcode == IR_LOAD && known_cause_holds(kernel, KNOWN_RACY_READ, each->site))
            ir_mark(is_racy, IR_OUTPUTS(each));
    ir_slice_forwards(function, is_racy);
    return is_racy;
}

bool dataflow_is_misled(const IrFunction *function, const char *kernel, Site store) {
    bool *is_racy = dataflow_find_racy(function, kernel), holds = false;
    ARRAY_EACH (each, &function->instructions)
        holds |= is_racy && each->opcode == IR_STORE && each->site == store && is_racy[ir_input(each, 0)];
    free(is_racy);
    return holds;
}
