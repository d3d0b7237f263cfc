// A branch before each access would keep the assembler from overlapping and widening loads. So a segment of straight
// code is written twice. One test at its start covers all its accesses, and leads to the code as it was; if it fails,
// a slow copy runs instead, with a check for each access.
//
// The test needs addresses that the segment has yet to compute. It computes them early, from copies of the integer
// instructions that lead to them; the assembler merges the copies with the originals. A segment ends before an access
// whose address needs anything else from within it, such as a load.
#include "gpu/instrument/segments.h"

#include "gpu/instrument/accesses.h"
#include "ptx/print.h"

#include <string.h>

enum { MAX_RANGES = 12, MAX_INSTRUCTIONS = 512, MAX_SOURCES = 4, WIDEST_RANGE = 1 << 24 };

// A value is the instruction of this segment that made it, plus one; 0 for what a register held at the start.
typedef uint32_t SegmentValue;

typedef struct SegmentStep {
    SegmentValue sources[MAX_SOURCES];
    bool is_copyable, is_needed;
} SegmentStep;

typedef struct GuardedRange {
    AccessRange range;
    const PtxOperand *guard;
    SegmentValue base_value, guard_value, extent_value;
} GuardedRange;

typedef struct Segment {
    size_t first, end; // `end` is just past the last access
    SegmentStep steps[MAX_INSTRUCTIONS];
    GuardedRange ranges[MAX_RANGES + MAX_MEMORY_OPERANDS];
    size_t range_count;
    bool has_collective; // so all the warp's lanes must run the same copy
} Segment;

typedef struct BodyWalk {
    CheckEmitter *emitter;
    uint32_t *written_at; // for each register, the index of the instruction that last wrote it, plus one
    size_t copied;        // how far the text has been written
    Segment segment;
} BodyWalk;

static SegmentValue value_of(const BodyWalk *walk, const PtxOperand *operand) {
    if (!operand || operand->kind != PTX_OPERAND_REGISTER) return 0;
    uint32_t at = walk->written_at[operand->index];
    return at > walk->segment.first ? at - walk->segment.first : 0;
}

static bool is_available(const Segment *segment, SegmentValue value) {
    return !value || segment->steps[value - 1].is_copyable;
}

// The carry flag is the one output or input that the text does not show.
static bool may_run_twice(const IrInstruction *instruction) {
    if (!ir_has(instruction, IR_COMPUTES)) return false;
    PtxOperation operation = instruction->ptx->operation;
    return !ptx_has(instruction->ptx, PTX_MOD_CC) && operation != PTX_OP_ADDC && operation != PTX_OP_SUBC &&
           operation != PTX_OP_MADC;
}

static bool is_invariant(const PtxOperand *operand) {
    if (operand->kind == PTX_OPERAND_SPECIAL) return operand->index <= PTX_SPECIAL_LANEID;
    return operand->kind == PTX_OPERAND_REGISTER || operand->kind == PTX_OPERAND_INTEGER ||
           operand->kind == PTX_OPERAND_VARIABLE;
}

static SegmentStep plan_step(const BodyWalk *walk, const IrInstruction *translated) {
    const PtxInstruction *instruction = translated->ptx;
    if (!may_run_twice(translated) || instruction->guard || instruction->operand_count < 2 ||
        instruction->operand_count > MAX_SOURCES + 1 || instruction->operands[0].kind != PTX_OPERAND_REGISTER)
        return (SegmentStep){0};
    SegmentStep step = {.is_copyable = true};
    for (size_t i = 0; i < instruction->type_count; i++)
        step.is_copyable &= ptx_type_class(instruction->types[i]) < PTX_CLASS_FLOAT;
    for (size_t i = 1; i < instruction->operand_count; i++) {
        step.sources[i - 1] = value_of(walk, &instruction->operands[i]);
        step.is_copyable &=
            is_invariant(&instruction->operands[i]) && is_available(&walk->segment, step.sources[i - 1]);
    }
    return step;
}

static bool same_operand(const PtxOperand *a, const PtxOperand *b) {
    if (!a || !b) return a == b;
    if (a->kind == PTX_OPERAND_INTEGER) return b->kind == a->kind && a->value == b->value;
    return a->kind == PTX_OPERAND_REGISTER && b->kind == a->kind && a->index == b->index && a->negated == b->negated;
}

