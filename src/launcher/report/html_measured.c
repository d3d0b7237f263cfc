#include "launcher/report/html_measured.h"

#include "launcher/report/escape.h"
#include "launcher/report/source.h"
#include "launcher/report/terminal_measured.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { CONTEXT_LINES = 2, LINES_RANKED = 10 };

const char html_measured_style[] =
    "<style>\n"
    ".wide{overflow-x:auto}table{border-collapse:collapse;margin:.4rem 0}h3{font-size:1rem;margin:1rem 0 0}\n"
    "th{font-weight:400;font-size:12px;color:var(--dim);vertical-align:bottom;line-height:1.2;overflow-wrap:normal}\n"
    "th,td{padding:0 .5rem;text-align:right}td{white-space:nowrap;font-variant-numeric:tabular-nums}\n"
    "th.text,td.text{text-align:left}td.text{white-space:normal}meter{width:4rem;margin-left:.4rem}\n"
    ".source{width:100%;background:var(--panel)}.source td{font:13px/1.5 ui-monospace,monospace;width:1%;"
    "vertical-align:top}\n"
    ".source td.text{white-space:pre-wrap;width:auto;tab-size:4;border-left:1px solid var(--rule)}\n"
    ".ran{background:#2da44e30}.partly{background:#d4a72c50}.missed{background:#e5534b40}\n"
    ".heat{background:rgb(255 110 0/calc(var(--heat)*.65))}\n"
    ".request text.sound{fill:var(--ink)}.request text.guilty{fill:var(--paper)}.request .idle{opacity:.35}\n"
    ".request line{stroke:var(--dim);stroke-width:.7}.request line.guilty{stroke:var(--error)}\n"
    "rect.wasted{fill:var(--mark);stroke:var(--error);stroke-width:.5}rect.used{fill:var(--dim)}\n"
    "</style>\n";

// All that is known of one line.
typedef struct SourceRow {
    const char *file;
    uint32_t line;
    const CoverageItem *coverage;
    uint32_t ways, ways_taken;
    LineCosts costs;
} SourceRow;

typedef ARRAY(SourceRow) SourceRows;

typedef struct MeasuredPage {
    Text *out;
    Report *report;
    SourceRows rows;
    uint64_t heaviest;
} MeasuredPage;

static int by_line(const void *left, const void *right) {
    const SourceRow *a = left, *b = right;
    return strcmp(a->file, b->file) ?: (a->line > b->line) - (a->line < b->line);
}

// When memory runs out, the page fails and this gives NULL.
static SourceRow *row_for(MeasuredPage *page, Map *places, const char *file, uint32_t line) {
    uint64_t key = hash_string(line, file);
    size_t place = (uintptr_t)map_get(places, key);
    if (!place)
        page->out->failed |= !ARRAY_PUSH(&page->rows, (SourceRow){file, line}) ||
                             !map_put(places, key, (void *)(place = page->rows.count));
    return page->out->failed || !page->rows.items ? NULL : &page->rows.items[place - 1];
}

static void gather_rows(MeasuredPage *page) {
    Map places = {0}; // among the rows, from 1
    ARRAY_EACH (item, &page->report->measured.coverage) {
        SourceRow *row = row_for(page, &places, (*item)->file, (*item)->line);
        if (row && (*item)->kind == MEASURE_LINE) row->coverage = *item;
        if (!row || (*item)->kind != MEASURE_BRANCH) continue;
        row->ways++;
        row->ways_taken += (*item)->threads != 0;
    }
    ARRAY_EACH (costs, &page->report->measured.costs) {
        SourceRow *row = (*costs)->file ? row_for(page, &places, (*costs)->file, (*costs)->line) : NULL;
        if (row) costs_add(&row->costs, *costs);
        page->heaviest = max_u64(page->heaviest, costs_weight(row ? &row->costs : *costs));
    }
    map_free(&places);
    ARRAY_SORT(&page->rows, by_line);
}

static uint64_t anchor_of(const char *file, uint32_t line) { return hash_string(line, file); }

static void write_link(const MeasuredPage *page, const char *file, uint32_t line) {
    text_printf(page->out, "<a href=#l%" PRIx64 "><code>", anchor_of(file, line));
    append_html(page->out, source_relative_path(page->report, file));
    if (line) text_printf(page->out, ":%" PRIu32, line);
    text_printf(page->out, "</code></a>");
}

// The root keeps lesser costs visible beside the greatest.
static void open_cell(Text *out, const char *class, double part, double whole) {
    if (part > 0 && whole > 0)
        text_printf(out, "<td class='%sheat' style='--heat:%.2f'>", class, sqrt(fmin(part / whole, 1)));
    else
        text_printf(out, *class ? "<td class='%s'>" : "<td>", class);
}

