// The life of a task, and the turn that the submitting thread gives it.
#include "cuda/driver/exec/tasks.h"

#include "cuda/driver/core/syscall_dispatch.h"
#include "cuda/driver/guard/threads.h"
#include "finding/early_stop.h"
#include "finding/launch_counts.h"

#include <string.h>

#define SUBMITTER_TURN (100 * MILLISECONDS)
// The host's accesses are judged only once a kernel has ended, so it pays to see one to its end.
#define GUARDED_TURN (5000 * MILLISECONDS)
enum { MAX_QUEUED = 1024 };

Scheduler scheduler = {.generation = 1, .progress = PTHREAD_COND_INITIALIZER};
static bool has_faulted;

bool schedule_start(const MemoryHooks *memory) {
    scheduler.memory = memory;
    return host_guard_start(&guarded_queue);
}

void task_enqueue(TaskQueue *queue, Task *task) {
    ASSERT((task->state == TASK_BLOCKED || task->state == TASK_RUNNING) && !task->predecessors);
    task->state = TASK_READY;
    task->next = NULL;
    *(queue->first ? &queue->last->next : &queue->first) = task;
    queue->last = task;
    queue->count++;
}

Task *task_dequeue(TaskQueue *queue) {
    Task *task = queue->first;
    ASSERT(this_thread()->holds_lock && queue->count && task->state == TASK_READY &&
           !task->next == (queue->count == 1));
    task->state = TASK_RUNNING;
    queue->first = task->next;
    queue->count--;
    return task;
}

static void make_ready(Task *task) {
    task_enqueue(task->operation->type->node_type == CU_GRAPH_NODE_TYPE_HOST ? &scheduler.calls : &scheduler.fresh,
                 task);
}

// A kernel may come by any pointer. Other operations hold their addresses, somewhere among their words.
static bool may_use_host_memory(Operation *operation) {
    const OperationType *type = operation->type;
    if (type->is_marker || type->node_type == CU_GRAPH_NODE_TYPE_HOST) return false;
    if (type->begin_launch || type->next_step) return true;
    for (size_t at = sizeof *operation, size = operation->size; at + 8 <= size; at += 8) {
        uint64_t word;
        memcpy(&word, (const char *)operation + at, sizeof word);
        const Allocation *allocation = allocation_holding(word);
        if (allocation && allocation_on_host(allocation)) return true;
    }
    return false;
}

// A copy knows which two allocations it touches.
static bool tells_guard_itself(const Task *task) {
    return task->operation->type->node_type == CU_GRAPH_NODE_TYPE_MEMCPY;
}

static Task *task_create(Operation *operation, Context *context, const char *stream_name) {
    Task *task = calloc(1, sizeof *task);
    if (!task) return NULL;
    task->operation = operation_retain(operation);
    task->context = operation->type->begin_launch ? operation->context : context;
    task->references = 1;
    task->open.work = (Work){
        .call = operation->call, .kernel = operation->kernel, .stack = operation->stack, .stream_name = stream_name};
    scheduler.unfinished++;
    if (operation->type->begin_launch) {
        scheduler.unfinished_launches++;
        launch_count_queued();
    }
    if (host_guard_is_watching()) {
        scheduler.unfinished_on_host += task->uses_host = may_use_host_memory(operation);
        host_guard_update_for(NULL);
    }
    return task;
}

static void block_on(Task *task, Task *blocker) {
    ASSERT(task != blocker && !task_is_done(blocker) && !task_is_done(task) && task->state != TASK_READY);
    task->state = TASK_BLOCKED;
    if (ARRAY_PUSH(&blocker->successors, task))
        task->predecessors++;
    else
        finding_our_failure("no memory for the order of streams");
}

// A kernel still runs after its prerequisites have ended. Only the race check takes them to overlap.
static void take_prerequisites(Task *task, Point *point) {
    bool is_kernel = task->operation->type->begin_launch;
    if (task->operation->starts_early) prerequisites_add(&point->prerequisites, point->kernel);
    CUgraphNodeType type = task->operation->type->node_type;
    bool may_overlap = is_kernel || type == CU_GRAPH_NODE_TYPE_MEMCPY || type == CU_GRAPH_NODE_TYPE_MEMSET;
    if (may_overlap && point->prerequisites.count) {
        task->open.prerequisites = point->prerequisites;
        task->open.work.prerequisites = &task->open.prerequisites;
    }
    if (!task->operation->type->is_marker) point->prerequisites.count = 0;
    point->kernel = is_kernel ? task->open.work.serial : 0;
}

CUresult schedule_add(Point *point, Operation *operation, Context *context, const char *stream_name) {
    Task *task = ARRAY_RESERVE(&point->tasks, 1) ? task_create(operation, context, stream_name) : NULL;
    if (!task) return CUDA_ERROR_OUT_OF_MEMORY;
    if (!operation->type->is_marker) {
        work_open(&task->open, &point->clock);
        scheduler.latest_serial = task->open.work.serial;
    }
    take_prerequisites(task, point);
    ARRAY_EACH (earlier, &point->tasks) {
        if (!task_is_done(*earlier)) block_on(task, *earlier);
        task_release(*earlier);
    }
    point->tasks.items[0] = task;
    point->tasks.count = 1;
    task->references++;
    if (!task->predecessors) make_ready(task);
    return CUDA_SUCCESS;
}

