// The compiler names a register for a variable's whole scope, even before it is written. It also lists a variable's
// locations in the order of the text, so an else branch inherits the location that the branch before it left. Both are
// taken here as changes at certain instructions, and followed along the branches. After a copy the value is in two
// registers. Where paths join, only the locations that they agree on are left.
#include "debugger/symbols/flow.h"

#include "host/x86_64/traced.h"

#include <string.h>

enum { MAX_COPIES = 4 };

typedef struct LocationSet {
    uint32_t locations[MAX_COPIES], count; // the oldest first
    bool was_set;                          // on some path to here
} LocationSet;

typedef struct FlowPoint {
    uint32_t change, listed; // the location that starts here, or 0; and the one that the text last gave
    LocationSet copies;      // once it is reached, they only get fewer
    bool is_reached, is_pending, ends_listing;
    uint32_t next_pending;
} FlowPoint;

static uint32_t length_of(const LocationFlow *flow) { return flow->scope->end - flow->scope->first; }
static uint32_t register_of(const LocationFlow *flow, uint32_t location) {
    return flow->locations.items[location - 1].index;
}

void put_in_frame(Text *expression, uint64_t offset) {
    put_fixed(expression, DW_OP_breg0 + DWARF_FRAME_POINTER, 1);
    put_sleb(expression, (int64_t)offset);
}

static bool names_register(const PtxOperand *operand, uint32_t index) {
    if (operand->kind == PTX_OPERAND_REGISTER) return operand->index == index;
    bool is_group =
        operand->kind == PTX_OPERAND_VECTOR || operand->kind == PTX_OPERAND_PAIR || operand->kind == PTX_OPERAND_LIST;
    for (size_t i = 0; is_group && i < operand->count; i++)
        if (names_register(&operand->elements[i], index)) return true;
    return false;
}

// A register that an instruction only reads comes first in a few of them, but has then been written before.
bool sets_register(const PtxInstruction *instruction, uint32_t index) {
    return instruction->operand_count && names_register(instruction->operands, index);
}

bool flow_begin(DwarfWriter *writer, LocationFlow *flow, const DwarfScope *scope) {
    *flow = (LocationFlow){scope};
    flow->points = calloc(length_of(flow) + 1, sizeof *flow->points);
    writer->failed |= !flow->points;
    return flow->points;
}

uint32_t flow_add_location(DwarfWriter *writer, LocationFlow *flow, Text *expression, uint32_t index) {
    ARRAY_EACH (known, &flow->locations) {
        if (known->expression.length != expression->length ||
            memcmp(text_string(&known->expression), text_string(expression), expression->length) != 0)
            continue;
        text_free(expression);
        return known - flow->locations.items + 1;
    }
    writer->failed |= expression->failed;
    if (ARRAY_PUSH(&flow->locations, (VariableLocation){*expression, index})) return flow->locations.count;
    text_free(expression);
    writer->failed = true;
    return NO_LOCATION;
}

void flow_change(LocationFlow *flow, uint32_t instruction, uint32_t location) {
    if (instruction < flow->scope->end)
        flow->points[max_u64(instruction, flow->scope->first) - flow->scope->first].change = location;
}

void flow_end_listing(LocationFlow *flow, uint32_t instruction) {
    if (instruction < flow->scope->end) flow->points[instruction - flow->scope->first].ends_listing = true;
}

static LocationSet only(uint32_t location) {
    return (LocationSet){{location}, location != NO_LOCATION, location != NO_LOCATION};
}

static bool has(const LocationSet *copies, uint32_t location) {
    for (uint32_t i = 0; i < copies->count; i++)
        if (copies->locations[i] == location) return true;
    return false;
}

static void reach(LocationFlow *flow, uint64_t instruction, LocationSet copies) {
    if (instruction < flow->scope->first || instruction >= flow->scope->end) return;
    FlowPoint *point = &flow->points[instruction - flow->scope->first];
    LocationSet agreed = {.was_set = copies.was_set || point->copies.was_set};
    if (point->change && !has(&copies, point->change)) copies = only(point->change);
    agreed.was_set |= copies.was_set;
    for (uint32_t i = 0; i < copies.count; i++)
        if (!point->is_reached || has(&point->copies, copies.locations[i]))
            agreed.locations[agreed.count++] = copies.locations[i];
    if (point->is_reached && agreed.count == point->copies.count && agreed.was_set == point->copies.was_set) return;
    point->is_reached = true;
    point->copies = agreed;
    if (point->is_pending) return;
    point->is_pending = true;
    point->next_pending = flow->pending;
    flow->pending = point - flow->points + 1;
}

// The location that the instruction copies the value to, or 0.
static uint32_t copied_to(const LocationFlow *flow, const PtxInstruction *instruction, const LocationSet *copies) {
    const PtxOperand *operands = instruction->operands;
    if (instruction->operation != PTX_OP_MOV || instruction->guard || instruction->operand_count != 2 ||
        operands[0].kind != PTX_OPERAND_REGISTER || operands[1].kind != PTX_OPERAND_REGISTER)
        return 0;
    bool reads = false;
    for (uint32_t i = 0; i < copies->count; i++) reads |= register_of(flow, copies->locations[i]) == operands[1].index;
    for (uint32_t location = 1; reads && location <= flow->locations.count; location++)
        if (register_of(flow, location) == operands[0].index) return location;
    return 0;
}

static LocationSet after(const LocationFlow *flow, const PtxInstruction *instruction, const FlowPoint *point) {
    uint32_t copy = copied_to(flow, instruction, &point->copies);
    LocationSet kept = {.was_set = point->copies.was_set};
    for (uint32_t i = copy && point->copies.count == MAX_COPIES; i < point->copies.count; i++) {
        uint32_t location = point->copies.locations[i];
        if (!sets_register(instruction, register_of(flow, location)))
            kept.locations[kept.count++] = location;
        else if (!copy && location == point[1].listed)
            return only(location);
    }
    if (copy) kept.locations[kept.count++] = copy;
    return kept;
}

