#include "gpu/interpose/driver.h"

#include "cuda/api/entry_lists.h"
#include "finding/advice.h"
#include "finding/channel.h"
#include "gpu/interpose/failure.h"

#include <dlfcn.h>
#include <string.h>

Driver driver;
DriverEntry driver_entries[CUDA_ENTRY_COUNT];
_Thread_local const ApiEntry *current_entry;

static bool has_handed_out, is_traced;
static int open_captures;

static CUresult lacking(void) { return CUDA_ERROR_NOT_SUPPORTED; }

static AnyFunction find_real(void *library, const char *symbol) {
    void *function = library ? dlsym(library, symbol) : NULL;
    return function ? (AnyFunction)function : (AnyFunction)lacking;
}

void driver_load(AnyFunction (*find_hook)(const char *symbol, size_t length)) {
#define X(index, symbol, ...) #symbol,
    static const char *const symbols[] = {CUDA_ENTRIES(X)};
#undef X
    const char *path = run_variable(DRIVER_VARIABLE);
    void *library = path && *path == '/' ? dlopen(path, RTLD_NOW | RTLD_LOCAL) : NULL;
    if (!library)
        finding_our_failure("cannot load NVIDIA's driver: %s", path ? dlerror() : DRIVER_VARIABLE " is not set");
#define X(name) driver.name = (__typeof__(driver.name))find_real(library, SYMBOL_TEXT(name));
    OWN_CALLS(X)
#undef X
    for (size_t i = 0; i < CUDA_ENTRY_COUNT; i++) {
        if (api_entries[i].api != API_DRIVER) continue;
        size_t length = strlen(symbols[i]) - (api_entries[i].traits & CALL_PER_THREAD ? strlen("_ptsz") : 0);
        driver_entries[i] = (DriverEntry){find_real(library, symbols[i]), find_hook(symbols[i], length)};
    }
    dlerror();
}

void *driver_hand_out(size_t index, AnyFunction real) {
    if (!runtime_is_traced()) advice_note_call(true); // the caller may be a runtime whose calls we do not see
    driver_entries[index].is_handed_out = has_handed_out = true;
    driver_entries[index].real = real;
    return gate_address(index);
}

AnyFunction onward_function(void) { return driver_entries[current_entry - api_entries].real; }

CUstream meant_stream(CUstream stream) {
    return stream ?: current_entry && current_entry->traits & CALL_PER_THREAD ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
}

bool is_programs_own_call(void) {
    // Runtimes look their functions up; if we cannot see into them, so might the caller be one.
    bool may_be_runtimes =
        runtime_is_traced() ? call_is_runtime() : driver_entries[current_entry - api_entries].is_handed_out;
    return !may_be_runtimes && !is_within_closed_library();
}

bool may_have_runtime(void) { return has_handed_out; }

bool runtime_is_traced(void) { return __atomic_load_n(&is_traced, __ATOMIC_ACQUIRE); }
void runtime_note_traced(void) { __atomic_store_n(&is_traced, true, __ATOMIC_RELEASE); }

bool is_any_capture_open(void) { return __atomic_load_n(&open_captures, __ATOMIC_ACQUIRE) > 0; }
void count_open_captures(int change) { __atomic_fetch_add(&open_captures, change, __ATOMIC_ACQ_REL); }
