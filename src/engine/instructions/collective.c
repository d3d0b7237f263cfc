// Instructions that the lanes of a warp carry out together.
//
// Lanes meet by member mask and operation, not by address: they may come through different instructions, in different
// frames. A lane that has exited is not waited for, but a value shuffled from it is undefined.
#include "engine/instructions/collective.h"
#include "engine/checks/faults.h"
#include "engine/checks/taint.h"
#include "engine/instructions/alu/extremum.h"
#include "engine/instructions/barrier.h"
#include "engine/options.h"
#include "engine/rows.h"
#include "engine/state/warp.h"

#include <string.h>

typedef struct Exchange {
    Warp *warp;
    Collective collective;
    LaneMask lanes;
    LaneGroup groups[WARP_SIZE];
    size_t group_count;
    uint64_t values[WARP_SIZE], results[WARP_SIZE];
    LaneMask flags;
    LaneMask tainted_values, tainted_results;
    Undefined value_taints[WARP_SIZE], result_taints[WARP_SIZE];
} Exchange;

static void shuffle_group(Exchange *exchange, LaneGroup group) {
    const uint32_t *sources = op_input(group.op, group.frame->registers, SOURCE),
                   *clamps = op_input(group.op, group.frame->registers, CLAMP);
    PtxModifier variant = exchange->collective.variant;
    FOR_EACH_BIT (lane, group.lanes) {
        ShuffleSource source = shuffle_source(variant, (int)lane, sources[lane], clamps[lane]);
        int from = source.lane;
        exchange->flags |= (LaneMask)source.is_inside << lane;
        exchange->results[lane] = exchange->lanes >> from & 1 ? exchange->values[from] : 0;
        if (LIKELY((exchange->lanes & ~exchange->tainted_values) >> from & 1)) continue;
        if (exchange->lanes >> from & 1)
            exchange->result_taints[lane] = exchange->value_taints[from];
        else if (engine_checks(CHECK_SYNC))
            exchange->result_taints[lane] = (Undefined){
                UINT32_MAX,
                TAINT_COMPUTED | taint_from(exchange->warp, lane,
                                            (Origin){ORIGIN_ABSENT_LANE, site_within(group.op->site, group.frame->site),
                                                     .offset = from})};
        else
            continue;
        exchange->tainted_results |= (LaneMask)(exchange->result_taints[lane].taint != TAINT_COMPUTED) << lane;
    }
}

static uint64_t reduce(const Exchange *exchange) {
    Extremum extremum = extremum_of(exchange->groups->op->info->written);
    uint32_t total = exchange->values[__builtin_ctz(exchange->lanes)];
    if (extremum.type == PTX_F32) total = extremum_pick(extremum, total, total);
    FOR_EACH_BIT (lane, exchange->lanes & (exchange->lanes - 1)) {
        uint32_t value = exchange->values[lane];
        switch (exchange->collective.variant) {
        case PTX_MOD_ADD: total += value; break;
        case PTX_MOD_AND: total &= value; break;
        case PTX_MOD_OR: total |= value; break;
        case PTX_MOD_XOR: total ^= value; break;
        default: total = extremum_pick(extremum, total, value);
        }
    }
    return total;
}

static LaneMask lanes_equal_to(const Exchange *exchange, uint64_t value) {
    LaneMask equal = 0;
    FOR_EACH_BIT (lane, exchange->lanes) equal |= (LaneMask)(exchange->values[lane] == value) << lane;
    return equal;
}

// Gives every lane one result. It is undefined where `undefined_bits` says, if any lane's value was.
static void give_all(Exchange *exchange, uint64_t result, bool flag, uint64_t undefined_bits) {
    FOR_EACH_LANE (lane) exchange->results[lane] = result;
    exchange->flags = flag ? ALL_LANES : 0;
    if (!exchange->tainted_values || !undefined_bits) return;
    exchange->tainted_results = exchange->lanes;
    Taint taint = exchange->value_taints[__builtin_ctz(exchange->tainted_values)].taint | TAINT_COMPUTED;
    FOR_EACH_LANE (lane) exchange->result_taints[lane] = (Undefined){undefined_bits, taint};
}

