#include "check/race/trace.h"

enum { MAX_STEPS = 1 << 14 };

static TraceStep no_step;

void trace_restart(Trace *trace, bool follows, bool was_suspect) {
    if (UNLIKELY(was_suspect && trace->has_widened)) {
        trace_free(trace);
        *trace = (Trace){.is_exact = true};
    }
    trace->has_widened = false;
    trace->first = follows ? trace->firsts[++trace->barriers % TRACE_GUESSES] : 0;
    trace->next = trace->first ? &trace->steps.items[trace->first] : &no_step;
    trace->state = follows ? TRACE_FOLLOWING : TRACE_OFF;
    trace->path.count = 0;
}

// Gives the end of the segment so far. One of which no step has been taken was only a guess.
static uint32_t end_segment(Trace *trace) {
    if (trace->first && trace->next == &trace->steps.items[trace->first]) trace->first = 0;
    if (!trace->first) trace->next = &no_step;
    return trace->first ? trace->next - trace->steps.items : 1;
}

static uint64_t branch_key(uint32_t parent, const TraceStep *step, bool is_optional) {
    return hash_mix(step->place + step->rest * 0x9e3779b97f4a7c15u + (uintptr_t)step->repeats,
                    (uint64_t)parent << WARP_SIZE | (is_optional ? 0 : step->lanes));
}

static bool take_branch(Trace *trace, const TraceStep *step, bool is_optional) {
    uint32_t end = end_segment(trace),
             child = (uintptr_t)map_get(&trace->branches, branch_key(end - 1, step, is_optional));
    if (!child || !trace_step_admits(&trace->steps.items[child], step) ||
        (trace->first && !ARRAY_PUSH(&trace->path, (TraceSegment){trace->first, end})))
        return false;
    if (!trace->first) trace->firsts[trace->barriers % TRACE_GUESSES] = child;
    trace->first = child;
    trace->next = &trace->steps.items[child];
    return trace_follows(trace, step);
}

bool trace_branch(Trace *trace, const TraceStep *step) {
    ASSERT(trace->state == TRACE_FOLLOWING);
    end_segment(trace);
    TraceStep *from = trace->next;
    while (!take_branch(trace, step, false) && !take_branch(trace, step, true)) {
        if (!trace->next->optional) {
            trace->next = from;
            return false;
        }
        trace->next->taken = trace->next->silent = 0;
        trace->next++;
        if (trace_follows(trace, step)) break;
    }
    return true;
}

static void visit_segment(const Trace *trace, TraceSegment segment, TraceVisitor *visit, void *context) {
    for (uint32_t at = segment.first; at < segment.end; at++) visit(context, &trace->steps.items[at]);
}

void trace_unwind(Trace *trace, TraceVisitor *visit, void *context) {
    ASSERT(trace->state == TRACE_FOLLOWING);
    uint32_t end = end_segment(trace);
    ARRAY_EACH (segment, &trace->path) visit_segment(trace, *segment, visit, context);
    if (trace->first) visit_segment(trace, (TraceSegment){trace->first, end}, visit, context);
    trace->next = &no_step;
    trace->parent = end - 1;
    trace->state = TRACE_RECORDING;
}

void trace_record(Trace *trace, const TraceStep *step, int64_t *budget) {
    size_t count = trace->steps.count, capacity = trace->steps.capacity;
    // A branch leaves a zeroed step before it, and so does the first of all.
    bool continues = trace->parent && trace->parent + 2 == count;
    uint32_t number = continues ? count - 1 : max_u64(count, 1);
    trace->state = TRACE_OFF;
    if (number >= MAX_STEPS || (number + 2 > capacity && __atomic_load_n(budget, __ATOMIC_RELAXED) <= 0) ||
        !ARRAY_RESERVE(&trace->steps, number + 2) ||
        (!continues &&
         !map_put(&trace->branches, branch_key(trace->parent, step, step->optional), (void *)(uintptr_t)number)))
        return;
    if (trace->steps.capacity > capacity)
        __atomic_sub_fetch(budget, (trace->steps.capacity - capacity) * sizeof *step, __ATOMIC_RELAXED);
    if (!trace->steps.items) return;
    // An optional step takes the place of the one that was too narrow.
    TraceStep *rival = trace->parent ? &trace->steps.items[trace->parent + 1] : NULL;
    if (rival && step->optional && trace_same_place(rival, step)) *rival = (TraceStep){0};
    trace->steps.items[number] = *step;
    trace->steps.items[number + 1] = (TraceStep){0};
    trace->steps.count = number + 2;
    trace->parent = number;
    trace->state = TRACE_RECORDING;
}

void trace_free(Trace *trace) {
    ARRAY_FREE(&trace->path);
    ARRAY_FREE(&trace->steps);
    map_free(&trace->branches);
}
