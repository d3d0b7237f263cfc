// Barriers of a block and of a cluster, and fences.
//
// A barrier's operands are bar.red's result, the barrier's number, the thread count (0 for the whole block) and
// bar.red's predicate. A barrier for the whole block waits for every thread that has not exited. One with a count
// counts warps, as 32 threads each: a warp arrives once all its lanes have come or exited, and never if all exit.
#include "engine/instructions/barrier.h"
#include "check/barrier/divergence.h"
#include "check/known_causes.h"
#include "check/sync.h"
#include "engine/checks/faults.h"
#include "engine/instructions/collective.h"
#include "engine/instructions/memory.h"
#include "engine/instructions/proxy_fence.h"
#include "engine/options.h"
#include "engine/rows.h"
#include "engine/state/warp.h"

typedef enum BarrierFlags { BARRIER_ARRIVES_ONLY = 1, BARRIER_ALIGNED = 2 } BarrierFlags;

// Added to a counted barrier's number in the key of lanes that wait for the rest of their warp.
enum { GATHERING = BLOCK_BARRIERS };

static void give_result(Warp *warp, LaneGroup group, const Barrier *barrier) {
    const PtxInstruction *written = group.op->info->written;
    uint32_t result = ptx_has(written, PTX_MOD_POPC)  ? barrier->votes
                      : ptx_has(written, PTX_MOD_AND) ? !barrier->votes
                                                      : barrier->votes != 0;
    FOR_EACH_BIT (lane, group.lanes) operand_write(group.op, group.frame->registers, 0, lane, result);
    frame_clear_taint(warp, group.frame, group.op->operands[0], group.lanes);
}

// Lets the warp's lanes that wait for this go on, and gives them.
static LaneMask release_waiters(Warp *warp, WaitKind kind, uint32_t key, const Barrier *barrier) {
    LaneMask lanes = 0;
    for (unsigned i = warp->waiting_count; i--;) {
        if (warp->waiting[i].kind != kind || warp->waiting[i].key != key) continue;
        LaneGroup group = warp_take_waiter(warp, i);
        if (barrier && group.op->info->outputs) give_result(warp, group, barrier);
        warp_make_ready(warp, (LaneGroup){group.op + 1, group.frame, group.lanes});
        lanes |= group.lanes;
    }
    return lanes;
}

// The kernel's own op that led to this one.
static const Op *outermost_op(const Op *op, const Frame *frame) {
    for (; frame->parent; frame = frame->parent) op = frame->call;
    return op;
}

// It looks in the kernel, and then in each function on the way to the barrier that the absent threads must have called.
static BarrierDivergence divergence_of(LaneGroup waiting, const IrInstruction *exit) {
    BarrierDivergence surest = DIVERGENCE_NONE;
    for (uint32_t depth = 0; exit; depth++) {
        const Frame *callee = NULL, *frame = waiting.frame;
        for (; frame->depth > depth; frame = frame->parent) callee = frame;
        const IrInstruction *at = (callee ? callee->call : waiting.op)->info->ir;
        surest = max_u64(surest, barrier_divergence_in(&frame->code->ir, at, exit));
        exit = callee ? barrier_exit_from_callee(&frame->code->ir, at, exit, &callee->code->ir) : NULL;
    }
    return surest;
}

static bool is_split_by_race(const Launch *launch, const Op *barrier) {
    const char *kernel = launch->shape.kernel;
    if (known_cause_holds(kernel, KNOWN_SPLIT_BY_RACE, 0)) return true;
    if (!known_cause_holds(kernel, KNOWN_RACY_READ, 0) ||
        !barrier_is_decided_by_race(&launch->kernel->entry->ir, kernel, barrier->info->ir))
        return false;
    known_cause_note(kernel, KNOWN_SPLIT_BY_RACE, 0);
    return true;
}

