// The launcher's side of finding/measures.h: it keeps descriptions, and at the end turns their counters into the
// report.
#pragma once

#include "launcher/report/report.h"
#include "launcher/symbols/symbols.h"

typedef struct MeasuredFunction {
    const char *description;
    size_t size;
    uint64_t hash, first_counter;
} MeasuredFunction;

typedef struct MeasuredFunctions {
    ARRAY(MeasuredFunction) list;
    Map first_counters; // by hash
    uint64_t counters_used;
} MeasuredFunctions;

// Serves REQUEST_MEASURES. The reply stays empty if there is no room.
void measures_answer(MeasuredFunctions *functions, Report *report, FieldReader *fields, Text *reply);

// Adds the counts, and the warnings that they call for. Then the functions are forgotten.
void measures_collect(MeasuredFunctions *functions, Report *report, Symbols *symbols, const uint64_t *counters);
void measured_functions_free(MeasuredFunctions *functions);
