// One operation on a stream (a launch, copy, fill, free or callback), and its order against others.
#pragma once

#include "base/array.h"
#include "finding/finding.h"

// Kernels, by their serials, that another may overlap with until it runs griddepcontrol.wait. One that does not fit is
// left out, and so counts as ended.
enum { MAX_PREREQUISITES = 8 };
typedef struct Prerequisites {
    uint64_t serials[MAX_PREREQUISITES];
    unsigned count;
} Prerequisites;

bool prerequisites_hold(const Prerequisites *set, uint64_t serial); // false of a NULL set
void prerequisites_add(Prerequisites *set, uint64_t serial);        // leaves out 0, and work that the host has seen end

typedef struct Work {
    uint64_t serial;    // from 1, in the order of submission
    const char *call;   // "cudaMemcpyAsync"; it lasts as long as the process
    const char *kernel; // the display name, or NULL
    HostStack stack;
    const char *stream_name; // "the default stream", "stream 2"; it lasts as long as the process
    // Its place on its stream's timeline, and for each timeline how far everything is ordered before it.
    uint32_t timeline;
    uint64_t time;
    const struct Clock *clock;
    const Prerequisites
        *prerequisites; // of an early launch, else NULL: the clock holds them, but they are not before it
} Work;

// Whether the work with serial `earlier` is ordered before `later`, by streams, events or the host having seen it end.
// With `later` NULL: whether the host has seen it end. It takes no lock, and is true of work too old to be remembered.
bool work_is_before(uint64_t earlier, const Work *later);

// Whether the two are steps of one chain, so that one comes after the other.
bool work_share_timeline(uint64_t serial, uint64_t other);

// All work with a serial below this is ordered before everything that runs now or later.
uint64_t work_horizon(void);

// Copies the record of earlier work, without its clock, for a finding. Gives false if it is forgotten.
bool work_recall(uint64_t serial, Work *work);

// Words the wait that would put `earlier` before `later` (NULL for the host).
void work_suggest_wait(Text *hint, const Work *earlier, const Work *later);

// The rest is for the driver, which makes one call at a time.

// For each timeline, the time up to which its work is ordered before some point. A zeroed Clock is before everything.
typedef struct Clock {
    ARRAY(uint64_t) times;
} Clock;

void clock_join(Clock *clock, const Clock *other); // without memory, work is assumed to be ordered from then on
void clock_free(Clock *clock);
bool clock_holds(const Clock *clock, uint64_t serial);

// Work that has been submitted and has not really ended.
typedef struct OpenWork {
    Work work;
    Clock clock;
    Prerequisites prerequisites;
    uint64_t horizon;
    struct OpenWork *older, *newer;
} OpenWork;

// Submits work whose call, kernel, stack and stream_name are set. It follows `after` and all that the host has seen,
// and `after` is moved on past it.
void work_open(OpenWork *open, Clock *after);
// The same for a step of `whole`, such as a kernel in a graph's loop: it has the place of the whole in the order.
void work_open_step(OpenWork *step, const OpenWork *whole);
void work_close(OpenWork *open);
uint64_t work_next_serial(void);

// The host has waited for everything up to this clock. Gives whether any of that was news.
bool work_host_sees(const Clock *clock);
// The latest work before the clock that the host has not seen end; 0 if there is none.
uint64_t work_unseen(const Clock *clock);

// Something that the clocks cannot express has ordered work: takes all that has really ended as before all else.
void work_assume_ended_are_ordered(void);