// Whether two accesses differ only in their offsets and sizes.
static bool are_alike(const GuardedRange *first, const GuardedRange *second) {
    const AddressOperand *a = &first->range.target.operand, *b = &second->range.target.operand;
    return same_operand(first->range.target.base, second->range.target.base) &&
           first->base_value == second->base_value && same_operand(first->guard, second->guard) &&
           first->guard_value == second->guard_value && same_operand(a->extent, b->extent) &&
           first->extent_value == second->extent_value && a->space == b->space && a->shape == b->shape &&
           a->lanes == b->lanes && a->lines == b->lines && a->line_bytes == b->line_bytes &&
           a->element_bits == b->element_bits && a->is_in_cluster == b->is_in_cluster;
}

static bool merge(GuardedRange *into, const GuardedRange *other) {
    AddressOperand *a = &into->range.target.operand;
    const AddressOperand *b = &other->range.target.operand;
    if (!are_alike(into, other)) return false;
    int64_t low = a->offset < b->offset ? a->offset : b->offset;
    uint64_t size = max_u64((uint64_t)a->offset - low + a->size, (uint64_t)b->offset - low + b->size);
    // The stricter alignment implies the other only if the two offsets agree.
    uint64_t apart = (uint64_t)into->range.aligned_offset - b->offset;
    if (size > WIDEST_RANGE || apart % min_u64(a->alignment, b->alignment)) return false;
    if (b->alignment > a->alignment) into->range.aligned_offset = b->offset;
    a->alignment = max_u64(a->alignment, b->alignment);
    a->offset = low;
    a->size = size;
    return true;
}

static GuardedRange range_of(const BodyWalk *walk, const PtxInstruction *instruction, const CheckTarget *target) {
    return (GuardedRange){{*target, target->operand.offset},
                          instruction->guard,
                          value_of(walk, target->base),
                          value_of(walk, instruction->guard),
                          value_of(walk, target->operand.extent)};
}

static void add_range(Segment *segment, const GuardedRange *fresh) {
    for (size_t i = 0; i < segment->range_count; i++)
        if (merge(&segment->ranges[i], fresh)) return;
    segment->ranges[segment->range_count++] = *fresh;
}

// Adds all the instruction's accesses, or none.
static bool add_accesses(BodyWalk *walk, size_t index) {
    Segment *segment = &walk->segment;
    const CheckTarget *targets = emitter_targets(walk->emitter, index);
    GuardedRange fresh[MAX_MEMORY_OPERANDS];
    size_t count = 0, new_ranges = 0;
    for (size_t n = 0; n < MAX_MEMORY_OPERANDS; n++) {
        if (!targets[n].kind) continue;
        GuardedRange *range = &fresh[count++];
        *range = range_of(walk, &walk->emitter->body->instructions[index], &targets[n]);
        if (!is_available(segment, range->base_value) || !is_available(segment, range->guard_value) ||
            !is_available(segment, range->extent_value))
            return false;
        bool merges = false;
        for (size_t i = 0; !merges && i < segment->range_count; i++)
            merges = merge((GuardedRange[]){segment->ranges[i]}, range);
        new_ranges += !merges;
    }
    if (segment->range_count + new_ranges > MAX_RANGES) return false;
    for (size_t i = 0; i < count; i++) add_range(segment, &fresh[i]);
    return true;
}

// The length of a bulk or tensor copy takes a test of its own. Lanes need not meet at a collective that they skip.
static bool stands_alone(const CheckEmitter *emitter, size_t index) {
    const CheckTarget *targets = emitter_targets(emitter, index);
    return targets[0].operand.shape == OPERAND_BULK || targets[1].operand.shape == OPERAND_TILE ||
           (targets[0].operand.is_collective && emitter->body->instructions[index].guard);
}

// Lanes that skip a guarded instruction do not count as meeting the others after it.
static bool is_branched_to(const IrFunction *function, const IrInstruction *instruction) {
    while (instruction > function->instructions.items && instruction[-1].written == instruction->written) instruction--;
    const IrBlock *block = ir_block_of(function, instruction);
    IR_EACH_PREDECESSOR (from, block) {
        const IrInstruction *last = ir_last(function, *from);
        if (ir_has(last, IR_HAS_TARGET) && last->target == ir_index(function, instruction) &&
            ptx_operation_family(last->written->operation) == PTX_FAMILY_CONTROL)
            return true;
    }
    return false;
}

