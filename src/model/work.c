// The order of work, by vector clocks.
//
// A timeline is a chain: each work on it is ordered after the one before, and its time is its serial. Timelines do not
// belong to streams. New work takes the first one whose last entry is already before it, so their number is that of the
// works that are unordered at once, however many streams and graphs come and go. Then "A is before B" is one
// comparison: B's clock has reached A's time on A's timeline.
//
// The process has one host clock: what any thread has waited for, all have seen. The last REMEMBERED works have a
// record in a ring. Everything below `horizon` is before all work that is open, and is never looked up.
//
// One thread at a time changes all this. Others read it with no lock, so what they read is stored atomically.
#include "model/work.h"

#include "base/invariant.h"

#include <string.h>

enum { REMEMBERED = 1 << 16, MAX_TIMELINES = 1024 };

typedef struct WorkRecord {
    uint64_t serial; // 0 while it is being rewritten
    uint64_t time;
    const char *call, *kernel, *stream_name;
    HostStack stack;
    uint32_t timeline;
    uint64_t ended_in; // the era in which it really ended, or 0
} WorkRecord;

static WorkRecord records[REMEMBERED];
static uint64_t next_serial = 1, oldest_unseen = 1;
static uint64_t horizon = 1;
static uint64_t last_times[MAX_TIMELINES];
static uint64_t host_times[MAX_TIMELINES];
static uint32_t timeline_count;
static OpenWork *oldest_open, *newest_open;
static uint64_t era = 1; // work that ended in an earlier era counts as before everything
static bool order_is_lost;

static void lose_order(void) {
    __atomic_store_n(&order_is_lost, true, __ATOMIC_RELEASE);
    finding_our_failure("no memory for the order of streams");
}

static bool clock_widen(Clock *clock, size_t count) {
    if (count <= clock->times.count) return true;
    if (!ARRAY_RESERVE(&clock->times, count)) {
        lose_order();
        return false;
    }
    memset(clock->times.items + clock->times.count, 0, (count - clock->times.count) * sizeof(uint64_t));
    clock->times.count = count;
    return true;
}

static uint64_t clock_time(const Clock *clock, uint32_t timeline) {
    return timeline < clock->times.count ? clock->times.items[timeline] : 0;
}

void clock_join(Clock *clock, const Clock *other) {
    if (!clock_widen(clock, other->times.count)) return;
    for (size_t i = 0; i < other->times.count; i++)
        clock->times.items[i] = max_u64(clock->times.items[i], other->times.items[i]);
}

void clock_free(Clock *clock) { ARRAY_FREE(&clock->times); }

static void move_horizon(void) {
    if (next_serial - oldest_unseen > REMEMBERED) oldest_unseen = next_serial - REMEMBERED;
    for (; oldest_unseen < next_serial; oldest_unseen++) {
        const WorkRecord *record = &records[oldest_unseen % REMEMBERED];
        if (host_times[record->timeline] < record->time) break;
    }
    uint64_t reached = oldest_open ? oldest_open->horizon : oldest_unseen;
    if (reached > horizon) __atomic_store_n(&horizon, reached, __ATOMIC_RELEASE);
}

static uint32_t choose_timeline(const Clock *clock) {
    uint32_t stalest = 0;
    for (uint32_t timeline = 0; timeline < timeline_count; timeline++) {
        if (clock_time(clock, timeline) >= last_times[timeline]) return timeline;
        if (last_times[timeline] < last_times[stalest]) stalest = timeline;
    }
    if (timeline_count < MAX_TIMELINES) return timeline_count++;
    finding_unchecked("races among more than %d streams or graph branches at once", MAX_TIMELINES);
    return stalest;
}

static void remember(OpenWork *open) {
    const Work *work = &open->work;
    WorkRecord *record = &records[work->serial % REMEMBERED];
    __atomic_store_n(&record->serial, 0, __ATOMIC_RELAXED);
    __atomic_thread_fence(__ATOMIC_RELEASE);
    record->time = work->time;
    __atomic_store_n(&record->ended_in, 0, __ATOMIC_RELAXED);
    record->call = work->call;
    record->kernel = work->kernel;
    record->stream_name = work->stream_name;
    record->stack = work->stack;
    record->timeline = work->timeline;
    __atomic_store_n(&record->serial, work->serial, __ATOMIC_RELEASE);

    open->older = newest_open;
    open->newer = NULL;
    *(newest_open ? &newest_open->newer : &oldest_open) = open;
    newest_open = open;
}

void work_open(OpenWork *open, Clock *after) {
    Work *work = &open->work;
    if (clock_widen(after, timeline_count))
        for (uint32_t i = 0; i < timeline_count; i++)
            after->times.items[i] = max_u64(after->times.items[i], host_times[i]);
    work->timeline = choose_timeline(after);
    work->time = work->serial = next_serial++;
    ASSERT(last_times[work->timeline] < work->time && horizon <= oldest_unseen);
    last_times[work->timeline] = work->time;
    if (clock_widen(after, timeline_count)) after->times.items[work->timeline] = work->time;

    open->clock.times.count = 0;
    clock_join(&open->clock, after);
    work->clock = &open->clock;
    open->horizon = oldest_unseen;
    remember(open);
}

