// What a warp's access costs on a card: wavefronts in shared memory, and sectors in global and local memory.
// docs/reference/efficiency.md has the rules, which an H100's counters bear out.
#include "engine/simd/traffic.h"

#include "engine/rows.h"

enum { WAVEFRONT_BYTES = BANKS * BANK_BYTES, LANES_IN_SECTOR = SECTOR_BYTES / sizeof(uint32_t) };

typedef struct Keys {
    _Alignas(64) uint32_t of[WARP_SIZE];
} Keys;

// Those of the lanes that are the first with their key. The keys of other lanes are overwritten.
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
    return (~lanes_signs((const uint32_t *)repeated) & ~1u) | (lanes & -lanes);
}

static ALWAYS_INLINE unsigned count_distinct(const uint64_t *addresses, LaneMask lanes, unsigned shift) {
    Keys keys;
    FOR_EACH_LANE (lane) {
        uint64_t unit = addresses[lane] >> shift;
        keys.of[lane] = (uint32_t)unit + (uint32_t)(unit >> 32) * 0x9e3779b1u;
    }
    return __builtin_popcount(distinct(&keys, lanes));
}

// Whether neighbouring lanes have neighbouring elements, with no lane missing between.
static ALWAYS_INLINE bool is_one_run(const uint64_t *addresses, LaneMask lanes, uint32_t bytes) {
    uint32_t first = __builtin_ctz(lanes), count = __builtin_popcount(lanes);
    uint64_t start = addresses[first] - (uint64_t)first * bytes, differing = 0;
    if (lanes >> first != ALL_LANES >> (WARP_SIZE - count)) return false;
    FOR_EACH_LANE (lane)
        differing |= (addresses[lane] - start - (uint32_t)(lane * bytes)) & -(uint64_t)(lane - first < count);
    return !differing;
}

