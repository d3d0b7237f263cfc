// What a warp's access costs on a card: wavefronts in shared memory, and sectors in global and local memory.
// docs/reference/efficiency.md has the rules, which an H100's counters bear out.
#include "engine/simd/traffic.h"

#include "engine/rows.h"

enum { WAVEFRONT_BYTES = BANKS * BANK_BYTES, LANES_IN_SECTOR = SECTOR_BYTES / sizeof(uint32_t) };

typedef struct Keys {
    _Alignas(64) uint32_t of[WARP_SIZE];
} Keys;

// One lane for each key that these lanes have. The others are given the first one's key.
static NOINLINE LaneMask distinct(Keys *keys, LaneMask lanes) {
    Chunk *chunks = (Chunk *)keys->of, repeated[CHUNKS] = {0};
    uint32_t first = keys->of[__builtin_ctz(lanes)];
    if (lanes != ALL_LANES)
        FOR_EACH_CHUNK (i) chunks[i] = chunk_keep(chunks[i] ^ first, lanes, i) ^ first;
    FOR_EACH_CHUNK (own) {
#pragma GCC unroll 16
        for (uint32_t lane = own * CHUNK_LANES; lane < (own + 1) * CHUNK_LANES; lane++) {
            uint32_t key = keys->of[lane];
            repeated[own] |= (Chunk)(chunks[own] == key) & (Chunk)(chunk_lane_numbers(own) > lane);
#pragma GCC unroll 8
            for (size_t i = own + 1; i < CHUNKS; i++) repeated[i] |= (Chunk)(chunks[i] == key);
        }
    }
    return ~lanes_signs((const uint32_t *)repeated);
}

static ALWAYS_INLINE unsigned count_distinct(const uint64_t *addresses, LaneMask lanes, unsigned shift) {
    Keys keys;
    FOR_EACH_LANE (lane) {
        uint64_t unit = addresses[lane] >> shift;
        keys.of[lane] = (uint32_t)unit + (uint32_t)(unit >> 32) * 0x9e3779b1u;
    }
    return __builtin_popcount(distinct(&keys, lanes));
}

static void cost_global(uint64_t *traffic, const uint64_t *addresses, LaneMask lanes, RequestShape shape) {
    unsigned sectors = count_distinct(addresses, lanes, __builtin_ctz(SECTOR_BYTES));
    unsigned elements = __builtin_popcount(lanes);
    if (sectors < elements && sectors > 1) elements = count_distinct(addresses, lanes, 0);
    traffic[TRAFFIC_GLOBAL_REQUESTS] = 1;
    traffic[TRAFFIC_SECTORS_FETCHED] = sectors;
    traffic[TRAFFIC_SECTORS_USED] = min_u64((elements * shape.bytes + SECTOR_BYTES - 1) / SECTOR_BYTES, sectors);
}

// The lanes' copies of a word lie side by side.
static void cost_local(uint64_t *traffic, const uint64_t *addresses, LaneMask lanes, RequestShape shape) {
    unsigned unit = max_u64(shape.bytes, sizeof(uint32_t)), shift = __builtin_ctz(unit);
    Keys keys;
    FOR_EACH_LANE (lane)
        keys.of[lane] = (uint32_t)(addresses[lane] >> shift) * (WARP_SIZE / LANES_IN_SECTOR) + lane / LANES_IN_SECTOR;
    traffic[TRAFFIC_LOCAL_REQUESTS] = 1;
    traffic[TRAFFIC_LOCAL_SECTORS] = __builtin_popcount(distinct(&keys, lanes)) * (unit / sizeof(uint32_t));
}

static bool partners_agree(const uint64_t *addresses, LaneMask lanes, unsigned distance) {
    FOR_EACH_BIT (lane, lanes)
        if (lanes >> (lane ^ distance) & 1 && addresses[lane] != addresses[lane ^ distance]) return false;
    return true;
}

