#include "cuda/torch/seeds.h"

#include "base/map.h"
#include "framework/libtorch.h"

#include <pthread.h>

enum { OFFSET_STEP = 4 }; // PyTorch takes only multiples of this

// An at::Generator is a pointer to its implementation.
static struct {
    void **(*default_of_cpu)(void), **(*default_of_device)(int8_t device);
    void (*seed_cpu)(void *generator, uint64_t seed), (*set_offset)(void *generator, uint64_t offset);
    uint64_t (*seed)(void *generator), (*offset)(void *generator);
} cxx;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *set_aside; // whichever of the CPU's own and the stand-in is not the default

bool warpcheck_seeding_start(void *stand_in) {
    set_aside = stand_in;
#define FIND(name, symbol) (cxx.name = (__typeof__(cxx.name))libtorch_find(symbol))
    return FIND(default_of_cpu, "_ZN2at6detail22getDefaultCPUGeneratorEv") &&
           FIND(default_of_device, "_ZN2at4cuda6detail23getDefaultCUDAGeneratorEa") &&
           FIND(seed_cpu, "_ZN2at16CPUGeneratorImpl16set_current_seedEm") &&
           FIND(set_offset, "_ZN2at17CUDAGeneratorImpl10set_offsetEm") &&
           FIND(seed, "_ZNK2at17CUDAGeneratorImpl12current_seedEv") &&
           FIND(offset, "_ZNK2at17CUDAGeneratorImpl10get_offsetEv");
#undef FIND
}

uint64_t warpcheck_seeding_draw(uint64_t seed, uint64_t *offset) {
    return hash_mix(hash_mix(0, seed), *offset += OFFSET_STEP);
}

static void exchange_default_locked(void) {
    set_aside = __atomic_exchange_n(cxx.default_of_cpu(), set_aside, __ATOMIC_ACQ_REL);
}

void warpcheck_seeding_begin(uint64_t seed) {
    pthread_mutex_lock(&lock);
    cxx.seed_cpu(set_aside, seed);
    exchange_default_locked();
}

void warpcheck_seeding_end(void) {
    exchange_default_locked();
    pthread_mutex_unlock(&lock);
}

static void end_if_asked(const bool *is_asked) {
    if (*is_asked) warpcheck_seeding_end();
}

bool seeding_try_to_begin(int device) {
    if (pthread_mutex_trylock(&lock)) return false;
    void *stand_in = set_aside;
    exchange_default_locked();
    __attribute__((cleanup(end_if_asked))) bool has_thrown = true;
    void *generator = *cxx.default_of_device((int8_t)device);
    uint64_t offset = cxx.offset(generator);
    cxx.seed_cpu(stand_in, warpcheck_seeding_draw(cxx.seed(generator), &offset));
    cxx.set_offset(generator, offset);
    has_thrown = false;
    return !has_thrown;
}
