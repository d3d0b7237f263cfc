// How the session asks a process about the device while it is stopped in host code.
//
// The process announces its HostLink once, by a signal that the tracer takes away. For each question the session fills
// in `request`, borrows a stopped thread, and runs `serve` on `stack`. Other threads may be stopped anywhere, so
// `serve` takes no lock of ours, allocates nothing and makes no system call.
#pragma once

#include "base/base.h"

#include <signal.h>

enum { LINK_SIGNAL = SIGURG, LINK_BYTES = 4096, LINK_STACK_BYTES = 64 << 10 };
#define LINK_MAGIC UINT64_C(0x6b6e696c70726177)

typedef enum LinkQuestion {
    // These three answer with a count of bytes, or with NOT_DEVICE_MEMORY.
    LINK_READ,
    LINK_WRITE,
    LINK_UNWRITTEN,    // a byte for each, which is 1 if it was never written
    LINK_UNLOADED,     // in a variable whose module is not loaded: 1 + the offset, and its name; else 0
    LINK_STUB_AT,      // whether a kernel's host stub starts at the address
    LINK_STUB_AROUND,  // or holds it; the other threads must be running
    LINK_THREAD_LOCAL, // the borrowed thread's variables for the link_map at the address, or 0
} LinkQuestion;
#define NOT_DEVICE_MEMORY UINT64_MAX

typedef struct LinkRequest {
    LinkQuestion question;
    bool host_may_have_written; // with LINK_UNWRITTEN: if it has touched the page
    uint64_t address, size, answer;
    uint8_t bytes[LINK_BYTES];
} LinkRequest;

typedef struct HostLink {
    uint64_t magic;
    void (*serve)(void);
    pid_t traced;     // the session sets this,
    bool was_stopped; // and this each time that gdb resumes
    LinkRequest request;
    _Alignas(16) uint8_t stack[LINK_STACK_BYTES]; // its last word stays 0
} HostLink;

// The rest is for the process.

typedef struct ShadowPlace {
    const char *name;       // the variable's, in the PTX
    uint64_t start, offset; // its address on the device, or 0 if its module is not loaded yet
} ShadowPlace;

// What the runtime knows of the host's stand-ins for kernels and variables. Neither may lock or allocate.
typedef struct HostSymbols {
    bool (*is_kernel_stub)(uint64_t address);
    bool (*find_shadow)(uint64_t address, ShadowPlace *place);
} HostSymbols;
void host_link_set_symbols(const HostSymbols *symbols);

void host_link_announce(void);
bool host_link_is_traced(void);
bool host_link_take_stop(void); // whether gdb may have stopped the process since the last call
bool host_is_kernel_stub(uint64_t address);
bool device_address_of(uint64_t *address); // gives false, and leaves it, if it is only the host's
void host_link_answer(LinkRequest *request);