void work_open_step(OpenWork *step, const OpenWork *whole) {
    step->work.serial = next_serial++;
    step->work.timeline = whole->work.timeline;
    step->work.time = whole->work.time;
    step->work.clock = whole->work.clock;
    step->horizon = whole->horizon;
    remember(step);
}

uint64_t work_next_serial(void) { return next_serial; }

void work_close(OpenWork *open) {
    *(open->older ? &open->older->newer : &oldest_open) = open->newer;
    *(open->newer ? &open->newer->older : &newest_open) = open->older;
    WorkRecord *record = &records[open->work.serial % REMEMBERED];
    if (record->serial == open->work.serial) __atomic_store_n(&record->ended_in, era, __ATOMIC_RELAXED);
    clock_free(&open->clock);
    move_horizon();
}

bool work_host_sees(const Clock *clock) {
    bool is_news = false;
    for (size_t i = 0; i < clock->times.count; i++) {
        if (clock->times.items[i] <= host_times[i]) continue;
        __atomic_store_n(&host_times[i], clock->times.items[i], __ATOMIC_RELEASE);
        is_news = true;
    }
    if (is_news) move_horizon();
    return is_news;
}

uint64_t work_unseen(const Clock *clock) {
    uint64_t latest = 0;
    for (size_t i = 0; i < clock->times.count; i++)
        if (clock->times.items[i] > host_times[i]) latest = max_u64(latest, clock->times.items[i]);
    return latest;
}

void work_assume_ended_are_ordered(void) { __atomic_add_fetch(&era, 1, __ATOMIC_SEQ_CST); }

uint64_t work_horizon(void) { return __atomic_load_n(&horizon, __ATOMIC_ACQUIRE); }

bool work_recall(uint64_t serial, Work *work) {
    const WorkRecord *record = &records[serial % REMEMBERED];
    if (!serial || __atomic_load_n(&record->serial, __ATOMIC_ACQUIRE) != serial) return false;
    *work = (Work){.serial = serial,
                   .call = record->call,
                   .kernel = record->kernel,
                   .stack = record->stack,
                   .stream_name = record->stream_name,
                   .timeline = record->timeline,
                   .time = record->time};
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    return __atomic_load_n(&record->serial, __ATOMIC_RELAXED) == serial;
}

bool clock_holds(const Clock *clock, uint64_t serial) {
    Work work;
    return !work_recall(serial, &work) || clock_time(clock, work.timeline) >= work.time;
}

bool prerequisites_hold(const Prerequisites *set, uint64_t serial) {
    for (unsigned i = 0; set && i < set->count; i++)
        if (set->serials[i] == serial) return true;
    return false;
}

void prerequisites_add(Prerequisites *set, uint64_t serial) {
    if (serial && set->count < MAX_PREREQUISITES && !prerequisites_hold(set, serial) && !work_is_before(serial, NULL))
        set->serials[set->count++] = serial;
}

bool work_is_before(uint64_t earlier, const Work *later) {
    Work work;
    if (earlier < work_horizon() || __atomic_load_n(&order_is_lost, __ATOMIC_ACQUIRE) || !work_recall(earlier, &work))
        return true;
    uint64_t ended_in = __atomic_load_n(&records[earlier % REMEMBERED].ended_in, __ATOMIC_ACQUIRE);
    if (ended_in && ended_in < __atomic_load_n(&era, __ATOMIC_ACQUIRE)) return true;
    if (later)
        return clock_time(later->clock, work.timeline) >= work.time &&
               !prerequisites_hold(later->prerequisites, earlier);
    return __atomic_load_n(&host_times[work.timeline], __ATOMIC_ACQUIRE) >= work.time;
}

bool work_share_timeline(uint64_t serial, uint64_t other) {
    Work a, b;
    return serial == other || (work_recall(serial, &a) && work_recall(other, &b) && a.timeline == b.timeline);
}

void work_suggest_wait(Text *hint, const Work *earlier, const Work *later) {
    const char *what = earlier->kernel ? earlier->kernel : earlier->call;
    if (!later)
        text_printf(hint, "wait for %s first: call cudaStreamSynchronize on %s, or cudaDeviceSynchronize", what,
                    earlier->stream_name);
    else if (!later->kernel && prerequisites_hold(later->prerequisites, earlier->serial))
        text_printf(hint, "a programmatic event happens before %s ends; let %s wait for an event recorded after it",
                    what, later->call);
    else if (prerequisites_hold(later->prerequisites, earlier->serial))
        text_printf(hint,
                    "%s is launched early, and %s may run until it calls cudaGridDependencySynchronize() "
                    "(griddepcontrol.wait); call that before this access",
                    later->kernel, what);
    else if (later->stream_name == earlier->stream_name)
        text_printf(hint, "nothing in the graph orders these two nodes; add a dependency on %s", what);
    else
        text_printf(hint,
                    "call cudaEventRecord on %s after %s, then cudaStreamWaitEvent on %s before %s; or use one stream",
                    earlier->stream_name, what, later->stream_name, later->kernel ? later->kernel : later->call);
}
