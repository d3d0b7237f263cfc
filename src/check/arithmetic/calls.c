#include "check/arithmetic/calls.h"

#include "check/arithmetic/fault.h"
#include "check/arithmetic/host_reads.h"
#include "check/uninit/defined.h"
#include "check/uninit/definedness.h"
#include "finding/settings.h"
#include "host/x86_64/wide_moves.h"

#include <math.h>
#include <string.h>

typedef uint64_t Words __attribute__((vector_size(32)));

// A magnitude above some limit carries into its sign once the gap above that limit is added.
typedef struct LimitScan {
    const uint8_t *data;
    uint64_t magnitudes, gaps;
} LimitScan;

HOST_VECTOR_CLONES static bool is_within_limit(void *context, uint64_t offset, uint64_t size) {
    const LimitScan scan = *(const LimitScan *)context;
    const uint8_t *bytes = scan.data + offset;
    Words sums = {0}, words;
#pragma GCC unroll 4
    for (uint64_t i = 0; i < size / sizeof words; i++) {
        memcpy(&words, bytes + i * sizeof words, sizeof words);
        sums |= (words & scan.magnitudes) + scan.gaps;
    }
    if (size % sizeof words) {
        Words last = {0};
        memcpy(&last, bytes + size - size % sizeof last, size % sizeof last);
        sums |= (last & scan.magnitudes) + scan.gaps;
    }
    return !((sums[0] | sums[1] | sums[2] | sums[3]) & ~scan.magnitudes);
}

static bool exceeds(const CallOperand *operand, const FloatLayout *layout, uint64_t limit) {
    uint64_t ones = UINT64_MAX / float_element_mask(layout), magnitudes = ones * (float_element_mask(layout) >> 1);
    LimitScan scan = {operand->allocation->data, magnitudes, magnitudes - ones * limit};
    return !box_each_range(&operand->box, operand->origin, EVERY_BYTE, is_within_limit, &scan);
}

static Finiteness worst_in(const CallOperand *operand, bool counts_masks) {
    const FloatLayout *layout = float_layout_of(operand->type);
    if (!layout->count || operand->allocation->freed ||
        !exceeds(operand, layout, layout->largest - (counts_masks && layout->bits > 8)))
        return IS_FINITE;
    return exceeds(operand, layout, layout->infinity ?: layout->largest) ? IS_NAN : IS_INFINITE;
}

Finiteness call_worst_input(const CallOperand *input) {
    return check_enabled(CHECK_ARITHMETIC) ? worst_in(input, true) : IS_FINITE;
}

Finiteness call_worst_number(double number) { return isnan(number) ? IS_NAN : isinf(number) ? IS_INFINITE : IS_FINITE; }

// Inputs are looked at only once a result is not finite, or before an output in this allocation replaces them.
static void settle_inputs(CallFaults *faults, const Allocation *only) {
    ARRAY_EACH (input, &faults->inputs) {
        if (faults->given == IS_NAN || (only && input->allocation != only)) continue;
        faults->given = max_u64(faults->given, call_worst_input(input));
        input->type = PTX_NONE;
    }
}

typedef struct FaultScan {
    CallFaults *faults;
    const CallOperand *operand;
    const Work *work;
    Taint taints[IS_NAN + 1]; // for results
} FaultScan;

static bool find_taints(void *context, uint64_t offset, uint64_t size) {
    const FaultScan *scan = context;
    CallFaults *faults = scan->faults;
    Taint *kept[] = {
        [FAULT_NAN] = &faults->nan, [FAULT_INFINITY] = &faults->infinity, [FAULT_QUOTIENT] = &faults->quotient};
    for (uint64_t at = offset; at < offset + size; at += WORD_BYTES - at % WORD_BYTES) {
        Taint taint = definedness_fault_at(scan->operand->allocation->definedness, at);
        if (taint && fault_class(taint) != FAULT_INDEX && !*kept[fault_class(taint)]) *kept[fault_class(taint)] = taint;
    }
    return true;
}

