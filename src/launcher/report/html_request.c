#include "launcher/report/html_measured.h"

#include <inttypes.h>
#include <string.h>

enum { CELL = PICTURE_WIDTH / WARP_SIZE, CELL_HEIGHT = 18, LANES_TOP = 16, TARGETS_TOP = 100, WIDEST_SECTOR = 96 };

static void write_cell(Text *out, unsigned column, unsigned top, const char *class, unsigned number) {
    text_printf(
        out, "<rect x=%u y=%u width=%d height=%d class=%s /><text x=%.1f y=%u text-anchor=middle class=%s>%u</text>",
        column * CELL, top, CELL - 1, CELL_HEIGHT, class, column * CELL + (CELL - 1) / 2.0, top + 13, class, number);
}

static void write_link(Text *out, unsigned lane, double to, bool is_guilty) {
    text_printf(out, "<line x1=%.1f y1=%d x2=%.1f y2=%d class=%s />", lane * CELL + (CELL - 1) / 2.0,
                LANES_TOP + CELL_HEIGHT, to, TARGETS_TOP, is_guilty ? "guilty" : "sound");
}

static void write_label(Text *out, const char *words) {
    text_printf(out, "<text y=%d>%s</text>", TARGETS_TOP + CELL_HEIGHT + 16, words);
}

// A bank is to blame if it has more than an even share of the words.
static void write_banks(Text *out, const ExampleRequest *request) {
    unsigned words[BANKS] = {0}, total = 0, width = max_u64(request->bytes / BANK_BYTES, 1);
    FOR_EACH_BIT (lane, request->lanes) {
        uint64_t word = request->offsets[lane] / BANK_BYTES;
        bool is_new = true;
        FOR_EACH_BIT (other, request->lanes & ((1u << lane) - 1))
            is_new &= request->offsets[other] / BANK_BYTES != word;
        for (unsigned i = 0; is_new && i < width; i++, total++) words[(word + i) % BANKS]++;
    }
    unsigned share = round_up(total, BANKS) / BANKS;
    FOR_EACH_BIT (lane, request->lanes) {
        unsigned bank = request->offsets[lane] / BANK_BYTES % BANKS;
        write_link(out, lane, (bank + width / 2.0) * CELL, words[bank] > share);
    }
    for (unsigned bank = 0; bank < BANKS; bank++)
        write_cell(out, bank, TARGETS_TOP,
                   words[bank] > share ? "guilty"
                   : words[bank]       ? "sound"
                                       : "idle",
                   words[bank]);
    write_label(out, "banks 0 to 31, with the number of words that each is asked for");
}

static int by_value(const void *left, const void *right) {
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

// Only the sectors that are touched are drawn, in order.
static void write_sectors(Text *out, const ExampleRequest *request) {
    uint64_t sectors[WARP_SIZE];
    size_t all = 0, count = 0;
    FOR_EACH_BIT (lane, request->lanes) sectors[all++] = request->offsets[lane] / SECTOR_BYTES;
    qsort(sectors, all, sizeof *sectors, by_value);
    for (size_t i = 0; i < all; i++)
        if (!count || sectors[i] != sectors[count - 1]) sectors[count++] = sectors[i];
    double pitch = (double)min_u64(PICTURE_WIDTH / max_u64(count, 1), WIDEST_SECTOR),
           scale = (pitch - 2) / SECTOR_BYTES;
    for (size_t i = 0; i < count; i++)
        text_printf(out, "<rect x=%.1f y=%d width=%.1f height=%d class=wasted />", (double)i * pitch, TARGETS_TOP,
                    pitch - 2, CELL_HEIGHT);
    FOR_EACH_BIT (lane, request->lanes) {
        size_t at = 0;
        while (at + 1 < count && sectors[at] != request->offsets[lane] / SECTOR_BYTES) at++;
        double left = (double)at * pitch + (double)(request->offsets[lane] % SECTOR_BYTES) * scale;
        text_printf(out, "<rect x=%.1f y=%d width=%.1f height=%d class=used />", left, TARGETS_TOP,
                    request->bytes * scale, CELL_HEIGHT);
        write_link(out, lane, left + request->bytes * scale / 2, false);
    }
    write_label(out, "the sectors of 32 bytes that are moved; only the filled parts are used");
}

void html_write_request(Text *out, const LineCosts *costs, Waste waste) {
    const ExampleRequest *request = &costs->worst[waste];
    if (!request->waste) return;
    const char *targets = waste == WASTE_BANKS ? "banks" : "sectors";
    text_printf(out,
                "<figure class=request><figcaption><b>lanes against %s</b> in its worst request: %" PRIu32
                " byte%s a lane, and %" PRIu64 " %s%s too many</figcaption>",
                targets, request->bytes, plural(request->bytes), request->waste,
                waste == WASTE_BANKS ? "wavefront" : "sector", plural(request->waste));
    text_printf(out, "<svg role=img aria-label='lanes against %s' viewBox='0 0 %d %d'><text y=11>lanes</text>", targets,
                PICTURE_WIDTH, TARGETS_TOP + CELL_HEIGHT + 22);
    FOR_EACH_LANE (lane) write_cell(out, lane, LANES_TOP, request->lanes >> lane & 1 ? "sound" : "idle", lane);
    (waste == WASTE_BANKS ? write_banks : write_sectors)(out, request);
    text_printf(out, "</svg></figure>\n");
}

void html_write_request_of(Text *out, const Report *report, const ReportFinding *finding) {
    const ReportFrame *place = finding_place(finding);
    for (Waste waste = 0; waste < WASTE_COUNT; waste++) {
        if (finding->kind != waste_kinds[waste]) continue;
        LineCosts sum = {0};
        ARRAY_EACH (each, &report->measured.costs) {
            const LineCosts *costs = *each;
            if (place->file ? costs->file && costs->line == place->line && !strcmp(costs->file, place->file)
                            : finding->extent.kernel && !strcmp(costs->kernel, finding->extent.kernel))
                costs_add(&sum, costs);
        }
        html_write_request(out, &sum, waste);
    }
}
