// Bad values: where each was made, the way that it took, and the finding for when it comes to matter.
//
// A bad value is followed as never-written bits are, by a Taint. Beside TAINT_FAULT and TAINT_COMPUTED, its taint holds
// its class, the number of its birth, and the number of the way that it has taken since. All of this is thread-safe.
#pragma once

#include "check/uninit/origin.h"

typedef enum FaultClass {
    FAULT_NAN,
    FAULT_INFINITY,
    FAULT_QUOTIENT, // of an integer division by zero
    FAULT_INDEX,    // that has wrapped
} FaultClass;

enum { FAULT_CLASS_SHIFT = 28 };

static inline FaultClass fault_class(Taint taint) { return taint >> FAULT_CLASS_SHIFT & 3; }
static inline bool taint_is_nonfinite(Taint taint) {
    return taint_is_fault(taint) && fault_class(taint) <= FAULT_INFINITY;
}

// In every format, the highest byte of a NaN or an infinity has these bits.
static inline bool byte_may_lead_nonfinite(uint8_t byte) { return (byte & 0x7c) == 0x7c; }

enum { FAULT_OPERANDS = 3 };

// One in a library's routine or an operator has no site. Its shape holds only the call's name and stack, and it counts
// an operand if one was infinite.
typedef struct Birth {
    FaultClass class;
    Site site;
    PtxOperation operation;
    PtxType type; // of the result
    unsigned operand_count;
    long double operands[FAULT_OPERANDS], result; // these hold any float or integer exactly
    Site writer;                                  // of bytes that were read as `type`, or 0
    PtxType written_as;
    const char *routine; // words for a call of the maths library, with $x, $y and $z for the operands; or NULL
    LaunchShape shape;
    uint64_t launch, block;
    uint32_t thread;
} Birth;

// Gives 0 for a value that is not to be followed.
Taint fault_intern(const Birth *birth);
// Whether its birth stands for all further ones of its line and class.
bool fault_is_example(Taint taint);

// Following costs time, and a line has only so much of it. Counts one op, and gives false once that is used up.
bool fault_spend(Taint taint);

// Each gives the taint of a value that has gone one step further.
Taint fault_stored(Taint taint, Site site, const Allocation *allocation);
Taint fault_turned_nan(Taint taint, Site site);
Taint fault_through_call(Taint taint, FaultClass class, const char *call, HostStack stack);

// What origin_describe and origin_report do for such a taint.
bool fault_describe(Taint taint, Text *words, OriginPlace *place);
void fault_report(Taint taint, const Use *use);