static void vote(Exchange *exchange) {
    LaneMask true_lanes = lanes_equal_to(exchange, 1), false_lanes = exchange->lanes & ~true_lanes,
             sure = ~exchange->tainted_values;
    switch (exchange->collective.variant) {
    case PTX_MOD_BALLOT: give_all(exchange, true_lanes, false, exchange->tainted_values); break;
    case PTX_MOD_ALL: give_all(exchange, !false_lanes, false, !(false_lanes & sure)); break;
    case PTX_MOD_ANY: give_all(exchange, true_lanes != 0, false, !(true_lanes & sure)); break;
    default: give_all(exchange, !true_lanes || !false_lanes, false, !(true_lanes & sure) || !(false_lanes & sure));
    }
}

static void match(Exchange *exchange) {
    bool all_equal = lanes_equal_to(exchange, exchange->values[__builtin_ctz(exchange->lanes)]) == exchange->lanes;
    if (exchange->collective.variant == PTX_MOD_ALL) {
        give_all(exchange, all_equal ? exchange->lanes : 0, all_equal, UINT32_MAX);
        return;
    }
    give_all(exchange, 0, false, exchange->tainted_values);
    FOR_EACH_BIT (lane, exchange->lanes) exchange->results[lane] = lanes_equal_to(exchange, exchange->values[lane]);
}

static void collect_values(Exchange *exchange, LaneGroup group) {
    RowClass class = row_class_of(group.op->info->types[VALUE]);
    const void *row = op_input(group.op, group.frame->registers, VALUE);
    FOR_EACH_BIT (lane, group.lanes) exchange->values[lane] = row_read(row, class, lane);
    LaneMask tainted = frame_tainted(group.frame, group.op->operands[VALUE]) & group.lanes;
    FOR_EACH_BIT (lane, tainted)
        exchange->value_taints[lane] = frame_taint(group.frame, group.op->operands[VALUE], class, lane);
    exchange->tainted_values |= tainted;
}

static void write_results(Exchange *exchange, LaneGroup group) {
    const Op *op = group.op;
    RowClass class = row_class_of(op->info->types[RESULT]);
    void *row = op_output(op, group.frame->registers, RESULT);
    LaneMask *flags = op_output(op, group.frame->registers, FLAG);
    FOR_EACH_BIT (lane, group.lanes) row_write(row, class, lane, exchange->results[lane]);
    *flags ^= (*flags ^ exchange->flags) & group.lanes;
    frame_clear_taint(exchange->warp, group.frame, op->operands[RESULT], group.lanes);
    frame_clear_taint(exchange->warp, group.frame, op->operands[FLAG], group.lanes);
    FOR_EACH_BIT (lane, exchange->tainted_results & group.lanes)
        frame_set_taint(exchange->warp, group.frame, op->operands[RESULT], class, lane, exchange->result_taints[lane]);
}

static void perform(Exchange *exchange) {
    Warp *warp = exchange->warp;
    PtxOperation operation = exchange->collective.operation;
    if (warp->block->races) {
        const LaneGroup *first = exchange->groups;
        LaneMask named = lane32(first->op, first->frame->registers, MEMBERS, __builtin_ctz(first->lanes));
        collective_tell_races(exchange->collective, warp->block->races, warp->index,
                              exchange->lanes | (named & ~warp->live));
    }
    if (operation == PTX_OP_BAR || operation == PTX_OP_MMA) return;
    exchange->flags = exchange->tainted_values = exchange->tainted_results = 0;
    for (size_t i = 0; i < exchange->group_count; i++) collect_values(exchange, exchange->groups[i]);
    switch (operation) {
    case PTX_OP_SHFL:
        for (size_t i = 0; i < exchange->group_count; i++) shuffle_group(exchange, exchange->groups[i]);
        break;
    case PTX_OP_VOTE: vote(exchange); break;
    case PTX_OP_MATCH: match(exchange); break;
    case PTX_OP_REDUX: give_all(exchange, reduce(exchange), false, UINT32_MAX); break;
    case PTX_OP_ELECT:
        give_all(exchange, __builtin_ctz(exchange->lanes), false, 0);
        exchange->flags = exchange->lanes & -exchange->lanes;
        break;
    default: give_all(exchange, exchange->lanes, false, 0);
    }
    for (size_t i = 0; i < exchange->group_count; i++) write_results(exchange, exchange->groups[i]);
}

static bool belong_together(const WaitingLanes *a, const WaitingLanes *b) {
    Collective x = collective_of(a->group.op), y = collective_of(b->group.op);
    return b->kind == WAIT_COLLECTIVE && a->key == b->key && x.operation == y.operation && x.variant == y.variant;
}

