// An abstract interpreter, which runs all the threads of a launch at once on intervals.
//
// A state is a range for each slot, and stands for the threads that have come to a block. The first block that has one
// runs next, so threads meet again after a branch. A loop is run turn by turn while all threads agree on its end,
// which keeps its counters and pointers exact. Otherwise, or when time is short, its head's state is widened until it
// covers what comes back.
//
// A branch narrows the values that it compares. Compilers work out an address long before the test that guards it, so a
// derived value is worked out again where it is read.
#include "base/dim3.h"
#include "ir/cfg.h"
#include "ir/definitions.h"
#include "ir/range_plan.h"

#include <string.h>

enum { MAX_THREADS = 1024, MAX_THREADS_IN_Z = 64, MAX_BLOCKS_IN_Y = 65535 };
enum { UNDECIDED_TURNS = 8, JOINED_TURNS = 3, DEEPEST = 24, FARTHEST_TEST = 256 };
// Work is counted in instructions. Past what is allowed, all loops are widened; past four times that, we give up.
enum { WORK_FOR_A_LAUNCH = 1 << 16, WORK_FOR_ANY = 1 << 10, WORK_FOR_EACH = 16, SLOTS_FOR_ONE = 16 };

typedef struct ValueRun {
    IrRange latest;  // as its definition last left it; for a fixed value, as it ever did
    IrRange derived; // in the state of `epoch`
    uint32_t epoch;
} ValueRun;

typedef struct BlockRun {
    IrRange *waiting;
    IrRange *covered; // of a loop's head: a state that has been run
    unsigned undecided_turns, joined_turns;
} BlockRun;

typedef struct RangeRun {
    const IrRanges *plan;
    const IrFunction *function;
    const IrLaunch *launch;
    IrRange *state;
    uint32_t horizon; // no instruction from this one on has run before the end of the current block
    uint32_t epoch;   // changes with the state's narrowing
    ValueRun *values;
    BlockRun *blocks;
    IrRange *limits; // for each slot, what a comparison last allowed it
    uint32_t next_block;
    int64_t work_left;
    bool failed;
} RangeRun;

static IrRange any_value(void) { return ir_range_between(INT64_MIN, INT64_MAX); }

// The block's sides, and then the grid's. .maxntid limits only the product of a block's.
static IrRange launch_size(const RangeRun *run, uint64_t axis) {
    const PtxFunction *function = run->function->ptx;
    bool is_grid = axis >= AXES;
    uint32_t side = run->launch ? dim3_along(is_grid ? run->launch->grid : run->launch->block, axis % AXES)
                    : is_grid   ? 0
                                : dim3_along(function->required_threads, axis);
    if (side) return ir_range_between(side, side);
    if (is_grid) return ir_range_between(1, axis == AXES ? INT32_MAX : MAX_BLOCKS_IN_Y);
    Dim3 most = function->max_threads;
    uint64_t threads = (uint64_t)most.x * max_u64(most.y, 1) * max_u64(most.z, 1);
    return ir_range_between(1, (int64_t)min_u64(threads ?: MAX_THREADS, axis == 2 ? MAX_THREADS_IN_Z : MAX_THREADS));
}

static uint32_t index_slot(const IrInstruction *instruction) {
    if (instruction->opcode == IR_BLOCK_ID) return BLOCK_SLOTS + instruction->immediate;
    return instruction->opcode == IR_THREAD_ID && instruction->immediate < AXES ? THREAD_SLOTS + instruction->immediate
                                                                                : NO_SLOT;
}

static IrRange read_argument(const RangeRun *run, const IrInstruction *load, size_t n, unsigned bits) {
    ArgumentPlace place = ir_argument_place(run->plan, load, n);
    uint32_t origin = place.size ? ir_argument_origin(run->plan, load, n) : 0;
    if (!origin && !(place.size && run->launch)) return ir_range_of_type(load->ptx->types[0], bits);
    int64_t value = 0;
    if (!origin) memcpy(&value, run->launch->arguments + place.offset, place.size);
    IrRange range = ir_range_convert(ir_range_between(value, value), load->ptx->types[0], bits);
    range.origin = origin;
    return range;
}

static IrRange read_value(RangeRun *run, IrValue value, unsigned depth);

static bool is_derived(const RangeRun *run, IrValue value) {
    return run->plan->values[value].derived_until >= run->horizon;
}

