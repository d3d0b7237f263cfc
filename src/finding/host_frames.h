// The host's stack in detail, for checks that must know which frame or file holds an address, and the queries that
// they put to the launcher about it. Thread-safe.
#pragma once

#include "finding/host_stack.h"

// A loaded program or library. The record lasts as long as the process, even if the file is unloaded.
typedef struct HostFile {
    const char *path;
    uint64_t bias; // what the loader added to the file's addresses
    uint64_t start, end, code_start, code_end;
    bool is_ours;
} HostFile;

const HostFile *host_file_at(uint64_t address); // NULL outside every loaded file
uint64_t host_files_unloaded(void);             // changes when a library is unloaded

typedef struct StackFrame {
    const HostFile *file;
    uint64_t pc;      // inside the call instruction
    uint64_t sp, cfa; // the frame lies between these, with its return address last; `cfa` is 0 when not known
    uint64_t bp;      // meaningful only if the function keeps a frame pointer
} StackFrame;

enum { STACK_MAX_FRAMES = 48 };

// Innermost first, without our own frames.
typedef struct StackFrames {
    size_t count;
    const HostFile *capturer;
    bool passes_our_library; // the user called a library of ours, which called the capturer
    StackFrame frames[STACK_MAX_FRAMES];
} StackFrames;

HostStack host_stack_capture_frames(StackFrames *frames);

// In a signal handler: the stack of the instruction at `pc`, which was interrupted.
HostStack host_stack_interrupted(uint64_t pc);

// A stack of one frame, for a call of which only the return address was kept.
HostStack host_stack_of_caller(uint64_t return_address);

// As they were when the stack was first captured.
void host_stack_frames(HostStack stack, StackFrames *frames);

// The file of the stack's innermost frame, or NULL.
const HostFile *host_stack_innermost_file(HostStack stack);

// Demangled in full: "blur(float*, int)". Never NULL; it lasts as long as the process.
const char *symbol_signature(const char *mangled);

#define NAMELESS_PARAMETER "(parameter)"

// The first field of REQUEST_SYMBOLS.
typedef enum SymbolQuery {
    // For these two a mangled name follows. Reply: a string.
    QUERY_DISPLAY_NAME,
    QUERY_SIGNATURE,
    // A stack, a pointer, and if that lies in a file, the file's path and the address there. Reply: a string.
    QUERY_RESULT_NAME,

    // For the rest, a file's path and an address in that file follow.

    // The variables of the function at that address. Reply: whether it has debug information, then for each variable
    // its FrameBase, offset, size, type, name, and whether it is in scope.
    QUERY_FRAME,
    // The static object at that address. Reply: start, size and name; for a gap between objects, the name is NULL.
    QUERY_GLOBAL,
    // Further fields: a type (0 for that of the static object at the address) and an offset into it. Reply: for each
    // part of the type that starts there, outermost first, its path ("", ".size", "[2]"), type's name, ValueClass,
    // size, and whether it is an array's element.
    QUERY_PARTS,
} SymbolQuery;

typedef enum FrameBase { BASE_CFA, BASE_SP, BASE_BP } FrameBase;

static inline uint64_t frame_base(const StackFrame *frame, FrameBase base) {
    return base == BASE_CFA ? frame->cfa : base == BASE_SP ? frame->sp : frame->bp;
}

typedef enum ValueClass {
    VALUE_OTHER,
    VALUE_SIGNED,
    VALUE_UNSIGNED,
    VALUE_FLOAT,
    VALUE_POINTER,
    VALUE_ARRAY,
    VALUE_STRUCT,
    VALUE_UNION,
} ValueClass;
