#include "gpu/interpose/tensor_maps.h"

#include "gpu/interpose/driver.h"
#include "gpu/monitor/tensor_twins.h"
#include "model/tensor_encode.h"

#include <string.h>

void tensor_maps_translate(uint8_t *bytes, size_t size) {
    TensorMap ours;
    for (size_t at = 0; at + TENSOR_MAP_BYTES <= size; at += TENSOR_MAP_ALIGNMENT)
        if (tensor_twin_find(tensor_map_key(bytes + at), UINT64_MAX, &ours)) memcpy(bytes + at, &ours, sizeof ours);
}

static void keep(const CUtensorMap *theirs, const TensorMap *ours) {
    tensor_twin_keep(tensor_map_key(theirs), ours);
    tensor_map_note_origin(ours, call_stack(), 0);
}

// The card has accepted the arguments, so they can be read, and its architecture has what they ask for.
static CUresult note(CUresult result, const CUtensorMap *theirs, const TensorArguments *given) {
    TensorMap ours;
    Text problem = {0};
    if (!result && tensor_map_encode(&ours, given, UINT32_MAX, &problem)) keep(theirs, &ours);
    text_free(&problem);
    return result;
}

static CUresult encode_tiled(CUtensorMap *map, TILED_PARAMETERS) {
    return note(ONWARD(cuTensorMapEncodeTiled)(map, type, rank, address, sizes, strides, box, steps, interleave,
                                               swizzle, promotion, fill),
                map, TILED_ARGUMENTS);
}

static CUresult encode_im2col(CUtensorMap *map, IM2COL_PARAMETERS) {
    return note(ONWARD(cuTensorMapEncodeIm2col)(map, type, rank, address, sizes, strides, lower, upper, channels,
                                                pixels, steps, interleave, swizzle, promotion, fill),
                map, IM2COL_ARGUMENTS);
}

static CUresult encode_wide(CUtensorMap *map, WIDE_PARAMETERS) {
    return note(ONWARD(cuTensorMapEncodeIm2colWide)(map, type, rank, address, sizes, strides, lower, upper, channels,
                                                    pixels, steps, interleave, mode, swizzle, promotion, fill),
                map, WIDE_ARGUMENTS);
}

static CUresult replace_address(CUtensorMap *map, void *address) {
    CUtensorMap before;
    TensorMap ours;
    bool is_known =
        user_read(&before, map, sizeof before) && tensor_twin_find(tensor_map_key(&before), UINT64_MAX, &ours);
    CUresult result = ONWARD(cuTensorMapReplaceAddress)(map, address);
    ours.address = (uintptr_t)address;
    if (!result && is_known) keep(map, &ours);
    return result;
}

const Hook tensor_map_hooks[] = {HOOK(cuTensorMapEncodeTiled, encode_tiled),
                                 HOOK(cuTensorMapEncodeIm2col, encode_im2col),
                                 HOOK(cuTensorMapEncodeIm2colWide, encode_wide),
                                 HOOK(cuTensorMapReplaceAddress, replace_address),
                                 {0}};
