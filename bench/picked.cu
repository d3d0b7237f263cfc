// A million threads that each do some work, for the debugger to pick one out of.
// Three arguments give other numbers of launches and of blocks, and the kernel.
#include <cstdlib>
#include <string>

__global__ void smooth(const float *in, float *out, int count) {
    int id = blockIdx.x * blockDim.x + threadIdx.x;
    float sum = 0;
    for (int tap = 0; tap < 64; tap++) {
        float sample = in[(id + tap) % count];
        sum += sample * (tap + 1); // the inner line
    }
    out[id] = sum; // the outer line
}

__global__ void add(const float *in, float *out, int count) {
    int id = blockIdx.x * blockDim.x + threadIdx.x;
    if (id < count) out[id] += 2 * in[id];
}

__global__ void count_bins(const float *in, float *out, int count) {
    int id = blockIdx.x * blockDim.x + threadIdx.x;
    if (id < count) atomicAdd(&out[id * 2654435761u >> 24], in[id]);
}

int main(int argc, char **argv) {
    const int launches = argc > 2 ? atoi(argv[1]) : 1, count = argc > 2 ? 256 * atoi(argv[2]) : 1 << 20;
    const std::string name = argc > 3 ? argv[3] : "smooth";
    const auto kernel = name == "add" ? add : name == "count" ? count_bins : smooth;
    float *in, *out;
    cudaMalloc(&in, count * sizeof(float));
    cudaMalloc(&out, count * sizeof(float));
    cudaMemset(in, 0x3f, count * sizeof(float));
    cudaMemset(out, 0x3f, count * sizeof(float));
    for (int i = 0; i < launches; i++) kernel<<<count / 256, 256>>>(in, out, count);
    cudaFree(in);
    cudaFree(out);
    return cudaGetLastError();
}
