// The table of entry points: those of the driver, the runtime and the libraries. table/README.md says how it is made.
//
// The first three of these are in cuda/api/entry_lists.h.
// CUDA_ENTRIES(X) gives X(index, symbol, name, api, needs, traits, since, function) for the driver and the runtime,
// sorted by symbol; `function` is api_not_built or api_no_interop for one that the virtual device lacks.
// LIBRARY_ENTRIES(X) continues with the libraries, where `function` is NULL for those that the library's table serves.
// LIBRARY_FUNCTIONS(X) gives X(index, symbol, stack_words) for those of them that are C functions of ours.
// API_LIBRARIES(X) gives X(prefix, file), where `file` is how the library's sonames begin.
//
// An entry's index is that of its gate (host/x86_64/gate.h). The gate's variant is the number of a static runtime, from
// 1, since each has a last error of its own; or the major version in a library's soname.
#pragma once

#include "base/base.h"
#include "cuda/api/entries.h"

// A static runtime that has this symbol is CUDA 12's.
#define API_RUNTIME_12_MARK "cudaGetDeviceProperties_v2"

// Ours stands in front of NVIDIA's own library of this name, which it loads by the second one; see inject/redirect.c.
#define WRAPPED_LIBRARY "libcurand.so"
#define WRAPPED_LIBRARY_PATH "NVIDIA's " WRAPPED_LIBRARY

// As many words as any call of the driver or the runtime takes on the stack.
enum { CUDA_STACK_WORDS = 14 };

// API_RUNTIME_12 and API_RUNTIME_13 are for a symbol in which the two runtimes differ.
#define X(prefix, file) API_##prefix,
typedef enum Api { API_DRIVER, API_RUNTIME, API_RUNTIME_12, API_RUNTIME_13, API_LIBRARIES(X) API_COUNT } Api;
#undef X

// What the virtual device sees to before a call.
typedef enum CallNeeds { NEEDS_NOTHING, NEEDS_PROBE, NEEDS_INIT, NEEDS_CONTEXT, NEEDS_PLAIN } CallNeeds;

typedef enum CallTrait {
    // These follow from the symbol and its header.
    CALL_DRIVER = 1 << 0,
    CALL_RUNTIME = 1 << 1,
    CALL_PER_THREAD = 1 << 2, // the null stream is the calling thread's own
    CALL_WIDE = 1 << 3,       // a library's _64 form, whose integers have 64 bits
    CALL_RETIRED = 1 << 4,    // from an older interface of a library, which we do not serve

    // A row names these: +ends_context.
    CALL_COPIES = 1 << 5, // or fills, or describes either to a graph
    CALL_LAUNCHES = 1 << 6,
    CALL_FREES = 1 << 7,
    CALL_GRAPH = 1 << 8,
    CALL_SYMBOL = 1 << 9, // it takes a __device__ variable
    CALL_ENDS_CONTEXT = 1 << 10,
    CALL_MAY_FAIL = 1 << 11,     // programs learn from its failure, which is no bug
    CALL_NEEDS_EVENTS = 1 << 12, // to have been reached, so that "not ready" is a failure

    // And these, of the driver's calls only, for --device gpu.
    CALL_WAITS = 1 << 13,        // for kernels, so that their faults are due
    CALL_RUNS_KERNELS = 1 << 14, // that it does not name
    CALL_MAPS_MEMORY = 1 << 15,  // that we do not follow, perhaps at addresses that were freed
    CALL_BEGINS_CAPTURE = 1 << 16,
    CALL_ENDS_CAPTURE = 1 << 17,
} CallTrait;

typedef struct ApiEntry {
    char name[72];   // as users write it: "cuMemAlloc" for cuMemAlloc_v2
    uint32_t traits; // CallTrait
    uint16_t since;  // the first CUDA version in which a driver function's name means this symbol
    uint8_t api;     // Api
    uint8_t needs;   // CallNeeds
} ApiEntry;

extern const ApiEntry api_entries[API_ENTRY_COUNT];

// The entry whose `name` this very pointer is, as call_name() gives it and allocations keep it; else NULL.
const ApiEntry *api_entry_named(const char *name);

// Whether the call of that name has one of these traits. Of any other text, such as the name of a call that is newer
// than the table, we know only whether it is the runtime's. `name` may be NULL.
bool api_call_has(const char *name, CallTrait traits);

// Searches the runtime's entries for a symbol, with or without its suffixes. NULL if there is none.
const ApiEntry *api_find_runtime_call(const char *symbol);

// What cuGetProcAddress means by a name. NULL if no form is as old as `version`; `is_known` then says if there is any.
const ApiEntry *api_find_driver_call(const char *name, int version, bool per_thread, bool *is_known);

// As the runtime's or the driver's header spells it; NULL for a number that is no error there.
const char *api_error_name(int code, bool of_runtime);
