// kind: deadlock
// says: never start
// Each block waits for all the others, but the device cannot hold them all at once. This hangs a real GPU.
#include <cstdio>
#include <cuda/atomic>

__global__ void meet(unsigned *counter) {
    cuda::atomic_ref<unsigned, cuda::thread_scope_device> arrived(*counter);
    if (threadIdx.x == 0) {
        arrived++;
        while (arrived.load() < gridDim.x) {} // <-- here
    }
    __syncthreads();
}

int main() {
    int blocks = 300;
#ifdef FIXED
    cudaDeviceGetAttribute(&blocks, cudaDevAttrMultiProcessorCount, 0);
#endif
    unsigned *d_counter;
    cudaMalloc(&d_counter, sizeof *d_counter);
    cudaMemset(d_counter, 0, sizeof *d_counter);
    meet<<<blocks, 1024>>>(d_counter);
    puts(cudaDeviceSynchronize() == cudaSuccess ? "ok" : "wrong");
    cudaFree(d_counter);
}