#define COST_COLUMNS "<th>active<br>lanes<th>conflicts /<br>wavefronts<th>sectors used /<br>fetched<th>local<br>sectors"

static void write_costs(const MeasuredPage *page, const LineCosts *costs) {
    Text *out = page->out;
    const uint64_t *traffic = costs->traffic;
    double lanes = costs_active_lanes(costs), heaviest = (double)page->heaviest;
    open_cell(out, "", costs->instructions ? pow(WARP_SIZE - lanes, 2) : 0, 4 * WARP_SIZE * WARP_SIZE);
    if (costs->instructions) text_printf(out, "%.1f", lanes);
    open_cell(out, "", (double)traffic_wasted(traffic, WASTE_BANKS), heaviest);
    if (traffic[TRAFFIC_SHARED_REQUESTS])
        text_printf(out, "%" PRIu64 " / %" PRIu64, traffic[TRAFFIC_BANK_CONFLICTS], traffic[TRAFFIC_SHARED_WAVEFRONTS]);
    open_cell(out, "", (double)traffic_wasted(traffic, WASTE_SECTORS), heaviest);
    if (traffic[TRAFFIC_GLOBAL_REQUESTS])
        text_printf(out, "%" PRIu64 " / %" PRIu64, traffic[TRAFFIC_SECTORS_USED], traffic[TRAFFIC_SECTORS_FETCHED]);
    open_cell(out, "", (double)traffic[TRAFFIC_LOCAL_SECTORS], heaviest);
    if (traffic[TRAFFIC_LOCAL_REQUESTS]) text_printf(out, "%" PRIu64, traffic[TRAFFIC_LOCAL_SECTORS]);
}

static void write_occupancies(const MeasuredPage *page) {
    Text *out = page->out;
    text_printf(out, "<div class=wide><table><tr><th class=text>kernel<th>launches<th><th class=text>on one "
                     "multiprocessor\n");
    ARRAY_EACH (each, &page->report->measured.occupancies) {
        Text words = {0};
        append_occupancy(&words, *each);
        append_element(out, "<tr><td class=text><code>", (*each)->kernel, "</code>");
        text_printf(out, "<td>%" PRIu64 "<td><meter value=%.3f></meter>", (*each)->launches, occupancy_fraction(*each));
        append_element(out, "<td class=text>", text_string(&words), "\n");
        text_free(&words);
    }
    text_printf(out, "</table></div>\n");
}

static int by_weight(const void *left, const void *right) {
    uint64_t a = costs_weight(*(const LineCosts *const *)left), b = costs_weight(*(const LineCosts *const *)right);
    return (a < b) - (a > b);
}

static void write_place(const MeasuredPage *page, const LineCosts *costs) {
    if (costs->file) write_link(page, costs->file, costs->line);
    append_element(page->out, " in <code>", costs->kernel, "</code>");
}

static void write_ranking(const MeasuredPage *page) {
    ARRAY(const LineCosts *) ranked = {0};
    ARRAY_EACH (costs, &page->report->measured.costs)
        if (costs_weight(*costs)) page->out->failed |= !ARRAY_PUSH(&ranked, *costs);
    ARRAY_SORT(&ranked, by_weight);
    if (ranked.count) text_printf(page->out, "<h3>Lines that waste most</h3><div class=wide><table><tr>" COST_COLUMNS);
    for (size_t i = 0; i < ranked.count && i < LINES_RANKED; i++) {
        text_printf(page->out, "\n<tr>");
        write_costs(page, ranked.items[i]);
        text_printf(page->out, "<td class=text>");
        write_place(page, ranked.items[i]);
    }
    if (ranked.count) text_printf(page->out, "</table></div>\n");
    ARRAY_FREE(&ranked);
}

// A warning has a picture of its own.
static void write_worst_line(const MeasuredPage *page, Waste waste) {
    ARRAY_EACH (finding, &page->report->findings)
        if ((*finding)->state == FINDING_ACTIVE && (*finding)->kind == waste_kinds[waste]) return;
    const LineCosts *worst = &(LineCosts){0};
    ARRAY_EACH (costs, &page->report->measured.costs)
        if (traffic_wasted((*costs)->traffic, waste) > traffic_wasted(worst->traffic, waste)) worst = *costs;
    if (!worst->worst[waste].waste) return;
    text_printf(page->out, "<h3>");
    write_place(page, worst);
    text_printf(page->out, "</h3>");
    html_write_request(page->out, worst, waste);
}

static void write_efficiency(const MeasuredPage *page) {
    text_printf(page->out, "<section id=efficiency><h2>Efficiency <small>counts, not times</small></h2>\n");
    write_occupancies(page);
    write_ranking(page);
    for (Waste waste = 0; waste < WASTE_COUNT; waste++) write_worst_line(page, waste);
    text_printf(page->out, "</section>\n");
}

