#include "launcher/server/measures.h"

#include "finding/wire.h"
#include "launcher/report/source.h"
#include "launcher/server/cost_warnings.h"
#include "model/profile.h"

#include <string.h>

enum { RECORD_BITS = 24 };

void measures_answer(MeasuredFunctions *functions, Report *report, FieldReader *fields, Text *reply) {
    size_t size = fields->end - fields->next;
    MeasuredFunction made = {fields->next, size, hash_bytes(0, fields->next, size),
                             CHANNEL_COUNTERS + functions->counters_used};
    uint64_t first = (uintptr_t)map_get(&functions->first_counters, made.hash);
    if (!first) {
        take_string(fields);
        uint64_t count = take_number(fields);
        if (count > MEASURE_COUNTERS - functions->counters_used) {
            report_note(report, &report->unchecked,
                        "the coverage and the costs of some kernels, as there are too many");
            return;
        }
        made.description = arena_copy(&report->arena, made.description, size);
        report->out_of_memory |= !made.description || !ARRAY_PUSH(&functions->list, made) ||
                                 !map_put(&functions->first_counters, made.hash, (void *)(first = made.first_counter));
        if (report->out_of_memory) return;
        functions->counters_used += count;
    }
    put_number(reply, first);
}

typedef struct MeasureCollector {
    Report *report;
    Symbols *symbols;
    Map files; // a ReportFrame with the path and whose it is, by the hash of the path as sent
    CostWarnings warnings;
    const char *unplaced; // the first kernel that ran with no lines
    size_t unplaced_count;
} MeasureCollector;

typedef struct MeasureRecord {
    MeasureKind kind;
    uint64_t identity, detail;
    const char *function; // that it is part of; for costs, the kernel
    const uint64_t *counters;
    ReportFrame frames[LOCATION_FRAMES]; // with their functions' symbols
    size_t frame_count;
} MeasureRecord;

static ReportFrame frame_of(MeasureCollector *self, SourcePoint point) {
    ReportFrame frame = {.is_users = true};
    if (point.file && point.line) {
        uint64_t key = hash_string(0, point.file);
        ReportFrame *known = map_get(&self->files, key);
        if (!known && (known = report_alloc(self->report, 1, sizeof *known))) {
            *known = (ReportFrame){source_plain_path(self->report, point.file),
                                   .is_users = symbols_is_users_file(point.file)};
            self->report->out_of_memory |= !map_put(&self->files, key, known);
        }
        if (known) frame = *known;
    }
    return (ReportFrame){
        frame.file, point.function, point.line, point.column, .is_users = frame.is_users, .ptx_line = point.ptx_line};
}

static const char *display_name(MeasureCollector *self, const char *symbol) {
    return symbol ? report_string(self->report, symbols_display_name(self->symbols, symbol)) : NULL;
}

static void collect_coverage(MeasureCollector *self, const MeasureRecord *record) {
    const ReportFrame *frame = record->frames;
    if (record->kind == MEASURE_FUNCTION && !frame->file && *record->counters && !self->unplaced_count++)
        self->unplaced = record->function;
    if (!frame->file || !frame->is_users) return;
    CoverageItem item = {record->kind, frame->file, frame->line};
    if (record->kind == MEASURE_FUNCTION) {
        item.symbol = frame->function ?: "?";
        item.name = display_name(self, item.symbol);
    }
    if (record->kind == MEASURE_BRANCH) item.branch = record->identity;
    for (; item.way < (record->kind == MEASURE_BRANCH ? record->detail : 1); item.way++) {
        item.threads = record->counters[item.way];
        measured_add_coverage(self->report, &item);
    }
}

// Inlined code of the toolkit counts for the user's line.
static LineCosts line_of(const MeasureRecord *record) {
    for (const ReportFrame *frame = record->frames; frame < record->frames + record->frame_count; frame++)
        if (frame->file && frame->is_users) return (LineCosts){record->function, frame->file, frame->line};
    return (LineCosts){record->function};
}

static void collect_lanes(MeasureCollector *self, const MeasureRecord *record) {
    const LaneCounts *counts = (const LaneCounts *)record->counters;
    LineCosts costs = line_of(record);
    costs.instructions = counts->runs * record->detail;
    costs.lanes = counts->lanes * record->detail;
    if (counts->runs) measured_add_costs(self->report, &costs);
}

static ExampleRequest example_of(const WorstRequest *worst, RequestShape shape) {
    ExampleRequest example = {worst->waste, worst->lanes, min_u64(shape.bytes, SECTOR_BYTES)};
    uint64_t lowest = UINT64_MAX;
    FOR_EACH_BIT (lane, example.lanes) lowest = min_u64(lowest, worst->addresses[lane]);
    lowest -= lowest % ((uint64_t)BANKS * BANK_BYTES);
    FOR_EACH_BIT (lane, example.lanes) example.offsets[lane] = (worst->addresses[lane] - lowest) & INT64_MAX;
    return example;
}

