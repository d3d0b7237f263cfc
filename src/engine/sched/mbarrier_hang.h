// Says why a phase of an mbarrier never ends.
#pragma once

#include "engine/instructions/mbarrier_history.h"

// In a pipeline one stuck barrier stops the others too. The later a cause is here, the likelier it is to be the first.
typedef enum HangCause {
    HANG_NONE,
    HANG_NO_SIGNAL,     // nothing has come in this phase
    HANG_FEW_ARRIVALS,  // some have come, and the rest may be held up elsewhere
    HANG_LOST_ARRIVALS, // some have come, and no thread is left that has not, or those that have not have exited
    HANG_IDLE_WAIT,     // arrivals are lacking, in a block where a wait has returned with no new phase ended
    HANG_MISSED_PHASE,  // the waiter has not seen the last phase end, and waits for the next
    HANG_BYTES,         // the bytes that came are not those expected
} HangCause;

typedef struct MbarrierHang {
    HangCause cause;
    const Warp *warp;
    const MbarrierHistory *history;
} MbarrierHang;

MbarrierHang mbarrier_hang_of(const Warp *warp, const MbarrierHistory *history);

// Writes the message and the hint, and adds to the details.
void mbarrier_hang_word(Finding *finding, const MbarrierHang *hang);
// Adds at most two locations: those that tell most of the cause.
void mbarrier_hang_locate(Finding *finding, const MbarrierHang *hang);
