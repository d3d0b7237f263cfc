#include "gpu/interpose/sample/postponed.h"

#include "gpu/interpose/failure.h"
#include "gpu/interpose/sample/order.h"
#include "gpu/interpose/watchdog.h"

#include <pthread.h>
#include <unistd.h>

typedef struct PostponedLaunch {
    HeldLaunch launch; // but for what it points to
    CUcontext context;
    Text arguments;
    Finding deadlock;
} PostponedLaunch;

static const uint64_t wait_for_threads = 2000 * MILLISECONDS;
// It is cleared under the lock, once its fate is settled, so that no other thread's call overtakes the launch.
static PostponedLaunch *postponed;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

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

static bool is_postponed(void) { return __atomic_load_n(&postponed, __ATOMIC_ACQUIRE); }

static void settle(PostponedLaunch *kept, bool may_be_released) {
    if (may_be_released && let_go(kept)) {
        order_give_up("a kernel waited for other work");
        watchdog_suspect(&kept->deadlock, kept->launch.serial);
    } else {
        finding_send(&kept->deadlock);
        refuse_launch();
    }
    __atomic_store_n(&postponed, NULL, __ATOMIC_RELEASE);
    text_free(&kept->arguments);
    free(kept);
}

void postponed_decide(const ApiEntry *next_call) {
    enum { PAUSE_MICROSECONDS = 1000 };
    if (!is_postponed()) return;
    CallEffect effect = next_call ? order_effect_of(next_call) : EFFECT_ORDERS;
    if (effect == EFFECT_NONE) return;
    bool may_be_released = effect == EFFECT_ADDS_STREAM || effect == EFFECT_SHARES;
    uint64_t deadline = monotonic_nanoseconds() + (next_call && !may_be_released ? wait_for_threads : 0);
    while (is_postponed() && monotonic_nanoseconds() < deadline) usleep(PAUSE_MICROSECONDS);
    pthread_mutex_lock(&lock);
    if (is_postponed()) settle(postponed, may_be_released);
    pthread_mutex_unlock(&lock);
}
