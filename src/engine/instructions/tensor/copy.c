// cp.async.bulk.tensor and cp.reduce.async.bulk.tensor: from the operands to a checked box.
#include "check/known_causes.h"
#include "engine/checks/faults.h"
#include "engine/instructions/space.h"
#include "engine/instructions/tensor/tensor.h"
#include "engine/rows.h"
#include "engine/state/warp.h"

#include <string.h>

// Those that an instruction lacks are zero.
enum { MAP, TILE, BARRIER, RANKS, COORDINATES, OFFSETS = COORDINATES + MAX_TENSOR_RANK, TENSOR_OPERANDS = OFFSETS + 3 };
enum { MAX_ROWS = MAX_CHUNKS * CHUNK_UNITS };

static void judge_map_read(const BulkCopy *copy, const Region *region, uint64_t address) {
    RaceBlock *races = copy->warp->block->races;
    if (races && region->allocation && region_reads_matter(region, copy->warp->block))
        race_tensor_map_read(races, &(Access){region->allocation, NULL, region->data, region_offset(region, address),
                                              .box = BOX_OF_BYTES(TENSOR_MAP_BYTES), .mask = 1u << copy->lane,
                                              .site = warp_site(copy->warp, copy->op), .warp = copy->warp->index,
                                              .size = MAX_PAYLOAD_BYTES, .shape = SHAPE_BOX});
}

static bool read_map(TensorCopy *copy, uint64_t address) {
    const BulkCopy *bulk = &copy->bulk;
    Region region;
    // A parameter is in no state space that the instruction names, and a map in the wrong one has words of its own.
    if (!region_find(bulk->warp, address, false, &region) || address - region.address >= region.size ||
        region.address + region.size - address < TENSOR_MAP_BYTES) {
        Object object = object_at(bulk->warp, address);
        fault_access(bulk->warp, bulk->op, bulk->lane,
                     &(BadAccess){bad_access_kind(&object, address, TENSOR_MAP_BYTES, ACCESS_READ), 0, ACCESS_READ,
                                  TENSOR_MAP_BYTES, TENSOR_MAP_ALIGNMENT, address, .object = object});
        return false;
    }
    uint64_t place = region.allocation ? address : region_offset(&region, address);
    if (!region.owner && !region.lane_stride && place % TENSOR_MAP_ALIGNMENT == 0) {
        judge_map_read(bulk, &region, address);
        memcpy(&copy->map, region_bytes(&region, address), sizeof copy->map);
        if (tensor_map_is_well_formed(&copy->map)) return true;
    }
    tensor_report_no_map(bulk, address, &region, place % TENSOR_MAP_ALIGNMENT);
    return false;
}

// As an H100 takes them: a bit for each TensorType.
static unsigned types_for(PtxModifier operation) {
    unsigned integers = 1u << TENSOR_U32 | 1u << TENSOR_S32 | 1u << TENSOR_U64,
             halves = 1u << TENSOR_F16 | 1u << TENSOR_BF16;
    switch (operation) {
    case PTX_MOD_ADD: return integers | ((1u << TENSOR_B4) - (1u << TENSOR_F16));
    case PTX_MOD_MIN:
    case PTX_MOD_MAX: return integers | 1u << TENSOR_S64 | halves;
    case PTX_MOD_INC:
    case PTX_MOD_DEC: return 1u << TENSOR_U32;
    default: return integers;
    }
}

static bool can_reduce(TensorCopy *copy, Text *problem) {
    Reduction *reduction = &copy->bulk.reduction;
    if (!reduction->operation) return true;
    reduction->type = tensor_type_for_reduction(copy->map.type);
    reduction->flushes = copy->map.type == TENSOR_F32_FTZ || copy->map.type == TENSOR_TF32_FTZ;
    if (types_for(reduction->operation) >> copy->map.type & 1) return true;
    text_printf(problem, "the map's type of element cannot be reduced with .%s",
                ptx_modifier_name(reduction->operation));
    return false;
}

static bool is_valid(TensorCopy *copy) {
    Text problem = {0};
    bool is_valid = tensor_map_check(&copy->map, &problem) &&
                    tensor_request_check(&copy->map, &copy->request, &problem) && can_reduce(copy, &problem);
    if (!is_valid) tensor_report_refusal(copy, text_string(&problem));
    text_free(&problem);
    return is_valid;
}

