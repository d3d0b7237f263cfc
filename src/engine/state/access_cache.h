// What a load or store did last time: the object that it reached, and the pattern of its lanes. While it does the same,
// its bounds and alignment take one test, and the race check one step.
#pragma once

#include "check/series.h"
#include "check/uninit/definedness.h"
#include "engine/op.h"

// Where an op last was in global memory, and how far that was from the time before. These are only hints.
typedef struct Stride {
    uint32_t place, step;
} Stride;

// What a load from never-written bytes of the cache's object gives, at one site.
typedef struct NeverWritten {
    Site site;
    Taint taint; // 0 if the value counts as defined
    uint32_t loads;
} NeverWritten;

enum { PAST_PLACES = 32 };

// Each block has its own, and ops share one only if there are very many.
typedef struct AccessCache {
    _Alignas(64) const Op *op; // NULL when it holds nothing
    // With `lowest` in its address's row, the pattern is at `origin` in `data`. It fits up to `range` bytes further on.
    uint64_t lowest, origin, range;
    uint8_t *data; // as in a Region, like the next two
    Definedness *shadow;
    uint32_t index;
    Stride stride;
    bool is_judged, is_constant;
    uint8_t wait, backoff;   // how many more misses go by before it is filled again, and how many did last time
    uint8_t lookahead, turn; // with a lookahead, the places of the accesses before say what to prefetch
    AccessSeries series;
    // For a local variable, where all lanes have one address and the pattern is that of their copies, this takes the
    // place of `op`. The variable's frame is so many calls out, and must be of this code and at this place.
    struct {
        const Op *op;
        const struct Code *code;
        uint64_t base;
        uint32_t calls;
    } local;
    uint64_t fresh_bytes; // that it was the first to write, less what it has spent on asking for pages
    NeverWritten never_written;
    uint32_t places[PAST_PLACES];
} AccessCache;

// A load or store has a number within its kernel, in an operand's place.
enum { ACCESS_NUMBER_OPERAND = OP_OPERANDS - 2 };
