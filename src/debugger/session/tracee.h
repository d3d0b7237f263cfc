// The host's threads, under ptrace.
//
// Invariants:
// - A thread that `is_stopped` is in a ptrace-stop outside any system call's events, so it can be borrowed.
// - One with a `stop` has something to tell gdb, and is not restarted until that has been taken.
// - Whatever else stops a thread is dealt with here: the faults by which the checks guard memory, signals that gdb
//   passes, new threads, and children, which are let go.
#pragma once

#include "base/array.h"
#include "debugger/control.h"

#include <signal.h>

typedef enum HostStopKind {
    HOST_STOP_NONE,
    HOST_STOP_STEP,
    HOST_STOP_BREAKPOINT,
    HOST_STOP_WATCH,
    HOST_STOP_SIGNAL,
    HOST_STOP_EXEC
} HostStopKind;

typedef struct HostStop {
    HostStopKind kind;
    uint64_t detail; // the signal, or the watched address
} HostStop;

typedef struct TracedThread {
    pid_t id;
    bool is_stopped, is_gone;
    bool is_ours, is_shown; // gdb is told of one of ours only once it has a stop
    bool runs;              // gdb has resumed it
    ResumeAction action;
    HostStop stop;
    int signal; // to deliver when it goes on
    siginfo_t signal_details;
    bool passes_trap, is_single_stepping;
    uint64_t step_start;
    // A step passes over a signal's handler or a launch by running to this place.
    uint64_t awaited_pc, awaited_sp;
    uint64_t watches;
} TracedThread;

typedef enum BreakpointPurpose {
    PURPOSE_INTERNAL, // gdb's own
    PURPOSE_USERS,
    PURPOSE_NONE, // such as one on a function of ours that has the name that the user gave
} BreakpointPurpose;

typedef struct Tracee {
    pid_t process;
    ARRAY(TracedThread *) threads;
    uint64_t passed_signals; // bit n - 1 stands for signal n
    pid_t serving;           // the thread that answers for a stopped kernel; it passes all that would stop it
    bool debugs_kernels;
    bool shell_has_failed;                      // gdb knows of the process by then, so that is held as it exits
    bool enters_kernel;                         // a step has come to a kernel's host stub
    void (*on_exit)(pid_t process, int status); // of any child of ours
    void (*on_step_into_launch)(void);
    BreakpointPurpose (*purpose_of_breakpoint)(uint64_t address);
} Tracee;
extern Tracee tracee;

// Takes a child that has stopped itself, and leaves it stopped at the start of its program. If that fails, the child
// has ended, or errno says why it cannot be traced. With `has_shell`, a shell is executed first.
bool tracee_seize(pid_t process, bool has_shell);
void tracee_detach(void);
void tracee_forget(void);

TracedThread *tracee_thread(pid_t id); // or NULL
bool thread_is_listed(TracedThread *thread);
void thread_resume(TracedThread *thread, ResumeAction action);
void thread_run_to(TracedThread *thread, uint64_t pc, uint64_t sp); // as one step

// Takes in what has happened to our children, and restarts the threads that should run.
void tracee_poll(void);
TracedThread *tracee_next_stop(void); // of a thread that was resumed; NULL if there is none
// While a kernel is stopped, the threads that are ours keep running.
void tracee_stop_all(void);
