// The host waits for a point, or asks after it.
#include "cuda/driver/exec/tasks.h"

#include "check/arithmetic/host_reads.h"
#include "cuda/driver/guard/guard.h"

#define MIN_LATENCY MILLISECONDS // a program cannot count on hardware to end its work sooner

void host_sees(const Clock *clock) {
    host_guard_check();
    if (work_host_sees(clock)) {
        host_reads_update();
        scheduler.memory->host_advanced();
    }
    virtual_flush_output();
}

// The point is the caller's own, since any other may change while it sleeps.
static void sleep_until(const Point *point) {
    HostWaiter waiter = {point, scheduler.waiters};
    scheduler.waiters = &waiter;
    scheduler.stall.blocked_at_turn = scheduler.stall.next_poll = 0;
    while (!point_is_reached(point)) driver_sleep(&scheduler.progress, 0);
    HostWaiter **link = &scheduler.waiters;
    while (*link != &waiter) link = &(*link)->next;
    *link = waiter.next;
}

void schedule_drain(const Point *point) {
    if (point_is_reached(point)) return;
    Point own = {0};
    point_join(&own, point);
    sleep_until(&own);
    point_clear(&own);
}

CUresult schedule_wait(const Point *point, Context *context) {
    if (point_is_reached(point)) {
        host_sees(&point->clock);
    } else {
        Point own = {0};
        point_join(&own, point);
        sleep_until(&own);
        host_sees(&own.clock);
        point_clear(&own);
    }
    context->sticky = context->fault;
    return context_sticky_error(context);
}

CUresult schedule_block(const Point *point, Context *context) {
    schedule_drain(point);
    virtual_flush_output();
    scheduler.submitted_at = 0;
    context->sticky = context->fault;
    return context_sticky_error(context);
}

CUresult schedule_query(const Point *point, Context *context) {
    // Work that ran at once must not let a single query, whose answer is ignored, pass for a wait.
    uint64_t now = monotonic_nanoseconds();
    bool is_too_soon = now - scheduler.submitted_at < MIN_LATENCY && scheduler.latest_serial &&
                       work_unseen(&point->clock) == scheduler.latest_serial;
    if (point_is_reached(point) && !is_too_soon) return schedule_wait(point, context);
    if (is_too_soon) scheduler.submitted_at = 0;
    driver_yield();
    return call_fail_quietly(CUDA_ERROR_NOT_READY);
}
