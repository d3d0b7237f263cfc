#include "debugger/session/tracee.h"

#include "base/file.h"
#include "base/scan.h"
#include "debugger/session/borrow.h"
#include "debugger/session/traps.h"

#include <errno.h>
#include <sys/wait.h>
#include <unistd.h>

#define OUR_THREAD_PREFIX "warpcheck"
enum { SIGNAL_FROM_DISPATCH = 2 }; // SYS_USER_DISPATCH, which older headers lack

Tracee tracee;
static bool is_stopping;

TracedThread *tracee_thread(pid_t id) {
    ARRAY_EACH (thread, &tracee.threads)
        if ((*thread)->id == id && !(*thread)->is_gone) return *thread;
    return NULL;
}

static TracedThread *add_thread(pid_t id) {
    TracedThread *thread = calloc(1, sizeof *thread);
    if (thread && ARRAY_PUSH(&tracee.threads, thread)) {
        *thread = (TracedThread){id, .is_stopped = true, .is_shown = id == tracee.process, .runs = !is_stopping};
        return thread;
    }
    free(thread);
    ptrace(PTRACE_DETACH, id, NULL, NULL);
    return NULL;
}

// Gives false if the process has no such thread.
static bool read_about(pid_t thread, const char *name, Text *content) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task/%d/%s", tracee.process, thread, name);
    return file_read(path, content);
}

bool thread_is_listed(TracedThread *thread) {
    Text name = {0};
    if (!thread->is_shown && !thread->is_ours && read_about(thread->id, "comm", &name)) {
        thread->is_ours = starts_with(text_string(&name), OUR_THREAD_PREFIX);
        thread->is_shown = !thread->is_ours && thread->is_stopped;
    }
    text_free(&name);
    return !thread->is_gone && (thread->is_shown || !thread->is_ours);
}

static void stop_awaiting(TracedThread *thread) {
    if (thread->awaited_pc) trap_remove(thread->awaited_pc, TRAP_OF_SESSION);
    thread->awaited_pc = 0;
}

static void await_place(TracedThread *thread, uint64_t pc, uint64_t sp) {
    if (thread->awaited_pc || !trap_insert(pc, TRAP_OF_SESSION)) return;
    thread->awaited_pc = pc;
    thread->awaited_sp = sp;
}

void thread_resume(TracedThread *thread, ResumeAction action) {
    thread->runs = true;
    thread->action = action;
    thread->step_start = 0;
}

void thread_run_to(TracedThread *thread, uint64_t pc, uint64_t sp) {
    thread_resume(thread, (ResumeAction){.steps = true});
    await_place(thread, pc, sp);
}

// To gdb, a call of a kernel's host stub is a call of the kernel. The step ends at its first instruction, or if it
// does not run now, where the call returns.
static void end_step(TracedThread *thread) {
    uint64_t pc = traced_pc(thread->id), sp = traced_sp(thread->id), return_address;
    const ResumeAction *action = &thread->action;
    if (pc >= action->range_start && pc < action->range_end && !trap_owners(pc)) return;
    if (tracee.debugs_kernels && !is_stopping && borrow_ask_about(thread->id, LINK_STUB_AT, pc) &&
        host_read(sp, &return_address, sizeof return_address) == sizeof return_address) {
        await_place(thread, return_address, sp + sizeof return_address);
        tracee.enters_kernel = true;
        tracee.on_step_into_launch();
        return;
    }
    thread->stop = (HostStop){HOST_STOP_STEP};
}

// A breakpoint on a kernel is also set in its host stub, which has the same name and lines.
static bool is_unintended(pid_t thread, uint64_t pc) {
    BreakpointPurpose purpose = tracee.purpose_of_breakpoint(pc);
    return purpose == PURPOSE_NONE ||
           (purpose == PURPOSE_USERS && tracee.debugs_kernels && borrow_ask_about(thread, LINK_STUB_AROUND, pc));
}

// Gives false if the program has a trap instruction of its own there.
static bool take_breakpoint(TracedThread *thread) {
    uint64_t pc = traced_pc(thread->id) - TRAP_INSTRUCTION_BYTES;
    uint8_t instruction = 0;
    host_read(pc, &instruction, 1);
    if (!trap_owners(pc) && instruction == TRAP_INSTRUCTION) return false;
    traced_set_pc(thread->id, pc);
    if (is_stopping) return true; // it will come again
    if (pc == thread->awaited_pc && traced_sp(thread->id) == thread->awaited_sp) {
        stop_awaiting(thread);
        tracee.enters_kernel = false;
        if (pc != thread->step_start) end_step(thread);
    } else if (!(trap_owners(pc) & TRAP_OF_GDB) || thread->id == tracee.serving || is_unintended(thread->id, pc)) {
        thread->passes_trap = true;
    } else {
        thread->stop = (HostStop){HOST_STOP_BREAKPOINT};
    }
    return true;
}

