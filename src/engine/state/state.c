#include "engine/state/state.h"

void launch_fail(Launch *launch, CUresult result) {
    CUresult none = CUDA_SUCCESS;
    __atomic_compare_exchange_n(&launch->result, &none, result, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
    __atomic_store_n(&launch->halted, true, __ATOMIC_RELAXED);
}

void launch_out_of_memory(Launch *launch) {
    if (!launch->result) finding_our_failure("out of memory while running %s", launch->shape.kernel);
    launch_fail(launch, CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES);
}
