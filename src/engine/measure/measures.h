// What is measured in a decoded function, and where a cluster counts it.
//
// A cluster counts for itself, with no atomics. Its counts reach the launcher only if its run stands: not from a trial,
// a replay, or an epoch that was undone. Without --coverage and --efficiency, a Code has no `measures` and none of this
// runs.
#pragma once

#include "engine/measure/flow.h"
#include "engine/state/state.h"
#include "engine/traits.h"
#include "finding/measures.h"

typedef struct ProbedAccess {
    int64_t offset; // from the probe's address
    RequestShape shape;
} ProbedAccess;

// A probe is an op of its own, an IR_NOP with no operands, whose `detail` points here and whose `target` is `place`. It
// counts the lanes that pass. Most also look at the addresses of an op that follows, and of the rest of its batch.
typedef struct CostProbe {
    uint32_t place;   // of its ProbeCounts within a CodeCounts; without accesses it has only their `passes`
    uint32_t counter; // the first of the launcher's: a LaneCounts, and an AccessCounts for each access
    uint32_t access_count;
    ProbedAccess *accesses;
    uint8_t distance, operand; // to that op, and of its address
    uint8_t length_operand;    // of a cp.async, whose lanes may read nothing; else 0
    AddressMode mode;
    uint8_t shift;   // of an index
    uint64_t offset; // that it adds to an ADDRESS_WIDE
    LaneMask lanes;  // that give an address
} CostProbe;

typedef struct CodeMeasures {
    const FlowGraph *flow; // NULL without coverage
    CostProbe *probes;
    uint32_t probe_count, counts_bytes; // the size of a CodeCounts with its probes'
    uint64_t *probe_counters;           // the launcher's, or NULL
} CodeMeasures;

// Most requests have the lanes of the one before, as far apart. Their cost then depends only on where in a sector they
// start, so they are counted by that, and costed when another pattern comes.
typedef struct ProbeCounts {
    LaneCounts passes;
    LaneMask lanes;                             // of the pattern; 0 for none
    uint32_t shifts;                            // bit n is set if `requests[n]` counts
    uint64_t window, first;                     // of its first lane
    _Alignas(64) uint32_t steps[2 * WARP_SIZE]; // its address's row, less the first lane's; 0 in absent lanes
    uint64_t requests[SECTOR_BYTES];            // by how far past `first` they start, within a sector
    AccessCounts accesses[];
} ProbeCounts;

// One cluster's counts for one function. Those of its probes follow.
typedef struct CodeCounts {
    _Alignas(64) const Code *code;
    struct CodeCounts *next;
    // These are for coverage. A warp most often takes the ways that the one in its place in the last block took, so
    // each place has its `latest` ways, and a number of `repeats` that are yet to be counted.
    uint64_t *threads, *repeats;
    LaneMask *latest;
    LaneMask *in_calls; // for each place, the ways of the running warp in calls that have ended
    bool is_published;
} CodeCounts;

// A measured function's registers start with this.
typedef struct FrameMeasures {
    CodeCounts *counts;
    LaneMask ways[];
} FrameMeasures;

// With coverage, the `immediate` of a conditional instruction has the places, in the registers, of the ways that lanes
// take if its input is true and if it is false. Otherwise it is 0.
typedef union WayPlaces {
    uint64_t bits;
    struct {
        uint32_t if_true, if_false;
    };
} WayPlaces;

static inline WayPlaces way_places_of(const IrInstruction *branch) { return (WayPlaces){branch->immediate}; }
static inline const CostProbe *probe_of(const Op *op) { return (const CostProbe *)(uintptr_t)op->detail; }

static inline bool is_lane_probe(const OpInfo *info) {
    return info->ir->opcode == IR_NOP && !((const CostProbe *)(uintptr_t)info->detail)->access_count;
}

static ALWAYS_INLINE ProbeCounts *probe_pass(const Op *op, const uint8_t *registers, LaneMask mask) {
    LaneCounts *passes = (LaneCounts *)((uint8_t *)((const FrameMeasures *)registers)->counts + op->target);
    passes->runs++;
    passes->lanes += __builtin_popcount(mask);
    return (ProbeCounts *)passes;
}

// For frames of measured functions: one that is new, and lanes that are about to leave one.
MUST_CHECK bool measures_attach(Cluster *cluster, Frame *frame);
void measures_leave(Warp *warp, Frame *frame, LaneMask lanes);

// Adds all that a launch has counted to the launcher's counters, once. Its threads that have not ended stop there.
void measures_publish(Launch *launch);
void measures_free(Cluster *cluster);