void visit_successors(const PtxBody *body, uint32_t index, void (*visit)(void *context, uint32_t successor),
                      void *context) {
    const PtxInstruction *instruction = &body->instructions[index];
    PtxOperation operation = instruction->operation;
    bool branches = operation == PTX_OP_BRA || operation == PTX_OP_BRX;
    for (const PtxOperand *target = instruction->operands;
         branches && target < instruction->operands + instruction->operand_count; target++) {
        if (target->kind == PTX_OPERAND_LABEL) visit(context, target->index);
        for (size_t i = 0; target->kind == PTX_OPERAND_LIST && i < target->count; i++)
            if (target->elements[i].kind == PTX_OPERAND_LABEL) visit(context, target->elements[i].index);
    }
    if (instruction->guard || !(branches || operation == PTX_OP_RET || operation == PTX_OP_EXIT))
        visit(context, index + 1);
}

typedef struct FlowStep {
    LocationFlow *flow;
    LocationSet copies;
} FlowStep;

static void reach_successor(void *context, uint32_t successor) {
    const FlowStep *step = context;
    reach(step->flow, successor, step->copies);
}

static void propagate(LocationFlow *flow, const FlowPoint *point) {
    const PtxBody *body = flow->scope->range->body;
    uint32_t index = flow->scope->first + (point - flow->points);
    if (index < body->instruction_count)
        visit_successors(body, index, reach_successor,
                         &(FlowStep){flow, after(flow, &body->instructions[index], point)});
}

static void solve(LocationFlow *flow) {
    uint32_t listed = NO_LOCATION;
    for (FlowPoint *point = flow->points; point <= flow->points + length_of(flow); point++)
        point->listed = listed = point->change ? point->change : point->ends_listing ? NO_LOCATION : listed;
    for (uint32_t at = 0; at < length_of(flow); at++) {
        // Code that is entered from outside the scope starts with what the text last said.
        if (!flow->points[at].is_reached) reach(flow, flow->scope->first + at, only(flow->points[at].listed));
        while (flow->pending) {
            FlowPoint *point = &flow->points[flow->pending - 1];
            flow->pending = point->next_pending;
            point->is_pending = false;
            propagate(flow, point);
        }
    }
}

// Gives NOT_SET before the first place in the text that has a location, and wherever no path has given it one.
static uint32_t location_at(const LocationFlow *flow, uint32_t at) {
    const FlowPoint *point = &flow->points[at];
    if (point->copies.count) return has(&point->copies, point->listed) ? point->listed : point->copies.locations[0];
    return at < flow->first_set || !point->copies.was_set ? NOT_SET : NO_LOCATION;
}

// A slot gives the variable one address: whichever register it is in, and before it is in any.
static bool needs_slot(const LocationFlow *flow) {
    ARRAY_EACH (location, &flow->locations)
        if (location->index == NO_REGISTER) return false;
    return flow->locations.count > 1 || (flow->first_set && flow->first_set < length_of(flow));
}

static void put_range(DwarfWriter *writer, uint64_t start, uint64_t end, const Text *expression) {
    Text *out = &writer->sections[SECTION_LOCATIONS];
    if (expression->length > UINT16_MAX) return;
    put_fixed(out, start - writer->file->start, sizeof start);
    put_fixed(out, end - writer->file->start, sizeof end);
    put_fixed(out, expression->length, 2);
    text_append(out, text_string(expression), expression->length);
}

static void put_list(DwarfWriter *writer, const LocationFlow *flow) {
    const DwarfScope *scope = flow->scope;
    SymbolFile *file = writer->file;
    uint32_t number = file->slot_ranges.count ? file->slot_ranges.items[file->slot_ranges.count - 1].slot + 1 : 0;
    const VariableLocation unset = {.index = NOT_SET};
    Text slot = {0};
    if (needs_slot(flow) && number < (FRAME_SYMBOLS - FRAME_SLOTS) / REGISTER_BYTES)
        put_in_frame(&slot, FRAME_SLOTS + (uint64_t)number * REGISTER_BYTES);
    for (uint32_t first = 0, end = 0; first < length_of(flow); first = end) {
        while (end < length_of(flow) && location_at(flow, end) == location_at(flow, first)) end++;
        uint32_t at = location_at(flow, first);
        if (at == NO_LOCATION || (at == NOT_SET && !slot.length)) continue;
        const VariableLocation *location = at == NOT_SET ? &unset : &flow->locations.items[at - 1];
        SlotRange live_range = {number, location->index, instruction_address(scope->range, scope->first + first),
                                instruction_address(scope->range, scope->first + end)};
        put_range(writer, live_range.start, live_range.end, slot.length ? &slot : &location->expression);
        writer->failed |= slot.failed || (slot.length && !ARRAY_PUSH(&file->slot_ranges, live_range));
    }
    text_append(&writer->sections[SECTION_LOCATIONS], (uint64_t[2]){0}, sizeof(uint64_t[2]));
    text_free(&slot);
}

void flow_end(DwarfWriter *writer, LocationFlow *flow, DwarfEntry *variable) {
    solve(flow);
    while (flow->first_set < length_of(flow) && !flow->points[flow->first_set].copies.count) flow->first_set++;
    entry_set(writer, variable, DW_AT_location, DW_FORM_sec_offset, writer->sections[SECTION_LOCATIONS].length);
    put_list(writer, flow);
    ARRAY_EACH (location, &flow->locations) text_free(&location->expression);
    ARRAY_FREE(&flow->locations);
    free(flow->points);
}
