// Barriers that live in shared memory.
#include "engine/instructions/mbarrier.h"

#include "check/known_causes.h"
#include "check/sync.h"
#include "engine/checks/faults.h"
#include "engine/instructions/mbarrier_history.h"
#include "engine/instructions/mbarrier_phase.h"
#include "engine/instructions/memory.h"
#include "engine/memory/region.h"
#include "engine/rows.h"
#include "engine/state/warp.h"

#include <string.h>

enum { RESULT, ADDRESS, NUMBER, MBARRIER_OPERANDS };
enum { MAX_COUNTED = (1 << 20) - 1 };

// A hang that follows needs no finding of its own.
#define REPORT_MISUSE(barrier, hint, ...) \
    (known_cause_note(warp_launch((barrier).warp)->shape.kernel, KNOWN_UNSET_BARRIER, 0), \
     warp_report((barrier).warp, (barrier).op, 1u << (barrier).lane, KIND_BARRIER_DIVERGENCE, hint, __VA_ARGS__))

static MbarrierState state_from(uint64_t bits) {
    MbarrierState state;
    memcpy(&state, &bits, sizeof state);
    return state;
}

static MbarrierState *state_of(Mbarrier barrier) { return mbarrier_state(barrier.owner, barrier.offset); }

// To the race check, setting up or invalidating an mbarrier is a plain write, and any other use is a read.
static Access access_to(Mbarrier barrier, LaneMask lanes, AccessKind kind) {
    return (Access){.owner = barrier.owner->races,
                    .data = barrier.owner->shared,
                    .origin = barrier.offset,
                    .mask = lanes,
                    .site = warp_site(barrier.warp, barrier.op),
                    .warp = barrier.warp->index,
                    .size = sizeof(MbarrierState),
                    .kind = kind,
                    .shape = SHAPE_UNIFORM};
}

// The first lane stands for all, so that a warp's uses take one another's place among the few reads that are kept.
static void judge_use(Mbarrier barrier, LaneMask lanes) {
    RaceBlock *races = barrier.warp->block->races;
    if (!races) return;
    Access access = access_to(barrier, lanes & -lanes, ACCESS_READ);
    race_access(races, &access);
}

// Waits that fail, and the signals of asynchronous operations, are judged only the first time. But another block must
// outlast each signal of a copy or a commit.
static void judge_first_use(Mbarrier barrier) {
    uint32_t *users = &barrier.history->users[barrier.warp->block->rank], own = 1u << barrier.warp->index;
    PtxOperation operation = barrier.op->info->written->operation;
    bool signals_peer = barrier.owner != barrier.warp->block && (operation == PTX_OP_CP || operation == PTX_OP_TCGEN05);
    if (signals_peer || !(*users & own)) judge_use(barrier, 1u << barrier.lane);
    *users |= own;
}

static void replace_state(Mbarrier barrier, MbarrierState state) {
    MbarrierState states[WARP_SIZE];
    states[barrier.lane] = state;
    Access access = access_to(barrier, 1u << barrier.lane, ACCESS_WRITE);
    access.values = (const uint8_t *)states;
    // Triton has a tensor copy overwrite a barrier that it is done with, with no proxy fence.
    access.proxy = PROXY_ASYNC;
    if (barrier.warp->block->races) race_write(barrier.warp->block->races, &access);
    *state_of(barrier) = state;
}

static bool locate(Transfer *transfer, unsigned lane, Mbarrier *found) {
    if (!transfer_next(transfer)) return false;
    *found =
        (Mbarrier){transfer->region.owner, access_offset(&transfer->access, lane), transfer->warp, transfer->op, lane};
    if (!found->owner)
        warp_report(transfer->warp, transfer->op, 1u << lane, KIND_INVALID_POINTER, "declare the barrier __shared__",
                    "an mbarrier that is not in shared memory");
    return found->owner && (found->history = mbarrier_history(found->owner, found->offset));
}

static bool is_usable(Mbarrier barrier) {
    const PtxInstruction *written = barrier.op->info->written;
    bool sets_up = ptx_has(written, PTX_MOD_INIT);
    if (barrier.owner != barrier.warp->block &&
        (sets_up || ptx_has(written, PTX_MOD_INVAL) || ptx_has(written, PTX_MOD_TEST_WAIT) ||
         ptx_has(written, PTX_MOD_TRY_WAIT)))
        REPORT_MISUSE(barrier, "other blocks may only arrive at it; let each block set up and wait at its own",
                      "'%s' is given another block's mbarrier", written->spelling);
    if (sets_up || state_of(barrier)->pending != INVALIDATED) return true;
    REPORT_MISUSE(barrier, "invalidate it only after every thread has finished with it, or initialise it again",
                  "an mbarrier is used after mbarrier.inval");
    return false;
}

