// Makes a race that repeats cost nothing more.
//
// All races on one object that have a line in common are one finding. So once an access is party to an error, judging
// it again can only add to that finding's count, and to its maps of threads and blocks. When those have long had
// nothing new, the finding is *settled*, and its sites are *muted* on that object: they leave no records, and are not
// compared with any. A site is muted only after it has raced in the launch at hand, and only in blocks that the map
// shows already; another block is judged until it races too.
//
// Muting a warning's sites could hide an error. So those that count on lockstep are still recorded, and the owner
// filter only stops suspecting them of each other within a warp. Likewise launches with a stream race are still judged
// for races among their own threads.
#pragma once

#include "check/race/report.h"
#include "check/race/shadow.h"
#include "check/series.h"

// What all workers know of one finding, in launches of one shape. It lasts as long as the process.
typedef struct RepeatedBug RepeatedBug;

RepeatedBug *repeats_find_bug(const RaceLaunch *launch, uint64_t key, const Race *race); // NULL when memory runs out

// The block has met the race, which has brought the repeat's maps up to date.
void repeats_note(RaceBlock *block, const RepeatedRace *repeat, const Race *race);
void repeats_begin_block(RaceBlock *block);

// The block has met a stream race that is an error. After enough of them, launches from this call are no longer
// compared with other work on the allocation, as all such races are one finding.
void repeats_note_stream_race(RaceBlock *block, const RepeatedRace *repeat, const Race *race);
bool repeats_mute_streams_locked(const RaceShadow *shadow, const RaceLaunch *launch);

static ALWAYS_INLINE bool repeats_may_mute(const RaceBlock *block, Site site) {
    return block->muted.filter >> site % 64 & 1;
}

// `offset` is that of any one lane.
static ALWAYS_INLINE bool repeats_mute_place(const RaceBlock *block, Site site, const Allocation *allocation,
                                             uint64_t offset) {
    const MutedSite *muted = &block->muted.sites[site % MUTED_SITES];
    return muted->site == site && muted->allocation == allocation && offset - muted->offset < muted->size;
}

static ALWAYS_INLINE bool repeats_mute(const RaceBlock *block, const Access *access) {
    return UNLIKELY(repeats_may_mute(block, access->site)) && !access->completion &&
           repeats_mute_place(block, access->site, access->allocation,
                              access_offset(access, __builtin_ctz(access->mask)));
}

static ALWAYS_INLINE bool repeats_mute_lockstep(const RaceBlock *block, const Access *access, AccessRecord stamp) {
    return UNLIKELY(block->muted.lockstep_filter >> record_site(stamp) % 64 & 1) &&
           !block->warps[record_warp(stamp)].has_fenced &&
           repeats_mute_place(block, record_site(stamp), NULL, access_offset(access, __builtin_ctz(access->mask)));
}

static ALWAYS_INLINE bool repeats_mute_series(const RaceBlock *block, const AccessSeries *series, uint64_t origin,
                                              LaneMask lanes) {
    if (LIKELY(!repeats_may_mute(block, series->site))) return false;
    uint64_t offset = origin + series->pattern->offsets[__builtin_ctz(lanes)];
    for (const AccessRepeat *repeat = series->repeats; repeat < series->repeats + series->repeat_count; repeat++)
        if (!repeats_may_mute(block, repeat->site) ||
            !repeats_mute_place(block, repeat->site, series->allocation, offset + repeat->distance))
            return false;
    return repeats_mute_place(block, series->site, series->allocation, offset);
}
