#include "engine/measure/lines.h"

#include "base/array.h"
#include "base/map.h"
#include "engine/measure/sources.h"
#include "finding/measures.h"
#include "ptx/debug.h"

#include <string.h>

// A line or a function.
typedef struct SourcePart {
    MeasureKind kind;
    SourcePoint point;
    ARRAY(uint32_t) blocks; // rising
} SourcePart;

typedef struct SourceParts {
    ARRAY(SourcePart) list;
    Map places; // in the list, from 1
    bool failed;
} SourceParts;

static void add_part(SourceParts *parts, MeasureKind kind, SourcePoint point, uint32_t block) {
    uint64_t key = hash_string(kind, point.file);
    key = kind == MEASURE_LINE ? hash_mix(key, point.line) : hash_string(key, point.function);
    size_t place = (uintptr_t)map_get(&parts->places, key);
    if (!place) {
        parts->failed |= !ARRAY_PUSH(&parts->list, (SourcePart){kind, point}) ||
                         !map_put(&parts->places, key, (void *)(place = parts->list.count));
        if (parts->failed) return;
    }
    SourcePart *part = &parts->list.items[place - 1];
    part->point.line = min_u64(part->point.line, point.line);
    if (!part->blocks.count || part->blocks.items[part->blocks.count - 1] != block)
        parts->failed |= !ARRAY_PUSH(&part->blocks, block);
}

static bool follows_loc(const PtxModule *module, const PtxInstruction *instruction) {
    const char *gap = module->text + instruction[-1].end;
    size_t size = instruction->start - instruction[-1].end;
    return memmem(gap, size, ".loc\t", 5) || memmem(gap, size, ".loc ", 5);
}

// Where paths meet, as all of a function's returns do, such instructions inherit the line of the path that is written
// last. The other paths' threads have not run that line.
static bool only_hands_over(const PtxInstruction *instruction) {
    PtxOperation operation = instruction->operation;
    if (operation == PTX_OP_ST) return ptx_space(instruction) == PTX_SPACE_PARAM;
    if (operation == PTX_OP_LD)
        return ptx_space(instruction) != PTX_SPACE_GLOBAL && ptx_space(instruction) != PTX_SPACE_SHARED;
    return operation == PTX_OP_MOV || operation == PTX_OP_CVT || operation == PTX_OP_RET ||
           (operation == PTX_OP_BRA && !instruction->guard);
}

// Inlined code counts for its own line, and for each call that it was inlined into.
static void find_parts(SourceParts *parts, const PtxModule *module, const FlowGraph *graph) {
    const PtxInstruction *all = graph->body->instructions;
    bool has_line = true, is_counted = false; // the latter for this source in this block
    for (size_t i = 0; i < graph->body->instruction_count && !parts->failed; i++) {
        uint32_t block = graph->block_of[i];
        bool is_as_before = i && all[i].source == all[i - 1].source;
        bool inherits = i && !follows_loc(module, &all[i]);
        // Line 0 marks code that the compiler moved or merged. The parser gives it the line before, which may never
        // have run.
        has_line = !is_as_before || (has_line && inherits);
        is_counted &= is_as_before && block == graph->block_of[i - 1];
        if (!has_line || is_counted || (inherits && only_hands_over(&all[i]))) continue;
        is_counted = true;
        for (const PtxSource *source = all[i].source; source; source = source->inlined_at) {
            if (!source->point.file || !source->point.line) continue;
            add_part(parts, MEASURE_LINE, (SourcePoint){source->point.file, .line = source->point.line}, block);
            if (!source->inlined_at || ptx_is_in_named_inline(source))
                add_part(parts, MEASURE_FUNCTION, source->point, block);
        }
    }
}

static void put_record(Text *records, uint64_t sources, MeasureKind kind, uint64_t counter, uint64_t detail,
                       SourcePoint point) {
    point.file = sources_path(sources, point.file);
    measures_put(records, kind, counter, detail, &point, 1);
}

static bool put_parts(Text *records, uint64_t sources, const SourceParts *parts, Arena *arena, FlowGraph *graph) {
    Map sets = {0}; // by the hash of their blocks
    bool has_room = (graph->sets = ARENA_NEW(arena, BlockSet, parts->list.count + 1));
    ARRAY_EACH (part, &parts->list) {
        size_t size = part->blocks.count * sizeof *part->blocks.items;
        uint64_t key = hash_bytes(0, part->blocks.items, size);
        BlockSet *set = map_get(&sets, key);
        if (!set && has_room) {
            set = &graph->sets[graph->set_count++];
            *set = (BlockSet){arena_copy(arena, part->blocks.items, size), part->blocks.count};
            has_room = set->blocks && map_put(&sets, key, set);
        }
        if (has_room) put_record(records, sources, part->kind, graph->way_count + (set - graph->sets), 0, part->point);
    }
    map_free(&sets);
    return has_room;
}

static void put_branches(Text *records, uint64_t sources, const FlowGraph *graph) {
    for (size_t i = 0; i < graph->body->instruction_count; i++) {
        const PtxSource *source = graph->body->instructions[i].source;
        const FlowBlock *block = &graph->blocks[graph->block_of[i]];
        if (!source || !block->first_way || graph->block_of[i] == graph->block_of[i + 1]) continue;
        uint32_t table = block->first_way + FIRST_TABLE_WAY, first = block->last_way < table ? block->first_way : table;
        put_record(records, sources, MEASURE_BRANCH, first, block->last_way + 1 - first, source->point);
    }
}

bool lines_describe(Arena *arena, const PtxFunction *function, FlowGraph *graph) {
    SourceParts parts = {0};
    Text records = {0};
    find_parts(&parts, function->module, graph);
    uint64_t sources = sources_key(function->module);
    bool has_room = !parts.failed && put_parts(&records, sources, &parts, arena, graph);
    put_branches(&records, sources, graph);
    // The launcher tells of a kernel that it cannot place.
    if (!parts.list.count && function->is_kernel)
        measures_put(&records, MEASURE_FUNCTION, WAY_IN, 0, &(SourcePoint){.function = function->name}, 1);
    if (has_room && records.length)
        graph->counters = measures_send(function->name, graph->way_count + graph->set_count, &records);
    text_free(&records);
    ARRAY_EACH (part, &parts.list) ARRAY_FREE(&part->blocks);
    ARRAY_FREE(&parts.list);
    map_free(&parts.places);
    return has_room;
}
