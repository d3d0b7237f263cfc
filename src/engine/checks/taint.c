// Carries undefined bits through registers.
//
// A warp whose registers are all defined runs plain handlers and pays nothing. Once a load brings in undefined bits,
// each op runs through taint_run, which works out the outputs' bits from the op's flow, until the last tainted row is
// overwritten or dead.
//
// A branch on undefined bits is no fault if its arms only compute: what they set is undefined from their join on. Until
// then the lanes have a taint in one more row, after the registers, whose bits are 1 + the index of that branch.
#include "engine/checks/taint.h"

#include "check/quirks.h"
#include "check/uninit/known_bits.h"
#include "engine/checks/bad_values.h"
#include "engine/rows.h"
#include "engine/state/warp.h"
#include "engine/traits.h"
#include "ir/if_else.h"

#include <string.h>

static uint64_t type_mask(PtxType type) {
    unsigned bits = ptx_type_bits(type);
    return bits >= 64 ? UINT64_MAX : ((uint64_t)1 << bits) - 1;
}

LaneMask frame_tainted(const Frame *frame, int32_t place) {
    return frame->taints.rows && place >= 0 ? frame->taints.lanes[place / ROW_BYTES] : 0;
}

Undefined frame_taint(const Frame *frame, int32_t place, RowClass class, unsigned lane) {
    if (!(frame_tainted(frame, place) >> lane & 1)) return (Undefined){0};
    if (frame->taints.alike[place / ROW_BYTES].bits) return frame->taints.alike[place / ROW_BYTES];
    return (Undefined){row_read(frame->taints.bits + place, class, lane),
                       frame->taints.taints[place / ROW_BYTES][lane]};
}

static int32_t branch_taint_place(const Frame *frame) { return (int32_t)frame->code->register_bytes; }

static bool make_room(Frame *frame) {
    FrameTaints *taints = &frame->taints;
    size_t rows = frame->code->register_bytes / ROW_BYTES + 1;
    if (!taints->lanes) taints->lanes = calloc(rows, sizeof *taints->lanes);
    if (!taints->bits) taints->bits = calloc(rows, ROW_BYTES);
    if (!taints->taints) taints->taints = calloc(rows, sizeof *taints->taints);
    if (!taints->alike) taints->alike = calloc(rows, sizeof *taints->alike);
    return taints->lanes && taints->bits && taints->taints && taints->alike;
}

void frame_clear_taint(Warp *warp, Frame *frame, int32_t place, LaneMask lanes) {
    if (!frame_tainted(frame, place) || (frame->taints.lanes[place / ROW_BYTES] &= ~lanes)) return;
    if (!--frame->taints.rows) frame->taints.filter = 0;
    warp->tainted_rows--;
}

static void write_lanes(FrameTaints *taints, int32_t place, RowClass class, LaneMask lanes, Undefined undefined) {
    FOR_EACH_BIT (lane, lanes) {
        row_write(taints->bits + place, class, lane, undefined.bits);
        taints->taints[place / ROW_BYTES][lane] = undefined.taint;
    }
}

void frame_set_taints(Warp *warp, Frame *frame, int32_t place, RowClass class, LaneMask lanes, Undefined undefined) {
    undefined.bits &= class == ROW_PREDICATE ? 1 : class == ROW_32 ? UINT32_MAX : UINT64_MAX;
    if (!undefined.bits) {
        frame_clear_taint(warp, frame, place, lanes);
        return;
    }
    FrameTaints *taints = &frame->taints;
    if (!taints->rows && !make_room(frame)) {
        launch_out_of_memory(warp_launch(warp));
        return;
    }
    LaneMask *tainted = &taints->lanes[place / ROW_BYTES], others = *tainted & ~lanes;
    Undefined *alike = &taints->alike[place / ROW_BYTES];
    taints->rows += !*tainted;
    taints->filter |= row_filter(place);
    if (!*tainted && !warp->tainted_rows++) warp->stop = NULL; // out of the plain loop
    *tainted |= lanes;
    if (!others) *alike = undefined;
    if (alike->bits == undefined.bits && alike->taint == undefined.taint) return;
    if (alike->bits) write_lanes(taints, place, class, others, *alike);
    alike->bits = 0;
    write_lanes(taints, place, class, lanes, undefined);
}

