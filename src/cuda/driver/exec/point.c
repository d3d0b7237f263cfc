#include "cuda/driver/exec/tasks.h"

static bool point_holds(const Point *point, const Task *task) {
    ARRAY_EACH (held, &point->tasks)
        if (*held == task) return true;
    return false;
}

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

void point_join(Point *point, const Point *other) {
    Prerequisites prerequisites = {0};
    keep_prerequisites(&prerequisites, point, other);
    keep_prerequisites(&prerequisites, other, point);
    point->prerequisites = prerequisites;
    if (point->kernel && point_follows(other, point->kernel)) point->kernel = 0;
    clock_join(&point->clock, &other->clock);
    size_t kept = 0;
    ARRAY_EACH (held, &point->tasks) {
        Task *task = *held;
        bool implied = task->successors.count && point_holds(other, task->successors.items[task->successors.count - 1]);
        if (task_is_done(task) || implied)
            task_release(task);
        else
            point->tasks.items[kept++] = task;
    }
    point->tasks.count = kept;
    ARRAY_EACH (task, &other->tasks) {
        if (task_is_done(*task) || point_holds(point, *task)) continue;
        if (ARRAY_PUSH(&point->tasks, *task))
            (*task)->references++;
        else
            finding_our_failure("no memory for the order of streams");
    }
}

void point_clear(Point *point) {
    ARRAY_EACH (task, &point->tasks) task_release(*task);
    ARRAY_FREE(&point->tasks);
    clock_free(&point->clock);
    point->kernel = point->prerequisites.count = 0;
}

bool point_is_reached(const Point *point) {
    ARRAY_EACH (task, &point->tasks)
        if (!task_is_done(*task)) return false;
    return true;
}
