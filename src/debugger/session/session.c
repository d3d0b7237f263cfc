// The program between gdb and what it debugs: `debug-session FOLDER COUNT GDB... [PROGRAM [ARGS...]]`, where COUNT is
// how many words gdb's command has.
//
// It starts gdb, and starts and traces the program each time that gdb says `run`. It ends with the program's last
// status.
#include "debugger/session/session.h"

#include "base/clock.h"
#include "base/file.h"
#include "debugger/symbols/folder.h"
#include "finding/exit_status.h"
#include "finding/finding.h"
#include "finding/settings.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

// A running kernel gets this long to stop for an interrupt, before the host is stopped instead.
enum { INTERRUPT_PATIENCE_MILLISECONDS = 700, INTERRUPT_POLL_MILLISECONDS = 20 };

DebugSession session = {.gdb = {-1}};
static int gdb_listener, stub_listener, signals;
static uint64_t interrupted_at; // when the stub was told; 0 if it has not been since gdb began to wait

void session_end_program(void) {
    session.was_cut_short |= session.program != 0;
    if (session.program) session.wait_status = W_EXITCODE(0, session.crash);
    if (session.loaded || session.program) process_kill_all_but(session.debugger);
    kernels_close();
    tracee_forget();
    ARRAY_FREE(&session.points);
    session.program = session.loaded = session.crash = 0;
    session.is_waiting = session.wants_interrupt = session.awaits_arguments = false;
}

static bool trace_program(bool has_shell) {
    if (tracee_seize(session.program, has_shell)) return true;
    if (session.program)
        finding_our_failure("cannot trace the program: %s; a container may need --cap-add=SYS_PTRACE", strerror(errno));
    session_end_program();
    return false;
}

void session_take_arguments(void) {
    session.awaits_arguments = false;
    trace_program(true);
}

bool session_start_program(const char *packet) {
    session_end_program();
    Invocation invocation = {0};
    if (!invocation_parse(&invocation, packet, session.command, session.folder)) return false;
    pid_t program = session.program = process_start_program(&invocation, &session.surroundings, session.terminal);
    session.awaits_arguments = program && invocation.for_shell.length;
    invocation_free(&invocation);
    session.wait_status = W_EXITCODE(STATUS_OUR_FAILURE, 0);
    session.has_run = true;
    session.was_cut_short = false;
    if (!program || !(session.awaits_arguments || trace_program(false))) return false;
    session.loaded = program;
    run_control_set_stop(SIGTRAP, program, "");
    return true;
}

void session_tell_user(const char *words) {
    Text packet = {0};
    text_printf(&packet, "O");
    packet_put_hex(&packet, words, strlen(words));
    if (session.is_waiting) remote_send(&session.gdb, text_string(&packet));
    text_free(&packet);
}

static void on_exit_of(pid_t process, int status) {
    if (process == session.debugger) session.debugger = 0;
    if (process != session.program) return;
    session.program = 0;
    session.wait_status = status;
}

// The script lists the addresses of the user's, each in hex between spaces, with a "!" before those in our library.
// A "!" alone says that no library concerns gdb until something else stops the run.
static BreakpointPurpose purpose_of_breakpoint(uint64_t address) {
    Text path = {0}, list = {0};
    char word[24];
    text_printf(&path, "%s/" HOST_BREAKPOINTS_FILE, session.folder);
    snprintf(word, sizeof word, "%lx ", address);
    const char *found = file_read(text_string(&path), &list) && list.length ? strstr(list.bytes + 1, word) : NULL;
    BreakpointPurpose purpose = !found ? PURPOSE_INTERNAL : found[-1] == '!' ? PURPOSE_NONE : PURPOSE_USERS;
    if (!strcmp(text_string(&list), "!")) purpose = PURPOSE_NONE;
    text_free(&path);
    text_free(&list);
    return purpose;
}

static void serve_gdb(void) {
    Text packet = {0};
    for (ReceiveResult received;
         session.gdb.descriptor >= 0 && (received = remote_receive(&session.gdb, &packet, false));) {
        if (received == RECEIVED_INTERRUPT) {
            session.wants_interrupt = true;
        } else if (received == RECEIVED_CLOSED) {
            if (session.loaded) session_end_program();
            remote_close(&session.gdb);
        } else if (session.is_waiting) {
            continue; // nothing but an interrupt is in order
        } else if (run_control_resume(text_string(&packet))) {
            interrupted_at = 0;
        } else {
            answer_packet(text_string(&packet));
        }
    }
    text_free(&packet);
}

