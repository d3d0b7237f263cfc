#include "gpu/interpose/sample/postponed.h"

#include "gpu/interpose/failure.h"
#include "gpu/interpose/sample/order.h"
#include "gpu/interpose/watchdog.h"

typedef struct PostponedLaunch {
    HeldLaunch launch; // but for what it points to
    CUcontext context;
    Text arguments;
    Finding deadlock;
} PostponedLaunch;

static PostponedLaunch *postponed;

bool postpone(const HeldLaunch *launch, Finding *deadlock) {
    PostponedLaunch *kept = launch->is_plain ? malloc(sizeof *kept) : NULL, *none = NULL;
    if (!kept) return false;
    *kept = (PostponedLaunch){*launch, .deadlock = *deadlock};
    text_append(&kept->arguments, launch->arguments, launch->kernel->function->parameter_size);
    if (!kept->arguments.failed && !driver.cuCtxGetCurrent(&kept->context) &&
        __atomic_compare_exchange_n(&postponed, &none, kept, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
        return true;
    text_free(&kept->arguments);
    free(kept);
    return false;
}

static bool let_go(PostponedLaunch *kept) {
    const LaunchConfig *config = &kept->launch.config;
    void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, kept->arguments.bytes, CU_LAUNCH_PARAM_BUFFER_SIZE,
                     &kept->arguments.length, CU_LAUNCH_PARAM_END};
    if (driver.cuCtxPushCurrent(kept->context)) return false;
    CUresult result = driver.cuLaunchKernel(kept->launch.handle, config->grid.x, config->grid.y, config->grid.z,
                                            config->block.x, config->block.y, config->block.z, config->dynamic_shared,
                                            kept->launch.stream, NULL, kept->arguments.length ? extra : NULL);
    driver.cuCtxPopCurrent(&(CUcontext){0});
    return !result;
}

void postponed_decide(const ApiEntry *next_call) {
    if (!__atomic_load_n(&postponed, __ATOMIC_RELAXED)) return;
    CallEffect effect = next_call ? order_effect_of(next_call) : EFFECT_ORDERS;
    PostponedLaunch *kept = effect == EFFECT_NONE ? NULL : __atomic_exchange_n(&postponed, NULL, __ATOMIC_ACQ_REL);
    if (!kept) return;
    if ((effect == EFFECT_ADDS_STREAM || effect == EFFECT_SHARES) && let_go(kept)) {
        order_give_up("a kernel waited for other work");
        watchdog_suspect(&kept->deadlock, kept->launch.serial);
    } else {
        finding_send(&kept->deadlock);
        refuse_launch();
    }
    text_free(&kept->arguments);
    free(kept);
}