static void write_coverage(const MeasuredPage *page) {
    Text *out = page->out;
    const Measured *measured = &page->report->measured;
    text_printf(out, "<section id=coverage><h2>Coverage <small>of device code</small></h2>\n<div class=wide><table>"
                     "<tr><th class=text>file<th>lines<th>functions<th>branches");
    for (size_t first = 0, count; first < measured->coverage.count; first += count) {
        CoverageItem *const *items = measured->coverage.items + first;
        CoverageTotals totals = coverage_totals(items, count = coverage_in_same_file(measured, first));
        text_printf(out, "\n<tr><td class=text>");
        write_link(page, items[0]->file, 0);
        for (size_t kind = 0; kind < COUNT_OF(totals.found); kind++)
            text_printf(out, "<td>%" PRIu64 " of %" PRIu64 "<meter value=%" PRIu64 " max=%" PRIu64 "></meter>",
                        totals.hit[kind], totals.found[kind], totals.hit[kind], totals.found[kind]);
    }
    text_printf(out, "</table></div>\n");
    size_t cursor = 0;
    for (const CoverageItem *item; (item = coverage_next_idle(measured, &cursor));) {
        append_element(out, "<p><b class=warning>never ran:</b> <code>", item->name, "</code> at ");
        write_link(page, item->file, item->line);
        text_printf(out, "</p>\n");
    }
    text_printf(out, "</section>\n");
}

static void write_row(const MeasuredPage *page, const SourceRow *row, const char *text) {
    Text *out = page->out;
    const Measured *measured = &page->report->measured;
    bool is_missed = row->coverage && !row->coverage->threads;
    text_printf(out, "<tr id=l%" PRIx64 "><td class=dim>%" PRIu32, anchor_of(row->file, row->line), row->line);
    if (row->coverage)
        text_printf(out, "<td class=%s>%" PRIu64, is_missed ? "missed" : "ran", row->coverage->threads);
    else if (measured->has_coverage)
        text_printf(out, "<td>");
    if (row->ways)
        text_printf(out, "<td class=%s>%" PRIu32 "/%" PRIu32,
                    !row->ways_taken              ? "missed"
                    : row->ways_taken < row->ways ? "partly"
                                                  : "ran",
                    row->ways_taken, row->ways);
    else if (measured->has_coverage)
        text_printf(out, "<td>");
    if (measured->has_efficiency) write_costs(page, &row->costs);
    open_cell(out, is_missed ? "text missed " : "text ", (double)costs_weight(&row->costs), (double)page->heaviest);
    append_element(out, "", text ?: "", "\n");
}

// Lines that have nothing to show, as far as the file has them.
static void write_context(const MeasuredPage *page, const char *file, uint64_t first, uint64_t end) {
    for (const char *text; first < end && (text = source_line(page->report, file, first)); first++)
        write_row(page, &(SourceRow){file, first}, text);
}

// Gives the first row of the next file.
static const SourceRow *write_file(const MeasuredPage *page, const SourceRow *row) {
    Text *out = page->out;
    const char *file = row->file;
    const Measured *measured = &page->report->measured;
    text_printf(out, "<section id=l%" PRIx64 "><h2>", anchor_of(file, 0));
    append_html(out, source_relative_path(page->report, file));
    text_printf(out, "</h2><div class=wide><table class=source><tr><th>line%s%s<th>\n",
                measured->has_coverage ? "<th>threads<th>branches<br>taken" : "",
                measured->has_efficiency ? COST_COLUMNS : "");
    uint64_t next = 1;
    for (; row < page->rows.items + page->rows.count && !strcmp(row->file, file); row++) {
        if (row->line > next + 2 * (uint64_t)CONTEXT_LINES + 1) {
            if (next > 1) write_context(page, file, next, next + CONTEXT_LINES);
            if (next > 1) text_printf(out, "<tr><td class=dim>&#8942;\n");
            next = row->line - CONTEXT_LINES;
        }
        write_context(page, file, next, row->line);
        write_row(page, row, source_line(page->report, file, row->line));
        next = (uint64_t)row->line + 1;
    }
    write_context(page, file, next, next + CONTEXT_LINES);
    text_printf(out, "</table></div></section>\n");
    return row;
}

void html_write_measured(Text *out, Report *report) {
    MeasuredPage page = {out, report};
    gather_rows(&page);
    if (report->measured.has_efficiency) write_efficiency(&page);
    if (report->measured.has_coverage) write_coverage(&page);
    for (const SourceRow *row = page.rows.items; row && row < page.rows.items + page.rows.count;)
        row = write_file(&page, row);
    ARRAY_FREE(&page.rows);
}