static void accept_gdb(void) {
    int descriptor = accept4(gdb_listener, NULL, NULL, SOCK_CLOEXEC);
    if (session.gdb.descriptor < 0)
        session.gdb = (RemoteConnection){descriptor, true, PACKET_LIMIT};
    else if (descriptor >= 0)
        close(descriptor);
}

static void accept_stub(void) { kernels_accept(stub_listener); }

static void take_signals(void) {
    for (struct signalfd_siginfo info; read(signals, &info, sizeof info) == sizeof info;) {
        // What the terminal sends, it has sent to gdb too.
        bool is_for_gdb = info.ssi_signo != SIGCHLD && info.ssi_code != SI_KERNEL;
        if (is_for_gdb && session.debugger) kill(session.debugger, (int)info.ssi_signo);
    }
}

static void see_to_interrupt(void) {
    if (!session.wants_interrupt || !session.is_waiting) return;
    if (!interrupted_at && !kernel_stop.thread && kernels_interrupt())
        interrupted_at = monotonic_milliseconds();
    else if (monotonic_milliseconds() - interrupted_at > INTERRUPT_PATIENCE_MILLISECONDS)
        run_control_interrupt_host();
}

static void serve(void) {
    // After `detach`, the program is left to finish.
    while (session.debugger || (session.program && !session.loaded)) {
        struct pollfd waits[] = {{session.gdb.descriptor, POLLIN},
                                 {kernels_descriptor(), POLLIN},
                                 {signals, POLLIN},
                                 {gdb_listener, POLLIN},
                                 {stub_listener, POLLIN}};
        void (*const servers[])(void) = {serve_gdb, kernels_receive, take_signals, accept_gdb, accept_stub};
        int ready = poll(waits, COUNT_OF(waits),
                         session.wants_interrupt && session.is_waiting ? INTERRUPT_POLL_MILLISECONDS : -1);
        for (size_t i = 0; ready > 0 && i < COUNT_OF(waits); i++)
            if (waits[i].revents) servers[i]();
        tracee_poll();
        run_control_report();
        see_to_interrupt();
    }
}

static int final_status(void) {
    if (!session.has_run) finding_unchecked("anything: the program was not run");
    if (session.was_cut_short) finding_unchecked("the rest of the program, which ended with the debugger");
    int status = session.wait_status;
    return WIFSIGNALED(status) ? STATUS_SIGNAL_BASE + WTERMSIG(status) : WEXITSTATUS(status);
}

int main(int argc, char **argv) {
    enum { FIRST_GDB_WORD = 3 };
    long count = argc > FIRST_GDB_WORD ? strtol(argv[2], NULL, 10) : 0;
    if (count < 1 || count > argc - FIRST_GDB_WORD) return STATUS_OUR_FAILURE;
    char **gdb = argv + FIRST_GDB_WORD;
    session.folder = argv[1];
    session.command = gdb + count;
    for (long i = 1; i < count; i++)
        if (!strcmp(gdb[i - 1], "--tty")) session.terminal = gdb[i];
    tracee = (Tracee){.debugs_kernels = settings()->debug_folder,
                      .on_exit = on_exit_of,
                      .on_step_into_launch = kernels_update,
                      .purpose_of_breakpoint = purpose_of_breakpoint};
    if ((tracee.debugs_kernels && !folder_add_device()) ||
        (gdb_listener = remote_listen(session.folder, GDB_SOCKET)) < 0 ||
        (stub_listener = remote_listen(session.folder, STUB_SOCKET)) < 0 || (signals = process_take_signals()) < 0 ||
        !(session.debugger = process_start_gdb(gdb, count, gdb[count]))) {
        finding_our_failure("cannot set up the debugger in %s: %s", session.folder, strerror(errno));
        return STATUS_OUR_FAILURE;
    }
    serve();
    session_end_program();
    return final_status();
}
