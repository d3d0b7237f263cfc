#include "gpu/monitor/fault_site.h"

#include "check/fault_text.h"
#include "gpu/instrument/target.h"
#include "gpu/monitor/launches.h"

#include <string.h>

bool request_source(const CheckRequest *request, RequestSource *source) {
    const PtxModule *unit = units_find(request->unit);
    if (!unit || request->function >= unit->function_count) return false;
    PtxError error;
    source->function = unit->functions[request->function];
    source->body = ptx_body(source->function, &error);
    if (!source->body || request->instruction >= source->body->instruction_count) return false;
    source->instruction = &source->body->instructions[request->instruction];
    return true;
}

// A variable within a function goes by the last part of its name.
static const char *own_name(const char *mangled) {
    if (!mangled) return NULL;
    const char *name = symbol_display_name(mangled), *last = strrchr(name, ':');
    return last ? last + 1 : name;
}

static void describe_variable(FaultSite *fault, const IrRoot *root, const CheckRequest *request) {
    const PtxVariable *variable = root->variable;
    Object *object = &fault->object;
    *object = (Object){.name = own_name(variable->space == PTX_SPACE_LOCAL ? root->name : variable->name),
                       .address = request->root,
                       .size = request->limit};
    switch (variable->space) {
    case PTX_SPACE_SHARED: object->kind = root->size ? OBJECT_SHARED : OBJECT_DYNAMIC_SHARED; break;
    case PTX_SPACE_LOCAL: object->kind = OBJECT_LOCAL; break;
    case PTX_SPACE_PARAM:
        object->kind = OBJECT_PARAMETER;
        object->number = variable - fault->source.function->parameters + 1;
        break;
    default:
        object->kind = OBJECT_ALLOCATION;
        object->allocation = &fault->allocation;
        fault->allocation = (Allocation){object->address, object->size, .name = object->name};
        fault->allocation.kind = variable->space == PTX_SPACE_CONST ? ALLOCATION_CONSTANT : ALLOCATION_VARIABLE;
    }
}

static void describe_access(FaultSite *fault, const CheckRequest *request) {
    const RequestSource *source = &fault->source;
    FunctionAnalysis analysis;
    CheckTarget target = analysis_begin(&analysis, source->function, source->body)
                             ? target_of(&analysis, request->instruction, !!(request->flags & REQUEST_FLAG_SECOND))
                             : (CheckTarget){0};
    fault->direction = target.operand.direction;
    if (target.kind == TARGET_VARIABLE)
        describe_variable(fault, &analysis.provenance.roots.items[target.root], request);
    else if (request->flags & REQUEST_FLAG_WINDOW || fault->request_kind == REQUEST_KIND_TILE)
        fault->object = (Object){target.operand.space == PTX_SPACE_LOCAL ? OBJECT_LOCAL : OBJECT_SHARED,
                                 .address = request->address};
    analysis_free(&analysis);
}

// A thread cannot tell its callers, but often only one line of calls leads from the kernel to its function.
typedef struct CallSearch {
    const PtxFunction *wanted;
    unsigned found, calls_left;
    Site callers;
} CallSearch;

static void search_calls(CallSearch *search, const PtxFunction *function, Site callers, unsigned depth) {
    if (function == search->wanted) {
        search->found += !search->found || site_line_key(callers) != site_line_key(search->callers);
        search->callers = callers;
        return;
    }
    PtxError error;
    const PtxBody *body = function && depth < LOCATION_FRAMES ? ptx_body(function, &error) : NULL;
    for (size_t i = 0; body && i < body->instruction_count && search->found < 2; i++) {
        const PtxInstruction *call = &body->instructions[i];
        if (call->operation != PTX_OP_CALL) continue;
        if (call->operands[1].kind != PTX_OPERAND_FUNCTION || !search->calls_left--)
            search->found = 2;
        else
            search_calls(search, call->operands[1].function->definition, site_within(site_of(function, call), callers),
                         depth + 1);
    }
}

void fault_site_init(FaultSite *fault, const RequestSource *source, const CheckRequest *request,
                     const PtxFunction *kernel) {
    enum { MAX_CALLS = 10000 };
    CallSearch search = {source->function, .calls_left = MAX_CALLS};
    search_calls(&search, kernel, 0, 0);
    Site site = site_within(site_of(source->function, source->instruction), search.found == 1 ? search.callers : 0);
    *fault = (FaultSite){*source, request_kind(request), site};
    for (const PtxInstruction *each = source->body->instructions; each < source->instruction; each++)
        fault->barriers_before +=
            (each->operation == PTX_OP_BAR || each->operation == PTX_OP_BARRIER) && !ptx_has(each, PTX_MOD_WARP);
    if (fault->request_kind == REQUEST_KIND_ACCESS || fault->request_kind == REQUEST_KIND_TILE)
        describe_access(fault, request);
}

// What the call's first argument points into, or NULL.
static const IrRoot *first_argument(const FunctionAnalysis *analysis, size_t index) {
    const IrFunction *function = &analysis->ir;
    const IrInstruction *call = analysis->translated[index];
    if (!call || call->count < call->outputs + 2) return NULL;
    IrValue value = ir_input(call, 1);
    const PtxVariable *parameter = ir_value(function, value)->variable;
    for (const IrInstruction *store = call; parameter && store-- > function->instructions.items;) {
        if (store->opcode != IR_STORE || store->count != 2 ||
            ir_value(function, ir_input(store, 0))->variable != parameter)
            continue;
        value = ir_input(store, 1);
        break;
    }
    return ir_root_of(&analysis->provenance, analysis->provenance.values[value]);
}

// The text is in a variable whose address is stored to the call's first argument.
static void word_assertion(const RequestSource *source, Finding *finding) {
    FunctionAnalysis analysis;
    const IrRoot *root = analysis_begin(&analysis, source->function, source->body)
                             ? first_argument(&analysis, source->instruction - source->body->instructions)
                             : NULL;
    Text condition = {0};
    if (root && root->kind == IR_ROOT_VARIABLE && root->variable->initial_size)
        text_printf(&condition, "%.*s", (int)root->variable->initial_size, (const char *)root->variable->initial);
    else
        text_printf(&condition, "...");
    word_failed_assertion(finding, text_string(&condition));
    text_free(&condition);
    analysis_free(&analysis);
}

void fault_site_word(const FaultSite *fault, Finding *finding, const Allocation *allocation, uint64_t address) {
    finding_at_site(finding, ROLE_ACCESS, fault->site, "%s", "");
    switch (fault->request_kind) {
    case REQUEST_KIND_FREE: word_bad_heap_free(finding, allocation, address); break;
    case REQUEST_KIND_STACK: word_stack_overflow(finding, fault->source.function); break;
    case REQUEST_KIND_TRAP: word_trap(finding); break;
    default: word_assertion(&fault->source, finding);
    }
}