// Whether the value is at `later` as it was at `earlier`, through which every way to `later` leads.
static bool is_unchanged(const RangeRun *run, IrValue value, const IrInstruction *earlier, const IrInstruction *later) {
    const IrFunction *function = run->function;
    if (earlier > later || later->block - earlier->block > FARTHEST_TEST) return false;
    for (uint32_t n = 0; n < ir_value(function, value)->definition_count; n++) {
        const IrInstruction *definition = ir_nth_definition(function, value, n);
        if (definition > earlier && definition < later) return false;
    }
    for (uint32_t block = earlier->block + 1; block <= later->block; block++)
        IR_EACH_PREDECESSOR (from, &function->blocks.items[block])
            if (*from < earlier->block || *from >= block) return false;
    return true;
}

// The predicate's definition, if its inputs still hold at `user` what it read.
static const IrInstruction *test_behind(const RangeRun *run, IrValue predicate, const IrInstruction *user) {
    const IrInstruction *test = ir_definition(run->function, predicate);
    if (!test || !(ir_is_logic(test) || ir_is_integer_comparison(test))) return NULL;
    IR_EACH_INPUT (input, test)
        if (!run->plan->values[*input].is_fixed && !is_unchanged(run, *input, test, user)) return NULL;
    return test;
}

// As in `stage = next < 3 ? next : 0`.
static void narrow_choices(RangeRun *run, const IrInstruction *selection, IrRange in[2], unsigned depth) {
    const IrInstruction *test = test_behind(run, ir_input(selection, 2), selection);
    if (!test || test->opcode != IR_COMPARE || (depth && !is_derived(run, ir_input(selection, 2)))) return;
    IrRange compared[] = {read_value(run, ir_input(test, 0), depth), read_value(run, ir_input(test, 1), depth)};
    for (unsigned choice = 0; choice < 2; choice++) {
        for (unsigned n = 0; n < 2; n++) {
            IrRange allowed = ir_range_allowed(test, !choice, n, compared);
            if (ir_input(test, n) == ir_input(selection, choice)) in[choice] = ir_range_meet(in[choice], allowed);
            if (!n && !ir_is_constant(run->function, ir_input(test, n)) &&
                ir_range_is_empty(ir_range_meet(compared[n], allowed)))
                in[choice] = ir_no_values;
        }
    }
}

// A piece of the local depot is a root of its own.
static IrRange rebased(const RangeRun *run, IrValue value, IrRange range) {
    const IrProvenance *provenance = run->plan->provenance;
    IrPointer pointer = provenance->values[value];
    const IrRoot *to = ir_root_of(provenance, pointer);
    if (!range.origin || (to && range.origin == pointer.root + 1)) return range;
    const IrRoot *from = &provenance->roots.items[range.origin - 1];
    if (!to || to->kind != IR_ROOT_VARIABLE || from->kind != IR_ROOT_VARIABLE || from->variable != to->variable)
        return any_value();
    range.origin = pointer.root + 1;
    return ir_range_shift(range, (int64_t)(from->offset - to->offset));
}

static IrRange evaluate(RangeRun *run, const IrInstruction *instruction, size_t n, unsigned depth) {
    IrValue output = instruction->operands[n];
    unsigned bits = ir_value_bits(run->function, output);
    run->work_left--;
    if (index_slot(instruction) != NO_SLOT) return run->state[index_slot(instruction)];
    if (instruction->opcode == IR_THREAD_ID) return ir_range_between(0, WARP_SIZE - 1);
    if (instruction->opcode == IR_LAUNCH_SIZE) return launch_size(run, instruction->immediate);
    if (instruction->opcode == IR_LOAD || instruction->opcode == IR_PARAMETER)
        return read_argument(run, instruction, n, bits);
    if (!ir_range_follows(instruction)) return ir_range_of_type(PTX_S64, bits);
    IrRange in[3] = {0};
    bool selects = instruction->opcode == IR_SELECT;
    for (size_t i = 0; i + 1 + selects < instruction->count; i++)
        in[i] = read_value(run, ir_input(instruction, i), depth);
    if (selects) narrow_choices(run, instruction, in, depth);
    IrRange result = rebased(run, output, ir_range_compute(instruction, in, bits));
    return ir_range_is_empty(result) ? any_value() : result;
}

static IrRange constant(const RangeRun *run, IrValue value) {
    const IrValueInfo *info = ir_value(run->function, value);
    IrRange range = ir_range_between((int64_t)info->bits, (int64_t)info->bits);
    if (info->kind == IR_IMMEDIATE) return range;
    IrPointer pointer = run->plan->provenance->values[value];
    range.origin = pointer.root + 1;
    return pointer.kind == IR_POINTER ? range : any_value();
}

