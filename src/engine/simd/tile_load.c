// ldmatrix of 8 by 8 halves, where every row is in bounds and defined. All else goes to matrix_run_ldmatrix.
#include "engine/simd/tile_load.h"

#include "engine/instructions/matrix/fragment.h"
#include "engine/simd/plan.h"

enum { TILE_ROWS = 8 };

typedef uint16_t TileRow __attribute__((vector_size(TILE_ROWS * sizeof(uint16_t)), may_alias));

// Three rounds of interleaving each row with the one half a tile further on.
static ALWAYS_INLINE void transpose(const TileRow *from, TileRow *to) {
    TileRow rows[TILE_ROWS], next[TILE_ROWS];
    memcpy(rows, from, sizeof rows);
    for (int round = 0; round < 3; round++) {
        for (size_t i = 0; i < TILE_ROWS / 2; i++) {
            TileRow upper = rows[i], lower = rows[i + TILE_ROWS / 2];
            next[2 * i] = __builtin_shufflevector(upper, lower, 0, 8, 1, 9, 2, 10, 3, 11);
            next[2 * i + 1] = __builtin_shufflevector(upper, lower, 4, 12, 5, 13, 6, 14, 7, 15);
        }
        memcpy(rows, next, sizeof rows);
    }
    memcpy(to, rows, sizeof rows);
}

// For the lanes of the warp's mask, which give the rows' addresses.
static bool fetch_rows(const Op *op, Warp *warp, TileRow *rows) {
    Op access_op = *op; // whose `detail` would be taken for an offset
    access_op.detail = access_op.target = 0;
    AccessPlan plan;
    if (!FOR_ISA(make_any_plan)(&plan, &access_op, warp, op->info->outputs, sizeof *rows, false) ||
        plan.region.owner != warp->block || plan.region.lane_stride || !is_defined(&plan, warp->mask, sizeof *rows))
        return false;
    fetch(&plan, 0, (uint8_t *)rows, sizeof *rows);
    if (warp->block->races && region_reads_matter(&plan.region, warp->block)) {
        Access access;
        describe_access(&access, &plan, &access_op, warp, sizeof *rows, ACCESS_READ);
        race_access(warp->block->races, &access);
    }
    return true;
}

const Op *FOR_ISA(run_tile_load)(const Op *op, Warp *warp, uint8_t *registers, LaneMask mask) {
    unsigned count = op->info->outputs;
    _Alignas(64) TileRow rows[WARP_SIZE];
    if (mask != ALL_LANES || warp->op_is_tainted || op->operands[count] < 0 || UNLIKELY(warp->frame->code->is_debugged))
        return matrix_run_ldmatrix(op, warp, registers, mask);
    warp->mask = ALL_LANES >> (WARP_SIZE - TILE_ROWS * count);
    bool is_fetched = fetch_rows(op, warp, rows);
    warp->mask = mask;
    if (!is_fetched) return matrix_run_ldmatrix(op, warp, registers, mask);
    for (size_t i = 0; i < count; i++) {
        if (matrix_mode_of(op).by_column)
            transpose(rows + i * TILE_ROWS, op_output(op, registers, i));
        else
            lanes_copy(op_output(op, registers, i), rows + i * TILE_ROWS, ROW_BYTES);
    }
    return op + 1;
}
