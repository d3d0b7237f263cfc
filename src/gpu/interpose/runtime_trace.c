#include "gpu/interpose/runtime_trace.h"

#include "gpu/interpose/failure.h"

static void note_loss(const char *cause) {
    finding_unchecked("calls that NVIDIA's runtime refuses by itself, as %s", cause);
}

#if __has_include(<cupti.h>)
#include <cupti.h>
#include <dlfcn.h>

// CUPTI's number says which struct the parameters are in. The forms of a call for streams start with the same ones.
#define IS_FORM_OF(name, id) \
    ((id) == CUPTI_RUNTIME_TRACE_CBID_##name##_v3020 || (id) == CUPTI_RUNTIME_TRACE_CBID_##name##_ptds_v7000 || \
     (id) == CUPTI_RUNTIME_TRACE_CBID_##name##Async_v3020 || \
     (id) == CUPTI_RUNTIME_TRACE_CBID_##name##Async_ptsz_v7000)

// The runtime would write through these at once.
static void check_before(CUpti_CallbackId id, const void *parameters) {
    if (id != CUPTI_RUNTIME_TRACE_CBID_cudaMallocPitch_v3020) return;
    const cudaMallocPitch_v3020_params *given = parameters;
    UNUSED CUresult result =
        check_out(given->devPtr, sizeof(void *), "devPtr") ?: check_out(given->pitch, sizeof(size_t), "pitch");
}

static void explain_pitch(const cudaMemcpy2D_v3020_params *given) {
    Copy copy = {{(uintptr_t)given->dst, .pitch = given->dpitch},
                 {(uintptr_t)given->src, .pitch = given->spitch},
                 given->width,
                 given->height,
                 1,
                 2};
    UNUSED CUresult result = check_copy(&copy);
}

static void explain_device(const cudaSetDevice_v3020_params *given) {
    int count = 1;
    driver.cuDeviceGetCount(&count);
    call_fail(CUDA_ERROR_INVALID_DEVICE, KIND_INVALID_ARGUMENT, SEVERITY_WARNING,
              "there is no device %d\nhint: devices are numbered from 0 to %d", given->device, count - 1);
}

static void explain_refusal(CUpti_CallbackId id, CUresult code, const void *parameters) {
    if ((int)code == cudaErrorInvalidSymbol && IS_FORM_OF(cudaMemcpyToSymbol, id))
        call_fail_not_a_symbol(code, ((const cudaMemcpyToSymbol_v3020_params *)parameters)->symbol, false);
    else if ((int)code == cudaErrorInvalidSymbol && IS_FORM_OF(cudaMemcpyFromSymbol, id))
        call_fail_not_a_symbol(code, ((const cudaMemcpyFromSymbol_v3020_params *)parameters)->symbol, false);
    else if ((int)code == cudaErrorInvalidPitchValue && IS_FORM_OF(cudaMemcpy2D, id))
        explain_pitch(parameters);
    else if (code == CUDA_ERROR_INVALID_DEVICE && id == CUPTI_RUNTIME_TRACE_CBID_cudaSetDevice_v3020)
        explain_device(parameters);
    if (!call_is_explained()) explain_failure(code);
}

// NULL for a call that is newer than the table.
static const ApiEntry *entry_of(CUpti_CallbackId id, const char *symbol) {
    static const ApiEntry *found[2 * CUPTI_RUNTIME_TRACE_CBID_SIZE]; // the library may be newer than its header
    if (id >= COUNT_OF(found)) return api_find_runtime_call(symbol);
    const ApiEntry *entry = __atomic_load_n(&found[id], __ATOMIC_RELAXED);
    if (!entry) __atomic_store_n(&found[id], entry = api_find_runtime_call(symbol), __ATOMIC_RELAXED);
    return entry;
}

static void on_call(UNUSED void *unused, UNUSED CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data) {
    static _Thread_local unsigned depth; // tracing may begin in the middle of a call
    const CUpti_CallbackData *call = data;
    const ApiEntry *entry = entry_of(id, call->functionName);
    if (call->callbackSite == CUPTI_API_ENTER) {
        depth++;
        call_enter(entry ? entry->name : call->functionName);
        check_before(id, call->functionParams);
        return;
    }
    if (!depth) return;
    bool has_outcome = call->functionReturnValue && !(entry && entry->needs == NEEDS_PLAIN);
    CUresult result = has_outcome ? *(const CUresult *)call->functionReturnValue : 0;
    if (is_kernel_failure(result))
        report_kernel_failure(result);
    else if (result && depth == 1 && is_worth_explaining(result) && !is_within_closed_library())
        explain_refusal(id, result, call->functionParams);
    call_leave(result ? failure_name(result, true) : NULL);
    depth--;
}

// One that the program has loaded already comes first, since a process can hold only one.
static void *open_cupti(void) {
    static const char *const names[] = {"libcupti.so.13", "libcupti.so.12", TOOLKIT_FOLDER "/lib64/libcupti.so",
                                        TOOLKIT_FOLDER "/lib/libcupti.so",
                                        TOOLKIT_FOLDER "/extras/CUPTI/lib64/libcupti.so"};
    void *library = NULL;
    for (size_t i = 0; !library && i < 2 * COUNT_OF(names); i++)
        library = dlopen(names[i % COUNT_OF(names)], RTLD_LAZY | (i < COUNT_OF(names) ? RTLD_NOLOAD : 0));
    return library;
}

void runtime_trace_begin(void) {
    if (!check_enabled(CHECK_API)) return;
    void *library = open_cupti();
    __typeof__(&cuptiSubscribe) subscribe = library ? (__typeof__(subscribe))dlsym(library, "cuptiSubscribe") : NULL;
    __typeof__(&cuptiEnableDomain) enable = library ? (__typeof__(enable))dlsym(library, "cuptiEnableDomain") : NULL;
    CUpti_SubscriberHandle subscriber;
    ApiCall *outer = call_suspend();
    bool is_traced = subscribe && enable && !subscribe(&subscriber, on_call, NULL) &&
                     !enable(1, subscriber, CUPTI_CB_DOMAIN_RUNTIME_API);
    // Frameworks ask these many times for each launch, and they fail only where other calls do.
    static const CUpti_CallbackId frequent[] = {CUPTI_RUNTIME_TRACE_CBID_cudaGetDevice_v3020,
                                                CUPTI_RUNTIME_TRACE_CBID_cudaGetLastError_v3020,
                                                CUPTI_RUNTIME_TRACE_CBID_cudaPeekAtLastError_v3020};
    __typeof__(&cuptiEnableCallback) choose =
        is_traced ? (__typeof__(choose))dlsym(library, "cuptiEnableCallback") : NULL;
    for (size_t i = 0; choose && i < COUNT_OF(frequent); i++)
        choose(0, subscriber, CUPTI_CB_DOMAIN_RUNTIME_API, frequent[i]);
    call_resume(outer);
    if (is_traced)
        runtime_note_traced();
    else
        note_loss(library ? "CUPTI does not start; a profiler may be using it" : "libcupti.so is not found");
}
#else
void runtime_trace_begin(void) { note_loss("warpcheck was built without CUPTI's headers"); }
#endif