// Whether a second copy of the instruction would mean the same: no lanes meet there, and names are as before it.
static bool continues_segment(const BodyWalk *walk, size_t index) {
    const FunctionAnalysis *analysis = walk->emitter->analysis;
    const IrInstruction *translated = analysis->translated[index];
    if (!translated || stands_alone(walk->emitter, index) || is_branched_to(&analysis->ir, translated)) return false;
    const PtxInstruction *instruction = translated->ptx;
    bool is_access = translated->opcode == IR_STORE ? ptx_space(instruction) != PTX_SPACE_PARAM
                                                    : emitter_targets(walk->emitter, index)->operand.size > 0;
    if (!is_access && !may_run_twice(translated)) return false;
    static const char *const breaks[] = {"{", "}", ".reg", ".shared", ".local", ".param", ".global", ".const"};
    const char *gap = walk->emitter->function->module->text + instruction[-1].end;
    size_t length = instruction->start - instruction[-1].end;
    for (size_t i = 0; i < COUNT_OF(breaks); i++)
        if (memmem(gap, length, breaks[i], strlen(breaks[i]))) return false;
    return true;
}

static void plan_segment(BodyWalk *walk, size_t first) {
    const CheckEmitter *emitter = walk->emitter;
    Segment *segment = &walk->segment;
    segment->first = first;
    segment->end = first + 1;
    segment->range_count = 0;
    segment->has_collective = false;
    bool has_collective = false;
    if (stands_alone(emitter, first)) return;
    for (size_t index = first; index < emitter->body->instruction_count && index - first < MAX_INSTRUCTIONS; index++) {
        if (index > first && !continues_segment(walk, index)) break;
        has_collective |= emitter_targets(emitter, index)->operand.is_collective;
        if (emitter_checks(emitter, index)) {
            if (!add_accesses(walk, index)) break;
            segment->end = index + 1;
            segment->has_collective = has_collective;
        }
        const IrInstruction *translated = emitter->analysis->translated[index];
        segment->steps[index - first] = plan_step(walk, translated);
        IR_EACH_OUTPUT (output, translated) walk->written_at[*output] = index + 1;
    }
}

static void print_value(Text *out, const BodyWalk *walk, const PtxOperand *operand, SegmentValue value) {
    if (value)
        text_printf(out, "%swc_early%u", operand->negated ? "!" : "", value);
    else
        ptx_print_operand(out, walk->emitter->body, operand);
}

static void need(Segment *segment, SegmentValue value) {
    if (value) segment->steps[value - 1].is_needed = true;
}

static void emit_early_copies(BodyWalk *walk) {
    Segment *segment = &walk->segment;
    Text *out = walk->emitter->out;
    const PtxBody *body = walk->emitter->body;
    for (size_t i = 0; i < segment->range_count; i++) {
        need(segment, segment->ranges[i].base_value);
        need(segment, segment->ranges[i].guard_value);
        need(segment, segment->ranges[i].extent_value);
    }
    for (size_t i = segment->end - segment->first; i--;)
        for (size_t n = 0; segment->steps[i].is_needed && n < MAX_SOURCES; n++)
            need(segment, segment->steps[i].sources[n]);
    for (size_t i = 0; i < segment->end - segment->first; i++) {
        if (!segment->steps[i].is_needed) continue;
        const PtxInstruction *instruction = &body->instructions[segment->first + i];
        text_printf(out, ".reg .%1$s wc_early%2$zu; %3$s wc_early%2$zu",
                    ptx_type_name(body->registers[instruction->operands[0].index].type), i + 1, instruction->spelling);
        for (size_t n = 1; n < instruction->operand_count; n++) {
            text_printf(out, ", ");
            print_value(out, walk, &instruction->operands[n], segment->steps[i].sources[n - 1]);
        }
        text_printf(out, ";\n");
    }
}