// It is never empty.
static IrRange read_value(RangeRun *run, IrValue value, unsigned depth) {
    if (ir_is_constant(run->function, value)) return constant(run, value);
    const ValuePlan *plan = &run->plan->values[value];
    ValueRun *known = &run->values[value];
    if (!plan->is_fixed && plan->slot != NO_SLOT) return run->state[plan->slot];
    IrRange range = known->latest;
    if (is_derived(run, value) && known->epoch != run->epoch && depth < DEEPEST) {
        const IrInstruction *definition = ir_definition(run->function, value);
        size_t n = 0;
        while (definition->operands[n] != value) n++;
        known->derived = evaluate(run, definition, n, depth + 1);
        known->epoch = run->epoch;
    }
    if (is_derived(run, value) && known->epoch == run->epoch) range = ir_range_meet(range, known->derived);
    if (plan->slot != NO_SLOT) range = ir_range_meet(range, run->state[plan->slot]);
    return ir_range_is_empty(range) ? any_value() : range;
}

static void run_instruction(RangeRun *run, const IrInstruction *instruction) {
    for (size_t n = 0; n < instruction->outputs; n++) {
        IrValue output = instruction->operands[n];
        const ValuePlan *plan = &run->plan->values[output];
        if (!plan->matters || ir_value(run->function, output)->type == PTX_PRED) continue;
        ValueRun *known = &run->values[output];
        IrRange range = evaluate(run, instruction, n, 0);
        if (plan->is_fixed)
            *known = (ValueRun){ir_range_join(known->latest, range), range, run->epoch};
        else
            *(plan->slot == NO_SLOT ? &known->latest : &run->state[plan->slot]) = range;
    }
}

// Keeps the threads in which the value is within `allowed`, and gives whether there may be any.
static bool narrow_value(RangeRun *run, IrValue value, IrRange allowed) {
    const IrFunction *function = run->function;
    const ValuePlan *plan = &run->plan->values[value];
    if (ir_is_constant(function, value)) return true;
    IrRange range = ir_range_meet(read_value(run, value, 0), allowed);
    if (ir_range_is_empty(range)) return false;
    if (plan->slot == NO_SLOT) return true;
    run->state[plan->slot] = range;
    run->limits[plan->slot] = allowed;
    run->epoch++;
    if (!is_derived(run, value)) return true;
    const IrInstruction *definition = ir_definition(function, value);
    if (index_slot(definition) != NO_SLOT) run->state[index_slot(definition)] = range;
    int64_t distance;
    if (!ir_is_offset_copy(function, definition, &distance)) return true;
    IrValue source = ir_input(definition, 0);
    return narrow_value(run, source,
                        ir_range_convert(ir_range_shift(range, -distance), PTX_S64, ir_value_bits(function, source)));
}

// Likewise, for those in which the predicate is as `holds` says.
static bool narrow(RangeRun *run, IrValue predicate, bool holds, const IrInstruction *branch, unsigned depth) {
    const IrInstruction *test = depth < DEEPEST ? test_behind(run, predicate, branch) : NULL;
    if (!test) return true;
    IrValue first = ir_input(test, 0);
    if (test->count == 2) return narrow(run, first, holds != (test->opcode == IR_NOT), branch, depth + 1);
    IrValue second = ir_input(test, 1);
    if (test->opcode != IR_COMPARE)
        return holds != (test->opcode == IR_AND) ||
               (narrow(run, first, holds, branch, depth + 4) && narrow(run, second, holds, branch, depth + 4));
    IrRange in[] = {read_value(run, first, 0), read_value(run, second, 0)};
    return narrow_value(run, first, ir_range_allowed(test, holds, 0, in)) &&
           narrow_value(run, second, ir_range_allowed(test, holds, 1, in));
}

static size_t slot_count(const RangeRun *run) { return run->plan->slot_bits.count; }

static IrRange *copy_of(RangeRun *run, const IrRange *state) {
    IrRange *copy = malloc(max_u64(slot_count(run), INDEX_SLOTS) * sizeof *copy);
    run->failed |= !copy;
    run->work_left -= (int64_t)(slot_count(run) / SLOTS_FOR_ONE);
    return copy ? memcpy(copy, state, slot_count(run) * sizeof *copy) : NULL;
}

// Takes the current state to a block.
static void send(RangeRun *run, uint32_t from, uint32_t to) {
    BlockRun *block = &run->blocks[to];
    if (from < to && run->work_left > 0) { // a loop starts afresh
        free(block->covered);
        *block = (BlockRun){block->waiting};
    }
    if (block->waiting) {
        for (size_t i = 0; i < slot_count(run); i++)
            block->waiting[i] = ir_range_join(block->waiting[i], run->state[i]);
        free(run->state);
    } else {
        block->waiting = run->state;
    }
    run->state = NULL;
    run->next_block = min_u64(run->next_block, to);
}