static void cost_global(uint64_t *traffic, const uint64_t *addresses, LaneMask lanes, RequestShape shape) {
    unsigned elements = __builtin_popcount(lanes), sectors;
    if (is_one_run(addresses, lanes, shape.bytes)) {
        uint64_t end = addresses[__builtin_ctz(lanes)] % SECTOR_BYTES + (uint64_t)elements * shape.bytes;
        sectors = round_up(end, SECTOR_BYTES) / SECTOR_BYTES;
    } else {
        sectors = count_distinct(addresses, lanes, __builtin_ctz(SECTOR_BYTES));
        if (sectors < elements && sectors > 1) elements = count_distinct(addresses, lanes, 0);
    }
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
static ALWAYS_INLINE void cost_groups(uint64_t *traffic, const uint64_t *addresses, LaneMask lanes, AccessStyle style,
                                      unsigned unit, bool is_paired) {
    enum { GROUP_SHIFT = 29 };
    unsigned shift = __builtin_ctz(unit), columns = WAVEFRONT_BYTES / unit,
             group_bits = __builtin_ctz(columns) + is_paired;
    Keys keys, banks;
    FOR_EACH_LANE (lane) keys.of[lane] = ((uint32_t)addresses[lane] >> shift) ^ (lane >> group_bits << GROUP_SHIFT);
    FOR_EACH_LANE (lane) banks.of[lane] = (lane >> group_bits) * columns + (keys.of[lane] & (columns - 1));
    LaneMask wanted = 0, served = lanes;
    FOR_EACH_LANE (lane) wanted |= (lanes >> lane & 1) << banks.of[lane];
    bool may_conflict = __builtin_popcount(wanted) < __builtin_popcount(lanes);
    uint8_t words[BANKS] = {0};
    if (may_conflict) {
        LaneMask firsts = distinct(&keys, lanes);
        // The compiler makes one atomic of a warp's on a single word.
        if (style != STYLE_ATOMIC || __builtin_popcount(firsts) == 1) served = firsts;
#pragma GCC unroll 8
        FOR_EACH_LANE (lane) words[banks.of[lane]] += served >> lane & 1;
    }
    traffic[TRAFFIC_SHARED_REQUESTS] = 1;
    for (unsigned group = 0; group < (unsigned)WARP_SIZE >> group_bits; group++) {
        uint8_t is_active = (wanted >> group * columns & ALL_LANES >> (BANKS - columns)) != 0, busiest = is_active;
        for (unsigned at = group * columns; may_conflict && at < (group + 1) * columns; at++)
            busiest = words[at] > busiest ? words[at] : busiest;
        traffic[TRAFFIC_SHARED_WAVEFRONTS] += busiest;
        traffic[TRAFFIC_BANK_CONFLICTS] += busiest - is_active;
    }
}

static void cost_shared(uint64_t *traffic, const uint64_t *addresses, LaneMask lanes, RequestShape shape) {
    if (shape.bytes <= BANK_BYTES)
        cost_groups(traffic, addresses, lanes, shape.style, BANK_BYTES, false);
    else
        cost_groups(traffic, addresses, lanes, shape.style, shape.bytes,
                    shape.style == STYLE_LOAD &&
                        (partners_agree(addresses, lanes, 1) || partners_agree(addresses, lanes, 2)));
}

// WINDOW_COUNT stands for global memory.
static ALWAYS_INLINE uint64_t window_of(uint64_t address, uint64_t windows) {
    return min_u64((address - windows) / WINDOW_SIZE, WINDOW_COUNT);
}

// Generic addresses may take the lanes of one request to several spaces.
typedef struct SpaceLanes {
    LaneMask shared, local, global;
} SpaceLanes;

// The pattern's addresses, moved on by a distance. Absent lanes have the first one's.
static ALWAYS_INLINE void lay_out(uint64_t *restrict addresses, const CostProbe *probe,
                                  const ProbeCounts *restrict counts, uint64_t distance) {
    uint64_t first = counts->first + distance;
    unsigned shift = probe->shift;
    if (probe->mode == ADDRESS_WIDE)
        FOR_EACH_LANE (lane) addresses[lane] = first + ((const uint64_t *)counts->steps)[lane];
    else
        FOR_EACH_LANE (lane) addresses[lane] = first + ((uint64_t)(int32_t)counts->steps[lane] << shift);
}

static ALWAYS_INLINE SpaceLanes sort_lanes(const CostProbe *probe, const ProbeCounts *counts, uint64_t windows) {
    const uint64_t *steps = (const uint64_t *)counts->steps;
    uint64_t far = 0;
    if (probe->mode == ADDRESS_WIDE)
        FOR_EACH_LANE (lane) far |= (counts->first + steps[lane]) ^ counts->first;
    if (LIKELY(far < WINDOW_SIZE))
        return (SpaceLanes){counts->window == WINDOW_SHARED ? counts->lanes : 0,
                            counts->window == WINDOW_LOCAL ? counts->lanes : 0,
                            counts->window == WINDOW_COUNT ? counts->lanes : 0};
    LaneMask in[WINDOW_COUNT + 1] = {0};
    FOR_EACH_BIT (lane, counts->lanes) in[window_of(counts->first + steps[lane], windows)] |= 1u << lane;
    return (SpaceLanes){in[WINDOW_SHARED], in[WINDOW_LOCAL], in[WINDOW_COUNT]};
}

static ALWAYS_INLINE void cost_request(uint64_t *traffic, const uint64_t *addresses, SpaceLanes lanes,
                                       RequestShape shape) {
    memset(traffic, 0, TRAFFIC_COUNT * sizeof *traffic);
    if (lanes.shared) cost_shared(traffic, addresses, lanes.shared, shape);
    if (lanes.local) cost_local(traffic, addresses, lanes.local, shape);
    if (lanes.global) cost_global(traffic, addresses, lanes.global, shape);
}

// The costs were just stored one by one, so vectors would have to wait for them.
static ALWAYS_INLINE void add_requests(uint64_t *sums, const volatile uint64_t *traffic, uint64_t requests) {
#pragma GCC unroll 8
    for (Traffic each = 0; each < TRAFFIC_COUNT; each++) sums[each] += traffic[each] * requests;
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
            uint64_t *cost = costs[phase];
            if (!(known >> phase & 1)) {
                _Alignas(64) uint64_t addresses[WARP_SIZE];
                lay_out(addresses, probe, counts, distance);
                cost_request(cost, addresses, lanes, access->shape);
                known |= 1u << phase;
            }
            add_requests(counts->accesses[i].traffic, cost, counts->requests[shift]);
            uint64_t conflicts = cost[TRAFFIC_BANK_CONFLICTS];
            uint64_t waste = conflicts ?: cost[TRAFFIC_SECTORS_FETCHED] - cost[TRAFFIC_SECTORS_USED];
            WorstRequest *worst = &counts->accesses[i].worst;
            if (LIKELY(waste <= worst->waste)) continue;
            *worst = (WorstRequest){waste, conflicts ? lanes.shared : lanes.global, conflicts != 0};
            lay_out(worst->addresses, probe, counts, distance);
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
