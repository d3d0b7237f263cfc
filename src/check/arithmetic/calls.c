#include "check/arithmetic/calls.h"

#include "check/arithmetic/fault.h"
#include "check/uninit/definedness.h"

#include <math.h>
#include <string.h>

typedef struct FaultScan {
    CallFaults *faults;
    const Allocation *allocation;
    unsigned element_size;
    const Work *work;
} FaultScan;

static bool find_taints(void *context, uint64_t offset, uint64_t size) {
    const FaultScan *scan = context;
    const Definedness *shadow = scan->allocation->definedness;
    for (uint64_t at = offset; at < offset + size; at += WORD_BYTES - at % WORD_BYTES) {
        Taint taint = shadow->taints[at / WORD_BYTES];
        if (!taint_is_nonfinite(taint) || shadow->words[at / WORD_BYTES] == WORD_DEFINED) continue;
        Taint *kept = fault_class(taint) == FAULT_NAN ? &scan->faults->nan : &scan->faults->infinity;
        if (!*kept) *kept = taint;
    }
    return true;
}

void call_faults_read(CallFaults *faults, const Allocation *allocation, uint64_t origin, const Box *box) {
    const Definedness *shadow = allocation->definedness;
    if (shadow && shadow->has_faults && !shadow->whole)
        box_each_range(box, origin, EVERY_BYTE, find_taints, &(FaultScan){faults, allocation});
}

void call_faults_write(CallFaults *faults, Allocation *allocation, uint64_t origin, const Box *box) {
    if ((faults->nan || faults->infinity) && box->element_size >= sizeof(uint16_t) &&
        !ARRAY_PUSH(&faults->outputs, ((CallOutput){allocation, origin, *box})))
        finding_unchecked("some NaNs were not followed through a call: out of memory");
}

// Only the size of the elements is known. Small negative integers are NaNs too, but unlike those that arithmetic gives.
// Eight bytes may be a double or two floats, which agree but for the floats' infinities.
static int classify(const uint8_t *bytes, unsigned size) {
    uint64_t bits = 0;
    memcpy(&bits, bytes, size);
    if (size == sizeof(uint16_t)) {
        bits &= INT16_MAX;
        return bits == 0x7c00 || bits == 0x7f80 ? FP_INFINITE : bits >= 0x7e00 ? FP_NAN : FP_NORMAL;
    }
    uint32_t high = bits >> (size - sizeof high) * 8, infinity = size == sizeof high ? 0x7f800000 : 0x7ff00000;
    if ((high & infinity) != infinity || high >> 16 == UINT16_MAX) return FP_NORMAL;
    return (high & INT32_MAX) == infinity ? FP_INFINITE : FP_NAN;
}

static bool taint_results(void *context, uint64_t offset, uint64_t size) {
    static const uint8_t all_bits[sizeof(uint64_t)] = {255, 255, 255, 255, 255, 255, 255, 255};
    const FaultScan *scan = context;
    unsigned step = min_u64(scan->element_size, sizeof all_bits);
    Taint made[2] = {0};
    for (uint64_t at = offset; at + step <= offset + size; at += step) {
        int class = classify(scan->allocation->data + at, step);
        bool is_nan = class == FP_NAN;
        Taint from = is_nan && scan->faults->nan ? scan->faults->nan : scan->faults->infinity;
        if (class == FP_NORMAL || !from) continue;
        if (!made[is_nan]) made[is_nan] = fault_through_call(from, is_nan, scan->work->call, scan->work->stack);
        if (allocation_on_host(scan->allocation))
            fault_report(made[is_nan], &(Use){USE_HOST_MEMORY, .count = 1});
        else if (scan->allocation->definedness)
            definedness_put(scan->allocation->definedness, at, step, all_bits, made[is_nan]);
    }
    return true;
}

void call_faults_end(CallFaults *faults, const Work *work) {
    ARRAY_EACH (output, &faults->outputs)
        if (!output->allocation->freed)
            box_each_range(&output->box, output->origin, EVERY_BYTE, taint_results,
                           &(FaultScan){faults, output->allocation, output->box.element_size, work});
    ARRAY_FREE(&faults->outputs);
    *faults = (CallFaults){0};
}
