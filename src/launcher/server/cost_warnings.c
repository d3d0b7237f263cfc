#include "launcher/server/cost_warnings.h"

#include <inttypes.h>
#include <string.h>

// An access is wasteful if at least half of what it takes is wasted. A line draws a warning if its wasteful accesses
// waste a tenth of all that its kernel takes. One sector more is only where a request happens to start.
enum { SHARE_OF_KERNEL = 10, LEAST_SECTORS_WASTED = 2 };

typedef struct WastefulLine {
    Waste waste;
    LineCosts costs; // of its wasteful accesses
    // These are of the one that wastes most.
    uint64_t most;
    AccessStyle style;
    ReportLocation location;
} WastefulLine;

static uint64_t requests_of(const LineCosts *costs, Waste waste) {
    return costs->traffic[waste == WASTE_BANKS ? TRAFFIC_SHARED_REQUESTS : TRAFFIC_GLOBAL_REQUESTS];
}

static bool is_python(const char *file) { return file && !strcmp(strrchr(file, '.') ?: "", ".py"); }

// Triton lays out its shared memory itself, and the user cannot mend a library's kernel.
static bool is_wasteful(const LineCosts *costs, Waste waste, ReportLocation location) {
    uint64_t wasted = traffic_wasted(costs->traffic, waste);
    if (!location.frame_count || (!costs->file && !location.frames->is_users)) return false;
    if (waste == WASTE_BANKS ? is_python(costs->file) : wasted < LEAST_SECTORS_WASTED * requests_of(costs, waste))
        return false;
    return wasted && 2 * wasted >= traffic_spent(costs->traffic, waste);
}

// Gives zeroed memory for a new key, or NULL when there is none.
static void *find_or_add(Report *report, Map *map, uint64_t key, size_t size) {
    void *kept = map_get(map, key);
    if (!kept && (kept = report_alloc(report, 1, size))) report->out_of_memory |= !map_put(map, key, kept);
    return kept;
}

void cost_warnings_note(CostWarnings *warnings, const LineCosts *costs, AccessStyle style, ReportLocation location) {
    Report *report = warnings->report;
    for (Waste waste = 0; waste < WASTE_COUNT; waste++) {
        uint64_t key = hash_string(waste, costs->kernel), wasted = traffic_wasted(costs->traffic, waste);
        uint64_t *spent = find_or_add(report, &warnings->spent_by_kernel, key, sizeof *spent);
        if (spent) *spent += traffic_spent(costs->traffic, waste);
        if (!is_wasteful(costs, waste, location)) continue;
        key = hash_mix(hash_string(key, costs->file), costs->line);
        WastefulLine *line = find_or_add(report, &warnings->by_line, key, sizeof *line);
        if (!line) continue;
        if (!line->most) report->out_of_memory |= !ARRAY_PUSH(&warnings->lines, line);
        LineCosts sum = line->most ? line->costs : (LineCosts){costs->kernel, costs->file, costs->line};
        costs_add(&sum, costs);
        if (wasted > line->most) *line = (WastefulLine){waste, .most = wasted, style, location};
        line->costs = sum;
    }
}

// How far apart most neighbouring lanes are, or 0 if there is no such distance.
static uint64_t usual_stride(const ExampleRequest *request) {
    uint64_t strides[WARP_SIZE], previous = 0;
    size_t count = 0;
    FOR_EACH_BIT (lane, request->lanes) {
        strides[count++] = max_u64(request->offsets[lane], previous) - min_u64(request->offsets[lane], previous);
        previous = request->offsets[lane];
    }
    for (size_t i = 1; i < count; i++) {
        size_t alike = 0;
        for (size_t other = 1; other < count; other++) alike += strides[other] == strides[i];
        if (2 * alike >= count) return strides[i];
    }
    return 0;
}

static const char *cure_for_banks(const WastefulLine *line, uint64_t stride) {
    const ExampleRequest *worst = &line->costs.worst[WASTE_BANKS];
    if (line->style == STYLE_ATOMIC && !stride)
        return "atomics on one word or one bank take turns; combine the warp's values first with __shfl_xor_sync or "
               "__reduce_add_sync, or give each warp a copy of the array";
    if (line->style == STYLE_ROWS)
        return "pad each row of the tile by 16 bytes, or swizzle it: XOR the index of each 16 bytes with the row's";
    if (!stride) return "lay the array out so that neighbouring lanes use neighbouring words, or pad or swizzle it";
    return worst->bytes < BANK_BYTES
               ? "pad each row of the array by 4 bytes, or let neighbouring lanes use neighbouring elements"
               : "pad each row of the array by one element, as in tile[32][33], or let neighbouring lanes use "
                 "neighbouring elements";
}

