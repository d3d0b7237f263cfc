#include "cuda/entry/unknown_call.h"

#include "cuda/driver/driver.h"

static CUresult refuse(const char *name, const char *why) {
    driver_lock();
    call_enter(name);
    CUresult result = FAIL_UNSUPPORTED(CUDA_ERROR_NOT_SUPPORTED, "%s", why);
    call_leave("an error");
    driver_unlock();
    return result;
}

int warpcheck_unknown_call(const char *name) {
    return refuse(name, "this warpcheck does not know the call, which may be a newer toolkit's");
}

void warpcheck_refuse_profiler(void) {
    refuse("CUPTI", "profilers such as torch.profiler need a real GPU\n"
                    "hint: the profile will lack the device's side; profile without warpcheck");
}
