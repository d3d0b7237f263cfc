// What the race check is told of mbarriers' phases, of early launches, and of polling. race.h has the plain barriers.
#pragma once

#include "check/race.h"

// An arrival that is .relaxed, or whose scope is too narrow for a barrier in another block, counts like any other. But
// of the lanes' own writes it hands on only those that a fence has released.
typedef struct WeakArrival {
    Site site;
    Scope reach; // that the fence needs
    bool is_relaxed;
} WeakArrival;
void race_barrier_arrive_weakly(RaceBlock *block, unsigned warp, LaneMask lanes, RaceBlock *owner, uint32_t barrier,
                                WeakArrival arrival);
// After a .relaxed wait, the lanes need an acquire fence for others' writes.
void race_barrier_wait_weakly(RaceBlock *block, unsigned warp, LaneMask lanes, RaceBlock *owner, uint32_t barrier);

// As race_barrier_complete, for an mbarrier: waits are then known by the phases that they have seen end.
void race_phase_complete(RaceBlock *owner, uint32_t barrier);
// Whether the warp may know that a phase has ended: the latest to end, or with `earlier`, the one before it.
bool race_knows_phase(const RaceBlock *block, unsigned warp, RaceBlock *owner, uint32_t barrier, bool earlier);

// What a thread does to one phase with nothing to tell it that the phase before has ended. Worst last.
typedef enum PhaseMistake { PHASE_EARLY_ARRIVAL, PHASE_EARLY_BYTES, PHASE_EARLY_WAIT } PhaseMistake;

typedef struct PhaseRace {
    PhaseMistake mistake;
    Site site, other_site; // the second says what the earlier phase expects
    uint64_t block;
    uint32_t thread;
    uint32_t offset;   // of the mbarrier, in shared memory
    uint64_t phase;    // that the thread means, from 0
    uint64_t expected; // by the phase before: bytes, or for PHASE_EARLY_ARRIVAL, arrivals
} PhaseRace;

// It becomes the cause of the launch's next race in shared memory, or else a finding when the launch ends.
void race_suspect_phase(RaceBlock *block, const PhaseRace *race);
// The launch has hung, and the deadlock tells more.
void race_forget_suspicion(RaceLaunch *launch);
// The warp's wait has returned for a phase that it had seen end, or that had not begun. That is legal, but it explains
// a race.
void race_note_idle_wait(RaceBlock *block, unsigned warp, Site site);

#define PARITY_HINT \
    "a wait gives the parity of the phase that it waits for: start with 0, and flip it each time that the same " \
    "barrier " \
    "comes round, which in a ring is once a lap; only a producer's first wait for an empty stage starts with 1"

// "mbarrier 'full'", or "the mbarrier at offset 16 of 'full'"
void describe_mbarrier(Text *text, const SharedVariable *variables, size_t count, uint32_t offset);

// griddepcontrol.wait and griddepcontrol.launch_dependents.
void race_wait_for_prerequisites(RaceBlock *block, unsigned warp, LaneMask lanes);
void race_launch_dependents(RaceBlock *block, unsigned warp);

// Before its first block, for a launch that has volatile accesses.
void race_track_volatile(RaceLaunch *launch);
// This volatile load waits for a value, so its words are flags and not data.
void race_note_poll(RaceBlock *block, const Access *access);
