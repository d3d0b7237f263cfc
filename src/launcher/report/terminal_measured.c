#include "launcher/report/terminal_measured.h"

#include "launcher/report/escape.h"
#include "launcher/report/source.h"

#include <inttypes.h>
#include <string.h>

enum { LINES_SHOWN = 10, IDLE_FUNCTIONS_SHOWN = 8 };

typedef struct KernelLines {
    const char *name;
    uint64_t weight;
    ARRAY(const LineCosts *) lines;
} KernelLines;

typedef ARRAY(KernelLines) KernelList;

void append_occupancy(Text *out, const Occupancy *occupancy) {
    text_printf(out, "%.0f%% occupancy, limited by ", 100 * occupancy_fraction(occupancy));
    append_printable(out, occupancy->limit);
    text_printf(out, ": %" PRIu32 " block%s of %" PRIu32 " thread%s", occupancy->blocks, plural(occupancy->blocks),
                occupancy->threads, plural(occupancy->threads));
    if (occupancy->registers) text_printf(out, ", %" PRIu32 " registers", occupancy->registers);
    if (occupancy->shared_bytes) text_printf(out, ", %" PRIu32 " bytes shared", occupancy->shared_bytes);
}

static uint64_t idle_lanes(const LineCosts *costs) {
    uint64_t all = min_u64(costs->instructions, UINT64_MAX / WARP_SIZE) * WARP_SIZE;
    return all - min_u64(all, costs->lanes);
}

static uint64_t all_traffic(const LineCosts *costs) {
    return traffic_spent(costs->traffic, WASTE_BANKS) + traffic_spent(costs->traffic, WASTE_SECTORS);
}

static int falling(uint64_t a, uint64_t b) { return (a < b) - (a > b); }

static int by_weight_of_line(const void *left, const void *right) {
    const LineCosts *a = *(const LineCosts *const *)left, *b = *(const LineCosts *const *)right;
    int order = falling(costs_weight(a), costs_weight(b)) ?: falling(all_traffic(a), all_traffic(b));
    return order ?: falling(idle_lanes(a), idle_lanes(b)) ?: falling(b->line, a->line);
}

static int by_weight_of_kernel(const void *left, const void *right) {
    const KernelLines *a = left, *b = right;
    return falling(a->weight, b->weight) ?: strcmp(a->name, b->name);
}

// A line that only computes is shown if an eighth of its lanes are idle.
static bool is_worth_a_row(const LineCosts *costs) {
    return all_traffic(costs) || costs_weight(costs) || idle_lanes(costs) / (WARP_SIZE / 8) >= costs->instructions;
}

static bool gather_kernels(const Measured *measured, KernelList *kernels) {
    Map places = {0}; // in the list, from 1
    bool has_room = true;
    for (size_t i = 0; has_room && i < measured->costs.count; i++) {
        const LineCosts *costs = measured->costs.items[i];
        uint64_t key = hash_string(0, costs->kernel);
        size_t place = (uintptr_t)map_get(&places, key);
        if (!place)
            has_room = ARRAY_PUSH(kernels, (KernelLines){costs->kernel}) &&
                       map_put(&places, key, (void *)(place = kernels->count));
        if (!has_room || !is_worth_a_row(costs)) continue;
        kernels->items[place - 1].weight += costs_weight(costs);
        has_room = ARRAY_PUSH(&kernels->items[place - 1].lines, costs);
    }
    map_free(&places);
    return has_room;
}

static void append_cell(Text *out, int width, const LineCosts *costs, Traffic shown, Traffic requests) {
    if (costs->traffic[requests])
        text_printf(out, " %*" PRIu64, width, costs->traffic[shown]);
    else
        text_printf(out, " %*s", width, "-");
}

