// Follows NaNs and infinities through a library's routine or an operator, whose arithmetic we do not see. If its inputs
// hold one with a taint, those in its outputs are taken to come from that.
#pragma once

#include "base/array.h"
#include "check/access.h"
#include "check/uninit/origin.h"
#include "model/work.h"

typedef struct CallOutput {
    Allocation *allocation;
    uint64_t origin;
    Box box;
} CallOutput;

// A zeroed record is ready.
typedef struct CallFaults {
    Taint nan, infinity;
    ARRAY(CallOutput) outputs; // only if there is a taint
} CallFaults;

// Give all inputs before any output.
void call_faults_read(CallFaults *faults, const Allocation *allocation, uint64_t origin, const Box *box);
void call_faults_write(CallFaults *faults, Allocation *allocation, uint64_t origin, const Box *box);
// Once the outputs hold their results, and count as written. It frees what the record holds.
void call_faults_end(CallFaults *faults, const Work *work);