static void check_absent_threads(Block *block, const Barrier *barrier) {
    const Op *op = outermost_op(barrier->first.op, barrier->first.frame);
    if (block->cluster->early_exit == block->exit && block->cluster->early_exit_barrier == op) return;
    BarrierDivergence divergence = divergence_of(barrier->first, block->exit->info->ir);
    if (divergence == DIVERGENCE_NONE) {
        block->cluster->early_exit = block->exit;
        block->cluster->early_exit_barrier = op;
        return;
    }
    if (is_split_by_race(block->launch, op)) return;
    Severity severity = divergence == DIVERGENCE_CERTAIN ? SEVERITY_ERROR : SEVERITY_WARNING;
    Finding *finding = NULL;
    FOR_EACH_BIT (index, barrier->warps)
        finding = fault_first(&block->warps[index], barrier->first_site, block->warps[index].live,
                              KIND_BARRIER_DIVERGENCE, severity, hash_mix(site_line_key(barrier->first_site), severity))
                      ?: finding;
    if (!finding) return;
    text_printf(&finding->message, "only part of the block reaches this barrier");
    text_printf(&finding->details, "%u of %u threads wait here; others %s\n", barrier->arrived,
                block->launch->block_threads,
                divergence == DIVERGENCE_CERTAIN ? "go around it and carry on" : "store a result and end without it");
    if (divergence == DIVERGENCE_POSSIBLE)
        text_printf(&finding->hint,
                    "if they return early, all is well: optimised code looks the same, and a build with "
                    "-G tells; otherwise ");
    text_printf(&finding->hint,
                "move the barrier out of the branch, or give the loop one bound for the whole block, so "
                "that every thread that goes on passes it");
}

// Most often all of a warp's lanes wait in one place.
static ALWAYS_INLINE LaneMask release_from_barrier(Warp *warp, uint32_t number, const Barrier *barrier) {
    const LaneGroup *waiting = &warp->waiting->group;
    if (warp->waiting_count != 1 || waiting->lanes != warp->live || waiting->op->info->outputs)
        return release_waiters(warp, WAIT_BARRIER, number, barrier);
    warp->ready[0] = (LaneGroup){waiting->op + 1, waiting->frame, waiting->lanes};
    warp->ready_count = 1;
    warp->waiting_count = 0;
    return warp->live;
}

static void block_find_defined_variables(Block *block) {
    for (size_t i = 0; i < min_u64(block->shared_count, NOTED_VARIABLES); i++) {
        const SharedBounds *bounds = &block->shared_bounds[i];
        if (bounds->size && !(block->defined_variables >> i & 1))
            block->defined_variables |=
                (uint64_t)definedness_test_range(&block->shared_shadow, bounds->offset, bounds->size) << i;
    }
}

static NOINLINE void complete(Block *block, uint32_t number) {
    Barrier *barrier = &block->barriers[number];
    bool is_whole_block = !barrier->expected;
    if (is_whole_block && block->exit && barrier->first.op && engine_checks(CHECK_SYNC))
        check_absent_threads(block, barrier);
    if (is_whole_block) block->exit = NULL;
    if (block->races && is_whole_block) race_block_sync(block->races);
    if (block->races && !is_whole_block) race_barrier_complete(block->races, number);
    FOR_EACH_BIT (index, barrier->warps) {
        LaneMask lanes = release_from_barrier(&block->warps[index], number, barrier);
        if (block->races && !is_whole_block) race_barrier_wait(block->races, index, lanes, block->races, number);
    }
    // Ever more rarely, since a variable with padding will never be.
    if (block->shared_shadow.words && __builtin_popcount(++block->barriers_passed) == 1)
        block_find_defined_variables(block);
    *barrier = (Barrier){0};
    block->busy_barriers &= ~(1u << number);
}

static void settle_barrier(Block *block, uint32_t number) {
    const Barrier *barrier = &block->barriers[number];
    if (barrier->arrived >= (barrier->expected ? barrier->expected : block->live_threads)) complete(block, number);
}

static void settle_cluster(Cluster *cluster) {
    if (!cluster->arrived || cluster->arrived < cluster->live_threads) return;
    RaceBlock *first_races = cluster->blocks->races;
    if (first_races) race_barrier_complete(first_races, CLUSTER_BARRIER);
    cluster->arrived = 0;
    for (Block *block = cluster->blocks; block < cluster->blocks + cluster->launch->cluster_blocks; block++) {
        for (Warp *warp = block->warps; warp < block->warps + cluster->launch->block_warps; warp++) {
            LaneMask lanes = release_waiters(warp, WAIT_CLUSTER, 0, NULL);
            warp->at_cluster_barrier = 0;
            if (first_races && lanes) race_barrier_wait(block->races, warp->index, lanes, first_races, CLUSTER_BARRIER);
        }
    }
}

void barriers_settle(Block *block) {
    FOR_EACH_BIT (number, block->busy_barriers) settle_barrier(block, number);
    settle_cluster(block->cluster);
}