void frame_set_taint(Warp *warp, Frame *frame, int32_t place, RowClass class, unsigned lane, Undefined undefined) {
    frame_set_taints(warp, frame, place, class, 1u << lane, undefined);
}

void frame_drop_taints(Warp *warp, Frame *frame, LaneMask lanes, const IrBlock *still_live) {
    const Code *code = frame->code;
    uint64_t filter = 0;
    for (uint64_t rest = frame->taints.filter; rest; rest &= rest - 1) {
        for (int32_t place = __builtin_ctzll(rest) * ROW_BYTES; place <= branch_taint_place(frame);
             place += 64 * ROW_BYTES) {
            bool is_kept = !(frame_tainted(frame, place) & lanes) || (still_live && place == branch_taint_place(frame));
            for (size_t i = 0; still_live && i < still_live->live_count && !is_kept; i++)
                is_kept = code->rows[still_live->live[i]].place == place;
            if (!is_kept) frame_clear_taint(warp, frame, place, lanes);
            if (frame_tainted(frame, place)) filter |= row_filter(place);
        }
    }
    frame->taints.filter = filter;
}

Taint taint_from(Warp *warp, unsigned lane, Origin origin) {
    origin.shape = warp_launch(warp)->shape;
    origin.launch = warp_launch(warp)->serial;
    origin.block = warp->block->index;
    origin.thread = warp_thread(warp, lane);
    return origin_intern(&origin);
}

bool taint_present(const Warp *warp) { return warp->tainted_rows; }

static LaneMask tainted_inputs(const Frame *frame, const OpInfo *info) {
    LaneMask lanes = 0;
    for (size_t i = info->outputs; i < info->count; i++) lanes |= frame_tainted(frame, info->operands[i]);
    return lanes;
}

bool taint_in_inputs(const Warp *warp, const Op *op, LaneMask mask) {
    return tainted_inputs(warp->frame, op->info) & mask;
}

Undefined taint_get(const Warp *warp, const Op *op, unsigned operand, unsigned lane) {
    int32_t place = op->info->operands[operand];
    if (!(frame_tainted(warp->frame, place) >> lane & 1)) return (Undefined){0};
    PtxType type = op->info->types[operand];
    Undefined undefined = frame_taint(warp->frame, place, row_class_of(type), lane);
    undefined.bits &= type_mask(type);
    return undefined;
}

void taint_set_lanes(Warp *warp, const Op *op, unsigned operand, LaneMask lanes, Undefined undefined) {
    if (!undefined.bits) return;
    PendingTaint pending = {
        warp->frame, op->info->operands[operand], __builtin_ctz(lanes), row_class_of(op->info->types[operand]),
        undefined,   lanes & (lanes - 1)};
    if (pending.class == ROW_PREDICATE) pending.undefined.bits = 1;
    if (!ARRAY_PUSH(&warp->block->cluster->pending, pending)) launch_out_of_memory(warp_launch(warp));
    if (!warp->tainted_rows) warp->stop = NULL;
}

void taint_set(Warp *warp, const Op *op, unsigned operand, unsigned lane, Undefined undefined) {
    taint_set_lanes(warp, op, operand, 1u << lane, undefined);
}

void taint_loaded(Warp *warp, const Op *load, LaneMask lanes, Taint taint) {
    uint64_t bits = traits_of(load).is_signed ? UINT64_MAX : type_mask(load->info->types[0]);
    for (unsigned i = 0; i < load->info->outputs; i++) taint_set_lanes(warp, load, i, lanes, (Undefined){bits, taint});
}

void taint_commit(Warp *warp) {
    Cluster *cluster = warp->block->cluster;
    ARRAY_EACH (pending, &cluster->pending)
        frame_set_taints(warp, pending->frame, pending->place, pending->class, 1u << pending->lane | pending->others,
                         pending->undefined);
    cluster->pending.count = 0;
}

// What all the tainted lanes of a row have, unless that is a quotient or an index; no bits if they may differ.
static Undefined alike_in(const Frame *frame, int32_t place) {
    Undefined alike = frame->taints.alike[place / ROW_BYTES];
    return taint_is_fault(alike.taint) && !taint_is_nonfinite(alike.taint) ? (Undefined){0} : alike;
}