static void leave_block(RangeRun *run, uint32_t block) {
    const IrInstruction *last = ir_last(run->function, block);
    uint32_t next[2], loop = run->plan->blocks[block].loop;
    unsigned count = ir_successors(run->function, block, next), ways = 0;
    run->failed |= last->opcode == IR_UNSUPPORTED; // a card goes on from there
    bool may_leave_loop = last->opcode == IR_EXIT_IF;
    IrRange *whole = run->state;
    for (unsigned i = 0; i < count && (run->state = copy_of(run, whole)); i++) {
        bool acts = !i && ir_has(last, IR_HAS_TARGET);
        run->epoch++;
        if (!ir_has(last, IR_IS_CONDITIONAL) || narrow(run, last->operands[0], acts != last->negated, last, 0)) {
            ways++;
            may_leave_loop |= loop && (next[i] + 1 < loop || next[i] >= run->plan->blocks[loop - 1].latch);
            send(run, block, next[i]);
        }
        free(run->state);
    }
    run->state = whole;
    if (loop && may_leave_loop && ways == count) run->blocks[loop - 1].undecided_turns++;
}

// Gives false if a state that covers the current one has been run.
static bool enter_loop(RangeRun *run, BlockRun *head) {
    bool is_new = !head->covered, joins = head->undecided_turns > UNDECIDED_TURNS || run->work_left <= 0;
    bool widens = joins && head->joined_turns++ >= JOINED_TURNS; // a ring's index is soon back where it was
    for (size_t i = 0; head->covered && i < slot_count(run); i++) {
        IrRange before = head->covered[i], *now = &run->state[i];
        is_new = is_new || !ir_range_covers(before, *now);
        if (widens)
            *now = ir_range_widen(before, *now, run->limits[i], run->plan->slot_bits.items[i]);
        else if (joins)
            *now = ir_range_join(before, *now);
    }
    if (!is_new) return false;
    free(head->covered);
    head->covered = copy_of(run, run->state);
    return true;
}

static void run_block(RangeRun *run, uint32_t block, IrRange *found) {
    const IrRanges *plan = run->plan;
    const IrBlock *extent = &run->function->blocks.items[block];
    if (plan->blocks[block].latch && !enter_loop(run, &run->blocks[block])) return;
    run->epoch++;
    run->horizon = max_u64(extent->loop_end, extent->end);
    size_t use = plan->blocks[block].first_use;
    for (uint32_t i = extent->first; i < extent->end; i++) {
        const IrInstruction *instruction = &run->function->instructions.items[i];
        for (; use < plan->use_count && plan->uses[use].instruction == instruction; use++)
            found[use] = ir_range_join(found[use], read_value(run, plan->uses[use].value, 0));
        run_instruction(run, instruction);
    }
    run->work_left -= 1 + (extent->end - extent->first) / SLOTS_FOR_ONE;
    leave_block(run, block);
}

static void start(RangeRun *run) {
    for (size_t i = 0; i < run->function->values.count; i++) run->values[i].latest = ir_no_values;
    for (size_t i = 0; i < slot_count(run); i++)
        run->limits[i] = i < INDEX_SLOTS ? ir_range_between(0, launch_size(run, i).high - 1)
                                         : ir_range_of_type(PTX_S64, run->plan->slot_bits.items[i]);
    run->blocks[0].waiting = copy_of(run, run->limits);
}

bool ir_ranges_find(const IrRanges *ranges, const IrLaunch *launch, IrRange *found) {
    const IrFunction *function = ranges->function;
    int64_t work = (launch ? WORK_FOR_A_LAUNCH : WORK_FOR_ANY) + WORK_FOR_EACH * (int64_t)function->instructions.count;
    RangeRun run = {ranges,
                    function,
                    launch,
                    .values = calloc(function->values.count, sizeof(ValueRun)),
                    .blocks = calloc(function->blocks.count, sizeof(BlockRun)),
                    .limits = calloc(ranges->slot_bits.count, sizeof(IrRange)),
                    .work_left = work};
    run.failed = !run.values || !run.blocks || !run.limits;
    if (!run.failed) start(&run);
    for (size_t i = 0; i < ranges->use_count; i++) found[i] = ir_no_values;
    while (!run.failed && run.next_block < function->blocks.count) {
        uint32_t block = run.next_block++;
        run.state = run.blocks[block].waiting;
        run.blocks[block].waiting = NULL;
        if (run.state) run_block(&run, block, found);
        free(run.state);
        run.failed |= run.work_left < -3 * work;
    }
    for (size_t i = 0; run.blocks && i < function->blocks.count; i++) {
        free(run.blocks[i].waiting);
        free(run.blocks[i].covered);
    }
    free(run.values);
    free(run.blocks);
    free(run.limits);
    return !run.failed;
}
