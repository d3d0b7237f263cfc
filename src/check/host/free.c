// Checks of frees, and what was never freed.
#include "check/host/internal.h"

#include "base/map.h"
#include "base/spare_stack.h"
#include "check/host/leaks.h"
#include "check/quirks.h"
#include "finding/python_stack.h"

#include <pthread.h>
#include <string.h>

// Allocations that the program tried to free the wrong way, or that stand for a graph that has not run.
static pthread_mutex_t ignored_lock = PTHREAD_MUTEX_INITIALIZER;
static Map ignored;
static _Thread_local uint64_t good_frees;

void leak_set_ignored(const Allocation *allocation, bool is_ignored) {
    pthread_mutex_lock(&ignored_lock);
    if (is_ignored)
        (void)!map_put(&ignored, allocation->serial, &ignored);
    else
        map_remove(&ignored, allocation->serial);
    pthread_mutex_unlock(&ignored_lock);
}

static void ignore_leak(const Allocation *allocation) {
    if (allocation) leak_set_ignored(allocation, true);
}

static bool is_ignored(const Allocation *allocation) {
    pthread_mutex_lock(&ignored_lock);
    bool found = map_get(&ignored, allocation->serial);
    pthread_mutex_unlock(&ignored_lock);
    return found;
}

// NULL for memory that is not the program's to free.
static const char *right_free(const Allocation *allocation) {
    bool is_runtime = !allocation->allocated_by || api_call_has(allocation->allocated_by, CALL_RUNTIME);
    if (allocation->name) return NULL; // a variable, even a __managed__ one
    switch (allocation->kind) {
    case ALLOCATION_DEVICE:
    case ALLOCATION_MANAGED: return is_runtime ? "cudaFree" : "cuMemFree";
    case ALLOCATION_PINNED: return is_runtime ? "cudaFreeHost" : "cuMemFreeHost";
    case ALLOCATION_REGISTERED: return is_runtime ? "cudaHostUnregister" : "cuMemHostUnregister";
    case ALLOCATION_ARRAY: return is_runtime ? "cudaFreeArray" : "cuArrayDestroy";
    case ALLOCATION_HEAP: return "free in a kernel";
    default: return NULL;
    }
}

static void hint_right_free(Text *words, const Allocation *allocation) {
    if (right_free(allocation))
        text_printf(words, "\nhint: release it with %s", right_free(allocation));
    else
        text_printf(words, "\nhint: it belongs to its module; do not free it");
}

static void word_bad_free(Text *words, uint64_t address, const Allocation *allocation) {
    if (allocation->freed && address == allocation->address) {
        text_printf(words, "frees ");
        allocation_describe(words, allocation);
        bool is_reset = api_call_has(allocation->freed_by, CALL_ENDS_CONTEXT);
        text_printf(
            words, " a second time\nhint: %s",
            is_reset ? "the end of a context frees all of its memory; free this before then, or not at all"
                     : "give it one owner, and set the pointer to null once it is freed; a copied object's destructor "
                       "frees it too");
        return;
    }
    text_printf(words, address == allocation->address ? "cannot free " : "is given a pointer ");
    describe_pointer(words, address);
    if (address == allocation->address)
        hint_right_free(words, allocation);
    else
        text_printf(words, "\nhint: only the pointer that %s gave can be freed; keep it unchanged",
                    allocation->allocated_by ? allocation->allocated_by : "the allocating call");
}

static CUresult refuse_host_free(uint64_t address) {
    HostObject object = host_object_at(address);
    uint64_t held = 0;
    Text words = {0};
    text_printf(&words, "the pointer is ");
    describe_pointer(&words, address);
    if (user_read(&held, (const void *)address, sizeof held) && allocation_holding(held) &&
        suggest_without_ampersand(&words, address))
        ignore_leak(allocation_holding(held));
    else if (object.place == HOST_HEAP)
        text_printf(
            &words,
            "\nhint: CUDA did not allocate or register it; memory from malloc goes to free, and from new to delete");
    else if (object.place != HOST_UNKNOWN)
        text_printf(&words, "\nhint: a variable is not freed; only what CUDA allocated is");
    else
        text_printf(&words, "\nhint: no CUDA call gave this pointer; set pointers to null until they are allocated, "
                            "and give a cudaArray_t to cudaFreeArray");
    call_fail_text_on(address, CUDA_ERROR_INVALID_VALUE, KIND_INVALID_FREE, &words);
    call_also_at_host_object(&object);
    return CUDA_ERROR_INVALID_VALUE;
}