// The lanes are served in groups that ask for at most a wavefront's bytes. A group takes a wavefront for each word that
// it needs from its busiest bank.
static void cost_shared(uint64_t *traffic, const uint64_t *addresses, LaneMask lanes, RequestShape shape) {
    enum { GROUP_SHIFT = 29 };
    unsigned unit = max_u64(shape.bytes, BANK_BYTES), shift = __builtin_ctz(unit), columns = WAVEFRONT_BYTES / unit;
    bool is_paired = unit > BANK_BYTES && shape.style == STYLE_LOAD &&
                     (partners_agree(addresses, lanes, 1) || partners_agree(addresses, lanes, 2));
    unsigned group_bits = __builtin_ctz(columns) + is_paired;
    Keys keys;
    FOR_EACH_LANE (lane) keys.of[lane] = ((uint32_t)addresses[lane] >> shift) ^ (lane >> group_bits << GROUP_SHIFT);
    LaneMask served = distinct(&keys, lanes);
    // The compiler makes one atomic of a warp's on a single word.
    if (shape.style == STYLE_ATOMIC && served != 1) served = lanes;
    uint8_t words[WARP_SIZE] = {0}, busiest[WARP_SIZE] = {0};
    FOR_EACH_BIT (lane, served) {
        unsigned group = unit > BANK_BYTES ? keys.of[lane] >> GROUP_SHIFT : 0;
        words[group * columns + (keys.of[lane] & (columns - 1))]++;
    }
    traffic[TRAFFIC_SHARED_REQUESTS] = 1;
    for (unsigned group = 0; group < (unsigned)WARP_SIZE >> group_bits; group++) {
        for (unsigned column = 0; column < columns; column++)
            busiest[group] = max_u64(busiest[group], words[group * columns + column]);
        traffic[TRAFFIC_SHARED_WAVEFRONTS] += busiest[group];
        traffic[TRAFFIC_BANK_CONFLICTS] += busiest[group] - !!busiest[group];
    }
}

// WINDOW_COUNT stands for global memory.
static ALWAYS_INLINE uint64_t window_of(uint64_t address, uint64_t windows) {
    return min_u64((address - windows) / WINDOW_SIZE, WINDOW_COUNT);
}

// Generic addresses may take the lanes of one request to several spaces.
typedef struct SpaceLanes {
    LaneMask shared, local, global;
} SpaceLanes;

static ALWAYS_INLINE SpaceLanes sort_lanes(const CostProbe *probe, const ProbeCounts *counts, uint64_t windows) {
    LaneMask in[WINDOW_COUNT + 1] = {0};
    uint64_t far = 0;
    if (probe->mode == ADDRESS_WIDE)
        FOR_EACH_LANE (lane) far |= (counts->addresses[lane] ^ counts->first) / WINDOW_SIZE;
    if (far)
        FOR_EACH_BIT (lane, counts->lanes) in[window_of(counts->addresses[lane], windows)] |= 1u << lane;
    else
        in[counts->window] = counts->lanes;
    return (SpaceLanes){in[WINDOW_SHARED], in[WINDOW_LOCAL], in[WINDOW_COUNT]};
}

static ALWAYS_INLINE void move_pattern(uint64_t *addresses, const ProbeCounts *counts, uint64_t distance) {
    FOR_EACH_LANE (lane) addresses[lane] = counts->addresses[lane] + distance;
}

static void cost_request(uint64_t *traffic, const ProbeCounts *counts, uint64_t distance, SpaceLanes lanes,
                         RequestShape shape) {
    _Alignas(64) uint64_t addresses[WARP_SIZE];
    move_pattern(addresses, counts, distance);
    memset(traffic, 0, TRAFFIC_COUNT * sizeof *traffic);
    if (lanes.shared) cost_shared(traffic, addresses, lanes.shared, shape);
    if (lanes.local) cost_local(traffic, addresses, lanes.local, shape);
    if (lanes.global) cost_global(traffic, addresses, lanes.global, shape);
}

static void keep_if_worst(WorstRequest *worst, const uint64_t *traffic, const ProbeCounts *counts, uint64_t distance,
                          SpaceLanes lanes) {
    uint64_t conflicts = traffic[TRAFFIC_BANK_CONFLICTS];
    uint64_t waste = conflicts ?: traffic[TRAFFIC_SECTORS_FETCHED] - traffic[TRAFFIC_SECTORS_USED];
    if (waste <= worst->waste) return;
    *worst = (WorstRequest){waste, conflicts ? lanes.shared : lanes.global, conflicts != 0};
    move_pattern(worst->addresses, counts, distance);
}

void FOR_ISA(cost_pattern)(const CostProbe *probe, ProbeCounts *counts, uint64_t windows) {
    if (!counts->shifts) return;
    SpaceLanes lanes = sort_lanes(probe, counts, windows);
    // Requests that lie a multiple of this apart cost the same.
    unsigned period = lanes.global ? SECTOR_BYTES : BANK_BYTES;
    uint64_t costs[SECTOR_BYTES][TRAFFIC_COUNT];
    uint32_t known = 0;
    for (uint32_t i = 0; i < probe->access_count; i++) {
        const ProbedAccess *access = &probe->accesses[i];
        if (i && access->shape.bits != access[-1].shape.bits) known = 0;
        FOR_EACH_BIT (shift, counts->shifts) {
            uint64_t distance = access->offset + shift, phase = distance & (period - 1);
            if (!(known >> phase & 1)) cost_request(costs[phase], counts, distance, lanes, access->shape);
            known |= 1u << phase;
            for (Traffic each = 0; each < TRAFFIC_COUNT; each++)
                counts->accesses[i].traffic[each] += costs[phase][each] * counts->requests[shift];
            keep_if_worst(&counts->accesses[i].worst, costs[phase], counts, distance, lanes);
        }
    }
    FOR_EACH_BIT (shift, counts->shifts) counts->requests[shift] = 0;
    counts->shifts = 0;
}

