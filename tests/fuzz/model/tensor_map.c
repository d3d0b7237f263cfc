// Tensor maps, from the arguments of an encoding call or from bytes that a kernel has put together, and the boxes that
// copies take of them.
#include "../input.h"
#include "model/tensor_box.h"
#include "model/tensor_encode.h"

#include <stdlib.h>

enum { MAX_ROWS = 512, NEWEST_ARCHITECTURE = 100 };

static bool encode(FuzzInput *input, TensorMap *map, Text *problem) {
    uint64_t sizes[MAX_TENSOR_RANK], strides[MAX_TENSOR_RANK];
    uint32_t box[MAX_TENSOR_RANK], steps[MAX_TENSOR_RANK];
    int lower[MAX_TENSOR_RANK], upper[MAX_TENSOR_RANK];
    TensorArguments given = {.sizes = sizes, strides, box, steps, lower, upper};
    given.layout = take_byte(input) % LAYOUT_COUNT;
    unsigned *const words[] = {&given.type,    &given.rank,      &given.interleave,
                               &given.swizzle, &given.promotion, &given.fill};
    for (size_t i = 0; i < COUNT_OF(words); i++) *words[i] = take_number(input);
    given.address = take_number(input);
    for (size_t i = 0; i < MAX_TENSOR_RANK; i++) {
        sizes[i] = take_number(input);
        strides[i] = take_number(input);
        box[i] = take_number(input);
        steps[i] = take_number(input);
        lower[i] = (int)take_number(input);
        upper[i] = (int)take_number(input);
    }
    if (!tensor_map_encode(map, &given, NEWEST_ARCHITECTURE, problem)) return false;
    if (map->address && !tensor_map_is_well_formed(map))
        abort(); // a driver takes a null address, for one to come later
    return true;
}

static void copy_box(FuzzInput *input, const TensorMap *map, Text *problem) {
    unsigned form = take_byte(input);
    TensorRequest request = {form / 2 % (MODE_WIDE_128 + 1), map->last_dimension + 1, form % 2};
    for (size_t i = 0; i < COUNT_OF(request.coordinates); i++) request.coordinates[i] = (int32_t)take_number(input);
    for (size_t i = 0; i < COUNT_OF(request.offsets); i++) request.offsets[i] = take_number(input);
    if (!tensor_request_check(map, &request, problem)) return;
    TensorTile box = tensor_box_of(map, &request);
    if (!box.row_count || box.before + box.inside > box.row_bytes || box.row_bytes > box.shared_bytes ||
        box.shared_bytes > box.pitch)
        abort();
    size_t count = min_u64(box.row_count, MAX_ROWS);
    TensorRow *rows = calloc(count, sizeof *rows);
    if (rows) tensor_box_rows(map, &request, &box, rows, count);
    free(rows);
    SwizzlePattern pattern = swizzle_pattern(map);
    if (swizzled(pattern, swizzled(pattern, request.coordinates[0])) != (uint32_t)request.coordinates[0]) abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    FuzzInput input = {bytes, size};
    TensorMap map = {0};
    Text words = {0};
    unsigned changes = take_byte(&input);
    if (changes % 2 || encode(&input, &map, &words)) {
        for (changes /= 2; changes--;) {
            uint8_t *changed = (uint8_t *)&map + take_byte(&input) % sizeof map;
            *changed = take_byte(&input);
        }
        if (tensor_map_is_well_formed(&map)) tensor_map_describe(&words, &map);
        if (tensor_map_is_well_formed(&map) && tensor_map_check(&map, &words)) copy_box(&input, &map, &words);
    } else if (!words.length) {
        abort();
    }
    text_free(&words);
    return 0;
}
