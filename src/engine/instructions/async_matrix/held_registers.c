#include "engine/instructions/async_matrix/held_registers.h"

#include "engine/checks/faults.h"
#include "engine/instructions/async_matrix/tensor_cores.h"
#include "engine/options.h"
#include "engine/state/warp.h"

// An instruction that may use a product's register too soon.
typedef struct EarlyUse {
    const PtxInstruction *product;
    bool writes_a;
} EarlyUse;

static bool is_product(const PtxInstruction *instruction) {
    return instruction->operation == PTX_OP_WGMMA && ptx_has(instruction, PTX_MOD_MMA_ASYNC) &&
           instruction->operand_count > 1;
}

// Sets of registers have a bit for each.
static size_t set_words(const PtxBody *body) { return body->register_count / 64 + 1; }

static bool has_any(const uint64_t *set, const PtxOperand *operands, size_t count) {
    for (const PtxOperand *each = operands; each < operands + count; each++) {
        if (each->kind == PTX_OPERAND_REGISTER && set[each->index / 64] >> each->index % 64 & 1) return true;
        if (each->kind >= PTX_OPERAND_ADDRESS && has_any(set, each->elements, each->count)) return true;
    }
    return false;
}

static void set_all(uint64_t *set, const PtxOperand *operand, bool is_member) {
    for (size_t i = 0; operand->kind >= PTX_OPERAND_VECTOR && i < operand->count; i++)
        set_all(set, &operand->elements[i], is_member);
    if (operand->kind != PTX_OPERAND_REGISTER) return;
    set[operand->index / 64] &= ~((uint64_t)1 << operand->index % 64);
    set[operand->index / 64] |= (uint64_t)is_member << operand->index % 64;
}

// The registers that one product may hold as some instruction starts, when its warp has since committed `age` groups.
typedef struct HoldState {
    uint32_t index, age;
    bool is_queued;
    uint64_t sets[]; // the accumulators, then A
} HoldState;

typedef struct HoldWalk {
    Builder *builder;
    const PtxInstruction *product;
    size_t words; // of one set
    Map states;   // by index and age
    ARRAY(HoldState *) queue;
    Arena arena;
} HoldWalk;

// A product that has outlived this many commits is followed no further.
enum { MAX_AGE = 8 };

static void reach(HoldWalk *walk, uint32_t index, uint32_t age, const uint64_t *sets) {
    uint64_t key = (uint64_t)(age + 1) << 32 | index, added = 0;
    HoldState *state = map_get(&walk->states, key);
    if (!state) {
        state = arena_alloc(&walk->arena, sizeof *state + 2 * walk->words * sizeof *sets, 1);
        if (!state || !map_put(&walk->states, key, state)) {
            walk->builder->ir.failed = true;
            return;
        }
        state->index = index, state->age = age;
    }
    for (size_t i = 0; i < 2 * walk->words; i++) {
        added |= sets[i] & ~state->sets[i];
        state->sets[i] |= sets[i];
    }
    if (!added || state->is_queued) return;
    state->is_queued = true;
    walk->builder->ir.failed |= !ARRAY_PUSH(&walk->queue, state);
}

static void pass_over(HoldWalk *walk, const PtxInstruction *instruction, uint64_t *sums) {
    uint64_t *a = sums + walk->words;
    unsigned results = ptx_has_result(instruction);
    bool moves = instruction->operation == PTX_OP_MOV;
    bool reads = has_any(sums, instruction->operands + results, instruction->operand_count - results);
    if (!moves && (reads || has_any(a, instruction->operands, results)))
        walk->builder->early_uses[instruction - walk->builder->body->instructions] = (EarlyUse){walk->product, !reads};
    if (!results) return;
    set_all(sums, instruction->operands, moves && reads);
    set_all(a, instruction->operands, false);
}