static LaneMask lanes_with(const Warp *warp, const WaitingLanes *waiter) {
    LaneMask lanes = 0;
    for (unsigned i = 0; i < warp->waiting_count; i++)
        if (belong_together(waiter, &warp->waiting[i])) lanes |= warp->waiting[i].group.lanes;
    return lanes;
}

static void perform_for_waiters(Warp *warp, WaitingLanes waiter) {
    Exchange exchange;
    exchange.warp = warp;
    exchange.collective = collective_of(waiter.group.op);
    exchange.lanes = lanes_with(warp, &waiter);
    exchange.group_count = 0;
    for (unsigned i = warp->waiting_count; i--;)
        if (belong_together(&waiter, &warp->waiting[i]))
            exchange.groups[exchange.group_count++] = warp_take_waiter(warp, i);
    if (!exchange.group_count) return;
    perform(&exchange);
    for (const LaneGroup *group = exchange.groups; group < exchange.groups + exchange.group_count; group++)
        warp_make_ready(warp, (LaneGroup){group->op + 1, group->frame, group->lanes});
}

void collectives_settle(Warp *warp) {
    for (unsigned i = 0; i < warp->waiting_count; i++) {
        const WaitingLanes *waiter = &warp->waiting[i];
        if (waiter->kind != WAIT_COLLECTIVE || waiter->key & warp->live & ~lanes_with(warp, waiter)) continue;
        perform_for_waiters(warp, *waiter);
        i = UINT32_MAX; // the list has changed, so start again
    }
    if (warp->waiting_count) barrier_gather(warp);
}

static void report_absent(Warp *warp, const WaitingLanes *waiter) {
    LaneMask absent = waiter->key & warp->live & ~lanes_with(warp, waiter);
    Site site = site_within(waiter->group.op->site, waiter->group.frame->site);
    Finding *finding =
        fault_first(warp, site, waiter->group.lanes, KIND_INVALID_WARP_SYNC, SEVERITY_ERROR, site_line_key(site));
    if (!finding) return;
    text_printf(&finding->message, "the mask 0x%08x names lanes that never come", waiter->key);
    text_printf(&finding->details, "lanes 0x%08x are missing, so on hardware the warp hangs or reads garbage\n",
                absent);
    for (const WaitingLanes *other = warp->waiting; other < warp->waiting + warp->waiting_count; other++) {
        if (!(other->group.lanes & absent & -absent)) continue;
        finding_at_site(finding, ROLE_OTHER_ACCESS, site_within(other->group.op->site, other->group.frame->site),
                        "meanwhile lane %d waits here%s", __builtin_ctz(absent),
                        other->kind == WAIT_COLLECTIVE ? ", with another mask or operation" : "");
    }
    text_printf(&finding->hint, "name only the lanes that take this path: compute the mask with __ballot_sync before "
                                "the branch, or move the call out of it");
}

bool collectives_force(Cluster *cluster) {
    bool forced = false;
    for (Block *block = cluster->blocks; block < cluster->blocks + cluster->launch->cluster_blocks; block++) {
        for (Warp *warp = block->warps; warp < block->warps + cluster->launch->block_warps; warp++) {
            const WaitingLanes *earliest = NULL;
            for (const WaitingLanes *waiter = warp->waiting; waiter < warp->waiting + warp->waiting_count; waiter++)
                if (waiter->kind == WAIT_COLLECTIVE && (!earliest || waiter->group.op < earliest->group.op))
                    earliest = waiter;
            if (!earliest) continue;
            report_absent(warp, earliest);
            perform_for_waiters(warp, *earliest);
            forced = true;
        }
    }
    return forced;
}

static LaneMask lanes_naming(const uint32_t *members, LaneMask key) {
    LaneMask lanes = 0;
    FOR_EACH_LANE (lane) lanes |= (LaneMask)(members[lane] == key) << lane;
    return lanes;
}

static void perform_for_running(const Op *op, Warp *warp, LaneMask lanes) {
    Exchange exchange;
    exchange.warp = warp;
    exchange.collective = collective_of(op);
    exchange.lanes = lanes;
    exchange.groups[0] = (LaneGroup){op, warp->frame, lanes};
    exchange.group_count = 1;
    perform(&exchange);
}

void collective_report_outsiders(const Op *op, Warp *warp, LaneMask lanes, LaneMask key) {
    warp_report(warp, op, lanes & ~key, KIND_INVALID_WARP_SYNC,
                "a lane must be in the mask that it gives; shift the mask to the lane's own group",
                "lane %d is not in its own mask, 0x%08x", __builtin_ctz(lanes & ~key), key);
}

