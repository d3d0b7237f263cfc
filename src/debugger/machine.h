// The machine that gdb is shown.
//
// A thread of the host stands for whichever GPU thread is in focus. Each PTX instruction has a few bytes of code, and
// each call a frame that holds its PTX registers. Device memory is where the kernel sees it. Nothing is really mapped
// at the addresses below.
#pragma once

#include "base/text.h"

// Each module starts at a multiple of MODULE_SPAN.
#define CODE_START UINT64_C(0x4a0000000000)
#define CODE_END UINT64_C(0x500000000000)
enum { MODULE_SPAN = 1 << 24, INSTRUCTION_BYTES = 4 };

// Below the modules lie the function that gdb sees when no thread is in focus, whose second instruction is where the
// script loads new symbol files, and the one that calls a kernel whose true caller is out of reach.
#define IDLE_ADDRESS (CODE_START - 0x1000)
#define LOAD_ADDRESS (IDLE_ADDRESS + INSTRUCTION_BYTES)
#define NO_CALLER_ADDRESS (LOAD_ADDRESS + INSTRUCTION_BYTES)

// A frame starts with its caller's frame address and the return address. A variable that moves from register to
// register has a fixed slot among FRAME_SLOTS, so that it can be watched. FRAME_SYMBOLS holds the addresses of the
// module's symbols, as they are for that call.
#define FRAME_SPAN (UINT64_C(1) << 29)
#define FRAMES_START UINT64_C(0x410000000000)
#define FRAMES_END UINT64_C(0x480000000000)
enum { FRAME_REGISTERS = 16, FRAME_SLOTS = 1 << 27, FRAME_SYMBOLS = 1 << 28 };

static inline uint64_t frame_address(uint32_t depth) { return FRAMES_END - (depth + UINT64_C(1)) * FRAME_SPAN; }
static inline uint32_t frame_depth(uint64_t address) { return (FRAMES_END - 1 - address) / FRAME_SPAN; }
static inline bool is_in_frames(uint64_t address) { return address >= FRAMES_START && address < FRAMES_END; }

// X(name): the built-in variables, each a Dim3, in this order from BUILTINS_ADDRESS.
#define BUILTIN_VARIABLES(X) X(threadIdx) X(blockIdx) X(blockDim) X(gridDim)
#define X(name) Dim3 name;
typedef struct Builtins {
    BUILTIN_VARIABLES(X)
} Builtins;
#undef X
#define BUILTINS_ADDRESS UINT64_C(0x490000000000)

// Where a struct lies that a call has just returned.
#define RESULT_ADDRESS UINT64_C(0x490000010000)
enum { MAX_RESULT_BYTES = 4096 };

// The registers of the host frame that launched the kernel, as CALLER_REGISTERS lists them.
#define CALLER_ADDRESS UINT64_C(0x490000020000)

// From here on, there is a byte for each of memory, which is 1 if that was never written or its variable is not set.
#define UNWRITTEN_VIEW (UINT64_C(1) << 60)

static inline bool is_machine_address(uint64_t address) { return address >= FRAMES_START && address < CODE_END; }

// The files in the folder that gdb, the session and the program share.
#define GDB_SOCKET "gdb"
#define STUB_SOCKET "stub"
#define USER_FILE "user"
#define ARGUMENTS_FILE "arguments" // of `run`, as they were typed
#define HOST_BREAKPOINTS_FILE "host-breakpoints"
#define LAUNCHED_FILE "launched"
#define SYMBOLS_SUFFIX ".elf"
