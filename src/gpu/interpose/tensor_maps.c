#include "gpu/interpose/tensor_maps.h"

#include "base/map.h"
#include "gpu/interpose/driver.h"
#include "model/tensor_encode.h"

#include <pthread.h>
#include <string.h>

// The latest few thousand, by a hash of the card's bytes.
typedef struct MapTwin {
    uint64_t key;
    TensorMap ours;
} MapTwin;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static MapTwin twins[1 << 14];
static bool has_twins;

static uint64_t key_of(const void *theirs) {
    uint64_t words[TENSOR_MAP_BYTES / sizeof(uint64_t)], key = 0;
    memcpy(words, theirs, sizeof words);
    for (size_t i = 0; i < COUNT_OF(words); i++) key = hash_mix(key, words[i]);
    return key | COUNT_OF(twins);
}

static void keep(const CUtensorMap *theirs, const TensorMap *ours) {
    uint64_t key = key_of(theirs);
    pthread_mutex_lock(&lock);
    twins[key % COUNT_OF(twins)] = (MapTwin){key, *ours};
    has_twins = true;
    pthread_mutex_unlock(&lock);
}

static bool find_locked(const void *theirs, void *ours) {
    uint64_t key = key_of(theirs);
    const MapTwin *twin = &twins[key % COUNT_OF(twins)];
    if (twin->key == key) memcpy(ours, &twin->ours, sizeof twin->ours);
    return twin->key == key;
}

void tensor_maps_translate(uint8_t *bytes, size_t size) {
    pthread_mutex_lock(&lock);
    for (size_t at = 0; has_twins && at + TENSOR_MAP_BYTES <= size; at += TENSOR_MAP_ALIGNMENT)
        find_locked(bytes + at, bytes + at);
    pthread_mutex_unlock(&lock);
}

// The card has accepted the arguments, so they can be read, and its architecture has what they ask for.
static CUresult note(CUresult result, const CUtensorMap *theirs, const TensorArguments *given) {
    TensorMap ours;
    Text problem = {0};
    if (!result && settings()->capture_kernel && tensor_map_encode(&ours, given, UINT32_MAX, &problem))
        keep(theirs, &ours);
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
    bool is_known = settings()->capture_kernel && user_read(&before, map, sizeof before);
    pthread_mutex_lock(&lock);
    is_known = is_known && find_locked(&before, &ours);
    pthread_mutex_unlock(&lock);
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
