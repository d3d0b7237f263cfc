// The driver's state in each thread, its one lock, and its own threads.
#pragma once

#include "base/array.h"
#include "base/clock.h"
#include "finding/finding.h"

#include <cuda.h>
#include <pthread.h>

typedef struct Thread {
    ARRAY(CUcontext) contexts; // the last is current
    ARRAY(CUstream) streams;   // its own default streams, one for each context
    CUstreamCaptureMode capture_mode;
    HostStack callback_queued_at; // of the host function that it is running
    bool per_thread_call;         // the current call came through a _ptsz or _ptds symbol
    bool holds_lock;              // or is about to: it is set first and cleared last, for signal handlers
    bool in_callback, runs_kernel, needs_cleanup;
} Thread;

// `at_end` runs when a thread ends that has called thread_needs_cleanup.
MUST_CHECK bool threads_start(void (*at_end)(void *));

Thread *this_thread(void);
// Whether a signal handler has broken into a call on this thread, probably to exit. It must then wait for nothing.
static inline bool thread_is_interrupted(const Thread *thread) { return thread->holds_lock || thread->runs_kernel; }

void thread_needs_cleanup(void); // call it before giving the thread memory or streams

void driver_lock(void);
bool driver_lock_within(uint64_t nanoseconds); // for one who may hold what the lock's holder waits for
void driver_unlock(void);
// `hook` runs under the lock whenever that is let go on the way to the program's code, except in a fork's child.
void driver_before_unlock(void (*hook)(void));
bool driver_lock_is_at(uint64_t address);
// Lets go of the lock until the condition is signalled, or for about this long; 0 sets no limit.
void driver_sleep(pthread_cond_t *condition, uint64_t nanoseconds);
void driver_yield(void); // for a call that the program may poll; it too may let go of the lock

#define OUR_THREAD_NAME "warpcheck"
// Starts a thread of ours, which takes no asynchronous signals.
MUST_CHECK bool start_thread(void *(*body)(void *));
