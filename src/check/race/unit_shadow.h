// What the asynchronous proxy has done to a block's shared memory, and the ordinary writes that it may not see yet.
//
// Each chunk of 1024 bytes has a few records of each, with a bit for each unit. A record names an agent and an epoch,
// so an access races with it unless its own clock has reached that; nothing need happen when an operation ends. To the
// asynchronous proxy an ordinary write is such an operation too, and a proxy fence is what ends it.
#pragma once

#include "check/race/async_words.h"
#include "check/race/state.h"
#include "check/units.h"

typedef struct UnitRecord {
    uint64_t units;
    AgentId agent, issuer; // for an ordinary write, both are its block
    Epoch epoch;
    LaneMask lanes; // under which `agent` counts it, in `warp`
    Site site;
    uint16_t thread; // that issued it
    uint8_t warp;
    AccessKind kind;
    Hazard hazard;
    bool is_trimmed; // it has lost units, so some of its lanes may have written none of the rest
} UnitRecord;

void unit_shadow_clear(AsyncShadow *shadow);
void unit_shadow_free(AsyncShadow *shadow);

// Judges an access by one lane's operation, and leaves `record` for each chunk.
void unit_shadow_issue(RaceBlock *block, const Access *access, const UnitSet *units, const UnitRecord *record);
// Judges an ordinary access by lanes, and records it if it writes.
void unit_shadow_access(RaceBlock *block, const Access *access);
// Reports the operations whose end this clock does not hold.
void unit_shadow_judge_exit(RaceBlock *block, const VectorClock *known, unsigned thread, Site site);