// The toolkit's mathematical routines look up tables, and their own scratch arrays, within bounds for any argument.
static bool is_safe_lookup(const Warp *warp, const Op *op, unsigned operand, unsigned lane) {
    if (opcode_of(op) != IR_LOAD) return false;
    if (ir_accesses_scratch(&warp->frame->code->ir, op->info->ir))
        return frame_tainted(warp->frame, branch_taint_place(warp->frame)) >> lane & 1;
    unsigned base = traits_of(op).mode == ADDRESS_INDEXED ? op->info->count - 1 : operand;
    const Allocation *table = allocation_at(operand_read(op, warp->registers, base, lane));
    return table && quirk_applies(QUIRK_MATH_TABLE, table->name);
}

LaneMask taint_check_use(Warp *warp, const Op *op, unsigned operand, LaneMask mask, UseKind kind) {
    LaneMask lanes = 0;
    Taint reported = TAINT_EXCUSED;
    mask &= frame_tainted(warp->frame, op->info->operands[operand]);
    bool is_alike = mask && alike_in(warp->frame, op->info->operands[operand]).bits;
    FOR_EACH_BIT (lane, mask) {
        Undefined undefined = taint_get(warp, op, operand, lane);
        if (!undefined.bits) continue;
        if (taint_is_fault(undefined.taint)) {
            lanes |= (LaneMask)bad_value_use(warp, op, lane, undefined.taint, kind) << lane;
            continue;
        }
        lanes |= 1u << lane;
        if (kind == USE_ADDRESS && is_safe_lookup(warp, op, operand, lane)) {
            for (unsigned i = 0; i < op->info->outputs; i++)
                taint_set(warp, op, i, lane, (Undefined){UINT64_MAX, undefined.taint | TAINT_COMPUTED});
            continue;
        }
        if (undefined.taint != reported && !taint_is_excused(undefined.taint))
            origin_report(undefined.taint, &(Use){kind, warp_site(warp, op), .count = 1});
        if (is_alike && lane == (unsigned)__builtin_ctz(mask)) return mask;
        reported = undefined.taint;
    }
    return lanes;
}

void taint_check_address(Warp *warp, const Op *op, unsigned operand, LaneMask mask) {
    taint_check_use(warp, op, operand, mask, USE_ADDRESS);
}

// The undefined bits of the chosen inputs together, with the first one's taint, unless one is excused. Arithmetic
// on never-written bits matters more than a bad value does; where both are only moved, the bad value must not pass for
// such bits.
static Undefined join_inputs(const Warp *warp, const Op *op, unsigned lane, uint32_t operands) {
    Undefined joined = {0};
    for (unsigned i = op->info->outputs; i < op->info->count; i++) {
        Undefined input = i >= 32 || operands >> i & 1 ? taint_get(warp, op, i, lane) : (Undefined){0};
        if (!input.bits) continue;
        bool is_fault = taint_is_fault(input.taint),
             moves = op->info->flow == FLOW_MOVE || op->info->flow == FLOW_LOGIC;
        bool prevails =
            is_fault != taint_is_fault(joined.taint) && is_fault == moves && !taint_is_excused(joined.taint);
        if (!joined.bits || prevails || taint_is_excused(input.taint)) joined.taint = input.taint;
        if (!is_fault) joined.taint |= input.taint & TAINT_COMPUTED;
        joined.bits |= input.bits;
    }
    return joined;
}

// The first input that is the same register as this one.
static unsigned first_alike(const OpInfo *info, unsigned operand) {
    unsigned first = info->outputs;
    while (info->operands[first] != info->operands[operand]) first++;
    return first;
}

// A retry loop compares two copies of one word, whose never-written part is then the same in both.
static bool share_undefined_bits(const Warp *warp, const Op *op, unsigned lane) {
    unsigned first = op->info->outputs;
    Undefined a = taint_get(warp, op, first, lane), b = taint_get(warp, op, first + 1, lane);
    uint64_t difference =
        operand_read(op, warp->registers, first, lane) ^ operand_read(op, warp->registers, first + 1, lane);
    return a.bits == b.bits && a.bits != type_mask(op->info->types[first]) && !(difference & a.bits) &&
           !((a.taint | b.taint) & TAINT_COMPUTED);
}