const Op *run_collective(const Op *op, Warp *warp, uint8_t *registers, LaneMask mask) {
    const uint32_t *members = op_input(op, registers, MEMBERS);
    LaneMask done = 0;
    if (warp->tainted_rows) taint_check_use(warp, op, MEMBERS, mask, USE_BRANCH);
    for (LaneMask rest = mask, lanes; rest; rest &= ~lanes) {
        LaneMask key = collective_of(op).has_mask ? members[__builtin_ctz(rest)] : mask;
        lanes = collective_of(op).has_mask && op->operands[MEMBERS] >= 0 ? lanes_naming(members, key) & rest : rest;
        if (UNLIKELY(lanes & ~key)) {
            collective_report_outsiders(op, warp, lanes, key);
            key |= lanes;
        }
        if (key & warp->live & ~lanes) {
            warp_wait(warp, op, lanes, WAIT_COLLECTIVE, key);
            continue;
        }
        perform_for_running(op, warp, lanes);
        done |= lanes;
    }
    // The results have their taints already, and taint_run would clear those of an op that falls through.
    if (done == mask && !warp->tainted_rows) return op + 1;
    warp_make_ready(warp, (LaneGroup){op + 1, warp->frame, done});
    collectives_settle(warp);
    return OP_LEAVE;
}

static void lower_exchange(Builder *builder, Collective collective, const Term *terms) {
    uint64_t detail = 0;
    memcpy(&detail, &collective, sizeof collective);
    lower_op(builder, IR_COLLECTIVE, builder->isa->handlers->collective, detail, terms, MEMBERS, COLLECTIVE_OPERANDS);
}

static void default_terms(Builder *builder, Term *terms) {
    terms[RESULT] = lower_temporary(builder, PTX_B32);
    terms[FLAG] = lower_temporary(builder, PTX_PRED);
    for (size_t i = MEMBERS; i < COLLECTIVE_OPERANDS; i++) terms[i] = lower_constant(builder, PTX_B32, ALL_LANES);
}

void lower_gathering(Builder *builder) {
    Term terms[COLLECTIVE_OPERANDS];
    default_terms(builder, terms);
    lower_exchange(builder, (Collective){PTX_OP_MMA, .has_mask = true}, terms);
}

void lower_collective(Builder *builder, const PtxInstruction *instruction) {
    // How many inputs come between the results and the mask.
    static const uint8_t input_counts[PTX_OP_COUNT] = {
        [PTX_OP_SHFL] = 3, [PTX_OP_VOTE] = 1, [PTX_OP_MATCH] = 1, [PTX_OP_REDUX] = 1};
    Collective collective = {instruction->operation, PTX_MOD_UNKNOWN, instruction->types[0],
                             ptx_has(instruction, PTX_MOD_SYNC)};
    for (unsigned i = 0; i < instruction->modifier_count; i++)
        if (instruction->modifiers[i] == PTX_MOD_ABS || instruction->modifiers[i] == PTX_MOD_PROPAGATE_NAN) {
            if (collective.type != PTX_F32) ir_refuse(&builder->ir, "");
        } else if (instruction->modifiers[i] != PTX_MOD_SYNC) {
            collective.variant = instruction->modifiers[i];
        }
    unsigned has_result = collective.operation != PTX_OP_BAR, inputs = input_counts[collective.operation];
    if (!lower_expect(builder, instruction, has_result + inputs + collective.has_mask,
                      has_result + inputs + collective.has_mask))
        return;

    Term terms[COLLECTIVE_OPERANDS];
    default_terms(builder, terms);
    const PtxOperand *operand = instruction->operands + has_result, *result = instruction->operands;
    for (unsigned i = 0; i < inputs; i++)
        terms[VALUE + i] = lower_input(builder, operand++,
                                       i                                     ? PTX_B32
                                       : collective.operation == PTX_OP_VOTE ? PTX_PRED
                                                                             : collective.type);
    if (collective.has_mask) terms[MEMBERS] = lower_input(builder, operand, PTX_B32);
    if (has_result && result->kind == PTX_OPERAND_PAIR) {
        terms[FLAG] = lower_output(builder, &result->elements[1], PTX_PRED);
        result = result->elements;
    }
    if (has_result) terms[RESULT] = lower_output(builder, result, collective.type == PTX_PRED ? PTX_PRED : PTX_B32);
    lower_exchange(builder, collective, terms);
}
