// Resumes the host's threads and the kernel, and stops them all when one stops.
#include "base/scan.h"
#include "debugger/session/borrow.h"
#include "debugger/session/session.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

// gdb numbers signals as BSD does.
static unsigned signal_for_gdb(int number) {
    enum { FIRST_REAL_TIME = 32, GDB_32 = 77, GDB_33 = 45, GDB_64 = 78, GDB_UNKNOWN = 143 };
    static const uint8_t others[FIRST_REAL_TIME] = {
        [SIGBUS] = 10,  [SIGUSR1] = 30, [SIGUSR2] = 31, [SIGSYS] = 12, [SIGCHLD] = 20, [SIGCONT] = 19,
        [SIGSTOP] = 17, [SIGTSTP] = 18, [SIGURG] = 16,  [SIGIO] = 23,  [SIGPWR] = 32,  [SIGSTKFLT] = GDB_UNKNOWN};
    if (number < FIRST_REAL_TIME) return others[number] ?: (unsigned)number;
    return number == FIRST_REAL_TIME ? GDB_32 : number == NSIG - 1 ? GDB_64 : GDB_33 + number - FIRST_REAL_TIME - 1;
}

static int signal_from_gdb(uint64_t wanted) {
    int number = NSIG - 1;
    while (number && signal_for_gdb(number) != wanted) number--;
    return number;
}

void run_control_pass_signals(const char *list) {
    tracee.passed_signals = 0;
    for (uint64_t number; packet_take_number(&list, &number); take_word(&list, ";"))
        if (signal_from_gdb(number)) tracee.passed_signals |= UINT64_C(1) << (signal_from_gdb(number) - 1);
}

// thread = ["p" process "."] (number | "-1")
bool packet_take_thread(const char **at, pid_t *thread) {
    uint64_t number = 0;
    if (take_word(at, "p") && (packet_take_number(at, &number) || take_word(at, "-1"))) take_word(at, ".");
    number = 0;
    bool is_there = take_word(at, "-1") || packet_take_number(at, &number);
    *thread = (pid_t)number;
    return is_there;
}

void run_control_set_stop(unsigned gdb_signal, pid_t thread, const char *fields) {
    text_free(&session.stop);
    text_printf(&session.stop, "T%02xthread:p%x.%x;%s", gdb_signal, session.loaded, thread, fields);
    session.selected = thread;
    if (tracee_thread(thread)) tracee_thread(thread)->is_shown = true;
}

static void report(unsigned gdb_signal, pid_t thread, const char *fields) {
    run_control_set_stop(gdb_signal, thread, fields);
    tracee_stop_all();
    if (gdb_signal == SIGINT) session.wants_interrupt = false;
    session.is_waiting = false;
    remote_send(&session.gdb, text_string(&session.stop));
}

static void report_host_stop(TracedThread *thread) {
    HostStop stop = thread->stop;
    thread->stop = (HostStop){0};
    Text fields = {0};
    if (stop.kind == HOST_STOP_BREAKPOINT) text_printf(&fields, "swbreak:;");
    if (stop.kind == HOST_STOP_WATCH) text_printf(&fields, "watch:%lx;", stop.detail);
    if (stop.kind == HOST_STOP_EXEC) {
        char link[64], path[PATH_MAX];
        snprintf(link, sizeof link, "/proc/%d/exe", session.loaded);
        ssize_t length = readlink(link, path, sizeof path);
        text_printf(&fields, "exec:");
        packet_put_hex(&fields, path, length < 0 ? 0 : length);
        text_printf(&fields, ";");
        ARRAY_FREE(&session.points);
        kernels_close();
    }
    int number = stop.kind == HOST_STOP_SIGNAL ? (int)stop.detail : SIGTRAP;
    if (number == SIGSEGV || number == SIGBUS || number == SIGABRT || number == SIGFPE || number == SIGILL)
        session.crash = number;
    report(signal_for_gdb(number), thread->id, text_string(&fields));
    text_free(&fields);
}

static void report_end(void) {
    int status = session.wait_status;
    text_free(&session.stop);
    text_printf(&session.stop, "%c%02x;process:%x", WIFSIGNALED(status) ? 'X' : 'W',
                WIFSIGNALED(status) ? signal_for_gdb(WTERMSIG(status)) : (unsigned)WEXITSTATUS(status), session.loaded);
    remote_send(&session.gdb, text_string(&session.stop));
    kernels_close();
    tracee_forget();
    ARRAY_FREE(&session.points);
    session.loaded = 0;
    session.is_waiting = session.wants_interrupt = false;
}

static pid_t kernel_was_on; // when it was last resumed