// Whether the defined bits of two integers settle how they compare.
static bool is_decided(const Warp *warp, const Op *op, unsigned lane) {
    const OpInfo *info = op->info;
    uint64_t low[2], high[2];
    for (unsigned i = 0; i < 2; i++) {
        PtxType type = info->types[info->outputs + i];
        uint64_t mask = type_mask(type), sign = ptx_type_class(type) == PTX_CLASS_SIGNED ? mask ^ mask >> 1 : 0;
        uint64_t value =
            (row_read(op_row(op, warp->registers, info->outputs + i), row_class_of(type), lane) & mask) ^ sign;
        uint64_t undefined = taint_get(warp, op, info->outputs + i, lane).bits;
        low[i] = value & ~undefined;
        high[i] = value | undefined;
    }
    const PtxInstruction *instruction = info->instruction;
    if (join_inputs(warp, op, lane, UINT32_MAX << (info->outputs + 2)).bits) return false;
    if (first_alike(info, info->outputs + 1) == info->outputs) return true;
    if (ptx_has(instruction, PTX_MOD_EQ) || ptx_has(instruction, PTX_MOD_NE))
        return (low[0] & ~high[1]) || (low[1] & ~high[0]) || share_undefined_bits(warp, op, lane);
    bool asks_less = ptx_has(instruction, PTX_MOD_LT) || ptx_has(instruction, PTX_MOD_LO) ||
                     ptx_has(instruction, PTX_MOD_GE) || ptx_has(instruction, PTX_MOD_HS);
    return asks_less ? high[0] < low[1] || low[0] >= high[1] : high[0] <= low[1] || low[0] > high[1];
}

static uint64_t input_bits(const Warp *warp, const Op *op, unsigned operand, unsigned lane) {
    return operand_read(op, warp->registers, operand, lane) & type_mask(op->info->types[operand]);
}

static bool is_integer_arithmetic(const OpInfo *info) {
    if ((info->flow != FLOW_CARRY && info->flow != FLOW_COMPUTE) || !ir_has(info->ir, IR_COMPUTES) ||
        info->outputs > 2 || info->count - info->outputs > MAX_KNOWN_BITS_INPUTS)
        return false;
    for (unsigned i = 0; i <= info->count; i++) {
        PtxClass class = ptx_type_class(i < info->count ? info->types[i] : info->instruction->types[0]);
        if (class != PTX_CLASS_SIGNED && class != PTX_CLASS_UNSIGNED && class != PTX_CLASS_BITS) return false;
    }
    return true;
}

static bool integer_bits(const Warp *warp, const Op *op, unsigned lane, uint64_t undefined[2]) {
    const OpInfo *info = op->info;
    KnownBitsInputs inputs = {.count = info->count - info->outputs};
    for (unsigned i = 0, at = info->outputs; i < inputs.count; i++, at++) {
        inputs.at[i] =
            known_bits_of(info->types[at], input_bits(warp, op, at, lane), taint_get(warp, op, at, lane).bits);
        inputs.first[i] = first_alike(info, at) - info->outputs;
    }
    return known_bits_compute(info->instruction, &inputs, undefined);
}

static void flow_by_arithmetic(Warp *warp, const Op *op, LaneMask lanes) {
    Flow flow = op->info->flow;
    bool is_integer = is_integer_arithmetic(op->info);
    FOR_EACH_BIT (lane, lanes) {
        Undefined result = join_inputs(warp, op, lane, UINT32_MAX);
        if (!result.bits || (flow == FLOW_COMPARE && is_decided(warp, op, lane))) continue;
        uint64_t bits = result.bits, exact[2];
        bool is_exact = is_integer && integer_bits(warp, op, lane, exact);
        bits = flow == FLOW_CARRY    ? bits | -bits
               : flow == FLOW_HALVES ? (bits & 0xffff ? 0xffff : 0) | (bits >> 16 ? 0xffff0000 : 0)
                                     : UINT64_MAX;
        for (unsigned i = 0; i < op->info->outputs; i++)
            taint_set(
                warp, op, i, lane,
                (Undefined){is_exact ? exact[i] & type_mask(op->info->types[i]) : bits, result.taint | TAINT_COMPUTED});
    }
}

// A copy of an op whose operands are rows of its own, for running its handler on other values.
typedef struct ScratchOp {
    _Alignas(64) uint8_t rows[OP_OPERANDS][2 * ROW_BYTES];
    Op op;
    OpInfo info;
} ScratchOp;