// The first row that can be reached decides which object the box is in. Rows outside that are reported, and dropped.
static void bound_rows(TensorCopy *copy) {
    Region *tensor = &copy->tensor;
    bool has_reported = false;
    for (TensorRow *row = copy->rows; row < copy->rows + copy->row_count; row++) {
        if (!row->is_inside) continue;
        if (!tensor->allocation && !region_find(copy->bulk.warp, row->address, copy->request.stores, tensor))
            *tensor = (Region){0};
        uint64_t offset = row->address - tensor->address;
        if (tensor->allocation && offset < tensor->size && tensor->size - offset >= copy->box.inside) continue;
        if (!has_reported) tensor_report_bad_row(copy, row->address);
        has_reported = true;
        row->is_inside = false;
    }
}

// The end of the last unit of these rows, which a swizzle may have moved on within its line.
static uint64_t reach_of(const TensorCopy *copy, uint64_t rows) {
    SwizzlePattern pattern = swizzle_pattern(&copy->map);
    uint32_t start = copy->tile_address;
    uint64_t end = (rows - 1) * copy->box.pitch + copy->box.shared_bytes, reach = end;
    for (uint64_t at = end - min_u64(end, TILE_ALIGNMENT); pattern.mask && rows <= MAX_ROWS && at < end;
         at += UNIT_BYTES)
        if (at % copy->box.pitch < copy->box.shared_bytes)
            reach = max_u64(reach, swizzled(pattern, start + at) - start + UNIT_BYTES);
    return reach;
}

static bool place_tile(TensorCopy *copy, uint64_t address) {
    AccessKind kind = copy->request.stores ? ACCESS_READ : ACCESS_WRITE;
    if (!bulk_locate(&copy->bulk, address, 1, kind, &copy->tile) || !copy->tile.owner) return false;
    copy->tile_address = address;
    if (address % TILE_ALIGNMENT) {
        tensor_report_misaligned_tile(copy);
        known_cause_note(warp_launch(copy->bulk.warp)->shape.kernel, KNOWN_UNFILLED,
                         object_family((Object[]){object_at(copy->bulk.warp, address)}));
        return false;
    }
    uint64_t room = copy->tile.address + copy->tile.size - address, reach = reach_of(copy, copy->box.row_count);
    copy->tile_rows = reach <= room ? copy->row_count : room / TILE_ALIGNMENT * TILE_ALIGNMENT / copy->box.pitch;
    if (reach > room) tensor_report_tile_overrun(copy, reach);
    return true;
}

// With .cta_group::2, either block of the target's pair may count the bytes.
static void load_into(TensorCopy *copy, uint64_t tile, uint64_t barrier, bool is_paired) {
    BulkCopy *bulk = &copy->bulk;
    if (!(bulk->has_barrier = mbarrier_find(bulk->warp, bulk->op, bulk->lane, barrier, &bulk->barrier))) return;
    if (place_tile(copy, tile)) {
        const Block *target = copy->tile.owner;
        if (!is_paired || target->rank / 2 != bulk->barrier.owner->rank / 2)
            mbarrier_check_target(bulk->barrier, target);
        tensor_load(copy);
    }
    bulk_complete(bulk, copy->box.row_count * copy->box.row_bytes);
}

static void load(TensorCopy *copy, uint64_t tile, uint64_t barrier, uint16_t ranks) {
    const PtxInstruction *written = copy->bulk.op->info->written;
    bool is_paired = ptx_has(written, PTX_MOD_CTA_GROUP_2);
    if (!ptx_has(written, PTX_MOD_MULTICAST_CLUSTER)) {
        load_into(copy, tile, barrier, is_paired);
        return;
    }
    Region named;
    unsigned parity = region_find(copy->bulk.warp, barrier, true, &named) && named.owner ? named.owner->rank % 2 : 0;
    FOR_EACH_BIT (rank, ranks)
        load_into(copy, address_in_rank(tile, rank),
                  address_in_rank(barrier, is_paired ? rank - rank % 2 + parity : rank), is_paired);
}

