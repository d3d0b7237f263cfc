// Bugs that the first schedule hides, and correct programs that other schedules must leave alone.
#include "../reported/scenario.h"

#include <cassert>
#include <cooperative_groups.h>
#include <cuda/atomic>

using Word = cuda::atomic_ref<int, cuda::thread_scope_device>;

static void run(void (*kernel)(int *), int blocks, int threads) {
    Zeroed<int> data(1 << 14);
    kernel<<<blocks, threads>>>(data);
    cudaDeviceSynchronize();
}

// bug: data-race error: --seed 1
KERNEL sets_up_unlocked(int *data) {
    if (!Fixed && !blockIdx.x) data[1] = 100; // <-- here
    while (Word(data[0]).exchange(1, cuda::memory_order_acquire)) {}
    data[1] += blockIdx.x + 1;
    Word(data[0]).store(0, cuda::memory_order_release);
}
SCENARIO(first_block_writes_before_it_locks) {
    Zeroed<int> data(2);
    EITHER(sets_up_unlocked)<<<2, 1>>>(data);
    cudaDeviceSynchronize();
}

// bug: data-race warning: lacks an acquire fence
KERNEL locks(int *data) {
    if (threadIdx.x % 32) return;
    while (atomicCAS(data, 0, 1)) {}
    if (Fixed || threadIdx.x) __threadfence_block();
    data[1] += 3; // <-- here
    __threadfence_block();
    atomicExch(data, 0);
}
SCENARIO(first_locker_skips_fence) { run(EITHER(locks), 1, 64); }

// bug: deadlock error: another schedule
KERNEL resets(int *data) {
    Word arrived(data[0]), left(data[1]);
    arrived++;
    while (arrived < 2) {} // <-- here
    if (Fixed ? ++left == 2 : !blockIdx.x) arrived = 0;
}
SCENARIO(counter_reset_by_block_zero) { run(EITHER(resets), 2, 1); }

// bug: deadlock error: --seed 2
KERNEL first_resets(int *data) {
    Word arrived(data[0]), left(data[1]);
    int ticket = arrived++;
    while (arrived < 2) {} // <-- here
    if (Fixed ? ++left == 2 : !ticket) arrived = 0;
}
SCENARIO(counter_reset_by_first_to_arrive) { run(EITHER(first_resets), 2, 1); }

// bug: device-assert error: another schedule
KERNEL takes_ticket(int *data) {
    int ticket = atomicAdd(data, 1);
    assert(Fixed ? ticket < gridDim.x : ticket == blockIdx.x); // <-- here
}
SCENARIO(ticket_assumed) { run(EITHER(takes_ticket), 3, 1); }

// bug: data-race error: another schedule
KERNEL sums_in_last(int *data) {
    data[8 + blockIdx.x] = blockIdx.x + 1;
    bool is_last = Word(data[0]).fetch_add(1, cuda::memory_order_acq_rel) == gridDim.x - 1;
    if (Fixed ? is_last : blockIdx.x == gridDim.x - 1) data[1] = data[8] + data[9] + data[10]; // <-- here
}
SCENARIO(highest_block_taken_for_the_last) { run(EITHER(sums_in_last), 3, 1); }

// correct: each block waits for the one before, in a grid that the device does not hold at once.
__global__ void chains(int *data) {
    if (threadIdx.x) return;
    while (blockIdx.x && !Word(data[blockIdx.x - 1]).load(cuda::memory_order_acquire)) {}
    Word(data[blockIdx.x]).store(1, cuda::memory_order_release);
}
SCENARIO(blocks_count_on_starting_in_order) { run(chains, 300, 1024); }

// correct: a grid's barrier.
__global__ void swaps(int *data) {
    data[blockIdx.x] = blockIdx.x + 1;
    cooperative_groups::this_grid().sync();
    data[64 + blockIdx.x] = data[gridDim.x - 1 - blockIdx.x];
}
SCENARIO(cooperative_grid) {
    Zeroed<int> data(128);
    void *arguments[] = {&data.data};
    cudaLaunchCooperativeKernel((void *)swaps, 5, 1, arguments);
    cudaDeviceSynchronize();
}

// correct: it waits for a flag that later work sets.
__global__ void awaits(int *flag) {
    while (!Word(*flag)) {}
}
__global__ void sets(int *flag) { Word(*flag).store(1); }
SCENARIO(another_stream_releases_it) {
    Zeroed<int> flag(1);
    cudaStream_t streams[2];
    for (cudaStream_t &stream : streams) cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    sets<<<1, 1>>>(Zeroed<int>(1));
    awaits<<<2, 1, 0, streams[0]>>>(flag);
    sets<<<1, 1, 0, streams[1]>>>(flag);
    cudaDeviceSynchronize();
}

// correct: memory of each kind is changed once.
__device__ int variable;
__global__ void counts(int *device, int *managed, int *pinned) {
    if (atomicAdd(device, 1) < 100) atomicAdd(managed, 1), atomicAdd(pinned, 1), atomicAdd(&variable, 1);
}
SCENARIO(effects_once) {
    Zeroed<int> device(1);
    int *managed, *pinned, got[2];
    cudaMallocManaged(&managed, sizeof(int));
    cudaMallocHost(&pinned, sizeof(int));
    *managed = *pinned = 0;
    counts<<<5, 1>>>(device, managed, pinned);
    cudaMemcpy(got, device, sizeof(int), cudaMemcpyDeviceToHost);
    cudaMemcpyFromSymbol(got + 1, variable, sizeof(int));
    if (got[0] != 5 || got[1] != 5 || *managed != 5 || *pinned != 5) puts("wrong");
    cudaFree(managed);
    cudaFreeHost(pinned);
}

// correct: the last of these prints, unless it is the twin.
__global__ void prints(int *data) {
    if (atomicAdd(data, 1) == gridDim.x - 1) printf("last\n");
}
SCENARIO(print_once) {
    if (!fixed) run(prints, 4, 1);
}

// correct: likewise.
__global__ void prints_order(int *data) {
    int ticket = atomicAdd(data, 1);
    data[8 + ticket] = blockIdx.x;
}
SCENARIO(print_order) {
    Zeroed<int> data(16);
    int order[4];
    prints_order<<<4, 1>>>(data);
    cudaMemcpy(order, data + 8, sizeof order, cudaMemcpyDeviceToHost);
    if (!fixed) printf("%d %d %d %d\n", order[0], order[1], order[2], order[3]);
}

// correct: only --strict minds that the sum is rounded otherwise.
__global__ void adds_floats(int *data) { atomicAdd((float *)data, blockIdx.x ? 1.f : 0x1p24f); }
SCENARIO(float_sum) { run(adds_floats, 5, 1); }