static void scratch_prepare(ScratchOp *scratch, const Op *op, uint8_t *registers) {
    scratch->op = *op;
    scratch->info = *op->info;
    scratch->op.info = &scratch->info;
    scratch->info.operands = scratch->op.operands;
    for (unsigned i = 0; i < op->info->count; i++) {
        scratch->op.operands[i] = (int32_t)(i * sizeof scratch->rows[0]);
        memcpy(scratch->rows[i], op_row(op, registers, i), row_bytes(row_class_of(op->info->types[i])));
    }
}

static uint64_t scratch_output(const ScratchOp *scratch, unsigned output, unsigned lane) {
    return row_read(scratch->rows[output], row_class_of(scratch->info.types[output]), lane);
}

// Tries the handler with each input's undefined bits all clear and all set, and marks the output bits that differ.
static void flow_by_evaluation(Warp *warp, const Op *op, LaneMask lanes) {
    const OpInfo *info = op->info;
    uint32_t varied = 0;
    unsigned sources[OP_OPERANDS]; // one register has one value, however often it is named
    for (unsigned i = info->outputs; i < info->count; i++) {
        if (frame_tainted(warp->frame, info->operands[i]) & lanes && !(info->steering >> i & 1)) varied |= 1u << i;
        sources[i] = info->flow == FLOW_LOGIC ? first_alike(info, i) : i;
    }
    ScratchOp scratch;
    scratch_prepare(&scratch, op, warp->registers);
    uint64_t first[OP_OPERANDS][WARP_SIZE], differing[OP_OPERANDS][WARP_SIZE];
    // A moved bit has one source, so the two extremes are enough; logic needs every combination.
    for (uint32_t set = 0;; set = info->flow == FLOW_MOVE ? varied : (set - varied) & varied) {
        FOR_EACH_BIT (i, varied) {
            RowClass class = row_class_of(info->types[i]);
            FOR_EACH_BIT (lane, lanes) {
                uint64_t bits = frame_taint(warp->frame, info->operands[i], class, lane).bits,
                         value = row_read(scratch.rows[i], class, lane);
                row_write(scratch.rows[i], class, lane, set >> sources[i] & 1 ? value | bits : value & ~bits);
            }
        }
        op->info->run(&scratch.op, warp, scratch.rows[0], ALL_LANES);
        for (unsigned i = 0; i < info->outputs; i++) {
            FOR_EACH_BIT (lane, lanes) {
                if (!set) first[i][lane] = scratch_output(&scratch, i, lane);
                differing[i][lane] =
                    set ? differing[i][lane] | (first[i][lane] ^ scratch_output(&scratch, i, lane)) : 0;
            }
        }
        if (set == varied) break;
    }
    FOR_EACH_BIT (lane, lanes) {
        Undefined steering = join_inputs(warp, op, lane, info->steering);
        Taint taint = steering.bits ? steering.taint | TAINT_COMPUTED : join_inputs(warp, op, lane, varied).taint;
        if (!steering.bits && info->instruction->operation == PTX_OP_SELP) {
            bool takes_first = row_read(op_row(op, warp->registers, 3), ROW_PREDICATE, lane);
            taint = taint_get(warp, op, takes_first ? 1 : 2, lane).taint;
        }
        uint64_t undefined_bits = UINT64_MAX;
        if (steering.bits && info->instruction->operation == PTX_OP_SELP)
            undefined_bits = (input_bits(warp, op, 1, lane) ^ input_bits(warp, op, 2, lane)) |
                             join_inputs(warp, op, lane, varied).bits;
        for (unsigned i = 0; i < info->outputs; i++)
            taint_set(warp, op, i, lane, (Undefined){steering.bits ? undefined_bits : differing[i][lane], taint});
    }
}

static void flow(Warp *warp, const Op *op, LaneMask lanes) {
    const OpInfo *info = op->info;
    if ((info->flow == FLOW_MOVE || info->flow == FLOW_LOGIC) && info->count <= OP_OPERANDS)
        flow_by_evaluation(warp, op, lanes);
    else
        flow_by_arithmetic(warp, op, lanes);
}