// Gives false if it is a signal like any other.
static bool take_trap(TracedThread *thread, bool was_stepping) {
    int code = thread->signal_details.si_code;
    if (code == SI_KERNEL) return take_breakpoint(thread);
    if (code <= 0) return false;
    uint64_t address;
    if (traced_steps_itself(thread->id)) thread->signal = SIGTRAP;
    if (watches_take_hit(thread->id, &address) && thread->id != tracee.serving)
        thread->stop = (HostStop){HOST_STOP_WATCH, address};
    else if (was_stepping && !thread->signal)
        end_step(thread);
    return true;
}

static bool has_handler(pid_t thread, int number) {
    Text status = {0};
    const char *line = read_about(thread, "status", &status) ? strstr(text_string(&status), "\nSigCgt:") : NULL;
    bool is_caught = line && strtoull(line + strlen("\nSigCgt:"), NULL, 16) >> (number - 1) & 1;
    text_free(&status);
    return is_caught;
}

// The checks catch faults of their own. For a true one they restore the default action, and it comes again.
static bool passes_silently(const TracedThread *thread, int number) {
    if (number == SIGSYS && thread->signal_details.si_code == SIGNAL_FROM_DISPATCH) return true;
    if (thread->id == tracee.serving || tracee.passed_signals >> (number - 1) & 1) return true;
    // A function that gdb has called returns to a breakpoint on the stack, which faults.
    return (number == SIGSEGV || number == SIGBUS) && borrow_is_possible() &&
           !(trap_owners((uintptr_t)thread->signal_details.si_addr) & TRAP_OF_GDB) && has_handler(thread->id, number);
}

static void take_signal(TracedThread *thread, int number, bool was_stepping) {
    ptrace(PTRACE_GETSIGINFO, thread->id, NULL, &thread->signal_details);
    if (number == SIGTRAP && take_trap(thread, was_stepping)) return;
    if (borrow_take_announcement(tracee.process, &thread->signal_details)) return;
    if (passes_silently(thread, number))
        thread->signal = number;
    else
        thread->stop = (HostStop){HOST_STOP_SIGNAL, number};
}

// An interrupt can come between a fault and its signal.
static bool has_fault_pending(pid_t thread) {
    siginfo_t pending[8];
    long count =
        ptrace(PTRACE_PEEKSIGINFO, thread, &(struct __ptrace_peeksiginfo_args){.nr = COUNT_OF(pending)}, pending);
    for (long i = 0; i < count; i++) {
        int number = pending[i].si_signo;
        if (pending[i].si_code > 0 && (number == SIGTRAP || number == SIGSEGV || number == SIGBUS || number == SIGSYS))
            return true;
    }
    return false;
}

static void begin_program(void) {
    ARRAY_EACH (thread, &tracee.threads) (*thread)->is_gone = true;
    traps_reset(tracee.process);
    borrow_forget();
    tracee.serving = 0;
    TracedThread *thread = add_thread(tracee.process);
    if (thread) thread->stop = (HostStop){HOST_STOP_EXEC};
}

// A thread or a child stops once as it starts.
static void take_newcomer(pid_t id) {
    Text name = {0};
    if (read_about(id, "comm", &name)) {
        add_thread(id);
    } else {
        traps_lift_from(id);
        ptrace(PTRACE_DETACH, id, NULL, NULL);
    }
    text_free(&name);
}

static void take_status(pid_t id, int status) {
    TracedThread *thread = tracee_thread(id);
    int event = status >> 16;
    if (!WIFSTOPPED(status) || event == PTRACE_EVENT_EXIT) {
        if (thread) stop_awaiting(thread);
        if (thread) thread->is_gone = true;
        if (event == PTRACE_EVENT_EXIT)
            ptrace(PTRACE_CONT, id, NULL, NULL);
        else
            tracee.on_exit(id, status);
    } else if (event == PTRACE_EVENT_EXEC) {
        begin_program();
    } else if (!thread) {
        take_newcomer(id);
    } else if (event && (event != PTRACE_EVENT_STOP || has_fault_pending(id))) {
        if (event == PTRACE_EVENT_VFORK_DONE) traps_restore();
        thread->is_stopped = false;
        ptrace(thread->is_single_stepping ? PTRACE_SINGLESTEP : PTRACE_CONT, id, NULL, NULL);
        if (is_stopping && event != PTRACE_EVENT_STOP) ptrace(PTRACE_INTERRUPT, id, NULL, NULL);
    } else {
        thread->is_stopped = true;
        if (!event) take_signal(thread, WSTOPSIG(status), thread->is_single_stepping);
    }
}

static void restart(TracedThread *thread) {
    int status;
    watches_apply(thread->id, &thread->watches);
    bool passes = thread->passes_trap;
    thread->passes_trap = thread->is_single_stepping = false;
    if (passes && !trap_step_over(thread->id, &status)) {
        take_status(thread->id, status);
        return;
    }
    if (thread->action.steps && !thread->awaited_pc) {
        if (!thread->signal || !thread->step_start) thread->step_start = traced_pc(thread->id);
        if (thread->signal) await_place(thread, traced_pc(thread->id), traced_sp(thread->id));
        thread->is_single_stepping = !thread->awaited_pc;
    }
    if (thread->signal && thread->signal == thread->signal_details.si_signo)
        ptrace(PTRACE_SETSIGINFO, thread->id, NULL, &thread->signal_details);
    ptrace(thread->is_single_stepping ? PTRACE_SINGLESTEP : PTRACE_CONT, thread->id, NULL, (long)thread->signal);
    thread->signal = 0;
    thread->is_stopped = false;
}