void task_finish(Task *task, CUresult result) {
    ASSERT(task->state == TASK_RUNNING && !task->predecessors && scheduler.unfinished >= scheduler.unfinished_on_host &&
           scheduler.unfinished);
    if (task->launch) result = launch_end(task->launch);
    if (result && !task->context->fault) task->context->fault = result;
    has_faulted |= result != CUDA_SUCCESS;
    scheduler.unfinished_on_host -= task->uses_host;
    scheduler.host_work_is_waived = false;
    if (!task->operation->type->is_marker) {
        if (!scheduler.busy) host_guard_work_ends();
        if (tells_guard_itself(task))
            host_guard_update_for(NULL);
        else
            host_guard_update();
        work_close(&task->open);
    }
    ARRAY_EACH (successor, &task->successors)
        if (!--(*successor)->predecessors) make_ready(*successor);
    ARRAY_FREE(&task->successors);
    if (task->operation->type->begin_launch) {
        scheduler.unfinished_launches--;
        launch_count_retired();
    }
    operation_release(task->operation);
    task->state = TASK_DONE;
    task_release(task);
    scheduler.unfinished--;
    ASSERT(scheduler.unfinished >= scheduler.fresh.count + scheduler.slow.count + scheduler.calls.count);
    stall_clear();
    if (!scheduler.waiters && host_thread_is_ours())
        host_guard_refresh(); // else that is done on the way back to the program
    pthread_cond_broadcast(&scheduler.progress);
}

// Queues the next part of a task that has several; the task is ready again when that part is done.
static void run_step(Task *task) {
    Operation *part = task->operation->type->next_step(task->operation);
    Task *step = part ? task_create(part, task->context, task->open.work.stream_name) : NULL;
    if (!step) {
        task_finish(task, part ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_SUCCESS);
        return;
    }
    if (!part->type->is_marker) work_open_step(&step->open, &task->open);
    block_on(task, step);
    make_ready(step);
}

void device_take(void) {
    ASSERT(!scheduler.busy);
    scheduler.busy = this_thread()->runs_kernel = true;
    host_trap_pause();
    driver_unlock();
}

void device_leave(void) {
    driver_lock();
    ASSERT(scheduler.busy);
    host_trap_resume();
    scheduler.busy = this_thread()->runs_kernel = false;
    if (scheduler.hosts_pausing) pthread_cond_broadcast(&scheduler.progress);
}

void device_compute(void (*compute)(void *), void *argument) {
    device_take();
    compute(argument);
    device_leave();
}

// It keeps the driver's lock, so no other thread gets past its next call.
static void stop_early(void) {
    for (const Task *task = scheduler.slow.first; task; task = task->next)
        if (task->launch) launch_cut_short(task->launch);
    virtual_flush_output();
    early_stop_obey();
}

// Every launch passes through here.
static void run_launch(Task *task, uint64_t nanoseconds) {
    if (!task->launch) {
        CUresult result = task->operation->type->begin_launch(task->operation, &task->open.work, &task->launch);
        if (!task->launch) {
            task_finish(task, result);
            return;
        }
    }
    LaunchState state = LAUNCH_STALLED;
    if (task->ran_in != scheduler.generation || launch_may_wake(task->launch)) {
        task->ran_in = scheduler.generation; // a turn that gets anywhere ends the generation
        device_take();
        state = launch_run(task->launch, nanoseconds);
        device_leave();
    }

    scheduler.has_checked_launch |= state != LAUNCH_RUNNING;
    if (state == LAUNCH_DONE)
        task_finish(task, CUDA_SUCCESS);
    else
        task_enqueue(&scheduler.slow, task);
    if (state == LAUNCH_RUNNING) stall_clear();
    if (state == LAUNCH_STALLED) scheduler.stall.turns++;
    if (UNLIKELY(early_stop_is_asked())) stop_early();
}

void task_run(Task *task, uint64_t nanoseconds) {
    ASSERT(task->state == TASK_RUNNING && !scheduler.busy && !scheduler.hosts_pausing);
    const OperationType *type = task->operation->type;
    if (!type->is_marker && !tells_guard_itself(task)) host_guard_work_begins();
    if (task->context->fault && !type->is_marker) {
        task_finish(task, CUDA_SUCCESS);
    } else if (type->begin_launch) {
        run_launch(task, nanoseconds);
    } else if (type->next_step) {
        run_step(task);
    } else {
        CUresult result = type->run ? type->run(task->operation, &task->open.work) : CUDA_SUCCESS;
        if (result != CUDA_ERROR_NOT_READY) {
            task_finish(task, result);
            return;
        }
        task_enqueue(&scheduler.slow, task);
        scheduler.stall.turns++;
        scheduler.generation++; // a batch may write some words before it waits for another
    }
}

void schedule_advance(void) {
    ApiCall *call = call_suspend();
    uint64_t deadline = 0, length = host_guard_is_watching() ? GUARDED_TURN : SUBMITTER_TURN;
    for (unsigned turn = 0; scheduler.fresh.count && !scheduler.busy && !scheduler.hosts_pausing; turn++) {
        if (turn == 1) deadline = monotonic_nanoseconds() + length;
        if (turn > 1 && monotonic_nanoseconds() > deadline) break;
        task_run(task_dequeue(&scheduler.fresh), length);
    }
    call_resume(call);
    schedule_wake();
    hold_submitter();
    scheduler.submitted_at = monotonic_nanoseconds();

    // Hardware's queues fill up too. Ours let the host go on if nothing moves, as it may be what they wait for.
    for (size_t before = SIZE_MAX; scheduler.unfinished > MAX_QUEUED && !scheduler.stall.since &&
                                   !(scheduler.calling && scheduler.unfinished == before);) {
        before = scheduler.unfinished;
        driver_sleep(&scheduler.progress, MILLISECONDS);
    }
}

void device_pause(void) {
    if (scheduler.busy) {
        scheduler.hosts_pausing++;
        while (scheduler.busy) driver_sleep(&scheduler.progress, 0);
        scheduler.hosts_pausing--;
        schedule_wake();
    }
    scheduler.generation++;
}

bool schedule_has_faulted(void) { return has_faulted; }
