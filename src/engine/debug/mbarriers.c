#include "engine/inspect_mbarriers.h"

#include "check/in_flight.h"
#include "engine/instructions/mbarrier_history.h"

#include <inttypes.h>

static void describe_site(Text *text, Site site) {
    const SourcePoint *frames;
    size_t count = site_frames(site, &frames);
    if (count && frames[count - 1].file)
        text_printf(text, "%s:%u", frames[count - 1].file, frames[count - 1].line);
    else if (count)
        text_printf(text, "line %u of the PTX", frames[count - 1].ptx_line);
}

static void describe_signals(Text *text, const Block *block, const MbarrierPhase *phase, bool only_copies) {
    for (const MbarrierSignal *signal = phase->signals; signal < phase->signals + phase->signal_count; signal++) {
        const MbarrierCounts *counts = &signal->counts;
        if (only_copies && !counts->bytes) continue;
        text_printf(text, "  ");
        if (counts->bytes) text_printf(text, "in flight: %" PRIu64 " bytes", counts->bytes);
        if (counts->arrivals)
            text_printf(text, "%s%" PRIu64 " arrival%s", counts->bytes ? ", " : "", counts->arrivals,
                        plural(counts->arrivals));
        if (counts->expected_bytes)
            text_printf(text, "%sexpects %" PRIu64 " bytes", counts->bytes || counts->arrivals ? ", " : "",
                        counts->expected_bytes);
        text_printf(text, ", from ");
        describe_site(text, signal->site);
        text_printf(text, ", first by thread %u", signal->thread);
        if (signal->rank != block->rank) text_printf(text, " of the block of rank %u", signal->rank);
        text_printf(text, "%s\n", only_copies ? "; their phase has ended, but this warp has not waited for it" : "");
    }
}

static void describe_waiters(Text *text, const Block *block, const MbarrierHistory *history) {
    for (const Warp *warp = block->warps; warp < block->warps + block->launch->block_warps; warp++) {
        LaneMask lanes = 0;
        FOR_EACH_BIT (lane, warp->live)
            lanes |= (LaneMask)(mbarrier_failed_wait(warp, lane).history == history) << lane;
        if (!lanes) continue;
        text_printf(text, "  warp %u (lanes 0x%08x) waits at ", warp->index, lanes);
        describe_site(text, mbarrier_failed_wait(warp, __builtin_ctz(lanes)).site);
        text_printf(text, "\n");
    }
}

static const MbarrierHistory *lowest_from(const Block *block, uint64_t offset) {
    const MbarrierHistory *lowest = NULL, *history;
    for (size_t cursor = 0; (history = mbarrier_history_next(block, &cursor));)
        if (history->offset >= offset && (!lowest || history->offset < lowest->offset)) lowest = history;
    return lowest;
}

static void describe_copy(void *text, Site site, uint32_t bytes, uint32_t age) {
    text_printf(text, "in flight: a cp.async of %u bytes, from ", bytes);
    describe_site(text, site);
    if (age)
        text_printf(text, "; cp.async.wait_group %u ends it\n", age - 1);
    else
        text_printf(text, "; it is not committed yet\n");
}

static void describe_counted(Text *text, AsyncKind kind, InFlight flight) {
    static const struct {
        const char *name, *closer;
    } words[ASYNC_KINDS] = {[ASYNC_BULK] = {"bulk store", "cp.async.bulk.commit_group"},
                            [ASYNC_WGMMA] = {"wgmma", "wgmma.commit_group"},
                            [ASYNC_TCGEN05] = {"tcgen05.mma or tcgen05.cp", "tcgen05.commit"},
                            [ASYNC_TENSOR_LOAD] = {"tcgen05.ld", "tcgen05.wait::ld"},
                            [ASYNC_TENSOR_STORE] = {"tcgen05.st", "tcgen05.wait::st"}};
    if (flight.groups) {
        text_printf(text, "in flight: %u committed group%s of %s%s", flight.groups, plural(flight.groups),
                    words[kind].name, kind == ASYNC_BULK ? "s" : "");
        if (kind == ASYNC_BULK) text_printf(text, ", of which %u may still read shared memory", flight.reading);
        text_printf(text, "\n");
    }
    if (!flight.is_open) return;
    text_printf(text, "in flight: a %s, from ", words[kind].name);
    describe_site(text, flight.latest);
    text_printf(text, "; no %s has followed it yet\n", words[kind].closer);
}

void inspect_describe_groups(const LiveThread *thread, Text *text) {
    const Warp *warp = thread->warp;
    if (!warp->block->races) {
        text_printf(text, "Operations in flight are known only to the race check, which is off here.\n");
        return;
    }
    race_each_copy_in_flight(warp->block->races, warp->index, thread->lane, describe_copy, text);
    for (AsyncKind kind = 0; kind < ASYNC_KINDS; kind++)
        describe_counted(text, kind, race_in_flight(warp->block->races, warp->index, thread->lane, kind));
}

void inspect_describe_mbarriers(const LiveThread *thread, Text *text) {
    const Warp *warp = thread->warp;
    const Block *block = warp->block;
    for (const MbarrierHistory *each = lowest_from(block, 0); each; each = lowest_from(block, each->offset + 1)) {
        mbarrier_describe(text, block, each);
        text_printf(text, "\n");
        describe_signals(text, block, mbarrier_present(each), false);
        if (each->passed[warp->index].completed < each->completed)
            describe_signals(text, block, mbarrier_previous(each), true);
        describe_waiters(text, block, each);
    }
}
