#include "engine/instructions/mbarrier_phase.h"

#include "check/sync.h"
#include "engine/instructions/mbarrier_history.h"
#include "engine/state/warp.h"

static bool knows_end(Mbarrier barrier, bool of_earlier) {
    const RaceBlock *races = barrier.warp->block->races;
    return !races || barrier.history->completed <= of_earlier ||
           race_knows_phase(races, barrier.warp->index, barrier.owner->races, mbarrier_number(barrier), of_earlier);
}

static void suspect(Mbarrier barrier, PhaseMistake mistake, uint64_t phase, Site other_site, uint64_t expected) {
    const Block *block = barrier.warp->block;
    race_suspect_phase(block->races,
                       &(PhaseRace){mistake, warp_site(barrier.warp, barrier.op), other_site, block->index,
                                    warp_thread(barrier.warp, barrier.lane), barrier.offset, phase, expected});
}

// Phases that nobody waits for may go by as they like.
static void report_early_arrival(Mbarrier barrier) {
    MbarrierHistory *history = barrier.history;
    const MbarrierSignal *arrival = &history->early_arrival;
    if (!history->was_awaited || !arrival->site || !barrier.warp->block->races) return;
    race_suspect_phase(barrier.warp->block->races,
                       &(PhaseRace){PHASE_EARLY_ARRIVAL, arrival->site, history->set_up_at,
                                    barrier.owner->cluster->blocks[arrival->rank].index, arrival->thread,
                                    barrier.offset, history->early_phase, arrival->counts.arrivals});
    history->early_arrival.site = 0;
}

void phase_check_arrival(Mbarrier barrier) {
    MbarrierHistory *history = barrier.history;
    if (history->early_phase || knows_end(barrier, false)) return;
    history->early_phase = history->completed;
    history->early_arrival =
        (MbarrierSignal){warp_site(barrier.warp, barrier.op), warp_thread(barrier.warp, barrier.lane),
                         barrier.warp->block->rank, mbarrier_previous(history)->counts};
    report_early_arrival(barrier);
}

void phase_check_bytes(Mbarrier barrier) {
    const MbarrierPhase *previous = mbarrier_previous(barrier.history);
    const MbarrierSignal *expecter = mbarrier_expecter(previous);
    if (!knows_end(barrier, false))
        suspect(barrier, PHASE_EARLY_BYTES, barrier.history->completed,
                expecter ? expecter->site : barrier.history->set_up_at, previous->counts.expected_bytes);
}

static void note_idle_wait(Mbarrier barrier, unsigned warp, Site site) {
    barrier.history->idle_wait = site;
    if (barrier.owner->races) race_note_idle_wait(barrier.owner->races, warp, site);
}

// A wait that returns before the first phase suits a producer's barrier, which counts no bytes.
void phase_note_bytes(Mbarrier barrier) {
    MbarrierHistory *history = barrier.history;
    if (history->has_counted_bytes) return;
    history->has_counted_bytes = true;
    for (uint32_t warp = 0; warp < barrier.owner->launch->block_warps; warp++)
        if (history->passed[warp].site && !history->passed[warp].completed)
            note_idle_wait(barrier, warp, history->passed[warp].site);
}

static void note_passing(Mbarrier barrier, LaneMask lanes) {
    MbarrierHistory *history = barrier.history;
    PassedWait *last = &history->passed[barrier.warp->index];
    Site site = warp_site(barrier.warp, barrier.op);
    bool is_same_phase = last->site == site && last->completed == history->completed;
    if (history->completed ? is_same_phase && last->lanes & lanes : history->has_counted_bytes)
        note_idle_wait(barrier, barrier.warp->index, site);
    *last = (PassedWait){history->completed, site, lanes | (is_same_phase ? last->lanes : 0)};
}

// Only a wait shows that bytes have come. A phase without any may be known to have ended from its arrivals alone.
void phase_check_wait(Mbarrier barrier, LaneMask lanes, bool has_passed) {
    MbarrierHistory *history = barrier.history;
    history->was_awaited = true;
    report_early_arrival(barrier);
    uint64_t awaited = history->completed - has_passed;
    const MbarrierPhase *previous = mbarrier_previous(history);
    const MbarrierSignal *expecter = mbarrier_expecter(previous);
    if (expecter && history->passed[barrier.warp->index].completed < awaited &&
        ptx_has(barrier.op->info->written, PTX_MOD_PARITY) && !knows_end(barrier, has_passed))
        suspect(barrier, PHASE_EARLY_WAIT, awaited, expecter->site, previous->counts.expected_bytes);
    if (has_passed) note_passing(barrier, lanes);
}
