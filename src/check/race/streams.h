// Order between pieces of work.
//
// Streams and events are not the only way to order work: running kernels can signal one another, or the host, through
// memory. Those signals are not followed one by one. Once one is seen, all work up to the signaller is trusted.
#pragma once

#include "check/race/shadow.h"

// Whether earlier work is ordered before `later` (NULL for the host), or trusted to be.
bool streams_ordered(uint64_t earlier, const Work *later);

// race_stream_access for scattered bytes, such as those that an index picks. The runs lie within the allocation,
// in the order of their starts.
void race_stream_runs(const Work *work, AccessKind kind, Allocation *allocation, const Range *runs, size_t count);

void streams_trust(uint64_t serial); // other work, or the host, has read its signal

// The host may poll without our seeing it. A launch that both fences at system scope and makes a strong write to memory
// that the host can read is trusted.
typedef enum HostStep { HOST_FENCED = 1, HOST_FLAGGED = 2 } HostStep;
void streams_note_for_host(RaceLaunch *launch, HostStep step);

// The launch has made a release in this allocation.
void streams_note_release(Allocation *allocation, const RaceLaunch *launch);

// Atomics that merely count are no signal: it takes a strong load, or a release on the other side.
static inline void streams_note_observation(const Access *access) {
    const RaceShadow *shadow = __atomic_load_n(&access->allocation->races, __ATOMIC_ACQUIRE);
    uint64_t serial = !shadow ? 0 : access->kind == ACCESS_READ ? shadow->signaller : shadow->releaser;
    if (UNLIKELY(serial)) streams_trust(serial);
}
