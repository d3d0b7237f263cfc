#include "launcher/report/report.h"

#include <string.h>

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

const FindingKind waste_kinds[WASTE_COUNT] = {KIND_BANK_CONFLICT, KIND_UNCOALESCED_ACCESS};

// JSON's numbers are signed.
static void add_count(uint64_t *sum, uint64_t count) { *sum += min_u64(count, INT64_MAX - *sum); }

// Gives what the key stands for, or NULL when memory runs out. A new one is a copy of `blank`.
static void *find_or_add(Report *report, uint64_t key, const void *blank, size_t size, bool *is_new) {
    void *kept = map_get(&report->measured.by_place, key);
    *is_new = !kept;
    if (kept) return kept;
    kept = arena_copy(&report->arena, blank, size);
    if (kept && map_put(&report->measured.by_place, key, kept)) return kept;
    report->out_of_memory = true;
    return NULL;
}

void measured_add_coverage(Report *report, const CoverageItem *item) {
    CoverageItem blank = *item;
    blank.threads = 0;
    uint64_t key = hash_string(item->kind, item->file);
    key = item->kind == MEASURE_FUNCTION ? hash_string(key, item->symbol)
                                         : hash_mix(hash_mix(hash_mix(key, item->line), item->branch), item->way);
    bool is_new;
    CoverageItem *kept = find_or_add(report, key, &blank, sizeof blank, &is_new);
    if (!kept) return;
    if (is_new) report->out_of_memory |= !ARRAY_PUSH(&report->measured.coverage, kept);
    kept->line = min_u64(kept->line, item->line);
    add_count(&kept->threads, item->threads);
}

void costs_add(LineCosts *sum, const LineCosts *more) {
    add_count(&sum->instructions, more->instructions);
    add_count(&sum->lanes, more->lanes);
    for (Traffic each = 0; each < TRAFFIC_COUNT; each++) add_count(&sum->traffic[each], more->traffic[each]);
    for (Waste waste = 0; waste < WASTE_COUNT; waste++)
        if (more->worst[waste].waste > sum->worst[waste].waste) sum->worst[waste] = more->worst[waste];
}

void measured_add_costs(Report *report, const LineCosts *costs) {
    uint64_t key = hash_mix(hash_string(hash_string(MEASURE_ACCESS, costs->kernel), costs->file), costs->line);
    bool is_new;
    LineCosts *kept =
        find_or_add(report, key, &(LineCosts){costs->kernel, costs->file, costs->line}, sizeof *costs, &is_new);
    if (!kept) return;
    if (is_new) report->out_of_memory |= !ARRAY_PUSH(&report->measured.costs, kept);
    costs_add(kept, costs);
}

void measured_add_occupancy(Report *report, const Occupancy *occupancy) {
    Occupancy blank = *occupancy;
    blank.launches = 0;
    uint32_t shape[] = {blank.threads, blank.shared_bytes, blank.blocks, blank.most_warps};
    uint64_t key = hash_bytes(hash_string(MEASURE_LAUNCHES, blank.kernel), shape, sizeof shape);
    bool is_new;
    Occupancy *kept = find_or_add(report, key, &blank, sizeof blank, &is_new);
    if (!kept) return;
    if (is_new) report->out_of_memory |= !ARRAY_PUSH(&report->measured.occupancies, kept);
    kept->registers = max_u64(kept->registers, blank.registers);
    add_count(&kept->launches, occupancy->launches);
}

static int by_place(const void *left, const void *right) {
    const CoverageItem *a = *(CoverageItem *const *)left, *b = *(CoverageItem *const *)right;
    int order = strcmp(a->file, b->file) ?: ORDER(a->kind, b->kind) ?: ORDER(a->line, b->line);
    return order ?: ORDER(a->branch, b->branch) ?: ORDER(a->way, b->way) ?: strcmp(a->symbol ?: "", b->symbol ?: "");
}

static int by_line(const void *left, const void *right) {
    const LineCosts *a = *(LineCosts *const *)left, *b = *(LineCosts *const *)right;
    return strcmp(a->file ?: "", b->file ?: "") ?: ORDER(a->line, b->line) ?: strcmp(a->kernel, b->kernel);
}

static int by_kernel(const void *left, const void *right) {
    const Occupancy *a = *(Occupancy *const *)left, *b = *(Occupancy *const *)right;
    return strcmp(a->kernel, b->kernel) ?: ORDER(a->threads, b->threads) ?: ORDER(a->shared_bytes, b->shared_bytes);
}

void measured_sort(Measured *measured) {
    ARRAY_SORT(&measured->coverage, by_place);
    ARRAY_SORT(&measured->costs, by_line);
    ARRAY_SORT(&measured->occupancies, by_kernel);
}

void measured_free(Measured *measured) {
    ARRAY_FREE(&measured->coverage);
    ARRAY_FREE(&measured->costs);
    ARRAY_FREE(&measured->occupancies);
    map_free(&measured->by_place);
}

uint64_t traffic_spent(const uint64_t *traffic, Waste waste) {
    return traffic[waste == WASTE_BANKS ? TRAFFIC_SHARED_WAVEFRONTS : TRAFFIC_SECTORS_FETCHED];
}

uint64_t traffic_wasted(const uint64_t *traffic, Waste waste) {
    uint64_t fetched = traffic[TRAFFIC_SECTORS_FETCHED];
    return waste == WASTE_BANKS ? traffic[TRAFFIC_BANK_CONFLICTS]
                                : fetched - min_u64(fetched, traffic[TRAFFIC_SECTORS_USED]);
}

uint64_t costs_weight(const LineCosts *costs) {
    uint64_t weight = costs->traffic[TRAFFIC_LOCAL_SECTORS];
    for (Waste waste = 0; waste < WASTE_COUNT; waste++) add_count(&weight, traffic_wasted(costs->traffic, waste));
    return weight;
}

CoverageTotals coverage_totals(CoverageItem *const *items, size_t count) {
    CoverageTotals totals = {0};
    for (size_t i = 0; i < count; i++) {
        totals.found[items[i]->kind]++;
        totals.hit[items[i]->kind] += items[i]->threads != 0;
    }
    return totals;
}

size_t coverage_in_same_file(const Measured *measured, size_t first) {
    CoverageItem *const *items = measured->coverage.items;
    size_t end = first;
    while (end < measured->coverage.count && !strcmp(items[end]->file, items[first]->file)) end++;
    return end - first;
}

const CoverageItem *coverage_next_idle(const Measured *measured, size_t *cursor) {
    const char *previous = *cursor ? measured->coverage.items[*cursor - 1]->name : "";
    while (*cursor < measured->coverage.count) {
        const CoverageItem *item = measured->coverage.items[(*cursor)++];
        if (item->kind == MEASURE_FUNCTION && !item->threads && strcmp(item->name, previous) != 0) return item;
    }
    return NULL;
}