static void append_row(Text *out, const LineCosts *costs) {
    text_printf(out, "%6.1f", costs_active_lanes(costs));
    append_cell(out, 11, costs, TRAFFIC_SHARED_WAVEFRONTS, TRAFFIC_SHARED_REQUESTS);
    append_cell(out, 11, costs, TRAFFIC_BANK_CONFLICTS, TRAFFIC_SHARED_REQUESTS);
    append_cell(out, 13, costs, TRAFFIC_SECTORS_USED, TRAFFIC_GLOBAL_REQUESTS);
    append_cell(out, 11, costs, TRAFFIC_SECTORS_FETCHED, TRAFFIC_GLOBAL_REQUESTS);
    append_cell(out, 11, costs, TRAFFIC_LOCAL_SECTORS, TRAFFIC_LOCAL_REQUESTS);
    text_printf(out, "  ");
    append_printable(out, costs->file ? source_display_path(costs->file) : "code with no line of yours");
    if (costs->file) text_printf(out, ":%" PRIu32, costs->line);
    text_printf(out, "\n");
}

static void append_kernel(Text *out, const Measured *measured, const KernelLines *kernel) {
    append_printable(out, kernel->name);
    text_printf(out, "\n");
    ARRAY_EACH (each, &measured->occupancies) {
        if (strcmp((*each)->kernel, kernel->name) != 0) continue;
        text_printf(out, "  %" PRIu64 " launch%s at ", (*each)->launches, (*each)->launches == 1 ? "" : "es");
        append_occupancy(out, *each);
        text_printf(out, "\n");
    }
    ARRAY_SORT(&kernel->lines, by_weight_of_line);
    for (size_t i = 0; i < kernel->lines.count && i < LINES_SHOWN; i++) append_row(out, kernel->lines.items[i]);
    if (kernel->lines.count > LINES_SHOWN)
        text_printf(out, "  and %zu more, which --html and --json show\n", kernel->lines.count - LINES_SHOWN);
}

void terminal_costs(Text *out, const Report *report, uint64_t kernel_limit) {
    KernelList kernels = {0};
    out->failed |= !gather_kernels(&report->measured, &kernels);
    ARRAY_SORT(&kernels, by_weight_of_kernel);
    size_t shown = min_u64(kernels.count, kernel_limit ?: UINT64_MAX);
    if (shown) text_printf(out, COSTS_HEADING "\n");
    for (size_t i = 0; i < shown; i++) append_kernel(out, &report->measured, &kernels.items[i]);
    if (shown < kernels.count)
        text_printf(out, "and %zu more kernel%s; --print-limit 0 prints them all\n", kernels.count - shown,
                    plural(kernels.count - shown));
    if (shown) text_printf(out, "\n");
    ARRAY_EACH (kernel, &kernels) ARRAY_FREE(&kernel->lines);
    ARRAY_FREE(&kernels);
}

void terminal_coverage(Text *out, const Report *report) {
    const Measured *measured = &report->measured;
    if (!measured->has_coverage) return;
    CoverageTotals totals = coverage_totals(measured->coverage.items, measured->coverage.count);
    const uint64_t *found = totals.found, *hit = totals.hit;
    text_printf(out,
                "  coverage: %" PRIu64 " of %" PRIu64 " lines, %" PRIu64 " of %" PRIu64 " functions, %" PRIu64
                " of %" PRIu64 " branches\n",
                hit[MEASURE_LINE], found[MEASURE_LINE], hit[MEASURE_FUNCTION], found[MEASURE_FUNCTION],
                hit[MEASURE_BRANCH], found[MEASURE_BRANCH]);
    size_t idle = 0, cursor = 0;
    for (const CoverageItem *item; (item = coverage_next_idle(measured, &cursor));) {
        if (idle++ >= IDLE_FUNCTIONS_SHOWN) continue;
        text_printf(out, idle == 1 ? "  never ran: " : ", ");
        append_printable(out, item->name);
    }
    if (idle > IDLE_FUNCTIONS_SHOWN) text_printf(out, " and %zu more", idle - IDLE_FUNCTIONS_SHOWN);
    if (idle) text_printf(out, "\n");
}
