#include "engine/instructions/mbarrier_history.h"

#include "check/sync.h"

#include <inttypes.h>
#include <string.h>

typedef struct MbarrierLog {
    Map histories; // by offset
    FailedWait failed[][WARP_SIZE];
} MbarrierLog;

void mbarrier_history_restart(MbarrierHistory *history, Site set_up_at) {
    *history = (MbarrierHistory){history->block, history->offset, set_up_at};
}

static MbarrierHistory *add_history(Block *owner, uint32_t offset) {
    if (!owner->mbarriers)
        owner->mbarriers = calloc(1, sizeof(MbarrierLog) + owner->launch->block_warps * sizeof(FailedWait[WARP_SIZE]));
    MbarrierHistory *history = owner->mbarriers ? malloc(sizeof *history) : NULL;
    if (history && map_put(&owner->mbarriers->histories, offset, history)) {
        *history = (MbarrierHistory){owner->index, offset};
        return history;
    }
    free(history);
    launch_out_of_memory(owner->launch);
    return NULL;
}

MbarrierHistory *mbarrier_history(Block *owner, uint32_t offset) {
    MbarrierHistory *history = owner->mbarriers ? map_get(&owner->mbarriers->histories, offset) : NULL;
    if (UNLIKELY(!history)) return add_history(owner, offset);
    if (UNLIKELY(history->block != owner->index)) *history = (MbarrierHistory){owner->index, offset};
    return history;
}

static void add_counts(MbarrierCounts *sum, MbarrierCounts more) {
    sum->arrivals += more.arrivals;
    sum->expected_bytes += more.expected_bytes;
    sum->bytes += more.bytes;
}

void mbarrier_history_add(MbarrierHistory *history, const MbarrierSignal *signal) {
    MbarrierPhase *phase = &history->phases[history->completed & 1];
    add_counts(&phase->counts, signal->counts);
    for (MbarrierSignal *known = phase->signals; known < phase->signals + phase->signal_count; known++) {
        if (known->site != signal->site || known->rank != signal->rank) continue;
        add_counts(&known->counts, signal->counts);
        return;
    }
    if (phase->signal_count < MAX_SIGNALS) phase->signals[phase->signal_count++] = *signal;
}

void mbarrier_history_complete(MbarrierHistory *history) {
    MbarrierPhase *next = &history->phases[++history->completed & 1];
    next->counts = (MbarrierCounts){0};
    next->signal_count = 0;
    memset(next->arrived, 0, sizeof next->arrived);
}

const MbarrierHistory *mbarrier_history_next(const Block *block, size_t *cursor) {
    const MbarrierHistory *history = NULL;
    while (block->mbarriers && (history = map_next(&block->mbarriers->histories, cursor)))
        if (history->block == block->index) break;
    return history;
}

void mbarrier_histories_free(Block *block) {
    if (!block->mbarriers) return;
    size_t cursor = 0;
    for (MbarrierHistory *history; (history = map_next(&block->mbarriers->histories, &cursor));) free(history);
    map_free(&block->mbarriers->histories);
    free(block->mbarriers);
}

void mbarrier_note_wait(const Warp *warp, LaneMask lanes, FailedWait wait) {
    MbarrierLog *log = warp->block->mbarriers;
    FOR_EACH_BIT (lane, log ? lanes : 0) log->failed[warp->index][lane] = wait;
}

FailedWait mbarrier_failed_wait(const Warp *warp, unsigned lane) {
    const Block *block = warp->block;
    FailedWait wait = block->mbarriers ? block->mbarriers->failed[warp->index][lane] : (FailedWait){0};
    return wait.history && wait.history->block == block->index ? wait : (FailedWait){0};
}

const MbarrierSignal *mbarrier_expecter(const MbarrierPhase *phase) {
    for (unsigned i = 0; i < phase->signal_count; i++)
        if (phase->signals[i].counts.expected_bytes) return &phase->signals[i];
    return NULL;
}

const MbarrierSignal *mbarrier_sender(const MbarrierPhase *phase) {
    for (unsigned i = 0; i < phase->signal_count; i++)
        if (phase->signals[i].counts.bytes) return &phase->signals[i];
    return NULL;
}

void mbarrier_describe(Text *text, const Block *owner, const MbarrierHistory *history) {
    const MbarrierState *state = mbarrier_state(owner, history->offset);
    const MbarrierCounts *counts = &mbarrier_present(history)->counts;
    bool is_valid = state->pending != INVALIDATED;
    if (is_valid) text_printf(text, "phase %" PRIu64 " (parity %u) of ", history->completed, (unsigned)state->phase);
    describe_mbarrier(text, owner->launch->shared, owner->shared_count, history->offset);
    if (!is_valid) {
        text_printf(text, " has been invalidated");
        return;
    }
    uint64_t arrivals = counts->arrivals + state->pending;
    text_printf(text, " has had %" PRIu64 " of %" PRIu64 " arrival%s", counts->arrivals, arrivals, plural(arrivals));
    if (counts->bytes || counts->expected_bytes)
        text_printf(text, ", and %" PRIu64 " bytes where it expects %" PRIu64, counts->bytes, counts->expected_bytes);
}
