#include "engine/instructions/async_matrix/tensor_memory.h"

#include "base/pages.h"
#include "engine/checks/faults.h"
#include "engine/checks/taint.h"
#include "engine/instructions/async_matrix/tensor_cores.h"
#include "engine/state/warp.h"

Tmem *tensor_memory_of(Block *block) {
    TensorCores *cores = tensor_cores_of(block);
    if (cores && !cores->memory && !(cores->memory = pages_alloc(sizeof(Tmem)))) launch_out_of_memory(block->launch);
    return cores ? cores->memory : NULL;
}

unsigned tensor_uses_of(Warp *warp, const Op *op, LaneMask lanes, TmemUse uses[2]) {
    Block *block = warp->block;
    unsigned count = ptx_has(op->info->written, PTX_MOD_CTA_GROUP_2) ? 2 : 1;
    if (count == 2 && (block->rank | 1) >= block->launch->cluster_blocks) {
        warp_report(warp, op, lanes, KIND_INVALID_LAUNCH, "launch it with clusters of an even number of blocks",
                    "an instruction for a pair of blocks, in a block that has no peer in its cluster");
        launch_fail(block->launch, CUDA_ERROR_ILLEGAL_INSTRUCTION);
        return 0;
    }
    for (unsigned i = 0; i < count; i++) {
        Block *owner = count == 1 ? block : &block->cluster->blocks[(block->rank & ~1u) + i];
        uses[i] = (TmemUse){warp, op, lanes, owner, tensor_memory_of(owner)};
        if (!uses[i].memory) return 0;
    }
    return count;
}

// The allocation that holds a column or did so last, or else the live one that it has strayed from.
static const TensorAllocation *allocation_near(const Tmem *memory, unsigned column) {
    const TensorAllocation *grain = &memory->grains[min_u64(column / TENSOR_GRAIN, TENSOR_GRAINS - 1)];
    if (grain->count) return grain;
    while (grain > memory->grains && !grain->is_live) grain--;
    return grain->is_live ? grain : NULL;
}

static NOINLINE void report_outside(const TmemUse *use, bool reads, unsigned first, unsigned count, const char *what) {
    const TensorAllocation *near = allocation_near(use->memory, first);
    FindingKind kind = !near ? KIND_INVALID_POINTER : near->is_live ? KIND_OUT_OF_BOUNDS : KIND_USE_AFTER_FREE;
    // What was meant to be written stays unwritten, and that must not draw a finding of its own.
    for (unsigned slab = 0; near && !reads && slab < TENSOR_SLABS; slab++)
        tensor_define(&use->memory->slabs[slab], near->first, near->count);
    Site site = warp_site(use->warp, use->op);
    Finding *finding = fault_first(use->warp, site, use->lanes, kind, SEVERITY_ERROR,
                                   near ? site_line_key(near->allocated) : site_line_key(site));
    if (!finding) return;
    text_printf(&finding->message, "%s %s tensor memory %s", what, reads ? "reads" : "writes",
                !near           ? "that is not allocated"
                : near->is_live ? "past the end of its allocation"
                                : "that has been freed");
    text_printf(&finding->details, "it has columns %u to %u", first, first + count - 1);
    if (near)
        text_printf(&finding->details, ", and the allocation %u to %u", near->first, near->first + near->count - 1);
    text_printf(&finding->details, "%s\n", use->owner == use->warp->block ? "" : ", in the pair's other block");
    if (near && !near->is_live) finding_at_site(finding, ROLE_FREE, near->freed, "freed here");
    if (near) finding_at_site(finding, ROLE_ALLOCATION, near->allocated, "allocated here");
    text_printf(&finding->hint, "%s",
                !near           ? "start from the address that tcgen05.alloc has put in shared memory, after a barrier"
                : near->is_live ? "allocate a column for each of N, for every accumulator that is live at once"
                                : "free it only after a barrier that every user has passed");
}