static bool should_restart(const TracedThread *thread) {
    return thread->is_stopped && !thread->is_gone && !thread->stop.kind &&
           (thread->runs || thread->id == tracee.serving);
}

void tracee_poll(void) {
    int status;
    for (pid_t id; (id = waitpid(-1, &status, WNOHANG | __WALL)) > 0;) take_status(id, status);
    for (size_t i = 0; i < tracee.threads.count; i++)
        while (should_restart(tracee.threads.items[i])) restart(tracee.threads.items[i]);
    size_t kept = 0;
    ARRAY_EACH (thread, &tracee.threads) {
        if ((*thread)->is_gone)
            free(*thread);
        else
            tracee.threads.items[kept++] = *thread;
    }
    tracee.threads.count = kept;
}

TracedThread *tracee_next_stop(void) {
    ARRAY_EACH (thread, &tracee.threads)
        if ((*thread)->stop.kind && (*thread)->runs && !(*thread)->is_gone) return *thread;
    return NULL;
}

static bool is_spared(const TracedThread *thread) {
    return thread->id == tracee.serving || (tracee.serving && thread->is_ours && !thread->is_shown);
}

static bool is_to_stop(const TracedThread *thread) {
    return !thread->is_stopped && !thread->is_gone && !is_spared(thread);
}

void tracee_stop_all(void) {
    is_stopping = true;
    ARRAY_EACH (thread, &tracee.threads) {
        thread_is_listed(*thread);
        if (is_to_stop(*thread) && ptrace(PTRACE_INTERRUPT, (*thread)->id, NULL, NULL)) (*thread)->is_gone = true;
    }
    for (size_t i = 0; i < tracee.threads.count; i++) {
        int status;
        for (pid_t id; is_to_stop(tracee.threads.items[i]) && (id = waitpid(-1, &status, __WALL)) > 0;)
            take_status(id, status);
    }
    ARRAY_EACH (each, &tracee.threads) {
        TracedThread *thread = *each;
        stop_awaiting(thread);
        if (thread->stop.kind == HOST_STOP_STEP || thread->stop.kind == HOST_STOP_BREAKPOINT)
            thread->stop.kind = HOST_STOP_NONE;
        thread->runs = is_spared(thread);
        thread->action = (ResumeAction){0};
        thread->passes_trap &= thread->runs;
    }
    is_stopping = tracee.enters_kernel = false;
}

bool tracee_seize(pid_t process, bool has_shell) {
    enum {
        AT_START = PTRACE_O_TRACEEXEC | PTRACE_O_TRACEEXIT | PTRACE_O_EXITKILL,
        OPTIONS = AT_START | PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACEVFORKDONE
    };
    int status;
    if (waitpid(process, &status, WUNTRACED) < 0 ||
        (WIFSTOPPED(status) && (ptrace(PTRACE_SEIZE, process, NULL, (long)AT_START) || kill(process, SIGCONT))))
        return false;
    for (int programs = 1 + has_shell; WIFSTOPPED(status) && waitpid(process, &status, __WALL) > 0;) {
        tracee.shell_has_failed = has_shell && status >> 16 == PTRACE_EVENT_EXIT;
        if (tracee.shell_has_failed || (status >> 16 == PTRACE_EVENT_EXEC && !--programs)) break;
        ptrace(PTRACE_CONT, process, NULL, status == W_STOPCODE(SIGCHLD) ? (long)SIGCHLD : 0);
    }
    if (!WIFSTOPPED(status)) {
        tracee.on_exit(process, status);
        return false;
    }
    if (ptrace(PTRACE_SETOPTIONS, process, NULL, (long)OPTIONS)) return false;
    tracee.process = process;
    begin_program();
    ARRAY_EACH (thread, &tracee.threads) **thread = (TracedThread){process, .is_stopped = true, .is_shown = true};
    return tracee.threads.count;
}

void tracee_detach(void) {
    tracee.serving = 0;
    tracee_stop_all();
    traps_lift_from(tracee.process);
    watches_clear();
    ARRAY_EACH (thread, &tracee.threads) {
        watches_apply((*thread)->id, &(*thread)->watches);
        ptrace(PTRACE_DETACH, (*thread)->id, NULL, (long)(*thread)->signal);
    }
    tracee_forget();
}

void tracee_forget(void) {
    ARRAY_EACH (thread, &tracee.threads) free(*thread);
    ARRAY_FREE(&tracee.threads);
    tracee.process = tracee.serving = 0;
    tracee.enters_kernel = false;
    traps_reset(0);
    borrow_forget();
}