static CUresult copy_for_lane(const Op *op, Warp *warp, unsigned lane) {
    const PtxInstruction *written = op->info->written;
    uint8_t *registers = warp->registers;
    TensorCopy copy = {{warp, op, lane, reduction_of(written)}, .request = tensor_request_of(written)};
    for (unsigned i = 0; i < COUNT_OF(copy.request.coordinates); i++)
        copy.request.coordinates[i] = (int32_t)lane32(op, registers, COORDINATES + i, lane);
    for (unsigned i = 0; i < COUNT_OF(copy.request.offsets); i++)
        copy.request.offsets[i] = lane32(op, registers, OFFSETS + i, lane);
    if (!read_map(&copy, lane64(op, registers, MAP, lane))) return CUDA_ERROR_ILLEGAL_ADDRESS;
    if (!is_valid(&copy)) return CUDA_ERROR_ILLEGAL_INSTRUCTION;
    copy.box = tensor_box_of(&copy.map, &copy.request);
    copy.row_count = min_u64(copy.box.row_count, MAX_ROWS);
    if (!(copy.rows = malloc(copy.row_count * sizeof *copy.rows))) return CUDA_ERROR_OUT_OF_MEMORY;
    tensor_box_rows(&copy.map, &copy.request, &copy.box, copy.rows, copy.row_count);
    bound_rows(&copy);
    uint64_t tile = lane64(op, registers, TILE, lane);
    if (!copy.request.stores)
        load(&copy, tile, lane64(op, registers, BARRIER, lane), lane32(op, registers, RANKS, lane));
    else if (place_tile(&copy, tile))
        tensor_store(&copy);
    free(copy.rows);
    return CUDA_SUCCESS;
}

// Without a usable map nobody knows how many bytes the barrier is owed, so the launch ends, as on a card.
static const Op *run_tensor_copy(const Op *op, Warp *warp, UNUSED uint8_t *registers, LaneMask mask) {
    for (unsigned operand = 0; taint_present(warp) && operand < TENSOR_OPERANDS; operand++)
        taint_check_address(warp, op, operand, mask);
    FOR_EACH_BIT (lane, mask) {
        CUresult result = copy_for_lane(op, warp, lane);
        if (result == CUDA_ERROR_OUT_OF_MEMORY) launch_out_of_memory(warp_launch(warp));
        if (result) return lanes_fail(warp, result);
    }
    return op + 1;
}

static void lower_vector(Builder *builder, const PtxOperand *operand, PtxType type, unsigned count, Term *terms) {
    bool is_vector = operand->kind == PTX_OPERAND_VECTOR;
    if ((is_vector ? operand->count : 1) != count) {
        ir_refuse(&builder->ir, "with these operands");
        return;
    }
    for (unsigned i = 0; i < count; i++)
        terms[i] = lower_input(builder, is_vector ? &operand->elements[i] : operand, type);
}

void lower_tensor_copy(Builder *builder, const PtxInstruction *instruction) {
    if (ptx_has(instruction, PTX_MOD_PREFETCH)) return;
    TensorRequest form = tensor_request_of(instruction);
    bool stores = form.stores, multicasts = ptx_has(instruction, PTX_MOD_MULTICAST_CLUSTER);
    TensorMode mode = form.mode;
    unsigned rank = form.rank;
    unsigned offsets = stores || mode < MODE_IM2COL ? 0 : mode == MODE_IM2COL ? rank - 2 : 2;
    unsigned count = stores ? 2 : 3 + (offsets > 0) + multicasts;
    if (!lower_expect(builder, instruction, count, count + ptx_has(instruction, PTX_MOD_CACHE_HINT))) return;
    const PtxOperand *operands = instruction->operands, *map = &operands[!stores];
    if (rank < (mode >= MODE_IM2COL ? 3 : 1) || (mode == MODE_FOUR_ROWS && rank != 2) ||
        map->kind != PTX_OPERAND_ADDRESS || map->count != 2 || (!stores && ptx_has(instruction, PTX_MOD_REDUCE))) {
        ir_refuse(&builder->ir, "with these operands");
        return;
    }
    Term terms[TENSOR_OPERANDS] = {lower_generic_address(builder, map, PTX_SPACE_GENERIC),
                                   lower_generic_address(builder, &operands[stores], PTX_SPACE_SHARED),
                                   stores ? lower_constant(builder, PTX_U64, 0)
                                          : lower_generic_address(builder, &operands[2], PTX_SPACE_SHARED)};
    for (unsigned i = RANKS; i < TENSOR_OPERANDS; i++) terms[i] = lower_constant(builder, PTX_U32, 0);
    if (multicasts) terms[RANKS] = lower_input(builder, &operands[count - 1], PTX_U16);
    lower_vector(builder, &map->elements[1], PTX_S32, mode == MODE_FOUR_ROWS ? MAX_TENSOR_RANK : rank,
                 terms + COORDINATES);
    if (offsets) lower_vector(builder, &operands[3], PTX_U16, offsets, terms + OFFSETS);
    lower_op(builder, IR_EFFECT, run_tensor_copy, 0, terms, 0, TENSOR_OPERANDS);
}