CUresult check_free(uint64_t address, unsigned kinds, Allocation **allocation) {
    *allocation = NULL;
    if (!address) return CUDA_SUCCESS;
    Allocation *around = allocation_around(address);
    if (!around) return refuse_host_free(address);
    if (!around->freed && around->address == address && kinds >> around->kind & 1) {
        *allocation = around;
        program_carries_on();
        good_frees++;
        return CUDA_SUCCESS;
    }
    Text words = {0};
    word_bad_free(&words, address, around);
    // A clean-up that runs twice, or goes the wrong way, does so for one buffer after another.
    call_blame(hash_mix(good_frees, around->freed ? 0 : 1 + around->kind));
    if (around->freed && api_call_has(around->freed_by, CALL_ENDS_CONTEXT)) call_blame_context_end(around->freed_at);
    call_refuse_text(CUDA_ERROR_INVALID_VALUE, KIND_INVALID_FREE, &words);
    call_also_at_allocation(around);
    ignore_leak(around);
    return CUDA_ERROR_INVALID_VALUE;
}

typedef struct ForeignFree {
    const char *function;
    uint64_t address;
} ForeignFree;

static void word_foreign_free(void *argument) {
    const ForeignFree *call = argument;
    uint64_t address = call->address;
    ApiCall *outer = call_suspend();
    call_enter(call->function);
    const Allocation *allocation = allocation_around(address);
    bool is_registered = allocation && allocation->kind == ALLOCATION_REGISTERED;
    Text words = {0};
    text_printf(&words, "is given ");
    describe_pointer(&words, address);
    if (is_registered)
        text_printf(
            &words,
            "\nthe device keeps the old pages, and later blocks at this address would get them\nhint: first call %s",
            right_free(allocation));
    else
        text_printf(&words, "\nthe C library did not allocate it, and would crash or corrupt its heap");
    if (allocation && !allocation->freed && !is_registered) hint_right_free(&words, allocation);
    call_report_text(KIND_INVALID_FREE, is_registered ? SEVERITY_WARNING : SEVERITY_ERROR, &words);
    call_also_at_allocation(allocation);
    ignore_leak(allocation);
    call_leave(NULL);
    call_resume(outer);
}

void report_foreign_free(const char *function, uint64_t address) {
    call_with_stack_room(word_foreign_free, &(ForeignFree){function, address});
}

// The allocations that one place made and that are still live.
typedef struct Leak {
    const Allocation *first;
    uint64_t key, count, bytes;
} Leak;

typedef struct Leaks {
    ARRAY(Leak) groups;
    Map index; // from a key to the group's number, from 1
} Leaks;

static bool is_a_python_packages(const Allocation *allocation) {
    const HostFile *file = python_interpreter() ? host_stack_innermost_file(allocation->allocated_at) : NULL;
    return file &&
           (quirk_applies(QUIRK_PYTHON_POOL, file->path) || quirk_applies(QUIRK_PYTHON_POOL, allocation->allocated_by));
}

static void count_leak(Allocation *allocation, void *context) {
    Leaks *leaks = context;
    if (!right_free(allocation) || allocation->kind == ALLOCATION_REGISTERED || is_ignored(allocation)) return;
    if (is_a_python_packages(allocation)) return;
    uint64_t key = allocation->kind == ALLOCATION_HEAP ? hash_mix(1, site_line_key(allocation->allocated_site))
                                                       : hash_mix(2, allocation->allocated_at);
    uintptr_t number = (uintptr_t)map_get(&leaks->index, key);
    if (!number) {
        if (!ARRAY_PUSH(&leaks->groups, (Leak){allocation, key, 0, 0})) return;
        number = leaks->groups.count;
        if (!map_put(&leaks->index, key, (void *)number)) return;
    }
    leaks->groups.items[number - 1].count++;
    leaks->groups.items[number - 1].bytes += allocation->size;
}

static void send_leak(const Leak *leak) {
    Finding finding = {.kind = KIND_LEAK, .severity = SEVERITY_WARNING, .key = leak->key, .count = leak->count};
    const char *name = allocation_name(leak->first);
    describe_allocation(&finding.message, leak->first);
    text_printf(&finding.message, "%s is never freed", name ? "," : "");
    if (leak->count > 1)
        text_printf(&finding.details, "%" PRIu64 " allocations from this place are left, %" PRIu64 " bytes in all\n",
                    leak->count, leak->bytes);
    text_printf(&finding.hint, "release it with %s", right_free(leak->first));
    finding_at_allocation(&finding, leak->first);
    finding_send(&finding);
}

void report_leaks(void) {
    if (!check_enabled(CHECK_LEAK)) return;
    Leaks leaks = {0};
    allocation_each(count_leak, &leaks);
    if (leaks.groups.count && program_met_unsupported()) {
        finding_unchecked("leaks, since the program made a call that warpcheck does not support");
    } else if (leaks.groups.count && program_gave_up()) {
        finding_unchecked("leaks, since the program freed nothing more after a call had failed");
    } else {
        ARRAY_EACH (leak, &leaks.groups) send_leak(leak);
    }
    ARRAY_FREE(&leaks.groups);
    map_free(&leaks.index);
}
