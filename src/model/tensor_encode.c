#include "model/tensor_encode.h"

#include <cuda.h>
#include <inttypes.h>

enum { FIRST_WITH_PACKED_TYPES = 100 };

static bool check_choice(unsigned value, unsigned last, const char *parameter, Text *problem) {
    if (value > last) text_printf(problem, "%s is %u, which means nothing", parameter, value);
    return value <= last;
}

static bool take_choices(TensorMap *map, const TensorArguments *given, unsigned architecture, Text *problem) {
#define X(constant, bits, reduced, name) [CU_TENSOR_MAP_DATA_TYPE_##name] = TENSOR_##constant,
    static const uint8_t types[] = {TENSOR_TYPES(X)};
#undef X
    if (!check_choice(given->type, COUNT_OF(types) - 1, "tensorDataType", problem) ||
        !check_choice(given->interleave, CU_TENSOR_MAP_INTERLEAVE_32B, "interleave", problem) ||
        !check_choice(given->swizzle, CU_TENSOR_MAP_SWIZZLE_128B_ATOM_64B, "swizzle", problem) ||
        !check_choice(given->promotion, CU_TENSOR_MAP_L2_PROMOTION_L2_256B, "l2Promotion", problem) ||
        !check_choice(given->fill, CU_TENSOR_MAP_FLOAT_OOB_FILL_NAN_REQUEST_ZERO_FMA, "oobFill", problem))
        return false;
    map->type = types[given->type];
    map->interleave = given->interleave;
    map->swizzle = min_u64(given->swizzle, SWIZZLE_128);
    map->atom = given->swizzle - map->swizzle;
    map->fills_nan = given->fill;
    if (architecture >= FIRST_WITH_PACKED_TYPES || (map->type < TENSOR_B4 && !map->atom)) return true;
    text_printf(problem, "%s needs sm_%d, but the device is sm_%u",
                map->atom ? "a swizzle with wider atoms" : "a packed type", FIRST_WITH_PACKED_TYPES, architecture);
    return false;
}

// What fits the field but breaks a limit is left to tensor_map_check.
static bool check_count(uint64_t count, uint64_t most, const char *parameter, int index, Text *problem) {
    if (count && count <= most) return true;
    text_printf(problem, "%s", parameter);
    if (index >= 0) text_printf(problem, "[%d]", index);
    text_printf(problem, " is %" PRIu64 ", which is %s", count, count ? "far too large" : "not allowed");
    return false;
}

static bool take_image(TensorMap *map, const TensorArguments *given, Text *problem) {
    if (!check_count(given->box[0], UINT16_MAX, "channelsPerPixel", -1, problem) ||
        !check_count(given->box[1], UINT16_MAX, "pixelsPerColumn", -1, problem))
        return false;
    map->box_last[0] = given->box[0] - 1;
    map->box_last[1] = given->box[1] - 1;
    for (unsigned i = 0; i + 2 < (given->layout == LAYOUT_IM2COL ? given->rank : 3); i++) {
        map->lower[i] = (int16_t)given->lower[i];
        map->upper[i] = (int16_t)given->upper[i];
        if (map->lower[i] == given->lower[i] && map->upper[i] == given->upper[i]) continue;
        text_printf(problem, "the corners of dimension %u, %d and %d, do not fit in 16 bits", i + 1, given->lower[i],
                    given->upper[i]);
        return false;
    }
    return true;
}

// The driver refuses a box that no multiprocessor could hold.
static bool check_volume(const TensorMap *map, Text *problem) {
    enum { MAX_BOX_BYTES = 228 << 10 };
    bool is_tiled = map->layout == LAYOUT_TILED;
    uint64_t bits = tensor_type_bits(map->type);
    for (unsigned i = 0; i <= (is_tiled ? map->last_dimension : 1u); i++)
        bits *= max_u64((map->box_last[i] + 1u) / (is_tiled ? map->skips[i] + 1u : 1), 1);
    if (bits / 8 > MAX_BOX_BYTES)
        text_printf(problem, "its box takes %" PRIu64 " bytes, but shared memory holds at most %d", bits / 8,
                    MAX_BOX_BYTES);
    return bits / 8 <= MAX_BOX_BYTES;
}

bool tensor_map_encode(TensorMap *map, const TensorArguments *given, unsigned architecture, Text *problem) {
    if (!given->rank || given->rank > MAX_TENSOR_RANK) {
        text_printf(problem, "tensorRank is %u, but it must be from 1 to %d", given->rank, MAX_TENSOR_RANK);
        return false;
    }
    *map = (TensorMap){given->address, .last_dimension = given->rank - 1, .layout = given->layout};
    bool is_tiled = given->layout == LAYOUT_TILED;
    for (int i = 0; i < (int)given->rank; i++) {
        if (!check_count(given->sizes[i], (uint64_t)UINT32_MAX + 1, "globalDim", i, problem) ||
            !check_count(given->steps[i], UINT8_MAX, "elementStrides", i, problem) ||
            (is_tiled && !check_count(given->box[i], UINT16_MAX, "boxDim", i, problem)))
            return false;
        map->last[i] = given->sizes[i] - 1;
        map->skips[i] = given->steps[i] - 1;
        if (is_tiled) map->box_last[i] = given->box[i] - 1;
        if (i) map->strides[i - 1] = given->strides[i - 1];
    }
    return take_choices(map, given, architecture, problem) && (is_tiled || take_image(map, given, problem)) &&
           tensor_map_check(map, problem) && check_volume(map, problem);
}
