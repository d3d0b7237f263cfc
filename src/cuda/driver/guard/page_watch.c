#include "cuda/driver/guard/page_watch.h"

#include "check/host/hostcheck.h"
#include "check/race.h"
#include "check/race/host.h"
#include "cuda/driver/core/time_budget.h"

#include <string.h>

enum { MAX_COPIES = 1024, MAX_RUNS = 4096 }; // a run can cost the process two of its mappings

typedef struct PageRun {
    Allocation *allocation;
    Range pages;
    bool against_reads;
} PageRun;

typedef struct PageCopy {
    Allocation *allocation; // NULL once forgotten
    uint64_t serial, offset, size;
    uint8_t bytes[HOST_PAGE];
} PageCopy;

static ARRAY(PageRun) runs;
static ARRAY(PageCopy) copies;
static bool misses_reads, misses_all;

// Not through the host's view of mirrored memory, where a touch would count as the program's.
static bool fetch(const PageCopy *copy, uint8_t *bytes) {
    const Allocation *allocation = copy->allocation;
    return allocation && !allocation->freed && allocation->serial == copy->serial &&
           user_read(bytes, allocation->data + copy->offset, copy->size);
}

static void add_copy(Allocation *allocation, uint64_t offset, uint64_t size) {
    if (copies.count == MAX_COPIES || !ARRAY_RESERVE(&copies, copies.count + 1)) {
        misses_all = true;
        return;
    }
    PageCopy *copy = &copies.items[copies.count++];
    copy->allocation = allocation;
    copy->serial = allocation->serial;
    copy->offset = offset;
    copy->size = size;
}

static void add_page(Allocation *allocation, uint64_t page, bool against_reads) {
    if (runs.count) {
        PageRun *last = &runs.items[runs.count - 1];
        if (last->allocation == allocation && last->pages.high == page && last->against_reads == against_reads) {
            last->pages.high += HOST_PAGE;
            return;
        }
    }
    if (runs.count == MAX_RUNS || !ARRAY_PUSH(&runs, (PageRun){allocation, {page, page + HOST_PAGE}, against_reads}))
        misses_all = true;
}

static bool add_pages(Allocation *allocation, Range addresses, bool may_protect) {
    for (uint64_t at = addresses.low, end; at < addresses.high; at = end) {
        end = min_u64(round_up(at + 1, HOST_PAGE), addresses.high);
        PendingUse use = race_pending_bytes(allocation, at - allocation->address, end - at);
        if (use.signals) return false;
        if (may_protect && use.touched == SHARE_ALL)
            add_page(allocation, at, use.written == SHARE_ALL);
        else if (use.touched)
            add_copy(allocation, at - allocation->address, end - at);
        misses_reads |= use.written && (!may_protect || use.written != SHARE_ALL);
    }
    return true;
}

bool page_watch_add(Allocation *allocation, Range addresses, bool may_protect) {
    static TimeBudget budget = {1000 * MILLISECONDS, 16};
    if (addresses.low >= addresses.high) return true;
    Range extent = race_pending_extent(allocation);
    if (extent.low >= extent.high) return true;
    extent = (Range){(allocation->address + extent.low) / HOST_PAGE * HOST_PAGE,
                     round_up(allocation->address + extent.high, HOST_PAGE)};
    addresses = range_common(addresses, extent);
    if (addresses.low >= addresses.high) return true;
    if (budget_left(&budget) < 0) return misses_all = true;
    uint64_t began = monotonic_nanoseconds();
    bool stands = add_pages(allocation, addresses, may_protect);
    budget.spent += (int64_t)(monotonic_nanoseconds() - began);
    return stands;
}

void page_watch_discard(void) {
    runs.count = copies.count = 0;
    misses_reads = misses_all = false;
}

bool page_watch_is_idle(void) { return !runs.count && !copies.count; }

void page_watch_apply(bool (*protect)(Allocation *allocation, Range pages, bool against_reads)) {
    ARRAY_EACH (copy, &copies)
        if (!fetch(copy, copy->bytes)) copy->allocation = NULL;
    ARRAY_EACH (run, &runs) misses_all |= !protect(run->allocation, run->pages, run->against_reads);
    if (misses_reads)
        finding_unchecked("host reads of pages that pending work writes only in part, or that hold other data too");
    if (misses_all) finding_unchecked("some host accesses to pinned or managed memory that much pending work uses");
}

static bool report_change(const PageCopy *copy, const uint8_t *now) {
    for (uint64_t at = 0; at < copy->size; at++) {
        uint64_t first = at;
        while (at < copy->size && now[at] != copy->bytes[at]) at++;
        if (at > first && race_stream_access(access_by_host(0, true, copy->allocation, copy->offset + first,
                                                            BOX_OF_BYTES(at - first))))
            return true;
    }
    return false;
}

void page_watch_compare(void) {
    static uint8_t now[HOST_PAGE];
    ARRAY_EACH (copy, &copies)
        if (fetch(copy, now) && memcmp(now, copy->bytes, copy->size) != 0 && report_change(copy, now))
            page_watch_forget(copy->allocation); // one finding is enough
    page_watch_discard();
}

void page_watch_forget(const Allocation *allocation) {
    ARRAY_EACH (copy, &copies)
        if (copy->allocation == allocation) copy->allocation = NULL;
}
