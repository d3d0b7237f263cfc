#include "gpu/instrument/launch_proof.h"

typedef struct Proving {
    const FunctionAnalysis *analysis;
    const BoundsParameter *parameter;
    const IrRange *found;
    uint32_t dynamic_shared;
    LaunchProof proof;
} Proving;

static const IrRoot *root_of(const Proving *proving, const CheckTarget *target) {
    return &proving->analysis->provenance.roots.items[target->root];
}

static uint64_t size_of(const Proving *proving, const CheckTarget *target) {
    return root_of(proving, target)->size ?: proving->dynamic_shared;
}

static bool stays_in_variable(const Proving *proving, const CheckTarget *target) {
    return reach_is_within(target_reach(target, proving->found), size_of(proving, target));
}

static bool note_map_use(LaunchProof *proof, MapUse use) {
    for (MapUse *known = proof->maps; known < proof->maps + proof->map_count; known++) {
        if (known->offset != use.offset || known->form.mode != use.form.mode || known->form.rank != use.form.rank ||
            known->form.stores != use.form.stores)
            continue;
        known->room = min_u64(known->room, use.room);
        return true;
    }
    if (proof->map_count == MAX_PROVEN_MAPS) return false;
    proof->maps[proof->map_count++] = use;
    return true;
}

static bool prove_tile(Proving *proving, const CheckTarget *tile) {
    const CheckTarget *map = tile - 1;
    IrRange place = target_reach(map, proving->found);
    if (ir_range_is_empty(place)) return true;
    if (!reach_is_within(place, root_of(proving, map)->size) || place.high - place.low >= TENSOR_MAP_BYTES)
        return false;
    MapUse use = {root_of(proving, map)->variable->offset + place.low, UINT64_MAX,
                  tensor_request_of(proving->analysis->uses.items[tile->use].instruction->ptx)};
    if (tile->kind == TARGET_VARIABLE) {
        if (!stays_in_variable(proving, tile)) return false;
        use.room = size_of(proving, tile) - target_reach(tile, proving->found).high;
    }
    return note_map_use(&proving->proof, use);
}

static bool note_reach(Proving *proving, const CheckTarget *target) {
    IrRange reach = target_reach(target, proving->found);
    if (ir_range_is_empty(reach)) return true;
    ArgumentReach *known = &proving->proof.reaches[parameter_slot(proving->parameter, root_of(proving, target))];
    if (reach.low < known->low) known->low = reach.low;
    if (reach.high > known->high) known->high = reach.high;
    known->alignment = max_u64(known->alignment, target->operand.alignment);
    return reach.origin && target_alignedness(target, proving->found) == ALWAYS_ALIGNED;
}

static bool prove(Proving *proving, const CheckTarget *target) {
    if (target->kind == TARGET_CACHED) return note_reach(proving, target);
    if (target_alignedness(target, proving->found) == NEVER_ALIGNED) return false;
    if (target->operand.shape == OPERAND_TILE) return prove_tile(proving, target);
    return target->kind == TARGET_ALIGNMENT || stays_in_variable(proving, target);
}

LaunchProof launch_proof_find(const FunctionAnalysis *analysis, const BoundsParameter *parameter,
                              const IrLaunch *launch, uint32_t dynamic_shared) {
    IrRange *found = calloc(analysis->uses.count + 1, sizeof *found);
    bool is_found = found && ir_ranges_find(analysis->ranges, launch, found);
    Proving proving = {analysis, parameter, found, dynamic_shared, {.holds = {true, is_found, is_found}}};
    for (size_t i = 0; i < MAX_PASSED_BOUNDS; i++) proving.proof.reaches[i] = (ArgumentReach){INT64_MAX, INT64_MIN, 1};
    for (size_t i = 0; is_found && i < analysis->target_count; i++) {
        KernelVariant first = variant_without(analysis, parameter, &analysis->targets[i]);
        if (first < VARIANT_COUNT) proving.proof.holds[first] &= prove(&proving, &analysis->targets[i]);
    }
    free(found);
    return proving.proof;
}
