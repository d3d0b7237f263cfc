// Kernels that wait. Nothing here is pinned or managed, so that one runs again only when we know of a reason.
#include "expect.h"

#include <cuda.h>
#include <cuda/semaphore>
#include <unistd.h>

__device__ int flag, never, answer;
__device__ long long waited;
__device__ cuda::binary_semaphore<cuda::thread_scope_device> never_free(0);

__device__ bool flag_came(int *word, long long cycles) {
    for (long long start = clock64(); clock64() - start < cycles;)
        if (atomicAdd(word, 0)) return true;
    return false;
}

// Answers 1 if the flag came, and 2 if it used up its tries.
__global__ void try_for_flag(int tries, long long cycles) {
    long long first = clock64();
    bool seen = false;
    while (!seen && tries--) seen = flag_came(&flag, cycles);
    waited = clock64() - first;
    atomicExch(&answer, seen ? 1 : 2);
}

__global__ void wait_for_flag() {
    while (!atomicAdd(&flag, 0)) continue;
    atomicExch(&answer, 1);
}

__global__ void try_for_semaphore(int tries) {
    while (tries && !never_free.try_acquire_for(cuda::std::chrono::milliseconds(2))) tries--;
    answer = tries ? 1 : 2;
}

__global__ void wait_by_narrow_clocks() {
    for (unsigned start = clock(); !atomicAdd(&flag, 0) && (unsigned)clock() - start < 3900000000u;) continue;
    auto nanoseconds = [] { return (unsigned)cuda::std::chrono::system_clock::now().time_since_epoch().count(); };
    for (unsigned start = nanoseconds(); !atomicAdd(&flag, 0) && nanoseconds() - start < 3900000000u;) continue;
    answer = 2;
}

// The first block makes its tries and raises the flag. The others retry until then, and wait once more.
__global__ void wait_for_first_block(int first, int tries, long long cycles) {
    if (!threadIdx.x && first + blockIdx.x == 0) {
        while (tries-- && !flag_came(&never, cycles)) continue;
        atomicExch(&flag, 1);
    } else if (!threadIdx.x) {
        while (!flag_came(&flag, 1000000)) continue;
        if (!flag_came(&never, 1000000)) atomicExch(&answer, 1);
    }
    __syncthreads();
}

__global__ void raise_flag() { atomicExch(&flag, 1); }

static const long long MILLISECONDS = 2000000; // in cycles
static const unsigned LONG_AFTER = 200000;     // microseconds

static void *address_of(const int &symbol) {
    void *address;
    OK(cudaGetSymbolAddress(&address, symbol));
    return address;
}

static int final_answer() {
    int copy;
    OK(cudaDeviceSynchronize());
    OK(cudaMemcpyFromSymbol(&copy, answer, sizeof copy));
    return copy;
}

static cudaStream_t other_stream_after(unsigned microseconds) {
    cudaStream_t other;
    OK(cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking));
    usleep(microseconds);
    return other;
}

SCENARIO(released_by_a_kernel) {
    wait_for_flag<<<1, 1>>>();
    raise_flag<<<1, 1, 0, other_stream_after(LONG_AFTER)>>>();
    EXPECT(final_answer() == 1);
}

SCENARIO(released_before_its_limit) {
    try_for_flag<<<1, 1>>>(1, 60000 * MILLISECONDS);
    raise_flag<<<1, 1, 0, other_stream_after(LONG_AFTER)>>>();
    EXPECT(final_answer() == 1);
}

SCENARIO(released_by_a_batch_that_then_waits) {
    CUstreamBatchMemOpParams steps[2] = {};
    steps[0].writeValue = {CU_STREAM_MEM_OP_WRITE_VALUE_32, (CUdeviceptr)address_of(flag), {1}};
    steps[1].waitValue = {CU_STREAM_MEM_OP_WAIT_VALUE_32, (CUdeviceptr)address_of(answer), {1}};
    wait_for_flag<<<1, 1>>>();
    OK(cuStreamBatchMemOp(other_stream_after(LONG_AFTER), 2, steps, 0));
    EXPECT(final_answer() == 1);
}

SCENARIO(released_by_a_kernel_with_less_to_wait) {
    try_for_flag<<<1, 1>>>(1, 60000 * MILLISECONDS);
    wait_for_first_block<<<1, 1, 0, other_stream_after(LONG_AFTER)>>>(0, 1, 10000 * MILLISECONDS);
    EXPECT(final_answer() == 1);
}

SCENARIO(released_after_many_tries) {
    wait_for_first_block<<<8, 1024>>>(1, 0, 0);
    wait_for_first_block<<<1, 1, 0, other_stream_after(LONG_AFTER)>>>(0, 1, 10000 * MILLISECONDS);
    EXPECT(final_answer() == 1);
}

SCENARIO(released_by_a_block_with_longer_tries) {
    wait_for_first_block<<<8, 1024>>>(0, 200, 20 * MILLISECONDS);
    EXPECT(final_answer() == 1);
}

SCENARIO(released_after_a_host_function_at_exit) {
    cudaStream_t other = other_stream_after(0);
    wait_for_flag<<<1, 1>>>();
    OK(cudaLaunchHostFunc(
        other, [](void *) { usleep(LONG_AFTER); }, nullptr));
    raise_flag<<<1, 1, 0, other>>>();
}

SCENARIO(gives_up_by_narrow_clocks) {
    wait_by_narrow_clocks<<<1, 1>>>();
    EXPECT(final_answer() == 2);
}

SCENARIO(gives_up_while_the_host_waits) {
    try_for_semaphore<<<1, 1>>>(1000);
    EXPECT(final_answer() == 2);
}

SCENARIO(gives_up_while_the_host_exits) { try_for_flag<<<1, 1>>>(1, 60000 * MILLISECONDS); }

SCENARIO(gives_up_while_the_host_polls) {
    try_for_flag<<<1, 1>>>(20, 2 * MILLISECONDS);
    while (cudaStreamQuery(0) == cudaErrorNotReady) usleep(1000);
    EXPECT(final_answer() == 2);
}

static void give_up_and_tell(unsigned host_delay) {
    long long copy;
    try_for_flag<<<1, 1>>>(20, 20 * MILLISECONDS);
    usleep(host_delay);
    EXPECT(final_answer() == 2);
    OK(cudaMemcpyFromSymbol(&copy, waited, sizeof copy));
    printf("%lld cycles\n", copy);
}

SCENARIO(host_waits_at_once) { give_up_and_tell(0); }
SCENARIO(host_waits_later) { give_up_and_tell(LONG_AFTER); }
