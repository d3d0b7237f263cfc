// kind: unsupported
// severity: warning
// says: cannot run 'multimem.st.relaxed.gpu.global.u32'
// build: -gencode arch=compute_90,code=compute_90
// gpu: the instruction needs a multicast object there
// What we cannot run is reported only when a thread reaches it.
#include <cstdio>

__device__ unsigned word;

__global__ void maybe(bool reached) {
    if (reached) asm volatile("multimem.st.relaxed.gpu.global.u32 [%0], 1;" ::"l"(&word)); // <-- here
}

int main() {
#ifdef FIXED
    maybe<<<1, 128>>>(false);
#else
    maybe<<<1, 128>>>(true);
#endif
    puts(cudaDeviceSynchronize() ? "wrong" : "ok");
}