static const char *cure_for_sectors(const WastefulLine *line, uint64_t stride) {
    if (is_python(line->costs.file) && stride && stride <= SECTOR_BYTES)
        return "if the offsets are contiguous, Triton could not use vectors: pad the sizes in the offsets and the mask "
               "to "
               "multiples of 16, or vouch for them with tl.multiple_of";
    if (is_python(line->costs.file))
        return "make the offsets contiguous along one axis of the block, with a contiguous or transposed tensor if "
               "need be";
    if (!stride) return "sort or group the indices, so that neighbouring lanes use neighbouring elements";
    return stride <= SECTOR_BYTES
               ? "keep each member in an array of its own, or have each thread move its neighbouring elements as one "
                 "vector, such as a float4"
               : "let threadIdx.x pick neighbouring elements: swap the indices, transpose the array, or pass the tile "
                 "through shared memory";
}

static void warn(Report *report, const WastefulLine *line) {
    static const char *const verbs[STYLE_COUNT] = {[STYLE_LOAD] = "a read of",
                                                   [STYLE_ROWS] = "a read of",
                                                   [STYLE_STORE] = "a write to",
                                                   [STYLE_INCREMENT] = "an atomic on",
                                                   [STYLE_ATOMIC] = "an atomic on"};
    const ExampleRequest *worst = &line->costs.worst[line->waste];
    uint64_t spent = traffic_spent(line->costs.traffic, line->waste), stride = usual_stride(worst);
    uint64_t needed = spent - traffic_wasted(line->costs.traffic, line->waste);
    uint64_t requests = requests_of(&line->costs, line->waste);
    double ratio = (double)spent / (double)max_u64(needed, 1);
    bool is_banks = line->waste == WASTE_BANKS;
    Text message = {0}, details = {0};
    text_printf(&message,
                is_banks ? "%s shared memory has %.3g-way bank conflicts"
                         : "%s global memory moves %.3g times the sectors that it uses",
                verbs[line->style % STYLE_COUNT], (double)(uint64_t)(ratio * 10 + 0.5) / 10);
    text_printf(&details, "in %s, %" PRIu64 " request%s took %" PRIu64 " %s, where %" PRIu64 " would do\n",
                line->costs.kernel, requests, plural(requests), spent, is_banks ? "wavefronts" : "sectors", needed);
    if (stride)
        text_printf(&details, "neighbouring lanes are %" PRIu64 " bytes apart, and each moves %" PRIu32 "\n", stride,
                    worst->bytes);
    report->out_of_memory |= message.failed || details.failed;
    report_add(report, &(ReportFinding){
                           waste_kinds[line->waste], SEVERITY_WARNING, requests,
                           report_string(report, text_string(&message)), report_string(report, text_string(&details)),
                           (is_banks ? cure_for_banks : cure_for_sectors)(line, stride), .locations = {line->location},
                           .location_count = 1, .extent = {.kernel = line->costs.kernel}});
    text_free(&message);
    text_free(&details);
}

static uint64_t wasted_by(const WastefulLine *line) { return traffic_wasted(line->costs.traffic, line->waste); }

static int worst_first(const void *left, const void *right) {
    const WastefulLine *a = *(WastefulLine *const *)left, *b = *(WastefulLine *const *)right;
    int order = (wasted_by(a) < wasted_by(b)) - (wasted_by(a) > wasted_by(b));
    return order ?: strcmp(a->costs.kernel, b->costs.kernel) ?: (int)(a->costs.line - b->costs.line);
}

void cost_warnings_give(CostWarnings *warnings) {
    ARRAY_SORT(&warnings->lines, worst_first);
    ARRAY_EACH (line, &warnings->lines) {
        const uint64_t *spent = map_get(&warnings->spent_by_kernel, hash_string((*line)->waste, (*line)->costs.kernel));
        if (spent && wasted_by(*line) >= *spent / SHARE_OF_KERNEL) warn(warnings->report, *line);
    }
    ARRAY_FREE(&warnings->lines);
    map_free(&warnings->by_line);
    map_free(&warnings->spent_by_kernel);
}
