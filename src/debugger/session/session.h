// What the session's files share.
//
// gdb sees one process. A kernel appears on the host thread that runs it, as if that had called it: while the stub has
// stopped, the stub answers for that thread's registers, and ptrace for the other threads'.
#pragma once

#include "debugger/packet.h"
#include "debugger/session/process.h"
#include "debugger/session/tracee.h"

// A breakpoint or a watchpoint, as in a Z packet.
typedef struct GdbPoint {
    uint64_t kind, address, size;
    bool is_on_device; // the stub sees to it, so the host's debug registers are only a bonus
} GdbPoint;

typedef struct DebugSession {
    const char *folder;
    const char *terminal; // the program's, if it is not ours
    char **command;       // as it was given to us
    Surroundings surroundings;
    RemoteConnection gdb;
    pid_t debugger, program;
    pid_t loaded;           // the process that gdb thinks there is
    pid_t selected;         // the thread that gdb's packets are about
    ARRAY(GdbPoint) points; // watchpoints, and breakpoints in kernels
    Text stop;              // the last stop reply
    bool is_waiting;        // gdb waits for a stop
    // An interrupt stands until something has stopped for it. gdb may send one just before it resumes, and goes on by
    // itself from a stop whose condition fails.
    bool wants_interrupt;
    bool awaits_arguments; // the process is there, but gdb's script has yet to write them for the shell
    bool has_run, was_cut_short;
    int wait_status, crash; // the latter is the signal that the program is about to die of, or 0
} DebugSession;
extern DebugSession session;

// session.c
void session_end_program(void);
bool session_start_program(const char *packet); // the rest of a vRun packet
void session_take_arguments(void);
void session_tell_user(const char *words); // only while gdb waits

// run_control.c
bool run_control_resume(const char *packet); // gives false if the packet is not for that
// Tells gdb, if it waits and something has stopped or ended.
void run_control_report(void);
void run_control_interrupt_host(void);
void run_control_set_stop(unsigned gdb_signal, pid_t thread, const char *fields);
void run_control_pass_signals(const char *list);
bool packet_take_thread(const char **at, pid_t *thread); // 0 stands for any, or all

// answers.c: every other packet.
void answer_packet(const char *packet);

// memory.c: each gives how many bytes it has moved.
size_t memory_read(uint64_t address, void *bytes, size_t size);
size_t memory_write(uint64_t address, const void *bytes, size_t size);
bool points_change(const char *packet, bool inserts); // the rest of a Z or z packet

// files.c: the packets that read files. Gives false for any other.
bool files_answer(const char *packet, Text *reply);

// kernels.c: the connection to the stub, in whichever process launches kernels.
typedef struct KernelStop {
    pid_t thread; // that it is shown on; 0 while no kernel is stopped
    bool is_new;  // gdb has yet to be told
    unsigned signal;
    Text fields;
    uint64_t return_pc, return_sp; // where a step goes on, if the kernel has ended; else 0
} KernelStop;
extern KernelStop kernel_stop;

void kernels_accept(int listener);
void kernels_close(void);
int kernels_descriptor(void); // -1 unless a stop could come
void kernels_receive(void);
void kernels_update(void); // before the program goes on: tells the stub of points, and of a step into a launch
void kernels_resume(ResumeAction action);
bool kernels_interrupt(void);                // gives false if there is no stub
const char *kernels_ask(const char *packet); // while one is stopped. The answer lasts until the next
