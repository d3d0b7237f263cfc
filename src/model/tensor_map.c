#include "model/tensor_map.h"

#include "base/map.h"

#include <inttypes.h>
#include <pthread.h>
#include <string.h>

#define X(constant, bits, reduced, name) {bits, PTX_##reduced},
static const struct {
    uint8_t bits;
    PtxType reduced;
} types[] = {TENSOR_TYPES(X)};
#undef X

unsigned tensor_type_bits(TensorType type) { return types[type].bits; }
PtxType tensor_type_for_reduction(TensorType type) { return types[type].reduced; }

unsigned swizzle_span(Swizzle swizzle) {
    static const uint8_t spans[] = {[SWIZZLE_32] = 32, [SWIZZLE_64] = 64, [SWIZZLE_128] = 128, [SWIZZLE_96] = 96};
    return spans[swizzle];
}

bool tensor_map_is_well_formed(const TensorMap *map) {
    static const uint8_t zeros[sizeof map->zeros];
    return map->address && map->last_dimension < MAX_TENSOR_RANK && map->type < TENSOR_TYPE_COUNT &&
           map->interleave < INTERLEAVE_COUNT && map->swizzle < SWIZZLE_COUNT && map->atom < ATOM_COUNT &&
           map->fills_nan <= 1 && map->layout < LAYOUT_COUNT && !memcmp(map->zeros, zeros, sizeof zeros);
}

#define REQUIRE(condition, ...) \
    do { \
        if (!(condition)) return text_printf(problem, __VA_ARGS__), false; \
    } while (0)

enum {
    MAX_BOX = 256,
    MAX_PIXELS = 1024,
    MAX_STEP = 8,
    STRIDE_BITS = 40,
    ADDRESS_BITS = 57,
    PADDED_ROW = 128,
    ROW_UNIT = 16
};

static bool check_tensor(const TensorMap *map, Text *problem) {
    unsigned rank = map->last_dimension + 1;
    bool is_padded = tensor_type_is_padded(map->type);
    unsigned alignment = is_padded || map->interleave == INTERLEAVE_32 ? 2 * ROW_UNIT : ROW_UNIT;
    REQUIRE(rank >= 3 || map->layout == LAYOUT_TILED, "im2col needs a rank of 3, 4 or 5, not %u", rank);
    REQUIRE(rank >= 3 || !map->interleave, "an interleaved tensor needs a rank of 3, 4 or 5, not %u", rank);
    REQUIRE(map->address % alignment == 0, "the tensor's address, %#" PRIx64 ", is not a multiple of %u", map->address,
            alignment);
    REQUIRE(!(map->address >> ADDRESS_BITS), "the tensor's address, %#" PRIx64 ", is not below 2^%d", map->address,
            ADDRESS_BITS);
    for (unsigned i = 0; i + 1 < rank; i++) {
        REQUIRE(map->strides[i] % alignment == 0,
                "globalStrides[%u] is %" PRIu64 ", which is not a multiple of %u; strides count bytes", i,
                map->strides[i], alignment);
        REQUIRE(!(map->strides[i] >> STRIDE_BITS), "globalStrides[%u] is %" PRIu64 ", which is not below 2^%d", i,
                map->strides[i], STRIDE_BITS);
    }
    unsigned multiple = is_padded ? PADDED_ROW : map->type == TENSOR_B4 ? 2 : 1;
    REQUIRE((map->last[0] + 1ull) % multiple == 0, "globalDim[0] is %llu, but this packed type needs a multiple of %u",
            map->last[0] + 1ull, multiple);
    REQUIRE(!map->fills_nan || ptx_type_class(types[map->type].reduced) == PTX_CLASS_FLOAT,
            "only a floating-point type can be filled with NaN");
    REQUIRE(map->type != TENSOR_B6_PADDED || !map->interleave, "the 6-bit type cannot be interleaved");
    return true;
}

static bool check_corners(const TensorMap *map, Text *problem) {
    unsigned count = map->layout == LAYOUT_IM2COL ? map->last_dimension - 1 : 1;
    int limit = count == 1 ? 1 << 15 : count == 2 ? 1 << 7 : 1 << 4; // the corners share 16 bits
    for (unsigned i = 0; i < count; i++) {
        REQUIRE(map->lower[i] >= -limit && map->lower[i] < limit && map->upper[i] >= -limit && map->upper[i] < limit,
                "the corners of dimension %u are %d and %d, but at this rank they must be from %d to %d", i + 1,
                map->lower[i], map->upper[i], -limit, limit - 1);
        REQUIRE(map->lower[i] <= (int64_t)map->last[i + !map->interleave] + map->upper[i],
                "the corners of dimension %u, %d and %d, leave no pixel between them", i + 1, map->lower[i],
                map->upper[i]);
    }
    REQUIRE(map->box_last[1] < MAX_PIXELS, "pixelsPerColumn is %u, but at most %d is allowed", map->box_last[1] + 1,
            MAX_PIXELS);
    return true;
}

