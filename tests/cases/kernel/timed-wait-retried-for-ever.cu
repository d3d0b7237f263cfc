// kind: deadlock
// gpu: hangs
// says: a change to 'ready'
// Each try has a time limit, but the tries have none. With one, the kernel ends, however like a deadlock it looks.
#include <cstdio>

__device__ int ready;

__global__ void insist() {
    for (int tries = 0, seen = 0; !seen;) {
        long long start = clock64();
        while (!(seen = atomicAdd(&ready, 0)) && clock64() - start < 4000000) continue; // <-- here
#ifdef FIXED
        if (++tries == 100) break;
#endif
    }
}

int main() {
    insist<<<1, 1>>>();
    puts(cudaDeviceSynchronize() ? "wrong" : "ok");
}
