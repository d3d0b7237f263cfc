// The calls that make tensor maps.
#include "cuda/driver/memory/memory.h"
#include "model/tensor_encode.h"

#include <string.h>

static CUresult check_place(CUtensorMap *tensorMap, unsigned architecture) {
    if (device_profile()->architecture < architecture)
        return call_fail(CUDA_ERROR_NOT_SUPPORTED, KIND_INVALID_ARGUMENT, SEVERITY_ERROR,
                         "it needs sm_%u, but the device is sm_%u", architecture, device_profile()->architecture);
    return check_out(tensorMap, sizeof *tensorMap, "tensorMap");
}

static CUresult check_arrays(const TensorArguments *given) {
    unsigned rank = given->rank <= MAX_TENSOR_RANK ? given->rank : 0, corners = rank > 2 ? rank - 2 : 0;
    CUresult result = check_array_in(given->sizes, rank, sizeof *given->sizes, "globalDim")
                          ?: check_array_in(given->strides, rank - (rank > 0), sizeof *given->strides, "globalStrides")
                          ?: check_array_in(given->steps, rank, sizeof *given->steps, "elementStrides");
    if (result || given->layout >= LAYOUT_WIDE) return result;
    if (given->layout == LAYOUT_TILED) return check_array_in(given->box, rank, sizeof *given->box, "boxDim");
    return check_array_in(given->lower, corners, sizeof *given->lower, "pixelBoxLowerCorner")
               ?: check_array_in(given->upper, corners, sizeof *given->upper, "pixelBoxUpperCorner");
}

// Frees the problem.
static CUresult finish(CUtensorMap *tensorMap, const TensorMap *map, bool is_valid, Text *problem) {
    CUresult result = is_valid ? CUDA_SUCCESS : FAIL_VALUE("%s", text_string(problem));
    text_free(problem);
    if (result) return result;
    memcpy(tensorMap, map, sizeof *map);
    tensor_map_note_origin(map, call_stack(), 0);
    return CUDA_SUCCESS;
}

static CUresult encode(CUtensorMap *tensorMap, const TensorArguments *given) {
    CUresult result = check_place(tensorMap, given->layout >= LAYOUT_WIDE ? 100 : 90) ?: check_arrays(given);
    if (result) return result;
    TensorMap map;
    Text problem = {0};
    return finish(tensorMap, &map, tensor_map_encode(&map, given, device_profile()->architecture, &problem), &problem);
}

CUresult cuTensorMapEncodeTiled(CUtensorMap *tensorMap, TILED_PARAMETERS) { return encode(tensorMap, TILED_ARGUMENTS); }
CUresult cuTensorMapEncodeIm2col(CUtensorMap *tensorMap, IM2COL_PARAMETERS) {
    return encode(tensorMap, IM2COL_ARGUMENTS);
}

CUresult cuTensorMapEncodeIm2colWide(CUtensorMap *tensorMap, WIDE_PARAMETERS) {
    if ((unsigned)mode > CU_TENSOR_MAP_IM2COL_WIDE_MODE_W128)
        return fail_unknown_value("mode of a wide im2col map", mode, CU_TENSOR_MAP_IM2COL_WIDE_MODE_W128 + 1);
    return encode(tensorMap, WIDE_ARGUMENTS);
}

CUresult cuTensorMapReplaceAddress(CUtensorMap *tensorMap, void *address) {
    CUresult result = check_place(tensorMap, 90);
    if (result) return result;
    TensorMap map;
    memcpy(&map, tensorMap, sizeof map);
    map.address = (uintptr_t)address;
    map.is_replaced = false;
    if (address && !tensor_map_is_well_formed(&map))
        return FAIL_VALUE("'tensorMap' holds no map; make one with cuTensorMapEncodeTiled first");
    Text problem = {0};
    return finish(tensorMap, &map, !address || tensor_map_check(&map, &problem), &problem);
}
