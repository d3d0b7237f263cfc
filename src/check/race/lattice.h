// A journal's entry that stands for many accesses.
//
// An instruction's accesses mostly lie on a lattice: each warp is a step on from the one before, each round of a loop
// another, each block a third. The axes are found as the accesses come, innermost first, and the last is open-ended. So
// the n-th access follows from n, and one more access is one more in a count. Nothing is lost: what does not fit starts
// a new entry.
//
// One block writes a lattice while others may read it. An axis is complete before `total` comes to need it.
#pragma once

#include "check/race/record.h"
#include "check/series.h"

enum { LATTICE_AXES = 4, MAX_REPEATS = 15 };

typedef struct Lattice {
    JournalPosition start, steps[LATTICE_AXES];
    uint32_t counts[LATTICE_AXES]; // 0 for the last axis
    uint32_t total;
    uint8_t axes, repeat_count;
    AccessRepeat repeats[];
} Lattice;

enum { POSITION_AGENT_SHIFT = 64 - WARP_SHIFT };

static ALWAYS_INLINE JournalPosition position_of(uint64_t origin, AccessRecord stamp) {
    return (JournalPosition){origin, record_agent(stamp) << POSITION_AGENT_SHIFT | stamp.what >> WARP_SHIFT};
}

static inline AccessRecord stamp_at(AccessRecord stamp, JournalPosition position) {
    return (AccessRecord){position.warp >> POSITION_AGENT_SHIFT << AGENT_SHIFT |
                              stamp.who % ((uint64_t)1 << AGENT_SHIFT),
                          position.warp << WARP_SHIFT};
}

static inline size_t lattice_size(unsigned repeat_count) {
    return round_up(sizeof(Lattice) + repeat_count * sizeof(AccessRepeat), sizeof(uint64_t));
}

JournalPosition lattice_position(const Lattice *lattice, uint32_t index);

// Aims the track at the lattice's next access.
void track_aim(JournalTrack *track);
// Takes an access that is not the next as the first step along a new axis, if the others have just come round.
bool track_add_axis(JournalTrack *track, JournalPosition position);

// Adds the access to the track's lattice if it is the next.
static ALWAYS_INLINE bool track_follows(JournalTrack *track, JournalPosition position) {
    if (!track->left || track->next.origin != position.origin || track->next.warp != position.warp) return false;
    __atomic_store_n(&track->lattice->total, track->lattice->total + 1, __ATOMIC_RELEASE);
    track->next = (JournalPosition){position.origin + track->step.origin, position.warp + track->step.warp};
    if (UNLIKELY(!--track->left)) track_aim(track);
    return true;
}