void mbarrier_check_target(Mbarrier barrier, const Block *target) {
    if (target && target != barrier.owner)
        REPORT_MISUSE(barrier, "map both addresses to the same rank",
                      "data go to one block of the cluster, but the mbarrier that counts them is in another");
}

bool mbarrier_find(Warp *warp, const Op *op, unsigned lane, uint64_t address, Mbarrier *found) {
    uint64_t addresses[WARP_SIZE];
    addresses[lane] = address;
    Transfer transfer = {warp, op, addresses, 1u << lane,
                         .access = {.size = sizeof(MbarrierState), .kind = ACCESS_ATOMIC}};
    if (!locate(&transfer, lane, found)) {
        known_cause_note(warp_launch(warp)->shape.kernel, KNOWN_UNSET_BARRIER, 0);
        return false;
    }
    Definedness *shadow = transfer.region.shadow;
    uint8_t undefined[sizeof(MbarrierState)];
    bool sets_up = ptx_has(op->info->written, PTX_MOD_INIT);
    Taint taint = sets_up ? 0 : transfer_get_undefined(&transfer, lane, undefined);
    if (taint) origin_report(taint, &(Use){USE_BRANCH, .count = 1});
    if (taint) known_cause_note(warp_launch(warp)->shape.kernel, KNOWN_UNSET_BARRIER, 0);
    if (shadow) definedness_set(shadow, found->offset, sizeof(MbarrierState));
    if (taint) *state_of(*found) = (MbarrierState){0}; // whatever an earlier block left there
    if (!sets_up) judge_first_use(*found);
    return is_usable(*found);
}

// One that was never set up has been reported as that.
static void report_surplus(Mbarrier barrier, int64_t arrivals, int64_t pending) {
    if (known_cause_holds(warp_launch(barrier.warp)->shape.kernel, KNOWN_UNSET_BARRIER, 0) &&
        !state_of(barrier)->expected)
        return;
    REPORT_MISUSE(barrier, "initialise it with the number of arrivals in one phase, or let fewer threads arrive",
                  "%ld arrival%s at an mbarrier whose phase waits for %ld more", (long)arrivals, plural(arrivals),
                  (long)pending);
}

static void note_signal(Mbarrier barrier, int32_t arrivals, int32_t bytes) {
    if (bytes) phase_note_bytes(barrier);
    if (bytes < 0) phase_check_bytes(barrier);
    MbarrierCounts counts = {arrivals < 0 ? -(int64_t)arrivals : 0, bytes > 0 ? bytes : 0,
                             bytes < 0 ? -(int64_t)bytes : 0};
    mbarrier_history_add(barrier.history,
                         &(MbarrierSignal){warp_site(barrier.warp, barrier.op), warp_thread(barrier.warp, barrier.lane),
                                           barrier.warp->block->rank, counts});
    if (arrivals < 0 && barrier.owner == barrier.warp->block)
        barrier.history->phases[barrier.history->completed & 1].arrived[barrier.warp->index] |= 1u << barrier.lane;
}

void mbarrier_adjust(Mbarrier barrier, int32_t arrivals, int32_t bytes) {
    MbarrierState *state = state_of(barrier);
    barrier.owner->cluster->watching = false;
    if (labs((int64_t)state->bytes + bytes) > MAX_COUNTED) {
        REPORT_MISUSE(barrier, "a phase can count fewer than 2^20 bytes; check the size that is expected",
                      "an mbarrier's count of bytes goes to %ld, which is out of range", (long)state->bytes + bytes);
        bytes = 0;
    }
    if (state->pending + (int64_t)arrivals < 0) {
        report_surplus(barrier, -(int64_t)arrivals, state->pending);
        arrivals = -state->pending;
    }
    note_signal(barrier, arrivals, bytes);
    state->pending += arrivals;
    state->bytes += bytes;
    if (state->pending || state->bytes) return;
    state->phase ^= 1;
    state->pending = state->expected;
    mbarrier_history_complete(barrier.history);
    if (barrier.owner->races) race_phase_complete(barrier.owner->races, mbarrier_number(barrier));
}

static void set_up(Mbarrier barrier, uint32_t count) {
    if (!count || count > MAX_COUNTED)
        REPORT_MISUSE(barrier, "give it the number of arrivals in one phase, from 1 to 2^20 - 1",
                      "an mbarrier is initialised with a count of %u", count);
    count &= MAX_COUNTED;
    replace_state(barrier, (MbarrierState){.expected = count, .pending = count});
    mbarrier_history_restart(barrier.history, warp_site(barrier.warp, barrier.op));
}

