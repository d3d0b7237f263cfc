// kind: invalid-launch
// says: cudaStreamTailLaunch
// build: -rdc=true -lcudadevrt
// Only the launch syntax takes the named streams. The call returns an error that is easy to leave unread.
#include <cstdio>

__global__ void finish(int *out) { *out = 1; }

__global__ void parent(int *out) {
#ifdef FIXED
    finish<<<1, 1, 0, cudaStreamTailLaunch>>>(out);
#else
    int **parameters = (int **)cudaGetParameterBuffer(alignof(int *), sizeof(int *));
    *parameters = out;
    cudaLaunchDevice((void *)finish, parameters, 1, 1, 0, cudaStreamTailLaunch); // <-- here
#endif
}

int main() {
    int *out, got = 0;
    cudaMalloc(&out, sizeof got);
    cudaMemset(out, 0, sizeof got);
    parent<<<1, 1>>>(out);
    cudaMemcpy(&got, out, sizeof got, cudaMemcpyDeviceToHost);
    cudaFree(out);
    puts(got == 1 ? "ok" : "wrong");
}
