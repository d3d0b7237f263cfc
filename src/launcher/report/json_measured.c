#include "launcher/report/json_fields.h"

#define X(constant, name) name,
static const char *const traffic_names[TRAFFIC_COUNT] = {TRAFFICS(X)};
#undef X
static const char *const list_names[] = {
    [MEASURE_LINE] = "lines", [MEASURE_FUNCTION] = "functions", [MEASURE_BRANCH] = "branches"};
static const char *const example_names[WASTE_COUNT] = {"worst_shared_request", "worst_global_request"};

static json_t *with(json_t *object, const char *key, json_t *value) {
    if (!json_object_set_new(object, key, value)) return object;
    json_decref(object);
    return NULL;
}

static json_t *item_json(const CoverageItem *item) {
    bool is_branch = item->kind == MEASURE_BRANCH;
    return json_pack("{sI so* so* so* so* sI}", "line", (json_int_t)item->line, "name", json_of_text(item->name),
                     "symbol", json_of_text(item->symbol), "branch", is_branch ? hexadecimal(item->branch) : NULL,
                     "way", is_branch ? json_integer(item->way) : NULL, "threads", (json_int_t)item->threads);
}

static json_t *file_json(CoverageItem *const *items, size_t count) {
    json_t *file = json_pack("{so}", "file", json_of_text(items[0]->file));
    for (size_t kind = 0, i = 0; kind < COUNT_OF(list_names); kind++) {
        json_t *list = json_array();
        for (; i < count && items[i]->kind == kind; i++) list = pushed(list, item_json(items[i]));
        file = with(file, list_names[kind], list);
    }
    return file;
}

static json_t *example_json(const ExampleRequest *example) {
    json_t *offsets = json_array();
    FOR_EACH_LANE (lane)
        offsets = pushed(offsets,
                         example->lanes >> lane & 1 ? json_integer((json_int_t)example->offsets[lane]) : json_null());
    return json_pack("{sI sI so}", "waste", (json_int_t)example->waste, "bytes", (json_int_t)example->bytes, "offsets",
                     offsets);
}

static json_t *costs_json(const LineCosts *costs) {
    json_t *line =
        json_pack("{so so* so* sI sI sf}", "kernel", json_of_text(costs->kernel), "file", json_of_text(costs->file),
                  "line", unless_zero(costs->line), "warp_instructions", (json_int_t)costs->instructions,
                  "thread_instructions", (json_int_t)costs->lanes, "active_lanes", costs_active_lanes(costs));
    for (Traffic each = 0; each < TRAFFIC_COUNT; each++)
        line = with(line, traffic_names[each], json_integer((json_int_t)costs->traffic[each]));
    for (Waste waste = 0; waste < WASTE_COUNT; waste++)
        if (costs->worst[waste].waste) line = with(line, example_names[waste], example_json(&costs->worst[waste]));
    return line;
}

static json_t *occupancy_json(const Occupancy *each) {
    return json_pack("{so sI sI sI so* sI sI sI sf so}", "name", json_of_text(each->kernel), "launches",
                     (json_int_t)each->launches, "block_threads", (json_int_t)each->threads, "shared_bytes",
                     (json_int_t)each->shared_bytes, "registers", unless_zero(each->registers), "resident_blocks",
                     (json_int_t)each->blocks, "resident_warps", (json_int_t)each->warps, "max_warps",
                     (json_int_t)each->most_warps, "occupancy", occupancy_fraction(each), "limit",
                     json_of_text(each->limit));
}

json_t *json_with_measured(json_t *document, const Measured *measured) {
    if (measured->has_coverage) {
        json_t *files = json_array();
        for (size_t first = 0, count; first < measured->coverage.count; first += count)
            files = pushed(files,
                           file_json(measured->coverage.items + first, count = coverage_in_same_file(measured, first)));
        document = with(document, "coverage", files);
    }
    if (!measured->has_efficiency) return document;
    json_t *kernels = json_array(), *lines = json_array();
    ARRAY_EACH (each, &measured->occupancies) kernels = pushed(kernels, occupancy_json(*each));
    ARRAY_EACH (each, &measured->costs) lines = pushed(lines, costs_json(*each));
    return with(document, "efficiency", json_pack("{so so}", "kernels", kernels, "lines", lines));
}

static void read_file(Report *report, json_t *file) {
    const char *path = string_at(report, file, "file", NULL);
    for (MeasureKind kind = 0; path && kind < COUNT_OF(list_names); kind++) {
        size_t index;
        json_t *each;
        json_array_foreach(json_object_get(file, list_names[kind]), index, each) {
            CoverageItem item = {kind, path, count_at(each, "line"), .threads = count_at(each, "threads")};
            if (kind == MEASURE_FUNCTION) {
                item.symbol = string_at(report, each, "symbol", "?");
                item.name = string_at(report, each, "name", item.symbol);
            } else if (kind == MEASURE_BRANCH) {
                item.branch = hexadecimal_at(each, "branch");
                item.way = count_at(each, "way");
            }
            if (item.line) measured_add_coverage(report, &item);
        }
    }
}

static ExampleRequest read_example(json_t *object) {
    ExampleRequest example = {count_at(object, "waste"), .bytes = min_u64(count_at(object, "bytes"), SECTOR_BYTES)};
    FOR_EACH_LANE (lane) {
        json_t *offset = json_array_get(json_object_get(object, "offsets"), lane);
        example.offsets[lane] = json_integer_value(offset) & INT64_MAX;
        example.lanes |= (LaneMask)json_is_integer(offset) << lane;
    }
    return example.lanes ? example : (ExampleRequest){0};
}

static void read_costs(Report *report, json_t *line) {
    LineCosts costs = {string_at(report, line, "kernel", "?"), string_at(report, line, "file", NULL),
                       count_at(line, "line"), count_at(line, "warp_instructions"),
                       count_at(line, "thread_instructions")};
    for (Traffic each = 0; each < TRAFFIC_COUNT; each++) costs.traffic[each] = count_at(line, traffic_names[each]);
    for (Waste waste = 0; waste < WASTE_COUNT; waste++)
        costs.worst[waste] = read_example(json_object_get(line, example_names[waste]));
    measured_add_costs(report, &costs);
}

static void read_occupancy(Report *report, json_t *each) {
    measured_add_occupancy(report, &(Occupancy){string_at(report, each, "name", "?"),
                                                string_at(report, each, "limit", "?"), count_at(each, "launches"),
                                                count_at(each, "block_threads"), count_at(each, "shared_bytes"),
                                                count_at(each, "registers"), count_at(each, "resident_blocks"),
                                                count_at(each, "resident_warps"), count_at(each, "max_warps")});
}

void json_read_measured(Report *report, json_t *document) {
    size_t index;
    json_t *each, *coverage = json_object_get(document, "coverage");
    json_t *efficiency = json_object_get(document, "efficiency");
    report->measured.has_coverage |= json_is_array(coverage);
    report->measured.has_efficiency |= json_is_object(efficiency);
    json_array_foreach(coverage, index, each) read_file(report, each);
    json_array_foreach(json_object_get(efficiency, "lines"), index, each) read_costs(report, each);
    json_array_foreach(json_object_get(efficiency, "kernels"), index, each) read_occupancy(report, each);
}
