// What we keep in each of the program's contexts, so that rewritten kernels can run there.
#pragma once

#include "gpu/interpose/driver.h"
#include "gpu/monitor/monitor.h"

#include <pthread.h>

typedef struct ContextState {
    CUcontext context;
    uint64_t serial; // never reused, unlike the context's handle
    CUstream stream; // ours; it waits for no other
    CUdeviceptr device_state, marks;
    struct PinnedState *memory;
    uint64_t heap_limit;
    uint64_t modules_ready; // belongs to module.c
    pthread_mutex_t lock;
    uint64_t generation;               // of the allocations, as the device's tables have them
    size_t asked_stack, largest_frame; // the first is 0 until the stack has been deepened
    bool wants_deeper_stack;
} ContextState;

// The current context's. NULL if there is no context, or, with `creates` false, if it has none yet.
ContextState *context_state_current(bool creates);
void context_state_close(CUcontext context);
size_t context_state_count(void); // that have been open at once
void context_state_each(void (*visit)(ContextState *state));

// Brings the kernels' caches up to date with the allocations.
void context_state_refresh(ContextState *state);
void context_state_expect_work(ContextState *state);

// Copies to the device without waiting for the program's work, even while it captures a graph.
CUresult context_state_write(const ContextState *state, CUdeviceptr to, const void *from, size_t size);

// Checks make frames larger, so recursion is given a deeper stack than the program asked for, before the next work.
void context_state_deepen_stack(ContextState *state, size_t kernel_frame);

typedef enum LaunchProgress { PROGRESS_UNMARKED, PROGRESS_QUEUED, PROGRESS_STARTED, PROGRESS_ENDED } LaunchProgress;

// Has the stream note, in host memory, that it has come this far with a launch.
void context_state_mark(const ContextState *state, CUstream stream, uint64_t serial, LaunchProgress progress);
LaunchProgress context_state_progress(uint64_t serial);

// Between these, this thread's calls do not disturb a graph's capture.
CUstreamCaptureMode relax_capture(void);
void restore_capture(CUstreamCaptureMode mode);
bool is_capturing(CUstream stream);
// The same, but cheap while nothing is captured, and false of a stream that is not valid then.
static inline bool is_captured(CUstream stream) { return is_any_capture_open() && is_capturing(stream); }

// The limits of the current context's device, or of the first.
const Profile *device_profile(void);
