// Where undefined bits come from, and the finding for when they come to matter.
#pragma once

#include "check/thread_set.h"

// Says where undefined bits came from, and whether they have been through arithmetic. It means nothing without them.
typedef uint32_t Taint;
#define TAINT_COMPUTED ((Taint)1 << 31)
// The value stands in for a bad access that was reported already. Nothing that follows from it is reported.
#define TAINT_EXCUSED ((Taint)1)

// The bits are no never-written ones, but a bad value's; check/arithmetic/fault.h has the rest of such a taint.
#define TAINT_FAULT ((Taint)1 << 30)

static inline bool taint_is_fault(Taint taint) { return taint & TAINT_FAULT; }
static inline bool taint_is_excused(Taint taint) { return (taint & ~TAINT_COMPUTED) == TAINT_EXCUSED; }

typedef enum OriginKind {
    ORIGIN_MEMORY,      // the first load of never-written memory
    ORIGIN_VARIABLE,    // a register that was never assigned
    ORIGIN_ABSENT_LANE, // a shuffle from a lane that took no part
} OriginKind;

typedef struct Origin {
    OriginKind kind;
    Site site;
    Object object;
    uint64_t offset; // into the object; for ORIGIN_ABSENT_LANE, that lane
    LaunchShape shape;
    uint64_t block;
    uint32_t thread;
    uint64_t launch; // its serial
} Origin;

// The first origin with each site and object is kept, for good. Gives 0 for one that is to count as defined.
// Thread-safe.
Taint origin_intern(const Origin *origin);

// Puts the origin of any taint into words, and gives where it is. False for one that has none.
typedef struct OriginPlace {
    Site site;
    const char *kernel; // the display name
    uint64_t launch;    // its serial; 0 if that is not known
    uint64_t block;
    uint32_t thread;
} OriginPlace;
bool origin_describe(Taint taint, Text *words, OriginPlace *place);

// Whether uses of the value have been reported as an error so often that more would tell nothing.
bool origin_is_settled(Taint taint);

typedef enum UseKind {
    USE_BRANCH,
    USE_ADDRESS,
    USE_PRINT,
    USE_HOST_MEMORY,
    USE_FETCH,
    USE_ROUTINE,
    USE_UNFETCHED, // it is in global memory when that is freed, or when the run ends
} UseKind;

typedef struct Use {
    UseKind kind;
    Site site;        // in a kernel
    const char *call; // for USE_FETCH and USE_ROUTINE, with the next two
    HostStack stack;
    const Allocation *fetched;
    uint64_t count;
} Use;

// One finding covers all uses of what came from one object.
void origin_report(Taint taint, const Use *use);
