// Says where a variable is at each instruction, and only where that is certain.
#pragma once

#include "debugger/symbols/writer.h"
#include "engine/inspect.h"

// Locations are numbered from 1.
enum { NO_LOCATION = UINT32_MAX, NO_REGISTER = UINT32_MAX };

typedef struct VariableLocation {
    Text expression;
    uint32_t index; // of the register that it stands for, if it is no more than that
} VariableLocation;

typedef struct LocationFlow {
    const DwarfScope *scope;
    struct FlowPoint *points; // from the scope's first instruction
    uint32_t pending;         // the first in a list of points to go on from, numbered from 1
    uint32_t first_set;       // the first point that has a location, once that is known
    ARRAY(VariableLocation) locations;
} LocationFlow;

MUST_CHECK bool flow_begin(DwarfWriter *writer, LocationFlow *flow, const DwarfScope *scope);
// Takes the expression, and gives its number.
uint32_t flow_add_location(DwarfWriter *writer, LocationFlow *flow, Text *expression, uint32_t index);
void flow_change(LocationFlow *flow, uint32_t instruction, uint32_t location);
// The text gives no location from here on, only because its register was overwritten. Other copies stay good.
void flow_end_listing(LocationFlow *flow, uint32_t instruction);
void flow_end(DwarfWriter *writer, LocationFlow *flow, DwarfEntry *variable);

// Visits the instructions that may follow one of the body's.
void visit_successors(const PtxBody *body, uint32_t index, void (*visit)(void *context, uint32_t successor),
                      void *context);
bool sets_register(const PtxInstruction *instruction, uint32_t index);
void put_in_frame(Text *expression, uint64_t offset);