static void check_same_place(Warp *warp, const Op *op, const Barrier *barrier) {
    Site site = warp_site(warp, op), first = barrier->first_site;
    // An optimiser may copy a barrier. Without one, two ops at one site are two barriers on one line.
    bool is_another = op != barrier->first.op && warp->frame->code->function->module->has_debug_info;
    if ((site == first && !is_another) || !engine_checks(CHECK_SYNC)) return;
    // The unaligned form, which cooperative groups use, may be met at different places.
    bool is_error = op->detail & barrier->first.op->detail & BARRIER_ALIGNED;
    if (!is_error && !engine_options()->strict) return;
    if (is_split_by_race(warp_launch(warp), outermost_op(op, warp->frame)) ||
        is_split_by_race(warp_launch(warp), outermost_op(barrier->first.op, barrier->first.frame)))
        return;
    Finding *finding =
        fault_first(warp, site, warp->mask, KIND_BARRIER_DIVERGENCE, is_error ? SEVERITY_ERROR : SEVERITY_WARNING,
                    hash_mix(site_line_key(site) + site_line_key(first), is_error));
    if (!finding) return;
    Text other = {0};
    describe_thread(&other, &warp_launch(warp)->shape, warp->block->index, barrier->first_thread);
    text_printf(&finding->message, "threads of one block wait at different barriers");
    finding_at_site(finding, ROLE_OTHER_ACCESS, first, "meanwhile %s waits here", text_string(&other));
    text_printf(&finding->hint, "every thread must reach the same __syncthreads(); move it out of the branch or loop "
                                "whose condition differs between threads");
    text_free(&other);
}

static Site group_site(Warp *warp, LaneGroup group) {
    return group.frame->site ? frame_site_within(warp->block->cluster, group.frame, group.op->site) : group.op->site;
}

// All who come to one phase of a barrier must give the same count, and all or none of them must reduce.
static void check_same_use(Warp *warp, LaneGroup group, const Barrier *barrier, uint32_t count) {
    const Launch *launch = warp_launch(warp);
    uint32_t whole = launch->block_warps * WARP_SIZE, own = count ?: whole, other = barrier->expected ?: whole;
    if (own == other && group.op->info->outputs == barrier->first.op->info->outputs) return;
    Site site = group_site(warp, group);
    Finding *finding =
        fault_first(warp, site, group.lanes, KIND_BARRIER_DIVERGENCE, SEVERITY_ERROR, site_line_key(site));
    if (!finding) return;
    if (own != other) {
        text_printf(&finding->message, "threads give one barrier different counts, %u here and %u elsewhere", own,
                    other);
        text_printf(&finding->hint,
                    "all who take part must give the same count; other groups need other barrier numbers");
    } else {
        text_printf(&finding->message, "some threads reduce at a barrier where others only wait or arrive");
        text_printf(&finding->hint, "use bar.red in all the threads that take part, or in none");
    }
    finding_at_site(finding, ROLE_OTHER_ACCESS, barrier->first_site, "the first came here");
}

// The first to come sets the count.
static void arrive(Warp *warp, LaneGroup group, uint32_t number, uint32_t count) {
    Barrier *barrier = &warp->block->barriers[number];
    count = min_u64(round_up(count, WARP_SIZE), UINT32_MAX);
    if (!barrier->first.op) {
        barrier->first = group;
        barrier->first_site = group_site(warp, group);
        barrier->first_thread = warp_thread(warp, __builtin_ctz(group.lanes));
        barrier->expected = count;
    } else {
        check_same_use(warp, group, barrier, count);
    }
    if (group.op->info->outputs) {
        LaneMask true_lanes = *(const LaneMask *)op_input(group.op, group.frame->registers, 3);
        bool counts_false = ptx_has(group.op->info->written, PTX_MOD_AND);
        barrier->votes += __builtin_popcount((counts_false ? ~true_lanes : true_lanes) & group.lanes);
    }
    barrier->arrived += __builtin_popcount(group.lanes);
    warp->block->busy_barriers |= 1u << number;
}

// The lanes are all that are live in their warp, and wait at this counted barrier.
static void warp_arrives(Warp *warp, uint32_t number) {
    Block *block = warp->block;
    Barrier *barrier = &block->barriers[number];
    for (unsigned i = warp->waiting_count; i--;) {
        WaitingLanes *waiter = &warp->waiting[i];
        LaneGroup group = waiter->group;
        arrive(warp, group, number,
               lane32(group.op, group.frame->registers, group.op->info->outputs + 1, __builtin_ctz(group.lanes)));
        if (group.op->detail & BARRIER_ARRIVES_ONLY) {
            warp_take_waiter(warp, i);
            warp_make_ready(warp, (LaneGroup){group.op + 1, group.frame, group.lanes});
        } else {
            waiter->key = number;
            barrier->warps |= 1u << warp->index;
        }
    }
    if (barrier->expected) barrier->arrived += WARP_SIZE - __builtin_popcount(warp->live);
    if (block->races && barrier->expected)
        race_barrier_arrive(block->races, warp->index, ALL_LANES, block->races, number);
    settle_barrier(block, number);
}

