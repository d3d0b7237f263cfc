#include "launcher/report/lcov.h"

#include "launcher/report/source.h"

#include <inttypes.h>
#include <string.h>

// The format has no escapes.
static void append_field(Text *out, const char *text, const char *forbidden) {
    for (; *text; text++) text_append(out, strchr(forbidden, *text) ? "?" : text, 1);
    text_printf(out, "\n");
}

static void write_functions(Text *out, CoverageItem *const *items, size_t count) {
    for (size_t i = 0; i < count; i++) {
        text_printf(out, "FN:%" PRIu32 ",", items[i]->line);
        append_field(out, items[i]->symbol, ",\r\n");
    }
    for (size_t i = 0; i < count; i++) {
        text_printf(out, "FNDA:%" PRIu64 ",", items[i]->threads);
        append_field(out, items[i]->symbol, ",\r\n");
    }
}

// A line's branches are numbered from 0. One that no thread came to has a dash for its counts.
static void write_branches(Text *out, CoverageItem *const *items, size_t count) {
    for (size_t first = 0, end = 0, number = 0; first < count; first = end) {
        const CoverageItem *branch = items[first];
        bool was_reached = false;
        for (; end < count && items[end]->line == branch->line && items[end]->branch == branch->branch; end++)
            was_reached |= items[end]->threads != 0;
        number = first && items[first - 1]->line == branch->line ? number + 1 : 0;
        for (size_t i = first; i < end; i++) {
            text_printf(out, "BRDA:%" PRIu32 ",%zu,%" PRIu32 ",", branch->line, number, items[i]->way);
            text_printf(out, was_reached ? "%" PRIu64 "\n" : "-\n", items[i]->threads);
        }
    }
}

static void write_file(Text *out, const Report *report, CoverageItem *const *lines, size_t count) {
    CoverageTotals totals = coverage_totals(lines, count);
    const uint64_t *found = totals.found, *hit = totals.hit;
    text_printf(out, LCOV_START "SF:");
    append_field(out, report->source_root ? source_relative_path(report, lines[0]->file) : lines[0]->file, "\r\n");
    write_functions(out, lines + found[MEASURE_LINE], found[MEASURE_FUNCTION]);
    text_printf(out, "FNF:%" PRIu64 "\nFNH:%" PRIu64 "\n", found[MEASURE_FUNCTION], hit[MEASURE_FUNCTION]);
    write_branches(out, lines + count - found[MEASURE_BRANCH], found[MEASURE_BRANCH]);
    text_printf(out, "BRF:%" PRIu64 "\nBRH:%" PRIu64 "\n", found[MEASURE_BRANCH], hit[MEASURE_BRANCH]);
    for (size_t i = 0; i < found[MEASURE_LINE]; i++)
        text_printf(out, "DA:%" PRIu32 ",%" PRIu64 "\n", lines[i]->line, lines[i]->threads);
    text_printf(out, "LF:%" PRIu64 "\nLH:%" PRIu64 "\nend_of_record\n", found[MEASURE_LINE], hit[MEASURE_LINE]);
}

void report_write_lcov(Report *report, Text *out) {
    const Measured *measured = &report->measured;
    for (size_t first = 0, count; first < measured->coverage.count; first += count)
        write_file(out, report, measured->coverage.items + first, count = coverage_in_same_file(measured, first));
}
