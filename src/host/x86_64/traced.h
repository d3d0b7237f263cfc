// The registers of a thread under ptrace, and as gdb numbers them.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/types.h>
#include <sys/user.h>

typedef struct user_regs_struct TracedRegisters;

enum { TRAP_INSTRUCTION = 0xcc, TRAP_INSTRUCTION_BYTES = 1, TRACED_TRAP_FLAG = 0x100, TRACED_DIRECTION_FLAG = 0x400 };

static inline TracedRegisters traced_registers(pid_t thread) {
    TracedRegisters registers = {0};
    ptrace(PTRACE_GETREGS, thread, NULL, &registers);
    return registers;
}

static inline uint64_t traced_pc(pid_t thread) { return traced_registers(thread).rip; }
static inline uint64_t traced_sp(pid_t thread) { return traced_registers(thread).rsp; }

static inline void traced_set_pc(pid_t thread, uint64_t pc) {
    ptrace(PTRACE_POKEUSER, thread, offsetof(struct user, regs.rip), pc);
}

// Whether the thread itself has asked for a trap after each instruction. ptrace's own steps do not show.
static inline bool traced_steps_itself(pid_t thread) { return traced_registers(thread).eflags & TRACED_TRAP_FLAG; }

// Enters a function with no arguments. It returns to the address in the last word of the stack.
static inline bool traced_enter(pid_t thread, uint64_t function, uint64_t stack_end) {
    TracedRegisters registers = traced_registers(thread);
    registers.rip = function;
    registers.rsp = stack_end - sizeof(uint64_t);
    registers.orig_rax = UINT64_MAX; // so no system call is restarted
    registers.eflags &= ~(uint64_t)(TRACED_TRAP_FLAG | TRACED_DIRECTION_FLAG);
    return !ptrace(PTRACE_SETREGS, thread, NULL, &registers);
}

// A debug register watches an aligned 1, 2, 4 or 8 bytes.
enum { WATCH_REGISTERS = 4, WATCH_REGISTER_BYTES = 8, DEBUG_STATUS = 6, DEBUG_CONTROL = 7 };
typedef struct WatchRegister {
    uint64_t address;
    unsigned size;
    bool sees_reads;
} WatchRegister;

static inline size_t debug_register(unsigned index) { return offsetof(struct user, u_debugreg) + index * sizeof(long); }

static inline void traced_watch(pid_t thread, const WatchRegister *watches, unsigned count) {
    static const uint8_t lengths[] = {[1] = 0, [2] = 1, [4] = 3, [8] = 2};
    uint64_t control = 0;
    ptrace(PTRACE_POKEUSER, thread, debug_register(DEBUG_CONTROL), control);
    for (unsigned i = 0; i < count; i++) {
        ptrace(PTRACE_POKEUSER, thread, debug_register(i), watches[i].address);
        control |= 1u << 2 * i | ((watches[i].sees_reads ? 3u : 1u) | lengths[watches[i].size] << 2) << (16 + 4 * i);
    }
    ptrace(PTRACE_POKEUSER, thread, debug_register(DEBUG_CONTROL), control);
}

// A bit for each register whose bytes have just been accessed.
static inline unsigned traced_take_watch_hits(pid_t thread) {
    unsigned hits = ptrace(PTRACE_PEEKUSER, thread, debug_register(DEBUG_STATUS), NULL) & ((1 << WATCH_REGISTERS) - 1);
    if (hits) ptrace(PTRACE_POKEUSER, thread, debug_register(DEBUG_STATUS), NULL);
    return hits;
}

// DWARF's numbers for the program counter and the stack pointer, and then for what a call must keep.
enum { DWARF_PC = 16, DWARF_SP = 7, DWARF_FRAME_POINTER = 6 };
#define CALLER_REGISTERS DWARF_PC, DWARF_SP, DWARF_FRAME_POINTER, 3, 12, 13, 14, 15
enum { CALLER_PC, CALLER_SP, CALLER_FRAME_POINTER, CALLER_REGISTER_COUNT = 8 };