static bool check_box(const TensorMap *map, Text *problem) {
    bool is_tiled = map->layout == LAYOUT_TILED;
    const char *inner = is_tiled ? "boxDim[0]" : "channelsPerPixel";
    unsigned elements = map->box_last[0] + 1, bits = elements * types[map->type].bits,
             span = swizzle_span(map->swizzle);
    REQUIRE(elements <= MAX_BOX, "%s is %u, but at most %d is allowed", inner, elements, MAX_BOX);
    for (unsigned i = 0; i <= map->last_dimension; i++) {
        REQUIRE(!is_tiled || map->box_last[i] < MAX_BOX, "boxDim[%u] is %u, but at most %d is allowed", i,
                map->box_last[i] + 1, MAX_BOX);
        REQUIRE(map->skips[i] < MAX_STEP, "elementStrides[%u] is %u, but at most %d is allowed", i, map->skips[i] + 1,
                MAX_STEP);
    }
    REQUIRE(!tensor_type_is_padded(map->type) || elements == PADDED_ROW, "%s is %u, but this packed type needs %d",
            inner, elements, PADDED_ROW);
    REQUIRE(bits % (8 * ROW_UNIT) == 0, "%s is %u elements of %u bits, which is not a multiple of %d bytes", inner,
            elements, types[map->type].bits, ROW_UNIT);
    REQUIRE(map->interleave || !span || bits / 8 <= span,
            "%s is %u elements, or %u bytes, but the swizzle spans only %u bytes", inner, elements, bits / 8, span);
    return is_tiled || check_corners(map, problem);
}

static bool check_swizzle(const TensorMap *map, Text *problem) {
    REQUIRE(map->atom == ATOM_16 || map->swizzle == SWIZZLE_128, "only the 128-byte swizzle has wider atoms");
    REQUIRE(!tensor_type_is_padded(map->type) || map->swizzle == SWIZZLE_NONE ||
                (map->swizzle == SWIZZLE_128 && map->atom != ATOM_32_FLIP_8 &&
                 (map->atom != ATOM_64 || map->type == TENSOR_B6_PADDED)),
            "this packed type cannot have this swizzle; use none, or the 128-byte one");
    REQUIRE(map->layout < LAYOUT_WIDE || map->swizzle == SWIZZLE_64 ||
                (map->swizzle == SWIZZLE_128 && map->atom <= ATOM_32),
            "a wide im2col map needs the swizzle of 64 or 128 bytes, with atoms of 16 or 32");
    return true;
}

bool tensor_map_check(const TensorMap *map, Text *problem) {
    return check_tensor(map, problem) && check_box(map, problem) && check_swizzle(map, problem);
}

void tensor_map_describe(Text *text, const TensorMap *map) {
    unsigned bits = types[map->type].bits;
    text_printf(text, "a tensor of ");
    for (unsigned i = 0; i <= map->last_dimension; i++)
        text_printf(text, "%s%llu", i ? " x " : "", map->last[i] + 1ull);
    text_printf(text, " elements of %u %s", bits % 8 ? bits : bits / 8,
                bits % 8   ? "bits"
                : bits > 8 ? "bytes"
                           : "byte");
    for (unsigned i = 0; i < map->last_dimension; i++)
        text_printf(text, "%s%" PRIu64, i ? ", " : ", strides of ", map->strides[i]);
    text_printf(text, "%s and a box of ", map->last_dimension ? " bytes," : "");
    for (unsigned i = 0; i <= (map->layout == LAYOUT_TILED ? map->last_dimension : 1u); i++)
        text_printf(text, "%s%u", i ? " x " : "", map->box_last[i] + 1);
}

typedef struct MapOrigin {
    uint64_t key;
    HostStack stack;
    Site site;
} MapOrigin;

static pthread_mutex_t origins_lock = PTHREAD_MUTEX_INITIALIZER;
static MapOrigin origins[1 << 12];

// A kernel goes on changing a map after it has set the address, so there the address must do.
static uint64_t key_of(const TensorMap *map) {
    uint64_t words[TENSOR_MAP_BYTES / sizeof(uint64_t)], key = hash_mix(1, map->address);
    memcpy(words, map, sizeof words);
    for (size_t i = offsetof(TensorMap, strides) / sizeof *words; !map->is_replaced && i < COUNT_OF(words); i++)
        key = hash_mix(key, words[i]);
    return key;
}

void tensor_map_note_origin(const TensorMap *map, HostStack stack, Site site) {
    uint64_t key = key_of(map);
    pthread_mutex_lock(&origins_lock);
    origins[key % COUNT_OF(origins)] = (MapOrigin){key, stack, site};
    pthread_mutex_unlock(&origins_lock);
}

void finding_at_tensor_map(Finding *finding, const TensorMap *map) {
    uint64_t key = key_of(map);
    pthread_mutex_lock(&origins_lock);
    MapOrigin origin = origins[key % COUNT_OF(origins)];
    pthread_mutex_unlock(&origins_lock);
    if (origin.key != key) return;
    if (origin.site)
        finding_at_site(finding, ROLE_ORIGIN, origin.site, "the tensor map was made here");
    else
        finding_at_host(finding, ROLE_ORIGIN, origin.stack, "the tensor map was made here");
}
