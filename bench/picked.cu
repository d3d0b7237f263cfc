// A million threads that each do some work, for the debugger to pick one out of.
// Two arguments give other numbers of launches and of blocks.
#include <cstdlib>

__global__ void smooth(const float *in, float *out, int count) {
    int id = blockIdx.x * blockDim.x + threadIdx.x;
    float sum = 0;
    for (int tap = 0; tap < 64; tap++) {
        float sample = in[(id + tap) % count];
        sum += sample * (tap + 1); // the inner line
    }
    out[id] = sum; // the outer line
}

int main(int argc, char **argv) {
    const int launches = argc > 2 ? atoi(argv[1]) : 1, count = argc > 2 ? 256 * atoi(argv[2]) : 1 << 20;
    float *in, *out;
    cudaMalloc(&in, count * sizeof(float));
    cudaMalloc(&out, count * sizeof(float));
    cudaMemset(in, 0, count * sizeof(float));
    for (int i = 0; i < launches; i++) smooth<<<count / 256, 256>>>(in, out, count);
    cudaFree(in);
    cudaFree(out);
    return cudaGetLastError();
}