static int32_t arrivals_of(const Op *op, Warp *warp, unsigned lane) {
    return ptx_has(op->info->written, PTX_MOD_EXPECT_TX)
               ? 1
               : min_u64(lane32(op, warp->registers, NUMBER, lane), INT32_MAX);
}

// A phase must be seen to end before anyone arrives in the next, so lanes that arrive together all count for this one.
static void check_arrivals(Warp *warp, const Op *op, LaneMask lanes, Mbarrier barrier) {
    uint64_t address = lane64(op, warp->registers, ADDRESS, barrier.lane);
    int64_t arrivals = 0, pending = state_of(barrier)->pending;
    FOR_EACH_BIT (lane, lanes)
        arrivals += lane64(op, warp->registers, ADDRESS, lane) == address ? arrivals_of(op, warp, lane) : 0;
    if (arrivals > pending)
        report_surplus(barrier, arrivals, pending);
    else if (arrivals == pending && !state_of(barrier)->bytes && ptx_has(op->info->written, PTX_MOD_NO_COMPLETE))
        REPORT_MISUSE(barrier, "leave at least one arrival to an instruction without .noComplete",
                      "an arrival with .noComplete completes its mbarrier's phase");
}

// An arrival releases to its own block, unless it says otherwise.
static void release_to(Mbarrier barrier, LaneMask lanes) {
    Warp *warp = barrier.warp;
    Traits traits = traits_of(barrier.op);
    Scope reach = barrier.owner == warp->block ? SCOPE_BLOCK : SCOPE_CLUSTER;
    if (traits.order != ORDER_RELAXED && traits.scope >= reach)
        race_barrier_arrive(warp->block->races, warp->index, lanes, barrier.owner->races, mbarrier_number(barrier));
    else
        race_barrier_arrive_weakly(warp->block->races, warp->index, lanes, barrier.owner->races,
                                   mbarrier_number(barrier),
                                   (WeakArrival){warp_site(warp, barrier.op), reach, traits.order == ORDER_RELAXED});
}

// Tells the race check of all the lanes from this one on that arrive in the barrier's current phase, and gives them.
static LaneMask arrive_together(Warp *warp, const Op *op, LaneMask lanes, Mbarrier barrier) {
    uint64_t address = lane64(op, warp->registers, ADDRESS, __builtin_ctz(lanes));
    check_arrivals(warp, op, lanes, barrier);
    int64_t room = state_of(barrier)->pending;
    LaneMask together = 0;
    FOR_EACH_BIT (lane, lanes) {
        if (lane64(op, warp->registers, ADDRESS, lane) != address || (together && room <= 0)) break;
        room -= arrivals_of(op, warp, lane);
        together |= 1u << lane;
    }
    if (!warp->block->races) return together;
    judge_use(barrier, together);
    phase_check_arrival(barrier);
    release_to(barrier, together);
    return together;
}

static uint64_t arrive(const PtxInstruction *written, Mbarrier barrier, uint32_t number) {
    bool expects_bytes = ptx_has(written, PTX_MOD_EXPECT_TX);
    int32_t count = arrivals_of(barrier.op, barrier.warp, barrier.lane);
    uint64_t token;
    memcpy(&token, state_of(barrier), sizeof token);
    if (ptx_has(written, PTX_MOD_ARRIVE_DROP)) state_of(barrier)->expected -= count;

    mbarrier_adjust(barrier, -count, expects_bytes ? (int32_t)number : 0);
    return token;
}

static const Op *run_update(const Op *op, Warp *warp, uint8_t *registers, LaneMask mask) {
    LaneMask arrived = 0;
    Mbarrier barrier;
    FOR_EACH_BIT (lane, mask) {
        uint32_t number = min_u64(lane32(op, registers, NUMBER, lane), INT32_MAX);
        if (!(arrived >> lane & 1) && !mbarrier_find(warp, op, lane, lane64(op, registers, ADDRESS, lane), &barrier))
            continue;
        barrier.lane = lane;
        switch ((PtxModifier)op->detail) {
        case PTX_MOD_INIT: set_up(barrier, number); break;
        case PTX_MOD_EXPECT_TX: mbarrier_adjust(barrier, 0, (int32_t)number); break;
        case PTX_MOD_COMPLETE_TX: mbarrier_adjust(barrier, 0, -(int32_t)number); break;
        case PTX_MOD_INVAL: replace_state(barrier, (MbarrierState){.pending = INVALIDATED}); break;
        default:
            if (!(arrived >> lane & 1)) arrived = arrive_together(warp, op, mask >> lane << lane, barrier);
            operand_write(op, registers, RESULT, lane, arrive(op->info->written, barrier, number));
        }
    }
    return op + 1;
}

