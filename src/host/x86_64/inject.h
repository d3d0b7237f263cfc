// The machine code of the audit module, which has no libc: system calls, jumps written over functions, and stubs.
// Assembly includes this too.
#pragma once

#define STUB_SIZE 16
#define MAX_UNKNOWN_CALLS 256
#define MAX_COMPILER_HOOKS 512 // nvJitLink has each function once for every minor version

#ifndef __ASSEMBLER__
#include <stdint.h>

#pragma GCC visibility push(hidden)

// Gives the negated error number on failure.
long system_call(long number, const long arguments[6]);

// Stub n, at n * STUB_SIZE, calls a function of the module's with n.
extern const char unknown_call_stubs[], compiler_hook_stubs[];
int enter_unknown_call(unsigned stub);
int enter_compiler_hook(uint64_t a, uint64_t b, uint64_t c, uint64_t d, uint64_t e, uint64_t f, unsigned stub);

enum { FUNCTION_ALIGNMENT = 16 };

// movabs $target, %rax; jmp *%rax
typedef struct __attribute__((packed)) DirectJump {
    uint8_t load[2];
    const void *target;
    uint8_t jump[2];
} DirectJump;

static inline DirectJump direct_jump(const void *target) { return (DirectJump){{0x48, 0xb8}, target, {0xff, 0xe0}}; }

// movb $variant, %al; movabs $slot, %r11; jmp *(%r11)
typedef struct __attribute__((packed)) SlotJump {
    uint8_t load_variant, variant;
    uint8_t load[2];
    const void **slot;
    uint8_t jump[3];
} SlotJump;

static inline SlotJump slot_jump(const void **slot, uint8_t variant) {
    return (SlotJump){0xb0, variant, {0x49, 0xbb}, slot, {0x41, 0xff, 0x23}};
}

// What a slot holds until it is bound: it calls bind_runtime, and jumps through the slot again.
void bind_and_jump(void);

// glibc's syscall() begins with these four moves, perhaps after a landing pad. A jump to our_syscall can replace them.
// That hands execve and execveat to exec_by_number, and lets other calls go on at syscall_rest, so that stacks and
// clone work as before.
#define LANDING_PAD "\xf3\x0f\x1e\xfa"
#define SYSCALL_START "\x48\x89\xf8\x48\x89\xf7\x48\x89\xd6\x48\x89\xca"
_Static_assert(sizeof SYSCALL_START - 1 == sizeof(DirectJump), "the jump replaces exactly those moves");
void our_syscall(void);
extern const char *syscall_rest;
long exec_by_number(long number, long a, long b, long c, long d, long e);

#pragma GCC visibility pop
#endif
