#include "debugger/session/borrow.h"

#include "debugger/session/traps.h"

#include <elf.h>
#include <errno.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PATIENCE_SECONDS = 2 };

static uint64_t link_address, serve_address;

void borrow_forget(void) { link_address = 0; }
bool borrow_is_possible(void) { return link_address; }

bool borrow_take_announcement(pid_t process, const siginfo_t *signal) {
    uint64_t address = (uintptr_t)signal->si_ptr, magic;
    if (signal->si_signo != LINK_SIGNAL || signal->si_code != SI_QUEUE ||
        host_read(address, &magic, sizeof magic) != sizeof magic || magic != LINK_MAGIC)
        return false;
    link_address = address;
    host_read(address + offsetof(HostLink, serve), &serve_address, sizeof serve_address);
    host_write(address + offsetof(HostLink, traced), &process, sizeof process);
    return true;
}

void borrow_note_stop(void) {
    if (link_address) host_write(link_address + offsetof(HostLink, was_stopped), &(bool){true}, sizeof(bool));
}

// The call returns to address 0. Breakpoints and watchpoints on its way are passed.
static bool run_to_return(pid_t thread) {
    for (int status;;) {
        if (ptrace(PTRACE_CONT, thread, NULL, NULL)) return false;
        if (waitpid(thread, &status, __WALL) < 0) { // it waits for a thread that is stopped
            if (errno == EINTR && !ptrace(PTRACE_INTERRUPT, thread, NULL, NULL)) waitpid(thread, &status, __WALL);
            return false;
        }
        if (!WIFSTOPPED(status)) return false;
        if (status >> 16 == PTRACE_EVENT_STOP) continue;
        if (status != W_STOPCODE(SIGTRAP)) return !traced_pc(thread);
        if (watches_take_hit(thread, &(uint64_t){0})) continue;
        uint64_t trap = traced_pc(thread) - TRAP_INSTRUCTION_BYTES;
        if (!trap_owners(trap)) return false;
        traced_set_pc(thread, trap);
        if (!trap_step_over(thread, &status)) return false;
    }
}

static void on_alarm(UNUSED int number) {}

static bool call(pid_t thread) {
    static uint8_t extended_state[TRACED_EXTENDED_STATE_BYTES];
    struct iovec extended = {extended_state, sizeof extended_state};
    TracedRegisters registers = traced_registers(thread);
    // Blocking a fault would cost the program its handler.
    uint64_t mask, all_but_faults = ~(uint64_t)(1 << (SIGSEGV - 1) | 1 << (SIGBUS - 1) | 1 << (SIGTRAP - 1));
    if (ptrace(PTRACE_GETREGSET, thread, TRACED_EXTENDED_STATE, &extended) ||
        ptrace(PTRACE_GETSIGMASK, thread, sizeof mask, &mask))
        return false;
    ptrace(PTRACE_SETSIGMASK, thread, sizeof mask, &all_but_faults);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm}, NULL);
    alarm(PATIENCE_SECONDS);
    bool has_returned =
        traced_enter(thread, serve_address, link_address + offsetof(HostLink, stack) + LINK_STACK_BYTES) &&
        run_to_return(thread);
    alarm(0);
    ptrace(PTRACE_SETSIGMASK, thread, sizeof mask, &mask);
    ptrace(PTRACE_SETREGSET, thread, TRACED_EXTENDED_STATE, &extended);
    ptrace(PTRACE_SETREGS, thread, NULL, &registers);
    return has_returned;
}

bool borrow_ask(pid_t thread, LinkRequest *request) {
    uint64_t address = link_address + offsetof(HostLink, request);
    size_t size = offsetof(LinkRequest, bytes) + min_u64(request->size, LINK_BYTES);
    return link_address && thread && host_write(address, request, size) == size && call(thread) &&
           host_read(address, request, size) == size;
}

uint64_t borrow_ask_about(pid_t thread, LinkQuestion question, uint64_t address) {
    LinkRequest request = {question, .address = address};
    return borrow_ask(thread, &request) ? request.answer : 0;
}
