// What the scheduler's own files share.
//
// A task is one run of an operation. It counts the tasks that block it, and when none is left it joins a queue: `calls`
// for host functions, else `fresh`. The thread that submits work runs the fresh tasks itself, so a plain program never
// has a second thread and always runs the same way. A task that outlasts that turn, or stalls, moves to `slow`, where
// the executor thread gives each a slice in rotation. Host functions have a thread of their own, since they may block.
//
// Invariants:
// - All of this is read and changed under the driver's lock.
// - A task is in a queue exactly while it is READY. Only a BLOCKED one has predecessors, and none of them is DONE.
// - One task at most is on the device (`busy`), outside the lock. No other runs meanwhile, but for a host function;
//   none starts while a host thread waits in device_pause.
// - `unfinished` counts the tasks that are not DONE, and each of those holds a reference to itself.
// - When things really run says nothing of their order: only waiting for a point moves the host's clock.
#pragma once

#include "cuda/driver/exec/schedule.h"
#include "cuda/driver/guard/guard.h"

#include <sys/types.h>

typedef enum TaskState { TASK_BLOCKED, TASK_READY, TASK_RUNNING, TASK_DONE } TaskState;

struct Task {
    Operation *operation;
    Context *context;
    OpenWork open;
    Launch *launch;
    uint64_t ran_in;  // the generation in which its launch last ran
    uint64_t skipped; // the cycles that have been skipped for it in this stall
    ARRAY(Task *) successors;
    unsigned references; // the points that hold it, and one until it is done
    unsigned predecessors;
    uint64_t mark; // for point.c
    TaskState state;
    bool uses_host; // it may use pinned, managed or registered memory
    Task *next;     // in its queue
};

typedef struct TaskQueue {
    Task *first, *last;
    size_t count;
} TaskQueue;

// A host thread that sleeps until a point is reached.
typedef struct HostWaiter {
    const Point *point;
    struct HostWaiter *next;
} HostWaiter;

// All zero after any progress.
typedef struct QueueStall {
    size_t turns;           // in a row that got nowhere
    size_t blocked_at_turn; // how many of them had passed when the program was found blocked, or 0
    uint64_t since;         // 0 unless every slow task has had such a turn
    uint64_t next_poll;     // when the program's threads may be looked at again
    bool time_was_skipped, user_was_told;
} QueueStall;

typedef struct Scheduler {
    TaskQueue fresh, slow, calls;
    size_t unfinished, unfinished_on_host;
    bool host_work_is_waived; // waiting for it was in vain, and nothing has ended since
    bool busy, calling;       // a task is on the device; a host function runs
    pid_t callback_thread;
    unsigned hosts_pausing;
    HostWaiter *waiters;
    uint64_t latest_serial, submitted_at; // of the latest work; the time is 0 once a query has been put off for it
    uint64_t generation;                  // moves on whenever we may have changed what a stalled launch reads
    QueueStall stall;
    size_t unfinished_launches;
    bool has_checked_launch; // one has run to its end, or until it stalled
    pthread_cond_t progress;
    const MemoryHooks *memory;
} Scheduler;

extern Scheduler scheduler;

static inline bool task_is_done(const Task *task) { return task->state == TASK_DONE; }

static inline void task_release(Task *task) {
    ASSERT(task->references > !task_is_done(task));
    if (!--task->references) free(task);
}

static inline void stall_clear(void) {
    if (scheduler.stall.user_was_told) finding_withdraw_provisional();
    scheduler.stall = (QueueStall){0};
    scheduler.generation++;
}

// schedule.c
void task_enqueue(TaskQueue *queue, Task *task);
Task *task_dequeue(TaskQueue *queue);
void task_run(Task *task, uint64_t nanoseconds); // finishes it, or queues it again
void task_finish(Task *task, CUresult result);
// Between these two the calling thread is on the device, outside the lock.
void device_take(void);
void device_leave(void);

// stall.c. The first is for when every slow task has had a turn that got nowhere; it gives how long to sleep, or 0.
uint64_t stall_judge(void);
bool stall_host_could_release(void);
Task *stall_next_to_wake(void); // the stalled launch whose next step of time ends soonest, or NULL

// wait.c
void host_sees(const Clock *clock);

// hold.c
extern const GuardedQueue guarded_queue;
void hold_submitter(void);