void barrier_gather(Warp *warp) {
    LaneMask absent = warp->live;
    uint32_t key = warp->waiting->key;
    for (const WaitingLanes *waiter = warp->waiting; waiter < warp->waiting + warp->waiting_count; waiter++)
        if (waiter->kind == WAIT_BARRIER && waiter->key == key) absent &= ~waiter->group.lanes;
    if (warp->waiting_count && !absent && key >= GATHERING) warp_arrives(warp, key - GATHERING);
}

static void check_operands(Warp *warp, const Op *op, LaneMask mask, uint32_t number, uint32_t count) {
    unsigned at = op->info->outputs;
    for (unsigned i = at; warp->op_is_tainted && i < op->info->count; i++)
        taint_check_use(warp, op, i, mask, USE_BRANCH);
    LaneMask differing = 0;
    FOR_EACH_BIT (lane, op->operands[at] >= 0 || op->operands[at + 1] >= 0 ? mask : 0)
        if (lane32(op, warp->registers, at, lane) != number || lane32(op, warp->registers, at + 1, lane) != count)
            differing |= 1u << lane;
    if (number >= BLOCK_BARRIERS)
        warp_report(warp, op, mask, KIND_BARRIER_DIVERGENCE, "a block has 16 barriers, numbered from 0 to 15",
                    "there is no barrier number %u", number);
    else if (count % WARP_SIZE)
        warp_report(warp, op, mask, KIND_BARRIER_DIVERGENCE, "a barrier counts whole warps; round the count up",
                    "the barrier's thread count, %u, is not a multiple of 32", count);
    else if (!count && op->detail & BARRIER_ARRIVES_ONLY)
        warp_report(warp, op, mask, KIND_BARRIER_DIVERGENCE,
                    "give the number of threads that take part, those that arrive and those that wait together",
                    "a barrier's arrive has a thread count of 0");
    else if (differing)
        warp_report(warp, op, differing, KIND_BARRIER_DIVERGENCE, "a warp comes to a barrier as a whole",
                    "lanes of one warp give different numbers or thread counts for this barrier");
}

static const Op *run_barrier(const Op *op, Warp *warp, uint8_t *registers, LaneMask mask) {
    unsigned outputs = op->info->outputs, lane = __builtin_ctz(mask);
    uint32_t number = lane32(op, registers, outputs, lane), count = lane32(op, registers, outputs + 1, lane);
    check_operands(warp, op, mask, number, count);
    number %= BLOCK_BARRIERS;
    if (count || warp->block->barriers[number].expected) {
        warp_wait(warp, op, mask, WAIT_BARRIER, GATHERING + number);
        barrier_gather(warp);
        return OP_LEAVE;
    }
    Block *block = warp->block;
    bool arrives_only = op->detail & BARRIER_ARRIVES_ONLY;
    const Op *first = block->barriers[number].first.op;
    if (first && (first != op || warp->frame->site)) check_same_place(warp, op, &block->barriers[number]);
    arrive(warp, (LaneGroup){op, warp->frame, mask}, number, 0);
    if (!arrives_only) {
        block->barriers[number].warps |= 1u << warp->index;
        warp_wait(warp, op, mask, WAIT_BARRIER, number);
    }
    settle_barrier(block, number);
    return arrives_only ? op + 1 : OP_LEAVE;
}

// A __syncthreads() where others wait already.
static const Op *run_plain_barrier(const Op *op, Warp *warp, uint8_t *registers, LaneMask mask) {
    Block *block = warp->block;
    Barrier *barrier = block->barriers;
    if (barrier->first.op != op || barrier->expected || warp->frame->site || warp->waiting_count)
        return run_barrier(op, warp, registers, mask);
    barrier->arrived += __builtin_popcount(mask);
    barrier->warps |= 1u << warp->index;
    warp->waiting[warp->waiting_count++] = (WaitingLanes){{op, warp->frame, mask}, WAIT_BARRIER};
    settle_barrier(block, 0);
    return OP_LEAVE;
}