// Sets %wc_all.
static void emit_test(BodyWalk *walk) {
    Text *out = walk->emitter->out, name = {0}, extent = {0};
    text_printf(out, "{\n");
    emit_early_copies(walk);
    for (size_t i = 0; i < walk->segment.range_count; i++) {
        const GuardedRange *guarded = &walk->segment.ranges[i];
        name.length = 0;
        print_value(&name, walk, guarded->range.target.base, guarded->base_value);
        extent.length = 0;
        if (guarded->range.target.operand.extent)
            print_value(&extent, walk, guarded->range.target.operand.extent, guarded->extent_value);
        emit_range_check(walk->emitter, &guarded->range, text_string(&name), text_string(&extent));
        if (guarded->guard) {
            name.length = 0;
            print_value(&name, walk, &(PtxOperand){PTX_OPERAND_REGISTER, .index = guarded->guard->index},
                        guarded->guard_value);
            emit_guard_bypass(walk->emitter, text_string(&name), guarded->guard->negated);
        }
        text_printf(out, "%s\n", i ? "and.pred %wc_all, %wc_all, %wc_ok;" : "mov.pred %wc_all, %wc_ok;");
    }
    text_printf(out, "}\n");
    if (walk->segment.has_collective)
        text_printf(out, "vote.sync.all.pred %%wc_all, %%wc_all, -1;\n");
    else
        emit_warp_vote(walk->emitter);
    out->failed |= name.failed || extent.failed;
    text_free(&extent);
    text_free(&name);
}

// Copies what stands before an instruction, but for a pragma that must touch it and that only checkers read.
static void copy_gap(BodyWalk *walk, const PtxInstruction *instruction) {
    static const char pragma[] = ".pragma \"used_bytes_mask";
    const char *text = walk->emitter->function->module->text, *from = text + walk->copied;
    const char *to = text + instruction->start, *found = memmem(from, to - from, pragma, strlen(pragma));
    const char *after = found ? memchr(found, ';', to - found) : NULL;
    if (after) {
        text_append(walk->emitter->out, from, found - from);
        from = after + 1;
    }
    text_append(walk->emitter->out, from, to - from);
    walk->copied = instruction->end;
}

static void emit_segment(BodyWalk *walk) {
    CheckEmitter *emitter = walk->emitter;
    size_t first = walk->segment.first, end = walk->segment.end;
    if (end == first + 1) {
        emit_checked_access(emitter, first);
        return;
    }
    emit_test(walk);
    text_printf(emitter->out, "@!%%wc_all bra $wc_slow%zu;\n", first);
    for (size_t i = first; i < end; i++) {
        if (i > first) copy_gap(walk, &emitter->body->instructions[i]);
        emit_instruction(emitter, i);
    }
    text_printf(emitter->out, "\nbra $wc_after%1$zu;\n$wc_slow%1$zu:\n", first);
    bounds_spill(&emitter->registers, emitter->out, first);
    for (size_t i = first; i < end; i++) {
        (emitter_checks(emitter, i) ? emit_checked_access : emit_instruction)(emitter, i);
        text_printf(emitter->out, "\n");
    }
    bounds_reload(&emitter->registers, emitter->out);
    text_printf(emitter->out, "$wc_after%zu:\n", first);
}

static void emit_body(BodyWalk *walk) {
    CheckEmitter *emitter = walk->emitter;
    const PtxBody *body = emitter->body;
    for (size_t i = 0; i < body->instruction_count;) {
        copy_gap(walk, &body->instructions[i]);
        if (emitter_checks(emitter, i)) {
            plan_segment(walk, i);
            emit_segment(walk);
            i = walk->segment.end;
        } else {
            emit_instruction(emitter, i++);
        }
    }
    const PtxFunction *function = emitter->function;
    text_append(emitter->out, function->module->text + walk->copied, function->body_end - walk->copied);
}

void segments_emit(CheckEmitter *emitter) {
    BodyWalk *walk = calloc(1, sizeof *walk);
    uint32_t *written_at = calloc(emitter->analysis->ir.values.count, sizeof *written_at);
    if (walk && written_at) {
        walk->emitter = emitter;
        walk->written_at = written_at;
        walk->copied = emitter->function->body_start + 1;
        emit_body(walk);
    } else {
        emitter->out->failed = true;
    }
    free(walk);
    free(written_at);
}