static void collect_access(MeasureCollector *self, const MeasureRecord *record) {
    AccessCounts counts;
    memcpy(&counts, record->counters, sizeof counts);
    if (!(counts.traffic[TRAFFIC_SHARED_REQUESTS] | counts.traffic[TRAFFIC_GLOBAL_REQUESTS] |
          counts.traffic[TRAFFIC_LOCAL_REQUESTS]))
        return;
    RequestShape shape = {record->detail};
    LineCosts costs = line_of(record);
    memcpy(costs.traffic, counts.traffic, sizeof costs.traffic);
    costs.worst[counts.worst.is_shared ? WASTE_BANKS : WASTE_SECTORS] = example_of(&counts.worst, shape);
    measured_add_costs(self->report, &costs);
    size_t count = counts.worst.waste ? record->frame_count : 0;
    ReportFrame *frames = count ? report_alloc(self->report, count, sizeof *frames) : NULL;
    for (size_t i = 0; frames && i < count; i++) {
        frames[i] = record->frames[i];
        frames[i].function = display_name(self, frames[i].function);
    }
    cost_warnings_note(&self->warnings, &costs, shape.style,
                       (ReportLocation){ROLE_ACCESS, "", frames, frames ? count : 0});
}

static void collect_launches(MeasureCollector *self, const MeasureRecord *record) {
    const Profile *profile = profile_find(self->report->device);
    BlockNeeds needs = {record->detail};
    if (!profile || !needs.threads || !*record->counters) return;
    unsigned warps = round_up(needs.threads, WARP_SIZE) / WARP_SIZE;
    unsigned most_warps = profile->threads_per_multiprocessor / WARP_SIZE;
    unsigned blocks = min_u64(profile_resident_blocks(profile, needs.threads, needs.shared_bytes),
                              profile_blocks_by_registers(profile, needs.threads, needs.registers));
    const char *limit = blocks == most_warps / warps                   ? "warps"
                        : blocks == profile->blocks_per_multiprocessor ? "blocks"
                        : blocks == profile_resident_blocks(profile, needs.threads, needs.shared_bytes)
                            ? "shared memory"
                            : "registers";
    measured_add_occupancy(self->report,
                           &(Occupancy){record->function, limit, *record->counters, needs.threads, needs.shared_bytes,
                                        needs.registers, blocks, blocks * warps, most_warps});
}

static const struct {
    void (*collect)(MeasureCollector *self, const MeasureRecord *record);
    size_t bytes; // of its counters; 0 for as many as `detail` says
} collectors[MEASURE_KIND_COUNT] = {
    [MEASURE_LINE] = {collect_coverage, sizeof(uint64_t)},
    [MEASURE_FUNCTION] = {collect_coverage, sizeof(uint64_t)},
    [MEASURE_BRANCH] = {collect_coverage},
    [MEASURE_LANES] = {collect_lanes, sizeof(LaneCounts)},
    [MEASURE_ACCESS] = {collect_access, sizeof(AccessCounts)},
    [MEASURE_LAUNCHES] = {collect_launches, sizeof(uint64_t)},
};

static void collect_function(MeasureCollector *self, const MeasuredFunction *function, const uint64_t *counters) {
    FieldReader reader = {function->description, function->description + function->size};
    const char *name = display_name(self, take_string(&reader) ?: "?");
    uint64_t count = take_number(&reader);
    for (uint64_t identity = function->hash << RECORD_BITS; reader.next < reader.end && !reader.failed; identity++) {
        MeasureRecord record = {take_number(&reader) % MEASURE_KIND_COUNT, identity, .function = name};
        uint64_t first = take_number(&reader);
        record.detail = take_number(&reader);
        record.frame_count = min_u64(take_number(&reader), LOCATION_FRAMES);
        for (size_t i = 0; i < record.frame_count; i++) record.frames[i] = frame_of(self, source_point_take(&reader));
        uint64_t needed = collectors[record.kind].bytes / sizeof(uint64_t) ?: record.detail;
        reader.failed |= first > count || needed > count - first;
        if (reader.failed) break;
        record.counters = counters + function->first_counter + first;
        collectors[record.kind].collect(self, &record);
    }
    if (reader.failed) report_note(self->report, &self->report->failures, "a checked process sent a garbled request");
}

void measures_collect(MeasuredFunctions *functions, Report *report, Symbols *symbols, const uint64_t *counters) {
    MeasureCollector self = {report, symbols, .warnings = {report}};
    ARRAY_EACH (function, &functions->list) collect_function(&self, function, counters);
    cost_warnings_give(&self.warnings);
    if (self.unplaced_count == 1)
        report_note(report, &report->unchecked, "the coverage of %s, which has no lines; build it with -lineinfo",
                    self.unplaced);
    else if (self.unplaced_count)
        report_note(report, &report->unchecked,
                    "the coverage of %s and %zu more, which have no lines; build them with -lineinfo", self.unplaced,
                    self.unplaced_count - 1);
    map_free(&self.files);
    measured_functions_free(functions);
}

void measured_functions_free(MeasuredFunctions *functions) {
    ARRAY_FREE(&functions->list);
    map_free(&functions->first_counters);
}
