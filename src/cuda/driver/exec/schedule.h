// Running operations in their order. tasks.h says how.
#pragma once

#include "cuda/driver/core/core.h"

typedef struct Task Task;

// A place in the order of work, such as the end of a stream. The clock says what is before it, for the checks; the
// tasks are those that must really end before it is reached. A zeroed Point is before everything.
typedef struct Point {
    Clock clock;
    ARRAY(Task *) tasks;
    uint64_t kernel;             // the serial of the kernel that ends here, if the next may overlap with it; else 0
    Prerequisites prerequisites; // in the clock, but a kernel that comes next must wait for them itself
} Point;

void point_join(Point *point, const Point *other);
// Likewise, but the kernel that ends at `other` becomes a prerequisite.
void point_join_early(Point *point, const Point *other);
void point_clear(Point *point); // frees it
bool point_is_reached(const Point *point);

// What the scheduler asks of memory, which is in a room above.
typedef struct MemoryHooks {
    void (*host_advanced)(void); // the host has seen more work end
    bool (*any_exported)(void);  // another process may have some, and so may release what waits
} MemoryHooks;

MUST_CHECK bool schedule_start(const MemoryHooks *memory); // starts the guard too

// Queues an operation, which it retains, behind the point, and moves the point past it. Nothing runs yet.
MUST_CHECK CUresult schedule_add(Point *point, Operation *operation, Context *context, const char *stream_name);

// Runs what is ready on this thread for a short while, and leaves the rest to the executor. Waits.
void schedule_advance(void);
void schedule_wake(void); // leaves it all to our threads

// Waits until the point is reached. The first leaves it at that; the second lets the host see it.
void schedule_drain(const Point *point);
MUST_CHECK CUresult schedule_wait(const Point *point, Context *context);
// For CUDA_LAUNCH_BLOCKING: like schedule_wait, but the host sees nothing end, so races that it hides are still found.
MUST_CHECK CUresult schedule_block(const Point *point, Context *context);
// Like schedule_wait if the point is reached, else gives CUDA_ERROR_NOT_READY.
MUST_CHECK CUresult schedule_query(const Point *point, Context *context);

// The process is ending: gives work that is still queued a last chance to be checked. Waits. Unless that
// `is_certain`, as it is not before an exec, no work is ended as deadlocked.
void schedule_finish(bool is_certain);

// Waits until no kernel is running; none starts until the lock is next let go. Call it before freeing what one may use.
void device_pause(void);

// For an operation's `run`: calls `compute` outside the driver's lock, as a kernel runs. It may use the bytes of
// allocations and the operation itself, and nothing else of the driver's.
void device_compute(void (*compute)(void *), void *argument);

bool schedule_has_faulted(void); // in any context, ever