// Follows one state to the next branch, or to the wait.
static void follow(HoldWalk *walk, uint32_t index, uint32_t age, uint64_t *sets) {
    const PtxBody *body = walk->builder->body;
    for (; index < body->instruction_count && age < MAX_AGE; index++) {
        const PtxInstruction *instruction = &body->instructions[index];
        const PtxOperand *last =
            &instruction->operands[instruction->operand_count ? instruction->operand_count - 1 : 0];
        if (instruction->operation == PTX_OP_WGMMA && ptx_has(instruction, PTX_MOD_WAIT_GROUP) &&
            instruction->operand_count && age > last->value)
            return;
        age += instruction->operation == PTX_OP_WGMMA && ptx_has(instruction, PTX_MOD_COMMIT_GROUP);
        pass_over(walk, instruction, sets);
        if (ptx_operation_family(instruction->operation) != PTX_FAMILY_CONTROL) continue;
        if (instruction->operation == PTX_OP_BRA && instruction->operand_count) reach(walk, last->index, age, sets);
        for (size_t i = 0; instruction->operation == PTX_OP_BRX && last->kind == PTX_OPERAND_LIST && i < last->count;
             i++)
            reach(walk, last->elements[i].index, age, sets);
        if (instruction->guard || instruction->operation == PTX_OP_CALL) reach(walk, index + 1, age, sets);
        return;
    }
}

static void find_early_uses(Builder *builder, const PtxInstruction *product) {
    HoldWalk walk = {builder, product, set_words(builder->body)};
    uint64_t *sets = ARENA_NEW(&walk.arena, uint64_t, 2 * walk.words);
    builder->ir.failed |= !sets;
    if (sets) {
        set_all(sets, &product->operands[0], true);
        if (product->operands[1].kind == PTX_OPERAND_VECTOR) set_all(sets + walk.words, &product->operands[1], true);
        reach(&walk, product + 1 - builder->body->instructions, 0, sets);
    }
    while (sets && walk.queue.count && !builder->ir.failed) {
        HoldState *state = walk.queue.items[--walk.queue.count];
        state->is_queued = false;
        memcpy(sets, state->sets, 2 * walk.words * sizeof *sets);
        follow(&walk, state->index, state->age, sets);
    }
    map_free(&walk.states);
    ARRAY_FREE(&walk.queue);
    arena_free(&walk.arena);
}

// Unoptimised code keeps accumulators in memory, and the assembler makes each product wait.
static bool is_checked(const Builder *builder) {
    return engine_checks(CHECK_RACE) && !builder->function->module->has_debug_info;
}

void held_registers_prepare(Builder *builder) {
    const PtxBody *body = builder->body;
    if (builder->function->module->variant != 'a' || !is_checked(builder)) return;
    for (const PtxInstruction *each = body->instructions; each < body->instructions + body->instruction_count; each++) {
        if (!is_product(each)) continue;
        if (!builder->early_uses) builder->early_uses = ARENA_NEW(builder->arena, EarlyUse, body->instruction_count);
        builder->ir.failed |= !builder->early_uses;
        if (builder->early_uses) find_early_uses(builder, each);
    }
}

bool held_registers_need_fence(Builder *builder, const PtxInstruction *product) {
    uint64_t *set = is_checked(builder) ? calloc(set_words(builder->body), sizeof *set) : NULL;
    if (!set) return false;
    set_all(set, &product->operands[0], true);
    if (product->operands[1].kind == PTX_OPERAND_VECTOR) set_all(set, &product->operands[1], true);
    bool is_used = false;
    for (const PtxInstruction *each = product; !is_used && each-- > builder->body->instructions && !is_product(each);) {
        bool copies =
            each->operation == PTX_OP_MOV && each->operand_count == 2 && each->operands[1].kind == PTX_OPERAND_REGISTER;
        if (copies && has_any(set, each->operands, 1)) set_all(set, &each->operands[1], true);
        is_used = !copies && has_any(set, each->operands, each->operand_count);
    }
    free(set);
    return is_used;
}

static bool have_same_sums(const PtxInstruction *a, const PtxInstruction *b) {
    const PtxOperand *of_a = a->operands, *of_b = b->operands;
    bool are_same = a->types[0] == b->types[0] && of_b->kind == PTX_OPERAND_VECTOR && of_a->count == of_b->count;
    for (size_t i = 0; are_same && i < of_a->count; i++)
        are_same = of_a->elements[i].kind == PTX_OPERAND_REGISTER && of_b->elements[i].kind == PTX_OPERAND_REGISTER &&
                   of_a->elements[i].index == of_b->elements[i].index;
    return are_same;
}

