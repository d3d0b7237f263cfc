#include "cuda/api/api.h"

#include "base/scan.h"
#include "cuda/api/entry_lists.h"
#include "cuda/api/errors.h"

#include <cuda.h>
#include <driver_types.h>
#include <string.h>

#define X(index, symbol, name, api, needs, traits, since, function) {name, traits, since, API_##api, NEEDS_##needs},
const ApiEntry api_entries[] = {CUDA_ENTRIES(X) LIBRARY_ENTRIES(X)};
#undef X

const ApiEntry *api_entry_named(const char *name) {
    uintptr_t offset = (uintptr_t)name - (uintptr_t)api_entries;
    return offset < sizeof api_entries ? &api_entries[offset / sizeof *api_entries] : NULL;
}

bool api_call_has(const char *name, CallTrait traits) {
    const ApiEntry *entry = api_entry_named(name);
    if (entry) return entry->traits & traits;
    return traits & CALL_RUNTIME && name && starts_with(name + strspn(name, "_"), "cuda");
}

const ApiEntry *api_find_runtime_call(const char *symbol) {
    size_t length = strspn(symbol, "_");
    length += strcspn(symbol + length, "_");
    for (const ApiEntry *entry = api_entries; entry < api_entries + CUDA_ENTRY_COUNT; entry++)
        if (entry->traits & CALL_RUNTIME && !strncmp(entry->name, symbol, length) && !entry->name[length]) return entry;
    return NULL;
}

const ApiEntry *api_find_driver_call(const char *name, int version, bool per_thread, bool *is_known) {
    const ApiEntry *best = NULL;
    *is_known = false;
    for (const ApiEntry *entry = api_entries; entry < api_entries + CUDA_ENTRY_COUNT; entry++) {
        bool is_per_thread = entry->traits & CALL_PER_THREAD;
        if (entry->api != API_DRIVER || strcmp(entry->name, name) != 0 || is_per_thread > per_thread) continue;
        *is_known = true;
        if (entry->since > version) continue;
        if (!best || entry->since > best->since || (entry->since == best->since && is_per_thread)) best = entry;
    }
    return best;
}

const char *api_error_name(int code, bool of_runtime) {
#define X(name) {name, #name},
    static const struct {
        int code;
        const char *name;
    } driver_names[] = {DRIVER_ERRORS(X){0}}, runtime_names[] = {RUNTIME_ERRORS(X){0}};
#undef X
    __auto_type known = of_runtime ? runtime_names : driver_names;
    while (known->name && known->code != code) known++;
    return known->name;
}
