// Bad values in a library's routine or an operator, whose arithmetic we do not see. If its inputs hold a NaN or an
// infinity with a taint, those in its outputs are taken to come from that. Otherwise the call has made each one that is
// worse than all its inputs.
#pragma once

#include "base/array.h"
#include "check/access.h"
#include "check/arithmetic/nonfinite.h"
#include "check/uninit/origin.h"
#include "model/work.h"

typedef struct CallOperand {
    Allocation *allocation;
    uint64_t origin;
    Box box;
    PtxType type; // of its elements or their parts, or PTX_NONE if they are no floats
} CallOperand;

// A zeroed record is ready.
typedef struct CallFaults {
    Taint nan, infinity, quotient;
    Finiteness given; // the worst of its scalars, and of the inputs that have left the list
    bool has_inputs;
    ARRAY(CallOperand) inputs, outputs;
} CallFaults;

// The largest finite number is a mask, and so counts as an infinity.
Finiteness call_worst_input(const CallOperand *input);
Finiteness call_worst_number(double number);

// Give all inputs before any output, and an output that overwrites an input before it does.
void call_faults_read(CallFaults *faults, const CallOperand *input);
void call_faults_write(CallFaults *faults, const CallOperand *output);
// For a scalar that the call hands to the host.
void call_faults_return(CallFaults *faults, const Work *work, double result);
// Once the outputs hold their results, and count as written. It frees what the record holds.
void call_faults_end(CallFaults *faults, const Work *work);
