// See inject.h.
#include "host/x86_64/inject.h"

#include <sys/syscall.h>

.macro begin name
    .globl \name
    .hidden \name
    .type \name, @function
    .balign STUB_SIZE
\name:
    .cfi_startproc
.endm

.macro end name
    .cfi_endproc
    .size \name, . - \name
.endm

.macro stubs name, count, register, target
begin \name
    .set stub, 0
    .rept \count
    movl $stub, %\register
    jmp \target
    .balign STUB_SIZE
    .set stub, stub + 1
    .endr
end \name
.endm

    .text
stubs unknown_call_stubs, MAX_UNKNOWN_CALLS, edi, enter_unknown_call
stubs compiler_hook_stubs, MAX_COMPILER_HOOKS, r10d, pass_stub_seventh

begin pass_stub_seventh
    pushq %r10
    .cfi_adjust_cfa_offset 8
    call enter_compiler_hook
    popq %r10
    .cfi_adjust_cfa_offset -8
    ret
end pass_stub_seventh

begin system_call
    movq %rdi, %rax
    movq 0(%rsi), %rdi
    movq 16(%rsi), %rdx
    movq 24(%rsi), %r10
    movq 32(%rsi), %r8
    movq 40(%rsi), %r9
    movq 8(%rsi), %rsi
    syscall
    ret
end system_call

// Compilers call these two for initialisers and assignments, even in freestanding code.
begin memset
    movq %rdi, %r8
    movl %esi, %eax
    movq %rdx, %rcx
    rep stosb
    movq %r8, %rax
    ret
end memset

begin memcpy
    movq %rdi, %rax
    movq %rdx, %rcx
    rep movsb
    ret
end memcpy

// No call of the runtime takes a float.
begin bind_and_jump
    .irp register, rdi, rsi, rdx, rcx, r8, r9, r10, r11, rax
    pushq %\register
    .cfi_adjust_cfa_offset 8
    .endr
    call bind_runtime
    .irp register, rax, r11, r10, r9, r8, rcx, rdx, rsi, rdi
    popq %\register
    .cfi_adjust_cfa_offset -8
    .endr
    jmp *(%r11)
end bind_and_jump

begin our_syscall
    cmpq $SYS_execve, %rdi
    je exec_by_number
    cmpq $SYS_execveat, %rdi
    je exec_by_number
    movq %rdi, %rax
    movq %rsi, %rdi
    movq %rdx, %rsi
    movq %rcx, %rdx
    jmp *syscall_rest(%rip)
end our_syscall

    .section .note.GNU-stack, "", @progbits