static void judge(const TmemUse *use, TensorAccessKind kind, unsigned slabs, unsigned first, unsigned count) {
    Warp *warp = use->warp;
    TensorAccess access = {kind,
                           slabs,
                           first,
                           first + count,
                           warp->index,
                           __builtin_ctz(use->lanes),
                           warp->block->index,
                           warp_site(warp, use->op)};
    TensorConflict conflict;
    if (use->lanes & (use->lanes - 1)) race_warp_sync(warp->block->races, warp->index, use->lanes);
    if (!race_tensor_access(warp->block->races, &use->memory->history, &access, &conflict)) return;
    // A missing wait or barrier puts many loads at odds with one product, so it goes by the product's line.
    bool is_warps = kind == TENSOR_LOAD || kind == TENSOR_STORE || kind == TENSOR_FREE;
    uint64_t key = hash_mix(site_line_key(is_warps ? conflict.earlier.site : access.site), conflict.severity);
    Finding *finding = fault_first(warp, access.site, use->lanes, KIND_DATA_RACE, conflict.severity, key);
    if (finding) tensor_conflict_word(finding, &warp_launch(warp)->shape, &access, &conflict);
}

bool tensor_access(const TmemUse *use, TensorAccessKind kind, unsigned slabs, unsigned first, unsigned count,
                   const char *what) {
    const TensorAllocation *grain = &use->memory->grains[first / TENSOR_GRAIN % TENSOR_GRAINS];
    bool reads = kind == TENSOR_LOAD || kind == TENSOR_PIPE_READ;
    if (!grain->is_live || first + count > (unsigned)grain->first + grain->count) {
        report_outside(use, reads, first, count, what);
        return false;
    }
    if (use->warp->block->races) judge(use, kind, slabs, first, count);
    if (!reads) use->owner->cluster->watching = false;
    return true;
}

bool tensor_is_defined(const TmemUse *use, unsigned slab, unsigned first, unsigned count) {
    const TensorSlab *of = &use->memory->slabs[slab];
    uint16_t defined = ALL_ROWS;
    for (unsigned column = first; column < first + count; column++)
        defined &= of->written[column] & ~of->tainted[column];
    return defined == ALL_ROWS;
}

void tensor_define(TensorSlab *slab, unsigned first, unsigned count) {
    memset(slab->written + first, UINT8_MAX, count * sizeof *slab->written);
    memset(slab->tainted + first, 0, count * sizeof *slab->tainted);
}

Undefined tensor_undefined(const TmemUse *use, unsigned lane, unsigned column) {
    const TensorSlab *slab = &use->memory->slabs[lane / SLAB_ROWS];
    unsigned row = lane % SLAB_ROWS;
    if (slab->tainted[column] >> row & 1) {
        Undefined undefined = {.taint = slab->taints[column][row]};
        FOR_EACH_BIT (byte, slab->undefined_bytes[column][row]) undefined.bits |= (uint64_t)UINT8_MAX << 8 * byte;
        return undefined;
    }
    if (slab->written[column] >> row & 1) return (Undefined){0};
    const TensorAllocation *allocation = &use->memory->grains[column / TENSOR_GRAIN];
    const uint64_t column_bytes = TENSOR_LANES * sizeof(uint32_t);
    Object object = {OBJECT_TENSOR_MEMORY, .address = allocation->first, .size = allocation->count * column_bytes};
    Taint taint = taint_from(use->warp, __builtin_ctz(use->lanes),
                             (Origin){ORIGIN_MEMORY, warp_site(use->warp, use->op), object,
                                      (column - allocation->first) * column_bytes + lane * sizeof(uint32_t)});
    return (Undefined){taint ? UINT32_MAX : 0, taint};
}

void tensor_mark(const TmemUse *use, unsigned lane, unsigned column, Undefined undefined) {
    TensorSlab *slab = &use->memory->slabs[lane / SLAB_ROWS];
    unsigned row = lane % SLAB_ROWS, bytes = 0;
    for (unsigned byte = 0; undefined.bits && byte < sizeof(uint32_t); byte++)
        bytes |= (unsigned)((undefined.bits >> 8 * byte & UINT8_MAX) != 0) << byte;
    slab->written[column] |= 1u << row;
    slab->tainted[column] = (slab->tainted[column] & ~(1u << row)) | (unsigned)(bytes != 0) << row;
    if (!bytes) return;
    slab->taints[column][row] = undefined.taint;
    slab->undefined_bytes[column][row] = bytes;
}