static void report_kernel_stop(void) {
    const TracedThread *thread = tracee_thread(kernel_stop.thread);
    if (thread && !thread->runs && kernel_stop.thread != kernel_was_on) return;
    if (kernel_stop.signal == SIGINT && !session.wants_interrupt) { // the host has stopped for that one
        kernels_resume((ResumeAction){0});
        return;
    }
    // A launch that waits for the host moves to a thread of ours, which gdb has not been stepping.
    bool has_moved = thread && thread->is_ours && kernel_stop.thread != kernel_was_on && !kernel_stop.fields.length;
    kernel_stop.is_new = false;
    report(has_moved && kernel_stop.signal == SIGTRAP ? 0 : kernel_stop.signal, kernel_stop.thread,
           text_string(&kernel_stop.fields));
}

void run_control_report(void) {
    if (!session.is_waiting) return;
    TracedThread *thread = tracee_next_stop();
    if (!session.program)
        report_end();
    else if (kernel_stop.is_new && !thread)
        report_kernel_stop();
    else if (thread)
        report_host_stop(thread);
}

void run_control_interrupt_host(void) {
    const TracedThread *thread = tracee_thread(session.loaded);
    ARRAY_EACH (other, &tracee.threads)
        if (!thread && thread_is_listed(*other)) thread = *other;
    if (thread) report(SIGINT, thread->id, "");
}

// action = ("c" | "s" | "C" signal | "S" signal | "r" start "," end) [":" thread]
// Finds the first that is for the thread.
static bool find_action(const char *at, pid_t id, ResumeAction *action, uint64_t *gdb_signal) {
    while (take_word(&at, ";") && *at && strchr("cCsSr", *at)) {
        char kind = *at++;
        pid_t named = 0;
        *action = (ResumeAction){.steps = kind != 'c' && kind != 'C'};
        *gdb_signal = 0;
        if (kind == 'C' || kind == 'S') packet_take_number(&at, gdb_signal);
        if (kind == 'r' && !packet_take_range(&at, &action->range_start, &action->range_end)) return false;
        if (take_word(&at, ":") && !packet_take_thread(&at, &named)) return false;
        if (!named || named == id) return true;
    }
    return false;
}

static void resume_kernel(ResumeAction action) {
    TracedThread *thread = tracee_thread(kernel_stop.thread);
    if (thread && !action.reverses) thread_resume(thread, (ResumeAction){0});
    if (thread && action.steps && !action.reverses && kernel_stop.return_pc) {
        thread_run_to(thread, kernel_stop.return_pc, kernel_stop.return_sp);
        action = (ResumeAction){0};
    }
    kernel_was_on = kernel_stop.thread;
    kernels_resume(action);
}

static void resume_threads(const char *actions) {
    ResumeAction action;
    uint64_t gdb_signal;
    kernels_update();
    borrow_note_stop();
    pid_t in_kernel = kernel_stop.thread;
    ARRAY_EACH (each, &tracee.threads) {
        TracedThread *thread = *each;
        bool is_resumed = find_action(actions, thread->id, &action, &gdb_signal);
        if (thread->id == in_kernel) {
            thread->runs |= is_resumed && kernel_stop.is_new;
        } else if (is_resumed) {
            thread_resume(thread, action);
            if (gdb_signal) thread->signal = signal_from_gdb(gdb_signal);
        } else if (!thread_is_listed(thread)) {
            thread_resume(thread, (ResumeAction){0});
        }
    }
    if (in_kernel && !kernel_stop.is_new && find_action(actions, in_kernel, &action, &gdb_signal))
        resume_kernel(action);
}

bool run_control_resume(const char *packet) {
    bool reverses = !strcmp(packet, "bc") || !strcmp(packet, "bs");
    bool has_actions = false;
    if (take_word(&packet, "vCont")) {
        ARRAY_EACH (thread, &tracee.threads)
            has_actions |= find_action(packet, (*thread)->id, &(ResumeAction){0}, &(uint64_t){0});
        has_actions |= *packet == ';' && !session.program; // it has been killed meanwhile
    }
    if (!session.loaded || !(reverses || has_actions)) return false;
    session.is_waiting = true;
    session.crash = 0;
    if (!reverses) {
        resume_threads(packet);
    } else if (kernel_stop.thread && !kernel_stop.is_new) {
        resume_kernel((ResumeAction){.steps = packet[1] == 's', .reverses = true});
    } else {
        session_tell_user("Only a kernel can go backwards, and this is host code.\n");
        report(SIGTRAP, session.selected, "replaylog:begin;");
    }
    return true;
}