static const Op *run_cluster_arrive(const Op *op, Warp *warp, UNUSED uint8_t *registers, LaneMask mask) {
    Cluster *cluster = warp->block->cluster;
    if (warp->block->races && ptx_has(op->info->written, PTX_MOD_RELAXED))
        race_barrier_arrive_weakly(warp->block->races, warp->index, mask, cluster->blocks->races, CLUSTER_BARRIER,
                                   (WeakArrival){warp_site(warp, op), SCOPE_CLUSTER, true});
    else if (warp->block->races)
        race_barrier_arrive(warp->block->races, warp->index, mask, cluster->blocks->races, CLUSTER_BARRIER);
    if (UNLIKELY(mask & warp->at_cluster_barrier))
        warp_report(warp, op, mask & warp->at_cluster_barrier, KIND_BARRIER_DIVERGENCE,
                    "wait at the cluster's barrier between one arrival and the next",
                    "threads arrive twice in one phase of the cluster's barrier");
    cluster->arrived += __builtin_popcount(mask & ~warp->at_cluster_barrier);
    warp->at_cluster_barrier |= mask;
    settle_cluster(cluster);
    return op + 1;
}

static const Op *run_cluster_wait(const Op *op, Warp *warp, UNUSED uint8_t *registers, LaneMask mask) {
    LaneMask early = mask & warp->at_cluster_barrier, through = mask & ~early;
    if (through && warp->block->races)
        race_barrier_wait(warp->block->races, warp->index, through, warp->block->cluster->blocks->races,
                          CLUSTER_BARRIER);
    if (early) warp_wait(warp, op, early, WAIT_CLUSTER, 0);
    warp->mask = through;
    return through ? op + 1 : OP_LEAVE;
}

static const Op *run_fence(const Op *op, Warp *warp, UNUSED uint8_t *registers, LaneMask mask) {
    Traits traits = traits_of(op);
    if (traits.scope >= SCOPE_DEVICE) __atomic_thread_fence(__ATOMIC_SEQ_CST);
    if (warp->block->races) race_fence(warp->block->races, warp->index, mask, traits.order, traits.scope);
    return op + 1;
}

static void lower_block_barrier(Builder *builder, const PtxInstruction *instruction) {
    unsigned reduces = ptx_has(instruction, PTX_MOD_RED), least = 1 + 2 * reduces;
    if (!lower_expect(builder, instruction, least, least + 1)) return;
    const PtxOperand *operand = instruction->operands;
    Term terms[4], *term = terms;
    if (reduces) *term++ = lower_output(builder, operand++, instruction->types[0]);
    *term++ = lower_input(builder, operand++, PTX_U32);
    *term++ = instruction->operand_count > least ? lower_input(builder, operand++, PTX_U32)
                                                 : lower_constant(builder, PTX_U32, 0);
    if (reduces) *term++ = lower_input(builder, operand, PTX_PRED);
    uint64_t flags =
        (ptx_has(instruction, PTX_MOD_ARRIVE) ? BARRIER_ARRIVES_ONLY : 0) |
        (instruction->operation == PTX_OP_BAR || ptx_has(instruction, PTX_MOD_ALIGNED) ? BARRIER_ALIGNED : 0);
    bool is_plain = !reduces && !(flags & BARRIER_ARRIVES_ONLY) && instruction->operand_count == least &&
                    instruction->operands->kind == PTX_OPERAND_INTEGER && !instruction->operands->value;
    lower_op(builder, IR_BARRIER, is_plain ? run_plain_barrier : run_barrier, flags, terms, reduces, term - terms);
}

void lower_barrier(Builder *builder, const PtxInstruction *instruction) {
    if (instruction->operation == PTX_OP_MEMBAR || instruction->operation == PTX_OP_FENCE) {
        if (ptx_has(instruction, PTX_MOD_PROXY) || ptx_has(instruction, PTX_MOD_MBARRIER_INIT)) {
            lower_proxy_fence(builder, instruction);
            return;
        }
        lower_op(builder, IR_EFFECT, run_fence, 0, NULL, 0, 0)->traits =
            lower_traits(instruction, ORDER_ACQ_REL, SCOPE_SYSTEM, PTX_NONE);
    } else if (ptx_has(instruction, PTX_MOD_WARP)) {
        lower_collective(builder, instruction);
    } else if (ptx_has(instruction, PTX_MOD_CLUSTER)) {
        lower_op(builder, IR_BARRIER, ptx_has(instruction, PTX_MOD_WAIT) ? run_cluster_wait : run_cluster_arrive, 0,
                 NULL, 0, 0);
    } else {
        lower_block_barrier(builder, instruction);
    }
}