static void pass(Mbarrier barrier, LaneMask lanes) {
    Warp *warp = barrier.warp;
    mbarrier_note_wait(warp, lanes, (FailedWait){0});
    judge_use(barrier, lanes);
    phase_check_wait(barrier, lanes, true);
    if (!warp->block->races) return;
    (traits_of(barrier.op).order == ORDER_RELAXED ? race_barrier_wait_weakly : race_barrier_wait)(
        warp->block->races, warp->index, lanes, barrier.owner->races, mbarrier_number(barrier));
}

static void fail(Mbarrier barrier, LaneMask lanes) {
    Warp *warp = barrier.warp;
    mbarrier_note_wait(warp, lanes, (FailedWait){barrier.history, warp_site(warp, barrier.op)});
    phase_check_wait(barrier, lanes, false);
    warp_yield(warp);
}

static const Op *run_wait(const Op *op, Warp *warp, uint8_t *registers, LaneMask mask) {
    for (LaneMask rest = mask, same; rest; rest &= ~same) {
        uint64_t address = lane64(op, registers, ADDRESS, __builtin_ctz(rest));
        Mbarrier barrier;
        bool exists = mbarrier_find(warp, op, __builtin_ctz(rest), address, &barrier);
        LaneMask through = same = 0;
        FOR_EACH_BIT (lane, rest) {
            if (lane64(op, registers, ADDRESS, lane) != address) continue;
            uint64_t awaited = operand_read(op, registers, NUMBER, lane);
            if (op->info->types[NUMBER] == PTX_B64) awaited = state_from(awaited).phase;
            bool is_over = !exists || state_of(barrier)->phase != (awaited & 1);
            operand_write(op, registers, RESULT, lane, is_over);
            same |= 1u << lane;
            through |= (LaneMask)is_over << lane;
        }
        if (through != same) fail(barrier, same & ~through);
        if (through && exists) pass(barrier, through);
    }
    return op + 1;
}

static const Op *run_pending_count(const Op *op, UNUSED Warp *warp, uint8_t *registers, LaneMask mask) {
    FOR_EACH_BIT (lane, mask)
        operand_write(op, registers, RESULT, lane, state_from(lane64(op, registers, 1, lane)).pending);
    return op + 1;
}

void lower_mbarrier(Builder *builder, const PtxInstruction *instruction) {
    PtxModifier action = instruction->modifiers[0];

    bool waits = action == PTX_MOD_TEST_WAIT || action == PTX_MOD_TRY_WAIT;
    bool has_result =
        waits || action == PTX_MOD_ARRIVE || action == PTX_MOD_ARRIVE_DROP || action == PTX_MOD_PENDING_COUNT;
    if (!lower_expect(builder, instruction, 1 + has_result + waits, 4)) return;
    const PtxOperand *operand = instruction->operands, *end = operand + instruction->operand_count;
    Term terms[MBARRIER_OPERANDS];
    if (action == PTX_MOD_PENDING_COUNT) {
        terms[RESULT] = lower_output(builder, operand, PTX_B32);
        terms[1] = lower_input(builder, operand + 1, PTX_B64);
        lower_op(builder, IR_EFFECT, run_pending_count, 0, terms, 1, 2);
        return;
    }
    if (!has_result && action != PTX_MOD_INIT && action != PTX_MOD_INVAL && action != PTX_MOD_EXPECT_TX &&
        action != PTX_MOD_COMPLETE_TX)
        ir_refuse(&builder->ir, "");
    terms[RESULT] =
        has_result ? lower_output(builder, operand++, waits ? PTX_PRED : PTX_B64) : lower_temporary(builder, PTX_B64);
    terms[ADDRESS] = lower_generic_address(builder, operand++, ptx_space(instruction));
    PtxType number = waits && !ptx_has(instruction, PTX_MOD_PARITY) ? PTX_B64 : PTX_B32;
    terms[NUMBER] = operand < end ? lower_input(builder, operand, number) : lower_constant(builder, number, 1);
    lower_op(builder, IR_EFFECT, waits ? run_wait : run_update, action, terms, 1, MBARRIER_OPERANDS)->traits =
        lower_traits(instruction, ORDER_ACQ_REL, SCOPE_BLOCK, PTX_NONE);
}