// The answer to a `g` packet, as gdb expects it on Linux when it is given no description.
#define GDB_GENERAL(X) \
    X(rax) X(rbx) X(rcx) X(rdx) X(rsi) X(rdi) X(rbp) X(rsp) X(r8) X(r9) X(r10) X(r11) X(r12) X(r13) X(r14) X(r15) X(rip)
#define GDB_NARROW(X) X(eflags) X(cs) X(ss) X(ds) X(es) X(fs) X(gs)
#define GDB_LINUX(X) X(orig_rax) X(fs_base) X(gs_base)
enum { X87_REGISTERS = 8, X87_BYTES = 10, X87_EMPTY = 3 };

typedef struct __attribute__((packed)) GdbRegisters {
#define WIDE(name) uint64_t name;
#define NARROW(name) uint32_t name;
    GDB_GENERAL(WIDE)
    GDB_NARROW(NARROW)
    uint8_t x87[X87_REGISTERS][X87_BYTES];
    uint32_t x87_control, x87_status, x87_tags, x87_last[5];
    uint64_t vectors[16][2];
    uint32_t vector_status;
    GDB_LINUX(WIDE)
#undef WIDE
#undef NARROW
} GdbRegisters;

static inline bool traced_read_for_gdb(pid_t thread, GdbRegisters *to) {
    TracedRegisters from;
    struct user_fpregs_struct floats;
    if (ptrace(PTRACE_GETREGS, thread, NULL, &from) || ptrace(PTRACE_GETFPREGS, thread, NULL, &floats)) return false;
    *to = (GdbRegisters){.x87_control = floats.cwd, .x87_status = floats.swd, .vector_status = floats.mxcsr};
#define X(name) to->name = from.name;
    GDB_GENERAL(X)
    GDB_NARROW(X)
    GDB_LINUX(X)
#undef X
    for (size_t i = 0; i < X87_REGISTERS; i++) {
        memcpy(to->x87[i], &floats.st_space[4 * i], X87_BYTES);
        if (!(floats.ftw >> i & 1)) to->x87_tags |= X87_EMPTY << 2 * i;
    }
    memcpy(to->vectors, floats.xmm_space, sizeof to->vectors);
    return true;
}

static inline bool traced_write_for_gdb(pid_t thread, const GdbRegisters *from) {
    TracedRegisters to;
    struct user_fpregs_struct floats;
    if (ptrace(PTRACE_GETFPREGS, thread, NULL, &floats)) return false;
#define X(name) to.name = from->name;
    GDB_GENERAL(X)
    GDB_NARROW(X)
    GDB_LINUX(X)
#undef X
    floats.cwd = from->x87_control;
    floats.swd = from->x87_status;
    floats.mxcsr = from->vector_status;
    floats.ftw = 0;
    for (size_t i = 0; i < X87_REGISTERS; i++) {
        memcpy(&floats.st_space[4 * i], from->x87[i], X87_BYTES);
        floats.ftw |= ((from->x87_tags >> 2 * i & X87_EMPTY) != X87_EMPTY) << i;
    }
    memcpy(floats.xmm_space, from->vectors, sizeof from->vectors);
    return !ptrace(PTRACE_SETREGS, thread, NULL, &to) && !ptrace(PTRACE_SETFPREGS, thread, NULL, &floats);
}

// A frame that has pushed its frame pointer, just after a call has returned `result`.
static inline GdbRegisters gdb_registers_at(uint64_t pc, uint64_t frame, uint64_t first, const uint64_t result[2]) {
    return (GdbRegisters){
        .rax = first, .rdx = result[1], .rbp = frame, .rsp = frame, .rip = pc, .vectors = {{result[0]}}};
}

#define TRACED_EXTENDED_STATE NT_X86_XSTATE
enum { TRACED_EXTENDED_STATE_BYTES = 1 << 15 };
