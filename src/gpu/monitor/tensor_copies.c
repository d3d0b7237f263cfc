#include "gpu/monitor/tensor_copies.h"

#include "gpu/monitor/tensor_twins.h"

enum { WIDEST_SLICE = 32, MAX_ROWS = 1 << 14 };

// What a card refuses, it also reports.
static bool is_accepted(const TensorMap *map, const TensorRequest *request) {
    Text problem = {0};
    bool is_accepted = tensor_request_check(map, request, &problem);
    text_free(&problem);
    return is_accepted;
}

// Without what a swizzle moves on within the last line.
static uint64_t tile_bytes(const TensorMap *map, const TensorRequest *form) {
    if (form->rank != map->last_dimension + 1u) return 0;
    TensorTile box = tensor_box_of(map, form);
    return min_u64((box.row_count - 1) * box.pitch + box.shared_bytes, INT32_MAX);
}

// A box is clipped to the tensor, so no copy reaches further from the map's address than this.
static uint64_t tensor_bytes(const TensorMap *map, const TensorRequest *form) {
    uint64_t width = map->last[0] + 1ull;
    unsigned __int128 bytes = map->interleave ? width * WIDEST_SLICE : (width * tensor_type_bits(map->type) + 7) / 8;
    if (form->stores) bytes = round_up(bytes, ROW_UNIT);
    for (unsigned i = 1; i <= map->last_dimension; i++) bytes += (unsigned __int128)map->last[i] * map->strides[i - 1];
    return bytes > UINT64_MAX ? UINT64_MAX : bytes;
}

bool tensor_copies_are_safe(const void *theirs, const TensorRequest *form, uint64_t room) {
    TensorMap map;
    Bounds bounds;
    return tensor_twin_find(tensor_map_key(theirs), UINT64_MAX, &map) && tile_bytes(&map, form) <= room &&
           gpu_memory_find_bounds(&map.address, 1, &bounds) &&
           range_holds(bounds, map.address, tensor_bytes(&map, form));
}

static AccessVerdict judge_byte(const TensorMap *map, uint64_t address, uint64_t requested_at) {
    return gpu_memory_judge(&(CheckRequest){address, map->address, .flags = REQUEST_FLAG_EXACT | 1}, requested_at);
}

Bounds tensor_map_reply(const CheckRequest *request, const PtxInstruction *copy, uint64_t requested_at) {
    TensorMap map;
    if (!tensor_twin_find(request->address, UINT64_MAX, &map)) {
        finding_unchecked("tensor copies whose maps a kernel or another process made, outside sampled blocks");
        return (Bounds){request->address};
    }
    TensorRequest form = tensor_request_of(copy);
    Bounds bounds = judge_byte(&map, map.address, requested_at).bounds;
    bool is_safe = range_holds(bounds, map.address, tensor_bytes(&map, &form));
    return (Bounds){request->address, tile_bytes(&map, &form) | (is_safe ? 0 : MAP_MAY_STRAY)};
}

static bool judge_tile(const CheckRequest *request, BadTensorCopy *bad) {
    bad->address = (uint32_t)request->address;
    bad->problem = bad->address % TILE_ALIGNMENT ? TENSOR_TILE_MISALIGNED : TENSOR_TILE_OVERRUN;
    bad->size = bad->map ? tile_bytes(bad->map, &bad->request) : 0;
    bad->lacks_coordinates = true;
    return bad->problem == TENSOR_TILE_OVERRUN &&
           (!bad->map || range_holds((Range){request->root, request->root + request->limit}, bad->address, bad->size));
}

static void read_box(const CheckRequest *request, TensorRequest *box) {
    uint64_t halves[] = {request->root, request->root >> 32, request->limit, request->limit >> 32, request->address};
    for (size_t i = 0; i < COUNT_OF(halves); i++) box->coordinates[i] = (int32_t)halves[i];
    for (unsigned i = 0, bits = box_offset_bits(box->rank); i + 2 < box->rank; i++)
        box->offsets[i] = request->flags >> i * bits & ((1u << bits) - 1);
}

static bool judge_rows(TensorVerdict *verdict, uint64_t requested_at) {
    static TensorRow rows[MAX_ROWS];
    BadTensorCopy *bad = &verdict->bad;
    TensorTile box = tensor_box_of(bad->map, &bad->request);
    size_t count = min_u64(box.row_count, MAX_ROWS);
    tensor_box_rows(bad->map, &bad->request, &box, rows, count);
    AccessVerdict *last = &verdict->row;
    for (const TensorRow *row = rows; row < rows + count; row++) {
        if (!row->is_inside || range_holds(last->bounds, row->address, box.inside)) continue;
        *last = judge_byte(bad->map, row->address, requested_at);
        if (last->bounds.high) *last = judge_byte(bad->map, row->address + box.inside - 1, requested_at);
        if (last->bounds.high) continue;
        bad->problem = TENSOR_BAD_ROW;
        bad->address = row->address;
        bad->size = box.inside;
        bad->object = verdict_object(last);
        return false;
    }
    return true;
}

bool tensor_copy_judge(const CheckRequest *request, const PtxInstruction *copy, uint64_t requested_at,
                       TensorVerdict *verdict) {
    *verdict = (TensorVerdict){.bad.request = tensor_request_of(copy)};
    BadTensorCopy *bad = &verdict->bad;
    if (tensor_twin_find(request->address >> 32, UINT32_MAX, &verdict->map)) bad->map = &verdict->map;
    if (request_kind(request) == REQUEST_KIND_TILE) return judge_tile(request, bad);
    read_box(request, &bad->request);
    return !bad->map || !is_accepted(bad->map, &bad->request) || judge_rows(verdict, requested_at);
}