void call_faults_read(CallFaults *faults, const CallOperand *input) {
    if (!check_enabled(CHECK_ARITHMETIC)) return;
    const Definedness *shadow = input->allocation->definedness;
    if (shadow && shadow->has_faults && !shadow->whole)
        box_each_range(&input->box, input->origin, EVERY_BYTE, find_taints, &(FaultScan){faults, input});
    faults->has_inputs = true;
    if (input->type && !ARRAY_PUSH(&faults->inputs, *input)) faults->given = IS_NAN;
}

// Which results a quotient went into is known only where there is just one.
static bool takes_quotient(const CallFaults *faults, const CallOperand *output) {
    return faults->quotient && box_reach(&output->box) == 1;
}

void call_faults_write(CallFaults *faults, const CallOperand *output) {
    if (!faults->has_inputs || !(output->type || takes_quotient(faults, output))) return;
    settle_inputs(faults, output->allocation);
    if (!ARRAY_PUSH(&faults->outputs, *output))
        finding_unchecked("some NaNs were not followed through a call: out of memory");
}

// Gives 0 for a mask or a fill that is only passed on.
static Taint result_taint(CallFaults *faults, const Work *work, Finiteness finiteness, PtxType type) {
    FaultClass class = finiteness == IS_NAN ? FAULT_NAN : FAULT_INFINITY;
    Taint from = class == FAULT_NAN && faults->nan ? faults->nan : faults->infinity;
    if (from) return fault_through_call(from, class, work->call, work->stack);
    settle_inputs(faults, NULL);
    if (finiteness <= faults->given) return 0;
    return fault_intern(&(Birth){class, .type = type, .operand_count = faults->given == IS_INFINITE,
                                 .result = class == FAULT_NAN ? NAN : INFINITY,
                                 .shape = {.kernel = work->call, .stack = work->stack}});
}

static void put_fault(Allocation *allocation, uint64_t offset, uint64_t size, Taint taint) {
    uint8_t all_bits[2 * sizeof(double)];
    Definedness *shadow = defined_make_shadow(allocation);
    if (!shadow || size > sizeof all_bits) return;
    definedness_put(shadow, offset, size, memset(all_bits, UINT8_MAX, size), taint);
    host_reads_expect(allocation);
}

static bool taint_results(void *context, uint64_t offset, uint64_t size) {
    const FaultScan *scan = context;
    Allocation *allocation = scan->operand->allocation;
    const FloatLayout *layout = float_layout_of(scan->operand->type);
    for (uint64_t at = offset, step = layout->bits / 8; at + step <= offset + size; at += step) {
        uint64_t element = 0;
        memcpy(&element, allocation->data + at, step);
        Taint taint = scan->taints[finiteness_of(layout, element)];
        if (taint) put_fault(allocation, at, step, taint);
    }
    return true;
}

static void judge_output(CallFaults *faults, const Work *work, const CallOperand *output) {
    FaultScan scan = {faults, output, work};
    if (takes_quotient(faults, output)) {
        put_fault(output->allocation, output->origin, output->box.element_size,
                  fault_through_call(faults->quotient, FAULT_QUOTIENT, work->call, work->stack));
        return;
    }
    for (Finiteness each = worst_in(output, false); each > IS_FINITE; each--)
        scan.taints[each] = result_taint(faults, work, each, output->type);
    if (scan.taints[IS_INFINITE] || scan.taints[IS_NAN])
        box_each_range(&output->box, output->origin, EVERY_BYTE, taint_results, &scan);
}

void call_faults_return(CallFaults *faults, const Work *work, double result) {
    Finiteness finiteness = faults->has_inputs ? call_worst_number(result) : IS_FINITE;
    Taint taint = faults->quotient ?: finiteness ? result_taint(faults, work, finiteness, PTX_NONE) : 0;
    if (taint) fault_report(taint, &(Use){USE_FETCH, .call = work->call, .stack = work->stack, .count = 1});
}

void call_faults_end(CallFaults *faults, const Work *work) {
    ARRAY_EACH (output, &faults->outputs)
        if (!output->allocation->freed) judge_output(faults, work, output);
    ARRAY_FREE(&faults->inputs);
    ARRAY_FREE(&faults->outputs);
    *faults = (CallFaults){0};
}