bool held_registers_pass_on(Builder *builder, const PtxInstruction *product) {
    const PtxInstruction *next = product + 1, *end = builder->body->instructions + builder->body->instruction_count;
    uint64_t *set = calloc(set_words(builder->body), sizeof *set);
    if (!set) return false;
    set_all(set, &product->operands[0], true);
    while (next < end && next->operation != PTX_OP_WGMMA &&
           ptx_operation_family(next->operation) != PTX_FAMILY_CONTROL &&
           !has_any(set, next->operands, next->operand_count))
        next++;
    bool passes = next < end && is_product(next) && !next->guard && have_same_sums(product, next) &&
                  !has_any(set, next->operands + 1, next->operand_count - 1);
    free(set);
    return passes;
}

static WgmmaQueue *queue_of(const Warp *warp) { return &warp->block->tensor_cores->queues[warp->index]; }

static PendingProduct *pending_run_of(WgmmaQueue *queue, const PtxInstruction *product) {
    ARRAY_EACH (pending, &queue->pending)
        if (pending->written == product) return pending;
    return NULL;
}

static const Op *run_check(const Op *op, Warp *warp, UNUSED uint8_t *registers, LaneMask mask) {
    const EarlyUse *use = (const EarlyUse *)op->detail;
    const PendingProduct *pending = warp->block->tensor_cores ? pending_run_of(queue_of(warp), use->product) : NULL;
    if (!pending) return op + 1;
    Finding *finding = fault_first(warp, warp_site(warp, op), mask, KIND_DATA_RACE, SEVERITY_WARNING,
                                   hash_mix(site_line_key(pending->site), PTX_MOD_WAIT_GROUP));
    if (!finding) return op + 1;
    bool is_committed = pending->group != queue_of(warp)->committed;
    text_printf(&finding->message, "%s before the wait for its wgmma",
                use->writes_a ? "a register of A is written" : "an accumulator is read");
    text_printf(&finding->details, "the product is asynchronous, and holds its registers until wgmma.wait_group covers "
                                   "it; the assembler may add a wait of its own, which undoes the pipeline\n");
    finding_at_site(finding, ROLE_OTHER_ACCESS, pending->site, "the product was issued here");
    if (is_committed)
        text_printf(&finding->hint, "put wgmma.wait_group %u, or less, before this",
                    queue_of(warp)->committed - pending->group - 1);
    else
        text_printf(&finding->hint, "put wgmma.commit_group and then wgmma.wait_group 0 before this; a wait covers "
                                    "only what has been committed");
    return op + 1;
}

void held_registers_lower_check(Builder *builder, const PtxInstruction *instruction) {
    const EarlyUse *use = &builder->early_uses[instruction - builder->body->instructions];
    if (use->product) lower_op(builder, IR_EFFECT, run_check, (uintptr_t)use, NULL, 0, 0);
}

void held_registers_fence(Warp *warp) { queue_of(warp)->has_fenced = queue_of(warp)->is_fenced = true; }

static void warn_of_no_fence(Warp *warp, Site site, bool is_first) {
    Finding *finding = fault_first(warp, site, warp->mask, KIND_DATA_RACE, SEVERITY_WARNING,
                                   hash_string(PTX_MOD_FENCE, warp_launch(warp)->shape.kernel));
    if (!finding) return;
    text_printf(&finding->message, "%s",
                is_first ? "a warpgroup's first wgmma has no wgmma.fence before it"
                         : "a wgmma takes registers that were used since the last wgmma.fence");
    text_printf(&finding->hint, "put wgmma.fence between the last use of the accumulators and of A, and the product");
}

void held_registers_issue(Warp *warp, const Op *op, bool needs_fence) {
    WgmmaQueue *queue = queue_of(warp);
    PendingProduct issued = {op->info->written, warp_site(warp, op), queue->committed};
    if (!queue->is_fenced && (needs_fence || !queue->has_fenced))
        warn_of_no_fence(warp, issued.site, !queue->has_fenced);
    PendingProduct *earlier = pending_run_of(queue, issued.written);
    if (earlier)
        *earlier = issued;
    else if (!ARRAY_PUSH(&queue->pending, issued))
        launch_out_of_memory(warp_launch(warp));
}

void held_registers_commit(Warp *warp) {
    queue_of(warp)->committed++;
    queue_of(warp)->is_fenced = false;
}

void held_registers_wait(Warp *warp, uint64_t spared) {
    WgmmaQueue *queue = queue_of(warp);
    size_t kept = 0;
    ARRAY_EACH (pending, &queue->pending)
        if (queue->committed - pending->group <= spared) queue->pending.items[kept++] = *pending;
    queue->pending.count = kept;
}
