// What the virtual device does before and after every entry point.
#include "cuda/entry/gate.h"

#include "cuda/api/api.h"
#include "cuda/api/entry_lists.h"
#include "cuda/api/library_headers.h"
#include "cuda/driver/core/context.h"
#include "cuda/libs/library.h"
#include "cuda/runtime/state.h"
#include "finding/channel.h"
#include "host/x86_64/gate.h"

// Each of these is declared under a name of its own, since the toolkit's headers give the real one other parameters.
#define X(index, symbol, name, api, needs, traits, since, function) void entry_##index(void) __asm__(#function);
CUDA_ENTRIES(X)
#undef X

#define CUDA_ROW(index, ...) [index] = {entry_##index, CUDA_STACK_WORDS},
#define LIBRARY_ROW(index, symbol, stack_words) [index] = {(AnyFunction)symbol, stack_words},
static const struct {
    AnyFunction function; // NULL for what a library serves from its own table, or lacks
    size_t stack_words;
} functions[API_ENTRY_COUNT] = {CUDA_ENTRIES(CUDA_ROW) LIBRARY_FUNCTIONS(LIBRARY_ROW)};

#define X(prefix, file) [API_##prefix] = &prefix##_library,
static const CudaLibrary *const libraries[API_COUNT] = {API_LIBRARIES(X)};
#undef X

static uint64_t caller;

uint64_t gate_caller(void) { return caller; }

__attribute__((constructor)) static void greet_launcher(void) { channel_greet(); }

static CUresult see_to_needs(const ApiEntry *entry) {
    if (entry->needs == NEEDS_NOTHING || entry->needs == NEEDS_PLAIN) return CUDA_SUCCESS;
    if (entry->needs == NEEDS_PROBE && !driver_has_started()) return call_fail_quietly(CUDA_ERROR_NOT_INITIALIZED);
    bool is_drivers = entry->api == API_DRIVER;
    CUresult result = is_drivers ? driver_require_started() : driver_start();
    if (result) return libraries[entry->api] ? FAILED_START : result;
    if (entry->needs == NEEDS_CONTEXT) result = is_drivers ? context_require() : runtime_require_context();
    return result && libraries[entry->api] ? FAILED_OTHERWISE : result;
}

static void refuse(GateFrame *frame, const CudaLibrary *library, CUresult result) {
    frame->result = library ? (uint64_t)library_status(library, result) : result;
}

static void invoke(GateFrame *frame, const ApiEntry *entry, const CudaLibrary *library) {
    if (functions[frame->index].function) {
        gate_invoke(frame, functions[frame->index].function, functions[frame->index].stack_words);
        return;
    }
    va_list arguments;
    gate_arguments(frame, arguments);
    frame->result = library_status(library, library_call_routine(library, entry, arguments));
}

// Sees that a failure of the driver or the runtime has its finding, and gives the error's name.
static const char *account_for(const GateFrame *frame, const ApiEntry *entry, CUresult result) {
    bool is_runtimes = entry->traits & CALL_RUNTIME;
    if (result == CUDA_ERROR_OUT_OF_MEMORY && !call_is_explained())
        finding_our_failure("no memory to serve %s", call_name()); // a card that is full says so itself
    else if (result != CUDA_ERROR_NOT_READY && !call_is_explained())
        call_fail(result, KIND_API_ERROR, SEVERITY_ERROR, "%s", cudaGetErrorString(runtime_result(result)));
    if (is_runtimes) runtime_note_error(frame->variant, runtime_result(result));
    return api_error_name(result, is_runtimes) ?: "an unknown error";
}

void gate_serve(GateFrame *frame) {
    const ApiEntry *entry = &api_entries[frame->index];
    const CudaLibrary *library = libraries[entry->api];
    Thread *thread = this_thread();
    if (library)
        library_choose_major(frame->variant);
    else
        runtime_choose(frame->variant);
    if (thread_is_interrupted(thread)) {
        if (entry->needs == NEEDS_PLAIN)
            invoke(frame, entry, library);
        else
            refuse(frame, library, library ? FAILED_START : CUDA_ERROR_DEINITIALIZED);
        return;
    }

    driver_lock();
    call_enter(entry->name);
    caller = frame->return_address;
    thread->per_thread_call = entry->traits & CALL_PER_THREAD;
    CUresult unmet = see_to_needs(entry);
    if (unmet)
        refuse(frame, library, unmet);
    else
        invoke(frame, entry, library);
    int code = entry->needs == NEEDS_PLAIN ? 0 : (int)frame->result;
    call_leave(!code ? NULL : library ? library_status_coded(library, code)->name : account_for(frame, entry, code));
    driver_unlock();
}

CUresult api_not_built(void) {
    return FAIL_UNSUPPORTED(
        CUDA_ERROR_NOT_SUPPORTED,
        "the virtual device does not have this call\n"
        "hint: docs/reference/support.md lists those that it has; --device gpu runs any call on a real GPU");
}

CUresult api_no_interop(void) {
    return call_fail(CUDA_ERROR_NOT_SUPPORTED, KIND_API_ERROR, SEVERITY_WARNING,
                     "the virtual device has no display, and shares no resources with other APIs");
}
