// kind: deadlock
// gpu: hangs
// says: which gets fewer arrivals than its count
// A cuda::barrier expects more arrivals than the block has threads. Waits with a time limit are no deadlock.
#include <cstdio>
#include <cuda/barrier>
#include <cuda/semaphore>
#pragma nv_diag_suppress static_var_with_dynamic_init

__global__ void meet(int expected) {
    __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
    if (threadIdx.x == 0) init(&barrier, expected);
    __syncthreads();
    barrier.arrive_and_wait(); // <-- here
}

__device__ cuda::binary_semaphore<cuda::thread_scope_device> never_free(0);

__global__ void give_up() {
    for (int tries = 0; tries < 3; tries++)
        if (never_free.try_acquire_for(cuda::std::chrono::milliseconds(2))) return;
}

int main() {
    give_up<<<1, 1>>>();
#ifdef FIXED
    meet<<<1, 64>>>(64);
#else
    meet<<<1, 64>>>(128);
#endif
    puts(cudaDeviceSynchronize() ? "wrong" : "ok");
}
