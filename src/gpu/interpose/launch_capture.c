#include "gpu/interpose/launch_capture.h"

#include "gpu/interpose/memory.h"
#include "gpu/interpose/sample/poison.h"
#include "gpu/interpose/sample/sample.h"
#include "gpu/interpose/tensor_maps.h"

// Asking the driver about every word would take too long.
static bool find(UNUSED const CaptureSource *source, uint64_t value, bool is_argument, Allocation *found) {
    if (is_argument && is_foreign(value)) {
        *found = (Allocation){0};
        return !driver.cuMemGetAddressRange((CUdeviceptr *)&found->address, &found->size, value);
    }
    const Allocation *allocation = allocation_at(value);
    if (allocation) *found = *allocation;
    return allocation;
}

static bool find_variable(const CaptureSource *source, const PtxVariable *variable, Allocation *found) {
    *found = (Allocation){.size = variable->size};
    return !driver.cuModuleGetGlobal((CUdeviceptr *)&found->address, NULL, source->device, variable->name);
}

static bool read_bytes(const Allocation *allocation, uint64_t offset, void *to, size_t size) {
    if (allocation->data && allocation->kind != ALLOCATION_MANAGED)
        return user_read(to, allocation->data + offset, size);
    return !driver.cuMemcpyDtoH(to, allocation->address + offset, size);
}

static void find_defined(const Allocation *piece) { poison_find(piece, (Range){0, piece->size}, true); }

void launch_capture(const GpuKernel *kernel, CapturedLaunch launch) {
    const char *obstacle = !kernel->function ? "it has no PTX for this GPU"
                           : is_any_capture_open()
                               ? "it is being put in a graph; on a real GPU only a plain launch can be"
                           : driver.cuCtxSynchronize() ? "an earlier kernel has failed"
                                                       : NULL;
    if (obstacle) {
        capture_refuse(kernel->name, obstacle);
        return;
    }
    const ContextState *state = context_state_current(false);
    driver.cuCtxGetLimit(&launch.stack_limit, CU_LIMIT_STACK_SIZE);
    driver.cuCtxGetLimit(&launch.heap_limit, CU_LIMIT_MALLOC_HEAP_SIZE);
    if (state && state->asked_stack) launch.stack_limit = state->asked_stack;
    launch.architecture = device_profile()->architecture;
    const GpuCode *code = &kernel->module->code;
    capture_save(launch, kernel->function, code->units.items, code->units.count,
                 &(CaptureSource){find, find_variable, read_bytes, module_here(kernel->module), tensor_maps_translate,
                                  sampling_is_on() ? find_defined : NULL});
}
