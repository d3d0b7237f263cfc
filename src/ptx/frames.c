// Finds, in the DWARF that -G leaves in PTX, which source variables share each function's local depot, and
// where functions were inlined.
#include "ptx/depot.h"
#include "ptx/dwarf_index.h"
#include "ptx/parser.h"
#include "ptx/source_variables.h"

typedef struct DepotLayout {
    const PtxFrameVariable *variables;
    size_t count;
} DepotLayout;

typedef struct DepotVariable {
    const char *depot;
    PtxFrameVariable variable;
} DepotVariable;

static int compare_numbers(uint64_t a, uint64_t b) { return (a > b) - (a < b); }

static uint64_t array_length(const DwarfIndex *dwarf, const DwarfSummary *array) {
    uint64_t length = 1;
    const DwarfSummary *end = dwarf->entries.items + dwarf->entries.count;
    for (const DwarfSummary *child = array + 1;
         child < end && child->depth > array->depth && child - array < DWARF_MAX_HOPS; child++)
        if (child->tag == DW_TAG_subrange_type) length *= child->count;
    return length;
}

// Follows typedefs, qualifiers and arrays down to something with a size.
static void measure(const DwarfIndex *dwarf, const DwarfSummary *type, PtxFrameVariable *variable) {
    uint64_t elements = 1;
    for (unsigned hops = 0; type && hops < DWARF_MAX_HOPS; hops++, type = dwarf_entry_at(dwarf, type->type)) {
        if (type->tag == DW_TAG_array_type) {
            elements *= array_length(dwarf, type);
            continue;
        }
        bool is_pointer = type->tag == DW_TAG_pointer_type || type->tag == DW_TAG_reference_type ||
                          type->tag == DW_TAG_rvalue_reference_type;
        variable->element_size = is_pointer ? dwarf->pointer_size : type->size;
        variable->size = elements * variable->element_size;
        if (variable->element_size) return;
    }
}

static int compare_placed(const void *first, const void *second) {
    const DepotVariable *a = first, *b = second;
    int order = strcmp(a->depot, b->depot);
    if (!order) order = compare_numbers(a->variable.offset, b->variable.offset);
    return order ? order : compare_numbers(b->variable.size, a->variable.size);
}

// Variables that overlap (a reference's target, or two whose lives do not meet) are listed as the first and largest.
static bool keep_frame(PtxModuleState *state, const DepotVariable *placed, size_t count) {
    PtxFrameVariable *variables = ARENA_NEW(&state->arena, PtxFrameVariable, count);
    DepotLayout *frame = ARENA_NEW(&state->arena, DepotLayout, 1);
    if (!variables || !frame) return false;
    frame->variables = variables;
    for (uint64_t i = 0, end = 0; i < count; i++) {
        PtxFrameVariable variable = placed[i].variable;
        if (variable.offset >= end) variables[frame->count++] = variable;
        end = max_u64(end, variable.offset + variable.size);
        variables[frame->count - 1].size = end - variables[frame->count - 1].offset;
    }
    return map_put_name(&state->frames, placed->depot, strlen(placed->depot), frame);
}

static void keep_frames(PtxModuleState *state, const DwarfIndex *dwarf) {
    ARRAY(DepotVariable) placed = {0};
    ARRAY_EACH (entry, &dwarf->entries) {
        const DwarfSummary *described = entry->origin ? dwarf_entry_at(dwarf, entry->origin) : entry;
        if (!entry->depot || !described) continue;
        PtxFrameVariable variable = {.name = described->name, .offset = entry->depot_offset};
        measure(dwarf, dwarf_entry_at(dwarf, described->type), &variable);
        bool is_sound = variable.name && variable.size && variable.size <= UINT32_MAX && variable.offset <= UINT32_MAX;
        if (is_sound && !ARRAY_PUSH(&placed, (DepotVariable){entry->depot, variable})) break;
    }
    ARRAY_SORT(&placed, compare_placed);
    for (size_t first = 0, end = 0; first < placed.count; first = end) {
        while (end < placed.count && strcmp(placed.items[end].depot, placed.items[first].depot) == 0) end++;
        if (!keep_frame(state, placed.items + first, end - first)) break;
    }
    ARRAY_FREE(&placed);
}

// Backwards, so that each list is built from its innermost call.
static void keep_inlined_calls(PtxModuleState *state, const DwarfIndex *dwarf) {
    for (size_t i = dwarf->entries.count; i--;) {
        const DwarfSummary *entry = &dwarf->entries.items[i];
        if (!entry->call_line || !entry->start || !entry->end || strcmp(entry->start, entry->end) == 0) continue;
        InlinedCall call = {dwarf_function_name(dwarf, entry),
                            entry->end,
                            {.file = map_get(&state->files, entry->call_file), .line = entry->call_line},
                            map_get_name(&state->inlined_calls, entry->start, strlen(entry->start))};
        if (!call.function || !call.point.file) continue;
        InlinedCall *kept = arena_copy(&state->arena, &call, sizeof call);
        if (!kept || !map_put_name(&state->inlined_calls, entry->start, strlen(entry->start), kept)) return;
    }
}

static void read_frames(const PtxModule *module) {
    if (module->state->has_read_frames) return;
    module->state->has_read_frames = true;
    DwarfIndex dwarf = dwarf_index_read(module);
    keep_frames(module->state, &dwarf);
    keep_inlined_calls(module->state, &dwarf);
    source_variables_keep(module, &dwarf);
    ARRAY_FREE(&dwarf.entries);
}

const InlinedCall *inlined_calls_at(const PtxModule *module, const char *label) {
    read_frames(module);
    return map_get_name(&module->state->inlined_calls, label, strlen(label));
}

size_t ptx_frame_variables(const PtxFunction *function, const PtxFrameVariable **variables) {
    *variables = NULL;
    PtxError error;
    const PtxBody *body = function->module->has_debug_info ? ptx_body(function, &error) : NULL;
    const PtxVariable *depot = body ? ptx_depot(body) : NULL;
    if (!depot) return 0;
    PtxModuleState *state = function->module->state;
    pthread_mutex_lock(&state->lock);
    read_frames(function->module);
    const DepotLayout *frame = map_get_name(&state->frames, depot->name, strlen(depot->name));
    pthread_mutex_unlock(&state->lock);
    if (!frame) return 0;
    *variables = frame->variables;
    size_t count = frame->count;
    while (count && frame->variables[count - 1].offset + frame->variables[count - 1].size > depot->size) count--;
    return count;
}

const PtxSourceVariable *ptx_source_variable(const PtxModule *module, PtxHome home) {
    if (!module->has_debug_info) return NULL;
    pthread_mutex_lock(&module->state->lock);
    read_frames(module);
    const PtxSourceVariable *variable = map_get(&module->state->source_variables, source_home_key(home));
    pthread_mutex_unlock(&module->state->lock);
    return variable;
}