// Whether the op's outputs are wholly undefined in this lane, whatever the values.
static bool spreads_to_all(const Warp *warp, const Op *op, unsigned lane) {
    const OpInfo *info = op->info;
    unsigned first = info->outputs;
    if (info->flow == FLOW_COMPUTE && !is_integer_arithmetic(info)) return true;
    // Which bits come from a bad read need not be known exactly, as nothing is reported of them.
    if (opcode_of(op) >= IR_ADD && opcode_of(op) <= IR_RESIZE &&
        taint_is_excused(join_inputs(warp, op, lane, UINT32_MAX).taint))
        return true;
    if ((opcode_of(op) != IR_ADD && opcode_of(op) != IR_SUB) || first != 1 || info->count != 3 ||
        info->operands[1] == info->operands[2])
        return false;
    uint64_t all = type_mask(info->types[0]);
    return taint_get(warp, op, 1, lane).bits == all || taint_get(warp, op, 2, lane).bits == all;
}

// Those of the lanes whose inputs have the first one's defined bits.
static LaneMask lanes_with_same_inputs(const Warp *warp, const Op *op, LaneMask lanes) {
    unsigned first = __builtin_ctz(lanes);
    for (unsigned i = op->info->outputs; i < op->info->count; i++) {
        RowClass class = row_class_of(op->info->types[i]);
        const void *row = op_row(op, warp->registers, i);
        uint64_t value = row_read(row, class, first), differences = 0;
        if (class == ROW_32)
            FOR_EACH_LANE (lane) differences |= ((const uint32_t *)row)[lane] ^ (uint32_t)value;
        FOR_EACH_BIT (lane, class != ROW_32 || differences ? lanes : 0)
            lanes &= ~((LaneMask)(row_read(row, class, lane) != value) << lane);
    }
    return lanes;
}

// Follows the first lane, and with it all that are alike. Gives them, or none if its inputs' rows are mixed.
static LaneMask flow_alike(Warp *warp, const Op *op, LaneMask lanes) {
    const OpInfo *info = op->info;
    unsigned first = __builtin_ctz(lanes);
    for (unsigned i = info->outputs; i < info->count; i++) {
        LaneMask tainted = frame_tainted(warp->frame, info->operands[i]);
        if (tainted & lanes && !alike_in(warp->frame, info->operands[i]).bits) return 0;
        lanes &= tainted >> first & 1 ? tainted : ~tainted;
    }
    if (spreads_to_all(warp, op, first)) {
        Undefined joined = join_inputs(warp, op, first, UINT32_MAX);
        for (unsigned i = 0; i < info->outputs && joined.bits; i++)
            taint_set_lanes(warp, op, i, lanes, (Undefined){UINT64_MAX, joined.taint | TAINT_COMPUTED});
        return lanes;
    }
    Cluster *cluster = warp->block->cluster;
    lanes = lanes_with_same_inputs(warp, op, lanes);
    size_t earlier = cluster->pending.count;
    flow(warp, op, 1u << first);
    while (earlier < cluster->pending.count) cluster->pending.items[earlier++].others = lanes & (lanes - 1);
    return lanes;
}

// Most often the lanes are of one or two sorts. The rest are followed one by one.
static void flow_warp(Warp *warp, const Op *op, LaneMask lanes) {
    for (LaneMask done = ALL_LANES; lanes && done & (done - 1); lanes &= ~done) done = flow_alike(warp, op, lanes);
    if (lanes) flow(warp, op, lanes);
}

static bool is_math_routine(const char *name) { return quirk_applies(QUIRK_MATH_ROUTINE, name); }

// It lasts until this thread asks again.
static const IrIfElse *arms_of(const Warp *warp, const Op *branch) {
    static _Thread_local struct {
        const Op *branch;
        uint64_t launch;
        IrIfElse arms;
    } recent[16];
    __auto_type cached = &recent[(uintptr_t)branch / sizeof *branch % COUNT_OF(recent)];
    if (cached->branch != branch || cached->launch != warp_launch(warp)->serial)
        ir_find_if_else(&warp->frame->code->ir, branch->info->ir, is_math_routine, &cached->arms);
    cached->branch = branch;
    cached->launch = warp_launch(warp)->serial;
    return &cached->arms;
}

