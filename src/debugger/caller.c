#include "debugger/caller.h"

#include "debugger/host_link.h"
#include "debugger/machine.h"
#include "engine/inspect.h"
#include "finding/host_frames.h"

#include <unistd.h>
#include <unwind.h>

// Between a kernel's host stub and the runtime lie a few more functions of nvcc's.
enum { MAX_GENERATED_FRAMES = 5 };

typedef struct CallerSearch {
    unsigned depth; // of the frames that are not ours
    bool follows_stub;
} CallerSearch;

static const uint64_t no_caller[CALLER_REGISTER_COUNT] = {NO_CALLER_ADDRESS + 1, FRAMES_END, FRAMES_END};
static uint64_t registers[CALLER_REGISTER_COUNT];

static _Unwind_Reason_Code visit_frame(struct _Unwind_Context *context, void *state) {
    static const int columns[] = {CALLER_REGISTERS};
    CallerSearch *search = state;
    const HostFile *file = host_file_at(_Unwind_GetIP(context) - 1);
    if (!search->depth && (!file || file->is_ours)) return _URC_NO_REASON;
    if (!search->depth || search->follows_stub) {
        registers[CALLER_PC] = _Unwind_GetIP(context);
        registers[CALLER_SP] = _Unwind_GetCFA(context);
        for (size_t i = CALLER_FRAME_POINTER; i < COUNT_OF(columns); i++)
            registers[i] = _Unwind_GetGR(context, columns[i]);
    }
    if (search->follows_stub || search->depth++ == MAX_GENERATED_FRAMES) return _URC_END_OF_STACK;
    search->follows_stub = host_is_kernel_stub(_Unwind_GetRegionStart(context));
    return _URC_NO_REASON;
}

void caller_find(void) {
    static uint64_t found_for;
    static pid_t found_on;
    LaunchView launch = inspect_launch();
    if (found_for == launch.serial && found_on == gettid()) return;
    found_for = launch.serial;
    found_on = gettid();
    registers[CALLER_PC] = 0;
    // On a thread of ours, the only other frames are the C library's.
    StackFrames frames;
    if (host_link_is_traced() && host_stack_capture_frames(&frames) && frames.count &&
        frames.frames[0].file == host_stack_innermost_file(launch.stack))
        _Unwind_Backtrace(visit_frame, &(CallerSearch){0});
}

const uint64_t *caller_registers(void) { return registers[CALLER_PC] ? registers : no_caller; }
