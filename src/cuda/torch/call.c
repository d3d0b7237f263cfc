#include "cuda/torch/call.h"

#include "cuda/driver/driver.h"

void torch_call_enter(const char *name) {
    driver_lock();
    call_enter(name);
    this_thread()->per_thread_call = false;
}

CUresult torch_call_leave(CUresult result) {
    if (result == CUDA_ERROR_OUT_OF_MEMORY && !call_is_explained())
        finding_our_failure("no memory to serve %s", call_name());
    call_leave(result ? api_error_name(result, false) : NULL);
    driver_unlock();
    return result;
}

CUresult device_scope_enter(DeviceScope *scope, int device) {
    Thread *thread = this_thread();
    *scope = (DeviceScope){false, thread->capture_mode};
    thread->capture_mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    Context *context;
    CUresult result = driver_start() ?: context_primary(device, &context) ?: context_sticky_error(context);
    if (result || context == context_current()) return result;
    result = context_push(context->object.handle);
    scope->has_pushed = !result;
    return result;
}

void device_scope_leave(const DeviceScope *scope) {
    this_thread()->capture_mode = scope->capture_mode;
    if (scope->has_pushed) cuCtxPopCurrent(NULL);
}
