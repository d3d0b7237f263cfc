// What --coverage and --efficiency have measured, by source line. Adding to it sums the counts of one place.
#pragma once

#include "base/array.h"
#include "base/map.h"
#include "finding/measures.h"

struct Report;

// A line, a function, or one way of a branch.
typedef struct CoverageItem {
    MeasureKind kind;
    const char *file;
    uint32_t line;
    uint32_t way;              // these two are a branch's
    uint64_t branch;           // tells it from the others, in every run of one build
    const char *symbol, *name; // a function's, as the linker has it and as people do
    uint64_t threads;
} CoverageItem;

// The two ways to waste memory's time.
typedef enum Waste { WASTE_BANKS, WASTE_SECTORS, WASTE_COUNT } Waste;
extern const FindingKind waste_kinds[WASTE_COUNT];

typedef struct ExampleRequest {
    uint64_t waste; // 0 if there is none
    LaneMask lanes;
    uint32_t bytes;              // of each lane
    uint64_t offsets[WARP_SIZE]; // from a multiple of 128 bytes
} ExampleRequest;

// One line of one kernel. Code with no lines has one for each kernel, with no file.
typedef struct LineCosts {
    const char *kernel, *file;
    uint32_t line;
    uint64_t instructions, lanes; // that warps ran, and the lanes that were active in them
    uint64_t traffic[TRAFFIC_COUNT];
    ExampleRequest worst[WASTE_COUNT];
} LineCosts;

// A kernel's launches of one shape.
typedef struct Occupancy {
    const char *kernel;
    const char *limit; // what there is too little of for another block
    uint64_t launches;
    uint32_t threads, shared_bytes, registers;
    uint32_t blocks, warps, most_warps; // on one multiprocessor
} Occupancy;

typedef struct Measured {
    bool has_coverage, has_efficiency;
    ARRAY(CoverageItem *) coverage;
    ARRAY(LineCosts *) costs;
    ARRAY(Occupancy *) occupancies;
    Map by_place;
} Measured;

// Their strings must last as long as the report.
void measured_add_coverage(struct Report *report, const CoverageItem *item);
void measured_add_costs(struct Report *report, const LineCosts *costs);
void measured_add_occupancy(struct Report *report, const Occupancy *occupancy);

// Coverage by file, kind and line; costs by file, line and kernel; occupancies by kernel. Writers expect this order.
void measured_sort(Measured *measured);
void measured_free(Measured *measured);

void costs_add(LineCosts *sum, const LineCosts *more);

// The wavefronts or sectors that some traffic took, and those of them that it need not have.
uint64_t traffic_spent(const uint64_t *traffic, Waste waste);
uint64_t traffic_wasted(const uint64_t *traffic, Waste waste);

// What lines are ranked by. All of local memory's traffic counts, as registers would have none.
uint64_t costs_weight(const LineCosts *costs);

static inline double costs_active_lanes(const LineCosts *costs) {
    return costs->instructions ? (double)costs->lanes / (double)costs->instructions : 0;
}

static inline double occupancy_fraction(const Occupancy *occupancy) {
    return occupancy->most_warps ? (double)occupancy->warps / occupancy->most_warps : 0;
}

// How many items there are of each kind, and how many of them ran.
typedef struct CoverageTotals {
    uint64_t found[MEASURE_BRANCH + 1], hit[MEASURE_BRANCH + 1];
} CoverageTotals;

CoverageTotals coverage_totals(CoverageItem *const *items, size_t count);
// Visits the functions that never ran, but for instances of a template whose name is that of the one before. Start with
// *cursor at zero; NULL is the end.
const CoverageItem *coverage_next_idle(const Measured *measured, size_t *cursor);
size_t coverage_in_same_file(const Measured *measured, size_t first); // how many items, from that one on
