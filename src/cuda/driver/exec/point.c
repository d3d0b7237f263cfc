#include "cuda/driver/exec/tasks.h"

enum { FEW_TASKS = 32 };

static bool point_follows(const Point *point, uint64_t serial) {
    return clock_holds(&point->clock, serial) && !prerequisites_hold(&point->prerequisites, serial);
}

// Those of one point's prerequisites that the other does not put in order.
static void keep_prerequisites(Prerequisites *kept, const Point *point, const Point *other) {
    for (unsigned i = 0; i < point->prerequisites.count; i++)
        if (!point_follows(other, point->prerequisites.serials[i]))
            prerequisites_add(kept, point->prerequisites.serials[i]);
}

void point_join_early(Point *point, const Point *other) {
    Point early = *other;
    prerequisites_add(&early.prerequisites, other->kernel);
    point_join(point, &early);
}

static uint64_t new_mark(void) {
    static uint64_t marks;
    return ++marks;
}

// Drops the tasks that have ended, that it holds twice, or that one of `other` follows. Gives the mark of the rest.
static uint64_t prune(Point *point, const Point *other) {
    uint64_t in_other = new_mark(), held = new_mark();
    ARRAY_EACH (task, &other->tasks) (*task)->mark = in_other;
    size_t kept = 0;
    ARRAY_EACH (each, &point->tasks) {
        Task *task = *each;
        bool implied = task->successors.count && task->successors.items[task->successors.count - 1]->mark == in_other;
        if (task_is_done(task) || implied || task->mark == held) {
            task_release(task);
        } else {
            task->mark = held;
            point->tasks.items[kept++] = task;
        }
    }
    point->tasks.count = kept;
    bool has_room UNUSED = kept <= FEW_TASKS || ARRAY_RESERVE(&point->tasks, 2 * kept);
    return held;
}

void point_join(Point *point, const Point *other) {
    Prerequisites prerequisites = {0};
    keep_prerequisites(&prerequisites, point, other);
    keep_prerequisites(&prerequisites, other, point);
    point->prerequisites = prerequisites;
    if (point->kernel && point_follows(other, point->kernel)) point->kernel = 0;
    clock_join(&point->clock, &other->clock);
    // A wide graph joins thousands of points into one, so a long list is gone through only when it is full.
    size_t needed = point->tasks.count + other->tasks.count;
    bool is_long = point->tasks.count > FEW_TASKS;
    uint64_t held = is_long && needed <= point->tasks.capacity ? new_mark() : prune(point, other);
    if (!ARRAY_RESERVE(&point->tasks, point->tasks.count + other->tasks.count)) {
        finding_our_failure("no memory for the order of streams");
        return;
    }
    for (size_t i = 0, count = other->tasks.count; i < count; i++) {
        Task *task = other->tasks.items[i];
        if (task_is_done(task) || task->mark == held) continue;
        task->mark = held;
        task->references++;
        point->tasks.items[point->tasks.count++] = task;
    }
}

void point_clear(Point *point) {
    ARRAY_EACH (task, &point->tasks) task_release(*task);
    ARRAY_FREE(&point->tasks);
    clock_free(&point->clock);
    point->kernel = point->prerequisites.count = 0;
}

bool point_is_reached(const Point *point) {
    // The latest are the likeliest to be left.
    for (size_t i = point->tasks.count; i--;)
        if (!task_is_done(point->tasks.items[i])) return false;
    return true;
}