// Fills as many chunks as the row has.
static ALWAYS_INLINE void find_steps(Chunk *steps, const void *row, LaneMask lanes, bool is_wide) {
    unsigned first = __builtin_ctz(lanes);
    if (!is_wide) {
        FOR_EACH_CHUNK (i) steps[i] = ((const Chunk *)row)[i] - ((const uint32_t *)row)[first];
        if (lanes != ALL_LANES)
            FOR_EACH_CHUNK (i) steps[i] = chunk_keep(steps[i], lanes, i);
        return;
    }
    typedef uint64_t WideChunk __attribute__((vector_size(CHUNK_BYTES), may_alias));
#pragma GCC unroll 16
    for (size_t i = 0; i < 2 * CHUNKS; i++)
        steps[i] = (Chunk)(((const WideChunk *)row)[i] - ((const uint64_t *)row)[first]);
    if (lanes != ALL_LANES) blend64(steps, (const uint64_t[WARP_SIZE]){0}, ~lanes);
}

static ALWAYS_INLINE uint64_t address_of(const CostProbe *probe, const Op *access, const Warp *warp, const void *row,
                                         AddressMode mode, unsigned lane) {
    if (mode == ADDRESS_WIDE) return ((const uint64_t *)row)[lane] + probe->offset;
    return lane_address(access, warp->registers, row, mode, lane) +
           (mode == ADDRESS_SHARED ? warp_launch(warp)->windows : 0);
}

static ALWAYS_INLINE void count_request(const CostProbe *probe, ProbeCounts *counts, const Op *access, const Warp *warp,
                                        LaneMask lanes, AddressMode mode) {
    const void *row = op_row(access, warp->registers, probe->operand);
    size_t chunks = mode == ADDRESS_WIDE ? 2 * CHUNKS : CHUNKS;
    uint64_t windows = warp_launch(warp)->windows;
    uint64_t first = address_of(probe, access, warp, row, mode, __builtin_ctz(lanes));
    Chunk steps[2 * CHUNKS], differing = {0};
    find_steps(steps, row, lanes, mode == ADDRESS_WIDE);
#pragma GCC unroll 16
    for (size_t i = 0; i < chunks; i++) differing |= steps[i] ^ ((const Chunk *)counts->steps)[i];
    if (UNLIKELY(chunk_any(differing) || lanes != counts->lanes || window_of(first, windows) != counts->window)) {
        FOR_ISA(cost_pattern)(probe, counts, windows);
        lanes_copy(counts->steps, steps, chunks * CHUNK_BYTES);
        _Alignas(64) uint64_t addresses[WARP_SIZE];
        FOR_EACH_LANE (lane) addresses[lane] = address_of(probe, access, warp, row, mode, lane);
        FOR_EACH_LANE (lane) counts->addresses[lane] = first;
        lanes_store64(counts->addresses, addresses, lanes);
        counts->lanes = lanes;
        counts->first = first;
        counts->window = window_of(first, windows);
    }
    unsigned shift = (first - counts->first) % SECTOR_BYTES;
    counts->requests[shift]++;
    counts->shifts |= 1u << shift;
}

// A cp.async reads so many bytes, or with a predicate all or none.
static NOINLINE LaneMask reading_lanes(const Op *copy, uint8_t *registers, unsigned operand) {
    const uint32_t *lengths = op_row(copy, registers, operand);
    if (copy->info->types[operand] == PTX_PRED) return ~*lengths;
    uint32_t reads[WARP_SIZE];
    FOR_EACH_LANE (lane) reads[lane] = -(lengths[lane] != 0);
    return lanes_signs(reads);
}

const Op *FOR_ISA(run_access_probe)(const Op *op, Warp *warp, uint8_t *registers, LaneMask mask) {
    const CostProbe *probe = probe_of(op);
    ProbeCounts *counts = probe_pass(op, registers, mask);
    const Op *access = op + probe->distance;
    LaneMask lanes = mask & probe->lanes;
    if (UNLIKELY(probe->length_operand)) lanes &= reading_lanes(access, registers, probe->length_operand);
    if (UNLIKELY(!lanes)) return op + 1;
    switch (probe->mode) {
    case ADDRESS_WIDE: count_request(probe, counts, access, warp, lanes, ADDRESS_WIDE); break;
    case ADDRESS_SHARED: count_request(probe, counts, access, warp, lanes, ADDRESS_SHARED); break;
    case ADDRESS_INDEXED: count_request(probe, counts, access, warp, lanes, ADDRESS_INDEXED); break;
    }
    return op + 1;
}
