// Warp collectives, and what their vector handlers share with the general one.
#pragma once

#include "engine/lower/operands.h"
#include "engine/state/state.h"

#include <string.h>

// Every collective has the same operands, so that one exchange can read and write each lane's own rows.
enum { RESULT, FLAG, MEMBERS, VALUE, SOURCE, CLAMP, COLLECTIVE_OPERANDS };

// An op's `detail`.
typedef struct Collective {
    PtxOperation operation; // PTX_OP_BAR for __syncwarp, PTX_OP_MMA for lanes that only gather
    PtxModifier variant;
    PtxType type;
    bool has_mask; // without one, the lanes that happen to be running are the members
} Collective;

static ALWAYS_INLINE Collective collective_of(const Op *op) {
    Collective collective;
    memcpy(&collective, &op->detail, sizeof collective);
    return collective;
}

static ALWAYS_INLINE void collective_tell_races(Collective collective, RaceBlock *races, unsigned warp,
                                                LaneMask lanes) {
    if (collective.operation == PTX_OP_BAR)
        race_warp_sync(races, warp, lanes);
    else if (collective.operation == PTX_OP_SHFL || collective.operation == PTX_OP_VOTE ||
             collective.operation == PTX_OP_MATCH || collective.operation == PTX_OP_REDUX)
        race_warp_gather(races, warp, lanes);
}

typedef struct ShuffleSource {
    int lane;
    bool is_inside; // of its segment; a lane that asks for one outside gets its own value
} ShuffleSource;

static ALWAYS_INLINE ShuffleSource shuffle_source(PtxModifier variant, int own, uint32_t source, uint32_t clamp) {
    int distance = (int)(source % WARP_SIZE), segment = (int)((clamp >> 8) % WARP_SIZE);
    int limit = (own & segment) | ((int)(clamp % WARP_SIZE) & ~segment);
    int from = variant == PTX_MOD_UP     ? own - distance
               : variant == PTX_MOD_DOWN ? own + distance
               : variant == PTX_MOD_BFLY ? own ^ distance
                                         : (own & segment) | (distance & ~segment);
    bool is_inside = variant == PTX_MOD_UP ? from >= limit : from <= limit;
    return (ShuffleSource){is_inside ? from : own, is_inside};
}

Handler run_collective;
// Some of the lanes are not in the mask that they all give. They then take part all the same.
void collective_report_outsiders(const Op *op, Warp *warp, LaneMask lanes, LaneMask key);

Lowering lower_collective;
void lower_gathering(Builder *builder);
void collectives_settle(Warp *warp);
// When nothing else can run: reports lanes that wait for others in vain, and lets them go. Gives whether there were
// any.
bool collectives_force(Cluster *cluster);
