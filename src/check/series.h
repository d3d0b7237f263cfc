// The race check's quick way in, for the plain loads and stores of an instruction whose lanes follow a pattern. It
// finds the same as race_access and race_write.
#pragma once

#include "check/lane_pattern.h"
#include "check/race.h"

// Where and by whom: `warp` has an agent, an epoch and a warp's number, from the top.
typedef struct JournalPosition {
    uint64_t origin, warp;
} JournalPosition;

// How a series goes on in an allocation's journal; see race/lattice.h. Zeroed, it has not begun.
typedef struct JournalTrack {
    uint64_t use;  // the number of the one that has the journal
    uint64_t kind; // of its latest access: all that is not its position or its pattern
    const LanePattern *pattern;
    struct Lattice *lattice; // or NULL
    JournalPosition next, step;
    uint32_t left; // until `step` leads astray
    uint8_t patience;
} JournalTrack;

// The accesses that one instruction makes for one RaceBlock. The caller may change the first five at any
// time, and zeroes those to begin another series.
typedef struct AccessSeries {
    const LanePattern *pattern;
    Allocation *allocation;      // NULL for the block's own shared memory
    const AccessRepeat *repeats; // they last as long as the launch
    Site site;
    uint8_t repeat_count;
    bool lanes_vary; // the data decides which run; see race/trace.h
    JournalTrack tracks[2];
} AccessSeries;

void race_series_read_global(RaceBlock *block, AccessSeries *series, uint64_t origin, LaneMask lanes, unsigned warp);
void race_series_read_shared(RaceBlock *block, AccessSeries *series, uint64_t origin, LaneMask lanes, unsigned warp);

// These give true if a store is sure not to race. The caller then carries it out, and for global memory calls
// race_series_written. The `silent` lanes are those that change nothing, if all of the bytes have been written before.
bool race_series_clear_global(RaceBlock *block, AccessSeries *series, uint64_t origin, LaneMask lanes, unsigned warp,
                              LaneMask silent);
bool race_series_clear_shared(RaceBlock *block, AccessSeries *series, uint64_t origin, LaneMask lanes, unsigned warp,
                              LaneMask silent);
void race_series_written(RaceBlock *block, AccessSeries *series, uint64_t origin, LaneMask lanes, unsigned warp,
                         LaneMask silent);
// In place of race_write, for a store that was not cleared.
void race_series_write(RaceBlock *block, AccessSeries *series, const Access *access);