static void check_branch(Warp *warp, const Op *op, LaneMask mask) {
    Frame *frame = warp->frame;
    LaneMask lanes = frame_tainted(frame, op->operands[0]) & mask & ~frame_tainted(frame, branch_taint_place(frame));
    if (lanes && !arms_of(warp, op)->join) {
        taint_check_use(warp, op, 0, lanes, USE_BRANCH);
        return;
    }
    FOR_EACH_BIT (lane, lanes)
        frame_set_taint(warp, frame, branch_taint_place(frame), ROW_32, lane,
                        (Undefined){op - frame->code->ops + 1, taint_get(warp, op, 0, lane).taint | TAINT_COMPUTED});
}

static NOINLINE void join_arms(Warp *warp, const Op *op, LaneMask lanes) {
    Frame *frame = warp->frame;
    const Code *code = frame->code;
    if (code->ops + code_block_of(code, op)->first != op) return;
    FOR_EACH_BIT (lane, lanes) {
        Undefined branch_taint = frame_taint(frame, branch_taint_place(frame), ROW_32, lane);
        const IrIfElse *arms = arms_of(warp, code->ops + branch_taint.bits - 1);
        if (arms->join != op->info->ir) continue;
        for (const IrValue *result = arms->results; result < arms->results + arms->result_count; result++) {
            const RowInfo *value = &code->rows[*result];
            Undefined chosen =
                bad_value_chosen(branch_taint.taint, row_read(frame->registers + value->place, value->class, lane));
            if (chosen.bits) frame_set_taint(warp, frame, value->place, value->class, lane, chosen);
        }
        frame_clear_taint(warp, frame, branch_taint_place(frame), 1u << lane);
    }
}

// A load or store need not know of taints in its outputs, nor of stored values that count as defined in memory.
static bool is_plain_access(const Warp *warp, const Op *op, LaneMask mask) {
    const OpInfo *info = op->info;
    if (opcode_of(op) != IR_LOAD && opcode_of(op) != IR_STORE) return false;
    for (unsigned i = info->outputs; i < info->count; i++) {
        if (!(frame_tainted(warp->frame, info->operands[i]) & mask)) continue;
        Undefined alike = alike_in(warp->frame, info->operands[i]);
        if (i == info->outputs || !alike.bits || !taint_is_excused(alike.taint)) return false;
    }
    return true;
}

static const Op *run_with_taints(const Op *op, Warp *warp) {
    const OpInfo *info = op->info;
    Frame *frame = warp->frame;
    LaneMask mask = warp->mask, lanes = info->flow == FLOW_OWN ? 0 : tainted_inputs(frame, info) & mask;
    size_t earlier = warp->block->cluster->pending.count;
    if (lanes) flow_warp(warp, op, lanes);
    if (opcode_of(op) == IR_BRANCH) check_branch(warp, op, mask);
    if (opcode_of(op) == IR_EXIT_IF) taint_check_use(warp, op, 0, mask, USE_BRANCH);

    warp->op_is_tainted = !is_plain_access(warp, op, mask);
    const Op *next = op->info->run(op, warp, warp->registers, mask);
    warp->op_is_tainted = false;
    if (ir_has(info->ir, IR_COMPUTES)) bad_values_settle(warp, op, earlier);
    // Lanes that wait or call get their outputs, and those outputs' taints, from whatever lets them go on.
    if (next == op + 1 && warp->frame == frame)
        for (unsigned i = 0; i < info->outputs; i++) frame_clear_taint(warp, frame, info->operands[i], mask);
    return next;
}

const Op *taint_run(const Op *op, Warp *warp) {
    // Dead rows are looked for only now and then.
    enum { BRANCHES_PER_SWEEP = 16 };
    Frame *frame = warp->frame;
    LaneMask branch_taint = frame_tainted(frame, branch_taint_place(frame)) & warp->mask;
    if (UNLIKELY(branch_taint)) join_arms(warp, op, branch_taint);
    const Op *next = op->info->rows & frame->taints.filter ? run_with_taints(op, warp)
                                                           : op->info->run(op, warp, warp->registers, warp->mask);
    if (UNLIKELY(warp->block->cluster->pending.count)) taint_commit(warp);
    if (opcode_of(op) == IR_BRANCH && frame->taints.rows && warp->branches_traced++ % BRANCHES_PER_SWEEP == 0)
        frame_drop_taints(warp, frame, warp->mask, code_block_of(frame->code, next));
    return next;
}
